"""A growing 2D occupancy grid and inflated costmap of one floor, built from depth images."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from scenemem.agents.body import ROBOT_RADIUS_M, Floats, Observation, compute_pixel_rays
from scenemem.memory.geometry.arrays import Mask
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.raster import EIGHT_CONNECTED, CellIndices, Raster
from scenemem.memory.geometry.visibility import DepthTolerance, sample_surrounding_depths

RESOLUTION_M = 0.1
WALL_HEIGHT_RANGE_M = (1.3, 1.9)  # points this high above the floor occlude the view; door lintels are higher
MIN_FRONTIER_CELLS = 5
NEAR_OBSTACLE_COST = 5.0  # of a cell in which the robot may collide
# (metres beyond the robot's radius, cost) around an obstacle: certain collision, possible collision, and clearance.
INFLATION_COSTS = ((-0.03, math.inf), (0.05, NEAR_OBSTACLE_COST), (0.14, 1.3))
MARGIN_CELLS = 5  # minimum between any mapped point and the map's border
GROWTH_CELLS = 10  # extra padding when the map grows, so that it is reallocated less often

_INTERPOLATION_WEIGHTS = np.linspace(0, 1, 5)[1:-1, None, None]


@dataclass(frozen=True)
class OccupancyMapConfig:
    robot_radius_m: float = ROBOT_RADIUS_M
    min_obstacle_height_m: float = 0.12  # above the floor
    max_obstacle_height_m: float = 1.0  # the robot's height
    subsampled_side_px: int = 80  # larger depth images are subsampled to about this many rows and columns
    max_wall_gap_m: float = 0.45  # wall points this close, from adjacent image columns, are joined
    max_clearing_range_m: float = 3.0
    clearing_miss_count: int = 2  # views that measure free space at an obstacle, with no hit between, to clear it
    clearing_tolerance: DepthTolerance = DepthTolerance(0.1, 0.03)


class VisibleCells(NamedTuple):
    """The cells inside one view's frustum. The indices are valid until the map next grows."""

    cells: CellIndices
    off_axis_fraction: Floats  # per cell, the angle from the optical axis: 0 on it, 1 at the edge of the field of view


class Frontier(NamedTuple):
    position: Point  # of the frontier cell nearest to the centroid
    length_m: float
    is_stairs: bool = False  # a flight that the robot has not taken


def _compute_disc_offsets(radius_m: float) -> NDArray[np.intp]:
    """Return the (N, 2) offsets of the cells whose centres are within `radius_m` of a cell's, including its own."""
    radius = max(radius_m, 0) / RESOLUTION_M
    offsets = np.mgrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1].reshape(2, -1).T
    return np.asarray(offsets[np.hypot(*offsets.T) <= radius])


