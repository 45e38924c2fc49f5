"""Wraps one Neo4j driver until its connection is lost, and translates the driver's exceptions into scenemem's."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import neo4j
from neo4j.exceptions import (
    AuthError,
    ConfigurationError,
    DatabaseUnavailable,
    DriverError,
    Neo4jError,
    ServiceUnavailable,
    SessionExpired,
)

from scenemem.cypher.results import Rows, StatementError
from scenemem.cypher.retry import RetryableError
from scenemem.cypher.server import Neo4jServer, ServerAddress
from scenemem.cypher.value_conversion import convert_records
from scenemem.cypher.watchdog import Watchdog, WatchedQuery
from scenemem.errors import SceneMemError

PRIVATE_CONNECT_TIMEOUT_S = 60.0  # the private server is then restarted, so this must outlast a garbage collection
RESUME_AFTER_S = 1.0  # a private server that has not completed a handshake by then may be suspended
FETCH_ALL_ROWS = -1  # the driver's `fetch_size` for an unpaged result

logging.getLogger("neo4j").addHandler(logging.NullHandler())  # the driver also raises every error that it logs
_liveness_watchdog = Watchdog()


@dataclass(frozen=True, slots=True)
class ExternalConnectionConfig:
    connect_timeout_s: float = 10.0  # includes the Bolt handshake
    # A statement may take any time. While it runs, a new handshake at this interval shows that the server is alive.
    probe_interval_s: float = 2.0


def open_driver(address: ServerAddress, timeout_s: float = PRIVATE_CONNECT_TIMEOUT_S) -> neo4j.Driver:
    return neo4j.GraphDatabase.driver(
        address.uri,
        auth=(address.user, address.password),
        connection_timeout=timeout_s,
        connection_acquisition_timeout=timeout_s,
        max_connection_pool_size=-1,  # unlimited, so that only an unresponsive server causes a timeout
        notifications_min_severity="OFF",
        telemetry_disabled=True,
    )


def _fetch_rows(result: neo4j.Result) -> Rows:
    return convert_records(result.keys(), result)


class Neo4jConnection:
    """A driver with a pool of sessions. Once `is_open` is false, it must be replaced."""

    def __init__(self, server: Neo4jServer, config: ExternalConnectionConfig = ExternalConnectionConfig()) -> None:
        self._server, self._config = server, config
        self._is_unresponsive = False
        self.address = server.ensure_running()
        self.pid = os.getpid()
        self.is_open = True
        self._session_pools: dict[tuple[bool, int], list[neo4j.Session]] = {}  # by (writes, fetch_size)
        # Bookmarks give read-your-writes consistency on a cluster. A single server does not need them.
        self._bookmarks = None if server.is_private else neo4j.GraphDatabase.bookmark_manager()
        try:
            self._driver = open_driver(
                self.address, PRIVATE_CONNECT_TIMEOUT_S if server.is_private else config.connect_timeout_s
            )
        except (ConfigurationError, ValueError) as error:
            raise SceneMemError(f"SCENEMEM_NEO4J_URI must have the form neo4j://host:7687: {error}") from error
        if server.is_private:
            self._verify_private_server()
        else:
            self._verify_external_server()

    def run(self, text: str, params: dict[str, Any], *, writes: bool) -> Rows:
        with self.borrow_session(writes=writes) as session:
            return _fetch_rows(session.run(text, params))

    def find_unknown_names(self, text: str, params: dict[str, Any]) -> list[str]:
        """Return Neo4j's warnings for the query's labels, relationship types and properties that the graph lacks."""
        try:
            with (
                self._monitor_liveness(),
                self._driver.session(
                    database=self.address.database,
                    default_access_mode=neo4j.READ_ACCESS,
                    notifications_min_severity="WARNING",
                ) as session,
            ):
                statuses = session.run(f"EXPLAIN\n{text}", params).consume().gql_status_objects
        except (Neo4jError, DriverError) as error:
            raise self._translate_error(error) from error
        return [status.status_description for status in statuses if status.raw_classification == "UNRECOGNIZED"]

    @contextmanager
    def transaction(self) -> Iterator[Callable[[str, dict[str, Any]], Rows]]:
        with self.borrow_session(writes=True) as session, session.begin_transaction() as transaction:
            yield lambda text, params: _fetch_rows(transaction.run(text, params))

    @contextmanager
    def borrow_session(self, *, writes: bool, fetch_size: int = FETCH_ALL_ROWS) -> Iterator[neo4j.Session]:
        """Yield a pooled session. Creating one costs a large fraction of a round trip."""
        pool = self._session_pools.setdefault((writes, fetch_size), [])
        session = None
        try:
            try:
                session = pool.pop()
            except IndexError:
                session = self._driver.session(
                    database=self.address.database,
                    default_access_mode=neo4j.WRITE_ACCESS if writes else neo4j.READ_ACCESS,
                    bookmark_manager=self._bookmarks,
                    fetch_size=fetch_size,
                )
            if self._server.is_private:  # its supervisor resumes it
                yield session
            else:
                with self._monitor_liveness():
                    yield session
        except BaseException as error:
            if session and isinstance(error, Exception):
                with suppress(Exception):  # report the original error
                    session.close()
            else:
                self.close()  # an interrupt may have left a partial message on the socket
            if isinstance(error, Neo4jError | DriverError):
                raise self._translate_error(error) from error
            raise
        pool.append(session)

    def close(self) -> None:
        if self.is_open and self.pid == os.getpid():
            self.is_open = False
            for session in [session for pool in list(self._session_pools.values()) for session in pool]:
                session.close()
            self._driver.close()

    @contextmanager
    def _monitor_liveness(self) -> Iterator[None]:
        """Close the connection, which interrupts the block, if the server stops answering."""
        is_running = True

        def probe_server() -> None:
            while is_running and self.is_open:
                try:
                    with suppress(Neo4jError), open_driver(self.address, self._config.connect_timeout_s) as driver:
                        driver.verify_connectivity()
                except DriverError:
                    if is_running:
                        self._is_unresponsive = True
                        self.close()
                time.sleep(self._config.probe_interval_s)

        watched = WatchedQuery(time.monotonic(), self._config.probe_interval_s, probe_server)
        _liveness_watchdog.add(watched)
        try:
            yield
        finally:
            is_running = False
            _liveness_watchdog.remove(watched)

    def _verify_private_server(self) -> None:
        started_at, resume_timer = time.monotonic(), threading.Timer(RESUME_AFTER_S, self._server.resume)
        resume_timer.start()
        try:
            self._driver.verify_connectivity()
        except (Neo4jError, DriverError) as error:
            if time.monotonic() - started_at >= PRIVATE_CONNECT_TIMEOUT_S:  # a timeout has no error type of its own
                self._server.restart()
            translated = self._translate_error(error)
            self.close()
            raise translated from error
        finally:
            resume_timer.cancel()

    def _verify_external_server(self) -> None:
        try:
            self._driver.verify_connectivity()
        except (Neo4jError, DriverError, ValueError) as error:
            self.close()
            setting = "SCENEMEM_NEO4J_USER and _PASSWORD" if isinstance(error, AuthError) else "SCENEMEM_NEO4J_URI"
            raise SceneMemError(f"Cannot connect to Neo4j at {self.address.uri}: check {setting}. {error}") from error

    def _translate_error(self, error: Neo4jError | DriverError) -> SceneMemError:
        if self._is_unresponsive:
            return SceneMemError(
                f"Neo4j at {self.address.uri} has not answered for {self._config.connect_timeout_s:g} s"
            )
        if isinstance(error, DatabaseUnavailable) and self._server.is_private and self.is_open:
            self._server.restart()  # Neo4j stops its database after a storage error, and never reopens it
        if isinstance(error, ServiceUnavailable | SessionExpired | DatabaseUnavailable) or not self.is_open:
            self.close()
            return RetryableError(f"Lost the connection to Neo4j at {self.address.uri}: {error}")
        if isinstance(error, DriverError):
            return SceneMemError(f"Neo4j's driver failed: {error}")
        code = error.code or ""
        if error.is_retryable() and "Memory" not in code:  # a retry would need the same amount of memory
            return RetryableError(f"Neo4j: {error.message}")
        return StatementError(f"Neo4j: {error.message}", code)
