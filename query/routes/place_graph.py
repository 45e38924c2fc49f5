"""A scene's places and traversable edges as a metric roadmap, with nearest-edge projection and Dijkstra search.

The vertices are the places' centres and waypoints, so a path crosses a place along observed waypoints and need not
visit its centre. A segment is the straight line between two adjacent vertices. Positions are in the scene frame.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.segments import Segment, interpolate_point

MAX_PROJECTION_DISTANCE_M = 5.0  # a position farther than this from every segment has no route
MAX_HEIGHT_ABOVE_FLOOR_M = 2.0  # a position up to this high, such as a camera's, belongs to the floor below it
FLOOR_TOLERANCE_M = 0.25  # height variation within one floor
HEIGHT_COST_WEIGHT = 0.1  # within a floor's height range, height only breaks ties
OFF_FLOOR_COST_WEIGHT = 4.0  # per metre outside that range
INDEX_SAMPLE_SPACING_M = 1.0  # of the segment samples in the k-d tree
FINE_SAMPLE_SPACING_M = 0.1  # of `sample_locations`
MAX_SAMPLES_PER_SEGMENT = 1000
NEAREST_SAMPLE_COUNT = 48
INITIAL_SEARCH_MARGIN_M = 30.0  # added to twice the straight-line distance for Dijkstra's first cost limit
SEARCH_LIMIT_GROWTH = 4.0

Float64Array = NDArray[np.float64]
SegmentKey = tuple[int, int]  # vertex indices, ascending


class GraphLocation(NamedTuple):
    """A point on the segment between two vertices. For a point at a place's centre, both vertices are the same."""

    point: Float64Array
    vertices: tuple[int, int]
    distances_m: tuple[float, float]  # to each of `vertices`


class GraphPath(NamedTuple):
    goal_index: int  # which of the goals the path reaches
    points: list[Point]
    places: list[str]  # the place id of each point
    segments: list[SegmentKey]  # the segment that each pair of consecutive points lies on
    goal: GraphLocation
    cost_m: float  # the length plus any penalties

    @property
    def length_m(self) -> float:
        return math.fsum(itertools.starmap(math.dist, itertools.pairwise(self.points)))

    def truncate(self, length_m: float) -> "GraphPath":
        """Return the first `length_m` metres of the path. `goal` and `cost_m` remain those of the whole path."""
        points = self.points[:1]
        for start, end in itertools.pairwise(self.points):
            if length_m <= 0:
                break
            step_m = math.dist(start, end)
            points.append(end if step_m <= length_m else interpolate_point(start, end, length_m / step_m))
            length_m -= step_m
        return self._replace(
            points=points, places=self.places[: len(points)], segments=self.segments[: len(points) - 1]
        )


class SegmentCosts(Protocol):
    """Costs in metres that replace the segments' lengths in a search."""

    adjacency: csr_array  # of whole segments

    def compute_penalty(self, segment: SegmentKey, start: Float64Array, end: Float64Array) -> float:
        """Return the cost, beyond its length, of the part of `segment` from `start` to `end`."""


