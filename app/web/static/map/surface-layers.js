// Surface points from the frames' depth grids, where there is no dense map. Tall structure is drawn as a low wall, so
// that it occludes nothing.

import { state } from "../state.js";
import { NO_DEPTH_TEST } from "./floor-layers.js";
import { CUBE_PROPS } from "./object-layers.js";
import { isInDenseMap } from "./tile-streaming.js";
import { createTimeFilterProps } from "./time-filter.js";

const MIN_POINT_HEIGHT_M = 0.25; // lower points are floor
const WALL_HEIGHT_RANGE_M = [1.2, 2.0]; // above most furniture, and below the top of a door
const MARGINS_M = [-0.5, 0.5]; // a depth grid is coarse, so its points may lie just outside the dense map
const CELL_SIZE_M = 0.14;
const ROW_STRIDE = 2 ** 26; // cell key = column + ROW_STRIDE * row
const NEIGHBOR_OFFSETS = [-ROW_STRIDE, 0, ROW_STRIDE].flatMap((row) => [row - 1, row, row + 1]);
const MIN_WALL_POINTS = 5; // in a cell's 3 x 3 neighbourhood
const WALL_SEGMENT_SIZE_M = [0.22, 0.1, 0.6];

let cache = {};

const getCellKey = ([x, y]) => Math.round(x / CELL_SIZE_M) + ROW_STRIDE * Math.round(y / CELL_SIZE_M);
const isNearDenseMap = ([x, y]) =>
  state.mappedCells.size && MARGINS_M.some((dx) => MARGINS_M.some((dy) => isInDenseMap([x + dx, y + dy])));
const computeMean = (values) => values.reduce((sum, value) => sum + value) / values.length;

/** Returns [x, y, yaw in degrees, time] of a cell's wall segment, along the principal axis of its neighbourhood. */
function fitWallSegment(cellPoints, neighborhood) {
  const [x, y] = [0, 1].map((axis) => computeMean(neighborhood.map((point) => point[axis])));
  let [varianceDifference, doubleCovariance] = [0, 0];
  for (const [px, py] of neighborhood)
    [varianceDifference, doubleCovariance] = [
      varianceDifference + (px - x) ** 2 - (py - y) ** 2,
      doubleCovariance + 2 * (px - x) * (py - y),
    ];
  const angle = Math.atan2(doubleCovariance, varianceDifference) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const projection = computeMean(cellPoints.map(([px, py]) => (px - x) * cos + (py - y) * sin));
  return [
    x + projection * cos,
    y + projection * sin,
    (angle * 180) / Math.PI,
    Math.min(...cellPoints.map((point) => point[3])),
  ];
}

/** Splits the points into wall segments and low points. Memoized, since it takes longer than one frame. */
function classifyPoints(trajectorySegments, floorZ) {
  if (cache.trajectorySegments === trajectorySegments && cache.floorZ === floorZ) return cache;
  const filterByHeight = (minHeight, maxHeight) =>
    trajectorySegments.flatMap(({ surfaces }) =>
      surfaces.filter(([, , z]) => z - floorZ > minHeight && z - floorZ <= maxHeight),
    );
  const cells = Map.groupBy(filterByHeight(...WALL_HEIGHT_RANGE_M), getCellKey);
  const walls = [];
  const wallCells = new Set();
  for (const [key, cellPoints] of cells) {
    const neighborhood = NEIGHBOR_OFFSETS.flatMap((offset) => cells.get(key + offset) ?? []);
    if (neighborhood.length < MIN_WALL_POINTS) continue;
    walls.push(fitWallSegment(cellPoints, neighborhood));
    for (const offset of NEIGHBOR_OFFSETS) wallCells.add(key + offset);
  }
  const lowPoints = filterByHeight(MIN_POINT_HEIGHT_M, WALL_HEIGHT_RANGE_M[0]).filter(
    (point) => !wallCells.has(getCellKey(point)),
  );
  return (cache = { trajectorySegments, floorZ, walls, lowPoints });
}

export function createSurfaceLayers() {
  const { floorZ } = state.view;
  const classified = classifyPoints(state.trajectorySegments, floorZ);
  const [walls, lowPoints] = [classified.walls, classified.lowPoints].map((points) =>
    points.filter((point) => !isNearDenseMap(point)),
  );
  const getTimestamp = (point) => point[3];
  return [
    new deck.PointCloudLayer({
      id: "surfaces",
      ...createTimeFilterProps(lowPoints, getTimestamp),
      ...NO_DEPTH_TEST,
      material: false,
      pointSize: 0.9,
      getPosition: ([x, y, z]) => [x, y, z],
      getColor: [150, 172, 220, 55],
    }),
    new deck.SimpleMeshLayer({
      id: "walls",
      ...createTimeFilterProps(walls, getTimestamp),
      ...CUBE_PROPS,
      material: { ...CUBE_PROPS.material, ambient: 0.3, diffuse: 0.75 },
      getPosition: ([x, y]) => [x, y, floorZ + WALL_SEGMENT_SIZE_M[2] / 2],
      getOrientation: ([, , yaw]) => [0, yaw, 0],
      getScale: WALL_SEGMENT_SIZE_M.map((side) => side / 2),
      getColor: [122, 139, 182],
    }),
  ];
}
