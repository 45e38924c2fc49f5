"""Selects the position and heading from which a robot approaches an object."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scenemem.memory.geometry.box_array import clamp_to_footprint
from scenemem.memory.geometry.boxes import BoxExtent
from scenemem.memory.geometry.points import Point
from scenemem.memory.rows.obstructions import STEP_HEIGHT_M
from scenemem.query.routes.directions import ARRIVAL_RADIUS_M
from scenemem.query.routes.footprint import Footprint
from scenemem.query.routes.obstacle_map import ObstacleMap
from scenemem.query.routes.place_graph import FLOOR_TOLERANCE_M, Float64Array, GraphLocation
from scenemem.query.routes.route import Pose, RouteEndpoint

BoxRow = Sequence[float]  # centre x, y, z, size x, y, z in metres, and yaw in degrees


@dataclass(frozen=True, slots=True)
class ApproachPoseConfig:
    standoff_m: float = 0.7  # preferred distance from the goal's bounding box
    margin_m: float = 0.1  # between the robot's footprint and an obstacle
    line_of_sight_tolerance_m: float = 0.4
    fallback_radius_m: float = 1.5  # around the observing place, searched if no point on the line of sight is free
    min_improvement_m: float = 0.3  # in standoff error, required to leave the observing place


def select_approach_point(
    obstacle_map: ObstacleMap,
    observer: GraphLocation,
    goal: RouteEndpoint,
    boxes: Mapping[str, BoxRow],
    footprint: Footprint,
    config: ApproachPoseConfig,
) -> GraphLocation:
    """Return the collision-free point on the graph whose distance to `goal` is closest to the standoff.

    Points near the line of sight from `observer`, the place that observed the goal, are preferred: any other edge may
    be behind a wall. `boxes` holds the obstacles by object id. If no point is better, `observer` is returned.
    """
    assert goal.position and goal.id
    origin, line_of_sight = observer.point, np.subtract(goal.position, observer.point)[:2]
    distance_m = float(np.linalg.norm(line_of_sight))
    samples, get_location = obstacle_map.graph.sample_locations(observer, max(distance_m, config.fallback_radius_m))
    points = np.vstack([origin, samples])
    offsets = (points - origin)[:, :2]
    fractions = (offsets @ line_of_sight / max(distance_m**2, 1e-9)).clip(0, 1)
    on_line_of_sight = (
        np.linalg.norm(offsets - fractions[:, None] * line_of_sight, axis=1) <= config.line_of_sight_tolerance_m
    )

    goal_distances_m = _compute_footprint_distances(points, boxes.get(goal.id, (*goal.position, 0, 0, 0, 0)))
    inflation_m = footprint.radius_m + config.margin_m
    is_free = (goal_distances_m >= inflation_m) & (np.abs(points[:, 2] - origin[2]) <= FLOOR_TOLERANCE_M)
    is_free &= ~obstacle_map.compute_keep_out_mask(points, observer)
    for box in boxes.values():
        if box[2] + box[5] / 2 > origin[2] + STEP_HEIGHT_M and box[2] - box[5] / 2 < origin[2] + footprint.height_m:
            is_free &= _compute_footprint_distances(points, box) >= inflation_m
    is_feasible = (
        is_free & on_line_of_sight
        if (is_free & on_line_of_sight).any()
        else is_free & (np.linalg.norm(offsets, axis=1) <= config.fallback_radius_m)
    )
    costs = np.where(is_feasible, np.abs(goal_distances_m - config.standoff_m), np.inf)
    costs[0] -= config.min_improvement_m
    return get_location(best - 1) if (best := int(costs.argmin())) else observer


def compute_final_pose(waypoints: Sequence[Point], goal: RouteEndpoint) -> Pose:
    """Return the pose at the last waypoint: facing `goal`, or along the last segment if the route ends on `goal`."""
    position = waypoints[-1]
    if goal.position and (goal.status or math.dist(position[:2], goal.position[:2]) >= ARRIVAL_RADIUS_M):
        start, end = position, goal.position
    else:
        start, end = waypoints[-2:][0], position
    return make_pose(position, start, end)


def make_pose(position: Point, start: Point, end: Point) -> Pose:
    """Return the pose at `position` whose heading is the direction from `start` to `end`."""
    yaw = math.atan2(end[1] - start[1], end[0] - start[0])
    return Pose(position, math.degrees(yaw), (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)))


def _compute_footprint_distances(points: Float64Array, box: BoxRow) -> Float64Array:
    """Return the horizontal distance in metres from each of `points` (N, 3) to the footprint of `box`."""
    extent = BoxExtent((box[3], box[4], box[5]), math.radians(box[6]))
    distances_m: Float64Array = np.linalg.norm(
        points[:, :2] - clamp_to_footprint(points[:, :2], box[:2], extent), axis=1
    )
    return distances_m
