"""Delivers the rules' alerts to their webhooks, in order and at least once. Each rule has its own thread."""

import hashlib
import json
import logging
import threading
from collections.abc import Callable, Iterator
from typing import Protocol

from scenemem.errors import SceneMemError
from scenemem.query.alerts.config import AlertConfig
from scenemem.query.alerts.notifications import Alert
from scenemem.query.alerts.rules import RuleRepository, StoredRule
from scenemem.query.alerts.webhook import post_json

_logger = logging.getLogger("scenemem")


class RuleEvaluator(Protocol):
    def generate_alerts(self) -> Iterator[Alert]:
        """Yield the pending alerts. One counts as delivered when the generator is resumed after it."""


def post_alert(stored: StoredRule, alert: Alert, timeout_s: float) -> None:
    rule = stored.rule
    alert_id = hashlib.sha256(json.dumps([rule.scene, rule.name, alert.key]).encode()).hexdigest()[:32]
    payload = {"alert_id": alert_id, "rule": rule.name, "summary": alert.summary, **alert.fields}
    if not rule.images:
        payload |= {"before_image": None, "after_image": None}
    post_json(stored.webhook, payload, alert_id, timeout_s)


class RuleWorker(threading.Thread):
    def __init__(
        self, stored: StoredRule, evaluator: RuleEvaluator, repository: RuleRepository, config: AlertConfig
    ) -> None:
        super().__init__(name=f"scenemem-rule-{stored.id}", daemon=True)
        self._stored, self._evaluator, self._repository, self._config = stored, evaluator, repository, config
        self._may_have_error = True
        self.stop_event = threading.Event()

    def run(self) -> None:
        config = self._config
        backoff_s = config.initial_backoff_s
        while not self.stop_event.is_set():
            try:
                has_succeeded = self.deliver_pending_alerts()
            except Exception:  # the thread must outlive any failure, or the rule would stop without a sign
                _logger.exception(f"Rule {self._stored.rule.name!r} failed")
                has_succeeded = False
            self.stop_event.wait(config.poll_interval_s if has_succeeded else backoff_s)
            backoff_s = config.initial_backoff_s if has_succeeded else min(2 * backoff_s, config.max_backoff_s)

    def deliver_pending_alerts(self) -> bool:
        """Post alerts until none is pending, and return True. At the first failure, store it and return False."""
        stored, repository = self._stored, self._repository
        try:
            for alert in self._evaluator.generate_alerts():
                if self.stop_event.is_set():
                    return True
                post_alert(stored, alert, self._config.webhook_timeout_s)
                repository.count_delivery(stored.id)
        except SceneMemError as error:
            _logger.warning(f"Rule {stored.rule.name!r} will be retried: {error}")
            self._may_have_error = True
            repository.save_error(stored.id, str(error))
            return False
        if self._may_have_error:
            repository.save_error(stored.id, None)
            self._may_have_error = False
        return True


def supervise_workers(
    repository: RuleRepository,
    create_worker: Callable[[StoredRule], RuleWorker],
    stop_event: threading.Event,
    config: AlertConfig,
) -> None:
    """Keep one worker running for each stored rule, until `stop_event` is set."""
    workers: dict[StoredRule, RuleWorker] = {}
    try:
        while True:
            rules = repository.list_rules()
            for stored in workers.keys() - rules:
                workers[stored].stop_event.set()
            workers = {stored: worker for stored, worker in workers.items() if worker.is_alive()}
            running_ids = {stored.id for stored in workers}  # a new webhook waits for the old one's request to end
            for stored in rules:
                if stored.id not in running_ids:
                    workers[stored] = create_worker(stored)
                    workers[stored].start()
            if stop_event.wait(config.rule_reload_interval_s):
                return
    finally:
        for worker in workers.values():
            worker.stop_event.set()
        for worker in workers.values():
            worker.join(config.webhook_timeout_s)
