"""Decides which sessions are still running. The log has no event for a session's end, so this is a timeout."""

import math
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from scenemem.query.alerts.config import AlertConfig


class SessionProgress(NamedTuple):
    started_ms: int
    ended_ms: int
    grown_at_s: float  # when `ended_ms` was last seen to change, on the monotonic clock
    max_gap_s: float  # between two such changes


class SessionActivity:
    def __init__(self, config: AlertConfig) -> None:
        self._config = config
        self._sessions: dict[str, SessionProgress] | None = None

    def update_sessions(self, rows: Iterable[Mapping[str, Any]], monotonic_s: float) -> None:
        """Record the rows of `alerts/recent_sessions`. Those of the first call count as having arrived long ago."""
        sessions = {}
        for row in rows:
            previous = (self._sessions or {}).get(row["name"])
            if previous and previous.ended_ms == row["ended"]:
                grown_at_s, max_gap_s = previous.grown_at_s, previous.max_gap_s
            elif previous and math.isfinite(previous.grown_at_s):
                grown_at_s, max_gap_s = monotonic_s, max(previous.max_gap_s, monotonic_s - previous.grown_at_s)
            else:
                grown_at_s, max_gap_s = -math.inf if self._sessions is None else monotonic_s, 0.0
            sessions[row["name"]] = SessionProgress(row["started"], row["ended"], grown_at_s, max_gap_s)
        self._sessions = sessions

    def list_running_sessions(self, monotonic_s: float) -> list[SessionProgress]:
        config, wall_clock_s = self._config, time.time()
        return [
            session
            for session in (self._sessions or {}).values()
            if abs(wall_clock_s - session.ended_ms / 1000) < config.max_idle_s
            or monotonic_s - session.grown_at_s
            < min(max(config.idle_gap_factor * session.max_gap_s, config.min_idle_s), config.max_idle_s)
        ]

    def is_revisable(self, time_ms: int, monotonic_s: float) -> bool:
        """Return whether a session that was running at `time_ms` may still explain a change of that time as a move."""
        return any(
            session.started_ms <= time_ms <= session.ended_ms < time_ms + 1000 * self._config.max_hold_s
            for session in self.list_running_sessions(monotonic_s)
        )
