"""A house: room polygons, doors, objects and staircases, in metres with z up and the lowest floor at z = 0."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial.transform import Rotation
from shapely import LineString, Polygon
from shapely.affinity import rotate, translate
from shapely.geometry.base import BaseGeometry

from scenemem.agents.body import ROBOT_RADIUS_M, Floats
from scenemem.agents.sim.mesh_asset import MeshAsset, compute_asset_footprint
from scenemem.agents.sim.triangle_meshes import TexturedSurface
from scenemem.errors import SceneMemError
from scenemem.memory.fields import PlaceKind
from scenemem.memory.geometry.arrays import make_yaw_rotation
from scenemem.memory.geometry.points import Point

WALL_THICKNESS_M = 0.1
CEILING_HEIGHT_M = 2.6
STOREY_HEIGHT_M = 2.8  # from floor to floor
MAX_STEP_HEIGHT_M = 0.25  # that the robot climbs or descends in one move
STAIRWELL_CATEGORY = "stairs"
COLLISION_HEIGHT_RANGE_M = (0.15, 0.9)  # the robot drives over lower geometry, and under higher geometry
MAX_MOVABLE_SIZE_M = 1.45  # longest side of an object that one person can carry


@dataclass(frozen=True)
class SimRoom:
    category: str
    outline: Polygon
    floor_z: float = 0.0  # of its storey


@dataclass(frozen=True)
class SimDoor:
    """An opening in a wall. One with the ceiling's height represents an open-plan boundary."""

    span: LineString  # across the opening, along the wall
    height: float
    floor_z: float = 0.0  # of its storey


@dataclass(frozen=True)
class SimObject:
    """A ground-truth object: an upright oriented bounding box, optionally filled by a mesh asset."""

    id: str
    label: str
    position: Point  # of the box's centre
    size: Point
    yaw_deg: float = 0.0
    support_id: str | None = None  # of the object that it rests on
    asset: MeshAsset | None = None  # set in a furnished house
    is_fixed: bool = False  # built in or mounted
    floor_z: float = 0.0  # of its storey

    @property
    def bottom_z(self) -> float:
        return self.position[2] - self.size[2] / 2

    @property
    def top_z(self) -> float:
        return self.position[2] + self.size[2] / 2

    @cached_property
    def corners(self) -> Floats:
        """The (4, 2) corners of the footprint in the world frame, anticlockwise."""
        local_corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * self.size[:2] / 2
        corners: Floats = local_corners @ make_yaw_rotation(math.radians(self.yaw_deg))[:2, :2].T + self.position[:2]
        return corners

    @cached_property
    def footprint(self) -> Polygon:
        return Polygon(self.corners)

    @cached_property
    def collision_footprint(self) -> BaseGeometry:
        """The projection onto the floor of the geometry within COLLISION_HEIGHT_RANGE_M."""
        min_z, max_z = (self.floor_z + height for height in COLLISION_HEIGHT_RANGE_M)
        if self.top_z <= min_z or self.bottom_z >= max_z:
            return Polygon()
        if self.asset is None:
            return self.footprint
        local_footprint = compute_asset_footprint(
            self.asset, self.size, *(round(z - self.position[2], 2) for z in (min_z, max_z))
        )
        return translate(rotate(local_footprint, self.yaw_deg, origin=(0, 0)), *self.position[:2])

    @property
    def plan_outline(self) -> BaseGeometry:
        """The outline in a floor plan, which for an L-shaped object is smaller than the box's footprint."""
        return self.footprint if self.collision_footprint.is_empty else self.collision_footprint

    def get_surfaces(self) -> list[TexturedSurface]:
        """Return the asset's surfaces in the world frame, scaled to the bounding box."""
        if self.asset is None:
            return []
        rotation = Rotation.from_euler("z", self.yaw_deg, degrees=True).as_matrix()
        return [
            surface.apply_transform(rotation * np.divide(self.size, self.asset.size), self.position)
            for surface in self.asset.surfaces
        ]


@dataclass(frozen=True)
class GroundTruthNode:
    """A ground-truth SNA node: a door's centre, or the navigable point nearest to a room's centroid."""

    position: Point
    kind: PlaceKind


class Block(NamedTuple):
    """A solid vertical prism."""

    footprint: BaseGeometry
    bottom_z: float
    top_z: float


class Ramp(NamedTuple):
    """The robot's configuration space on a flight or a landing. Its height is linear from `start` to `end`."""

    area: Polygon
    start: Floats  # (3,)
    end: Floats

    def compute_heights(self, points: Floats) -> Floats:
        """Return the robot's z at (..., 2) points."""
        run = (self.end - self.start)[:2]
        fractions = np.clip((points - self.start[:2]) @ run / (run @ run), 0, 1)
        return np.asarray(self.start[2] + fractions * (self.end[2] - self.start[2]))