class OccupancyMap:
    """The layers are arrays indexed [x, y]. They are reallocated when the map grows, so do not keep references."""

    def __init__(self, config: OccupancyMapConfig = OccupancyMapConfig()) -> None:
        self._config, self.robot_radius_m = config, config.robot_radius_m
        self.raster = Raster(RESOLUTION_M, (0, 0), np.zeros(2), np.zeros(2, np.intp))
        self.floor_z = 0.0
        self.explored = np.zeros((0, 0), bool)
        self.occupied = np.zeros((0, 0), bool)
        self.walls = np.zeros((0, 0), bool)
        self.cost = np.ones((0, 0))  # traversal cost per metre
        self._layers: dict[str, Floats] = {}
        self._hazards: dict[str, Mask] = {}  # by source
        self._inflation_kernels = [
            (_compute_disc_offsets(config.robot_radius_m + margin_m), cost) for margin_m, cost in INFLATION_COSTS
        ]

    def get_layer(self, name: str, *channel_shape: int) -> Floats:
        """Return a caller-defined (X, Y, *channel_shape) layer, which is initially 0 and grows with the map."""
        if name not in self._layers:
            self._layers[name] = np.zeros(self.explored.shape + channel_shape)
        return self._layers[name]

    def get_hazards(self, source: str) -> Mask:
        """Return the mask that `set_hazards` last set for `source`."""
        return self._hazards.get(source, np.zeros_like(self.occupied))

    def set_hazards(self, source: str, mask: Mask) -> None:
        """Replace the cells that `source` keeps the robot away from, such as a drop. They do not occlude the view."""
        x, y = (mask != self.get_hazards(source)).nonzero()
        self._hazards[source] = mask
        self._recompute_costs((x, y))

    def world_to_cells(self, points: Any) -> CellIndices:
        """Return the cells of (..., 2 or 3) world points. A point outside the map gets the nearest cell."""
        return self.raster.world_to_cells(points)

    def cells_to_world(self, cells: CellIndices) -> Floats:
        return self.raster.cells_to_world(cells)

    def grow_to_include(self, points: Floats) -> None:
        """Pad the map until it contains the (N, 2) world points."""
        lower = np.floor(points.min(axis=0) / RESOLUTION_M).astype(int) - MARGIN_CELLS
        upper = np.floor(points.max(axis=0) / RESOLUTION_M).astype(int) + MARGIN_CELLS + 1
        if not self.explored.size:
            self.raster = replace(self.raster, first_cell=lower)
        deficits = np.array([self.raster.first_cell - lower, upper - self.raster.first_cell - self.explored.shape]).T
        if (deficits > 0).any():
            padding = np.where(deficits > 0, deficits + GROWTH_CELLS, 0)
            self.raster = self.raster.pad(padding)
            self.explored, self.occupied, self.walls = (
                np.pad(mask, padding) for mask in (self.explored, self.occupied, self.walls)
            )
            self.cost = np.pad(self.cost, padding, constant_values=1)
            self._hazards = {source: np.pad(mask, padding) for source, mask in self._hazards.items()}
            self._layers = {
                name: np.pad(layer, [*padding, (0, 0)][: layer.ndim]) for name, layer in self._layers.items()
            }

    def update(self, view: Observation) -> VisibleCells:
        """Integrate a depth image, and return the cells that it covers.

        Each image column is explored up to its farthest point. That includes the floor behind low furniture, since an
        object there would be visible above it.
        """
        if view.depth is None:
            raise ValueError("view.depth is None, but an occupancy map needs a depth image")
        config = self._config
        row_stride, column_stride = (max(1, side // config.subsampled_side_px) for side in view.depth.shape)
        subsample = np.s_[row_stride // 2 :: row_stride, column_stride // 2 :: column_stride]
        depth, camera_position = view.depth[subsample], view.world_from_camera[:3, 3]
        rays = compute_pixel_rays(view.camera, *view.depth.shape)[subsample] @ view.world_from_camera[:3, :3].T
        depth = np.where(depth > 0, np.minimum(depth, view.camera.range_m), 0)
        offsets = rays * depth[..., None]
        points_xy = offsets[..., :2] + camera_position[:2]
        heights = offsets[..., 2] + (camera_position[2] - view.position[2])
        is_hit = (depth > 0) & (depth < view.camera.range_m)

        ranges = np.hypot(offsets[..., 0], offsets[..., 1])
        # A ray that passes over a wardrobe or a stairwell's partition shows nothing of the space behind it.
        farthest_rows = np.where(heights < WALL_HEIGHT_RANGE_M[1], ranges, -1).argmax(axis=0)
        farthest = farthest_rows, np.arange(depth.shape[1])  # indexes one pixel per column
        view_polygon = np.vstack([points_xy[farthest], camera_position[:2]])
        self.floor_z = view.position[2]
        self.grow_to_include(view_polygon)
        self._clear_obstacles(view)

        # At a grazing angle a wall's points are more than a cell apart, so interpolate between adjacent columns.
        endpoints = view_polygon[:-1]
        is_joined = is_hit[farthest][1:] & is_hit[farthest][:-1]
        is_joined &= np.hypot(*np.diff(endpoints, axis=0).T) < config.max_wall_gap_m
        is_joined &= np.minimum(heights[farthest][1:], heights[farthest][:-1]) > config.min_obstacle_height_m
        is_wall = is_hit & (heights > WALL_HEIGHT_RANGE_M[0]) & (heights < WALL_HEIGHT_RANGE_M[1])
        is_obstacle = is_hit & (heights > config.min_obstacle_height_m) & (heights < config.max_obstacle_height_m)
        ends_at_wall = (is_wall & (ranges > ranges[farthest] - RESOLUTION_M)).any(axis=0)
        is_joined &= ends_at_wall[1:] & ends_at_wall[:-1]
        interpolated = (
            endpoints[:-1][is_joined] * _INTERPOLATION_WEIGHTS + endpoints[1:][is_joined] * (1 - _INTERPOLATION_WEIGHTS)
        ).reshape(-1, 2)
        self.walls[self.world_to_cells(np.vstack([points_xy[is_wall], interpolated]))] = True
        obstacle_points = np.vstack([points_xy[is_obstacle], endpoints[ends_at_wall], interpolated])
        self._mark_obstacles(self.world_to_cells(obstacle_points))
        # No ray of its column passes an endpoint, so the wall is also there at the camera's height.
        wall_points = np.vstack([endpoints[ends_at_wall], interpolated])
        wall_points = np.column_stack([wall_points, np.full(len(wall_points), camera_position[2])])
        hit_points = offsets[is_wall | is_obstacle] + camera_position
        self._store_surface_points(np.vstack([wall_points, hit_points]), camera_position[2])
        column_ranges = np.minimum(ranges[farthest], view.camera.range_m)
        return self._mark_explored(view, view_polygon, rays[len(rays) // 2], column_ranges)

    def _mark_obstacles(self, cells: CellIndices) -> None:
        """Mark the cells as occupied, and inflate the costmap around the new ones."""
        is_new = ~self.occupied[cells]
        if is_new.any():
            x, y = np.divmod(
                np.unique(cells[0][is_new] * self.explored.shape[1] + cells[1][is_new]), self.explored.shape[1]
            )
            self.occupied[x, y] = self.explored[x, y] = True
            self._inflate_costs((x, y))

    def _inflate_costs(self, cells: CellIndices) -> None:
        for kernel, cost in self._inflation_kernels:
            inflated = self._dilate_cells(cells, kernel)
            self.cost[inflated] = np.maximum(self.cost[inflated], cost)

    def _dilate_cells(self, cells: CellIndices, kernel: NDArray[np.intp]) -> CellIndices:
        """Return the (N, K) cells at the (K, 2) offsets from each of N cells, clipped to the map."""
        x, y = cells[0][:, None] + kernel[:, 0], cells[1][:, None] + kernel[:, 1]
        return x.clip(0, self.cost.shape[0] - 1), y.clip(0, self.cost.shape[1] - 1)

    def _get_window(self, cells: CellIndices, margin_cells: int) -> tuple[slice, slice]:
        """Return the bounding box of the cells, with a margin."""
        x, y = (slice(max(int(axis.min()) - margin_cells, 0), int(axis.max()) + margin_cells + 1) for axis in cells)
        return x, y

    def _store_surface_points(self, points: Floats, camera_z: float) -> None:
        """Keep one of the (N, 3) obstacle points per cell: the nearest to `camera_z`, which stays in view longest."""
        points = points[np.argsort(-np.abs(points[:, 2] - camera_z))]  # the last assignment to a cell takes effect
        cells = self.world_to_cells(points)
        self.get_layer("surface_points", 3)[cells] = points
        self.get_layer("remaining_misses")[cells] = self._config.clearing_miss_count

    def _clear_obstacles(self, view: Observation) -> None:
        """Count a miss for each cell whose surface point `view` measures as free space, and clear those with enough."""
        assert view.depth is not None
        config, intrinsics = self._config, view.camera.get_intrinsics(view.depth.shape)
        # Where adjacent rays are more than a cell apart, they can pass on both sides of an obstacle.
        range_m = min(config.max_clearing_range_m, RESOLUTION_M * min(intrinsics.fx, intrinsics.fy))
        remaining_misses = self.get_layer("remaining_misses")
        window = self._get_window(self.world_to_cells([view.position]), int(range_m / RESOLUTION_M))
        x, y = remaining_misses[window].nonzero()
        x, y = x + window[0].start, y + window[1].start
        points = view.to_camera_frame(self.get_layer("surface_points", 3)[x, y])
        measured_depths = sample_surrounding_depths(view.depth, intrinsics, points)
        is_free = config.clearing_tolerance.is_free(measured_depths, points[:, 2]).all(axis=0)
        x, y = x[is_free], y[is_free]
        remaining_misses[x, y] -= 1
        is_cleared = remaining_misses[x, y] == 0
        self._unmark_obstacles((x[is_cleared], y[is_cleared]))

    def _unmark_obstacles(self, cells: CellIndices) -> None:
        """Mark the occupied `cells` as free, and recompute the costmap around them."""
        self.occupied[cells] = self.walls[cells] = False
        self._recompute_costs(cells)

    def _recompute_costs(self, cells: CellIndices) -> None:
        """Recompute the costmap around `cells`, from the obstacles and the hazards."""
        if len(cells[0]):
            kernel = self._inflation_kernels[-1][0]
            self.cost[self._dilate_cells(cells, kernel)] = 1  # including any collision that the obstacle caused
            window = self._get_window(cells, 2 * int(kernel.max()))
            x, y = np.any([mask[window] for mask in (self.occupied, *self._hazards.values())], axis=0).nonzero()
            self._inflate_costs((x + window[0].start, y + window[1].start))

    def _mark_explored(
        self, view: Observation, view_polygon: Floats, column_rays: Floats, column_ranges: Floats
    ) -> VisibleCells:
        """Mark the cells inside the view polygon as explored.

        Args:
            view_polygon: (C + 1, 2), in the world frame: each image column's endpoint, then the camera position.
            column_rays: (C, 3), in the world frame.
            column_ranges: (C,) horizontal ranges in metres.
        """
        polygon_x, polygon_y = self.world_to_cells(view_polygon)
        x, y = np.arange(polygon_x.min(), polygon_x.max() + 1), np.arange(polygon_y.min(), polygon_y.max() + 1)
        dx = ((x + self.raster.first_cell[0] + 0.5) * RESOLUTION_M - view_polygon[-1, 0])[:, None]
        dy = (y + self.raster.first_cell[1] + 0.5) * RESOLUTION_M - view_polygon[-1, 1]
        cos, sin = math.cos(math.radians(view.yaw_deg)), math.sin(math.radians(view.yaw_deg))
        cell_angles = np.arctan2(dx * sin - dy * cos, dx * cos + dy * sin)  # positive to the right, like the columns
        column_angles = np.arctan2(
            column_rays[:, 0] * sin - column_rays[:, 1] * cos, column_rays[:, 0] * cos + column_rays[:, 1] * sin
        )
        # A cell between two columns takes the shorter range, so that explored space does not leak round a corner.
        squared_limits = np.concatenate([[0], np.minimum(column_ranges[1:], column_ranges[:-1]), [0]]) ** 2
        squared_ranges = dx * dx + dy * dy
        is_visible = squared_ranges < squared_limits[np.searchsorted(column_angles, cell_angles)]
        window_cells = (is_visible | (squared_ranges < (2 * RESOLUTION_M) ** 2)).nonzero()
        cells = window_cells[0] + x[0], window_cells[1] + y[0]
        self.explored[cells] = True
        half_fov = math.radians(view.camera.hfov_deg / 2)
        return VisibleCells(cells, np.minimum(np.abs(cell_angles[window_cells]) / half_fov, 1))

    def compute_frontier_mask(self) -> Mask:
        """Return the explored, traversable cells that have an unexplored, traversable 4-neighbour."""
        traversable = self.cost < NEAR_OBSTACLE_COST
        unknown = ~self.explored & traversable
        borders_unknown = np.zeros_like(unknown)
        borders_unknown[1:-1, 1:-1] = unknown[2:, 1:-1] | unknown[:-2, 1:-1] | unknown[1:-1, 2:] | unknown[1:-1, :-2]
        frontier_mask: Mask = borders_unknown & self.explored & traversable
        return frontier_mask

    def detect_frontiers(self, min_cells: int = MIN_FRONTIER_CELLS) -> list[Frontier]:
        """Return the connected components of the frontier mask that have at least `min_cells` cells."""
        labels, _ = ndimage.label(self.compute_frontier_mask(), EIGHT_CONNECTED)
        x, y = labels.nonzero()
        points, point_labels = self.cells_to_world((x, y)), labels[x, y]
        frontiers = []
        for label in np.flatnonzero(np.bincount(point_labels) >= min_cells):
            component = points[point_labels == label]
            centre = component[((component - component.mean(axis=0)) ** 2).sum(axis=1).argmin()].tolist()
            frontiers.append(Frontier((centre[0], centre[1], self.floor_z), len(component) * RESOLUTION_M))
        return frontiers

    def is_traversable(self, points: Any) -> Mask:
        """Return whether the robot is clear of obstacles and hazards at each of the (..., 2 or 3) world points."""
        return np.asarray(self.cost[self.world_to_cells(points)] < NEAR_OBSTACLE_COST)

    def is_frontier(self, position: Point, radius_cells: int = 2) -> bool:
        """Return whether a traversable cell near `position` is unexplored. Cheap enough to call on every step."""
        x, y = map(int, self.world_to_cells(position))
        window = np.s_[max(x - radius_cells, 0) : x + radius_cells + 1, max(y - radius_cells, 0) : y + radius_cells + 1]
        return bool((~self.explored[window] & (self.cost[window] < NEAR_OBSTACLE_COST)).any())

    def is_line_blocked(self, blocked: Mask, starts: Any, end: Any, end_margin_m: float = 0.0) -> Mask:
        """Return, for each start, whether the line segment to `end` crosses a blocked cell.

        Args:
            blocked: (X, Y), with the shape of the map.
            starts: (N, 2 or 3) world points.
            end: one world point.
            end_margin_m: cells this near to `end` are not tested.
        """
        offsets = np.asarray(starts)[:, :2] - np.asarray(end)[:2]
        lengths = np.maximum(np.hypot(*offsets.T), 1e-9)
        sample_distances = np.arange(end_margin_m, lengths.max(initial=end_margin_m) + RESOLUTION_M, RESOLUTION_M * 0.7)
        fractions = np.minimum(sample_distances[:, None] / lengths, 1)
        samples = np.asarray(end)[:2] + fractions[..., None] * offsets
        return np.asarray(blocked[self.world_to_cells(samples)].any(axis=0))
