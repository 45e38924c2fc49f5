"""Evaluates a scene's changes and rules for display. It is independent of delivery, so a failing webhook hides none."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from scenemem.errors import SceneMemError
from scenemem.query.alerts.duration_rule import DurationRuleEvaluator
from scenemem.query.alerts.feed import ChangeFeed
from scenemem.query.alerts.filters import ObjectFilter
from scenemem.query.alerts.notifications import build_change
from scenemem.query.alerts.rules import AlertRule, Dwell, RuleRepository, StoredRule


@dataclass(frozen=True, slots=True)
class Notification:
    key: str  # the same whenever it is returned
    kind: str  # of the change, or the state that a duration rule is on
    id: str  # of the object
    summary: str
    rules: list[str] = field(default_factory=list)  # the names of those that alert on it


@dataclass(frozen=True, slots=True)
class Notifications:
    offset: int  # the next call's `after`
    changes: list[Notification]  # oldest first
    ongoing: list[Notification]  # the alerts of duration rules whose condition still holds


class _DurationRuleMonitor:
    """Evaluates one rule, and stands in for the evaluator's repository so that the progress stays in memory."""

    def __init__(self, stored: StoredRule, repository: RuleRepository, feed: ChangeFeed, filter: ObjectFilter) -> None:
        self._cursor, dwells = repository.read_progress(stored.id)
        self._dwells = {key: Dwell(dwell.since_ms, is_delivered=False) for key, dwell in dwells.items()}
        self._rule, self._evaluator = stored.rule, DurationRuleEvaluator(stored, self, feed, filter)
        self._notifications: dict[str, Notification] = {}  # by object id

    def read_progress(self, rule_id: int) -> tuple[int, dict[str, Dwell]]:
        return self._cursor, dict(self._dwells)

    def save_progress(self, stored: StoredRule, cursor: int, dwells: Mapping[str, Dwell | None]) -> None:
        self._cursor = cursor
        self._dwells = {key: dwell for key, dwell in {**self._dwells, **dwells}.items() if dwell}

    def list_ongoing(self) -> list[Notification]:
        for alert in self._evaluator.generate_alerts():
            key, kind, object_id = f"{self._rule.name} {alert.key}", alert.fields["kind"], alert.fields["id"]
            self._notifications[object_id] = Notification(key, kind, object_id, alert.summary, [self._rule.name])
        due_ids = {key for key, dwell in self._dwells.items() if dwell.is_delivered}
        self._notifications = {key: item for key, item in self._notifications.items() if key in due_ids}
        return list(self._notifications.values())


class AlertMonitor:
    """Thread-safe. It skips a rule that cannot be evaluated, as when its zone is gone: delivery reports that."""

    def __init__(
        self, feed: ChangeFeed, repository: RuleRepository, create_filter: Callable[[AlertRule], ObjectFilter]
    ) -> None:
        self._feed, self._repository, self._create_filter = feed, repository, create_filter
        self._duration_monitors: dict[int, _DurationRuleMonitor] = {}  # by rule id
        self._lock = threading.Lock()

    def read_notifications(self, after: int | None) -> Notifications:
        """Return the next page of changes after the feed offset `after`, by default none, and the ongoing alerts."""
        feed = self._feed
        after = feed.read_current_offset() if after is None else after
        feed.update_journal()
        page = feed.journal.read_entries(after, feed.config.page_size)
        changes = {
            offset: Notification(
                str(offset), entry.kind, entry.id, build_change(feed.store, feed.scene, offset, entry).describe()
            )
            for offset, entry in page
        }
        rules = [stored for stored in self._repository.list_rules() if stored.rule.scene == feed.scene]
        for rule in (stored.rule for stored in rules if stored.rule.for_s is None):
            with suppress(SceneMemError):
                entries = [(offset, entry) for offset, entry in page if entry.kind in rule.on]
                for offset, _ in self._create_filter(rule).select_entries(entries):
                    changes[offset].rules.append(rule.name)
        ongoing = self._list_ongoing([stored for stored in rules if stored.rule.for_s is not None])
        return Notifications(max(changes, default=after), list(changes.values()), ongoing)

    def _list_ongoing(self, rules: list[StoredRule]) -> list[Notification]:
        with self._lock:
            previous, self._duration_monitors, notifications = self._duration_monitors, {}, []
            for stored in rules:
                with suppress(SceneMemError):
                    self._duration_monitors[stored.id] = monitor = previous.get(stored.id) or _DurationRuleMonitor(
                        stored, self._repository, self._feed, self._create_filter(stored.rule)
                    )
                    notifications += monitor.list_ongoing()
            return notifications
