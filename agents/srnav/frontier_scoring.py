"""DRPM's frontier selection (equation 9), and in-place turns towards the positions that the cues favour."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from scenemem.agents.body import TURN_DEG, Action, Observation, compute_bearing, compute_yaw_difference
from scenemem.agents.models import Matcher
from scenemem.agents.nav.frontier import select_nearest_frontier
from scenemem.agents.nav.occupancy import Frontier, OccupancyMap, VisibleCells
from scenemem.agents.srnav.ablations import MethodConfig
from scenemem.agents.srnav.context_objects import ContextObjectConfig, ContextObjectMap
from scenemem.agents.srnav.cues import CueConfig, CueScorer
from scenemem.agents.srnav.indefinite_article import add_article
from scenemem.agents.srnav.recorder import SearchRecorder
from scenemem.memory.events import Detection
from scenemem.memory.geometry.points import Point


@dataclass(frozen=True)
class FrontierScoringConfig:
    # Utility terms, in metres of travel.
    width_weight_m: float = 3.0  # for a frontier of at least `door_width_m`, and proportionally less for a shorter one
    similarity_weight_m: float = 2.0  # per standard deviation of target similarity
    similarity_weight_with_rooms_m: float = 1.2  # lower, since the room term carries part of the same information
    room_weight_m: float = 5.0  # per unit of log-probability that the frontier's room leads to the target
    context_weight_m: float = 6.0  # per unit of probability from context objects

    door_width_m: float = 1.0
    min_room_probability: float = 0.05  # that an unrelated room leads to the target's room
    replan_distance_m: float = 1.0  # views along the path may show that the frontier is in the wrong room
    min_goal_change_m: float = 2.0  # for a new frontier goal to be recorded as a decision

    min_turn_room_probability: float = 0.3  # for the robot to turn towards a distant frontier
    max_turn_range_fraction: float = 0.85  # of the camera range, for a point to be turned towards
    facing_fov_fraction: float = 0.3  # of the horizontal field of view, to each side, in which a point counts as faced

    cues: CueConfig = CueConfig()
    context_objects: ContextObjectConfig = ContextObjectConfig()


class FrontierScorer:
    def __init__(
        self,
        target: str,
        method: MethodConfig,
        recorder: SearchRecorder,
        matcher: Matcher,
        config: FrontierScoringConfig = FrontierScoringConfig(),
    ) -> None:
        self._target, self._method, self._recorder, self._config = target, method, recorder, config
        self._cues = CueScorer(target, method, recorder, matcher, config.cues)
        self._context_objects = ContextObjectMap(config.context_objects)
        self._recorded_goal: Point | None = None
        self._last_replan_position: Point | None = None
        self._inspection_points: list[Point] | None = []  # still to be faced. None when they must be recomputed

    def invalidate_cues(self) -> None:
        """Discard the cached cues. Call this after the DSRG has changed."""
        self._cues.invalidate_cache()

    def handle_floor_change(self) -> None:
        """Discard the context objects and the inspection points, whose 2D positions are on the previous floor."""
        self._context_objects, self._inspection_points = ContextObjectMap(self._config.context_objects), None

    def update(
        self, view: Observation, detections: Sequence[Detection], occupancy: OccupancyMap, visible: VisibleCells
    ) -> bool:
        """Update the value map and the context objects. Return whether the frontier should be selected again."""
        if self._method.value_map:
            self._cues.value_map.update(view, occupancy, visible)
        if not (self._method.object_cues or self._method.region_cues):
            return False
        self._context_objects.add_detections(detections, self._cues.get_object_cues())
        last_position = self._last_replan_position
        if last_position and math.dist(last_position, view.position) <= self._config.replan_distance_m:
            return False
        self._last_replan_position, self._inspection_points = view.position, None
        return True

    def compute_inspection_turn(
        self, view: Observation, occupancy: OccupancyMap, get_extra_points: Callable[[Point], list[Point]]
    ) -> Action | None:
        """Return a turn towards an unexplored point where the cues expect the target, or None if there is none.

        Turning adds nothing to the path length. `get_extra_points` maps the robot's position to more points to face.
        """
        if self._inspection_points is None:
            self._inspection_points = self._find_inspection_points(view, occupancy) + get_extra_points(view.position)
        yaw_errors = {
            point: compute_yaw_difference(view.yaw_deg, compute_bearing(view.position, point))
            for point in self._inspection_points
        }
        # The tolerance exceeds half a turn, so that a single turn cannot skip over a point.
        tolerance_deg = max(self._config.facing_fov_fraction * view.camera.hfov_deg, TURN_DEG / 2 + 1)
        self._inspection_points = [point for point, error in yaw_errors.items() if abs(error) > tolerance_deg]
        if not self._inspection_points:
            return None
        smallest_error = min((yaw_errors[point] for point in self._inspection_points), key=abs)
        return Action.LEFT if smallest_error > 0 else Action.RIGHT

    def select_frontier(
        self, occupancy: OccupancyMap, frontiers: Sequence[Frontier], distances: Sequence[float]
    ) -> int:
        """Return the index of the best frontier, given the path length to each in metres."""
        if self._cues.value_map:
            index, explanation = self._maximise_utility(occupancy, frontiers, distances)
        else:
            index, explanation = select_nearest_frontier(frontiers, distances), "the nearest"
        goal = frontiers[index].position
        if self._recorded_goal is None or math.dist(self._recorded_goal, goal) > self._config.min_goal_change_m:
            self._recorded_goal = goal
            reason = f"of {len(frontiers)} frontiers, {distances[index]:.1f} m away: {explanation}"
            self._recorder.record_decision("explore", reason, goal)
        return index

    def _find_inspection_points(self, view: Observation, occupancy: OccupancyMap) -> list[Point]:
        """Return the likely target positions and promising frontiers that are in range and in line of sight."""
        points = self._context_objects.find_likely_positions(occupancy)
        if self._cues.room_names and self._cues.value_map and (frontiers := occupancy.detect_frontiers()):
            positions = [frontier.position for frontier in frontiers]
            probabilities = self._cues.compute_room_probabilities(occupancy, positions).sum(axis=1)
            points += [
                position
                for position, probability in zip(positions, probabilities, strict=True)
                if probability > self._config.min_turn_room_probability
            ]
        max_distance_m = self._config.max_turn_range_fraction * view.camera.range_m
        in_range = [point for point in points if math.dist(point, view.position) < max_distance_m]
        blocked_mask = occupancy.is_line_blocked(occupancy.walls, np.reshape(in_range, (-1, 3)), view.position)
        return [point for point, is_blocked in zip(in_range, blocked_mask, strict=True) if not is_blocked]

    def _maximise_utility(
        self, occupancy: OccupancyMap, frontiers: Sequence[Frontier], distances: Sequence[float]
    ) -> tuple[int, str]:
        """Return the index of the frontier with the highest utility minus path length, and an explanation."""
        config, room_names = self._config, self._cues.room_names
        positions = [frontier.position for frontier in frontiers]
        width_fractions = np.minimum([frontier.length_m / config.door_width_m for frontier in frontiers], 1)
        similarities = self._cues.compute_target_similarity(occupancy, positions)
        context_scores = self._context_objects.compute_probabilities(occupancy, positions)
        utilities = config.width_weight_m * width_fractions + config.context_weight_m * context_scores - distances
        similarity_weight_m = config.similarity_weight_with_rooms_m if room_names else config.similarity_weight_m
        utilities += similarity_weight_m * similarities
        if room_names:
            room_probabilities = self._cues.compute_room_probabilities(occupancy, positions)
            target_probabilities = (config.min_room_probability + room_probabilities.sum(axis=1)) * width_fractions
            utilities += config.room_weight_m * np.log(target_probabilities)
        index = int(utilities.argmax())
        explanation = f"value {similarities[index]:+.1f}"
        if room_names:
            path = self._cues.get_relation_path(room_names[room_probabilities[index].argmax()])
            explanation += f", {room_probabilities[index].sum():.0%} by the cue {' > '.join(path)}"
        if context_scores[index]:
            explanation += f", near the usual company of {add_article(self._target)}"
        return index, explanation
