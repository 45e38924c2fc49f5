"""The explorer's local navigation. The paper delegates this to a policy; `MapWalker` implements it for any `Body`."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Protocol

import shapely

from scenemem.agents.body import STEP_M, TURN_DEG, Action, Body, Observation
from scenemem.agents.nav.floor_transit import FloorTransit, FloorTransitConfig
from scenemem.agents.nav.multi_floor_map import MultiFloorConfig, MultiFloorMap
from scenemem.agents.nav.occupancy import Frontier, OccupancyMap, OccupancyMapConfig
from scenemem.agents.nav.planner import Planner, PlannerConfig
from scenemem.agents.nav.stair_climbing import LEVEL_TOLERANCE_M, MIN_FLIGHT_RISE_M
from scenemem.errors import SceneMemError
from scenemem.memory.geometry.points import Point

GOAL_TOLERANCE_M = 0.3
SURVEY_VIEW_INTERVAL_DEG = 90

ObservationCallback = Callable[[Observation], None]


class Leg(NamedTuple):
    """The result of one `Walker.walk`."""

    corners: list[Point]  # the vertices of the simplified path, without its start
    length_m: float
    arrived: bool = False
    stuck: bool = False
    stair_corners: Collection[Point] = ()  # the corners that are on a flight of stairs


class Walker(Protocol):
    """A local navigator. It passes every observation that it takes to the `watch` callback."""

    def look_around(self, watch: ObservationCallback) -> list[Observation]:
        """Return the front, left, back and right views."""

    def walk(
        self, route: Sequence[Point], within: float, most_m: float, stops: Sequence[Point], watch: ObservationCallback
    ) -> Leg:
        """Navigate towards the end of `route`.

        Args:
            route: waypoints in the robot's world frame.
            within: the goal tolerance, in metres.
            most_m: the approximate maximum length of the leg.
            stops: the leg also ends on passing any of these points.
        """

    def distances(self, goals: Sequence[Point]) -> list[float]:
        """Return the path cost to each goal in metres, or infinity if no path is known."""

    def frontiers(self) -> list[Frontier] | None:
        """Return the frontiers of the occupancy map, or None if this walker has no map."""

    def ground(self, point: Point) -> Point:
        """Correct the height of a point that was projected onto the robot's floor plane."""


@dataclass(frozen=True)
class MapWalkerConfig:
    simplification_tolerance_m: float = 0.15  # Douglas-Peucker; small enough to keep the edges clear of door frames
    max_leg_steps: int = 100
    stair_corner_interval_steps: int = 4  # simplification is in 2D, so it would omit the ends of a flight
    min_frontier_cells: int = 3
    occupancy: OccupancyMapConfig = OccupancyMapConfig()
    planner: PlannerConfig = PlannerConfig()
    floors: MultiFloorConfig = MultiFloorConfig()
    transit: FloorTransitConfig = FloorTransitConfig()


def _has_passed(trajectory: list[Point], stop: Point) -> bool:
    """Return whether the last step reached `stop` or passed beside it, as at one side of a wide door."""
    previous_m, current_m = (math.dist(position, stop) for position in trajectory[-2:])
    return current_m < STEP_M or previous_m < current_m < 2 * GOAL_TOLERANCE_M


