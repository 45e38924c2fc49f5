"""Samples robot poses along a house's SNA topology, as in section III-D of ABot-Explorer."""

import numpy as np
import shapely

from scenemem.agents.sim.house import WALL_THICKNESS_M, House
from scenemem.memory.geometry.points import Point

POSITION_STD_M = 0.3  # from an edge: a robot does not follow the topology exactly


def sample_topology_poses(house: House, count: int, rng: np.random.Generator) -> list[tuple[Point, float]]:
    """Return `count` collision-free positions and yaws in degrees, each near an edge between two nodes of a room."""
    rooms = []  # each with its storey and its nodes
    for storey in house.storeys:
        positions = np.array([node.position[:2] for node in storey.nodes]).reshape(-1, 2)
        for room in storey.rooms:
            if (is_in_room := shapely.dwithin(room.outline, shapely.points(positions), WALL_THICKNESS_M)).any():
                rooms.append((storey, positions[is_in_room]))
    poses: list[tuple[Point, float]] = []
    while rooms and len(poses) < count:
        storey, nodes = rooms[rng.integers(len(rooms))]
        start, end = rng.choice(nodes, 2)
        x, y = rng.normal(start + rng.random() * (end - start), POSITION_STD_M).tolist()
        if shapely.contains_xy(storey.free_space, x, y):
            poses.append(((x, y, storey.floor_z), rng.uniform(0, 360)))
    return poses
