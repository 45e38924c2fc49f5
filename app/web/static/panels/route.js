// The route to the selected node, from the robot's position or from a chosen start node.

import { get, getQueryTime, coalesceCalls } from "../api.js";
import { $, setChildren, h, renderHint, renderError } from "../dom.js";
import { formatMetres } from "../format.js";
import { state, updateState, subscribe } from "../state.js";
import { getFloorName, getNode, getRobotPosition } from "../scene-graph.js";

const panel = $("#route");

const describeNode = ({ label, level }) =>
  getFloorName(level) ? `the ${label} (${getFloorName(level)})` : `the ${label}`;

function getRouteStart() {
  const startNode = getNode(state.start);
  if (startNode) return { start: startNode.id, name: describeNode(startNode) };
  const robot = getRobotPosition();
  if (!robot) return {};
  const [x, y, z] = robot.position;
  return {
    start: [x, y, state.rows.floors.get(robot.level)?.elevation ?? z].join(),
    name: describeNode({ label: "robot", level: robot.level }),
  };
}

const renderResetButton = () =>
  state.start && h("button.link", { onclick: () => updateState({ start: null }) }, "Start at the robot");

function renderStartHint() {
  const startNode = state.start && state.rows && getNode(state.start);
  return startNode && [renderHint(`Routes start at ${describeNode(startNode)}. Select a goal.`), renderResetButton()];
}

function renderDirections(route, from, to) {
  return [
    h("h2", {}, `From ${from} to ${to}`, route && h("span.value", {}, formatMetres(route.length))),
    route
      ? h(
          "ol.directions",
          {},
          route.directions.map((step) => h("li", {}, step)),
        )
      : renderHint("No way there is known."),
    renderResetButton(),
  ];
}

const loadRoute = coalesceCalls(async () => {
  const goal = state.selected && getNode(state.selected);
  const { start, name } = goal ? getRouteStart() : {};
  let route = null;
  try {
    if (start) route = await get("route", { start, goal: goal.id, at: getQueryTime() });
    setChildren(panel, start ? renderDirections(route, name, describeNode(goal)) : renderStartHint());
  } catch (error) {
    setChildren(panel, renderError(error), renderResetButton());
  }
  const shouldFocusRoute =
    route && route.goal.id !== state.route?.goal.id && state.focus[0]?.id === goal.id && state.tab === "find";
  updateState({ route });
  if (shouldFocusRoute) updateState({ focus: [...state.focus, ...route.waypoints.map((position) => ({ position }))] });
});

subscribe(["selected", "start", "at", "rows", "trajectorySegments", "reconnectCount"], loadRoute);
