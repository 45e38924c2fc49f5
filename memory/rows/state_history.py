"""Aggregates an object's tracks into its history, incrementally, so that a new track costs the same at any age."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from operator import attrgetter
from typing import NamedTuple

from scenemem.memory.fold.area import Area
from scenemem.memory.fold.tracking.appearance import EncodedEmbedding, ObjectCrop
from scenemem.memory.fold.tracking.scene_object import (
    MAX_INTERVAL_TRACKS,
    is_interval_continued,
    is_same_location,
    select_later_track,
)
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.fold.undo_log import MAX_SAVEPOINTS
from scenemem.memory.geometry.boxes import UNKNOWN_EXTENT, BoxExtent
from scenemem.memory.geometry.points import Point
from scenemem.memory.rows import SeenInRow, StateRow
from scenemem.memory.rows.diff import round_point, to_milliseconds

MAX_TRACK_WEIGHT = 12  # a track's weight in its object's position is its detection count, up to this
POSITION_DECAY = 0.4  # of the weight of earlier tracks in the position, per track
MIN_VOLUME_M3 = 1e-3  # added to an instance's volume, so that its weight is positive
LABEL_DECAY = 0.9  # of the label votes of earlier tracks, per track
MIN_RETAINED_VOTES = 1e-3  # smaller votes are dropped, or every label that was ever misdetected would accumulate
MAX_TRANSIT_S = 3600.0  # an object that the same session finds elsewhere within this time was moved, and never missing
MAX_UNCACHED_TRACKS = 4  # a history this short is recomputed on every update
MAX_CACHED_PREFIXES = MAX_SAVEPOINTS + 2  # per object, since a rollback may remove its latest tracks


class ViewpointPlace(NamedTuple):
    """A waypoint node that an object was observed from, with its place and room."""

    position: Point
    place_id: str
    room: str | None  # the category
    room_id: str | None


ViewpointLookup = Callable[[int], ViewpointPlace]  # by node index


class ObjectLocation(NamedTuple):
    position: Point
    box: BoxExtent
    room: str | None  # the category
    room_id: str | None
    place_id: str | None  # of the nearest viewpoint, preferring those in a room
    seen_from: tuple[str, ...]  # place ids


class StationaryInterval(NamedTuple):
    """A run of consecutive tracks at one location, with no disappearance between them."""

    start_time: float
    recent_tracks: tuple[Track, ...]
    latest_track: Track
    viewpoint_nodes: tuple[int, ...]
    frame_room: str | None  # the category that frames reported
    best_crop: ObjectCrop | None
    area: Area | None
    user_box: tuple[int, Point, BoxExtent] | None  # see `ObjectAnnotations.box`

    @classmethod
    def from_track(cls, track: Track) -> "StationaryInterval":
        crop, room, box = track.appearance.best_crop, track.room.category, track.annotations.box
        return cls(track.first_time, (track,), track, track.viewpoint_nodes, room, crop, track.area, box)

    def add_track(self, track: Track) -> "StationaryInterval":
        return StationaryInterval(
            start_time=self.start_time,
            recent_tracks=(*self.recent_tracks, track)[-MAX_INTERVAL_TRACKS:],
            latest_track=select_later_track(self.latest_track, track),
            viewpoint_nodes=tuple(dict.fromkeys(self.viewpoint_nodes + track.viewpoint_nodes)),
            frame_room=track.room.category or self.frame_room,
            best_crop=_select_best_crop(self.best_crop, track.appearance.best_crop),
            area=self.area or track.area,
            user_box=max(filter(None, (self.user_box, track.annotations.box)), default=None),
        )

    def compute_location(self, get_viewpoint: ViewpointLookup) -> ObjectLocation:
        """Return the fused box, and the room: from the area, else from the nearest viewpoint, else from the frames."""
        if self.user_box:
            _, position, box = self.user_box
        elif len(self.recent_tracks) > 1:
            position, box = _fuse_track_geometry(self.recent_tracks)
        else:
            position, box = self.latest_track.position, self.latest_track.box
        best_key, nearest, place_ids = (True, math.inf), None, set()
        for viewpoint in map(get_viewpoint, self.viewpoint_nodes):
            place_ids.add(viewpoint.place_id)
            # A viewpoint in a doorway may have no room.
            is_outside_room = viewpoint.room_id != self.area.id if self.area else viewpoint.room is None
            if (key := (is_outside_room, math.dist(viewpoint.position, position))) < best_key:
                best_key, nearest = key, viewpoint
        room: str | None
        room_id: str | None
        if self.area:
            room, room_id = self.area.category, self.area.id
        elif nearest and nearest.room:
            room, room_id = nearest.room, nearest.room_id
        else:
            room, room_id = self.frame_room, self.frame_room and f"r-{self.frame_room}"
        place_id = nearest.place_id if nearest else None
        return ObjectLocation(round_point(position), box, room, room_id, place_id, tuple(sorted(place_ids)))

    def is_direct_move_to(self, track: Track, gate_radius_m: float) -> bool:
        """Return whether the session that found this location empty soon found the object elsewhere, as `track`."""
        disappearance = self.latest_track.disappearance
        return (
            disappearance is not None
            and disappearance.session == track.session
            and track.first_time - disappearance.time <= MAX_TRANSIT_S
            and not is_same_location(self.latest_track, track, gate_radius_m)
        )

    def build_states(
        self, location: ObjectLocation, end_ms: int | None, *, is_direct_move: bool = False
    ) -> tuple[StateRow, ...]:
        """Return a "present" state, followed by a "missing" state if the object disappeared before `end_ms`."""
        image_name = (self.best_crop and self.best_crop.frame_image_name) or None
        start_ms, disappearance = to_milliseconds(self.start_time), self.latest_track.disappearance
        present = StateRow(location.position, "present", start_ms, end_ms, location.room, location.place_id, image_name)
        last_seen_ms = to_milliseconds(self.latest_track.last_time)
        if (
            disappearance is None
            or is_direct_move
            or (end_ms is not None and end_ms <= to_milliseconds(disappearance.time))
        ):
            return (present if end_ms is None else present._replace(last_seen=last_seen_ms),)
        missing_ms = to_milliseconds(disappearance.time)
        missing = present._replace(status="missing", since=missing_ms, picture=disappearance.image_name)
        return present._replace(until=missing_ms, last_seen=last_seen_ms), missing


class ObjectHistory(NamedTuple):
    """The aggregate of an object's first `track_count` tracks."""

    track_count: int
    interval: StationaryInterval  # the last one
    earlier_states: tuple[StateRow, ...]  # of the intervals before it
    earlier_viewpoint_nodes: frozenset[int]  # which `earlier_states` depend on
    seen_in: tuple[SeenInRow, ...]
    session_names: tuple[str, ...]  # parallel to `seen_in`
    detection_count: int
    label_votes: Mapping[str, float]
    instance_weight: float  # the decayed count of instance tracks, which normalises their class probabilities
    attribute_votes: Mapping[str, float]
    best_crop: ObjectCrop | None
    latest_embedding: EncodedEmbedding | None

    @classmethod
    def from_track(cls, track: Track) -> "ObjectHistory":
        is_detected = not track.annotations.is_added
        return cls(
            track_count=1,
            interval=StationaryInterval.from_track(track),
            earlier_states=(),
            earlier_viewpoint_nodes=_NO_NODES,
            seen_in=(_build_seen_in_row(track),) if is_detected else (),
            session_names=(track.session,) if is_detected else (),
            detection_count=track.detection_count if is_detected else 0,
            label_votes=track.label_votes,
            instance_weight=float(track.is_instance),
            attribute_votes=track.appearance.attribute_votes,
            best_crop=track.appearance.best_crop,
            latest_embedding=track.appearance.latest_embedding,
        )

    def add_track(self, track: Track, get_viewpoint: ViewpointLookup, gate_radius_m: float) -> "ObjectHistory":
        interval, states, viewpoint_nodes = self.interval, self.earlier_states, self.earlier_viewpoint_nodes
        if is_interval_continued(interval.recent_tracks, interval.latest_track, track, gate_radius_m):
            interval = interval.add_track(track)
        else:
            states += interval.build_states(
                interval.compute_location(get_viewpoint),
                to_milliseconds(track.first_time),
                is_direct_move=interval.is_direct_move_to(track, gate_radius_m),
            )
            viewpoint_nodes = viewpoint_nodes.union(interval.viewpoint_nodes)
            interval = StationaryInterval.from_track(track)
        seen_in, session_names, new_row = self.seen_in, self.session_names, _build_seen_in_row(track)
        is_detected = not track.annotations.is_added
        if track.session in session_names:
            index = session_names.index(track.session)
            seen_in = (*seen_in[:index], _merge_seen_in_rows(seen_in[index], new_row), *seen_in[index + 1 :])
        elif is_detected:
            seen_in, session_names = (*seen_in, new_row), (*session_names, track.session)
        return ObjectHistory(
            track_count=self.track_count + 1,
            interval=interval,
            earlier_states=states,
            earlier_viewpoint_nodes=viewpoint_nodes,
            seen_in=seen_in,
            session_names=session_names,
            detection_count=self.detection_count + track.detection_count * is_detected,
            label_votes=_sum_votes(self.label_votes, track.label_votes, LABEL_DECAY),
            instance_weight=self.instance_weight * LABEL_DECAY + track.is_instance,
            attribute_votes=_sum_votes(self.attribute_votes, track.appearance.attribute_votes, 1.0),
            best_crop=_select_best_crop(self.best_crop, track.appearance.best_crop),
            latest_embedding=track.appearance.latest_embedding or self.latest_embedding,
        )


