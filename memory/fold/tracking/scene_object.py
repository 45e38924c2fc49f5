"""An object of the scene graph: the tracks of every session that observed it.

A stationary interval is a run of consecutive tracks at one location, with no disappearance between them.
"""

from bisect import bisect_right, insort
from collections.abc import Sequence
from operator import attrgetter

from scenemem.memory.fold.tracking.object_annotations import NO_ANNOTATIONS
from scenemem.memory.fold.tracking.track import MIN_RELIABLE_DETECTIONS, Track
from scenemem.memory.fold.undo_log import Entity
from scenemem.memory.geometry.boxes import compute_normalised_distance, compute_overlap

REVISIT_GATE_SCALE = 4 / 3  # across sessions, localisation error adds to the detector's error
MIN_INSTANCE_CONTAINMENT = 0.2  # intersection over the smaller box; each session segments an object differently
MAX_INTERVAL_TRACKS = 4  # the latest tracks of a stationary interval, which determine its location
_get_first_time = attrgetter("first_time")
_get_time_order = attrgetter("first_time", "creation_order")


def is_same_location(a: Track, b: Track, gate_radius_m: float) -> bool:
    if (a.is_instance or b.is_instance) and compute_overlap(a, b)[1] > MIN_INSTANCE_CONTAINMENT:
        return True
    revisit_gate_m = gate_radius_m * REVISIT_GATE_SCALE
    return compute_normalised_distance(a.position, a.box, b.position, b.box, revisit_gate_m, a.config.gate_fraction) < 1


def select_later_track(a: Track, b: Track) -> Track:
    return b if b.last_time >= a.last_time else a


def is_interval_continued(interval: Sequence[Track], latest: Track, track: Track, gate_radius_m: float) -> bool:
    """Return whether `track` continues a stationary interval, whose most recently detected track is `latest`."""
    return track.first_time < latest.last_time or (
        not latest.has_disappeared_by(track.first_time)
        and any(is_same_location(earlier, track, gate_radius_m) for earlier in interval[-MAX_INTERVAL_TRACKS:])
    )


class SceneObject(Entity):
    """Modified only by `ObjectRegistry`. `tracks` is sorted by time, which differs from log order for late data."""

    __slots__ = (
        "annotations", "concept", "founding_track", "latest_track", "most_detected_track", "savepoint_offset", "tracks",
    )  # fmt: skip

    def __init__(self, savepoint_offset: int, tracks: Sequence[Track]) -> None:
        self.savepoint_offset = savepoint_offset
        self.concept = ""  # the concept under which the registry indexes it
        self.set_tracks(tracks)

    @property
    def id(self) -> str:
        return self.founding_track.canonical_id or self.founding_track.id

    @property
    def is_hidden(self) -> bool:
        """Whether a user has removed it or, unless a user has annotated it, it is probably a segmentation error."""
        if self.annotations.hidden is not None:
            return self.annotations.hidden[1]
        return self.latest_track.existence.is_unlikely and not self.has_user_annotations

    @property
    def has_user_annotations(self) -> bool:
        return self.annotations._replace(reclassification=None, text_lines=()) != NO_ANNOTATIONS

    def set_tracks(self, tracks: Sequence[Track]) -> None:
        self.tracks: list[Track] = []
        self.founding_track = self.latest_track = self.most_detected_track = tracks[0]
        self.annotations = NO_ANNOTATIONS  # merged over all tracks
        for track in tracks:
            self.add_track(track)

    def add_track(self, track: Track) -> None:
        tracks = self.tracks
        if tracks and _get_time_order(track) < _get_time_order(tracks[-1]):
            insort(tracks, track, key=_get_time_order)
        else:
            tracks.append(track)
        if track.creation_order < self.founding_track.creation_order:
            self.founding_track = track
        if track.annotations is not NO_ANNOTATIONS:
            self.annotations = self.annotations.merge_with(track.annotations)
        self.update_representatives(track)

    def update_representatives(self, track: Track) -> None:
        """Update `latest_track` and `most_detected_track` after `track` has gained detections."""
        if track.last_time >= self.latest_track.last_time:
            self.latest_track = track
        if track.detection_count > self.most_detected_track.detection_count:
            self.most_detected_track = track

    def get_track_at(self, time: float) -> Track | None:
        """Return the track that gives the object's location at `time`, or None before its first detection."""
        if time >= self.latest_track.last_time:
            return self.latest_track
        started_tracks = self.tracks[: bisect_right(self.tracks, time, key=_get_first_time)]
        return max(reversed(started_tracks), key=attrgetter("last_time"), default=None)

    def get_track_after(self, time: float) -> Track | None:
        """Return the first track that starts after `time`."""
        if time >= self.tracks[-1].first_time:
            return None
        return self.tracks[bisect_right(self.tracks, time, key=_get_first_time)]

    def get_reliable_track(self, track: Track) -> Track:
        """Return `track`, or its predecessor if it is the last track and a revisit with too few detections."""
        is_unreliable = (
            track.detection_count < MIN_RELIABLE_DETECTIONS
            and track.persistence.revisit_count
            and track is self.tracks[-1]
        )
        return self.tracks[-2:][0] if is_unreliable else track

    def get_adjacent_tracks(self, track: Track) -> list[Track]:
        """Return the tracks that `track` could continue: the one before it in time and, for late data, the next."""
        previous = self.get_track_at(track.last_time)
        if previous and previous.session == track.session and previous.disappearance is None:
            other_session_tracks = (other for other in reversed(self.tracks) if other.session != track.session)
            previous = next((other for other in other_session_tracks if other.first_time <= track.last_time), None)
        return [adjacent for adjacent in (previous, self.get_track_after(track.last_time)) if adjacent]

    def get_earlier_interval_tracks(self, track: Track) -> list[Track]:
        """Return the few predecessors of `track` at its location, if it is one of the last two tracks."""
        tracks = self.tracks
        if track not in tracks[-2:]:
            return []
        index = len(tracks) - (1 if track is tracks[-1] else 2)
        return tracks[max(index - min(track.persistence.revisit_count, MAX_INTERVAL_TRACKS - 1), 0) : index]

    def is_covisible_with(self, other: "SceneObject") -> bool:
        """Return whether the two are distinct: one frame may have detected both, or one session reported both."""
        other_tracks_by_session: dict[str, list[Track]] = {}
        for track in other.tracks:
            other_tracks_by_session.setdefault(track.session, []).append(track)
        return any(
            (a.is_instance and b.is_instance) or a.frame_set.has_common_frame(b.frame_set)
            for a in self.tracks
            for b in other_tracks_by_session.get(a.session, ())
        )

    def get_interval_tracks_from(self, start: Track, gate_radius_m: float) -> list[Track]:
        """Return `start` and the later tracks of the same stationary interval."""
        interval, latest = self.tracks[:1], self.tracks[0]
        for track in self.tracks[1:]:
            if is_interval_continued(interval, latest, track, gate_radius_m):
                interval.append(track)
                latest = select_later_track(latest, track)
            elif start in interval:
                break
            else:
                interval, latest = [track], track
        return interval[interval.index(start) :]
