"""The event models: the schema of the log. Their docstrings are published in docs/events.schema.json.

Units are metres and seconds, z is up, and quaternions are x, y, z, w.
Cameras use the optical frame: +z forward, y down.
"""

import json
import time as clock
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, TypeAdapter, model_validator, with_config

from scenemem.memory.fields import (
    MAX_ABSORBED_INSTANCES,
    MAX_CANDIDATES,
    MAX_DETECTIONS,
    MAX_POLYGON_VERTICES,
    MAX_ROOM_POLYGONS,
    RESERVED_SESSION_PREFIX,
    ConceptKind,
    Coordinate,
    Degrees,
    Id,
    Label,
    Length,
    Name,
    Orientation,
    PlaceKind,
    Position,
    Seq,
    Size,
    Text,
    Time,
    UnitInterval,
)

JPEG_PATTERN = r"^(data:image/jpeg;base64,([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?|sha256:[0-9a-f]{64})$"
MAX_LOG_ODDS = 1000
MAX_TEXT_LINES = 32  # per object
# An exported event refers to a keyframe image that was pruned as `pruned:` and its hash.
KEYFRAME_JPEG_PATTERN = JPEG_PATTERN.replace("sha256", "(pruned:)?sha256")
KEYFRAME_PNG_PATTERN = KEYFRAME_JPEG_PATTERN.replace("jpeg", "png")
_MODEL_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True, revalidate_instances="always")


def _check_serializable(value: Any) -> Any:
    """Raise at the first value that JSON cannot represent. `JsonValue` has no `fail_fast`."""
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return value


# Every list and dict has `fail_fast`: an error for each invalid item would take hundreds of times the event's size.
Embedding = Annotated[list[Annotated[float, Field(ge=-1e6, le=1e6)]], Field(max_length=4096, fail_fast=True)]
DepthRow = Annotated[list[Length], Field(min_length=1, max_length=128, fail_fast=True)]
Details = Annotated[dict[Label, JsonValue], Field(fail_fast=True), BeforeValidator(_check_serializable)]
# A JPEG as a data URL. The log deduplicates it, and the stored event refers to it by hash.
Jpeg = Annotated[str, Field(max_length=2**19, pattern=JPEG_PATTERN)]
KeyframeJpeg = Annotated[str, Field(max_length=2**19, pattern=KEYFRAME_JPEG_PATTERN)]
KeyframePng = Annotated[str, Field(max_length=2**19, pattern=KEYFRAME_PNG_PATTERN)]
Pixels = Annotated[float, Field(gt=0, le=1e5)]
NoteText = Annotated[str, Field(min_length=1, max_length=2000)]
LogOdds = Annotated[float, Field(ge=-MAX_LOG_ODDS, le=MAX_LOG_ODDS)]


@with_config(_MODEL_CONFIG)
@dataclass(slots=True)
class Instance:
    """From a front end that does its own data association. The detection's label and box are its fused estimate."""

    id: Seq  # unique within the session
    # The ids of instances that were merged into this one.
    absorbs: Annotated[list[Seq], Field(max_length=MAX_ABSORBED_INSTANCES, fail_fast=True)] | None = None
    # Candidate label -> probability.
    names: Annotated[dict[Label, UnitInterval], Field(max_length=16, fail_fast=True)] | None = None
    area: Seq | None = None  # the room that contains it, as in `Waypoint.area`
    room: Label | None = None  # that room's category
    # For a small object, from a front end that compares depth between sessions: the log-odds that it was at this
    # position in an earlier session, or 0 if none can tell.
    prior_presence: LogOdds | None = None
    # Points on it in the frame's `keyframe`, in the camera's frame, for later sessions to test.
    surface: Annotated[list[Position], Field(min_length=1, max_length=256, fail_fast=True)] | None = None
    # The id of the instance that it is a part of, as a drawer is of a desk. Its own id retracts an earlier value.
    part_of: Seq | None = None


