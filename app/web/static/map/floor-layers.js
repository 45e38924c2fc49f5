// The layers below the objects: room polygons, the place graph and the robot's trajectory.

import { CHANGE_COLORS, BACKGROUND, TRAJECTORY, WHITE, mixColors, getRoomColor } from "../palette.js";
import { state } from "../state.js";
import { getHeightRange, hasElapsed, getRobotPosition, getSessions } from "../scene-graph.js";
import { createCachedFilterProps } from "./time-filter.js";

const MAX_TRAJECTORY_SESSIONS = 5; // the latest ones; more would clutter the map
const PLACE_RADII_M = { normal: 0.07, intersection: 0.1, room_entry: 0.12, stairs: 0.14 };

/** Layer properties that disable the depth test, so that draw order decides what is on top. */
export const NO_DEPTH_TEST = { parameters: { depthCompare: "always", depthWriteEnabled: false } };
export const LINE_PROPS = { ...NO_DEPTH_TEST, widthUnits: "pixels", capRounded: true, jointRounded: true };
export const projectToFloor = ([x, y]) => [x, y, state.view.floorZ];

const getSelectedRoom = () => (state.rows.rooms.has(state.selected) ? state.selected : "");

function listRoomPolygons() {
  const { view, rows, level } = state;
  return state.roomPolygons
    .filter((polygon) => polygon.level === level && rows.rooms.has(polygon.room))
    .map(({ room, ring }) => ({
      id: room,
      ring: ring.map(projectToFloor),
      since: view.rooms.get(room) ?? 0, // a room that was seen but not entered has no place
      color: getRoomColor(rows.rooms.get(room).category),
    }));
}

export function createRoomLayers() {
  return [
    new deck.SolidPolygonLayer({
      ...createCachedFilterProps("rooms", listRoomPolygons()),
      updateTriggers: { getFillColor: getSelectedRoom() },
      ...NO_DEPTH_TEST,
      pickable: true,
      getPolygon: (room) => room.ring,
      getFillColor: (room) => mixColors(BACKGROUND, room.color, room.id === state.selected ? 0.34 : 0.19),
    }),
  ];
}

/** The edges are drawn over the dense map, which hides the fill. */
export function createRoomEdgeLayers() {
  return [
    new deck.PathLayer({
      ...createCachedFilterProps("room-edges", listRoomPolygons()),
      updateTriggers: { getColor: getSelectedRoom(), getWidth: getSelectedRoom() },
      ...LINE_PROPS,
      getPath: (room) => room.ring,
      getColor: (room) => [...room.color, room.id === state.selected ? 255 : 150],
      getWidth: (room) => (room.id === state.selected ? 3 : 1.5),
    }),
  ];
}

export function createPlaceLayers() {
  const { edges, places } = state.view;
  return [
    new deck.PathLayer({
      ...createCachedFilterProps("edges", edges),
      ...LINE_PROPS,
      getPath: (edge) => edge.path,
      getColor: (edge) => (edge.blocked ? CHANGE_COLORS.missing : [...WHITE, 42]),
      getWidth: (edge) => (edge.blocked ? 2.5 : 1),
    }),
    new deck.ScatterplotLayer({
      ...createCachedFilterProps("places", places),
      ...NO_DEPTH_TEST,
      pickable: true,
      stroked: true,
      radiusMinPixels: 1.5,
      radiusMaxPixels: 9,
      lineWidthUnits: "pixels",
      getPosition: (place) => place.position,
      getRadius: (place) => PLACE_RADII_M[place.kind],
      getFillColor: (place) => (place.visited ? mixColors(getRoomColor(place.room), WHITE, 0.4) : BACKGROUND),
      getLineColor: (place) => mixColors(getRoomColor(place.room), WHITE, 0.4),
    }),
  ];
}

/** Returns the trajectory on the current floor as continuous polylines. */
export function getTrajectoryPolylines() {
  const [minZ, maxZ] = getHeightRange(state.level);
  const startedSessions = getSessions().filter(({ started }) => hasElapsed(started));
  const latestNames = new Set(startedSessions.slice(-MAX_TRAJECTORY_SESSIONS).map(({ name }) => name));
  return state.trajectorySegments.flatMap(({ session, path }) => {
    if (!latestNames.has(session)) return [];
    const polylines = [[]];
    for (const sample of path.filter((sample) => hasElapsed(sample[3])))
      sample[2] >= minZ && sample[2] < maxZ ? polylines.at(-1).push(projectToFloor(sample)) : polylines.push([]);
    return polylines.filter((polyline) => polyline.length > 1).map((polyline) => ({ session, path: polyline }));
  });
}

export function createTrajectoryLayers() {
  const robot = getRobotPosition();
  return [
    new deck.PathLayer({
      id: "path",
      data: getTrajectoryPolylines(),
      ...LINE_PROPS,
      getPath: (polyline) => polyline.path,
      getColor: (polyline) => [...TRAJECTORY, polyline.session === robot.session ? 170 : 45],
      getWidth: 1.5,
    }),
    new deck.ScatterplotLayer({
      id: "robot",
      data:
        robot?.level === state.level
          ? [
              [11, 60],
              [5.5, 255],
            ]
          : [],
      ...NO_DEPTH_TEST,
      billboard: true,
      radiusUnits: "pixels",
      getPosition: () => projectToFloor(robot.position),
      getRadius: ([radius]) => radius,
      getFillColor: ([, opacity]) => [...TRAJECTORY, opacity],
    }),
  ];
}
