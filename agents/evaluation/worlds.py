"""Loads houses and buildings, and wraps one as an exploration episode: the agent's inputs and the ground truth."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import networkx as nx
import numpy as np
import shapely

from scenemem.agents.body import EXPLORER_CAMERA, Action, Observation
from scenemem.agents.evaluation.plots import draw_house, project_to_plot
from scenemem.agents.evaluation.sensor_setup import create_body, create_models
from scenemem.agents.explorer.walker import MapWalker, Walker
from scenemem.agents.models import Models
from scenemem.agents.nav.multi_floor_map import MIN_FLOOR_SEPARATION_M
from scenemem.agents.nav.occupancy import OccupancyMap
from scenemem.agents.sim.furnish import furnish_house
from scenemem.agents.sim.generate import generate_house
from scenemem.agents.sim.ground_truth import Truth
from scenemem.agents.sim.house import House
from scenemem.agents.sim.imported_house import import_house, is_importable_house
from scenemem.agents.sim.item_placement import place_items
from scenemem.agents.sim.noise import Noise
from scenemem.agents.sim.procthor import read_houses
from scenemem.agents.sim.stacking import stack_houses
from scenemem.agents.sim.viewpoint_graphs import (
    Building,
    ViewpointWalker,
    create_building_oracles,
    list_building_files,
    read_building,
)
from scenemem.errors import SceneMemError
from scenemem.memory.geometry.points import Point

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROOM_BOUNDARY_MARGIN_M = 0.15  # a place this near to a room's boundary, as in a doorway, belongs to no room

Site = House | Building


class ExplorationWorld(Protocol):
    """The agent receives `walker` and `models`. Everything else is for scoring."""

    walker: Walker
    models: Models
    trajectory: list[Point]
    occupancy_coverage: list[float]  # the explored fraction of the floor per trajectory point; empty for a building
    nodes: list[Point]  # the ground-truth SNA nodes
    room_categories: list[str]
    horizon_m: float  # the path length over which AUC is computed, for every policy

    def find_room_index(self, position: Point) -> int | None:
        """Return an index into `room_categories`, or None if `position` is in no room."""

    def list_visible_objects(self) -> list[tuple[str, Point]]:
        """Return the label and position of each object that is visible from some reachable pose."""

    def draw(self, axes: "Axes") -> None: ...

    def project_to_plot(self, points: Sequence[Point]) -> Sequence[Point]:
        """Return where `draw` shows each point."""


def read_sites(
    path: Path | None,
    count: int,
    skip: int = 0,
    furniture: Path | None = None,
    *,
    items: Path | None = None,
    misplaced: float = 0.0,
    floors: int = 1,
) -> Sequence[Site]:
    """Return up to `count` houses or buildings from `path`, after the first `skip`. If it is None, generate houses.

    Args:
        furniture: an asset directory, whose textured meshes replace the houses' boxes.
        items: a directory of scanned items, some of which are placed on the furniture.
        misplaced: the fraction of `furniture` to place against the priors.
        floors: the number of consecutive floor plans to stack into each house. `skip` counts floor plans.
    """
    if misplaced and furniture is None:
        raise SceneMemError(f"misplaced={misplaced} applies to the assets of --furniture, which is not set")
    if floors < 1:
        raise SceneMemError(f"floors={floors} must be at least 1")
    sites = _load_sites(path, count * floors, skip)
    if furniture is None and items is None and floors == 1:
        return sites
    if not (houses := [site for site in sites if isinstance(site, House)]):
        raise SceneMemError(f"--furniture, --items and --floors need floor plans, but {path} contains viewpoint graphs")
    if furniture:
        houses = [furnish_house(plan, furniture, misplaced_fraction=misplaced) for plan in houses]
    if items:
        houses = [place_items(house, items) for house in houses]
    if len(houses) < floors:
        raise SceneMemError(
            f"floors={floors} needs that many floor plans, but {path} has {len(houses)} after skip={skip}"
        )
    if floors == 1:
        return houses
    return [stack_houses(houses[start : start + floors]) for start in range(0, len(houses) - floors + 1, floors)]


def _load_sites(path: Path | None, count: int, skip: int) -> Sequence[Site]:
    if path is None:
        return [generate_house(seed, 4 + seed % 5) for seed in range(skip, skip + count)]
    sites: Sequence[Site]
    if is_importable_house(path):
        sites = [] if skip else [import_house(path)]
    elif files := list_building_files(path):
        sites = [read_building(file) for file in files[skip : skip + count]]
    else:
        sites = read_houses(path, skip + count)[skip:]
    if not sites:
        raise SceneMemError(f"{path} has no house or building at index {skip} (indices start at 0)")
    return sites


def create_world(
    site: Site, seed: int, colour: bool = False, *, real: bool = False, noisy: bool = False, rgb_only: bool = False
) -> ExplorationWorld:
    """Set up an episode whose start and noise depend on `seed`.

    Args:
        colour: render colour images, for a VLM.
        real: use real models instead of oracles.
        noisy: add errors to the depth images and poses.
        rgb_only: give the agent no depth images, and the real models that need none.
    """
    if isinstance(site, House):
        return HouseWorld(site, seed, colour, real=real, noisy=noisy, rgb_only=rgb_only)
    if colour or rgb_only:
        raise SceneMemError(f"building {site.name!r} is a viewpoint graph, which has no images for a real model")
    if noisy:
        raise SceneMemError(f"building {site.name!r} is a viewpoint graph, which has no depth images for --noisy")
    return BuildingWorld(site, seed)


class HouseWorld:
    """Also the walker's `Body`, so that it can measure occupancy coverage from every observation."""

    horizon_m = 60.0  # per floor

    def __init__(
        self,
        house: House,
        seed: int,
        colour: bool = False,
        *,
        real: bool = False,
        noisy: bool = False,
        rgb_only: bool = False,
    ) -> None:
        self._house, self._truth, self.horizon_m = house, Truth(house), HouseWorld.horizon_m * len(house.storeys)
        start = house.random_start(np.random.default_rng(seed))
        self._body = create_body(
            house,
            *start,
            EXPLORER_CAMERA,
            rendered=colour or real,
            noise_seed=seed if noisy else None,
            rgb_only=rgb_only,
        )
        positions, rooms = self._truth.navigable_positions, house.rooms_without_stairwells
        self._floor_points = {
            storey.floor_z: positions[positions[:, 2] == storey.floor_z, :2] for storey in house.storeys
        }
        self._maps = {z: OccupancyMap() for z in self._floor_points}
        self._explored_counts = dict.fromkeys(self._floor_points, 0)
        for z, points in self._floor_points.items():
            self._maps[z].grow_to_include(points)
        self._room_interiors = [room.outline.buffer(-ROOM_BOUNDARY_MARGIN_M) for room in rooms]
        self._room_heights = np.array([room.floor_z for room in rooms])
        self.trajectory = self._body.trajectory
        self.occupancy_coverage: list[float] = []
        self.nodes = [node.position for node in house.nodes]
        self.room_categories = [room.category for room in rooms]
        self._rgb_only = rgb_only
        self.walker: Walker
        if rgb_only:
            from scenemem.agents.rgb.floor_segmenter import FloorSegmenter
            from scenemem.agents.rgb.models import load_rgb_models
            from scenemem.agents.rgb.walker import RgbWalker

            segmenter = FloorSegmenter()
            self.models, self.walker = load_rgb_models(segmenter), RgbWalker(self, segmenter)
        else:
            self.models, self.walker = create_models(house, seed, real=real), MapWalker(self)

    def observe(self) -> Observation:
        view = self._body.observe()
        if occupancy := self._maps.get(z := view.position[2]):  # there is none on stairs
            occupancy.update(view)
            self._explored_counts[z] = int(occupancy.explored[occupancy.world_to_cells(self._floor_points[z])].sum())
        coverage = sum(self._explored_counts.values()) / sum(map(len, self._floor_points.values()))
        self.occupancy_coverage[len(self.trajectory) - 1 :] = [coverage]
        return replace(view, depth=None) if self._rgb_only else view

    def act(self, action: Action) -> None:
        self._body.act(action)

    def find_room_index(self, position: Point) -> int | None:
        is_inside = shapely.contains_xy(self._room_interiors, *position[:2])
        is_inside &= np.abs(self._room_heights - position[2]) < MIN_FLOOR_SEPARATION_M
        return next(iter(np.flatnonzero(is_inside).tolist()), None)

    def list_visible_objects(self) -> list[tuple[str, Point]]:
        return [(obj.label, obj.position) for obj in self._truth.list_visible_objects(EXPLORER_CAMERA)]

    def draw(self, axes: "Axes") -> None:
        draw_house(axes, self._house)

    def project_to_plot(self, points: Sequence[Point]) -> Sequence[Point]:
        return project_to_plot(self._house, points)


