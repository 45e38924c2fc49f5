from dataclasses import replace

import numpy as np
import pytest

from scenemem.agents.body import EXPLORER_CAMERA, OBJECTNAV_CAMERA, Action
from scenemem.agents.nav.floor_transit import FloorTransit
from scenemem.agents.nav.frontier import FrontierSearch
from scenemem.agents.nav.multi_floor_map import MultiFloorMap
from scenemem.agents.nav.occupancy import OccupancyMap
from scenemem.agents.nav.planner import Planner
from scenemem.agents.sim.generate import generate_house
from scenemem.agents.sim.house import STOREY_HEIGHT_M, SimObject
from scenemem.agents.sim.robot import SimBody
from scenemem.agents.sim.stacking import stack_houses
from scenemem.agents.sim.staircase import StaircaseConfig, StairShape


class Robot:
    def __init__(self, house, storey_index, camera=OBJECTNAV_CAMERA, can_climb_stairs=True):
        self.body = SimBody(house, *house.storeys[storey_index].random_start(np.random.default_rng(0)), camera)
        self.floors = MultiFloorMap(lambda: Planner(OccupancyMap()))
        self._can_climb_stairs = can_climb_stairs
        self._observe()

    def _observe(self):
        self.view = replace(self.body.observe(), can_climb_stairs=self._can_climb_stairs)
        self.floors.update(self.view)

    def run_policy(self, policy):
        """Execute `policy` until it returns STOP or None, and return that value."""
        for _ in range(800):
            if (action := self.floors.stair_action or policy(self.view)) in (None, Action.STOP):
                return action
            self.body.act(action)
            self._observe()
        pytest.fail("the policy did not terminate in 800 steps")

    def go_to_floor(self, z):
        return self.run_policy(FloorTransit(self.floors, (0.0, 0.0, z)).compute_action)

    def explore_floor(self):
        self.run_policy(FrontierSearch(self.floors.floor.planner).compute_action)


@pytest.mark.parametrize("shape", StairShape)
@pytest.mark.parametrize(
    ("camera", "start_index"), [(OBJECTNAV_CAMERA, 0), (OBJECTNAV_CAMERA, 1), (EXPLORER_CAMERA, 1)]
)
def test_robot_finds_stairs_in_depth_and_returns_to_its_first_map(two_rooms, shape, camera, start_index):
    house = stack_houses([two_rooms, two_rooms], StaircaseConfig(shape))
    robot, heights = Robot(house, start_index, camera), [storey.floor_z for storey in house.storeys]
    first_map = robot.floors.floor.planner.map
    for z in (heights[1 - start_index], heights[start_index]):
        assert robot.go_to_floor(z) is Action.STOP
        assert robot.body.trajectory[-1][2] == z
    assert robot.floors.floor.planner.map is first_map
    assert len(robot.floors.floors) == (2 if shape is StairShape.STRAIGHT else 3)  # with the half landing
    assert robot.floors.detect_stair_frontiers() == []


@pytest.mark.parametrize("camera", [OBJECTNAV_CAMERA, EXPLORER_CAMERA])
def test_robot_that_cannot_climb_keeps_away_from_drop(two_rooms, camera):
    house = stack_houses([two_rooms, two_rooms], StaircaseConfig(StairShape.STRAIGHT))
    robot = Robot(house, 1, camera, can_climb_stairs=False)
    robot.explore_floor()
    assert robot.floors.floor.planner.map.get_hazards("drops").any()
    assert {z for _, _, z in robot.body.trajectory} == {STOREY_HEIGHT_M}
    assert robot.go_to_floor(0.0) is None


def test_robot_returns_from_blocked_flight(two_rooms):
    house = stack_houses([two_rooms, two_rooms], StaircaseConfig(StairShape.STRAIGHT))
    [stairs] = house.staircases
    [ramp] = stairs.ramps
    upper_half = stairs.steps[8].footprint.buffer(0.1)
    robot = Robot(replace(house, staircases=(replace(stairs, ramps=(ramp._replace(area=ramp.area - upper_half),)),)), 0)
    assert robot.go_to_floor(STOREY_HEIGHT_M) is None
    heights = [z for _, _, z in robot.body.trajectory]
    assert max(heights) > 1 and heights[-1] == 0


def test_furniture_is_not_detected_as_stairs():
    house = generate_house(0, 2)
    x, y = house.free_space.buffer(-0.9).representative_point().coords[0]
    sofa = [
        SimObject(f"part {top_z}", "sofa", (x + dx, y, top_z / 2), (0.5, 1.5, top_z))
        for dx, top_z in ((0, 0.42), (0.5, 0.85))
    ]
    robot = Robot(replace(house, objects=(*house.objects, *sofa)), 0, EXPLORER_CAMERA)
    robot.explore_floor()
    assert robot.floors.detect_stair_frontiers() == []


def test_drop_of_one_cell_is_a_stair_frontier(two_rooms):
    view = SimBody(two_rooms, (4.6, 1.5, 0.0)).observe()
    depth = view.depth.copy()
    depth[19, 29:36] *= [0, 0, 0, 1.6, 0, 0, 0]  # one ray passes below the floor, and its neighbours have no depth
    floors = MultiFloorMap(lambda: Planner(OccupancyMap()))
    floors.update(replace(view, depth=depth))
    assert floors.floor.planner.map.get_hazards("drops").sum() == 1
    [frontier] = floors.detect_stair_frontiers()
    assert frontier.position[2] < 0
