"""Builds the events of derived sessions."""

from collections.abc import Sequence
from typing import Any

from scenemem.ingest.geometry.poses import extract_quaternion
from scenemem.ingest.perception.lifting import round_to_millimetres
from scenemem.memory.derived_sessions import get_annotation_session
from scenemem.memory.events import Detection, Event, Frame, SessionAligned, make_system_event_header
from scenemem.memory.fold.sessions.event_transform import transform_event
from scenemem.memory.geometry.transforms import RigidTransform
from scenemem.memory.keyframes import StoredKeyframe
from scenemem.memory.store import Store


def build_annotation_events(scene: str, source: str, events: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give `events` keys in the annotation session of `source`."""
    header: dict[str, Any] = make_system_event_header(scene, "") | {"session": get_annotation_session(source)}
    return [header | {"seq": header["seq"] + index} | event for index, event in enumerate(events)]


def build_derived_frame(session: str, keyframe: StoredKeyframe, detections: list[Detection]) -> Frame:
    """Return a frame at the keyframe's pose and time. It has no view, so it is no evidence of absence."""
    return Frame(
        scene=keyframe.scene,
        session=session,
        seq=keyframe.seq + 1,  # 0 is the session's alignment
        time=keyframe.time,
        position=round_to_millimetres(keyframe.position),
        orientation=extract_quaternion(keyframe.world_from_camera),
        detections=detections,
    )


def build_detection_events(store: Store, source: str, frames: Sequence[Frame]) -> list[Event]:
    """Convert a derived session's scene-frame `frames` to the frame of `source`.

    The session gets the alignment of `source`, so that a later `align` of the two moves them together.
    """
    if not frames:
        return []
    first = frames[0]
    [row] = store.read("query/session", scene=first.scene, name=source)
    alignment = SessionAligned(
        scene=first.scene,
        session=first.session,
        seq=0,
        time=first.time,
        target=first.session,
        yaw_deg=row["yaw_deg"],
        translation=tuple(row["translation"]),
    )
    session_from_scene = RigidTransform.from_yaw(alignment.yaw_deg, alignment.translation).inverse()
    return [alignment, *(transform_event(session_from_scene, frame) for frame in frames)]
