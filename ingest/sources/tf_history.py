"""The samples of one dynamic tf transform, and statistics of its motion."""

import math
from array import array
from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from scenemem.ingest.geometry.pose_dropouts import ROTATION_WEIGHT_M_PER_DEG
from scenemem.ingest.geometry.poses import MAX_EXTRAPOLATION_S, interpolate_pose, make_pose
from scenemem.memory.geometry.arrays import Floats

IDENTITY_POSE_VECTOR = [0, 0, 0, 0, 0, 0, 1]  # x, y, z, qx, qy, qz, qw


@dataclass(frozen=True)
class TransformHistoryConfig:
    # A jump is a step that is `min_jump_m` longer than the previous speed, times `max_speed_ratio`, accounts for.
    min_jump_m: float = 0.3
    max_speed_ratio: float = 2.5
    min_isolated_step_m: float = 0.15  # the same for the weighted pose distance, in the motion statistics
    # A jump that needs a higher speed since the pose last changed cannot be motion that the publisher failed to track.
    max_untracked_speed_m_per_s: float = 2.0
    origin_radius_m: float = 0.3  # a jump that ends this close to the origin is an odometry reset
    # A transform has conflicting publishers if its steps exceed `max_speed_m_per_s` more often than both limits,
    max_speed_m_per_s: float = 15.0
    max_overspeed_count: int = 5
    max_overspeed_fraction: float = 0.2
    max_reversal_count: int = 10  # or if more consecutive steps than this return to the position before the last
    publisher_timeout_s: float = 2.0  # a longer gap between samples ends a publication interval


