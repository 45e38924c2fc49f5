"""Reads one object's state history from the graph, and the supporting frames and images from the log."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, partial
from itertools import islice, starmap
from typing import Any

from scenemem.errors import SceneMemError
from scenemem.memory.events import Detection, Frame
from scenemem.memory.geometry.points import Point
from scenemem.memory.rows.diff import to_milliseconds
from scenemem.memory.store import Store
from scenemem.query.own_detections import DetectionMatcher, ObjectPlacement, collect_instance_ids
from scenemem.query.session_trajectory import AlignedSessionLog
from scenemem.query.time_parser import TimeSpec, resolve_time

DEFAULT_EVIDENCE_FRAMES = 20  # per state
DEFAULT_EVIDENCE_STATES = 5
MAX_CROP_SEARCH_FRAMES = 2000  # detections that are read in search of a past crop
NEIGHBOUR_MARGIN_M = 2.0  # objects within this plus an object's diagonal compete for its detections


@dataclass(frozen=True, slots=True)
class HistoryState:
    """A time interval in which the object had one status and position."""

    status: str
    position: Point
    room: str | None
    since: datetime
    until: datetime | None
    picture: str | None = None  # the hash of the full image of its best view there, or of the position found empty


@dataclass(frozen=True, slots=True)
class HistorySession:
    """One session's detections of the object."""

    session: str
    count: int
    first: datetime
    last: datetime
    sightings: list[str]  # one id for each position at which the session detected it


@dataclass(frozen=True, slots=True)
class EvidenceFrame:
    """A logged frame with its detection of the object. Positions are in the scene frame."""

    session: str
    seq: int
    time: datetime
    seen_from: Point
    label: str
    score: float
    position: Point


@dataclass(frozen=True, slots=True)
class HistoryResult:
    """An object's history. `states`, `sessions` and `evidence` are in time order."""

    id: str
    label: str
    status: str
    notes: list[str]
    states: list[HistoryState]
    sessions: list[HistorySession]
    evidence: list[EvidenceFrame]
    others: list[str] = field(default_factory=list)  # the ids of other objects that match the phrase about as well
    caveat: str | None = None  # describes those, and any part of the phrase that the object does not satisfy


def find_current_object_id(store: Store, scene: str, object_id: str) -> str | None:
    """Return the current id of the object that has, or once had, `object_id`, or None if there is none."""
    session = object_id.removeprefix("o-").rsplit("-", 2)[0]
    current_id: str | None = store.read("query/resolve_object_id", scene=scene, id=object_id, session=session)[0]["id"]
    return current_id


def resolve_object_id(store: Store, scene: str, object_id: str) -> str:
    """Like `find_current_object_id`, but raise if there is no such object."""
    if (current_id := find_current_object_id(store, scene, object_id)) is None:
        raise SceneMemError(f"scene {scene!r} has no object with the id {object_id!r}. `find` gives ids")
    return current_id


def get_history(
    store: Store,
    object_id: str,
    *,
    scene: str | None = None,
    frames: int = DEFAULT_EVIDENCE_FRAMES,
    spots: int = DEFAULT_EVIDENCE_STATES,
    session: str | None = None,
) -> HistoryResult:
    """Return all of an object's states and sessions, and a limited number of evidence frames.

    Args:
        store: The store to read.
        object_id: A current or former id.
        scene: May be omitted if the store has only one.
        frames: The number of latest evidence frames per state.
        spots: The number of latest "present" states for which evidence is read.
        session: Restricts the evidence to this session.
    """
    scene = store.resolve_scene(scene)
    object_id, row = _read_history_row(store, scene, object_id)
    states, session_spans = _parse_states(row), _parse_session_spans(row)
    selected_spans = [(summary, spans) for summary, spans in session_spans if session in (None, summary.session)]
    get_session_log = cache(partial(AlignedSessionLog, store, scene))
    evidence: list[EvidenceFrame] = []
    present_states = (state for state in reversed(states) if state.status == "present")
    for state in islice(present_states, max(spots, 0) if frames > 0 else 0):
        matcher = _create_matcher(store, scene, object_id, row, state)
        detections = islice(_iterate_detections(get_session_log, selected_spans, matcher, state), frames)
        evidence += starmap(_to_evidence_frame, detections)
    evidence.sort(key=lambda frame: (frame.time, frame.seq))
    sessions = [summary for summary, _ in session_spans]
    return HistoryResult(object_id, row["label"], row["status"], row["notes"], states, sessions, evidence)


def get_object_image(
    store: Store, object_id: str, *, scene: str | None = None, view: str = "crop", at: TimeSpec | None = None
) -> bytes | None:
    """Return a JPEG of the object as of `at`, or None if none is stored.

    `view` is "crop" for its best crop; "after" for the full image of its current state, which shows the empty position
    of a missing object; "before" for that of its previous "present" state; or the `picture` of any of its states.
    """
    scene = store.resolve_scene(scene)
    object_id, row = _read_history_row(store, scene, object_id)
    time_ms, all_states = resolve_time(store, scene, at), _parse_states(row)
    states = [state for state in all_states if time_ms is None or state.since <= _to_datetime(time_ms)]
    before = next((state.picture for state in reversed(states[:-1]) if state.status == "present"), None)
    hashes = {state.picture: state.picture for state in all_states}
    hashes |= {"crop": row["picture"], "before": before, "after": states[-1].picture if states else None}
    if view not in hashes:
        raise SceneMemError(f"view must be crop, before, after, or one of its states' pictures, not {view[:80]!r}")
    if view == "crop" and row["picture"] and time_ms is not None:
        hashes[view] = _find_last_crop(store, scene, object_id, row, states, _to_datetime(time_ms + 1))
    return store.log.read_image(scene, image_hash) if (image_hash := hashes[view]) else None


