"""Records an agent's observations and decisions as the events of one session."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.spatial.transform import Rotation

from scenemem.agents.body import Observation
from scenemem.agents.session_frame import SessionFrame
from scenemem.memory.events import Detection, make_system_event_header
from scenemem.memory.geometry.depth_grid import encode_depth_grid
from scenemem.memory.geometry.points import Point

if TYPE_CHECKING:
    from scenemem.memory.store import Store

DEPTH_GRID_SHAPE = (12, 16)  # logged rows and columns: enough to distinguish occlusion from absence
FLUSH_INTERVAL_S = 1.0  # a crash loses at most the events that were added this long after the last flush
MAX_PENDING_EVENTS = 100
MAX_TEXT_LENGTH = 100_000  # characters of a logged prompt, reply or error


class Recorder:
    """Buffers a session's events, and runs graph queries in the session's coordinate frame.

    The buffer is flushed by `flush`, by `run_query`, at the end of a `with` block, at MAX_PENDING_EVENTS, and by the
    first event that is added FLUSH_INTERVAL_S or more after the last flush.

    Args:
        aligned: Whether the robot's poses are already in the scene frame, as a simulator's are. Otherwise the fold
            estimates the alignment, and `run_query` applies it.
        clock: Returns the timestamp of each event, in seconds since the epoch.
    """

    def __init__(
        self, store: "Store", scene: str, session: str, *, aligned: bool = False, clock: Callable[[], float] = time.time
    ) -> None:
        self.store, self.scene, self.session = store, scene, session
        self._clock = clock
        self._session_frame = SessionFrame(store, scene, session, declared=aligned)
        self.next_seq = max(store.log.get_seqs(scene, session), default=-1) + 1
        self._pending_events: list[dict[str, Any]] = []
        self._flush_deadline = time.monotonic() + FLUSH_INTERVAL_S
        self._exit_callbacks: list[Callable[[], None]] = []
        if aligned:
            self._pending_events.append(
                {**make_system_event_header(scene, "corrections"), "type": "session_aligned", "target": session}
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            while self._exit_callbacks:
                self._exit_callbacks.pop(0)()
        finally:
            self.flush()

    def add_exit_callback(self, callback: Callable[[], None]) -> None:
        """Call `callback` at the end of the `with` block, before the final flush, so that it can add pending events."""
        self._exit_callbacks.append(callback)

    def add_event(self, type: str, **fields: Any) -> None:
        header = {"scene": self.scene, "session": self.session, "seq": self.next_seq, "time": self._clock()}
        self._pending_events.append({"type": type, **header, **fields})
        self.next_seq += 1
        if len(self._pending_events) >= MAX_PENDING_EVENTS or time.monotonic() >= self._flush_deadline:
            self.flush()

    def record_frame(
        self, view: Observation, detections: Sequence[Detection], room: str | None = None, **fields: Any
    ) -> None:
        """`fields` are further fields of the frame event."""
        camera = view.camera
        frustum: dict[str, Any] = {"range": camera.range_m, "hfov_deg": camera.hfov_deg, "vfov_deg": camera.vfov_deg}
        if view.depth is not None:
            depth = np.nan_to_num(view.depth, posinf=0, neginf=0).clip(0, 2 * camera.range_m)
            intrinsics = camera.get_intrinsics(depth.shape)
            frustum["depth"] = encode_depth_grid(depth, intrinsics, DEPTH_GRID_SHAPE, samples_per_side=1)
        self.add_event(
            "frame",
            position=view.world_from_camera[:3, 3].round(3).tolist(),
            orientation=Rotation.from_matrix(view.world_from_camera[:3, :3]).as_quat().round(5).tolist(),
            room=room,
            # Without depth, change detection would take an occluded object for a missing one.
            view=frustum if view.depth is not None else None,
            detections=list(detections),
            **fields,
        )

    def record_decision(self, agent: str, action: str, reason: str, goal: Point | None = None, **details: Any) -> None:
        self.add_event("decision", agent=agent, action=action, reason=reason, goal=goal, details=details or None)

    def reply(self, model: str, prompt: str, reply: str | None, error: str | None) -> None:
        """Record one request to a language model as a `model_reply` event."""
        texts = {"prompt": prompt, "reply": reply, "error": error}
        self.add_event(
            "model_reply", model=model, **{name: text and text[:MAX_TEXT_LENGTH] for name, text in texts.items()}
        )

    def flush(self) -> None:
        if self._pending_events:
            self.store.append(self._pending_events)
            self._pending_events = []
            self._flush_deadline = time.monotonic() + FLUSH_INTERVAL_S

    def get_session_frame(self) -> SessionFrame:
        """Return the session's alignment, updated with all events so far. With `aligned`, this makes no query."""
        if not self._session_frame.is_declared:
            self.flush()
            self._session_frame.refresh_alignment()
        return self._session_frame

    def run_query(self, query: str, **parameters: Any) -> list[dict[str, Any]]:
        """Flush the pending events, and run the named Cypher `query` on this scene.

        A parameter or column called `position` is in the session frame. While the session is not aligned, rows with
        the `id` of another session's object or place are dropped.
        """
        self.flush()
        frame = self.get_session_frame()
        return frame.transform_rows(self.store.read(query, scene=self.scene, **frame.transform_parameters(parameters)))
