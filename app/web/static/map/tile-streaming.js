// Follows the server's index of submaps, and loads the dense map's tiles that the camera needs into `state.tiles`.

import { ServerUnavailableError, get } from "../api.js";
import { pollForever } from "../polling.js";
import { state, updateState, subscribe } from "../state.js";
import { getHeightRange } from "../scene-graph.js";
import { VERTEX_BYTES } from "./point-layer.js";
import { buildQuadtree, selectTiles } from "./tile-selection.js";

export const TILE_LIMITS = { pointBudget: 1_500_000, maxTileCount: 64, maxSpacingPx: 3 };
const MAX_CACHED_POINTS = 2 * TILE_LIMITS.pointBudget;
const MAX_TILE_REQUESTS = 2;
const INDEX_POLL_MS = 1000;

const cache = new Map(); // loaded tiles by node key, least recently needed first
const requestedKeys = new Set();
const failedKeys = new Set(); // retried after the next poll
let index = { version: null, more: true, submaps: [] };
let floor = { signature: null, roots: [], heights: {} };
let viewport = null;
let reportedError = null;
let isIdle = false;

const getPointCount = ({ key }) => cache.get(key)?.pointCount;
const getCellKey = (x, y) => x + y * 2 ** 26;

/** Returns whether the dense map is displayed around `position` on the current floor. */
export const isInDenseMap = (position) =>
  state.mappedCells.size > 0 &&
  state.mappedCells.has(getCellKey(Math.floor(position[0] / index.side), Math.floor(position[1] / index.side)));

/** Returns whether the server has fused every keyframe, and every tile that the view needs is loaded. */
export const isDenseMapLoaded = () => isIdle && !index.more;

function rebuildQuadtree() {
  if (!state.view) return;
  const [min_z, max_z] = getHeightRange(state.level).map((z) => (Number.isFinite(z) ? +z.toFixed(1) : null));
  const signature = `${state.level} ${min_z} ${max_z} ${index.version} ${state.hiddenLayers.has("surfaces")}`;
  if (signature === floor.signature) return;
  if (floor.level !== state.level) cache.clear();
  const submaps = (state.hiddenLayers.has("surfaces") ? [] : index.submaps)
    .filter((submap) => submap.max_z >= (min_z ?? -Infinity) && submap.min_z < (max_z ?? Infinity))
    .map((submap) => ({ ...submap, version: `${submap.version}${min_z}${max_z}` }));
  floor = { signature, level: state.level, heights: { min_z, max_z }, roots: buildQuadtree(submaps, index) };
  const [versions, nodes] = [new Map(), [...floor.roots]];
  for (const node of nodes) {
    versions.set(node.key, node.version);
    nodes.push(...node.children);
  }
  // An outdated tile stays only while it is on screen, until its replacement arrives.
  for (const [key, tile] of cache)
    if (!versions.has(key) || (versions.get(key) !== tile.version && !state.tiles.includes(tile))) cache.delete(key);
  const mappedCells = new Set(submaps.map(({ x, y }) => getCellKey(x, y)));
  if (mappedCells.symmetricDifference(state.mappedCells).size) updateState({ mappedCells });
  streamTiles();
}

async function loadTile({ key, version, level, x, y, side, spacing }) {
  const requestFloor = floor;
  requestedKeys.add(key);
  try {
    const buffer = await get("page/tile", { level, x, y, ...floor.heights }, { responseType: "arrayBuffer" });
    const [origin, bytes] = [[x * side, y * side], new Uint8Array(buffer)];
    if (floor.level === requestFloor.level)
      cache.set(key, { version, level, origin, side, spacing, bytes, pointCount: bytes.length / VERTEX_BYTES });
  } catch {
    cache.delete(key);
    failedKeys.add(key);
  }
  requestedKeys.delete(key);
  streamTiles();
}

function evictTiles(needed) {
  for (const { key } of needed) {
    const tile = cache.get(key);
    if (cache.delete(key)) cache.set(key, tile);
  }
  const neededKeys = new Set(needed.map(({ key }) => key));
  let total = [...cache.values()].reduce((sum, tile) => sum + tile.pointCount, 0);
  for (const [key, tile] of cache) {
    if (total <= MAX_CACHED_POINTS || neededKeys.has(key)) break;
    cache.delete(key);
    total -= tile.pointCount;
  }
}

/** Selects the tiles for `currentViewport`, and requests those that are missing or outdated. */
export function streamTiles(currentViewport = viewport) {
  if (!(viewport = currentViewport)) return;
  const { drawn, needed } = selectTiles(floor.roots, viewport, getPointCount, TILE_LIMITS);
  const missing = needed.filter(({ key, version }) => cache.get(key)?.version !== version);
  isIdle = !missing.length;
  for (const node of missing)
    if (requestedKeys.size < MAX_TILE_REQUESTS && !requestedKeys.has(node.key) && !failedKeys.has(node.key))
      loadTile(node);
  const tiles = drawn.map(({ key }) => cache.get(key)).filter((tile) => tile.pointCount);
  evictTiles(needed);
  if (new Set(tiles).symmetricDifference(new Set(state.tiles)).size) updateState({ tiles });
}

/** Each request makes the server fuse for a second. Once the backlog is done, that is throttled like any poll. */
async function pollIndex() {
  if (!state.rows) return;
  let error = null;
  try {
    const isCatchingUp = index.more && !index.wasComplete;
    do {
      const update = await get("page/submaps", { since: index.version });
      index = { ...index, ...update, wasComplete: index.wasComplete || !update.more };
      failedKeys.clear();
      rebuildQuadtree();
      streamTiles();
    } while (isCatchingUp && index.more && !document.hidden);
  } catch (caught) {
    if (!(caught instanceof ServerUnavailableError)) error = `The dense map cannot be loaded: ${caught.message}`;
  }
  if (error || state.renderError === reportedError) updateState({ renderError: (reportedError = error) });
}

subscribe(["view", "hiddenLayers"], rebuildQuadtree);
pollForever(pollIndex, INDEX_POLL_MS);
