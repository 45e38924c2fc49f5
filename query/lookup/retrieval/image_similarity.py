"""Instance retrieval by query image: a logistic model of the similarities of embeddings and of stored crops."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.index.lookup_cache import LookupCache
from scenemem.memory.index.text_embedder import Vectors
from scenemem.query.lookup.scene_arrays import IndexArray

MAX_NEAREST_OBJECTS = 200
WHITENING_REGULARIZER = 0.001  # a variance: directions in which the objects vary much more than this are damped
WHITENING_PRIOR_COUNT = 10  # with this many other objects, the whitened and the raw cosine have the same share
# Terms of the log-odds that the image shows an object, against its showing none of the scene's: (weight, midpoint).
WHITENED_COSINE_TERM = (20.0, 0.27)
RAW_COSINE_TERM = (30.0, 0.71)
COLOUR_TERM = (11.0, 0.8)
SQUARED_CORRELATION_TERM = (7.5, 0.21)
ROTATION_PENALTY = 1.0  # most images are upright
MIN_LOGIT = -1.4  # a probability of 0.2


class CropSimilarity(NamedTuple):
    """A comparison of the query image's pixels with an object's stored crop."""

    colour: float  # the histograms' Bhattacharyya coefficient, from 0 to 1, under the best illuminant
    correlations: Floats  # (4,) of the best window of the crop, for each rotation of the query


class ImageQuery(NamedTuple):
    embeddings: Mapping[str, Vectors]  # by model name, (rotations, D): row i is of the image after i quarter turns
    compare_crop: Callable[[str], CropSimilarity | None] | None = None  # takes an image hash, and needs four rotations


class ImageMatches(NamedTuple):
    nodes: IndexArray
    logits: Floats

    @property
    def probabilities(self) -> Floats:
        """The probability that each object is the one in the image, if it were the only candidate."""
        probabilities: Floats = 1 / (1 + np.exp(-self.logits))
        return probabilities

    @property
    def softmax(self) -> Floats:
        """The distribution over the objects, given that the image shows one of them."""
        weights: Floats = np.exp(self.logits)
        weights /= weights.sum()
        return weights


def match_image(cache: LookupCache, image_query: ImageQuery, node_mask: Mask) -> ImageMatches:
    """Return the objects in `node_mask` that match `image_query` with at least MIN_LOGIT."""
    node_logits = np.full(len(node_mask), -np.inf)
    for model, rotations in image_query.embeddings.items():
        mean = rotations.mean(axis=0)
        rows, objects = cache.object_images.find_nearest(model, mean, MAX_NEAREST_OBJECTS, np.flatnonzero(node_mask))
        if len(rows):
            # These ignore `node_mask`, so that a filter does not change an object's logit.
            _, neighbours = cache.object_images.find_nearest(model, mean, MAX_NEAREST_OBJECTS)
            logits = _compute_embedding_logits(objects, rotations, neighbours)
            for row, row_logits in zip(rows.tolist(), logits, strict=True):
                row_logits += _compute_crop_logits(image_query, cache.crop_hashes.get(row))
            node_logits[rows] = (logits - ROTATION_PENALTY * (np.arange(len(rotations)) > 0)).max(axis=1)
    return ImageMatches(nodes := np.flatnonzero(node_logits >= MIN_LOGIT), node_logits[nodes])


def _evaluate_term(term: tuple[float, float], values: Floats | float) -> Floats:
    weight, midpoint = term
    return np.asarray(weight * (values - midpoint))


def _compute_crop_logits(image_query: ImageQuery, crop_hash: str | None) -> Floats | float:
    """Return a logit for each rotation, or 0 if there is no crop to compare."""
    if not (crop_hash and image_query.compare_crop and (similarity := image_query.compare_crop(crop_hash))):
        return 0.0
    squared_correlations = similarity.correlations.clip(min=0) ** 2
    colour_logit = _evaluate_term(COLOUR_TERM, similarity.colour)
    return colour_logit + _evaluate_term(SQUARED_CORRELATION_TERM, squared_correlations)


def _compute_embedding_logits(objects: Vectors, rotations: Vectors, neighbours: Vectors) -> Floats:
    """Return (objects, rotations) logits. `neighbours` define the whitening."""
    whitened_objects, whitened_rotations = np.split(
        _whiten_vectors(np.vstack([objects, rotations]), neighbours), [len(objects)]
    )
    raw_share = WHITENING_PRIOR_COUNT / (WHITENING_PRIOR_COUNT + len(neighbours) - 1)
    logits = raw_share * _evaluate_term(RAW_COSINE_TERM, objects @ rotations.T)
    logits += (1 - raw_share) * _evaluate_term(WHITENED_COSINE_TERM, whitened_objects @ whitened_rotations.T)
    return logits


def _whiten_vectors(vectors: Vectors, samples: Vectors) -> Vectors:
    """Return `vectors` (M, D) as unit vectors, after the regularized ZCA whitening of `samples` (N, D).

    The raw cosine mostly measures the category and the blur, and is lower for a large object, whose embedding includes
    its patches. Whitening damps those directions, and emphasizes the ones that separate instances.
    """
    mean = samples.mean(axis=0)
    _, singular_values, axes = np.linalg.svd(samples - mean, full_matrices=False)
    damping = 1 - np.sqrt(WHITENING_REGULARIZER / (singular_values**2 / len(samples) + WHITENING_REGULARIZER))
    whitened = vectors - mean - ((vectors - mean) @ axes.T * damping) @ axes
    normalized: Vectors = whitened / np.linalg.norm(whitened, axis=-1, keepdims=True).clip(1e-6)
    return normalized
