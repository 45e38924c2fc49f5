"""Compares a query image's pixels with objects' stored crops, by colour histogram and by template matching.

A tight or blurred image lacks the outline by which an embedding recognizes an object, but keeps its colours and layout.
"""

import io
import itertools
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.ndimage import gaussian_filter

from scenemem.errors import SceneMemError
from scenemem.memory.geometry.arrays import Floats
from scenemem.query.lookup.retrieval.image_similarity import CropSimilarity

HISTOGRAM_SIDE_PX = 32
BLACK_OFFSET = 16.0  # added to pixel values before the logarithm, since dark pixels have a noisy chromaticity
# From log RGB to opponent axes: intensity, red against blue, and green against both.
AXES_FROM_LOG_RGB = np.array([[1 / 3, 1 / 3, 1 / 3], [1, 0, -1], [-0.5, 1, -0.5]])
AXIS_RANGES = np.array([np.log([BLACK_OFFSET, 256 + BLACK_OFFSET]), (-1.12, 1.12), (-0.6, 0.6)])
BIN_COUNTS = (8, 16, 12)
SMOOTHING_BINS = 0.8  # standard deviation
# Standard deviations of the pixels' Gaussian weights, in half sides. A stored crop has a margin around its object.
CROP_SIGMA, QUERY_SIGMA = 0.45, 0.9
# The (9, 3) RGB gains of the illuminant hypotheses: darker to brighter, and cooler to warmer.
ILLUMINANT_GAINS = np.exp(
    [exposure + np.array([tint, 0, -tint]) for exposure, tint in itertools.product((-0.4, 0, 0.4), (-0.14, 0, 0.14))]
)
TEMPLATE_SIDE_PX = 8  # coarse enough for a change of viewpoint
PYRAMID_SIDES_PX = (8, 10, 12, 14, 16)  # of a stored crop, so the query spans from all of its side to half
MAX_TEMPLATE_SHIFT_PX = 2  # from the crop's centre
TEMPLATE_NOISE_ENERGY = 0.2  # added to a window's sum of squares, so that a plain one correlates with nothing


class CropMatcher:
    """Compares one query `image` with stored crops. `read_image` returns the JPEG that has a hash."""

    def __init__(self, image: Image.Image, read_image: Callable[[str], bytes]) -> None:
        self._read_image = read_image
        pixels = _resize_image(image, HISTOGRAM_SIDE_PX)
        self._histograms = np.array([_compute_histogram(pixels * gains, QUERY_SIGMA) for gains in ILLUMINANT_GAINS])
        template = _to_opponent_axes(_resize_image(image, TEMPLATE_SIDE_PX))
        rotations = np.array([np.rot90(template, quarter_turns) for quarter_turns in range(4)])
        self._templates = _normalize_windows(rotations.transpose(0, 3, 1, 2))

    def compare_crop(self, image_hash: str) -> CropSimilarity | None:
        """Return None if the crop is pruned, lost or malformed."""
        try:
            with Image.open(io.BytesIO(self._read_image(image_hash)), formats=["JPEG"]) as jpeg:
                jpeg.draft("RGB", (HISTOGRAM_SIDE_PX, HISTOGRAM_SIDE_PX))
                crop = jpeg.convert("RGB")
        except (SceneMemError, OSError, Image.DecompressionBombError):
            return None
        histogram = _compute_histogram(_resize_image(crop, HISTOGRAM_SIDE_PX), CROP_SIGMA)
        correlations = self._templates @ _extract_windows(crop).T
        return CropSimilarity(float((self._histograms @ histogram).max()), correlations.max(axis=1))


def _resize_image(image: Image.Image, side_px: int) -> Floats:
    return np.asarray(image.resize((side_px, side_px), Image.Resampling.BOX), float)


def _to_opponent_axes(pixels: Floats) -> Floats:
    values: Floats = np.log(pixels + BLACK_OFFSET) @ AXES_FROM_LOG_RGB.T
    return values


def _compute_histogram(pixels: Floats, sigma: float) -> Floats:
    """Return the square root of the centre-weighted, smoothed and normalized histogram: a unit vector."""
    fractions = (_to_opponent_axes(pixels).reshape(-1, 3) - AXIS_RANGES[:, 0]) / np.ptp(AXIS_RANGES, axis=1)
    bins = np.ravel_multi_index(tuple((fractions * BIN_COUNTS).astype(int).T), BIN_COUNTS, mode="clip")
    axis_weights = np.exp(-0.5 * (np.linspace(-1, 1, len(pixels)) / sigma) ** 2)
    counts = np.bincount(bins, np.outer(axis_weights, axis_weights).ravel(), int(np.prod(BIN_COUNTS)))
    smoothed = gaussian_filter(counts.reshape(BIN_COUNTS), SMOOTHING_BINS).ravel()
    histogram: Floats = np.sqrt(smoothed / smoothed.sum())
    return histogram


def _extract_windows(crop: Image.Image) -> Floats:
    """Return a normalized row for each window of the template's size, near the centre of each pyramid level."""
    levels = []
    for side_px in PYRAMID_SIDES_PX:
        margin = max((side_px - TEMPLATE_SIDE_PX) // 2 - MAX_TEMPLATE_SHIFT_PX, 0)
        level = _to_opponent_axes(_resize_image(crop, side_px))[margin : side_px - margin, margin : side_px - margin]
        windows = sliding_window_view(level, (TEMPLATE_SIDE_PX, TEMPLATE_SIDE_PX), (0, 1))
        levels.append(windows.reshape(-1, *windows.shape[2:]))
    return _normalize_windows(np.concatenate(levels))


def _normalize_windows(windows: Floats) -> Floats:
    """Flatten (N, 3, side, side) `windows` to rows whose dot product is their normalized cross-correlation.

    In log colours an illuminant is an offset, which subtracting each channel's mean removes.
    """
    centred = (windows - windows.mean(axis=(2, 3), keepdims=True)).reshape(len(windows), -1)
    normalized: Floats = centred / np.sqrt((centred**2).sum(axis=1, keepdims=True) + TEMPLATE_NOISE_ENERGY)
    return normalized
