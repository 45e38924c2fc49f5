"""User corrections to the scene graph. Each is validated against the graph, and then appended as an event."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from scenemem.errors import SceneMemError
from scenemem.memory.derived_sessions import list_derived_sessions
from scenemem.memory.events import make_system_event_header
from scenemem.memory.fields import RESERVED_SESSION_PREFIX
from scenemem.memory.fold.tracking.track import make_track_id
from scenemem.memory.store import Store
from scenemem.memory.validation import BadEventError
from scenemem.query.alignment import get_alignment
from scenemem.query.forgotten import ForgottenObject, get_retracted_sessions, list_forgotten_objects
from scenemem.query.history import get_history, resolve_object_id

CORRECTIONS_PURPOSE = "corrections"
_KEY_PATTERN = re.compile(r"[\w.:-]{1,100}", re.ASCII)
_SEQ_HASH_BYTES = 6  # a seq is below 2**53

EventFields = dict[str, Any]


class CorrectionWriter:
    """Appends corrections to the log.

    With an idempotency `key`, a call that repeats an earlier one with that key has no effect, so it is safe to retry.
    A key's corrections have their own reserved session, which `undo` retracts.
    """

    def __init__(self, store: Store, scene: str | None = None, key: str | None = None) -> None:
        self._store, self.scene = store, store.resolve_scene(scene)
        self._key_session = None if key is None else _get_key_session(key)

    def add_object(
        self, label: str, position: Sequence[float], size: Sequence[float] | None = None, yaw_deg: float = 0.0
    ) -> str:
        """Add an object that the detector missed, and return its id. `position` is its centre in the scene frame."""
        header = self._append_event("object_added", label=label, position=position, size=size, yaw_deg=yaw_deg)
        return make_track_id(header["session"], header["seq"], 0)

    def set_box(
        self,
        object_id: str,
        position: Sequence[float] | None = None,
        size: Sequence[float] | None = None,
        yaw_deg: float | None = None,
    ) -> None:
        """Override the object's bounding box until it moves. An omitted value stays as it is now."""
        fields = {"position": position, "size": size, "yaw_deg": yaw_deg}
        if not (given := {name: value for name, value in fields.items() if value is not None}):
            raise SceneMemError("set_box needs at least one of position, size and yaw_deg, but all are None")

        def resolve_box() -> EventFields:
            current_id = self._resolve_id(object_id)
            (current,) = self._store.read("query/object_box", scene=self.scene, id=current_id)
            if size is None and current["size"] is None:
                raise SceneMemError(f"size is None, but {current_id} has no box yet: give its size")
            return {"object": current_id, **current, **given}

        self._append_event("object_box_set", resolve_box, object=object_id, **given)

    def rename(self, object_id: str, label: str) -> None:
        """Override the object's label."""
        self._append_object_event("object_renamed", object_id, label=label)

    def merge(self, *object_ids: str) -> None:
        """Merge the objects into one, which gets the oldest of their ids."""

        def resolve_ids() -> EventFields:
            current_ids = list(dict.fromkeys(map(self._resolve_id, object_ids)))
            if len(current_ids) < 2:
                raise SceneMemError(
                    f"a merge needs the ids of two different objects, but object_ids resolve to {current_ids}"
                )
            return {"objects": current_ids}

        self._append_event("objects_merged", resolve_ids, objects=object_ids)

    def split(self, sighting: str) -> None:
        """Make a sighting that `history` lists a separate object. An object's own id selects its last sighting."""

        def resolve_sighting() -> EventFields:
            history = get_history(self._store, sighting, scene=self.scene, frames=0)
            sighting_ids = [
                sighting_id
                for session in history.sessions
                for sighting_id in session.sightings
                if sighting_id != history.id
            ]
            if not sighting_ids:
                raise SceneMemError(f"{history.id} has only one sighting, so there is nothing to split off")
            return {"sighting": sighting_ids[-1] if sighting == history.id else sighting}

        self._append_event("object_split", resolve_sighting, sighting=sighting)

    def forget(self, object_id: str) -> None:
        """Remove the object from the graph, and suppress later detections of it at the same position."""

        def describe_object() -> EventFields:
            history = get_history(self._store, object_id, scene=self.scene, frames=0)
            state = history.states[-1]
            return {"object": history.id, "label": history.label, "room": state.room, "position": state.position}

        self._append_event("object_forgotten", describe_object, object=object_id)

    def list_forgotten(self) -> list[ForgottenObject]:
        """Return the objects that `forget` or a verdict removed, the latest first."""
        return list_forgotten_objects(self._store, self.scene)

    def restore(self, object_id: str) -> None:
        """Restore an object that `forget` or a verdict removed."""
        self._append_event("verdict", object=object_id, real=True, source="user")
        self._resolve_id(object_id)  # raises if nothing was restored

    def note(self, object_id: str, text: str) -> None:
        """Attach a searchable note to the object. Equal notes count as one."""
        self._append_object_event("note_added", object_id, text=_check_not_blank("text", text))

    def edit_note(self, object_id: str, text: str, new_text: str) -> None:
        """Replace the object's note `text` with `new_text`."""
        self._replace_note(object_id, text, _check_not_blank("new_text", new_text))

    def delete_note(self, object_id: str, text: str) -> None:
        """Remove the object's note `text` from the graph. It stays in the log."""
        self._replace_note(object_id, text, None)

    def name_room(self, room: str, name: str) -> None:
        """Name a room. `room` is an id, or a category or name that is unique in the scene."""

        def resolve_room() -> EventFields:
            room_ids = [row["id"] for row in self._store.read("query/resolve_room_ids", scene=self.scene, name=room)]
            if len(room_ids) != 1:
                hint = f"give one of the ids {', '.join(room_ids[:10])}" if room_ids else "`find --kind room` gives ids"
                raise SceneMemError(f"{len(room_ids)} rooms are called {room!r}: {hint}")
            return {"room": room_ids[0]}

        self._append_event("room_named", resolve_room, room=room, name=name)

    def undo(self, key: str) -> None:
        """Revert all corrections that were made with the idempotency key `key`. It cannot be used again."""
        if not self._store.log.get_seqs(self.scene, session := _get_key_session(key)):
            raise SceneMemError(f"scene {self.scene!r} has no correction with the key {key!r}")
        append_correction(self._store, self.scene, "session_retracted", target=session)

    def retract(self, session: str, *, undo: bool = False) -> None:
        """Exclude `session` from the scene graph. Its events stay in the log, so `undo` can include it again."""
        if session not in self._store.log.sessions(self.scene):
            get_alignment(self._store, self.scene, session)  # raises, with similar session names
        for target in (*list_derived_sessions(self._store.log, self.scene, session), session):
            self._append_event("session_retracted", target=target, retracted=not undo)

    def align(self, session: str, yaw_deg: float = 0.0, translation: Sequence[float] = (0.0, 0.0, 0.0)) -> None:
        """Set the session's `scene_from_session` transform, before or after the session starts."""
        for target in (session, *list_derived_sessions(self._store.log, self.scene, session)):
            if target == session or target[0] != RESERVED_SESSION_PREFIX:
                self._append_event("session_aligned", target=target, yaw_deg=yaw_deg, translation=translation)

    def _resolve_id(self, object_id: str) -> str:
        return resolve_object_id(self._store, self.scene, object_id)

    def _is_undone(self, session: str) -> bool:
        log = self._store.log
        return bool(log.get_seqs(self.scene, session)) and session in get_retracted_sessions(
            log.read_removals(self.scene)
        )

    def _replace_note(self, object_id: str, text: str, new_text: str | None) -> None:
        def resolve_note() -> EventFields:
            history = get_history(self._store, object_id, scene=self.scene, frames=0)
            if text not in history.notes:
                raise SceneMemError(f"{history.id} has no note {text!r}. Its notes are {history.notes}")
            return {"object": history.id}

        self._append_event("note_edited", resolve_note, object=object_id, text=text, new_text=new_text)

    def _append_object_event(self, event_type: str, object_id: str, **fields: Any) -> None:
        self._append_event(event_type, lambda: {"object": self._resolve_id(object_id)}, object=object_id, **fields)

    def _append_event(self, event_type: str, resolve: Callable[[], EventFields] = dict, **fields: Any) -> EventFields:
        """Append one event unless the key already has it, and return its header.

        Args:
            event_type: The event's `type`.
            resolve: Validates the correction against the graph, and returns the fields that override `fields`. A
                repeated call skips it, since the first one may have changed the graph.
            **fields: The caller's arguments. With a key, their hash is the event's `seq`.
        """
        if self._key_session is None:
            return append_correction(self._store, self.scene, event_type, **fields | resolve())
        digest = hashlib.sha256(json.dumps([event_type, fields], sort_keys=True, default=str).encode()).digest()
        session, seq = self._key_session, int.from_bytes(digest[:_SEQ_HASH_BYTES])
        header: EventFields = {"session": session, "seq": seq}

        def is_stored() -> bool:
            return bool(self._store.log.find_offsets(self.scene, session, (seq, seq)))

        try:
            if not is_stored():
                if self._is_undone(session):
                    raise SceneMemError(f"the key of session {session!r} was undone: use another key")
                append_correction(self._store, self.scene, event_type, **fields | resolve() | header)
        except SceneMemError:
            if not is_stored():  # otherwise a concurrent call has stored it
                raise
        return header


def _get_key_session(key: str) -> str:
    if not _KEY_PATTERN.fullmatch(key):
        raise SceneMemError(f"key must be 1 to 100 letters, digits or any of `_.:-`, got {key[:200]!r}")
    return f"{RESERVED_SESSION_PREFIX}correction-{key}"


def _check_not_blank(name: str, text: str) -> str:
    if not text.strip():
        raise SceneMemError(f"{name} must not be blank, got {text!r}")
    return text


def append_correction(
    store: Store, scene: str, event_type: str, purpose: str = CORRECTIONS_PURPOSE, **fields: Any
) -> dict[str, Any]:
    """Append one event to the reserved session named by `purpose`, and return its header."""
    header = make_system_event_header(scene, purpose)
    try:
        store.append([{"type": event_type, **header, **fields}])
    except BadEventError as error:
        raise SceneMemError(error.problem) from None
    return header
