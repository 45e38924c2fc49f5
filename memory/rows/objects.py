"""Builds the row of one object from its history."""

import math
from collections.abc import Iterable, Mapping

from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.fold.tracking.scene_object import MAX_INTERVAL_TRACKS, SceneObject
from scenemem.memory.fold.tracking.track_estimate import select_majority_label
from scenemem.memory.rows import ObjectRow
from scenemem.memory.rows.diff import round_point, to_milliseconds
from scenemem.memory.rows.object_probabilities import compute_confidence, compute_label_probability
from scenemem.memory.rows.state_history import ObjectHistory, ViewpointLookup

MAX_ATTRIBUTES = 4  # per row
MAX_CANDIDATE_LABELS = 8  # per row
RECLASSIFICATION_WEIGHT = 0.6  # against the detections: a later model overrules them only if it is about as confident


def build_object_row(obj: SceneObject, history: ObjectHistory, get_viewpoint: ViewpointLookup) -> ObjectRow:
    latest_track, annotations = obj.latest_track, obj.annotations
    location = history.interval.compute_location(get_viewpoint)
    states = history.earlier_states + history.interval.build_states(location, None)
    if annotations.label:
        label, label_probability = annotations.label[1], 1.0
    else:
        label = latest_track.label if history.track_count == 1 else _select_label(obj, history)
        label_probability = compute_label_probability(obj, history, label)
    crop, embedding = history.interval.best_crop or history.best_crop, history.latest_embedding
    probabilities = _compute_label_probabilities(history) if history.instance_weight and not annotations.label else {}
    if reclassification := annotations.reclassification:
        embedding = reclassification.embedding or embedding
        if not annotations.label:
            probabilities = _fuse_probabilities(_compute_label_probabilities(history), reclassification.probabilities)
            label = select_majority_label(probabilities) if probabilities else label
            label_probability = probabilities.get(label, label_probability)
    return ObjectRow(
        id=obj.id,
        label=label,
        concept=get_concept(label),
        position=location.position,
        size=round_point(location.box.size) if location.box.is_known else None,
        yaw_deg=round(math.degrees(location.box.yaw) % 180, 1),
        confidence=round(compute_confidence(obj, history), 3),
        label_probability=round(label_probability, 2),
        detections=history.detection_count,
        status=states[-1].status,
        first_seen=states[0].since,
        last_seen=to_milliseconds(latest_track.last_time),
        last_session=latest_track.session,
        attributes=_select_attributes(history.attribute_votes) if history.attribute_votes else (),
        notes=annotations.compute_note_texts() if annotations.notes else (),
        picture=crop.image_name if crop else None,
        room=location.room,
        room_id=location.room_id,
        place=location.place_id,
        seen_from=location.seen_from,
        states=states,
        seen_in=history.seen_in,
        appeared=obj.tracks[0].has_appeared or None,
        names=tuple(probabilities) or None,
        chances=tuple(probabilities.values()) or None,
        embedding=embedding and embedding.vector,
        embedding_model=embedding and embedding.model,
        text="\n".join(line[2] for line in annotations.text_lines) if annotations.text_lines else None,
    )


def _select_label(obj: SceneObject, history: ObjectHistory) -> str:
    """Return the most voted label. An instance takes only one that its source gave, which may be a broader term."""
    votes = history.label_votes
    if obj.latest_track.is_instance:
        given_labels = {track.label for track in obj.tracks[-MAX_INTERVAL_TRACKS:]}
        votes = {label: value for label, value in votes.items() if label in given_labels}
    return select_majority_label(votes)


def _compute_label_probabilities(history: ObjectHistory) -> dict[str, float]:
    """Return the most probable labels in descending order, with probabilities rounded to two decimals."""
    votes = history.label_votes
    total_votes = max(history.instance_weight, sum(votes.values()))
    return _select_top_labels(votes, total_votes)


def _fuse_probabilities(detected: Mapping[str, float], reclassified: Iterable[tuple[str, float]]) -> dict[str, float]:
    votes = {label: RECLASSIFICATION_WEIGHT * probability for label, probability in reclassified}
    for label, probability in detected.items():
        votes[label] = votes.get(label, 0.0) + (1 - RECLASSIFICATION_WEIGHT) * probability
    return _select_top_labels(votes, max(sum(votes.values()), 1.0))


def _select_top_labels(votes: Mapping[str, float], total_votes: float) -> dict[str, float]:
    ranked_labels = sorted(votes, key=lambda label: -votes[label])[:MAX_CANDIDATE_LABELS]
    return {label: probability for label in ranked_labels if (probability := round(votes[label] / total_votes, 2))}


def _select_attributes(votes: Mapping[str, float]) -> tuple[str, ...]:
    """Return the top attributes that have more than half as many votes as the first."""
    ranked_attributes = sorted(votes, key=lambda attribute: -votes[attribute])[:MAX_ATTRIBUTES]
    return tuple(attribute for attribute in ranked_attributes if votes[attribute] > votes[ranked_attributes[0]] / 2)
