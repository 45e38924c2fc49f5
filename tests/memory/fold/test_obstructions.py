"""Obstruction rows, from objects and from depth, and the visit times of places and rooms."""

import math
import random

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.geometry.boxes import BoxExtent
from scenemem.memory.geometry.segments import compute_footprint_clearance
from scenemem.memory.projector.write_plan import plan_writes
from tests.support.corridors import CART, make_corridor_visit, make_depth_frames
from tests.support.events import (
    DAY_S,
    MONDAY_UNIX_S,
    make_detection,
    make_session_events,
    make_view_frames,
    make_waypoint_path,
)


@pytest.fixture
def corridor(fold):
    return fold.append_events("mon", [{"type": "settings", "align": False}, *make_corridor_visit()])


def list_blocking_labels(fold):
    return {row.label for row in fold.obstructions if row.clearance < 0.25 and row.height < 1.2}


def test_an_object_obstructs_until_it_is_missing(corridor):
    corridor.append_events("tue", make_corridor_visit(CART, last_x=4), day=1)
    assert list_blocking_labels(corridor) == {"cart"}
    corridor.append_events("wed", make_corridor_visit(last_x=4), day=2)
    assert corridor.obstructions == []
    corridor.append_correction("session_retracted", target="wed")
    assert list_blocking_labels(corridor) == {"cart"}


@pytest.mark.parametrize(
    "detection",
    [
        make_detection("rug", (6, 0, 0.1), size=(2, 2, 0.25)),
        make_detection("cable", (6, 0, 0.03), size=(2, 2, 0.06)),
        make_detection("lamp", (6, 0, 1.9), size=(0.5, 0.5, 0.6)),
        make_detection("SlidingDoor", (6, 0, 1), size=(0.1, 1, 2)),
        make_detection("door frame", (6, 0, 1), size=(0.2, 1.1, 2)),
        make_detection("cart", (6, 1, 0.5), size=(1, 1, 1)),
    ],
    ids=lambda detection: detection["label"],
)
def test_a_passable_object_does_not_block(corridor, detection):
    corridor.append_events("tue", make_corridor_visit(detection, last_x=4), day=1)
    assert len(corridor.objects) == 1
    assert list_blocking_labels(corridor) == set()


@pytest.mark.parametrize("step", [2, 4])
def test_a_traversal_overrides_a_loose_box(corridor, step):
    sofa = make_detection("sofa", (6, 0.8, 0.4), size=(2.5, 2.5, 0.8))
    corridor.append_events("tue", make_corridor_visit(sofa, last_x=4), day=1)
    assert list_blocking_labels(corridor) == {"sofa"}
    corridor.append_events("wed", make_corridor_visit(sofa, step=step), day=2)
    assert list_blocking_labels(corridor) == set()


def test_an_object_that_is_first_detected_after_the_robot_passed_does_not_block(fold):
    path = make_waypoint_path([(x, 0, 0) for x in (0, 4, 8)])
    fold.append_events("mon", path + [{"type": "frame", "position": (8, 0, 1), "detections": [CART]}] * 5)
    assert len(fold.objects) == 1
    assert fold.obstructions == []


def test_visits_to_both_sides_are_no_traversal(corridor):
    detour = make_waypoint_path([(4, 0, 0), (4, 5, 0), (8, 5, 0), (8, 0, 0)])
    corridor.append_events("tue", make_corridor_visit(CART, last_x=4) + detour, day=1)
    assert list_blocking_labels(corridor) == {"cart"}


def test_occupied_space_obstructs_until_it_is_observed_free(corridor):
    corridor.append_events("tue", make_depth_frames((-1, 1)), day=1)
    [row] = [row for row in corridor.obstructions if row.clearance == 0]
    assert (row.object, row.position[:2]) == (None, pytest.approx((5.2, 0), abs=0.05))
    corridor.append_events("wed", make_depth_frames(None), day=2)
    assert corridor.obstructions == []


