"""Idempotent appends to the event log, and checksum-verified reads, independent of the database engine."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple
from zlib import crc32

from scenemem.errors import SceneMemError
from scenemem.memory.events import (
    EVENT_ADAPTER,
    AnyEvent,
    PosesRevised,
    SessionAligned,
    SessionMisdated,
    SessionRetracted,
)
from scenemem.memory.fields import RESERVED_SESSION_PREFIX
from scenemem.memory.log.clock_skew import stamp_arrival_time, strip_arrival_time
from scenemem.memory.log.database import (
    AMENDMENT_PREDICATE,
    FORMAT_VERSION,
    REMOVAL_PREDICATE,
    DamagedLogError,
    LogDatabase,
)
from scenemem.memory.log.image_blobs import (
    PRUNED_IMAGE,
    extract_images,
    has_images,
    hash_image,
    inline_images,
    is_pruned,
)
from scenemem.memory.log.tombstones import hash_purge_target
from scenemem.memory.validation import BadEventError, EventInput, serialize_event, validate_event

MAX_COMMIT_EVENTS = 5000  # per transaction
MAX_COMMIT_BYTES = 8 * 2**20  # per transaction
ESTIMATED_IMAGE_BYTES = 2**16  # what an event's images count towards MAX_COMMIT_BYTES
READ_PAGE_EVENTS = 500  # per query
ALL_SEQS = (0, 2**53)
PURGE_SESSION = RESERVED_SESSION_PREFIX + "purges"  # holds the SessionPurged events
Amendment = PosesRevised | SessionAligned | SessionMisdated | SessionRetracted


class LogOffset(NamedTuple):
    """A point in a scene's history: the event count, and the running CRC-32 of those events."""

    offset: int
    checksum: int


LOG_START = LogOffset(0, 0)


class AppendResult(NamedTuple):
    added: int
    skipped: int  # duplicates of events that were already in the log


class _PendingEvent(NamedTuple):
    scene: str
    session: str
    seq: int
    type: str
    body: bytes  # canonical JSON, with hashes in place of images
    images: dict[str, bytes | None] | None  # see `extract_images`


