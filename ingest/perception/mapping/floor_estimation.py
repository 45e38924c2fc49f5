"""Floor segmentation: separates the floor from tabletops, and estimates its height under cameras and supervoxels."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from scenemem.ingest.perception.array_utils import Indices, find_connected_components
from scenemem.ingest.perception.frames.voxelization import VOXEL_SIZE_M
from scenemem.ingest.perception.mapping.supervoxels import Supervoxels
from scenemem.memory.geometry.arrays import Floats, Mask

MIN_HORIZONTAL_NORMAL_Z = 0.9
MAX_COPLANAR_OFFSET_M = 0.04  # height difference between adjacent supervoxels of one surface
MIN_SURFACE_AREA_M2 = 0.12
CERTAIN_FLOOR_AREA_M2 = 8.0  # a horizontal surface of this size is floor, even next to a lower surface
STAIR_RISE_RANGE_M = (0.1, 0.24)  # a surface this far above another is a stair tread ...
STAIR_RADIUS_M = 0.4  # ... if the other is within this horizontal distance
FURNITURE_HEIGHT_RANGE_M = (0.28, 1.4)  # a surface this far above another is furniture ...
FURNITURE_RADIUS_M = 2.5  # ... if the other is within this horizontal distance
MAX_SURFACE_SAMPLES = 2000  # supervoxels used for those two tests
MIN_FLOOR_PROBABILITY = 0.3  # mean over a surface
CAMERA_HEIGHT_RANGE_M = (0.08, 2.4)
FULL_WEIGHT_RADIUS_M = 0.3  # floor within this horizontal distance of the camera has full weight in its floor height
FLOOR_TOLERANCE_M = 0.06  # upward-facing supervoxels below this height are floor; for others the limit is 40% of it


@dataclass(frozen=True, slots=True)
class FloorEstimate:
    """Heights are in metres in the local map's frame, and NaN where no floor is known."""

    is_floor: Mask  # (supervoxels,)
    supervoxel_floor_z: Floats  # (supervoxels,)
    camera_floor_z: Floats  # (keyframes,)


def estimate_floor(
    supervoxels: Supervoxels, camera_positions: Floats, floor_probabilities: Floats, previous_floor_z: float
) -> FloorEstimate:
    """Segment the floor and estimate its height.

    Args:
        supervoxels: The local map's supervoxels.
        camera_positions: (keyframes, 3) metres.
        floor_probabilities: (supervoxels,) from appearance; 1 where that is unknown.
        previous_floor_z: The floor height at the end of the previous window, or NaN.
    """
    traversable = _find_traversable_surfaces(supervoxels, floor_probabilities)
    floor_points = supervoxels.positions[traversable]
    camera_floor_z = _estimate_camera_floor_z(
        floor_points, supervoxels.voxel_counts[traversable], camera_positions, previous_floor_z
    )
    # The keyframes that observe a supervoxel determine its storey.
    valid = np.flatnonzero(np.isfinite(camera_floor_z))
    with np.errstate(invalid="ignore"):
        floor_z = (
            camera_floor_z[valid] @ supervoxels.image_fractions[valid] / supervoxels.image_fractions[valid].sum(axis=0)
        )
    if len(floor_points) and (has_floor := np.isfinite(floor_z)).any():
        _, nearest = KDTree(floor_points).query(
            np.column_stack([supervoxels.positions[has_floor, :2], floor_z[has_floor]]), k=[1, 3, 5]
        )
        floor_z[has_floor] = np.median(floor_points[np.minimum(nearest, len(floor_points) - 1), 2], axis=1)
    heights = supervoxels.positions[:, 2] - floor_z
    is_floor = traversable | (heights < FLOOR_TOLERANCE_M * np.where(supervoxels.normals[:, 2] > 0.6, 1, 0.4))
    return FloorEstimate(is_floor, floor_z, camera_floor_z)


def _find_traversable_surfaces(supervoxels: Supervoxels, floor_probabilities: Floats) -> Mask:
    """Return the supervoxels of the horizontal surfaces that are floor or stair treads, and not furniture."""
    heights, is_horizontal = supervoxels.positions[:, 2], supervoxels.normals[:, 2] > MIN_HORIZONTAL_NORMAL_Z
    first, second = supervoxels.pairs.T
    coplanar = (
        is_horizontal[first]
        & is_horizontal[second]
        & (np.abs(heights[first] - heights[second]) < MAX_COPLANAR_OFFSET_M)
    )
    count, labels = find_connected_components(first[coplanar], second[coplanar], len(supervoxels))
    areas = np.bincount(labels, supervoxels.voxel_counts * is_horizontal, count) * VOXEL_SIZE_M**2
    is_candidate = areas > MIN_SURFACE_AREA_M2
    floor_areas = np.bincount(labels, supervoxels.voxel_counts * floor_probabilities, count) * VOXEL_SIZE_M**2
    is_candidate &= floor_areas > MIN_FLOOR_PROBABILITY * areas
    samples = np.flatnonzero(is_candidate[labels])
    samples = samples[:: 1 + len(samples) // MAX_SURFACE_SAMPLES]
    points = supervoxels.positions[samples]
    is_furniture = _find_elevated_surfaces(points, labels[samples], count, FURNITURE_HEIGHT_RANGE_M, FURNITURE_RADIUS_M)
    is_tread = _find_elevated_surfaces(points, labels[samples], count, STAIR_RISE_RANGE_M, STAIR_RADIUS_M)
    traversable: Mask = (is_candidate & (~is_furniture | is_tread | (areas > CERTAIN_FLOOR_AREA_M2)))[labels]
    return traversable


def _find_elevated_surfaces(
    points: Floats, labels: Indices, surface_count: int, rise_range_m: tuple[float, float], radius_m: float
) -> Mask:
    """Return, per surface, whether another surface within `radius_m` horizontally is lower by `rise_range_m`."""
    first, second = KDTree(points[:, :2]).query_pairs(radius_m, output_type="ndarray").T
    rise = points[first, 2] - points[second, 2]
    in_range = (np.abs(rise) > rise_range_m[0]) & (np.abs(rise) < rise_range_m[1]) & (labels[first] != labels[second])
    return np.bincount(labels[np.where(rise > 0, first, second)[in_range]], minlength=surface_count) > 0


def _estimate_camera_floor_z(
    floor_points: Floats, voxel_counts: Floats, camera_positions: Floats, floor_z: float
) -> Floats:
    """Return the inverse-distance-weighted median floor height under each camera.

    `floor_z` is the initial estimate. The latest estimate carries over to cameras that have no floor below them.
    """
    order = np.argsort(floor_points[:, 2])
    floor_points, voxel_counts = floor_points[order], voxel_counts[order]
    min_height, max_height = CAMERA_HEIGHT_RANGE_M
    camera_floor_z = np.empty(len(camera_positions))
    for index, position in enumerate(camera_positions):
        heights = position[2] - floor_points[:, 2]
        distances = np.maximum(np.linalg.norm(floor_points[:, :2] - position[:2], axis=1), FULL_WEIGHT_RADIUS_M)
        cumulative_weights = np.cumsum(voxel_counts * (heights > min_height) * (heights < max_height) / distances**6)
        if cumulative_weights.any():
            floor_z = floor_points[np.searchsorted(cumulative_weights, cumulative_weights[-1] / 2), 2]
        camera_floor_z[index] = floor_z if min_height < position[2] - floor_z < max_height else np.nan
    return camera_floor_z
