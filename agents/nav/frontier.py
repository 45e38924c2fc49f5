"""Frontier-based exploration (Yamauchi, 1997): the baseline, and the agents' fallback."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from scenemem.agents.body import STEP_M, TURN_DEG, Action, Observation, compute_bearing, compute_yaw_difference
from scenemem.agents.nav.occupancy import MIN_FRONTIER_CELLS, Frontier
from scenemem.agents.nav.planner import Planner
from scenemem.memory.geometry.points import Point

# Takes the reachable frontiers and their path costs in metres, and returns the index of the selected one.
FrontierSelector = Callable[[Sequence[Frontier], Sequence[float]], int]


@dataclass(frozen=True)
class FrontierSearchConfig:
    goal_tolerance_m: float = 0.5
    blacklist_radius_m: float = 0.5  # frontiers this near to an abandoned goal are skipped


def select_nearest_frontier(frontiers: Sequence[Frontier], path_costs_m: Sequence[float]) -> int:
    return path_costs_m.index(min(path_costs_m))


class FrontierSearch:
    """Navigates to a frontier until the space behind it is explored, then selects the next.

    Set `goal` to None to force a new selection. `min_cells` is the smallest frontier that is considered.
    """

    def __init__(
        self,
        planner: Planner,
        select_frontier: FrontierSelector = select_nearest_frontier,
        config: FrontierSearchConfig = FrontierSearchConfig(),
    ) -> None:
        self._planner, self._select_frontier, self._config = planner, select_frontier, config
        self._blacklist: list[Point] = []
        self._spin_position: Point | None = None
        self._spin_actions: list[Action] = []
        self.min_cells = MIN_FRONTIER_CELLS
        self.goal: Point | None = None

    def compute_action(self, view: Observation) -> Action | None:
        """Return the next action, or None when no reachable frontier is left."""
        tolerance_m = self._config.goal_tolerance_m
        while True:
            if self.goal is None or not self._planner.map.is_frontier(self.goal):
                self.goal = self._select_goal(view.position)
            action = self._planner.compute_action(view, self.goal, tolerance_m) if self.goal else Action.STOP
            if action is Action.STOP:  # at the frontier, or with no frontier on the map
                action = self._pop_spin_action(view)
            if action or self.goal is None:
                return action
            self._blacklist.append(self.goal)
            self.goal = None

    def _pop_spin_action(self, view: Observation) -> Action | None:
        """Return the next turn of one in-place rotation per position, or None once that is complete."""
        # A localised robot's position also changes slightly while it turns.
        if self._spin_position is None or math.dist(view.position, self._spin_position) > STEP_M / 2:
            turns_left = (
                self.goal is None or compute_yaw_difference(view.yaw_deg, compute_bearing(view.position, self.goal)) > 0
            )
            self._spin_position = view.position
            self._spin_actions = [Action.LEFT if turns_left else Action.RIGHT] * (360 // TURN_DEG - 1)
        return self._spin_actions.pop() if self._spin_actions else None

    def _select_goal(self, position: Point) -> Point | None:
        frontiers = [
            frontier
            for frontier in self._planner.map.detect_frontiers(self.min_cells)
            if all(math.dist(frontier.position, goal) > self._config.blacklist_radius_m for goal in self._blacklist)
        ]
        path_costs_m = self._planner.compute_path_costs(position, [frontier.position for frontier in frontiers])
        reachable = [pair for pair in zip(frontiers, path_costs_m, strict=True) if math.isfinite(pair[1])]
        if not reachable:
            return None
        frontiers, path_costs_m = [pair[0] for pair in reachable], [pair[1] for pair in reachable]
        return frontiers[self._select_frontier(frontiers, path_costs_m)].position
