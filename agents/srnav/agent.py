"""The SR-Nav policy: update the target candidates from each observation, then approach the best one or explore."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from scenemem.agents.body import TURN_DEG, Action, Body, Observation
from scenemem.agents.models import Models
from scenemem.agents.nav.floor_transit import FloorTransitConfig
from scenemem.agents.nav.frontier import FrontierSearch
from scenemem.agents.nav.multi_floor_map import MultiFloorConfig, MultiFloorMap
from scenemem.agents.nav.occupancy import OccupancyMap, OccupancyMapConfig
from scenemem.agents.nav.planner import Planner
from scenemem.agents.priors.file import read_default_priors
from scenemem.agents.priors.generation import add_target_priors, parse_target_name
from scenemem.agents.priors.scene import load_priors
from scenemem.agents.recorder import Recorder
from scenemem.agents.srnav.ablations import FULL_METHOD, MethodConfig
from scenemem.agents.srnav.approach_controller import ApproachConfig, ApproachController, estimate_path_length_m
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.agents.srnav.cues import CueRow
from scenemem.agents.srnav.floor_search import FloorSearch
from scenemem.agents.srnav.frontier_scoring import FrontierScorer, FrontierScoringConfig
from scenemem.agents.srnav.goal_selection import GoalSelectionConfig, GoalSelector
from scenemem.agents.srnav.indefinite_article import add_article
from scenemem.agents.srnav.majority_vote import MajorityVoteConfig, MajorityVoteVerifier, SingleDetectionVerifier
from scenemem.agents.srnav.memory_retrieval import MemoryRetrievalConfig, MemoryRetriever
from scenemem.agents.srnav.ramm import Ramm, RammConfig
from scenemem.agents.srnav.recorder import NavigationDecision, SearchRecorder, SearchRecorderConfig
from scenemem.agents.srnav.refinement import DsrgRefiner, RefinementConfig
from scenemem.agents.srnav.verifier import ACCEPT_LOG_ODDS, REJECT_LOG_ODDS, Verifier
from scenemem.errors import SceneMemError
from scenemem.memory.geometry.points import Point

DEFAULT_MAX_STEPS = 500


@dataclass(frozen=True)
class NavigatorConfig:
    # The fraction of the camera range that counts as explored, per exploration pass. The detector can miss the target,
    # so a second pass uses a shorter range.
    pass_range_fractions: tuple[float, ...] = (0.9, 0.5)
    min_early_fallback_probability: float = 0.1  # for a guess at the end of a pass other than the last
    min_final_fallback_probability: float = 0.005  # for a guess at the end of the last pass or of the step budget
    steps_per_metre: float = 6.5  # to estimate the steps needed to reach a fallback candidate
    step_margin: int = 35  # added to that estimate
    min_miss_count: int = 4  # free-space observations after which a candidate that the memory lacks is dropped
    reselection_interval_steps: int = 8

    occupancy: OccupancyMapConfig = OccupancyMapConfig()
    floors: MultiFloorConfig = MultiFloorConfig()
    transit: FloorTransitConfig = FloorTransitConfig()
    recorder: SearchRecorderConfig = SearchRecorderConfig()
    majority_vote: MajorityVoteConfig = MajorityVoteConfig()
    ramm: RammConfig = RammConfig()
    frontier_scoring: FrontierScoringConfig = FrontierScoringConfig()
    refinement: RefinementConfig = RefinementConfig()
    memory_retrieval: MemoryRetrievalConfig = MemoryRetrievalConfig()
    goal_selection: GoalSelectionConfig = GoalSelectionConfig()
    approach: ApproachConfig = ApproachConfig()


@dataclass(frozen=True)
class Outcome:
    found: bool  # whether the agent stopped at a candidate that it accepted as the target
    position: Point | None  # of that candidate or of the guess that it stopped at, in the robot's frame
    steps: int
    decisions: list[NavigationDecision]
    chance: float | None = None  # probability that the target is at `position`

    @property
    def stopped(self) -> bool:
        """Whether the agent stopped at the target or at a guess. ObjectNav scores both alike."""
        return self.position is not None


def navigate(
    body: Body,
    models: Models,
    recorder: Recorder,
    target: str,
    method: MethodConfig = FULL_METHOD,
    max_steps: int = DEFAULT_MAX_STEPS,
    config: NavigatorConfig = NavigatorConfig(),
    past_views: Iterable[Observation] = (),
) -> Outcome:
    """Run one ObjectNav episode: search for the category `target`, such as "toilet", and stop within 1 m of one.

    Args:
        past_views: Earlier views of this search, to resume it from its map.
    """
    with recorder:
        agent = Navigator(models, recorder, target, method, max_steps, config)
        for view in past_views:
            agent.floors.add_past_view(view)
        decisions = agent.recorder.decisions
        for step in range(max_steps):
            action = agent.act(body.observe())
            agent.planner.execute_action(body, action)
            if action is Action.STOP:
                position = agent.found or agent.guessed
                return Outcome(agent.found is not None, position, step + 1, decisions, agent.chance)
        agent.recorder.record_decision("give up", f"its {max_steps} steps are used up")
        return Outcome(False, None, max_steps, decisions)


class Navigator:
    """The policy without a control loop. `act` maps each observation to an action, and ends the episode with STOP."""

    def __init__(
        self,
        models: Models,
        recorder: Recorder,
        target: str,
        method: MethodConfig = FULL_METHOD,
        max_steps: int = DEFAULT_MAX_STEPS,
        config: NavigatorConfig = NavigatorConfig(),
    ) -> None:
        self._models, self._method, self._max_steps, self._config = models, method, max_steps, config
        self._target = target = parse_target_name(target)
        self.recorder = SearchRecorder(recorder, models, target, config.recorder)
        self.found: Point | None = None  # position of the accepted candidate that the agent stopped at
        self.guessed: Point | None = None  # position of the fallback candidate that it stopped at
        self.chance: float | None = None  # probability that the target is at either position
        self._verifier = self._create_verifier(self._initialise_dsrg() if method.uses_priors else {})
        self._frontier_scorer = FrontierScorer(target, method, self.recorder, models.matcher, config.frontier_scoring)
        self._refiner = (
            DsrgRefiner(target, method, self.recorder, models.llm, config.refinement) if method.uses_priors else None
        )
        self._retriever = MemoryRetriever(recorder, models.eyes, config.memory_retrieval)
        self._dropped_positions: list[Point] = []
        self._controller: ApproachController | None = None
        # The open candidates at the last goal selection, each with whether it was still undetected.
        self._selection_state: list[tuple[TargetCandidate, bool]] = []
        self.floors = MultiFloorMap(lambda: Planner(OccupancyMap(config.occupancy)), config.floors)
        self._pass_count = 0
        self._start_exploration_pass()

    def act(self, view: Observation) -> Action:
        if view.depth is None:
            raise SceneMemError("SR-Nav needs depth images, but the observation's depth is None")
        config = self._config
        detections = self.recorder.process_view(view)
        # Multi-view perception calibrates its classifier during the initial scan, so retrieval waits for that.
        if self._retriever.is_stale() and not (self._models.eyes and self._remaining_scan_turns):
            self._reload_remembered_candidates()
        search_range_m = view.camera.range_m * config.pass_range_fractions[self._pass_count - 1]
        visible = self.floors.update(replace(view, camera=replace(view.camera, range_m=search_range_m)))
        if visible is None:
            assert self.floors.stair_action
            return self.floors.stair_action
        if self.floors.floor.planner is not self.planner:
            self._bind_floor()
            self._frontier_scorer.handle_floor_change()
            self._controller, self._selection_state = None, []
        occupancy = self.planner.map
        if self._frontier_scorer.update(view, detections, occupancy, visible):
            self._frontier_search.goal = None
        self._verifier.update(view, detections)
        if self._refiner and self._refiner.update(view, detections):
            self._frontier_scorer.invalidate_cues()
        if self.recorder.step % config.reselection_interval_steps == 0:
            self._accept_fallback(config.min_final_fallback_probability, budget_start=view.position)
        if self._remaining_scan_turns:
            self._remaining_scan_turns -= 1
            return Action.LEFT
        return (
            self._approach_candidate(view)
            or self._floor_search.continue_transit(view)
            or self._frontier_scorer.compute_inspection_turn(view, occupancy, self._verifier.take_inspection_points)
            or self._frontier_search.compute_action(view)
            or self._handle_exhausted_frontiers(view)
        )

    def _initialise_dsrg(self) -> dict[str, CueRow]:
        """Ensure that the scene has priors for the target, and return the cues of its related object categories."""
        recorder = self.recorder.events
        load_priors(recorder.store, recorder.scene, self._method.filter_relations(read_default_priors()))
        query_cues = partial(recorder.run_query, "srnav/cues", target=self._target, room=None)
        if not (rows := query_cues()):
            add_target_priors(recorder.store, recorder.scene, self._target, self._models.llm)
        return {row["name"]: row for row in rows or query_cues() if row["kind"] == "object"}

    def _create_verifier(self, related_objects: dict[str, CueRow]) -> Verifier:
        if self._method.matching:
            return Ramm(self._target, self.recorder, self._models.vlm, related_objects, self._config.ramm)
        verifier_class = MajorityVoteVerifier if self._method.voting else SingleDetectionVerifier
        return verifier_class(self._target, self.recorder, self._config.majority_vote)

    def _reload_remembered_candidates(self) -> None:
        """Retrieve candidates from memory, replacing the undetected ones retrieved under an earlier alignment."""
        verifier = self._verifier
        verifier.candidates = [
            candidate for candidate in verifier.candidates if candidate.last_viewpoint or candidate.is_closed
        ]
        # Candidates with an instance are not excluded: the verifier merges them with their remembered duplicates.
        covered_positions = [candidate.position for candidate in verifier.candidates if candidate.instance_id is None]
        verifier.add_remembered_candidates(
            self._retriever.retrieve_candidates(self._target, self._dropped_positions + covered_positions)
        )

    def _start_exploration_pass(self) -> None:
        """Start frontier exploration on empty occupancy maps, beginning with a 360° scan."""
        if self._pass_count:
            self.floors.reset_maps()
        self._pass_count += 1
        self._floor_search = FloorSearch(self.floors, self._retriever, self._config.transit)
        self._bind_floor()
        self._remaining_scan_turns = 360 // TURN_DEG - 1

    def _bind_floor(self) -> None:
        """Create the components that plan on the map of the robot's floor."""
        self.planner = self.floors.floor.planner
        self._goal_selector = GoalSelector(
            self.planner, self._retriever, self._floor_search, self._config.goal_selection
        )
        select_frontier = partial(self._frontier_scorer.select_frontier, self.planner.map)
        self._frontier_search = FrontierSearch(self.planner, select_frontier)

    def _handle_exhausted_frontiers(self, view: Observation) -> Action:
        """Try, in order: smaller frontiers, another floor, a fallback candidate, another pass, and giving up."""
        config = self._config
        if self._frontier_search.min_cells > 1:
            self._frontier_search.min_cells = 1  # a partly blocked door leaves only a small frontier
            return self._frontier_search.compute_action(view) or self._handle_exhausted_frontiers(view)
        while goal := self._floor_search.start_transit(view.position):
            self.recorder.record_decision("change floor", "no frontier is left on this floor", goal)
            if action := self._floor_search.continue_transit(view):
                return action
        is_last_pass = self._pass_count == len(config.pass_range_fractions)
        if self._accept_fallback(
            config.min_final_fallback_probability if is_last_pass else config.min_early_fallback_probability
        ):
            return Action.LEFT
        if is_last_pass:
            self.recorder.record_decision("give up", f"there is no {self._target} anywhere that it can reach")
            return Action.STOP
        reason = f"no frontier is left, and it may have overlooked the {self._target}"
        self.recorder.record_decision("start over", reason)
        self._verifier.restart_search()
        self._start_exploration_pass()
        return Action.LEFT

    def _accept_fallback(self, min_probability: float, budget_start: Point | None = None) -> bool:
        """Accept the most probable candidate below the threshold as a guess, and return whether there was one.

        Args:
            budget_start: If given, accept only once the remaining steps just suffice to reach it from this position.
        """
        config, candidate = self._config, self._verifier.select_fallback(min_probability)
        if not (candidate and candidate.last_viewpoint) or self._verifier.compute_belief(candidate) >= ACCEPT_LOG_ODDS:
            return False
        if budget_start:
            if self._floor_search.is_on_robot_floor(candidate):
                path_length_m = estimate_path_length_m(self.planner, budget_start, candidate.last_viewpoint)
            else:
                path_length_m = self._floor_search.estimate_path_length_m(budget_start, candidate)
            path_length_m += math.dist(candidate.last_viewpoint, candidate.position)
            if self.recorder.step + config.steps_per_metre * path_length_m + config.step_margin < self._max_steps:
                return False
        candidate.is_fallback, candidate.stalled_travel_m = True, 0.0
        probability = self._verifier.compute_probability(candidate)
        reason = f"it has found nothing likelier to be {add_article(self._target)} than this, at {probability:.0%}"
        self.recorder.record_decision("settle", reason, candidate.position)
        return True

    def _approach_candidate(self, view: Observation) -> Action | None:
        """Return the next action towards the best open candidate, or None if there is none."""
        while controller := self._update_goal(view.position):
            candidate = controller.candidate
            if not self._floor_search.is_on_robot_floor(candidate):
                if action := self._floor_search.approach_floor(view, candidate):
                    return action
                candidate.is_closed = True
                self.recorder.record_decision("drop", "it cannot get to that floor", candidate.position)
                continue
            self._floor_search.cancel_transit()
            is_absent = len(candidate.miss_viewpoints) >= self._config.min_miss_count
            if is_absent and not self._verifier.find_stored_object(candidate):
                suffix = " any more" if candidate.object_id else ""
                self._drop_candidate(candidate, f"no {self._target} is there{suffix}")
                continue
            belief = self._verifier.compute_belief(candidate)
            action = controller.compute_action(view, is_confirmed=belief >= ACCEPT_LOG_ODDS)
            if action is None and not candidate.last_viewpoint:
                self._drop_candidate(candidate, f"no {self._target} is to be seen there")
            elif action is None:
                candidate.is_closed = True
                self.recorder.record_decision("drop", "it cannot get near enough", candidate.position)
            elif action is not Action.STOP:
                return action
            elif belief <= 0:
                self._verifier.apply_verdict(candidate, is_target=False)
                reason = f"close up it is not likely to be {add_article(self._target)}"
                self.recorder.record_decision("reject", reason, candidate.position)
            else:
                self._record_stop(candidate)
                return action
        return None

    def _update_goal(self, robot_position: Point) -> ApproachController | None:
        """Select the goal again, periodically and whenever the open candidates change, and return its controller."""
        candidates = [
            candidate
            for candidate in self._verifier.candidates
            if not candidate.is_closed and self._verifier.compute_belief(candidate) > REJECT_LOG_ODDS
        ]
        state = [(candidate, candidate.last_viewpoint is None) for candidate in candidates]
        is_reselection_due = len(candidates) > 1 and self.recorder.step % self._config.reselection_interval_steps == 0
        if state != self._selection_state or is_reselection_due:
            self._selection_state = state
            if not candidates:
                self._controller = self._frontier_search.goal = None
                return None
            current_goal = self._controller.candidate if self._controller else None
            goal = self._goal_selector.select_candidate(robot_position, candidates, current_goal)
            if goal is not current_goal:
                route = self._goal_selector.plan_route(robot_position, goal)
                self._controller = ApproachController(goal, self.planner, route, robot_position, self._config.approach)
                self.recorder.record_decision("go", self._explain_goal(goal), goal.position)
        return self._controller

    def _explain_goal(self, candidate: TargetCandidate) -> str:
        if candidate.last_viewpoint:
            template = "it sees {}"
        else:
            template = "it remembers {}" if candidate.object_id else "{} used to be there"
        template += "" if self._floor_search.is_on_robot_floor(candidate) else ", on another floor"
        return f"{template.format(add_article(self._target))}. {candidate.context}".strip()

    def _drop_candidate(self, candidate: TargetCandidate, reason: str) -> None:
        """Remove a candidate whose position is empty. The fold detects the absence from the logged frames."""
        self._verifier.candidates.remove(candidate)
        self._dropped_positions.append(candidate.position)
        self.recorder.record_decision("drop", reason, candidate.position)

    def _record_stop(self, candidate: TargetCandidate) -> None:
        self.chance = self._verifier.compute_probability(candidate)
        target_phrase = add_article(self._target)
        if candidate.is_fallback:
            self.guessed = candidate.position
            reason = f"its best guess is {target_phrase} at {self.chance:.0%}"
            self.recorder.record_decision("stop", reason, candidate.position)
            return
        if self._models.eyes:  # multi-view perception appends its last frames only on exit
            self.recorder.events.add_exit_callback(partial(self._update_memory, candidate))
        else:
            self._update_memory(candidate)
        reason = f"it is {target_phrase} at {self.chance:.0%}"
        if answers := candidate.vlm_answers:
            reason += f", and the VLM says so in {sum(answers.values())} looks of {len(answers)}"
        self.found = candidate.position
        self.recorder.record_decision("stop", reason, candidate.position)

    def _update_memory(self, candidate: TargetCandidate) -> None:
        """Record the verdict on the found target, and refine the DSRG with its measured relations."""
        self._verifier.apply_verdict(candidate, is_target=True)
        # In an unaligned session, the object's neighbours in the graph may be from anywhere in the building.
        if (
            self._refiner
            and self.recorder.events.get_session_frame().is_aligned
            and (stored := self._verifier.find_stored_object(candidate))
        ):
            self._refiner.record_target_relations(stored["id"], stored["room"])
