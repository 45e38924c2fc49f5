"""Reads a scene's keyframes with the fold's alignment, pose revisions and clock corrections applied."""

import math
from collections import defaultdict
from collections.abc import Container
from operator import attrgetter
from typing import Any

from scenemem.memory.derived_sessions import get_source_session
from scenemem.memory.events import Frame, PosesRevised
from scenemem.memory.keyframes import StoredKeyframe
from scenemem.memory.log import LOG_START
from scenemem.memory.store import Store
from scenemem.query.session_trajectory import AlignedSessionLog

KEYFRAME_ORDER = attrgetter("time", "session", "seq")


def read_scene_keyframes(
    store: Store, scene: str, *, since: float = 0.0, until: float = math.inf, adrift_sessions: Container[str] = ()
) -> list[StoredKeyframe]:
    """Return the keyframes from `since` to `until`, in Unix seconds, oldest first and posed in the scene frame.

    Retracted sessions are omitted, and so are those that are adrift, whose poses are in a frame of their own, unless
    they are in `adrift_sessions`.
    """
    offsets_by_session = _find_offsets_by_session(store, scene)
    since, until = since - 0.001, until + 0.001  # the graph rounds times to milliseconds
    keyframes = []
    for row in store.read("query/sessions", scene=scene):
        session, is_in_period = row["name"], since <= row["ended"].timestamp() and row["started"].timestamp() <= until
        is_localised = row["alignment"] != "adrift" or session in adrift_sessions
        if session in offsets_by_session and is_in_period and is_localised:
            session_keyframes = _read_at_offsets(store, scene, session, offsets_by_session[session])
            keyframes += [keyframe for keyframe in session_keyframes if keyframe and since <= keyframe.time <= until]
    return sorted(keyframes, key=KEYFRAME_ORDER)


class SceneKeyframeCache:
    """Follows a scene's keyframes, and reads only those that are new or whose session has moved. Not thread-safe."""

    def __init__(self, store: Store, scene: str) -> None:
        self._store, self._scene, self._head = store, scene, LOG_START
        self._sessions: dict[str, tuple[Any, list[StoredKeyframe | None]]] = {}  # with the corrections that they had

    def read_keyframes(self) -> list[StoredKeyframe]:
        """Return those of `read_scene_keyframes`, in no order. One that was pruned since it was read is included."""
        store, scene, head = self._store, self._scene, self._store.log.get_head(self._scene)
        if not (self._sessions and store.log.has_offset(scene, self._head)):
            self._sessions = {}
        else:
            for _, event in store.log.read_amendments(scene, self._head.offset, head.offset):
                if isinstance(event, PosesRevised):
                    self._sessions.pop(event.target, None)
        offsets_by_session, sessions = _find_offsets_by_session(store, scene), {}
        for row in store.read("query/session_poses", scene=scene):
            if (name := row["name"]) in offsets_by_session and row["alignment"] != "adrift":
                corrections, keyframes = self._sessions.get(name, (None, []))
                keyframes = keyframes if corrections == row["corrections"] else []
                if new_offsets := offsets_by_session[name][len(keyframes) :]:
                    keyframes = keyframes + _read_at_offsets(store, scene, name, new_offsets)
                sessions[name] = row["corrections"], keyframes
        self._sessions, self._head = sessions, head
        return [keyframe for _, keyframes in sessions.values() for keyframe in keyframes if keyframe]


def _find_offsets_by_session(store: Store, scene: str) -> dict[str, list[int]]:
    offsets_by_session = defaultdict(list)
    for offset, session in store.log.find_keyframe_offsets(scene):
        offsets_by_session[session].append(offset)
    # A derived session only repeats keyframes.
    return {name: offsets for name, offsets in offsets_by_session.items() if get_source_session(name) == name}


def _read_at_offsets(store: Store, scene: str, session: str, offsets: list[int]) -> list[StoredKeyframe | None]:
    """Return the keyframe at each log offset, or None where it was pruned."""
    frames = map(AlignedSessionLog(store, scene, session).read_event, offsets)
    return [StoredKeyframe.from_frame(store.log, frame) if isinstance(frame, Frame) else None for frame in frames]
