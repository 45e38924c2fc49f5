import math
from dataclasses import replace

import numpy as np
import pytest
import shapely

from scenemem.agents.body import Action
from scenemem.agents.nav.frontier import FrontierSearch
from scenemem.agents.nav.occupancy import OccupancyMap
from scenemem.agents.nav.planner import Planner
from scenemem.agents.sim.generate import generate_house
from scenemem.agents.sim.ground_truth import Truth, compute_path_length
from scenemem.agents.sim.house import SimObject
from scenemem.agents.sim.robot import SimBody


def run_policy(body, occupancy, policy):
    """Execute `policy` until it returns STOP or None, and return that value."""
    for _ in range(800):
        view = body.observe()
        occupancy.update(view)
        if (action := policy(view)) in (None, Action.STOP):
            return action
        body.act(action)
    pytest.fail("the policy did not terminate in 800 steps")


def navigate_to(house, start, goal, tolerance_m=0.3):
    body, planner = SimBody(house, start), Planner(OccupancyMap())
    return run_policy(body, planner.map, lambda view: planner.compute_action(view, goal, tolerance_m)), body.trajectory


def test_planner_uses_door_to_reach_goal_behind_wall(two_rooms):
    action, trajectory = navigate_to(two_rooms, (3.0, 3.0, 0.0), (4.2, 2.2, 0.0), tolerance_m=1.2)
    assert action is Action.STOP
    assert trajectory[-1][0] > 3.7 and trajectory[-1][1] < 1.6  # in the doorway or beyond it
    assert compute_path_length(trajectory) < 5


def test_planner_avoids_unobserved_obstacle_after_collision(two_rooms):
    box = SimObject("box", "box", (2.4, 1.0, 0.1), (0.3, 0.6, 0.2))
    assert navigate_to(replace(two_rooms, objects=(box,)), (2.0, 1.0, 0.0), (6.0, 1.0, 0.0))[0] is Action.STOP


class SimWaypointBody(SimBody):
    """Drives in straight lines, and reports failure instead of entering `keep_out`, which no camera shows."""

    keep_out = shapely.Polygon()
    goal_count = 0

    def drive_to(self, position, yaw_deg):
        self.goal_count += 1
        if shapely.LineString([self.trajectory[-1], position]).intersects(self.keep_out):
            return False
        self.trajectory.append(position)
        self._yaw_deg = yaw_deg
        return True


@pytest.mark.parametrize("is_door_blocked", [False, True])
def test_waypoint_body_gets_few_goals_and_its_failures_end_the_attempt(two_rooms, is_door_blocked):
    body, planner, goal = SimWaypointBody(two_rooms, (1.0, 1.0, 0.0)), Planner(OccupancyMap()), (7.0, 3.0, 0.0)
    if is_door_blocked:
        body.keep_out = shapely.box(3.9, 0, 4.1, 4)
    for _ in range(40):
        planner.map.update(view := body.observe())
        if (action := planner.compute_action(view, goal)) in (None, Action.STOP):
            break
        planner.execute_action(body, action)
    assert action is (None if is_door_blocked else Action.STOP)
    assert (math.dist(body.trajectory[-1], goal) <= 0.3) != is_door_blocked
    assert body.step_count == 0 and body.goal_count <= 12
    assert not shapely.LineString(body.trajectory).intersects(two_rooms.walls)


def test_planner_returns_none_for_unreachable_goal(two_rooms):
    assert navigate_to(replace(two_rooms, doors=()), (2.0, 1.0, 0.0), (6.0, 1.0, 0.0))[0] is None


@pytest.mark.parametrize("seed", range(3))
def test_frontier_search_explores_whole_floor_and_stays_within_walls(seed):
    house, occupancy = generate_house(seed), OccupancyMap()
    run_policy(
        SimBody(house, *house.random_start(np.random.default_rng(seed))),
        occupancy,
        FrontierSearch(Planner(occupancy)).compute_action,
    )
    assert occupancy.explored[occupancy.world_to_cells(Truth(house).navigable_points)].mean() > 0.97
    explored_points = occupancy.cells_to_world(occupancy.explored.nonzero())
    assert shapely.contains_xy(shapely.box(*house.walls.bounds).buffer(0.1), *explored_points.T).all()


def test_layer_values_keep_world_positions_when_map_grows(two_rooms):
    occupancy = OccupancyMap()
    occupancy.update(SimBody(two_rooms, (2.0, 1.0, 0.0)).observe())
    occupancy.get_layer("value")[occupancy.world_to_cells((3, 1))] = 7
    occupancy.grow_to_include(np.array([[-20.0, -30.0]]))
    assert occupancy.get_layer("value")[occupancy.world_to_cells((3, 1))] == occupancy.get_layer("value").sum() == 7
