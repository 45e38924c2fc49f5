"""Change detection: passes each frame's measurements to the persistence filter, and records its decisions.

An unobserved object is not a missing one. Only a view in which the object should have been visible is a measurement.
"""

from math import dist

from scenemem.memory.events import PresenceEvidence
from scenemem.memory.fold.change_detection.inverse_sensor_model import InverseSensorModel
from scenemem.memory.fold.change_detection.persistence_filter import PersistenceConfig, PersistenceFilter
from scenemem.memory.fold.change_detection.view_cache import ViewCache
from scenemem.memory.fold.stages.frame_context import FrameContext
from scenemem.memory.fold.stages.object_association import get_displaceable_track
from scenemem.memory.fold.tracking.association_model import AssociationModel
from scenemem.memory.fold.tracking.existence import DELETION_THRESHOLD
from scenemem.memory.fold.tracking.reidentification import Reidentifier
from scenemem.memory.fold.tracking.scene_object import MAX_INTERVAL_TRACKS, REVISIT_GATE_SCALE, SceneObject
from scenemem.memory.fold.tracking.track import Disappearance, Track
from scenemem.memory.fold.undo_log import UndoLog
from scenemem.memory.geometry.frustum import ViewFrustum
from scenemem.memory.geometry.transforms import RigidTransform


