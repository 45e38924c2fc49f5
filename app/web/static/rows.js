// Applies the server's deltas to the state. Unchanged groups of objects and unchanged tables keep their identity, so
// whatever is memoized by them is recomputed only where the scene has changed.

import { isDeepEqual } from "./collections.js";
import { state, updateState } from "./state.js";

const GROUP_SIDE_M = 16;

function getGroupKey({ states }) {
  const { position } = states.at(-1);
  return Math.floor(position[0] / GROUP_SIDE_M) + 2 ** 26 * Math.floor(position[1] / GROUP_SIDE_M);
}

function updateRows(table, changes) {
  for (const [key, row] of changes) row ? table.set(key, row) : table.delete(key);
  return table;
}

/** Returns `groups` with a new array for each group that `changes` touch. `objects` is the table before them. */
function regroupObjects(groups, objects, changes) {
  const changedRows = new Map(changes); // a row that is deleted and recreated is listed twice
  const addedRows = Map.groupBy([...changedRows.values()].filter(Boolean), getGroupKey);
  const previousKeys = [...changedRows.keys()].flatMap((id) => (objects.has(id) ? getGroupKey(objects.get(id)) : []));
  const updated = new Map(groups);
  for (const key of new Set([...previousKeys, ...addedRows.keys()])) {
    const rows = (groups.get(key) ?? []).filter(({ id }) => !changedRows.has(id)).concat(addedRows.get(key) ?? []);
    rows.length ? updated.set(key, rows) : updated.delete(key);
  }
  return updated;
}

/** `tables` has (key, row) pairs by table name, with null for a deleted row. With `whole`, they replace every row. */
export function applyDelta({ whole, tables }) {
  const getTable = (name) => (whole ? new Map() : state.rows[name]);
  const objectGroups = regroupObjects(whole ? new Map() : state.objectGroups, getTable("objects"), tables.objects);
  const rows = {};
  for (const [name, changes] of Object.entries(tables)) {
    const table = getTable(name);
    if (name === "objects") rows[name] = updateRows(table, changes); // in place: it is too large to copy
    else if (changes.every(([key, row]) => isDeepEqual(row, table.get(key) ?? null))) rows[name] = table;
    else rows[name] = updateRows(new Map(table), changes);
  }
  updateState({ rows, objectGroups });
}
