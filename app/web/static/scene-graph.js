// Queries on the scene graph rows. Each row includes its history, so moving the timeline needs no request.

import { memoizeByIdentity } from "./collections.js";
import { state, updateState } from "./state.js";

const FLOOR_TOLERANCE_M = 0.4; // position noise may put an object this far below its floor
const POSITION_TOLERANCE_M = 0.3;
const DEFAULT_SIZE_M = [0.25, 0.25, 0.25];

export const hasElapsed = (time) => state.at === null || time <= state.at;

/** Returns whether the timeline's time is in [since, until). An interval without `until` is open-ended. */
export const isActive = ({ since, until }) => hasElapsed(since) && (until == null || !hasElapsed(until));

export const getDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]);
export const isSamePosition = (a, b) => getDistance(a, b) <= POSITION_TOLERANCE_M;
export const getFloors = () => [...state.rows.floors.values()].sort((a, b) => a.level - b.level);
const sortSessions = memoizeByIdentity((sessions) => [...sessions.values()].sort((a, b) => a.started - b.started));
export const getSessions = () => sortSessions(state.rows.sessions);

/** Returns the eight corners of the axis-aligned bounding box of `positions`, or none if there is no position. */
export function computeBoxCorners(positions) {
  if (!positions.length) return [];
  const [xs, ys, zs] = [0, 1, 2].map((axis) => {
    let [min, max] = [Infinity, -Infinity];
    for (let index = 0; index < positions.length; index++) {
      const value = positions[index][axis];
      if (value < min) min = value;
      if (value > max) max = value;
    }
    return [min, max];
  });
  return xs.flatMap((x) => ys.flatMap((y) => zs.map((z) => [x, y, z])));
}

/** Returns "floor N", or a falsy value if the scene has a single floor. */
export const getFloorName = (level) => state.rows.floors.size > 1 && level && `floor ${level}`;

/** Returns the [min, max) z range of a floor in metres. The lowest and highest floors are unbounded. */
export function getHeightRange(level) {
  const getLowerBound = (floorLevel) => state.rows.floors.get(floorLevel)?.elevation - FLOOR_TOLERANCE_M;
  return [
    level > 1 ? getLowerBound(level) : -Infinity,
    state.rows.floors.has(level + 1) ? getLowerBound(level + 1) : Infinity,
  ];
}

export function getLevelAt([, , z]) {
  let level = 1;
  while (z >= getHeightRange(level)[1]) level++;
  return level;
}

/** Uses the level of the observing place: by height alone, a ceiling light would belong to the floor above. */
export function getNodeLevel({ id, position }) {
  const { objects, places, rooms } = state.rows;
  const matchingState = objects
    .get(id)
    ?.states.findLast((objectState) => isSamePosition(objectState.position, position));
  return (places.get(matchingState?.place ?? id) ?? rooms.get(id))?.level ?? getLevelAt(position);
}

/** Returns the object, place or room with this id at the timeline's time, on any floor. */
export function getNode(id) {
  const { objects, places, rooms } = state.rows;
  const [object, place, room] = [objects.get(id), places.get(id), rooms.get(id)];
  if (object) {
    const activeState = object.states.findLast((objectState) => hasElapsed(objectState.since));
    return activeState && buildObjectState(object, activeState);
  }
  if (place)
    return { ...place, type: "place", label: `${place.kind.replace("_", " ").replace("normal", "plain")} place` };
  return room && { ...room, type: "room", label: room.name ?? room.category };
}

/** Selects a node and focuses the camera on `explicitPositions`, by default on the node's position. */
export function selectNode(id, ...explicitPositions) {
  const positions = (explicitPositions.length ? explicitPositions : [getNode(id)?.position]).filter(Boolean);
  updateState({ selected: id });
  focusOn(positions.map((position) => ({ id, position })));
}

/** Switches to the floor of the first entry, and focuses the camera on the entries on that floor. */
export function focusOn(focus) {
  if (focus.length) updateState({ level: getNodeLevel(focus[0]), focus });
}

/** Combines an object row with one of its state intervals. */
export function buildObjectState(row, { position, status, room, place, since, until }) {
  let { id, label, size, yaw_deg, room_id } = row;
  const observingPlace = state.rows.places.get(place);
  size ??= DEFAULT_SIZE_M;
  const diagonal = Math.sqrt(size[0] ** 2 + size[1] ** 2 + size[2] ** 2);
  const level = observingPlace?.level ?? getLevelAt(position);
  if (until !== null) room_id = observingPlace?.room === room ? observingPlace.room_id : null;
  return { type: "object", id, label, position, size, diagonal, yaw_deg, status, room, room_id, level, since, until };
}

/** Returns the kind of change that started `states[index]`. */
export function getChangeKind(states, index) {
  if (states[index].status === "missing") return "missing";
  return index && !isSamePosition(states[index].position, states[index - 1].position) ? "moved" : "appeared";
}

/** Returns the latest trajectory sample at the timeline's time, or null if there is none. */
export function getRobotPosition() {
  let latest = null;
  for (const { session, path } of state.trajectorySegments) {
    const sample = path.length && hasElapsed(path[0][3]) && path.findLast(([, , , time]) => hasElapsed(time));
    if (sample && !(latest?.time > sample[3])) latest = { session, position: sample.slice(0, 3), time: sample[3] };
  }
  return latest && { ...latest, level: getLevelAt(latest.position) };
}
