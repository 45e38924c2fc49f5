"""Synchronisation of a robot's camera messages with tf, and delivery of the posed frames to perception."""

import math
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any, NamedTuple, Protocol

from scenemem.errors import SceneMemError
from scenemem.ingest.options import SourceOptions
from scenemem.ingest.perception.frames.keyframe_selection import KeyframeSelector
from scenemem.ingest.sources.rig import SensorRig
from scenemem.ingest.sources.ros_messages import get_stamp
from scenemem.ingest.sources.synchronizer import ApproximateTimeSynchronizer
from scenemem.ingest.sources.tf import TfBuffer
from scenemem.ingest.sources.tf_clock import ClockStepDetector
from scenemem.ingest.sources.tf_frames import TfFrameSelector
from scenemem.ingest.sources.tf_pose_provider import TfPoseProvider
from scenemem.ingest.sources.topics import SensorStream
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.camera import Intrinsics

CLOCK_STEP = "the robot's clock stepped back"


@dataclass(frozen=True)
class RobotCameraConfig:
    tf_timeout_s: float = 2.0  # how long a frame waits for its transform
    max_pending_frames: int = 90  # that wait for their transforms
    tf_cache_time_s: float = 30.0
    min_clock_reset_s: float = 5.0  # a larger backward jump of the stamps means that ROS time was reset
    # Frames are decoded at this fraction of the keyframe motion thresholds. The observer selects keyframes among them.
    decode_motion_fraction: float = 1 / 3


class RobotPosition(NamedTuple):
    session: str
    frame_id: str  # the session's world frame in tf
    position: list[float]  # of the robot's base in that frame, in metres
    yaw_deg: float | None = None  # of the base, if tf has one


class FrameSink(Protocol):
    """The part of `Observer` that the camera uses."""

    session: str

    @property
    def dropped(self) -> int: ...

    def observe(self, rgb: Any, depth: Any, intrinsics: Intrinsics, world_from_camera: Floats, time: float) -> bool:
        """Return whether the frame is kept, so that `revise` must cover it."""

    def revise(self, poses: Mapping[float, Floats]) -> None: ...


