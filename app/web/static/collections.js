// Comparison, binary search and memoization.

/** Compares JSON values. Two objects must have the same keys. */
export function isDeepEqual(a, b) {
  if (a === b) return true;
  if (!a || !b || typeof a !== "object" || a.length !== b.length) return false;
  if (Array.isArray(a)) return a.every((item, index) => isDeepEqual(item, b[index]));
  for (const key in a) if (a[key] !== b[key] && !isDeepEqual(a[key], b[key])) return false;
  return true;
}

/** Returns the number of `values` that are at most `limit`. They must be sorted in ascending order. */
export function countUpTo(values, limit) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    values[middle] <= limit ? (low = middle + 1) : (high = middle);
  }
  return low;
}

/** Wraps `compute`, so that it runs only if an argument is not identical to that of the previous call. */
export function memoizeLast(compute) {
  let lastArguments, result;
  return (...args) => {
    if (lastArguments?.length !== args.length || args.some((value, index) => value !== lastArguments[index]))
      [result, lastArguments] = [compute(...args), args];
    return result;
  };
}

/** Wraps `compute`, so that it runs once for each object. */
export function memoizeByIdentity(compute) {
  const results = new WeakMap();
  return (key) => results.get(key) ?? results.set(key, compute(key)).get(key);
}
