"""An object's `confidence`, the probability that it is real, and its `label_probability`."""

from collections.abc import Collection, Mapping
from statistics import fmean

from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.fold.tracking.existence import to_probability
from scenemem.memory.fold.tracking.scene_object import MAX_INTERVAL_TRACKS, SceneObject
from scenemem.memory.rows.state_history import ObjectHistory


def compute_confidence(obj: SceneObject, history: ObjectHistory) -> float:
    """Return the probability that the object is no false positive, whatever its label and its status."""
    annotations, latest_track = obj.annotations, obj.latest_track
    if annotations.label or annotations.hidden:
        return 1.0  # a user has confirmed it
    if not latest_track.is_instance:  # each detection that agrees on the label adds its score to the log-odds
        return to_probability(max(history.label_votes.values()))
    if (log_odds := latest_track.existence.provisional_log_odds) is not None:
        return to_probability(log_odds)
    # An instance's score already covers all its views, and a source repeats its errors in the next session.
    return fmean(track.score for track in obj.tracks[-MAX_INTERVAL_TRACKS:] if track.is_instance)


def compute_label_probability(obj: SceneObject, history: ObjectHistory, label: str) -> float:
    """Return the mean probability of `label` in the latest instances or, for plain detections, its share of votes.

    A label that is not among its instance's class probabilities is a broader term for those classes.
    """
    concepts = {get_concept(label)}
    if not obj.latest_track.is_instance:
        return _sum_by_concept(history.label_votes, concepts) / sum(history.label_votes.values())
    instances = [track for track in obj.tracks[-MAX_INTERVAL_TRACKS:] if track.is_instance]
    for track in instances:
        classes = set(map(get_concept, track.class_probabilities or ()))
        if track.label == label and track.concept not in classes:
            concepts |= classes
    return fmean(
        min(_sum_by_concept(track.class_probabilities or {track.label: track.score}, concepts), 1.0)
        for track in instances
    )


def _sum_by_concept(values_by_label: Mapping[str, float], concepts: Collection[str]) -> float:
    return sum(value for label, value in values_by_label.items() if get_concept(label) in concepts)
