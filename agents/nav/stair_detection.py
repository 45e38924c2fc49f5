"""Finds flights of stairs in depth images: upward ones in an elevation map, and downward ones as drops in the floor."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from scenemem.agents.body import Floats, Observation
from scenemem.agents.nav.occupancy import RESOLUTION_M, WALL_HEIGHT_RANGE_M
from scenemem.agents.nav.planner import Planner
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.raster import EIGHT_CONNECTED

_OBSERVED_ELEVATION_M = 1e-3  # the least that is stored, since 0 marks a cell as unobserved
_MAX_DEPTH_RANGE_FACTOR = 3  # a depth beyond this multiple of the camera's range is no measurement
_ENTRY_OFFSETS = np.mgrid[-3:4, -3:4].reshape(2, -1).T * RESOLUTION_M
_LINE_FRACTIONS = np.linspace(0, 1, 9)[:, None, None]


@dataclass(frozen=True)
class StairDetectorConfig:
    sample_rows: int = 48  # of the subsampled depth image
    floor_tolerance_m: float = 0.1

    # A ray is evidence of a drop if it ends this far below the floor. The second term allows for pitch error and ramps.
    min_drop_m: float = 0.25
    min_drop_per_metre: float = 0.05  # of range
    max_drop_distance_m: float = 0.55  # from the entry

    # An upward flight is an inclined plane that starts at the floor.
    max_riser_m: float = 0.27
    max_tread_elevation_m: float = 1.3  # of the cells to which the plane is fitted
    min_tread_cells: int = 8
    min_rise_m: float = 0.12  # over those cells: through a door, only two treads may be visible
    max_unobserved_rise_ratio: float = 1.7  # below those cells, over their rise: near treads are below the view
    slope_range: tuple[float, float] = (0.2, 1.0)  # a fit to two treads underestimates the slope
    max_residual_m: float = 0.08  # RMS. That of ideal steps is 0.29 times the riser
    min_width_m: float = 0.3  # observed, without the cells next to a wall
    max_obstructed_fraction: float = 0.05  # of the observed cells along the flight's centre line
    entry_distance_m: float = 0.45  # before the foot of the flight


class FlightEntry(NamedTuple):
    position: Point  # on the floor, in front of the first step
    direction: Floats  # (2,), a unit vector along the flight
    vertical_sign: int  # 1 if the flight leads up, and -1 if down


class _FlightHypothesis(NamedTuple):
    entry_points: Floats  # (N, 2). The entry is the reachable one that is nearest to `preferred_entry`
    preferred_entry: Floats
    direction: Floats
    vertical_sign: int


class StairDetector:
    """Detects the flights of one floor, and marks each drop as a hazard in its costmap.

    A level camera may never see the treads of a downward flight, so any drop that the robot can reach is reported.
    """

    def __init__(self, planner: Planner, config: StairDetectorConfig = StairDetectorConfig()) -> None:
        self._planner, self._map, self._config = planner, planner.map, config
        self._has_drops = False

    def update(self, view: Observation) -> None:
        """Integrate a depth image that the planner's map has already integrated."""
        config, camera_position = self._config, view.world_from_camera[:3, 3]
        camera_height_m = camera_position[2] - view.position[2]
        offsets = view.back_project_offsets(config.sample_rows).reshape(-1, 3)
        ranges, heights = np.hypot(offsets[:, 0], offsets[:, 1]), offsets[:, 2] + camera_height_m
        is_hit = (ranges > 0) & (ranges < view.camera.range_m)
        is_hit &= (heights > -config.floor_tolerance_m) & (heights < WALL_HEIGHT_RANGE_M[1])
        elevations = self._map.get_layer("elevation")
        cells = self._map.world_to_cells(offsets[is_hit] + camera_position)
        np.maximum.at(elevations, cells, np.maximum(heights[is_hit], _OBSERVED_ELEVATION_M))

        is_drop = heights < -config.min_drop_m - config.min_drop_per_metre * ranges
        is_drop &= ranges < _MAX_DEPTH_RANGE_FACTOR * view.camera.range_m
        if is_drop.any():
            # A ray may continue underneath the floor, so only the point at which it crosses that plane is in the hole.
            crossings = offsets[is_drop, :2] * camera_height_m / -offsets[is_drop, 2:]
            directions = offsets[is_drop, :2] / ranges[is_drop, None]
            is_in_range = np.hypot(*crossings.T) < view.camera.range_m
            cells = self._map.world_to_cells(crossings[is_in_range] + camera_position[:2])
            np.add.at(self._map.get_layer("drop_directions", 2), cells, directions[is_in_range])
            self._has_drops = True
        if self._has_drops:  # a reflection in a glossy floor is a drop until that floor is measured
            self._map.set_hazards("drops", self._map.get_layer("drop_directions", 2).any(axis=2) & (elevations == 0))

    def detect_flights(self, robot_position: Point) -> list[FlightEntry]:
        """Return the flights whose entry has a path from `robot_position` through explored space."""
        entries = []
        for points, preferred_entry, direction, vertical_sign in (
            *self._detect_upward_flights(),
            *self._detect_drops(),
        ):
            points = points[self._map.is_traversable(points)]
            points = points[np.isfinite(self._planner.compute_path_costs(robot_position, points))]
            if len(points):
                x, y = points[np.hypot(*(points - preferred_entry).T).argmin()].tolist()
                entries.append(FlightEntry((x, y, self._map.floor_z), direction, vertical_sign))
        return entries

    def _detect_upward_flights(self) -> Iterator[_FlightHypothesis]:
        config, elevations = self._config, self._map.get_layer("elevation")
        is_observed = elevations > 0
        is_tread = (elevations > config.floor_tolerance_m) & (elevations < config.max_tread_elevation_m)
        is_tread &= ndimage.maximum_filter(elevations, 3) - elevations < config.max_riser_m
        is_tread &= (
            elevations - ndimage.minimum_filter(np.where(is_observed, elevations, np.inf), 3) < config.max_riser_m
        )
        # Image rows are farther apart than cells, so treads are joined across unobserved cells.
        regions = ndimage.binary_dilation(is_tread, EIGHT_CONNECTED, iterations=2, mask=~is_observed)
        x, y = is_tread.nonzero()
        labels, points, heights = (
            ndimage.label(regions, EIGHT_CONNECTED)[0][x, y],
            self._map.cells_to_world((x, y)),
            elevations[x, y],
        )
        for label in np.flatnonzero(np.bincount(labels) >= config.min_tread_cells):
            if flight := self._fit_flight(points[labels == label], heights[labels == label]):
                foot, direction = flight
                entry = foot - config.entry_distance_m * direction
                yield _FlightHypothesis(entry + _ENTRY_OFFSETS, entry, direction, 1)

    def _fit_flight(self, points: Floats, heights: Floats) -> tuple[Floats, Floats] | None:
        """Return the foot and the direction of the flight through (N, 2) cells, or None if they are no flight."""
        config, centre = self._config, points.mean(axis=0)
        if np.ptp(heights) < config.min_rise_m or heights.min() > config.max_unobserved_rise_ratio * np.ptp(heights):
            return None
        if np.diff(np.sort(heights)).max() > config.max_riser_m:  # two pieces of furniture, with no treads between
            return None
        offsets, mean_height = points - centre, heights.mean()
        gradient = np.linalg.lstsq(offsets, heights - mean_height, rcond=None)[0]
        slope = float(np.hypot(*gradient))
        if not config.slope_range[0] < slope < config.slope_range[1]:
            return None
        direction = gradient / slope
        lateral = np.array([-direction[1], direction[0]])
        if (
            np.std(heights - offsets @ gradient) > config.max_residual_m
            or np.ptp(offsets @ lateral) < config.min_width_m
        ):
            return None
        # Unlike a sofa, a flight has nothing far from its plane, from its foot to beyond the fitted cells.
        foot = centre - direction * mean_height / slope
        distances = np.arange(0, heights.max() / slope + config.entry_distance_m, RESOLUTION_M)[:, None]
        strip = foot + distances[..., None] * direction + np.outer((-RESOLUTION_M, 0, RESOLUTION_M), lateral)
        elevations = self._map.get_layer("elevation")[self._map.world_to_cells(strip)]
        residuals = elevations - slope * distances
        is_below = (residuals < -config.max_riser_m) & (elevations > 0) & (slope * distances < heights.max())
        obstructed_count = np.count_nonzero((residuals > config.max_riser_m) | is_below)
        return (
            None
            if obstructed_count > config.max_obstructed_fraction * np.count_nonzero(elevations)
            else (foot, direction)
        )

    def _detect_drops(self) -> Iterator[_FlightHypothesis]:
        """Yield each drop, with the mean direction of the rays that entered it.

        Even one cell counts: it may be all that is visible round a corner, and its hazard can hide the frontier there.
        """
        if not self._has_drops:
            return
        config, occupancy = self._config, self._map
        is_drop = occupancy.get_hazards("drops")
        labels, region_count = ndimage.label(occupancy.raster.dilate_mask(config.max_drop_distance_m, is_drop))
        for region in (labels == label for label in range(1, region_count + 1)):
            x, y = (region & is_drop).nonzero()
            direction = occupancy.get_layer("drop_directions", 2)[x, y].sum(axis=0)
            if not direction.any():
                continue
            drops = occupancy.cells_to_world((x, y))
            x, y = (region & occupancy.explored).nonzero()
            points = occupancy.cells_to_world((x, y))
            lines = points + _LINE_FRACTIONS * (drops[KDTree(drops).query(points)[1]] - points)
            is_open = ~occupancy.occupied[occupancy.world_to_cells(lines)].any(axis=0)  # no wall or railing between
            yield _FlightHypothesis(points[is_open], drops.mean(axis=0), direction / np.hypot(*direction), -1)
