"""Runs untrusted Cypher, from a user or an LLM, read-only and within time, row and memory limits.

Three checks enforce read-only access, since none is sufficient alone: token screening (query_screening.py),
inspection of Neo4j's query plan, and READ access mode.
"""

import itertools
import re
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from scenemem.cypher.client import GraphClient, load_statement
from scenemem.cypher.query_screening import RefusedError, make_write_refusal, screen_query
from scenemem.cypher.results import Rows, StatementError
from scenemem.cypher.watchdog import Watchdog, WatchedQuery
from scenemem.errors import SceneMemError

if TYPE_CHECKING:
    from scenemem.cypher.connection import Neo4jConnection

__all__ = ["MAX_ROWS", "TIMEOUT_S", "GuardedQuery", "LimitError", "QueryCancelledError", "RefusedError"]

MAX_ROWS = 250_000  # the default for `max_rows`
TIMEOUT_S = 30.0  # the default for `timeout_s`
MAX_TIMEOUT_S = 86_400.0
TIMEOUT_GRACE_S = 2.0  # lets Neo4j's own timeout act before the watchdog
ABORT_ON_INTERRUPT_AFTER_S = 2.0  # an interrupted query that has run this long may never finish
TERMINATE_ATTEMPTS = 8  # after a cancellation. It is repeated, since the transaction may not have begun
TERMINATE_INTERVAL_S = 0.25
TERMINATE_TIMEOUT_S = 10.0  # of all attempts together, on an overloaded server
MIN_RUNTIME_FOR_CRASH_S = 0.2  # a connection that fails sooner was already lost before the query
FETCH_SIZE = 5_000  # rows per round trip
MAX_APPROVED_QUERIES = 1_000
_FORBIDDEN_OPERATORS = ("LoadCSV", "Show", "Terminate")
_ERROR_POSITION = re.compile(r"\(line (\d+), column (\d+) \(offset: \d+\)\)")

_approved_queries: dict[str, str] = {}  # original query -> screened text, for queries that passed the plan check
_shared_watchdog = Watchdog()


class LimitError(SceneMemError):
    """The query exceeded its time, memory or row limit. No partial result is returned."""


class QueryCancelledError(SceneMemError):
    def __init__(self, message: str = "The query was cancelled.") -> None:
        super().__init__(message)


