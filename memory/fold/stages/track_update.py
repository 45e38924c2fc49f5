"""Track update: adds each detection to its track, or starts a new track."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import dist
from typing import NamedTuple

from scenemem.memory.fold.stages.frame_context import FrameContext
from scenemem.memory.fold.tracking.existence import CONFIRMATION_THRESHOLD
from scenemem.memory.fold.tracking.track import MIN_RELIABLE_DETECTIONS, Track
from scenemem.memory.fold.tracking.track_estimate import TrackEstimateConfig


@dataclass(frozen=True, slots=True)
class TrackUpdateConfig:
    # SR-Nav's equation 4 requires consecutive detections, which an intermittently detected object may never get. It is
    # confirmed anyway with these votes for one label (four detections at 0.7), if at least half of the views detect it.
    min_intermittent_label_votes: float = 2.8


class TrackUpdateResult(NamedTuple):
    detected: list[Track]  # the track of each detection
    tentative: list[Track]  # not yet confirmable on their own, but possibly revisits of existing objects
    candidates: list[Track]  # due for confirmation, or for another comparison with existing objects
    changed: list[Track]  # confirmed tracks that have just become reliable, or changed their object's concept


class TrackUpdater:
    def __init__(
        self,
        config: TrackUpdateConfig = TrackUpdateConfig(),
        estimate_config: TrackEstimateConfig = TrackEstimateConfig(),
    ) -> None:
        self._config, self._estimate_config = config, estimate_config

    def update_tracks(self, context: FrameContext, matches: Mapping[int, Track]) -> TrackUpdateResult:
        """Update the tracks from `context.frame`. `matches` has the associated tracks by detection index."""
        frame, session, objects, undo_log = context.frame, context.session, context.objects, context.undo_log
        session_tracks, node_index = session.tracks, context.node_index
        frame_index, reindex_distance_m = session_tracks.frame_count, session_tracks.config.reindex_distance_m
        result = TrackUpdateResult([], [], [], [])
        detected, tentative, candidates, changed = result
        for index, detection in enumerate(frame.detections):
            instance = detection.instance
            track = session_tracks.instances.get(instance.id) if instance else matches.get(index)
            if track is None or track.is_closed:
                track = Track(
                    undo_log.savepoint_offset, context.log_offset, frame, frame_index, index, self._estimate_config
                )
                if instance:
                    session_tracks.bind_instances(track, (instance.id,))
                else:
                    session_tracks.schedule_expiry(track)
            else:
                undo_log.save_entity(track)
            previous_radius_m, previous_concept = track.radius_m, track.concept
            score = track.add_detection(detection, frame, frame_index, node_index)
            detected.append(track)
            count = track.detection_count
            needs_reindexing = (
                count == 1
                or track.radius_m > previous_radius_m
                or dist(track.position, session_tracks.indexed_positions[track]) > reindex_distance_m
            )
            if needs_reindexing:
                session_tracks.index_track(track, context.gate_radius_m)
            obj = objects.object_by_track.get(track)
            if instance:
                if instance.part_of is not None:
                    track.is_part = instance.part_of != instance.id
                if count == 1 or instance.names or instance.absorbs:
                    candidates.append(track)  # its source has confirmed or revised it
            if obj is None:
                if not instance:
                    track.existence.add_hit(score)
                    (candidates if count > 1 and self._is_confirmable(track) else tentative).append(track)
                continue
            objects.record_track_update(obj, track)
            if needs_reindexing or track.concept != obj.concept:
                object_concept = obj.concept
                objects.index_object(obj, track)
                if obj.concept != object_concept and not track.is_instance:
                    changed.append(track)
            if track.is_instance:
                continue
            if count == MIN_RELIABLE_DETECTIONS:
                session.reliable_tracks.append(track)
                changed.append(track)
            elif (count.bit_count() == 1 or track.concept != previous_concept) and context.has_other_sessions():
                candidates.append(track)  # review its identity whenever its count doubles or its concept changes
        return result

    def _is_confirmable(self, track: Track) -> bool:
        is_persistent = (
            track.label_votes[track.label] >= self._config.min_intermittent_label_votes
            and track.detection_count >= track.persistence.false_negative_count
        )
        return (
            is_persistent or track.existence.confidence > CONFIRMATION_THRESHOLD
        ) and not track.has_inconsistent_labels
