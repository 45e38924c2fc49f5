"""Buffers the poses of a live session's frames, and turns pose updates from SLAM into `poses_revised` events."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scenemem.ingest.geometry.poses import compute_pose_delta, extract_quaternion, make_pose
from scenemem.ingest.perception.frontend import PerceptionFrontend
from scenemem.ingest.perception.lifting import round_to_millimetres
from scenemem.memory.events import Frame, PosesRevised, make_system_event_header
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.log.event_log import EventLog


@dataclass(frozen=True, slots=True)
class PoseRevisionConfig:
    """A revision makes the fold reprocess the session, so it is emitted only above one of these thresholds."""

    min_translation_m: float = 0.03
    min_rotation_deg: float = 1.0


class PoseRevision(NamedTuple):
    event: dict[str, Any]
    new_from_old: Floats  # (4, 4) the world-frame correction of the latest logged frame


class PoseRevisionBuffer:
    """Tracks each frame's latest pose estimate and its logged pose, by its event's seq. Not thread-safe."""

    def __init__(self, scene: str, session: str, config: PoseRevisionConfig = PoseRevisionConfig()) -> None:
        self._scene, self._session, self._config = scene, session, config
        self._seqs_by_time: dict[Any, int] = {}  # keyed by the caller's own time values
        self._latest_poses: dict[int, Floats] = {}
        self._logged_poses: dict[int, Floats] = {}
        self.has_pending_update = False

    def add_frame(self, seq: int, time: Any, world_from_camera: Floats) -> None:
        self._seqs_by_time[time], self._latest_poses[seq] = seq, world_from_camera

    def update_poses(self, poses: Mapping[Any, Floats]) -> None:
        """Record new estimates, keyed by the `time` passed to `add_frame`. Unknown times are ignored."""
        self._latest_poses |= {
            self._seqs_by_time[time]: pose for time, pose in poses.items() if time in self._seqs_by_time
        }
        self.has_pending_update = True

    def commit_pose(self, seq: int) -> Floats:
        """Return the latest pose of a frame that is about to be stored, and record it as logged."""
        self._logged_poses[seq] = self._latest_poses[seq]
        return self._latest_poses[seq]

    def build_revision(self) -> PoseRevision | None:
        """Return a revision of all logged poses, or None if none has changed by more than the thresholds."""
        self.has_pending_update = False
        deltas = (compute_pose_delta(pose, self._latest_poses[seq]) for seq, pose in self._logged_poses.items())
        if not any(
            translation_m > self._config.min_translation_m or rotation_deg > self._config.min_rotation_deg
            for translation_m, rotation_deg in deltas
        ):
            return None
        last_seq = max(self._logged_poses)
        new_from_old = self._latest_poses[last_seq] @ np.linalg.inv(self._logged_poses[last_seq])
        self._logged_poses = {seq: self._latest_poses[seq] for seq in self._logged_poses}
        poses = [
            {
                "seq": seq,
                "position": round_to_millimetres(pose[:3, 3]),
                "orientation": extract_quaternion(pose),
            }
            for seq, pose in self._logged_poses.items()
        ]
        header = make_system_event_header(self._scene, "corrections")
        return PoseRevision({"type": "poses_revised", **header, "target": self._session, "poses": poses}, new_from_old)


def restore_session(frontend: PerceptionFrontend, log: EventLog, scene: str, session: str) -> None:
    """Replay a session's stored events into `frontend`, with each pose revision at its place in the log."""
    revisions = {
        position.offset: event
        for position, event in log.read_amendments_since_session(scene, session)
        if isinstance(event, PosesRevised) and event.target == session
    }
    poses: dict[int, tuple[Any, Any]] = {}  # the position and orientation of each frame so far, by seq
    for offset in sorted([*log.find_offsets(scene, session), *revisions]):
        if revision := revisions.get(offset):
            revised = {pose.seq: (pose.position, pose.orientation) for pose in revision.poses if pose.orientation}
            if (seq := max(revised.keys() & poses.keys(), default=None)) is not None:
                frontend.apply_pose_correction(make_pose(*revised[seq]) @ np.linalg.inv(make_pose(*poses[seq])))
            poses |= revised
            continue
        frontend.restore_from_event(event := log.read_event(scene, offset))
        if isinstance(event, Frame) and event.orientation:
            poses[event.seq] = event.position, event.orientation
