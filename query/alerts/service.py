"""The entry point of alerts: follows changes, manages rules, and runs their delivery."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from scenemem.errors import SceneMemError
from scenemem.memory.permissions import PRIVATE_FILE_MODE
from scenemem.memory.store import Store
from scenemem.query.alerts.change_rule import ChangeRuleEvaluator
from scenemem.query.alerts.config import AlertConfig
from scenemem.query.alerts.delivery import RuleWorker, post_alert, supervise_workers
from scenemem.query.alerts.duration_rule import DurationRuleEvaluator
from scenemem.query.alerts.feed import ChangeFeed
from scenemem.query.alerts.filters import ObjectFilter
from scenemem.query.alerts.follower import ChangeFollower
from scenemem.query.alerts.monitor import AlertMonitor
from scenemem.query.alerts.notifications import Alert
from scenemem.query.alerts.rules import CHANGE_KINDS, AlertRule, RuleRepository, RuleStatus, StoredRule, Trigger
from scenemem.query.alerts.webhook import validate_webhook_url
from scenemem.query.changes import resolve_since
from scenemem.query.time_parser import TimeSpec

if TYPE_CHECKING:
    from scenemem.query.lookup import Lookup

_logger = logging.getLogger("scenemem")


class AlertService:
    """Thread-safe. `get_lookup` is called only for a filter with a phrase."""

    def __init__(self, store: Store, get_lookup: "Callable[[], Lookup]", config: AlertConfig = AlertConfig()) -> None:
        self._store, self._get_lookup, self.config = store, get_lookup, config
        self._repository = RuleRepository(store.path)
        self._feeds: dict[str, ChangeFeed] = {}

    def follow_changes(
        self,
        *,
        scene: str | None = None,
        since: TimeSpec | None = None,
        room: str | None = None,
        zone: str | None = None,
        what: str | None = None,
        after: int | None = None,
        consumer: str | None = None,
        timeout_s: float | None = None,
    ) -> ChangeFollower:
        """See `SceneMemory.follow_changes`."""
        scene = self._store.resolve_scene(scene)
        object_filter = ObjectFilter(self._store, self._get_lookup, scene, what, room, zone)
        since_ms = resolve_since(self._store, scene, since)
        follower = ChangeFollower(
            self._get_feed(scene), object_filter, since_ms=since_ms, after=after, consumer=consumer, timeout_s=timeout_s
        )
        object_filter.validate()  # last: a phrase loads the text model, and changes that arrive meanwhile are new
        return follower

    def add_rule(
        self,
        name: str,
        webhook: str,
        *,
        scene: str | None = None,
        on: Trigger | Sequence[Trigger] = (),
        what: str | None = None,
        room: str | None = None,
        zone: str | None = None,
        for_s: float | None = None,
        images: bool = True,
    ) -> AlertRule:
        """Create or replace the rule `name`, which posts to the URL `webhook` while `deliver_alerts` runs.

        Args:
            on: Kinds of change, or the state "present". The default is every kind, or "present" with `for_s`.
            what: An object id, or a phrase.
            room: A room's category, name or id.
            zone: A zone's name.
            for_s: Alert once the object has been "present" or "missing" for this many seconds.
            images: Whether alerts include images.
        """
        triggers: tuple[Trigger, ...] = (on,) if isinstance(on, str) else tuple(dict.fromkeys(on))
        triggers = triggers or (CHANGE_KINDS if for_s is None else ("present",))
        for_s = 0.0 if for_s is None and triggers == ("present",) else None if for_s is None else float(for_s)
        webhook, scene = validate_webhook_url(webhook), self._store.resolve_scene(scene)
        rule = AlertRule(name, scene, triggers, what, room, zone, for_s, images)
        object_filter = self._create_filter(rule)
        object_filter.validate()
        if object_filter.resolve_object_ids() == set():
            _logger.warning(f"No object matches what={what!r} yet. Rule {name!r} applies to any that does later.")
        if for_s is None:
            cursor = self._get_feed(scene).read_current_offset()
        else:
            cursor = max(
                (row["ended"] for row in self._store.read("alerts/recent_sessions", scene=scene, limit=1)), default=0
            )
        self._repository.save_rule(rule, webhook, cursor)
        return rule

    def list_rules(self) -> list[RuleStatus]:
        """Return the rules of every scene, sorted by name, with their delivery status."""
        return self._repository.list_statuses()

    def remove_rule(self, name: str) -> None:
        self._repository.delete_rule(name)

    def send_test_alert(self, name: str) -> None:
        """Post an alert of the kind "test" to the rule's webhook, and raise unless it is acknowledged."""
        stored = self._repository.get_rule(name)
        alert = Alert(uuid.uuid4().hex, f"Test of rule {name}", {"kind": "test", "scene": stored.rule.scene})
        post_alert(stored, alert, self.config.webhook_timeout_s)

    def deliver_pending_alerts(self) -> None:
        """Post every rule's pending alerts, with one attempt each. Raise if any remains pending."""
        try:
            with self._create_delivery_lock().acquire(blocking=False):
                rules = self._repository.list_rules()
                failed = [
                    stored.rule.name for stored in rules if not self._create_worker(stored).deliver_pending_alerts()
                ]
        except Timeout:
            raise SceneMemError("Another process is already delivering this store's alerts") from None
        if failed:
            raise SceneMemError(f"Alerts remain pending for the rules {', '.join(map(repr, failed))}")

    def deliver_alerts(self, stop_event: threading.Event) -> None:
        """Post alerts as they arise, until `stop_event` is set. While another process does so, this is its standby."""
        lock = self._create_delivery_lock()
        while not stop_event.is_set():
            try:
                with lock.acquire(blocking=False):
                    supervise_workers(self._repository, self._create_worker, stop_event, self.config)
            except Timeout:
                stop_event.wait(self.config.rule_reload_interval_s)
            except (SceneMemError, OSError) as error:
                _logger.warning(f"Cannot read the alert rules: {error}")
                stop_event.wait(self.config.webhook_timeout_s)

    @contextmanager
    def deliver_in_background(self) -> Iterator[None]:
        """Run `deliver_alerts` on a thread until the block ends."""
        stop_event = threading.Event()
        thread = threading.Thread(target=self.deliver_alerts, args=[stop_event], name="scenemem-alerts", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()

    def create_monitor(self, scene: str) -> AlertMonitor:
        """Return a reader of the scene's alerts for display, which neither delivers nor consumes any."""
        return AlertMonitor(self._get_feed(scene), self._repository, self._create_filter)

    def _create_delivery_lock(self) -> FileLock:
        return FileLock(self._store.path / "alerts.lock", mode=PRIVATE_FILE_MODE)

    def _get_feed(self, scene: str) -> ChangeFeed:
        return self._feeds.setdefault(scene, ChangeFeed(self._store, scene, self.config))

    def _create_filter(self, rule: AlertRule) -> ObjectFilter:
        return ObjectFilter(self._store, self._get_lookup, rule.scene, rule.what, rule.room, rule.zone)

    def _create_worker(self, stored: StoredRule) -> RuleWorker:
        rule = stored.rule
        evaluator_type = ChangeRuleEvaluator if rule.for_s is None else DurationRuleEvaluator
        evaluator = evaluator_type(stored, self._repository, self._get_feed(rule.scene), self._create_filter(rule))
        return RuleWorker(stored, evaluator, self._repository, self.config)
