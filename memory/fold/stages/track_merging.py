"""Merges duplicate tracks within a session."""

from dataclasses import dataclass

from scenemem.memory.fold.sessions.amendments import Amendments
from scenemem.memory.fold.stages.data_association import AssociationConflict
from scenemem.memory.fold.stages.frame_context import FrameContext
from scenemem.memory.fold.tracking.association_model import AssociationModel
from scenemem.memory.fold.tracking.scene_object import REVISIT_GATE_SCALE
from scenemem.memory.fold.tracking.session_tracks import ConflictCounts
from scenemem.memory.fold.tracking.track import Track


@dataclass(frozen=True, slots=True)
class TrackMergingConfig:
    min_conflict_frames: int = 2  # frames in which both tracks gated one detection and only one track was detected
    max_covisible_ratio: float = 0.25  # frames that detected both tracks, relative to that count
    # A detector sometimes outputs two boxes for one table, so large tracks that nearly coincide are exempt from the
    # ratio above.
    min_coincident_log_odds: float = 5.5
    min_coincident_radius_m: float = 0.3
    # If this many sessions observed a single object, one frame that detects two there is a detector error.
    min_established_revisits: int = 3


class TrackMerger:
    def __init__(self, model: AssociationModel, config: TrackMergingConfig = TrackMergingConfig()) -> None:
        self._model, self._config = model, config

    def merge_conflicting_tracks(
        self, context: FrameContext, detected: list[Track], conflicts: list[AssociationConflict], amendments: Amendments
    ) -> list[Track]:
        """Merge tracks that repeatedly compete for one detection and are rarely detected together.

        Returns:
            The track of each detection after the merges.
        """
        pairs = dict.fromkeys(_sort_by_creation(detected[index], other) for index, other in conflicts)
        for older, newer in [pair for pair in pairs if self._evaluate_conflict(context, *pair)]:
            is_unmerged = older.detection_count and newer.detection_count
            if is_unmerged and amendments.split_track_ids.isdisjoint((older.id, newer.id)):
                preserve_ids = context.session.name in amendments.referenced_seqs
                survivor = merge_tracks(context, older, newer, preserve_ids=preserve_ids)
                detected = [track if track.detection_count else survivor for track in detected]
        return detected

    def merge_outlier_tracks(
        self, context: FrameContext, detected: list[Track], candidates: list[Track], amendments: Amendments
    ) -> tuple[list[Track], list[Track]]:
        """Merge each candidate that consists of a confirmed track's outliers into that track, before it is confirmed.

        Position noise puts some detections outside their track's gate, where they start a second track. That track is
        recognised by having the same concept, lying within the wider revisit gate, and sharing no frame with the first.

        Returns:
            The track of each detection after the merges, and the remaining candidates.
        """
        object_by_track, gate_radius_m = context.objects.object_by_track, context.gate_radius_m * REVISIT_GATE_SCALE
        for track in candidates:
            if track in object_by_track or track.is_instance or track.id in amendments.split_track_ids:
                continue
            neighbours = []
            for other in context.session.tracks.spatial_index.query_point(track.position):
                if (
                    other.concept != track.concept
                    or other not in object_by_track
                    or other.is_closed
                    or other.is_instance
                ):
                    continue
                max_common_frames = int(other.persistence.revisit_count >= self._config.min_established_revisits)
                if other.frame_set.count_common_frames(track.frame_set) <= max_common_frames:
                    recent_tracks = (other, *object_by_track[other].get_earlier_interval_tracks(other))
                    log_odds = max(self._model.score_tracks(recent, track, gate_radius_m) for recent in recent_tracks)
                    if log_odds > 0:
                        neighbours.append((-log_odds, other.creation_order, other))
            if neighbours:
                preserve_ids = context.session.name in amendments.referenced_seqs
                survivor = merge_tracks(context, min(neighbours)[2], track, preserve_ids=preserve_ids)
                detected = [other if other.detection_count else survivor for other in detected]
        return detected, [track for track in candidates if track.detection_count]

    def _evaluate_conflict(self, context: FrameContext, older: Track, newer: Track) -> bool:
        """Add this frame to the pair's conflict counts, and return whether the pair is one object."""
        config, conflicts = self._config, context.session.tracks.conflicts
        previous_counts = conflicts.get(newer, {})
        is_covisible = older.frame_set.last_index == newer.frame_set.last_index
        one_detected, both_detected = previous_counts.get(older.creation_order, (0, 0))
        counts = ConflictCounts(one_detected + (not is_covisible), both_detected + is_covisible)
        conflicts[newer] = {**previous_counts, older.creation_order: counts}
        one_detected, both_detected = counts
        if is_covisible or one_detected < config.min_conflict_frames or both_detected > one_detected:
            return False
        # Without boxes, tracks with different labels are often different objects, each visible from its own side.
        if older.concept != newer.concept and not (older.box.is_known and newer.box.is_known):
            return False
        log_odds = self._model.score_tracks(older, newer, context.gate_radius_m)
        if both_detected <= config.max_covisible_ratio * one_detected:
            return log_odds > 0
        return older.radius_m > config.min_coincident_radius_m and log_odds > config.min_coincident_log_odds


