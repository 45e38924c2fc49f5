from dataclasses import replace

import numpy as np
import pytest

from scenemem.agents.body import EXPLORER_CAMERA
from scenemem.agents.nav.occupancy import OccupancyMap, OccupancyMapConfig
from scenemem.agents.sim.house import SimObject
from scenemem.agents.sim.robot import SimBody

BOX = SimObject("box", "box", (2.75, 1.0, 0.3), (0.4, 0.4, 0.6))
BOX_FRONT = (2.55, 1.0)


def build_map(houses, config=OccupancyMapConfig(), yaws_deg=None):
    """Return the map from one view of each house, by default facing the box and the door behind it."""
    occupancy = OccupancyMap(config)
    for house, yaw_deg in zip(houses, yaws_deg or [0] * len(houses), strict=True):
        occupancy.update(SimBody(house, (1.2, 1.0, 0.0), yaw_deg, depth_shape=(60, 80)).observe())
    return occupancy


def get_cost(occupancy, position):
    return occupancy.cost[occupancy.world_to_cells(position)]


@pytest.mark.parametrize("change", [{"objects": (BOX,)}, {"doors": ()}], ids=["box removed", "door opened"])
def test_obstacle_that_has_gone_is_cleared_and_the_walls_stay(two_rooms, change):
    before, corridor = replace(two_rooms, **change), [(x, 1.0) for x in np.arange(1.5, 4.5, 0.1)]
    assert np.isinf(get_cost(build_map([before, two_rooms]), corridor)).any()
    occupancy = build_map([before, two_rooms, two_rooms])
    assert (get_cost(occupancy, corridor) == 1).all()
    assert not occupancy.walls[occupancy.world_to_cells(corridor)].any()
    assert np.isinf(get_cost(occupancy, [(3.85, 2.0), (3.85, 0.3)])).all()


def test_obstacle_stays_while_it_is_out_of_view_or_has_no_depth(two_rooms):
    occupancy = build_map([replace(two_rooms, objects=(BOX,)), two_rooms, two_rooms], yaws_deg=[0, 180, 90])
    view = SimBody(two_rooms, (1.2, 1.0, 0.0), depth_shape=(60, 80)).observe()
    for _ in range(3):
        occupancy.update(replace(view, depth=np.zeros_like(view.depth)))
    assert get_cost(occupancy, BOX_FRONT) == np.inf


@pytest.mark.parametrize(("radius_m", "is_door_passable"), [(0.18, True), (0.35, True), (0.6, False)])
def test_robot_radius_decides_whether_a_door_is_passable(two_rooms, radius_m, is_door_passable):
    occupancy = build_map([two_rooms], OccupancyMapConfig(robot_radius_m=radius_m))
    assert np.isfinite(get_cost(occupancy, [(3.95, y) for y in np.arange(0.55, 1.5, 0.1)])).any() == is_door_passable


def test_wall_seen_above_tall_furniture_leaves_no_frontier_behind_it(two_rooms):
    house = replace(two_rooms, objects=(SimObject("fridge", "fridge", (7.55, 2.0, 0.95), (0.7, 1.2, 1.9)),))
    occupancy = OccupancyMap()
    occupancy.update(SimBody(house, (4.6, 2.0, 0.0), 0, EXPLORER_CAMERA, (60, 80)).observe())
    cells = occupancy.world_to_cells([(x, 2.0) for x in np.arange(7.45, 8.2, 0.1)])
    assert not occupancy.explored[cells].any()
    assert not occupancy.compute_frontier_mask()[cells].any()
