"""Follows one flight of stairs with discrete actions. No 2D map is valid there, so it steers by the walls in view."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from scenemem.agents.body import STEP_M, TURN_DEG, Action, Floats, Observation, compute_yaw_difference
from scenemem.memory.geometry.points import Point

MIN_FLIGHT_RISE_M = 0.3  # a smaller height difference is a step within one floor
LEVEL_TOLERANCE_M = 0.08  # of the height, over a stretch that is longer than a tread
MIN_MOVE_M = STEP_M / 5  # a shorter translation is localisation noise


@dataclass(frozen=True)
class StairClimberConfig:
    max_approach_m: float = 2.5  # travel without reaching a step, after which there is no flight
    max_action_count: int = 200
    min_landing_length_m: float = 0.4  # of level travel, which ends the flight
    min_blocked_landing_length_m: float = 0.2  # the same, if a wall is ahead. On a flight, this length is never level
    direction_baseline_m: float = 1.5  # the flight's direction is that of the robot's own path, over this length

    # Walls and railings: points with another this far above or below them, at nearly the same range.
    sample_rows: int = 24
    max_wall_range_m: float = 2.0
    wall_separation_range_m: tuple[float, float] = (0.35, 1.0)  # more than a riser, and less than floor to ceiling
    wall_range_tolerance_m: float = 0.1
    obstacle_height_range_m: tuple[float, float] = (-0.5, 1.2)  # relative to the robot's base
    remembered_view_count: int = 16  # the walls beside the robot are outside its field of view

    max_heading_error_deg: float = 62
    turn_penalty_deg: float = 8
    preferred_clearance_m: float = 0.27  # beyond the robot's radius
    clearance_penalty_deg_per_m: float = 150


def compute_travel_direction(path: Sequence[Point], baseline_m: float) -> Floats:
    """Return the (2,) unit vector from the start of `path` to its first point `baseline_m` away, or else to its end."""
    end = next((point for point in path if math.dist(point[:2], path[0][:2]) >= baseline_m), path[-1])
    offset = np.subtract(end, path[0])[:2]
    return np.asarray(offset / max(np.hypot(*offset), 1e-9))


class StairClimber:
    """Moves along a flight until the ground is level again.

    Args:
        path: the robot's positions since the floor, up to the current one. It is extended as the robot moves.
        direction: (2,), the estimated unit vector along the flight.
    """

    def __init__(
        self,
        path: Sequence[Point],
        direction: Floats,
        robot_radius_m: float,
        config: StairClimberConfig = StairClimberConfig(),
    ) -> None:
        self.path, self._direction, self._radius_m, self._config = list(path), direction, robot_radius_m, config
        self.has_arrived = False
        self._wall_points: deque[Floats] = deque(maxlen=config.remembered_view_count)
        self._blocked_yaws_deg: list[float] = []  # at the current position
        self._yaw_deg: float | None = None  # of the next forward step
        self._last_action: Action | None = None
        self._action_count = 0

    def compute_action(self, view: Observation) -> Action | None:
        """Return the next action, or None at the end. `has_arrived` then says whether the flight was completed."""
        config = self._config
        if math.dist(view.position, self.path[-1]) > MIN_MOVE_M:
            self.path.append(view.position)
            self._blocked_yaws_deg.clear()
        elif self._last_action is Action.FORWARD:
            self._blocked_yaws_deg.append(view.yaw_deg)
        self._wall_points.append(self._extract_wall_points(view))
        self._action_count += 1
        is_off_floor = abs(view.position[2] - self.path[0][2]) > MIN_FLIGHT_RISE_M
        if is_off_floor and self._compute_level_length() >= config.min_landing_length_m:
            self.has_arrived = True
            return None
        if self._action_count > config.max_action_count or (
            not is_off_floor and len(self.path) * STEP_M > config.max_approach_m
        ):
            return None
        if self._yaw_deg is None or self._last_action is Action.FORWARD:
            if is_off_floor and not self._compute_level_length():
                self._direction = -compute_travel_direction(self.path[::-1], config.direction_baseline_m)
            self._yaw_deg = self._select_yaw(view)
        if self._yaw_deg is None:  # a wall ahead also ends a short landing
            self.has_arrived = is_off_floor and self._compute_level_length() >= config.min_blocked_landing_length_m
            return None
        error_deg = compute_yaw_difference(view.yaw_deg, self._yaw_deg)
        self._last_action = (
            Action.FORWARD if abs(error_deg) <= TURN_DEG / 2 else Action.LEFT if error_deg > 0 else Action.RIGHT
        )
        return self._last_action

    def _compute_level_length(self) -> float:
        """Return the distance along the flight's direction that the robot has moved at its current height."""
        start = end = self.path[-1]
        for point in reversed(self.path):
            if abs(point[2] - end[2]) > LEVEL_TOLERANCE_M:
                break
            start = point
        return max(float(np.subtract(end, start)[:2] @ self._direction), 0.0)

    def _extract_wall_points(self, view: Observation) -> Floats:
        """Return the (N, 3) world points on nearby vertical surfaces that are taller than a riser."""
        config, offsets = self._config, view.back_project_offsets(self._config.sample_rows)
        ranges, heights = np.hypot(offsets[..., 0], offsets[..., 1]), offsets[..., 2]
        is_vertical = np.abs(ranges[:, None] - ranges) < config.wall_range_tolerance_m  # (rows, rows, columns)
        separations, (lower, upper) = np.abs(heights[:, None] - heights), config.wall_separation_range_m
        is_wall = (is_vertical & (separations > lower) & (separations < upper)).any(axis=1)
        is_wall &= (ranges > 0) & (ranges < config.max_wall_range_m)
        return np.asarray(offsets[is_wall] + view.world_from_camera[:3, 3])

    def _select_yaw(self, view: Observation) -> float | None:
        """Return the collision-free heading that is nearest to the flight's direction and clear of the walls."""
        config, position = self._config, np.array(view.position)
        points = np.vstack(self._wall_points)
        lower, upper = config.obstacle_height_range_m
        points = points[(points[:, 2] > position[2] + lower) & (points[:, 2] < position[2] + upper), :2]
        turns_deg = np.arange(0, 360, TURN_DEG)
        yaws_deg = view.yaw_deg + turns_deg
        headings = np.column_stack([np.cos(np.radians(yaws_deg)), np.sin(np.radians(yaws_deg))])
        current, after_step, after_two_steps = (
            cdist(position[:2] + count * STEP_M * headings, points).min(axis=1, initial=math.inf) - self._radius_m
            for count in range(3)
        )
        errors_deg = np.degrees(np.arccos(np.clip(headings @ self._direction, -1, 1)))
        costs = errors_deg + config.turn_penalty_deg * (turns_deg > 0)
        costs += config.clearance_penalty_deg_per_m * np.maximum(config.preferred_clearance_m - after_two_steps, 0)
        costs[(errors_deg > config.max_heading_error_deg) | (after_step < np.minimum(current, 0))] = math.inf
        for blocked_deg in self._blocked_yaws_deg:
            costs[round((blocked_deg - view.yaw_deg) / TURN_DEG) % len(costs)] = math.inf
        return float(yaws_deg[costs.argmin()]) if np.isfinite(costs).any() else None
