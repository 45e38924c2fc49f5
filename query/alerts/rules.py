"""Alert rules, and their storage in the store's local database."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from scenemem.errors import SceneMemError
from scenemem.memory.close_matches import find_close_matches
from scenemem.memory.local_database import open_local_transaction
from scenemem.query.alerts.journal import ChangeKind
from scenemem.query.alerts.webhook import redact_webhook_url

MAX_RULE_NAME_LENGTH = 200
CHANGE_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)

Trigger = Literal["appeared", "moved", "missing", "present"]


@dataclass(frozen=True, slots=True)
class AlertRule:
    """Alerts on each change of the kinds `on` or, with `for_s`, once that state has lasted so many seconds."""

    name: str
    scene: str
    on: tuple[Trigger, ...]
    what: str | None
    room: str | None
    zone: str | None
    for_s: float | None
    images: bool

    def __post_init__(self) -> None:
        if not (self.name.strip() and len(self.name) <= MAX_RULE_NAME_LENGTH and self.name.isprintable()):
            raise SceneMemError(
                f"name must be 1 to {MAX_RULE_NAME_LENGTH} printable characters, got {self.name!r:.250}"
            )
        if self.for_s is None:
            if not self.on or not set(self.on) <= set(CHANGE_KINDS):
                raise SceneMemError(f"on must be among {', '.join(CHANGE_KINDS)}, or only present, got {self.on!r}")
        elif not (math.isfinite(self.for_s) and self.for_s >= 0):
            raise SceneMemError(f"for_s must be a duration of at least 0 seconds, got {self.for_s}")
        elif self.on not in (("present",), ("missing",)):
            raise SceneMemError(f"with a duration, on must be either present or missing, got {self.on!r}")
        if self.on == ("present",) and (self.what, self.room, self.zone) == (None, None, None):
            raise SceneMemError("a rule on present needs what, room or zone: it would alert on every object")


@dataclass(frozen=True, slots=True)
class RuleStatus:
    rule: AlertRule
    webhook: str  # only its scheme, host and port
    delivered: int  # the number of alerts that the webhook has acknowledged
    last_error: str | None  # None if the latest attempt succeeded


@dataclass(frozen=True, slots=True)
class StoredRule:
    id: int  # changes when the rule's condition does
    rule: AlertRule
    webhook: str = field(repr=False)


class Dwell(NamedTuple):
    """An uninterrupted period in which an object satisfies the condition of a rule with a duration."""

    since_ms: int
    is_delivered: bool


class RuleRepository:
    """A rule's cursor is a feed offset or, with a duration, the scene time in milliseconds that it has evaluated."""

    def __init__(self, store_path: Path) -> None:
        self._store_path = store_path

    def save_rule(self, rule: AlertRule, webhook: str, cursor: int) -> None:
        """Create or replace the rule with this name. If only its webhook changes, its pending alerts are kept."""
        definition = json.dumps(asdict(rule))
        with open_local_transaction(self._store_path, write=True) as connection:
            sql = "UPDATE rules SET webhook = ? WHERE name = ? AND definition = ?"
            if not connection.execute(sql, [webhook, rule.name, definition]).rowcount:
                connection.execute("DELETE FROM dwells WHERE rule = (SELECT id FROM rules WHERE name = ?)", [rule.name])
                sql = "INSERT OR REPLACE INTO rules (name, definition, webhook, cursor) VALUES (?, ?, ?, ?)"
                connection.execute(sql, [rule.name, definition, webhook, cursor])

    def delete_rule(self, name: str) -> None:
        rule_id = self.get_rule(name).id
        with open_local_transaction(self._store_path, write=True) as connection:
            connection.execute("DELETE FROM dwells WHERE rule = ?", [rule_id])
            connection.execute("DELETE FROM rules WHERE id = ?", [rule_id])

    def get_rule(self, name: str) -> StoredRule:
        rules = {stored.rule.name: stored for stored in self.list_rules()}
        if name not in rules:
            suggestions = ", ".join(map(repr, find_close_matches(name, rules)))
            raise SceneMemError(f"there is no rule {name!r}" + (f". Try {suggestions}" if suggestions else ""))
        return rules[name]

    def list_rules(self) -> list[StoredRule]:
        with open_local_transaction(self._store_path) as connection:
            rows = connection.execute("SELECT id, definition, webhook FROM rules ORDER BY name").fetchall()
        return [StoredRule(rule_id, _parse_rule(definition), webhook) for rule_id, definition, webhook in rows]

    def list_statuses(self) -> list[RuleStatus]:
        sql = "SELECT definition, webhook, delivered, last_error FROM rules ORDER BY name"
        with open_local_transaction(self._store_path) as connection:
            return [
                RuleStatus(_parse_rule(definition), redact_webhook_url(webhook), delivered, last_error)
                for definition, webhook, delivered, last_error in connection.execute(sql)
            ]

    def read_progress(self, rule_id: int) -> tuple[int, dict[str, Dwell]]:
        """Return the rule's cursor, and its dwells by object id."""
        with open_local_transaction(self._store_path) as connection:
            if not (row := connection.execute("SELECT cursor FROM rules WHERE id = ?", [rule_id]).fetchone()):
                raise SceneMemError("the rule has been removed or replaced")
            rows = connection.execute("SELECT object, since, is_delivered FROM dwells WHERE rule = ?", [rule_id])
            return row[0], {object_id: Dwell(since, bool(is_delivered)) for object_id, since, is_delivered in rows}

    def save_progress(self, stored: StoredRule, cursor: int, dwells: Mapping[str, Dwell | None]) -> None:
        """Store the cursor, and the `dwells` that changed. None deletes one."""
        with open_local_transaction(self._store_path, write=True) as connection:
            if connection.execute("UPDATE rules SET cursor = ? WHERE id = ?", [cursor, stored.id]).rowcount:
                connection.executemany(
                    "DELETE FROM dwells WHERE rule = ? AND object = ?", [(stored.id, key) for key in dwells]
                )
                connection.executemany(
                    "INSERT INTO dwells VALUES (?, ?, ?, ?, ?)",
                    [(stored.rule.scene, stored.id, key, *dwell) for key, dwell in dwells.items() if dwell],
                )

    def count_delivery(self, rule_id: int) -> None:
        with open_local_transaction(self._store_path, write=True) as connection:
            connection.execute("UPDATE rules SET delivered = delivered + 1 WHERE id = ?", [rule_id])

    def save_error(self, rule_id: int, message: str | None) -> None:
        with open_local_transaction(self._store_path, write=True) as connection:
            connection.execute("UPDATE rules SET last_error = ? WHERE id = ?", [message, rule_id])


def _parse_rule(definition: str) -> AlertRule:
    fields = json.loads(definition)
    return AlertRule(**fields | {"on": tuple(fields["on"])})
