"""The scene graph as tables of immutable rows, one for each node or relationship, derived from the fold's state.

Field names are those of the graph's properties. Times are Unix milliseconds, and positions are in the scene frame.
"""

from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

from scenemem.memory.geometry.points import Point


class SessionRow(NamedTuple):
    name: str
    started: int
    ended: int
    yaw_deg: float  # with `translation`, scene_from_session
    translation: Point
    alignment: str  # "origin", "given", "confirmed", "estimated", "assumed" or "adrift"
    settled: bool
    mends: tuple[float, ...] | None  # clock and drift corrections; see `TimePoseCorrection.decode_all`


class FloorRow(NamedTuple):
    level: int  # 1 is the lowest
    elevation: float


class RoomRow(NamedTuple):
    id: str
    category: str
    name: str | None
    position: Point | None  # of its most central place; None, like `level`, if the room has no place
    level: int | None
    last_visited: int | None = None  # the latest of its places'
    polygon: tuple[Point, ...] | None = None  # the outline of its floor, counterclockwise
    area: float | None = None  # of the floor, in square metres
    segmented: bool | None = None  # whether a source measured the polygon. Otherwise it is estimated from places


class DoorRow(NamedTuple):
    """Two rooms between which a way leads. `start` is the smaller id."""

    start: str
    end: str
    position: Point
    ways: int
    open_ways: int


class PlaceRow(NamedTuple):
    id: str
    kind: str
    position: Point
    visited: bool
    abandoned: bool
    room: str | None  # the category
    room_id: str | None
    level: int
    objects: tuple[str, ...]  # labels of the present objects that were observed from it
    since: int
    spots: tuple[Point, ...] = ()  # positions of a cluster's nodes; each has a straight edge to the first
    last_visited: int | None = None  # the time of the latest waypoint at any of its nodes


class PlaceEdgeRow(NamedTuple):
    start: str
    end: str
    length: float
    via: tuple[Point, ...]  # intermediate nodes of the path from `start` to `end`
    since: int
    closures: tuple[int, ...]  # alternating times of blocking and reopening; an odd count means blocked now


class ObstructionRow(NamedTuple):
    """An obstacle near the edge from place `start` to place `end`, or within one place if they are equal."""

    id: str
    start: str
    end: str
    object: str | None  # None, like `label`, for occupied space
    label: str | None
    position: Point  # with `size` and `yaw_deg`, the obstacle's bounding box
    size: Point
    yaw_deg: float
    since: int
    clearance: float  # the horizontal distance in metres between the box and the edge
    height: float  # of the box's underside above the edge
    segments: tuple[Point, ...]  # the start and end of each affected segment, flattened


class StateRow(NamedTuple):
    position: Point
    status: str
    since: int
    until: int | None
    room: str | None  # the category
    place: str | None
    picture: str | None = None  # the full frame of its best crop or, if missing, of the empty location
    last_seen: int | None = None  # the last detection of a present state that has ended


class SeenInRow(NamedTuple):
    session: str
    times: int  # the detection count
    first: int
    last: int
    sightings: tuple[str, ...]  # the ids of the session's tracks
    spans: tuple[int, ...]  # first and last `seq` of each span of frames with detections, flattened


class ObjectRow(NamedTuple):
    id: str
    label: str
    concept: str
    position: Point
    size: Point | None
    yaw_deg: float
    confidence: float  # the probability that it is a real object
    label_probability: float
    detections: int  # in all sessions
    status: str
    first_seen: int
    last_seen: int
    last_session: str
    attributes: tuple[str, ...]
    notes: tuple[str, ...]
    picture: str | None
    room: str | None  # the category
    room_id: str | None
    place: str | None  # the nearest of `seen_from`
    seen_from: tuple[str, ...]
    states: tuple[StateRow, ...]  # oldest first; the last is the current state
    seen_in: tuple[SeenInRow, ...]  # oldest first
    appeared: bool | None = None  # True if its first location had been observed empty
    names: tuple[str, ...] | None = None  # candidate labels of an instance, including `label`
    chances: tuple[float, ...] | None = None  # the probability of each of `names`
    embedding: str | None = None  # see `EncodedEmbedding.vector`
    embedding_model: str | None = None
    text: str | None = None  # the lines that are written on it


class SpatialRelationRow(NamedTuple):
    subject: str
    object: str
    kind: str  # "ON", "NEXT_TO" or "PART_OF"


class RelationRow(NamedTuple):
    subject: str
    subject_kind: str
    object: str
    object_kind: str
    topology: str | None
    direction: str | None
    distance: float | None
    confidence: float
    source: str


class ExemplarRow(NamedTuple):
    name: str
    picture: str | None
    embedding_model: str
    embedding: str  # see `EncodedEmbedding.vector`


class ZoneRow(NamedTuple):
    name: str
    polygon: tuple[tuple[float, float], ...]
    min_z: float | None
    max_z: float | None
    keep_out: bool
    since: int


# By table name: extracts the key from a row that was read from the graph as a dict.
ROW_KEY_GETTERS = {
    "sessions": itemgetter("name"),
    "floors": itemgetter("level"),
    "rooms": itemgetter("id"),
    "places": itemgetter("id"),
    "ways": itemgetter("start", "end"),
    "doors": itemgetter("start", "end"),
    "objects": itemgetter("id"),
    "contacts": itemgetter("subject", "object"),
    "relations": itemgetter("subject", "subject_kind", "object", "object_kind"),
    "lessons": itemgetter("name"),
    "zones": itemgetter("name"),
    "obstructions": itemgetter("id"),
}


@dataclass(slots=True)
class SceneTables:
    """A scene's rows by key. In a `TableDiff` it holds only the changed keys, with None for an absent row."""

    sessions: dict[str, SessionRow | None] = field(default_factory=dict)
    floors: dict[int, FloorRow | None] = field(default_factory=dict)
    rooms: dict[str, RoomRow | None] = field(default_factory=dict)
    places: dict[str, PlaceRow | None] = field(default_factory=dict)
    ways: dict[tuple[str, str], PlaceEdgeRow | None] = field(default_factory=dict)
    doors: dict[tuple[str, str], DoorRow | None] = field(default_factory=dict)
    objects: dict[str, ObjectRow | None] = field(default_factory=dict)
    contacts: dict[tuple[str, str], SpatialRelationRow | None] = field(default_factory=dict)
    relations: dict[tuple[str, str, str, str], RelationRow | None] = field(default_factory=dict)
    lessons: dict[str, ExemplarRow | None] = field(default_factory=dict)
    zones: dict[str, ZoneRow | None] = field(default_factory=dict)
    obstructions: dict[str, ObstructionRow | None] = field(default_factory=dict)

    def to_dict(self) -> dict[str, dict[Any, Any]]:
        return {name: getattr(self, name) for name in self.__slots__}