class PlaceGraph:
    def __init__(
        self,
        ids: list[str],
        positions: Sequence[Sequence[float]],
        starts: list[str],
        ends: list[str],
        via_points: Sequence[Sequence[Sequence[float]]],
        waypoints: Sequence[Sequence[Sequence[float]]] = (),
    ) -> None:
        """Build the roadmap.

        Args:
            ids: each place's id.
            positions: each place's centre.
            starts: the id of each edge's start place.
            ends: the id of each edge's end place.
            via_points: each edge's intermediate points.
            waypoints: each place's member waypoints, all of which are adjacent to its first.
        """
        self._ids = ids
        self._place_indices = {place: index for index, place in enumerate(ids)}
        # An edge may name an absent place: one written during the read, or one created after the requested time.
        is_valid = [
            start in self._place_indices and end in self._place_indices for start, end in zip(starts, ends, strict=True)
        ]
        starts, ends = list(itertools.compress(starts, is_valid)), list(itertools.compress(ends, is_valid))
        via_points = list(itertools.compress(via_points, is_valid))
        # A self-loop through each place's waypoints connects those that no edge passes through.
        loops = {place: members for place, members in zip(ids, waypoints, strict=False) if members}
        starts, ends = [*starts, *loops], [*ends, *loops]
        via_points = [
            *via_points,
            *([point for waypoint in members for point in (waypoint, members[0])] for members in loops.values()),
        ]
        centres = np.array(positions, float).reshape(-1, 3)
        start_places, end_places = (
            np.array([self._place_indices[place] for place in side], int) for side in (starts, ends)
        )
        corners = np.array(list(itertools.chain.from_iterable(via_points)), float).reshape(-1, 3)
        corner_edges = np.repeat(np.arange(len(via_points)), np.array([len(via) for via in via_points], int))
        to_start, to_end = (
            np.linalg.norm(corners - centres[side[corner_edges]], axis=1) for side in (start_places, end_places)
        )
        point_places = np.r_[
            np.arange(len(ids)), np.where(to_start <= to_end, start_places[corner_edges], end_places[corner_edges])
        ]

        points = np.r_[centres, corners] + 0.0  # converts -0.0 to 0.0, since vertices are deduplicated by their bytes
        _, unique_rows, point_vertices = np.unique(points.view("V24").ravel(), return_index=True, return_inverse=True)
        self.vertices, self._vertex_places, self._place_vertices = (
            points[unique_rows],
            point_places[unique_rows],
            point_vertices[: len(ids)],
        )

        # Concatenate the edges' vertex sequences, and connect consecutive vertices of the same edge.
        edge_indices = np.r_[np.arange(len(via_points)), corner_edges, np.arange(len(via_points))]
        order = np.argsort(edge_indices, kind="stable")
        chain = np.r_[point_vertices[start_places], point_vertices[len(ids) :], point_vertices[end_places]][order]
        pairs = np.c_[chain[:-1], chain[1:]][np.diff(edge_indices[order]) == 0]
        vertex_count = len(self.vertices)
        keys = np.unique(pairs.min(axis=1) * vertex_count + pairs.max(axis=1))
        a, b = np.divmod(keys, max(vertex_count, 1))
        lengths = np.linalg.norm(self.vertices[a] - self.vertices[b], axis=1)
        symmetric_indices = (np.r_[a, b].astype(np.int32), np.r_[b, a].astype(np.int32))
        self.adjacency = csr_array((np.r_[lengths, lengths], symmetric_indices), shape=(vertex_count, vertex_count))
        self._components = connected_components(self.adjacency, directed=False)[1]

        isolated = np.flatnonzero(np.diff(self.adjacency.indptr) == 0)
        self._segments = np.r_[np.c_[a, b], np.c_[isolated, isolated]]
        self._index_segments(np.r_[lengths, np.zeros(len(isolated))])

    def _index_segments(self, lengths: Float64Array) -> None:
        self._sample_segments, fractions = _distribute_samples(
            np.clip(np.ceil(lengths / INDEX_SAMPLE_SPACING_M), 1, MAX_SAMPLES_PER_SEGMENT).astype(int)
        )
        a, b = self.vertices[self._segments[self._sample_segments].T]
        self._sample_tree = KDTree(a + fractions[:, None] * (b - a), balanced_tree=False, compact_nodes=False)

    @cached_property
    def _segment_tree(self) -> shapely.STRtree:
        return shapely.STRtree(shapely.linestrings(self.vertices[self._segments][..., :2]))

    def find_segments_near(self, shape: shapely.Geometry, distance_m: float) -> dict[SegmentKey, Segment]:
        """Return the segments, on any floor, whose horizontal distance from `shape` is at most `distance_m`."""
        keys = self._segments[np.sort(self._segment_tree.query(shape, "dwithin", distance_m))]
        return {
            (a, b): (tuple(start), tuple(end))
            for (a, b), (start, end) in zip(keys.tolist(), self.vertices[keys].tolist(), strict=True)
        }

    def is_on_same_floor(self, segments: list[SegmentKey], location: GraphLocation) -> bool:
        """Return whether any of `segments` has an end at the height of `location`."""
        heights = self.vertices[np.array(segments, int).ravel(), 2]
        return bool((np.abs(heights - location.point[2]) <= FLOOR_TOLERANCE_M).any())

    def get_vertex_places(self, vertices: NDArray[np.intp]) -> dict[str, int]:
        """Return the places whose centres are among `vertices`, each with its centre's vertex."""
        indices = np.flatnonzero(np.isin(self._place_vertices, vertices))
        return {self._ids[index]: int(self._place_vertices[index]) for index in indices}

    def locate_place(self, place: str) -> GraphLocation | None:
        if place not in self._place_indices:
            return None
        vertex = int(self._place_vertices[self._place_indices[place]])
        return GraphLocation(self.vertices[vertex], (vertex, vertex), (0.0, 0.0))

    def project_position(self, position: Point, connected_to: GraphLocation | None = None) -> GraphLocation | None:
        """Return the nearest point of any segment on the floor of `position`, or None if all are too far away.

        With `connected_to`, only the segments of that location's connected component are considered.
        """
        # Also query below `position`: from a camera's height, the nearest samples may all be on the floor above.
        distances, samples = self._sample_tree.query(
            [position, np.subtract(position, (0, 0, MAX_HEIGHT_ABOVE_FLOOR_M))], NEAREST_SAMPLE_COUNT
        )
        segments = self._segments[np.unique(self._sample_segments[samples[np.isfinite(distances)]])]
        if connected_to:
            segments = segments[self._components[segments[:, 0]] == self._components[connected_to.vertices[0]]]
        if not len(segments):
            return None
        a, b = self.vertices[segments.T]
        direction, offset = (b - a)[:, :2], (position - a)[:, :2]
        fractions = np.clip(
            (direction * offset).sum(axis=1) / np.maximum((direction * direction).sum(axis=1), 1e-12), 0, 1
        )[:, None]
        points = np.where(fractions == 1, b, a + fractions * (b - a))
        horizontal_m, height_m = np.linalg.norm((position - points)[:, :2], axis=1), position[2] - points[:, 2]
        off_floor_m = np.abs(height_m - np.clip(height_m, -FLOOR_TOLERANCE_M, MAX_HEIGHT_ABOVE_FLOOR_M))
        best = np.argmin(horizontal_m + HEIGHT_COST_WEIGHT * np.abs(height_m) + OFF_FLOOR_COST_WEIGHT * off_floor_m)
        if np.hypot(horizontal_m[best], off_floor_m[best]) > MAX_PROJECTION_DISTANCE_M:
            return None
        to_a, to_b = np.linalg.norm([a[best], b[best]] - points[best], axis=1).tolist()
        return GraphLocation(points[best], tuple(segments[best].tolist()), (to_a, to_b))

    def sample_locations(
        self, centre: GraphLocation, radius_m: float
    ) -> tuple[Float64Array, Callable[[int], GraphLocation]]:
        """Densely sample the segments that are near `centre` and reachable from it.

        Returns:
            The points, shape (N, 3), and a function from a row index to that point's `GraphLocation`.
        """
        samples = self._sample_tree.query_ball_point(centre.point, radius_m + INDEX_SAMPLE_SPACING_M)
        segments = self._segments[np.unique(self._sample_segments[samples])]
        segments = segments[self._components[segments[:, 0]] == self._components[centre.vertices[0]]]
        a, b = self.vertices[segments.T]
        lengths = np.linalg.norm(b - a, axis=1)
        segment_indices, fractions = _distribute_samples(
            np.ceil(lengths / FINE_SAMPLE_SPACING_M).clip(1, MAX_SAMPLES_PER_SEGMENT).astype(int)
        )
        points = a[segment_indices] + fractions[:, None] * (b - a)[segment_indices]

        def get_location(row: int) -> GraphLocation:
            distances_m = lengths[segment_indices[row]] * np.array([fractions[row], 1 - fractions[row]])
            return GraphLocation(
                points[row], tuple(segments[segment_indices[row]].tolist()), tuple(distances_m.tolist())
            )

        return points, get_location

    def compute_vertex_costs(self, location: GraphLocation, costs: SegmentCosts | None) -> tuple[float, float]:
        """Return the cost in metres between `location` and each of its two vertices."""
        if costs is None or location.vertices[0] == location.vertices[1]:
            return location.distances_m
        first_m, second_m = (
            distance_m + costs.compute_penalty(location.vertices, location.point, self.vertices[vertex])
            for vertex, distance_m in zip(location.vertices, location.distances_m, strict=True)
        )
        return first_m, second_m

    def find_shortest_path(
        self, start: GraphLocation, goals: Sequence[GraphLocation | None], costs: SegmentCosts | None = None
    ) -> GraphPath | None:
        """Return the shortest path from `start` to any of `goals`, or the cheapest by `costs`, or else None."""
        component = self._components[start.vertices[0]]
        reachable = {
            index: goal for index, goal in enumerate(goals) if goal and self._components[goal.vertices[0]] == component
        }
        if not reachable:
            return None
        points, vertices, _ = (np.array(column) for column in zip(*reachable.values(), strict=True))
        start_costs_m = np.array(self.compute_vertex_costs(start, costs))
        goal_costs_m = np.array([self.compute_vertex_costs(goal, costs) for goal in reachable.values()])
        euclidean = np.linalg.norm(points - start.point, axis=1)
        same_segment_lengths = np.where((vertices == start.vertices).all(axis=1), euclidean, np.inf)
        if costs:
            for index in np.flatnonzero(np.isfinite(same_segment_lengths)):
                same_segment_lengths[index] += costs.compute_penalty(start.vertices, start.point, points[index])
        # With a growing cost limit, the search time depends on the route's neighbourhood and not on the scene's size.
        limit_m = INITIAL_SEARCH_MARGIN_M + 2 * euclidean.min()
        while True:
            path_costs_m, predecessors = dijkstra(
                (costs or self).adjacency, indices=start.vertices, limit=limit_m, return_predecessors=True
            )
            # Axes: vertex of the start's segment, goal, vertex of the goal's segment.
            lengths = start_costs_m[:, None, None] + path_costs_m[:, vertices] + goal_costs_m
            if (cost_m := float(min(lengths.min(), same_segment_lengths.min()))) <= limit_m:
                break
            limit_m *= SEARCH_LIMIT_GROWTH
        start_side, row, goal_side = np.unravel_index(lengths.argmin(), lengths.shape)
        chain = [int(vertices[row, goal_side])]
        if same_segment_lengths.min() <= lengths.min():
            row, chain = same_segment_lengths.argmin(), []
        while chain and (vertex := predecessors[start_side, chain[-1]]) >= 0:
            chain.append(vertex)
        goal_index = list(reachable)[row]
        return self._build_path(goal_index, start, chain[::-1], reachable[goal_index], cost_m)

    def _build_path(
        self, goal_index: int, start: GraphLocation, chain: list[int], goal: GraphLocation, cost_m: float
    ) -> GraphPath:
        first, last = (
            location.vertices[location.distances_m[1] < location.distances_m[0]] for location in (start, goal)
        )
        points = np.vstack([start.point, self.vertices[chain], goal.point])
        is_distinct = np.r_[True, np.diff(points, axis=0).any(axis=1)]
        place_indices = self._vertex_places[[first, *chain, last]][is_distinct]
        inner_segments = [(int(min(pair)), int(max(pair))) for pair in itertools.pairwise(chain)]
        segments = [start.vertices, *inner_segments, goal.vertices] if chain else [start.vertices]
        return GraphPath(
            goal_index,
            [(x, y, z) for x, y, z in points[is_distinct].tolist()],
            [self._ids[index] for index in place_indices],
            list(itertools.compress(segments, is_distinct[1:])),
            goal,
            cost_m,
        )


def _distribute_samples(counts: NDArray[np.int_]) -> tuple[NDArray[np.int_], Float64Array]:
    """Space `counts[i]` samples evenly on segment i. Return each sample's segment index and its fraction along it."""
    segment_indices = np.repeat(np.arange(len(counts)), counts)
    sample_indices = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return segment_indices, (sample_indices + 0.5) / counts[segment_indices]
