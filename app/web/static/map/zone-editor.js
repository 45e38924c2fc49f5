// Follows the scene's zones, and provides the panel that draws and removes them. map.js adds the vertices.

import { get, post } from "../api.js";
import { $, setChildren, h, renderError, renderHint } from "../dom.js";
import { throttle } from "../polling.js";
import { state, updateState, subscribe } from "../state.js";

const nameInput = h("input", { ariaLabel: "Zone name", placeholder: "Name", autocomplete: "off", required: true });
const [keepOutInput, floorInput] = [h("input", { type: "checkbox" }), h("input", { type: "checkbox", checked: true })];
const floorLabel = h("label", {}, floorInput, "This floor only");
const saveButton = h("button.primary");
const undoButton = h("button.link", { type: "button", onclick: removeLastVertex }, "Undo corner");
const closeButton = h("button.link", { type: "button", onclick: closeEditor }, "Done");
const [zoneList, errorArea] = [h("div.chips"), h("div")];
const form = h(
  "form",
  { id: "zone-editor", hidden: true, onsubmit: saveZone },
  renderHint("Click or tap the corners of the zone on the floor. Two make a rectangle."),
  h("div.controls", {}, nameInput, saveButton),
  h("div.controls", {}, h("label", {}, keepOutInput, "Keep out"), floorLabel, undoButton, closeButton),
  errorArea,
  zoneList,
);
const toggleEditor = () => updateState({ zoneDraft: state.zoneDraft ? null : [] });
const toggleButton = h("button", { onclick: toggleEditor }, "Draw zone");
const toolbarGroup = h("div.group", { hidden: true }, toggleButton);
let isSaving = false;
let nameToRemove = null; // a removal takes a second click

function closeEditor() {
  updateState({ zoneDraft: null });
}

function removeLastVertex() {
  updateState({ zoneDraft: state.zoneDraft.slice(0, -1) });
}

const deleteZone = (name) => get("zones", { name }, { method: "DELETE", responseType: "text" });

async function loadZones() {
  const zones = await get("zones");
  if (JSON.stringify(zones) !== JSON.stringify(state.zones)) updateState({ zones });
}

/** Runs `write`, and shows its error. The draft and the name are kept if it fails. */
async function applyEdit(write) {
  isSaving = true;
  setChildren(errorArea);
  renderEditor();
  await write()
    .then(loadZones)
    .catch((error) => setChildren(errorArea, renderError(error)));
  isSaving = false;
  renderEditor();
}

function saveZone(event) {
  event.preventDefault();
  const [polygon, name] = [state.zoneDraft, nameInput.value];
  const level = !floorLabel.hidden && floorInput.checked ? state.level : null;
  applyEdit(async () => {
    await post("zones", { name, polygon, keep_out: keepOutInput.checked, level }, { responseType: "text" });
    if (nameInput.value === name) nameInput.value = "";
    if (state.zoneDraft === polygon) updateState({ zoneDraft: [] });
  });
}

function renderZone({ name, keep_out }) {
  const isConfirming = name === nameToRemove;
  const onclick = () => {
    nameToRemove = isConfirming ? null : name;
    isConfirming ? applyEdit(() => deleteZone(name)) : renderEditor();
  };
  const content = isConfirming ? `Remove ${name}?` : [name, h("small", {}, keep_out ? "keep out ×" : "×")];
  return h("button.chip", { type: "button", disabled: isSaving, onclick }, content);
}

function renderEditor() {
  const vertices = state.zoneDraft;
  toolbarGroup.hidden = !state.writable || !state.rows;
  toggleButton.ariaPressed = vertices ? "true" : null;
  form.hidden = !vertices;
  if (!vertices) return void (nameToRemove = null);
  floorLabel.hidden = state.rows.floors.size < 2;
  undoButton.disabled = !vertices.length;
  saveButton.disabled = isSaving || vertices.length < 2;
  saveButton.textContent = state.zones.some(({ name }) => name === nameInput.value.trim()) ? "Replace" : "Save zone";
  setChildren(zoneList, state.zones.map(renderZone));
}

nameInput.oninput = renderEditor;
$("#toolbar").append(toolbarGroup);
$("main").append(form);
addEventListener("keydown", (event) => event.key === "Escape" && closeEditor());
subscribe(["rows", "reconnectCount"], throttle(loadZones));
subscribe(["zoneDraft", "zones", "writable"], renderEditor);
subscribe(["rows"], () => toolbarGroup.hidden && renderEditor());
