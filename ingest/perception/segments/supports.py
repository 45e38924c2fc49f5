"""Finds the regions of one depth image that rest on horizontal surfaces.

This is tabletop segmentation on an organised point cloud (Trevor et al., 2013): supporting surfaces are removed, and
the connected components that remain are the objects. Supports here need not be planar, so beds and sofas count. It
works on single frames because pose errors blur a fused map by as much as these objects' size.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from scenemem.ingest.perception.segments.organised_cloud import KERNEL, OrganisedCloud, Region
from scenemem.memory.geometry.arrays import Floats, Mask


@dataclass(frozen=True, slots=True)
class SupportSegmentationConfig:
    normal_radius_px: int = 3
    min_support_normal_z: float = 0.85
    # Each is tried: the top of a box must not count as a support, and yet the seat of a stool must.
    min_support_areas_m2: tuple[float, ...] = (0.05, 0.01)
    height_noise_m: float = 0.008  # of a support's surface,
    height_noise_per_metre: float = 0.003  # and this much more for each metre of depth
    support_reach_px: int = 25  # how far a support is extrapolated
    max_support_gap_m: float = 0.1  # between an object and the visible part of its support
    min_pixel_count: int = 25
    max_sample_count: int = 200  # of a region's pixels, to find its contact with the support
    min_rise_m: float = 0.01  # of a region's median height above its support


def find_supported_regions(
    cloud: OrganisedCloud, is_claimed: Mask, config: SupportSegmentationConfig = SupportSegmentationConfig()
) -> Iterator[Region]:
    """Yield regions on large supports, and then on smaller ones. The caller adds those it accepts to `is_claimed`."""
    labels, areas_m2 = _label_horizontal_surfaces(cloud, config)
    for support_count in dict.fromkeys(np.count_nonzero(areas_m2 > area) for area in config.min_support_areas_m2):
        if support_count:
            is_support = (areas_m2 >= np.sort(areas_m2)[-support_count])[labels]
            yield from _extract_regions(cloud, is_support & ~is_claimed, is_claimed, config)


def _label_horizontal_surfaces(cloud: OrganisedCloud, config: SupportSegmentationConfig) -> tuple[NDArray[Any], Floats]:
    """Return the label image of the connected upward-facing surfaces, and the area of each label. 0 is none."""
    radius = config.normal_radius_px
    smoothed = np.pad(cv2.blur(cloud.points, (3, 3)), [(radius, radius), (radius, radius), (0, 0)], "edge")
    down = smoothed[2 * radius :, radius:-radius] - smoothed[: -2 * radius, radius:-radius]
    right = smoothed[radius:-radius, 2 * radius :] - smoothed[radius:-radius, : -2 * radius]
    normals = np.cross(down, right) / (2 * radius) ** 2  # each as long as its pixel's area
    is_upward = normals[..., 2] > config.min_support_normal_z * np.sqrt(np.einsum("ijk,ijk->ij", normals, normals))
    mask = cv2.morphologyEx((is_upward & cloud.is_interior).view(np.uint8), cv2.MORPH_OPEN, KERNEL)
    _, labels = cv2.connectedComponents(mask, connectivity=4)
    return labels, np.asarray(np.bincount(labels.ravel(), (normals[..., 2] * mask).ravel()), float)


def _extract_regions(
    cloud: OrganisedCloud, is_support: Mask, is_claimed: Mask, config: SupportSegmentationConfig
) -> Iterator[Region]:
    """Yield the connected components that rest on a support."""
    if not is_support.any():
        return
    distances_px, nearest_labels = cv2.distanceTransformWithLabels(
        (~is_support).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    nearest = np.asarray(nearest_labels, np.int32) - 1  # each pixel's nearest support pixel, in row-major order
    heights = cloud.points[..., 2].copy()
    support_points = cloud.points.reshape(-1, 3).compress(is_support.ravel(), axis=0)
    sums, weights = (
        cv2.blur(image, (7, 7))[is_support] for image in (heights * is_support, is_support.astype(np.float32))
    )
    support_points[:, 2] = sums / weights
    noise_m = config.height_noise_m + config.height_noise_per_metre * cloud.depth
    is_level = (np.abs(heights - support_points[:, 2].copy().take(nearest)) < noise_m) & (
        distances_px < config.support_reach_px
    )
    remainder = (cloud.is_interior & ~is_support & ~is_level & ~is_claimed).view(np.uint8)
    remainder[cv2.morphologyEx(remainder, cv2.MORPH_OPEN, KERNEL[:2, :2]) == 0] = 0
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(remainder, connectivity=4)
    mean_depths_m = np.bincount(labels.ravel(), cloud.depth.ravel()) / np.maximum(statistics[:, cv2.CC_STAT_AREA], 1)
    for label, (*rectangle, pixel_count) in enumerate(statistics.tolist()[1:], 1):
        if pixel_count >= config.min_pixel_count and (window := cloud.get_window(rectangle, mean_depths_m[label])):
            mask = labels[window] == label
            sample = tuple(np.argwhere(mask)[:: 1 + pixel_count // config.max_sample_count].T)
            points, supports = cloud.points[window][sample], support_points[nearest[window][sample]]
            gaps_m = np.linalg.norm(points - supports, axis=1)
            contacts = np.argsort(gaps_m)[: 1 + len(points) // 7]
            support_z = float(np.median(supports[contacts, 2]))
            if (
                gaps_m[contacts].mean() < config.max_support_gap_m
                and np.median(points[:, 2]) > support_z + config.min_rise_m
            ):
                yield Region(window, mask, support_z)
