// The header: scene selector and connection status.

import { $, setChildren, h } from "../dom.js";
import { state, subscribe } from "../state.js";

const ACTIVITY_INDICATOR_MS = 2500;
let idleTimer;

function renderSceneSelector() {
  setChildren(
    $("#scene"),
    state.scenes.map((name) => h("option", { value: name }, name)),
  );
  $("#scene").value = state.scene;
  $("#scene").hidden = !state.scenes.length;
  if (state.scene) document.title = `${state.scene} · scenemem`;
}

export function getEmptyMessage() {
  if (state.scenes?.length === 0) return "This memory is empty. Try `scenemem demo`: the page will follow.";
  if (!state.rows) return "Opening the memory…";
  if (state.rows.objects.size || state.rows.places.size) return null;
  return "Nothing to draw yet. An object appears once about three frames have detected it, and places come from waypoints.";
}

function getConnectionStatus(isReceiving) {
  if (state.connectionError) return ["disconnected", "Not following"];
  if (state.isLagging) return ["busy", "Catching up"];
  return isReceiving ? ["busy", "Receiving"] : ["", state.rows || state.scenes?.length === 0 ? "Live" : "Opening"];
}

function renderConnectionStatus(isReceiving) {
  const [className, textContent] = getConnectionStatus(isReceiving);
  Object.assign($("#connection"), { className, textContent });
  const notice = state.connectionError || state.renderError || getEmptyMessage();
  Object.assign($("#notice"), { hidden: !notice, textContent: notice });
}

subscribe(["scenes"], renderSceneSelector);
subscribe(["scenes", "connectionError", "isLagging", "renderError"], () => renderConnectionStatus(false));
subscribe(["rows"], () => {
  renderConnectionStatus(idleTimer !== undefined);
  clearTimeout(idleTimer);
  idleTimer = setTimeout(renderConnectionStatus, ACTIVITY_INDICATOR_MS);
});
renderConnectionStatus(false);
