"""Patrol planning, and the orienteering solver under it."""

import itertools
import json
import math
import time

import networkx
import numpy as np
import pytest
import yaml
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from scenemem import SceneMemError
from scenemem.query.routes import RouteBlockedError
from scenemem.query.routes.orienteering import plan_tour
from scenemem.query.routes.staleness import compute_place_staleness
from scenemem.web.application import create_app
from tests.support.corridors import CART, make_corridor_visit
from tests.support.events import DAY_S, MONDAY_UNIX_S, make_detection, make_session_events

SOFA = make_detection("sofa", (0, 2, 0.4), size=(2, 0.9, 0.8))
MIDDLE = (6, 0, 0)


def append_week(memory, scene):
    """Append six daily visits, up to yesterday, in which the bag at the far end is never at the same position."""
    first_day = (time.time() - MONDAY_UNIX_S) / DAY_S - 6
    for day in range(6):
        bag = make_detection("bag", (12, 2 - 4 * (day % 2), 0.3), size=(0.4, 0.3, 0.5))
        events = [{"type": "settings", "align": False}, *make_corridor_visit(SOFA, bag)]
        memory.append(make_session_events(scene, f"day{day}", events, first_day + day))
    return scene


@pytest.fixture(scope="module")
def week(memory):
    return append_week(memory, "patrol-week")


def test_a_short_patrol_goes_to_what_changes_most(memory, week):
    patrol = memory.patrol(13, MIDDLE, scene=week)
    [stop] = [stop for stop in patrol.stops if stop.objects]
    assert stop.objects == [memory.find("bag", scene=week)[0].id]
    assert (stop.pose.position, stop.pose.yaw_deg, stop.room) == ((12, 0, 0), -90, "kitchen")
    # Five changes, each assumed after half a day, and one day since the last visit.
    assert patrol.expected_changes == pytest.approx(1 - (1 + 1 / 3.5) ** -5.1, abs=0.02)
    assert (patrol.length, patrol.waypoints[0], patrol.poses[-1].position) == (12, MIDDLE, MIDDLE)


def test_the_budget_bounds_the_patrol(memory, week):
    assert len(memory.patrol(1000, MIDDLE, scene=week).stops) == 7
    assert memory.patrol(1000, MIDDLE, scene=week).length == 24
    assert memory.patrol(1000, scene=week, round_trip=False).length == 12
    assert memory.patrol(1, (5, 0, 0), scene=week).poses == []


def test_every_interface_plans_the_same_patrol(memory, cli, week):
    arguments = ("patrol", "6,0,0", "--distance", 13, "--scene", week)
    expected = [list(pose.position) for pose in memory.patrol(13, MIDDLE, scene=week).poses]
    assert cli(*arguments).output.startswith("12.0 m, ")
    assert [pose["position"] for pose in json.loads(cli(*arguments, "--json").stdout)["poses"]] == expected
    nav2_poses = yaml.safe_load(cli(*arguments, "--nav2").stdout)["poses"]
    assert [list(pose["pose"]["position"].values()) for pose in nav2_poses] == expected
    response = TestClient(create_app(memory)).get(f"/api/patrol?scene={week}&start=6,0,0&distance=13")
    assert [pose["position"] for pose in response.json()["poses"]] == expected
    tool_result = memory.tools(scene=week).call("patrol", {"distance": 13, "start": MIDDLE}).data
    assert [stop["position"] for stop in tool_result["stops"]] == expected[:-1]


@pytest.mark.parametrize(
    ("distance", "start", "message"),
    [(0, None, "distance must be"), (math.nan, None, "distance must be"), (10, (90, 0, 0), "near a known path")],
)
def test_an_invalid_patrol_is_rejected(memory, week, distance, start, message):
    with pytest.raises(SceneMemError, match=message):
        memory.patrol(distance, start, scene=week)


def test_a_patrol_respects_obstacles_zones_and_the_session_frame(memory, scene):
    first_visit = [{"type": "settings", "align": False}, *make_corridor_visit()]
    memory.append(make_session_events(scene, "mon", first_visit))
    memory.append(make_session_events(scene, "tue", make_corridor_visit(CART, last_x=4), day=1))
    memory.draw_zone("wet floor", [(-1, -1), (1, 1)], keep_out=True, scene=scene)
    assert {x for x, _, _ in memory.patrol(100, scene=scene).waypoints} == {2, 4}
    with pytest.raises(RouteBlockedError, match="wet floor"):
        memory.patrol(100, (0, 0, 0), scene=scene)
    memory.correct(scene).align("wed", 0, (4, 0, 0))
    memory.append(make_session_events(scene, "wed", make_corridor_visit(last_x=0)[:1], day=2))
    assert {x for x, _, _ in memory.patrol(100, (0, 0, 0), scene=scene, session="wed").waypoints} == {-2, 0}


def test_one_object_that_moved_outranks_twenty_that_never_did():
    day_ms = 1000 * DAY_S

    def compute_staleness(histories):
        objects = [[str(index), (0, 0, 0), 7 * day_ms, intervals] for index, intervals in enumerate(histories)]
        row = {"id": "p", "room": None, "since": 0, "last_visited": 7 * day_ms, "objects": objects}
        return compute_place_staleness(row, 8 * day_ms).staleness

    moved_once = [(0, 3 * day_ms, 4 * day_ms), (4 * day_ms, None, None)]
    assert compute_staleness([moved_once]) > compute_staleness([[(0, None, None)]] * 20) > compute_staleness([]) > 0


@given(st.integers(0, 10**6), st.floats(1, 60), st.booleans())
def test_a_tour_is_a_walk_within_its_budget(seed, budget_m, is_round_trip):
    rng, graph = np.random.default_rng(seed), networkx.gnm_random_graph(15, 22, seed)
    networkx.set_edge_attributes(graph, {edge: rng.uniform(0.5, 5) for edge in graph.edges}, "weight")
    adjacency = networkx.to_scipy_sparse_array(graph, format="csr")
    adjacency.indices, adjacency.indptr = adjacency.indices.astype(np.int32), adjacency.indptr.astype(np.int32)
    tour = plan_tour(adjacency, 0, rng.random(15) * (rng.random(15) < 0.7), budget_m, is_round_trip=is_round_trip)
    walk = [0, *(vertex for leg in tour.legs for vertex in leg[1:])]
    assert sum(graph.edges[edge]["weight"] for edge in itertools.pairwise(walk)) <= budget_m + 1e-6
    assert [leg[-1] for leg in tour.legs] == tour.stops + [0] * is_round_trip
    assert len(set(tour.stops)) == len(tour.stops)


def test_a_distant_group_beats_a_near_stop():
    graph = networkx.Graph()
    graph.add_weighted_edges_from([(0, 1, 2.0), (0, 2, 9.0), (2, 3, 0.5), (3, 4, 0.5)])
    adjacency = networkx.to_scipy_sparse_array(graph, format="csr")
    adjacency.indices, adjacency.indptr = adjacency.indices.astype(np.int32), adjacency.indptr.astype(np.int32)
    assert sorted(plan_tour(adjacency, 0, np.array([0, 1.0, 1, 1, 1]), 20, is_round_trip=True).stops) == [2, 3, 4]
