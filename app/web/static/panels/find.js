// The Find tab. Matches are listed and marked on the map; Enter selects the best one.

import { getQueryTime, coalesceCalls, upload } from "../api.js";
import { memoizeByIdentity, memoizeLast } from "../collections.js";
import { $, setChildren, h, renderHint, renderError } from "../dom.js";
import { joinFields, formatPercent, formatTime } from "../format.js";
import { getRoomColor } from "../palette.js";
import { setMarkers, state, updateState, subscribe } from "../state.js";
import { getFloorName, selectNode } from "../scene-graph.js";
import { getThumbnailUrl, renderEntry } from "./entries.js";
import { getEmptyMessage } from "./header.js";
import { getImageUpload } from "./image-query.js";
import { revealMarkers } from "./marker-floors.js";

const MAX_LISTED_MATCHES = 100;
const MAX_TALLY_GROUPS = 10;
const MIN_LIKELY_SCORE = 0.01;
const ALTERNATIVE_SCORE_RATIO = 1 / 3; // of the best score. Many equally good matches all have a low score
const DEBOUNCE_MS = 200;
const MAX_SUGGESTIONS = 14;
const searchInput = $("#search");
const matchList = $("#matches");
let debounceTimer;
let pendingTrigger = null; // "typed" or "entered" until the response arrives
let renderedSignature;
let lastSeek = null; // {from, to}, if the search has moved the timeline

const countLabels = memoizeByIdentity((group) => {
  const counts = new Map();
  for (const { label, states } of group)
    if (states.at(-1).status === "present") counts.set(label, (counts.get(label) ?? 0) + 1);
  return counts;
});

const getFrequentLabels = memoizeLast((objectGroups) => {
  const counts = new Map();
  for (const group of objectGroups.values())
    countLabels(group).forEach((count, label) => counts.set(label, (counts.get(label) ?? 0) + count));
  return [...counts].sort((a, b) => b[1] - a[1] || (a[0] < b[0] ? -1 : 1)).slice(0, MAX_SUGGESTIONS);
});

function renderSuggestion([label, count]) {
  const onclick = () => {
    searchInput.value = label;
    searchInput.form.requestSubmit();
  };
  return h("button.chip", { onclick }, label, state.at === null && h("small", {}, count));
}

function selectLikelyMatches({ matches, tally }) {
  const isAlternative = ({ score, fails }) => !fails.length && score >= ALTERNATIVE_SCORE_RATIO * matches[0].score;
  return matches.filter((match) => tally || match.score >= MIN_LIKELY_SCORE || isAlternative(match));
}

/** Moves the timeline to the time that the search text names, if any, so that the map, card and route agree. */
function seekToResult({ at }) {
  if (at === undefined || at === state.at) return;
  lastSeek = { from: state.at, to: at };
  updateState({ at });
}

function selectMatch({ id, position }, result) {
  seekToResult(result);
  selectNode(id, position);
}

function renderMatch(match, result) {
  const { kind, room, level, status, score, why, fails } = match;
  const missing = status === "missing" && "missing, last seen here";
  const detail = joinFields(missing, kind === "object" ? room : kind, getFloorName(level)) || why;
  const warning = fails.length > 0 && `Not known to be ${fails.join(", ")}`;
  const aside = score < MIN_LIKELY_SCORE ? `<${formatPercent(MIN_LIKELY_SCORE)}` : formatPercent(score);
  const entry = renderEntry(match, { detail, warning, aside, color: getRoomColor(room), at: result.at });
  return Object.assign(entry, { title: why, onclick: () => selectMatch(match, result) });
}

function renderTally({ total, labels, rooms }, listedCount) {
  const formatGroups = (counts) => {
    const groups = Object.entries(counts).map(([name, count]) => `${name}: ${count.toLocaleString()}`);
    return joinFields(...groups.slice(0, MAX_TALLY_GROUPS), groups.length > MAX_TALLY_GROUPS && "…");
  };
  return [
    h("p.tally", {}, `${total.toLocaleString()} in all`),
    [labels, rooms].map(formatGroups).filter(Boolean).map(renderHint),
    total > listedCount && renderHint(`The first ${listedCount} are listed.`),
  ];
}