class EventLog:
    """One ordered event stream per scene. An event's key is (scene, session, seq)."""

    def __init__(self, database: LogDatabase) -> None:
        self.database = database
        if not database.execute("SELECT 1 FROM about"):
            with database.write_transaction([""]):
                sql = "INSERT INTO about SELECT ?, ? WHERE NOT EXISTS (SELECT 1 FROM about)"
                database.execute(sql, FORMAT_VERSION, uuid.uuid4().hex)
        stored_format, log_id = database.execute("SELECT format, id FROM about")[0]
        if stored_format != FORMAT_VERSION:
            raise SceneMemError(f"the log has format {stored_format}, not {FORMAT_VERSION}: upgrade scenemem")
        self.id: str = log_id

    def append(self, events: Iterable[EventInput]) -> AppendResult:
        """Store `events` in order, and return once they are on disk.

        Raises:
            BadEventError: An event is invalid, or conflicts with a stored one. The events before it are stored.
        """
        batch: list[_PendingEvent] = []
        batch_bytes = added_count = accepted_count = 0

        def flush_batch() -> None:
            nonlocal batch, batch_bytes, added_count, accepted_count
            entries, batch, batch_bytes = batch, [], 0
            added, accepted, problem = self._commit_batch(entries)
            added_count, accepted_count = added_count + added, accepted_count + accepted
            if problem:
                raise BadEventError(problem)

        try:
            try:
                for item in events:
                    batch.append(entry := _prepare_event(item))
                    batch_bytes += len(entry.body) + (ESTIMATED_IMAGE_BYTES if entry.images else 0)
                    if len(batch) == MAX_COMMIT_EVENTS or batch_bytes > MAX_COMMIT_BYTES:
                        flush_batch()
            finally:
                if batch:
                    flush_batch()
        except BadEventError as error:
            raise BadEventError(error.problem, accepted_count, added_count) from None
        return AppendResult(added_count, accepted_count - added_count)

    def _commit_batch(self, entries: list[_PendingEvent]) -> tuple[int, int, str | None]:
        """Return the number of new entries, the number accepted, and why the next one was rejected, if one was."""
        rows, problem, accepted_count = [], None, 0
        scenes = sorted({entry.scene for entry in entries})
        with self.database.write_transaction(scenes):
            heads = {scene: tuple(self.get_head(scene)) for scene in scenes}
            bodies_by_key = self._find_stored_bodies(entries)
            for scene, session, seq, event_type, body, images in entries:
                stored_body = bodies_by_key.get((scene, session, seq))
                if stored_body is None:
                    if images and (problem := self._store_images(scene, images)):
                        break
                    bodies_by_key[scene, session, seq] = body
                    offset, checksum = heads[scene]
                    offset, checksum = heads[scene] = offset + 1, crc32(body, checksum)
                    rows.append((scene, offset, checksum, session, seq, event_type, body))
                elif stored_body != body and (
                    EVENT_ADAPTER.validate_json(strip_arrival_time(stored_body))
                    != EVENT_ADAPTER.validate_json(strip_arrival_time(body))
                ):
                    problem = f"seq: session {session!r} of scene {scene!r} already has a different event {seq}"
                    break
                accepted_count += 1
            self.database.execute_many(
                "INSERT INTO events (scene, position, checksum, session, seq, type, body) VALUES (?, ?, ?, ?, ?, ?, ?)",
                rows,
            )
            self.database.execute_many(
                "INSERT INTO scenes VALUES (?, ?, ?) ON CONFLICT (name) "
                "DO UPDATE SET position = excluded.position, checksum = excluded.checksum",
                [(scene, *head) for scene, head in heads.items() if rows and head != LOG_START],
            )
        return len(rows), accepted_count, problem

    def _find_stored_bodies(self, entries: list[_PendingEvent]) -> dict[tuple[str, str, int], bytes]:
        """Return the stored bodies with the same keys as `entries`, using one query per run of consecutive seqs."""
        bodies_by_key = {}
        sql = "SELECT seq, body FROM events WHERE scene = ? AND session = ? AND seq BETWEEN ? AND ?"
        indexed_keys = enumerate(sorted({entry[:3] for entry in entries}))
        for (scene, session, _), run in groupby(indexed_keys, lambda item: (*item[1][:2], item[1][2] - item[0])):
            seqs = [key[2] for _, key in run]
            for seq, body in self.database.execute(sql, scene, session, seqs[0], seqs[-1]):
                bodies_by_key[scene, session, seq] = body
        return bodies_by_key

    def _store_images(self, scene: str, images: dict[str, bytes | None]) -> str | None:
        """Store new images. Return an error message instead if a hash refers to no stored image."""
        for image_hash, jpeg in images.items():
            if jpeg is None and not self.database.execute(
                "SELECT 1 FROM pictures WHERE scene = ? AND hash = ?", scene, image_hash
            ):
                return f"crop: the scene has no picture {image_hash}"
        rows = [(scene, image_hash, jpeg) for image_hash, jpeg in images.items() if jpeg is not None]
        self.database.execute_many(
            "INSERT INTO pictures VALUES (?, ?, ?) ON CONFLICT (scene, hash) "
            "DO UPDATE SET jpeg = excluded.jpeg WHERE length(pictures.jpeg) = 0",  # restores a pruned image
            rows,
        )
        return None

    def prune_images(self, scene: str, image_hashes: Iterable[str]) -> None:
        """Drop the bytes of these images, inside a write transaction. The events that refer to them do not change."""
        rows = [(PRUNED_IMAGE, scene, image_hash) for image_hash in image_hashes]
        self.database.execute_many("UPDATE pictures SET jpeg = ? WHERE scene = ? AND hash = ?", rows)

    def erase_events(
        self, scene: str, session: str | None, should_also_erase: Callable[[AnyEvent], bool] = lambda _: False
    ) -> int:
        """Delete `scene`, or only `session` and the events that `should_also_erase` selects. Return the event count.

        Images that no remaining event refers to are deleted too.
        """
        with self.database.write_transaction([scene]):
            old_head = self.get_head(scene)
            if not self.database.is_private:  # robots may hold more events of these sessions
                sessions = [name for name in self.sessions(scene) if name[0] != RESERVED_SESSION_PREFIX]
                targets = [None, *sessions] if session is None else {session}.intersection(sessions)
                self.database.add_tombstones([hash_purge_target(scene, name) for name in targets])
            if session is None:
                self.database.execute("DELETE FROM events WHERE scene = ?", scene)
            head, used_hashes = (
                (LOG_START, set[str]()) if session is None else self._erase_session(scene, session, should_also_erase)
            )
            unused = [
                (scene, image_hash) for image_hash in self.list_image_hashes(scene) if image_hash not in used_hashes
            ]
            self.database.execute_many("DELETE FROM pictures WHERE scene = ? AND hash = ?", unused)
            self.database.execute("UPDATE scenes SET position = ?, checksum = ? WHERE name = ?", *head, scene)
            self.database.execute("DELETE FROM scenes WHERE name = ? AND position = 0", scene)
        return old_head.offset - head.offset

    def _erase_session(
        self, scene: str, session: str, should_also_erase: Callable[[AnyEvent], bool]
    ) -> tuple[LogOffset, set[str]]:
        """Delete `session` and its amendments, and renumber the rest. Return the new head and the used image hashes."""
        head, used_hashes = LOG_START, set[str]()
        for offset, _, body in self.read_bodies(scene, LOG_START, self.get_head(scene).offset):
            event = EVENT_ADAPTER.validate_json(body)
            amends_session = isinstance(event, Amendment) and event.target == session
            if amends_session or event.session == session or should_also_erase(event):
                self.database.execute("DELETE FROM events WHERE scene = ? AND position = ?", scene, offset)
                continue
            head = LogOffset(head.offset + 1, crc32(body, head.checksum))
            if head.offset != offset:
                sql = "UPDATE events SET position = ?, checksum = ? WHERE scene = ? AND position = ?"
                self.database.execute(sql, *head, scene, offset)
            used_hashes.update(extract_images(event))
        return head, used_hashes

    def get_heads(self) -> dict[str, LogOffset]:
        """Return the offset of each scene's last event, by scene name."""
        rows = self.database.execute("SELECT name, position, checksum FROM scenes ORDER BY name")
        return {name: LogOffset(offset, checksum) for name, offset, checksum in rows}

    def get_head(self, scene: str) -> LogOffset:
        """Return the offset of the scene's last event, or LOG_START if it has none."""
        rows = self.database.execute("SELECT position, checksum FROM scenes WHERE name = ?", scene)
        return LogOffset(*rows[0]) if rows else LOG_START

    def has_offset(self, scene: str, log_offset: LogOffset) -> bool:
        """Return whether the scene's history includes `log_offset`. After a purge or a restore it may not."""
        sql = "SELECT 1 FROM events WHERE scene = ? AND position = ? AND checksum = ?"
        return log_offset == LOG_START or bool(self.database.execute(sql, scene, *log_offset))

    def read_bodies(self, scene: str, after: LogOffset, through: int) -> Iterator[tuple[int, int, bytes]]:
        """Yield (offset, checksum, JSON) for the offsets in (`after`, `through`], verifying each checksum."""
        offset, checksum = after
        sql = "SELECT checksum, body FROM events WHERE scene = ? AND position BETWEEN ? AND ? ORDER BY position"
        while offset < through:
            page_end = min(offset + READ_PAGE_EVENTS, through)
            try:
                rows = self.database.execute(sql, scene, offset + 1, page_end)
            except DamagedLogError as error:
                raise DamagedLogError(f"in events {offset + 1} to {page_end} of scene {scene!r}: {error}") from error
            for stored_checksum, body in rows:
                checksum = crc32(body, checksum) if isinstance(body, bytes) else -1
                if checksum != stored_checksum:
                    break
                offset += 1
                yield offset, checksum, body
            if offset < page_end:
                raise DamagedLogError(f"the log is damaged at event {offset + 1} of scene {scene!r}")

    def read_amendments(self, scene: str, after: int, through: int) -> list[tuple[LogOffset, AnyEvent]]:
        """Return the amendments and purge records at the offsets in (`after`, `through`], in log order."""
        select = "SELECT position, checksum FROM events WHERE scene = ? AND position BETWEEN ? AND ? AND "
        sql = f"{select}{AMENDMENT_PREDICATE} UNION ALL {select}session = '{PURGE_SESSION}' AND type = 'session_purged'"
        rows = sorted(self.database.execute(sql, *(scene, after + 1, through) * 2))
        return [(LogOffset(*row), self.read_event(scene, row[0])) for row in rows]

    def read_amendments_since_session(self, scene: str, session: str) -> list[tuple[LogOffset, AnyEvent]]:
        """Return the amendments after the first event of `session`. No earlier one can revise its poses."""
        if not self.database.execute(f"SELECT 1 FROM events WHERE scene = ? AND {AMENDMENT_PREDICATE} LIMIT 1", scene):
            return []
        first_offset = min(self.find_offsets(scene, session), default=0)
        return self.read_amendments(scene, first_offset, self.get_head(scene).offset)

    def read_removals(self, scene: str) -> Iterator[AnyEvent]:
        """Yield the scene's `object_forgotten`, `verdict` and `session_retracted` events, in log order."""
        sql = f"SELECT position FROM events WHERE scene = ? AND {REMOVAL_PREDICATE}"
        return (self.read_event(scene, offset) for (offset,) in sorted(self.database.execute(sql, scene)))

    def read_event(self, scene: str, offset: int) -> AnyEvent:
        sql = "SELECT checksum FROM events WHERE scene = ? AND position = ?"
        previous = self.database.execute(sql, scene, offset - 1)
        *_, body = next(self.read_bodies(scene, LogOffset(offset - 1, previous[0][0] if previous else 0), offset))
        return EVENT_ADAPTER.validate_json(body)

    def read_events(
        self, scene: str, session: str | None = None, seqs: tuple[int, int] = ALL_SEQS
    ) -> Iterator[AnyEvent]:
        """Yield the scene's events in log order, or only those of `session` in the inclusive range `seqs`."""
        if session is None:
            bodies = self.read_bodies(scene, LOG_START, self.get_head(scene).offset)
            return (EVENT_ADAPTER.validate_json(body) for *_, body in bodies)
        return (self.read_event(scene, offset) for offset in self.find_offsets(scene, session, seqs))

    def find_offsets(
        self, scene: str, session: str, seqs: tuple[int, int] = ALL_SEQS, types: tuple[str, ...] = ()
    ) -> list[int]:
        """Return the sorted offsets of the session's events in the inclusive range `seqs`, optionally of `types`."""
        sql = "SELECT position, type FROM events WHERE scene = ? AND session = ? AND seq BETWEEN ? AND ?"
        rows = self.database.execute(sql, scene, session, *seqs)
        return sorted(offset for offset, event_type in rows if not types or event_type in types)

    def find_keyframe_offsets(self, scene: str, session: str | None = None) -> list[tuple[int, str]]:
        """Return the sorted (offset, session) of the frames with a keyframe, in `session` or in the whole scene."""
        sql = f"SELECT position, session FROM events WHERE {self.database.keyframe_predicate} AND scene = ?"
        if session is None:
            return sorted(self.database.execute(sql, scene))
        return sorted(self.database.execute(f"{sql} AND session = ?", scene, session))

    def get_seqs(self, scene: str, session: str) -> set[int]:
        sql = "SELECT seq FROM events WHERE scene = ? AND session = ?"
        return {seq for (seq,) in self.database.execute(sql, scene, session)}

    def sessions(self, scene: str) -> list[str]:
        sql = "SELECT DISTINCT session FROM events WHERE scene = ?"
        return [name for (name,) in self.database.execute(sql, scene)]

    def list_recent_sessions(self, scene: str) -> list[str]:
        """Return the robot sessions, the one that was written last first."""
        sql = "SELECT session FROM events WHERE scene = ? GROUP BY session ORDER BY max(position) DESC"
        return [name for (name,) in self.database.execute(sql, scene) if name[0] != RESERVED_SESSION_PREFIX]

    def get_latest_time(self, scene: str) -> float | None:
        """Return the latest end time of a robot session, in Unix seconds. A session ends at its last event."""
        sql = "SELECT session, max(position) FROM events WHERE scene = ? GROUP BY session"
        end_times = (
            self.read_event(scene, last_offset).time
            for session, last_offset in self.database.execute(sql, scene)
            if session[0] != RESERVED_SESSION_PREFIX
        )
        return max(end_times, default=None)

    def list_image_hashes(self, scene: str) -> list[str]:
        sql = "SELECT hash FROM pictures WHERE scene = ?"
        return [image_hash for (image_hash,) in self.database.execute(sql, scene)]

    def get_image_size(self, scene: str, image_hash: str) -> int:
        """Return the image's size in bytes, without reading it. That of a pruned image is 0."""
        rows = self.database.execute(
            "SELECT length(jpeg) FROM pictures WHERE scene = ? AND hash = ?", scene, image_hash
        )
        return int(rows[0][0]) if rows else 0

    def read_image(self, scene: str, image_hash: str) -> bytes:
        """Return the image with this hash, after verifying it, or PRUNED_IMAGE."""
        rows = self.database.execute("SELECT jpeg FROM pictures WHERE scene = ? AND hash = ?", scene, image_hash)
        if not rows:
            raise SceneMemError(f"scene {scene!r} has no picture {image_hash}")
        jpeg: bytes = rows[0][0]
        if not isinstance(jpeg, bytes) or not (is_pruned(jpeg, image_hash) or hash_image(jpeg) == image_hash):
            raise DamagedLogError(f"the log is damaged at picture {image_hash} of scene {scene!r}")
        return jpeg

    def export_jsonl(self, scene: str | None = None, until: float | None = None) -> Iterator[bytes]:
        """Yield JSON lines in arrival order, with images inlined, for the events whose time is at most `until`."""
        heads = self.get_heads() if scene is None else {scene: self.get_head(scene)}
        streams = {name: self.read_bodies(name, LOG_START, head.offset) for name, head in heads.items()}
        arrival = 0
        [(last_arrival,)] = self.database.execute("SELECT coalesce(max(arrival), 0) FROM events")
        page_size = 10 * READ_PAGE_EVENTS
        sql = f"SELECT arrival, scene FROM events WHERE arrival > ? AND arrival <= ? ORDER BY 1 LIMIT {page_size}"
        while len(streams) > 1 and (arrivals := self.database.execute(sql, arrival, last_arrival)):
            arrival = arrivals[-1][0]
            interleaved = (next(streams[name], None) for _, name in arrivals if name in streams)
            yield from self._format_lines(filter(None, interleaved), until)
        for stream in streams.values():
            yield from self._format_lines(stream, until)

    def _format_lines(self, bodies: Iterable[tuple[int, int, bytes]], until: float | None) -> Iterator[bytes]:
        for *_, body in bodies:
            if until is not None or has_images(body):
                event = EVENT_ADAPTER.validate_json(body)
                if until is not None and event.time > until:
                    continue
                inline_images(event, self.read_image)
                body = serialize_event(event)
            yield body + b"\n"


def _prepare_event(item: EventInput) -> _PendingEvent:
    event, body = validate_event(item)
    if stamp_arrival_time(event):
        body = serialize_event(event)
    images = extract_images(event) if has_images(body) else None
    return _PendingEvent(
        event.scene, event.session, event.seq, event.type, serialize_event(event) if images else body, images
    )
