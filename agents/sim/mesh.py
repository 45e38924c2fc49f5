"""A house's triangle mesh, of boxes or of textured assets, for rendering and visibility queries."""

import zlib
from abc import ABC, abstractmethod
from functools import cached_property, lru_cache

import numpy as np
import shapely
from numpy.typing import NDArray

from scenemem.agents.body import Camera, Floats, Observation, compute_pixel_rays
from scenemem.agents.sim.house import CEILING_HEIGHT_M, WALL_THICKNESS_M, Block, House
from scenemem.agents.sim.procedural_textures import build_structure_surfaces, subtract_opening, triangulate_blocks
from scenemem.agents.sim.ray_casting import TriangleRayCaster
from scenemem.agents.sim.renderer import Renderer
from scenemem.agents.sim.triangle_meshes import TexturedSurface, compute_area_vectors, concatenate_triangles

WALL_OWNER = -1  # in `HouseMesh.owners`, for walls and ceilings
FLOOR_OWNER = -2
MIN_SUPPORT_HEIGHT_M = 0.35  # a supporting object's box is never truncated below this
MISS_DISTANCE = 1e9  # of a ray that hits nothing, such as one that passes between two adjacent triangles
# An object is visible if one of these points is: its centre, and a point towards each corner, in fractions of its box.
VISIBILITY_SAMPLES = np.array(
    [[0, 0, 0], *([x, y, z] for x in (-0.35, 0.35) for y in (-0.35, 0.35) for z in (-0.25, 0.45))]
)


class HouseMesh(ABC):
    """All geometry is in the world frame. Image shapes are (rows, columns)."""

    house: House
    triangles: NDArray[np.float32]  # (N, 3, 3), facing outwards
    owners: NDArray[np.int64]  # (N,): an index into `house.objects`, WALL_OWNER or FLOOR_OWNER
    _visibility_points: Floats  # (objects, len(VISIBILITY_SAMPLES), 3), with the centre first

    @abstractmethod
    def _intersect_rays(self, origin: Floats, rays: Floats) -> tuple[NDArray[np.int64], Floats]:
        """Return each (N, 3) ray's first triangle (-1 for a miss), and its distance in multiples of the ray."""

    def _cast_rays(self, origin: Floats, directions: Floats) -> tuple[NDArray[np.int64], Floats]:
        rays, shape = np.ascontiguousarray(directions.reshape(-1, 3), np.float64), directions.shape[:-1]
        triangle_indices, distances = self._intersect_rays(origin, rays)
        return triangle_indices.reshape(shape), np.where(triangle_indices < 0, MISS_DISTANCE, distances).reshape(shape)

    def compute_hit_distances(self, origin: Floats, directions: Floats) -> NDArray[np.float32]:
        """Return the distance to the first hit along each (..., 3) direction, in multiples of that direction."""
        return self._cast_rays(origin, directions)[1].astype(np.float32)

    def find_hit_triangles(self, origin: Floats, directions: Floats) -> NDArray[np.int64]:
        """Return the index of the first triangle along each (..., 3) direction, or -1."""
        return self._cast_rays(origin, directions)[0]

    def render_depth(self, camera: Camera, world_from_camera: Floats, shape: tuple[int, int]) -> NDArray[np.float32]:
        rays = compute_pixel_rays(camera, *shape) @ world_from_camera[:3, :3].T
        return self.compute_hit_distances(world_from_camera[:3, 3], rays)

    @abstractmethod
    def render_colour(self, camera: Camera, world_from_camera: Floats, shape: tuple[int, int]) -> NDArray[np.uint8]: ...

    def render_rgbd(
        self, camera: Camera, world_from_camera: Floats, shape: tuple[int, int]
    ) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        """Return the depth image and the RGB image."""
        return self.render_depth(camera, world_from_camera, shape), self.render_colour(camera, world_from_camera, shape)

    def find_visible_objects(self, view: Observation) -> list[int]:
        """Return the indices of the objects that are within the camera's range and at least partly visible."""
        camera_position = view.world_from_camera[:3, 3]
        squared_distances = ((self._visibility_points[:, 0] - camera_position) ** 2).sum(axis=1)
        indices_in_range = np.flatnonzero(squared_distances <= view.camera.range_m**2)
        points = self._visibility_points[indices_in_range]
        is_in_image = view.is_in_image(points)
        point_owners = indices_in_range[is_in_image.nonzero()[0]]
        if not len(point_owners):
            return []
        hit_owners = self.owners[self.find_hit_triangles(camera_position, points[is_in_image] - camera_position)]
        return sorted(set(point_owners[hit_owners == point_owners].tolist()))


