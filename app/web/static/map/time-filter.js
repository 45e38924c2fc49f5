// Time filtering on the GPU: a layer holds its full history and DataFilterExtension selects one instant, so the cost of
// moving the timeline is independent of the object count.

import { countUpTo, isDeepEqual } from "../collections.js";
import { state } from "../state.js";

const extensions = [new deck.DataFilterExtension({ filterSize: 2 })];
const cacheById = new Map();

/** Returns layer properties for `data`. Times are replaced by their ranks: float32 cannot resolve milliseconds. */
export function createTimeFilterProps(data, getStartTime = (item) => item.since) {
  const distinctTimes = new Set();
  for (const item of data) distinctTimes.add(getStartTime(item)).add(item.until ?? Infinity);
  const times = Float64Array.from(distinctTimes).sort();
  const ranks = new Map(Array.from(times, (time, rank) => [time, rank]));
  return {
    data,
    extensions,
    times,
    getFilterValue: (item) => [ranks.get(getStartTime(item)), ranks.get(item.until ?? Infinity)],
  };
}

/**
 * Returns a layer's `id` and time filter. While `data` equals the previous call's, deck.gl gets the same array, and
 * computes no attribute. An accessor that reads anything but its item therefore needs an update trigger.
 */
export function createCachedFilterProps(id, data) {
  const cached = cacheById.get(id);
  const props = isDeepEqual(data, cached?.data) ? cached.props : { id, ...createTimeFilterProps(data) };
  cacheById.set(id, { data, props });
  return props;
}

/** Returns `layer` filtered to the timeline's time. */
export function applyTimeFilter(layer) {
  const { times } = layer.props;
  if (!times) return layer;
  const currentRank = countUpTo(times, state.at ?? Number.MAX_VALUE) - 0.5;
  const [startRange, endRange] = [
    [-1, currentRank],
    [currentRank, times.length],
  ];
  return layer.clone({ filterRange: [startRange, endRange] });
}
