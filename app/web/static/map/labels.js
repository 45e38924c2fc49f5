// Greedy label placement, in priority order. A label that would overlap another is moved aside with a leader line, or
// skipped if there is no room.

import { $, h } from "../dom.js";
import { truncate } from "../format.js";
import { CHANGE_COLORS, WHITE, toCssColor, mixColors, getRoomColor } from "../palette.js";
import { state } from "../state.js";
import { hasElapsed, isActive, getNode } from "../scene-graph.js";
import { projectToFloor } from "./floor-layers.js";
import { getVisibleChanges, getMarkers } from "./object-layers.js";

const MAX_LABELS = 150;
const MAX_LABEL_LENGTH = 28; // characters
const SMALL_OBJECT_PX = 44; // objects smaller than this on screen first get one label per grid cell
const MAX_DEFERRED_LABELS = 300; // the other small objects are labelled too, unless more than this are in view
const MAX_OBJECT_CANDIDATES = 1500; // per frame, shared among the object cells in view
const MAX_DISPLACEMENT_SEARCHES = 200; // per frame
// Alternative positions, nearest first, in half widths and in heights of the label.
const DISPLACEMENTS = [-1, 1, -2, 2, -3, 3].flatMap((rows) => [0, 1, -1].map((side) => [side, rows]));
const LEADER_INSET_PX = 10; // from the end of the label
const CELL_PX = [150, 80];
const MIN_ROOM_LABEL_PX_PER_M = 7;
const STYLES = {
  selected: { charWidthPx: 7.2, heightPx: 24, offsetPx: 28 },
  start: { charWidthPx: 6.6, heightPx: 20, offsetPx: 23 },
  marker: { charWidthPx: 6.6, heightPx: 20, offsetPx: 23 },
  change: { charWidthPx: 6.6, heightPx: 20, offsetPx: 23 },
  room: { charWidthPx: 9.5, heightPx: 20, offsetPx: 0 },
  object: { charWidthPx: 6.2, heightPx: 20, offsetPx: 0 },
};

const elementPool = [];
const renderedLabels = []; // the node id and inline styles of each element
let priorityLabels = [];

export function updatePriorityLabels() {
  const labelNode = (style, node, prefix = "") =>
    node?.position && node.level === state.level
      ? [{ style, id: node.id, text: prefix + node.label, position: node.position }]
      : [];
  priorityLabels = [
    ...labelNode("selected", getNode(state.selected)),
    ...labelNode("start", getNode(state.start), "Start: "),
    ...getMarkers().flatMap((marker) => (marker.text ? { style: "marker", ...marker } : [])),
    ...getVisibleChanges().map(({ id, kind, label, position }) => {
      return { style: "change", id, text: `${label} ${kind}`, position, color: CHANGE_COLORS[kind] };
    }),
  ];
}

/** Returns a viewport.project that is fast enough for thousands of objects in every frame. It gives null off screen. */
function createProjector({ pixelProjectionMatrix: m, width, height }) {
  return (position) => {
    const [x, y, z] = [position[0], position[1], position[2]];
    const depth = m[3] * x + m[7] * y + m[11] * z + m[15];
    const pixelX = (m[0] * x + m[4] * y + m[8] * z + m[12]) / depth;
    const pixelY = (m[1] * x + m[5] * y + m[9] * z + m[13]) / depth;
    return depth > 0 && pixelX > 0 && pixelX < width && pixelY > 0 && pixelY < height ? { x: pixelX, y: pixelY } : null;
  };
}

function* generateRoomLabels(project) {
  for (const { room: id, middle: anchor } of state.roomPolygons.toReversed()) {
    const position = projectToFloor(anchor);
    if (!state.view.rooms.has(id) || !hasElapsed(state.view.rooms.get(id)) || !project(position)) continue;
    const { label, category } = getNode(id);
    yield { style: "room", id, text: label, position, color: mixColors(getRoomColor(category), WHITE, 0.3) };
  }
}

/** Returns whether a convex hull of `corners` may be in view: no plane of the view frustum has them all outside. */
function mayBeInView(corners, { viewProjectionMatrix: m }) {
  let outsidePlanes = 0b1111;
  for (let index = 0; outsidePlanes && index < corners.length; index++) {
    const { 0: x, 1: y, 2: z } = corners[index];
    const clipX = m[0] * x + m[4] * y + m[8] * z + m[12];
    const clipY = m[1] * x + m[5] * y + m[9] * z + m[13];
    const w = m[3] * x + m[7] * y + m[11] * z + m[15];
    outsidePlanes &= (clipX < -w) | ((clipX > w) << 1) | ((clipY < -w) << 2) | ((clipY > w) << 3);
  }
  return !outsidePlanes;
}