@with_config(_MODEL_CONFIG)
@dataclass(slots=True)
class Detection:
    """One object detected in one frame, with its 3D bounding box. A slotted dataclass, because there are millions."""

    label: Label
    score: UnitInterval
    position: Position
    size: Size | None = None
    yaw_deg: Degrees | None = None
    quality: UnitInterval | None = None
    attributes: Annotated[list[Label], Field(max_length=32, fail_fast=True)] | None = None
    embedding: Embedding | None = None
    crop: Jpeg | None = None
    instance: Instance | None = None


class StrictModel(BaseModel):
    model_config = _MODEL_CONFIG


class View(StrictModel):
    """The sensor's view frustum, for change detection. Omnidirectional unless it has fields of view."""

    range: Annotated[float, Field(gt=0, le=1000)]
    hfov_deg: Annotated[float, Field(gt=0, le=360)] | None = None
    vfov_deg: Annotated[float, Field(gt=0, le=180)] | None = None
    # Rows of a downsampled pinhole depth image, top first, in metres along the optical axis. 0 is unknown.
    depth: Annotated[list[DepthRow], Field(max_length=128, fail_fast=True)] | None = None

    @model_validator(mode="after")
    def _check_depth_image(self) -> Self:
        if self.depth is not None:
            if not (self.hfov_deg and self.vfov_deg and max(self.hfov_deg, self.vfov_deg) < 180):
                raise ValueError(
                    f"depth needs hfov_deg and vfov_deg, both under 180, got {self.hfov_deg} and {self.vfov_deg}"
                )
            if len(row_lengths := {len(row) for row in self.depth}) != 1:
                raise ValueError(f"depth needs rows of one length, got lengths {sorted(row_lengths)}")
        return self


class DepthKeyframe(StrictModel):
    """A frame's images. `depth` is a 16-bit PNG in millimetres, where 0 is unknown.

    `colour` has the same field of view, at its own resolution.
    """

    depth: KeyframePng
    intrinsics: tuple[Pixels, Pixels, Pixels, Pixels]  # fx, fy, cx, cy of the depth image
    colour: KeyframeJpeg | None = None
    fingerprint: Label | None = None  # identifies the models and options that found the session's objects


class PresenceEvidence(StrictModel):
    """The log-odds, from this session's depth so far, that an earlier session's object is still at its position."""

    detection: Id  # the id of the object's first detection in that session
    position: Position  # where it was tested, in the camera's frame
    log_odds: LogOdds
    picture: Jpeg | None = None  # a view of that position


class MapRegistration(StrictModel):
    """The transform from this session's frame to that of an earlier `session`, from a front end that registers depth.

    It holds around this frame, and until the next frame that has one.
    """

    session: Name
    yaw_deg: Degrees
    translation: Position


class RoomPolygon(StrictModel):
    """The observed floor of one room, from a front end that does its own room segmentation."""

    area: Seq  # the room's id in the session, as in `Waypoint.area`
    room: Label | None = None  # its category
    vertices: Annotated[list[Position], Field(min_length=3, max_length=MAX_POLYGON_VERTICES, fail_fast=True)]


class Event(StrictModel):
    """`scene`, `session` and `seq` identify an event. `version` is its type's format version."""

    type: str
    version: Literal[1] = 1
    scene: Name
    session: Name
    seq: Seq
    time: Time


class SensorEvent(Event):
    """An observation. The log sets `arrival_time`, from its own clock, if `time` lies after the event's arrival."""

    arrival_time: Time | None = None


