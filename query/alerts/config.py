"""The parameters of change confirmation and webhook delivery."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class AlertConfig:
    poll_interval_s: float = 0.1
    page_size: int = 100  # changes per read of the journal
    # A session whose last event is this close to the wall clock is running.
    max_idle_s: float = 60.0
    # So is a recording that is being ingested, until it is idle for a multiple of the longest gap between its batches.
    idle_gap_factor: float = 3.0
    min_idle_s: float = 1.0
    max_running_sessions: int = 64  # per scene
    max_hold_s: float = 1800.0  # of a running session's time, after which a possible move is confirmed as it stands
    rule_reload_interval_s: float = 0.5
    webhook_timeout_s: float = 10.0
    initial_backoff_s: float = 1.0  # doubles with each consecutive failure
    max_backoff_s: float = 300.0
