// The Cypher console. A new query cancels the previous one, so the result always corresponds to the editor's text.

import { ServerUnavailableError, get, post } from "../api.js";
import { $, setChildren, h, renderHint, renderError } from "../dom.js";
import { truncate } from "../format.js";
import { setMarkers, state, updateState, subscribe } from "../state.js";
import { loadValue, saveValue } from "../tab-storage.js";
import { getEmptyMessage } from "./header.js";
import { revealMarkers } from "./marker-floors.js";
import { getRowMarkers, renderTable } from "./table.js";

const form = $("#cypher form");
const panel = $("#cypher .results");
const queryByOption = new Map(); // cookbook queries, and the user's drafts that they replaced
const userQueries = loadValue("userQueries", []);
let abortController = null;
let shouldRetry = false; // once the server responds, or the scene has loaded

function buildRequest() {
  try {
    return { query: state.cypher, parameters: { scene: state.scene, ...JSON.parse(state.parameters || "{}") } };
  } catch {
    throw new Error('The parameters must be JSON, such as {"label": "mug"}');
  }
}

/** Resolves to null if cancelled. The server terminates a query when its client disconnects. */
async function postQuery(path, responseType) {
  abortController?.abort();
  const controller = (abortController = new AbortController());
  $("#running").hidden = false;
  try {
    return await post(path, buildRequest(), { responseType, signal: controller.signal });
  } catch (error) {
    if (controller.signal.aborted) return null;
    throw error;
  } finally {
    if (abortController === controller) $("#running").hidden = true;
  }
}

async function downloadResult(format) {
  const file = await postQuery(`page/cypher.${format}`, "blob").catch((error) => panel.prepend(renderError(error)));
  if (!file) return;
  const link = h("a", { href: URL.createObjectURL(file), download: `${state.scene}.${format}` });
  link.click();
  URL.revokeObjectURL(link.href);
}

async function runQuery() {
  setChildren(panel);
  panel.classList.remove("stale");
  setMarkers("cypher", []);
  shouldRetry = Boolean(state.cypher && !state.rows);
  if (shouldRetry) return setChildren(panel, renderHint(getEmptyMessage()));
  if (!state.cypher) return abortController?.abort();
  const keepsView = state.isRestoring && state.selected;
  try {
    const result = await postQuery("page/cypher");
    if (!result) return;
    const markers = result.spots.map(getRowMarkers);
    const saveButtons = ["csv", "json"].map((format) =>
      h("button.chip", { onclick: () => downloadResult(format) }, `Save ${format.toUpperCase()}`),
    );
    setChildren(panel, renderTable(result, markers, result.total > 0 && h("div.chips", {}, saveButtons)));
    setMarkers("cypher", markers.flat());
    if (state.tab === "cypher" && !keepsView) revealMarkers({ shouldFocus: !state.selected });
  } catch (error) {
    setChildren(panel, renderError(error));
    shouldRetry = error instanceof ServerUnavailableError;
  }
}

function addQueryOption(group, text, title, savedQuery) {
  const option = h("option", { title }, text);
  queryByOption.set(option, savedQuery);
  Object.assign($(group), { hidden: false }).append(option);
}

const addUserQueryOption = (query) =>
  addQueryOption("#user-queries", truncate(query.cypher.replace(/\s+/g, " "), 60), query.cypher, query);

const readEditor = () => ({ cypher: form.query.value, parameters: form.parameters.value });

function writeEditor({ cypher, parameters }) {
  form.query.value = cypher;
  form.parameters.value = parameters;
}

/** Loads `state.cypher`, if any, into the editor and runs it. An unsaved draft is added to the query list first. */
function loadQuery() {
  const [draft, { cypher }] = [readEditor(), state];
  const findOption = (text) => [...queryByOption].find(([, savedQuery]) => savedQuery.cypher === text)?.[0];
  if (cypher) {
    if (draft.cypher.trim() && ![cypher, form.query.defaultValue].includes(draft.cypher) && !findOption(draft.cypher)) {
      addUserQueryOption(draft);
      userQueries.push(draft);
      saveValue("userQueries", userQueries);
    }
    writeEditor(state);
    (findOption(cypher) ?? form.recipe.options[0]).selected = true;
  }
  runQuery();
}

function submitQuery({ cypher, parameters }) {
  cypher === state.cypher && parameters === state.parameters ? loadQuery() : updateState({ cypher, parameters });
}

async function loadCookbook() {
  if (state.tab !== "cypher" || $("#cookbook").children.length) return;
  const recipes = await get("cookbook").catch(() => []);
  setChildren($("#cookbook"));
  for (const { name, description, text, defaults } of recipes) {
    const parameters = Object.keys(defaults).length ? JSON.stringify(defaults) : "";
    addQueryOption("#cookbook", name, description, { cypher: text.trim(), parameters });
  }
}

form.onsubmit = (event) => {
  event.preventDefault();
  submitQuery({ cypher: form.query.value || null, parameters: form.parameters.value.trim() });
};
form.query.onkeydown = ({ key, ctrlKey, metaKey }) =>
  void (key === "Enter" && (ctrlKey || metaKey) && form.requestSubmit());
form.query.oninput = form.parameters.oninput = () => {
  form.recipe.selectedIndex = 0;
  panel.classList.add("stale");
};
form.recipe.onchange = () =>
  form.recipe.selectedIndex && submitQuery(queryByOption.get(form.recipe.selectedOptions[0]));
$("#running button").onclick = () => {
  abortController.abort();
  form.query.focus();
  if (panel.children.length) return; // it was a download
  updateState({ cypher: null, parameters: "", cancelCount: state.cancelCount + 1 });
  setChildren(panel, renderHint("Cancelled."));
};
userQueries.forEach(addUserQueryOption);
writeEditor(loadValue("draft", readEditor()));
addEventListener("pagehide", () => saveValue("draft", readEditor()));
subscribe(["cypher", "parameters"], loadQuery);
subscribe(["reconnectCount", "rows"], () => shouldRetry && runQuery());
subscribe(["tab", "reconnectCount"], loadCookbook);
