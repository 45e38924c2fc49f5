"""The evidence that a track is a real object, and not a false positive.

A track of plain detections is confirmed by equations 1 to 4 of SR-Nav. They are applied only in frames where the track
is detected or expected to be visible. If they were applied in every frame, equation 2 would decay the confidence of
every track out of view to 0.5.
"""

import math

# Values from the paper.
MISS_PENALTY = 0.6  # beta
EVIDENCE_DECAY = 0.8  # rho
CONTINUITY_DECAY = 0.8  # lambda
CONTINUITY_WINDOW = 5  # L, in frames
EPSILON = 1e-6
CONFIRMATION_THRESHOLD = 0.8  # a track above this confidence becomes an object

# The paper does not specify these. With these values, three consecutive detections with a score of 0.65 confirm a track
# and two never do.
EVIDENCE_WEIGHT = 0.5  # alpha
CONTINUITY_WEIGHT = 1.0  # gamma
DELETION_THRESHOLD = 0.4  # a tentative track below this confidence is deleted

MAX_PROBABILITY = 0.999  # no source is believed beyond this, for or against

_WINDOW_MASK = 2**CONTINUITY_WINDOW - 1
_AGE_WEIGHTS = [CONTINUITY_DECAY**age for age in range(CONTINUITY_WINDOW - 1)]
# Equation 3, tabulated for every value of `ExistenceBelief.hit_history`.
_CONTINUITY_TABLE = [
    sum(weight for age, weight in enumerate(_AGE_WEIGHTS) if history >> age & 3 == 3) / (sum(_AGE_WEIGHTS) + EPSILON)
    for history in range(_WINDOW_MASK + 1)
]


def to_log_odds(probability: float) -> float:
    probability = min(max(probability, 1 - MAX_PROBABILITY), MAX_PROBABILITY)
    return math.log(probability / (1 - probability))


def to_probability(log_odds: float) -> float:
    return min((1 + math.tanh(log_odds / 2)) / 2, MAX_PROBABILITY)


class ExistenceBelief:
    __slots__ = ("evidence", "hit_history", "provisional_log_odds", "unreported_sessions")

    def __init__(self) -> None:
        self.evidence = 0.0
        self.hit_history = 0  # bit mask of recent hits (1) and misses (0), newest in the lowest bit
        # For an instance that may be a segmentation error: the log-odds that it is real. See `track_confirmation`.
        self.provisional_log_odds: float | None = None
        self.unreported_sessions: tuple[str, ...] = ()  # later sessions that had such an instance in view

    def add_hit(self, weighted_score: float) -> None:
        self.evidence = EVIDENCE_DECAY * self.evidence + weighted_score
        self.hit_history = (self.hit_history << 1 | 1) & _WINDOW_MASK

    def add_miss(self) -> None:
        self.evidence = EVIDENCE_DECAY * self.evidence - MISS_PENALTY
        self.hit_history = self.hit_history << 1 & _WINDOW_MASK

    def merge_from(self, other: "ExistenceBelief") -> None:
        if other.confidence > self.confidence:
            self.evidence, self.hit_history = other.evidence, other.hit_history
        if self.provisional_log_odds is None or other.provisional_log_odds is None:
            self.provisional_log_odds = None
        else:
            self.provisional_log_odds = max(self.provisional_log_odds, other.provisional_log_odds)

    @property
    def is_unlikely(self) -> bool:
        """Whether it is provisional, and more likely a segmentation error than an object."""
        return (self.provisional_log_odds or 0.0) < 0

    @property
    def confidence(self) -> float:
        continuity = _CONTINUITY_TABLE[self.hit_history]
        return 1 / (1 + math.exp(-EVIDENCE_WEIGHT * self.evidence - CONTINUITY_WEIGHT * continuity))
