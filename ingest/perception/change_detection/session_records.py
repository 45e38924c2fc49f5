"""Reads back from the log what a session contributed to a map: its keyframes, and the objects that it classified."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from scenemem.memory.derived_sessions import get_source_session
from scenemem.memory.events import Detection, Frame, Instance, MapRegistration
from scenemem.memory.fold.tracking.track import make_track_id
from scenemem.memory.geometry.arrays import Floats, make_pose_matrix, transform_points
from scenemem.memory.geometry.box_array import OrientedBoxArray
from scenemem.memory.geometry.transforms import RigidTransform
from scenemem.memory.keyframes import StoredKeyframe
from scenemem.memory.log.event_log import EventLog


@dataclass(slots=True, eq=False)
class KnownInstance:
    """An object that an earlier session classified, in the map's frame."""

    detection_id: str  # of its first detection, which identifies its track in the fold
    detection: Detection  # the latest, for its label and score
    box: OrientedBoxArray  # of length 1
    names: dict[str, float] | None = None
    embedding: Floats | None = None
    whole: "KnownInstance | None" = None  # the object that it is part of
    surface: Floats | None = None  # for a small object: (N, 3) points on it
    keyframe: StoredKeyframe | None = None  # the one that shows `surface`
    is_reusable: bool = False  # the current session's models and options made it


@dataclass(slots=True)
class SessionRecord:
    """The part of one session that lies in one map, in that map's frame."""

    end_time: float = -math.inf
    keyframes: list[StoredKeyframe] = field(default_factory=list)
    instances: dict[int, KnownInstance] = field(default_factory=dict)
    presence_log_odds: dict[str, float] = field(default_factory=dict)  # about earlier sessions, by detection id


def read_session_records(log: EventLog, scene: str, session: str, fingerprint: str) -> dict[str, SessionRecord]:
    """Return the session's record for each map, by the name of the session that defines the map's frame."""
    frames = [event for event in log.read_events(scene, session) if isinstance(event, Frame)]
    source = get_source_session(session)  # a derived session is in its source's frame
    events = frames if source == session else log.read_events(scene, source)
    registrations = (event.registration for event in events if isinstance(event, Frame))
    registration = next(filter(None, registrations), MapRegistration(session=source, yaw_deg=0, translation=(0, 0, 0)))
    is_reusable = all(frame.keyframe.fingerprint == fingerprint for frame in frames if frame.keyframe)
    records: dict[str, SessionRecord] = {}
    classified_ids = set()  # the others only confirm an earlier session's object
    for frame in frames:
        registration = frame.registration or registration
        record = records.setdefault(registration.session, SessionRecord())
        record.end_time = max(record.end_time, frame.time)
        record.presence_log_odds |= {evidence.detection: evidence.log_odds for evidence in frame.presence or ()}
        map_from_session = RigidTransform.from_yaw(registration.yaw_deg, registration.translation)
        if keyframe := StoredKeyframe.from_frame(log, frame):
            pose = make_pose_matrix(map_from_session) @ keyframe.world_from_camera
            record.keyframes.append(keyframe := replace(keyframe, world_from_camera=pose))
        for index, detection in enumerate(frame.detections):
            if (instance := detection.instance) and detection.size:
                box = OrientedBoxArray(
                    np.array([map_from_session(detection.position)]),
                    np.array([detection.size]),
                    np.radians([(detection.yaw_deg or 0) + registration.yaw_deg]),
                )
                first_id = make_track_id(session, frame.seq, index)
                known = record.instances.setdefault(instance.id, KnownInstance(first_id, detection, box))
                known.detection, known.box, known.is_reusable = detection, box, is_reusable
                _update_known_instance(known, instance, keyframe, record)
                if detection.crop:
                    classified_ids.add(instance.id)
    for record in records.values():
        for known in record.instances.values():
            if known.detection.instance and known.detection.instance.part_of is not None:
                known.whole = record.instances.get(known.detection.instance.part_of)
        record.instances = {key: known for key, known in record.instances.items() if key in classified_ids}
    return records


def _update_known_instance(
    known: KnownInstance, instance: Instance, keyframe: StoredKeyframe | None, record: SessionRecord
) -> None:
    known.names = instance.names or known.names
    if known.detection.embedding:
        known.embedding = np.array(known.detection.embedding, np.float32)
    if instance.surface and keyframe:
        known.surface = transform_points(keyframe.world_from_camera, np.array(instance.surface))
        known.keyframe = keyframe
    for absorbed_id in instance.absorbs or ():
        record.instances.pop(absorbed_id, None)
