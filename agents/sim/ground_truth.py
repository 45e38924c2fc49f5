"""Ground truth for scoring: ObjectNav success, geodesic distances and object visibility. Agents never receive it."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from scenemem.agents.body import Camera, Floats, Observation
from scenemem.agents.sim.house import House, SimObject
from scenemem.agents.sim.mesh import build_mesh
from scenemem.memory.geometry.points import Point

GRID_RESOLUTION_M = 0.1
MAX_EDGE_LENGTH_M = 0.37  # gives 32 directions, within 1.3% of Euclidean length, and is too short to cross a wall
SUCCESS_DISTANCE_M = 1.0
MAX_SUCCESS_HEIGHT_M = 0.5  # between the robot and the object's floor
VIEWPOINT_STRIDE_CELLS = 5  # between the grid points from which visibility is tested


class Truth:
    """The ground truth of one house.

    `navigable_positions` is an (N, 3) grid over its storeys' free space and its stairs, and `navigable_points` is that
    grid's x and y.
    """

    def __init__(self, house: House) -> None:
        self.house = house
        grids = [np.insert(_sample_grid(storey.free_space), 2, storey.floor_z, axis=1) for storey in house.storeys]
        for ramp in (ramp for stairs in house.staircases for ramp in stairs.ramps):
            points = _sample_grid(ramp.area)
            grids.append(np.column_stack([points, ramp.compute_heights(points)]))
        self.navigable_positions: Floats = np.vstack(grids)
        self.navigable_points: Floats = self.navigable_positions[:, :2]
        self._tree = KDTree(self.navigable_positions)
        self._distance_fields: dict[str, Floats] = {}  # by label: the geodesic distance from each navigable point

    @cached_property
    def _grid_graph(self) -> csr_array:
        return csr_array(self._tree.sparse_distance_matrix(self._tree, MAX_EDGE_LENGTH_M, output_type="coo_matrix"))

    def _find_success_indices(self, points: Floats, label: str) -> list[int]:
        """Return the indices of the (N, 3) robot positions at which `has_reached` holds."""
        indices = set()
        geometries = np.asarray(shapely.points(points[:, :2]))
        for obj in self.house.objects:
            if obj.label == label:
                is_on_storey = np.abs(points[:, 2] - obj.floor_z) < MAX_SUCCESS_HEIGHT_M
                nearby = np.flatnonzero(is_on_storey & shapely.dwithin(obj.footprint, geometries, SUCCESS_DISTANCE_M))
                lines = shapely.shortest_line(geometries[nearby], self._clip_footprint_to_room(obj))
                indices.update(nearby[~shapely.intersects(self.house.get_storey(obj.position).walls, lines)].tolist())
        return sorted(indices)

    def _clip_footprint_to_room(self, obj: SimObject) -> shapely.Geometry:
        """Return the part of the footprint inside the object's room, since a box may penetrate the wall behind it."""
        storey = self.house.get_storey(obj.position)
        clipped = (obj.footprint & storey.find_room(obj.position).outline) - storey.walls.buffer(0.01)
        return obj.footprint.centroid if clipped.is_empty else clipped

    def has_reached(self, position: Point, label: str) -> bool:
        """Return whether such an object is on this floor within SUCCESS_DISTANCE_M, with no wall between."""
        return bool(self._find_success_indices(np.array([position]), label))

    def compute_geodesic_distance(self, position: Point, label: str) -> float:
        """Return the shortest path length in metres to a point at which `has_reached` holds, or infinity."""
        if label not in self._distance_fields:
            goals = self._find_success_indices(self.navigable_positions, label)
            unreachable = np.full(len(self.navigable_points), math.inf)
            self._distance_fields[label] = (
                dijkstra(self._grid_graph, indices=goals, min_only=True) if goals else unreachable
            )
        distances, neighbours = self._tree.query(position, k=8)
        return float((self._distance_fields[label][neighbours] + distances).min())

    def list_visible_objects(self, camera: Camera) -> list[SimObject]:
        """Return the objects that `camera` can see from some navigable pose."""
        cells = np.rint((self.navigable_points - self.navigable_points.min(axis=0)) / GRID_RESOLUTION_M)
        mesh, visible_indices = build_mesh(self.house), set()
        for x, y, z in self.navigable_positions[(cells % VIEWPOINT_STRIDE_CELLS == 0).all(axis=1)].tolist():
            for yaw_deg in range(0, 360, 360 // math.ceil(360 / camera.hfov_deg)):
                visible_indices.update(mesh.find_visible_objects(Observation.level(camera, (x, y, z), yaw_deg)))
        return [self.house.objects[index] for index in sorted(visible_indices)]


def _sample_grid(region: shapely.Polygon) -> Floats:
    """Return the (N, 2) points of a regular grid that are inside `region`."""
    min_x, min_y, max_x, max_y = region.bounds
    grid = np.mgrid[min_x:max_x:GRID_RESOLUTION_M, min_y:max_y:GRID_RESOLUTION_M].reshape(2, -1).T
    return np.asarray(grid[shapely.contains_xy(region, *grid.T)])


def compute_path_length(trajectory: Sequence[Point]) -> float:
    return sum(map(math.dist, trajectory, trajectory[1:]))
