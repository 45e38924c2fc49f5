"""The label, position and bounding box fused from a track's detections."""

import math
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

from scenemem.memory.events import Detection
from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.fold.undo_log import Immutable
from scenemem.memory.geometry.boxes import UNKNOWN_EXTENT, BoxExtent
from scenemem.memory.geometry.extent_estimate import ExtentEstimate
from scenemem.memory.geometry.points import Point


@dataclass(frozen=True, slots=True)
class TrackEstimateConfig(Immutable):
    # The gate on the distance between two box centres, as a fraction of their summed extents. At 0.5 the boxes touch,
    # so smaller values keep two adjacent chairs separate.
    gate_fraction: float = 0.45
    min_alternative_label_fraction: float = 0.1  # of the winning label's votes
    # Cap on the weight of a small object's mean position, so that the mean follows a small displacement. Large objects
    # have no cap: they are observed in parts, and their mean must not drift towards the visible part.
    max_small_object_weight: float = 300.0
    max_small_object_radius_m: float = 0.5
    min_detection_weight: float = 0.01  # added to each score, so that a score of 0 still yields a position

    def compute_box_radius(self, box: BoxExtent) -> float:
        """Return the distance in metres by which `box` widens the association gate."""
        return self.gate_fraction * max(math.hypot(*box.size[:2]), box.size[2])


def get_detection_box(detection: Detection) -> BoxExtent:
    return (
        UNKNOWN_EXTENT if detection.size is None else BoxExtent(detection.size, math.radians(detection.yaw_deg or 0.0))
    )


class TrackEstimate:
    """A score-weighted running mean of detections. For an instance, the latest detection replaces the estimate."""

    __slots__ = (
        "box", "class_probabilities", "concept", "config", "detection_count", "is_instance", "label", "label_votes",
        "position", "radius_m", "score", "shape", "total_weight",
    )  # fmt: skip

    def __init__(self, detection: Detection, config: TrackEstimateConfig = TrackEstimateConfig()) -> None:
        """Initialise at `detection`, which has no weight until it is passed to `fuse_detection`."""
        self.config = config
        self.label, self.concept = detection.label, get_concept(detection.label)
        self.label_votes = {detection.label: 0.0}  # for an instance: its class probabilities, with `label` as the top
        self.class_probabilities: Mapping[str, float] | None = None  # the latest `Instance.names`, unchanged
        self.score = detection.score  # of an instance's latest detection
        self.position = detection.position
        self.shape: ExtentEstimate | None = None
        self.box, self.radius_m = UNKNOWN_EXTENT, 0.0
        self.total_weight, self.detection_count = 0.0, 0
        self.is_instance = detection.instance is not None

    def fuse_detection(self, detection: Detection) -> float:
        """Update the estimate, and return the detection's score weighted by its quality."""
        score = detection.score if detection.quality is None else detection.score * detection.quality
        weight = score + self.config.min_detection_weight
        self.detection_count += 1
        if detection.instance:
            self._replace_estimate(detection, detection.instance.names)
            self.score = score
            return score
        if detection.label == self.label:
            self.label_votes[detection.label] += weight
        else:
            self._add_label_vote(detection.label, weight)
        shape = None if detection.size is None else ExtentEstimate.from_extent(get_detection_box(detection))
        self._fuse_geometry(detection.position, shape, weight)
        return score

    def fuse_estimate(self, other: "TrackEstimate") -> None:
        for label, votes in other.label_votes.items():
            self._add_label_vote(label, votes)
        self._fuse_geometry(other.position, other.shape, other.total_weight)
        self.detection_count += other.detection_count

    def save_estimate(self) -> dict[str, Any]:
        """Return a copy of the label and geometry fields, for `restore_estimate`."""
        excluded = ("config", "detection_count")
        return {name: copy(getattr(self, name)) for name in TrackEstimate.__slots__ if name not in excluded}

    def restore_estimate(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    @property
    def has_inconsistent_labels(self) -> bool:
        """Whether no two detections agree on a label, which is typical of coincident false positives."""
        return len(self.label_votes) == self.detection_count > 1

    def has_alternative_label(self, label: str) -> bool:
        """Return whether `label` has a significant fraction of the votes."""
        votes = self.label_votes
        return votes.get(label, 0.0) > self.config.min_alternative_label_fraction * votes[self.label]

    def _replace_estimate(self, detection: Detection, class_probabilities: Mapping[str, float] | None) -> None:
        label = detection.label
        if class_probabilities or label != self.label or self.detection_count == 1:
            self.label, self.concept = label, get_concept(label)
            self.class_probabilities = class_probabilities
            self.label_votes = votes = {label: 0.0, **(class_probabilities or {})}
            votes[label] = max(votes.values()) or detection.score + self.config.min_detection_weight
        self.position, self.total_weight = detection.position, 1.0
        if detection.size and (box := get_detection_box(detection)) != self.box:
            self.shape, self.box, self.radius_m = (
                ExtentEstimate.from_extent(box),
                box,
                self.config.compute_box_radius(box),
            )

    def _add_label_vote(self, label: str, weight: float) -> None:
        self.label_votes[label] = self.label_votes.get(label, 0.0) + weight
        self.label = select_majority_label(self.label_votes)
        self.concept = get_concept(self.label)

    def _fuse_geometry(self, position: Point, shape: ExtentEstimate | None, weight: float) -> None:
        config, total_weight = self.config, self.total_weight + weight
        fraction = weight / total_weight
        if total_weight < config.max_small_object_weight or self.radius_m > config.max_small_object_radius_m:
            self.total_weight = total_weight
        else:
            self.total_weight = config.max_small_object_weight
        x, y, z = self.position
        dx, dy, dz = position[0] - x, position[1] - y, position[2] - z
        self.position = (x + fraction * dx, y + fraction * dy, z + fraction * dz)
        if shape is not None:
            self.shape = shape if self.shape is None else self.shape.fuse(shape, (dx, dy, dz), fraction)
            self.box = self.shape.box
            self.radius_m = config.compute_box_radius(self.box)


def select_majority_label(label_votes: Mapping[str, float]) -> str:
    """Return the most voted label of the most voted concept. Ties go to the first in `label_votes`."""
    if len(label_votes) == 1:
        return next(iter(label_votes))
    concept_votes: dict[str, float] = {}
    for label, votes in label_votes.items():
        concept = get_concept(label)
        concept_votes[concept] = concept_votes.get(concept, 0.0) + votes
    if len(concept_votes) == len(label_votes):
        return max(label_votes, key=label_votes.__getitem__)
    return max(label_votes, key=lambda label: (concept_votes[get_concept(label)], label_votes[label]))