class ChangeDetector:
    def __init__(
        self,
        undo_log: UndoLog,
        association_model: AssociationModel,
        reidentifier: Reidentifier,
        config: PersistenceConfig = PersistenceConfig(),
    ) -> None:
        self._association_model, self._reidentifier, self._config = association_model, reidentifier, config
        self.persistence_filter, self._sensor_model = PersistenceFilter(config), InverseSensorModel(config)
        self._view_cache = ViewCache(undo_log)

    def detach_contradicted_revisits(self, context: FrameContext) -> list[Track]:
        """Detach and return this session's tracks that continue an object which `Frame.presence` shows to be gone.

        Such a track is of something beside the object, and was associated before the source had summed its evidence.
        """
        detached_tracks = []
        for presence in context.frame.presence or ():
            if (
                presence.log_odds < self._config.absent_log_odds
                and (obj := _find_tested_object(context, presence))
                and (revisit := get_displaceable_track(obj, context.session.name))
                and revisit.appearance.embedding  # otherwise it only repeats the object's own detection
                and self._reidentifier.compute_small_move_log_odds(obj.tracks[-2], revisit) <= 0
            ):
                context.objects.detach_track(revisit)
                detached_tracks.append(revisit)
        return detached_tracks

    def apply_source_evidence(self, context: FrameContext) -> list[Track]:
        """Apply `Frame.presence`, which replaces the session's other measurements. Return the disappeared tracks."""
        frame, session = context.frame, context.session
        scene_from_camera = RigidTransform.from_pose(frame.position, frame.orientation)
        disappeared_tracks = []
        for presence in frame.presence or ():
            obj = _find_tested_object(context, presence)
            track = obj and obj.get_track_at(frame.time)
            if (
                not track
                or track.session == session.name
                or track.last_time > frame.time
                or track.disappearance
                or dist(track.position, scene_from_camera(presence.position)) > self._config.max_source_position_error_m
            ):
                continue
            session.tested_tracks[track] = True
            evidence = self.persistence_filter.convert_source_log_odds(track, session.name, presence.log_odds)
            if self._store_evidence(context, track, evidence):
                context.record_disappearance(track, Disappearance(frame.time, session.name, presence.picture))
                disappeared_tracks.append(track)
        return disappeared_tracks

    def apply_view(self, context: FrameContext, frustum: ViewFrustum, detected: list[Track]) -> list[Track]:
        """Measure each object that the frame did not detect. Return the tracks that have disappeared."""
        objects, session, time = context.objects, context.session, context.frame.time
        object_by_track, statistics = objects.object_by_track, self._sensor_model.statistics
        context.undo_log.save_entity(statistics)
        self._update_tentative_tracks(context, frustum)
        for track in detected if frustum.column_count else ():
            self._sensor_model.calibrate_track(track, frustum)
        redetection_count = sum(
            track.detection_count > 1
            and track.persistence.redetection_index != session.tracks.frame_count
            and track in object_by_track
            and not (track.is_instance and frustum.column_count)
            for track in detected
        )
        statistics.hit_count += redetection_count
        statistics.view_count += redetection_count

        detected_objects = set(map(object_by_track.get, detected))
        disappeared_tracks = [
            lost_track
            for obj in objects.spatial_index.query_radius(frustum.position, frustum.range)
            if obj not in detected_objects and (lost_track := self._update_undetected(context, frustum, obj, detected))
        ]
        for track in disappeared_tracks:
            context.record_disappearance(track, Disappearance(time, session.name, track.persistence.miss_image_name))
        if session.alignment_source != "adrift":
            self._view_cache.add_view(frustum, session.name, time)
            statistics.latest_view_time = max(statistics.latest_view_time, time)
        return disappeared_tracks

    def has_appeared(self, context: FrameContext, track: Track) -> bool:
        """Return whether earlier views showed the location of a new track empty."""
        frame, persistence_filter = context.frame, self.persistence_filter
        evidence = 0.0
        if not track.prior_presence and (track.is_instance or context.has_other_sessions()):
            evidence = sum(
                self._measure_earlier_view(view.frustum, track) * (1 if track.is_instance else view.frame_count)
                for view in self._view_cache.find_views_before(track)
                if track.is_instance or view.session != track.session
            )
        if persistence_filter.is_previously_absent(track, evidence):
            return True
        # A stationary camera has all its frames in one entry of the cache.
        entry = frame.view and self._view_cache.get_entry(ViewFrustum(frame, frame.view))
        if not entry or entry.session != track.session or entry.frame_count <= track.detection_count:
            return False
        log_odds = self._measure_earlier_view(entry.earlier_view.frustum, track)
        return persistence_filter.is_absent(
            track, track.session, log_odds * (entry.frame_count - track.detection_count)
        )

    def is_previously_occupied(self, track: Track) -> bool:
        """Return whether other sessions' depth showed the box of a new instance occupied."""
        views = (view for view in self._view_cache.find_views_before(track) if view.session != track.session)
        evidence = sum(self._sensor_model.measure_box(view.frustum, track) for view in views)
        return self.persistence_filter.is_previously_occupied(evidence)

    def check_late_track(self, context: FrameContext, track: Track) -> None:
        """Mark a new track from late data as disappeared if the cached views of later sessions show that."""
        sensor_model, obj = self._sensor_model, context.objects.object_by_track[track]
        is_current = track.last_time + self._config.late_data_tolerance_s >= sensor_model.statistics.latest_view_time
        if is_current or obj.latest_track is not track:
            return
        evidence = 0.0
        for entry in self._view_cache.find_views_after(track):
            if track.is_instance and entry.frustum.column_count:
                evidence = min(evidence + entry.frame_count * sensor_model.measure_depth(entry.frustum, track), 0.0)
            elif sensor_model.is_visible(entry.frustum, track):
                evidence += entry.frame_count * sensor_model.measure_miss(entry.frustum, track, [track])
            if self.persistence_filter.is_absent(track, entry.session, evidence):
                context.objects.mark_disappeared(track, Disappearance(entry.time, entry.session))
                break

    def _measure_earlier_view(self, frustum: ViewFrustum, track: Track) -> float:
        sensor_model = self._sensor_model
        if track.is_instance:
            return sensor_model.measure_box(frustum, track)
        return sensor_model.measure_miss(frustum, track, ()) if sensor_model.is_visible(frustum, track) else 0.0

    def _update_tentative_tracks(self, context: FrameContext, frustum: ViewFrustum) -> None:
        """Count a miss for each visible, undetected tentative track, and delete those below the threshold."""
        session_tracks, confirmed_tracks = context.session.tracks, context.objects.object_by_track
        for track in session_tracks.spatial_index.query_radius(frustum.position, frustum.range):
            if (
                track not in confirmed_tracks
                and not track.is_instance
                and track.frame_set.last_index != session_tracks.frame_count
                and self._sensor_model.is_visible(frustum, track)
            ):
                context.undo_log.save_entity(track)
                track.existence.add_miss()
                track.persistence.miss_count += 1
                if track.existence.confidence < DELETION_THRESHOLD:
                    session_tracks.remove_track(track)

    def _update_undetected(
        self, context: FrameContext, frustum: ViewFrustum, obj: SceneObject, detected: list[Track]
    ) -> Track | None:
        """Measure an object that the view did not detect. Return its track if it has disappeared."""
        session, time, sensor_model = context.session, context.frame.time, self._sensor_model
        expected = obj.get_track_at(time)
        if (
            expected is None
            or expected.last_time > time
            or expected in session.tested_tracks
            or expected.has_disappeared_by(time)
            or (session.alignment_source == "adrift" and expected.session != session.name)
        ):
            return None
        has_depth_test = expected.is_instance and frustum.column_count
        log_odds = sensor_model.measure_depth(frustum, expected) if has_depth_test else 0.0
        if (
            (
                not has_depth_test
                or (log_odds >= 0 and expected.session != session.name and sensor_model.is_flat(expected))
            )
            and sensor_model.is_visible(frustum, expected)
            and self._is_detection_expected(context, frustum, obj, expected, detected)
        ):
            log_odds = sensor_model.measure_miss(frustum, expected, obj.tracks[-MAX_INTERVAL_TRACKS:])
            if log_odds and not has_depth_test:
                state = context.objects.edit_track(expected).persistence
                sensor_model.statistics.view_count += state.miss_count == 0
                state.miss_count += 1
        if not log_odds:
            return None
        state = expected.persistence
        if expected is not obj.latest_track or expected.disappearance:  # late data must not alter the newer evidence
            evidence = session.late_evidence[expected] = min(session.late_evidence.get(expected, 0.0) + log_odds, 0.0)
            is_absent = self.persistence_filter.is_absent(expected, session.name, evidence)
        else:
            is_absent = self._store_evidence(context, expected, min(state.evidence + log_odds, 0.0))
        if log_odds < 0 and context.frame.picture:
            context.objects.edit_track(expected).persistence.miss_image_name = context.frame.picture
        return expected if is_absent else None

    def _store_evidence(self, context: FrameContext, track: Track, evidence: float) -> bool:
        """Set the track's evidence, and return whether its location is now empty."""
        if evidence != track.persistence.evidence:
            context.undo_log.save_entity(track)
            track.persistence.evidence = evidence
        return self.persistence_filter.is_absent(track, context.session.name, evidence)

    def _is_detection_expected(
        self, context: FrameContext, frustum: ViewFrustum, obj: SceneObject, expected: Track, detected: list[Track]
    ) -> bool:
        """Return whether a clear view should have detected `expected`, and has no detection that may belong to it."""
        reliable_track = obj.get_reliable_track(expected)
        if expected.annotations.is_added or not (  # a user added it, since the detector misses it
            reliable_track is expected or self._sensor_model.is_visible(frustum, reliable_track)
        ):
            return False
        return not any(self._may_belong_to(context, frustum, obj, expected, track) for track in detected)

    def _may_belong_to(
        self, context: FrameContext, frustum: ViewFrustum, obj: SceneObject, expected: Track, track: Track
    ) -> bool:
        """Return whether the detection that was assigned to `track` may have come from `obj`, at `expected`."""
        gate_scale = self._config.shared_box_gate_scale if frustum.column_count else REVISIT_GATE_SCALE
        gate_radius_m, distance_m = context.gate_radius_m * gate_scale, dist(expected.position, track.position)
        if distance_m > gate_radius_m + expected.radius_m + track.radius_m:
            return False
        if expected.is_instance and distance_m < expected.radius_m:  # it may be segmented with its neighbour
            return True
        other = context.objects.object_by_track.get(track)
        return (
            self._association_model.score_tracks(expected, track, gate_radius_m) > 0
            and not self._reidentifier.has_conflicting_embedding(expected, track)
            and (
                other is None
                or frustum.column_count > 0
                or (expected.concept == track.concept and not obj.is_covisible_with(other))
            )
        )


def _find_tested_object(context: FrameContext, presence: PresenceEvidence) -> SceneObject | None:
    track = context.objects.find_track(presence.detection)
    return context.objects.object_by_track.get(track) if track else None