_NO_NODES: frozenset[int] = frozenset()


class ObjectHistoryCache:
    """Caches the histories of the latest track prefixes of long-lived objects."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[list[Track], list[ObjectHistory]]] = {}  # by object id

    def compute_history(
        self,
        object_id: str,
        tracks: list[Track],
        dirty_tracks: Iterable[Track],
        changed_nodes: Collection[int],
        get_viewpoint: ViewpointLookup,
        gate_radius_m: float,
    ) -> ObjectHistory:
        """Return the history of `tracks`, resuming from the longest cached prefix that is still valid."""
        cached_tracks, histories = self._entries.pop(object_id, ([], []))
        while histories:
            prefix = cached_tracks[: histories[-1].track_count]
            is_unchanged = prefix == tracks[: len(prefix)] and not any(track in prefix for track in dirty_tracks)
            if is_unchanged and histories[-1].earlier_viewpoint_nodes.isdisjoint(changed_nodes):
                break
            histories.pop()
        histories = histories or [ObjectHistory.from_track(tracks[0])]
        for track in tracks[histories[-1].track_count :]:
            histories.append(histories[-1].add_track(track, get_viewpoint, gate_radius_m))
            del histories[:-MAX_CACHED_PREFIXES]
        if len(tracks) > MAX_UNCACHED_TRACKS:
            self._entries[object_id] = tracks.copy(), histories
        return histories[-1]

    def evict_object(self, object_id: str) -> None:
        self._entries.pop(object_id, None)


def _fuse_track_geometry(tracks: tuple[Track, ...]) -> tuple[Point, BoxExtent]:
    """Return the exponentially weighted position and box of `tracks`, each of which may be a partial view."""
    (x, y, z), shape, total_weight = tracks[0].position, None, 0.0
    for track in tracks:
        weight: float = min(track.detection_count, MAX_TRACK_WEIGHT)
        if track.is_instance:  # a smaller box is more often a partial segmentation than a tighter fit
            weight *= (math.prod(track.box.size) + MIN_VOLUME_M3) ** 2
        total_weight = total_weight * POSITION_DECAY + weight
        fraction = weight / total_weight
        dx, dy, dz = track.position[0] - x, track.position[1] - y, track.position[2] - z
        x, y, z = x + fraction * dx, y + fraction * dy, z + fraction * dz
        if track.shape:
            shape = shape.fuse(track.shape, (dx, dy, dz), fraction) if shape else track.shape
    return (x, y, z), shape.box if shape else UNKNOWN_EXTENT


def _select_best_crop(older: ObjectCrop | None, newer: ObjectCrop | None) -> ObjectCrop | None:
    return max(newer, older, key=attrgetter("score")) if older and newer else older or newer


def _sum_votes(older: Mapping[str, float], newer: Mapping[str, float], decay: float) -> dict[str, float]:
    """Return `newer + decay * older`. The keys of `newer` come first, so that they win ties."""
    total_votes = dict(newer)
    for key, votes in older.items():
        if votes > MIN_RETAINED_VOTES:
            total_votes[key] = total_votes.get(key, 0.0) + votes * decay
    return total_votes


def _build_seen_in_row(track: Track) -> SeenInRow:
    return SeenInRow(
        session=track.session,
        times=track.detection_count,
        first=to_milliseconds(track.first_time),
        last=to_milliseconds(track.last_time),
        sightings=(track.id, *track.merged_ids),
        spans=tuple(track.frame_set.seq_spans),
    )


def _merge_seen_in_rows(old: SeenInRow, new: SeenInRow) -> SeenInRow:
    return old._replace(
        times=old.times + new.times,
        last=max(old.last, new.last),
        sightings=old.sightings + new.sightings,
        spans=old.spans + new.spans,
    )
