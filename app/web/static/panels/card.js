// The detail card of the selected node at the timeline's time. history.js and corrections.js render their own sections.

import { memoizeByIdentity } from "../collections.js";
import { $, setChildren, h, renderError } from "../dom.js";
import { formatPercent, formatPosition, formatTime } from "../format.js";
import { state, updateState, subscribe } from "../state.js";
import { hasElapsed, isActive, getNode } from "../scene-graph.js";
import { getThumbnailUrl, renderThumbnail } from "./entries.js";

const card = $("#card");
const narrowViewport = matchMedia("(max-width: 1000px)");
let headerSignature;

function renderProperties(properties) {
  return h(
    "dl",
    {},
    Object.entries(properties).map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** For properties of which the graph stores only the current value. */
const hideInPast = (value) => state.at === null && value;
const hideIfSingleFloor = (level) => state.rows.floors.size > 1 && level;

function renderObjectDetails({ position, room, status, level }, row) {
  const lastSeen = state.at === null ? row.last_seen : state.lastSeen;
  return renderProperties({
    Status: status ?? "not seen yet",
    Room: room,
    Floor: hideIfSingleFloor(level),
    Position: position && formatPosition(position),
    Size: row.size && `${row.size.map((side) => side.toFixed(2)).join(" × ")} m`,
    Confidence: hideInPast(formatPercent(row.confidence)),
    "Last seen": lastSeen && formatTime(lastSeen),
    Attributes: row.attributes.join(", "),
  });
}

function renderPlaceDetails({ position, room, level, visited, abandoned, objects, since }) {
  const status = visited ? "visited" : abandoned ? "given up" : "not visited yet";
  return renderProperties({
    Status: hasElapsed(since) ? hideInPast(status) : "not known yet",
    Room: room,
    Floor: hideIfSingleFloor(level),
    Position: formatPosition(position),
    Sees: hideInPast(objects.join(", ")),
  });
}

const groupObjectsByRoom = memoizeByIdentity(({ present }) => Map.groupBy(present, ({ room_id }) => room_id));

function renderRoomDetails({ id, category, level }) {
  const candidates =
    level === state.level
      ? state.objectCells.flatMap((cell) => groupObjectsByRoom(cell).get(id) ?? [])
      : [...state.rows.objects.keys()].map(getNode);
  const roomObjects = candidates.filter(
    (object) => object?.room_id === id && object.status === "present" && isActive(object),
  );
  const labels = [...new Set(roomObjects.map((object) => object.label))].sort().join(", ");
  return renderProperties({ Category: category, Floor: hideIfSingleFloor(level), Holds: labels });
}

/** Renders only on change: replacing the elements during an ingest would drop clicks. */
function renderHeader({ id, label, category }, row) {
  const concept = row?.concept ?? category;
  const signature = JSON.stringify([id, label, concept, getThumbnailUrl(id)]);
  if (signature === headerSignature) return;
  headerSignature = signature;
  setChildren($("#card summary"), renderThumbnail(id), h("h1", {}, label), h("code", {}, id));
  const openRelations = () => updateState({ tab: "relations", target: concept, targetKind: row ? "object" : "room" });
  setChildren(
    $("#card .actions"),
    h("button.chip", { onclick: () => updateState({ start: id, selected: null }) }, "Start routes here"),
    concept && h("button.chip", { onclick: openRelations }, "Relations"),
  );
}

function renderCard() {
  const { selected: id, history } = state;
  const row = state.rows?.objects.get(id);
  const node = id && (getNode(id) ?? (row && { id, label: row.label }));
  const hasError = id && history instanceof Error;
  card.hidden = !node && !hasError;
  $("#card .actions").hidden = !node;
  if (card.hidden) return;
  renderHeader(node ?? { id, label: "Not in this scene" }, row);
  const renderDetails = row ? renderObjectDetails : node?.type === "place" ? renderPlaceDetails : renderRoomDetails;
  setChildren($("#card .properties"), node && renderDetails(node, row), hasError && renderError(history));
}

/** In a narrow viewport the card would cover the map, so it is collapsed and moved above the side panel. */
function positionCard() {
  narrowViewport.matches ? $("#side nav").after(card) : $("main").append(card);
  $("#card details").open = !narrowViewport.matches;
}

$("#card .close").onclick = () => updateState({ selected: null });
narrowViewport.onchange = positionCard;
positionCard();
subscribe(["selected", "objectCells", "at", "history", "lastSeen"], renderCard);
