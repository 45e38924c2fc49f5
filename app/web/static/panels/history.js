// The history section of an object's card: its states, before and after images, and the frames that detected it.

import { buildApiUrl, get, coalesceCalls } from "../api.js";
import { $, setChildren, h, renderHint, renderError } from "../dom.js";
import { formatCount, formatTimestamp, joinFields, formatPosition, formatTime } from "../format.js";
import { state, updateState, subscribe } from "../state.js";
import { hasElapsed, selectNode, getChangeKind } from "../scene-graph.js";

const panel = $("#card .history");
let context = null; // {id, row, expandedSessions: Set, frames: Map by session}

/** Renders a button that moves the timeline to `time`. */
function renderSeekButton(className, { time, title, imageRequest = null }, ...children) {
  const at = Date.parse(time);
  const onclick = () => {
    updateState({ at, imageRequest });
    selectNode(state.selected);
  };
  return h(`button.${className}`, { value: at, title, onclick }, children);
}

function renderImageLink(name, caption, onclick) {
  if (!name) return null;
  const href = buildApiUrl("picture", { id: context.id, view: name });
  return h("a", { href, onclick }, h("img", { src: href, alt: "", loading: "lazy" }), caption);
}

function renderState({ room, position, since, picture }, index, states) {
  const changeKind = getChangeKind(states, index);
  const text = { missing: "Went missing", moved: "Moved", appeared: index ? "Found again" : "First seen" }[changeKind];
  const previousPresent = states.slice(0, index).findLast(({ status }) => status === "present");
  const showImages = (event) => {
    event.preventDefault();
    updateState({ imageRequest: { id: context.id, changeTime: Date.parse(since) } });
  };
  return h(
    `li.${changeKind}`,
    {},
    renderSeekButton(
      "state",
      { time: since, title: formatPosition(position) },
      h("b", {}, text),
      h("small", {}, joinFields(room, formatTime(since))),
    ),
    h("button.link.compare", { onclick: showImages }, index ? "Compare" : "View"),
    h(
      "div.views",
      {},
      renderImageLink(previousPresent?.picture, "before", showImages),
      renderImageLink(picture, previousPresent ? "after" : "whole view", showImages),
    ),
  );
}

function renderFrame({ session, seq, time, label, score }) {
  const cells = [`frame ${seq}`, label, score.toFixed(2)].map((text) => h("span", {}, text));
  const imageRequest = { id: context.id, frame: { session, seq, time } };
  return renderSeekButton("frame", { time, title: formatTimestamp(time), imageRequest }, cells);
}

function renderSession({ session, count }) {
  const { expandedSessions, frames } = context;
  const ontoggle = ({ target }) => {
    target.open ? expandedSessions.add(session) : expandedSessions.delete(session);
    loadHistory();
  };
  const evidence = frames.get(session)?.evidence;
  return h(
    "details.session",
    { open: expandedSessions.has(session), ontoggle },
    h("summary", {}, h("b", {}, session), h("small", {}, formatCount(count, "detection"))),
    evidence instanceof Error ? renderError(evidence) : (evidence?.map(renderFrame) ?? renderHint("Loading…")),
  );
}

function renderHistory() {
  const { states, sessions } = state.history;
  const sessionElements = sessions.toReversed().map(renderSession);
  setChildren(
    panel,
    h("h2", {}, "History"),
    h("ol.states", {}, states.map(renderState)),
    h("h2", {}, "Evidence"),
    sessionElements,
  );
}

const isInProgress = ({ first, last }) => hasElapsed(Date.parse(first)) && !hasElapsed(Date.parse(last));

/** Returns the last detection time before the timeline's time, or null while the required frames are loading. */
function getLastSeenTime() {
  let latest = 0;
  for (const sessionSummary of state.history?.sessions?.filter(({ first }) => hasElapsed(Date.parse(first))) ?? []) {
    const evidence = isInProgress(sessionSummary)
      ? context.frames.get(sessionSummary.session)?.evidence
      : [{ time: sessionSummary.last }];
    if (!Array.isArray(evidence)) return null;
    latest = Math.max(
      latest,
      Date.parse(evidence.findLast(({ time }) => hasElapsed(Date.parse(time)))?.time ?? sessionSummary.first),
    );
  }
  return latest || null;
}

function updateForTime() {
  for (const button of panel.querySelectorAll("button")) button.classList.toggle("future", !hasElapsed(+button.value));
  updateState({ lastSeen: getLastSeenTime() });
}

const loadHistory = coalesceCalls(async () => {
  const requestContext = context;
  if (!requestContext) return;
  const { id, expandedSessions, frames } = requestContext;
  const row = state.rows.objects.get(id);
  if (row !== requestContext.row || !state.history) {
    const history = await get("history", { what: id, frames: 0 }).catch((error) => error);
    if (requestContext !== context) return;
    if (history.id && history.id !== id) return updateState({ selected: history.id }); // the object was merged
    if (!state.history?.sessions && history.sessions) expandedSessions.add(history.sessions.at(-1)?.session);
    requestContext.row = row;
    updateState({ history });
    history.sessions ? renderHistory() : setChildren(panel);
  }
  for (const sessionSummary of state.history.sessions ?? []) {
    const { session, count } = sessionSummary;
    if (!(expandedSessions.has(session) || isInProgress(sessionSummary)) || frames.get(session)?.count === count)
      continue;
    frames.set(session, { count, evidence: await get("page/evidence", { id, session }).catch((error) => error) });
    if (requestContext !== context) return;
    renderHistory();
  }
  updateForTime();
});

function resetHistory() {
  const id = state.selected;
  context = id?.startsWith("o-") ? { id, expandedSessions: new Set(), frames: new Map() } : null;
  setChildren(panel);
  updateState({ history: null, lastSeen: null });
  loadHistory();
}

subscribe(["selected", "reconnectCount"], resetHistory);
subscribe(["at"], updateForTime);
subscribe(["rows", "at"], loadHistory);
