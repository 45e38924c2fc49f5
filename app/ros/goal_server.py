"""Resolution of requests to Nav2 goals and patrols, and publication of the scene graph as RViz markers."""

import json
import logging
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from scenemem.errors import SceneMemError
from scenemem.query.alignment import Alignment
from scenemem.query.routes import Footprint, PatrolPlanner, Route
from scenemem.ros import markers
from scenemem.ros.camera import RobotPosition
from scenemem.ros.relay_client import RelayClient

if TYPE_CHECKING:
    from scenemem.scene_memory import SceneMemory

FIND_TOPIC = "scenemem/find"
GO_TOPIC = "scenemem/go"
PATROL_TOPIC = "scenemem/patrol"
REQUEST_TOPICS = (FIND_TOPIC, GO_TOPIC, PATROL_TOPIC)
PATROL_POSES_TOPIC = "scenemem/patrol_poses"
GOAL_TOPIC = "scenemem/goal"
ANSWER_TOPIC = "scenemem/answer"
MARKERS_TOPIC = "scenemem/markers"
ROUTE_TOPIC = "scenemem/route"
NAV2_GOAL_TOPIC = "goal_pose"
UNKNOWN_POSE_MESSAGE = "The robot's pose is not known yet"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GoalServerConfig:
    marker_period_s: float = 2.0
    max_marker_objects: int = 500  # the nearest to the robot
    max_marker_rooms: int = 50
    footprint: Footprint = Footprint()


