"""Compares a window of the current session with a reference map, in both directions.

The map's surfaces and small objects are tested against the current depth images, and each current small object against
the map's keyframes. The results go into events as log-odds, and the fold draws the conclusions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress

import numpy as np

from scenemem.ingest.perception.array_utils import Indices
from scenemem.ingest.perception.change_detection.presence_evidence import (
    ObjectPatch,
    PresenceEvidenceConfig,
    ShadedView,
    ViewEvidence,
    collect_presence_evidence,
)
from scenemem.ingest.perception.change_detection.reference_map import ReferenceMap
from scenemem.ingest.perception.change_detection.session_records import KnownInstance
from scenemem.ingest.perception.change_detection.surface_changes import observe_points
from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.memory.geometry.arrays import Floats, Mask, transform_points
from scenemem.memory.geometry.box_array import OrientedBoxArray
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.keyframes import StoredKeyframe


@dataclass(frozen=True, slots=True)
class WindowComparisonConfig:
    min_visible_fraction: float = 0.15  # of a known object's points, for a view to confirm it
    evidence: PresenceEvidenceConfig = PresenceEvidenceConfig()
    # The map keeps one or two keyframes of a location, each of which stands for the several frames that showed it.
    map_evidence: PresenceEvidenceConfig = PresenceEvidenceConfig(hit_probability=0.96, miss_probability=0.04)


class WindowComparison:
    """Keyframe indices are in the window. Only the pending keyframes, from `first_pending` on, give evidence.

    Args:
        reference: The map.
        keyframes: The window.
        transforms: The (4, 4) `map_from_local` of each.
        first_pending: The index of the first keyframe that is not yet emitted.
        config: Tuning parameters.
    """

    def __init__(
        self,
        reference: ReferenceMap,
        keyframes: Sequence[Keyframe],
        transforms: Sequence[Floats],
        first_pending: int,
        config: WindowComparisonConfig = WindowComparisonConfig(),
    ) -> None:
        self.map, self.transforms, self._first_pending, self._config = reference, transforms, first_pending, config
        local_views = [keyframe.depth_view for keyframe in keyframes]
        self._local_positions = np.array([view.position for view in local_views])
        self.views = [view.transform(transform) for view, transform in zip(local_views, transforms, strict=True)]
        self._get_view = cache(lambda index: ShadedView.from_colour(self.views[index], keyframes[index].colour))
        self._positions = np.array([view.position for view in self.views[first_pending:]])
        self._points = reference.cloud.points[self._is_in_range(reference.cloud.points)]
        self._observations = observe_points(self._points, self.views[first_pending:], reference.config.changes)
        centres = OrientedBoxArray.concatenate([known.box for known in reference.instances]).centres
        self.instances = [reference.instances[index] for index in np.flatnonzero(self._is_in_range(centres))]
        self.boxes = OrientedBoxArray.concatenate([known.box for known in self.instances])

    @property
    def vacated_points(self) -> Mask:
        """(keyframes, points) which keyframe sees through each of the map's points that have gone."""
        _, misses, is_free = self._observations
        return np.pad(misses[:, is_free], [(self._first_pending, 0), (0, 0)])

    @cached_property
    def small_object_evidence(self) -> dict[KnownInstance, ViewEvidence]:
        """The evidence about each known small object that a pending keyframe can tell about."""
        config, first, results = self._config.evidence, self._first_pending, {}
        for known in self.instances:
            if known.surface is not None and known.keyframe:
                patch = ObjectPatch.from_view(self.map.load_view(known.keyframe), known.surface, config)
                log_odds, indices = collect_presence_evidence(
                    patch, self._positions, lambda index: self._get_view(first + index), config
                )
                if indices:
                    results[known] = ViewEvidence(log_odds, [first + index for index in indices])
        return results

    @cached_property
    def confirmations(self) -> dict[KnownInstance, list[int]]:
        """The reusable known objects that depth shows to be where they were, with the keyframes that show each."""
        (hits, _, is_free), confirmations = self._observations, {}
        for known in filter(lambda known: known.is_reusable, self.instances):
            if known.surface is None:
                members = self.map.find_object_points(known.box, self._points)
                is_visible = hits[:, members].sum(axis=1) > self._config.min_visible_fraction * len(members)
                if is_visible.any() and not self.map.is_vacated(is_free[members], hits[:, members].sum(axis=0) > 0):
                    confirmations[known] = (self._first_pending + np.flatnonzero(is_visible)).tolist()
            elif (evidence := self.small_object_evidence.get(known)) and evidence.log_odds > 0:
                confirmations[known] = sorted(evidence.view_indices)
        return confirmations

    def compute_structure_prior(self, points: Floats) -> Floats:
        """Return 1 for each of the local map's (N, 3) `points` that the map has outside all furniture, and else 0."""
        map_points, vocabulary = self.to_map_frame(points), ClassVocabulary()
        wall_labels = set(compress(vocabulary.names, vocabulary.is_wall_mounted))
        is_furniture = np.array([known.detection.label not in wall_labels for known in self.instances], bool)
        is_in_furniture = self.boxes[is_furniture].contains_points(map_points).any(axis=0)
        return np.asarray(self.map.is_mapped(map_points) & ~is_in_furniture, np.float32)

    def compute_prior_presence(self, keyframe_index: int, surface: Floats) -> float:
        """Return the log-odds that a small object was there in the latest session that can tell, or 0.

        `surface` is (N, 3) points on it that the keyframe shows, in the local map's frame.
        """
        config, map_surface = self._config.evidence, transform_points(self.transforms[keyframe_index], surface)
        patch = ObjectPatch.from_view(self._get_view(keyframe_index), map_surface, config)
        for record in reversed(self.map.records):
            if log_odds := self._test_keyframes(patch, record.keyframes):
                return log_odds
        return 0.0

    def load_map_views(self) -> list[PosedDepth]:
        """Return the map's keyframes that are near the window."""
        return list(map(self.map.load_depth, self.map.find_keyframes(self._positions)))

    def to_map_frame(self, points: Floats) -> Floats:
        """Transform (N, 3) points of the local map, each as its nearest keyframe is."""
        transforms = np.array(self.transforms)[self._find_nearest_keyframes(points)]
        return np.asarray(np.einsum("nij,nj->ni", transforms[:, :3, :3], points) + transforms[:, :3, 3])

    def transform_boxes(self, boxes: OrientedBoxArray) -> OrientedBoxArray:
        """Return boxes of the local map in the reference map's frame."""
        return replace(boxes.transform(self.transforms[-1]), centres=self.to_map_frame(boxes.centres))

    def _test_keyframes(self, patch: ObjectPatch, keyframes: Sequence[StoredKeyframe]) -> float:
        positions = np.reshape([keyframe.position for keyframe in keyframes], (-1, 3))
        return collect_presence_evidence(
            patch, positions, lambda index: self.map.load_view(keyframes[index]), self._config.map_evidence
        ).log_odds

    def _find_nearest_keyframes(self, points: Floats) -> Indices:
        positions = self._local_positions
        return np.asarray(((positions**2).sum(axis=1) - 2 * points @ positions.T).argmin(axis=1))

    def _is_in_range(self, points: Floats) -> Mask:
        """Return which of the (N, 3) `points` are in the bounding box of what the pending keyframes can see."""
        range_m = self.map.config.changes.max_range_m
        lower, upper = self._positions.min(axis=0) - range_m, self._positions.max(axis=0) + range_m
        return np.asarray(((points > lower) & (points < upper)).all(axis=1))