def merge_absorbed_instances(
    context: FrameContext, detected: list[Track], candidates: list[Track]
) -> tuple[list[Track], list[Track]]:
    """Apply the merges that the source reports in `Instance.absorbs`.

    Returns:
        The track of each detection after the merges, and the distinct candidates after them.
    """
    instances, detections = context.session.tracks.instances, context.frame.detections
    for instance in filter(None, (detection.instance for detection in detections)):
        for part_id in instance.absorbs or ():
            whole, part = instances[instance.id], instances.get(part_id)
            if part and part is not whole and whole.box.is_known and not (part.is_closed or part.annotations.is_pinned):
                estimate = whole.save_estimate()  # the source's box and labels already include the part
                merge_tracks(context, whole, part, preserve_ids=False).restore_estimate(estimate)
    survivors = {
        track: instances[detection.instance.id]
        for detection, track in zip(detections, detected, strict=True)
        if detection.instance and not track.detection_count
    }
    detected = [survivors.get(track, track) for track in detected]
    return detected, list(dict.fromkeys(survivors.get(track, track) for track in candidates))


def merge_tracks(context: FrameContext, target: Track, source: Track, *, preserve_ids: bool) -> Track:
    """Merge two tracks of the current session, and return the surviving one, which is usually `target`.

    With `preserve_ids`, the ids of a tentative `source` resolve to the survivor, as those of a confirmed one always do.
    """
    objects, session_tracks = context.objects, context.session.tracks
    target_object, source_object = objects.object_by_track.get(target), objects.object_by_track.get(source)
    if (
        target_object
        and source_object
        and target_object is not source_object
        and len(target_object.tracks) > 1
        and len(source_object.tracks) > 1
    ):
        if not target.box.is_known:
            return target  # earlier sessions observed these points as two objects
        if source.detection_count > target.detection_count:
            target, source = source, target
        objects.split_object(objects.object_by_track[source], [source])  # the weaker track was misassociated
    elif target_object is None and source_object:
        target, source = source, target  # keep the id that has already been published
    if preserve_ids and source not in objects.object_by_track:
        objects.set_successor(source, target)
    objects.merge_tracks(target, source)
    conflicts = session_tracks.conflicts
    if source in conflicts:
        conflicts[target] = {**conflicts[source], **conflicts.get(target, {})}
    session_tracks.transfer_instances(source, target)
    session_tracks.remove_track(source)
    session_tracks.index_track(target, context.gate_radius_m)
    context.merge_targets.append(target)
    return target


def _sort_by_creation(a: Track, b: Track) -> tuple[Track, Track]:
    return (a, b) if a.creation_order < b.creation_order else (b, a)
