"""A blocking client of Nav2's NavigateToPose and Spin actions."""

import logging
import math
import threading
import time
from collections.abc import Mapping
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any

from scenemem.errors import SceneMemError
from scenemem.memory.geometry.points import Point
from scenemem.ros.relay_client import GoalResult, RelayClient

NAVIGATE_ACTION = "navigate_to_pose"
SPIN_ACTION = "spin"
ACTION_TYPES = {NAVIGATE_ACTION: "nav2_msgs/action/NavigateToPose", SPIN_ACTION: "nav2_msgs/action/Spin"}
POLL_PERIOD_S = 0.1  # between checks for a stop request

logger = logging.getLogger(__name__)


class TaskStoppedError(Exception):
    """The task may not move the robot any more. The message is the reason."""


@dataclass(frozen=True)
class Nav2ClientConfig:
    server_timeout_s: float = 30.0  # Nav2 rejects goals until its lifecycle manager has activated it
    retry_period_s: float = 0.5
    cancel_timeout_s: float = 5.0  # for a cancelled goal to end, before the next is sent
    goal_timeout_s: float = 600.0  # Nav2's own progress checker and recoveries normally end a goal long before
    spin_time_allowance_s: int = 10
    max_consecutive_failures: int = 8


class Nav2Client:
    """Sends one task's goals, one at a time. After `stop`, which any thread may call, it sends no more.

    Raises:
        TaskStoppedError: From any method but `stop`, once the task is stopped or another client has cancelled a goal.
    """

    def __init__(self, client: RelayClient, config: Nav2ClientConfig = Nav2ClientConfig()) -> None:
        self._client, self._config = client, config
        self._lock = threading.Lock()  # so that no goal is sent after the cancellation
        self._stop_event, self._stop_reason = threading.Event(), ""
        self._failure_count = 0

    def stop(self, reason: str) -> None:
        """Cancel the current goal, without waiting for the robot."""
        with self._lock:
            if not self._stop_event.is_set():
                self._stop_reason = reason
                self._stop_event.set()
                self._client.cancel_goals()

    def raise_if_stopped(self) -> None:
        if self._stop_event.is_set():
            raise TaskStoppedError(self._stop_reason)

    def navigate_to_pose(self, frame_id: str, position: Point, yaw_deg: float) -> bool:
        """Drive the base to within Nav2's goal tolerance of a pose, and return whether it succeeded."""
        half_yaw = math.radians(yaw_deg) / 2
        fields = {
            "pose.header.frame_id": frame_id,  # its stamp of 0 selects the latest transform
            **{f"pose.pose.position.{axis}": float(value) for axis, value in zip("xyz", position, strict=True)},
            "pose.pose.orientation.z": math.sin(half_yaw),
            "pose.pose.orientation.w": math.cos(half_yaw),
        }
        return self._execute_goal(NAVIGATE_ACTION, fields)

    def spin(self, angle_deg: float) -> bool:
        """Rotate anticlockwise in place, and return whether it succeeded."""
        fields = {"target_yaw": math.radians(angle_deg), "time_allowance.sec": self._config.spin_time_allowance_s}
        return self._execute_goal(SPIN_ACTION, fields)

    def _execute_goal(self, action: str, fields: Mapping[str, Any]) -> bool:
        config = self._config
        deadline = time.monotonic() + config.server_timeout_s
        while (result := self._send_and_wait(action, fields)).status in ("unavailable", "rejected"):
            if time.monotonic() >= deadline:
                raise SceneMemError(
                    f"The action server {action} in the namespace {self._client.namespace} has not accepted a goal "
                    f"for {config.server_timeout_s:g} s ({result.status}). Start and activate Nav2"
                )
            self._stop_event.wait(config.retry_period_s)
        if result.status == "canceled":
            raise TaskStoppedError(f"another client cancelled the {action} goal")
        if result.status == "error":
            raise SceneMemError(f"The action {action} failed: {result.message}")
        self._failure_count = 0 if result.status == "succeeded" else self._failure_count + 1
        if self._failure_count:
            description = f"{action} was aborted{result.message and f' ({result.message})'}"
            if self._failure_count >= config.max_consecutive_failures:
                raise SceneMemError(f"{self._failure_count} Nav2 goals failed in a row. The last {description}")
            logger.info(f"A goal of {description}")
        return not self._failure_count

    def _send_and_wait(self, action: str, fields: Mapping[str, Any]) -> GoalResult:
        # Nav2 runs its actions independently, so an earlier goal that is still stopping would also command the motors.
        deadline = time.monotonic() + self._config.cancel_timeout_s
        while wait(self._client.list_pending_goals(), POLL_PERIOD_S).not_done and time.monotonic() < deadline:
            self.raise_if_stopped()
        with self._lock:
            self.raise_if_stopped()
            future = self._client.send_goal(action, ACTION_TYPES[action], fields)
        deadline = time.monotonic() + self._config.goal_timeout_s
        while wait([future], POLL_PERIOD_S).not_done:
            self.raise_if_stopped()
            if time.monotonic() >= deadline:
                self._client.cancel_goals()
                return GoalResult("error", f"it had no result after {self._config.goal_timeout_s:g} s")
        self.raise_if_stopped()
        return future.result()
