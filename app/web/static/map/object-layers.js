// The layers of object bounding boxes, changes, markers and the route.

import { memoizeByIdentity, memoizeLast } from "../collections.js";
import { ACCENT, CHANGE_COLORS, BACKGROUND, TRAJECTORY, WHITE, getRoomColor } from "../palette.js";
import { state } from "../state.js";
import { getLevelAt, getNodeLevel, getNode, isSamePosition } from "../scene-graph.js";
import { NO_DEPTH_TEST, LINE_PROPS } from "./floor-layers.js";
import { partitionObjects } from "./object-partitions.js";
import { isInDenseMap } from "./tile-streaming.js";
import { createCachedFilterProps } from "./time-filter.js";

const MIN_BOX_SIDE_M = 0.06;
const TRANSLUCENT_DIAGONAL_M = 1; // a larger box may contain other objects
export const CUBE_PROPS = {
  mesh: new luma.CubeGeometry(), // side length 2
  material: { ambient: 0.5, diffuse: 0.55, shininess: 1, specularColor: [0, 0, 0] },
  parameters: { cullMode: "back" },
};
const BOUNDING_BOX_PROPS = {
  ...CUBE_PROPS,
  pickable: true,
  getPosition: (object) => object.position,
  getScale: (object) => object.size.map((side) => Math.max(side, MIN_BOX_SIDE_M) / 2),
  getOrientation: (object) => [0, object.yaw_deg, 0],
};
// A line strip along a cube's twelve edges. Each digit is a corner, whose bits select its x, y and z.
const EDGE_STRIP = new Float32Array(
  [..."0132045157376264"].flatMap((corner) => [1, 2, 4].map((bit) => (corner & bit ? 1 : -1))),
);
const OUTLINE_PROPS = {
  ...BOUNDING_BOX_PROPS,
  ...NO_DEPTH_TEST,
  mesh: { positions: { size: 3, value: EDGE_STRIP }, normals: { size: 3, value: EDGE_STRIP } },
  material: false,
  wireframe: true,
  pickable: false,
};
const OUTLINED_FILL_OPACITY = 10; // of 255: the box is still picked
const RING_PROPS = {
  ...NO_DEPTH_TEST,
  billboard: true,
  stroked: true,
  radiusUnits: "pixels",
  lineWidthUnits: "pixels",
};

const isOnCurrentFloor = (item) => item?.position && getNodeLevel(item) === state.level;

/** Returns the objects that are present at the positions of `items` at the timeline's time. */
function getPresentObjects(items) {
  return items.flatMap(({ id, position, kind }) => {
    const object = getNode(id);
    return object?.status === "present" && isSamePosition(object.position, position) ? { ...object, kind } : [];
  });
}

/** Takes `state.mappedCells`, and returns a memoized function that selects the objects in the dense map. */
const getOutlineFilter = memoizeLast(() =>
  memoizeByIdentity((objects) => objects.filter(({ position }) => isInDenseMap(position))),
);

/** Returns a layer of solid boxes. Those in the dense map are nearly transparent, and get a layer of outlines. */
function createBoxLayers({ getColor, getOutlineColor = getColor, ...props }) {
  const getFillColor = (object, context) => {
    const color = getColor(object, context);
    return isInDenseMap(object.position) ? [color[0], color[1], color[2], OUTLINED_FILL_OPACITY] : color;
  };
  const outlined = state.mappedCells.size ? getOutlineFilter(state.mappedCells)(props.data) : [];
  const updateTriggers = { getColor: [state.mappedCells] };
  const outlineProps = { ...props, ...OUTLINE_PROPS, id: `${props.id}-outlines`, data: outlined };
  return [
    new deck.SimpleMeshLayer({ ...BOUNDING_BOX_PROPS, ...props, getColor: getFillColor, updateTriggers }),
    ...(outlined.length ? [new deck.SimpleMeshLayer({ ...outlineProps, getColor: getOutlineColor })] : []),
  ];
}

function resolveMarker({ id }) {
  const { position, label, type } = getNode(id) ?? {};
  return { id, position, text: type !== "place" && label };
}

/** Returns the markers on the current floor: the merge candidates, or else those of the active tab. */
export const getMarkers = () =>
  (state.markers.merge ?? state.markers[state.tab] ?? [])
    .map((marker) => (marker.position ? marker : resolveMarker(marker)))
    .filter(isOnCurrentFloor);

