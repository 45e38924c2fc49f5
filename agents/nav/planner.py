"""The planner of every agent and baseline: Dijkstra on the costmap, and a path follower with discrete actions."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from scenemem.agents.body import (
    STEP_M,
    TURN_DEG,
    Action,
    Body,
    Floats,
    Observation,
    WaypointBody,
    compute_yaw_difference,
)
from scenemem.agents.nav.occupancy import NEAR_OBSTACLE_COST, RESOLUTION_M, OccupancyMap
from scenemem.memory.geometry.arrays import Mask
from scenemem.memory.geometry.points import Point

GOAL_WALL_MARGIN_M = 0.15  # walls this near to a goal are ignored, since a goal such as a painting lies in one
MIN_WAYPOINT_CELLS = 3  # along the path
HEADING_LOOKAHEAD_CELLS = 5  # at a waypoint, the robot faces the path point this far ahead

_NEIGHBOUR_OFFSETS = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])
_NEIGHBOUR_DISTANCES_M = np.hypot(*_NEIGHBOUR_OFFSETS.T) * RESOLUTION_M
_YAW_OFFSETS_DEG = np.array([compute_yaw_difference(0, yaw_deg) for yaw_deg in range(0, 360, TURN_DEG)])


@dataclass(frozen=True)
class PlannerConfig:
    unknown_cost_factor: float = 1.5  # multiplies the cost of unexplored cells
    lookahead_cells: int = 30
    max_path_deviation_m: float = 1.0  # farther from its path, the robot replans
    turn_penalty_deg: float = 4  # hysteresis: a turn must reduce the heading error by more than this
    # Oscillation detection: each turn adds 1 to the score of the robot's position, and each forward step from it adds
    # `forward_oscillation_score`. The goal is unreachable once a score exceeds the maximum.
    max_oscillation_score: int = 60
    forward_oscillation_score: int = 8
    failed_waypoint_oscillation_score: int = 24  # a `WaypointBody` has already retried by itself
    max_waypoint_distance_m: float = 1.5  # a `WaypointBody` stops for an observation at least this often


@lru_cache(maxsize=2)
def _build_grid_graph(shape: tuple[int, ...]) -> csr_array:
    """Return the 8-connected grid graph, weighted in metres. The border's infinite cost blocks edges that wrap."""
    size = math.prod(shape)
    neighbours = (np.arange(size)[:, None] + _NEIGHBOUR_OFFSETS @ (shape[1], 1)).clip(0, size - 1)
    row_starts = np.arange(size + 1, dtype=np.int32) * 8
    return csr_array(
        (np.tile(_NEIGHBOUR_DISTANCES_M, size), neighbours.astype(np.int32).ravel(), row_starts), (size, size)
    )


def _compute_cost_to_go(
    costmap: Floats, sources: NDArray[np.intp], max_cost: float = math.inf
) -> tuple[Floats, NDArray[np.int32]]:
    """Run multi-source Dijkstra from flat cell indices. Sets the border of `costmap` to infinity, in place.

    Returns:
        The (X, Y) path cost to the nearest source, and the flat index of each cell's next cell on that path.
    """
    costmap[[0, -1]] = costmap[:, [0, -1]] = math.inf
    grid = _build_grid_graph(costmap.shape)
    weights = costmap.take(grid.indices)
    weights *= grid.data
    graph = csr_array((weights, grid.indices, grid.indptr), shape=grid.shape)
    costs, next_cells, _ = dijkstra(graph, indices=sources, min_only=True, return_predecessors=True, limit=max_cost)
    return costs.reshape(costmap.shape), next_cells


def _compute_oscillation_cell(position: Floats) -> tuple[int, ...]:
    return tuple(np.floor(position / (2 * RESOLUTION_M)).astype(int).tolist())


