"""Procedurally textured floors, walls, ceiling, skirting boards, door frames and stairs for a floor plan."""

import itertools
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import shapely
from PIL import Image
from scipy.ndimage import gaussian_filter
from shapely.affinity import scale
from shapely.geometry.base import BaseGeometry

from scenemem.agents.body import Floats
from scenemem.agents.sim.house import CEILING_HEIGHT_M, WALL_THICKNESS_M, Block, House, SimDoor
from scenemem.agents.sim.triangle_meshes import Texture, TexturedSurface, compute_area_vectors, normalize_vectors

Colour = tuple[int, int, int]

TEXTURE_SIDE_PX = 512
TEXTURE_SIDE_M = 2.4
TRIM_WIDTH_M = 0.08  # of skirting boards and door frames
TRIM_DEPTH_M = 0.012  # by which they protrude from the wall
WALL_COLOURS = (
    (214, 203, 184),
    (186, 200, 208),
    (190, 203, 182),
    (205, 203, 200),
    (218, 196, 178),
    (176, 184, 196),
    (222, 212, 176),
    (198, 184, 176),
)
CEILING_TEXTURE = Texture.from_colour((255, 255, 252))
TRIM_TEXTURE = Texture.from_colour((246, 244, 238))


def _generate_noise(sigma_x_px: float, sigma_y_px: float) -> Floats:
    """Return tileable Gaussian-filtered noise with unit standard deviation."""
    white_noise = np.random.default_rng(0).normal(size=(TEXTURE_SIDE_PX, TEXTURE_SIDE_PX))
    noise = gaussian_filter(white_noise, (sigma_y_px, sigma_x_px), mode="wrap")
    return np.asarray(noise / noise.std())


