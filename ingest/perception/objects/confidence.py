"""Estimates each classified track's confidence: the probability that it is one real object, and no duplicate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from scenemem.ingest.perception.objects.instance_tracker import TrackedInstance
from scenemem.ingest.perception.objects.proposal_nms import compute_class_similarity
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.box_array import OrientedBoxArray

# Logistic regression weights for a track with no duplicate margin. `python -m benchmarks.fit_rooms` fits them.
CONFIDENCE_WEIGHTS = {
    "bias": 1.23,
    "objectness_log_odds": 0.54,
    "log_family_probability": 1.45,  # a fragment resembles no class in particular
    "log_size": 1.38,  # of a cube with its box's volume
}


@dataclass(frozen=True, slots=True)
class ConfidenceConfig:
    max_objectness: float = 0.99
    max_duplicate_gap_m: float = 0.15
    min_duplicate_similarity: float = 0.5  # of the class probabilities
    # The annotations omit many smaller objects, so they cannot tell what size implies below this range.
    size_range_m: tuple[float, float] = (0.35, 1.0)
    min_family_probability: float = 0.05


def estimate_confidences(
    tracks: Sequence[TrackedInstance], vocabulary: ClassVocabulary, config: ConfidenceConfig
) -> Floats:
    """Return the (tracks,) confidences. A small object's objectness is fitted separately, and is not recalibrated."""
    if not tracks:
        return np.zeros(0)
    features = compute_confidence_features(tracks, vocabulary, config)
    log_odds = np.where(
        [track.is_small_object for track in tracks],
        features["objectness_log_odds"],
        sum(CONFIDENCE_WEIGHTS[name] * values for name, values in features.items()),
    )
    confidences: Floats = expit(log_odds - compute_duplicate_margins(tracks, config))
    return confidences


def compute_confidence_features(
    tracks: Sequence[TrackedInstance], vocabulary: ClassVocabulary, config: ConfidenceConfig
) -> dict[str, Floats]:
    """Return a (tracks,) array for each key of CONFIDENCE_WEIGHTS."""
    family_probabilities = [track.probabilities @ vocabulary.get_family_mask(track.probabilities) for track in tracks]
    return {
        "bias": np.ones(len(tracks)),
        "objectness_log_odds": _compute_objectness_log_odds(tracks, config),
        "log_family_probability": np.log(np.maximum(family_probabilities, config.min_family_probability)),
        "log_size": np.log(np.clip(np.cbrt([track.box.volumes[0] for track in tracks]), *config.size_range_m)),
    }


def compute_duplicate_margins(tracks: Sequence[TrackedInstance], config: ConfidenceConfig) -> Floats:
    """Return, for each track, the log-odds by which an adjacent track of a similar class is more probable.

    Patch embeddings spread from an object onto its surroundings, which then form a weaker object of the same class.
    """
    boxes = OrientedBoxArray.concatenate([track.box for track in tracks])
    is_adjacent = replace(boxes, sizes=boxes.sizes + 2 * config.max_duplicate_gap_m).compute_overlaps(boxes)[0] > 0
    probabilities = np.array([track.probabilities for track in tracks])
    is_similar = compute_class_similarity(probabilities, probabilities) > config.min_duplicate_similarity
    log_odds = _compute_objectness_log_odds(tracks, config)
    margins: Floats = ((log_odds - log_odds[:, None]) * (is_adjacent & is_similar)).max(axis=1)
    return margins


def _compute_objectness_log_odds(tracks: Sequence[TrackedInstance], config: ConfidenceConfig) -> Floats:
    log_odds: Floats = logit(np.minimum([track.objectness for track in tracks], config.max_objectness))
    return log_odds
