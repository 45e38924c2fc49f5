"""Takes the robot to another floor: over the flights that it knows, or else by searching for stairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scenemem.agents.body import TURN_DEG, Action, Observation
from scenemem.agents.nav.frontier import FrontierSearch
from scenemem.agents.nav.multi_floor_map import Floor, MultiFloorMap
from scenemem.agents.nav.occupancy import Frontier
from scenemem.agents.nav.stair_climbing import LEVEL_TOLERANCE_M, MIN_FLIGHT_RISE_M
from scenemem.agents.nav.stair_detection import FlightEntry
from scenemem.memory.geometry.points import Point


@dataclass(frozen=True)
class FloorTransitConfig:
    entry_tolerance_m: float = 0.25
    max_entry_distance_m: float = 0.8  # if the planner gets no nearer than this, the climb starts all the same
    max_first_tread_distance_m: float = 1.5  # from the detected entry of a downward flight
    waypoint_tolerance_m: float = 0.6
    min_frontier_cells: int = 2
    exit_distance_weight: float = 2.0  # path cost per metre from where the route leaves the floor


class FloorTransit:
    """Call `compute_action` with each view that `floors` has integrated, except while it has a `stair_action`.

    Args:
        goal: a robot position on the destination floor, or a stair frontier, whose flight is then taken.
        route: remembered waypoints to `goal`, which show where to look for the stairs.
    """

    def __init__(
        self,
        floors: MultiFloorMap,
        goal: Point,
        route: Sequence[Point] = (),
        config: FloorTransitConfig = FloorTransitConfig(),
    ) -> None:
        self.goal, self._floors, self._route, self._config = goal, floors, route, config
        self._stair_frontier = floors.find_stair_frontier(goal)
        self._attempt_count = math.inf  # on the stair frontier's floor, when the robot got there
        self._searched_floors: set[Floor] = set()  # that have no further flight towards the goal
        self._used_entries: list[Point] = []  # each is tried once, so that the transit terminates
        self._start_floor()

    def _start_floor(self) -> None:
        self._floor = floor = self._floors.floor
        self._entry: FlightEntry | None = None
        self._waypoints = [point for point in self._route if abs(point[2] - floor.z) < MIN_FLIGHT_RISE_M]
        self._exit_position = self._waypoints[-1] if self._waypoints else None  # where the route leaves the floor
        if self._stair_frontier and self._stair_frontier[0] is floor:
            self._exit_position, self._attempt_count = self._stair_frontier[1].position, len(floor.attempts)
        self._remaining_scan_turns = 360 // TURN_DEG - 1 if self._waypoints else 0
        self._frontier_search = FrontierSearch(floor.planner, self._select_frontier)
        self._frontier_search.min_cells = self._config.min_frontier_cells

    def compute_action(self, view: Observation) -> Action | None:
        """Return the next action, which is STOP on the goal's floor, or None if no stairs lead there."""
        if self._floors.floor is not self._floor:
            self._start_floor()
        while not self._is_finished():
            # The estimate of a flight changes with each view, as the robot approaches it.
            if not (self._floors.can_climb_stairs and self._select_entry(view.position)):
                return None
            if action := self._approach_entry(view, self._entry) if self._entry else self._search_floor(view):
                return action
        return Action.STOP

    def _is_finished(self) -> bool:
        if self._stair_frontier:
            return len(self._stair_frontier[0].attempts) > self._attempt_count
        return self._floors.find_floor(self.goal[2]) is self._floors.floor

    def _select_entry(self, position: Point) -> bool:
        """Set `_entry` to the next flight, or to None if this floor must be searched. False if neither can help."""
        floors, goal_z = self._floors, self.goal[2]
        arrivals = floors.compute_arrivals(position, self._used_entries)
        origins = [self._stair_frontier[0]] if self._stair_frontier else list(arrivals)
        origins = [floor for floor in origins if floor in arrivals and floor not in self._searched_floors]
        if not origins:
            return False
        entry = arrivals[min(origins, key=lambda floor: abs(floor.z - goal_z))].first_entry
        if not entry:
            entries = [
                entry for entry in floors.list_untried_entries(self._floor) if entry.vertical_sign == self._get_sign()
            ]
            if self._stair_frontier and not entries:  # a closer view has shown that it is no flight
                return False
            if entries:
                positions = [entry.position for entry in entries]
                entry = entries[
                    self._find_cheapest(positions, self._floor.planner.compute_path_costs(position, positions))
                ]
        # A new goal resets the planner's oscillation detection, so a traversable one is kept if it differs little.
        if (
            entry
            and self._entry
            and math.dist(entry.position, self._entry.position) < self._config.entry_tolerance_m
            and self._floor.planner.map.is_traversable(self._entry.position)
        ):
            entry = entry._replace(position=self._entry.position)
        self._entry = entry
        return True

    def _get_sign(self) -> int:
        return 1 if self.goal[2] > self._floor.z else -1

    def _approach_entry(self, view: Observation, entry: FlightEntry) -> Action | None:
        """Return the next action towards the flight or onto it, or None if it cannot be taken."""
        floors, config = self._floors, self._config
        start = self._locate_flight_start(view.position, entry)
        action = self._floor.planner.compute_action(view, start, config.entry_tolerance_m)
        if action and action is not Action.STOP:
            floors.intended_sign = entry.vertical_sign
            return action
        self._entry = None
        self._used_entries.append(entry.position)
        if math.dist(view.position, start) < config.max_entry_distance_m:
            return floors.start_climb(view, entry)
        floors.record_attempt(entry)
        return None

    def _locate_flight_start(self, position: Point, entry: FlightEntry) -> Point:
        """Return the robot's `position` if it is on the first tread of a downward flight, or else the entry's.

        A level camera misses the first treads, so a detected entry may lie beyond them.
        """
        is_on_tread = entry.vertical_sign < 0 and self._floor.z - position[2] > LEVEL_TOLERANCE_M
        is_near = math.dist(position, entry.position) < self._config.max_first_tread_distance_m
        return position if is_on_tread and is_near else entry.position

    def _search_floor(self, view: Observation) -> Action | None:
        """Follow the route to its exit and scan there, then explore. Return None once the floor is explored."""
        self._floors.intended_sign = self._get_sign()
        planner, waypoints = self._floor.planner, self._waypoints
        if waypoints:  # driving to the first unexplored waypoint shortcuts the route's corners
            is_explored = planner.map.explored[planner.map.world_to_cells(waypoints)]
            del waypoints[: min(is_explored.nonzero()[0].max(initial=-1) + 1, len(waypoints) - 1)]
        while waypoints:
            action = planner.compute_action(view, waypoints[0], self._config.waypoint_tolerance_m)
            if action and action is not Action.STOP:
                return action
            del waypoints[0]
        if self._remaining_scan_turns:
            self._remaining_scan_turns -= 1
            return Action.LEFT
        if not (action := self._frontier_search.compute_action(view)):
            self._searched_floors.add(self._floor)
        return action

    def _select_frontier(self, frontiers: Sequence[Frontier], path_costs_m: Sequence[float]) -> int:
        return self._find_cheapest([frontier.position for frontier in frontiers], path_costs_m)

    def _find_cheapest(self, positions: Sequence[Point], path_costs_m: Sequence[float]) -> int:
        """Return the index of the position with the lowest path cost, with a preference for the route's exit."""
        costs_m = [
            cost_m + self._config.exit_distance_weight * math.dist(position, self._exit_position or position)
            for position, cost_m in zip(positions, path_costs_m, strict=True)
        ]
        return costs_m.index(min(costs_m))