def _generate_tiling(
    row_count: int, column_count: int, is_staggered: bool, brightness_std: float, joint_brightness: float
) -> Floats:
    """Return the brightness image of a grid of rectangles, each with a random brightness, and darker joints."""
    rng, (y, x) = np.random.default_rng(0), np.indices((TEXTURE_SIDE_PX, TEXTURE_SIDE_PX))
    row, local_y = np.divmod(y, TEXTURE_SIDE_PX // row_count)
    shifts = is_staggered * rng.integers(TEXTURE_SIDE_PX, size=row_count)[row]
    column, local_x = np.divmod((x + shifts) % TEXTURE_SIDE_PX, TEXTURE_SIDE_PX // column_count)
    joint_factors = np.where((local_y < 1) | (local_x < 1), joint_brightness, 1)
    return rng.normal(1, brightness_std, (row_count, column_count))[row, column] * joint_factors


def _generate_planks() -> Floats:
    return _generate_tiling(16, 2, True, 0.06, 0.65) + 0.04 * _generate_noise(25, 0.8)


def _generate_tiles() -> Floats:
    return _generate_tiling(4, 4, False, 0.02, 0.55) + 0.015 * _generate_noise(6, 6)


def _generate_carpet() -> Floats:
    return 1 + 0.05 * _generate_noise(0.6, 0.6) + 0.012 * _generate_noise(8, 8)


def _generate_plaster() -> Floats:
    return 1 + 0.005 * _generate_noise(2, 2)


# A material is a brightness pattern and its base colour.
_WOOD_MATERIALS = [(_generate_planks, colour) for colour in ((150, 108, 72), (112, 80, 58), (158, 136, 110))]
FLOOR_MATERIALS = {  # by room category; other rooms get wood
    "kitchen": [(_generate_tiles, colour) for colour in ((168, 162, 152), (128, 130, 134), (176, 140, 112))],
    "bedroom": [*_WOOD_MATERIALS, (_generate_carpet, (146, 134, 120)), (_generate_carpet, (122, 128, 138))],
}


@cache
def _make_texture(generate_pattern: Callable[[], Floats], colour: Colour) -> Texture:
    return Texture(Image.fromarray((generate_pattern()[..., None] * colour).clip(0, 255).astype(np.uint8)))


def build_structure_surfaces(house: House) -> list[TexturedSurface]:
    """Return every surface that is not an object's. An imported structure gets a ceiling, since many have none."""
    if not house.structure:
        surfaces = [
            surface.apply_transform(np.eye(3), (0, 0, storey.floor_z)) if storey.floor_z else surface
            for storey in house.storeys
            for surface in _build_floor_plan_surfaces(storey)
        ]
        for stairs in house.staircases:
            surfaces.append(_make_surface(triangulate_blocks(stairs.steps), _make_texture(*_WOOD_MATERIALS[0])))
            wall_texture = _make_texture(_generate_plaster, WALL_COLOURS[0])
            surfaces.append(_make_surface(triangulate_blocks(stairs.partitions), wall_texture))
        return surfaces
    surfaces = [surface for part in house.structure for surface in part.get_surfaces()]
    top_z = max(CEILING_HEIGHT_M, *(part.top_z for part in house.structure))
    return [*surfaces, _make_surface(_triangulate_horizontal(house.floor, top_z + 0.001)[:, ::-1], CEILING_TEXTURE)]


def triangulate_blocks(blocks: Iterable[Block]) -> Floats:
    """Return the (N, 3, 3) outward-facing triangles of prisms, whose footprints may have holes."""
    faces = []
    for footprint, bottom_z, top_z in blocks:
        faces.append(_extrude_boundary(footprint, bottom_z, top_z))
        faces += [_triangulate_horizontal(footprint, top_z), _triangulate_horizontal(footprint, bottom_z)[:, ::-1]]
    return np.concatenate(faces)


def subtract_opening(region: BaseGeometry, opening: BaseGeometry) -> BaseGeometry:
    return region if opening.is_empty else region - opening


def _build_floor_plan_surfaces(house: House) -> list[TexturedSurface]:
    """Return the surfaces of one storey, with its floor at z = 0."""
    rng = np.random.default_rng(house.texture_seed)
    framed_doors = [door for door in house.doors if door.height < CEILING_HEIGHT_M]
    extent = shapely.union_all([room.outline.buffer(WALL_THICKNESS_M / 2, join_style="mitre") for room in house.rooms])
    extent, floor_opening = subtract_opening(extent, house.ceiling_opening), house.floor_opening
    skirting = house.walls.buffer(TRIM_DEPTH_M, join_style="mitre")
    trim = [
        _extrude_boundary(skirting, 0, TRIM_WIDTH_M),
        _triangulate_horizontal(skirting, TRIM_WIDTH_M),
        *map(_build_door_frame, framed_doors),
    ]
    surfaces = [
        _make_surface(_triangulate_horizontal(extent, CEILING_HEIGHT_M)[:, ::-1], CEILING_TEXTURE),
        _make_surface(np.concatenate(trim), TRIM_TEXTURE),
    ]
    for room in house.rooms:
        materials = FLOOR_MATERIALS.get(room.category, _WOOD_MATERIALS)
        interior = room.outline.buffer(0.002, join_style="mitre")
        floor_texture = _make_texture(*materials[rng.integers(len(materials))])
        surfaces.append(
            _make_surface(_triangulate_horizontal(subtract_opening(interior, floor_opening), 0), floor_texture)
        )
        lintels = [
            _extrude_boundary(_get_door_footprint(door, WALL_THICKNESS_M), door.height, CEILING_HEIGHT_M, interior)
            for door in framed_doors
        ]
        walls = np.concatenate([_extrude_boundary(house.walls, 0, CEILING_HEIGHT_M, interior), *lintels])
        wall_texture = _make_texture(_generate_plaster, WALL_COLOURS[rng.integers(len(WALL_COLOURS))])
        surfaces.append(_make_surface(walls, wall_texture))
    return surfaces


def _get_door_footprint(door: SimDoor, thickness_m: float) -> BaseGeometry:
    return door.span.buffer(thickness_m / 2, cap_style="flat")


def _build_door_frame(door: SimDoor) -> Floats:
    """Return the (N, 3, 3) triangles of two jambs and a head."""

    def widen_door(margin_m: float) -> SimDoor:
        factor = 1 + 2 * margin_m / door.span.length
        return SimDoor(scale(door.span, factor, factor), door.height)

    head = _get_door_footprint(widen_door(TRIM_WIDTH_M), WALL_THICKNESS_M + 4 * TRIM_DEPTH_M)
    head_z = door.height - TRIM_DEPTH_M
    jambs = head - _get_door_footprint(widen_door(-2 * TRIM_DEPTH_M), 2 * WALL_THICKNESS_M)
    sides = [_extrude_boundary(jambs, 0, head_z), _extrude_boundary(head, head_z, head_z + TRIM_WIDTH_M)]
    return np.concatenate([*sides, _triangulate_horizontal(head, head_z)[:, ::-1]])


def _triangulate_horizontal(region: BaseGeometry, z: float) -> Floats:
    """Return (N, 3, 3) upward-facing triangles that cover a 2D region at height `z`."""
    polygons = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(region)))
    return shapely.get_coordinates(shapely.force_3d(polygons, z), include_z=True).reshape(-1, 4, 3)[:, :3]


def _extrude_boundary(
    region: BaseGeometry, bottom_z: float, top_z: float, clip_region: BaseGeometry | None = None
) -> Floats:
    """Return (N, 3, 3) outward-facing vertical triangles along the part of a region's boundary in `clip_region`."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(region)))
    edges = shapely.linestrings([edge for ring in rings for edge in itertools.pairwise(ring.coords)])
    segments = shapely.get_parts(edges if clip_region is None else shapely.intersection(edges, clip_region))
    endpoints = [(segment.coords[0], segment.coords[-1]) for segment in segments if segment.length]
    quads = np.array(
        [[(*start, bottom_z), (*end, bottom_z), (*end, top_z), (*start, top_z)] for start, end in endpoints]
    ).reshape(-1, 4, 3)
    return quads[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3, 3)


def _make_surface(triangles: Floats, texture: Texture) -> TexturedSurface:
    """Give triangles flat normals and planar-projected texture coordinates."""
    normals = normalize_vectors(compute_area_vectors(triangles))[:, None].repeat(3, axis=1)
    x, y, z = np.moveaxis(triangles, 2, 0)
    uv = np.where(np.abs(normals[..., 2:]) > 0.5, np.dstack([x, y]), np.dstack([x + y, z])) / TEXTURE_SIDE_M
    return TexturedSurface(triangles, normals, uv, texture)
