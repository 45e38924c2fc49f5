"""The projective test of many points against many depth images: which surfaces are still there, and which are gone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.geometry.visibility import DepthTolerance, sample_depth


@dataclass(frozen=True, slots=True)
class SurfaceChangeConfig:
    """The tolerances cover pose errors, so this test finds changes of furniture and not of small objects."""

    focal_px: float = 60.0  # depth is subsampled to this
    max_range_m: float = 4.0
    hit_tolerance: DepthTolerance = DepthTolerance(0.06, 0.02)
    free_tolerance: DepthTolerance = DepthTolerance(0.12, 0.04)
    misses_per_hit: float = 2.0  # a point is in free space if it has more
    # A change is a dense region of such points. Isolated ones are sensor noise.
    region_radius_m: float = 0.22
    min_region_points: int = 6
    min_region_fraction: float = 0.5  # of all the points within the radius


class PointObservations(NamedTuple):
    hits: Mask  # (views, points): the view measures a surface at the point
    misses: Mask  # (views, points): the view sees through it
    is_free: Mask  # (points,): it is in a region that the views see through


def observe_points(
    points: Floats, views: Sequence[PosedDepth], config: SurfaceChangeConfig = SurfaceChangeConfig()
) -> PointObservations:
    """Test the (N, 3) `points` against each of `views`."""
    hits, misses = np.zeros((2, len(views), len(points)), bool)
    for index, view in enumerate(view.subsample_to_focal_length(config.focal_px) for view in views):
        depths = (points - view.position) @ view.rotation[:, 2]
        in_range = np.flatnonzero((depths > 0) & (depths < config.max_range_m))
        images = np.stack([view.depth, ndimage.minimum_filter(view.depth, 3)])
        measured, minimum = sample_depth(images, view.intrinsics, view.to_camera_frame(points[in_range]))
        hits[index, in_range] = config.hit_tolerance.is_on_surface(measured, depths[in_range])
        misses[index, in_range] = config.free_tolerance.is_free(minimum, depths[in_range])
    is_free = misses.sum(axis=0) > config.misses_per_hit * hits.sum(axis=0)
    if is_free.any():
        free_counts, counts = (
            KDTree(neighbours, balanced_tree=False).query_ball_point(
                points[is_free], config.region_radius_m, return_length=True
            )
            for neighbours in (points[is_free], points)
        )
        is_free[is_free] = free_counts >= np.maximum(config.min_region_points, config.min_region_fraction * counts)
    return PointObservations(hits, misses, is_free)
