"""Tracks moved objects: matches tracks that disappeared with tracks that appeared, by linear sum assignment."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from scenemem.memory.fold.stages.frame_context import FrameContext
from scenemem.memory.fold.tracking.assignment import solve_assignment
from scenemem.memory.fold.tracking.object_annotations import NO_ANNOTATIONS
from scenemem.memory.fold.tracking.object_registry import SMALL_OBJECTS, ObjectRegistry
from scenemem.memory.fold.tracking.reidentification import Reidentifier
from scenemem.memory.fold.tracking.scene_object import SceneObject, is_same_location
from scenemem.memory.fold.tracking.track import Disappearance, Track

TrackLinks = dict[Track, Track]  # from a track to its predecessor in the same object


@dataclass(frozen=True, slots=True)
class RelocationConfig:
    """`ReidentificationConfig` has the parameters of the match score."""

    max_candidates: int = 40  # the most recent tracks of one concept that enter an assignment
    max_small_arrivals: int = 200  # likewise, for small objects
    reassignment_radius_m: float = 1.5  # an apparently unmoved object is reassigned too if a change is this close
    min_established_revisits: int = 4  # an object with this many consecutive revisits is exempt from that
    min_existing_link_score: float = 1e-6  # keeps an existing link until another assignment scores higher


class RelocationMatcher:
    def __init__(self, reidentifier: Reidentifier, config: RelocationConfig = RelocationConfig()) -> None:
        self._reidentifier, self._config = reidentifier, config

    def match_moved_objects(self, context: FrameContext, changed_tracks: list[Track]) -> None:
        """Reassign identities for the concepts of `changed_tracks`, which appeared, disappeared or became reliable."""
        object_by_track = context.objects.object_by_track
        concepts = dict.fromkeys(object_by_track[track].concept for track in changed_tracks if track in object_by_track)
        for concept in concepts:
            tracks = [
                track for track in changed_tracks if (obj := object_by_track.get(track)) and obj.concept == concept
            ]
            self._match_concept(context, concept, tracks)
        if any(track.prior_presence is not None for track in changed_tracks):
            self._match_small_objects(context)

    def _match_small_objects(self, context: FrameContext) -> None:
        """Jointly assign the small objects that disappeared to this session's arrivals, by appearance and size."""
        objects, max_candidates = context.objects, self._config.max_candidates
        recently_disappeared = islice(reversed(objects.disappeared_tracks.get(SMALL_OBJECTS, {})), max_candidates)
        departures = [track for track in recently_disappeared if _is_departure_unresolved(context, track)]
        links: TrackLinks = {}
        arrivals = []
        for track in context.session.small_arrivals[-self._config.max_small_arrivals :] if departures else ():
            obj = objects.object_by_track.get(track)
            if obj is None or obj.is_hidden or track.annotations.is_pinned:
                continue
            if index := obj.tracks.index(track):
                if obj.tracks[index - 1] not in departures:
                    continue
                links[track] = obj.tracks[index - 1]
            arrivals.append(track)
        if arrivals:
            compute_score = self._reidentifier.compute_small_move_log_odds
            _apply_links(context, links, self._solve_assignment(objects, departures, arrivals, links, compute_score))

    def _match_concept(self, context: FrameContext, concept: str, changed_tracks: list[Track]) -> None:
        """Jointly assign the disappeared tracks of one concept to the tracks that appeared.

        This session's earlier links near those tracks and near `changed_tracks` are part of the assignment, since a new
        track may be a better match than the one chosen before.
        """
        objects, max_candidates = context.objects, self._config.max_candidates
        recently_disappeared = islice(reversed(objects.disappeared_tracks.get(concept, {})), max_candidates)
        departures = [track for track in recently_disappeared if _is_departure_unresolved(context, track)]
        departures = list(dict.fromkeys(self._discard_spurious_revisit(objects, track) for track in departures))
        arrivals = [
            obj.tracks[0]
            for obj in islice(objects.iter_newest_objects(concept), max_candidates if departures else 0)
            if any(_is_object_successor(objects, track, obj) for track in departures)
            if not obj.is_hidden and not obj.tracks[0].annotations.is_pinned
        ]
        links = self._find_revisable_links(context, departures, [*arrivals, *changed_tracks], concept)
        predecessors, successors = list(dict.fromkeys([*departures, *links.values()])), [*arrivals, *links]
        if successors and (departures or len(successors) > 1):
            compute_score = self._reidentifier.compute_match_score
            new_links = self._solve_assignment(objects, predecessors, successors, links, compute_score)
            _apply_links(context, links, new_links)

    def _discard_spurious_revisit(self, objects: ObjectRegistry, track: Track) -> Track:
        """Return the track from which to follow a disappeared object.

        A spurious detection at the old location must not prevent a match with an earlier track elsewhere.
        If `track` is such a detection, it is removed from its object, and its predecessor is returned.
        """
        obj = objects.object_by_track[track]
        previous = obj.get_reliable_track(track)
        if (
            track.disappearance is None
            or previous is track
            or track.annotations != NO_ANNOTATIONS
            or track is obj.founding_track
        ):
            return track
        newest_objects = islice(objects.iter_newest_objects(obj.concept), self._config.max_candidates)
        is_blocking_match = any(
            (arrival.first_time <= track.last_time or arrival.session == track.session)
            and arrival.first_time > previous.last_time
            and arrival.session != previous.session
            for arrival in (other.tracks[0] for other in newest_objects)
        )
        if not is_blocking_match:
            return track
        objects.close_track(track)
        objects.detach_track(track)
        objects.mark_disappeared(previous, track.disappearance)
        return previous

    def _solve_assignment(
        self,
        objects: ObjectRegistry,
        predecessors: list[Track],
        successors: list[Track],
        links: TrackLinks,
        compute_match_score: Callable[[Track, Track], float],
    ) -> TrackLinks:
        """Return the one-to-one links with the highest total match score. `links` are the existing ones."""

        def compute_score(earlier: Track, later: Track) -> float:
            is_linked = links.get(later) is earlier
            if not is_linked and not self._is_link_feasible(objects, earlier, later, links):
                return 0.0
            score = compute_match_score(earlier, later)
            return max(score, is_linked * self._config.min_existing_link_score)

        return solve_assignment(
            [
                (score, later, earlier)
                for later in dict.fromkeys(successors)
                for earlier in predecessors
                if (score := compute_score(earlier, later)) > 0
            ]
        )

    def _is_link_feasible(self, objects: ObjectRegistry, earlier: Track, later: Track, links: TrackLinks) -> bool:
        if later.first_time <= earlier.last_time or self._reidentifier.has_conflicting_embedding(earlier, later):
            return False
        object_by_track = objects.object_by_track
        next_track = None if earlier in links.values() else object_by_track[earlier].get_track_after(earlier.last_time)
        if next_track is not None:  # only late data can fit between two tracks
            return later not in links and object_by_track[later].latest_track.last_time < next_track.first_time
        return _is_track_successor(earlier, later)

    def _find_revisable_links(
        self, context: FrameContext, departures: list[Track], arrivals: list[Track], concept: str
    ) -> TrackLinks:
        """Return this session's links that may be reassigned: its moves, and its revisits near a change."""
        config, objects, session_name = self._config, context.objects, context.session.name
        nearby_objects = [objects.object_by_track[track] for track in departures]
        for track in (*departures, *arrivals):
            nearby_objects += objects.spatial_index.query_radius(track.position, config.reassignment_radius_m)
        links = {}
        for obj in dict.fromkeys(nearby_objects):
            if obj.concept == concept and len(obj.tracks) > 1 and not obj.is_hidden:
                earlier, later = obj.tracks[-2:]
                is_fixed = later.annotations.is_pinned or earlier.last_time >= later.first_time
                is_fixed |= earlier.prior_presence is not None  # `_match_small_objects` revises those
                # A box back-projected from depth is partial, so its size is no evidence against a revisit.
                is_trusted_revisit = (
                    later.is_instance
                    or later.persistence.max_detection_range_m > 0
                    or later.persistence.revisit_count >= config.min_established_revisits
                )
                is_fixed |= is_trusted_revisit and earlier.disappearance is None
                if (
                    later.session == session_name
                    and not is_fixed
                    and (earlier.session != session_name or earlier.disappearance)
                ):
                    links[later] = earlier
        return dict(islice(links.items(), config.max_candidates))


