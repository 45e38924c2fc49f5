"""World-frame sensor poses from tf, including SLAM's later corrections."""

import math

import numpy as np

from scenemem.ingest.geometry.map_odom_history import MapOdomHistory
from scenemem.ingest.sources.tf import TfBuffer
from scenemem.ingest.sources.tf_frames import TfFrames, has_odometry_name
from scenemem.ingest.sources.tf_pose_jumps import PoseJumpCorrections
from scenemem.memory.geometry.arrays import Floats

ODOMETRY_SAMPLE_PERIOD_S = 0.25  # for measuring the path length between corrections


class TfPoseProvider:
    """Factors a pose into world_from_odom, which SLAM revises, and the odometry-frame pose, which never changes.

    `frames` must be connected at `start_time`. All poses are (4, 4).
    """

    def __init__(self, tf_buffer: TfBuffer, frames: TfFrames, start_time: float) -> None:
        self.frames, self.history = frames, MapOdomHistory()
        self._tf_buffer, self._start_time, self._previous_time = tf_buffer, start_time, -math.inf
        self._correction_path = tf_buffer.find_paths(frames.odom, start_time)[frames.world]
        odometry_path = tf_buffer.find_paths(frames.robot, start_time)[frames.odom]
        step = next((step for step in reversed(odometry_path) if step.history), None)
        self._odometry = step.history if step else None
        self._pose_jumps = None
        if step and not self._correction_path and not has_odometry_name(step.target):
            self._pose_jumps = PoseJumpCorrections(tf_buffer, frames, step, start_time)

    def get_odom_pose(self, frame_id: str, time: float) -> Floats | None:
        """Return odom_from_frame, or None if tf has no transform at `time`."""
        if self._pose_jumps and not self._pose_jumps.is_known_at(time):
            return None
        if frame_id == self.frames.world:
            return np.linalg.inv(self._get_published_correction(time))
        pose = self._tf_buffer.lookup_transform(self.frames.odom, frame_id, time)
        if pose is not None and self._pose_jumps:
            pose = np.linalg.solve(self._pose_jumps.get_world_from_odom(time), pose)
        return pose

    def get_world_from_odom(self, time: float) -> Floats:
        return self.history.get_map_from_odom(time) if self.history.times else self._get_published_correction(time)

    def get_world_pose(self, frame_id: str, time: float) -> Floats | None:
        """Return world_from_frame, or None if tf has no transform at `time`."""
        odom_from_frame = self.get_odom_pose(frame_id, time)
        return None if odom_from_frame is None else self.get_world_from_odom(time) @ odom_from_frame

    def apply_correction(self, time: float) -> bool:
        """Apply SLAM's correction at `time`, which increases between calls. Return whether earlier poses changed."""
        if (odom_from_robot := self.get_odom_pose(self.frames.robot, time)) is None:
            return False
        odometry = self._pose_jumps or self._odometry
        is_reset = odometry is not None and odometry.has_reset_between(self._previous_time, time)
        self._previous_time = time
        correction = self._get_published_correction(time)
        return self.history.add_correction(time, correction, odom_from_robot, is_odometry_reset=is_reset)

    def apply_corrections_until(self, end_time: float) -> None:
        """Apply the buffered corrections, sampling the odometry in between to measure the path length."""
        if self._odometry is None or not (self._correction_path or self._odometry.jump_times):
            return
        odometry_times = np.array(self._odometry.times)
        sample_indices = np.unique(odometry_times // ODOMETRY_SAMPLE_PERIOD_S, return_index=True)[1]
        change_times = [step.history.find_change_times() for step in self._correction_path if step.history]
        times = np.unique(np.concatenate([odometry_times[sample_indices], self._odometry.jump_times, *change_times]))
        for time in times[(self._start_time <= times) & (times < end_time)].tolist():
            self.apply_correction(time)

    def _get_published_correction(self, time: float) -> Floats:
        """Return world_from_odom as SLAM had published it by `time`, without later revisions."""
        if self._pose_jumps:
            return self._pose_jumps.get_world_from_odom(time)
        return self._tf_buffer.compose_latest_transforms(self._correction_path, time)
