"""RAMM's error correction: the VLM verifies a possible false positive, and re-detects a false negative (equation 8)."""

from collections.abc import Sequence

from scenemem.agents.body import Observation
from scenemem.agents.models import Vlm
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.memory.events import Detection
from scenemem.memory.fold.synonyms import get_concept


class VlmVerifier:
    """Queries the VLM about one episode's target, and discards the answers that carry no information."""

    def __init__(self, target: str, vlm: Vlm) -> None:
        self._target, self._vlm = target, vlm
        self._has_positive_answer = False

    def verify_candidate(self, candidate: TargetCandidate, view: Observation, detections: Sequence[Detection]) -> None:
        """Add the VLM's answer from `view`, which has `detections`, to the candidate."""
        answer = self._vlm.verify(view, self._target, candidate.position, candidate.context)
        self._has_positive_answer |= bool(answer)
        if answer is None or not (answer or self._is_negative_answer_reliable(candidate, view, detections)):
            candidate.unanswered_viewpoints.add(view.position)
        else:
            candidate.vlm_answers[view.position] = answer

    def redetect_target(self, view: Observation, context: str) -> Detection | None:
        """Return a target that the VLM finds in `view`, and then also verifies.

        A result with an instance is omitted: it is a new track of the detector, which reports it from the next view on.
        """
        detection = self._vlm.look_for(view, self._target, context)
        if detection and not detection.instance and self._vlm.verify(view, self._target, detection.position):
            self._has_positive_answer = True
            return detection
        return None

    def _is_negative_answer_reliable(
        self, candidate: TargetCandidate, view: Observation, detections: Sequence[Detection]
    ) -> bool:
        """Run a positive control, since a small VLM may answer no to every question.

        The VLM must confirm the candidate's competing label or, if it has none, any object during the episode.
        """
        if candidate.competing_label:
            return bool(self._vlm.verify(view, candidate.competing_label, candidate.position))
        controls = [detection for detection in detections if get_concept(detection.label) != self._target]
        if controls and not self._has_positive_answer:
            control = max(controls, key=lambda detection: detection.score)
            self._has_positive_answer = bool(self._vlm.verify(view, control.label, control.position))
        return self._has_positive_answer
