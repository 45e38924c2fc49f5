"""Drives to one candidate: along the remembered route if there is one, and then to the nearest approach pose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scenemem.agents.body import TURN_DEG, Action, Observation, compute_bearing, compute_yaw_difference
from scenemem.agents.nav.planner import GOAL_WALL_MARGIN_M, Planner
from scenemem.agents.srnav.approach_poses import (
    DEFAULT_STANDOFFS_M,
    has_clear_approach,
    is_wall_like,
    sample_approach_poses,
)
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.memory.geometry.points import Point

UNMAPPED_DETOUR_FACTOR = 2.0  # path length over straight-line distance, where the map has no path
SCAN_ACTIONS = (Action.LEFT, Action.RIGHT, Action.RIGHT, Action.LEFT) * 2


@dataclass(frozen=True)
class ApproachConfig:
    # Distances to the candidate's footprint.
    stop_distance_m: float = 0.98  # just inside ObjectNav's success radius of 1 m
    position_error_m: float = 0.22  # extra margin, which shrinks as detections are averaged
    inspection_distance_m: float = 0.45  # the robot moves this close to an unconfirmed candidate
    # For re-detecting a remembered object. From closer, a low object is below the view and a large one fills it.
    viewing_standoffs_m: tuple[float, float] = (1.7, 2.0)
    tolerance_per_failure_m: float = 0.1  # per failed approach pose, since perception underestimates bounding boxes

    max_viewpoint_distance_m: float = 1.5  # only a detection from this near the robot rules out a wall in between
    max_wall_like_viewpoint_distance_m: float = 0.3  # the same for a tall candidate, which stays in view close up
    max_stalled_travel_m: float = 7.0  # without getting closer, after which the candidate is unreachable
    turn_cost_m: float = 0.08  # stalled travel per turn, so that rotating in place also terminates
    goal_tolerance_m: float = 0.25  # at an approach pose
    waypoint_tolerance_m: float = 0.8  # at a point of the remembered route
    replan_interval_steps: int = 6  # between selections of the approach pose
    max_failed_poses: int = 4
    failed_pose_radius_m: float = 0.6  # approach poses this near a failed one are excluded
    max_inspection_steps: int = 3  # forward steps from the approach pose towards the candidate


class ApproachController:
    def __init__(
        self,
        candidate: TargetCandidate,
        planner: Planner,
        route: Sequence[Point],
        robot_position: Point,
        config: ApproachConfig = ApproachConfig(),
    ) -> None:
        self.candidate, self._planner, self._route, self._config = candidate, planner, list(route), config
        self._remembered_viewpoint = route[-1] if route else None  # from which an earlier session observed it
        self._goal: Point | None = None
        self._goal_age_steps = 0
        self._failed_positions: list[Point] = []
        self._min_distance_m = math.inf
        self._last_position = candidate.position
        # The path back to a candidate that was passed earlier may first lead away from it.
        self._backtrack_allowance_m = 0.0
        if candidate.instance_id is not None and candidate.last_viewpoint:
            self._backtrack_allowance_m = estimate_path_length_m(planner, robot_position, candidate.last_viewpoint)
        self._has_arrived = False
        self._remaining_inspection_steps = config.max_inspection_steps
        self._remaining_scan = list(SCAN_ACTIONS)

    def compute_action(self, view: Observation, is_confirmed: bool) -> Action | None:
        """Return the next action, which is STOP next to the candidate, or None if it is unreachable or not detected.

        Unless `is_confirmed`, the robot moves closer and scans before it stops.
        """
        config, candidate = self._config, self.candidate
        nearest_point = candidate.find_nearest_point(view.position)
        distance_m = math.dist(nearest_point, view.position)
        # An instance's bounding box is only its latest estimate, so its weight bounds the number of averaged views.
        averaged_count = min(len(candidate.labels), candidate.estimate.total_weight)
        is_in_range = distance_m <= config.stop_distance_m - config.position_error_m / math.sqrt(1 + averaged_count)
        if not self._has_arrived:
            self._update_progress(view.position, distance_m)
            if candidate.stalled_travel_m > config.max_stalled_travel_m + self._backtrack_allowance_m:
                return None
            if not (is_in_range and self._is_valid_approach(view.position)):
                action = self._follow_route(view) or self._drive_to_approach_pose(view)
                if action is not Action.STOP:
                    return action
            self._has_arrived = True
        has_line_of_sight = self._has_line_of_sight(view, nearest_point)
        if is_confirmed and has_line_of_sight and is_in_range:
            return Action.STOP
        if self._remaining_inspection_steps and has_line_of_sight and distance_m > config.inspection_distance_m:
            action = _turn_towards(view, nearest_point) or Action.FORWARD
            self._remaining_inspection_steps -= action is Action.FORWARD
            return action
        if not (is_confirmed and has_line_of_sight) and self._remaining_scan:
            is_scan_start = len(self._remaining_scan) == len(SCAN_ACTIONS)
            return (is_scan_start and _turn_towards(view, candidate.position)) or self._remaining_scan.pop()
        tolerance_m = config.tolerance_per_failure_m * len(self._failed_positions) * (candidate.instance_id is not None)
        if has_line_of_sight and distance_m <= config.stop_distance_m + tolerance_m:
            return Action.STOP
        return None if candidate.miss_viewpoints else self._retry_approach(view)

    def _retry_approach(self, view: Observation) -> Action | None:
        """Give up the current approach pose, where an unmapped obstacle blocks the view or the path."""
        self._failed_positions.append(view.position)
        self._goal, self._has_arrived = None, False
        self._remaining_inspection_steps, self._remaining_scan = self._config.max_inspection_steps, list(SCAN_ACTIONS)
        return Action.LEFT if len(self._failed_positions) < self._config.max_failed_poses else None

    def _has_line_of_sight(self, view: Observation, nearest_point: Point) -> bool:
        """Return whether the candidate was detected from the robot's side of any wall."""
        config, candidate, occupancy = self._config, self.candidate, self._planner.map
        if candidate.last_viewpoint is None:
            return False
        viewpoint_distance_m = math.dist(candidate.last_viewpoint, view.position)
        bottom_z = candidate.position[2] - candidate.estimate.box.size[2] / 2
        if is_wall_like(candidate, occupancy.floor_z) and bottom_z < view.world_from_camera[2, 3]:
            # The map cannot distinguish it from an adjacent wall, so only a detection from here rules that out.
            return viewpoint_distance_m < config.max_wall_like_viewpoint_distance_m
        if viewpoint_distance_m < config.max_viewpoint_distance_m:
            return True
        possible_walls = occupancy.walls | ~occupancy.explored
        return (
            candidate.instance_id is not None
            and not occupancy.is_line_blocked(possible_walls, [view.position], nearest_point, GOAL_WALL_MARGIN_M)[0]
        )

    def _is_valid_approach(self, position: Point) -> bool:
        if not self._is_untried(position):
            return False
        return bool(has_clear_approach(self._planner.map, self.candidate, np.array([position[:2]]))[0])

    def _is_untried(self, position: Point) -> bool:
        return all(math.dist(position, failed) > self._config.failed_pose_radius_m for failed in self._failed_positions)

    def _update_progress(self, robot_position: Point, distance_m: float) -> None:
        candidate = self.candidate
        if distance_m < self._min_distance_m or (self._route and not candidate.last_viewpoint):
            self._min_distance_m, candidate.stalled_travel_m = distance_m, 0.0
        else:
            candidate.stalled_travel_m += max(math.dist(robot_position, self._last_position), self._config.turn_cost_m)
        self._last_position = robot_position

    def _follow_route(self, view: Observation) -> Action | None:
        """Drive towards the first route point beyond the explored map, which shortcuts the route's corners."""
        occupancy = self._planner.map
        if self.candidate.last_viewpoint or not self._route:
            return None
        occupancy.grow_to_include(np.array(self._route)[:, :2])
        last_explored_index = occupancy.explored[occupancy.world_to_cells(self._route)].nonzero()[0].max(initial=-1)
        del self._route[: last_explored_index + 1]
        while self._route:
            action = self._planner.compute_action(view, self._route[0], self._config.waypoint_tolerance_m)
            if action and action is not Action.STOP:
                return action
            del self._route[0]
        return None

    def _drive_to_approach_pose(self, view: Observation) -> Action | None:
        self._goal_age_steps += 1
        while len(self._failed_positions) < self._config.max_failed_poses:
            if self._goal is None or self._goal_age_steps > self._config.replan_interval_steps:
                self._goal, self._goal_age_steps = self._select_approach_pose(view.position), 0
            if self._goal is None:
                break
            action = self._planner.compute_action(view, self._goal, self._config.goal_tolerance_m)
            if action and (action is not Action.STOP or self._is_valid_approach(view.position)):
                return action
            self._failed_positions.append(self._goal)
            self._goal = None
        return None

    def _select_approach_pose(self, robot_position: Point) -> Point | None:
        """Return the untried pose with the lowest path cost or, if none has a path, the nearest to the viewpoint."""
        candidate = self.candidate
        viewpoint = candidate.last_viewpoint or self._remembered_viewpoint or robot_position
        should_back_off = (
            self._failed_positions and candidate.stored_log_odds is not None and not candidate.last_viewpoint
        )
        standoffs_m = self._config.viewing_standoffs_m if should_back_off else DEFAULT_STANDOFFS_M
        [poses] = sample_approach_poses(self._planner, robot_position, [candidate], standoffs_m)
        untried = [pose for pose in poses if self._is_untried(pose.position)]
        if not untried:
            return None
        return min(untried, key=lambda pose: (pose.cost_m, math.dist(pose.position, viewpoint))).position


def estimate_path_length_m(planner: Planner, start: Point, goal: Point) -> float:
    """Return the path cost over explored free space, or a multiple of the straight-line distance if there is none."""
    [cost_m] = planner.compute_path_costs(start, [goal])
    return cost_m if math.isfinite(cost_m) else UNMAPPED_DETOUR_FACTOR * math.dist(start, goal)


def _turn_towards(view: Observation, point: Point) -> Action | None:
    """Return the turn towards `point`, or None if no turn would reduce the yaw error."""
    yaw_error = compute_yaw_difference(view.yaw_deg, compute_bearing(view.position, point))
    return None if abs(yaw_error) <= TURN_DEG / 2 + 1 else Action.LEFT if yaw_error > 0 else Action.RIGHT