class BoxMesh(HouseMesh):
    """Extruded walls and a flat-shaded box for each object."""

    def __init__(self, house: House) -> None:
        self.house = house
        parts = [
            (np.add(triangles, (0, 0, storey.floor_z)), owner)
            for storey in house.storeys
            for triangles, owner in _triangulate_storey(storey)
        ]
        for stairs in house.staircases:
            parts += [
                (triangulate_blocks(stairs.steps), FLOOR_OWNER),
                (triangulate_blocks(stairs.partitions), WALL_OWNER),
            ]
        visibility_points = []
        for index, obj in enumerate(house.objects):
            # The box of a bed or a shelf would enclose the objects on it, so it is truncated at the lowest of them.
            support_heights = [
                max(child.bottom_z, obj.floor_z + MIN_SUPPORT_HEIGHT_M)
                for child in house.objects
                if child.support_id == obj.id
            ]
            top_z = max(min([obj.top_z, *support_heights]), obj.bottom_z + 0.01)
            parts.append((_triangulate_box(obj.corners, obj.bottom_z, top_z), index))
            x_edge, y_edge = obj.corners[1] - obj.corners[0], obj.corners[3] - obj.corners[0]
            axes = np.array([[*x_edge, 0], [*y_edge, 0], [0, 0, top_z - obj.bottom_z]])
            visibility_points.append(VISIBILITY_SAMPLES @ axes + (*obj.position[:2], (top_z + obj.bottom_z) / 2))
        self.triangles = np.concatenate([triangles for triangles, _ in parts]).astype(np.float32)
        self.owners = np.concatenate([np.full(len(triangles), owner) for triangles, owner in parts])
        self._visibility_points = np.array(visibility_points).reshape(-1, len(VISIBILITY_SAMPLES), 3)
        self._ray_caster = TriangleRayCaster(self.triangles)

    @cached_property
    def colours(self) -> NDArray[np.uint8]:
        """The (N, 3) RGB colour of each triangle: a hash of its object's label, shaded by its normal."""
        object_colours = [list(zlib.crc32(obj.label.encode()).to_bytes(4)[:3]) for obj in self.house.objects]
        palette = np.array([*object_colours, (150, 115, 80), (235, 230, 220)])  # ends with FLOOR_OWNER and WALL_OWNER
        normals = np.cross(self.triangles[:, 1] - self.triangles[:, 0], self.triangles[:, 2] - self.triangles[:, 0])
        intensities = np.abs(normals) @ (0.7, 0.85, 1.0) / np.maximum(np.abs(normals).sum(axis=1), 1e-12)
        return np.asarray(palette[self.owners] * intensities[:, None], np.uint8)

    def _intersect_rays(self, origin: Floats, rays: Floats) -> tuple[NDArray[np.int64], Floats]:
        return self._ray_caster.cast_rays(np.tile(np.asarray(origin, np.float64), (len(rays), 1)), rays)

    def render_colour(self, camera: Camera, world_from_camera: Floats, shape: tuple[int, int]) -> NDArray[np.uint8]:
        rays = compute_pixel_rays(camera, *shape) @ world_from_camera[:3, :3].T
        return self.colours[self.find_hit_triangles(world_from_camera[:3, 3], rays)]


class TexturedMesh(HouseMesh):
    """The textured triangles of a furnished house's structure and assets. Needs the `render` extra."""

    def __init__(self, house: House) -> None:
        surfaces, owners = zip(*collect_house_surfaces(house), strict=True)
        triangles = concatenate_triangles(surfaces)
        self.house, self.triangles, self._renderer = house, triangles.astype(np.float32), Renderer(surfaces)
        self.owners = np.repeat(owners, [len(surface.triangles) for surface in surfaces])
        lowest_z, highest_z = triangles[..., 2].min(axis=1), triangles[..., 2].max(axis=1)
        is_floor = highest_z < 0.02
        for storey in house.storeys[1:]:
            is_floor |= (lowest_z > storey.floor_z - 0.02) & (highest_z < storey.floor_z + 0.02)
        self.owners[(self.owners == WALL_OWNER) & is_floor] = FLOOR_OWNER
        visibility_points = [
            [obj.position, *_sample_surface_points(triangles[self.owners == index], len(VISIBILITY_SAMPLES) - 1)]
            for index, obj in enumerate(house.objects)
        ]
        self._visibility_points = np.array(visibility_points).reshape(-1, len(VISIBILITY_SAMPLES), 3)

    def _intersect_rays(self, origin: Floats, rays: Floats) -> tuple[NDArray[np.int64], Floats]:
        return self._renderer.cast_rays(origin, rays)

    def render_depth(self, camera: Camera, world_from_camera: Floats, shape: tuple[int, int]) -> NDArray[np.float32]:
        return self._renderer.render_depth(camera, world_from_camera, shape)

    def render_colour(self, camera: Camera, world_from_camera: Floats, shape: tuple[int, int]) -> NDArray[np.uint8]:
        return self.render_rgbd(camera, world_from_camera, shape)[1]

    def render_rgbd(
        self, camera: Camera, world_from_camera: Floats, shape: tuple[int, int]
    ) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        return self._renderer.render_rgbd(camera, world_from_camera, shape)


