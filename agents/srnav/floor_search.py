"""SR-Nav's moves between floors: to a candidate on another floor, and to a floor that it has not searched."""

import math

from scenemem.agents.body import TURN_DEG, Action, Observation
from scenemem.agents.nav.floor_transit import FloorTransit, FloorTransitConfig
from scenemem.agents.nav.multi_floor_map import UNMAPPED_PATH_COST_M, Floor, MultiFloorMap
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.agents.srnav.memory_retrieval import MemoryRetriever
from scenemem.memory.geometry.points import Point

STOREY_HEIGHT_RANGE_M = (-0.5, 2.6)  # of an object's centre, above the floor of its storey
UNKNOWN_STAIRS_DETOUR_FACTOR = 4.0  # path length over straight-line distance, if no path to the floor is known


class FloorSearch:
    def __init__(
        self, floors: MultiFloorMap, retriever: MemoryRetriever, config: FloorTransitConfig = FloorTransitConfig()
    ) -> None:
        self._floors, self._retriever, self._config = floors, retriever, config
        self._searched_floors: set[Floor] = set()  # in this exploration pass
        self._failed_goals: list[Point] = []
        self._transit: FloorTransit | None = None
        self._transit_candidate: TargetCandidate | None = None  # None if the transit is to an unsearched floor
        self._remaining_scan_turns = 0

    def is_on_robot_floor(self, candidate: TargetCandidate) -> bool:
        floors, (lower, upper) = self._floors, STOREY_HEIGHT_RANGE_M
        # The floor on which the robot started is no half landing, so it has a storey's whole height.
        is_in_first_storey = floors.floor is floors.floors[0] and lower < candidate.position[2] - floors.floor.z < upper
        return is_in_first_storey or floors.find_floor(candidate.floor_z) is floors.floor

    def estimate_path_length_m(self, start: Point, candidate: TargetCandidate) -> float:
        """Return the path length to a candidate on another floor: by its route, the maps, or else a guess."""
        goal = _get_floor_position(candidate)
        if route := self._retriever.plan_route(start, candidate):
            return sum(map(math.dist, [start, *route], [*route, goal]))
        [cost_m] = self._floors.compute_path_costs(start, [candidate.last_viewpoint or goal])
        return cost_m if cost_m < UNMAPPED_PATH_COST_M else UNKNOWN_STAIRS_DETOUR_FACTOR * math.dist(start, goal)

    def approach_floor(self, view: Observation, candidate: TargetCandidate) -> Action | None:
        """Return the next action towards a candidate on another floor, or None if no stairs lead there."""
        if not self._transit or candidate is not self._transit_candidate:
            route = self._retriever.plan_route(view.position, candidate)
            self._transit = FloorTransit(self._floors, _get_floor_position(candidate), route, self._config)
            self._transit_candidate = candidate
        action = self._transit.compute_action(view)
        return None if action is Action.STOP else action

    def cancel_transit(self) -> None:
        self._transit, self._transit_candidate, self._remaining_scan_turns = None, None, 0

    def start_transit(self, position: Point) -> Point | None:
        """Mark the robot's floor as searched, and head for the nearest unsearched one. Return that goal, if any."""
        floors = self._floors
        self._searched_floors.add(floors.floor)
        goals = [frontier.position for frontier in floors.detect_stair_frontiers()]
        goals += [floor.position for floor in floors.floors if floor not in self._searched_floors]
        if not (goals := [goal for goal in goals if goal not in self._failed_goals]):
            return None
        costs_m = floors.compute_path_costs(position, goals)
        goal = goals[costs_m.index(min(costs_m))]
        self._transit, self._transit_candidate = FloorTransit(floors, goal, (), self._config), None
        return goal

    def continue_transit(self, view: Observation) -> Action | None:
        """Return the next action of `start_transit`'s move, which ends with a 360° scan. None if there is none."""
        if self._transit and not self._transit_candidate:
            action = self._transit.compute_action(view)
            if action and action is not Action.STOP:
                return action
            if self._floors.floor in self._searched_floors:
                self._failed_goals.append(self._transit.goal)
            else:
                self._remaining_scan_turns = 360 // TURN_DEG - 1
        self._transit = None
        if not self._remaining_scan_turns:
            return None
        self._remaining_scan_turns -= 1
        return Action.LEFT


def _get_floor_position(candidate: TargetCandidate) -> Point:
    return *candidate.position[:2], candidate.floor_z
