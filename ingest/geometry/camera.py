"""RGB-D frames as the readers produce them, and conversions of their depth images."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.arrays import RgbImage as RgbImage
from scenemem.memory.geometry.camera import MILLIMETRES_PER_METRE as MILLIMETRES_PER_METRE
from scenemem.memory.geometry.camera import Intrinsics

SATURATED_DEPTH = 65535  # some sensors' value for an invalid pixel
MAX_DEPTH_M = 100.0  # larger depths are invalid
UNKNOWN_POSE = np.full((4, 4), np.nan)


@dataclass(frozen=True, slots=True)
class RgbdImage:
    """A colour image with registered depth."""

    colour: RgbImage
    depth: NDArray[Any]  # (H, W), along the optical axis, in the source's units; 0 where invalid
    intrinsics: Intrinsics


@dataclass(frozen=True, slots=True)
class SensorFrame:
    """One frame of a recording. Its images are decoded only when `load_images` is called."""

    index: int
    time: float  # seconds
    world_from_camera: Floats  # (4, 4), in the recording's own pose convention
    load_images: Callable[[], RgbdImage]


def convert_depth_to_metres(depth: NDArray[Any], units_per_metre: float | None = None) -> Floats:
    """Return float32 depth in metres, with 0 where invalid. By default, integers are millimetres and floats metres."""
    depth_m = zero_invalid_depth(depth) / np.float32(units_per_metre or get_default_depth_scale(depth))
    depth_m[depth_m > MAX_DEPTH_M] = 0
    return depth_m


def zero_invalid_depth(depth: NDArray[Any]) -> Floats:
    """Return `depth` as float32, with negative, saturated and non-finite values set to 0."""
    return np.where((depth > 0) & (depth < SATURATED_DEPTH), depth, 0).astype(np.float32)


def get_default_depth_scale(depth: NDArray[Any]) -> float:
    """Return the units per metre that the dtype of `depth` implies."""
    return 1.0 if depth.dtype.kind == "f" else MILLIMETRES_PER_METRE


def back_project_grid(depth: Floats, intrinsics: Intrinsics, column_count: int) -> Floats:
    """Back-project a regular grid of pixels, about `column_count` wide, to camera-frame points: (rows, columns, 3).

    Pixels with invalid depth map to the origin.
    """
    stride = max(1, depth.shape[1] // column_count)
    rows, columns = (np.arange(stride // 2, length, stride) for length in depth.shape)
    points: Floats = intrinsics.compute_rays(columns, rows[:, None]) * depth[rows[:, None], columns, None]
    return points
