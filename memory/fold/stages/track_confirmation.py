"""Track confirmation: adds each track to the object that it was assigned to, or creates an object for it.

Two sessions never segment a room identically. A new instance in space that earlier sessions showed to be occupied is
therefore provisional: each later session is evidence on whether it is real, and it is hidden while that is unlikely.
"""

import math
from dataclasses import dataclass

from scenemem.memory.fold.stages.disappearance import ChangeDetector
from scenemem.memory.fold.stages.frame_context import FrameContext
from scenemem.memory.fold.stages.object_association import ObjectAssociator
from scenemem.memory.fold.tracking.appearance import EMPTY_APPEARANCE
from scenemem.memory.fold.tracking.association_model import AssociationModel
from scenemem.memory.fold.tracking.existence import to_log_odds
from scenemem.memory.fold.tracking.scene_object import SceneObject
from scenemem.memory.fold.tracking.track import MIN_RELIABLE_DETECTIONS, Track
from scenemem.memory.geometry.boxes import compute_overlap
from scenemem.memory.geometry.frustum import ViewFrustum


@dataclass(frozen=True, slots=True)
class TrackConfirmationConfig:
    """`existence` has the confidence threshold for plain detections."""

    # With a stationary camera, false positives eventually coincide three times in a row, but they disagree on the
    # label. After this many tentative tracks have expired at one position, a new object needs more evidence.
    max_stationary_expired_tracks: int = 20
    min_stationary_detections: int = 8
    min_stationary_label_fraction: float = 0.6

    max_fragment_distance_m: float = 0.25  # for the fragments of a small object, whose boxes may not intersect
    # The terms of the log-odds that a provisional instance is real, which starts from its score.
    occupied_space_log_odds: float = -2.6  # it is hidden below a score of 0.93
    occupied_overlap: float = 0.25  # the fraction of its box inside another object's at which that applies in full
    reported_log_odds: float = 2.0  # for each later session that reports it
    unreported_log_odds: float = -1.0  # for each that has it in view and does not
    established_log_odds: float = 3.0  # from here, a revisit ends its provisional state
    deletion_log_odds: float = -4.0


