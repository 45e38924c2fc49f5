"""The explorer's local navigation for a robot with no depth camera."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from scenemem.agents.body import STEP_M, Action, Body, Observation, compute_yaw_difference
from scenemem.agents.explorer.walker import MapWalker, MapWalkerConfig, ObservationCallback
from scenemem.agents.nav.planner import Planner, PlannerConfig
from scenemem.agents.rgb.floor_segmenter import FloorSegmenter
from scenemem.agents.rgb.monocular_map import FloorScanConfig, MonocularMap
from scenemem.memory.geometry.points import Point


@dataclass(frozen=True)
class RgbWalkerConfig(MapWalkerConfig):
    min_frontier_cells: int = 2  # this map does not extend behind furniture, so a narrow gap may be the only frontier
    # The camera cannot range an obstacle from nearby, so a shortcut through unexplored cells often ends in a collision.
    planner: PlannerConfig = PlannerConfig(unknown_cost_factor=8.0)
    # A view is segmented unless an earlier one is within both limits.
    keyframe_distance_m: float = 0.7
    keyframe_fov_fraction: float = 0.4  # rotation, as a fraction of the horizontal field of view
    scan: FloorScanConfig = FloorScanConfig()


class RgbWalker(MapWalker):
    """A `MapWalker` that maps one floor from the colour images."""

    def __init__(self, body: Body, segmenter: FloorSegmenter, config: RgbWalkerConfig = RgbWalkerConfig()) -> None:
        self._segmenter, self._rgb_config = segmenter, config
        self._is_looking_around = False
        super().__init__(body, config)

    def add_past_views(self, views: Iterable[Observation]) -> None:
        for view in filter(self._is_keyframe, views):
            self._add_keyframe(view)

    def _create_planner(self) -> Planner:
        self._map = MonocularMap(self._rgb_config.occupancy, self._rgb_config.scan)
        self._keyframe_poses: list[tuple[Point, float]] = []  # positions and yaws
        self.occupancy_maps.append(self._map)
        return Planner(self._map, self._rgb_config.planner)

    def _observe_and_update_map(self) -> Observation:
        view = self._body.observe()
        if not self._is_looking_around and self._is_keyframe(view):
            self._add_keyframe(view)
        return view

    def _execute_action(self, action: Action, watch: ObservationCallback, max_distance_m: float = math.inf) -> None:
        start = self._view.position
        super()._execute_action(action, watch, max_distance_m)
        end = self._view.position
        # After a longer move, the robot's own navigation stack may have taken any path.
        self._map.integrate_motion(start if math.dist(start, end) < 2 * STEP_M else end, end)

    def _is_keyframe(self, view: Observation) -> bool:
        max_rotation_deg = self._rgb_config.keyframe_fov_fraction * view.camera.hfov_deg
        return not any(
            math.dist(position, view.position) < self._rgb_config.keyframe_distance_m
            and abs(compute_yaw_difference(yaw_deg, view.yaw_deg)) < max_rotation_deg
            for position, yaw_deg in self._keyframe_poses
        )

    def _add_keyframe(self, view: Observation) -> None:
        self._keyframe_poses.append((view.position, view.yaw_deg))
        self._map.integrate_segmentation(view, self._segmenter.segment_view(view))

    def look_around(self, watch: ObservationCallback) -> list[Observation]:
        """Map only the four views that are returned, which the survey segments too."""
        self._is_looking_around = True
        try:
            views = super().look_around(watch)
        finally:
            self._is_looking_around = False
        for view in views:
            self._add_keyframe(view)
        return views
