"""Recovers SLAM's corrections from the jumps of a pose that is published in the map frame, with no odometry frame."""

from bisect import bisect_right

import numpy as np
from scipy.spatial.transform import Rotation

from scenemem.ingest.sources.tf import TfBuffer, TfStep
from scenemem.ingest.sources.tf_frames import TfFrames, has_world_name
from scenemem.memory.geometry.arrays import Floats


class PoseJumpCorrections:
    """Accumulates the jumps of `step` after `start_time` into world_from_odom, for an odometry frame without jumps."""

    def __init__(self, tf_buffer: TfBuffer, frames: TfFrames, step: TfStep, start_time: float) -> None:
        assert step.history
        self._tf_buffer, self._frames, self._history = tf_buffer, frames, step.history
        self._can_reset = not has_world_name(step.target)  # in a map, a jump to the origin closes a loop there
        self._start_times, self._corrections = [-np.inf], [np.eye(4)]
        self._last_jump_time = start_time

    def has_reset_between(self, start_time: float, end_time: float) -> bool:
        return self._can_reset and self._history.has_reset_between(start_time, end_time)

    def is_known_at(self, time: float) -> bool:
        """Return False if `time` lies after a jump that the next sample has yet to confirm."""
        return not self._history.has_unconfirmed_correction() or time <= self._history.correction_times[-1][1]

    def get_world_from_odom(self, time: float) -> Floats:
        """Return the (4, 4) product of the jumps up to `time`."""
        jumps = self._history.correction_times
        first_index = bisect_right(jumps, self._last_jump_time, key=lambda times: times[2])
        for times in jumps[first_index : len(jumps) - self._history.has_unconfirmed_correction()]:
            self._last_jump_time = times[2]
            if not self.has_reset_between(*times[1:]):
                self._add_jump(times)
        return self._corrections[bisect_right(self._start_times, time) - 1]

    def _add_jump(self, times: tuple[float, float, float]) -> None:
        """Compare the pose after a jump with a constant-velocity prediction from the two samples before it."""
        first, last, actual = (
            self._tf_buffer.lookup_transform(self._frames.world, self._frames.robot, time) for time in times
        )
        if first is None or last is None or actual is None:
            return
        motion, scale = np.linalg.inv(first) @ last, (times[2] - times[1]) / (times[1] - times[0])
        if times[1] in self._history.jump_times:
            scale = 0.0  # the velocity is unknown
        motion[:3, :3] = Rotation.from_rotvec(scale * Rotation.from_matrix(motion[:3, :3]).as_rotvec()).as_matrix()
        motion[:3, 3] *= scale
        self._start_times.append((times[1] + times[2]) / 2)  # inside a jump, tf returns the nearest sample
        self._corrections.append(actual @ np.linalg.inv(last @ motion) @ self._corrections[-1])