class MapWalker:
    """A `Walker` that plans on a costmap for each floor, built from the body's depth images."""

    def __init__(self, body: Body, config: MapWalkerConfig = MapWalkerConfig()) -> None:
        self._body, self._config = body, config
        self.occupancy_maps: list[OccupancyMap] = []  # one for each floor
        self._floors = MultiFloorMap(self._create_planner, config.floors)
        self._transit: FloorTransit | None = None
        self._view = self._observe_and_update_map()

    @property
    def _planner(self) -> Planner:
        return self._floors.floor.planner

    def add_past_views(self, views: Iterable[Observation]) -> None:
        """Map views that were taken before this walker was created."""
        for view in views:
            self._floors.add_past_view(view)

    def _create_planner(self) -> Planner:
        self.occupancy_maps.append(OccupancyMap(self._config.occupancy))
        return Planner(self.occupancy_maps[-1], self._config.planner)

    def _observe_and_update_map(self) -> Observation:
        view = self._body.observe()
        if view.depth is None:
            raise SceneMemError("Observation.depth is None, but MapWalker needs depth images: pass your own Walker")
        self._floors.update(view)
        return view

    def _execute_action(self, action: Action, watch: ObservationCallback, max_distance_m: float = math.inf) -> None:
        self._planner.execute_action(self._body, action, max_distance_m)
        self._view = self._observe_and_update_map()
        watch(self._view)

    def look_around(self, watch: ObservationCallback) -> list[Observation]:
        views = []
        for rotation_deg in range(0, 360, TURN_DEG):
            if rotation_deg % SURVEY_VIEW_INTERVAL_DEG == 0:
                views.append(self._view)
            self._execute_action(Action.LEFT, watch)
        return views

    def walk(
        self, route: Sequence[Point], within: float, most_m: float, stops: Sequence[Point], watch: ObservationCallback
    ) -> Leg:
        trajectory, length_m = [self._view.position], 0.0
        stops = [stop for stop in stops if math.dist(stop, trajectory[0]) > 2 * GOAL_TOLERANCE_M]
        floor, transit = self._floors.floor, self._update_transit(route)
        goal = route[-1] if transit else self._select_local_goal(route)
        action: Action | None = None
        for _ in range(self._config.max_leg_steps):
            tolerance_m = within if goal == route[-1] else GOAL_TOLERANCE_M
            action = (
                transit.compute_action(self._view)
                if transit
                else self._planner.compute_action(self._view, goal, tolerance_m)
            )
            if action is None or action is Action.STOP:
                break
            stop_distances_m = (math.dist(stop, trajectory[-1]) for stop in stops)
            self._execute_action(action, watch, min([most_m - length_m, *stop_distances_m]))
            length_m += math.dist(trajectory[-1], self._view.position)
            trajectory.append(self._view.position)
            while stair_action := self._floors.stair_action:  # a leg does not end on a flight
                self._execute_action(stair_action, watch)
                length_m += math.dist(trajectory[-1], self._view.position)
                trajectory.append(self._view.position)
            has_passed_stop = any(_has_passed(trajectory, stop) for stop in stops)
            if length_m >= most_m - 0.01 or has_passed_stop or self._floors.floor is not floor:
                break
        corners = self._simplify_trajectory(trajectory) if length_m else []
        stair_corners = [corner for corner in corners[:-1] if not self._floors.find_floor(corner[2], LEVEL_TOLERANCE_M)]
        arrived = action is Action.STOP and goal == route[-1]
        return Leg(corners, length_m, arrived, action is None, stair_corners if self._floors.can_climb_stairs else ())

    def _update_transit(self, route: Sequence[Point]) -> FloorTransit | None:
        """Return the transit to the route's end, which continues over several legs, or None if it is on this floor."""
        if self._floors.is_on_current_floor(route[-1]):
            self._transit = None
        elif not self._transit or self._transit.goal != route[-1]:
            self._transit = FloorTransit(self._floors, route[-1], route[:-1], self._config.transit)
        return self._transit

    def _simplify_trajectory(self, trajectory: list[Point]) -> list[Point]:
        """Return the corners of `trajectory`, without its start."""
        line = shapely.LineString(trajectory).simplify(self._config.simplification_tolerance_m)
        corners = [(x, y, z) for x, y, z in line.coords[1:]]
        if all(abs(z - trajectory[0][2]) < MIN_FLIGHT_RISE_M for _, _, z in trajectory):
            return corners
        positions, interval = (
            [position for position, _ in groupby(trajectory)],
            self._config.stair_corner_interval_steps,
        )
        return [
            position for index, position in enumerate(positions[1:], 1) if position in corners or not index % interval
        ]

    def _select_local_goal(self, route: Sequence[Point]) -> Point:
        """Return the route's end if this session has mapped it, or else the first waypoint past the mapped part."""
        route = [point for point in route if self._floors.find_floor(point[2]) is self._floors.floor]
        is_explored = self._planner.map.explored[self._planner.map.world_to_cells(route)]
        if is_explored[-1]:
            return route[-1]
        unmapped = route[int(is_explored.nonzero()[0].max(initial=-1)) + 1 :]
        return next(
            (point for point in unmapped if math.dist(point, self._view.position) > 2 * GOAL_TOLERANCE_M), route[-1]
        )

    def distances(self, goals: Sequence[Point]) -> list[float]:
        return self._floors.compute_path_costs(self._view.position, goals)

    def frontiers(self) -> list[Frontier]:
        maps = (floor.planner.map for floor in self._floors.floors)
        frontiers = [frontier for map in maps for frontier in map.detect_frontiers(self._config.min_frontier_cells)]
        return frontiers + self._floors.detect_stair_frontiers()

    def ground(self, point: Point) -> Point:
        return point