class Frame(SensorEvent):
    """One camera pose and its detections. A frame without a `view` is no evidence of absence."""

    type: Literal["frame"] = "frame"
    position: Position
    orientation: Orientation | None = None
    room: Label | None = None
    view: View | None = None
    picture: Jpeg | None = None  # a thumbnail of the full image, as evidence
    embedding_model: Label | None = None  # the image-text model that produced the detections' embeddings
    detections: Annotated[list[Detection], Field(max_length=MAX_DETECTIONS, fail_fast=True)]
    keyframe: DepthKeyframe | None = None
    presence: Annotated[list[PresenceEvidence], Field(max_length=MAX_DETECTIONS, fail_fast=True)] | None = None
    registration: MapRegistration | None = None
    room_polygons: Annotated[list[RoomPolygon], Field(max_length=MAX_ROOM_POLYGONS, fail_fast=True)] | None = None

    @model_validator(mode="after")
    def _check_orientation_present(self) -> Self:
        if self.view and self.orientation is None and (self.view.hfov_deg or self.view.vfov_deg):
            raise ValueError("a view with hfov_deg or vfov_deg needs the frame's orientation")
        if (self.keyframe or self.presence) and self.orientation is None:
            raise ValueError("keyframe and presence need the frame's orientation")
        return self


class Candidate(StrictModel):
    position: Position
    kind: PlaceKind = "normal"
    room: Label | None = None


class Waypoint(SensorEvent):
    """The robot's `position` on the floor. In `edges`, index 0 is that position and 1... are the candidates."""

    type: Literal["waypoint"] = "waypoint"
    position: Position
    kind: PlaceKind = "normal"
    room: Label | None = None
    area: Seq | None = None  # from a front end that does its own room segmentation: the room's id in the session
    candidates: list[Candidate] = Field(default_factory=list, max_length=MAX_CANDIDATES, fail_fast=True)
    edges: list[tuple[int, int]] = Field(default_factory=list, max_length=10 * MAX_CANDIDATES, fail_fast=True)

    @model_validator(mode="after")
    def _check_edge_indexes(self) -> Self:
        candidate_count = len(self.candidates)
        for start, end in self.edges:
            if not (0 <= start <= candidate_count and 0 <= end <= candidate_count):
                raise ValueError(f"edges: [{start}, {end}] is out of range, with {candidate_count} candidates")
        return self


class Passage(SensorEvent):
    """The edge between the places at `start` and `end` was observed to be blocked, or open again."""

    type: Literal["passage"] = "passage"
    start: Position
    end: Position
    open: bool


class PlaceAbandoned(Event):
    """An explorer abandoned this place as unreachable. A later visit clears the flag."""

    type: Literal["place_abandoned"] = "place_abandoned"
    place: Id
    reason: Text = ""


class Relation(StrictModel):
    """An SR-Nav DSRG edge: the `topology`, `direction` and `distance` (metres) of `subject` relative to `object`."""

    subject: Label
    subject_kind: ConceptKind = "object"
    object: Label
    object_kind: ConceptKind = "object"
    topology: Label | None = None
    direction: Label | None = None
    distance: Length | None = None
    confidence: UnitInterval


class Priors(Event):
    """Common-sense spatial relations. Each replaces the scene's previous prior for the same pair."""

    type: Literal["priors"] = "priors"
    source: Label = "prior"
    relations: Annotated[list[Relation], Field(max_length=20_000, fail_fast=True)]


class RelationsInferred(Event):
    """Spatial relations observed in this scene. They are fused with the priors, weighted by confidence."""

    type: Literal["relations_inferred"] = "relations_inferred"
    source: Label = "vlm"
    relations: Annotated[list[Relation], Field(max_length=1000, fail_fast=True)]


class Verdict(Event):
    """The result of verifying an object. If it is not `real`, it is relabelled as `label`, or removed without one."""

    type: Literal["verdict"] = "verdict"
    object: Id
    real: bool
    label: Label | None = None
    source: Label = "vlm"


class ModelReply(Event):
    """A model's prompt and reply. For audit only: the fold ignores it."""

    type: Literal["model_reply"] = "model_reply"
    model: Label
    prompt: Text
    reply: Text | None = None
    error: Text | None = None


