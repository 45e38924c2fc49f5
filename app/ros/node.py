"""The ROS 2 node's main loop: camera discovery, session management and message dispatch."""

import logging
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scenemem.agents.models import Models
from scenemem.agents.real.models import build_agent_models
from scenemem.agents.recorder import Recorder
from scenemem.errors import SceneMemError
from scenemem.ingest.live import Observer
from scenemem.ingest.name_validation import make_session_name
from scenemem.ingest.options import PerceptionOptions, SourceOptions
from scenemem.ingest.perception.models import load_models
from scenemem.ingest.pose_revisions import PoseRevisionBuffer
from scenemem.ingest.sources.topics import NoSuchTopicError, SensorStream, TopicSelector
from scenemem.memory.dropped_frames import DroppedFrameRecorder
from scenemem.ros.camera import CLOCK_STEP, RobotCamera, RobotPosition
from scenemem.ros.change_publisher import ChangePublisher
from scenemem.ros.goal_server import REQUEST_TOPICS, GoalServer, GoalServerConfig
from scenemem.ros.nav2 import Nav2ClientConfig
from scenemem.ros.relay_client import RelayClient
from scenemem.ros.shared_session import SharedSession
from scenemem.ros.task_server import STOP_TOPIC, TASK_TOPIC_TYPES, TaskServer
from scenemem.ros.tasks import RobotTasks, RobotTasksConfig

if TYPE_CHECKING:
    from scenemem.scene_memory import SceneMemory

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SceneMemoryNodeConfig:
    discovery_time_s: float = 1.5  # allowed for the topic list to fill
    drop_report_period_s: float = 10.0
    image_queue_size: int = 10
    tf_queue_size: int = 200
    goal_server: GoalServerConfig = GoalServerConfig()
    tasks: RobotTasksConfig = RobotTasksConfig()
    nav2: Nav2ClientConfig = Nav2ClientConfig()


