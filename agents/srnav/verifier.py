"""What all verifiers share: one candidate for each likely instance, and the guess when none is accepted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from scipy.special import expit, logit

from scenemem.agents.body import Observation
from scenemem.agents.srnav.candidate import GATE_RADIUS_M, TargetCandidate
from scenemem.agents.srnav.recorder import SearchRecorder
from scenemem.memory.events import Detection
from scenemem.memory.geometry.points import Point

# The scale of `compute_belief`.
ACCEPT_LOG_ODDS = 3.9
REJECT_LOG_ODDS = -3.0


@dataclass(frozen=True)
class VerifierConfig:
    min_candidate_log_odds: float = -5.0  # for an instance to become a candidate
    # Depth rays pass through the centre of a table, so free space counts only after the detector has had close views.
    max_miss_distance_m: float = 2.5
    min_stored_class_probability: float = 0.1  # for a stored object with a broader label to match a candidate


class Verifier(ABC):
    """Keeps the target candidates. A subclass decides which of them to accept."""

    def __init__(self, target: str, recorder: SearchRecorder, config: VerifierConfig) -> None:
        self.candidates: list[TargetCandidate] = []
        self._target, self._recorder, self._config = target, recorder, config

    @abstractmethod
    def compute_belief(self, candidate: TargetCandidate) -> float:
        """Return the log-odds to compare with ACCEPT_LOG_ODDS and REJECT_LOG_ODDS."""

    def update(self, view: Observation, detections: Sequence[Detection]) -> None:
        """Update each candidate from its instance in `detections`, and create candidates for likely new instances."""
        instances = {detection.instance.id: detection for detection in detections if detection.instance}
        merged_into = {
            absorbed_id: detection.instance.id
            for detection in detections
            if detection.instance
            for absorbed_id in detection.instance.absorbs or ()
        }
        likely = {
            instance_id: detection
            for instance_id, detection in instances.items()
            if self._get_detection_log_odds(detection) > self._config.min_candidate_log_odds
        }
        for candidate in self.candidates:
            if candidate.instance_id is not None:
                candidate.instance_id = merged_into.get(candidate.instance_id, candidate.instance_id)
            if candidate.stored_log_odds is not None or candidate.instance_id is None:
                self._associate_instance(candidate, likely)
            if candidate.instance_id is not None and candidate.instance_id in instances:
                self._add_detection(candidate, instances[candidate.instance_id], view)
            elif (
                candidate.compute_depth_residual(view) > 0
                and math.dist(candidate.position, view.position) < self._config.max_miss_distance_m
            ):
                candidate.miss_viewpoints.add(view.position)
        for instance_id in likely.keys() - {candidate.instance_id for candidate in self.candidates}:
            candidate = TargetCandidate.from_detection(self._target, likely[instance_id])
            candidate.instance_id = instance_id
            self.candidates.append(candidate)
            self._add_detection(candidate, likely[instance_id], view)
        self._remove_duplicates()

    def add_remembered_candidates(self, candidates: Sequence[TargetCandidate]) -> None:
        self.candidates += candidates

    def apply_verdict(self, candidate: TargetCandidate, is_target: bool) -> None:
        candidate.is_closed = not is_target

    def compute_probability(self, candidate: TargetCandidate) -> float:
        """Return the probability that `candidate` is the target."""
        return float(expit(self._compute_log_odds(candidate)))

    def select_fallback(self, min_probability: float) -> TargetCandidate | None:
        """Return the most probable observed candidate, unless it is below `min_probability` or a fallback exists."""
        observed = [candidate for candidate in self.candidates if candidate.last_viewpoint and not candidate.is_closed]
        best = max(observed, key=self._compute_log_odds, default=None)
        has_fallback = any(candidate.is_fallback for candidate in observed)
        return best if best and not has_fallback and self.compute_probability(best) >= min_probability else None

    def take_inspection_points(self, robot_position: Point) -> list[Point]:
        """Return the positions of candidates that the robot should turn towards. Each is returned only once."""
        return []

    def restart_search(self) -> None:
        """Prepare for another exploration pass."""
        for candidate in self.candidates:
            candidate.is_closed, candidate.is_fallback, candidate.stalled_travel_m = False, False, 0.0

    def find_stored_object(self, candidate: TargetCandidate) -> dict[str, Any] | None:
        """Return the `id`, `concept` and `room` of the scene-graph object that matches `candidate`, if any."""
        rows = self._recorder.events.run_query(
            "srnav/object_at",
            concepts=sorted({self._target, *candidate.labels.values()}),
            id=candidate.object_id,  # one that was retrieved by its embedding may have any label
            position=candidate.position,
            max_distance=GATE_RADIUS_M + candidate.estimate.radius_m / 2,
            min_probability=self._config.min_stored_class_probability,
        )
        return rows[0] if rows else None

    def _compute_log_odds(self, candidate: TargetCandidate) -> float:
        """Return the log-odds of being the target, which is -inf until the candidate is observed in this episode."""
        return -math.inf if candidate.observed_log_odds is None else candidate.observed_log_odds

    def _get_detection_log_odds(self, detection: Detection) -> float:
        assert detection.instance and detection.instance.names
        return float(logit(detection.instance.names[self._target]))

    def _associate_instance(self, candidate: TargetCandidate, detections: Mapping[int, Detection]) -> None:
        """Assign to a remembered or re-detected candidate the most probable instance inside its gate."""
        gated_log_odds = {
            instance_id: self._get_detection_log_odds(detection)
            for instance_id, detection in detections.items()
            if candidate.compute_association_cost(replace(detection, label=self._target)) < 1
        }
        best_id = max(gated_log_odds, key=gated_log_odds.__getitem__, default=None)
        if best_id is not None and (
            candidate.observed_log_odds is None or gated_log_odds[best_id] > candidate.observed_log_odds
        ):
            candidate.instance_id = best_id

    def _add_detection(self, candidate: TargetCandidate, detection: Detection, view: Observation) -> None:
        candidate.add_detection(detection, view.position)
        candidate.observed_log_odds = self._get_detection_log_odds(detection)
        candidate.inspected_fraction = max(candidate.inspected_fraction, detection.quality or 0)

    def _remove_duplicates(self) -> None:
        """Among candidates with the same instance, keep the one with the highest stored log-odds."""
        ascending = sorted(
            self.candidates,
            key=lambda candidate: -math.inf if candidate.stored_log_odds is None else candidate.stored_log_odds,
        )
        best_by_instance = {candidate.instance_id: candidate for candidate in ascending}
        self.candidates = [
            candidate
            for candidate in self.candidates
            if candidate.instance_id is None or best_by_instance[candidate.instance_id] is candidate
        ]
