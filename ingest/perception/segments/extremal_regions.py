"""Regions that need no visible support: the maximally stable extremal regions (Matas et al., 2002) of an image."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from scenemem.ingest.perception.segments.organised_cloud import KERNEL, OrganisedCloud, Region


@dataclass(frozen=True, slots=True)
class ExtremalRegionConfig:
    min_pixel_count: int = 25
    max_image_fraction: float = 1 / 6
    height_step_m: float = 0.01  # one grey level of the height image
    max_growth_per_step: float = 1.0  # relative to the region's area
    # A flat object has a sharp outline, is convex, and lies on a plain surface.
    lightness_step: int = 10
    max_flat_growth: float = 0.3  # over that many grey levels
    min_convexity: float = 0.9  # its area over that of its convex hull
    max_elongation: float = 3.5
    max_surround_spread: float = 0.3  # the surround's range of lightness, relative to the region's contrast with it
    max_relief_m: float = 0.012  # the RMS distance from one plane, of the region and its surround


def find_protrusions(cloud: OrganisedCloud, config: ExtremalRegionConfig = ExtremalRegionConfig()) -> Iterator[Region]:
    """Yield the stable regions of the height image, largest first.

    As a level sinks past an object its region grows slowly, and then merges at once with whatever it stands on. That
    may be a cushion, another object, or a surface that returns no depth.
    """
    if cloud.is_interior.any():
        heights = cloud.points[..., 2]
        levels = np.clip(1 + (heights - heights[cloud.is_interior].min()) / config.height_step_m, 1, 255)
        image = cv2.medianBlur(levels.astype(np.uint8) * cloud.is_interior, 3) * cloud.is_interior
        yield from _detect_bright_regions(cloud, image, 1, config.max_growth_per_step, config)


def find_flat_regions(
    cloud: OrganisedCloud, lightness: NDArray[np.uint8], config: ExtremalRegionConfig = ExtremalRegionConfig()
) -> Iterator[Region]:
    """Yield the stable regions of the `lightness` image that lie in a plain plane, as a phone or a wall clock does."""
    for image in (lightness, 255 - lightness):
        for window, mask, *_ in _detect_bright_regions(
            cloud, image, config.lightness_step, config.max_flat_growth, config
        ):
            if _is_flat_object(cloud, image, Region(window, mask, None), config):
                yield Region(window, mask, None, is_flat=True)


def _is_flat_object(
    cloud: OrganisedCloud, image: NDArray[np.uint8], region: Region, config: ExtremalRegionConfig
) -> bool:
    window, mask, *_ = region
    hull = cv2.convexHull(np.argwhere(mask).astype(np.int32))
    if np.count_nonzero(mask) < config.min_convexity * cv2.contourArea(hull):
        return False
    inner = cv2.dilate(mask.view(np.uint8), KERNEL)
    outer = cv2.dilate(inner, KERNEL, iterations=2)
    if not cloud.is_interior[window][outer > 0].all():
        return False
    darkest, brightest = np.quantile(image[window][outer > inner], [0.1, 0.9])
    if brightest - darkest > config.max_surround_spread * (image[window][mask].mean() - brightest):
        return False
    thickness, width, length = np.abs(np.linalg.eigvalsh(np.cov(cloud.points[window][outer > 0].T))) ** 0.5
    return bool(thickness < config.max_relief_m and length < config.max_elongation * width)


def _detect_bright_regions(
    cloud: OrganisedCloud, image: NDArray[np.uint8], level_step: int, max_growth: float, config: ExtremalRegionConfig
) -> Iterator[Region]:
    detector = cv2.MSER.create(
        level_step, config.min_pixel_count, int(config.max_image_fraction * image.size), max_growth
    )
    detector.setPass2Only(True)
    for pixels, rectangle in sorted(zip(*detector.detectRegions(image), strict=True), key=lambda pair: -len(pair[0])):
        if window := cloud.get_window(list(map(int, rectangle)), cloud.depth[pixels[0][1], pixels[0][0]]):
            (columns, rows), mask = np.transpose(pixels), np.zeros(image[window].shape, bool)
            mask[rows - window[0].start, columns - window[1].start] = True
            yield Region(window, mask, None)
