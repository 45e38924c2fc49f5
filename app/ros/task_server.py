"""Starts, preempts and stops the tasks that move the robot, and publishes their results."""

import json
import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from scenemem.errors import SceneMemError
from scenemem.ros.goal_server import ANSWER_TOPIC, UNKNOWN_POSE_MESSAGE
from scenemem.ros.markers import build_message
from scenemem.ros.nav2 import NAVIGATE_ACTION, Nav2Client, Nav2ClientConfig, TaskStoppedError
from scenemem.ros.relay_client import RelayClient
from scenemem.ros.tasks import Answer, RobotTasks

SEARCH_TOPIC = "scenemem/search"
EXPLORE_TOPIC = "scenemem/explore"
STOP_TOPIC = "scenemem/stop"
NAVIGATION_STATUS_TOPIC = f"{NAVIGATE_ACTION}/_action/status"
TASK_TOPIC_TYPES = {
    SEARCH_TOPIC: "std_msgs/msg/String",
    EXPLORE_TOPIC: "std_msgs/msg/Empty",
    STOP_TOPIC: "std_msgs/msg/Empty",
    NAVIGATION_STATUS_TOPIC: "action_msgs/msg/GoalStatusArray",
}
ACTIVE_GOAL_STATUSES = (1, 2)  # action_msgs/GoalStatus: accepted and executing

logger = logging.getLogger(__name__)


class TaskServer:
    """Runs one task at a time, on its own thread. Call it only from the thread that receives the messages.

    Attributes:
        tasks: The current session's, or None while the robot's pose is unknown.
    """

    def __init__(self, client: RelayClient, config: Nav2ClientConfig = Nav2ClientConfig()) -> None:
        self._client, self._config = client, config
        self.tasks: RobotTasks | None = None
        self._nav2: Nav2Client | None = None  # of the latest task
        self._thread: threading.Thread | None = None
        self._other_goal_ids: set[bytes] = set()  # the active NavigateToPose goals of other clients
        for topic, message_type in TASK_TOPIC_TYPES.items():
            client.subscribe(topic, 10, message_type)
        client.add_cancel_client(NAVIGATE_ACTION)

    def handle_message(self, topic: str, message: Any) -> None:
        """Handle a message from one of TASK_TOPIC_TYPES, without blocking."""
        if topic == NAVIGATION_STATUS_TOPIC:
            self._yield_to_new_goals(message.status_list)
        elif topic == STOP_TOPIC:
            self._stop_task(f"a message on {STOP_TOPIC}")
            self._client.cancel_all_goals(NAVIGATE_ACTION)  # including one from `scenemem/go`
        elif topic == EXPLORE_TOPIC:
            self.start_exploration()
        else:
            self._start_search(message.data)

    def start_exploration(self) -> None:
        self._start_task({"task": "explore"}, self.tasks.explore_building if self.tasks else None)

    def end_session(self, reason: str) -> None:
        """Stop the task, and wait until it has stored its observations."""
        self.tasks = None
        self._stop_task(reason)
        if self._thread:
            self._thread.join()

    def _start_search(self, text: str) -> None:
        header: Answer = {"task": "search", "request": text}
        if text.strip():
            self._start_task(header, partial(self.tasks.search_for, text) if self.tasks else None)
        else:
            self._publish_answer(header | {"error": f"A search request must be a phrase, got {text!r}"})

    def _start_task(self, header: Answer, task: Callable[[Nav2Client], Answer] | None) -> None:
        if task is None:
            self._publish_answer(header | {"error": UNKNOWN_POSE_MESSAGE})
            return
        self._stop_task("a new task")
        self._nav2 = Nav2Client(self._client, self._config)
        arguments = header, task, self._nav2, self._thread
        self._thread = threading.Thread(target=self._run_task, args=arguments, name="scenemem-task", daemon=True)
        self._thread.start()

    def _stop_task(self, reason: str) -> None:
        if self._nav2:
            self._nav2.stop(reason)

    def _yield_to_new_goals(self, statuses: list[Any]) -> None:
        """Stop the task when another client sends a goal, which the task's next goal would otherwise preempt."""
        goal_ids = {bytes(entry.goal_info.goal_id.uuid) for entry in statuses if entry.status in ACTIVE_GOAL_STATUSES}
        goal_ids = {goal_id for goal_id in goal_ids if not self._client.is_own_goal(goal_id)}
        if goal_ids - self._other_goal_ids:
            self._stop_task(f"another client sent a {NAVIGATE_ACTION} goal")
        self._other_goal_ids = goal_ids

    def _run_task(
        self,
        header: Answer,
        task: Callable[[Nav2Client], Answer],
        nav2: Nav2Client,
        previous_thread: threading.Thread | None,
    ) -> None:
        if previous_thread:
            previous_thread.join()
        try:
            nav2.raise_if_stopped()
            answer = task(nav2)
        except TaskStoppedError as stop:
            answer = {"result": "stopped", "reason": str(stop)}
        except Exception as error:  # reported on ANSWER_TOPIC, so that the node keeps running
            if not isinstance(error, SceneMemError):
                logger.exception("The task failed")
            answer = {"error": str(error)}
        self._publish_answer(header | answer)

    def _publish_answer(self, answer: Answer) -> None:
        text = json.dumps(answer)
        logger.log(logging.WARNING if "error" in answer else logging.INFO, f"The task has ended: {text}")
        self._client.publish(ANSWER_TOPIC, build_message("std_msgs/String", text))
