"""Evaluates a rule that alerts on each change."""

from collections.abc import Iterator

from scenemem.query.alerts.feed import ChangeFeed
from scenemem.query.alerts.filters import ObjectFilter
from scenemem.query.alerts.follower import ChangeFollower
from scenemem.query.alerts.notifications import Alert
from scenemem.query.alerts.rules import CHANGE_KINDS, RuleRepository, StoredRule


class ChangeRuleEvaluator:
    def __init__(
        self, stored: StoredRule, repository: RuleRepository, feed: ChangeFeed, object_filter: ObjectFilter
    ) -> None:
        self._stored, self._repository, self._feed, self._filter = stored, repository, feed, object_filter
        self._follower: ChangeFollower | None = None  # of the last pass, if that completed

    def generate_alerts(self) -> Iterator[Alert]:
        """Yield the pending alerts. One counts as delivered when the generator is resumed after it."""
        follower, self._follower = self._follower or self._create_follower(), None
        cursor = follower.offset
        while changes := follower.poll_changes():
            for change in changes:
                yield Alert(change.offset, change.describe(), change.to_json())
                self._repository.save_progress(self._stored, cursor := change.offset, {})
        if follower.offset != cursor:
            self._repository.save_progress(self._stored, follower.offset, {})
        self._follower = follower

    def _create_follower(self) -> ChangeFollower:
        cursor, _ = self._repository.read_progress(self._stored.id)
        kinds = [kind for kind in CHANGE_KINDS if kind in self._stored.rule.on]
        return ChangeFollower(self._feed, self._filter, kinds=kinds, after=cursor)