class RobotCamera:
    """Feeds `observer` with posed RGB-D frames, and revises their poses when SLAM corrects map→odom.

    Attributes:
        discontinuity: Why later frames cannot continue this session, or None. Once it is set, they are ignored.
        latest_stamp: Of the newest image, which may not have a pose yet.
    """

    def __init__(
        self,
        colour: SensorStream,
        depth: SensorStream,
        observer: FrameSink,
        options: SourceOptions,
        config: RobotCameraConfig = RobotCameraConfig(),
    ) -> None:
        self._config = config
        self._tf_buffer, self._observer, self._explicit_world_frame = TfBuffer(), observer, options.world_frame
        self._rig = SensorRig(colour, depth, self._tf_buffer, options)
        self.robot_position: RobotPosition | None = None
        self.posed_frame_count, self.latest_stamp = 0, 0.0
        self.discontinuity: str | None = None
        self._frame_selector, self._clock_step_detector = TfFrameSelector(self._tf_buffer), ClockStepDetector()
        self._provider: TfPoseProvider | None = None
        self._drop_counts: Counter[tuple[str, str]] = Counter()  # by metric label and description
        self._synchronizer = ApproximateTimeSynchronizer()
        self._decode_selector = KeyframeSelector(config.decode_motion_fraction)
        self._pending_frames: deque[tuple[float, Any, Any]] = deque()  # (deadline, colour message, depth message)
        self._keyframe_odom_poses: dict[float, Floats] = {}  # odom_from_camera by time
        self._latest_time = 0.0

    def add_message(self, topic: str, message: Any) -> None:
        """Buffer a tf, colour or depth message."""
        if hasattr(message, "transforms"):
            self._tf_buffer.add_message(topic, message)
            self._clock_step_detector.add_message(topic, message, monotonic())
        elif get_stamp(message) < self._latest_time - self._config.min_clock_reset_s:
            self.discontinuity = CLOCK_STEP
        else:
            self.latest_stamp = max(self.latest_stamp, get_stamp(message))
            pairs = self._synchronizer.add_message(message, is_colour=topic == self._rig.colour.topic)
            self._pending_frames.extend(
                (monotonic() + self._config.tf_timeout_s, colour, depth) for _, colour, depth in pairs
            )

    def process_pending_frames(self) -> None:
        """Process, in order, the frames whose transforms have arrived, and drop those that have timed out."""
        frame_id = self._rig.colour.frame_id
        while self._pending_frames and not self.discontinuity:
            deadline, colour, depth = self._pending_frames[0]
            provider = self._update_pose_provider(get_stamp(colour))
            if self.discontinuity:
                return
            odom_from_frame = provider.get_odom_pose(frame_id, get_stamp(colour)) if provider else None
            if provider and odom_from_frame is not None:
                odom_from_camera = odom_from_frame @ self._rig.get_frame_from_optical(frame_id, get_stamp(colour))
                self._process_frame(provider, odom_from_camera, colour, depth)
            elif monotonic() < deadline and len(self._pending_frames) <= self._config.max_pending_frames:
                return
            else:
                cause = (
                    "tf had no pose at their stamps"
                    if provider
                    else self._frame_selector.describe_missing_path(
                        frame_id, self._explicit_world_frame, get_stamp(colour)
                    )
                )
                self._drop_counts["no_pose", cause] += 1
            self._pending_frames.popleft()

    def get_drop_counts(self) -> dict[str, int]:
        """Return the number of dropped images by cause."""
        counts = {
            **{description: count for (_, description), count in self._drop_counts.items()},
            "no depth came at their stamps": self._synchronizer.unpaired_count,
            "the models were busy": self._observer.dropped,
        }
        return {cause: count for cause, count in counts.items() if count}

    def get_labelled_drop_counts(self) -> Counter[str]:
        """Return the number of images dropped before they reached the observer, by the metric's `cause` label."""
        counts = Counter(no_depth=self._synchronizer.unpaired_count)
        for (label, _), count in self._drop_counts.items():
            counts[label] += count
        return counts

    def _update_pose_provider(self, time: float) -> TfPoseProvider | None:
        """Return the pose provider, replacing it if the selected frames change, as when SLAM starts after odometry."""
        frame_id, current = self._rig.colour.frame_id, self._provider
        if (frames := self._frame_selector.select_frames(frame_id, self._explicit_world_frame, time)) is None:
            return None
        paths = self._tf_buffer.find_paths(frame_id, time)
        if self._clock_step_detector.get_steps(paths[frames.world]):
            self.discontinuity = CLOCK_STEP
        elif current and current.frames.world not in paths:
            self.discontinuity = f"tf's world frame changed to '{frames.world}'"
        elif not current or (current.frames.world, current.frames.odom) != (frames.world, frames.odom):
            candidate = TfPoseProvider(self._tf_buffer, frames, time)
            if not current or self._convert_keyframe_poses(current.frames.odom, candidate, time):
                self._provider = candidate
        else:
            current.frames = frames  # the base frame may appear later
        return self._provider

    def _convert_keyframe_poses(self, old_odom_frame: str, provider: TfPoseProvider, time: float) -> bool:
        """Move the keyframes to `provider`'s frames. Return False if tf has no transform to them at `time` yet."""
        if (latest_new_from_old := provider.get_odom_pose(old_odom_frame, time)) is None:
            return False
        for keyframe_time, pose in self._keyframe_odom_poses.items():
            buffered_time = max(keyframe_time, time - self._config.tf_cache_time_s)
            new_from_old = provider.get_odom_pose(old_odom_frame, buffered_time)
            self._keyframe_odom_poses[keyframe_time] = (
                latest_new_from_old if new_from_old is None else new_from_old
            ) @ pose
        self._revise_keyframe_poses(provider)
        return True

    def _process_frame(self, provider: TfPoseProvider, odom_from_camera: Floats, colour: Any, depth: Any) -> None:
        time = get_stamp(colour)
        if time <= self._latest_time and self.posed_frame_count:
            self._drop_counts["out_of_order", "their stamps were not in order"] += 1
            return
        self.posed_frame_count, self._latest_time = self.posed_frame_count + 1, time
        if provider.apply_correction(time):
            self._revise_keyframe_poses(provider)
        if discontinuities := provider.history.find_discontinuities():
            self.discontinuity = discontinuities[0][1]
            return
        world_from_camera = provider.get_world_from_odom(time) @ odom_from_camera
        world_from_base = provider.get_world_pose(provider.frames.robot, time)
        position = (world_from_camera if world_from_base is None else world_from_base)[:3, 3].tolist()
        yaw_deg = None
        if world_from_base is not None and provider.frames.robot != self._rig.colour.frame_id:
            yaw_deg = math.degrees(math.atan2(world_from_base[1, 0], world_from_base[0, 0]))
        self.robot_position = RobotPosition(self._observer.session, provider.frames.world, position, yaw_deg)
        if self._decode_selector.select_frame(time, odom_from_camera):
            try:
                images = self._rig.decode_rgbd(colour, depth, provider)
            except SceneMemError as error:
                self._drop_counts["undecodable", str(error)] += 1
                return
            if self._observer.observe(images.colour, images.depth, images.intrinsics, world_from_camera, time):
                self._keyframe_odom_poses[time] = odom_from_camera
            self._tf_buffer.prune(time - self._config.tf_cache_time_s)

    def _revise_keyframe_poses(self, provider: TfPoseProvider) -> None:
        self._observer.revise(
            {time: provider.get_world_from_odom(time) @ pose for time, pose in self._keyframe_odom_poses.items()}
        )
