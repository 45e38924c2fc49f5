"""Routes around objects, occupied space and keep-out zones."""

import json
import pickle

import pytest
from fastapi.testclient import TestClient

from scenemem import SceneMemError
from scenemem.query.cookbook import load_query
from scenemem.query.routes import Footprint, RouteBlockedError
from scenemem.web.application import create_app
from tests.support.corridors import CART, make_corridor_visit, make_depth_frames
from tests.support.events import make_detection, make_session_events, make_waypoint_path

START, GOAL = (0, 0, 0), (12, 0, 0)
BYPASS = make_waypoint_path([(2, 0, 0), (2, 4, 0), (10, 4, 0), (10, 0, 0)])


@pytest.fixture
def append_visit(memory, scene):
    """Create a corridor on day 0, and return a function that appends the next day's session."""
    days = iter(range(10))

    def append_visit(events):
        day = next(days)
        memory.append(make_session_events(scene, f"day{day}", events, day))

    append_visit([{"type": "settings", "align": False}, *make_corridor_visit()])
    return append_visit


def test_a_route_takes_the_bypass_until_the_obstacle_has_gone(memory, cli, scene, append_visit):
    def list_blocked_ways(*options):
        return json.loads(cli("cypher", "blocked-ways", "--scene", scene, "--json", *options).stdout)

    append_visit(BYPASS)
    append_visit(make_corridor_visit(CART, last_x=4))
    assert memory.route(START, GOAL, scene=scene).length == 20
    assert memory.route(START, GOAL, scene=scene, at="day1").length == 12
    assert [row["obstacle"] for row in list_blocked_ways()] == ["cart", "cart"]
    assert len(memory.cypher(load_query("blocked-ways").text, {"scene": scene})) == 2
    assert memory.verify(scene) == []
    append_visit(make_corridor_visit(last_x=4))
    assert memory.route(START, GOAL, scene=scene).length == 12
    assert memory.route(START, GOAL, scene=scene, at="day2").length == 20
    assert list_blocked_ways() == []
    assert memory.verify(scene) == []


def test_with_no_path_left_every_interface_names_the_obstacle(memory, cli, scene, append_visit):
    append_visit(make_corridor_visit(CART, last_x=4) + make_depth_frames((-0.8, 0.8)))
    with pytest.raises(RouteBlockedError, match=r"blocked by the cart o-day1-\S+ at \(6.0, 0.0, 0.5\)$") as raised:
        memory.route(START, GOAL, scene=scene)
    assert "cart" in [obstacle.label for obstacle in pickle.loads(pickle.dumps(raised.value)).obstacles]
    assert "the cart" in cli("route", "0,0,0", "12,0,0", "--scene", scene, status=1).output
    response = TestClient(create_app(memory)).get(f"/api/route?scene={scene}&start=0,0,0&goal=12,0,0")
    assert "the cart" in response.json()["error"]
    assert "the cart" in memory.tools(scene=scene).call("route", {"goal": GOAL, "start": START}).text


def test_occupied_space_blocks_without_a_detection(memory, scene, append_visit):
    append_visit(make_depth_frames((-1, 1)))
    with pytest.raises(RouteBlockedError, match=r"occupied space at \(5.2, -?0.0"):
        memory.route(START, GOAL, scene=scene)
    append_visit(make_depth_frames(None))
    assert memory.route(START, GOAL, scene=scene).length == 12


def test_the_footprint_decides_what_blocks(memory, cli, scene, append_visit):
    beside = make_detection("cart", (5, 0.9, 0.5), size=(1, 1, 1))
    above = make_detection("sign", (7, 0, 1.7), size=(0.1, 1, 0.4))
    append_visit(make_corridor_visit(beside, above, last_x=4))
    assert memory.route(START, GOAL, scene=scene, robot_radius=0.39).length == 12
    for options, label in [({"robot_radius": 0.41}, "cart"), ({"robot_height": 1.6}, "sign")]:
        with pytest.raises(RouteBlockedError, match=label):
            memory.route(START, GOAL, scene=scene, **options)
    assert "the cart" in cli("route", "0,0,0", "12,0,0", "--robot-radius", 0.5, "--scene", scene, status=1).output


@pytest.mark.parametrize("radius_m", [0, -1, 1.5, float("nan"), "wide"])
def test_an_invalid_footprint_is_rejected(radius_m):
    with pytest.raises(SceneMemError, match="robot_radius must be"):
        Footprint(radius_m)


def test_endpoints_at_an_obstacle(memory, scene, append_visit):
    def get_end_x(start_x, goal):
        return memory.route((start_x, 0, 0), goal, scene=scene).waypoints[-1][0]

    append_visit(make_corridor_visit(CART, last_x=4))
    cart_id = memory.find("cart", scene=scene)[0].id
    assert get_end_x(0, cart_id) == pytest.approx(4.8, abs=0.11)
    assert get_end_x(12, cart_id) == pytest.approx(7.2, abs=0.01)  # it was observed only from the other side
    assert get_end_x(0, (6, 0, 0)) == pytest.approx(4.8, abs=0.01)
    assert get_end_x(0, (5.4, 0, 0)) == pytest.approx(5.4)
    assert get_end_x(5.4, START) == 0
    for start_x, goal_x in [(5.4, 12), (0, 6.6), (5.2, 6.8)]:
        with pytest.raises(RouteBlockedError):
            get_end_x(start_x, (goal_x, 0, 0))


def test_a_keep_out_zone_is_avoided_but_can_be_left(memory, scene, append_visit):
    append_visit(BYPASS)
    memory.draw_zone("seating", [(5, -1), (7, 1)], scene=scene)
    memory.append(make_session_events(scene, "plan", [
        {"type": "zone_drawn", "name": "upstairs", "polygon": [(0, -9), (20, -9), (9, 9)], "min_z": 2, "keep_out": True}
    ]))  # fmt: skip
    assert memory.route(START, GOAL, scene=scene).length == 12
    memory.draw_zone("wet floor", [(5, -1), (7, 1)], keep_out=True, scene=scene)
    assert memory.route(START, GOAL, scene=scene).length == 20
    assert memory.route((5.5, 0, 0), START, scene=scene).length == 5.5
    for start in (START, (5.5, 0, 0)):
        with pytest.raises(RouteBlockedError, match="the keep-out zone 'wet floor'"):
            memory.route(start, (6, 0, 0), scene=scene)
    memory.remove_zone("wet floor", scene=scene)
    assert memory.route(START, GOAL, scene=scene).length == 12
