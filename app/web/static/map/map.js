// Renders the state with deck.gl, and handles picking.

import { memoizeLast } from "../collections.js";
import { $, setChildren, h } from "../dom.js";
import { joinFields } from "../format.js";
import { state, updateState, subscribe } from "../state.js";
import { computeBoxCorners, isActive, getNodeLevel, getNode } from "../scene-graph.js";
import { Camera, MAX_FIT_POINTS, orbitView } from "./camera.js";
import { createDenseChangeLayers, createDenseLayers } from "./dense-layers.js";
import {
  createTrajectoryLayers,
  createPlaceLayers,
  createRoomEdgeLayers,
  createRoomLayers,
  getTrajectoryPolylines,
} from "./floor-layers.js";
import { updatePriorityLabels, pickLabel, layOutLabels } from "./labels.js";
import { createSurfaceLayers } from "./surface-layers.js";
import { createChangeLayers, createMarkerLayers, createObjectLayers, createRouteLayers } from "./object-layers.js";
import { streamTiles } from "./tile-streaming.js";
import { applyTimeFilter } from "./time-filter.js";
import { createZoneDraftLayers, createZoneLayers } from "./zone-layers.js";

const MAX_SCALE_BAR_PX = 120;
const CLICK_TOLERANCE_PX = 5; // picking radius, and maximum pointer travel during a click
const CARD_MARGIN_PX = 16;
const MIN_FOCUS_ZOOM = 4.5;
const NO_DATA = [];

// In draw order. `keys` are the state properties, in addition to `view`, that invalidate a group's layers.
const layerGroups = [
  { name: "rooms", createLayers: createRoomLayers, keys: ["roomPolygons", "selected"] },
  { name: "surfaces", createLayers: createDenseLayers, keys: ["tiles", "at", "cutHeight"] },
  { name: "changes", createLayers: createDenseChangeLayers, keys: ["tiles", "changes", "at"] },
  { name: "rooms", createLayers: createRoomEdgeLayers, keys: ["roomPolygons", "selected"] },
  { name: "zones", createLayers: createZoneLayers, keys: ["zones"] },
  { name: "places", createLayers: createPlaceLayers, keys: [] },
  { name: "path", createLayers: createTrajectoryLayers, keys: ["rows", "trajectorySegments", "at"] },
  { name: "surfaces", createLayers: createSurfaceLayers, keys: ["trajectorySegments", "mappedCells"] },
  { name: "objects", createLayers: createObjectLayers, keys: ["objectCells", "mappedCells"] },
  { name: "route", createLayers: createRouteLayers, keys: ["route"] },
  { name: "changes", createLayers: createChangeLayers, keys: ["rows", "mappedCells", "changes", "hiddenLayers", "at"] },
  {
    name: "markers",
    createLayers: createMarkerLayers,
    keys: ["rows", "mappedCells", "markers", "tab", "selected", "start", "at"],
  },
  { name: "zone draft", createLayers: createZoneDraftLayers, keys: ["zoneDraft"] },
];

export const renderer = new deck.Deck({
  parent: $("#map"),
  views: orbitView,
  pickingRadius: CLICK_TOLERANCE_PX,
  effects: [
    new deck.LightingEffect({
      ambient: new deck.AmbientLight({ intensity: 1 }),
      sun: new deck.DirectionalLight({ intensity: 1, direction: [0.4, 0.15, -1] }),
    }),
  ],
  getCursor: ({ isDragging, isHovering }) => (isDragging ? "grabbing" : isHovering ? "pointer" : "grab"),
  onHover: showTooltip,
  onAfterRender: renderOverlays,
  onResize: () => autoFit(),
  onError: (error) => updateState({ renderError: `The map cannot be drawn: ${error.message}` }),
});
export const camera = new Camera(renderer, $("#map"));

let isRenderScheduled = false;

/** Otherwise deck.gl would set an empty layer's uniforms in every frame, and its attributes for each new array. */
const hideIfEmpty = (layer) =>
  (layer.props.tiles ?? layer.props.data).length ? layer : layer.clone({ visible: false, data: NO_DATA });

function scheduleRender() {
  if (isRenderScheduled || !state.view) return;
  isRenderScheduled = true;
  requestAnimationFrame(() => {
    isRenderScheduled = false;
    const visibleGroups = layerGroups.filter((group) => !state.hiddenLayers.has(group.name) || (group.layers = null));
    for (const group of visibleGroups) group.layers ??= group.createLayers().map(hideIfEmpty);
    renderer.setProps({ layers: visibleGroups.map(({ layers }) => layers.map(applyTimeFilter)) });
    updatePriorityLabels();
  });
}

