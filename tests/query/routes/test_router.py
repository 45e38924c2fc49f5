"""Route planning through `SceneMemory.route` and the command line."""

import json
import math

import pytest

from scenemem.errors import SceneMemError
from scenemem.query.routes.endpoints import EndpointConfig
from scenemem.query.routes.router import Router, RouterConfig

DETOUR_LENGTH_M = 8 + 4 + 2 * math.hypot(2, 6)


def test_route_avoids_wall(memory, house):
    route = memory.route((4, 4, 0), (8, 4, 0), scene=house)
    assert route.waypoints == [(4, 4, 0), (4, 0, 0), (8, 0, 0), (8, 4, 0)]
    assert route.length == 12
    assert len(route.places) == 4


def test_object_is_approached_from_observing_place(memory, house):
    route = memory.route((0, 0, 0), "the fridge", scene=house)
    assert route.waypoints[-1] == (4, 4, 0)
    assert route.directions == [
        "Go 4.0 m through the hallway.",
        "Turn left and go 4.0 m into the kitchen, until you see the chair.",
        "The fridge is 2.5 m to your right.",
    ]


def test_route_uses_stairs_between_levels(memory, house):
    route = memory.route((0, 0, 0), "the bed", scene=house)
    assert route.length == pytest.approx(3 + 5 + 3)
    assert "Turn left and take the stairs up to floor 2 (5.0 m)." in route.directions


def test_camera_position_projects_to_floor_below(memory, house):
    assert memory.route((4, 0, 1.8), (0, 0, 0), scene=house).length == 4
    assert memory.route((4, 0, 3), (0, 0, 0), scene=house).length == pytest.approx(11)


def test_endpoints_may_lie_between_places(memory, house):
    assert memory.route((1, 0.2, 0), (3, 0, 0), scene=house).waypoints == [(1, 0, 0), (3, 0, 0)]
    assert memory.route((1, 0, 0), (1, 0, 0), scene=house).directions == ["You have arrived."]


def test_equal_matches_resolve_to_shortest_path(memory, house):
    # From the hall the upstairs chair is nearer by Euclidean distance.
    assert memory.route((4, 0, 0), "a chair", scene=house).goal.position == pytest.approx((3, 5, 0.4))
    assert memory.route((4, -3, 3), "a chair", scene=house).goal.position == pytest.approx((3, 1, 3.4))


def test_nearest_goal_is_found_when_lookup_is_truncated(memory, house):
    router = Router(memory.store, memory.lookup, RouterConfig(EndpointConfig(max_matches=1, search_radii_m=(2,))))
    for start, chair in [((4, 4, 0), (3, 5, 0.4)), ((4, 0, 3), (3, 1, 3.4))]:
        assert router.plan_route(start, "a chair", scene=house).goal.position == pytest.approx(chair)


def test_endpoints_accept_ids_and_room_names(memory, house):
    desk, fridge = (memory.find(text, scene=house)[0] for text in ("desk", "fridge"))
    kitchen = memory.find("kitchen", scene=house, kind="room")[0]
    for start, goal in [(desk.id, fridge.id), (desk.place, kitchen.id), ("the desk", "the kitchen")]:
        assert memory.route(start, goal, scene=house).length == 12


@pytest.mark.parametrize("goal", ["the bicycle", (30, 30, 0), (500, 0, 0), (4, 4, 20)])
def test_unreachable_goal_returns_none(memory, house, goal):
    assert memory.route((0, 0, 0), goal, scene=house) is None


def test_scene_without_places_has_no_route(memory, append_session, scene):
    append_session(scene, events=[{"type": "frame", "position": (0, 0, 0), "detections": []}])
    assert memory.route((0, 0, 0), (1, 0, 0), scene=scene) is None


