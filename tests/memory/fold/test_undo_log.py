"""A rollback restores the fold's state exactly, and the cost of a session does not grow with the scene's age."""

import pickle
from collections import deque
from dataclasses import is_dataclass

import pytest

from scenemem.memory.fold import undo_log
from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.fold.scene_state import SceneState
from scenemem.memory.log import open_log
from scenemem.memory.projector.write_plan import plan_writes
from scenemem.memory.rows.state_history import ObjectHistory
from tests.support.events import make_detection, make_session_events, make_view_frames, make_waypoint_path
from tests.support.random_logs import generate_random_log


def snapshot_state(root):
    """Return the comparable fields of every entity reachable from `root`, without undo and dirty-flag bookkeeping."""
    fields_by_entity, pending = {}, [root]

    def serialise_value(value):
        if isinstance(value, dict):
            return {repr(serialise_value(key)): serialise_value(item) for key, item in value.items()}
        if isinstance(value, list | tuple | deque):
            return [serialise_value(item) for item in value]
        if isinstance(value, undo_log.Entity):
            pending.append(value)
            return id(value)
        if is_dataclass(value) and not hasattr(value, "__dict__"):  # a config
            return repr(value)
        if type(value).__module__.startswith("scenemem."):
            return serialise_fields(value)
        return pickle.dumps(value) if not isinstance(value, str | int | float) else value

    def serialise_fields(instance):
        state = instance.__getstate__()
        state = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}
        fields = {name: value for name, value in state.items() if not isinstance(value, undo_log.UndoLog)}
        return {
            name: serialise_value(value)
            for name, value in fields.items()
            if name != "savepoint_offset" and "dirty" not in name
        }

    while pending:
        if id(entity := pending.pop()) not in fields_by_entity:
            fields_by_entity[id(entity)] = serialise_fields(entity)
    return fields_by_entity


@pytest.mark.parametrize("seed", range(28, 40))  # these include every event type
def test_rollback_restores_state_and_rows(tmp_path, seed):
    events, log = generate_random_log(seed), open_log(tmp_path)
    log.append(events)
    reference = FoldRunner(log, "scene")
    reference.fold_to_offset(len(events))
    runner = FoldRunner(log, "scene")
    runner.progress.amendments, runner.progress.amendment_horizon = reference.progress.amendments, log.get_head("scene")
    savepoint_offsets = sorted(
        offset - 1 for name, offset in reference.scene.first_offsets.items() if name[0] != "@" and offset > 1
    )
    expected = {}
    for savepoint_offset in savepoint_offsets:
        runner.fold_to_offset(savepoint_offset)
        expected[savepoint_offset] = (
            snapshot_state(runner.scene),
            {name: dict(rows) for name, rows in runner.tables.to_dict().items()},
        )
    runner.fold_to_offset(len(events))
    for savepoint_offset in savepoint_offsets[::-2]:
        runner.progress.row_builder.roll_back_to(savepoint_offset)
        runner.progress.row_builder.update_rows()
        assert (snapshot_state(runner.scene), runner.tables.to_dict()) == expected[savepoint_offset]


def make_daily_session(day):
    mug = make_detection("mug", (2, day % 3, 1))
    return make_session_events(
        "scene",
        f"day {day}",
        make_waypoint_path([(0, 0, 0), (3, 0, 0)]) + make_view_frames(mug, make_detection("sofa", (0, 2, 0))),
        day,
    )


@pytest.fixture
def aged_scene(tmp_path):
    log = open_log(tmp_path)
    runner = FoldRunner(log, "scene")
    log.append([event for day in range(40) for event in make_daily_session(day)])
    runner.fold_to_offset(log.get_head("scene").offset)

    def append_and_fold(events):
        log.append(events)
        return runner.fold_to_offset(log.get_head("scene").offset)

    return log, runner, append_and_fold


def record_calls(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or method(*args))
    return calls


def test_new_session_aggregates_and_writes_only_new_data(aged_scene, monkeypatch):
    add_track_calls = record_calls(monkeypatch, ObjectHistory, "add_track")
    [changes] = [
        rows
        for name, rows, _ in plan_writes(aged_scene[2](make_daily_session(40))).statements
        if name == "update_objects"
    ]
    assert len(add_track_calls) <= 4
    assert [len(row["seen_in"]) for row in changes] == [1, 1]
    assert max(len(row["states"]) for row in changes) <= 3


@pytest.mark.parametrize(("day", "first_refolded_day"), [(39, 39), (33, 33), (20, 0)])
def test_amendment_refolds_from_its_session_if_savepoint_is_retained(aged_scene, monkeypatch, day, first_refolded_day):
    log, runner, append_and_fold = aged_scene
    apply_calls = record_calls(monkeypatch, SceneState, "apply_event")
    append_and_fold(
        make_session_events("scene", "@corrections", [{"type": "session_retracted", "target": f"day {day}"}], 50)
    )
    assert apply_calls[0][2].session == f"day {first_refolded_day}"
    fresh_runner = FoldRunner(log, "scene")
    fresh_runner.fold_to_offset(log.get_head("scene").offset)
    assert runner.tables == fresh_runner.tables
