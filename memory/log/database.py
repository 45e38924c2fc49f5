"""The log's SQL schema, and the interface that its database engines implement."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from scenemem.errors import SceneMemError

FORMAT_VERSION = 1
# Amendments change the meaning of earlier events. The fold reads them ahead, through a partial index.
AMENDMENT_PREDICATE = "type IN ('poses_revised', 'session_aligned', 'session_retracted')"
# The frames that have a keyframe are those whose body contains this marker. The index is partial.
KEYFRAME_MARKER = b'keyframe":{'
KEYFRAME_INDEX = "CREATE INDEX IF NOT EXISTS keyframes ON events (scene, session, position) WHERE {predicate}"
# The events that decide whether an object is removed from the graph.
REMOVAL_PREDICATE = "type IN ('object_forgotten', 'verdict', 'session_retracted')"
REMOVAL_INDEX = f"CREATE INDEX IF NOT EXISTS removals ON events (scene, position) WHERE {REMOVAL_PREDICATE}"

# `position` is an event's offset: it numbers a scene's events from 1, without gaps. `checksum` is the running CRC-32 of
# the scene's bodies up to and including this one, so the pair identifies a history. `arrival` orders events globally.
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS about (format BIGINT NOT NULL, id TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS scenes (name {name} PRIMARY KEY, position BIGINT NOT NULL, checksum BIGINT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS events (
        arrival {serial} PRIMARY KEY, scene {name} NOT NULL, position BIGINT NOT NULL, checksum BIGINT NOT NULL,
        session {name} NOT NULL, seq BIGINT NOT NULL, type TEXT NOT NULL, body {bytes} NOT NULL,
        UNIQUE (scene, position), UNIQUE (scene, session, seq))""",
    f"CREATE INDEX IF NOT EXISTS amendments ON events (scene, position) WHERE {AMENDMENT_PREDICATE}",
    """CREATE TABLE IF NOT EXISTS pictures (
        scene {name} NOT NULL, hash {name} NOT NULL, jpeg {bytes} NOT NULL, PRIMARY KEY (scene, hash))""",
)


class DamagedLogError(SceneMemError):
    """The log is corrupted: it does not hold what was written to it."""


class LogDatabase(Protocol):
    """A thread-safe SQL database. Statements use `?` placeholders."""

    location: str  # a path or URL for messages, without credentials
    is_private: bool  # whether a single store owns it
    keyframe_predicate: str  # the SQL condition for a frame whose body contains KEYFRAME_MARKER

    def execute(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]: ...

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def check_not_replaced(self) -> None:
        """Raise if the log that was opened is no longer at `location`, as after a restore."""

    def write_transaction(self, scenes: Iterable[str]) -> AbstractContextManager[None]:
        """Open a transaction that locks `scenes` against other writers, and is durable when it ends."""

    def lock_graph(self, *, shared: bool) -> AbstractContextManager[bytes]:
        """Take the graph lock of all stores on this log: shared to read, exclusive to rebuild. Yield the rebuild id."""

    def register_worker(self, worker_id: int) -> list[int]:
        """Register `worker_id` until this database closes or the process dies. Return all live workers' ids."""

    def has_workers(self) -> bool:
        """Return whether any projection worker is alive."""

    def vacuum(self) -> None:
        """Erase deleted rows from disk."""

    def list_tombstones(self) -> list[bytes]:
        """Return all digests of purged data (see `tombstones`). Only a fleet's log and its backups have any."""

    def find_tombstones(self, digests: list[bytes]) -> set[bytes]:
        """Return those of `digests` that are tombstones."""

    def add_tombstones(self, digests: list[bytes]) -> None: ...

    def get_purge_counter(self) -> int:
        """Return a number that increases with each purge by another store on this log."""

    def check_integrity(self) -> list[str]:
        """Return the problems that the engine's own integrity check finds."""

    def close(self) -> None: ...
