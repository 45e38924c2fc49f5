"""Estimates depth from a floor segmentation, by assuming that everything stands upright on the floor below it."""

import numpy as np
from numpy.typing import NDArray

from scenemem.agents.body import Observation, compute_pixel_rays
from scenemem.agents.rgb.floor_segmenter import FLOOR, FloorSegmentation

DEPTH_SHAPE = (160, 160)


def estimate_depth(view: Observation, segmentation: FloorSegmentation, max_range_m: float) -> NDArray[np.float32]:
    """Return a depth image in which each pixel has the horizontal range of the nearest floor pixel at or below it.

    The depth is 0 if there is no such pixel, or if its range exceeds `max_range_m`.
    """
    row_count, column_count = DEPTH_SHAPE
    rows, columns = np.indices(DEPTH_SHAPE)
    rays = compute_pixel_rays(view.camera, *DEPTH_SHAPE) @ view.world_from_camera[:3, :3].T
    horizontal_norms = np.hypot(rays[..., 0], rays[..., 1])
    pixels = np.dstack([(columns + 0.5) / column_count, (rows + 0.5) / row_count])
    is_floor = (segmentation.sample(FLOOR, pixels) > 0.5) & (rays[..., 2] < 0)
    camera_height_m = view.world_from_camera[2, 3] - view.position[2]
    floor_ranges = np.divide(camera_height_m * horizontal_norms, -rays[..., 2], np.zeros(DEPTH_SHAPE), where=is_floor)
    contact_rows = np.minimum.accumulate(np.where(is_floor, rows, row_count - 1)[::-1])[::-1]
    ranges = floor_ranges[contact_rows, columns]
    return np.where(ranges <= max_range_m, ranges / horizontal_norms, 0).astype(np.float32)
