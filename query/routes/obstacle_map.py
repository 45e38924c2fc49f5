"""The obstacles on a place graph for one footprint, as penalties on its segments.

A blocked segment is penalised, not removed. If every path is blocked, the search therefore still returns the least
blocked one, whose obstacles the error names.
"""

import itertools
from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
import shapely
from scipy.sparse import csr_array
from shapely.geometry.base import BaseGeometry

from scenemem.memory.geometry.arrays import Mask
from scenemem.memory.geometry.points import Point
from scenemem.query.routes.place_graph import Float64Array, GraphLocation, GraphPath, PlaceGraph, SegmentKey
from scenemem.query.routes.route import Obstacle

BLOCKED_PENALTY_M = 1e6  # per obstacle and segment
EXIT_PENALTY_FACTOR = 100.0  # per metre of a segment that touches an obstacle which contains the start
TOLERANCE_M = 1e-6
SAME_OBSTACLE_DISTANCE_M = 0.3  # occupied space this close to an object's box is that object's surface


class InflatedObstacle(NamedTuple):
    obstacle: Obstacle
    shape: BaseGeometry  # its footprint
    segments: list[SegmentKey]  # those that it may block
    inflation_m: float  # the clearance that a path must keep
    contains_start: bool = False  # a path may leave it
    contains_goal: bool = False  # a path ends in front of it

    def touches_line(self, start: Sequence[float], end: Sequence[float]) -> bool:
        return bool(shapely.distance(self.shape, shapely.LineString([start[:2], end[:2]])) < self.inflation_m)


