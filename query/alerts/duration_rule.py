"""Evaluates a rule that alerts once an object has been present, or missing, for a duration."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Protocol

from scenemem.query.alerts.feed import ChangeFeed
from scenemem.query.alerts.filters import ObjectFilter
from scenemem.query.alerts.notifications import Alert, read_optional_image, to_json_value
from scenemem.query.alerts.rules import Dwell, StoredRule
from scenemem.query.zones import Zone

State = Mapping[str, Any]  # from `alerts/object_states`


class ProgressRepository(Protocol):
    """The part of `RuleRepository` that an evaluator uses."""

    def read_progress(self, rule_id: int) -> tuple[int, dict[str, Dwell]]: ...

    def save_progress(self, stored: StoredRule, cursor: int, dwells: Mapping[str, Dwell | None]) -> None: ...


class DurationRuleEvaluator:
    """Reads only the objects that changed since its last pass, and those whose dwell is due."""

    def __init__(
        self, stored: StoredRule, repository: ProgressRepository, feed: ChangeFeed, object_filter: ObjectFilter
    ) -> None:
        self._stored, self._repository, self._feed, self._filter = stored, repository, feed, object_filter
        self._duration_ms = 1000 * (stored.rule.for_s or 0)
        self._version: str | None = None  # of the graph, at the last complete pass
        self._region: tuple[list[str] | None, Zone | None] = None, None  # room ids and zone, at that pass
        self._scene_time_ms = 0  # at that pass
        self._next_due_ms = math.inf
        self._delivered_keys: set[tuple[str, int]] = set()  # in a pass that has not completed

    def generate_alerts(self) -> Iterator[Alert]:
        """Yield the pending alerts. One counts as delivered when the generator is resumed after it."""
        store, scene = self._feed.store, self._feed.scene
        if self._version == store.get_version(scene) and self._get_current_time_ms() < self._next_due_ms:
            return
        cursor, dwells = self._repository.read_progress(self._stored.id)
        region = self._filter.resolve_room_ids(), self._filter.resolve_zone()
        changed = store.read_changes("follow/changed_objects", scene, self._version if region == self._region else None)
        object_ids = {*changed.columns["ids"], *changed.removed.get("objects", ())}
        if changed.is_full:
            object_ids.update(store.read("alerts/object_ids", scene=scene, only_changed=False)[0]["ids"])
        object_ids.update(key for key, dwell in dwells.items() if changed.is_full or not dwell.is_delivered)
        scene_time_ms, objects = self._read_objects(object_ids, max(cursor, self._scene_time_ms), *region)
        now_ms = self._get_current_time_ms(scene_time_ms)

        updates: dict[str, Dwell | None] = dict.fromkeys(dwells.keys() & object_ids - objects.keys())
        ended_dwells = {dwells[key].since_ms: dwells[key] for key in updates}  # a merged object continues its dwell
        for object_id, row in objects.items():
            dwell = dwells.get(object_id) or ended_dwells.get(row["states"][-1]["since"])
            dwell, due = advance_dwell(dwell, row["states"], now_ms, self._duration_ms)
            for since_ms, state in due:
                if (key := (object_id, since_ms)) not in self._delivered_keys:
                    yield self._build_alert(row, state, since_ms)
                    self._delivered_keys.add(key)
            if due or dwell != dwells.get(object_id):
                updates[object_id] = dwell
        if updates:
            self._repository.save_progress(self._stored, scene_time_ms, updates)
        self._delivered_keys.clear()
        self._version, self._region, self._scene_time_ms = changed.version, region, scene_time_ms
        pending = [dwell for dwell in {**dwells, **updates}.values() if dwell and not dwell.is_delivered]
        self._next_due_ms = min((dwell.since_ms for dwell in pending), default=math.inf) + self._duration_ms

    def _get_current_time_ms(self, scene_time_ms: int | None = None) -> float:
        """Return the time of the latest event while a session is running, and otherwise the wall clock's."""
        scene_time_ms = self._scene_time_ms if scene_time_ms is None else scene_time_ms
        return scene_time_ms if self._feed.has_running_session() else max(scene_time_ms, 1000 * time.time())

    def _read_objects(
        self, object_ids: set[str], after_ms: int, room_ids: list[str] | None, zone: Zone | None
    ) -> tuple[int, dict[str, dict[str, Any]]]:
        """Return the scene time, and by id those of the objects that match the filter in a state after `after_ms`."""
        if object_ids and (selected_ids := self._filter.resolve_object_ids()) is not None:
            object_ids = object_ids & selected_ids
        [result] = self._feed.store.read(
            "alerts/object_states",
            scene=self._feed.scene,
            ids=sorted(object_ids),
            after=after_ms,
            status=self._stored.rule.on[0],
            rooms=room_ids,
            bounds=list(zone.to_shape().bounds) if zone else None,
        )
        for state in (state for row in result["objects"] for state in row["states"]):
            state["is_match"] = state["is_match"] and (zone is None or zone.contains_point(state["position"]))
        return result["scene_time"], {row["id"]: row for row in result["objects"]}

    def _build_alert(self, row: Mapping[str, Any], state: State, since_ms: int) -> Alert:
        rule, since = self._stored.rule, datetime.fromtimestamp(since_ms / 1000, UTC)
        fields = {
            "kind": rule.on[0],
            "id": row["id"],
            "label": row["label"],
            "time": since,
            "position": state["position"],
            "room": state["room"],
            "last_seen": datetime.fromtimestamp(row["last_seen"] / 1000, UTC),
            "scene": rule.scene,
            "before_image": None,
            "after_image": read_optional_image(self._feed.store, rule.scene, state["picture"]),
        }
        location = f"zone {rule.zone}" if rule.zone else f"the {state['room']}" if state["room"] else "the scene"
        summary = f"{row['label']} has been {'in' if rule.on[0] == 'present' else 'missing from'} {location}"
        return Alert(
            [row["id"], since_ms],
            f"{summary} since {since:%Y-%m-%d %H:%M} UTC",
            {name: to_json_value(value) for name, value in fields.items()},
        )


def advance_dwell(
    dwell: Dwell | None, states: Sequence[State], now_ms: float, duration_ms: float
) -> tuple[Dwell | None, list[tuple[int, State]]]:
    """Return an object's dwell after `states`, and the start and the state of each dwell that reached `duration_ms`."""
    due = []
    for state in states:
        if not state["is_match"]:
            dwell = None
            continue
        dwell = dwell or Dwell(state["since"], is_delivered=False)
        if not dwell.is_delivered and (state["until"] or now_ms) - dwell.since_ms >= duration_ms:
            due.append((dwell.since_ms, state))
            dwell = dwell._replace(is_delivered=True)
    return dwell, due
