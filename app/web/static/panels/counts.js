// The header's counts of the nodes that are known at the timeline's time.

import { countUpTo, memoizeByIdentity, memoizeLast } from "../collections.js";
import { $ } from "../dom.js";
import { formatCount, joinFields } from "../format.js";
import { state, subscribe } from "../state.js";

const TABLE_NAMES = { object: "objects", room: "rooms", place: "places", session: "sessions" };

const sortStartTimes = memoizeByIdentity((rows) =>
  Float64Array.from(rows.values(), (row) => row.since ?? row.first_seen ?? row.started).sort(),
);

/** Returns the earliest of the times in the (room id, time) pairs, by room id. */
function findEarliestByRoom(pairs) {
  const times = new Map();
  for (const [id, time] of pairs) times.set(id, Math.min(time, times.get(id) ?? time));
  return times;
}

const findFirstPlaceTimes = memoizeByIdentity((places) =>
  findEarliestByRoom([...places.values()].map(({ room_id, since }) => [room_id, since])),
);
const findFirstObjectTimes = memoizeByIdentity((group) => [
  ...findEarliestByRoom(group.map(({ room_id, states }) => [room_id, states.at(-1).since])),
]);

/** A room is known from its first place or, if it has none, its first object. */
const sortRoomStartTimes = memoizeLast((rooms, places, objectGroups) => {
  let objectTimes;
  const getObjectTime = (id) =>
    (objectTimes ??= findEarliestByRoom([...objectGroups.values()].flatMap(findFirstObjectTimes))).get(id);
  const placeTimes = findFirstPlaceTimes(places);
  return Float64Array.from(rooms.keys(), (id) => placeTimes.get(id) ?? getObjectTime(id) ?? 0).sort();
});

function countRows(tableName) {
  const { rows, objectGroups, at } = state;
  if (at === null) return rows[tableName].size;
  if (tableName === "rooms") return countUpTo(sortRoomStartTimes(rows.rooms, rows.places, objectGroups), at);
  const groups = tableName === "objects" ? [...objectGroups.values()] : [rows[tableName]];
  return groups.reduce((count, group) => count + countUpTo(sortStartTimes(group), at), 0);
}

function renderCounts() {
  if (!state.rows) return;
  $("#counts").textContent = joinFields(
    ...Object.entries(TABLE_NAMES).map(([noun, name]) => state.rows[name].size && formatCount(countRows(name), noun)),
  );
}

subscribe(["rows", "at"], renderCounts);