class BuildingWorld:
    """Its ground-truth nodes are the viewpoints. A room is a connected component of viewpoints with one category."""

    horizon_m = 300.0

    def __init__(self, building: Building, seed: int) -> None:
        self._building, viewpoints = building, building.viewpoints
        walker = ViewpointWalker(building, int(np.random.default_rng(seed).choice(building.reachable_indices)))
        self.walker: Walker = walker
        self.trajectory = walker.trajectory
        self.occupancy_coverage: list[float] = []
        self.nodes = [viewpoints[index].floor_position for index in building.reachable_indices]
        self.models = create_building_oracles(building, Noise(seed))
        same_room_adjacency = {
            index: [
                neighbour
                for neighbour in viewpoints[index].neighbours
                if viewpoints[neighbour].room == viewpoints[index].room
            ]
            for index in building.reachable_indices
            if viewpoints[index].room
        }
        rooms = list(nx.connected_components(nx.from_dict_of_lists(same_room_adjacency)))
        self.room_categories = [str(viewpoints[min(room)].room) for room in rooms]
        self._room_by_viewpoint = {index: room_index for room_index, room in enumerate(rooms) for index in room}

    def find_room_index(self, position: Point) -> int | None:
        index = self._building.find_nearest_viewpoint(position, self._building.reachable_indices)
        return self._room_by_viewpoint.get(index)

    def list_visible_objects(self) -> list[tuple[str, Point]]:
        building = self._building
        visible_ids = set(itertools.chain(*(building.viewpoints[index].sees for index in building.reachable_indices)))
        return [(obj.label, obj.position) for obj in building.objects if obj.id in visible_ids]

    def project_to_plot(self, points: Sequence[Point]) -> Sequence[Point]:
        return points

    def draw(self, axes: "Axes") -> None:
        from matplotlib.collections import LineCollection

        viewpoints = self._building.viewpoints
        edges = [
            (viewpoint.floor_position[:2], viewpoints[neighbour].floor_position[:2])
            for viewpoint in viewpoints
            for neighbour in viewpoint.neighbours
        ]
        axes.add_collection(LineCollection(edges, colors="#dddddd", linewidths=0.7, zorder=0))
        axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
