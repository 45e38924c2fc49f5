"""Compares world points and boxes with a posed depth image."""

from itertools import product

import numpy as np

from scenemem.memory.geometry.arrays import Floats, Mask, make_yaw_rotation
from scenemem.memory.geometry.boxes import BoxExtent
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.geometry.visibility import DepthTolerance, sample_surrounding_depths

CROSS_SESSION_TOLERANCE = DepthTolerance(0.05, 0.02)  # sensor noise, and the alignment error between two sessions
_UNIT_BOX_GRID = np.array(list(product(np.linspace(-0.5, 0.5, 5), repeat=3)))


def compare_points(view: PosedDepth, points: Floats, tolerance: DepthTolerance) -> tuple[Mask, Mask]:
    """Return which of the (N, 3) world `points` lie on the surface that `view` measured, and which in its free space.

    A point is free only if all four pixels around it agree, so that a depth edge frees nothing.
    """
    camera_points = view.to_camera_frame(points)
    depths, point_depths = sample_surrounding_depths(view.depth, view.intrinsics, camera_points), camera_points[:, 2]
    is_on_surface = (tolerance.is_on_surface(depths, point_depths) & (depths > 0)).any(axis=0)
    return np.asarray(is_on_surface), tolerance.is_free(depths.min(axis=0), point_depths)


def sample_box_grid(centre: Point, box: BoxExtent) -> Floats:
    """Return a regular (N, 3) grid of world points that fills the box, including its corners."""
    points: Floats = (_UNIT_BOX_GRID * box.size) @ make_yaw_rotation(box.yaw).T + centre
    return points


def is_inside_box(points: Floats, centre: Point, box: BoxExtent, margin_m: float) -> Mask:
    """Return which of the (N, 3) world `points` are in the box, grown by `margin_m` on every side."""
    offsets = np.abs((points - centre) @ make_yaw_rotation(box.yaw))
    return np.asarray((offsets <= np.divide(box.size, 2) + margin_m).all(axis=1))