class Decision(Event):
    """An agent's action and the reason for it. For audit only: the fold ignores it."""

    type: Literal["decision"] = "decision"
    agent: Label
    action: Label
    reason: Text
    goal: Position | None = None
    details: Details | None = None


class RevisedPose(StrictModel):
    seq: Seq
    position: Position
    orientation: Orientation | None = None


class PosesRevised(Event):
    """Revised poses for some frames of session `target`. Each correction also applies to the events that follow."""

    type: Literal["poses_revised"] = "poses_revised"
    target: Name
    poses: Annotated[list[RevisedPose], Field(min_length=1, max_length=100_000, fail_fast=True)]


class SessionAligned(Event):
    """A user-supplied `scene_from_session` for session `target`: rotate by `yaw_deg` about z, then translate."""

    type: Literal["session_aligned"] = "session_aligned"
    target: Name
    yaw_deg: Degrees = 0.0
    translation: Position = (0.0, 0.0, 0.0)


class SessionRetracted(Event):
    """The fold ignores session `target`, which stays in the log. `retracted` false reinstates it."""

    type: Literal["session_retracted"] = "session_retracted"
    target: Name
    retracted: bool = True


class SessionMisdated(Event):
    """Session `target` had ended by this event's time, regardless of its own timestamps."""

    type: Literal["session_misdated"] = "session_misdated"
    target: Name


class PassedId(StrictModel):
    """An id alias: `id` resolves to the same entity as the first of `heirs`. `is_title` makes it the canonical id."""

    id: Id
    heirs: Annotated[list[Id], Field(min_length=1, max_length=100, fail_fast=True)]
    is_title: bool = False


class PassedFrame(StrictModel):
    """A session's `scene_from_session` and alignment state at the time of the purge."""

    yaw_deg: Degrees
    translation: Position
    alignment: Literal["confirmed", "estimated", "assumed", "adrift"]
    settled: bool


class SessionPurged(Event):
    """Written by a purge, in session `@purges`: the ids and alignments that were derived from the erased session."""

    type: Literal["session_purged"] = "session_purged"
    ids: list[PassedId] = Field(default_factory=list, fail_fast=True)
    frames: dict[Name, PassedFrame] = Field(default_factory=dict, fail_fast=True)


class ObjectRenamed(Event):
    type: Literal["object_renamed"] = "object_renamed"
    object: Id
    label: Label


class ObjectAdded(Event):
    """An object that no detector found, in the scene frame. Its id is `o-<session>-<seq>-0`."""

    type: Literal["object_added"] = "object_added"
    label: Label
    position: Position
    size: Size | None = None
    yaw_deg: Degrees = 0.0


class ObjectBoxSet(Event):
    """The object's bounding box in the scene frame. It overrides the detections until the object moves."""

    type: Literal["object_box_set"] = "object_box_set"
    object: Id
    position: Position
    size: Size
    yaw_deg: Degrees = 0.0


class ObjectsMerged(Event):
    type: Literal["objects_merged"] = "objects_merged"
    objects: Annotated[list[Id], Field(min_length=2, max_length=100, fail_fast=True)]


class ObjectSplit(Event):
    """The track with the id `sighting` is a separate object, together with the later tracks at its position."""

    type: Literal["object_split"] = "object_split"
    sighting: Id


class ObjectForgotten(Event):
    """Removes an object. `label`, `room` and `position` only describe it in the list of forgotten objects."""

    type: Literal["object_forgotten"] = "object_forgotten"
    object: Id
    label: Label | None = None
    room: Label | None = None
    position: Position | None = None


class NoteAdded(Event):
    type: Literal["note_added"] = "note_added"
    object: Id
    text: NoteText


class NoteEdited(Event):
    """Replaces the object's note `text` with `new_text`, or deletes it if there is no `new_text`."""

    type: Literal["note_edited"] = "note_edited"
    object: Id
    text: NoteText
    new_text: NoteText | None = None