@pytest.mark.parametrize(("y_range", "count"), [((-0.15, 1), 30), ((-1, 1), 8)], ids=["one side", "briefly"])
def test_weak_depth_evidence_does_not_obstruct(corridor, y_range, count):
    assert corridor.append_events("tue", make_depth_frames(y_range, count), day=1).obstructions == []


def test_obstructions_and_visits_do_not_depend_on_batching(corridor):
    corridor.append_events("tue", make_corridor_visit(CART, last_x=4) + make_depth_frames((-1, 1)), day=1)
    corridor.append_events("wed", make_corridor_visit(CART, last_x=6), day=2)
    runner = FoldRunner(corridor.log, "scene")
    for offset in range(1, corridor.log.get_head("scene").offset + 1):
        runner.fold_to_offset(offset)
    assert corridor.obstructions
    assert runner.tables == corridor.runner.tables


@pytest.mark.parametrize("seed", range(6))
def test_random_visits_and_retractions_equal_a_fresh_fold(fold, seed):
    rng, obstruction_count = random.Random(seed), 0
    fold.append_events("@settings", [{"type": "settings", "align": False}])
    for day in range(6):
        path = [(rng.uniform(0, 6), rng.uniform(0, 6), 0)]
        for _ in range(15):
            path.append((path[-1][0] + rng.uniform(-1.2, 1.2), path[-1][1] + rng.uniform(-1.2, 1.2), 0))
        cart = make_detection("cart", (rng.uniform(0, 6), rng.uniform(0, 6), 0.5), size=(2, 1, 1))
        for event in make_waypoint_path(path, room="hall") + make_view_frames(cart, camera_position=(3, 3, 1)):
            fold.append_events(f"day {day}", [event], day)
        if day % 3 == 2:
            fold.append_correction("session_retracted", target=f"day {rng.randint(1, day)}")
        fresh = FoldRunner(fold.log, "scene")
        fresh.fold_to_offset(fold.log.get_head("scene").offset)
        assert fresh.tables == fold.runner.tables
        obstruction_count += len(fold.obstructions)
    assert obstruction_count


def test_places_and_rooms_record_their_last_visit(corridor):
    corridor.append_events("tue", make_corridor_visit(last_x=4), day=1)

    def get_visit_days(rows):
        return [round((row.last_visited / 1000 - MONDAY_UNIX_S) / DAY_S) for row in rows]

    assert get_visit_days(sorted(corridor.places, key=lambda row: row.position)) == [1, 1, 1, 0, 0, 0, 0]
    assert get_visit_days(sorted(corridor.rooms, key=lambda row: row.position)) == [1, 0]
    corridor.append_correction("session_retracted", target="tue")
    assert get_visit_days(corridor.places + corridor.rooms) == [0] * 9


def test_a_revisit_takes_the_fast_write_path(corridor):
    corridor.log.append(make_session_events("scene", "mon", make_corridor_visit(), day=1, first_seq=1000))
    plan = plan_writes(corridor.runner.fold_to_offset(corridor.log.get_head("scene").offset))
    assert plan.statements == []
    assert [len(plan.timestamps[table]) for table in ("places", "rooms")] == [7, 2]


COORDINATES = st.integers(-30, 30).map(lambda value: value / 10)


@given(st.tuples(*[COORDINATES] * 4), st.tuples(*[COORDINATES.map(abs)] * 2), COORDINATES)
def test_clearance_agrees_with_shapely(ends, size, yaw):
    corners = [(x * size[0] / 2, y * size[1] / 2) for x in (-1, 1) for y in (-1, 1)]
    cos, sin = math.cos(yaw), math.sin(yaw)
    footprint = shapely.MultiPoint([(1 + x * cos - y * sin, x * sin + y * cos) for x, y in corners]).convex_hull
    expected = footprint.distance(shapely.MultiPoint([ends[:2], ends[2:]]).convex_hull)
    actual = compute_footprint_clearance((1, 0, 0), BoxExtent((*size, 1), yaw), (*ends[:2], 0), (*ends[2:], 0))
    assert actual == pytest.approx(expected, abs=1e-6)
