"""Measures an image region, and scores whether it is one complete small object."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from scenemem.ingest.perception.array_utils import Indices
from scenemem.ingest.perception.segments.organised_cloud import KERNEL, REGION_MARGIN_PX, OrganisedCloud, Region
from scenemem.memory.geometry.arrays import Floats

LAB_BIN_WIDTHS = (48, 12, 12)  # coarse in lightness, which shading changes
LAB_BIN_STRIDES = (22 * 22, 22, 1)
LAB_BIN_COUNT = 6 * 22 * 22
TYPICAL_DIAGONAL_M = 0.2


class SegmentFeatures(NamedTuple):
    """The features of a segment, or the weight of each. Its outline is a ring of pixels just outside it."""

    bias: float
    has_support: float
    occluded_outline: float  # the fraction that is nearer to the camera,
    occluding_outline: float  # that is farther,
    unknown_outline: float  # and that has no depth
    log_roughness: float  # the outline's length over the square root of the area
    colour_similarity: float  # with the outline: the Bhattacharyya coefficient of their histograms
    log_pixel_count: float
    log_solidity: float  # its visible area over its squared diagonal
    thickness: float  # its least principal extent over its greatest
    log_diagonal: float  # relative to TYPICAL_DIAGONAL_M
    squared_log_diagonal: float


# Logistic regression weights for the log-odds that a segment is an object. `benchmarks.fit_small_objects` fits them.
SEGMENT_WEIGHTS = SegmentFeatures(
    bias=6.36,
    has_support=1.17,
    occluded_outline=-2.61,
    occluding_outline=0.75,
    unknown_outline=-2.09,
    log_roughness=0.26,
    colour_similarity=-8.21,
    log_pixel_count=-0.15,
    log_solidity=2.36,
    thickness=1.29,
    log_diagonal=1.63,
    squared_log_diagonal=-2.97,
)


@dataclass(frozen=True, slots=True)
class SegmentConfig:
    max_range_m: float = 3.0  # farther away, depth noise exceeds a small object's height
    min_size_m: float = 0.04
    max_size_m: float = 0.55
    min_height_m: float = 0.02
    max_point_count: int = 48
    min_log_odds: float = -5.0  # low, since the training data counts a room's own objects as negatives
    weights: SegmentFeatures = SEGMENT_WEIGHTS


class Segment(NamedTuple):
    """One view of a small object."""

    points: Floats  # (N, 3): a sample of its surface, from the camera and in the world's axes
    bottom_z: float  # from the camera
    corners: Floats  # left, top, right and bottom, as fractions of the image
    features: SegmentFeatures
    log_odds: float


def compute_colour_bins(lab: NDArray[np.uint8]) -> Indices:
    """Return each pixel's histogram bin, for an 8-bit CIELAB image."""
    bins = lab // np.array(LAB_BIN_WIDTHS, np.uint8)
    return np.asarray(sum(bins[..., axis] * np.int16(stride) for axis, stride in enumerate(LAB_BIN_STRIDES)))


def build_segment(
    cloud: OrganisedCloud, colour_bins: Indices, region: Region, config: SegmentConfig = SegmentConfig()
) -> Segment | None:
    """Return None if the region is out of range, has no small object's size, or scores too low."""
    window, mask, support_z, is_flat = region
    depth, pixel_count = cloud.depth[window], np.count_nonzero(mask)
    sample = np.divmod(np.flatnonzero(mask)[:: 1 + pixel_count // config.max_point_count], mask.shape[1])
    if (range_m := float(depth[sample].mean())) > config.max_range_m:
        return None
    points = cloud.points[window][sample]
    lower, upper = points.min(axis=0), points.max(axis=0)
    bottom_z = float(lower[2] if support_z is None else support_z)
    span_m, height_m = math.hypot(*(upper - lower)[:2]), upper[2] - bottom_z
    if (height_m < config.min_height_m and not is_flat) or not config.min_size_m < max(
        span_m, height_m
    ) < config.max_size_m:
        return None
    inner = cv2.dilate(mask.view(np.uint8), KERNEL)
    outline = cv2.dilate(inner, KERNEL, iterations=2) > inner
    adjacent_depths = cv2.erode(np.where(mask, depth, np.float32(np.inf)), KERNEL, iterations=3)[outline]
    steps = (depth[outline] - adjacent_depths) / cloud.edge_steps_m[window][outline]
    is_unknown, diagonal_m = depth[outline] == 0, math.hypot(span_m, height_m)
    inside, outside = (np.bincount(colour_bins[window][pixels], minlength=LAB_BIN_COUNT) for pixels in (mask, outline))
    variances = np.linalg.eigvalsh((centred := points - points.mean(axis=0)).T @ centred)
    features = SegmentFeatures(
        bias=1.0,
        has_support=support_z is not None,
        occluded_outline=np.count_nonzero((steps < -2) & ~is_unknown) / len(steps),
        occluding_outline=np.count_nonzero(steps > 1) / len(steps),
        unknown_outline=np.count_nonzero(is_unknown) / len(steps),
        log_roughness=math.log(len(steps) / pixel_count**0.5),
        colour_similarity=np.sqrt(inside * outside).sum() / math.sqrt(pixel_count * len(steps)),
        log_pixel_count=math.log(pixel_count),
        log_solidity=math.log(pixel_count * (range_m / cloud.focal_px / diagonal_m) ** 2),
        thickness=math.sqrt(max(variances[0], 0) / variances[2]),
        log_diagonal=(log_diagonal := math.log(diagonal_m / TYPICAL_DIAGONAL_M)),
        squared_log_diagonal=log_diagonal**2,
    )
    if (log_odds := float(np.dot(features, config.weights))) < config.min_log_odds:
        return None
    (rows, columns), margin = window, REGION_MARGIN_PX
    corners = np.array([columns.start + margin, rows.start + margin, columns.stop - margin, rows.stop - margin])
    return Segment(points, bottom_z, corners / (cloud.depth.shape[::-1] * 2), features, log_odds)
