import math
from dataclasses import replace

import numpy as np
import pytest
import shapely

from scenemem.agents.body import Action
from scenemem.agents.sim.generate import generate_house
from scenemem.agents.sim.ground_truth import Truth
from scenemem.agents.sim.house import STOREY_HEIGHT_M
from scenemem.agents.sim.mesh import build_mesh
from scenemem.agents.sim.robot import SimBody
from scenemem.agents.sim.stacking import stack_houses
from scenemem.agents.sim.staircase import StaircaseConfig, StairShape
from scenemem.errors import SceneMemError


def stack_bedroom_over_kitchen(two_rooms, shape):
    bed, pillow, fridge = two_rooms.objects
    storeys = [replace(two_rooms, objects=objects) for objects in ((fridge,), (bed, pillow))]
    return stack_houses(storeys, StaircaseConfig(shape))


@pytest.mark.parametrize("seed", range(3))
def test_every_room_of_three_storeys_is_reachable(seed):
    house = stack_houses([generate_house(3 * seed + index, 3) for index in range(3)])
    assert [storey.floor_z for storey in house.storeys] == pytest.approx([0, STOREY_HEIGHT_M, 2 * STOREY_HEIGHT_M])
    assert len({obj.id for obj in house.objects}) == len(house.objects)
    assert all(
        storey.free_space.intersection(room.outline).area > 0.3 for storey in house.storeys for room in storey.rooms
    )
    top_object = replace(house.storeys[-1].objects[0], label="target")
    start, _ = house.storeys[0].random_start(np.random.default_rng(seed))
    assert (
        2 * STOREY_HEIGHT_M
        < Truth(replace(house, objects=(top_object,))).compute_geodesic_distance(start, "target")
        < 80
    )


@pytest.mark.parametrize("shape", StairShape)
@pytest.mark.parametrize("texture_seed", [None, 0])
def test_rendered_surface_is_under_every_navigable_position(two_rooms, shape, texture_seed):
    if texture_seed is not None:
        pytest.importorskip("embreex")
    house = replace(stack_bedroom_over_kitchen(two_rooms, shape), objects=(), texture_seed=texture_seed)
    mesh, directions = build_mesh(house), np.array([(0.0, 0, -1), (0, 0, 1)])
    for position in Truth(house).navigable_positions[::7]:
        below_m, above_m = mesh.compute_hit_distances(np.add(position, (0.001, 0.002, 1)), directions)
        assert below_m == pytest.approx(1, abs=0.1)  # half a riser
        assert 1 < above_m < 5


@pytest.mark.parametrize("shape", StairShape)
def test_position_below_target_is_no_success_and_its_geodesic_takes_stairs(two_rooms, shape):
    house = stack_bedroom_over_kitchen(two_rooms, shape)
    bed, truth = next(obj for obj in house.objects if obj.label == "bed"), Truth(house)
    below = (*bed.position[:2], 0.0)
    assert not truth.has_reached(below, "bed")
    assert truth.has_reached((*bed.position[:2], STOREY_HEIGHT_M), "bed")
    start, _ = house.storeys[0].random_start(np.random.default_rng(0))
    door_m = house.staircases[0].door_spans[0].distance(shapely.Point(start))
    assert door_m + math.hypot(16 * 0.28, STOREY_HEIGHT_M) < truth.compute_geodesic_distance(start, "bed") < 30
    assert house.find_room(bed.position).floor_z == STOREY_HEIGHT_M


def test_robot_climbs_straight_flight(two_rooms):
    house = stack_bedroom_over_kitchen(two_rooms, StairShape.STRAIGHT)
    [ramp] = house.staircases[0].ramps
    direction = (ramp.end - ramp.start)[:2] / math.dist(ramp.end[:2], ramp.start[:2])
    start = np.array(ramp.area.centroid.coords[0]) - 2.6 * direction
    body = SimBody(house, (*start.tolist(), 0.0), math.degrees(math.atan2(direction[1], direction[0])))
    for _ in range(40):
        body.act(Action.FORWARD)
    assert body.trajectory[-1][2] == STOREY_HEIGHT_M
    assert len(body.trajectory) < 40  # the wall at the top stopped it


def test_scattered_object_stays_on_its_storey():
    house = stack_houses([generate_house(seed, 3) for seed in range(2)])
    obj = house.storeys[1].movable[0]
    [moved] = set(house.with_scattered([obj], np.random.default_rng(0)).objects) - set(house.objects)
    assert moved.bottom_z == pytest.approx(STOREY_HEIGHT_M) and moved.floor_z == STOREY_HEIGHT_M


def test_two_dimensional_geometry_of_several_floors_is_an_error(two_rooms):
    house = stack_houses([two_rooms, two_rooms])
    with pytest.raises(SceneMemError, match="has 2 floors"):
        _ = house.free_space
    with pytest.raises(SceneMemError, match="cannot be stacked"):
        stack_houses([house, two_rooms])
