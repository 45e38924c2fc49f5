"""Turns a window of keyframes into detections: extraction, data association, classification and confirmation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from scenemem.ingest.perception.change_detection.map_objects import ConfirmedObject, MapObjects, MapObjectsConfig
from scenemem.ingest.perception.change_detection.window_comparison import WindowComparison
from scenemem.ingest.perception.lifting import round_to_millimetres
from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.models import PerceptionModels
from scenemem.ingest.perception.objects.confidence import ConfidenceConfig, estimate_confidences
from scenemem.ingest.perception.objects.detector_instances import extract_detector_instances
from scenemem.ingest.perception.objects.fragment_merging import (
    FragmentMergingConfig,
    assign_parts,
    merge_fragments,
    pool_class_probabilities,
)
from scenemem.ingest.perception.objects.instance_tracker import InstanceTracker, InstanceTrackerConfig, TrackedInstance
from scenemem.ingest.perception.objects.object_instance import ObjectInstance, extract_geometric_instances
from scenemem.ingest.perception.objects.small_objects import SmallObjectConfig, add_small_objects
from scenemem.ingest.perception.objects.track_classification import (
    ClassifiedTrack,
    TrackClassificationConfig,
    classify_tracks,
    label_track,
)
from scenemem.ingest.perception.rooms.room_tracker import RoomTracker, RoomTrackerConfig
from scenemem.ingest.perception.segments.clustering import SegmentCluster
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.memory.events import Detection, Instance
from scenemem.memory.fields import MAX_ABSORBED_INSTANCES, MAX_DETECTIONS
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.box_array import OrientedBoxArray

EMBEDDING_DECIMALS = 3  # precision of the embeddings in events
CONFIRMED_LOG_ODDS = 3.0  # `Instance.prior_presence` of a known small object that depth confirms

_Matches = list[tuple[ObjectInstance, TrackedInstance]]
_FrameDetections = dict[int, dict[int, Detection]]  # by keyframe index, then by track id


@dataclass(frozen=True, slots=True)
class ObjectExtractorConfig:
    max_stored_classes: int = 8  # in `Instance.names`
    min_stored_probability: float = 0.01
    small_objects: SmallObjectConfig = SmallObjectConfig()
    classification: TrackClassificationConfig = TrackClassificationConfig()
    merging: FragmentMergingConfig = FragmentMergingConfig()
    confidence: ConfidenceConfig = ConfidenceConfig()
    map_objects: MapObjectsConfig = MapObjectsConfig()
    instance_tracker: InstanceTrackerConfig = InstanceTrackerConfig()
    room_tracker: RoomTrackerConfig = RoomTrackerConfig()


class ObjectExtractor:
    """Holds one session's instance and room tracks. `origin` is always the local map's (3,) origin in the world."""

    def __init__(self, config: ObjectExtractorConfig = ObjectExtractorConfig()) -> None:
        self._config = config
        self.instance_tracker = InstanceTracker(config.instance_tracker)
        self.map_objects = MapObjects(config.map_objects)
        self.room_tracker = RoomTracker(ClassVocabulary(), config.room_tracker)
        self.current_tracks: list[TrackedInstance] = []  # that the models found in the latest local map

    def restore_detections(self, detections: Sequence[Detection], vocabulary: ClassVocabulary, origin: Floats) -> None:
        """Rebuild the tracks from the `detections` of a stored frame, to resume a session."""
        for detection in detections:
            instance = detection.instance
            if instance:
                self.instance_tracker.next_id = max(self.instance_tracker.next_id, instance.id + 1)
                self.room_tracker.reserve_area(instance.area)
            if instance and instance.names:
                box = OrientedBoxArray(
                    np.array([detection.position]) - origin,
                    np.array([detection.size]),
                    np.radians([detection.yaw_deg or 0]),
                )
                probabilities = vocabulary.to_probabilities(instance.names)
                self.instance_tracker.add_track(
                    TrackedInstance(
                        instance.id, box, probabilities, detection.score, area=instance.area, is_emitted=True
                    )
                )

    def select_unclassified(self, clusters: Sequence[SegmentCluster]) -> list[SegmentCluster]:
        """Return the `clusters` that no earlier window has classified."""
        boxes = OrientedBoxArray.concatenate([cluster.box for cluster in clusters])
        iou, _ = boxes.compute_overlaps(self.instance_tracker.small_object_boxes)
        return list(compress(clusters, iou.max(axis=1, initial=0) < self._config.instance_tracker.match_min_iou))

    def extract_detections(
        self,
        models: PerceptionModels | None,
        local_map: LocalMap,
        clusters: Sequence[SegmentCluster],
        comparison: WindowComparison | None,
        first_pending: int,
        origin: Floats,
    ) -> dict[int, list[Detection]]:
        """Return the world-frame detections of the pending keyframes, by index. `models` is None if none has run."""
        instances = self._extract_instances(local_map, clusters, comparison) if models else []
        matches = list(zip(instances, self.instance_tracker.associate_instances(instances), strict=True))
        classified = []
        if models:
            classified = classify_tracks(models, local_map, matches, first_pending, self._config.classification)
            matches, classified = self._reconcile_tracks(models, matches, classified)
        self.current_tracks = _get_reported_tracks(matches)
        confirmed: list[ConfirmedObject] = []
        if comparison:
            tracker, vocabulary = self.instance_tracker, local_map.vocabulary
            confirmed += self.map_objects.confirm_objects(comparison, self.current_tracks, tracker, vocabulary)
        sightings = [(track, instance.keyframe_indices) for instance, track in matches]
        sightings += [(track, keyframe_indices) for _, track, keyframe_indices in confirmed]
        self.room_tracker.assign_rooms(
            local_map, [track for track, _ in sightings], [indices for _, indices in sightings]
        )
        frames: _FrameDetections = {index: {} for index in range(first_pending, len(local_map.keyframes))}
        for track, keyframe_indices in sightings:
            if track.is_reported:
                detection = self._build_detection(track, origin)
                for index in filter(frames.__contains__, keyframe_indices):
                    # `absorbs` goes into one frame only.
                    absorbed_ids, track.absorbed_ids = track.absorbed_ids[:MAX_ABSORBED_INSTANCES], []
                    frames[index].setdefault(track.id, _update_instance(detection, absorbs=absorbed_ids or None))
                    track.is_emitted = True
        for entry in filter(lambda entry: entry.track.is_reported, classified):
            self._attach_classification(frames, entry, local_map, comparison)
        for confirmation in confirmed:
            assert comparison
            self._attach_confirmation(frames, confirmation, comparison, origin)
        return {index: list(frame.values())[:MAX_DETECTIONS] for index, frame in frames.items()}

    def _extract_instances(
        self, local_map: LocalMap, clusters: Sequence[SegmentCluster], comparison: WindowComparison | None
    ) -> list[ObjectInstance]:
        instances = list(extract_geometric_instances(local_map))
        instances += extract_detector_instances(local_map, instances)
        if comparison:
            instances = self.map_objects.select_instances(comparison, local_map, instances)
        return add_small_objects(local_map, clusters, instances, self._config.small_objects)

    def _reconcile_tracks(
        self, models: PerceptionModels, matches: _Matches, classified: list[ClassifiedTrack]
    ) -> tuple[_Matches, list[ClassifiedTrack]]:
        """Merge fragments, and set confidences, labels and wholes. Return the arguments without absorbed tracks."""
        config, tracks = self._config.merging, _get_reported_tracks(matches)
        wholes = merge_fragments(tracks, models.vocabulary, config) if models.image_text else {}
        for track in filter(lambda track: track.id in wholes, tracks):
            self.instance_tracker.absorb_track(wholes[track.id], track)
        tracks = [track for track in tracks if track.id not in wholes]
        classified_tracks = {entry.track for entry in classified}
        relabelled = {track for track in tracks if track in classified_tracks or not track.label}
        for track, probabilities in zip(tracks, pool_class_probabilities(tracks, config), strict=True):
            if track in relabelled:
                track.probabilities = probabilities
        confidences = estimate_confidences(tracks, models.vocabulary, self._config.confidence)
        for track, confidence in zip(tracks, confidences.tolist(), strict=True):
            track.confidence = confidence
        for track in relabelled:
            label_track(models, track, self._config.classification)
        assign_parts(tracks, models.vocabulary, config)
        matches = [(instance, wholes.get(track.id, track)) for instance, track in matches]
        return matches, [entry for entry in classified if entry.track.id not in wholes]

    def _build_detection(self, track: TrackedInstance, origin: Floats) -> Detection:
        room = None if track.area is None else self.room_tracker.categories.get(track.area)
        return Detection(
            label=track.label,
            score=round(track.confidence, 2),
            position=round_to_millimetres(track.box.centres[0] + origin),
            size=round_to_millimetres(track.box.sizes[0]),
            yaw_deg=round(math.degrees(track.box.yaws[0]) % 180, 1),
            instance=Instance(track.id, area=track.area, room=room, part_of=track.whole_id),
        )

    def _attach_classification(
        self, frames: _FrameDetections, entry: ClassifiedTrack, local_map: LocalMap, comparison: WindowComparison | None
    ) -> None:
        """Add the track's classes to its first detection, and its appearance to its best."""
        track, view, classification, crop_url = entry
        first_frame = next(frame for frame in frames.values() if track.id in frame)
        best_frame = frames.get(view.keyframe_index, first_frame)
        names = self._select_top_classes(track, local_map.vocabulary)
        first_frame[track.id] = _update_instance(first_frame[track.id], names=names or None)
        if view.small_object:
            surface, log_odds = view.small_object.surface, 0.0
            if comparison:
                log_odds = self.map_objects.compute_prior_presence(comparison, view.keyframe_index, surface, track)
            camera_surface = local_map.keyframes[view.keyframe_index].depth_view.to_camera_frame(surface)
            first_frame[track.id] = _update_instance(first_frame[track.id], prior_presence=round(log_odds, 1))
            best_frame[track.id] = _update_instance(
                best_frame[track.id], surface=camera_surface.astype(float).round(3).tolist()
            )
            best_frame = first_frame  # the fold re-identifies a small object by its embedding, on first sight
        vector = classification.embedding
        best_frame[track.id] = replace(
            best_frame[track.id],
            crop=crop_url,
            embedding=None if vector is None else vector.astype(float).round(EMBEDDING_DECIMALS).tolist(),
            attributes=list(classification.attributes) or None,
        )

    def _attach_confirmation(
        self, frames: _FrameDetections, confirmation: ConfirmedObject, comparison: WindowComparison, origin: Floats
    ) -> None:
        """Give each detection the box under its own frame's registration, and the first one the known classes."""
        known, track, keyframe_indices = confirmation
        whole = self.map_objects.tracks.get(known.whole) if known.whole else None
        track.whole_id = whole.id if whole else None
        for index in keyframe_indices:
            track.box = known.box.transform(np.linalg.inv(comparison.transforms[index]))
            frames[index][track.id] = self._build_detection(track, origin)
        first_frame, prior_presence = frames[keyframe_indices[0]], None if known.surface is None else CONFIRMED_LOG_ODDS
        first_frame[track.id] = _update_instance(
            first_frame[track.id], names=known.names, prior_presence=prior_presence
        )

    def _select_top_classes(self, track: TrackedInstance, vocabulary: ClassVocabulary) -> dict[str, float]:
        probabilities = track.probabilities * track.confidence  # joint probability of the object and its class
        if track.label in vocabulary.names and probabilities.max() < self._config.classification.min_label_probability:
            # The label is a broader term, and stands for all the classes under it.
            probabilities[vocabulary.names.index(track.label)] = probabilities @ vocabulary.get_term_mask(track.label)
        return {
            vocabulary.names[index]: round(float(probabilities[index]), 2)
            for index in np.argsort(-probabilities)[: self._config.max_stored_classes]
            if probabilities[index] > self._config.min_stored_probability
        }


def _get_reported_tracks(matches: _Matches) -> list[TrackedInstance]:
    return list(dict.fromkeys(track for _, track in matches if track.is_reported))


def _update_instance(detection: Detection, **fields: Any) -> Detection:
    assert detection.instance
    return replace(detection, instance=replace(detection.instance, **fields))
