"""Map layers that come from the log instead of the graph: the trajectory, and surface points from the depth grids."""

import math
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from scenemem.memory.events import EVENT_ADAPTER, Frame, PosesRevised, Waypoint
from scenemem.memory.geometry.frustum import ViewFrustum
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.log import LOG_START, LogOffset
from scenemem.memory.store import Store
from scenemem.query.session_trajectory import AlignedSessionLog


@dataclass(frozen=True, slots=True)
class MapLayerConfig:
    max_events_per_call: int = 1000  # a longer log takes several requests
    min_step_m: float = 0.1  # horizontal distance between trajectory points
    voxel_size_m: float = 0.08  # surface points are downsampled to one per voxel
    max_surface_points: int = 300_000


@dataclass(slots=True)
class TrajectorySegment:
    """A batch of one session's trajectory and surface points, each (x, y, z, Unix milliseconds) in the scene frame.

    `path` starts at the last point of the session's previous segment.
    """

    session: str
    path: list[tuple[float, ...]]
    surfaces: list[tuple[float, ...]] = field(default_factory=list)


class MapLayerBuilder:
    """Reads a scene's log incrementally, and resets when a session's poses or alignment change. Thread-safe."""

    def __init__(self, store: Store, scene: str, config: MapLayerConfig = MapLayerConfig()) -> None:
        self._store, self._scene, self._config = store, scene, config
        self._lock = threading.Lock()
        self._amendment_offset = 0  # pose revisions up to this log offset have been applied
        self._reset()

    def _reset(self) -> None:
        self._generation = uuid.uuid4().hex
        self._read_offset = LOG_START
        self._alignments: dict[str, Any] = {}  # of the sessions read so far; None for a retracted one
        self._segments: list[TrajectorySegment] = []
        self._last_points: dict[str, tuple[float, ...]] = {}
        self._voxels: set[tuple[int, ...]] = set()

    def get_segments(self, since: str | None) -> dict[str, Any]:
        """Return the segments after the cursor `since`. If it is missing or stale, return all, with `whole` true."""
        with self._lock:
            has_more = self._read_next_batch()
            cursor_generation, _, count = (since or "").partition(":")
            start_index = int(count) if cursor_generation == self._generation and count.isdecimal() else None
            cursor = f"{self._generation}:{len(self._segments)}"
            return {
                "cursor": cursor,
                "whole": start_index is None,
                "stretches": self._segments[start_index:],
                "more": has_more,
            }

    def _read_next_batch(self) -> bool:
        """Append the segments of the next batch of events, and return whether unread events remain."""
        head_offset = self._store.log.get_head(self._scene).offset
        sessions = self._store.read("query/sessions", scene=self._scene)
        alignments = {row["name"]: (row["yaw_deg"], row["translation"]) for row in sessions}
        if self._is_stale(alignments, head_offset):
            self._reset()
        self._amendment_offset = head_offset
        segments: dict[str, TrajectorySegment] = {}
        end_offset = min(head_offset, self._read_offset.offset + self._config.max_events_per_call)
        for event in self._read_posed_events(alignments, end_offset):
            last_point = self._last_points.get(event.session)
            segment = segments.setdefault(
                event.session, TrajectorySegment(event.session, [last_point] if last_point else [])
            )
            time_ms = round(event.time * 1000)
            if last_point is None or math.dist(last_point[:2], event.position[:2]) >= self._config.min_step_m:
                self._last_points[event.session] = last_point = (
                    *(round(coordinate, 2) for coordinate in event.position),
                    time_ms,
                )
                segment.path.append(last_point)
            if isinstance(event, Frame) and len(self._voxels) < self._config.max_surface_points:
                segment.surfaces += [(*point, time_ms) for point in self._extract_new_surface_points(event)]
        self._segments += segments.values()
        return self._read_offset.offset < head_offset

    def _is_stale(self, alignments: dict[str, Any], head_offset: int) -> bool:
        log = self._store.log
        if not log.has_offset(self._scene, self._read_offset):
            return True
        amendments = log.read_amendments(self._scene, self._amendment_offset, head_offset)
        revised_sessions = {event.target for _, event in amendments if isinstance(event, PosesRevised)}
        return any(
            name in revised_sessions or alignments.get(name) != previous for name, previous in self._alignments.items()
        )

    def _read_posed_events(self, alignments: dict[str, Any], end_offset: int) -> Iterator[Frame | Waypoint]:
        """Yield the frames and waypoints of unretracted sessions up to `end_offset`, in the scene frame."""
        session_logs: dict[str, AlignedSessionLog] = {}
        for offset, checksum, body in self._store.log.read_bodies(self._scene, self._read_offset, end_offset):
            self._read_offset = LogOffset(offset, checksum)
            event = EVENT_ADAPTER.validate_json(body)
            if not isinstance(event, Frame | Waypoint):
                continue
            session = event.session
            self._alignments[session] = alignments.get(session)
            if session in alignments:
                session_logs[session] = session_logs.get(session) or AlignedSessionLog(
                    self._store, self._scene, session
                )
                if aligned_event := session_logs[session].read_event(offset):
                    yield aligned_event

    def _extract_new_surface_points(self, frame: Frame) -> Iterator[list[float]]:
        """Back-project the frame's depth grid, and yield one point for each voxel that had none."""
        if not (frame.view and frame.view.depth and frame.orientation):
            return
        posed_depth = PosedDepth.from_frustum(ViewFrustum(frame, frame.view))
        points = posed_depth._replace(depth=posed_depth.depth * (posed_depth.depth < frame.view.range)).back_project()
        voxels = map(tuple, (points // self._config.voxel_size_m).astype(int).tolist())
        for voxel, point in zip(voxels, points.round(2).tolist(), strict=True):
            if voxel not in self._voxels:
                self._voxels.add(voxel)
                yield point