class GoalServer:
    """Serves requests and markers on its own thread, since graph queries block until the projector has caught up."""

    def __init__(
        self,
        memory: "SceneMemory",
        scene: str,
        client: RelayClient,
        get_robot_position: Callable[[], RobotPosition | None],
        config: GoalServerConfig = GoalServerConfig(),
    ) -> None:
        self._config = config
        self._memory, self._scene, self._client, self._get_robot_position = memory, scene, client, get_robot_position
        self._requests: queue.SimpleQueue[tuple[str, str, int] | None] = queue.SimpleQueue()  # None stops the thread
        self._stop_count = 0  # each request is enqueued with the current value
        self._marker_state: object = None  # the (scene version, frame id) last published, or the last error message
        for topic in REQUEST_TOPICS:
            client.subscribe(topic, 10, "std_msgs/msg/String")
        for topic in (GOAL_TOPIC, NAV2_GOAL_TOPIC):
            client.advertise(topic, "geometry_msgs/msg/PoseStamped")
        for topic in (MARKERS_TOPIC, ROUTE_TOPIC):
            client.advertise(topic, "visualization_msgs/msg/MarkerArray", latched=True)
        client.advertise(PATROL_POSES_TOPIC, "geometry_msgs/msg/PoseArray", latched=True)
        client.advertise(ANSWER_TOPIC, "std_msgs/msg/String")
        self._thread = threading.Thread(target=self._run_loop, name="scenemem-goal-server", daemon=True)
        self._thread.start()

    def submit_request(self, topic: str, text: str) -> None:
        """Enqueue a request that was received on one of REQUEST_TOPICS."""
        self._requests.put((topic, text, self._stop_count))

    def cancel_go_requests(self) -> None:
        """Keep the requests that have not been answered yet from moving the robot."""
        self._stop_count += 1

    def close(self) -> None:
        self._requests.put(None)
        self._thread.join()

    def _run_loop(self) -> None:
        next_marker_time = 0.0
        while True:
            try:
                request = self._requests.get(timeout=max(next_marker_time - time.monotonic(), 0))
            except queue.Empty:
                self._publish_markers()
                next_marker_time = time.monotonic() + self._config.marker_period_s
                continue
            if request is None:
                return
            topic, text, _ = request
            answer = self._handle_patrol_request(text) if topic == PATROL_TOPIC else self._handle_request(*request)
            self._client.publish(
                ANSWER_TOPIC, markers.build_message("std_msgs/String", json.dumps({"request": text, **answer}))
            )

    def _handle_patrol_request(self, text: str) -> dict[str, object]:
        """Publish the poses of a round trip whose distance budget in metres is `text`, and return the answer."""
        try:
            if (robot := self._get_robot_position()) is None:
                raise SceneMemError(UNKNOWN_POSE_MESSAGE)
            patrol = PatrolPlanner(self._memory.store, self._memory.router).plan_patrol(
                _parse_distance(text),
                robot.position,
                scene=self._scene,
                session=robot.session,
                footprint=self._config.footprint,
            )
        except Exception as error:  # reported on ANSWER_TOPIC, so that the node keeps running
            return {"error": str(error)}
        self._client.publish(PATROL_POSES_TOPIC, markers.build_pose_array(robot.frame_id, patrol.poses))
        return {"frame": robot.frame_id, "length": patrol.length, "stops": list(map(asdict, patrol.stops))}

    def _handle_request(self, topic: str, text: str, stop_count: int) -> dict[str, object]:
        """Publish the goal and the route for `text`, and return the answer."""
        robot, route = self._get_robot_position(), None
        try:
            if robot is None:
                raise SceneMemError(UNKNOWN_POSE_MESSAGE)
            route, has_path = plan_route_from_robot(self._memory, self._scene, robot, text, self._config.footprint)
        except Exception as error:  # reported on ANSWER_TOPIC, so that the node keeps running
            answer: dict[str, object] = {"error": str(error)}
        else:
            path_fields = {"length": route.length, "directions": route.directions} if has_path else {}
            answer = {"goal": asdict(route.goal), "frame": robot.frame_id, "pose": asdict(route.pose), **path_fields}
            goal_pose = markers.build_goal_pose(robot.frame_id, route.pose)
            self._client.publish(GOAL_TOPIC, goal_pose)
            if topic == GO_TOPIC and stop_count != self._stop_count:
                answer = {"error": "A stop request arrived before the goal was sent"}
            elif topic == GO_TOPIC and self._client.has_subscribers(NAV2_GOAL_TOPIC):
                self._client.publish(NAV2_GOAL_TOPIC, goal_pose)
            elif topic == GO_TOPIC:
                answer = {
                    "error": f"Nothing subscribes to {NAV2_GOAL_TOPIC} in the namespace {self._client.namespace}, "
                    "so the robot will not move. Start Nav2, or remap the topic with --ros-args -r"
                }
        if robot:
            self._client.publish(ROUTE_TOPIC, markers.build_route_markers(robot.frame_id, route))
        return answer

    def _publish_markers(self) -> None:
        """Publish the objects and rooms around the robot, if the scene or the world frame has changed."""
        if (robot := self._get_robot_position()) is None:
            return
        try:
            state = self._memory.store.get_version(self._scene), robot.frame_id
            alignment = self._memory.alignment(self._scene, robot.session)
            if state != self._marker_state:
                objects = self._query_nearest("query/ros_objects", self._config.max_marker_objects, robot, alignment)
                rooms = self._query_nearest("query/ros_rooms", self._config.max_marker_rooms, robot, alignment)
                self._client.publish(
                    MARKERS_TOPIC, markers.build_scene_markers(robot.frame_id, alignment, objects, rooms)
                )
                self._marker_state = state
        except Exception as error:  # the graph is only a cache, so ingest continues without it
            message = str(error)
            if self._marker_state != message and self._memory.store.log.get_seqs(self._scene, robot.session):
                logger.warning(f"The markers are not up to date: {message}")
            self._marker_state = message

    def _query_nearest(
        self, query_name: str, limit: int, robot: RobotPosition, alignment: Alignment
    ) -> list[dict[str, Any]]:
        """Return those of the `limit` nearest nodes whose positions can be transformed to the robot's world frame."""
        rows = self._memory.store.read(
            query_name, scene=self._scene, position=alignment.to_scene(robot.position), limit=limit
        )
        return [row for row in rows if alignment.can_transform(row["id"], robot.session)]


def plan_route_from_robot(
    memory: "SceneMemory", scene: str, robot: RobotPosition, text: str, footprint: Footprint
) -> tuple[Route, bool]:
    """Return a route to the goal that `text` names, and whether it starts at the robot.

    If the place graph has no path from the robot, the route is only the approach pose: Nav2 may still find a path.
    """
    plan_route = partial(memory.router.plan_route, scene=scene, session=robot.session, footprint=footprint)
    full_route = plan_route(robot.position, text)
    route = full_route or plan_route(text, text)
    if route is None:
        raise SceneMemError(f"No free space is known near {text!r}")
    return route, full_route is not None


def _parse_distance(text: str) -> float:
    try:
        return float(text.strip().removesuffix("m"))
    except ValueError:
        raise SceneMemError(f"A patrol request must be a distance in metres, such as '200 m', got {text!r}") from None
