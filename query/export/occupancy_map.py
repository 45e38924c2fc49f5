"""Projects one floor of a scene onto a 2D occupancy grid, with a mask of its keep-out zones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from scipy import ndimage
from shapely.affinity import rotate
from shapely.geometry.base import BaseGeometry

from scenemem.errors import SceneMemError
from scenemem.memory.derived_sessions import get_source_session
from scenemem.memory.fold.sessions.amendments import parse_session_name
from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.geometry.depth_comparison import compare_points
from scenemem.memory.geometry.raster import EIGHT_CONNECTED, Raster
from scenemem.memory.geometry.visibility import DepthTolerance
from scenemem.memory.keyframes import MAX_STORED_DEPTH_M, StoredKeyframe
from scenemem.query.export.dense_map import fuse_submaps
from scenemem.query.export.snapshot import Snapshot

MAX_CELL_COUNT = 2**28
MAX_VIEW_RADIUS_M = 2 * MAX_STORED_DEPTH_M  # of a keyframe's points, for a field of view of up to 120 degrees


@dataclass(frozen=True, slots=True)
class OccupancyMapConfig:
    """Heights are above the floor."""

    resolution_m: float = 0.05
    min_obstacle_height_m: float = 0.12  # a lower surface is the floor, measured with noise and drift
    max_obstacle_height_m: float = 1.5
    min_obstacle_voxels: int = 3  # in a cell and its neighbours. Fewer are depth noise: even a thin pole has more
    free_test_heights_m: tuple[float, ...] = (0.15, 0.5)  # a cell is free if a ray has passed it at one of these
    free_tolerance: DepthTolerance = DepthTolerance(0.03, 0.01)
    path_radius_m: float = 0.3  # around the place graph, which was driven or seen to be traversable
    unknown_object_side_m: float = 0.3
    border_m: float = 0.5


class OccupancyMap(NamedTuple):
    """The masks are images of `raster`. A cell that is neither free nor occupied is unknown."""

    raster: Raster
    is_free: Mask
    is_occupied: Mask
    is_keep_out: Mask


def build_occupancy_map(
    snapshot: Snapshot, level: int | None = None, config: OccupancyMapConfig = OccupancyMapConfig()
) -> OccupancyMap:
    """Obstacles come from the keyframes, and from the boxes of objects that sessions without keyframes found."""
    level, floor_z = _select_floor(snapshot, level)
    keyframes = [item for item in snapshot.keyframes if abs(item.position[2] - floor_z) < MAX_STORED_DEPTH_M]
    paths = [shape.buffer(config.path_radius_m) for shape in _iterate_paths(snapshot, level)]
    footprints = list(_iterate_footprints(snapshot, floor_z, config))
    zones = [zone.to_shape() for zone in snapshot.zones if zone.keep_out and zone.contains_height(floor_z)]
    views = [shapely.Point(keyframe.position[:2]).buffer(MAX_VIEW_RADIUS_M) for keyframe in keyframes]
    if not (paths or footprints or views):
        raise SceneMemError(f"scene {snapshot.scene!r} has no keyframe, place or obstacle to draw a map from")
    raster = _create_raster(shapely.total_bounds(paths + footprints + zones + views), config)
    is_free, is_occupied = _rasterise_shapes(raster, paths), _rasterise_shapes(raster, footprints)
    for keyframe in keyframes:
        _mark_free_space(raster, is_free, keyframe, floor_z, config)
    voxel_counts = np.zeros(raster.shape, np.uint16)
    for submap in fuse_submaps(keyframes):
        points = submap.points + submap.origin
        heights = points[:, 2] - floor_z
        is_obstacle = (heights >= config.min_obstacle_height_m) & (heights <= config.max_obstacle_height_m)
        is_free[raster.world_to_cells(points[np.abs(heights) < config.min_obstacle_height_m])] = True
        np.add.at(voxel_counts, raster.world_to_cells(points[is_obstacle]), 1)
    is_occupied |= (voxel_counts > 0) & (ndimage.convolve(voxel_counts, EIGHT_CONNECTED) >= config.min_obstacle_voxels)
    return _crop_map(
        OccupancyMap(raster, is_free & ~is_occupied, is_occupied, _rasterise_shapes(raster, zones)), config
    )


def _select_floor(snapshot: Snapshot, level: int | None) -> tuple[int, float]:
    """Return the level and its elevation. A scene without places has one floor, at z = 0."""
    elevations = snapshot.floor_elevations or {1: 0.0}
    if level is None and len(elevations) == 1:
        [level] = elevations
    if level is None or level not in elevations:
        raise SceneMemError(f"level must be one of the scene's levels {sorted(elevations)}, got {level}")
    return level, elevations[level]


def _iterate_paths(snapshot: Snapshot, level: int) -> Iterator[BaseGeometry]:
    """Yield the level's places, and the open edges between them."""
    positions = {row["id"]: row["position"][:2] for row in snapshot.places if row["level"] == level}
    yield from map(shapely.Point, positions.values())
    for start, end, length_m in snapshot.iterate_edges():
        # A longer edge bends at intermediate nodes, so its chord may cross a wall.
        if start in positions and end in positions and length_m < math.dist(positions[start], positions[end]) + 0.05:
            yield shapely.LineString([positions[start], positions[end]])


