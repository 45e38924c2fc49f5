"""Samples approach poses: collision-free positions near a candidate's footprint, on its side of any wall."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scenemem.agents.body import Floats
from scenemem.agents.nav.occupancy import WALL_HEIGHT_RANGE_M, OccupancyMap
from scenemem.agents.nav.planner import GOAL_WALL_MARGIN_M, Planner
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.ingest.perception.array_utils import normalize_vectors
from scenemem.memory.geometry.arrays import Mask
from scenemem.memory.geometry.points import Point

DEFAULT_STANDOFFS_M = (0.7, 0.9)  # from the footprint. The outer ring is for an object behind furniture
OUTER_RING_PENALTY_M = 0.7  # added to the path cost
MIN_WALL_LIKE_HEIGHT_M = WALL_HEIGHT_RANGE_M[0] - 0.15  # a taller object may itself be mapped as a wall
WALL_LIKE_MARGIN_M = 0.3  # its mapped surface can lie this far outside its box, from noise and the cell size
OBSERVED_SIDE_OFFSET_M = 0.2  # by which depth noise and the cell size can thicken a mapped wall

_RING_DIRECTIONS = np.array([(math.cos(angle), math.sin(angle)) for angle in np.radians(range(0, 360, 15))])


class ApproachPosition(NamedTuple):
    cost_m: float  # over explored free space. Infinite if no such path is known yet
    position: Point


def is_wall_like(candidate: TargetCandidate, floor_z: float) -> bool:
    """Return whether the occupancy map may have marked `candidate` itself as a wall."""
    return candidate.position[2] + candidate.estimate.box.size[2] / 2 - floor_z >= MIN_WALL_LIKE_HEIGHT_M


def has_clear_approach(occupancy: OccupancyMap, candidate: TargetCandidate, positions: Floats) -> Mask:
    """Return whether no mapped wall separates each of the (N, 2) `positions` from `candidate`."""
    centre, viewpoint = candidate.position, candidate.last_viewpoint
    margin_m = GOAL_WALL_MARGIN_M
    if viewpoint is None or not is_wall_like(candidate, occupancy.floor_z):
        # A thin object's centre may be in the cells of the wall behind it, so it is moved to the observed side.
        offset = normalize_vectors(np.subtract(viewpoint or centre, centre)[:2]) * OBSERVED_SIDE_OFFSET_M
        is_clear = ~occupancy.is_line_blocked(occupancy.walls, positions, centre[:2] + offset)
    else:  # the map cannot distinguish the object from a wall behind it, so accept only the observed side
        nearest_points = candidate.clamp_to_footprint(np.vstack([viewpoint[:2], positions]))
        is_clear = (positions - nearest_points[1:]) @ (viewpoint[:2] - nearest_points[0]) >= 0
        margin_m = WALL_LIKE_MARGIN_M
    for index in np.flatnonzero(is_clear):
        nearest_point = candidate.clamp_to_footprint(positions[index])
        is_clear[index] = not occupancy.is_line_blocked(
            occupancy.walls, positions[index, None], nearest_point, margin_m
        )[0]
    return is_clear


def sample_approach_poses(
    planner: Planner,
    robot_position: Point,
    candidates: Sequence[TargetCandidate],
    standoffs_m: tuple[float, float] = DEFAULT_STANDOFFS_M,
) -> list[list[ApproachPosition]]:
    """Return each candidate's approach positions, on two rings at `standoffs_m` from its footprint."""
    occupancy, samples_per_candidate = planner.map, []
    for candidate in candidates:
        circle = candidate.position[:2] + (2 * candidate.estimate.radius_m + 1) * _RING_DIRECTIONS
        occupancy.grow_to_include(circle)
        boundary = candidate.clamp_to_footprint(circle)
        normals = (circle - boundary) / np.hypot(*(circle - boundary).T)[:, None]
        points = np.vstack([boundary + standoff_m * normals for standoff_m in standoffs_m])
        penalties = np.repeat([0.0, OUTER_RING_PENALTY_M], len(_RING_DIRECTIONS))
        is_valid = np.isfinite(occupancy.cost[occupancy.world_to_cells(points)])
        is_clear = is_valid & has_clear_approach(occupancy, candidate, points)
        if is_clear.any():  # none is clear if a noisy detection placed the candidate inside a wall
            is_valid = is_clear
        if not (candidate.last_viewpoint or occupancy.explored[occupancy.world_to_cells(candidate.position)]):
            penalties += math.inf  # explored floor next to an unexplored position may be across a wall from it
        positions = [(x, y, robot_position[2]) for x, y in points[is_valid].tolist()]
        samples_per_candidate.append(list(zip(penalties[is_valid], positions, strict=True)))
    goals = [position for samples in samples_per_candidate for _, position in samples]
    path_costs = iter(planner.compute_path_costs(robot_position, goals))
    return [
        [ApproachPosition(next(path_costs) + penalty, position) for penalty, position in samples]
        for samples in samples_per_candidate
    ]
