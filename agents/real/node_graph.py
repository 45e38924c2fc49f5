"""Builds a survey's local scene graph from its occupancy map and doors, by adding room centres and intersections."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from scipy import ndimage

from scenemem.agents.body import Floats, Observation, compute_bearing, compute_yaw_difference
from scenemem.agents.models import ImageSpaceNode, LocalSceneGraph
from scenemem.agents.nav.multi_floor_map import MIN_FLOOR_SEPARATION_M
from scenemem.agents.nav.occupancy import RESOLUTION_M, OccupancyMap
from scenemem.memory.fields import PlaceKind
from scenemem.memory.geometry.arrays import Mask

_RAY_DIRECTIONS = np.array([(math.cos(angle), math.sin(angle)) for angle in np.radians(range(0, 360, 6))])


@dataclass(frozen=True)
class NodeGraphConfig:
    min_node_distance_m: float = 0.35  # a closer node is the robot's own position
    coverage_radius_m: float = 3.0  # floor this near to a survey position or a centre needs no further centre
    min_region_area_m2: float = 0.4
    max_clearance_bonus_m: float = 1.2  # wall clearance beyond this does not improve a centre
    intersection_radius_m: float = 1.6
    min_intersection_exits: int = 3  # within that radius


class DetectedDoor(NamedTuple):
    centre: Floats  # (2,), in the world frame
    half_width_m: float


class _FloorNode(NamedTuple):
    position: Floats  # (2,) or (3,), in the world frame
    kind: PlaceKind


def compute_wall_clearance(occupancy: OccupancyMap) -> Floats:
    """Return each cell's distance to the nearest wall or to the map's border, in metres."""
    padded_walls = np.pad(occupancy.walls, 1, constant_values=True)
    return np.asarray(ndimage.distance_transform_edt(~padded_walls, RESOLUTION_M)[1:-1, 1:-1])


class NodeGraphBuilder:
    """Serves one episode. A room's visible shape depends on the viewpoint, so its centres are retained."""

    def __init__(self, config: NodeGraphConfig = NodeGraphConfig()) -> None:
        self._config = config
        self._survey_positions: list[Floats] = []
        self._room_centres: list[_FloorNode] = []

    def build_graph(
        self, views: Sequence[Observation], occupancy: OccupancyMap, floor_mask: Mask, doors: Sequence[DetectedDoor]
    ) -> LocalSceneGraph:
        """Return the local scene graph for `views`, which are taken from one position.

        Args:
            occupancy: The map of these views alone.
            floor_mask: Its cells in which the floor was observed.
        """
        robot_position = np.array(views[0].position)
        self._survey_positions.append(robot_position)
        existing_positions = [*(centre.position for centre in self._room_centres), *self._survey_positions]
        covering_points = [position[:2] for position in existing_positions if _is_same_floor(position, robot_position)]
        for point in self._find_room_centres(occupancy, floor_mask, doors, covering_points):
            kind = self._classify_point(occupancy, point)
            self._room_centres.append(_FloorNode(np.append(point, robot_position[2]), kind))

        nodes = [_FloorNode(door.centre, "room_entry") for door in doors]
        nodes += [
            _FloorNode(position[:2], kind)
            for position, kind in self._room_centres
            if _is_same_floor(position, robot_position) and occupancy.explored[occupancy.world_to_cells(position)]
        ]
        robot_xy, min_distance_m = robot_position[:2], self._config.min_node_distance_m
        is_in_door = any(math.dist(door.centre, robot_xy) < min_distance_m for door in doors)
        robot_kind: PlaceKind = "room_entry" if is_in_door else self._classify_point(occupancy, robot_xy)
        nodes = [node for node in nodes if math.dist(node.position, robot_xy) >= min_distance_m]
        edges = [(_find_parent(node.position, robot_xy, nodes, doors), index) for index, node in enumerate(nodes, 1)]
        return LocalSceneGraph(robot_kind, None, [_project_node(views, node) for node in nodes], edges)

    def _find_room_centres(
        self, occupancy: OccupancyMap, floor_mask: Mask, doors: Sequence[DetectedDoor], covering_points: list[Floats]
    ) -> Iterator[Floats]:
        """Yield a (2,) centre for each region of free floor that none of `covering_points` covers.

        A point covers the floor within `coverage_radius_m` that no wall or door separates from it.
        """
        config, clearance = self._config, compute_wall_clearance(occupancy)
        x, y = np.indices(occupancy.explored.shape)
        cell_centres, barriers = occupancy.cells_to_world((x, y)), ndimage.binary_dilation(occupancy.walls)
        for door in doors:
            barriers |= np.linalg.norm(cell_centres - door.centre, axis=-1) < door.half_width_m
        is_free = occupancy.explored & ~barriers & (occupancy.cost == 1)
        is_uncovered = ndimage.binary_closing(floor_mask, iterations=2) & is_free
        for point in reversed(covering_points):  # the latest are near, and leave few cells to test
            x, y = is_uncovered.nonzero()
            is_near = np.linalg.norm(cell_centres[x, y] - point, axis=-1) < config.coverage_radius_m
            x, y = x[is_near], y[is_near]
            is_uncovered[x, y] = occupancy.is_line_blocked(barriers, cell_centres[x, y], point)
        labels, region_count = ndimage.label(is_uncovered)
        for region in (labels == label for label in range(1, region_count + 1)):
            if region.sum() * RESOLUTION_M**2 >= config.min_region_area_m2:
                points = cell_centres[region]
                centroid_distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
                clearance_bonuses = np.minimum(clearance[region], config.max_clearance_bonus_m)
                yield points[(centroid_distances - clearance_bonuses).argmin()]

    def _classify_point(self, occupancy: OccupancyMap, point: Floats) -> PlaceKind:
        """Classify a (2,) `point` by its number of exits, which are runs of unobstructed rays."""
        ray_ends = point + self._config.intersection_radius_m * _RAY_DIRECTIONS
        is_open = ~occupancy.is_line_blocked(ndimage.binary_dilation(occupancy.walls), ray_ends, point)
        exit_count = np.count_nonzero(is_open & ~np.roll(is_open, 1))
        return "intersection" if exit_count >= self._config.min_intersection_exits else "normal"


def _is_same_floor(first: Floats, second: Floats) -> bool:
    return bool(abs(first[2] - second[2]) < MIN_FLOOR_SEPARATION_M)


def _find_parent(point: Floats, robot_xy: Floats, nodes: Sequence[_FloorNode], doors: Sequence[DetectedDoor]) -> int:
    """Return the 1-based node index of the last door on the line of sight to `point`, or 0 for the robot."""
    line_of_sight = shapely.LineString([robot_xy, point])
    crossed_doors = [
        (math.dist(position, point), index)
        for index, (position, _) in enumerate(nodes, 1)
        for door in doors
        if door.centre is position is not point
        and math.dist(robot_xy, position) < line_of_sight.length
        and line_of_sight.distance(shapely.Point(position)) < door.half_width_m
    ]
    return min(crossed_doors, default=(0, 0))[1]


def _project_node(views: Sequence[Observation], node: _FloorNode) -> ImageSpaceNode:
    """Project `node` into the view that faces it most directly."""
    point = (float(node.position[0]), float(node.position[1]), views[0].position[2])
    yaw_errors = [abs(compute_yaw_difference(view.yaw_deg, compute_bearing(view.position, point))) for view in views]
    view_index = yaw_errors.index(min(yaw_errors))
    x, y = views[view_index].project_points(np.array(point)).tolist()
    return ImageSpaceNode(view_index, (x, y), node.kind)
