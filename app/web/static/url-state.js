// Synchronizes the view state with the URL, so that reload, Back and links restore it. The state is in the fragment,
// which has no length limit and is not written to server logs.

import { $ } from "./dom.js";
import { state, updateState, subscribe } from "./state.js";
import { selectNode } from "./scene-graph.js";

const DEBOUNCE_MS = 150; // one click may update several fields in sequence
const parseNumber = (text) => (Number.isFinite(+text) ? +text : null);
const createEnumParser =
  (...choices) =>
  (text) =>
    choices.includes(text) ? text : null;

// Keyed by state property. Successive changes to an `isContinuous` field (dragging, typing) share one history entry.
// An `isSceneSpecific` field is dropped when the user opens another scene.
const URL_FIELDS = {
  tab: { defaultValue: "find", parse: createEnumParser("changes", "relations", "cypher") },
  selected: { isSceneSpecific: true },
  at: {
    isSceneSpecific: true,
    isContinuous: true,
    parse: (text) => parseNumber(Date.parse(text)),
    serialize: (time) => new Date(time).toISOString(),
  },
  level: { name: "floor", isSceneSpecific: true, defaultValue: 1, parse: parseNumber },
  isPlanView: { name: "view", defaultValue: false, parse: (text) => text === "plan", serialize: () => "plan" },
  hiddenLayers: {
    name: "hide",
    defaultValue: state.hiddenLayers,
    parse: (text) => new Set(text === "none" ? [] : text.split(".")),
    serialize: (names) => [...names].sort().join(".") || "none",
  },
  search: { defaultValue: "", isContinuous: true },
  start: { isSceneSpecific: true },
  target: {},
  targetKind: { name: "kind", parse: createEnumParser("object", "room") },
  cypher: {},
  parameters: { defaultValue: "" },
};
const fields = Object.entries(URL_FIELDS).map(([key, field]) => ({
  ...{ key, name: key, defaultValue: null, parse: String, serialize: String },
  ...field,
}));
let debounceTimer;

const isEqual = (a, b) => a === b || (a instanceof Set && !a.symmetricDifference(b).size);

function readUrlState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(
    fields.map(({ key, name, defaultValue, parse }) => [
      key,
      (parameters.get(name) ? parse(parameters.get(name)) : null) ?? defaultValue,
    ]),
  );
}

function buildUrl(scene, includedFields) {
  const nonDefault = includedFields.filter(({ key, defaultValue }) => !isEqual(state[key], defaultValue));
  const hash = new URLSearchParams(nonDefault.map(({ key, name, serialize }) => [name, serialize(state[key])]));
  return `?${new URLSearchParams({ scene })}${hash.size ? `#${hash}` : ""}`;
}

function writeUrlState() {
  const previous = readUrlState();
  const changed = fields.filter(({ key }) => !isEqual(state[key], previous[key]));
  if (!changed.length) return;
  const wasSelectionDeleted = previous.selected?.startsWith("o-") && !state.rows.objects.has(previous.selected);
  const isNewEntry =
    !wasSelectionDeleted &&
    changed.some(
      ({ key, defaultValue, isContinuous }) => !isContinuous || [previous[key], state[key]].includes(defaultValue),
    );
  history[isNewEntry ? "pushState" : "replaceState"](null, "", buildUrl(state.scene, fields));
}

function restoreFromUrl() {
  const urlState = readUrlState();
  updateState({ ...urlState, photo: null, isRestoring: true });
  if (urlState.selected) selectNode(urlState.selected);
  updateState({ level: urlState.level, isRestoring: false }); // the user may have changed the floor after selecting
}

let isInitialized = false;
subscribe(["rows"], () => {
  if (isInitialized) return;
  isInitialized = true;
  history.replaceState(null, "", `?${new URLSearchParams({ scene: state.scene })}${location.hash}`);
  if (location.hash) restoreFromUrl();
  addEventListener("popstate", restoreFromUrl);
});
subscribe(Object.keys(URL_FIELDS), () => {
  clearTimeout(debounceTimer);
  if (state.rows) debounceTimer = setTimeout(writeUrlState, DEBOUNCE_MS);
});
// At once and in place, so that neither a reload nor Back runs the cancelled query.
subscribe(["cancelCount"], () => history.replaceState(null, "", buildUrl(state.scene, fields)));
$("#scene").onchange = ({ target }) => {
  clearTimeout(debounceTimer);
  const sharedFields = fields.filter((field) => !field.isSceneSpecific);
  location.assign(buildUrl(target.value, sharedFields));
};