class ObjectReclassified(Event):
    """A later model's label probabilities for an object, which are fused with its detections', and its embedding."""

    type: Literal["object_reclassified"] = "object_reclassified"
    object: Id
    names: Annotated[dict[Label, UnitInterval], Field(min_length=1, max_length=16, fail_fast=True)]
    embedding: Embedding | None = None
    embedding_model: Label | None = None


class TextRead(Event):
    """Lines of text that were written on an object at this event's time."""

    type: Literal["text_read"] = "text_read"
    object: Id
    lines: Annotated[list[Label], Field(min_length=1, max_length=MAX_TEXT_LINES, fail_fast=True)]


class RoomNamed(Event):
    type: Literal["room_named"] = "room_named"
    room: Id
    name: Label


class NameTaught(Event):
    """A visual exemplar for `name`. It replaces the previous one; without an embedding, it only deletes that."""

    type: Literal["name_taught"] = "name_taught"
    name: Label
    picture: Jpeg | None = None
    embedding: Embedding | None = None
    embedding_model: Label | None = None

    @model_validator(mode="after")
    def _check_embedding_fields(self) -> Self:
        if bool(self.embedding) != bool(self.embedding_model) or (self.picture and not self.embedding):
            raise ValueError("an exemplar needs both embedding and embedding_model")
        return self


class ZoneDrawn(Event):
    """A named `polygon` in the scene frame, from height `min_z` to `max_z`. It replaces any zone of that name.

    An omitted height is unbounded. Routes do not enter a `keep_out` zone.
    """

    type: Literal["zone_drawn"] = "zone_drawn"
    name: Label
    polygon: Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=3, max_length=1000, fail_fast=True)]
    min_z: Coordinate | None = None
    max_z: Coordinate | None = None
    keep_out: bool = False

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        import shapely  # slow to import, and no other event needs it

        if not (polygon := shapely.Polygon(self.polygon)).is_valid:
            raise ValueError(
                f"polygon must enclose an area without crossing itself: {shapely.is_valid_reason(polygon)}"
            )
        if self.min_z is not None and self.max_z is not None and self.min_z >= self.max_z:
            raise ValueError(f"min_z must be below max_z, got {self.min_z} and {self.max_z}")
        return self


class ZoneRemoved(Event):
    type: Literal["zone_removed"] = "zone_removed"
    name: Label


class Settings(Event):
    """Changes the fold's parameters for later events. An omitted field keeps its value."""

    type: Literal["settings"] = "settings"
    reach_m: Annotated[float, Field(ge=0.01, le=2)] | None = None
    cluster_m: Annotated[float, Field(ge=0, le=5)] | None = None
    align: bool | None = None


AnyEvent = (
    Frame
    | Waypoint
    | Passage
    | PlaceAbandoned
    | Priors
    | RelationsInferred
    | Verdict
    | ModelReply
    | Decision
    | PosesRevised
    | SessionAligned
    | SessionRetracted
    | SessionMisdated
    | SessionPurged
    | ObjectRenamed
    | ObjectAdded
    | ObjectBoxSet
    | ObjectsMerged
    | ObjectSplit
    | ObjectForgotten
    | NoteAdded
    | NoteEdited
    | ObjectReclassified
    | TextRead
    | RoomNamed
    | NameTaught
    | ZoneDrawn
    | ZoneRemoved
    | Settings
)
EVENT_ADAPTER: TypeAdapter[AnyEvent] = TypeAdapter(
    Annotated[AnyEvent, Field(discriminator="type")], config=ConfigDict(defer_build=True)
)


def make_system_event_header(scene: str, purpose: str) -> dict[str, Any]:
    """Return the key and time fields for an event that scenemem writes, in the reserved session for `purpose`."""
    now_us = clock.time_ns() // 1000
    # A timestamp as `seq` prevents collisions between corrections from different processes and stores.
    return {"scene": scene, "session": RESERVED_SESSION_PREFIX + purpose, "seq": now_us, "time": now_us / 1e6}