def _iterate_footprints(snapshot: Snapshot, floor_z: float, config: OccupancyMapConfig) -> Iterator[BaseGeometry]:
    mapped_sessions = {session for _, session in snapshot.store.log.find_keyframe_offsets(snapshot.scene)}
    mapped_sessions = mapped_sessions if snapshot.keyframes else set()  # a prune may have left none up to a past time
    for row in snapshot.objects:
        (x, y, z), (length, width, height) = row["position"], row["size"] or [config.unknown_object_side_m] * 3
        is_obstacle = (
            z + height / 2 - floor_z >= config.min_obstacle_height_m
            and z - height / 2 - floor_z <= config.max_obstacle_height_m
        )
        is_mapped = get_source_session(parse_session_name(row["id"]) or "") in mapped_sessions
        if row["status"] == "present" and is_obstacle and not is_mapped:
            yield rotate(shapely.box(x - length / 2, y - width / 2, x + length / 2, y + width / 2), row["yaw_deg"])


def _create_raster(bounds: Floats, config: OccupancyMapConfig) -> Raster:
    lower = np.floor((bounds[:2] - config.border_m) / config.resolution_m) * config.resolution_m
    raster = Raster.from_bounds(lower, bounds[2:] + config.border_m, config.resolution_m)
    if math.prod(raster.shape) > MAX_CELL_COUNT:
        raise SceneMemError(f"a map has at most {MAX_CELL_COUNT:,} cells, and this scene needs {raster.shape}")
    return raster


def _select_window(raster: Raster, bounds: Floats) -> tuple[tuple[slice, slice], Floats]:
    """Return the slices of the cells in the rectangle `bounds`, and their (X, Y, 2) centres."""
    (x0, x1), (y0, y1) = raster.world_to_cells(np.reshape(bounds, (2, 2)))
    x, y = np.mgrid[x0 : x1 + 1, y0 : y1 + 1]
    return (slice(x0, x1 + 1), slice(y0, y1 + 1)), raster.cells_to_world((x, y))


def _rasterise_shapes(raster: Raster, shapes: Sequence[BaseGeometry]) -> Mask:
    """Return the cells that a shape may touch, so that a thin one is not lost."""
    mask = np.zeros(raster.shape, bool)
    for shape in shapes:
        grown = shape.buffer(raster.resolution_m / math.sqrt(2))
        window, centres = _select_window(raster, np.array(grown.bounds))
        mask[window] |= shapely.intersects_xy(grown, centres[..., 0], centres[..., 1])
    return mask


def _mark_free_space(
    raster: Raster, is_free: Mask, keyframe: StoredKeyframe, floor_z: float, config: OccupancyMapConfig
) -> None:
    view = keyframe.load_depth()
    corners = np.vstack([view.back_project(), view.position])[:, :2]
    window, centres = _select_window(raster, np.concatenate([corners.min(axis=0), corners.max(axis=0)]))
    for height_m in config.free_test_heights_m:
        points = np.insert(centres.reshape(-1, 2), 2, floor_z + height_m, axis=1)
        is_free[window] |= compare_points(view, points, config.free_tolerance)[1].reshape(centres.shape[:2])


def _crop_map(grid: OccupancyMap, config: OccupancyMapConfig) -> OccupancyMap:
    """Cut the unknown margin down to `border_m`."""
    raster, is_used = grid.raster, grid.is_free | grid.is_occupied | grid.is_keep_out
    if not is_used.any():
        return grid
    border = round(config.border_m / raster.resolution_m)
    x, y = np.flatnonzero(is_used.any(axis=1)), np.flatnonzero(is_used.any(axis=0))
    lower = np.maximum((x[0] - border, y[0] - border), 0)
    upper = np.minimum((x[-1] + border + 1, y[-1] + border + 1), raster.shape)
    window = slice(lower[0], upper[0]), slice(lower[1], upper[1])
    cropped = raster.pad(np.column_stack([-lower, upper - raster.shape]))
    return OccupancyMap(cropped, grid.is_free[window], grid.is_occupied[window], grid.is_keep_out[window])
