// The Relations tab: a target's prior relations in the DSRG, compared with those observed in the scene.

import { get, coalesceCalls } from "../api.js";
import { $, setChildren, h, renderHint, renderError, createSvgElement } from "../dom.js";
import { truncate, joinFields, formatMetres, formatPercent } from "../format.js";
import { setMarkers, state, updateState, subscribe } from "../state.js";
import { getEmptyMessage } from "./header.js";
import { revealMarkers } from "./marker-floors.js";

const MAX_DRAWN_NEIGHBORS = 8;
const LAYOUT_RADII_PX = [128, 116];
const targetInput = $("#relations input");
const panel = $("#relations .results");
let renderedSignature;
let shouldReveal = false; // the user has opened the tab or changed the target since the last response

const createTargetHandler = (target, targetKind) => () => updateState({ target, targetKind });

function renderNode(name, classes, x, y) {
  const text = truncate(name, 15);
  const width = text.length * 6.4 + 16;
  return createSvgElement(
    "g",
    { class: `node ${classes}`, transform: `translate(${x} ${y})` },
    createSvgElement("rect", { x: -width / 2, y: -12, width, height: 24, rx: classes.includes("room") ? 4 : 12 }),
    createSvgElement("text", { y: 4 }, text),
  );
}

function renderGraph(target, neighbors) {
  const edges = neighbors.slice(0, MAX_DRAWN_NEIGHBORS).map((neighbor, index, drawnNeighbors) => {
    const { name, kind, seen: observationCount, confidence, topology, direction } = neighbor;
    const angle = (2 * Math.PI * index) / drawnNeighbors.length;
    const [x, y] = [LAYOUT_RADII_PX[0] * Math.sin(angle), -LAYOUT_RADII_PX[1] * Math.cos(angle)];
    const edge = createSvgElement(
      "g",
      { class: observationCount ? "edge observed" : "edge" },
      createSvgElement("line", { x2: x, y2: y, "stroke-width": 1 + 2 * (confidence ?? 0) }),
      createSvgElement(
        "text",
        { class: "edge-label", x: x * 0.56, y: y * 0.56 + 3 },
        truncate(topology ?? direction ?? "", 10),
      ),
      renderNode(name, kind, x, y),
    );
    edge.onclick = createTargetHandler(name, kind);
    return edge;
  });
  return createSvgElement(
    "svg",
    { viewBox: "-180 -136 360 272", role: "img", "aria-label": `Relations of ${target}` },
    edges,
    renderNode(target, "target", 0, 0),
  );
}

function renderRelation({ name, kind, topology, direction, distance, confidence, source, seen: observationCount }) {
  const detail = joinFields(
    kind === "room" && kind,
    direction,
    distance !== null && formatMetres(distance),
    source,
    observationCount && `seen ${observationCount}× here`,
  );
  return h(
    "button.entry",
    { onclick: createTargetHandler(name, kind) },
    h("span.description", {}, h("b", {}, h("i", {}, topology ?? ""), ` ${name}`), h("small", {}, detail)),
    h("span.aside", {}, confidence !== null && formatPercent(confidence)),
  );
}

/** Fills the input's autocomplete list, and returns the most frequent concept. */
function renderConceptOptions() {
  const counts = Map.groupBy(state.rows.objects.values(), (object) => object.concept);
  setChildren(
    $("#concepts"),
    [...counts.keys()].sort().map((value) => h("option", { value })),
  );
  return [...counts].sort((a, b) => b[1].length - a[1].length)[0]?.[0];
}

const loadRelations = coalesceCalls(async () => {
  if (state.tab !== "relations") return;
  if (!state.rows) return setChildren(panel, renderHint(getEmptyMessage()));
  const isUserRequest = shouldReveal;
  shouldReveal = false;
  const mostFrequentConcept = renderConceptOptions();
  const requestedTarget = state.target ?? state.rows.objects.get(state.selected)?.concept ?? mostFrequentConcept;
  if (!requestedTarget) return setChildren(panel, renderHint("Name a kind of object or room."));
  try {
    const response = await get("page/relations", { target: requestedTarget, kind: state.targetKind });
    const { target, kind, kinds, neighbours: neighbors } = response;
    const instances = kind === "object" ? [...state.rows.objects.values()] : [];
    setMarkers(
      "relations",
      instances.filter((object) => object.concept === target).map(({ id }) => ({ id })),
    );
    if (isUserRequest && state.tab === "relations") revealMarkers({ shouldFocus: false });
    if (JSON.stringify(response) === renderedSignature) return;
    renderedSignature = JSON.stringify(response);
    if (document.activeElement !== targetInput) targetInput.value = target;
    const legend = h("p.legend", {}, h("span.observed", {}, "seen in this scene"), h("span", {}, "expected"));
    const otherKind = kinds.find((candidate) => candidate !== kind);
    setChildren(
      panel,
      otherKind &&
        h(
          "button.link",
          { onclick: createTargetHandler(target, otherKind) },
          `Show the ${otherKind} “${target}” instead`,
        ),
      neighbors.length
        ? [renderGraph(target, neighbors), legend, neighbors.map(renderRelation)]
        : renderHint(`Nothing is known about “${target}”.`),
    );
  } catch (error) {
    setChildren(panel, renderError(error));
    renderedSignature = undefined;
  }
});

targetInput.onchange = () => updateState({ target: targetInput.value.trim() || null, targetKind: null });
targetInput.form.onsubmit = (event) => event.preventDefault();
subscribe(["tab", "target", "targetKind"], () => (shouldReveal = !state.isRestoring));
subscribe(["tab", "target", "targetKind", "rows", "reconnectCount"], loadRelations);