@pytest.mark.parametrize(
    ("goal", "message"),
    [("a giraffe", "nothing like"), ("o-mon-999-0", "with the id"), ("1,2", "three"), ((0, 0, math.nan), "finite")],
)
def test_unresolvable_goal_raises_error(memory, house, goal, message):
    with pytest.raises(SceneMemError, match=message):
        memory.route((0, 0, 0), goal, scene=house)


def test_blocked_edge_is_excluded_until_reopened(memory, append_session, scene):
    def get_route_length(**options):
        return memory.route((0, 0, 0), (4, 4, 0), scene=scene, **options).length

    append_session(scene)
    assert get_route_length() == 8
    passage = {"type": "passage", "start": (4, 0, 0), "end": (4, 4, 0)}
    append_session(scene, "tue", [{**passage, "open": False}], day=1)
    assert get_route_length() == pytest.approx(DETOUR_LENGTH_M)
    append_session(scene, "thu", [{**passage, "open": True}], day=3)
    assert get_route_length() == get_route_length(at="mon") == 8
    assert get_route_length(at="2027-01-06T12:00Z") == pytest.approx(DETOUR_LENGTH_M)
    assert memory.route((0, 0, 0), (4, 4, 0), scene=scene, at="2020-01-01") is None


def test_session_option_uses_session_frame(memory, append_session, scene):
    append_session(scene)
    alignment = {"type": "session_aligned", "target": "tue", "yaw_deg": 90, "translation": (4, 0, 0)}
    append_session(scene, "@test", [alignment])
    append_session(scene, "tue", [{"type": "frame", "position": (0, 0, 0), "detections": []}], day=1)
    route = memory.route((0, 0, 0), "the fridge", scene=scene, session="tue")
    assert route.waypoints[-1] == pytest.approx((4, 0, 0))
    assert route.goal.position == pytest.approx((4, -2.5, 1))


def test_route_command_prints_text_and_json(cli, house):
    assert cli("route", "-0.5,0,0", "the fridge", "--scene", house).output.startswith("8.0 m to fridge (o-")
    route = json.loads(cli("route", "(0, 0, 0)", "8 4 0", "--scene", house, "--json").stdout)
    assert (route["length"], route["waypoints"][-1]) == (12, [8, 4, 0])
    assert "No open way" in cli("route", "0,0,0", "bicycle", "--scene", house).output
    assert json.loads(cli("route", "0,0,0", "bicycle", "--scene", house, "--json").stdout) is None


def test_final_pose_faces_goal(memory, house):
    fridge = memory.route((0, 0, 0), "the fridge", scene=house).pose
    assert (fridge.position, fridge.yaw_deg, fridge.orientation) == ((4, 4, 0), 0, (0, 0, 0, 1))
    assert memory.route((4, 0, 0), (4, 4, 0), scene=house).pose.yaw_deg == 90


@pytest.mark.parametrize(("crate_x", "stop_x"), [(-1.0, 3.8), (3.9, 3.25)])
def test_approach_pose_keeps_standoff_and_obstacle_clearance(memory, append_session, scene, crate_x, stop_x):
    detections = [
        {"label": "fridge", "score": 0.9, "position": (5, 0, 1), "size": (1, 0.8, 2)},
        {"label": "crate", "score": 0.9, "position": (crate_x, 0, 0.3), "size": (0.6, 0.6, 0.6)},
    ]
    waypoint = {"type": "waypoint", "position": (0, 0, 0), "candidates": [{"position": (4.3, 0, 0)}], "edges": [(0, 1)]}
    append_session(scene, events=[waypoint, *[{"type": "frame", "position": (0, 0, 1), "detections": detections}] * 3])
    memory.correct(scene).align("mon", 90, (1, 0, 0))
    route = memory.route((0, 0, 0), "the fridge", scene=scene, session="mon")
    assert route.pose.position == route.waypoints[-1] == pytest.approx((stop_x, 0, 0), abs=0.11)
    assert route.pose.yaw_deg == pytest.approx(0, abs=0.1)
