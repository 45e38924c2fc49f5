"""One depth image as a point cloud with the image's layout, and regions of it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.geometry.posed_depth import PosedDepth

# Neighbouring pixels that differ by more than this lie across a depth discontinuity.
EDGE_STEP_M = 0.02
EDGE_STEP_PER_METRE = 0.015
MAX_REGION_SIDE_M = 0.7
REGION_MARGIN_PX = 2
KERNEL = np.ones((3, 3), np.uint8)


class Region(NamedTuple):
    """A connected set of pixels that does not touch the image's border."""

    window: tuple[slice, slice]  # its bounding box, with REGION_MARGIN_PX on each side
    mask: Mask  # within `window`
    support_z: float | None  # the height of the horizontal surface that it rests on, if that is visible
    is_flat: bool = False  # it lies in the surface around it, and only its colour sets it apart


class OrganisedCloud(NamedTuple):
    depth: Floats
    points: Floats  # (rows, columns, 3): from the camera, in the world's axes
    is_interior: Mask  # has depth, and is not on the far side of a discontinuity
    edge_steps_m: Floats
    focal_px: float

    @classmethod
    def from_view(cls, view: PosedDepth) -> Self:
        depth = view.depth.astype(np.float32)
        rays = view.rays.astype(np.float32) @ view.rotation.T.astype(np.float32)
        edge_steps_m = EDGE_STEP_M + EDGE_STEP_PER_METRE * depth
        is_interior = (depth > 0) & ~_detect_occluded_edges(depth, edge_steps_m)
        return cls(depth, rays * depth[..., None], is_interior, edge_steps_m, view.intrinsics.fx)

    def get_window(self, rectangle: Sequence[int], depth_m: float) -> tuple[slice, slice] | None:
        """Return the `Region.window` around the left, top, width and height in `rectangle`.

        None means that the image's border truncates it, or that no small object at `depth_m` is that large.
        """
        left, top, width, height = rectangle
        if max(width, height) * depth_m > MAX_REGION_SIDE_M * self.focal_px:
            return None
        (row_count, column_count), margin = self.depth.shape, REGION_MARGIN_PX
        if min(left, top, column_count - left - width, row_count - top - height) < margin:
            return None
        return slice(top - margin, top + height + margin), slice(left - margin, left + width + margin)


def _detect_occluded_edges(depth: Floats, edge_steps_m: Floats) -> Mask:
    """Return the pixels that lie behind a neighbour by more than the slope on their other side explains."""
    padded = np.pad(np.where(depth > 0, depth, np.nan), 1, constant_values=np.nan)
    is_edge = np.zeros(depth.shape, bool)
    for first, second in ((padded[:-2, 1:-1], padded[2:, 1:-1]), (padded[1:-1, :-2], padded[1:-1, 2:])):
        nearer_step, farther_step = depth - np.fmin(first, second), np.fmax(first, second) - depth
        is_edge |= nearer_step - np.clip(farther_step, 0, 2 * edge_steps_m) > edge_steps_m
    return is_edge
