"""Array types, and rigid transforms of many points at a time."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenemem.memory.geometry.transforms import RigidTransform

Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
RgbImage = NDArray[np.uint8]  # (H, W, 3)


def transform_points(target_from_source: Floats, points: Floats) -> Floats:
    """Apply a (4, 4) rigid transform to (..., 3) points."""
    return points @ target_from_source[:3, :3].T + target_from_source[:3, 3]


def make_pose_matrix(transform: RigidTransform) -> NDArray[np.float64]:
    """Return `transform` as a (4, 4) matrix."""
    rotate, matrix = RigidTransform(transform.rotation), np.eye(4)
    matrix[:3] = np.transpose([rotate((1, 0, 0)), rotate((0, 1, 0)), rotate((0, 0, 1)), transform.translation])
    return matrix


def make_yaw_rotation(yaw: float) -> NDArray[np.float64]:
    """Return the (3, 3) matrix that rotates anticlockwise about z. Its upper left (2, 2) block is the planar one."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])
