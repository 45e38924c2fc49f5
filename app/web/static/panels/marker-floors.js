// The map shows one floor. These buttons count the active tab's markers on each floor, and lead to them.

import { $, setChildren, h } from "../dom.js";
import { state, subscribe } from "../state.js";
import { focusOn, getNode, getNodeLevel } from "../scene-graph.js";

let renderedSignature;

function getMarkersByLevel() {
  const markers = (state.markers[state.tab] ?? []).map((marker) => (marker.position ? marker : getNode(marker.id)));
  return Map.groupBy(
    markers.filter((marker) => marker?.position),
    getNodeLevel,
  );
}

/** Shows the floor with the most markers if the current one has none. Otherwise `shouldFocus` moves the camera. */
export function revealMarkers({ shouldFocus }) {
  const markersByLevel = getMarkersByLevel();
  if (!markersByLevel.has(state.level))
    focusOn([...markersByLevel.values()].sort((a, b) => b.length - a.length)[0] ?? []);
  else if (shouldFocus) focusOn(markersByLevel.get(state.level));
}

function renderFloorButton([level, count]) {
  const onclick = () => focusOn(getMarkersByLevel().get(level) ?? []);
  const ariaPressed = String(level === state.level);
  return h("button.chip", { onclick, ariaPressed }, `${count.toLocaleString()} on floor ${level}`);
}

subscribe(["markers", "tab", "objectCells", "at"], () => {
  const container = $(`#${state.tab} .marker-floors`);
  if (!container || !state.rows) return;
  const markersByLevel = state.rows.floors.size > 1 ? [...getMarkersByLevel()] : [];
  const counts = markersByLevel.map(([level, { length }]) => [level, length]).sort(([a], [b]) => a - b);
  const signature = JSON.stringify([state.tab, state.level, counts]);
  if (signature === renderedSignature) return;
  renderedSignature = signature;
  setChildren(container, counts.some(([level]) => level !== state.level) && counts.map(renderFloorButton));
});