@lru_cache(maxsize=4)
def build_mesh(house: House) -> HouseMesh:
    return TexturedMesh(house) if house.is_furnished else BoxMesh(house)


def collect_house_surfaces(house: House) -> list[tuple[TexturedSurface, int]]:
    """Return each surface of a furnished house with its owner: an object index, or WALL_OWNER for the structure."""
    object_surfaces = [(surface, index) for index, obj in enumerate(house.objects) for surface in obj.get_surfaces()]
    return [(surface, WALL_OWNER) for surface in build_structure_surfaces(house)] + object_surfaces


def _triangulate_storey(storey: House) -> list[tuple[Floats, int]]:
    """Return the triangles and the owner of each part of a storey's structure, with its floor at z = 0."""
    bounds = shapely.box(*storey.walls.bounds)
    floor = Block(subtract_opening(bounds, storey.floor_opening), -WALL_THICKNESS_M, 0)
    ceiling = Block(
        subtract_opening(bounds, storey.ceiling_opening), CEILING_HEIGHT_M, CEILING_HEIGHT_M + WALL_THICKNESS_M
    )
    parts = [(triangulate_blocks([floor]), FLOOR_OWNER), (triangulate_blocks([ceiling]), WALL_OWNER)]
    wall_rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(storey.walls)))
    parts += [(_extrude_ring(_get_ring_vertices(ring), 0, CEILING_HEIGHT_M), WALL_OWNER) for ring in wall_rings]
    for door in storey.doors:
        if door.height < CEILING_HEIGHT_M:
            lintel = shapely.orient_polygons(door.span.buffer(WALL_THICKNESS_M / 2, cap_style="flat"))
            lintel_corners = _get_ring_vertices(lintel.exterior)
            parts.append((_triangulate_box(lintel_corners, door.height, CEILING_HEIGHT_M), WALL_OWNER))
    return parts


def _get_ring_vertices(ring: shapely.LinearRing) -> Floats:
    return np.array(ring.coords)[:-1]


def _extrude_ring(ring: Floats, bottom_z: float, top_z: float) -> Floats:
    """Return the (2N, 3, 3) vertical faces over an (N, 2) closed ring. They face outwards if it is anticlockwise."""
    lower, upper = (np.column_stack([ring, np.full(len(ring), z)]) for z in (bottom_z, top_z))
    next_lower, next_upper = np.roll(lower, -1, axis=0), np.roll(upper, -1, axis=0)
    return np.concatenate([np.stack([lower, next_lower, next_upper], 1), np.stack([lower, next_upper, upper], 1)])


def _triangulate_box(corners: Floats, bottom_z: float, top_z: float) -> Floats:
    """Return the (12, 3, 3) faces of an upright box with (4, 2) anticlockwise corners."""
    lower, upper = (np.column_stack([corners, np.full(4, z)]) for z in (bottom_z, top_z))
    sides = _extrude_ring(corners, bottom_z, top_z)
    return np.concatenate([sides, upper[[[0, 1, 2], [0, 2, 3]]], lower[[[2, 1, 0], [3, 2, 0]]]])


def _sample_surface_points(triangles: Floats, count: int) -> Floats:
    """Return (count, 3) triangle centroids, at equal intervals of cumulative area."""
    cumulative_areas = np.linalg.norm(compute_area_vectors(triangles), axis=1).cumsum()
    indices = np.searchsorted(cumulative_areas, (np.arange(count) + 0.5) / count * cumulative_areas[-1])
    points: Floats = triangles[indices].mean(axis=1)
    return points