class Planner:
    """Plans and follows a path, and replans only when it is blocked. Update `map` before each `compute_action`."""

    def __init__(self, occupancy: OccupancyMap, config: PlannerConfig = PlannerConfig()) -> None:
        self.map, self._config = occupancy, config
        self._goal: tuple[Point, float] | None = None  # position and tolerance
        self._path = np.zeros((0, 2))  # cell centres from the robot to the goal
        self._planned_costs = np.zeros(0)  # of the path's cells, at planning time
        self._oscillation_scores: Counter[tuple[int, ...]] = Counter()
        self._last_step: tuple[Point, Floats] | None = None  # start and target, if the last action was FORWARD
        self._following_view: Observation | None = None  # from which the pending action follows the path

    def compute_path_costs(self, start: Point, goals: Sequence[Point] | Floats) -> list[float]:
        """Return the cost, roughly in metres, to reach each goal's neighbourhood through explored cells, or inf."""
        if not len(goals):
            return []
        start_index = np.ravel_multi_index(self.map.world_to_cells([start]), self.map.explored.shape)
        costs, _ = _compute_cost_to_go(np.where(self.map.explored, self.map.cost, math.inf), start_index)
        neighbourhoods = np.asarray(goals)[:, None, :2] + np.vstack([_NEIGHBOUR_OFFSETS, [0, 0]]) * RESOLUTION_M
        return [float(cost) for cost in costs[self.map.world_to_cells(neighbourhoods)].min(axis=1)]

    def compute_action(self, view: Observation, goal: Point, tolerance_m: float = 0.3) -> Action | None:
        """Return the next action towards `goal`, planning through unknown space if necessary.

        Returns:
            STOP once the robot is within `tolerance_m` of the goal with no wall between. None if it is unreachable.
        """
        position = np.array(view.position[:2])
        if self._last_step and math.dist(self._last_step[0], view.position) < STEP_M / 5:
            self._mark_collision(view.position, self._last_step[1])
        self._last_step = self._following_view = None
        if self._goal != (goal, tolerance_m):
            self._goal, self._path = (goal, tolerance_m), self._path[:0]
            self._oscillation_scores.clear()
        if math.dist(position, goal[:2]) <= tolerance_m and not self._is_behind_wall(position[None], goal)[0]:
            return Action.STOP
        if len(self._path) < self._config.lookahead_cells and self._is_behind_wall(self._path[-1:], goal).any():
            self._path = self._path[:0]  # a newly mapped wall separates the path's end from the goal
        if not (self._prune_and_validate_path(position) or self._plan_path(position, goal, tolerance_m)):
            return None
        if math.dist(position, self._path[-1]) < STEP_M * 0.6 and math.dist(position, goal[:2]) <= tolerance_m:
            return Action.STOP  # the step size allows no closer approach to the path's end
        action = self._follow_path(view, position)
        self._following_view = view if action else None
        return action

    def execute_action(self, body: Body, action: Action, max_distance_m: float = math.inf) -> None:
        """Have `body` execute the agent's latest `action`.

        If that came from `compute_action`, a `WaypointBody` instead drives up to `max_distance_m` along the path.
        """
        view, self._following_view = self._following_view, None
        if view is None or not isinstance(body, WaypointBody):
            body.act(action)
            return
        position = np.array(view.position[:2])
        index = self._select_waypoint_index(position, min(max_distance_m, self._config.max_waypoint_distance_m))
        waypoint = self._path[index]
        ahead = self._path[min(index + HEADING_LOOKAHEAD_CELLS, len(self._path) - 1)]
        dx, dy = ahead - (waypoint if index < len(self._path) - 1 else position)
        self._last_step = None
        score = self._config.forward_oscillation_score
        (x, y), z = waypoint.tolist(), view.position[2]
        if not body.drive_to((x, y, z), math.degrees(math.atan2(dy, dx))):
            x, y = waypoint - STEP_M * (waypoint - position) / max(math.dist(waypoint, position), RESOLUTION_M)
            self._mark_collision((x, y, z), waypoint)  # as if the last step before the waypoint was blocked
            score = self._config.failed_waypoint_oscillation_score
        self._oscillation_scores[_compute_oscillation_cell(position)] += score

    def _select_waypoint_index(self, position: Floats, max_distance_m: float) -> int:
        """Return the farthest path point within `max_distance_m` that has a straight line through known free space."""
        points = self._path[: self._config.lookahead_cells]
        blocked = (self.map.cost >= NEAR_OBSTACLE_COST) | ~self.map.explored
        is_valid = ~self.map.is_line_blocked(blocked, points, position, RESOLUTION_M)
        is_valid &= np.hypot(*(points - position).T) <= max_distance_m
        return int(np.flatnonzero(is_valid).max(initial=min(MIN_WAYPOINT_CELLS, len(points) - 1)))

    def _is_behind_wall(self, points: Floats, goal: Point) -> Mask:
        return self.map.is_line_blocked(self.map.walls, points, goal, GOAL_WALL_MARGIN_M)

    def _mark_collision(self, position: Point, target: Floats) -> None:
        """Add the obstacle that blocked a step, which was too low or too near for the depth camera, to the costmap."""
        neighbour_cells = self.map.world_to_cells(target + _NEIGHBOUR_OFFSETS * RESOLUTION_M)
        self.map.cost[neighbour_cells] = np.maximum(self.map.cost[neighbour_cells], NEAR_OBSTACLE_COST)
        beyond_target = target + (target - position[:2]) * RESOLUTION_M / STEP_M
        self.map.cost[self.map.world_to_cells([target, beyond_target])] = math.inf
        self._path = self._path[:0]

    def _prune_and_validate_path(self, position: Floats) -> bool:
        """Drop the part of the path behind the robot, and return whether the rest is still valid."""
        if not len(self._path):
            return False
        distances = np.hypot(*(self._path[: self._config.lookahead_cells] - position).T)
        self._path, self._planned_costs = self._path[distances.argmin() :], self._planned_costs[distances.argmin() :]
        costs = self.map.cost[self.map.world_to_cells(self._path)]
        return bool(
            distances.min() < self._config.max_path_deviation_m
            and not ((costs >= NEAR_OBSTACLE_COST) & (costs > self._planned_costs)).any()
        )

    def _plan_path(self, position: Floats, goal: Point, tolerance_m: float) -> bool:
        """Plan to any traversable cell within `tolerance_m` of the goal, and return whether a path exists."""
        self.map.grow_to_include(np.array([position, goal[:2]]))
        radius = math.ceil(tolerance_m / RESOLUTION_M)
        window = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1).T * RESOLUTION_M + goal[:2]
        goal_points = self.map.cells_to_world(self.map.world_to_cells(window))
        max_distance_m = max(tolerance_m - RESOLUTION_M, RESOLUTION_M)
        goal_points = goal_points[np.hypot(*(goal_points - goal[:2]).T) <= max_distance_m]
        goal_points = goal_points[np.isfinite(self.map.cost[self.map.world_to_cells(goal_points)])]
        goal_points = goal_points[~self._is_behind_wall(goal_points, goal)]
        if not len(goal_points):
            return False
        shape = self.map.explored.shape
        costmap = np.where(self.map.explored, self.map.cost, self.map.cost * self._config.unknown_cost_factor)
        # The robot may stand inside an inflated obstacle, and must be able to leave it.
        start = self.map.world_to_cells(position)
        footprint = self.map.world_to_cells(position + np.vstack([_NEIGHBOUR_OFFSETS, [0, 0]]) * RESOLUTION_M)
        costmap[footprint] = np.where(
            self.map.occupied[footprint], math.inf, np.minimum(costmap[footprint], 2 * NEAR_OBSTACLE_COST)
        )
        costmap[start] = 1
        goal_indices = np.ravel_multi_index(self.map.world_to_cells(goal_points), shape)
        for max_cost in (1.6 * math.dist(position, goal[:2]) + 1, math.inf):  # the bounded search usually suffices
            costs, next_cells = _compute_cost_to_go(costmap, goal_indices, max_cost)
            if math.isfinite(costs[start]):
                path_indices = [int(np.ravel_multi_index(start, shape))]
                while next_cells[path_indices[-1]] >= 0:
                    path_indices.append(int(next_cells[path_indices[-1]]))
                x, y = np.unravel_index(path_indices, shape)
                self._path, self._planned_costs = self.map.cells_to_world((x, y)), self.map.cost[x, y]
                return True
        return False

    def _follow_path(self, view: Observation, position: Floats) -> Action | None:
        """Steer to the farthest lookahead point that has a collision-free straight line. None if the robot is stuck."""
        config = self._config
        lookahead = self._path[min(2, len(self._path) - 1) : config.lookahead_cells]
        clear_indices = np.flatnonzero(
            ~self.map.is_line_blocked(self.map.cost >= NEAR_OBSTACLE_COST, lookahead, position, RESOLUTION_M)
        )
        dx, dy = lookahead[clear_indices[-1] if len(clear_indices) else 0] - position
        headings = np.radians((view.yaw_deg + _YAW_OFFSETS_DEG) % 360)
        targets = position + STEP_M * np.column_stack([np.cos(headings), np.sin(headings)])
        cell_costs = self.map.cost[self.map.world_to_cells(targets)]
        heading_errors_deg = np.abs((np.degrees(headings - math.atan2(dy, dx)) + 180) % 360 - 180)
        obstacle_penalties = np.where(cell_costs >= NEAR_OBSTACLE_COST, cell_costs * 7, 0)
        heading_costs = heading_errors_deg + obstacle_penalties + config.turn_penalty_deg * (_YAW_OFFSETS_DEG != 0)
        best_index = int(heading_costs.argmin())  # 0 is the current heading
        cell = _compute_oscillation_cell(position)
        self._oscillation_scores[cell] += 1 if best_index else config.forward_oscillation_score
        is_oscillating = self._oscillation_scores[cell] > config.max_oscillation_score
        if not math.isfinite(heading_costs[best_index]) or is_oscillating:
            return None
        if best_index:
            return Action.LEFT if _YAW_OFFSETS_DEG[best_index] > 0 else Action.RIGHT
        self._last_step = view.position, targets[0]
        return Action.FORWARD
