"""Subgoal candidates: the scene graph's unvisited places and, if the walker has an occupancy map, its frontiers."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from scenemem.agents.explorer.goal_policies import FRONTIER_KIND, Subgoal, SubgoalPolicy
from scenemem.agents.explorer.node_votes import NodeVotes
from scenemem.agents.explorer.walker import Walker
from scenemem.agents.nav.multi_floor_map import MIN_FLOOR_SEPARATION_M
from scenemem.agents.recorder import Recorder
from scenemem.memory.geometry.points import Point, is_near_any
from scenemem.query.routes.place_graph import PlaceGraph
from scenemem.query.routes.place_graph_cache import PlaceGraphCache

REVISIT_RADIUS_M = 1.2


@dataclass(frozen=True)
class SubgoalManagerConfig:
    min_frontier_length_m: float = 0.5  # shorter frontiers are subgoals only when nothing else is left on the floor
    closed_frontier_radius_m: float = 0.8  # frontiers this near to a closed one are skipped
    prior_coverage_radius_m: float = 3.0  # a frontier this near to an earlier session's place is not new to the scene
    revisit_radius_m: float = REVISIT_RADIUS_M  # a survey this near to a known place counts as revisiting it
    min_progress_m: float = 0.2  # a leg that reduces the path cost by less has stalled
    max_stalled_legs: int = 4  # per subgoal
    unknown_path_factor: float = 3.0  # path cost per metre of straight-line distance, if no route is known


def _make_frontier_goal(position: Point, path_cost_m: float) -> Subgoal:
    return Subgoal("frontier {:.0f} {:.0f} {:.0f}".format(*position), position, FRONTIER_KIND, path_cost_m)


def _is_same_floor(first: Point, second: Point) -> bool:
    return abs(first[2] - second[2]) < MIN_FLOOR_SEPARATION_M


class SubgoalManager:
    """Lists the open subgoals with their path costs, and tracks the progress to each. Positions are session-frame."""

    def __init__(
        self,
        recorder: Recorder,
        walker: Walker,
        policy: SubgoalPolicy,
        node_votes: NodeVotes,
        *,
        afresh: bool,
        nodes_from_depth: bool,
        config: SubgoalManagerConfig = SubgoalManagerConfig(),
    ) -> None:
        self._recorder, self._walker, self._policy, self._node_votes = recorder, walker, policy, node_votes
        self.explored_radius_m = policy.explored_radius_m if walker.frontiers() is not None else 0.0
        self._afresh, self._nodes_from_depth, self._config = afresh, nodes_from_depth, config
        prior_places = recorder.run_query("explorer/visited")
        self._prior_place_ids = {place["id"] for place in prior_places}
        self._load_prior_places(prior_places)
        self._closed_place_ids: set[str] = set()
        self._closed_frontiers: list[Point] = []
        self._last_path_costs_m: dict[str, float] = {}
        self._stalled_leg_counts: Counter[str] = Counter()
        self._place_graph_cache = PlaceGraphCache(recorder.store)
        self._place_graph: PlaceGraph | None = None

    def _load_prior_places(self, visited_places: list[dict[str, Any]]) -> None:
        """Store the places that were visited before this exploration, under the session's current alignment."""
        frame = self._recorder.get_session_frame()
        prior_places = [
            place
            for place in visited_places
            if place["id"] in self._prior_place_ids or not frame.is_from_session(place["id"])
        ]
        self._alignment_revision = frame.revision
        self._places_to_revisit = prior_places if self._afresh else []
        self._prior_positions = [] if self._afresh else [place["position"] for place in prior_places]

    def list_open_goals(self, position: Point, survey_positions: Sequence[Point]) -> list[Subgoal]:
        """Return the remaining subgoals, with their path costs from `position`."""
        self._place_graph, frame = None, self._recorder.get_session_frame()
        if frame.revision != self._alignment_revision:
            self._load_prior_places(self._recorder.run_query("explorer/visited"))
        min_length_m = self._config.min_frontier_length_m
        goals = self._assign_path_costs(
            position, [*self._iter_place_goals(survey_positions), *self._iter_frontier_goals(min_length_m)]
        )
        # A very short frontier may be the only sign of an unexplored room.
        if not any(_is_same_floor(goal.position, position) for goal in goals):
            goals += self._assign_path_costs(position, list(self._iter_frontier_goals(0, min_length_m)))
        return goals if goals or frame.is_aligned else list(self._iter_detected_node_goals(position, survey_positions))

    def _assign_path_costs(self, position: Point, goals: list[Subgoal]) -> list[Subgoal]:
        """Take each cost from the walker's map, or else from the place graph. Unreachable frontiers are dropped."""
        return [
            goal._replace(path_cost_m=cost_m if math.isfinite(cost_m) else self._estimate_route_cost(position, goal))
            for goal, cost_m in zip(goals, self._walker.distances([goal.position for goal in goals]), strict=True)
            if math.isfinite(cost_m) or goal.kind != FRONTIER_KIND
        ]

    def _iter_place_goals(self, survey_positions: Sequence[Point]) -> Iterator[Subgoal]:
        if self._policy.uses_nodes:
            self._places_to_revisit = [
                place
                for place in self._places_to_revisit
                if not is_near_any(place["position"], survey_positions, self._config.revisit_radius_m)
            ]
            unvisited_places = self._recorder.run_query(
                "explorer/unvisited", explored_radius_m=self.explored_radius_m, nodes_from_depth=self._nodes_from_depth
            )
            for place in unvisited_places + self._places_to_revisit:
                # A clamped node may lie on furniture. If frontiers are subgoals, they lead in the same direction.
                if place["id"] not in self._closed_place_ids and not (
                    self.explored_radius_m and self._node_votes.has_only_clamped_nodes(place["position"])
                ):
                    yield Subgoal(place["id"], place["position"], place["kind"], math.inf)

    def _iter_frontier_goals(self, min_length_m: float, max_length_m: float = math.inf) -> Iterator[Subgoal]:
        for position, length_m, is_stairs in self._walker.frontiers() or []:
            prior_positions = (prior for prior in self._prior_positions if _is_same_floor(prior, position))
            if (
                (self._policy.uses_frontiers or is_stairs)
                and min_length_m <= length_m < max_length_m
                and not is_near_any(position, self._closed_frontiers, self._config.closed_frontier_radius_m)
                and not is_near_any(position, prior_positions, self._config.prior_coverage_radius_m)
            ):
                yield _make_frontier_goal(position, math.inf)

    def _iter_detected_node_goals(self, position: Point, survey_positions: Sequence[Point]) -> Iterator[Subgoal]:
        """Yield this session's raw node detections. Before relocalisation, the fold may match them to wrong places."""
        radius_m = max(self.explored_radius_m, self._config.closed_frontier_radius_m)
        for node_position in self._node_votes.get_node_positions() if self._policy.uses_nodes else []:
            if not is_near_any(node_position, [*survey_positions, *self._closed_frontiers], radius_m):
                yield _make_frontier_goal(node_position, math.dist(position, node_position))

    def _estimate_route_cost(self, position: Point, goal: Subgoal) -> float:
        route = self.plan_route(position, goal)
        length_m = sum(map(math.dist, [position, *route], route))
        return length_m * (1 if len(route) > 1 else self._config.unknown_path_factor)

    def plan_route(self, position: Point, goal: Subgoal) -> list[Point]:
        """Return the waypoints to `goal` over the place graph, or only the goal's position if there is no route."""
        if goal.kind == FRONTIER_KIND:
            return [goal.position]
        if self._place_graph is None:
            self._recorder.flush()
            self._place_graph = self._place_graph_cache.get_graph(self._recorder.scene, None)
        return self._recorder.get_session_frame().plan_route(self._place_graph, position, goal.id) or [goal.position]

    def has_stalled(self, goal: Subgoal) -> bool:
        """Update the progress check, and return whether too many legs have stalled. Call once before each leg."""
        if goal.path_cost_m > self._last_path_costs_m.get(goal.id, math.inf) - self._config.min_progress_m:
            self._stalled_leg_counts[goal.id] += 1
        self._last_path_costs_m[goal.id] = goal.path_cost_m
        return self._stalled_leg_counts[goal.id] > self._config.max_stalled_legs

    def close_goal(self, goal: Subgoal) -> None:
        if goal.kind == FRONTIER_KIND:
            self._closed_frontiers.append(goal.position)
        else:
            self._closed_place_ids.add(goal.id)
