"""One session that ingest and the agents write in turn, with pose revisions for the frames of both."""

import math
import threading
import time as clock
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from scenemem.agents.recorder import Recorder
from scenemem.ingest.geometry.camera import RgbdImage
from scenemem.ingest.geometry.pose_dropouts import compute_weighted_pose_distance
from scenemem.ingest.geometry.poses import make_pose
from scenemem.ingest.live import Observer
from scenemem.ingest.pose_revisions import PoseRevisionBuffer
from scenemem.ingest.tables.timestamps import MIN_UNIX_TIME_S
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.camera import Intrinsics
from scenemem.memory.store import Store
from scenemem.ros.camera import RobotPosition

# Takes the session's name and the poses of its earlier frames, if it has any.
ObserverFactory = Callable[[str | None, PoseRevisionBuffer | None], Observer]


class CameraFrame(NamedTuple):
    stamp: float
    images: RgbdImage
    world_from_camera: Floats
    robot: RobotPosition


class _FrameListingRecorder(Recorder):
    """Lists the logged pose of each frame event."""

    def __init__(self, store: Store, scene: str, session: str, get_time: Callable[[], float]) -> None:
        super().__init__(store, scene, session, clock=get_time)
        self.poses_by_seq: dict[int, Floats] = {}

    def add_event(self, type: str, **fields: Any) -> None:
        if type == "frame" and fields.get("orientation"):
            self.poses_by_seq[self.next_seq] = make_pose(fields["position"], fields["orientation"])
        super().add_event(type, **fields)


