"""Lists the results of change detection: the objects that appeared, moved or went missing in a time interval."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from scenemem.errors import SceneMemError
from scenemem.memory.close_matches import find_close_matches
from scenemem.memory.fields import MAX_TIMESTAMP_S
from scenemem.memory.geometry.points import Point
from scenemem.memory.store import Store
from scenemem.query.disambiguation import is_entity_id
from scenemem.query.history import resolve_object_id
from scenemem.query.time_parser import TimeSpec, read_session_times, resolve_time

if TYPE_CHECKING:
    from scenemem.query.lookup import Lookup

MAX_PHRASE_MATCHES = 1000  # objects to which `what` can resolve
MIN_DISPLACEMENT_M = 0.3  # an object that reappears closer to its previous position has not moved


@dataclass(frozen=True, slots=True)
class ObjectChange:
    kind: Literal["appeared", "moved", "missing"]
    id: str
    label: str
    time: datetime  # when the change was detected
    position: Point  # for a missing object, its last position
    room: str | None
    from_position: Point | None  # this and the next two are None unless `kind` is "moved"
    from_room: str | None
    distance: float | None  # metres


def list_changes(
    store: Store,
    get_lookup: "Callable[[], Lookup]",
    *,
    scene: str | None = None,
    since: TimeSpec | None = None,
    until: TimeSpec | None = None,
    room: str | None = None,
    what: str | None = None,
) -> list[ObjectChange]:
    """Return the changes in the interval (`since`, `until`], oldest first.

    Args:
        store: The store to read.
        get_lookup: Called only if `what` is a phrase.
        scene: May be omitted if the store has only one.
        since: The default is the start of the last session that began by `until`.
        until: The default is no limit.
        room: Filters by a room's category, name or id.
        what: Filters by an object id or a phrase.
    """
    scene = store.resolve_scene(scene)
    start_ms, end_ms = resolve_since(store, scene, since), resolve_time(store, scene, until)
    end_ms = MAX_TIMESTAMP_S * 1000 if end_ms is None else end_ms
    if start_ms is None:
        start_ms = _find_last_session_start(store, scene, end_ms) - 1
    elif start_ms > end_ms:
        raise SceneMemError(f"since ({since}) is later than until ({until})")
    room_ids = None if room is None else resolve_room_ids(store, scene, room)
    object_ids = None if what is None else _resolve_object_ids(store, get_lookup, scene, what)
    rows = store.read(
        "query/changes",
        scene=scene,
        since=start_ms,
        until=end_ms,
        min_displacement_m=MIN_DISPLACEMENT_M,
        rooms=room_ids,
        ids=object_ids,
    )
    return [ObjectChange(**row) for row in rows]


def _find_last_session_start(store: Store, scene: str, until_ms: int) -> int:
    """Return the latest session start up to `until_ms`, or the earliest start of the sessions running at that time."""
    rows = store.read("query/sessions", scene=scene)
    intervals = [[round(row[column].timestamp() * 1000) for column in ("started", "ended")] for row in rows]
    last_start = max((started for started, _ in intervals if started <= until_ms), default=0)
    return min((started for started, ended in intervals if started <= last_start < ended), default=last_start)


def resolve_since(store: Store, scene: str, since: TimeSpec | None) -> int | None:
    """Return the exclusive lower bound in Unix milliseconds: the end of a session, or just before a period's start."""
    is_session = isinstance(since, str) and since in read_session_times(store, scene, start=True)
    start_ms, end_ms = resolve_time(store, scene, since, start=not is_session), resolve_time(store, scene, since)
    return start_ms - 1 if start_ms and end_ms and start_ms < end_ms else start_ms


def resolve_room_ids(store: Store, scene: str, room: str) -> list[str]:
    if room_ids := [row["id"] for row in store.read("query/resolve_room_ids", scene=scene, name=room.strip())]:
        return room_ids
    room_names = {row["name"] or row["category"] for row in store.read("tools/rooms", scene=scene)}
    suggestions = ", ".join(find_close_matches(room, room_names))
    raise SceneMemError(
        f"no room is called {room!r}. " + (f"Nearest: {suggestions}" if room_names else "The scene has no rooms")
    )


def _resolve_object_ids(store: Store, get_lookup: "Callable[[], Lookup]", scene: str, what: str) -> list[str]:
    """Return the objects that satisfy all of the phrase `what`, or else its best match."""
    if is_entity_id(what):
        return [resolve_object_id(store, scene, what.strip())]
    matches = get_lookup().find(what, scene=scene, k=MAX_PHRASE_MATCHES)
    if not matches:
        raise SceneMemError(f"the scene holds nothing like {what!r}")
    return [match.id for match in matches if not match.fails] or [matches[0].id]