class TrackConfirmer:
    def __init__(
        self,
        model: AssociationModel,
        associator: ObjectAssociator,
        change_detector: ChangeDetector,
        config: TrackConfirmationConfig = TrackConfirmationConfig(),
    ) -> None:
        self._model, self._associator, self._change_detector, self._config = model, associator, change_detector, config

    def confirm_tracks(self, context: FrameContext, tentative: list[Track], candidates: list[Track]) -> list[Track]:
        """Confirm `candidates` and the revisits among `tentative`. Return the newly confirmed candidates.

        A candidate that was confirmed earlier has its identity reviewed.
        """
        objects = context.objects
        object_by_track = objects.object_by_track
        if context.session.tracks.expired_while_stationary > self._config.max_stationary_expired_tracks:
            candidates = [track for track in candidates if track in object_by_track or self._has_stable_label(track)]
        new_tracks = [track for track in candidates if track not in object_by_track]
        if context.has_reidentification_candidates():
            displaced = self._link_tracks(context, tentative, candidates)
            new_tracks = [track for track in new_tracks if track in object_by_track]
        else:
            displaced = []
            for track in new_tracks:
                objects.confirm_track(track)
        for track in (*new_tracks, *tentative):
            is_reliable = track.is_instance or track.detection_count >= MIN_RELIABLE_DETECTIONS
            if is_reliable and track in object_by_track and not track.existence.is_unlikely:
                context.session.reliable_tracks.append(track)
        new_tracks += displaced
        for track in new_tracks:
            is_first = object_by_track[track].tracks[0] is track and track.existence.provisional_log_odds is None
            if is_first and self._change_detector.has_appeared(context, track):
                objects.edit_track(track).has_appeared = True
            self._change_detector.check_late_track(context, track)
        return new_tracks

    def review_provisional_objects(self, context: FrameContext, frustum: ViewFrustum) -> None:
        """Count this session against the provisional objects in view that it has not reported, and delete the worst.

        A session may still report an object later, so its evidence is added when the next one has the object in view.
        """
        config, objects, session_name = self._config, context.objects, context.session.name
        for obj in objects.spatial_index.query_radius(frustum.position, frustum.range):
            track = obj.latest_track
            existence = track.existence
            if (
                existence.provisional_log_odds is not None
                and session_name not in (track.session, *existence.unreported_sessions)
                and track.last_time < context.frame.time
                and not obj.has_user_annotations
                and (
                    frustum.contains_point(track.position)
                    if frustum.column_count
                    else frustum.is_box_visible(track.position, track.box)
                )
                and (track.disappearance is None or obj.is_hidden)
            ):
                objects.edit_track(track)
                existence.provisional_log_odds += config.unreported_log_odds * bool(existence.unreported_sessions)
                existence.unreported_sessions += (session_name,)
                if existence.provisional_log_odds < config.deletion_log_odds:
                    objects.remove_object(obj)

    def _link_tracks(self, context: FrameContext, tentative: list[Track], candidates: list[Track]) -> list[Track]:
        """Confirm tracks in a scene with a history. Return the earlier instances that now have another object."""
        object_by_track = context.objects.object_by_track
        matches, displaced = self._associator.match_tracks(context, tentative, candidates)
        for track, existing in matches.items():
            self._add_revisit(context, track, existing)
        for track in (*candidates, *displaced):
            if track not in object_by_track:
                self.create_object(context, track)
        for track in candidates:
            if track in object_by_track and (track.is_instance or track not in matches):
                for fragment in self._associator.find_fragments(context, track):
                    self._merge_fragment(context, track, fragment)
        return [track for track in displaced if track in object_by_track]

    def _add_revisit(self, context: FrameContext, track: Track, existing: Track) -> None:
        objects, config = context.objects, self._config
        objects.edit_track(track).inherit_from(existing)
        log_odds = existing.existence.provisional_log_odds if track.is_instance else None
        if log_odds is not None:
            log_odds += config.reported_log_odds
        track.existence.provisional_log_odds = (
            log_odds if log_odds is not None and log_odds < config.established_log_odds else None
        )
        if track in objects.object_by_track:
            objects.merge_objects(objects.object_by_track[existing], objects.object_by_track[track])
        else:
            objects.confirm_track(track, objects.object_by_track[existing])

    def _merge_fragment(self, context: FrameContext, track: Track, fragment: SceneObject) -> None:
        objects = context.objects
        if fragment.latest_track.existence.provisional_log_odds is None:
            objects.edit_track(track).existence.provisional_log_odds = None
        objects.merge_objects(objects.object_by_track[track], fragment)

    def create_object(self, context: FrameContext, track: Track) -> None:
        """Create an object for an unmatched track, unless it is an instance that existing objects account for."""
        objects, change_detector, provisional_log_odds = context.objects, self._change_detector, None
        if track.is_instance and not change_detector.persistence_filter.is_previously_absent(track):
            if fragments := self._associator.find_fragments(context, track):
                self._add_revisit(context, track, fragments[0].latest_track)
                return
            neighbours = [] if track.is_part else self._find_earlier_neighbours(context, track)
            if any(self._is_fragment_of(track, neighbour) for neighbour in neighbours):
                return
            occupancy = self._compute_earlier_occupancy(track, neighbours)
            if occupancy and not change_detector.has_appeared(context, track):
                provisional_log_odds = to_log_odds(track.score) + occupancy * self._config.occupied_space_log_odds
        if track.is_instance:  # it may have been displaced from an object
            objects.edit_track(track).existence.provisional_log_odds = provisional_log_odds
            track.persistence.revisit_count, track.inherited_appearance = 0, EMPTY_APPEARANCE
            if track.prior_presence is not None and track.prior_presence <= 0 and not track.existence.is_unlikely:
                context.session.small_arrivals.append(track)
        objects.confirm_track(track)

    def _find_earlier_neighbours(self, context: FrameContext, track: Track) -> list[Track]:
        """Return the tracks that other sessions have of the present objects around `track`."""
        radius_m = context.gate_radius_m + track.radius_m
        return [
            existing
            for obj in context.objects.spatial_index.query_radius(track.position, radius_m)
            if not obj.latest_track.existence.is_unlikely
            for existing in obj.get_adjacent_tracks(track)[:1]
            if existing.disappearance is None and existing.session != track.session
        ]

    def _is_fragment_of(self, track: Track, existing: Track) -> bool:
        model = self._model
        return model.is_fragment_pair(existing, track) or (
            math.dist(existing.position, track.position) < self._config.max_fragment_distance_m
            and model.compute_agreement(existing, track) > model.config.min_fragment_overlap
        )

    def _compute_earlier_occupancy(self, track: Track, neighbours: list[Track]) -> float:
        """Return how far, from 0 to 1, earlier sessions' depth or objects occupy the box of a new instance."""
        if self._change_detector.is_previously_occupied(track):
            return 1.0
        overlap = 0.0
        for neighbour in neighbours if track.prior_presence is None else ():  # small objects lie in others' boxes
            _, containment, volume_ratio = compute_overlap(neighbour, track)
            is_smaller = math.prod(track.box.size) <= math.prod(neighbour.box.size)
            overlap = max(overlap, containment if is_smaller else containment * volume_ratio)
        return min(overlap / self._config.occupied_overlap, 1.0)

    def _has_stable_label(self, track: Track) -> bool:
        config, votes = self._config, track.label_votes
        has_majority = votes[track.label] >= config.min_stationary_label_fraction * sum(votes.values())
        return track.is_instance or (has_majority and track.detection_count >= config.min_stationary_detections)


def assign_areas(context: FrameContext, detected: list[Track], new_tracks: list[Track]) -> None:
    """Assign each instance to its area or, if its object has an area, count evidence that the two areas are one."""
    associator, session, object_by_track = context.room_associator, context.session, context.objects.object_by_track
    for detection, track in zip(context.frame.detections, detected, strict=True):
        instance = detection.instance
        if instance and instance.area is not None and (track.area or track in new_tracks):
            area = associator.observe_area(session, instance.area, instance.room if instance.names else None)
            earlier_tracks = () if track.area else reversed(object_by_track[track].tracks)
            if earlier_area := next((other.area for other in earlier_tracks if other.area), None):
                associator.add_overlap(session, area, earlier_area)
            else:
                associator.add_track(area, track)
