// The choice of the duplicate in a merge. The candidates are numbered, in the list and on the map.

import { h } from "../dom.js";
import { joinFields, formatMetres, formatTime } from "../format.js";
import { setMarkers, state } from "../state.js";
import { focusOn, getDistance, getFloorName, getNodeLevel } from "../scene-graph.js";
import { renderThumbnail } from "./entries.js";

const MAX_CANDIDATES = 30;

const getPosition = (row) => row.states.at(-1).position;

/** Returns the nearest objects of the same concept, then the nearest of any concept. */
function getCandidates(selectedRow) {
  const neighbors = [...state.rows.objects.values()]
    .filter(({ id }) => id !== selectedRow.id)
    .map((row) => ({ row, distance: getDistance(getPosition(row), getPosition(selectedRow)) }))
    .sort((a, b) => a.distance - b.distance);
  const sameConcept = neighbors.filter(({ row }) => row.concept === selectedRow.concept).slice(0, MAX_CANDIDATES / 2);
  return [...new Set([...sameConcept, ...neighbors.slice(0, MAX_CANDIDATES)])].map(({ row, distance }, index) => ({
    row,
    distance,
    marker: { id: row.id, position: getPosition(row), text: `${index + 1}. ${row.label}` },
  }));
}

/** Renders radio buttons called `name`, and marks the candidates on the map until the "merge" markers are cleared. */
export function renderMergeCandidates(name, selectedRow) {
  const candidates = getCandidates(selectedRow);
  const showCandidate = (marker) => {
    setMarkers("merge", [...new Set([marker, ...candidates.map((candidate) => candidate.marker)])]); // labelled first
    focusOn([marker, { id: selectedRow.id, position: getPosition(selectedRow) }]);
  };
  const renderCandidate = ({ row, distance, marker }, index) => {
    const { room, status } = row.states.at(-1);
    const location = joinFields(`${formatMetres(distance)} away`, room, getFloorName(getNodeLevel(marker)));
    return h(
      "label.entry",
      {},
      h("input", { type: "radio", name, value: row.id, checked: !index, onchange: () => showCandidate(marker) }),
      renderThumbnail(row.id, null),
      h(
        "span.description",
        {},
        h("b", {}, marker.text),
        h("small", { title: location }, location),
        h("small", {}, joinFields(status === "missing" && status, `seen ${formatTime(row.last_seen)}`)),
      ),
    );
  };
  showCandidate(candidates[0].marker);
  return h("fieldset.candidates", {}, h("legend", {}, "The same object as"), candidates.map(renderCandidate));
}
