"""The gated likelihood of data association: the log-odds that two estimates are one object at one location."""

import math
from dataclasses import dataclass

from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.fold.tracking.existence import to_probability
from scenemem.memory.fold.tracking.reidentification import Reidentifier, compute_label_agreement
from scenemem.memory.fold.tracking.scene_object import REVISIT_GATE_SCALE
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.fold.tracking.track_estimate import TrackEstimate
from scenemem.memory.geometry.boxes import (
    BoxExtent,
    compute_normalised_distance,
    compute_overlap,
    compute_size_dissimilarity,
)
from scenemem.memory.geometry.points import Point


@dataclass(frozen=True, slots=True)
class AssociationLikelihood:
    """The log-odds of a pair against a new object: `match_log_odds`, less a weight for each difference.

    The defaults describe the noise of one detection.
    """

    gate_scale: float = 1.0  # multiplies the scene's gate radius
    match_log_odds: float = 8.0
    distance_weight: float = 8.0  # of the squared distance in units of the gate. 8 puts a Gaussian's 4 sigma there
    label_weight: float = 4.0  # of 1 - label agreement
    size_weight: float = 2.0  # of the size dissimilarity. It is low, because a view may be partial
    # Added to it in proportion to 1 - label agreement: a sofa may be labelled "bed", but a backpack on it is no sofa.
    relabelled_size_weight: float = 4.5

    def compute_log_odds(
        self, estimate: TrackEstimate, position: Point, box: BoxExtent, label_agreement: float, gate_radius_m: float
    ) -> float:
        """Return the log-odds that `position` and `box` belong to `estimate`, or -inf outside the gate."""
        gate_radius_m *= self.gate_scale
        if box.is_known or estimate.box.is_known:
            squared_distance = compute_normalised_distance(
                estimate.position, estimate.box, position, box, gate_radius_m, estimate.config.gate_fraction
            )
        else:
            squared_distance = (math.dist(position, estimate.position) / gate_radius_m) ** 2
        if squared_distance >= 1:
            return -math.inf
        disagreement = 1 - label_agreement
        size_weight = self.size_weight + disagreement * self.relabelled_size_weight
        return (
            self.match_log_odds
            - self.distance_weight * squared_distance
            - self.label_weight * disagreement
            - size_weight * compute_size_dissimilarity(box, estimate.box)
        )


@dataclass(frozen=True, slots=True)
class AssociationModelConfig:
    """One likelihood, with the noise of each kind of pair."""

    detection: AssociationLikelihood = AssociationLikelihood()
    # Tracks of two sessions: localisation adds to the position error, but a label that many frames voted for is stable.
    revisit: AssociationLikelihood = AssociationLikelihood(
        gate_scale=REVISIT_GATE_SCALE, label_weight=9.0, size_weight=1.0, relabelled_size_weight=24.0
    )
    # The same with an instance, whose box is fused from many views, but whose label varies from session to session.
    instance: AssociationLikelihood = AssociationLikelihood(
        gate_scale=REVISIT_GATE_SCALE,
        distance_weight=6.0,
        label_weight=5.5,
        size_weight=11.0,
        relabelled_size_weight=0.0,
    )
    # The least label agreement of tracks with similar embeddings, or of two bulky boxes, which cannot share a volume.
    relabelled_agreement: float = 0.5
    min_bulky_side_m: float = 0.4
    min_long_side_m: float = 1.2  # a bulky box has such a side. A longer object may be observed one end at a time
    min_return_agreement: float = 0.3  # with an object that has disappeared, whose location any other may take
    min_fragment_overlap: float = 0.3  # the label agreement times the intersection over the smaller box


class AssociationModel:
    """A pair is inside the gate if its log-odds is positive."""

    def __init__(
        self, config: AssociationModelConfig = AssociationModelConfig(), reidentifier: Reidentifier = Reidentifier()
    ) -> None:
        self.config, self._reidentifier = config, reidentifier

    def score_detection(
        self, estimate: TrackEstimate, label: str, position: Point, box: BoxExtent, gate_radius_m: float
    ) -> float:
        """Return the log-odds that a detection belongs to `estimate`."""
        if label == estimate.label or get_concept(label) == estimate.concept:
            agreement = 1.0
        else:
            votes = estimate.label_votes.get(label)
            agreement = math.sqrt(votes / sum(estimate.label_votes.values())) if votes else 0.0
        return self.config.detection.compute_log_odds(estimate, position, box, agreement, gate_radius_m)

    def score_tracks(self, a: Track, b: Track, gate_radius_m: float) -> float:
        """Return the log-odds that two tracks are one object, if either may have as few as one detection."""
        agreement = compute_label_agreement(a, b)
        return self.config.detection.compute_log_odds(a, b.position, b.box, agreement, gate_radius_m)

    def score_revisit(self, existing: Track, track: Track, gate_radius_m: float) -> float:
        """Return the log-odds that `track` observes the object of `existing` again, at the same location."""
        config, has_instance = self.config, existing.is_instance or track.is_instance
        likelihood = config.instance if has_instance else config.revisit
        reach_m = gate_radius_m * likelihood.gate_scale + existing.radius_m + track.radius_m
        if math.dist(existing.position, track.position) > reach_m:
            return -math.inf
        agreement = self.compute_agreement(existing, track)
        if (existing.disappearance and agreement < config.min_return_agreement) or (
            not has_instance and self._reidentifier.has_conflicting_embedding(existing, track)
        ):
            return -math.inf
        if agreement < config.relabelled_agreement and not (has_instance or existing.disappearance):
            is_bulky = (
                max(existing.box.size) > config.min_long_side_m
                and min(*existing.box.size, *track.box.size) > config.min_bulky_side_m
            )
            if is_bulky or self._reidentifier.has_similar_embedding(existing, track):
                agreement = config.relabelled_agreement
        return likelihood.compute_log_odds(existing, track.position, track.box, agreement, gate_radius_m)

    def is_fragment_pair(self, a: Track, b: Track) -> bool:
        """Return whether the smaller of two tracks is a partial segmentation of the larger."""
        return compute_overlap(a, b)[1] * self.compute_agreement(a, b) > self.config.min_fragment_overlap

    def compute_agreement(self, a: Track, b: Track) -> float:
        """Return the label agreement, from 0 to 1. Small objects agree by embedding and size instead.

        Most of those have only the generic label.
        """
        if (log_odds := self._reidentifier.compute_small_object_log_odds(a, b)) > -math.inf:
            return min(2 * to_probability(log_odds), 1.0)
        return compute_label_agreement(a, b)
