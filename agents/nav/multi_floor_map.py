"""A costmap and a planner for each floor, and the flights of stairs that connect them.

A half landing is a floor too, so a staircase that turns is a sequence of straight flights.
"""

import math
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from scenemem.agents.body import Action, Floats, Observation
from scenemem.agents.nav.occupancy import Frontier, VisibleCells
from scenemem.agents.nav.planner import Planner
from scenemem.agents.nav.stair_climbing import (
    LEVEL_TOLERANCE_M,
    MIN_FLIGHT_RISE_M,
    MIN_MOVE_M,
    StairClimber,
    StairClimberConfig,
    compute_travel_direction,
)
from scenemem.agents.nav.stair_detection import FlightEntry, StairDetector, StairDetectorConfig
from scenemem.memory.geometry.points import Point, is_near_any

MIN_FLOOR_SEPARATION_M = 1.0  # a larger height difference means another floor
STAIR_FRONTIER_RISE_M = 1.2 * MIN_FLOOR_SEPARATION_M
STAIR_FRONTIER_LENGTH_M = 1.0
STAIR_FRONTIER_RUN_M = 2.0  # from the flight's entry
UNMAPPED_PATH_COST_M = 1000.0  # to a flight that the robot has taken, if the current map has no path to it
_LATERAL_HAZARD_OFFSETS_M = np.array([-0.2, 0, 0.2])[:, None, None]


@dataclass(frozen=True)
class MultiFloorConfig:
    same_flight_distance_m: float = 1.2  # an entry this near to an earlier attempt, with the same sign, is that flight
    max_landing_length_m: float = 3.0  # a flight that starts this near to the end of another continues its staircase
    detector: StairDetectorConfig = StairDetectorConfig()
    climber: StairClimberConfig = StairClimberConfig()


class Flight(NamedTuple):
    """A flight that the robot has taken, in one direction."""

    entry: FlightEntry
    path: list[Point]
    destination: "Floor"


@dataclass(eq=False)
class Floor:
    planner: Planner
    detector: StairDetector
    position: Point  # the robot's latest on this floor
    flights: list[Flight] = field(default_factory=list)
    attempts: list[tuple[int, Sequence[Point]]] = field(default_factory=list)  # each one's vertical sign and path
    discovered_entries: list[FlightEntry] = field(default_factory=list)  # of flights that the robot stepped onto
    detected_entries: list[FlightEntry] | None = None  # None until they are detected in the current map

    @property
    def z(self) -> float:
        return self.planner.map.floor_z


class Arrival(NamedTuple):
    """The end of the cheapest known path to a floor."""

    cost_m: float
    position: Point
    first_entry: FlightEntry | None  # None for the robot's own floor


