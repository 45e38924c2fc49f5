// The layers of the current floor's zones, and of the zone being drawn.

import { ACCENT, BACKGROUND, CHANGE_COLORS, TRAJECTORY } from "../palette.js";
import { truncate } from "../format.js";
import { state } from "../state.js";
import { LINE_PROPS, NO_DEPTH_TEST, projectToFloor } from "./floor-layers.js";

const FLOOR_OFFSET_M = 0.1; // a zone is on a floor if it includes this height above it
const MAX_NAME_LENGTH = 28; // characters

/** Returns the polygon of a draft. As in the API, two vertices are a rectangle's opposite corners. */
function expandRectangle(vertices) {
  if (vertices.length !== 2) return vertices;
  const [[x0, y0], [x1, y1]] = vertices;
  return [vertices[0], [x1, y0], vertices[1], [x0, y1]];
}

function createPolygonLayer(id, data, getColor) {
  return new deck.PolygonLayer({
    id,
    data,
    ...LINE_PROPS,
    lineWidthUnits: "pixels",
    getPolygon: (zone) => zone.polygon.map(projectToFloor),
    getFillColor: (zone) => [...getColor(zone), 55],
    getLineColor: getColor,
    getLineWidth: 2,
  });
}

export function createZoneLayers() {
  const z = state.view.floorZ + FLOOR_OFFSET_M;
  const data = state.zones.filter(({ min_z, max_z }) => (min_z ?? -Infinity) <= z && z < (max_z ?? Infinity));
  if (!data.length) return [];
  const getColor = (zone) => (zone.keep_out ? CHANGE_COLORS.missing : TRAJECTORY);
  const getCentroid = ({ polygon }) =>
    [0, 1].map((axis) => polygon.reduce((sum, vertex) => sum + vertex[axis], 0) / polygon.length);
  return [
    createPolygonLayer("zones", data, getColor),
    new deck.TextLayer({
      id: "zone-names",
      data,
      ...NO_DEPTH_TEST,
      characterSet: "auto",
      fontFamily: "Inter, system-ui, sans-serif",
      fontSettings: { fontSize: 24 },
      background: true,
      backgroundPadding: [5, 2],
      getBackgroundColor: [...BACKGROUND, 200],
      getPosition: (zone) => projectToFloor(getCentroid(zone)),
      getText: (zone) => truncate(zone.name, MAX_NAME_LENGTH),
      getSize: 12,
      getColor,
    }),
  ];
}

export function createZoneDraftLayers() {
  const vertices = state.zoneDraft;
  if (!vertices?.length) return [];
  return [
    createPolygonLayer("zone-draft", vertices.length > 1 ? [{ polygon: expandRectangle(vertices) }] : [], () => ACCENT),
    new deck.ScatterplotLayer({
      id: "zone-vertices",
      data: vertices,
      ...NO_DEPTH_TEST,
      billboard: true,
      radiusUnits: "pixels",
      getPosition: projectToFloor,
      getRadius: 5,
      getFillColor: ACCENT,
    }),
  ];
}
