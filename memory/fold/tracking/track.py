"""A track: one session's detections of one object at one location. The public API calls it a sighting."""

import math
from typing import NamedTuple

from scenemem.memory.events import Detection, Frame
from scenemem.memory.fields import MAX_DETECTIONS
from scenemem.memory.fold.area import Area
from scenemem.memory.fold.tracking.appearance import EMPTY_APPEARANCE, TrackAppearance
from scenemem.memory.fold.tracking.existence import ExistenceBelief
from scenemem.memory.fold.tracking.frame_bitset import FrameBitset
from scenemem.memory.fold.tracking.object_annotations import NO_ANNOTATIONS
from scenemem.memory.fold.tracking.persistence_state import PersistenceState
from scenemem.memory.fold.tracking.track_estimate import TrackEstimate, TrackEstimateConfig
from scenemem.memory.fold.undo_log import Entity

MIN_RELIABLE_DETECTIONS = 3  # from this count on, a track's position is reliable


class Disappearance(NamedTuple):
    """When, and by which session, a track's location was observed to be empty."""

    time: float
    session: str
    image_name: str | None = None  # of a frame that shows the empty location


class FrameRoom(NamedTuple):
    """The room category that a frame reported, and the distance from its camera to the track."""

    distance_m: float
    category: str | None


_NO_ROOM = FrameRoom(math.inf, None)


def make_track_id(session: str, seq: int, detection_index: int) -> str:
    return f"o-{session}-{seq}-{detection_index}"


class Track(TrackEstimate, Entity):
    """Owned by its session's `SessionTracks`. Other sessions modify a confirmed track only through `ObjectRegistry`.

    Positions are in the scene frame, and times are Unix seconds.
    """

    __slots__ = (
        "annotations", "appearance", "area", "camera_z", "canonical_id", "creation_order", "disappearance",
        "existence", "first_time", "frame_set", "has_appeared", "id", "inherited_appearance", "is_closed", "is_part",
        "last_time", "merged_ids", "persistence", "prior_presence", "room", "savepoint_offset", "session",
        "viewpoint_nodes",
    )  # fmt: skip

    def __init__(
        self,
        savepoint_offset: int,
        log_offset: int,
        frame: Frame,
        frame_index: int,
        detection_index: int,
        config: TrackEstimateConfig,
    ) -> None:
        """Start a track at `frame.detections[detection_index]`. `frame_index` counts the frames of the session."""
        TrackEstimate.__init__(self, frame.detections[detection_index], config)
        self.savepoint_offset = savepoint_offset
        self.creation_order = log_offset * MAX_DETECTIONS + detection_index  # unique in the scene; breaks ties
        self.session, self.id = frame.session, make_track_id(frame.session, frame.seq, detection_index)
        self.canonical_id: str | None = None  # the object id inherited from a retracted or purged session
        self.first_time = self.last_time = frame.time
        self.frame_set = FrameBitset(frame_index, frame.seq)
        self.existence, self.persistence = ExistenceBelief(), PersistenceState()
        self.camera_z = frame.position[2]  # at the first detection
        self.viewpoint_nodes: tuple[int, ...] = ()  # indices of the waypoint nodes that it was observed from
        self.room = _NO_ROOM  # from the nearest frame
        self.appearance, self.annotations = EMPTY_APPEARANCE, NO_ANNOTATIONS
        self.inherited_appearance = EMPTY_APPEARANCE  # from the object's earlier tracks at this location
        self.merged_ids: tuple[str, ...] = ()  # of the confirmed tracks that were merged into this one
        self.area: Area | None = None  # set on the first track of a stationary interval
        instance = frame.detections[detection_index].instance
        self.prior_presence = instance.prior_presence if instance else None  # None unless it is a small object
        self.is_part = False  # its source reports it as a part of another instance
        self.has_appeared = False  # its location had been observed empty before
        self.disappearance: Disappearance | None = None
        self.is_closed = False  # its object has disappeared since; a new detection starts a new track

    def add_detection(self, detection: Detection, frame: Frame, frame_index: int, node_index: int | None) -> float:
        """Update the track with a detection made from waypoint node `node_index`, and return its weighted score.

        This is the fold's hot path.
        """
        score, time = self.fuse_detection(detection), frame.time
        persistence = self.persistence
        if persistence.miss_count or persistence.evidence:
            persistence.reset_evidence(frame_index)
        self.frame_set.add_frame(frame_index, frame.seq)
        if time > self.last_time:
            self.last_time = time
        elif time < self.first_time:
            self.first_time = time
        if node_index is not None and node_index not in self.viewpoint_nodes:
            self.viewpoint_nodes += (node_index,)
        if (
            frame.room is not None
            and (range_m := math.dist(frame.position, detection.position)) <= self.room.distance_m
        ):
            self.room = FrameRoom(range_m, frame.room)
        if detection.crop or detection.embedding or detection.attributes:
            vote_weight = score + self.config.min_detection_weight
            self.appearance = self.appearance.merge_with(
                TrackAppearance.from_detection(detection, frame, score, vote_weight)
            )
        return score

    def merge_from(self, other: "Track") -> None:
        """Merge `other` into this track, and mark it as merged by setting its `detection_count` to 0."""
        self.fuse_estimate(other)
        self.frame_set.merge_from(other.frame_set)
        self.existence.merge_from(other.existence)
        self.persistence.merge_from(other.persistence)
        self.appearance = self.appearance.merge_with(other.appearance)
        self.annotations = self.annotations.merge_with(other.annotations)
        self.first_time, self.last_time = min(self.first_time, other.first_time), max(self.last_time, other.last_time)
        self.viewpoint_nodes += tuple(index for index in other.viewpoint_nodes if index not in self.viewpoint_nodes)
        if other.room.distance_m < self.room.distance_m:
            self.room = other.room
        other.detection_count = 0

    def inherit_from(self, earlier: "Track") -> None:
        """Keep what `earlier`, the object's previous track at this location, knows and a revisit may not report."""
        self.persistence.inherit_from(earlier.persistence)
        self.inherited_appearance = earlier.known_appearance

    @property
    def known_appearance(self) -> TrackAppearance:
        """The appearance for re-identification: the track's own or, if it has none, that of an earlier track."""
        appearance = self.appearance
        return appearance if appearance.embedding or appearance.attribute_votes else self.inherited_appearance

    def has_disappeared_by(self, time: float) -> bool:
        return self.disappearance is not None and self.disappearance.time <= time