class SharedSession:
    """Implements `FrameSink`. Frames go to ingest's observer or, while it is paused, to an agent that asks for one.

    An agent runs the same perception on its own views, so only one of them may number the session's events and tracks.
    """

    def __init__(
        self,
        store: Store,
        name: str | None,
        create_observer: ObserverFactory,
        get_robot_position: Callable[[], RobotPosition | None],
    ) -> None:
        self._store, self._create_observer, self._get_robot_position = store, create_observer, get_robot_position
        self._observer = create_observer(name, None)
        self._observer.flush()  # loads the models
        self.scene, self.session, self._poses = self._observer.scene, self._observer.session, self._observer.poses
        self._condition = threading.Condition()
        self._is_paused = False
        self._earlier_drop_count = 0  # of closed observers
        self._clock_offset_s = 0.0  # makes simulation time start now, by the same amount for every writer
        self._latest_time = 0.0  # of the last frame, in Unix seconds
        self._min_stamp = math.inf  # of the frame that an agent waits for
        self._agent_frame: CameraFrame | None = None
        self._delivered_poses: dict[float, Floats] = {}  # of the agents' frames by stamp, as they received them
        self._revised_poses: Mapping[float, Floats] = {}  # of all frames by stamp, at SLAM's last correction
        self._recorded_stamps: list[float] = []  # of the frames delivered since `open_recorder`
        self._agent_events: dict[int, tuple[float, Floats]] = {}  # by seq: a stamp and camera_from_logged_camera
        self.map_error_m = 0.0  # how far SLAM has moved any frame that was delivered since `open_recorder`

    @property
    def dropped(self) -> int:
        return self._earlier_drop_count + self._observer.dropped

    def close(self) -> None:
        self._observer.close()

    def observe(self, rgb: Any, depth: Any, intrinsics: Intrinsics, world_from_camera: Floats, time: float) -> bool:
        with self._condition:
            if not self._latest_time and time < MIN_UNIX_TIME_S:
                self._clock_offset_s = clock.time() - time
            self._latest_time = time + self._clock_offset_s
            if not self._is_paused:
                return self._observer.observe(rgb, depth, intrinsics, world_from_camera, self._latest_time)
            if time < self._min_stamp or (robot := self._get_robot_position()) is None:
                return False
            self._agent_frame = CameraFrame(time, RgbdImage(rgb, depth, intrinsics), world_from_camera, robot)
            self._delivered_poses[time], self._min_stamp = world_from_camera, math.inf
            self._recorded_stamps.append(time)
            self._condition.notify_all()
            return True

    def revise(self, poses: Mapping[float, Floats]) -> None:
        """Revise the session's frames. An agent may have frames pending, so its revision waits until it has ended."""
        with self._condition:
            self._revised_poses = poses
            errors_m = (
                compute_weighted_pose_distance(self._delivered_poses[stamp], poses[stamp])
                for stamp in self._recorded_stamps
            )
            self.map_error_m = max(errors_m, default=0.0)
            if not self._is_paused:
                self._observer.revise(self._compute_frame_poses())

    def request_frame(self, min_stamp: float) -> None:
        """Keep the next frame that is stamped `min_stamp` or later, for `take_frame`. Ingest must be paused."""
        with self._condition:
            self._agent_frame, self._min_stamp = None, min_stamp

    def take_frame(self, timeout_s: float) -> CameraFrame | None:
        with self._condition:
            self._condition.wait_for(lambda: self._agent_frame, timeout_s)
            frame, self._agent_frame = self._agent_frame, None
            return frame

    def get_correction(self, stamp: float) -> Floats:
        """Return the (4, 4) world-frame transform by which SLAM has moved a frame since an agent took it."""
        delivered = self._delivered_poses[stamp]
        return np.asarray(self._revised_poses.get(stamp, delivered) @ np.linalg.inv(delivered))

    @contextmanager
    def pause_ingest(self) -> Iterator[None]:
        """Store the observer's pending frames and close it. A new one continues the session after the block."""
        with self._condition:
            self._is_paused = True
        try:
            self._observer.close()  # if this raises, so does the next call of `observe`
            try:
                self._store_revision()
                yield
            finally:
                self._earlier_drop_count += self._observer.dropped
                self._observer = self._create_observer(self.session, self._poses)
        finally:
            with self._condition:
                self._is_paused, self._min_stamp = False, math.inf
                self._observer.revise(self._compute_frame_poses())

    @contextmanager
    def open_recorder(self) -> Iterator[Recorder]:
        """Yield the recorder for one run of an agent, and then revise its frames. Ingest must be paused."""
        recorder = _FrameListingRecorder(self._store, self.scene, self.session, lambda: self._latest_time)
        with self._condition:
            self._recorded_stamps, self.map_error_m = [], 0.0
        try:
            with recorder:
                yield recorder
        finally:
            with self._condition:
                stamps, self._recorded_stamps = self._recorded_stamps, []
                self._add_agent_events(recorder.poses_by_seq, stamps)
            self._store_revision()

    def _add_agent_events(self, poses_by_seq: Mapping[int, Floats], stamps: list[float]) -> None:
        """Attach each frame event to the camera frame that it was made from, which is the one with its pose."""
        camera_poses = np.array([self._delivered_poses[stamp] for stamp in stamps])
        for seq, pose in poses_by_seq.items() if stamps else ():
            # Only the optical axis and the position are compared, since perception may roll an image upright.
            index = np.abs(camera_poses[:, :3, 2:] - pose[:3, 2:]).sum(axis=(1, 2)).argmin()
            self._agent_events[seq] = stamps[index], np.linalg.solve(camera_poses[index], pose)
            self._poses.add_frame(seq, ("seq", seq), pose)
            self._poses.commit_pose(seq)

    def _compute_frame_poses(self) -> dict[Any, Floats]:
        """Return the revised poses by their keys in the revision buffer: an observer's time, or an agent's seq."""
        poses: dict[Any, Floats] = {stamp + self._clock_offset_s: pose for stamp, pose in self._revised_poses.items()}
        return poses | {
            ("seq", seq): self._revised_poses[stamp] @ camera_from_logged
            for seq, (stamp, camera_from_logged) in self._agent_events.items()
            if stamp in self._revised_poses
        }

    def _store_revision(self) -> None:
        """Append what SLAM has corrected while no observer was running."""
        with self._condition:
            self._poses.update_poses(self._compute_frame_poses())
            revision = self._poses.build_revision()
        if revision:
            self._store.append([revision.event])
