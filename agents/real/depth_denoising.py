"""Edge-preserving denoising of a depth image, whose noise would otherwise hide the surface normals beyond 2 m."""

import math

import numpy as np

from scenemem.memory.geometry.arrays import Floats

DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))  # (row, column) offsets. Each pairs two opposite neighbours
DILATIONS = (1, 2, 4)  # of the 3 x 3 kernel, per pass
OUTLIER_STD_COUNT = 3.5  # a pair whose mean is farther from the centre pixel lies across an edge
NOISE_FACTOR_PER_PASS = 0.4  # by which a pass multiplies the standard deviation
MAX_MISSING_NEIGHBOURS = 2  # of 8, for an invalid pixel to be a dropout and not part of a hole
STD_PER_MEDIAN_DEVIATION = 1.4826  # for a normal distribution


def denoise_depth(depth: Floats) -> Floats:
    """Return `depth` (in metres, 0 where invalid) with dropouts filled and noise smoothed by an à-trous sigma filter.

    It filters inverse depth, which is affine over a plane, and whose noise is uniform with a triangulating sensor.
    The noise level is estimated from the image, so exact depth is preserved.
    """
    inverse_depth = _invert_depth(depth.astype(np.float32))
    noise_std = _estimate_noise_std(inverse_depth)
    inverse_depth = _fill_dropouts(inverse_depth)
    for index, dilation in enumerate(DILATIONS):
        tolerance = OUTLIER_STD_COUNT * noise_std * NOISE_FACTOR_PER_PASS**index
        inverse_depth = _average_inlier_pairs(inverse_depth, dilation, tolerance)
    return np.nan_to_num(_invert_depth(inverse_depth))


def _invert_depth(values: Floats) -> Floats:
    """Return the reciprocal of each positive value, and NaN elsewhere."""
    return 1 / np.where(values > 0, values, np.float32(np.nan))


def _estimate_noise_std(image: Floats) -> float:
    """Estimate the standard deviation of uncorrelated noise from the median second difference along the rows."""
    residuals = np.abs(np.diff(image[::4], 2))
    residuals = residuals[np.isfinite(residuals)]
    return STD_PER_MEDIAN_DEVIATION * float(np.median(residuals)) / math.sqrt(6) if residuals.size else 0.0


def _list_neighbour_pairs(image: Floats, dilation: int) -> list[tuple[Floats, ...]]:
    """Return two oppositely shifted copies of `image` for each of DIRECTIONS, with NaN beyond the border."""
    padded, (rows, columns) = np.pad(image, dilation, constant_values=np.nan), image.shape
    return [
        tuple(
            padded[dilation + step * down :, dilation + step * right :][:rows, :columns]
            for step in (dilation, -dilation)
        )
        for down, right in DIRECTIONS
    ]


def _fill_dropouts(image: Floats) -> Floats:
    """Replace each isolated NaN with one of its middle-ranked neighbours, since a mean would lie across an edge."""
    is_missing = np.isnan(image)
    neighbours = np.sort([shifted[is_missing] for pair in _list_neighbour_pairs(image, 1) for shifted in pair], axis=0)
    is_dropout = np.isnan(neighbours).sum(axis=0) <= MAX_MISSING_NEIGHBOURS
    filled = image.copy()
    filled[is_missing] = np.where(is_dropout, neighbours[len(neighbours) // 2 - 1], np.nan)
    return filled


def _average_inlier_pairs(image: Floats, dilation: int, tolerance: float) -> Floats:
    """Average each pixel with the pairs of opposite neighbours whose mean is within `tolerance` of it."""
    residual_sums, counts = np.zeros_like(image), np.ones_like(image)
    for first, second in _list_neighbour_pairs(image, dilation):
        residuals = first + second - 2 * image
        is_inlier = np.abs(residuals) < 2 * tolerance
        residual_sums += np.where(is_inlier, residuals, 0)
        counts += 2 * is_inlier
    return image + residual_sums / counts
