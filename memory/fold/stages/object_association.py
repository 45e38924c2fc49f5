"""The optimal assignment of a session's tracks, of plain detections and of instances alike, to existing objects."""

import math
from dataclasses import dataclass
from itertools import takewhile

from scenemem.memory.fold.change_detection.persistence_filter import PersistenceFilter
from scenemem.memory.fold.stages.frame_context import FrameContext
from scenemem.memory.fold.tracking.assignment import solve_assignment
from scenemem.memory.fold.tracking.association_model import AssociationModel
from scenemem.memory.fold.tracking.object_annotations import NO_ANNOTATIONS
from scenemem.memory.fold.tracking.scene_object import REVISIT_GATE_SCALE, SceneObject
from scenemem.memory.fold.tracking.track import MIN_RELIABLE_DETECTIONS, Track


@dataclass(frozen=True, slots=True)
class ObjectAssociationConfig:
    """The log-odds are priors that rank the objects inside a track's gate. `AssociationModelConfig` has the gate."""

    present_log_odds: float = 4.0  # over an object that is missing or hidden
    # Multiplied by 1 - 1 / track count: prefers an object that many sessions observed to a duplicate of it.
    history_log_odds: float = 4.0
    instance_history_log_odds: float = 1.0  # lower, since a source reports overlapping instances on purpose
    partial_view_ratio: float = 1.3  # an object this much longer than a track may be only partly covered by it


