"""The default log engine: one SQLite file in WAL mode."""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from io import FileIO
from pathlib import Path
from typing import Any

from scenemem.errors import SceneMemError
from scenemem.memory.locks import lock_file
from scenemem.memory.log.database import KEYFRAME_INDEX, KEYFRAME_MARKER, REMOVAL_INDEX, SCHEMA, DamagedLogError
from scenemem.memory.permissions import PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE, open_private

LOG_FILE_NAME = "log.sqlite"
PAGE_BYTES = 4096
BUSY_TIMEOUT_S = 60
# Some SQLite messages quote the corrupted text, and then fail to decode.
_SQLITE_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError)
# A corrupted schema is reported as a generic error, and a corrupted index as a constraint violation.
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
_SELECT_HAS_TABLES = "SELECT 1 FROM sqlite_master WHERE name = 'about'"
_SELECT_LENGTH = "SELECT coalesce(max(arrival), 0) FROM events"


class SQLiteDatabase:
    """Implements LogDatabase, with file locks."""

    is_private = True
    keyframe_predicate = f"type = 'frame' AND instr(body, x'{KEYFRAME_MARKER.hex()}') > 0"

    def __init__(self, path: Path) -> None:
        self.path, self.location = path, str(path)
        self._write_lock_path, self._workers_directory = path.with_suffix(".lock"), path.with_name("workers")
        self._thread_lock = threading.RLock()
        self._resources = ExitStack()
        self._worker_id: int | None = None
        self._has_written = False
        self._length_path = path.with_suffix(".length")  # holds the `arrival` of the last acknowledged event
        self._is_read_only = not all(os.access(entry, os.W_OK) for entry in (path.parent, path) if entry.exists())
        if not path.exists():
            if self._is_read_only:
                raise SceneMemError(f"{path} does not exist, and its directory is not writable")
            path.touch(PRIVATE_FILE_MODE)  # SQLite gives its -wal and -shm files the same mode
        self._file_stat = path.stat()
        self._check_not_truncated()
        try:
            self._connection = self._connect(read_only=self._is_read_only)
        except sqlite3.DatabaseError as error:
            raise self._translate_error(error) from error
        self._resources.callback(self._connection.close)
        self.execute("PRAGMA synchronous = FULL")  # with NORMAL, a WAL loses commits on power failure
        self.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync does not flush the drive's cache
        if not self._has_tables():
            self._create_tables()

    def _connect(self, *, read_only: bool) -> sqlite3.Connection:
        query = "mode=ro" if read_only else "mode=rw"
        # Even a reader creates the -wal and -shm files, unless the database is declared immutable.
        if self._is_read_only and not Path(f"{self.path}-wal").exists():
            query += "&immutable=1"
        uri = f"{self.path.absolute().as_uri()}?{query}"
        return sqlite3.connect(uri, BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False, uri=True)

    def check_not_replaced(self) -> None:
        with suppress(FileNotFoundError):
            if os.path.samestat(self._file_stat, self.path.stat()):
                return
        raise SceneMemError(f"{self.path} was moved, deleted or replaced while it was open: open the store again")

    @contextmanager
    def _lock_for_writing(self) -> Iterator[FileIO]:
        if self._is_read_only:
            raise SceneMemError(f"{self.path} is read-only: to modify the store, copy it, and `chmod -R u+w` the copy")
        self.check_not_replaced()
        with self._thread_lock, lock_file(self._write_lock_path) as file:
            yield file

    def _check_not_truncated(self) -> None:
        """Raise if acknowledged events are missing. SQLite silently treats a corrupted WAL frame as the WAL's end."""
        if self._count_lost_events():
            # Check again, in case a purge was in progress.
            with nullcontext() if self._is_read_only else self._lock_for_writing():
                if lost_count := self._count_lost_events():
                    raise DamagedLogError(
                        f"{self.path} is {lost_count} events shorter than it was: its write-ahead log is damaged or "
                        f"lost. `scenemem recover` saves what is left. If this is an older copy, delete "
                        f"{self._length_path}"
                    )

    def _count_lost_events(self) -> int:
        """Compare the log with its recorded length, read-only: closing a writable connection would delete the WAL."""
        with suppress(FileNotFoundError, *_SQLITE_ERRORS):  # other corruption is reported by the query that meets it
            acknowledged_length = int.from_bytes(self._length_path.read_bytes())
            with closing(self._connect(read_only=True)) as reader:
                has_tables = reader.execute(_SELECT_HAS_TABLES).fetchone()
                stored_length = reader.execute(_SELECT_LENGTH).fetchone()[0] if has_tables else 0
                return max(acknowledged_length - int(stored_length), 0) if self.path.stat().st_size else 0
        return 0

    def _has_tables(self) -> bool:
        return bool(self.execute(_SELECT_HAS_TABLES))

    def _create_tables(self) -> None:
        with self._lock_for_writing() as marker_file:
            if self._has_tables():
                return
            if marker_file.read():  # SQLite cannot tell a file that was truncated to zero bytes from a new one
                raise DamagedLogError(f"{self.path} has been emptied or removed: restore a backup, or use a new store")
            self.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            self.execute("PRAGMA journal_mode = WAL")
            with self._transaction():
                for statement in SCHEMA:
                    self.execute(statement.format(serial="INTEGER", name="TEXT", bytes="BLOB"))
            marker_file.write(b"created")

    def execute(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        try:
            with self._thread_lock:
                return self._connection.execute(sql, parameters).fetchall()
        except _SQLITE_ERRORS as error:
            raise self._translate_error(error) from error

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        try:
            with self._thread_lock:
                self._connection.executemany(sql, rows)
        except _SQLITE_ERRORS as error:
            raise self._translate_error(error) from error

    @contextmanager
    def write_transaction(self, scenes: Iterable[str]) -> Iterator[None]:
        # The file lock also covers the checkpoint that follows a commit: SQLite before 3.51.3 can corrupt a WAL
        # that one connection writes while another checkpoints it.
        with self._lock_for_writing():
            with self._transaction():
                if not self._has_written:  # an earlier release's log lacks these, and a reader must not add them
                    self.execute(KEYFRAME_INDEX.format(predicate=self.keyframe_predicate))
                    self.execute(REMOVAL_INDEX)
                    self._has_written = True
                [(old_length,)] = self.execute(_SELECT_LENGTH)
                yield
                [(new_length,)] = self.execute(_SELECT_LENGTH)
                if new_length < old_length:
                    self._record_length(new_length, sync=True)
            if new_length > old_length:
                self._record_length(new_length, sync=False)
            self.check_not_replaced()  # a commit to a log that was moved meanwhile must not be acknowledged

    def _record_length(self, length: int, *, sync: bool) -> None:
        """Write the length file, which may lag behind the log but must never be ahead of it."""
        with suppress(*() if sync else (OSError,)), ExitStack() as stack:
            stack.callback(os.close, descriptor := open_private(self._length_path, os.O_WRONLY | os.O_CREAT))
            self.check_not_replaced()  # otherwise `descriptor` is the length file of another log
            os.pwrite(descriptor, length.to_bytes(8), 0)
            if sync:
                os.fsync(descriptor)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        finally:
            self._connection.rollback()

    def lock_graph(self, *, shared: bool) -> AbstractContextManager[bytes]:
        return nullcontext(b"")  # no other store uses this log

    def register_worker(self, worker_id: int) -> list[int]:
        if self._worker_id is None:
            self._workers_directory.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
            with lock_file(self._workers_directory.with_suffix(".lock")):
                self._resources.enter_context(lock_file(self._workers_directory / str(worker_id)))
            self._worker_id = worker_id
        return self._list_live_workers()

    def has_workers(self) -> bool:
        return self._workers_directory.exists() and bool(self._list_live_workers())

    def _list_live_workers(self) -> list[int]:
        worker_ids = []
        with lock_file(self._workers_directory.with_suffix(".lock")):
            for path in self._workers_directory.glob("[0-9]*"):
                with path.open("rb") as file, suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    path.unlink()  # the lock was free, so its worker has exited
                    continue
                worker_ids.append(int(path.name))
        return sorted(worker_ids)

    def vacuum(self) -> None:
        with self._lock_for_writing():
            self.execute("VACUUM")
            if self.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                raise SceneMemError(f"another program is reading {self.path}: close it and try again")

    def list_tombstones(self) -> list[bytes]:
        has_table = self.execute("SELECT 1 FROM sqlite_master WHERE name = 'erased'")
        return [digest for (digest,) in self.execute("SELECT hash FROM erased")] if has_table else []

    def find_tombstones(self, digests: list[bytes]) -> set[bytes]:
        return set(digests).intersection(self.list_tombstones())

    def add_tombstones(self, digests: list[bytes]) -> None:
        if digests:
            self.execute("CREATE TABLE IF NOT EXISTS erased (hash BLOB PRIMARY KEY)")
            self.execute_many("INSERT INTO erased VALUES (?) ON CONFLICT DO NOTHING", zip(digests))

    def get_purge_counter(self) -> int:
        return 0  # no other store uses this log

    def check_integrity(self) -> list[str]:
        try:
            return [problem for (problem,) in self.execute("PRAGMA integrity_check") if problem != "ok"]
        except DamagedLogError as error:
            return [str(error)]

    def close(self) -> None:
        with self._thread_lock:
            # The projector daemon keeps the log open, so closing alone would leave the latest events in the WAL.
            with suppress(sqlite3.Error, OSError, SceneMemError):
                if self._connection.total_changes:
                    with self._lock_for_writing():
                        self._connection.execute("PRAGMA wal_checkpoint")
            self._resources.close()

    def _translate_error(self, error: Exception) -> SceneMemError:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return SceneMemError(f"{self.path}: {error}. Is the disk full? Previously stored events are safe")
        if code not in _CORRUPTION_CODES or isinstance(error, sqlite3.ProgrammingError):
            return SceneMemError(f"{self.path}: {error}")
        return DamagedLogError(
            f"{self.path} is damaged: {error}. `scenemem recover` lists the lost events, and saves the rest"
        )
