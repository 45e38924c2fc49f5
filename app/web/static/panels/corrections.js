// The card's notes, and its forms for correcting the selected object or room.

import { isSameRequest, submitCorrection } from "../correction-queue.js";
import { $, setChildren, h } from "../dom.js";
import { joinFields, formatTime } from "../format.js";
import { setMarkers, state, updateState, subscribe } from "../state.js";
import { renderMergeCandidates } from "./merge-candidates.js";

const MAX_LABEL_LENGTH = 200;
const MAX_NOTE_LENGTH = 2000;
const [notes, buttons, form] = [$("#card .notes"), $("#card .corrections"), $("#card form")];
let openAction = null; // {getRequest, opener} while the form is shown
let renderedActions;
let renderedNotes;

const renderTextField = (caption, name, value, maxLength) =>
  h("label", {}, caption, h(value.includes("\n") ? "textarea" : "input", { name, value, maxLength, required: true }));

function getSplitCandidates() {
  const options = (state.history?.sessions ?? []).flatMap(({ session, first, sightings }) =>
    sightings.map((id, index) => [
      id,
      joinFields(session, formatTime(first), sightings.length > 1 && `spot ${index + 1}`),
    ]),
  );
  return options.filter(([id]) => id !== state.history.id).reverse();
}

function renderSplitField() {
  const options = getSplitCandidates().map(([value, text]) => h("option", { value }, text));
  return h("label", {}, "Another object was seen in", h("select", { name: "id" }, options));
}

// Keyed by the API's `action`. The name of a form field is that of the request's field.
const ACTIONS = {
  rename: {
    name: "Rename",
    verbs: ["rename", "Renamed"],
    renderField: (row) => renderTextField("New label", "label", row.label, MAX_LABEL_LENGTH),
  },
  note: {
    name: "Note",
    verbs: ["add a note to", "Added a note to"],
    renderField: () => renderTextField("Note", "text", "", MAX_NOTE_LENGTH),
  },
  edit_note: {
    name: "Edit",
    verbs: ["edit a note of", "Edited a note of"],
    renderField: (_, { text }) => renderTextField("Note", "new_text", text, MAX_NOTE_LENGTH),
  },
  delete_note: { name: "Delete", verbs: ["delete a note of", "Deleted a note of"] },
  merge: { name: "Merge", verbs: ["merge", "Merged"], renderField: (row) => renderMergeCandidates("other_id", row) },
  split: { name: "Split", verbs: ["split", "Split"], renderField: renderSplitField },
  forget: { name: "Forget", verbs: ["forget", "Forgot"] },
  name_room: {
    name: "Name",
    verbs: ["name", "Named"],
    renderField: (row) => renderTextField("Name of the room", "name", row.name ?? "", MAX_LABEL_LENGTH),
  },
};

const getSelectedRow = () => state.rows?.objects.get(state.selected) ?? state.rows?.rooms.get(state.selected);

function getAvailableActions() {
  if (!state.writable || !getSelectedRow()) return [];
  if (state.rows.rooms.has(state.selected)) return ["name_room"];
  return ["rename", "note", state.rows.objects.size > 1 && "merge", getSplitCandidates().length && "split", "forget"];
}

function submitRequest({ id, label, name, category }, request) {
  const [task, summary] = ACTIONS[request.action].verbs.map((verb) => `${verb} “${label ?? name ?? category}”`);
  const typedNote = request.action === "note" ? request.text : request.new_text; // an error is its last copy
  submitCorrection({ request, id, summary, task: typedNote ? `${task} (“${typedNote}”)` : task });
}

function closeForm() {
  if (!openAction) return;
  if (form.contains(document.activeElement)) openAction.opener.focus();
  openAction = null;
  form.hidden = true;
  if (state.markers.merge) setMarkers("merge", null);
}

function startAction(action, fields, opener) {
  const [row, { name, renderField }] = [getSelectedRow(), ACTIONS[action]];
  const request = { action, id: row.id, ...fields };
  if (!renderField) return submitRequest(row, request);
  closeForm();
  const getRequest = () => ({ ...request, ...Object.fromEntries(new FormData(form)) });
  openAction = { getRequest, opener };
  const cancel = h("button.link", { type: "button", onclick: closeForm }, "Cancel");
  setChildren(form, renderField(row, fields), h("div.row", {}, h("button.primary", {}, "Save"), cancel));
  Object.assign(form, { ariaLabel: name, hidden: false });
  form.onsubmit = (event) => {
    event.preventDefault();
    submitRequest(row, getRequest());
  };
  const input = form.querySelector("[name]");
  input.focus();
  input.select?.();
}

function renderActionButton(className, action, fields = {}) {
  const onclick = ({ currentTarget }) => startAction(action, fields, currentTarget);
  return h(`button.${className}`, { value: action, onclick }, ACTIONS[action].name);
}

function renderActions() {
  const actions = getAvailableActions().filter(Boolean);
  if (String(actions) === renderedActions) return;
  renderedActions = String(actions);
  setChildren(
    buttons,
    actions.map((action) => renderActionButton("chip", action)),
  );
}

function renderNotes() {
  const texts = getSelectedRow()?.notes ?? [];
  const signature = JSON.stringify([texts, state.writable]);
  if (signature === renderedNotes) return;
  renderedNotes = signature;
  const renderButtons = (text) =>
    ["edit_note", "delete_note"].map((action) => renderActionButton("link", action, { text }));
  setChildren(
    notes,
    texts.map((text) => h("div.note", {}, h("blockquote", {}, text), state.writable && renderButtons(text))),
  );
}

/** The form stays open if the user has since changed it or opened another one. */
function handleSavedCorrection() {
  const { request, id, scene, isUndo } = state.savedCorrection;
  if (scene !== state.scene) return;
  if (!isUndo && isSameRequest(request, openAction?.getRequest())) closeForm();
  if (request.action === (isUndo ? "restore" : "forget")) {
    if (state.selected === id) updateState({ selected: null });
  } else if ((isUndo || request.action === "restore") && !openAction) updateState({ selected: id });
}

form.onkeydown = (event) => {
  if (event.key !== "Escape") return;
  event.stopPropagation(); // otherwise Escape also closes the card
  closeForm();
};
subscribe(["savedCorrection"], handleSavedCorrection);
subscribe(["selected", "writable"], closeForm);
subscribe(["selected", "rows", "history", "writable"], renderActions);
subscribe(["selected", "rows", "writable"], renderNotes);
