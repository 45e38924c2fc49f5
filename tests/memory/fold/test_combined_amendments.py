"""Corrections, retractions, purges, new odometry frames and clock faults, combined in one log."""

import math
import random

import pytest

from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.log import open_log
from scenemem.memory.purge import erase_session
from tests.support.events import DAY_S, MONDAY_UNIX_S, make_session_events
from tests.support.random_logs import CLOCK_FAULTS, generate_random_log
from tests.support.room_visits import make_random_room, make_room_visit
from tests.support.session_removal import purge_session, retract_session


@pytest.mark.parametrize("seed", range(15, 27))  # these include every event type and clock fault
def test_batching_does_not_change_rows_and_ids_stay_unique(tmp_path, seed):
    rng, log = random.Random(seed), open_log(tmp_path)
    clocks = {f"s{index}": rng.choice(list(CLOCK_FAULTS.values())) for index in range(4)}
    events = [
        {**event, "time": clocks.get(event["session"], max)(event["seq"], event["time"])}
        for event in generate_random_log(seed)
    ]
    misdated = make_session_events(
        "scene", "@clocks", [{"type": "session_misdated", "target": rng.choice(list(clocks))}], day=2
    )
    events.insert(rng.randrange(len(events)), *misdated)
    purge_index = rng.randint(len(events) // 2, len(events))
    log.append(events[:purge_index])
    if seed % 3:
        erase_session(log, "scene", rng.choice(["s0", "s0", "s1"]))
    log.append(events[purge_index:])

    batch_runner, incremental_runner, head_offset = (
        FoldRunner(log, "scene"),
        FoldRunner(log, "scene"),
        log.get_head("scene").offset,
    )
    batch_runner.fold_to_offset(head_offset)
    for offset in [*range(1, head_offset, 7), head_offset]:
        incremental_runner.fold_to_offset(offset)
    assert incremental_runner.tables == batch_runner.tables
    assert len({obj.id for obj in batch_runner.scene.objects.object_by_track.values()}) == len(
        set(batch_runner.scene.objects.object_by_track.values())
    )


@pytest.mark.parametrize("seed", range(10))
def test_corrections_persist_in_static_room(fold, seed):
    rng, objects = random.Random(seed), make_random_room(seed)
    initial_rows = {row.id: row for row in fold.append_events("d0", make_room_visit(objects)).objects}
    expected = {object_id: (row.label, ()) for object_id, row in initial_rows.items()}
    active_sessions = ["d0"]
    for day in range(1, 8):
        object_id, choice = rng.choice(sorted(expected)), rng.random()
        if choice < 0.5:
            fold.append_correction("note_added", object=object_id, text=f"note {day}")
            expected[object_id] = expected[object_id][0], (*expected[object_id][1], f"note {day}")
        elif choice < 0.8:
            fold.append_correction("object_renamed", object=object_id, label=f"name {day}")
            expected[object_id] = f"name {day}", expected[object_id][1]
        else:
            fold.append_correction("object_forgotten", object=object_id)
            del expected[object_id]

        yaw_deg, translation = rng.choice([(0, (0, 0, 0)), (rng.uniform(10, 80), (rng.uniform(-9, 9), 2, 0))])
        clock = rng.choice([max, *CLOCK_FAULTS.values()])
        events = enumerate(make_room_visit(objects, yaw_deg, translation))
        fold.append_events(
            f"d{day}", [{**event, "time": clock(index, MONDAY_UNIX_S + day * DAY_S + index)} for index, event in events]
        )
        active_sessions.append(f"d{day}")
        if rng.random() < 0.5:
            rng.choice([retract_session, purge_session])(fold, active_sessions.pop(rng.randrange(len(active_sessions))))

        assert {row.id: (row.label, row.notes) for row in fold.objects} == expected
        for row in fold.objects:
            assert (row.status, len(row.states)) == ("present", 1)
            assert math.dist(row.position, initial_rows[row.id].position) < 0.05
