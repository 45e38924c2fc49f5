"""Builds a multi-floor house by stacking single-floor houses, with a stairwell between each two."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from shapely.affinity import translate

from scenemem.agents.body import Floats
from scenemem.agents.sim.house import STAIRWELL_CATEGORY, House, SimDoor, SimRoom
from scenemem.agents.sim.staircase import DOOR_WIDTH_M, StaircaseConfig, StairShape, build_staircase
from scenemem.errors import SceneMemError

DOOR_HEIGHT_M = 2.1
DOOR_CLEARANCE_M = 1.0  # of floor in front of a new door, from which objects are removed
DOOR_SPACING_M = 0.2  # between the positions that are tried along a wall
WIDTH_RANGE_M = (1.1, 1.4)
TREAD_RANGE_M = (0.25, 0.32)
RISER_COUNTS = (14, 16, 18)
_OUTWARD_NORMALS = np.array([(1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0)])


class _DoorSite(NamedTuple):
    centre: Floats  # (2,)
    blocking_ids: list[str]
    blocking_area_m2: float


def stack_houses(houses: Sequence[House], config: StaircaseConfig | None = None) -> House:
    """Return one house whose storeys are `houses`, from the lowest up. The first keeps its position.

    Each stairwell is added outside an outer wall, and the objects in front of its doors are removed.

    Args:
        config: the shape and dimensions of every staircase. By default they are sampled, seeded by the houses' names.
    """
    if not houses:
        raise SceneMemError("houses is empty, but stacking needs at least one house")
    if unsupported := [house.name for house in houses if house.structure or house.staircases]:
        raise SceneMemError(f"house {unsupported[0]!r} cannot be stacked: only ProcTHOR and generated floor plans can")
    if len({house.is_furnished for house in houses}) > 1:
        raise SceneMemError("houses must be either all furnished or all of boxes")
    stack = houses[0]
    for house in houses[1:]:
        rng = np.random.default_rng(zlib.crc32(f"{stack.name}+{house.name}".encode()))
        stack = _add_storey(stack, house, config or _sample_config(rng), rng)
    return stack


def _sample_config(rng: np.random.Generator) -> StaircaseConfig:
    shape = list(StairShape)[rng.integers(len(StairShape))]
    return StaircaseConfig(
        shape, rng.uniform(*WIDTH_RANGE_M), rng.uniform(*TREAD_RANGE_M), int(rng.choice(RISER_COUNTS))
    )


def _add_storey(stack: House, house: House, config: StaircaseConfig, rng: np.random.Generator) -> House:
    top_storey = stack.storeys[-1]
    options = [
        (normal, lower_site, upper_site)
        for normal in rng.permutation(_OUTWARD_NORMALS)
        if (lower_site := _find_door_site(top_storey, normal, rng))
        and (upper_site := _find_door_site(house, normal, rng))
    ]
    if not options:
        raise SceneMemError(f"houses {stack.name!r} and {house.name!r} have no outer wall with space for a stairwell")
    normal, lower_site, upper_site = min(options, key=lambda sites: sum(site.blocking_area_m2 for site in sites[1:]))
    # The flight takes the direction in which the upper storey's centre comes nearer to the lower one's.
    offset = (
        top_storey.floor.centroid.coords[0] - lower_site.centre - (house.floor.centroid.coords[0] - upper_site.centre)
    )
    tangent = np.array([-normal[1], normal[0]])
    axes = np.array([normal, tangent if tangent @ offset > 0 else -tangent])
    stairs = build_staircase(np.append(lower_site.centre, top_storey.floor_z), axes, config)
    translation = np.append(stairs.door_spans[1].centroid.coords[0] - upper_site.centre, stairs.top_z)
    lower = stack.without(lower_site.blocking_ids)
    upper = _translate_house(house.without(upper_site.blocking_ids), translation, f"floor-{len(stack.storeys)}-")
    heights = stairs.bottom_z, stairs.top_z
    return replace(
        lower,
        name=f"{stack.name}+{house.name}",
        rooms=(*lower.rooms, *upper.rooms, *(SimRoom(STAIRWELL_CATEGORY, stairs.outline, z) for z in heights)),
        doors=(*lower.doors, *upper.doors, *map(SimDoor, stairs.door_spans, [DOOR_HEIGHT_M] * 2, heights)),
        objects=lower.objects + upper.objects,
        staircases=(*lower.staircases, stairs),
    )


def _find_door_site(storey: House, normal: Floats, rng: np.random.Generator) -> _DoorSite | None:
    """Return the least obstructed position for a door in the outermost wall along `normal`, if it has one."""
    tangent = np.array([-normal[1], normal[0]])
    vertices = shapely.get_coordinates([room.outline for room in storey.rooms])
    wall_offset, half_width = (vertices @ normal).max(), DOOR_WIDTH_M / 2 + DOOR_SPACING_M
    corners = np.array(
        [(-0.01, -half_width), (-0.01, half_width), (-DOOR_CLEARANCE_M, half_width), (-DOOR_CLEARANCE_M, -half_width)]
    )
    outlines = [room.outline for room in storey.rooms_without_stairwells]
    footprints = np.array([obj.footprint for obj in storey.objects], object)
    sites = []
    for position in rng.permutation(np.arange((vertices @ tangent).min(), (vertices @ tangent).max(), DOOR_SPACING_M)):
        centre = wall_offset * normal + position * tangent
        clearance = shapely.Polygon(corners @ np.array([normal, tangent]) + centre)
        # The cleared floor must join the storey's free space, over more than a corner.
        if shapely.contains(outlines, clearance).any() and (storey.free_space & clearance).area > 0.2:
            indices = np.flatnonzero(shapely.intersects(footprints, clearance))
            ids = [storey.objects[index].id for index in indices]
            sites.append(_DoorSite(centre, ids, float(shapely.area(footprints[indices]).sum())))
    return min(sites, key=lambda site: site.blocking_area_m2, default=None)


def _translate_house(house: House, translation: Floats, id_prefix: str) -> House:
    x, y, z = translation.tolist()
    return replace(
        house,
        rooms=tuple(replace(room, outline=translate(room.outline, x, y), floor_z=z) for room in house.rooms),
        doors=tuple(replace(door, span=translate(door.span, x, y), floor_z=z) for door in house.doors),
        objects=tuple(
            replace(
                obj,
                id=id_prefix + obj.id,
                position=tuple((translation + obj.position).tolist()),
                support_id=obj.support_id and id_prefix + obj.support_id,
                floor_z=z,
            )
            for obj in house.objects
        ),
    )
