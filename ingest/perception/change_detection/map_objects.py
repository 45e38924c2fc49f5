"""Carries a reference map's objects into the current session, so that an unchanged object needs no model."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from scenemem.ingest.perception.change_detection.session_records import KnownInstance
from scenemem.ingest.perception.change_detection.window_comparison import WindowComparison
from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.objects.instance_tracker import InstanceTracker, TrackedInstance
from scenemem.ingest.perception.objects.object_instance import ObjectInstance
from scenemem.ingest.perception.segments.clustering import SegmentCluster
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.geometry.box_array import OrientedBoxArray

MAX_OBJECTNESS = 0.999


@dataclass(frozen=True, slots=True)
class MapObjectsConfig:
    min_new_fraction: float = 0.3  # of an instance's surface. With less, it is another segmentation of known objects
    # Two boxes are of one object if their IoU exceeds this. Small boxes need less, since pose errors shift them.
    same_object_iou: float = 0.25
    same_small_object_iou: float = 0.12
    certain_iou: float = 0.5  # below it, an object that has appeared stands on or against the known one
    # A current small object this near and this similar to a known one is that object, whatever depth says: between two
    # sessions, a part of the map may be warped by more than local registration corrects.
    same_object_distance_m: float = 0.2
    same_object_cosine: float = 0.85
    # The false alarm rate of the presence test depends on how well two sessions' geometry agrees, so it is estimated.
    prior_false_alarm_rate: float = 0.05
    prior_false_alarm_weight: float = 6.0  # as a number of tests
    min_false_alarm_rate: float = 0.06  # a window has too few tests to show a lower one
    # A change's log-odds are bounded by logit(objectness) + change_bias + false_alarm_slope * logit(false alarm rate).
    change_bias: float = -2.6
    false_alarm_slope: float = -2.0
    max_confirming_frames: int = 3  # in a window


class ConfirmedObject(NamedTuple):
    known: KnownInstance
    track: TrackedInstance  # its box is in the local map's frame
    keyframe_indices: list[int]


class KnownObjectEvidence(NamedTuple):
    known: KnownInstance
    log_odds: float  # that it is still there, from all of the current session's views so far
    keyframe_indices: list[int]  # that gave evidence, nearest first


class MapObjects:
    """Holds what one session has concluded about the maps' objects."""

    def __init__(self, config: MapObjectsConfig = MapObjectsConfig()) -> None:
        self._config = config
        self.tracks: dict[KnownInstance, TrackedInstance] = {}  # of those that it has confirmed
        self._superseded: set[KnownInstance] = set()
        self._log_odds: dict[KnownInstance, float] = defaultdict(float)
        self._false_alarm_rate = config.prior_false_alarm_rate

    def estimate_false_alarm_rate(self, comparison: WindowComparison) -> None:
        """Calibrate the presence test on the known objects that are probably fragments, since those never move."""
        config, evidence = self._config, comparison.small_object_evidence
        weights = np.array([1 - known.detection.score for known in evidence])
        alarm_weight = weights @ np.array([log_odds < 0 for log_odds, _ in evidence.values()])
        self._false_alarm_rate = (config.prior_false_alarm_rate * config.prior_false_alarm_weight + alarm_weight) / (
            config.prior_false_alarm_weight + weights.sum()
        )

    def select_clusters(
        self, comparison: WindowComparison, clusters: Sequence[SegmentCluster]
    ) -> tuple[list[SegmentCluster], bool]:
        """Return the `clusters` that are no known object, and whether any of those is new to the map."""
        boxes = comparison.transform_boxes(OrientedBoxArray.concatenate([cluster.box for cluster in clusters]))
        absent = {known for known, evidence in comparison.small_object_evidence.items() if evidence.log_odds < 0}
        is_reusable = np.array([known.is_reusable and known not in absent for known in comparison.instances], bool)
        ious = (boxes.compute_overlaps(comparison.boxes)[0] * is_reusable).max(axis=1, initial=0)
        unknown = [
            cluster
            for cluster, iou in zip(clusters, ious, strict=True)
            if iou < self._config.same_small_object_iou
            or (iou < self._config.certain_iou and self._has_appeared(comparison, cluster))
        ]
        return unknown, any(
            not comparison.map.is_mapped(comparison.to_map_frame(cluster.surface)).any()
            or self._has_appeared(comparison, cluster)
            for cluster in unknown
        )

    def find_new_absences(self, comparison: WindowComparison) -> list[list[int]]:
        """Return, for each known small object that this window finds gone, the keyframes that show its position."""
        threshold = comparison.map.config.absence_log_odds
        return [
            indices
            for known, (log_odds, indices) in comparison.small_object_evidence.items()
            if self._limit_change(self._log_odds[known] + log_odds, known.detection.score)
            < threshold
            <= self._log_odds[known]
        ]

    def select_instances(
        self, comparison: WindowComparison, local_map: LocalMap, instances: Sequence[ObjectInstance]
    ) -> list[ObjectInstance]:
        """Return the `instances` that consist of new surfaces, or take the place of an unconfirmed known object."""
        config, supervoxels = self._config, local_map.supervoxels
        boxes = OrientedBoxArray.concatenate([instance.box for instance in instances])
        areas = boxes.contains_points(supervoxels.positions) * (supervoxels.voxel_counts * ~local_map.floor.is_floor)
        is_mapped = comparison.map.is_mapped(comparison.to_map_frame(supervoxels.positions))
        is_new = areas @ ~is_mapped > config.min_new_fraction * areas.sum(axis=1)
        is_confirmed = np.array([known in comparison.confirmations for known in comparison.instances], bool)
        is_same = comparison.transform_boxes(boxes).compute_overlaps(comparison.boxes)[0] > config.same_object_iou
        # An object that returns no depth has no surface in the map either.
        is_new |= ~(is_same @ is_confirmed) & (is_same.any(axis=1) | (areas.sum(axis=1) == 0))
        return list(compress(instances, is_new))

    def confirm_objects(
        self,
        comparison: WindowComparison,
        current_tracks: Sequence[TrackedInstance],
        tracker: InstanceTracker,
        vocabulary: ClassVocabulary,
    ) -> Iterator[ConfirmedObject]:
        """Yield the known objects that depth confirms, but for those that one of `current_tracks` has replaced."""
        boxes = comparison.transform_boxes(OrientedBoxArray.concatenate([track.box for track in current_tracks]))
        for row, column in np.argwhere(boxes.compute_overlaps(comparison.boxes)[0] > self._config.same_object_iou):
            self._superseded.add(known := comparison.instances[column])
            if replaced := self.tracks.pop(known, None):
                current_tracks[row].absorbed_ids.append(replaced.id)
        for known, indices in comparison.confirmations.items():
            if known not in self._superseded:
                box = known.box.transform(np.linalg.inv(comparison.transforms[indices[0]]))
                if known not in self.tracks:
                    probabilities = vocabulary.to_probabilities(known.names or {}) / max(known.detection.score, 0.01)
                    self.tracks[known] = TrackedInstance(
                        tracker.find_or_allocate_id(box),
                        known.box,
                        probabilities,
                        known.detection.score,
                        is_reported=True,
                        label=known.detection.label,
                    )
                self.tracks[known].box = box
                step = math.ceil(len(indices) / self._config.max_confirming_frames)
                yield ConfirmedObject(known, self.tracks[known], indices[::step])

    def compute_prior_presence(
        self, comparison: WindowComparison, keyframe_index: int, surface: Floats, track: TrackedInstance
    ) -> float:
        """Return `Instance.prior_presence` for a small object whose (N, 3) `surface` the keyframe shows."""
        log_odds = self._limit_change(comparison.compute_prior_presence(keyframe_index, surface), track.objectness)
        return max(log_odds, 0.0) if self._match_by_appearance(comparison, [track]).any() else log_odds

    def accumulate_evidence(
        self, comparison: WindowComparison, current_tracks: Sequence[TrackedInstance]
    ) -> Iterator[KnownObjectEvidence]:
        """Add the window's evidence about each known small object to that of the session's earlier windows."""
        matched = set(compress(comparison.instances, self._match_by_appearance(comparison, current_tracks)))
        for known, (log_odds, indices) in comparison.small_object_evidence.items():
            self._log_odds[known] += max(log_odds, 0.0) if known in matched else log_odds
            yield KnownObjectEvidence(known, self._limit_change(self._log_odds[known], known.detection.score), indices)

    def _limit_change(self, log_odds: float, objectness: float) -> float:
        """Bound the evidence of free space by the object's `objectness` and the test's false alarm rate.

        A fragment at the edge of furniture is seen through in every view of a slightly warped map.
        """
        config = self._config
        bound = logit(min(objectness, MAX_OBJECTNESS))
        bound += config.change_bias + config.false_alarm_slope * logit(
            max(self._false_alarm_rate, config.min_false_alarm_rate)
        )
        return log_odds if log_odds >= 0 else min(float(np.logaddexp(log_odds, -bound)), 0.0)  # either error suffices

    def _has_appeared(self, comparison: WindowComparison, cluster: SegmentCluster) -> bool:
        log_odds = comparison.compute_prior_presence(cluster.views[0].keyframe_index, cluster.surface)
        return self._limit_change(log_odds, cluster.objectness) < comparison.map.config.absence_log_odds

    def _match_by_appearance(self, comparison: WindowComparison, tracks: Sequence[TrackedInstance]) -> Mask:
        """Return which of `comparison.instances` are small, and near to and like one of `tracks`."""
        config, is_matched = self._config, np.zeros(len(comparison.instances), bool)
        for track in tracks:
            if track.is_small_object and (embedding := track.embedding) is not None:
                distances_m = np.linalg.norm(
                    comparison.boxes.centres - comparison.to_map_frame(track.box.centres), axis=1
                )
                for index in np.flatnonzero(distances_m < config.same_object_distance_m):
                    other = comparison.instances[index].embedding
                    if other is not None and other.shape == embedding.shape:
                        is_matched[index] |= other @ embedding > config.same_object_cosine
        return is_matched
