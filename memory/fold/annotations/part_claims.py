"""Records which track a source reported each track to be a part of."""

from collections.abc import Sequence

from scenemem.memory.events import Frame
from scenemem.memory.fold.sessions.session_state import SessionState
from scenemem.memory.fold.tracking.object_registry import ObjectRegistry
from scenemem.memory.fold.tracking.scene_object import MAX_INTERVAL_TRACKS, SceneObject
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.fold.undo_log import UndoLog


class PartClaims:
    def __init__(self, undo_log: UndoLog, objects: ObjectRegistry) -> None:
        self._undo_log, self._objects = undo_log, objects
        self._whole_by_part: dict[Track, Track] = {}
        # By session and instance id: the parts of a whole that has not been detected yet.
        self._waiting_parts: dict[tuple[str, int], tuple[Track, ...]] = {}

    def apply_frame(self, frame: Frame, tracks: Sequence[Track], session: SessionState) -> None:
        """Apply `Instance.part_of`. `tracks` has the track of each detection."""
        instances, undo_log, waiting = session.tracks.instances, self._undo_log, self._waiting_parts
        for detection, track in zip(frame.detections, tracks, strict=True) if instances else ():
            if not (instance := detection.instance):
                continue
            if parts := waiting.get((session.name, instance.id)):
                undo_log.delete_item(waiting, (session.name, instance.id))
                for part in parts:
                    self._set_whole(part, track)
            if instance.part_of in instances:
                self._set_whole(track, instances[instance.part_of])
            elif instance.part_of is not None:
                key = session.name, instance.part_of
                undo_log.set_item(waiting, key, tuple(dict.fromkeys((*waiting.get(key, ()), track))))

    def get_whole_track(self, part: SceneObject) -> Track | None:
        """Return the whole of the latest of the object's recent tracks that has one."""
        if not self._whole_by_part:
            return None
        return next(filter(None, map(self._whole_by_part.get, reversed(part.tracks[-MAX_INTERVAL_TRACKS:]))), None)

    def _set_whole(self, part: Track, whole: Track) -> None:
        if self._whole_by_part.get(part) is not whole:
            self._undo_log.set_item(self._whole_by_part, self._objects.edit_track(part), whole)
