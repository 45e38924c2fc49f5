// Derives the current floor's nodes and edges, each with its time interval, from the rows.

import { isDeepEqual, memoizeByIdentity, memoizeLast } from "./collections.js";
import { getRoomColor } from "./palette.js";
import { state, updateState, subscribe } from "./state.js";
import { buildObjectState, computeBoxCorners } from "./scene-graph.js";

const cachedCells = new WeakMap(); // by group of object rows
const listPlaceIds = memoizeByIdentity((group) => {
  const ids = new Set();
  for (const { states } of group) for (const { place } of states) ids.add(place);
  return [...ids];
});

function buildObjectCell(key, group) {
  const objects = [];
  for (const row of group) for (const objectState of row.states) objects.push(buildObjectState(row, objectState));
  const onFloor = objects.filter(({ level }) => level === state.level).sort((a, b) => b.diagonal - a.diagonal);
  return {
    key,
    present: onFloor.filter(({ status }) => status === "present"), // largest first
    missing: onFloor.filter(({ status }) => status === "missing"),
    corners: computeBoxCorners(onFloor.map(({ position }) => position)),
    minZ: onFloor.reduce((z, { position, size }) => Math.min(z, position[2] - size[2] / 2), Infinity),
  };
}

/** Returns the states on the current floor of a `group` of object rows. Those depend on the observing places too. */
function getObjectCell([key, group]) {
  const { places, floors } = state.rows;
  const dependencies = [state.level];
  for (const id of listPlaceIds(group)) {
    const place = places.get(id);
    if (place) dependencies.push(place.level, place.room, place.room_id);
    else for (const { level, elevation } of floors.values()) if (level > 1) dependencies.push(elevation);
  }
  if (!isDeepEqual(dependencies, cachedCells.get(group)?.dependencies))
    cachedCells.set(group, { dependencies, cell: buildObjectCell(key, group) });
  return cachedCells.get(group).cell;
}

/** Returns the alternating open and blocked intervals of a place-graph edge that touches the current floor. */
function getEdgeIntervals({ start, end, via, since, closures }) {
  const endpoints = [start, end].map((id) => state.rows.places.get(id));
  if (!endpoints.every(Boolean) || !endpoints.some(({ level }) => level === state.level)) return [];
  const path = [endpoints[0].position, ...via, endpoints[1].position];
  return [since, ...closures].map((since, index) => ({ path, since, until: closures[index], blocked: index % 2 }));
}

function buildFloorView(level, floorZ, placeRows, edgeRows, roomRows) {
  for (const room of roomRows.values()) getRoomColor(room.category);
  const places = [...placeRows.values()].filter((place) => place.level === level);
  const rooms = new Map(); // room id -> time of its first place
  for (const { room_id, since } of places)
    if (roomRows.has(room_id)) rooms.set(room_id, Math.min(since, rooms.get(room_id) ?? since));
  return { places, edges: [...edgeRows.values()].flatMap(getEdgeIntervals), rooms, floorZ };
}

const getFloorView = memoizeLast(buildFloorView);

subscribe(["rows", "level"], () => {
  const { rows, level } = state;
  if (level !== 1 && !rows.floors.has(level)) return updateState({ level: 1 });
  const objectCells = Array.from(state.objectGroups, getObjectCell).filter(({ corners }) => corners.length);
  const minZ = objectCells.reduce((z, cell) => Math.min(z, cell.minZ), Infinity);
  const floorZ = rows.floors.get(level)?.elevation ?? (objectCells.length ? minZ : 0);
  // `rows.floors` is a dependency, since the view's subscribers read the floors' height ranges.
  updateState({ objectCells, view: getFloorView(level, floorZ, rows.places, rows.ways, rows.rooms, rows.floors) });
});