class SceneMemoryNode:
    """Ingests a robot's camera into `scene`, serves goal requests and tasks, publishes changes and delivers alerts.

    Args:
        saved_map: The robot's world frame is the scene's, so its sessions need no alignment.
        explore: Start one exploration as soon as the robot's pose is known.
        vlm, vlm_url: The agents' VLM, as for `real_models`. By default they use none.
    """

    def __init__(
        self,
        memory: "SceneMemory",
        client: RelayClient,
        scene: str,
        session: str | None,
        source: SourceOptions,
        perception: PerceptionOptions,
        *,
        saved_map: bool = False,
        explore: bool = False,
        vlm: str | None = None,
        vlm_url: str | None = None,
        config: SceneMemoryNodeConfig = SceneMemoryNodeConfig(),
    ) -> None:
        self._config = config
        self._memory, self._client, self._scene, self._session = memory, client, scene, session
        self._source, self._perception, self._saved_map = source, perception, saved_map
        self._is_exploration_pending, self._vlm, self._vlm_url = explore, vlm, vlm_url
        self._task_server = TaskServer(client, config.nav2)
        self._camera: RobotCamera | None = None
        self._last_warning = ""
        self.stop_event = threading.Event()

    def run(self) -> None:
        """Spin until `stop_event` is set. A discontinuity of time, poses or tf topics starts a new session."""
        with (
            closing(
                GoalServer(self._memory, self._scene, self._client, self._get_robot_position, self._config.goal_server)
            ) as goal_server,
            closing(ChangePublisher(self._memory, self._scene, self._client)),
            self._memory.alerts.deliver_in_background(),
        ):
            session_index = 0
            while not self.stop_event.is_set():
                name = self._session and make_session_name(self._session, session_index)
                with closing(
                    SharedSession(self._memory.store, name, self._create_observer, self._get_robot_position)
                ) as session:
                    if discovered := self._wait_for_camera(goal_server):
                        self._run_session(*discovered, session, goal_server)
                session_index += 1

    def _create_observer(self, session: str | None, poses: PoseRevisionBuffer | None) -> Observer:
        store, check = self._memory.store, self._source.check
        return Observer(store, self._scene, session, check=check, poses=poses, **vars(self._perception))

    def _create_agent_models(self, recorder: Recorder) -> Models:
        """Return the agents' models, which share the networks and the privacy options of ingest."""
        options = self._perception
        if not options.image_text:
            raise SceneMemError(f"The agents need an image-text model, but --image-text is {options.image_text!r}")
        return build_agent_models(load_models(options), recorder.reply, self._vlm, self._vlm_url, device=options.device)

    def _get_robot_position(self) -> RobotPosition | None:
        return camera.robot_position if (camera := self._camera) else None

    def _spin_once(self, goal_server: GoalServer) -> bool:
        """Dispatch one message. Return False if the relay sent something else, such as the topic list."""
        received = self._client.receive_message()
        if received and received[0] in REQUEST_TOPICS:
            goal_server.submit_request(received[0], received[1].data)
        elif received and received[0] in TASK_TOPIC_TYPES:
            if received[0] == STOP_TOPIC:
                self._is_exploration_pending = False
                goal_server.cancel_go_requests()
            self._task_server.handle_message(*received)
        elif received and self._camera:
            self._camera.add_message(*received)
        return received is not None

    def _wait_for_camera(self, goal_server: GoalServer) -> tuple[TopicSelector, SensorStream, SensorStream] | None:
        """Block until calibrated colour and depth streams are published. Return None if stopped first."""
        while not self.stop_event.is_set():
            deadline = time.monotonic() + self._config.discovery_time_s
            while time.monotonic() < deadline:
                self._spin_once(goal_server)
            try:
                selector = TopicSelector(self._client, self._source.topics, "The robot", self._client.namespace)
                colour, depth = selector.select_camera_streams()
            except NoSuchTopicError as error:
                self._warn_if_changed(f"Waiting for a camera. {error}")
                continue
            if colour.camera_info or self._source.intrinsics:
                return selector, colour, depth
            self._warn_if_changed(f"Waiting for a CameraInfo for {colour.topic}. Alternatively, pass --intrinsics")
        return None

    def _run_session(
        self,
        selector: TopicSelector,
        colour: SensorStream,
        depth: SensorStream,
        session: SharedSession,
        goal_server: GoalServer,
    ) -> None:
        self._camera = camera = RobotCamera(colour, depth, session, self._source)
        if self._saved_map and self._scene in self._memory.scenes():
            self._memory.correct(self._scene).align(session.session)
        logger.info(
            f"Remembering {colour.topic} and {depth.topic} in scene '{self._scene}', session '{session.session}'"
        )
        for stream in (colour, depth):
            self._client.subscribe(stream.topic, self._config.image_queue_size)
        tf_subscriptions: list[str] = []
        drop_recorder = DroppedFrameRecorder(self._memory.path, self._scene)
        next_report_time = time.monotonic() + self._config.drop_report_period_s
        try:
            has_new_topic_list = True
            while not (self.stop_event.is_set() or camera.discontinuity):
                if has_new_topic_list and not self._subscribe_to_tf(
                    selector.select_tf_topics(colour.topic), tf_subscriptions
                ):
                    break
                has_new_topic_list = not self._spin_once(goal_server)
                camera.process_pending_frames()
                if camera.robot_position and not self._task_server.tasks:
                    self._enable_tasks(session, camera)
                if time.monotonic() > next_report_time and camera.get_drop_counts():
                    self._warn_if_changed(_format_drop_counts(camera))
                    drop_recorder.record_counts(camera.get_labelled_drop_counts())
                    next_report_time = time.monotonic() + self._config.drop_report_period_s
        finally:
            self._task_server.end_session(camera.discontinuity or "the session has ended")
            self._camera = None
            drop_recorder.record_counts(camera.get_labelled_drop_counts())
            logger.info(f"{camera.posed_frame_count:,} images had a pose. {_format_drop_counts(camera)}")
        if camera.discontinuity:
            logger.warning(f"A new session starts, because {camera.discontinuity}")
            self._saved_map &= camera.discontinuity == CLOCK_STEP  # otherwise the robot may be in another map
        for topic in (colour.topic, depth.topic, *tf_subscriptions):
            self._client.unsubscribe(topic)

    def _enable_tasks(self, session: SharedSession, camera: RobotCamera) -> None:
        self._task_server.tasks = RobotTasks(
            self._memory, session, camera, self._create_agent_models, self._config.tasks
        )
        if self._is_exploration_pending:
            self._is_exploration_pending = False
            self._task_server.start_exploration()

    def _subscribe_to_tf(self, selected_topics: list[str], subscriptions: list[str]) -> bool:
        """Subscribe to the new `selected_topics`, appending them to `subscriptions`.

        Return False if a subscribed topic turns out to be another robot's, because this robot's own has appeared.
        """
        if any(topic not in selected_topics and topic in self._client.list_topics() for topic in subscriptions):
            return False
        for topic in set(selected_topics) - set(subscriptions):
            self._client.subscribe(topic, self._config.tf_queue_size)
            subscriptions.append(topic)
        return True

    def _warn_if_changed(self, message: str) -> None:
        if message != self._last_warning:
            logger.warning(message)
        self._last_warning = message


def _format_drop_counts(camera: RobotCamera) -> str:
    return "Dropped: " + (
        "; ".join(f"{count:,} as {cause}" for cause, count in camera.get_drop_counts().items()) or "none"
    )