class GuardedQuery:
    """One untrusted query. `timeout_s` bounds the total time of all `execute` attempts."""

    def __init__(
        self,
        graph: GraphClient,
        query: str,
        parameters: Mapping[str, Any] | None,
        max_rows: int,
        timeout_s: float,
        watchdog: Watchdog = _shared_watchdog,
        cancel_event: threading.Event | None = None,
    ) -> None:
        if max_rows < 1 or not 0 < timeout_s <= MAX_TIMEOUT_S:
            raise SceneMemError(
                f"max_rows must be at least 1, and timeout_s above 0 and at most {MAX_TIMEOUT_S:.0f}:"
                f" got max_rows={max_rows}, timeout_s={timeout_s}"
            )
        if not isinstance(parameters, Mapping | None):
            raise SceneMemError(f"parameters must map names to values, got a {type(parameters).__name__}")
        self.graph, self.server, self.query, self.parameters = graph, graph.server, query, dict(parameters or {})
        self.max_rows, self.timeout_s = max_rows, timeout_s
        self._watchdog, self._cancel_event = watchdog, cancel_event
        self._metadata = {"queryId": uuid.uuid4().hex} if cancel_event else None  # identifies the transaction
        approved_text = _approved_queries.get(query)
        self.is_approved = approved_text is not None
        self.text, self.is_explain = (approved_text, False) if approved_text else screen_query(query)
        self.elapsed_s = 0.0
        self.server_crash_count = 0

    def execute(self) -> Rows:
        """Make one attempt. The caller may call this again after a RetryableError."""
        self._raise_if_cancelled()
        connection, remaining_s = self.graph.get_connection(), self.timeout_s - self.elapsed_s
        if remaining_s <= 0:
            raise self._make_timeout_error()
        has_ended = threading.Event()

        def stop_query() -> None:
            if not (watched.abort_reason == "cancelled" and self._terminate_transaction(connection, has_ended)):
                self._abort(connection)

        watched = WatchedQuery(time.monotonic(), remaining_s + TIMEOUT_GRACE_S, stop_query, self._cancel_event)
        self._watchdog.add(watched)
        try:
            return self._check_and_run(connection, remaining_s)
        except KeyboardInterrupt:
            if time.monotonic() - watched.started_at > ABORT_ON_INTERRUPT_AFTER_S:
                self._abort(connection)
            raise
        except Exception as error:
            self._raise_if_cancelled()
            if translated := self._translate_error(error, watched, connection):
                raise translated from error
            raise
        finally:
            has_ended.set()
            self._watchdog.remove(watched)
            self.elapsed_s += time.monotonic() - watched.started_at

    def _check_and_run(self, connection: "Neo4jConnection", remaining_s: float) -> Rows:
        from neo4j import Query

        from scenemem.cypher.value_conversion import convert_parameter, convert_records

        parameters = convert_parameter(self.parameters)
        with connection.borrow_session(writes=False, fetch_size=FETCH_SIZE) as session:
            if not self.is_approved:
                summary = session.run(Query(f"EXPLAIN\n{self.text}", self._metadata, remaining_s), parameters).consume()
                plan = summary.plan or {}
                if summary.query_type != "r":
                    raise make_write_refusal()
                if any(operator.startswith(_FORBIDDEN_OPERATORS) for operator in _iter_plan_operators(plan)):
                    raise RefusedError("Cypher can only read the graph here")
                if self.is_explain:
                    return [{"plan": line} for line in plan["args"]["string-representation"].splitlines() if line]
                if len(_approved_queries) >= MAX_APPROVED_QUERIES:
                    _approved_queries.clear()
                _approved_queries[self.query] = self.text
            result = session.run(Query(self.text, self._metadata, remaining_s), parameters)
            rows = convert_records(result.keys(), itertools.islice(result, self.max_rows + 1))
            if len(rows) > self.max_rows:
                raise LimitError(
                    f"The query returns more than {self.max_rows:,} rows. Aggregate, or page with SKIP and LIMIT."
                )
            return rows

    def _raise_if_cancelled(self) -> None:
        if self._cancel_event and self._cancel_event.is_set():
            raise QueryCancelledError

    def _terminate_transaction(self, connection: "Neo4jConnection", has_ended: threading.Event) -> bool:
        """Ask Neo4j to end the query, and return whether it did. It cannot interrupt one long expression."""

        def send_requests() -> None:
            for _ in range(TERMINATE_ATTEMPTS):
                with suppress(SceneMemError):
                    connection.run(load_statement("query/terminate"), {"metadata": self._metadata}, writes=False)
                if has_ended.wait(TERMINATE_INTERVAL_S):
                    return

        (sender := threading.Thread(target=send_requests, daemon=True)).start()
        sender.join(TERMINATE_TIMEOUT_S)
        return has_ended.is_set()

    def _abort(self, connection: "Neo4jConnection") -> None:
        if self.server.is_private:
            self.server.restart()
        connection.close()

    def _translate_error(
        self, error: Exception, watched: WatchedQuery, connection: "Neo4jConnection"
    ) -> SceneMemError | None:
        """Return a more specific error for the user, or None to let `error` propagate."""
        code = error.code if isinstance(error, StatementError) else ""
        if watched.abort_reason == "timeout" or "TimedOut" in code:
            return self._make_timeout_error()
        if (
            self.server.is_private
            and not connection.is_open
            and time.monotonic() - watched.started_at > MIN_RUNTIME_FOR_CRASH_S
        ):
            self.server_crash_count += 1  # one crash may be unrelated; two mean that this query exhausts the heap
        if watched.abort_reason == "memory" or "Memory" in code or self.server_crash_count > 1:
            return LimitError("The query needs too much memory. Collect, sort or return less.")
        if code.endswith("SyntaxError"):  # Neo4j's line number includes the prepended EXPLAIN line
            message = _ERROR_POSITION.sub(lambda match: f"(line {int(match[1]) - 1}, column {match[2]})", str(error))
            return StatementError(message, code)
        if isinstance(error, TypeError | ValueError | OverflowError):
            return SceneMemError(f"A value cannot be converted between Python and Neo4j: {error}")
        return None

    def _make_timeout_error(self) -> LimitError:
        return LimitError(
            f"The query was stopped after {self.timeout_s:g} s. Name the scene and labels that it needs, bound its"
            " paths, and avoid matching unrelated patterns against each other."
        )


def _iter_plan_operators(plan: dict[str, Any]) -> Iterator[str]:
    stack = [plan]
    while stack:
        node = stack.pop()
        stack += node.get("children", [])
        yield node.get("operatorType", "")