class ObstacleMap:
    """Immutable. It implements `SegmentCosts`."""

    def __init__(self, graph: PlaceGraph, obstacles: list[InflatedObstacle]) -> None:
        self.graph, self._obstacles = graph, obstacles
        self._indices_by_segment: dict[SegmentKey, list[int]] = {}
        self._indices_by_vertex: dict[int, dict[int, None]] = {}
        for index, obstacle in enumerate(obstacles):
            for segment in obstacle.segments:
                self._indices_by_segment.setdefault(segment, []).append(index)
                for vertex in segment:
                    self._indices_by_vertex.setdefault(vertex, {})[index] = None
        self.adjacency: csr_array = graph.adjacency
        self._update_adjacency(list(self._indices_by_segment))

    def compute_penalty(self, segment: SegmentKey, start: Float64Array, end: Float64Array) -> float:
        """Return the cost in metres, beyond its length, of the part of `segment` from `start` to `end`."""
        return sum(
            EXIT_PENALTY_FACTOR * float(np.linalg.norm(end - start)) if obstacle.contains_start else BLOCKED_PENALTY_M
            for obstacle in self._find_touched(segment, start.tolist(), end.tolist())
            if not obstacle.contains_goal
        )

    def adapt_to_start(self, start: GraphLocation) -> "ObstacleMap":
        """Return a map on which the robot can move away from the obstacles that it already touches."""
        return self._replace_obstacles(
            {
                index: obstacle._replace(inflation_m=clearance_m - TOLERANCE_M)
                if clearance_m > 2 * TOLERANCE_M
                else obstacle._replace(contains_start=True)
                for index, obstacle, clearance_m in self._find_overlapping(start)
            }
        )

    def adapt_to_goal(self, goal: GraphLocation, target_id: str | None) -> "ObstacleMap":
        """Return a map on which neither the object `target_id` nor an object that stands at `goal` blocks a route."""
        replacements = {
            index: obstacle._replace(inflation_m=clearance_m - TOLERANCE_M)
            if clearance_m > 2 * TOLERANCE_M
            else obstacle._replace(contains_goal=True)
            for index, obstacle, clearance_m in self._find_overlapping(goal)
            if obstacle.obstacle.kind != "zone"
        }
        for index, obstacle in enumerate(self._obstacles if target_id else ()):
            if obstacle.obstacle.kind == "object" and obstacle.obstacle.id == target_id:
                replacements[index] = obstacle._replace(contains_goal=True)
        for target in [obstacle for obstacle in replacements.values() if obstacle.contains_goal]:
            for segment in target.segments:
                for index in self._indices_by_segment[segment]:
                    if _is_surface_of(self._obstacles[index], target):
                        replacements[index] = self._obstacles[index]._replace(contains_goal=True)
        return self._replace_obstacles(replacements)

    def compute_keep_out_mask(self, points: Float64Array, near: GraphLocation) -> Mask:
        """Return whether the footprint at each of (N, 3) `points`, on the floor of `near`, is in a keep-out zone."""
        mask = np.zeros(len(points), bool)
        for obstacle in self._obstacles:
            if obstacle.obstacle.kind == "zone" and self.graph.is_on_same_floor(obstacle.segments, near):
                mask |= shapely.dwithin(obstacle.shape, shapely.points(points[:, :2]), obstacle.inflation_m)
        return mask

    def list_blocking_obstacles(self, path: GraphPath) -> list[Obstacle]:
        """Return the obstacles that block `path`, in order along it."""
        blocking: dict[Obstacle, InflatedObstacle] = {}
        not_exited = {obstacle.obstacle for obstacle in self._obstacles if obstacle.contains_start}
        for segment, (start, end) in zip(path.segments, itertools.pairwise(path.points), strict=True):
            touched = {obstacle.obstacle: obstacle for obstacle in self._find_touched(segment, start, end)}
            not_exited &= touched.keys()
            blocking |= {key: value for key, value in touched.items() if not (value.contains_goal or key in not_exited)}
        distinct = [
            key
            for key, value in blocking.items()
            if not any(_is_surface_of(value, other) for other in blocking.values())
        ]
        return list(dict.fromkeys(distinct + self.list_zones_at(path.goal)))

    def list_zones_at(self, location: GraphLocation) -> list[Obstacle]:
        """Return the keep-out zones that the footprint at `location` touches."""
        return [value.obstacle for _, value, _ in self._find_overlapping(location) if value.obstacle.kind == "zone"]

    def find_goal_contact(self, path: GraphPath) -> float | None:
        """Return the distance in metres along `path` at which it first touches an obstacle that contains its goal."""
        distance_m = 0.0
        for segment, (start, end) in zip(path.segments, itertools.pairwise(path.points), strict=True):
            line, length_m = shapely.LineString([start[:2], end[:2]]), float(np.linalg.norm(np.subtract(end, start)))
            fractions = [
                line.project(shapely.Point(point), normalized=True)
                for obstacle in self._find_touched(segment, start, end)
                if obstacle.contains_goal
                for point in shapely.get_coordinates(line & obstacle.shape.buffer(obstacle.inflation_m))
            ]
            if fractions:
                return distance_m + length_m * min(fractions)
            distance_m += length_m
        return None

    def _find_touched(
        self, segment: SegmentKey, start: Point | list[float], end: Point | list[float]
    ) -> list[InflatedObstacle]:
        candidates = (self._obstacles[index] for index in self._indices_by_segment.get(segment, ()))
        return [obstacle for obstacle in candidates if obstacle.touches_line(start, end)]

    def _find_overlapping(self, location: GraphLocation) -> Iterator[tuple[int, InflatedObstacle, float]]:
        """Yield (index, obstacle, clearance in metres) for each obstacle that the footprint at `location` touches."""
        first, second = location.vertices
        indices = (
            self._indices_by_vertex.get(first) if first == second else self._indices_by_segment.get((first, second))
        )
        for index in indices or ():
            obstacle = self._obstacles[index]
            if (clearance_m := obstacle.shape.distance(shapely.Point(location.point[:2]))) < obstacle.inflation_m:
                yield index, obstacle, clearance_m

    def _replace_obstacles(self, replacements: dict[int, InflatedObstacle]) -> "ObstacleMap":
        if not replacements:
            return self
        adapted = copy(self)
        adapted._obstacles = [replacements.get(index, obstacle) for index, obstacle in enumerate(self._obstacles)]
        adapted._update_adjacency([segment for obstacle in replacements.values() for segment in obstacle.segments])
        return adapted

    def _update_adjacency(self, segments: list[SegmentKey]) -> None:
        """Replace `adjacency` with a copy that has the current costs of `segments`."""
        if not (segments := [(a, b) for a, b in segments if a != b]):
            return
        self.adjacency, (starts, ends) = self.adjacency.copy(), np.transpose(segments)
        costs = [
            np.linalg.norm(end - start) + self.compute_penalty(segment, start, end)
            for segment, start, end in zip(
                segments, self.graph.vertices[starts], self.graph.vertices[ends], strict=True
            )
        ]
        self.adjacency[np.r_[starts, ends], np.r_[ends, starts]] = np.r_[costs, costs]


def _is_surface_of(region: InflatedObstacle, other: InflatedObstacle) -> bool:
    return (
        region.obstacle.kind == "occupied"
        and other.obstacle.kind == "object"
        and region.shape.distance(other.shape) < SAME_OBSTACLE_DISTANCE_M
    )
