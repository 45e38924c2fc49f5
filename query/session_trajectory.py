"""Reads a session's frames, waypoints and trajectory from the log, transformed into the scene frame."""

from bisect import bisect_right
from operator import attrgetter

from scenemem.memory.events import Frame, Waypoint
from scenemem.memory.fold.sessions.amendments import Amendments
from scenemem.memory.fold.sessions.event_transform import transform_event
from scenemem.memory.fold.sessions.session_state import TimePoseCorrection
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.transforms import RigidTransform
from scenemem.memory.store import Store
from scenemem.query.alignment import read_session_row

DEFAULT_TRAJECTORY_POINTS = 2000


class AlignedSessionLog:
    """A view of one session's events with the fold's pose revisions, alignment, drift and clock corrections applied."""

    def __init__(self, store: Store, scene: str, session: str) -> None:
        self._log, self._scene, self._session = store.log, scene, session
        row = read_session_row(store, scene, session)
        self._scene_from_session = RigidTransform.from_yaw(row["yaw_deg"], tuple(row["translation"]))
        self._corrections = TimePoseCorrection.decode_all(row["mends"])
        amendments = Amendments()
        for log_position, event in store.log.read_amendments_since_session(scene, session):
            amendments.add_event(log_position.offset, event)
        self._revised_poses = amendments.revised_poses.get(session, {})
        self._revised_seqs = sorted(self._revised_poses)

    def get_frame_offsets(self, seq_range: tuple[int, int]) -> list[int]:
        """Return the log offsets of the session's frames from the first to the last sequence number."""
        return self._log.find_offsets(self._scene, self._session, seq_range, ("frame",))

    def read_event(self, offset: int) -> Frame | Waypoint | None:
        """Return the corrected frame or waypoint at `offset`, or None for another event type."""
        event = self._log.read_event(self._scene, offset)
        if not isinstance(event, Frame | Waypoint):
            return None
        scene_from_logged = self._scene_from_session
        if revision_count := bisect_right(self._revised_seqs, event.seq):
            seq = self._revised_seqs[revision_count - 1]
            keyframe = next(self._log.read_events(self._scene, self._session, (seq, seq)), None)
            if isinstance(keyframe, Frame) and offset < self._revised_poses[seq].until_offset:
                scene_from_logged = scene_from_logged.compose(self._revised_poses[seq].compute_correction(keyframe))
        if correction_count := bisect_right(self._corrections, event.seq, key=attrgetter("seq")):
            correction = self._corrections[correction_count - 1]
            event.time += correction.time_offset_s
            scene_from_logged = correction.drift_correction.compose(scene_from_logged)
        return transform_event(scene_from_logged, event)


def read_trajectory(
    store: Store,
    scene: str,
    session: str,
    max_points: int = DEFAULT_TRAJECTORY_POINTS,
    types: tuple[str, ...] = ("frame", "waypoint"),
) -> list[tuple[float, Point]]:
    """Return (Unix seconds, scene position) pairs, subsampled to at most `max_points` that include the last pose."""
    log = AlignedSessionLog(store, scene, session)
    offsets = store.log.find_offsets(scene, session, types=types)
    stride = max(-(-len(offsets) // max_points), 1)
    return [(event.time, event.position) for event in map(log.read_event, offsets[::-stride][::-1]) if event]
