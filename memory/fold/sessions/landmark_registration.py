"""4-DoF registration (yaw and translation) of a session's tracks to landmarks, with a likelihood score.

Hypotheses come from pairs of correspondences that are geometrically consistent with many others. Each is refined by a
few iterations of weighted ICP on the object centres.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from scenemem.memory.fold.sessions.registration_config import LandmarkRegistrationConfig
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.geometry.arrays import Floats, make_yaw_rotation
from scenemem.memory.geometry.boxes import POSITION_NOISE_M
from scenemem.memory.geometry.procrustes import fit_yaw_and_translation
from scenemem.memory.geometry.transforms import RigidTransform

IndexArray = NDArray[np.intp]

ICP_ITERATIONS = 3


class RegistrationResult(NamedTuple):
    score: float  # log-odds against the hypothesis that the tracks lie in an unmapped region
    inlier_count: int
    mapped_count: int  # tracks that the transform puts in the mapped region, including the inliers
    transform: RigidTransform
    track_scores: Floats  # each track's term of `score`: positive for an inlier, 0 outside the mapped region


class _TrackArrays:
    """The fields of N tracks as arrays. `concept_ids` assigns the integer ids, and is extended in place."""

    def __init__(self, tracks: list[Track], concept_ids: dict[str, int], config: LandmarkRegistrationConfig) -> None:
        self.positions = np.array([track.position for track in tracks]).reshape(-1, 3)
        self.concept_ids = np.array([concept_ids.setdefault(track.concept, len(concept_ids)) for track in tracks])
        sizes = np.array([(*sorted(track.box.size[:2]), track.box.size[2]) for track in tracks]).reshape(-1, 3)
        self.position_errors_m = config.position_error_m + config.position_error_per_extent * sizes.max(axis=1)
        self.log_sizes = np.log(sizes + POSITION_NOISE_M)
        self.has_box = np.array([track.box.is_known for track in tracks])


class LandmarkRegistration:
    def __init__(
        self,
        tracks: list[Track],
        landmarks: list[Track],
        config: LandmarkRegistrationConfig = LandmarkRegistrationConfig(),
    ) -> None:
        self._config = config
        concept_ids: dict[str, int] = {}
        self._tracks = _TrackArrays(tracks, concept_ids, config)
        self._landmarks = _TrackArrays(landmarks, concept_ids, config)
        self._instance_agreement = _compute_instance_agreement(tracks, landmarks)
        self._landmark_tree = KDTree(self._landmarks.positions)
        # A fourth coordinate separates the concepts, so that one query counts the same-concept neighbours.
        radius_m = config.ambiguity_radius_m
        concept_tree = KDTree(np.column_stack([self._landmarks.positions, self._landmarks.concept_ids * 10 * radius_m]))
        self._ambiguity_counts = concept_tree.query_ball_point(concept_tree.data, radius_m, return_length=True)

    def evaluate_transform(self, transform: RigidTransform) -> RegistrationResult:
        return self._score_pose(math.radians(transform.yaw_deg), np.array(transform.translation))[0]

    def refine_transform(self, transform: RigidTransform) -> RegistrationResult:
        return self._run_icp(math.radians(transform.yaw_deg), np.array(transform.translation))

    def compute_exclusive_score(self, result: RegistrationResult, rival: RegistrationResult) -> float:
        """Return the log-odds for `result` from the tracks that `rival` does not explain.

        A repeated layout, or objects that moved together, can give `rival` any number of inliers. Neither makes the
        remaining tracks match under `result`.
        """
        gains = result.track_scores - np.maximum(rival.track_scores, 0)
        is_unexplained = (rival.track_scores <= 0) | (gains > self._config.min_exclusive_gain)
        return round(float(gains[is_unexplained].sum()), 6)

    def search_transforms(self) -> list[RegistrationResult]:
        """Return refined hypotheses from a global search, best first."""
        max_hypotheses, tolerance_m = self._config.max_hypotheses, self._config.consistency_tolerance_m
        track_indices, landmark_indices = self._select_correspondences()
        sources, targets = self._tracks.positions[track_indices], self._landmarks.positions[landmark_indices]
        source_offsets, target_offsets = sources[:, None] - sources, targets[:, None] - targets
        baselines_m = np.hypot(source_offsets[..., 0], source_offsets[..., 1])
        errors_m = np.hypot(
            baselines_m - np.hypot(target_offsets[..., 0], target_offsets[..., 1]),
            source_offsets[..., 2] - target_offsets[..., 2],
        )
        is_consistent = (
            (errors_m < tolerance_m)
            & (track_indices[:, None] != track_indices)
            & (landmark_indices[:, None] != landmark_indices)
        )
        common_neighbour_counts = is_consistent.astype("f4") @ is_consistent.astype("f4")
        support = np.triu(is_consistent * (baselines_m > tolerance_m) * (2 + common_neighbour_counts - errors_m))
        results: list[RegistrationResult] = []
        inlier_masks = np.zeros((0, len(sources)), bool)  # one row for each hypothesis
        for flat_index in np.argsort(-support, axis=None, kind="stable")[: 20 * max_hypotheses]:
            pair = list(divmod(int(flat_index), len(sources)))
            if support.flat[flat_index] <= 0 or len(results) == max_hypotheses:
                break
            if not inlier_masks[:, pair].all(axis=1).any():  # skip a pair that an earlier hypothesis explains
                yaw, translation = fit_yaw_and_translation(sources[pair], targets[pair], np.ones(2))
                results.append(self._run_icp(yaw, translation))
                residuals_m = np.linalg.norm(_transform_points(sources, yaw, translation) - targets, axis=1)
                inlier_masks = np.vstack([inlier_masks, residuals_m < tolerance_m / 2])
        return sorted(results, key=lambda result: -result.score)

    def _select_correspondences(self) -> tuple[IndexArray, IndexArray]:
        """Return the track and landmark indices of the most distinctive putative correspondences."""
        all_pairs = np.arange(len(self._tracks.concept_ids))[:, None], np.arange(len(self._landmarks.concept_ids))
        tracks, landmarks = np.nonzero(self._get_label_agreement(*all_pairs) > self._config.min_label_agreement)
        similarity = self._get_label_agreement(tracks, landmarks) * self._compute_size_likelihood(tracks, landmarks)
        distinctiveness = np.log(similarity / np.bincount(tracks)[tracks])
        selected = np.argsort(-distinctiveness, kind="stable")[: self._config.max_correspondences]
        return tracks[selected], landmarks[selected]

    def _get_label_agreement(self, track_indices: IndexArray, landmark_indices: IndexArray) -> Floats:
        is_equal: Floats = self._tracks.concept_ids[track_indices] == self._landmarks.concept_ids[landmark_indices]
        if self._instance_agreement is None:
            return is_equal
        return np.maximum(is_equal, self._instance_agreement[track_indices, landmark_indices])

    def _compute_size_likelihood(self, track_indices: IndexArray, landmark_indices: IndexArray) -> Floats:
        tracks, landmarks = self._tracks, self._landmarks
        dissimilarity = np.abs(tracks.log_sizes[track_indices] - landmarks.log_sizes[landmark_indices]).mean(axis=-1)
        has_boxes = tracks.has_box[track_indices] & landmarks.has_box[landmark_indices]
        return np.where(has_boxes, np.exp(1 - self._config.size_weight * dissimilarity), 1.0)

    def _run_icp(self, yaw: float, translation: Floats) -> RegistrationResult:
        for _ in range(ICP_ITERATIONS):
            result, track_indices, landmark_indices, weights = self._score_pose(yaw, translation)
            if result.inlier_count < 2:
                return result
            sources, targets = self._tracks.positions[track_indices], self._landmarks.positions[landmark_indices]
            yaw, translation = fit_yaw_and_translation(sources, targets, weights)
        return self._score_pose(yaw, translation)[0]

    def _score_pose(self, yaw: float, translation: Floats) -> tuple[RegistrationResult, IndexArray, IndexArray, Floats]:
        """Score a transform with `yaw` in radians.

        Returns:
            The result, followed by the track index, the landmark index and the ICP weight of each inlier.
        """
        config, tracks, rows = self._config, self._tracks, np.arange(len(self._tracks.positions))
        ranks = list(range(1, min(config.neighbour_count, self._landmark_tree.n) + 1))
        distances_m, neighbours = self._landmark_tree.query(
            _transform_points(tracks.positions, yaw, translation), ranks
        )
        # A heavy-tailed kernel, because centres are noisy and objects get displaced.
        proximity = (1 + (distances_m / tracks.position_errors_m[:, None]) ** 2) ** -2
        likelihood_ratios = (
            self._get_label_agreement(rows[:, None], neighbours)
            * proximity
            * self._compute_size_likelihood(rows[:, None], neighbours)
            * config.match_likelihood_ratio
            / self._ambiguity_counts[neighbours]
        )
        best_columns = likelihood_ratios.argmax(axis=1)
        best_landmarks, best_ratios = neighbours[rows, best_columns], likelihood_ratios[rows, best_columns]
        order = np.argsort(-best_ratios, kind="stable")
        inliers = order[np.unique(best_landmarks[order], return_index=True)[1]]  # at most one track per landmark
        inliers = inliers[best_ratios[inliers] > 1]

        is_mapped = distances_m[:, 0] < config.mapped_radius_m
        is_mapped[inliers] = True
        observed_landmarks = set(neighbours[distances_m < config.observed_radius_m].tolist())
        unmatched_landmarks = observed_landmarks.difference(best_landmarks[inliers].tolist())
        track_scores = is_mapped * math.log(config.unmatched_track_likelihood)
        track_scores[inliers] = np.log(best_ratios[inliers])
        score = track_scores.sum() + len(unmatched_landmarks) * math.log(config.unmatched_landmark_likelihood)
        x, y, z = map(float, translation)
        transform = RigidTransform.from_yaw(math.degrees(yaw), (x, y, z))
        result = RegistrationResult(round(float(score), 6), len(inliers), int(is_mapped.sum()), transform, track_scores)
        weights = np.sqrt(proximity[rows, best_columns][inliers]) / tracks.position_errors_m[inliers] ** 2
        return result, inliers, best_landmarks[inliers], weights


def _compute_instance_agreement(tracks: list[Track], landmarks: list[Track]) -> Floats | None:
    """Return the (tracks, landmarks) Bhattacharyya coefficients of the label votes, or None if no track is an instance.

    An instance's label varies between sessions: a "cushion" may be a "pillow" the next time.
    """
    labels = sorted({label for track in tracks if track.is_instance for label in track.label_votes})
    if not labels:
        return None

    def compute_sqrt_probabilities(rows: list[Track]) -> Floats:
        votes = np.array([[track.label_votes.get(label, 0.0) for label in labels] for track in rows], np.float32)
        totals = np.array([[sum(track.label_votes.values())] for track in rows], np.float32)
        sqrt_probabilities: Floats = np.sqrt(votes / totals)
        return sqrt_probabilities

    return compute_sqrt_probabilities(tracks) @ compute_sqrt_probabilities(landmarks).T


def _transform_points(points: Floats, yaw: float, translation: Floats) -> Floats:
    return points @ make_yaw_rotation(yaw).T + translation