class MultiFloorMap:
    """Integrates each view into the map of the robot's floor, and steers while the robot is between floors.

    Call `update` with every view. While `stair_action` is not None, the robot must execute it.

    Args:
        create_planner: returns a planner with an empty map. It is called once for each floor.
    """

    def __init__(self, create_planner: Callable[[], Planner], config: MultiFloorConfig = MultiFloorConfig()) -> None:
        self._create_planner, self._config = create_planner, config
        planner = create_planner()
        self.floor = Floor(planner, StairDetector(planner, config.detector), (0.0, 0.0, 0.0))  # current, or last left
        self.floors = [self.floor]
        self.can_climb_stairs = False
        self.stair_action: Action | None = None
        self.intended_sign = 0  # if the next action takes the robot onto stairs in this vertical direction, it goes on
        self._recent_path: deque[Point] = deque(maxlen=12)
        self._climber: StairClimber | None = None
        self._is_retreating = False
        self._last_flight: Flight | None = None

    def update(self, view: Observation) -> VisibleCells | None:
        """Integrate `view` and return the cells that it covers on `floor`, or None if the robot is on stairs."""
        self.can_climb_stairs = view.can_climb_stairs
        if not self._climber:
            self._track_height(view)
        self.intended_sign = 0
        self._advance_climb(view)
        if self._climber:
            return None
        self.floor.position = (*view.position[:2], self.floor.z)
        return _integrate_view(self.floor, view)

    def add_past_view(self, view: Observation) -> None:
        """Integrate a view from before the first `update`, unless it was taken on another floor or on stairs."""
        if not self._recent_path:
            self.floor.planner.map.floor_z = view.position[2]
        if abs(view.position[2] - self.floor.z) < MIN_FLIGHT_RISE_M:
            _integrate_view(self.floor, view)

    def reset_maps(self) -> None:
        """Give each floor an empty map. The known flights are kept."""
        for floor in self.floors:
            floor.planner, floor.detector = self._create_floor_map(floor.position)
            floor.detected_entries = None
            for flight in floor.flights:
                self._mark_flight(floor, flight.path)

    def find_floor(self, z: float, tolerance_m: float = MIN_FLOOR_SEPARATION_M) -> Floor | None:
        """Return the known floor that is nearest to height `z`, if it is within `tolerance_m`."""
        floor = min(self.floors, key=lambda floor: abs(floor.z - z))
        return floor if abs(floor.z - z) < tolerance_m else None

    def is_on_current_floor(self, goal: Point) -> bool:
        """Return whether `goal`, a robot position or a frontier, needs no stairs."""
        return self.find_floor(goal[2]) is self.floor and not self.find_stair_frontier(goal)

    def list_untried_entries(self, floor: Floor) -> list[FlightEntry]:
        """Return the flights on `floor` that the robot can reach and has not yet tried."""
        if not self.can_climb_stairs:
            return []
        if floor.detected_entries is None:
            floor.detected_entries = floor.detector.detect_flights(floor.position)
        attempts, entries = list(floor.attempts), []
        for entry in floor.discovered_entries + floor.detected_entries:
            if not any(
                sign == entry.vertical_sign and is_near_any(entry.position, path, self._config.same_flight_distance_m)
                for sign, path in attempts
            ):
                entries.append(entry)
                attempts.append((entry.vertical_sign, [entry.position]))
        return entries

    def detect_stair_frontiers(self) -> list[Frontier]:
        """Return a frontier for each untried flight. It lies along the flight, at the height of another floor."""
        return [
            Frontier(_get_frontier_position(entry), STAIR_FRONTIER_LENGTH_M, is_stairs=True)
            for floor in self.floors
            for entry in self.list_untried_entries(floor)
        ]

    def find_stair_frontier(self, position: Point) -> tuple[Floor, FlightEntry] | None:
        """Return the floor and the entry of the flight, if `position` is that of a current stair frontier."""
        for floor in self.floors:
            if abs(position[2] - floor.z) > MIN_FLOOR_SEPARATION_M:
                for entry in self.list_untried_entries(floor):
                    if _get_frontier_position(entry) == position:
                        return floor, entry
        return None

    def compute_arrivals(self, start: Point, excluded_entries: Collection[Point] = ()) -> dict[Floor, Arrival]:
        """Run Dijkstra over the known flights, except those whose entry is at one of `excluded_entries`."""
        arrivals: dict[Floor, Arrival] = {}
        open_arrivals = {self.floor: Arrival(0.0, start, None)}
        while open_arrivals:
            floor = min(open_arrivals, key=lambda floor: open_arrivals[floor].cost_m)
            arrivals[floor] = cost_m, position, first_entry = open_arrivals.pop(floor)
            flights = [
                flight
                for flight in floor.flights
                if flight.destination not in arrivals and flight.entry.position not in excluded_entries
            ]
            costs_m = floor.planner.compute_path_costs(position, [flight.entry.position for flight in flights])
            for (entry, path, destination), entry_cost_m in zip(flights, costs_m, strict=True):
                total_m = cost_m + min(entry_cost_m, UNMAPPED_PATH_COST_M) + math.dist(path[0], path[-1])
                if destination not in open_arrivals or total_m < open_arrivals[destination].cost_m:
                    open_arrivals[destination] = Arrival(total_m, path[-1], first_entry or entry)
        return arrivals

    def compute_path_costs(self, start: Point, goals: Sequence[Point]) -> list[float]:
        """Return the cost, roughly in metres, to reach each goal through explored cells and known flights, or inf."""
        goals_by_floor: dict[Floor | None, dict[int, tuple[Point, float]]] = {}  # each with the cost beyond it
        for index, goal in enumerate(goals):
            if stairs := self.find_stair_frontier(goal):
                floor, (entry_position, *_) = stairs
                goals_by_floor.setdefault(floor, {})[index] = entry_position, math.dist(entry_position, goal)
            else:
                goals_by_floor.setdefault(self.find_floor(goal[2]), {})[index] = goal, 0.0
        costs_m = [math.inf] * len(goals)
        for floor, arrival in self.compute_arrivals(start).items():
            floor_goals = goals_by_floor.get(floor, {})
            local_costs_m = floor.planner.compute_path_costs(
                arrival.position, [goal for goal, _ in floor_goals.values()]
            )
            for (index, (_, extra_m)), cost_m in zip(floor_goals.items(), local_costs_m, strict=True):
                costs_m[index] = arrival.cost_m + cost_m + extra_m
        return costs_m

    def start_climb(self, view: Observation, entry: FlightEntry) -> Action | None:
        """Start on the flight at `entry`, and return `stair_action`, which is None if there is no way forward."""
        self.record_attempt(entry)
        self._create_climber([view.position], entry.direction, is_retreating=False)
        self._advance_climb(view)
        return self.stair_action

    def record_attempt(self, entry: FlightEntry) -> None:
        """Exclude the flight at `entry`, on the current floor, from the untried ones."""
        self.floor.attempts.append((entry.vertical_sign, [entry.position]))

    def _create_floor_map(self, position: Point) -> tuple[Planner, StairDetector]:
        planner = self._create_planner()
        planner.map.floor_z = position[2]
        planner.map.grow_to_include(np.array([position[:2]]))
        return planner, StairDetector(planner, self._config.detector)

    def _enter_floor(self, position: Point, tolerance_m: float) -> None:
        if not (floor := self.find_floor(position[2], tolerance_m)):
            self.floors.append(floor := Floor(*self._create_floor_map(position), position))
        self.floor, floor.planner.map.floor_z = floor, position[2]
        self._recent_path.clear()
        self._recent_path.append(position)

    def _track_height(self, view: Observation) -> None:
        """Follow ramps and single steps, switch maps after a lift, and notice an unplanned move onto stairs."""
        position, path = view.position, self._recent_path
        if path and abs(position[2] - path[-1][2]) > MIN_FLOOR_SEPARATION_M:
            self._enter_floor(position, MIN_FLOOR_SEPARATION_M)
        if not path or math.dist(position, path[-1]) > MIN_MOVE_M:
            path.append(position)
        if not view.can_climb_stairs or abs(position[2] - path[-min(3, len(path))][2]) <= LEVEL_TOLERANCE_M:
            self.floor.planner.map.floor_z = position[2]
        elif abs(position[2] - self.floor.z) > MIN_FLIGHT_RISE_M:
            level_indices = [
                index for index, point in enumerate(path) if abs(point[2] - self.floor.z) <= LEVEL_TOLERANCE_M
            ]
            self._handle_unplanned_flight(list(path)[max(max(level_indices, default=0) - 1, 0) :])

    def _handle_unplanned_flight(self, path: list[Point]) -> None:
        """Go on if the robot is heading for another floor that way. Otherwise remember the flight, and go back."""
        entry, last = self._make_entry(path), self._last_flight
        continues_staircase = (
            last is not None
            and last.entry.vertical_sign == entry.vertical_sign
            and math.dist(last.path[-1], path[0]) < self._config.max_landing_length_m
        )
        if continues_staircase or entry.vertical_sign == self.intended_sign:
            self.record_attempt(entry)
            self._create_climber(path, entry.direction, is_retreating=False)
        else:
            self.floor.discovered_entries.append(entry)
            self._create_climber(path[-1:], -entry.direction, is_retreating=True)

    def _make_entry(self, path: Sequence[Point]) -> FlightEntry:
        direction = compute_travel_direction(path, self._config.climber.direction_baseline_m)
        return FlightEntry(path[0], direction, 1 if path[-1][2] > path[0][2] else -1)

    def _create_climber(self, path: Sequence[Point], direction: Floats, *, is_retreating: bool) -> None:
        self._climber = StairClimber(path, direction, self.floor.planner.map.robot_radius_m, self._config.climber)
        self._is_retreating = is_retreating

    def _advance_climb(self, view: Observation) -> None:
        """Set `stair_action`. At the end of a flight, switch to the floor there. If it is blocked, go back."""
        self.stair_action = None
        while climber := self._climber:
            if action := climber.compute_action(view):
                self.stair_action = action
                return
            origin, path, self._climber = self.floor, climber.path, None
            if not (climber.has_arrived or self._is_retreating) and abs(path[-1][2] - origin.z) > MIN_FLIGHT_RISE_M:
                self._create_climber(path[-1:], self._make_entry(path[::-1]).direction, is_retreating=True)
                continue
            self._enter_floor(view.position, MIN_FLIGHT_RISE_M)
            self._mark_flight(origin, path)
            if self.floor is not origin and not self._is_retreating:
                self._mark_flight(self.floor, path)
                self._add_flight(self.floor, path[::-1], origin)
                self._last_flight = self._add_flight(origin, path, self.floor)

    def _add_flight(self, origin: Floor, path: list[Point], destination: Floor) -> Flight:
        flight = Flight(self._make_entry(path), path, destination)
        origin.flights.append(flight)
        origin.attempts.append((flight.entry.vertical_sign, [(x, y, origin.z) for x, y, _ in path]))
        return flight

    def _mark_flight(self, floor: Floor, path: Sequence[Point]) -> None:
        """Keep the planner of `floor` off the part of `path` that is on the stairs next to it."""
        points = np.array(
            [point[:2] for point in path if MIN_FLIGHT_RISE_M < abs(point[2] - floor.z) < STAIR_FRONTIER_RISE_M]
        )
        if len(points):
            dx, dy = compute_travel_direction(path, math.inf)
            points = (points + _LATERAL_HAZARD_OFFSETS_M * (-dy, dx)).reshape(-1, 2)
            occupancy = floor.planner.map
            occupancy.grow_to_include(points)
            occupancy.set_hazards("stairs", occupancy.get_hazards("stairs") | occupancy.raster.rasterise_points(points))


def _integrate_view(floor: Floor, view: Observation) -> VisibleCells:
    if view.position[2] != floor.z:  # as on the first step of a flight
        view = replace(view, position=(*view.position[:2], floor.z))
    visible = floor.planner.map.update(view)
    floor.detector.update(view)
    floor.detected_entries = None
    return visible


def _get_frontier_position(entry: FlightEntry) -> Point:
    x, y = (entry.position[:2] + STAIR_FRONTIER_RUN_M * entry.direction).tolist()
    return x, y, entry.position[2] + entry.vertical_sign * STAIR_FRONTIER_RISE_M
