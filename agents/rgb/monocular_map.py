"""An occupancy map from floor segmentations, by inverse perspective mapping (IPM).

Along each bearing, the free floor ends at the base of an obstacle, which makes a segmentation a planar range scan.
"""

import math
from dataclasses import dataclass

import numpy as np

from scenemem.agents.body import Floats, Observation
from scenemem.agents.nav.occupancy import RESOLUTION_M, OccupancyMap, OccupancyMapConfig
from scenemem.agents.rgb.floor_segmenter import DOOR, FREE_FLOOR, WALL, FloorSegmentation
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.raster import CellIndices


@dataclass(frozen=True)
class FloorScanConfig:
    """The inverse sensor model."""

    max_range_m: float = 4.0
    bearing_step_deg: float = 1.0
    range_step_m: float = 0.05
    obstacle_depth_m: float = 0.16  # occupied, behind the end of the free floor
    # IPM's range error grows with the square of the range. Evidence is weighted by the inverse of its variance.
    half_weight_range_m: float = 2.0
    blind_zone_weight: float = 0.03  # below the image, the floor is only inferred from the floor beyond it
    # A cell with less evidence, such as one view from 2.7 m, stays unexplored. As an obstacle it could hide a frontier.
    min_obstacle_log_odds: float = 0.25
    max_range_jump_m: float = 0.25  # a ray that differs more from both neighbours grazes an edge, and is no hit
    max_log_odds: float = 2.0  # in both directions, so that the map follows changes


class MonocularMap(OccupancyMap):
    """Sums each cell's evidence as log-odds, so that a near view corrects a distant one."""

    def __init__(
        self, config: OccupancyMapConfig = OccupancyMapConfig(), scan_config: FloorScanConfig = FloorScanConfig()
    ) -> None:
        super().__init__(config)
        self._scan_config = scan_config

    @property
    def door_probabilities(self) -> Floats:
        """Each cell's highest probability of being a door threshold, over the views in which it was free."""
        return self.get_layer("door_probability")

    def integrate_segmentation(self, view: Observation, segmentation: FloorSegmentation) -> None:
        config, origin = self._scan_config, view.world_from_camera[:2, 3]
        self.floor_z, corners = view.position[2], origin + np.outer((-1, 1), (config.max_range_m,) * 2)
        self.grow_to_include(corners)
        window = self._get_window(self.world_to_cells(corners), 0)
        x, y = np.mgrid[window].reshape(2, -1)
        dx, dy = (self.cells_to_world((x, y)) - origin).T
        ranges, half_fov_deg = np.hypot(dx, dy), view.camera.hfov_deg / 2
        bearings_deg = (np.degrees(np.arctan2(dy, dx)) - view.yaw_deg + 180) % 360 - 180
        bearings_deg[ranges < RESOLUTION_M] = 0  # the robot's own cell
        in_view = (ranges < config.max_range_m) & (np.abs(bearings_deg) < half_fov_deg)
        x, y, ranges = x[in_view], y[in_view], ranges[in_view]

        ray_count = round(2 * half_fov_deg / config.bearing_step_deg)
        ray_bearings_deg = ((np.arange(ray_count) + 0.5) / ray_count * 2 - 1) * half_fov_deg
        ray_indices = ((bearings_deg[in_view] / half_fov_deg + 1) / 2 * ray_count).astype(int)
        starts_m, ends_m = self._scan_floor(view, segmentation, ray_bearings_deg)
        is_continuous = np.isclose(ends_m[1:], ends_m[:-1], rtol=0, atol=config.max_range_jump_m)
        is_hit = np.r_[False, is_continuous] | np.r_[is_continuous, False]
        starts_m, ends_m, is_hit = starts_m[ray_indices], ends_m[ray_indices], is_hit[ray_indices]

        points = np.column_stack([self.cells_to_world((x, y)), np.full(len(x), self.floor_z)])
        is_in_blind_zone = ranges < starts_m
        is_in_scan = is_in_blind_zone | view.is_in_image(points)
        is_free = (is_in_scan & (ranges < ends_m)) | (ranges < RESOLUTION_M)
        is_occupied = is_hit & (ranges >= ends_m) & (ranges < ends_m + config.obstacle_depth_m)
        weights = np.where(
            is_in_blind_zone, config.blind_zone_weight, 1 / (1 + (ranges / config.half_weight_range_m) ** 4)
        )

        wall_probabilities, door_probabilities = (
            np.nan_to_num(segmentation.sample(channel, view.project_points(points))) for channel in (WALL, DOOR)
        )
        log_odds, wall_votes = self.get_layer("log_odds"), self.get_layer("wall_votes")
        evidence = np.where(is_free, -weights, is_occupied * weights)
        log_odds[x, y] = (log_odds[x, y] + evidence).clip(-config.max_log_odds, config.max_log_odds)
        wall_votes[x, y] += is_occupied * weights * (wall_probabilities - 0.5)
        self.door_probabilities[x, y] = np.maximum(self.door_probabilities[x, y], is_free * door_probabilities)

        self._classify_cells((x[is_free | is_occupied], y[is_free | is_occupied]))

    def integrate_motion(self, start: Point, end: Point) -> None:
        """Mark the robot's footprint along a straight move as free, so that no false obstacle cuts off its way back."""
        points = np.linspace(start[:2], end[:2], math.ceil(2 * math.dist(start, end) / RESOLUTION_M) + 1)
        self.grow_to_include(points)
        collision_kernel, _ = self._inflation_kernels[0]
        x, y = (axis.ravel() for axis in self._dilate_cells(self.world_to_cells(points), collision_kernel))
        self.get_layer("log_odds")[x, y] = -self._scan_config.max_log_odds
        self._classify_cells((x, y))

    def _classify_cells(self, cells: CellIndices) -> None:
        """Update the masks and the costmap at `cells` from their evidence."""
        x, y = cells
        log_odds, wall_votes = self.get_layer("log_odds"), self.get_layer("wall_votes")
        is_obstacle = log_odds[x, y] > self._scan_config.min_obstacle_log_odds
        is_cleared = self.occupied[x, y] & ~is_obstacle
        self._unmark_obstacles((x[is_cleared], y[is_cleared]))
        self._mark_obstacles((x[is_obstacle], y[is_obstacle]))
        self.explored[x, y] = is_obstacle | (log_odds[x, y] < 0)
        self.walls[x, y] = is_obstacle & (wall_votes[x, y] > 0)

    def _scan_floor(
        self, view: Observation, segmentation: FloorSegmentation, bearings_deg: Floats
    ) -> tuple[Floats, Floats]:
        """Return the ranges at which each ray enters the image, and at which its free floor ends.

        The end is infinite if no obstacle is within range. It is NaN if the ray starts on an obstacle, whose base is
        then below the image, at an unknown range.
        """
        config, angles = self._scan_config, np.radians(view.yaw_deg + bearings_deg)
        ranges = np.arange(0, config.max_range_m, config.range_step_m)
        offsets = np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], axis=-1)[:, None] * ranges[:, None]
        points = offsets + np.append(view.world_from_camera[:2, 3], view.position[2])
        probabilities = segmentation.sample(FREE_FLOOR, view.project_points(points))
        is_blocked = probabilities < 0.5
        start_indices, end_indices = np.isfinite(probabilities).argmax(axis=1), is_blocked.argmax(axis=1)
        ends_m = np.where(is_blocked.any(axis=1), ranges[end_indices] - config.range_step_m / 2, np.inf)
        has_floor = probabilities[np.arange(len(angles)), start_indices] >= 0.5
        return ranges[start_indices], np.where(has_floor, ends_m, np.nan)
