// Renders a Cypher result as a table and as map markers.

import { h, renderHint } from "../dom.js";
import { formatCount } from "../format.js";
import { state, updateState } from "../state.js";
import { getNode, isSamePosition, selectNode } from "../scene-graph.js";

/** Returns markers at a row's points, which may be past positions. A row without points is marked by its node ids. */
export function getRowMarkers(locations) {
  if (!locations) return [];
  const { objects, places, rooms } = state.rows;
  const ids = [...new Set(locations.ids)].filter((id) => objects.has(id) || places.has(id) || rooms.has(id));
  if (!locations.points.length) return ids.map((id) => ({ id }));
  const createPositionMatcher = (position) => (id) =>
    (objects.get(id)?.states ?? [getNode(id)]).some(
      (objectState) => objectState.position && isSamePosition(objectState.position, position),
    );
  return locations.points.map((position) => {
    const id = ids.find(createPositionMatcher(position));
    return { id, position, text: id ? (objects.get(id)?.label ?? rooms.get(id)?.category) : locations.text };
  });
}

/** Moves the timeline to when the object was at a marker's position, if that is not its position now. */
function seekToMarker({ id, position }) {
  const isAtMarker = (item) => item?.position && isSamePosition(item.position, position);
  const states = state.rows.objects.get(id)?.states;
  if (!states || !position || isAtMarker(getNode(id))) return;
  const objectState = states.findLast((item) => item.status === "present" && isAtMarker(item));
  if (objectState) updateState({ at: objectState.until && objectState.until - 1 });
}

function summarizeResult({ cells, spots: locations, total }, markers) {
  const markedRowCount = markers.filter((rowMarkers) => rowMarkers.length).length;
  return [
    `${formatCount(total, "row")}, ${markedRowCount.toLocaleString()} on the map.`,
    total > cells.length && `The table shows the first ${cells.length}, and a saved file has all.`,
    locations.includes(null) && "Rows are marked only if they are of this scene: match on {scene: $scene}.",
  ];
}

export function renderTable(result, markers, toolbar) {
  const { columns, numeric, cells, hints } = result;
  const renderCell = (text, column) => h(numeric[column] ? "td.number" : "td", { title: text }, text);
  const renderRow = (texts, index) => {
    if (!markers[index].length) return h("tr", {}, texts.map(renderCell));
    const onclick = () => {
      seekToMarker(markers[index][0]);
      selectNode(markers[index][0].id ?? null, ...markers[index].map(({ position }) => position).filter(Boolean));
    };
    const onkeydown = ({ key }) => void (key === "Enter" && onclick());
    return h("tr.marked", { tabIndex: 0, onclick, onkeydown }, texts.map(renderCell));
  };
  const headerRow = h("tr", {}, ...columns.map((name) => h("th", {}, name)));
  return [
    renderHint(summarizeResult(result, markers).filter(Boolean).join(" ")),
    hints.map((text) => h("p.warning", {}, text)),
    toolbar,
    cells.length > 0 &&
      h("div.table", {}, h("table", {}, h("thead", {}, headerRow), h("tbody", {}, cells.map(renderRow)))),
  ];
}
