// The timeline. Sessions are minutes long and days apart, so each gets an equal width and the gaps are omitted.

import { countUpTo, memoizeByIdentity, memoizeLast } from "../collections.js";
import { $, setChildren, h } from "../dom.js";
import { formatDate, formatTimestamp, formatTime } from "../format.js";
import { state, updateState, subscribe } from "../state.js";
import { getSessions, getChangeKind } from "../scene-graph.js";

const PLAYBACK_DURATION_MS = 16_000; // for the entire timeline
const TICK_BIN_COUNT = 400;
const STEPS_PER_SPAN = 500;
const ARROW_KEY_STEPS = 25;
const MIN_CAPTION_WIDTH_PX = 100; // narrower spans are grouped under one date
const [slider, dateInput] = [$("#time"), $("#date")];
let spans = [];
let spanStartTimes = [];
let tickSignature;
let playback = false;

/** Merges sessions that overlap in time, such as those of several robots, into one span. */
function mergeSessionSpans(sessions) {
  const merged = [];
  for (const { name, started, ended } of sessions) {
    const last = merged.at(-1);
    if (last && started < last.ended)
      Object.assign(last, { ended: Math.max(last.ended, ended), name: `${last.name}, ${name}` });
    else merged.push({ name, started, ended });
  }
  return merged;
}

/** Maps a slider fraction in [0, 1] to Unix milliseconds. A boundary belongs to the span that ends there. */
function fractionToTime(fraction) {
  const index = Math.max(Math.ceil(fraction * spans.length) - 1, 0);
  const { started, ended } = spans[index];
  return Math.round(started + (fraction * spans.length - index) * (ended - started));
}

function timeToFraction(time) {
  const index = countUpTo(spanStartTimes, time) - 1;
  if (index < 0) return 0;
  const { started, ended } = spans[index];
  return (index + (time >= ended ? 1 : (time - started) / (ended - started))) / spans.length;
}

/** Returns the time and kind of each change in a group of object rows, latest first. */
const listChanges = memoizeByIdentity((group) =>
  group
    .flatMap(({ states }) => states.map(({ since }, index) => ({ since, kind: getChangeKind(states, index) })))
    .sort((a, b) => b.since - a.since),
);

function renderTicks() {
  const binsByKind = { appeared: new Set(), moved: new Set(), missing: new Set() };
  for (const group of state.objectGroups.values()) {
    for (const { since, kind } of listChanges(group)) {
      if (!spans.length || since <= spans[0].ended) break;
      binsByKind[kind].add(Math.round(timeToFraction(since) * TICK_BIN_COUNT));
    }
  }
  const ticks = Object.entries(binsByKind).flatMap(([kind, bins]) => [...bins].sort().map((bin) => [kind, bin]));
  if (String(ticks) === tickSignature) return;
  tickSignature = String(ticks);
  setChildren(
    $("#ticks"),
    ticks.map(([kind, bin]) => h(`i.${kind}`, { style: { left: `${(100 * bin) / TICK_BIN_COUNT}%` } })),
  );
}

function renderSpans() {
  const groupSize = Math.ceil((spans.length * MIN_CAPTION_WIDTH_PX) / $("#spans").clientWidth) || 1;
  const groups = Object.values(Object.groupBy(spans, (_, index) => Math.floor(index / groupSize)));
  const renderCaption = ({ name, started }) =>
    groupSize > 1 ? formatDate(started) : [h("b", {}, name), formatTime(started)];
  setChildren(
    $("#spans"),
    groups.map((group) => h("span", { style: { flex: group.length } }, renderCaption(group[0]))),
  );
}

const renderSpansIfChanged = memoizeLast(renderSpans);

function renderSessions() {
  spans = mergeSessionSpans(getSessions());
  spanStartTimes = spans.map(({ started }) => started);
  slider.max = Math.max(spans.length, 1) * STEPS_PER_SPAN;
  renderSpansIfChanged(spans.map(({ name, started }) => name + started).join());
  renderTicks();
  for (const control of document.querySelectorAll("footer :is(input, button)")) control.disabled = !spans.length;
}

const formatLocalTime = (time) =>
  new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);

function renderTime() {
  const fraction = state.at === null ? 1 : timeToFraction(state.at);
  // Keep a slider value that already maps to this time: many values map to a session of zero duration.
  if (state.at === null || !spans.length || fractionToTime(slider.value / slider.max) !== state.at)
    slider.value = fraction * slider.max;
  $("#timeline").style.setProperty("--progress", slider.value / slider.max);
  $("#now").ariaPressed = String(state.at === null);
  if (!spans.length) return;
  const time = state.at ?? spans.at(-1).ended;
  slider.ariaValueText = formatTimestamp(time);
  if (document.activeElement !== dateInput) dateInput.value = formatLocalTime(time);
  $("#session").textContent = spans.findLast((span) => span.started <= time)?.name ?? "before the first session";
}

function seekToFraction(fraction) {
  slider.value = fraction * slider.max;
  updateState({ at: fraction >= 1 ? null : fractionToTime(slider.value / slider.max) });
  renderTime();
}

function setPlaying(isPlaying) {
  playback = isPlaying && {
    startFraction: state.at === null ? 0 : slider.value / slider.max,
    startTime: performance.now(),
  };
  $("#play").ariaPressed = String(isPlaying);
  const currentPlayback = playback;
  const advancePlayback = () => {
    if (!currentPlayback || currentPlayback !== playback) return;
    const fraction =
      currentPlayback.startFraction + (performance.now() - currentPlayback.startTime) / PLAYBACK_DURATION_MS;
    seekToFraction(fraction);
    fraction < 1 ? requestAnimationFrame(advancePlayback) : setPlaying(false);
  };
  advancePlayback();
}

function seekToStep(step) {
  setPlaying(false);
  seekToFraction(Math.max(step, 0) / slider.max);
}

/** Seeks to the end of the previous (-1) or next (1) session. */
const skipSession = (direction) =>
  seekToStep(
    (direction > 0 ? Math.floor(slider.value / STEPS_PER_SPAN) + 1 : Math.ceil(slider.value / STEPS_PER_SPAN) - 1) *
      STEPS_PER_SPAN,
  );

slider.oninput = () => seekToStep(slider.value);
slider.onkeydown = (event) => {
  const stepSlider = (direction) => seekToStep(Number(slider.value) + direction * ARROW_KEY_STEPS);
  const [move, direction] =
    { ArrowLeft: [stepSlider, -1], ArrowRight: [stepSlider, 1], PageDown: [skipSession, -1], PageUp: [skipSession, 1] }[
      event.key
    ] ?? [];
  if (!move) return;
  event.preventDefault();
  move(direction);
};
dateInput.onchange = () => {
  setPlaying(false);
  const endOfSecond = Date.parse(dateInput.value) + 999;
  if (endOfSecond > 0) updateState({ at: endOfSecond }); // a partially typed year is before 1970
};
dateInput.onblur = renderTime;
$("#earlier").onclick = () => skipSession(-1);
$("#later").onclick = () => skipSession(1);
new ResizeObserver(renderSpans).observe($("#spans"));
$("#now").onclick = () => {
  setPlaying(false);
  updateState({ at: null });
};
$("#play").onclick = () => setPlaying(!playback);
subscribe(["rows"], renderSessions);
subscribe(["rows", "at"], renderTime);
