"""Resolves each part's whole from a track to an object id, which changes when objects are merged or split."""

from collections.abc import Iterable

from scenemem.memory.fold.annotations.part_claims import PartClaims
from scenemem.memory.fold.tracking.object_registry import ObjectRegistry


class WholeResolver:
    def __init__(self, claims: PartClaims, objects: ObjectRegistry) -> None:
        self._claims, self._objects = claims, objects
        self._whole_ids: dict[str, str | None] = {}  # by part id. None while the whole is not an object
        self._part_ids: dict[str | None, dict[str, None]] = {}  # the inverse

    def find_affected_parts(self, dirty_ids: Iterable[str]) -> list[str]:
        """Return the parts whose whole may have changed with the objects `dirty_ids`."""
        if not self._whole_ids:
            return []
        return [part_id for whole_id in (None, *dirty_ids) for part_id in self._part_ids.get(whole_id, ())]

    def resolve_whole_id(self, object_id: str) -> str | None:
        if object_id in self._whole_ids:
            del self._part_ids[self._whole_ids.pop(object_id)][object_id]
        objects = self._objects
        part = objects.by_id.get(object_id)
        if not (track := part and self._claims.get_whole_track(part)):
            return None
        whole = objects.object_by_track.get(objects.find_track(track.id) or track)
        self._whole_ids[object_id] = whole_id = whole.id if whole else None
        self._part_ids.setdefault(whole_id, {})[object_id] = None
        return None if whole is part else whole_id
