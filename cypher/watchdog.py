"""Aborts queries that Neo4j's timeout cannot interrupt, such as one long expression, or that exhaust client memory."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

AbortReason = Literal["timeout", "memory", "cancelled"]


@dataclass(frozen=True, slots=True)
class WatchdogConfig:
    poll_interval_s: float = 0.1
    max_idle_polls: int = 100  # the thread exits after this many polls with no query to watch
    max_rss_growth_bytes: int = 2**30  # of this process, while a query runs


@dataclass(slots=True, eq=False)
class WatchedQuery:
    started_at: float  # time.monotonic()
    timeout_s: float
    abort: Callable[[], None]
    cancel_event: threading.Event | None = None
    initial_rss_bytes: int | None = None
    abort_reason: AbortReason | None = None  # set once the query has been aborted


class Watchdog:
    """Polls all running queries from one thread, so the per-query overhead is negligible."""

    def __init__(self, config: WatchdogConfig = WatchdogConfig()) -> None:
        self._config = config
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._queries: set[WatchedQuery] = set()
        self._lock = threading.Lock()
        self._idle_polls = self._config.max_idle_polls  # at the maximum, no thread is running

    def add(self, query: WatchedQuery) -> None:
        with self._lock:
            self._queries.add(query)
            if self._idle_polls >= self._config.max_idle_polls:
                threading.Thread(target=self._poll_queries, name="scenemem-watchdog", daemon=True).start()
            self._idle_polls = 0

    def remove(self, query: WatchedQuery) -> None:
        with self._lock:
            self._queries.discard(query)

    def _poll_queries(self) -> None:
        while True:
            time.sleep(self._config.poll_interval_s)
            with self._lock:
                self._idle_polls = 0 if self._queries else self._idle_polls + 1
                if self._idle_polls >= self._config.max_idle_polls:
                    return
                running_queries = [query for query in self._queries if not query.abort_reason]
            for query in running_queries:
                query.abort_reason = self._check_limits(query)
                if query.abort_reason:  # in a new thread: `abort` may block or raise, and polling must continue
                    threading.Thread(target=query.abort, daemon=True).start()

    def _check_limits(self, query: WatchedQuery) -> AbortReason | None:
        if query.cancel_event and query.cancel_event.is_set():
            return "cancelled"
        elapsed_s = time.monotonic() - query.started_at
        if elapsed_s > query.timeout_s:
            return "timeout"
        if elapsed_s < self._config.poll_interval_s:
            return None
        import psutil

        rss_bytes = psutil.Process().memory_info().rss
        query.initial_rss_bytes = query.initial_rss_bytes or rss_bytes
        return "memory" if rss_bytes - query.initial_rss_bytes > self._config.max_rss_growth_bytes else None
