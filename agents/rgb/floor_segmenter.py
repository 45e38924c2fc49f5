"""Segments the floor, walls and door thresholds in an RGB image, with a small head on frozen DINOv2 features."""

import math
from functools import lru_cache
from importlib.resources import files
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from scenemem.agents.body import Floats, Observation, compute_pixel_rays
from scenemem.agents.real.observation_conversion import get_colour_image
from scenemem.ingest.models.runtime import ModelRuntime

# The head's weights are fitted to these values: `python -m benchmarks.fit_floor_head` refits them.
BACKBONE = "facebook/dinov2-small"
WEIGHTS_PATH = files(__package__) / "floor_head.npz"
FEATURE_LAYERS = (3, 12)  # an early block locates edges within a patch, and the last one classifies
FEATURE_COUNT = 384 * len(FEATURE_LAYERS)
PATCHES_PER_IMAGE = 320  # approximately; the grid follows the aspect ratio
SUBPATCHES_PER_SIDE = 4
MAX_ELEVATION_DEG = 10  # image rows above this show no floor and little context, and are cropped

# The output channels, which are not mutually exclusive.
FLOOR, FREE_FLOOR, WALL, DOOR = CHANNELS = range(4)  # FREE_FLOOR excludes the floor under furniture


class FloorSegmentation(NamedTuple):
    probabilities: Floats  # (CHANNELS, rows, columns), of the image below `top`
    top: float  # a fraction of the image height

    def sample(self, channel: int, pixels: Floats) -> Floats:
        """Interpolate `channel` at (..., 2) normalised image coordinates. NaN outside the segmented region."""
        image = self.probabilities[channel]
        fractions = np.stack([(pixels[..., 1] - self.top) / (1 - self.top), pixels[..., 0]])
        coordinates = [fraction * side - 0.5 for fraction, side in zip(fractions, image.shape, strict=True)]
        values = ndimage.map_coordinates(image, coordinates, order=1, mode="nearest")
        return np.where(((fractions >= 0) & (fractions <= 1)).all(axis=0), values, np.nan)


def find_first_row(view: Observation, row_count: int) -> int:
    """Return the first of `row_count` image rows that reaches below MAX_ELEVATION_DEG, or at most the middle row."""
    rays = compute_pixel_rays(view.camera, row_count, 3) @ view.world_from_camera[:3, :3].T
    is_above = rays[..., 2] > math.tan(math.radians(MAX_ELEVATION_DEG)) * np.hypot(rays[..., 0], rays[..., 1])
    return int(np.logical_and.accumulate(is_above[: row_count // 2].all(axis=1)).sum())


def build_head() -> Any:
    """Return an untrained head, from (N, FEATURE_COUNT, rows, columns) features to the logits of each sub-patch."""
    from torch import nn

    return nn.Sequential(
        nn.Conv2d(FEATURE_COUNT, 64, 1),
        nn.GELU(),
        nn.Conv2d(64, 64, 3, padding=1, padding_mode="replicate"),
        nn.GELU(),
        nn.Conv2d(64, len(CHANNELS) * SUBPATCHES_PER_SIDE**2, 1),
        nn.PixelShuffle(SUBPATCHES_PER_SIDE),
    )


class FeatureExtractor:
    """The frozen backbone."""

    def __init__(self, device: str | None = None) -> None:
        self._runtime = ModelRuntime(BACKBONE, "AutoModel", device)

    def extract_features(self, image: Any) -> Any:
        """Return the (FEATURE_COUNT, rows, columns) float32 CPU tensor of an (H, W, 3) RGB image."""
        import torch

        (height, width), patch_size = image.shape[:2], self._runtime.model.config.patch_size
        rows, columns = (max(1, round(side * (PATCHES_PER_IMAGE / height / width) ** 0.5)) for side in (height, width))
        inputs = self._runtime.prepare_inputs(
            images=[image], do_center_crop=False, size={"height": rows * patch_size, "width": columns * patch_size}
        )
        states = self._runtime.model(**inputs, output_hidden_states=True).hidden_states
        tokens = torch.stack([states[layer][0, 1:] for layer in FEATURE_LAYERS], dim=1).float().cpu()
        return torch.nn.functional.layer_norm(tokens, tokens.shape[-1:]).flatten(1).T.reshape(-1, rows, columns)


_load_extractor = lru_cache(maxsize=1)(FeatureExtractor)  # a process that runs several episodes loads it once


class FloorSegmenter:
    """The backbone with the fitted head. It segments an `Observation` once, and caches the result for its lifetime."""

    def __init__(self, device: str | None = None) -> None:
        self._extractor = _load_extractor(device)
        self._segmentations: WeakKeyDictionary[Observation, FloorSegmentation] = WeakKeyDictionary()
        import torch

        self._head = build_head().requires_grad_(False)
        with WEIGHTS_PATH.open("rb") as file:
            self._head.load_state_dict({name: torch.tensor(values) for name, values in np.load(file).items()})

    def has_segmented(self, view: Observation) -> bool:
        return view in self._segmentations

    def segment_view(self, view: Observation) -> FloorSegmentation:
        if view not in self._segmentations:
            image = get_colour_image(view)
            first_row = find_first_row(view, len(image))
            logits = self._head(self._extractor.extract_features(image[first_row:])[None])[0]
            self._segmentations[view] = FloorSegmentation(logits.sigmoid().numpy(), first_row / len(image))
        return self._segmentations[view]