function renderMatches([, result]) {
  const { matches, tally, at } = result;
  const likelyMatches = selectLikelyMatches(result);
  const unlikelyMatches = tally ? [] : matches.filter((match) => !likelyMatches.includes(match));
  const listedMatches = likelyMatches.slice(0, MAX_LISTED_MATCHES);
  const unknownWords = matches[0]?.not_understood.join(", ");
  const renderList = (items) => items.map((match) => renderMatch(match, result));
  return [
    at && renderHint(`As of ${formatTime(at)}.`),
    unknownWords && h("p.warning", {}, `Not understood: ${unknownWords}`),
    tally && renderTally(tally, listedMatches.length),
    !tally && !matches.length && renderHint("The memory holds nothing like that."),
    renderList(listedMatches),
    unlikelyMatches.length > 0 &&
      h("details.unlikely", {}, h("summary", {}, `${unlikelyMatches.length} unlikely`), renderList(unlikelyMatches)),
  ];
}

function renderEmptyState([, top]) {
  return [
    renderHint("Ask in plain words, drop a photo, or pick a kind."),
    h("div.chips", {}, top.map(renderSuggestion)),
  ];
}

/** Renders only on change: replacing the elements during an ingest would drop clicks. */
function renderIfChanged(content, render) {
  const signature = JSON.stringify(content);
  if (signature !== renderedSignature) setChildren(matchList, render(content));
  renderedSignature = signature;
}

async function fetchResult(text, photo) {
  if (photo && pendingTrigger) renderIfChanged("looking", () => renderHint("Looking…"));
  return upload("page/search", photo && (await getImageUpload(photo)), { text, at: getQueryTime() });
}

const runSearch = coalesceCalls(async () => {
  const { search: text, photo, rows } = state;
  if (!rows) return renderIfChanged((text || photo) && getEmptyMessage(), (message) => message && renderHint(message));
  let result = { matches: [] };
  try {
    if (text || photo) {
      result = await fetchResult(text, photo);
      const imageUrls = result.matches.slice(0, MAX_LISTED_MATCHES).map(({ id }) => getThumbnailUrl(id, result.at));
      renderIfChanged([text, result, imageUrls], renderMatches);
    } else renderIfChanged([state.at === null, getFrequentLabels(state.objectGroups)], renderEmptyState);
  } catch (error) {
    renderIfChanged(error.message, () => renderError(error));
  }
  const matches = selectLikelyMatches(result);
  setMarkers(
    "find",
    matches.map(({ id, label, position }) => ({ id, position, text: label })),
  );
  if (!pendingTrigger || text !== state.search || photo !== state.photo) return;
  const shouldSelect = pendingTrigger === "entered" && matches.length && !(result.tally?.total > 1);
  pendingTrigger = null;
  if (shouldSelect) return selectMatch(matches[0], result);
  seekToResult(result);
  // Clear a selection that is not among the matches, since its route would remain below the list.
  if ((text || photo) && !matches.some(({ id }) => id === state.selected)) updateState({ selected: null });
  if (result.tally && state.tab === "find") revealMarkers({ shouldFocus: true });
});

function submitSearch(trigger) {
  clearTimeout(debounceTimer);
  pendingTrigger = trigger;
  const search = searchInput.value.trim();
  if (search === state.search) return runSearch();
  const at = lastSeek?.to === state.at ? lastSeek.from : state.at; // the previous text's time ends with that text
  lastSeek = null;
  updateState({ search, at });
}

searchInput.oninput = () => {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(submitSearch, DEBOUNCE_MS, "typed");
};
searchInput.form.onsubmit = (event) => {
  event.preventDefault();
  submitSearch("entered");
};
subscribe(["search", "photo"], () => searchInput.value.trim() === state.search || (searchInput.value = state.search));
subscribe(["photo"], () => (pendingTrigger = state.photo && "entered"));
subscribe(["search", "photo", "reconnectCount"], runSearch);
// An image query runs the embedding model on the server, so new rows do not repeat it.
subscribe(["rows"], () => (state.photo && !pendingTrigger) || runSearch());
subscribe(["at"], runSearch);
