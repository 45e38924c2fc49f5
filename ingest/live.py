"""Online perception: accepts a running robot's RGB-D frames without blocking, and processes them on a worker thread."""

import threading
import time as clock
import uuid
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from scenemem.errors import SceneMemError
from scenemem.ingest.geometry.camera import MAX_DEPTH_M, convert_depth_to_metres, zero_invalid_depth
from scenemem.ingest.geometry.depth_registration import resize_depth
from scenemem.ingest.geometry.poses import parse_pose
from scenemem.ingest.geometry.validation import OnlineGeometryValidator
from scenemem.ingest.models.runtime import require_models_extra
from scenemem.ingest.name_validation import validate_name
from scenemem.ingest.options import PerceptionOptions
from scenemem.ingest.perception.change_detection.reference_map import read_reference_maps
from scenemem.ingest.perception.frames.keyframe_selection import KeyframeSelector
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame
from scenemem.ingest.perception.frontend import SEQS_PER_FRAME, PerceptionFrontend
from scenemem.ingest.perception.models import load_models
from scenemem.ingest.pose_revisions import PoseRevisionBuffer, restore_session
from scenemem.ingest.tables.timestamps import MIN_UNIX_TIME_S
from scenemem.memory.dropped_frames import DroppedFrameRecorder
from scenemem.memory.events import make_system_event_header
from scenemem.memory.fields import MAX_TIMESTAMP_S, to_unix_seconds
from scenemem.memory.geometry.camera import Intrinsics
from scenemem.memory.store import Store

MAX_PENDING_KEYFRAMES = 32
MIN_IN_RANGE_FRACTION = 0.01  # of a frame's valid depths; fewer indicates a wrong depth scale


@dataclass(frozen=True, slots=True)
class ObserverConfig:
    queue_size: int = (
        MAX_PENDING_KEYFRAMES  # the queue grows during each flush; when full, it drops its oldest keyframe
    )
    flush_interval_s: float = 10.0  # the longest time for which a frame is buffered to collect more views


