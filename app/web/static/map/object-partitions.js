// Splits a large floor's objects among layers. deck.gl recomputes all attributes of a layer whose data has changed, so
// the cells that changed last, which are around a robot, get a small layer of their own.

import { memoizeLast } from "../collections.js";

const MIN_PARTITIONED_OBJECTS = 5000;
const PARTITION_COUNT = 8; // each layer adds to the cost of every frame
const MAX_RECENT_CELLS = 6;

let previousCells = new Set();
let recentKeys = [];

// Smallest first, for correct blending.
const mergeCells = (...cells) =>
  [].concat(...cells.map(({ present }) => present)).sort((a, b) => a.diagonal - b.diagonal);
const mergers = Array.from({ length: PARTITION_COUNT + 1 }, () => memoizeLast(mergeCells));

/** Returns the present objects of `cells` as an array for each layer. That of an unchanged layer keeps its identity. */
export function partitionObjects(cells) {
  const changedKeys = cells.filter((cell) => !previousCells.has(cell)).map(({ key }) => key);
  previousCells = new Set(cells);
  if (changedKeys.length <= MAX_RECENT_CELLS)
    recentKeys = [...new Set([...changedKeys, ...recentKeys])].slice(0, MAX_RECENT_CELLS);
  if (cells.reduce((count, { present }) => count + present.length, 0) < MIN_PARTITIONED_OBJECTS)
    return [mergers[0](...cells)];
  const partitions = mergers.map(() => []);
  for (const cell of cells)
    partitions[recentKeys.includes(cell.key) ? PARTITION_COUNT : Math.abs(cell.key % 31) % PARTITION_COUNT].push(cell);
  return partitions.map((partition, index) => mergers[index](...partition));
}
