// The image viewer: the keyframe of an evidence frame, or the keyframes before and after a change, at full size.

import { buildApiUrl, get } from "../api.js";
import { $, setChildren, h, renderError, renderHint } from "../dom.js";
import { formatTimestamp, joinFields } from "../format.js";
import { state, updateState, subscribe } from "../state.js";
import { getChangeKind, getSessions } from "../scene-graph.js";

const CHANGE_TITLES = { appeared: "appeared", moved: "moved", missing: "went missing" };

const closeViewer = () => updateState({ imageRequest: null });
const [title, content] = [h("h1"), h("div.figures")];
const viewer = h(
  "section",
  { id: "image-viewer", hidden: true, role: "dialog", ariaLabel: "Images" },
  h("div.title", {}, title, h("button.close", { ariaLabel: "Close images", onclick: closeViewer }, "×")),
  content,
);
let sessionCount = 0;

function renderFigure({ heading, url, caption }) {
  const toggleSize = ({ currentTarget }) => currentTarget.parentElement.classList.toggle("enlarged");
  return h(
    "figure",
    {},
    url ? h("button", { onclick: toggleSize }, h("img", { src: url, alt: heading })) : renderHint("No image is stored."),
    h("figcaption", {}, h("b", {}, heading), h("small", {}, caption)),
  );
}

const describeImage = (image) => ({ url: image.jpeg, caption: joinFields(image.session, formatTimestamp(image.time)) });

async function loadFrameFigures({ id, frame: { session, seq, time } }) {
  const image = await get("page/keyframe", { id, session, time: Date.parse(time) / 1000 });
  const isExact = !image || (image.session === session && image.seq === seq);
  const heading = isExact ? `Frame ${seq}` : `Frame ${image.seq}, the nearest keyframe to frame ${seq}`;
  return { figures: [{ heading, ...(image && describeImage(image)) }] };
}

async function findImage(what, time, shows) {
  const { images } = await get("look", { what, at: time && time / 1000, limit: 1 });
  return images[0]?.shows === shows ? describeImage(images[0]) : null;
}

/** Returns the keyframe of one of an object's states, or else the thumbnail that the state has. */
async function loadStateFigure(id, { status, room, since, until, picture }, heading) {
  const lastTime = until && Math.max(Date.parse(until) - 1, Date.parse(since));
  const image = await findImage(id, lastTime, status === "missing" ? "empty position" : "object");
  const thumbnail = { url: picture && buildApiUrl("picture", { id, view: picture }), caption: formatTimestamp(since) };
  return { heading: joinFields(heading, room), ...(image ?? thumbnail) };
}

/** Returns the keyframe of an object's position from before the session that first saw it, if there is one. */
async function loadEmptyFigure({ position, room, since }) {
  const sessions = getSessions().filter(({ started }) => started <= Date.parse(since));
  const image = sessions.length > 1 && (await findImage(position.join(), sessions.at(-1).started - 2, "position"));
  return image && { heading: joinFields("Before", room), ...image };
}

async function loadChangeFigures({ id, changeTime }) {
  const { states } = await get("history", { what: id, frames: 0 });
  const index = Math.max(
    states.findLastIndex(({ since }) => Date.parse(since) <= changeTime),
    0,
  );
  const lastPresent = states.slice(0, index).findLast(({ status }) => status === "present");
  const kind = getChangeKind(states, index);
  const previous = kind === "appeared" ? states[index - 1] : lastPresent;
  const before = await (previous ? loadStateFigure(id, previous, "Before") : loadEmptyFigure(states[index]));
  const after = await loadStateFigure(id, states[index], before ? "After" : "First seen");
  return { event: before && CHANGE_TITLES[kind], figures: [before, after].filter(Boolean) };
}

async function renderViewer() {
  const request = state.imageRequest;
  viewer.hidden = !request;
  setChildren(content, request && renderHint("Loading…"));
  if (!request) return;
  const label = (title.textContent = state.rows.objects.get(request.id)?.label ?? "");
  const result = await (request.frame ? loadFrameFigures : loadChangeFigures)(request).catch((error) => ({ error }));
  if (request !== state.imageRequest) return;
  if (result.event) title.textContent = `${label} ${result.event}`;
  setChildren(content, result.error ? renderError(result.error) : result.figures.map(renderFigure));
}

$("main").append(viewer);
addEventListener(
  "keydown",
  (event) => {
    if (event.key !== "Escape" || !state.imageRequest) return;
    event.stopPropagation(); // the card stays open
    closeViewer();
  },
  { capture: true },
);
subscribe(["imageRequest"], renderViewer);
subscribe(["selected"], () => state.selected !== state.imageRequest?.id && closeViewer());
subscribe(["rows"], () => {
  if (state.rows.sessions.size < sessionCount) closeViewer(); // its images may be from the removed session
  sessionCount = state.rows.sessions.size;
});
