// List entries of the side panel. Clicking one selects its node and focuses the camera on it.

import { buildApiUrl } from "../api.js";
import { h } from "../dom.js";
import { toCssColor } from "../palette.js";
import { state, subscribe } from "../state.js";
import { getSessions, selectNode } from "../scene-graph.js";

const IMAGE_TIME_STEP_MS = 3_600_000;

/** Rounds `at` up within its state, session and hour, so that moving the timeline requests few distinct images. */
function roundImageTime({ states }, at) {
  const stateEnd = (states.findLast(({ since }) => since <= at).until ?? Infinity) - 1;
  const sessionEnd = Math.max(...getSessions().map(({ started, ended }) => (started <= at ? ended : 0)));
  return Math.min(stateEnd, sessionEnd, Math.ceil(at / IMAGE_TIME_STEP_MS) * IMAGE_TIME_STEP_MS);
}

/** Returns the URL of the object's crop as of `at`, or null. `name` is a cache key: it changes with the best crop. */
export function getThumbnailUrl(id, at = state.at) {
  const row = state.rows.objects.get(id);
  if (!row?.picture || (at !== null && at < row.states[0].since)) return null;
  const time = at === null ? Infinity : roundImageTime(row, at);
  return buildApiUrl("picture", { id, name: row.picture, at: time < row.last_seen ? time / 1000 : null });
}

export function renderThumbnail(id, at) {
  const src = getThumbnailUrl(id, at);
  return src && h("img", { src, alt: "", loading: "lazy" });
}

export function renderEntry({ id, label, position, from_position }, { detail, warning, aside, color, at }) {
  const badge = renderThumbnail(id, at) || h("span.initial", { style: { color: toCssColor(color) } }, [...label][0]);
  return h(
    "button.entry",
    { value: id, ariaCurrent: String(id === state.selected), onclick: () => selectNode(id, position, from_position) },
    badge,
    h("span.description", {}, h("b", {}, label), h("small", {}, detail), warning && h("small.warning", {}, warning)),
    h("span.aside", {}, aside),
  );
}

subscribe(["selected"], () => {
  for (const button of document.querySelectorAll("button.entry"))
    button.ariaCurrent = String(button.value === state.selected);
});
subscribe(["reconnectCount"], () => {
  for (const image of document.images) if (image.complete && !image.naturalWidth) image.src += ""; // reloads the image
});
