// The application state. Modules communicate only by updating it and subscribing to it.

export const state = {
  scene: new URLSearchParams(location.search).get("scene"),
  scenes: null,
  writable: false,
  connectionError: null, // message of the last failed request
  isLagging: false, // the server responds, but the poll for rows is overdue
  reconnectCount: 0, // incremented when the connection is restored
  renderError: null, // message of a WebGL failure
  rows: null, // scene graph rows with their full history: one Map per table
  objectGroups: new Map(), // the object rows by grid cell; see rows.js
  trajectorySegments: [], // the robot's trajectory, with the surface points observed along it
  roomPolygons: [],
  mappedCells: new Set(), // the keys of the dense map's submaps on the current floor
  tiles: [], // the dense map's tiles that are drawn
  cutHeight: 1.6, // metres above the floor, beyond which the dense map is hidden
  zones: [],
  zoneDraft: null, // the [x, y] vertices of the zone being drawn
  imageRequest: null, // what the image viewer shows: {id, frame}, or {id, changeTime} in Unix milliseconds
  changes: [],
  at: null, // the timeline's time in Unix milliseconds, or null for the present
  level: 1,
  view: null, // the places, edges and rooms of `level`
  objectCells: [], // `objectGroups` filtered to `level`; see floor-view.js
  isPlanView: false, // the camera looks straight down
  hiddenLayers: new Set(), // layer names
  tab: "find",
  search: "",
  photo: null, // the query image, as a File
  cypher: null, // the last submitted query
  parameters: "", // the query's parameters, as JSON
  cancelCount: 0, // incremented when the user cancels a query
  markers: {}, // by tab, or "merge": {id, position, text}. One with only an id follows that node's position at `at`
  selected: null, // node id
  history: null, // history of the selected object, or the Error from loading it
  lastSeen: null, // last detection of the selected object before `at`
  start: null, // node id where routes start; null for the robot's position
  route: null,
  target: null, // the DSRG's target concept
  targetKind: null,
  focus: [], // {id, position} entries that the camera must show
  isRestoring: false, // true while the state is being set from the URL, rather than by the user
  pendingCorrections: [], // in the order of sending; see correction-queue.js
  savedCorrection: null, // the correction or undo that the server accepted last
  undoStack: [], // the saved corrections, most recent last
  correctionErrors: [], // messages, since the user last submitted a correction
};

const subscribers = [];

export function subscribe(keys, callback) {
  subscribers.push({ keys, callback });
}

export function updateState(values) {
  const changedKeys = Object.keys(values).filter((key) => state[key] !== values[key]);
  Object.assign(state, values);
  for (const { keys, callback } of subscribers) {
    if (keys.some((key) => changedKeys.includes(key))) callback();
  }
}

export function setMarkers(tab, markers) {
  updateState({ markers: { ...state.markers, [tab]: markers } });
}
