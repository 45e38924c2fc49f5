"""Processes one frame: data association, track update, confirmation, merging, change detection and relocation."""

from dataclasses import dataclass

from scenemem.memory.fold.change_detection.persistence_filter import PersistenceConfig
from scenemem.memory.fold.sessions.amendments import Amendments
from scenemem.memory.fold.stages.data_association import DataAssociationConfig, DataAssociator
from scenemem.memory.fold.stages.disappearance import ChangeDetector
from scenemem.memory.fold.stages.frame_context import FrameContext
from scenemem.memory.fold.stages.object_association import ObjectAssociationConfig, ObjectAssociator
from scenemem.memory.fold.stages.relocation import RelocationConfig, RelocationMatcher
from scenemem.memory.fold.stages.track_confirmation import TrackConfirmationConfig, TrackConfirmer, assign_areas
from scenemem.memory.fold.stages.track_merging import TrackMerger, TrackMergingConfig, merge_absorbed_instances
from scenemem.memory.fold.stages.track_update import TrackUpdateConfig, TrackUpdater
from scenemem.memory.fold.tracking.association_model import AssociationModel, AssociationModelConfig
from scenemem.memory.fold.tracking.reidentification import ReidentificationConfig, Reidentifier
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.fold.tracking.track_estimate import TrackEstimateConfig
from scenemem.memory.fold.undo_log import UndoLog
from scenemem.memory.geometry.frustum import ViewFrustum


@dataclass(frozen=True, slots=True)
class FramePipelineConfig:
    track_estimate: TrackEstimateConfig = TrackEstimateConfig()
    association_model: AssociationModelConfig = AssociationModelConfig()
    reidentification: ReidentificationConfig = ReidentificationConfig()
    data_association: DataAssociationConfig = DataAssociationConfig()
    track_update: TrackUpdateConfig = TrackUpdateConfig()
    track_merging: TrackMergingConfig = TrackMergingConfig()
    object_association: ObjectAssociationConfig = ObjectAssociationConfig()
    track_confirmation: TrackConfirmationConfig = TrackConfirmationConfig()
    persistence: PersistenceConfig = PersistenceConfig()
    relocation: RelocationConfig = RelocationConfig()


class FramePipeline:
    def __init__(self, undo_log: UndoLog, config: FramePipelineConfig = FramePipelineConfig()) -> None:
        reidentifier = Reidentifier(config.reidentification)
        model = AssociationModel(config.association_model, reidentifier)
        self._associator = DataAssociator(model, config.data_association, config.track_estimate)
        self._updater = TrackUpdater(config.track_update, config.track_estimate)
        self._merger = TrackMerger(model, config.track_merging)
        self._change_detector = change_detector = ChangeDetector(undo_log, model, reidentifier, config.persistence)
        object_associator = ObjectAssociator(model, change_detector.persistence_filter, config.object_association)
        self._confirmer = TrackConfirmer(model, object_associator, change_detector, config.track_confirmation)
        self._relocation_matcher = RelocationMatcher(reidentifier, config.relocation)

    def process_frame(self, context: FrameContext, amendments: Amendments) -> list[Track]:
        """Run all stages on `context.frame`, and return the track of each detection."""
        frame, session_tracks = context.frame, context.session.tracks
        session_tracks.start_frame(frame.position, context.objects.object_by_track)
        matches, conflicts = self._associator.associate_detections(context)
        detected, tentative, candidates, changed = self._updater.update_tracks(context, matches)
        if session_tracks.instances:
            detected, candidates = merge_absorbed_instances(context, detected, candidates)
        if candidates:
            detected, candidates = self._merger.merge_outlier_tracks(context, detected, candidates, amendments)
        if tentative and not context.has_other_sessions():
            tentative = []
        new_tracks = self._confirmer.confirm_tracks(context, tentative, candidates) if candidates or tentative else []
        changed += new_tracks
        if session_tracks.instances:
            assign_areas(context, detected, new_tracks)
        if conflicts:
            detected = self._merger.merge_conflicting_tracks(context, detected, conflicts, amendments)
        if candidates or context.merge_targets:
            # A refined box or label may yet identify a single-track object as one that left another location.
            changed += [track for track in (*candidates, *context.merge_targets) if _is_only_track(context, track)]
        if frame.presence and context.has_other_sessions():
            detached = self._change_detector.detach_contradicted_revisits(context)
            changed += self._change_detector.apply_source_evidence(context)
            for track in detached:
                self._confirmer.create_object(context, track)
        if frame.view:
            frustum = ViewFrustum(frame, frame.view)
            if session_tracks.instances and context.has_other_sessions():
                self._confirmer.review_provisional_objects(context, frustum)
            changed += self._change_detector.apply_view(context, frustum, detected)
        if changed and context.has_reidentification_candidates():
            self._relocation_matcher.match_moved_objects(context, changed)
        return detected


def _is_only_track(context: FrameContext, track: Track) -> bool:
    object_by_track = context.objects.object_by_track
    return track in object_by_track and len(object_by_track[track].tracks) == 1
