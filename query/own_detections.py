"""Identifies an object's own detections in a logged frame, among those of its neighbours."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scenemem.memory.events import Detection, Frame
from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.geometry.points import Point


@dataclass(frozen=True, slots=True)
class DetectionMatcherConfig:
    gate_margin_m: float = 0.4  # an object's gate is its half diagonal plus this
    label_mismatch_factor: float = 3.0  # divides the gate for a detection with another label


class ObjectPlacement(NamedTuple):
    """Where an object was, from `since` to `until` in Unix seconds."""

    label: str
    position: Point
    size: Point | None
    since: float = -math.inf
    until: float = math.inf


class DetectionMatcher:
    """An instance is the object's by its id. Any other detection is if no neighbour explains it better."""

    def __init__(
        self,
        placement: ObjectPlacement,
        neighbours: Sequence[ObjectPlacement],
        config: DetectionMatcherConfig = DetectionMatcherConfig(),
    ) -> None:
        self._placement, self._neighbours, self._config = placement, neighbours, config

    def match_detection(self, frame: Frame, instance_ids: set[int]) -> Detection | None:
        """Return the object's detection in `frame`. `instance_ids` are its ids in that frame's session."""
        neighbours = [other for other in self._neighbours if other.since <= frame.time < other.until]
        best_detection, best_cost = None, 1.0
        for detection in frame.detections:
            if detection.instance:
                if detection.instance.id in instance_ids:
                    return detection
            elif (cost := self._compute_cost(self._placement, detection)) < best_cost and all(
                cost <= self._compute_cost(other, detection) for other in neighbours
            ):
                best_detection, best_cost = detection, cost
        return best_detection

    def _compute_cost(self, placement: ObjectPlacement, detection: Detection) -> float:
        """Return the distance in units of the gate."""
        config = self._config
        gate_radius_m = config.gate_margin_m + math.hypot(*placement.size or ()) / 2
        is_same_concept = get_concept(detection.label) == get_concept(placement.label)
        factor = 1.0 if is_same_concept else config.label_mismatch_factor
        return math.dist(detection.position, placement.position) / gate_radius_m * factor


def collect_instance_ids(first_ids: Iterable[int], frames: Iterable[Frame]) -> set[int]:
    """Return `first_ids` and all instances that `frames` report as merged with one of them, directly or not."""
    groups = {
        frozenset((instance.id, *instance.absorbs))
        for frame in frames
        for detection in frame.detections
        if (instance := detection.instance) and instance.absorbs
    }
    instance_ids = set(first_ids)
    while linked_groups := {group for group in groups if not group.isdisjoint(instance_ids)}:
        instance_ids.update(*linked_groups)
        groups -= linked_groups
    return instance_ids
