"""Lists the objects that a user or a verifier removed. The graph lacks them, so they are read from the log."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from scenemem.memory.events import AnyEvent, Frame, ObjectAdded, ObjectForgotten, SessionRetracted, Verdict
from scenemem.memory.fold.sessions.amendments import ENTITY_ID_PATTERN
from scenemem.memory.geometry.points import Point
from scenemem.memory.log import EventLog
from scenemem.memory.store import Store
from scenemem.query.history import find_current_object_id


@dataclass(frozen=True, slots=True)
class ForgottenObject:
    """An object as it was when it was removed. A field is None if the log does not have it."""

    id: str
    label: str | None
    room: str | None
    position: Point | None
    time: datetime  # of the removal
    source: str  # "user", or the source of the verdict


def list_forgotten_objects(store: Store, scene: str) -> list[ForgottenObject]:
    """Return the removed objects that have not been restored, the latest removal first."""
    events = list(store.log.read_removals(scene))
    retracted_sessions = get_retracted_sessions(events)
    latest_events: dict[str, ObjectForgotten | Verdict] = {}
    for event in reversed(events):
        if isinstance(event, ObjectForgotten | Verdict) and event.session not in retracted_sessions:
            latest_events.setdefault(event.object, event)
    return [
        _describe_removal(store.log, event)
        for object_id, event in latest_events.items()
        if isinstance(event, ObjectForgotten) or not (event.real or event.label)
        if find_current_object_id(store, scene, object_id) is None  # it may have been restored by another of its ids
    ]


def get_retracted_sessions(events: Iterable[AnyEvent]) -> set[str]:
    """Return the sessions that are retracted after `events`."""
    is_retracted = {event.target: event.retracted for event in events if isinstance(event, SessionRetracted)}
    return {session for session, retracted in is_retracted.items() if retracted}


def _describe_removal(log: EventLog, event: ObjectForgotten | Verdict) -> ForgottenObject:
    time = datetime.fromtimestamp(event.time, UTC)
    if isinstance(event, Verdict):
        return ForgottenObject(event.object, _read_first_label(log, event), None, None, time, event.source)
    label = event.label or _read_first_label(log, event)
    return ForgottenObject(event.object, label, event.room, event.position, time, "user")


def _read_first_label(log: EventLog, event: ObjectForgotten | Verdict) -> str | None:
    """Return the label of the detection that the object's id derives from."""
    match = ENTITY_ID_PATTERN.fullmatch(event.object)
    if not (match and match["seq"]):
        return None
    seq, index = int(match["seq"]), int(match["index"])
    origin = next(log.read_events(event.scene, match["session"], (seq, seq)), None)
    if isinstance(origin, Frame) and index < len(origin.detections):
        return origin.detections[index].label
    return origin.label if isinstance(origin, ObjectAdded) else None
