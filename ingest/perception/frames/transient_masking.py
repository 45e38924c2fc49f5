"""Finds the image regions that other views see through, such as a passing person or pet that the detector missed."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from scenemem.ingest.perception.array_utils import NO_INDEX, Indices
from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.memory.geometry.arrays import Mask

MIN_RADIUS_PX = 4  # of a region, in a voxel index image. Thinner ones are noise at depth discontinuities
MARGIN_PX = 4


def mark_transients(keyframes: Sequence[Keyframe], fused_index_images: Sequence[Indices]) -> None:
    """Set the `transient_mask` of each keyframe that has model outputs, from its supervoxel index image."""
    for keyframe, fused_indices in zip(keyframes, fused_index_images, strict=True):
        if keyframe.model_outputs:
            keyframe.transient_mask = _find_transient_pixels(keyframe.voxels.voxel_index_image, fused_indices)


def _find_transient_pixels(measured_indices: Indices, fused_indices: Indices) -> Mask:
    """Return the regions whose voxels free-space carving removed, from a keyframe's index images before and after."""
    cores = ndimage.minimum_filter((measured_indices != NO_INDEX) & (fused_indices == NO_INDEX), 2 * MIN_RADIUS_PX + 1)
    return np.asarray(ndimage.maximum_filter(cores, 2 * (MIN_RADIUS_PX + MARGIN_PX) + 1))
