"""The PostgreSQL log engine, for fleets. Its tables are in the schema `scenemem`."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from zlib import crc32

from scenemem.errors import SceneMemError
from scenemem.memory.log.database import KEYFRAME_INDEX, KEYFRAME_MARKER, REMOVAL_INDEX, SCHEMA
from scenemem.memory.log.postgres_connection import PostgresConnection

# The first integer of each two-integer advisory lock key.
SETUP_LOCK = 0x5CE0_0000
SCENE_LOCK = 0x5CE0_0001
GRAPH_LOCK = 0x5CE0_0002
WORKER_LOCK = 0x5CE0_0003
TURNSTILE_LOCK = 0x5CE0_0004  # held by a rebuild from before it waits for GRAPH_LOCK
LOCK_POLL_INTERVAL_S = 0.05

_COLUMN_TYPES = {"serial": "BIGINT GENERATED ALWAYS AS IDENTITY", "name": 'TEXT COLLATE "C"', "bytes": "BYTEA"}
_FLEET_SCHEMA = (
    "CREATE SEQUENCE rebuilds",
    # A robot keeps the events that it pushed. These tombstones stop a later push from restoring purged data.
    "CREATE TABLE erased (hash BYTEA PRIMARY KEY)",
    """CREATE FUNCTION note_erased() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO scenemem.erased SELECT sha256(body) FROM gone ON CONFLICT DO NOTHING; RETURN NULL; END $$""",
    """CREATE TRIGGER note_erased AFTER DELETE ON events REFERENCING OLD TABLE AS gone
        FOR EACH STATEMENT EXECUTE FUNCTION note_erased()""",
    # The planner's statistics would retain sampled values after a purge.
    "ALTER TABLE events ALTER body SET STATISTICS 0",
    "ALTER TABLE pictures ALTER jpeg SET STATISTICS 0",
)
# Each live worker's id, and whether this connection holds its lock.
_SELECT_WORKERS = f"""SELECT objid::bigint, pid = pg_backend_pid() FROM pg_locks
    WHERE locktype = 'advisory' AND classid = {WORKER_LOCK} AND objsubid = 2 AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
# Threads share a connection, and PostgreSQL grants it a lock that it already holds ahead of any waiter. The turnstile
# stops them from starving a rebuild. They poll, since a blocked statement would stop the others from unlocking.
_TRY_LOCK_GRAPH_SHARED = f"""SELECT CASE WHEN pg_try_advisory_xact_lock_shared({TURNSTILE_LOCK}, 0)
    THEN pg_try_advisory_lock_shared({GRAPH_LOCK}, 0) END"""


class PostgresDatabase:
    """Implements LogDatabase, with advisory locks."""

    is_private = False
    keyframe_predicate = f"type = 'frame' AND position(decode('{KEYFRAME_MARKER.hex()}', 'hex') IN body) > 0"

    def __init__(self, url: str) -> None:
        self._connection = PostgresConnection(url)
        # A separate, lazily opened connection, so that waiting for a rebuild blocks no write.
        self._graph_lock_connection = PostgresConnection(url)
        self.location = self._connection.location
        if not self._has_tables():
            self._create_tables()

    def _has_tables(self) -> bool:
        return bool(self.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'scenemem' AND tablename = 'about'"))

    def _create_tables(self) -> None:
        with self._connection.transaction():
            self.execute(f"SELECT pg_advisory_xact_lock({SETUP_LOCK}, 0)")
            if not self._has_tables():
                # IF NOT EXISTS would require the CREATE privilege even when the schema exists.
                if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'scenemem'"):
                    self.execute("CREATE SCHEMA scenemem")
                for statement in (*SCHEMA, REMOVAL_INDEX, *_FLEET_SCHEMA):
                    self.execute(statement.format(**_COLUMN_TYPES))
                self.execute(KEYFRAME_INDEX.format(predicate=self.keyframe_predicate))

    def execute(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql, *parameters)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows := list(rows):
            self._connection.call_with_connection(
                lambda connection: connection.cursor().executemany(sql.replace("?", "%s"), rows)
            )

    def check_not_replaced(self) -> None:
        pass  # replacing a database ends its connections

    @contextmanager
    def write_transaction(self, scenes: Iterable[str]) -> Iterator[None]:
        keys = sorted({crc32(scene.encode()) >> 1 for scene in scenes})  # a fixed lock order prevents deadlock
        with self._connection.transaction():
            self.execute(f"SELECT pg_advisory_xact_lock({SCENE_LOCK}, key) FROM unnest(?::int[]) AS key", keys)
            yield

    @contextmanager
    def lock_graph(self, *, shared: bool) -> Iterator[bytes]:
        connection = self._graph_lock_connection

        def release_lock(function: str, key: int) -> None:
            with suppress(SceneMemError):  # a lost connection has already released the lock
                connection.execute(f"SELECT {function}({key}, 0)")

        with ExitStack() as stack:
            if shared:
                while not connection.execute(_TRY_LOCK_GRAPH_SHARED)[0][0]:
                    time.sleep(LOCK_POLL_INTERVAL_S)
                stack.callback(release_lock, "pg_advisory_unlock_shared", GRAPH_LOCK)
            else:
                for key in (TURNSTILE_LOCK, GRAPH_LOCK):
                    connection.execute(f"SELECT pg_advisory_lock({key}, 0)")
                    stack.callback(release_lock, "pg_advisory_unlock", key)
                connection.execute("SELECT nextval('rebuilds')")
            yield b"%d" % connection.execute("SELECT last_value + is_called::int FROM rebuilds")[0][0]

    def register_worker(self, worker_id: int) -> list[int]:
        live_workers = self.execute(_SELECT_WORKERS)
        if (worker_id, True) not in live_workers:  # on the first call, and after a lost connection
            self.execute(f"SELECT pg_try_advisory_lock({WORKER_LOCK}, ?::int)", worker_id)
        return sorted({worker_id, *(live_id for live_id, _ in live_workers)})

    def has_workers(self) -> bool:
        return bool(self.execute(_SELECT_WORKERS))

    def vacuum(self) -> None:
        self.execute("VACUUM (FULL, ANALYZE) events, pictures, scenes")

    def list_tombstones(self) -> list[bytes]:
        return [digest for (digest,) in self.execute("SELECT hash FROM erased")]

    def find_tombstones(self, digests: list[bytes]) -> set[bytes]:
        return {digest for (digest,) in self.execute("SELECT hash FROM erased WHERE hash = ANY(?)", digests)}

    def add_tombstones(self, digests: list[bytes]) -> None:
        if digests:
            self.execute("INSERT INTO erased SELECT unnest(?::bytea[]) ON CONFLICT DO NOTHING", digests)

    def get_purge_counter(self) -> int:
        return int(self.execute("SELECT count(*) FROM erased")[0][0])

    def check_integrity(self) -> list[str]:
        return []  # the server checks its pages as it reads them

    def close(self) -> None:
        self._graph_lock_connection.close()
        self._connection.close()