/** Returns the largest objects in view of each cell, largest first, with their pixels. */
function selectLabelCandidates(viewport, project) {
  const cells = state.objectCells.filter(({ corners }) => mayBeInView(corners, viewport));
  const candidates = [];
  for (const { present } of cells) {
    const maxLength = candidates.length + MAX_OBJECT_CANDIDATES / cells.length;
    for (let index = 0; index < present.length && candidates.length < maxLength; index++) {
      const pixel = isActive(present[index]) && project(present[index].position);
      if (pixel) candidates.push({ object: present[index], pixel });
    }
  }
  return candidates.sort((a, b) => b.object.diagonal - a.object.diagonal);
}

function* generateObjectLabels(candidates, pixelsPerMetre) {
  const createLabel = ({ id, label, position: [x, y, z], size }) => {
    return { style: "object", id, text: label, position: [x, y, z + size[2] / 2] };
  };
  const occupiedCells = new Set();
  const deferredObjects = [];
  for (const { object, pixel } of candidates) {
    const cell = Math.floor(pixel.x / CELL_PX[0]) * 1024 + Math.floor(pixel.y / CELL_PX[1]);
    if (object.diagonal * pixelsPerMetre >= SMALL_OBJECT_PX || !occupiedCells.has(cell)) {
      occupiedCells.add(cell);
      yield createLabel(object);
    } else if (deferredObjects.length <= MAX_DEFERRED_LABELS) deferredObjects.push(object);
  }
  if (deferredObjects.length <= MAX_DEFERRED_LABELS) yield* deferredObjects.map(createLabel);
}

function* generateLabels(viewport, project) {
  const pixelsPerMetre = 2 ** viewport.zoom;
  yield* priorityLabels;
  if (!state.hiddenLayers.has("rooms") && pixelsPerMetre >= MIN_ROOM_LABEL_PX_PER_M) yield* generateRoomLabels(project);
  if (!state.hiddenLayers.has("objects"))
    yield* generateObjectLabels(selectLabelCandidates(viewport, project), pixelsPerMetre);
}

export function layOutLabels(viewport) {
  if (!state.view) return;
  const project = createProjector(viewport);
  const placedBoxes = [];
  const labelledIds = new Set();
  const isFree = (box) => !placedBoxes.some((other) => isOverlapping(box, other));
  let searchCount = 0;
  for (const label of generateLabels(viewport, project)) {
    if (placedBoxes.length === MAX_LABELS) break;
    const pixel = !(label.id && labelledIds.has(label.id)) && project(label.position);
    if (!pixel) continue;
    const { charWidthPx, heightPx, offsetPx } = STYLES[label.style];
    const text = truncate(label.text, MAX_LABEL_LENGTH);
    const preferredBox = { x: pixel.x, y: pixel.y - offsetPx, width: text.length * charWidthPx + 16, height: heightPx };
    const box = isFree(preferredBox)
      ? preferredBox
      : label.style !== "room" && searchCount++ < MAX_DISPLACEMENT_SEARCHES && displaceBox(preferredBox).find(isFree);
    if (!box) continue;
    labelledIds.add(label.id);
    renderLabel(placedBoxes.push(box) - 1, label, text, box, box === preferredBox ? null : pixel);
  }
  for (const unusedElement of elementPool.slice(placedBoxes.length)) unusedElement.hidden = true;
}

/** Returns the node id of the label at a map pixel. Labels ignore pointer events, so that drags reach the map. */
export function pickLabel(x, y) {
  const mapBounds = $("#labels").getBoundingClientRect();
  const containsPixel = ({ left, right, top, bottom }) =>
    left <= mapBounds.x + x && mapBounds.x + x <= right && top <= mapBounds.y + y && mapBounds.y + y <= bottom;
  const index = elementPool.findIndex((label) => !label.hidden && containsPixel(label.getBoundingClientRect()));
  return renderedLabels[index]?.id;
}

const isOverlapping = (a, b) =>
  2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height;

const displaceBox = ({ x, y, width, height }) =>
  DISPLACEMENTS.map(([side, rows]) => {
    return { x: x + side * (width / 2 - LEADER_INSET_PX), y: y + rows * (height + 1), width, height };
  });

/** `leaderEnd` is the pixel that a displaced label points to, or null. Only changed values are written to the DOM. */
function renderLabel(index, { style, color, id }, text, { x, y }, leaderEnd) {
  const element = (elementPool[index] ??= $("#labels").appendChild(h("span")));
  const properties = { textContent: text, className: leaderEnd ? `${style} displaced` : style, hidden: false };
  const styles = {
    color: color ? toCssColor(color) : "",
    translate: `${Math.round(x)}px ${Math.round(y)}px`,
    "--leader-x": leaderEnd ? `${Math.round(leaderEnd.x - x)}px` : "",
    "--leader-y": leaderEnd ? `${Math.round(leaderEnd.y - y)}px` : "",
  };
  for (const name in properties) if (element[name] !== properties[name]) element[name] = properties[name];
  for (const name in styles)
    if (renderedLabels[index]?.styles[name] !== styles[name]) element.style.setProperty(name, styles[name]);
  renderedLabels[index] = { id, styles };
}