class Observer:
    """Ingests one session of one camera. An exception on the worker thread is raised by the next call.

    Args:
        store: Receives the events.
        scene: The scene name.
        session: The session to create or continue. The default is a new, timestamped name.
        check: Validate poses, intrinsics and depth scale against the first frames.
        config: Tuning parameters.
        poses: The `poses` of a closed observer of this session, so that `revise` also covers its frames.
        **options: The fields of `PerceptionOptions`.
    """

    def __init__(
        self,
        store: Store,
        scene: str,
        session: str | None = None,
        *,
        check: bool = True,
        config: ObserverConfig = ObserverConfig(),
        poses: PoseRevisionBuffer | None = None,
        **options: Any,
    ) -> None:
        require_models_extra()
        self.scene = scene = validate_name(scene, "scene")
        self.session = validate_name(session or f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}", "session")
        self.added = 0  # events stored
        self.dropped = 0  # keyframes dropped because the queue was full
        self._store, self._options, self._config = store, PerceptionOptions(**options), config
        self._drop_recorder = DroppedFrameRecorder(store.path, scene)
        self._validator = OnlineGeometryValidator() if check else None
        last_seq = max(store.log.get_seqs(scene, self.session), default=-1)
        self._first_index = self._next_index = last_seq // SEQS_PER_FRAME + 1
        self._keyframe_selector, self.poses = KeyframeSelector(), poses or PoseRevisionBuffer(scene, self.session)
        self._clock_offset_s: float | None = None
        self._queue: deque[tuple[int, partial[RgbdFrame]]] = deque(maxlen=self._config.queue_size)
        self._condition = threading.Condition()
        self._is_busy, self.closed = True, False
        self._flush_deadline: float | None = None  # on the monotonic clock; None while no frame is buffered
        self._flush_waiters = 0  # threads blocked in `flush`
        self._worker_error: Exception | None = None
        threading.Thread(target=self._run_worker, name="scenemem-observer", daemon=True).start()

    def validate_options(self, **options: Any) -> None:
        """Raise unless each of `options`, which are the constructor's keyword arguments, is already in effect."""
        arguments = {"check": self._validator is not None, "config": self._config}
        perception = replace(self._options, **{name: options[name] for name in options.keys() - arguments.keys()})
        current, requested = arguments | vars(self._options), options | vars(perception)
        for name in options:
            if requested[name] != current[name]:
                raise SceneMemError(
                    f"The observer of scene '{self.scene}' is running with {name}={current[name]!r}, so it cannot "
                    f"take {name}={requested[name]!r}. Pass the options before the first frame, or close it first"
                )

    def observe(
        self,
        rgb: ArrayLike,
        depth: ArrayLike,
        intrinsics: Intrinsics | ArrayLike,
        world_from_camera: ArrayLike,
        time: float | datetime | str | None = None,
        *,
        depth_scale: float | None = None,
    ) -> bool:
        """Queue a copy of the frame if it is a keyframe, and return whether it is. Does not wait for the models.

        Args:
            rgb: (H, W, 3) uint8.
            depth: Aligned to `rgb`, at any resolution. Millimetres if integer and metres if float, by default.
            intrinsics: (fx, fy, cx, cy) or a camera matrix, for `rgb`.
            world_from_camera: (4, 4) or (x, y, z, qx, qy, qz, qw), in a z-up world. NaN skips the frame.
            time: Unix seconds or a datetime. The default is now.
            depth_scale: Depth units per metre.
        """
        self._raise_worker_error()
        if self.closed:
            raise SceneMemError(f"The observer of session '{self.session}' is closed")
        colour, raw_depth, intrinsics = validate_images(rgb, depth, intrinsics)
        pose = parse_pose(world_from_camera)
        with self._condition:
            seconds = self._resolve_timestamp(time)
            if pose is None or not (self._options.every_frame or self._keyframe_selector.select_frame(seconds, pose)):
                return False
            self.dropped += len(self._queue) == self._config.queue_size
            build_frame = partial(_build_frame, seconds, colour.copy(), raw_depth.copy(), intrinsics, depth_scale)
            self._queue.append((self._next_index, build_frame))
            self.poses.add_frame(SEQS_PER_FRAME * self._next_index, time, pose)
            self._next_index += 1
            self._condition.notify_all()
        return True

    def revise(self, poses: Mapping[Any, ArrayLike]) -> None:
        """Update the poses of earlier frames, keyed by the `time` passed to `observe`, as after a loop closure.

        Later frames must be in the same world frame as `poses`.
        """
        valid_poses = {time: pose for time, value in poses.items() if (pose := parse_pose(value)) is not None}
        with self._condition:
            self.poses.update_poses(valid_poses)
            self._condition.notify_all()

    def flush(self) -> None:
        """Block until the models are loaded and every queued frame is stored."""
        with self._condition:
            self._flush_waiters += 1
            self._condition.notify_all()
            try:
                self._condition.wait_for(lambda: self._worker_error or not (self._is_busy or self._has_work()))
            finally:
                self._flush_waiters -= 1
        self._raise_worker_error()

    def close(self) -> None:
        """Store the queued frames and stop the worker thread."""
        with self._condition:
            self.closed = True
            self._condition.notify_all()
        self.flush()

    def __enter__(self) -> Self:
        self.flush()
        return self

    def __exit__(self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None or self._worker_error is None:
            self.close()

    def _resolve_timestamp(self, time: float | datetime | str | None) -> float:
        """Return Unix seconds. A clock that starts near zero, such as simulation time, is offset to start now."""
        try:
            seconds = clock.time() if time is None else float(to_unix_seconds(time))
        except (TypeError, ValueError) as error:
            raise SceneMemError(f"time: {error}") from None
        if not 0 <= seconds <= MAX_TIMESTAMP_S:
            raise SceneMemError(f"time must be in seconds, from 0 to {MAX_TIMESTAMP_S:g}, not {seconds:g}")
        if self._clock_offset_s is None:
            self._clock_offset_s = clock.time() - seconds if seconds < MIN_UNIX_TIME_S else 0.0
        return seconds + self._clock_offset_s

    def _raise_worker_error(self) -> None:
        if self._worker_error is not None:
            raise self._worker_error

    def _run_worker(self) -> None:
        try:
            models = load_models(self._options)
            references = read_reference_maps(self._store.log, self.scene, self.session, self._options.fingerprint)
            frontend = PerceptionFrontend(
                self.scene,
                self.session,
                models,
                every_frame=self._options.every_frame,
                references=references,
                fingerprint=self._options.fingerprint,
            )
            restore_session(frontend, self._store.log, self.scene, self.session)
            while self._wait_for_work():
                with self._condition:
                    revision = self.poses.build_revision() if self.poses.has_pending_update else None
                    index, build_frame = self._queue.popleft() if self._queue else (0, None)
                    pose = build_frame and self.poses.commit_pose(SEQS_PER_FRAME * index)
                if revision:
                    self._store_events(frontend)  # its pending frames have the old poses
                    self.added += self._store.append([revision.event]).added
                    frontend.apply_pose_correction(revision.new_from_old)
                    # Frames from before and after the revision would fail the reprojection check.
                    self._validator = self._validator and OnlineGeometryValidator()
                if build_frame:
                    self._validate_geometry(frame := build_frame(index, pose))
                    frontend.add_frames([frame])
                    if frontend.pending_count and self._flush_deadline is None:
                        self._flush_deadline = clock.monotonic() + self._config.flush_interval_s
                if self._is_flush_due():
                    self._store_events(frontend)
        except Exception as error:
            with self._condition:
                self._worker_error = error
                self._condition.notify_all()

    def _store_events(self, frontend: PerceptionFrontend) -> None:
        self.added += self._store.append(frontend.flush_events()).added
        self._drop_recorder.record_counts({"queue_full": self.dropped})
        self._flush_deadline = None

    def _is_flush_due(self) -> bool:
        if self._flush_deadline is None:
            return False
        return clock.monotonic() >= self._flush_deadline or (
            bool(self._flush_waiters or self.closed) and not self._queue
        )

    def _wait_for_work(self) -> bool:
        """Block until there is work or the flush deadline passes. Return False once closed and idle."""
        with self._condition:
            self._is_busy = False
            self._condition.notify_all()
            timeout = self._flush_deadline and self._flush_deadline - clock.monotonic()
            self._condition.wait_for(lambda: self._has_work() or self.closed, timeout)
            self._is_busy = self._has_work()
            return self._is_busy or not self.closed

    def _has_work(self) -> bool:
        return bool(self._queue) or self.poses.has_pending_update or self._is_flush_due()

    def _validate_geometry(self, frame: RgbdFrame) -> None:
        """Raise on inconsistent geometry, after retracting the session if this observer created and stored it."""
        try:
            if self._validator:
                self._validator.add_frame(frame.depth, frame.intrinsics, frame.world_from_camera)
        except SceneMemError as error:
            if not self.added or self._first_index:
                raise
            header = make_system_event_header(self.scene, "corrections")
            self._store.append([{"type": "session_retracted", **header, "target": self.session}])
            raise SceneMemError(f"{error}. Session '{self.session}' was retracted") from None


def validate_images(
    rgb: ArrayLike, depth: ArrayLike, intrinsics: Intrinsics | ArrayLike
) -> tuple[Any, Any, Intrinsics]:
    """Check shapes and dtypes. Return the (H, W, 3) colour image, the raw 2D depth image and the intrinsics."""
    colour, raw_depth, intrinsics = np.asarray(rgb), np.asarray(depth).squeeze(), Intrinsics.from_values(intrinsics)
    if colour.dtype != np.uint8 or colour.shape[2:] not in ((3,), (4,)):
        raise SceneMemError(f"rgb must be height x width x 3 of uint8, not {colour.shape} of {colour.dtype}")
    if raw_depth.ndim != 2 or raw_depth.dtype.itemsize == 1:
        raise SceneMemError(
            f"depth must be height x width of uint16 or float, not {raw_depth.shape} of {raw_depth.dtype}"
        )
    intrinsics.validate_image_shape(colour.shape)
    return colour[..., :3], raw_depth, intrinsics


def _build_frame(
    time: float, colour: Any, raw_depth: Any, intrinsics: Intrinsics, depth_scale: float | None, index: int, pose: Any
) -> RgbdFrame:
    """Convert the depth to metres at the colour image's resolution. Runs on the worker thread."""
    depth = convert_depth_to_metres(raw_depth, depth_scale)
    if np.count_nonzero(depth) < np.count_nonzero(zero_invalid_depth(raw_depth)) * MIN_IN_RANGE_FRACTION:
        raise SceneMemError(
            f"Nearly all of depth is beyond {MAX_DEPTH_M:g} m: if it is in millimetres, pass depth_scale=1000"
        )
    return RgbdFrame(index, time, pose, colour, resize_depth(depth, colour.shape), intrinsics)
