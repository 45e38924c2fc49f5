"""The agents' robot interface, implemented with a ROS 2 camera and Nav2."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from scenemem.agents.body import STEP_M, TURN_DEG, Action, Observation, compute_bearing, compute_yaw_difference
from scenemem.errors import SceneMemError
from scenemem.memory.geometry.points import Point
from scenemem.ros.nav2 import POLL_PERIOD_S, Nav2Client
from scenemem.ros.observations import ObservationBuilder, ObservationBuilderConfig, transform_observation
from scenemem.ros.shared_session import SharedSession

StampedViews = list[tuple[float, Observation]]


class PosesCorrectedError(Exception):
    """SLAM has moved the agent's earlier views, so it must start again from their corrected poses."""


@dataclass(frozen=True)
class Nav2BodyConfig:
    goal_tolerance_m: float = 0.25  # Nav2's `xy_goal_tolerance`
    settling_time_s: float = 0.3  # after a motion, for braking and the camera's latency
    frame_timeout_s: float = 30.0
    max_map_error_m: float = 0.3  # obstacle clearing repairs the occupancy map after a smaller SLAM correction
    overshoot_gain: float = 0.3  # of the running estimate of how far Spin turns past its target
    observations: ObservationBuilderConfig = ObservationBuilderConfig()


class Nav2Body:
    """Implements `WaypointBody` for one task. The session's ingest must be paused.

    Args:
        get_latest_stamp: Returns the stamp of the newest image that has arrived, with or without a pose.
        is_path_allowed: Returns whether the robot may drive between two world positions.
        mapped_views: Earlier views of the session, to which this task's are appended.
    """

    def __init__(
        self,
        nav2: Nav2Client,
        session: SharedSession,
        get_latest_stamp: Callable[[], float],
        is_path_allowed: Callable[[Point, Point], bool],
        mapped_views: StampedViews,
        config: Nav2BodyConfig = Nav2BodyConfig(),
    ) -> None:
        self._nav2, self._session, self._config = nav2, session, config
        self._get_latest_stamp, self._is_path_allowed, self._mapped_views = (
            get_latest_stamp,
            is_path_allowed,
            mapped_views,
        )
        self._builder = ObservationBuilder(config.observations)
        self._view: Observation | None = None
        self._frame_id = ""
        self._camera_yaw_offset_deg = 0.0  # from the base's heading
        self._overshoot_deg = 0.0
        self._last_spin_deg = 0.0  # as commanded, if the last motion was a successful Spin
        self.step_count, self.path_length_m = 0, 0.0

    def iter_past_views(self) -> Iterator[Observation]:
        """Yield the views so far, at their poses after SLAM's corrections."""
        for stamp, view in list(self._mapped_views):
            yield transform_observation(self._session.get_correction(stamp), view)

    def observe(self) -> Observation:
        """Wait for a frame from after the last motion."""
        config = self._config
        self._session.request_frame(self._get_latest_stamp() + config.settling_time_s)
        deadline = time.monotonic() + config.frame_timeout_s
        while (frame := self._session.take_frame(POLL_PERIOD_S)) is None:
            self._raise_if_interrupted()
            if time.monotonic() >= deadline:
                raise SceneMemError(f"No camera image with a pose has arrived for {config.frame_timeout_s:g} s")
        self._raise_if_interrupted()
        previous, view = self._view, self._builder.build_observation(frame)
        if previous:
            self.path_length_m += math.dist(previous.position, view.position)
        if previous and self._last_spin_deg:
            error_deg = abs(compute_yaw_difference(previous.yaw_deg, view.yaw_deg)) - abs(self._last_spin_deg)
            self._overshoot_deg += config.overshoot_gain * (min(max(error_deg, 0), TURN_DEG / 2) - self._overshoot_deg)
        self._view, self._frame_id, self._last_spin_deg = view, frame.robot.frame_id, 0.0
        if frame.robot.yaw_deg is not None:
            self._camera_yaw_offset_deg = view.yaw_deg - frame.robot.yaw_deg
        self._mapped_views.append((frame.stamp, self._builder.reduce_for_mapping(view)))
        return view

    def act(self, action: Action) -> None:
        assert self._view
        if action is Action.FORWARD:
            self.drive_to(_offset_position(self._view.position, self._view.yaw_deg, STEP_M), self._view.yaw_deg)
        elif action is not Action.STOP:
            self._raise_if_interrupted()
            self.step_count += 1
            # Spin commands zero velocity only once it has passed its target.
            angle_deg = (TURN_DEG - self._overshoot_deg) * (1 if action is Action.LEFT else -1)
            self._last_spin_deg = angle_deg if self._nav2.spin(angle_deg) else 0.0

    def drive_to(self, position: Point, yaw_deg: float) -> bool:
        assert self._view
        self._raise_if_interrupted()
        self.step_count += 1
        start, tolerance_m = self._view.position, self._config.goal_tolerance_m
        # Nav2 stops as soon as it is within its tolerance, so it would barely move towards a goal this near.
        if math.dist(start, position) < tolerance_m + STEP_M:
            position = _offset_position(position, compute_bearing(start, position), tolerance_m)
        return self._is_path_allowed(start, position) and self._nav2.navigate_to_pose(
            self._frame_id, position, yaw_deg - self._camera_yaw_offset_deg
        )

    def _raise_if_interrupted(self) -> None:
        self._nav2.raise_if_stopped()
        if self._session.map_error_m > self._config.max_map_error_m:
            self._view = None
            raise PosesCorrectedError


def _offset_position(position: Point, yaw_deg: float, distance_m: float) -> Point:
    x, y, z = position
    return x + distance_m * math.cos(math.radians(yaw_deg)), y + distance_m * math.sin(math.radians(yaw_deg)), z
