from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from scenemem.agents.body import EXPLORER_CAMERA, Action, Observation
from scenemem.agents.explorer.inverse_perspective import project_survey_nodes
from scenemem.agents.nav.planner import Planner
from scenemem.agents.rgb.floor_contact_depth import estimate_depth
from scenemem.agents.rgb.floor_segmenter import find_first_row
from scenemem.agents.rgb.monocular_map import MonocularMap
from scenemem.agents.rgb.node_detector import RgbNodeDetector
from scenemem.agents.rgb.walker import RgbWalkerConfig
from scenemem.agents.sim.house import SimObject
from tests.support.oracle_segmenter import OracleSegmenter


def make_view(x, y, yaw_deg):
    return Observation.level(EXPLORER_CAMERA, (x, y, 0.0), yaw_deg)


def integrate_view(occupancy, house, view):
    occupancy.integrate_segmentation(view, OracleSegmenter(house).segment_view(view))
    return occupancy


@given(st.floats(2.2, 2.8), st.floats(1.2, 2.8), st.floats(0, 360))
def test_mapped_obstacles_and_free_cells_agree_with_the_house(two_rooms, x, y, yaw_deg):
    occupancy = integrate_view(MonocularMap(), two_rooms, make_view(x, y, yaw_deg))
    obstacles = shapely.union_all([two_rooms.walls, *(obj.collision_footprint for obj in two_rooms.objects)])
    occupied, walls, free = (
        shapely.points(occupancy.cells_to_world(mask.nonzero()))
        for mask in (occupancy.occupied, occupancy.walls, occupancy.explored & ~occupancy.occupied)
    )
    assert len(free) > 20
    assert shapely.dwithin(obstacles, occupied, 0.3).all()
    assert shapely.dwithin(two_rooms.walls, walls, 0.3).all()
    assert shapely.dwithin(two_rooms.floor - obstacles, free, 0.3).all()


def test_near_view_clears_an_obstacle_that_a_distant_view_marked(two_rooms):
    with_box = replace(two_rooms, objects=(SimObject("box", "box", (4.2, 1.0, 0.2), (0.4, 0.4, 0.4)),))
    occupancy = integrate_view(MonocularMap(), with_box, make_view(1.6, 1, 0))
    door_cells = occupancy.world_to_cells([(x, 1.0) for x in (3.85, 3.95, 4.05, 4.15, 4.25)])
    assert occupancy.occupied[door_cells].any()
    integrate_view(occupancy, two_rooms, make_view(2.5, 1, 0))
    assert (occupancy.cost[door_cells] < 2).all()


@given(st.floats(0.85, 1.15), st.floats(0.85, 1.15))
def test_false_obstacle_does_not_block_the_traversed_path(two_rooms, start_y, end_y):
    without_door, start, end = replace(two_rooms, doors=()), (3.5, start_y, 0.0), (4.6, end_y, 0.0)
    occupancy = MonocularMap()
    occupancy.integrate_motion(start, end)
    integrate_view(occupancy, without_door, make_view(2.3, 1, 0))
    assert occupancy.occupied[occupancy.world_to_cells([(3.95, 1.55), (4.05, 1.55)])].any()
    assert np.isfinite(Planner(occupancy).compute_path_costs(start, [end])).all()


def test_planner_prefers_a_mapped_detour_to_an_unexplored_shortcut():
    occupancy, corners = MonocularMap(), [(0.05, 0.05, 0), (0.05, 4.05, 0), (2.05, 4.05, 0), (2.05, 0.05, 0)]
    for start, end in pairwise(corners):
        occupancy.integrate_motion(start, end)
    planner = Planner(occupancy, RgbWalkerConfig().planner)
    assert planner.compute_action(make_view(0.05, 0.05, 90), corners[-1]) is Action.FORWARD


def test_distant_wall_is_a_frontier_until_it_is_seen_from_nearer(two_rooms):
    occupancy = integrate_view(MonocularMap(), two_rooms, make_view(4.5, 1.5, 0))
    assert occupancy.is_frontier((7.85, 1.5, 0))
    assert not integrate_view(occupancy, two_rooms, make_view(6, 1.5, 0)).is_frontier((7.85, 1.5, 0))


def test_wall_whose_base_is_below_the_image_gives_no_evidence(two_rooms):
    occupancy = integrate_view(MonocularMap(), two_rooms, make_view(2, 0.4, -90))
    assert not occupancy.occupied.any()
    assert occupancy.explored.sum() <= 4  # under the robot


def test_room_centre_behind_a_threshold_is_connected_through_its_door(two_rooms):
    views = [make_view(2.3, 1.0, yaw_deg) for yaw_deg in range(0, 360, 90)]
    survey = RgbNodeDetector().detect_nodes(views, list(map(OracleSegmenter(two_rooms).segment_view, views)))
    (door, centre), edges, _ = project_survey_nodes(survey, views, lambda point: point)
    assert (door.kind, edges) == ("room_entry", [(0, 1), (1, 2)])
    assert door.position[:2] == pytest.approx((4, 1), abs=0.15)
    assert centre.position[0] > 4.5


def test_depth_of_an_upright_surface_is_that_of_its_base(two_rooms):
    view = make_view(7, 3, 180)  # the fridge's front is 2.2 m ahead
    segmentation = OracleSegmenter(two_rooms).segment_view(view)
    assert estimate_depth(view, segmentation, 3.5)[65:105, 75:85] == pytest.approx(2.2, abs=0.15)
    assert not estimate_depth(view, segmentation, 2)[:105, 75:85].any()


def test_only_rows_far_above_the_horizon_are_cropped():
    view = make_view(0, 0, 0)
    looking_down, looking_up = (replace(view, world_from_camera=np.diag([1.0, sign, sign, 1])) for sign in (-1, 1))
    assert [find_first_row(camera, 100) for camera in (view, looking_down, looking_up)] == [40, 0, 50]
