"""ABot-Explorer's loop: survey the surroundings, update the SG-Memo, select an unvisited SNA node, navigate to it.

A survey is a rotation in place, whose four views give a local scene graph.
"""

import math
from dataclasses import dataclass, field

from scenemem.agents.body import Observation
from scenemem.agents.explorer.goal_policies import (
    COST_POLICY,
    FRONTIER_KIND,
    HEADING_POLICY,
    Subgoal,
    SubgoalChoice,
    SubgoalPolicy,
)
from scenemem.agents.explorer.recorder import ExplorerRecorder, ExplorerRecorderConfig
from scenemem.agents.explorer.subgoals import SubgoalManager, SubgoalManagerConfig
from scenemem.agents.explorer.walker import GOAL_TOLERANCE_M, Walker
from scenemem.agents.models import Models
from scenemem.agents.nav.multi_floor_map import MIN_FLOOR_SEPARATION_M
from scenemem.agents.recorder import Recorder
from scenemem.memory.geometry.points import Point, is_near_any

AGENT_NAME = "explorer"
DEFAULT_MAX_PATH_M = 2000.0


@dataclass(frozen=True)
class ExplorerConfig:
    leg_length_m: float = 2.0  # between surveys
    short_leg_length_m: float = 1.2  # after a door or near the goal, so that even a small room gets a place node
    min_survey_spacing_m: float = 1.0  # a leg that ends this near to an earlier survey does not trigger another
    frontier_tolerance_m: float = 0.6
    recorder: ExplorerRecorderConfig = ExplorerRecorderConfig()
    subgoals: SubgoalManagerConfig = SubgoalManagerConfig()


@dataclass
class ExplorationResult:
    finished: bool = False  # no subgoal was left
    path_m: float = 0.0
    survey_count: int = 0
    choices: list[SubgoalChoice] = field(default_factory=list)
    abandoned: list[Subgoal] = field(default_factory=list)


def explore(
    walker: Walker,
    models: Models,
    recorder: Recorder,
    policy: SubgoalPolicy = COST_POLICY,
    *,
    max_path_m: float = DEFAULT_MAX_PATH_M,
    use_edges: bool = True,
    afresh: bool = False,
    config: ExplorerConfig = ExplorerConfig(),
) -> ExplorationResult:
    """Explore until no subgoal is left or the path is `max_path_m` long, resuming from the scene's unvisited places.

    Args:
        use_edges: False gives the paper's nodes-only ablation, which connects each node only to the robot's position.
        afresh: also revisit the places that earlier sessions visited, for change detection.
    """
    with recorder:
        explorer_recorder = ExplorerRecorder(walker, models, recorder, use_edges, config.recorder)
        subgoals = SubgoalManager(
            recorder,
            walker,
            policy,
            explorer_recorder.node_votes,
            afresh=afresh,
            nodes_from_depth=bool(models.eyes),
            config=config.subgoals,
        )
        return _Explorer(walker, recorder, policy, explorer_recorder, subgoals, config).run(max_path_m)