class ObjectAssociator:
    def __init__(
        self,
        model: AssociationModel,
        persistence_filter: PersistenceFilter,
        config: ObjectAssociationConfig = ObjectAssociationConfig(),
    ) -> None:
        self._model, self._persistence_filter, self._config = model, persistence_filter, config

    def match_tracks(
        self, context: FrameContext, tentative: list[Track], candidates: list[Track]
    ) -> tuple[dict[Track, Track], list[Track]]:
        """Assign tracks one-to-one to the objects at their locations.

        An instance is assigned on its first detection, perhaps before a better one for that object is reported. So the
        session's earlier instances take part too, if they hold an object that one of `candidates` could have.

        Args:
            context: The current frame.
            tentative: Tracks that cannot create an object yet. They match only a present object of their concept.
            candidates: Tracks that can, and confirmed tracks whose identity is due for a review.

        Returns:
            For each matched track, the object's track that it continues. Also the earlier instances that have lost
            their objects, and are now unconfirmed.
        """
        objects = context.objects
        object_by_track, unlinked_tracks = objects.object_by_track, []
        for track in candidates:
            obj = object_by_track.get(track)
            if obj and not track.annotations.is_pinned and self._is_misassociated(obj, track, context.gate_radius_m):
                obj = objects.split_object(obj, [track])
            if not track.annotations.is_pinned and (obj is None or len(obj.tracks) == 1):
                unlinked_tracks.append(track)
        pairs: dict[tuple[Track, SceneObject], tuple[float, Track]] = {}
        for track in tentative:
            self._add_pairs(context, track, pairs, is_tentative=True)
        for track in unlinked_tracks:
            self._add_pairs(context, track, pairs, may_displace=track.is_instance)
        holders = {holder: obj for _, obj in pairs if (holder := get_displaceable_track(obj, context.session.name))}
        for holder, obj in holders.items():
            self._add_pairs(context, holder, pairs)
            pairs.setdefault((holder, obj), (self._config.present_log_odds, obj.tracks[-2]))
        assignment = solve_assignment([(weight, track, obj) for (track, obj), (weight, _) in pairs.items()])
        displaced = [holder for holder, obj in holders.items() if assignment.get(holder) is not obj]
        for holder in displaced:
            objects.detach_track(holder)
        matches = {track: pairs[track, obj][1] for track, obj in assignment.items() if holders.get(track) is not obj}
        return matches, displaced

    def find_fragments(self, context: FrameContext, track: Track) -> list[SceneObject]:
        """Return the objects from earlier partial views that the more complete `track` shows to be part of its own."""
        model, obj = self._model, context.objects.object_by_track.get(track)
        is_large = track.is_instance or max(track.box.size) >= model.config.min_long_side_m
        if not is_large or track.prior_presence is not None or (obj and obj.annotations.is_pinned):
            return []
        return [
            other
            for other in context.objects.spatial_index.query_radius(track.position, track.radius_m)
            if (existing := other.latest_track).disappearance is None
            and existing.last_time < track.first_time
            and not (existing.is_part or existing.prior_presence is not None or other.annotations.is_pinned)
            and (not track.is_instance or existing.session != track.session)
            and (obj is not None or math.prod(existing.box.size) < math.prod(track.box.size))
            and model.is_fragment_pair(existing, track)
            and not (obj and other.is_covisible_with(obj))
        ]

    def _add_pairs(
        self,
        context: FrameContext,
        track: Track,
        pairs: dict[tuple[Track, SceneObject], tuple[float, Track]],
        *,
        is_tentative: bool = False,
        may_displace: bool = False,
    ) -> None:
        """Add the weight, and the track that `track` would continue, for each object inside its gate."""
        config, objects, gate_radius_m = self._config, context.objects, context.gate_radius_m
        score_revisit, own_object = self._model.score_revisit, objects.object_by_track.get(track)
        has_appeared = self._persistence_filter.is_previously_absent(track)
        history_log_odds = config.instance_history_log_odds if track.is_instance else config.history_log_odds
        search_radius_m = gate_radius_m * REVISIT_GATE_SCALE + track.radius_m
        for obj in objects.spatial_index.query_radius(track.position, search_radius_m):
            if (is_tentative and obj.concept != track.concept) or (obj is own_object and len(obj.tracks) == 1):
                continue
            for existing in obj.get_adjacent_tracks(track):
                has_disappeared = existing.has_disappeared_by(track.last_time)
                if (is_tentative and has_disappeared) or (has_appeared and not existing.disappearance):
                    continue
                log_odds = score_revisit(existing, track, gate_radius_m)
                if track.is_instance or (log_odds <= 0 and not is_tentative and existing.concept == track.concept):
                    for recent in obj.get_earlier_interval_tracks(existing):  # `existing` may be an outlier
                        if not has_disappeared or self._model.compute_agreement(recent, track) == 1:
                            log_odds = max(log_odds, score_revisit(recent, track, gate_radius_m))
                if log_odds > 0 and (
                    obj is own_object
                    or (may_displace and get_displaceable_track(obj, track.session))
                    or self._is_consistent_with_session(obj, existing, track, context.session.start_time)
                ):
                    log_odds += history_log_odds * (1 - 1 / len(obj.tracks))
                    log_odds += 0.0 if has_disappeared or obj.is_hidden else config.present_log_odds
                    if (track, obj) not in pairs or log_odds > pairs[track, obj][0]:
                        pairs[track, obj] = log_odds, existing

    def _is_consistent_with_session(
        self, obj: SceneObject, existing: Track, track: Track, session_start_time: float
    ) -> bool:
        """Return whether `obj` can have `track` in addition to its other tracks from the same session.

        A session may observe an object again after it disappeared, or from another end, but never twice at once.
        """
        is_partial_view = max(existing.box.size) > max(
            self._model.config.min_long_side_m, self._config.partial_view_ratio * max(track.box.size)
        )
        return all(
            other.is_closed
            if other.is_instance  # its source reports the two as distinct
            else other.has_inconsistent_labels
            or (
                other.frame_set.last_index < track.frame_set.first_index
                and (
                    other.disappearance
                    or other.detection_count < MIN_RELIABLE_DETECTIONS
                    or is_partial_view
                    or other.last_time < existing.first_time
                    or other.concept != obj.concept
                )
            )
            for other in takewhile(lambda other: other.first_time >= session_start_time, reversed(obj.tracks))
            if other.session == track.session
        )

    def _is_misassociated(self, obj: SceneObject, track: Track, gate_radius_m: float) -> bool:
        """Return whether a track that joined `obj` on its first detections has since become incompatible with it."""
        if len(obj.tracks) < 2 or obj.tracks[-1] is not track or track.is_instance or track.has_inconsistent_labels:
            return False
        previous = obj.tracks[-2]
        return (
            previous.concept != track.concept
            and self._model.score_tracks(previous, track, gate_radius_m * REVISIT_GATE_SCALE) <= 0
        )


def get_displaceable_track(obj: SceneObject, session_name: str) -> Track | None:
    """Return the session's instance that revisited `obj`, unless a user or the object's id refers to it."""
    track = obj.tracks[-1]
    is_displaceable = (
        track.is_instance
        and track.session == session_name
        and track.persistence.revisit_count > 0
        and not (track.is_closed or track.merged_ids or track is obj.founding_track)
        and track.annotations == NO_ANNOTATIONS
    )
    return track if is_displaceable else None
