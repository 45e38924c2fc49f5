"""RAMM, the Relation-aware Matching Module.

Appearance, memory, the room and context objects (equation 7), competing candidates and VLM answers are summed as
log-odds.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy.special import expit

from scenemem.agents.body import Observation
from scenemem.agents.models import MIN_VIEWPOINT_SEPARATION_M, Vlm
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.agents.srnav.cues import CueRow
from scenemem.agents.srnav.indefinite_article import add_article
from scenemem.agents.srnav.recorder import SearchRecorder
from scenemem.agents.srnav.relation_matching import RelationMatcher, RelationMatchingConfig
from scenemem.agents.srnav.verifier import ACCEPT_LOG_ODDS, REJECT_LOG_ODDS, Verifier, VerifierConfig
from scenemem.agents.srnav.vlm_verification import VlmVerifier
from scenemem.memory.events import Detection
from scenemem.memory.geometry.points import Point, is_near_any

UNDECIDED_BELIEF = -0.5  # between REJECT_LOG_ODDS and 0: approached, but not stopped at


@dataclass(frozen=True)
class RammConfig(VerifierConfig):
    stop_log_odds: float = -0.3  # above this, a candidate is accepted
    stop_log_odds_with_memory: float = 0.3  # the same, while the memory has a better candidate
    max_inspection_gain: float = 1.5  # log-odds that closer views may still add

    # A lookalike scores lower than the true target, so each candidate is penalised by its margin to the best one.
    competitor_penalty_weight: float = 0.4
    max_competitor_penalty: float = 2.0

    # Stored and observed log-odds are correlated, so they are fused as weight * (stored + observed) + bias.
    fusion_weight: float = 0.6
    fusion_bias: float = 1.2
    max_memory_gain: float = 3.5  # so that the memory cannot validate a different object at the target's position
    unremembered_log_odds: float = -3.0  # stored log-odds of other candidates, while the memory has a likely one
    # Above this, a remembered candidate that outranks all others is inspected, which costs less than a blind search.
    min_best_stored_log_odds: float = -2.0

    context_weight: float = 1.7  # log-odds per unit of `TargetCandidate.support`
    baseline_support: float = 0.15  # the support of a typical object
    # For a room type that the DSRG does not expect. It only halves the odds, since room classification is unreliable.
    room_misfit_log_odds: float = -0.7
    relation_matching: RelationMatchingConfig = RelationMatchingConfig()

    # The robot turns towards a candidate that it has seen only in passing.
    min_turn_log_odds: float = -4.5
    max_turn_inspected_fraction: float = 0.5
    min_turn_distance_m: float = 1.4  # to the candidate's footprint
    max_turn_distance_m: float = 3.5

    log_odds_per_answer: float = 1.7  # for a VLM with 85% accuracy
    max_verification_log_odds: float = 3.0  # above this, the VLM is not queried
    min_relabel_margin: int = 2  # net VLM answers that relabel an object
    min_removal_margin: int = 3  # net negative VLM answers that reject an object with no competing label
    max_redetection_distance_m: float = 3.8
    redetection_log_odds: float = -2.5  # the least observed log-odds of an object that the VLM has re-detected


class Ramm(Verifier):
    """Fuses the evidence for each candidate, and writes conclusive verdicts to the memory.

    Args:
        related_objects: The `srnav/cues` row of each object category that the DSRG relates to `target`.
    """

    _config: RammConfig

    def __init__(
        self,
        target: str,
        recorder: SearchRecorder,
        vlm: Vlm,
        related_objects: Mapping[str, CueRow],
        config: RammConfig = RammConfig(),
    ) -> None:
        super().__init__(target, recorder, config)
        self._matcher = RelationMatcher(target, recorder, related_objects, config.relation_matching)
        self._vlm = VlmVerifier(target, vlm)
        self._turned_towards: set[TargetCandidate] = set()
        self._best_log_odds = -math.inf  # highest expected appearance log-odds among the open candidates
        self._has_likely_remembered = False

    def update(self, view: Observation, detections: Sequence[Detection]) -> None:
        self._matcher.add_detections(detections)
        super().update(view, detections)
        for candidate in self.candidates:
            if candidate.is_redetected and candidate.instance_id is None:
                self._track_mislabelled(candidate, view, detections)
        self._update_ranking()
        plausible = [
            candidate
            for candidate in self.candidates
            if not candidate.is_closed and self.compute_belief(candidate) > REJECT_LOG_ODDS
        ]
        for candidate in plausible:
            self._query_vlm(candidate, view, detections)
        if not any(candidate.last_viewpoint for candidate in plausible):
            self._redetect_near_context(view, detections)
        self._update_ranking()

    def compute_belief(self, candidate: TargetCandidate) -> float:
        """Accept, reject, or leave undecided a candidate that closer views or further VLM answers could settle."""
        config, threshold = self._config, self._get_threshold(candidate)
        if candidate.is_fallback or self._compute_log_odds(candidate) > threshold:
            return ACCEPT_LOG_ODDS
        is_former_position = candidate.last_viewpoint is None and candidate.stored_log_odds is None
        is_disputed = False in candidate.vlm_answers.values() and not candidate.has_verdict
        possible_gain = config.max_inspection_gain * (1 - candidate.inspected_fraction)
        upper_bound = self._predict_log_odds(candidate) + possible_gain
        if is_former_position or is_disputed or upper_bound > threshold or self._is_best_remembered(candidate):
            return UNDECIDED_BELIEF
        return REJECT_LOG_ODDS

    def compute_probability(self, candidate: TargetCandidate) -> float:
        return float(expit(self._predict_log_odds(candidate)))

    def add_remembered_candidates(self, candidates: Sequence[TargetCandidate]) -> None:
        super().add_remembered_candidates(candidates)
        for candidate in candidates:
            self._matcher.match_candidate(candidate)
        self._update_ranking()

    def apply_verdict(self, candidate: TargetCandidate, is_target: bool) -> None:
        """Correct the memory, but only on conclusive VLM evidence, because a `verdict` event is permanent.

        A rejected candidate stays open: a later view may raise its score, or it may become the fallback.
        """
        candidate.has_verdict, candidate.inspected_fraction = True, 1.0
        if self._is_conclusive(candidate, is_target) and (stored := self.find_stored_object(candidate)):
            add_event, has_target_label = self._recorder.events.add_event, stored["concept"] == self._target
            if is_target:
                label = None if has_target_label else self._target
                add_event("verdict", object=stored["id"], real=has_target_label, label=label)
            elif has_target_label:
                add_event("verdict", object=stored["id"], real=False, label=candidate.competing_label)

    def take_inspection_points(self, robot_position: Point) -> list[Point]:
        """Return the candidates seen only from too close or at the image border. Each is returned only once."""
        config = self._config
        candidates = [
            candidate
            for candidate in self.candidates
            if candidate not in self._turned_towards
            and candidate.inspected_fraction < config.max_turn_inspected_fraction
            and self._compute_log_odds(candidate) > config.min_turn_log_odds
            and config.min_turn_distance_m
            < math.dist(robot_position, candidate.find_nearest_point(robot_position))
            < config.max_turn_distance_m
        ]
        self._turned_towards.update(candidates)
        return [candidate.position for candidate in candidates]

    def _add_detection(self, candidate: TargetCandidate, detection: Detection, view: Observation) -> None:
        super()._add_detection(candidate, detection, view)
        self._matcher.match_candidate(candidate, view.position)

    def _track_mislabelled(
        self, candidate: TargetCandidate, view: Observation, detections: Sequence[Detection]
    ) -> None:
        """Follow a re-detected candidate by the detections that have its bounding box, whatever their label."""
        best = min(detections, key=candidate.compute_association_cost, default=None)
        if best and candidate.compute_association_cost(best) < 1:
            candidate.add_detection(best, view.position)
            self._matcher.match_candidate(candidate, view.position)

    def _update_ranking(self) -> None:
        open_candidates = [candidate for candidate in self.candidates if not candidate.is_closed]
        self._has_likely_remembered = any(
            candidate.stored_log_odds is not None and self._predict_appearance(candidate) > 0
            for candidate in open_candidates
        )
        self._best_log_odds = max(map(self._predict_appearance, open_candidates), default=-math.inf)
        for candidate in self.candidates:
            candidate.false_positive_probability = 1 - self.compute_probability(candidate)

    def _query_vlm(self, candidate: TargetCandidate, view: Observation, detections: Sequence[Detection]) -> None:
        """Once per viewpoint, verify a detected candidate, or re-detect an undetected one (equation 8)."""
        config = self._config
        queried_viewpoints = [*candidate.vlm_answers, *candidate.unanswered_viewpoints]
        is_certain = self._compute_log_odds(candidate) > config.max_verification_log_odds
        if is_certain or is_near_any(view.position, queried_viewpoints, MIN_VIEWPOINT_SEPARATION_M):
            return
        is_likely = super()._compute_log_odds(candidate) > config.stop_log_odds - config.max_inspection_gain
        if (is_likely and candidate.last_viewpoint == view.position) or (
            candidate.vlm_answers and candidate.is_visible(view)
        ):
            self._vlm.verify_candidate(candidate, view, detections)
            if self._is_conclusive(candidate, is_target=False):
                self._reject_candidate(candidate)
        elif (
            math.dist(candidate.position, view.position) < config.max_redetection_distance_m
            and candidate.is_visible(view)
            and view.is_near_image_centre(candidate.position)
        ):
            context = candidate.context if candidate.last_viewpoint else "One was here before."
            detection = self._vlm.redetect_target(view, context)
            if detection and candidate.compute_association_cost(detection) < 1:
                self._add_redetection(candidate, detection, view)
            else:
                candidate.unanswered_viewpoints.add(view.position)

    def _redetect_near_context(self, view: Observation, detections: Sequence[Detection]) -> None:
        """Recover a false negative (equation 8) where a context object is detected without the target."""
        if not (context_object := self._matcher.take_miss_context(view, detections)):
            return
        if not (detection := self._vlm.redetect_target(view, f"One is often near the {context_object.label}.")):
            return
        candidate = next((known for known in self.candidates if known.compute_association_cost(detection) < 1), None)
        if candidate is None:
            self.candidates.append(candidate := TargetCandidate.from_detection(self._target, detection))
        self._add_redetection(candidate, detection, view)
        reason = f"the VLM finds {add_article(self._target)} by the {context_object.label}"
        self._recorder.record_decision("look again", reason, candidate.position)

    def _add_redetection(self, candidate: TargetCandidate, detection: Detection, view: Observation) -> None:
        candidate.add_detection(detection, view.position)
        candidate.vlm_answers[view.position] = candidate.is_redetected = True
        self._matcher.match_candidate(candidate, view.position)

    def _reject_candidate(self, candidate: TargetCandidate) -> None:
        self.apply_verdict(candidate, is_target=False)
        answers = list(candidate.vlm_answers.values())
        prefix = f"{add_article(candidate.competing_label)}, " if candidate.competing_label else ""
        reason = f"it is {prefix}no {self._target}: the VLM says so in {answers.count(False)} looks of {len(answers)}"
        self._recorder.record_decision("reject", reason, candidate.position)

    def _is_conclusive(self, candidate: TargetCandidate, is_target: bool) -> bool:
        """Return whether the VLM's answers suffice for the verdict `is_target`, and the total evidence agrees."""
        config = self._config
        if is_target:
            return candidate.answer_margin >= config.min_relabel_margin
        min_margin = config.min_relabel_margin if candidate.competing_label else config.min_removal_margin
        return -candidate.answer_margin >= min_margin and self._compute_log_odds(candidate) <= config.stop_log_odds

    def _is_best_remembered(self, candidate: TargetCandidate) -> bool:
        """Return whether `candidate` is remembered, not yet fully inspected, and ranked first by its appearance."""
        return (
            candidate.stored_log_odds is not None
            and candidate.stored_log_odds > self._config.min_best_stored_log_odds
            and candidate.inspected_fraction < 1
            and self._predict_appearance(candidate) >= self._best_log_odds
        )

    def _get_threshold(self, candidate: TargetCandidate) -> float:
        is_outranked = self._has_likely_remembered and self._predict_appearance(candidate) < self._best_log_odds
        return self._config.stop_log_odds_with_memory if is_outranked else self._config.stop_log_odds

    def _compute_log_odds(self, candidate: TargetCandidate) -> float:
        """Return the total log-odds, which is -inf until the candidate is observed in this episode."""
        return self._add_context_terms(candidate, self._fuse_appearance(candidate))

    def _predict_log_odds(self, candidate: TargetCandidate) -> float:
        """Return the total log-odds, relying on the memory for a candidate that is not fully inspected."""
        return self._add_context_terms(candidate, self._predict_appearance(candidate))

    def _add_context_terms(self, candidate: TargetCandidate, log_odds: float) -> float:
        """Add the terms for competing candidates, equation 7 and VLM answers to appearance `log_odds`."""
        config, penalty = self._config, 0.0
        if self._best_log_odds > log_odds:
            weight = config.competitor_penalty_weight * (1 + self._has_likely_remembered)
            penalty = min(weight * (self._best_log_odds - log_odds), config.max_competitor_penalty)
        context_term = config.context_weight * (candidate.support - config.baseline_support)
        context_term += config.room_misfit_log_odds * (candidate.misfit == "room")
        return log_odds - penalty + context_term + config.log_odds_per_answer * candidate.answer_margin

    def _fuse_appearance(self, candidate: TargetCandidate) -> float:
        """Return the observed log-odds fused with the stored log-odds, or -inf if the candidate is unobserved."""
        config = self._config
        observed = super()._compute_log_odds(candidate)
        if candidate.is_redetected:
            observed = max(observed, config.redetection_log_odds)
        if candidate.stored_log_odds is not None:
            fused = config.fusion_weight * (observed + candidate.stored_log_odds) + config.fusion_bias
            return min(fused, observed + config.max_memory_gain)
        if self._has_likely_remembered:
            return min(config.fusion_weight * (observed + config.unremembered_log_odds) + config.fusion_bias, observed)
        return observed

    def _predict_appearance(self, candidate: TargetCandidate) -> float:
        """Return `_fuse_appearance`, bounded below by the stored log-odds until the candidate is fully inspected."""
        stored = candidate.stored_log_odds
        lower_bound = stored if stored is not None and candidate.inspected_fraction < 1 else -math.inf
        return max(self._fuse_appearance(candidate), lower_bound)
