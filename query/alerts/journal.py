"""The change journal: the durable, ordered list of a scene's confirmed changes, and its consumers' offsets.

The graph's history is revised as evidence arrives, so it cannot tell which changes have been reported. This can.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from scenemem.memory.geometry.points import Point
from scenemem.memory.local_database import open_local_transaction
from scenemem.memory.log import LogOffset
from scenemem.memory.rows.diff import round_point
from scenemem.memory.store import Store

ChangeKind = Literal["appeared", "moved", "missing"]


class JournalEntry(NamedTuple):
    """One change. The `from_` fields describe the object's previous state, if it had one."""

    kind: ChangeKind
    id: str
    label: str
    time: int  # Unix milliseconds
    position: Point
    room: str | None
    place: str | None
    after_picture: str | None  # an image hash
    from_position: Point | None
    from_room: str | None
    from_place: str | None
    before_picture: str | None

    @classmethod
    def from_json(cls, body: str) -> "JournalEntry":
        entry = cls(**json.loads(body))
        from_position = entry.from_position and round_point(entry.from_position)
        return entry._replace(position=round_point(entry.position), from_position=from_position)  # JSON has no tuples

    def compute_digest(self) -> str:
        return hashlib.sha256(json.dumps([self.kind, self.id, self.time]).encode()).hexdigest()[:16]


class FeedCursor(NamedTuple):
    """How far the graph has been compared with the journal."""

    revision: int  # increments with each write, for compare-and-set
    version: str | None  # of the graph
    held: dict[str, int]  # by object id: the time of a change that is not confirmed yet


class ChangeJournal:
    """Thread-safe. Several processes may use one journal."""

    def __init__(self, store: Store, scene: str) -> None:
        self._store, self._scene = store, scene

    def read_cursor(self) -> FeedCursor:
        with open_local_transaction(self._store.path) as connection:
            sql = "SELECT revision, version, held FROM feeds WHERE scene = ?"
            revision, version, held = connection.execute(sql, [self._scene]).fetchone() or (0, None, None)
        return FeedCursor(revision, version, json.loads(held or "{}"))

    def append_entries(self, entries: Sequence[JournalEntry], cursor: FeedCursor, log_head: LogOffset) -> bool:
        """Store `entries` and `cursor`, and return True.

        Store nothing if the journal is no longer at the revision before `cursor`, or a purge has removed `log_head`.
        """
        scene = self._scene
        with open_local_transaction(self._store.path, write=True) as connection:
            (revision,) = connection.execute("SELECT revision FROM feeds WHERE scene = ?", [scene]).fetchone() or (0,)
            if revision != cursor.revision - 1 or not self._store.log.has_offset(scene, log_head):
                return False
            connection.execute(
                "INSERT OR REPLACE INTO feeds VALUES (?, ?, ?, ?)",
                [scene, cursor.revision, cursor.version, json.dumps(cursor.held)],
            )
            connection.executemany(  # a change that survived a purge takes its erased row, and so its offset
                "INSERT OR REPLACE INTO changes VALUES ((SELECT min(offset) FROM changes INDEXED BY erased_changes "
                "WHERE scene = ?1 AND digest = ?2 AND body IS NULL), ?1, ?2, ?3, ?4, ?5)",
                [
                    (scene, entry.compute_digest(), entry.id, entry.time, json.dumps(entry._asdict()))
                    for entry in entries
                ],
            )
        return True

    def read_entries(self, after: int, limit: int) -> list[tuple[int, JournalEntry]]:
        """Return up to `limit` pairs of offset and entry that follow the offset `after`."""
        sql = "SELECT offset, body FROM changes WHERE scene = ? AND offset > ? AND body IS NOT NULL ORDER BY 1 LIMIT ?"
        with open_local_transaction(self._store.path) as connection:
            rows = connection.execute(sql, [self._scene, after, limit]).fetchall()
        return [(offset, JournalEntry.from_json(body)) for offset, body in rows]

    def read_last_entries(self, object_ids: Iterable[str]) -> dict[str, JournalEntry]:
        """Return the last entry of each of the objects that has one."""
        sql = "SELECT body FROM changes WHERE scene = ? AND object = ? ORDER BY offset DESC LIMIT 1"
        with open_local_transaction(self._store.path) as connection:
            return {
                object_id: JournalEntry.from_json(body)
                for object_id in object_ids
                for (body,) in connection.execute(sql, [self._scene, object_id])
            }

    def read_entries_at(self, times: Iterable[int]) -> dict[int, list[JournalEntry]]:
        """Return the entries with each of `times`."""
        sql = "SELECT body FROM changes WHERE scene = ? AND time = ?"
        with open_local_transaction(self._store.path) as connection:
            return {
                time: [JournalEntry.from_json(body) for (body,) in connection.execute(sql, [self._scene, time])]
                for time in times
            }

    def list_object_ids(self) -> list[str]:
        sql = "SELECT DISTINCT object FROM changes WHERE scene = ? AND object IS NOT NULL"
        with open_local_transaction(self._store.path) as connection:
            return [object_id for (object_id,) in connection.execute(sql, [self._scene])]

    def read_head(self) -> int:
        """Return the last offset that any scene of the store has used."""
        with open_local_transaction(self._store.path) as connection:
            return int(connection.execute("SELECT seq FROM sqlite_sequence WHERE name = 'changes'").fetchone()[0])

    def find_first_offset(self, after: int, since_ms: float) -> int | None:
        """Return the first offset beyond `after` whose change was detected later than `since_ms`."""
        sql = "SELECT min(offset) FROM changes WHERE scene = ? AND offset > ? AND time > ?"
        with open_local_transaction(self._store.path) as connection:
            offset: int | None = connection.execute(sql, [self._scene, after, since_ms]).fetchone()[0]
        return offset

    def read_consumer_offset(self, name: str) -> int | None:
        with open_local_transaction(self._store.path) as connection:
            sql = "SELECT offset FROM consumers WHERE scene = ? AND name = ?"
            row = connection.execute(sql, [self._scene, name]).fetchone()
        return row[0] if row else None

    def save_consumer_offset(self, name: str, offset: int) -> None:
        with open_local_transaction(self._store.path, write=True) as connection:
            connection.execute("INSERT OR REPLACE INTO consumers VALUES (?, ?, ?)", [self._scene, name, offset])