@dataclass(frozen=True, eq=False)
class Staircase:
    """A stairwell with a door on each of two storeys. All geometry is in the world frame."""

    bottom_z: float
    outline: Polygon
    door_spans: tuple[LineString, LineString]  # lower and upper
    shafts: tuple[Polygon, Polygon]  # the outline without the lower landing, and without the upper one
    steps: tuple[Block, ...]  # with the half landing and the upper landing's slab
    partitions: tuple[Block, ...]  # walls and railings, in addition to the storeys' own walls
    ramps: tuple[Ramp, ...]

    @property
    def top_z(self) -> float:
        return self.bottom_z + STOREY_HEIGHT_M


@dataclass(frozen=True, eq=False)
class House:
    """The 2D geometry (`floor`, `walls` and `free_space`) exists for one storey: see `storeys` and `get_storey`."""

    name: str
    rooms: tuple[SimRoom, ...]
    doors: tuple[SimDoor, ...]
    objects: tuple[SimObject, ...]
    texture_seed: int | None = None  # selects the floor and wall textures of a furnished floor plan
    structure: tuple[SimObject, ...] = ()  # the wall and floor meshes of an imported house
    staircases: tuple[Staircase, ...] = ()  # of a storey: those that start or end on it

    @cached_property
    def storeys(self) -> tuple["House", ...]:
        """Each storey as a house, from the lowest up. A single-floor house is its own storey."""
        heights = sorted({room.floor_z for room in self.rooms})
        if len(heights) < 2:
            return (self,)
        return tuple(
            replace(
                self,
                rooms=tuple(room for room in self.rooms if room.floor_z == z),
                doors=tuple(door for door in self.doors if door.floor_z == z),
                objects=tuple(obj for obj in self.objects if obj.floor_z == z),
                texture_seed=None if self.texture_seed is None else self.texture_seed + index,
                staircases=tuple(stairs for stairs in self.staircases if z in (stairs.bottom_z, stairs.top_z)),
            )
            for index, z in enumerate(heights)
        )

    @property
    def is_multi_floor(self) -> bool:
        return len(self.storeys) > 1

    @property
    def rooms_without_stairwells(self) -> list[SimRoom]:
        """The rooms that an exploration is scored on."""
        return [room for room in self.rooms if room.category != STAIRWELL_CATEGORY]

    @cached_property
    def floor_z(self) -> float:
        """The height of the lowest floor."""
        return min((room.floor_z for room in self.rooms), default=0.0)

    def get_storey(self, position: Point) -> "House":
        """Return the storey of a robot or an object at `position`. A staircase belongs to the storey below it."""
        return next((storey for storey in self.storeys[:0:-1] if position[2] > storey.floor_z - 0.1), self.storeys[0])

    def _validate_single_floor(self) -> None:
        if self.is_multi_floor:
            raise SceneMemError(
                f"house {self.name!r} has {len(self.storeys)} floors, and 2D geometry exists only for one: "
                "use `storeys` or `get_storey`"
            )

    @property
    def is_furnished(self) -> bool:
        """Whether the house is rendered from textured meshes, not from boxes."""
        return self.texture_seed is not None or bool(self.structure)

    @property
    def movable(self) -> list[SimObject]:
        """The objects that one person could carry: not fixed, not too large, and supporting nothing."""
        support_ids = {obj.support_id for obj in self.objects}
        unattached = (obj for obj in self.objects if not obj.is_fixed and obj.id not in support_ids)
        return [obj for obj in unattached if max(obj.size) < MAX_MOVABLE_SIZE_M]

    @cached_property
    def floor(self) -> BaseGeometry:
        self._validate_single_floor()
        return shapely.union_all([room.outline.buffer(0.01, join_style="mitre") for room in self.rooms])

    @cached_property
    def walls(self) -> BaseGeometry:
        self._validate_single_floor()
        closed_walls = shapely.union_all(
            [room.outline.exterior.buffer(WALL_THICKNESS_M / 2, join_style="mitre") for room in self.rooms]
        )
        openings = [door.span.buffer(WALL_THICKNESS_M * 0.6, cap_style="flat") for door in self.doors]
        walls = (closed_walls - shapely.union_all(openings)).simplify(0.005)
        shapely.prepare(walls)
        return walls

    @property
    def floor_opening(self) -> BaseGeometry:
        """The hole in this storey's floor, over the staircase that leads up to it. Empty if there is none."""
        return shapely.union_all([stairs.shafts[1] for stairs in self.staircases if stairs.top_z == self.floor_z])

    @property
    def ceiling_opening(self) -> BaseGeometry:
        """The hole in this storey's ceiling, over the staircase that leads up from it. Empty if there is none."""
        return shapely.union_all([stairs.outline for stairs in self.staircases if stairs.bottom_z == self.floor_z])

    @cached_property
    def free_space(self) -> Polygon:
        """The largest connected component of the robot's collision-free configuration space."""
        obstacles = [
            self.walls,
            *(stairs.shafts[stairs.top_z == self.floor_z] for stairs in self.staircases),
            *(obj.collision_footprint for obj in self.objects if not obj.collision_footprint.is_empty),
        ]
        components = shapely.get_parts(self.floor - shapely.union_all(obstacles).buffer(ROBOT_RADIUS_M, quad_segs=3))
        free_space: Polygon = max(components, key=lambda component: component.area, default=Polygon())
        shapely.prepare(free_space)
        return free_space

    @cached_property
    def nodes(self) -> tuple[GroundTruthNode, ...]:
        """The reachable SNA nodes. In a few houses, furniture makes a room unreachable."""
        if self.is_multi_floor:
            return tuple(node for storey in self.storeys for node in storey.nodes)
        door_centres = [door.span.centroid for door in self.doors]
        nodes = [
            GroundTruthNode((centre.x, centre.y, self.floor_z), "room_entry")
            for centre in door_centres
            if self.free_space.distance(centre) < 0.5
        ]
        eroded_space = self.free_space.buffer(-0.1)
        for room in self.rooms:
            interior = room.outline.buffer(-0.3) & eroded_space
            if not interior.is_empty:
                x, y = shapely.shortest_line(interior, room.outline.centroid).coords[0]
                kind: PlaceKind = "stairs" if room.category == STAIRWELL_CATEGORY else "normal"
                nodes.append(GroundTruthNode((x, y, self.floor_z), kind))
        return tuple(nodes)

    def find_room(self, position: Point) -> SimRoom:
        """Return the room that contains `position`, or else the nearest room on its storey."""
        rooms = self.get_storey(position).rooms
        return rooms[int(shapely.distance([room.outline for room in rooms], shapely.Point(position[:2])).argmin())]

    def find_navigable_position(self, position: Point) -> Point | None:
        """Return the collision-free position within MAX_STEP_HEIGHT_M above or below `position`, or None."""
        x, y, z = position
        heights = [storey.floor_z for storey in self.storeys if shapely.contains_xy(storey.free_space, x, y)]
        for ramp in (ramp for stairs in self.staircases for ramp in stairs.ramps):
            if shapely.contains_xy(ramp.area, x, y):
                heights.append(float(ramp.compute_heights(np.array([x, y]))))
        return next(((x, y, height) for height in heights if abs(height - z) <= MAX_STEP_HEIGHT_M), None)

    def random_start(self, rng: np.random.Generator) -> tuple[Point, float]:
        """Sample a start position with some clearance, and a yaw in degrees."""
        if self.is_multi_floor:
            return self.storeys[rng.integers(len(self.storeys))].random_start(rng)
        eroded_space = self.free_space.buffer(-0.15)
        while True:
            x, y = rng.uniform(eroded_space.bounds[:2], eroded_space.bounds[2:]).tolist()
            if shapely.contains_xy(eroded_space, x, y):
                return (x, y, self.floor_z), 30.0 * int(rng.integers(12))

    def without(self, ids: Collection[str]) -> "House":
        """Return a copy without these objects and the objects that rest on them."""
        return replace(self, objects=tuple(obj for obj in self.objects if not {obj.id, obj.support_id} & set(ids)))

    def with_moved(self, obj: SimObject, position: Point, support_id: str | None = None) -> "House":
        """Return a copy with the centre of `obj` at `position`. The objects that rest on it move with it."""
        translation, floor_z = np.subtract(position, obj.position), self.get_storey(position).floor_z

        def apply_move(candidate: SimObject) -> SimObject:
            if candidate.id == obj.id:
                return replace(candidate, position=position, support_id=support_id, floor_z=floor_z)
            if candidate.support_id == obj.id:
                return replace(candidate, position=tuple((translation + candidate.position).tolist()), floor_z=floor_z)
            return candidate

        return replace(self, objects=tuple(map(apply_move, self.objects)))

    def with_scattered(
        self, objects: Collection[SimObject], rng: np.random.Generator, min_distance_m: float = 3.0
    ) -> "House":
        """Return a copy with each object moved at least `min_distance_m`, to free floor where it blocks no path.

        An object stays on its storey, and in place if no such position is sampled.
        """
        house = self
        for obj in objects:
            storey = house.get_storey(obj.position)
            region: BaseGeometry = storey.free_space.buffer(-math.hypot(*obj.size[:2]) / 2 - 2 * ROBOT_RADIUS_M)
            region -= shapely.Point(obj.position[:2]).buffer(min_distance_m)
            region -= shapely.union_all(
                [door.span.buffer(1.0) for door in storey.doors] + [stairs.outline for stairs in storey.staircases]
            )
            samples = rng.uniform(storey.free_space.bounds[:2], storey.free_space.bounds[2:], (2000, 2))
            for x, y in samples[shapely.contains_xy(region, *samples.T)][:1].tolist():
                house = house.with_moved(obj, (x, y, storey.floor_z + obj.size[2] / 2))
        return house