class TransformHistory:
    """The time-ordered samples of one parent_from_child transform.

    Attributes:
        max_translation_m: The largest translation that was reached by continuous motion, without an isolated step.
        max_motion_m: The same, as a weighted pose distance, which includes rotation.
        jump_times: Of the first sample after each jump.
        reset_times: Those of `jump_times` that end at the origin.
        correction_times: For each jump that cannot be motion, the times of the two samples before it and the one after.
        publication_intervals: [start, end] of each run of samples.
    """

    def __init__(self, config: TransformHistoryConfig = TransformHistoryConfig()) -> None:
        self._config = config
        self.times, self._pose_values = array("d"), array("d")  # seven values per time: x, y, z, qx, qy, qz, qw
        self.max_translation_m = self.max_motion_m = 0.0
        self.jump_times: list[float] = []
        self.reset_times: list[float] = []
        self.correction_times: list[tuple[float, float, float]] = []
        self._last_change_time: float | None = None
        self.publication_intervals: list[list[float]] = []
        # The start of each run of identities after a jump. From odometry that has lost tracking they are placeholders,
        # and from SLAM they are valid, so only `get_latest` returns them.
        self._identity_times: list[float] = []
        self._reference_pose_vector: Sequence[float] = IDENTITY_POSE_VECTOR  # the first since the last isolated step
        self._previous_step_m = self._previous_motion_m = self._previous_speed_m_per_s = 0.0
        self._overspeed_count = self._reversal_count = 0

    def insert(self, time: float, pose_vector: list[float]) -> None:
        config, intervals = self._config, self.publication_intervals
        if intervals and time - intervals[-1][1] <= config.publisher_timeout_s:
            intervals[-1][1] = max(intervals[-1][1], time)
        else:
            intervals.append([time, time])
        if index := bisect_right(self.times, time):
            previous, duration_s = self._get_pose_vector(index - 1), time - self.times[index - 1]
            step_m = math.dist(previous[:3], pose_vector[:3])
            if step_m > config.min_jump_m:
                if pose_vector == IDENTITY_POSE_VECTOR:
                    if not _has_time_between(self._identity_times, self.times[index - 1], time):
                        insort(self._identity_times, time)
                    return
                # If the child is the fixed frame, its translation swings whenever the robot turns.
                step_m = min(step_m, math.dist(*_invert_pose_vectors(np.array([previous, pose_vector]))[:, :3]))
                self._overspeed_count += step_m > max(config.min_jump_m, config.max_speed_m_per_s * duration_s)
            if index == len(self.times) and duration_s:
                self._update_motion_statistics(time, pose_vector, step_m, duration_s)
        elif not self.times:
            self._reference_pose_vector = pose_vector
        self.times.insert(index, time)
        self._pose_values[7 * index : 7 * index] = array("d", pose_vector)

    def has_conflicting_publishers(self) -> bool:
        config = self._config
        return self._reversal_count > config.max_reversal_count or self._overspeed_count > max(
            config.max_overspeed_count, config.max_overspeed_fraction * len(self.times)
        )

    def interpolate(self, time: float, *, inverse: bool = False) -> Floats | None:
        """Return the (4, 4) transform or its inverse at `time`, or None outside the history and in gaps and jumps."""
        next_index = min(bisect_left(self.times, time), len(self.times) - 1)
        indices = max(next_index - 1, 0), next_index
        times = [self.times[index] for index in indices]
        if _has_time_between(self.jump_times, *times):
            nearest_time = min(times, key=lambda sample_time: abs(sample_time - time))
            if abs(nearest_time - time) > MAX_EXTRAPOLATION_S:
                return None
            time = nearest_time
        pose_vectors = np.array([self._get_pose_vector(index) for index in indices])
        return interpolate_pose(times, _invert_pose_vectors(pose_vectors) if inverse else pose_vectors, time)

    def get_latest(self, time: float) -> Floats:
        """Return the last (4, 4) transform at or before `time`, or the first one if `time` precedes the history."""
        index = max(bisect_right(self.times, time) - 1, 0)
        if _has_time_between(self._identity_times, self.times[index], time):
            return np.eye(4)
        pose_vector = self._get_pose_vector(index)
        return make_pose(pose_vector[:3], pose_vector[3:])

    def find_change_times(self) -> Floats:
        """Return the times at which the result of `get_latest` may change."""
        times = np.array(self.times)
        has_changed = np.diff(np.reshape(self._pose_values, (-1, 7)), axis=0).any(axis=1)
        return np.union1d(times[1:][has_changed], self._identity_times)

    def has_reset_between(self, start_time: float, end_time: float) -> bool:
        return _has_time_between(self.reset_times, start_time, end_time)

    def has_unconfirmed_correction(self) -> bool:
        """Return whether the last of `correction_times` ends at the last sample, so that the next may remove it."""
        return bool(self.correction_times) and self.correction_times[-1][2] == self.times[-1]

    def prune(self, min_time: float) -> None:
        """Delete the samples that are not needed for lookups at or after `min_time`."""
        if count := max(bisect_right(self.times, min_time) - 1, 0):
            del self.times[:count], self._pose_values[: 7 * count]
            for times in (self.jump_times, self.reset_times, self._identity_times):
                del times[: bisect_left(times, self.times[0])]
            self.correction_times = [times for times in self.correction_times if times[0] >= self.times[0]]
            self.publication_intervals = [pair for pair in self.publication_intervals if pair[1] >= self.times[0]]
            self._overspeed_count = 0

    def _update_motion_statistics(
        self, time: float, pose_vector: list[float], step_m: float, duration_s: float
    ) -> None:
        """Account for a sample that is about to be appended, `step_m` and `duration_s` after the last one."""
        config, has_previous_step = self._config, len(self.times) > 1
        if self.has_unconfirmed_correction() and step_m / duration_s > self._previous_speed_m_per_s / 2:
            self.correction_times.pop()  # it was an abrupt start, or an outlier
        excess_m = (step_m - config.min_jump_m) / config.max_speed_ratio
        # Odometry is often lost for a while before it resets, so the duration does not count for a reset.
        is_reset = excess_m > self._previous_step_m and math.hypot(*pose_vector[:3]) < config.origin_radius_m
        if has_previous_step and (is_reset or excess_m > self._previous_speed_m_per_s * duration_s):
            self.jump_times.append(time)
            self.reset_times += [time] * is_reset
            untracked_s = duration_s if self._last_change_time is None else time - self._last_change_time
            if step_m > config.max_untracked_speed_m_per_s * untracked_s and self.times[-2] < self.times[-1]:
                self.correction_times.append((self.times[-2], self.times[-1], time))
        if step_m:
            self._last_change_time = time
        motion_m = _compute_weighted_distance(self._get_pose_vector(len(self.times) - 1), pose_vector)
        if motion_m > config.min_isolated_step_m + config.max_speed_ratio * self._previous_motion_m:
            self._reference_pose_vector = pose_vector
        self._previous_step_m, self._previous_speed_m_per_s = step_m, step_m / duration_s
        self._previous_motion_m, reference = motion_m, self._reference_pose_vector
        self.max_translation_m = max(self.max_translation_m, math.dist(reference[:3], pose_vector[:3]))
        self.max_motion_m = max(self.max_motion_m, _compute_weighted_distance(reference, pose_vector))
        if self._reversal_count <= config.max_reversal_count:
            is_reversal = (
                has_previous_step
                and step_m > config.min_jump_m / 2
                and math.dist(self._get_pose_vector(len(self.times) - 2)[:3], pose_vector[:3]) < step_m / 2
            )
            self._reversal_count = self._reversal_count + 1 if is_reversal else 0

    def _get_pose_vector(self, index: int) -> "array[float]":
        return self._pose_values[7 * index : 7 * index + 7]


def _has_time_between(sorted_times: list[float], start_time: float, end_time: float) -> bool:
    """Return whether one of `sorted_times` is after `start_time`, and at or before `end_time`."""
    return bisect_right(sorted_times, start_time) < bisect_right(sorted_times, end_time)


def _compute_weighted_distance(first: Sequence[float], second: Sequence[float]) -> float:
    """Return `compute_weighted_pose_distance` for two pose vectors, without the cost of building matrices."""
    cosine = abs(first[3] * second[3] + first[4] * second[4] + first[5] * second[5] + first[6] * second[6])
    cosine /= math.hypot(*first[3:]) * math.hypot(*second[3:])
    return math.dist(first[:3], second[:3]) + ROTATION_WEIGHT_M_PER_DEG * math.degrees(2 * math.acos(min(cosine, 1.0)))


def _invert_pose_vectors(pose_vectors: Floats) -> Floats:
    """Invert (N, 7) pose vectors."""
    rotations = Rotation.from_quat(pose_vectors[:, 3:]).inv()
    return np.hstack([-rotations.apply(pose_vectors[:, :3]), rotations.as_quat()])