def _apply_links(context: FrameContext, old_links: TrackLinks, new_links: TrackLinks) -> None:
    """Split and merge objects so that `new_links` replace `old_links`."""
    objects = context.objects
    for later, earlier in old_links.items():
        if new_links.get(later) is not earlier:
            obj = objects.object_by_track[later]
            objects.split_object(obj, obj.tracks[obj.tracks.index(later) :])
    for later, earlier in new_links.items():
        if old_links.get(later) is not earlier:
            objects.merge_objects(objects.object_by_track[earlier], objects.object_by_track[later])
    for earlier in old_links.values():
        is_revisited = any(
            predecessor is earlier and is_same_location(earlier, later, context.gate_radius_m)
            for later, predecessor in new_links.items()
        )
        if not is_revisited and earlier.disappearance is None:
            objects.mark_disappeared(earlier, Disappearance(context.frame.time, context.session.name))


def _is_departure_unresolved(context: FrameContext, disappeared_track: Track) -> bool:
    """Return whether the track may still be linked. A link to a track that ended before this session is final."""
    obj = context.objects.object_by_track.get(disappeared_track)
    if obj is None or obj.is_hidden:
        return False
    next_track = obj.get_track_after(disappeared_track.last_time)
    return next_track is None or next_track.last_time >= context.session.start_time


def _is_track_successor(earlier: Track, later: Track) -> bool:
    """Return whether `later` may follow `earlier`. Within one session, `earlier` must have disappeared first."""
    disappearance = earlier.disappearance
    has_disappeared = disappearance is not None and (
        disappearance.session == later.session or disappearance.time <= later.last_time
    )
    return later.first_time > earlier.last_time and (later.session != earlier.session or has_disappeared)


def _is_object_successor(objects: ObjectRegistry, earlier: Track, candidate: SceneObject) -> bool:
    """Return whether all of the candidate's tracks fit in the time between `earlier` and its object's next track."""
    first_track = candidate.tracks[0]
    if not _is_track_successor(earlier, first_track) or candidate is objects.object_by_track[earlier]:
        return False
    next_track = objects.object_by_track[earlier].get_track_after(earlier.last_time)
    return (
        next_track is None
        or candidate.latest_track.last_time < next_track.first_time
        or next_track.session == first_track.session
    )
