"""Object re-identification: scores whether two tracks of one concept are the same physical object."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import mul
from typing import NamedTuple, Self

from scenemem.memory.fold.tracking.existence import EPSILON, to_probability
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.geometry.boxes import POSITION_NOISE_M, BoxExtent, compute_size_dissimilarity

Votes = Mapping[str, float]

SMALL_HEIGHT_NOISE_M = 0.04


class PairFeatures(NamedTuple):
    """The geometric features of a pair of tracks, or the weight of each in a log-linear model."""

    bias: float  # constant 1
    distance: float
    size_dissimilarity: float
    height_difference: float  # of a box's extents, the height depends least on the viewpoint
    vertical_displacement: float  # metres, capped at 1
    base_displacement: float  # of the bottom face, in metres: most objects stay on one support
    scaled_distance: float  # `distance` times the log of the box side: a partial view shifts a large object's centre


# Log-odds weights, fitted to 3RScan rescans by `python -m benchmarks.fit_identity`.
FITTED_WEIGHTS = PairFeatures(
    bias=6.27,
    distance=-1.89,
    size_dissimilarity=-2.42,
    height_difference=-0.35,
    vertical_displacement=-0.92,
    base_displacement=-2.42,
    scaled_distance=1.0,
)


class SmallObjectFeatures(NamedTuple):
    """The features of a pair of small objects, or the weight of each. Positions are not among them."""

    bias: float  # constant 1
    cosine: float  # of their embeddings
    size_dissimilarity: float
    log_height_ratio: float  # absolute. Pose errors widen a small object's box, but hardly change its height
    attribute_agreement: float  # from -1 to 1, and 0 if either has no attribute, such as a colour
    class_agreement: float  # of their class probabilities, from 0 to 1

    @classmethod
    def from_pair(
        cls, cosine: float, boxes: Sequence[BoxExtent], attributes: Sequence[Votes], classes: Sequence[Votes]
    ) -> Self:
        """Each sequence has an entry for each of the two objects."""
        first_height_m, second_height_m = (box.size[2] + SMALL_HEIGHT_NOISE_M for box in boxes)
        return cls(
            bias=1.0,
            cosine=cosine,
            size_dissimilarity=compute_size_dissimilarity(*boxes),
            log_height_ratio=abs(math.log(first_height_m / second_height_m)),
            attribute_agreement=2 * _compute_vote_agreement(*attributes) - 1 if all(attributes) else 0.0,
            class_agreement=_compute_vote_agreement(*classes),
        )


# Fitted to scanned items that were rendered into real rooms, by `python -m benchmarks.fit_small_identity`.
SMALL_OBJECT_WEIGHTS = SmallObjectFeatures(
    bias=-9.57,
    cosine=14.26,
    size_dissimilarity=-12.88,
    log_height_ratio=-3.17,
    attribute_agreement=1.49,
    class_agreement=4.28,
)


@dataclass(frozen=True, slots=True)
class ReidentificationConfig:
    weights: PairFeatures = FITTED_WEIGHTS
    max_distance_m: float = 4.0  # the distance feature saturates here
    position_noise_m: float = 0.5  # the unit of the distance feature
    position_noise_per_extent: float = 0.25  # added to it for each metre of the largest box extent
    height_noise_m: float = 0.02
    max_base_displacement_m: float = 0.3
    box_side_range_m: tuple[float, float, float] = (0.37, 0.6, 1.6)  # for `scaled_distance`: least, neutral, largest
    max_fully_visible_extent_m: float = 0.6  # a smaller object is assumed to be entirely visible in each view
    small_object_weights: SmallObjectFeatures = SMALL_OBJECT_WEIGHTS
    # The remaining values are not fitted: a rescan covers one room, once, and has no images.
    unverified_arrival_log_odds: float = 3.0  # against a move to a location that was not seen empty before
    max_carried_size_dissimilarity: float = 0.25  # for a move over any distance, without appearance evidence
    carried_score_scale: float = 0.01  # so small that such a move takes only the objects that are left unmatched
    transit_log_odds: float = 6.0  # bonus if the later track has disappeared too: one portable object, not two
    embedding_weight: float = 16.0  # log-odds per unit of cosine similarity above `neutral_cosine`
    neutral_cosine: float = 0.8
    min_cosine: float = 0.6  # a lower similarity rules the pair out
    attribute_weight: float = 6.0  # log-odds per unit of attribute agreement above `neutral_attribute_agreement`
    neutral_attribute_agreement: float = 0.5


class Reidentifier:
    def __init__(self, config: ReidentificationConfig = ReidentificationConfig()) -> None:
        self._config = config

    def has_similar_embedding(self, a: Track, b: Track) -> bool:
        return self._compute_cosine(a, b) > self._config.neutral_cosine

    def has_conflicting_embedding(self, a: Track, b: Track) -> bool:
        return self._compute_cosine(a, b) < self._config.min_cosine

    def compute_features(self, earlier: Track, later: Track) -> PairFeatures:
        config = self._config
        earlier_box, later_box = self._select_box(earlier), self._select_box(later)
        noise_m = config.position_noise_m + config.position_noise_per_extent * max(*earlier_box.size, *later_box.size)
        normalised_distance = min(math.dist(earlier.position, later.position), config.max_distance_m) / noise_m
        has_boxes = earlier_box.is_known and later_box.is_known
        height_change_m = later_box.size[2] - earlier_box.size[2] if has_boxes else 0.0
        displacement_z = later.position[2] - earlier.position[2]
        min_side_m, neutral_side_m, max_side_m = config.box_side_range_m
        mean_side_m = math.prod(side + POSITION_NOISE_M for side in (*earlier_box.size, *later_box.size)) ** (1 / 6)
        log_side = math.log(min(max(mean_side_m, min_side_m), max_side_m) / neutral_side_m) if has_boxes else 0.0
        distance = math.log1p(normalised_distance**1.5)
        return PairFeatures(
            bias=1.0,
            distance=distance,
            size_dissimilarity=compute_size_dissimilarity(earlier_box, later_box),
            height_difference=math.log1p(abs(height_change_m) / config.height_noise_m),
            vertical_displacement=min(abs(displacement_z), 1.0),
            base_displacement=min(abs(displacement_z - height_change_m / 2), config.max_base_displacement_m),
            scaled_distance=distance * log_side,
        )

    def compute_match_score(self, earlier: Track, later: Track) -> float:
        """Return a score that is positive if `later` is more likely the object of `earlier` than a new object."""
        if earlier.prior_presence is not None and (later.prior_presence is not None or later.appearance.embedding):
            return self.compute_small_move_log_odds(earlier, later)
        config, features = self._config, self.compute_features(earlier, later)
        appearance_log_odds = self._compute_appearance_log_odds(earlier, later)
        log_odds: float = sum(map(mul, config.weights, features)) + appearance_log_odds
        if appearance_log_odds < 0 or (
            appearance_log_odds == 0 and features.size_dissimilarity > config.max_carried_size_dissimilarity
        ):
            return log_odds
        # The object may have been carried any distance. The score is then positive, and preserves the ranking.
        score = max(log_odds, 0.0) + config.carried_score_scale * to_probability(log_odds)
        return score + (config.transit_log_odds if later.disappearance else 0.0)

    def compute_small_object_log_odds(self, a: Track, b: Track) -> float:
        """Return the log-odds that two small objects are one, wherever they are. It is -inf for any other tracks."""
        return -math.inf if None in (a.prior_presence, b.prior_presence) else self._compare_small_objects(a, b)

    def _compare_small_objects(self, a: Track, b: Track) -> float:
        if (cosine := a.known_appearance.compute_cosine_similarity(b.known_appearance)) is None:
            return -math.inf
        attributes = a.known_appearance.attribute_votes, b.known_appearance.attribute_votes
        classes = a.class_probabilities or {}, b.class_probabilities or {}
        features = SmallObjectFeatures.from_pair(cosine, (a.box, b.box), attributes, classes)
        return float(sum(map(mul, self._config.small_object_weights, features)))

    def compute_small_move_log_odds(self, earlier: Track, later: Track) -> float:
        """Return the log-odds that a small object has moved to `later`, given that both are real and `later` is new."""
        max_penalty = self._config.unverified_arrival_log_odds
        penalty = max((later.prior_presence or 0.0) + max_penalty, 0.0)
        existence_log_odds = math.log(max(earlier.score * later.score, EPSILON))
        return self._compare_small_objects(earlier, later) + existence_log_odds - penalty

    def _select_box(self, track: Track) -> BoxExtent:
        """Return the single-view box of a small object, whose centre scatter is detector noise and not extent."""
        single_view_box = track.shape.single_view_extent if track.shape else track.box
        return single_view_box if max(single_view_box.size) < self._config.max_fully_visible_extent_m else track.box

    def _compute_appearance_log_odds(self, a: Track, b: Track) -> float:
        """Return the log-odds from embeddings and attributes, or 0 if there are none to compare."""
        config, a_votes, b_votes = self._config, a.known_appearance.attribute_votes, b.known_appearance.attribute_votes
        neutral_agreement = config.neutral_attribute_agreement
        agreement = _compute_vote_agreement(a_votes, b_votes) if a_votes and b_votes else neutral_agreement
        embedding_log_odds = config.embedding_weight * (self._compute_cosine(a, b) - config.neutral_cosine)
        return embedding_log_odds + config.attribute_weight * (agreement - neutral_agreement)

    def _compute_cosine(self, a: Track, b: Track) -> float:
        cosine = a.known_appearance.compute_cosine_similarity(b.known_appearance)
        return self._config.neutral_cosine if cosine is None else cosine


def compute_label_agreement(a: Track, b: Track) -> float:
    """Return 1 for tracks of the same concept, and otherwise the agreement of their label distributions."""
    return 1.0 if a.concept == b.concept else _compute_vote_agreement(a.label_votes, b.label_votes)


def _compute_vote_agreement(a_votes: Votes, b_votes: Votes) -> float:
    """Return the Bhattacharyya coefficient, in [0, 1], of two unnormalised histograms."""
    coefficient = sum(math.sqrt(votes * b_votes.get(key, 0.0)) for key, votes in a_votes.items())
    return coefficient / math.sqrt(sum(a_votes.values()) * sum(b_votes.values())) if coefficient else 0.0
