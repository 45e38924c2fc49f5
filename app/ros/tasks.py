"""The tasks that move the robot: exploration, and the search for something that a phrase names."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import shapely

from scenemem.agents.explorer.agent import DEFAULT_MAX_PATH_M, ExplorerConfig, explore
from scenemem.agents.explorer.subgoals import SubgoalManagerConfig
from scenemem.agents.explorer.walker import MapWalker, MapWalkerConfig
from scenemem.agents.models import Models
from scenemem.agents.nav.occupancy import OccupancyMapConfig
from scenemem.agents.recorder import Recorder
from scenemem.agents.srnav.agent import DEFAULT_MAX_STEPS, NavigatorConfig, Outcome, navigate
from scenemem.errors import SceneMemError
from scenemem.memory.geometry.points import Point
from scenemem.query.disambiguation import is_entity_id
from scenemem.query.routes import Footprint, Route, RouteBlockedError
from scenemem.query.zones import list_zones
from scenemem.ros.camera import RobotCamera
from scenemem.ros.goal_server import plan_route_from_robot
from scenemem.ros.nav2 import Nav2Client
from scenemem.ros.nav2_body import Nav2Body, Nav2BodyConfig, PosesCorrectedError, StampedViews
from scenemem.ros.shared_session import SharedSession

if TYPE_CHECKING:
    from scenemem.scene_memory import SceneMemory

Answer = dict[str, object]
ModelFactory = Callable[[Recorder], Models]
ResultT = TypeVar("ResultT")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RobotTasksConfig:
    footprint: Footprint = Footprint()
    max_path_m: float = DEFAULT_MAX_PATH_M  # of an exploration
    max_search_steps: int = DEFAULT_MAX_STEPS  # each is one Nav2 goal
    max_restart_count: int = 50  # of an agent in one task, after SLAM corrections
    same_object_radius_m: float = 1.0  # between the object that SR-Nav found and the one that the phrase resolves to
    body: Nav2BodyConfig = Nav2BodyConfig()
    # Ingest has made the robot's start a visited place, so the frontiers near visited places must count too.
    explorer: ExplorerConfig = ExplorerConfig(subgoals=SubgoalManagerConfig(prior_coverage_radius_m=0))
    navigator: NavigatorConfig = NavigatorConfig()


class RobotTasks:
    """Runs the agents in one session. Each task blocks until it has ended, and only one may run at a time."""

    def __init__(
        self,
        memory: "SceneMemory",
        session: SharedSession,
        camera: RobotCamera,
        create_models: ModelFactory,
        config: RobotTasksConfig = RobotTasksConfig(),
    ) -> None:
        self._memory, self._session, self._camera = memory, session, camera
        self._create_models, self._config = create_models, config
        self._occupancy_config = OccupancyMapConfig(
            robot_radius_m=config.footprint.radius_m, max_obstacle_height_m=config.footprint.height_m
        )
        self._exploration_views: StampedViews = []  # kept until an exploration finishes, so that it can resume

    def explore_building(self, nav2: Nav2Client) -> Answer:
        config, body = self._config, self._create_body(nav2, self._exploration_views)

        def run_explorer(models: Models, recorder: Recorder) -> bool:
            walker = MapWalker(body, MapWalkerConfig(occupancy=self._occupancy_config))
            walker.add_past_views(body.iter_past_views())
            remaining_m = config.max_path_m - body.path_length_m
            return explore(walker, models, recorder, max_path_m=remaining_m, config=config.explorer).finished

        with self._session.pause_ingest():
            is_finished = self._run_agent(run_explorer)
        if is_finished:
            self._exploration_views = []
        return {"result": "explored" if is_finished else "partly_explored", "length": round(body.path_length_m, 2)}

    def search_for(self, text: str, nav2: Nav2Client) -> Answer:
        """Drive to what `text` refers to in the memory, if anything. Then verify it or search, with SR-Nav."""
        route = self._find_remembered_route(text)
        if route and route.goal.status != "missing" and (robot := self._camera.robot_position):
            has_arrived = nav2.navigate_to_pose(robot.frame_id, route.pose.position, route.pose.yaw_deg)
            if route.goal.status is None:  # a room, a place or a position: there is no object to verify
                result = "reached" if has_arrived else "not_reached"
                return {"result": result, "frame": robot.frame_id, "goal": asdict(route.goal)}
        config, body = self._config, self._create_body(nav2, [])

        def run_navigator(models: Models, recorder: Recorder) -> Outcome:
            return navigate(
                body,
                models,
                recorder,
                target,
                max_steps=config.max_search_steps - body.step_count,
                config=replace(config.navigator, occupancy=self._occupancy_config),
                past_views=body.iter_past_views(),
            )

        with self._session.pause_ingest():  # the scene exists once ingest has stored its first frames
            target = self._select_target(text, route)
            outcome = self._run_agent(run_navigator)
        return {"target": target, **self._describe_outcome(text, outcome)}

    def _create_body(self, nav2: Nav2Client, mapped_views: StampedViews) -> Nav2Body:
        return Nav2Body(
            nav2,
            self._session,
            lambda: self._camera.latest_stamp,
            self._avoids_keep_out_zones,
            mapped_views,
            self._config.body,
        )

    def _run_agent(self, run: Callable[[Models, Recorder], ResultT]) -> ResultT:
        """Run an agent to its end. After a SLAM correction it restarts, from the revised graph and views."""
        for _ in range(self._config.max_restart_count + 1):
            with suppress(PosesCorrectedError), self._session.open_recorder() as recorder:
                return run(self._create_models(recorder), recorder)
            logger.info("SLAM has corrected the robot's poses. The task continues on the corrected map")
        raise SceneMemError(f"SLAM corrected the poses over {self._config.max_restart_count} times during one task")

    def _find_remembered_route(self, text: str) -> Route | None:
        """Return the route to what `text` refers to, or None if the memory has none. Raise if a zone blocks it."""
        robot = self._camera.robot_position
        assert robot
        try:
            return plan_route_from_robot(self._memory, self._session.scene, robot, text, self._config.footprint)[0]
        except SceneMemError as error:
            if isinstance(error, RouteBlockedError) and any(obstacle.kind == "zone" for obstacle in error.obstacles):
                raise
            logger.info(f"The memory has no route for {text!r}: {error}")
            return None

    def _select_target(self, text: str, route: Route | None) -> str:
        """Return the category for SR-Nav: the phrase's noun, or else the remembered object's label."""
        description = None if is_entity_id(text) else self._memory.lookup.read(text, scene=self._session.scene).target
        if target := (description and description.noun) or (route and route.goal.label):
            return target
        raise SceneMemError(f"The memory has no route to {text!r}, and it names no kind of object to search for")

    def _describe_outcome(self, text: str, outcome: Outcome) -> Answer:
        reason = outcome.decisions[-1].reason
        if outcome.position is None or (robot := self._camera.robot_position) is None:
            return {"result": "not_found", "reason": reason}
        # SR-Nav knows only the category. The lookup decides whether this one also fits the rest of the phrase.
        object_id = None
        with suppress(RouteBlockedError):
            goal = route.goal if (route := self._find_remembered_route(text)) else None
            if (
                goal
                and goal.position
                and math.dist(goal.position, outcome.position) < self._config.same_object_radius_m
            ):
                object_id = goal.id
        return {
            "result": "found" if outcome.found else "guessed",
            "reason": reason,
            "frame": robot.frame_id,
            "position": [float(value) for value in outcome.position],
            "probability": outcome.chance and float(outcome.chance),
            "id": object_id,
        }

    def _avoids_keep_out_zones(self, start: Point, end: Point) -> bool:
        """Return False if the straight path brings the robot's footprint into a keep-out zone. It may leave one."""
        scene = self._session.scene
        zones = [zone for zone in list_zones(self._memory.store, scene) if zone.keep_out]
        if not zones or not (alignment := self._memory.alignment(scene, self._session.session)).settled:
            return True
        start, end = alignment.to_scene(start), alignment.to_scene(end)
        path, radius_m = shapely.LineString([start[:2], end[:2]]), self._config.footprint.radius_m
        shapes = [zone.to_shape() for zone in zones if zone.contains_height(start[2])]
        return all(
            shape.distance(path) >= min(radius_m, shape.distance(shapely.Point(start[:2])) - 1e-6) for shape in shapes
        )