class _Explorer:
    def __init__(
        self,
        walker: Walker,
        recorder: Recorder,
        policy: SubgoalPolicy,
        explorer_recorder: ExplorerRecorder,
        subgoals: SubgoalManager,
        config: ExplorerConfig,
    ) -> None:
        self._walker, self._recorder, self._policy = walker, recorder, policy
        self._explorer_recorder, self._subgoals, self._config = explorer_recorder, subgoals, config
        self._result = ExplorationResult()
        self._survey_positions: list[Point] = []
        self._view: Observation  # the latest
        self._run_survey()
        self._floor_z = self._view.position[2]  # of the floor that is being explored

    def run(self, max_path_m: float) -> ExplorationResult:
        goal = None
        while self._result.path_m < max_path_m:
            goals = self._subgoals.list_open_goals(self._view.position, self._survey_positions)
            if not goals:
                self._result.finished = True
                break
            goal = self._select_goal(goals, goal)
            # Stop at every door on the path, because the scene graph's rooms are split at room entry nodes.
            doors = self._explorer_recorder.node_votes.get_door_positions() if self._policy.uses_nodes else []
            doors = [door for door in doors if not is_near_any(door, self._survey_positions, 2 * GOAL_TOLERANCE_M)]
            self._execute_leg(goal, doors + [subgoal.position for subgoal in goals if subgoal.kind != FRONTIER_KIND])
        reason = "nothing is left to explore" if self._result.finished else f"its {max_path_m:g} m are used up"
        self._recorder.record_decision(AGENT_NAME, "stop", reason)
        return self._result

    def _select_goal(self, goals: list[Subgoal], previous_goal: Subgoal | None) -> Subgoal:
        """Select the next subgoal, on the current floor if possible, and record the decision if it changed."""
        current_goal = next((goal for goal in goals if previous_goal and goal.id == previous_goal.id), None)
        if current_goal and self._policy.commits_to_goal:
            return current_goal
        # Filter by height, not by SNA type: deferring a door that was misclassified as stairs costs a long detour.
        same_floor = [goal for goal in goals if abs(goal.position[2] - self._floor_z) < MIN_FLOOR_SEPARATION_M]
        choice = goal, reason = self._apply_policy(same_floor or goals)
        if not same_floor:
            self._floor_z = goal.position[2]
        if goal != current_goal:
            self._result.choices.append(choice)
            self._recorder.record_decision(AGENT_NAME, "go", reason, goal.position, place=goal.id, kind=goal.kind)
        return goal

    def _apply_policy(self, goals: list[Subgoal]) -> SubgoalChoice:
        """Run the policy. One that reads the SG-Memo gets its inputs in the scene frame, so it needs an alignment."""
        view, frame = self._view, self._recorder.get_session_frame()
        if not self._policy.uses_sg_memo:
            return self._policy.select_goal(goals, view)
        if not frame.is_aligned:
            return HEADING_POLICY.select_goal(goals, view)
        scene_goals = [goal._replace(position=frame.to_scene(goal.position)) for goal in goals]
        view = Observation.level(view.camera, frame.to_scene(view.position), frame.to_scene_yaw(view.yaw_deg))
        goal, reason = self._policy.select_goal(scene_goals, view)
        return SubgoalChoice(goals[scene_goals.index(goal)], reason)

    def _execute_leg(self, goal: Subgoal, stops: list[Point]) -> None:
        """Navigate one leg towards `goal`, ending early at any of `stops`, and record it."""
        if self._subgoals.has_stalled(goal):
            self._abandon_goal(goal, "no attempt brought it nearer")
            return
        config, position = self._config, self._view.position
        explored_radius_m = self._subgoals.explored_radius_m
        is_close = math.dist(goal.position, position) < explored_radius_m + GOAL_TOLERANCE_M
        is_short_leg = self._explorer_recorder.is_in_doorway or is_close
        max_length_m = config.short_leg_length_m if is_short_leg else config.leg_length_m
        tolerance_m = config.frontier_tolerance_m if goal.kind == FRONTIER_KIND else GOAL_TOLERANCE_M
        if goal.kind in ("normal", "intersection") and not is_short_leg:
            tolerance_m = max(GOAL_TOLERANCE_M, explored_radius_m)
        route = self._subgoals.plan_route(position, goal)
        leg = self._walker.walk(route, tolerance_m, max_length_m, stops, self._handle_view)
        self._result.path_m += leg.length_m
        for corner in leg.corners[:-1]:
            self._explorer_recorder.record_waypoint(corner, "stairs" if corner in leg.stair_corners else "normal")
        for end in leg.corners[-1:]:
            if (
                leg.arrived
                or is_near_any(end, stops, config.min_survey_spacing_m)
                or not is_near_any(end, self._survey_positions, config.min_survey_spacing_m)
            ):
                self._run_survey()
            else:
                self._explorer_recorder.record_waypoint(end)
        if leg.stuck:
            self._abandon_goal(goal, "no way leads there")
        # With a wider tolerance, the `explorer/unvisited` query decides whether the node is explored.
        elif leg.arrived and (tolerance_m == GOAL_TOLERANCE_M or goal.kind == FRONTIER_KIND):
            self._subgoals.close_goal(goal)

    def _abandon_goal(self, goal: Subgoal, reason: str) -> None:
        self._subgoals.close_goal(goal)
        self._recorder.record_decision(AGENT_NAME, "give up", reason, goal.position, place=goal.id)
        if goal.kind != FRONTIER_KIND:
            self._result.abandoned.append(goal)
            self._recorder.add_event("place_abandoned", place=goal.id, reason=reason)

    def _handle_view(self, view: Observation) -> None:
        self._view = view
        self._explorer_recorder.record_view(view)

    def _run_survey(self) -> None:
        views = self._walker.look_around(self._explorer_recorder.record_view)
        self._view = views[0]
        self._survey_positions.append(views[0].position)
        self._result.survey_count += 1
        self._explorer_recorder.record_survey(views)
