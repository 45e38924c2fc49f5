// The layers of the dense map: its tiles, and the points of the changed objects in the colour of their change.

import { CHANGE_COLORS } from "../palette.js";
import { state } from "../state.js";
import { isSamePosition } from "../scene-graph.js";
import { getVisibleChanges } from "./object-layers.js";
import { FIELD_OFFSETS, NEVER, PointLayer, VERTEX_BYTES } from "./point-layer.js";

const BOX_MARGIN_M = 0.06; // except below, where the support is
const GRID_CELL_M = 2;
const TINT_FRACTION = 0.7;
const GHOST_TRANSPARENCY = 110; // of 255

let highlights = { changes: null };

const getGridKey = (x, y) => Math.floor(x / GRID_CELL_M) + 4096 * Math.floor(y / GRID_CELL_M);

/** Returns the box of each changed object, and with `lifetime` in Unix seconds the box at which one used to be. */
function listChangedBoxes() {
  return getVisibleChanges().flatMap(({ id, kind, time, position, from_position }) => {
    const { size, yaw_deg, states } = state.rows.objects.get(id) ?? {};
    if (!size) return [];
    const yaw = ((yaw_deg ?? 0) * Math.PI) / 180;
    const box = { size, cos: Math.cos(yaw), sin: Math.sin(yaw), color: CHANGE_COLORS[kind] };
    const [oldPosition, changeTime] = [kind === "missing" ? position : from_position, Date.parse(time)];
    const oldState = states
      .filter(({ status, since }) => oldPosition && status === "present" && since < changeTime)
      .findLast((candidate) => isSamePosition(candidate.position, oldPosition));
    return [
      ...(kind === "missing" ? [] : [{ ...box, position }]),
      ...(oldState ? [{ ...box, position: oldPosition, lifetime: [oldState.since / 1000, changeTime / 1000] }] : []),
    ];
  });
}

/** Returns the `boxes` that touch a tile by grid cell, with positions relative to the tile. */
function groupBoxesByCell(boxes, { origin, side, spacing }) {
  const grid = new Map();
  for (const box of boxes) {
    const position = box.position.map((value, axis) => value - (origin[axis] ?? 0));
    const radius = Math.hypot(box.size[0], box.size[1]) / 2 + BOX_MARGIN_M;
    if (radius < spacing) continue;
    const [[minX, maxX], [minY, maxY]] = [0, 1].map((axis) =>
      [Math.max(position[axis] - radius, 0), Math.min(position[axis] + radius, side)].map((end) => end / GRID_CELL_M),
    );
    for (let x = Math.floor(minX); minX <= maxX && x <= maxX; x++) {
      for (let y = Math.floor(minY); minY <= maxY && y <= maxY; y++) {
        const key = getGridKey(x * GRID_CELL_M, y * GRID_CELL_M);
        grid.set(key, [...(grid.get(key) ?? []), { ...box, position }]);
      }
    }
  }
  return grid;
}

function containsPoint({ position, size, cos, sin }, x, y, z) {
  const [dx, dy, dz] = [x - position[0], y - position[1], z - position[2]];
  return (
    Math.abs(dx * cos + dy * sin) <= size[0] / 2 + BOX_MARGIN_M &&
    Math.abs(dy * cos - dx * sin) <= size[1] / 2 + BOX_MARGIN_M &&
    Math.abs(dz - BOX_MARGIN_M / 2) <= size[2] / 2
  );
}

/** Returns a tile of the points of `tile` that are in `boxes`, tinted. Those that have gone are shown translucent. */
function extractHighlight(tile, boxes) {
  const grid = groupBoxesByCell(boxes, tile);
  const [floats, integers] = [Float32Array, Uint32Array].map((type) => new type(tile.bytes.buffer));
  const [stride, intervalIndex] = [VERTEX_BYTES / 4, FIELD_OFFSETS.interval / 4];
  const selected = [];
  for (let start = 0; grid.size && start < floats.length; start += stride) {
    const candidates = grid.get(getGridKey(floats[start], floats[start + 1]));
    if (!candidates) continue;
    const [since, until] = [integers[start + intervalIndex], integers[start + intervalIndex + 1]];
    const box = candidates.find(
      (box) =>
        containsPoint(box, floats[start], floats[start + 1], floats[start + 2]) &&
        (!box.lifetime || (until > box.lifetime[0] && since < box.lifetime[1])),
    );
    if (box) selected.push([4 * start, box]);
  }
  const bytes = new Uint8Array(selected.length * VERTEX_BYTES);
  for (const [index, [source, { color, lifetime }]] of selected.entries()) {
    const start = index * VERTEX_BYTES;
    bytes.set(tile.bytes.subarray(source, source + VERTEX_BYTES), start);
    const rgba = bytes.subarray(start + FIELD_OFFSETS.color);
    for (const channel of [0, 1, 2]) rgba[channel] += (color[channel] - rgba[channel]) * TINT_FRACTION;
    if (!lifetime) continue;
    rgba[3] = GHOST_TRANSPARENCY;
    new Uint32Array(bytes.buffer, start + FIELD_OFFSETS.interval, 2)[1] = NEVER;
  }
  return { ...tile, bytes, pointCount: selected.length };
}

export function createDenseLayers() {
  const { tiles, at, view, cutHeight } = state;
  return tiles.length ? [new PointLayer({ id: "dense", tiles, time: at, maxZ: view.floorZ + cutHeight })] : [];
}

export function createDenseChangeLayers() {
  const { tiles, changes, level, at } = state;
  if (!tiles.length) return [];
  if (highlights.changes !== changes || highlights.level !== level)
    highlights = { changes, level, boxes: listChangedBoxes(), byTile: new WeakMap() };
  const { boxes, byTile } = highlights;
  for (const tile of tiles) if (!byTile.has(tile)) byTile.set(tile, extractHighlight(tile, boxes));
  const tinted = tiles.map((tile) => byTile.get(tile)).filter((tile) => tile.pointCount);
  return [new PointLayer({ id: "dense-changes", tiles: tinted, time: at })];
}