function renderOverlays() {
  const viewport = renderer.getViewports()[0];
  layOutLabels(viewport);
  streamTiles(viewport);
  renderScaleBar(viewport.zoom);
}

const renderScaleBar = memoizeLast((zoom) => {
  const maxLength = MAX_SCALE_BAR_PX / 2 ** zoom;
  const power = 10 ** Math.floor(Math.log10(maxLength));
  const length = [5, 2, 1].map((digit) => digit * power).find((candidate) => candidate <= maxLength);
  $("#scale").style.width = `${length * 2 ** zoom}px`;
  $("#scale").textContent = `${length.toLocaleString()} m`;
});

function showTooltip({ object, x, y }) {
  const node = state.rows && getNode(pickLabel(x, y) ?? object?.id);
  const tooltip = $("#tooltip");
  tooltip.hidden = !node || node.type === "room";
  if (tooltip.hidden) return;
  setChildren(tooltip, h("b", {}, node.label), joinFields(node.room, node.status === "missing" && "missing"));
  tooltip.style.translate = `${x + 14}px ${y + 14}px`;
}

const getOccludedPx = () => ($("main > #card:not([hidden])")?.offsetWidth ?? -CARD_MARGIN_PX) + CARD_MARGIN_PX;

/** Returns the positions of the rooms' corners and of the active places. The last argument is the timeline's time. */
const listFloorPositions = memoizeLast(({ places, floorZ }, roomPolygons) => {
  const positions = places.filter(isActive).map(({ position }) => position);
  for (const { level, ring } of roomPolygons)
    if (level === state.level) for (const [x, y] of ring) positions.push([x, y, floorZ]);
  return positions.length > MAX_FIT_POINTS ? computeBoxCorners(positions) : positions;
});

export function fitAll(options) {
  const { view, objectCells, roomPolygons, at } = state;
  if (!view) return;
  const isLarge = objectCells.reduce((count, { present }) => count + present.length, 0) > MAX_FIT_POINTS;
  const listObjectPositions = ({ present, missing, corners }) =>
    isLarge ? corners : [...present, ...missing].filter(isActive).map(({ position }) => position);
  const positions = listFloorPositions(view, roomPolygons, at).concat(
    ...objectCells.map(listObjectPositions),
    ...getTrajectoryPolylines().map(({ path }) => path),
  );
  camera.fitBounds(positions, { occludedPx: getOccludedPx(), ...options });
}

function autoFit() {
  if (!camera.isUserControlled && state.at === null && !state.zoneDraft) fitAll({ animate: false });
}

// deck.gl drops its click event if a frame between pointer down and up takes more than 250 ms.
let pointerDownEvent;
$("#map").onpointerdown = (event) => (pointerDownEvent = event);
$("#map").onclick = ({ clientX, clientY, offsetX: x, offsetY: y }) => {
  if (
    !state.view ||
    Math.hypot(clientX - pointerDownEvent.clientX, clientY - pointerDownEvent.clientY) > CLICK_TOLERANCE_PX
  )
    return;
  if (state.zoneDraft) return updateState({ zoneDraft: [...state.zoneDraft, camera.unprojectToFloor(x, y)] });
  updateState({
    selected: pickLabel(x, y) ?? renderer.pickObject({ x, y, radius: CLICK_TOLERANCE_PX })?.object?.id ?? null,
  });
};

for (const group of layerGroups) {
  subscribe(["view", ...group.keys], () => {
    group.layers = null;
    scheduleRender();
  });
}
subscribe(["objectCells", "trajectorySegments", "roomPolygons"], autoFit);
subscribe(["hiddenLayers"], scheduleRender);

function ensureVisible(targets, minZoom) {
  const positions = targets
    .filter((target) => target?.position && getNodeLevel(target) === state.level)
    .map(({ position }) => position);
  const isVisible = () =>
    !positions.length || (camera.pose.zoom >= minZoom && camera.areVisible(positions, getOccludedPx()));
  if (!camera.isUserControlled) fitAll();
  if (isVisible()) return;
  camera.isUserControlled = true;
  camera.fitBounds(positions, { occludedPx: getOccludedPx(), maxZoom: Math.max(camera.pose.zoom, minZoom + 1) });
}

// Deferred by one frame, so that the card has been laid out and its width is known.
subscribe(["focus"], () => requestAnimationFrame(() => ensureVisible(state.focus, MIN_FOCUS_ZOOM)));
subscribe(["selected"], () => requestAnimationFrame(() => ensureVisible([getNode(state.selected)], -Infinity)));
