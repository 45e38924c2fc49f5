"""Selects the candidate to approach, by estimated travel cost, and the remembered route to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scenemem.agents.nav.planner import GOAL_WALL_MARGIN_M, Planner
from scenemem.agents.srnav.approach_poses import sample_approach_poses
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.agents.srnav.floor_search import FloorSearch
from scenemem.agents.srnav.memory_retrieval import MemoryRetriever
from scenemem.memory.geometry.points import Point

# Alternative start points around the robot, for when the nearest place-graph edge is behind a wall.
_ROUTE_ENTRY_OFFSETS = np.array(
    [
        (radius_m * math.cos(angle), radius_m * math.sin(angle), 0)
        for radius_m in (1, 2, 3)
        for angle in np.arange(8) * np.pi / 4
    ]
)


@dataclass(frozen=True)
class GoalSelectionConfig:
    # Penalties in metres of travel. The first two are small: an object seen through a door is often assigned to the
    # wrong room, and a false positive can be rejected from a distance.
    room_misfit_penalty_m: float = 3.0
    support_penalty_m: float = 2.0  # per unit of support below the best candidate's
    false_positive_penalty_m: float = 10.0  # times the probability of a false positive
    former_position_penalty_m: float = 1000.0  # so that former positions are tried last
    no_route_penalty_m: float = 2.0  # with neither a remembered route nor a direct path
    hysteresis_m: float = 1.0  # in favour of the current goal

    max_scored_candidates: int = 12
    max_local_planning_distance_m: float = 7.0  # the cost of a farther candidate is estimated from its route
    standoff_m: float = 0.7  # the robot stops this far before the footprint
    max_unexplored_length_m: float = 1.5  # at the end of a direct path; too short to hide a long detour


class GoalSelector:
    def __init__(
        self,
        planner: Planner,
        retriever: MemoryRetriever,
        floor_search: FloorSearch,
        config: GoalSelectionConfig = GoalSelectionConfig(),
    ) -> None:
        self._planner, self._map, self._retriever, self._config = planner, planner.map, retriever, config
        self._floor_search = floor_search

    def select_candidate(
        self, robot_position: Point, candidates: Sequence[TargetCandidate], current_goal: TargetCandidate | None
    ) -> TargetCandidate:
        """Return the candidate with the lowest travel cost plus penalties. `candidates` must not be empty."""
        if len(candidates) == 1:
            return candidates[0]
        config = self._config
        max_support = max(candidate.support for candidate in candidates)

        def get_priority(candidate: TargetCandidate) -> tuple[bool, float]:
            is_former_position = not (candidate.object_id or candidate.last_viewpoint)
            return is_former_position, math.dist(robot_position, candidate.position)

        shortlist = sorted(candidates, key=get_priority)[: config.max_scored_candidates]
        on_this_floor = list(filter(self._floor_search.is_on_robot_floor, shortlist))
        travel_costs = self._estimate_travel_costs(robot_position, on_this_floor)
        for candidate in shortlist:
            if candidate not in travel_costs:
                travel_costs[candidate] = self._floor_search.estimate_path_length_m(robot_position, candidate)

        def compute_cost(candidate: TargetCandidate) -> float:
            cost_m = (
                travel_costs[candidate]
                + candidate.stalled_travel_m
                - config.hysteresis_m * (candidate is current_goal)
                + config.false_positive_penalty_m * candidate.false_positive_probability
            )
            if candidate.last_viewpoint:  # its room type is only the robot's, and a closer view will verify it
                return cost_m
            room_penalty_m = config.room_misfit_penalty_m * (candidate.misfit == "room")
            relation_penalty_m = room_penalty_m + config.support_penalty_m * (max_support - candidate.support)
            return cost_m + (relation_penalty_m if candidate.object_id else config.former_position_penalty_m)

        return min(travel_costs, key=compute_cost)

    def plan_route(self, robot_position: Point, candidate: TargetCandidate) -> list[Point]:
        """Return the remembered route to `candidate`, entered on the robot's side of any wall.

        It is empty if the candidate has been detected in this episode, has a direct path or has no known route.
        """
        if candidate.last_viewpoint or self._has_direct_path(robot_position, candidate):
            return []
        route = self._retriever.plan_route(robot_position, candidate)
        if not route or not self._crosses_wall(robot_position, route[0]):
            return route
        starts = robot_position + _ROUTE_ENTRY_OFFSETS
        is_blocked = self._map.is_line_blocked(self._map.walls | ~self._map.explored, starts, robot_position)
        for x, y, z in starts[~is_blocked].tolist():
            alternative = self._retriever.plan_route((x, y, z), candidate)
            if alternative and not self._crosses_wall((x, y, z), alternative[0]):
                return alternative
        return route

    def _estimate_travel_costs(
        self, robot_position: Point, candidates: Sequence[TargetCandidate]
    ) -> dict[TargetCandidate, float]:
        """Return the path length in metres to each: over explored space as far as possible, then along its route."""
        config = self._config
        nearby = [
            candidate
            for candidate in candidates
            if math.dist(robot_position, candidate.position) < config.max_local_planning_distance_m
        ]
        poses = dict(zip(nearby, sample_approach_poses(self._planner, robot_position, nearby), strict=True))
        costs = {
            candidate: min((pose.cost_m for pose in poses.get(candidate, ())), default=math.inf)
            for candidate in candidates
        }
        routes = {
            candidate: self.plan_route(robot_position, candidate)
            for candidate in candidates
            if math.isinf(costs[candidate])
        }
        route_points = [point for route in routes.values() for point in route]
        route_point_costs = iter(self._planner.compute_path_costs(robot_position, route_points))
        for candidate, route in routes.items():
            path = [robot_position, *route]
            segment_lengths = list(map(math.dist, path, [*path[1:], candidate.find_nearest_point(path[-1])]))
            remaining_lengths = np.cumsum(segment_lengths[::-1])[::-1] - config.standoff_m
            shortcut_m = min((next(route_point_costs) + length for length in remaining_lengths[1:]), default=math.inf)
            has_no_route = not route and not self._has_direct_path(robot_position, candidate)
            full_route_m = remaining_lengths[0] + config.no_route_penalty_m * has_no_route
            costs[candidate] = shortcut_m if math.isfinite(shortcut_m) else full_route_m
        return costs

    def _crosses_wall(self, start: Point, end: Point) -> bool:
        return bool(self._map.is_line_blocked(self._map.walls, [start], end, GOAL_WALL_MARGIN_M)[0])

    def _has_direct_path(self, robot_position: Point, candidate: TargetCandidate) -> bool:
        """Return whether the straight line to `candidate` crosses no wall, and is explored except near its end."""
        if self._map.is_line_blocked(self._map.walls, [robot_position], candidate.position)[0]:
            return False
        end, margin_m = candidate.find_nearest_point(robot_position), self._config.max_unexplored_length_m
        return not self._map.is_line_blocked(~self._map.explored, [robot_position], end, margin_m)[0]