/** Returns the latest change per object: one that went missing and was found elsewhere counts as moved. */
export function getVisibleChanges() {
  const latest = new Map(state.changes.map((change) => [change.id, change]));
  return state.hiddenLayers.has("changes") ? [] : [...latest.values()].filter(isOnCurrentFloor);
}

export function createObjectLayers() {
  const missing = state.objectCells.flatMap((cell) => cell.missing);
  // Writing to deck.gl's `target` avoids allocating an array per object.
  const getColor = ({ room, diagonal }, { target }) => {
    [target[0], target[1], target[2]] = getRoomColor(room);
    target[3] = diagonal > TRANSLUCENT_DIAGONAL_M ? 205 : 255;
    return target;
  };
  return [
    ...partitionObjects(state.objectCells).flatMap((objects, index) =>
      createBoxLayers({
        ...createCachedFilterProps(`objects${index || ""}`, objects),
        getColor,
        getOutlineColor: () => [...WHITE, 90],
      }),
    ),
    ...createBoxLayers({
      ...createCachedFilterProps("missing", missing),
      parameters: { ...CUBE_PROPS.parameters, depthWriteEnabled: false },
      getColor: () => [...CHANGE_COLORS.missing, 70],
      getOutlineColor: () => CHANGE_COLORS.missing,
    }),
  ];
}

export function createChangeLayers() {
  const changes = getVisibleChanges();
  return [
    ...createBoxLayers({
      id: "changed",
      data: getPresentObjects(changes),
      parameters: { ...CUBE_PROPS.parameters, ...NO_DEPTH_TEST.parameters },
      getColor: (object) => CHANGE_COLORS[object.kind],
    }),
    new deck.ArcLayer({
      id: "moves",
      data: changes.filter((change) => change.kind === "moved"),
      ...NO_DEPTH_TEST,
      numSegments: 24,
      getSourcePosition: (change) => change.from_position,
      getTargetPosition: (change) => change.position,
      getSourceColor: [...CHANGE_COLORS.moved, 50],
      getTargetColor: CHANGE_COLORS.moved,
      getHeight: 0.3,
      getWidth: 2.5,
    }),
    new deck.ScatterplotLayer({
      id: "changes",
      data: changes,
      ...RING_PROPS,
      pickable: true,
      getPosition: (change) => change.position,
      getRadius: 9,
      getLineWidth: 2,
      getFillColor: (change) => [...CHANGE_COLORS[change.kind], 40],
      getLineColor: (change) => CHANGE_COLORS[change.kind],
    }),
  ];
}

export function createRouteLayers() {
  const waypoints = state.route?.waypoints ?? [];
  const segments = waypoints.slice(1).map((end, i) => [waypoints[i], end]);
  const data = segments.filter((segment) => segment.some((end) => getLevelAt(end) === state.level));
  const createLineLayer = (id, getColor, getWidth) =>
    new deck.PathLayer({ id, data, ...LINE_PROPS, getPath: (segment) => segment, getColor, getWidth });
  return [createLineLayer("route-edge", BACKGROUND, 8), createLineLayer("route", ACCENT, 4)];
}

export function createMarkerLayers() {
  const selected = getNode(state.selected);
  const markers = [
    ...getMarkers().filter(
      ({ id, position }) => !(selected?.position && id === selected.id && isSamePosition(position, selected.position)),
    ),
    ...(selected?.position && selected.level === state.level ? [selected] : []),
  ];
  const isDense = markers.length > 200;
  return [
    ...createBoxLayers({
      id: "marked",
      data: getPresentObjects(markers),
      parameters: { ...CUBE_PROPS.parameters, ...NO_DEPTH_TEST.parameters }, // visible through occluding boxes
      getColor: (object) => [...ACCENT, object.id === state.selected ? 255 : 150],
    }),
    new deck.ScatterplotLayer({
      id: "markers",
      data: markers,
      ...RING_PROPS,
      pickable: true,
      getPosition: (marker) => marker.position,
      getRadius: (marker) => (marker === selected ? 12 : isDense ? 2.5 : 9),
      getLineWidth: isDense ? 1 : 2,
      getFillColor: [...ACCENT, 30],
      getLineColor: (marker) => (marker === selected ? WHITE : ACCENT),
    }),
    new deck.ScatterplotLayer({
      id: "start",
      data: [getNode(state.start)].filter(isOnCurrentFloor),
      ...RING_PROPS,
      getPosition: (node) => node.position,
      getRadius: 8,
      getLineWidth: 2,
      getFillColor: TRAJECTORY,
      getLineColor: WHITE,
    }),
  ];
}
