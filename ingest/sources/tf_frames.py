"""Selection of the world, odometry and base frames from the structure and motion of a tf graph.

Motion decides where it can. The names of REP 105 decide what motion cannot, as while the robot is stationary.
"""

import re
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from scenemem.ingest.sources.tf import TfBuffer, TfStep

WORLD_FRAME_NAMES = ("map", "world")  # in order of preference
BASE_FRAME_NAMES = ("base_footprint", "base_link")
BODY_FRAME_PATTERN = re.compile(r"(^|[/_])(base|body)($|_)")


@dataclass(frozen=True)
class TfFrameSelectorConfig:
    max_joint_translation_m: float = 2.0  # a transform that travels further is odometry
    max_stationary_motion_m: float = 0.15  # a transform that moves less, apart from its jumps, may be SLAM's correction


class TfFrames(NamedTuple):
    world: str
    odom: str  # the frame in which poses are continuous. It equals `world` if no SLAM corrects it
    robot: str  # the robot's base if it is known, otherwise the sensor


class TfFrameSelector:
    def __init__(self, tf_buffer: TfBuffer, config: TfFrameSelectorConfig = TfFrameSelectorConfig()) -> None:
        self._tf_buffer, self._config = tf_buffer, config

    def select_frames(self, sensor_frame: str, explicit_world_frame: str | None, time: float) -> TfFrames | None:
        """Return the frames in which `sensor_frame` is posed at `time`, or None if it has no path to a world frame."""
        paths = self._tf_buffer.find_paths(sensor_frame, time)
        world_frame = explicit_world_frame.lstrip("/") if explicit_world_frame else self._select_world_frame(paths)
        if world_frame is None or world_frame not in paths:
            return None
        robot_frame, path = sensor_frame, paths[world_frame]
        if base_frame := find_base_frame(self._tf_buffer, sensor_frame, time):
            base_path = self._tf_buffer.find_paths(base_frame, time)[world_frame]
            if sensor_frame in (step.target for step in base_path):  # detections may be published in a fixed frame
                robot_frame, path = base_frame, base_path
            elif {step.edge for step in base_path if step.history} <= {step.edge for step in path}:
                robot_frame = base_frame
        return TfFrames(world_frame, self._select_odometry_frame(path) or world_frame, robot_frame)

    def is_fixed_frame(self, frame_id: str, sensor_frame: str, time: float) -> bool:
        """Return whether `frame_id` is the world or odometry frame of `sensor_frame`, or stays behind with one."""
        if _has_fixed_frame_name(frame_id):
            return True
        if (frames := self.select_frames(sensor_frame, None, time)) is None:
            return False
        paths = self._tf_buffer.find_paths(sensor_frame, time)
        odometry_steps = [step for step in paths[frames.odom] if step.history][-1:]
        return frame_id == frames.world or any(step in paths.get(frame_id, ()) for step in odometry_steps)

    def describe_missing_path(self, sensor_frame: str, explicit_world_frame: str | None, time: float) -> str:
        """Return the message for a failed `select_frames`."""
        target = repr(explicit_world_frame) if explicit_world_frame else "a world frame"
        ancestors = _list_ancestors(self._tf_buffer.find_paths(sensor_frame, time))
        return f"tf has no path from '{sensor_frame}' to {target}: the path to its root is {' < '.join(ancestors)}"

    def _select_world_frame(self, paths: dict[str, list[TfStep]]) -> str | None:
        """Return the frame called map or world, else an inverted odometry frame, else the outermost ancestor."""
        ancestors = _list_ancestors(paths)
        moving_ancestors = [frame_id for frame_id in ancestors if _count_dynamic_steps(paths[frame_id])]
        for name in WORLD_FRAME_NAMES:
            for frame_id in (*reversed(ancestors), *paths):
                # A robot description may have a link called "world", which moves with the sensor.
                moves_with_sensor = moving_ancestors and paths[frame_id] and not _count_dynamic_steps(paths[frame_id])
                if _strip_prefix(frame_id) == name and not moves_with_sensor:
                    return frame_id
        if inverted_frame := self._find_inverted_odometry_frame(paths, ancestors):
            return inverted_frame

        def is_static_parent_of_odometry(frame_id: str) -> bool:
            static_steps = takewhile(lambda step: not step.history, reversed(paths[frame_id]))
            return any(has_odometry_name(step.source) for step in static_steps)

        def rank_frame(frame_id: str) -> tuple[int, bool, int, int]:
            # Of a frame's two parents, the one that jumps is SLAM's.
            jump_counts = [len(step.history.jump_times) for step in paths[frame_id] if step.history]
            return len(jump_counts), not has_odometry_name(frame_id), sum(jump_counts), len(paths[frame_id])

        candidates = [
            frame_id
            for frame_id in ancestors
            if (frame_id in moving_ancestors or has_odometry_name(frame_id))
            and not is_static_parent_of_odometry(frame_id)
        ]
        return max(candidates, key=rank_frame, default=None)

    def _find_inverted_odometry_frame(self, paths: dict[str, list[TfStep]], ancestors: list[str]) -> str | None:
        """Return the odometry frame of a tree that is rooted at the robot, as Spot's and KISS-ICP's can be."""
        upward_steps = [step for frame_id in ancestors for step in paths[frame_id][-1:] if step.history]
        if any(map(has_odometry_name, ancestors)) or any(map(self._exceeds_joint_range, upward_steps)):
            return None
        descendants = {frame_id: path[-1] for frame_id, path in paths.items() if frame_id not in ancestors}
        if named_frame := next((frame_id for frame_id in descendants if has_odometry_name(frame_id)), None):
            return named_frame
        if any(BODY_FRAME_PATTERN.search(step.source) for step in upward_steps):
            return None  # the robot is below the root, so whatever travels is something else
        parents = {step.source for step in descendants.values()}
        translations_m = {
            frame_id: step.history.max_translation_m
            for frame_id, step in descendants.items()
            if step.history
            and self._exceeds_joint_range(step)
            and not (frame_id in parents or BODY_FRAME_PATTERN.search(frame_id))
        }
        return max(translations_m, key=translations_m.__getitem__, default=None)

    def _select_odometry_frame(self, path: list[TfStep]) -> str | None:
        """Return the frame between odometry and SLAM's correction on `path` to the world, or None if there is none.

        Two dynamic transforms are otherwise a joint and odometry.
        """
        dynamic_indices = [index for index, step in enumerate(path) if step.history]
        for inner_index, outer_index in pairwise(dynamic_indices):
            outer_steps = path[outer_index:]
            if any(BODY_FRAME_PATTERN.search(step.source) for step in outer_steps):
                continue
            is_stepwise = not has_odometry_name(path[-1].target) and all(
                step.history.max_motion_m < self._config.max_stationary_motion_m for step in outer_steps if step.history
            )
            is_named = any(has_odometry_name(step.target) for step in path[inner_index:outer_index])
            if is_named or is_stepwise or self._exceeds_joint_range(path[inner_index]):
                return outer_steps[0].source
        return None

    def _exceeds_joint_range(self, step: TfStep) -> bool:
        return step.history is not None and step.history.max_translation_m > self._config.max_joint_translation_m


def find_base_frame(tf_buffer: TfBuffer, frame_id: str, time: float) -> str | None:
    """Return the base frame of the robot that `frame_id` is attached to. Its name may have a tf prefix."""
    return next((name for name in tf_buffer.find_paths(frame_id, time) if name.endswith(BASE_FRAME_NAMES)), None)


def _list_ancestors(paths: dict[str, list[TfStep]]) -> list[str]:
    """Return the source of `paths` and the frames above it. A static transform counts in either direction."""
    return [
        frame_id
        for frame_id, path in paths.items()
        if not path or (path[-1].is_upward and all(step.is_upward for step in path if step.history))
    ]


def _count_dynamic_steps(path: list[TfStep]) -> int:
    return sum(step.history is not None for step in path)


def _strip_prefix(frame_id: str) -> str:
    return frame_id.rpartition("/")[2]


def has_odometry_name(frame_id: str) -> bool:
    return "odom" in _strip_prefix(frame_id)


def has_world_name(frame_id: str) -> bool:
    return _strip_prefix(frame_id) in WORLD_FRAME_NAMES


def _has_fixed_frame_name(frame_id: str) -> bool:
    return has_world_name(frame_id) or has_odometry_name(frame_id)