def _find_last_crop(
    store: Store, scene: str, object_id: str, row: dict[str, Any], states: list[HistoryState], until: datetime
) -> str | None:
    """Return the hash of the last crop in `states` before `until`. The graph has only the current crop."""
    get_session_log, session_spans = cache(partial(AlignedSessionLog, store, scene)), _parse_session_spans(row)
    crops = (
        detection.crop
        for state in reversed(states)
        if state.status == "present"
        for _, detection in _iterate_detections(
            get_session_log,
            session_spans,
            _create_matcher(store, scene, object_id, row, state),
            replace(state, until=min(state.until or until, until)),
        )
    )
    return next(filter(None, islice(crops, MAX_CROP_SEARCH_FRAMES)), None)


def _read_history_row(store: Store, scene: str, object_id: str) -> tuple[str, dict[str, Any]]:
    """Return the object's current id and its `query/history` row."""
    while True:  # retry if the object is merged between the two reads
        object_id = resolve_object_id(store, scene, object_id)
        if rows := store.read("query/history", scene=scene, id=object_id):
            return object_id, rows[0]


def _parse_states(row: dict[str, Any]) -> list[HistoryState]:
    return [
        HistoryState(
            status, tuple(position), room, _to_datetime(since), None if until is None else _to_datetime(until), image
        )
        for status, position, room, since, until, image in row["states"]
    ]


def _parse_session_spans(row: dict[str, Any]) -> list[tuple[HistorySession, list[int]]]:
    return [
        (HistorySession(name, count, _to_datetime(first), _to_datetime(last), sightings), spans)
        for name, count, first, last, sightings, spans in row["sessions"]
    ]


def _to_evidence_frame(frame: Frame, detection: Detection) -> EvidenceFrame:
    time = _to_datetime(to_milliseconds(frame.time))  # rounded as in the graph, or it could precede the state's `since`
    return EvidenceFrame(
        frame.session, frame.seq, time, frame.position, detection.label, detection.score, detection.position
    )


def _to_datetime(unix_ms: int) -> datetime:
    return datetime.fromtimestamp(unix_ms / 1000, UTC)


def _create_matcher(
    store: Store, scene: str, object_id: str, row: dict[str, Any], state: HistoryState
) -> DetectionMatcher:
    rows = store.read(
        "query/history_neighbours",
        scene=scene,
        id=object_id,
        position=list(state.position),
        distance=NEIGHBOUR_MARGIN_M + math.hypot(*row["size"] or ()),
        since=to_milliseconds(state.since.timestamp()),
        until=state.until and to_milliseconds(state.until.timestamp()),
    )
    neighbours = [
        ObjectPlacement(label, position, size, since / 1000 - 0.001, math.inf if until is None else until / 1000)
        for label, position, size, since, until in (neighbour.values() for neighbour in rows)
    ]
    return DetectionMatcher(ObjectPlacement(row["label"], state.position, row["size"]), neighbours)


def _read_frames(log: AlignedSessionLog, spans: list[int]) -> Iterator[Frame]:
    """Yield the frames in `spans`, which are flattened pairs of first and last sequence number, newest first."""
    seq_ranges = zip(spans[::2], spans[1::2], strict=True)
    offsets = {offset for seq_range in seq_ranges for offset in log.get_frame_offsets(seq_range)}
    return (frame for frame in map(log.read_event, sorted(offsets, reverse=True)) if isinstance(frame, Frame))


def _read_instance_ids(log: AlignedSessionLog, sightings: list[str], spans: list[int]) -> set[int]:
    """Return the ids of the instances that a session's `sightings` consist of. Each is named by its first detection."""
    first_ids = [
        detection.instance.id
        for seq, index in (map(int, sighting.rsplit("-", 2)[1:]) for sighting in sightings)
        for frame in _read_frames(log, [seq, seq])
        for detection in frame.detections[index : index + 1]
        if detection.instance
    ]
    return collect_instance_ids(first_ids, _read_frames(log, spans)) if first_ids else set()


def _iterate_detections(
    get_session_log: Callable[[str], AlignedSessionLog],
    session_spans: list[tuple[HistorySession, list[int]]],
    matcher: DetectionMatcher,
    state: HistoryState,
) -> Iterator[tuple[Frame, Detection]]:
    """Yield the object's frames and detections in `state`, newest first. Only each session's spans are read."""
    since, until = state.since.timestamp() - 0.001, state.until.timestamp() if state.until else math.inf
    for summary, spans in reversed(session_spans):
        if summary.last < state.since:
            break
        if summary.first.timestamp() >= until:
            continue
        log = get_session_log(summary.session)
        instance_ids = _read_instance_ids(log, summary.sightings, spans)
        for frame in _read_frames(log, spans):
            if since <= frame.time < until and (match := matcher.match_detection(frame, instance_ids)):
                yield frame, match
