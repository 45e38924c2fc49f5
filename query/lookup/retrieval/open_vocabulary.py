"""Open-vocabulary retrieval: matches a noun with objects' label distributions and their image-text embeddings."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.index.lookup_cache import LookupCache
from scenemem.memory.index.text_embedder import Vectors
from scenemem.query.lookup.language.noun_similarity import (
    MIN_MATCH_SCORE,
    STRONG_MATCH_SCORE,
    SYNONYM_SCORE,
    parse_noun_phrase,
    score_noun_match,
)
from scenemem.query.lookup.request import Description
from scenemem.query.lookup.retrieval.text_matching import TextScores
from scenemem.query.lookup.scene_arrays import IndexArray

MAX_NEAREST_OBJECTS = 50
MATCH_SCORE_EXPONENT = 2  # discounts an inexact label, because perception could have chosen the exact one
# Piecewise-linear calibration from class probability to match score, for an object whose label is no strong match.
# Perception chooses among hundreds of labels, so the only object with P(lamp) = 0.15 is usually the lamp.
CALIBRATION_PROBABILITIES = (0.04, 0.12, 0.5)
CALIBRATION_SCORES = (0.0, MIN_MATCH_SCORE, STRONG_MATCH_SCORE - 0.01)


class ImageTextEncoder(Protocol):
    """Access to perception's image-text models, which load on first use."""

    default_model: str

    def get_label_vocabulary(self) -> Sequence[str]:
        """Return the labels among which perception classifies."""

    def get_small_object_labels(self) -> Sequence[str]:
        """Return those of the labels that a small object can have."""

    def embed_label(self, model: str, name: str) -> Vectors | None:
        """Return the text embedding of `name`, or None if `model` is unavailable."""

    def embed_images(self, model: str, images: Sequence[Any]) -> Vectors:
        """Return an embedding for each RGB array of shape (height, width, 3)."""

    def compute_label_probabilities(self, model: str, name: Vectors, objects: Vectors) -> Vectors:
        """Return for each object embedding the probability of the label embedding `name` against the vocabulary."""


def sum_label_probabilities(cache: LookupCache, text_scores: TextScores) -> Floats:
    """Return each object's probability of having a matching label, or NaN if it has no label distribution."""
    labels, object_count = cache.label_candidates, len(cache.objects)
    weights = (
        np.where(text_scores >= MIN_MATCH_SCORE, text_scores**MATCH_SCORE_EXPONENT, 0)[labels["text"]]
        * labels["chance"]
        * labels["alive"]
    )
    has_distribution = np.bincount(labels["object"], labels["alive"], object_count) > 0
    return np.where(has_distribution, np.bincount(labels["object"], weights, object_count).clip(max=1), np.nan)


def is_among_labels(noun: str, labels: Sequence[str]) -> bool:
    """Return whether `labels` include `noun` or a synonym of it."""
    query = parse_noun_phrase(noun)
    return any(
        label.category == query.category and score_noun_match(query, label) >= SYNONYM_SCORE
        for label in map(parse_noun_phrase, labels)
    )


def needs_zero_shot(encoder: ImageTextEncoder, noun: str, label_probabilities: Floats) -> bool:
    """Return whether a `noun` that perception has already scored is to be sought in the embeddings too.

    A small object's crop has few pixels, so its true class is often not among the stored ones.
    """
    has_match = (label_probabilities >= CALIBRATION_PROBABILITIES[1]).any()
    return not has_match and is_among_labels(noun, encoder.get_small_object_labels())


def classify_zero_shot(cache: LookupCache, encoder: ImageTextEncoder, phrase: str, rows: IndexArray) -> Floats:
    """Return each object's probability of being real and `phrase`, by its embedding, or NaN if it was not scored.

    The objects in `rows` are scored if they have an embedding, and so are the nearest neighbours of `phrase`.
    """
    probabilities = np.full(len(cache.objects), np.nan)
    for model in cache.object_images.list_models():
        if (text_embedding := encoder.embed_label(model, phrase)) is not None:
            for count, candidate_rows in ((MAX_NEAREST_OBJECTS, None), (len(rows), rows))[: 1 + bool(len(rows))]:
                found_rows, embeddings = cache.object_images.find_nearest(model, text_embedding, count, candidate_rows)
                probabilities[found_rows] = encoder.compute_label_probabilities(model, text_embedding, embeddings)
    return np.asarray(probabilities * cache.objects["confidence"])


def fuse_probabilities(label_probabilities: Floats, phrase_probabilities: Floats, *, is_label_broader: bool) -> Floats:
    """Combine the probability of a matching label with the zero-shot probability of the whole phrase.

    A broader label counts only as far as the embedding supports the phrase: not every bottle is a mustard bottle.
    """
    if is_label_broader:
        support = np.fmin(phrase_probabilities / CALIBRATION_PROBABILITIES[1], 1)
        label_probabilities = label_probabilities * support
    probabilities: Floats = np.maximum(label_probabilities, np.nan_to_num(phrase_probabilities))
    return probabilities


def format_image_phrase(description: Description) -> str:
    """Return the words of `description` that an image can show: "blue mug", or "bottle of water"."""
    complements = [
        f"of {relation.to.noun}" for relation in description.relations if relation.how == "of" and not relation.negated
    ]
    adjectives = [] if description.is_missing else description.looks
    return " ".join([*adjectives, description.noun, *complements[:1]])


def calibrate_match_scores(probabilities: Floats, label_scores: Floats) -> Floats:
    """Combine each object's class probability and the lexical score of its label into one match score."""
    strong_scores = STRONG_MATCH_SCORE + (np.minimum(label_scores, SYNONYM_SCORE) - STRONG_MATCH_SCORE) * probabilities
    scores: Floats = np.where(
        label_scores >= STRONG_MATCH_SCORE,
        strong_scores,
        np.interp(probabilities, CALIBRATION_PROBABILITIES, CALIBRATION_SCORES),
    )
    return scores.astype(np.float32)
