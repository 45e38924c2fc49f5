"""Verifies candidates by the detector's labels alone, as in the ablations without RAMM."""

from collections.abc import Sequence
from dataclasses import dataclass

from scenemem.agents.body import Observation
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.agents.srnav.recorder import SearchRecorder
from scenemem.agents.srnav.verifier import ACCEPT_LOG_ODDS, REJECT_LOG_ODDS, Verifier, VerifierConfig
from scenemem.memory.events import Detection


@dataclass(frozen=True)
class MajorityVoteConfig(VerifierConfig):
    remembered_log_odds: float = 0.7  # for a candidate that is an object in the memory
    accept_vote_count: int = 3  # viewpoints at which a candidate with the target's label is accepted


class MajorityVoteVerifier(Verifier):
    """Accepts an instance whose label, which the tracker pools over its views, is the target."""

    _config: MajorityVoteConfig

    def __init__(
        self, target: str, recorder: SearchRecorder, config: MajorityVoteConfig = MajorityVoteConfig()
    ) -> None:
        super().__init__(target, recorder, config)

    def compute_belief(self, candidate: TargetCandidate) -> float:
        config, vote_count = self._config, candidate.target_vote_count
        if candidate.is_fallback or vote_count >= config.accept_vote_count:
            return ACCEPT_LOG_ODDS
        if not candidate.labels:
            return config.remembered_log_odds if candidate.object_id else 0.0
        return ACCEPT_LOG_ODDS * vote_count / config.accept_vote_count if vote_count else REJECT_LOG_ODDS


class SingleDetectionVerifier(MajorityVoteVerifier):
    """Accepts a candidate for good once it has had the target's label, as VLFM does."""

    def __init__(
        self, target: str, recorder: SearchRecorder, config: MajorityVoteConfig = MajorityVoteConfig()
    ) -> None:
        super().__init__(target, recorder, config)
        self._accepted: set[TargetCandidate] = set()

    def update(self, view: Observation, detections: Sequence[Detection]) -> None:
        super().update(view, detections)
        self._accepted.update(candidate for candidate in self.candidates if candidate.target_vote_count)

    def compute_belief(self, candidate: TargetCandidate) -> float:
        return ACCEPT_LOG_ODDS if candidate in self._accepted else super().compute_belief(candidate)
