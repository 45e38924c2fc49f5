"""Derives the ON, NEXT_TO and PART_OF relations between present objects.

`ContactModel` proposes candidates for each pair. An object is then ON its best-fitting supports, and one that rests on
a support is NEXT_TO only objects on the same surface.
"""

import math
from bisect import insort
from dataclasses import dataclass
from typing import NamedTuple

from scenemem.memory.fold.area import is_area_id
from scenemem.memory.geometry.boxes import UNKNOWN_EXTENT, BoxExtent
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.spatial_hash import MAX_RADIUS_M, SpatialHash
from scenemem.memory.rows import ObjectRow, SpatialRelationRow
from scenemem.memory.rows.contact_model import FURNITURE_NOUNS, ContactBody, ContactModel, ContactModelConfig
from scenemem.memory.rows.diff import TrackedTables


@dataclass(frozen=True, slots=True)
class SpatialRelationConfig:
    contact_model: ContactModelConfig = ContactModelConfig()
    max_excess_support_cost: float = 1.5  # over that of the furniture that fits best. Boxes of supports may overlap
    # A detector without non-maximum suppression can put hundreds of boxes at one position. To keep the number of
    # relations linear, only the first ids in each voxel get all their relations; the others relate only to those.
    voxel_size_m: float = 0.5
    max_objects_per_voxel: int = 6


class _ObjectGeometry(NamedTuple):
    body: ContactBody
    radius_m: float  # two objects can be related only if spheres with their radii intersect
    room_id: str | None
    seen_from: tuple[str, ...]
    voxel: Point
    whole_id: str | None


class _Candidate(NamedTuple):
    row: SpatialRelationRow
    cost: float = 0.0  # of an ON
    is_level: bool = True  # false for a NEXT_TO whose objects are not on the same surface


class SpatialRelationBuilder:
    """Maintains the `contacts` table incrementally."""

    def __init__(self, tracked_tables: TrackedTables, config: SpatialRelationConfig = SpatialRelationConfig()) -> None:
        self._tracked_tables, self._config = tracked_tables, config
        self._model = ContactModel(config.contact_model)
        self._spatial_index: SpatialHash[str] = SpatialHash()
        self._geometries: dict[str, _ObjectGeometry] = {}
        self._candidates: dict[str, dict[str, _Candidate]] = {}  # by object id, then by the other object's id
        self._support_costs: dict[str, float] = {}  # the lowest, for each object that rests on furniture
        self._ids_by_voxel: dict[Point, list[str]] = {}  # sorted
        self._overflow_ids: set[str] = set()  # objects beyond `max_objects_per_voxel`

    def update_object(self, object_id: str, row: ObjectRow | None, whole_id: str | None = None) -> None:
        """Update the relations after an object's row has changed. `row` is None for a deleted object.

        `whole_id` is the object that it is a part of, according to its source.
        """
        new = self._make_geometry(row, whole_id) if row and row.status == "present" else None
        old = self._geometries.get(object_id)
        if new == old:
            return
        if old:
            del self._geometries[object_id]
            self._ids_by_voxel[old.voxel].remove(object_id)
            self._spatial_index.remove(object_id)
            self._overflow_ids.discard(object_id)
        if new:
            self._geometries[object_id] = new
            insort(self._ids_by_voxel.setdefault(new.voxel, []), object_id)
            self._spatial_index.insert(object_id, new.body.position, new.radius_m)
        dirty_ids, max_count = {object_id: None}, self._config.max_objects_per_voxel
        for voxel_ids in (self._ids_by_voxel[geometry.voxel] for geometry in (old, new) if geometry):
            for rank, member_id in enumerate(voxel_ids if len(voxel_ids) >= max_count else ()):
                if (rank >= max_count) != (member_id in self._overflow_ids):
                    self._overflow_ids ^= {member_id}
                    dirty_ids[member_id] = None
        subject_ids = [subject_id for dirty_id in dirty_ids for subject_id in self._replace_candidates(dirty_id)]
        for subject_id in subject_ids:
            if self._update_support_cost(subject_id):
                dirty_ids[subject_id] = None
        for dirty_id in dirty_ids:
            for candidate in self._candidates.get(dirty_id, {}).values():
                relation = candidate.row if self._is_selected(candidate) else None
                self._tracked_tables.set_row("contacts", candidate.row[:2], relation)

    def _replace_candidates(self, object_id: str) -> list[str]:
        """Recompute the object's candidates. Return the subjects of the ON candidates that were removed or added."""
        old = self._candidates.pop(object_id, {})
        for other_id, candidate in old.items():
            del self._candidates[other_id][object_id]
            self._tracked_tables.set_row("contacts", candidate.row[:2], None)
        if new := self._find_candidates(object_id):
            self._candidates[object_id] = new
            for other_id, candidate in new.items():
                self._candidates.setdefault(other_id, {})[object_id] = candidate
        return [candidate.row.subject for candidate in (*old.values(), *new.values()) if candidate.row.kind == "ON"]

    def _find_candidates(self, object_id: str) -> dict[str, _Candidate]:
        if (geometry := self._geometries.get(object_id)) is None:
            return {}
        candidates, overflow_ids = {}, self._overflow_ids
        position, radius_m = geometry.body.position, geometry.radius_m
        for other_id in self._spatial_index.query_radius(position, radius_m):
            other = self._geometries[other_id]
            if other_id == object_id or math.dist(position, other.body.position) > radius_m + other.radius_m:
                continue
            if object_id in overflow_ids and other_id in overflow_ids:
                continue
            if object_id < other_id:
                candidate = self._classify_pair(object_id, geometry, other_id, other)
            else:
                candidate = self._classify_pair(other_id, other, object_id, geometry)
            omit_next_to = (object_id in overflow_ids or other_id in overflow_ids) and geometry.voxel != other.voxel
            if candidate and not (omit_next_to and candidate.row.kind == "NEXT_TO"):
                candidates[other_id] = candidate
        return candidates

    def _update_support_cost(self, object_id: str) -> bool:
        """Recompute the object's entry in `_support_costs`, and return whether it changed."""
        costs = [
            cost
            for support_id, (row, cost, _) in self._candidates.get(object_id, {}).items()
            if row.kind == "ON" and row.subject == object_id
            if self._geometries[support_id].body.noun in FURNITURE_NOUNS
        ]
        old_cost = self._support_costs.pop(object_id, None)
        if costs:
            self._support_costs[object_id] = min(costs)
        return old_cost != self._support_costs.get(object_id)

    def _is_selected(self, candidate: _Candidate) -> bool:
        row, costs = candidate.row, self._support_costs
        if row.kind == "ON":
            return candidate.cost <= costs.get(row.subject, math.inf) + self._config.max_excess_support_cost
        return candidate.is_level or not (row.subject in costs or row.object in costs)

    def _make_geometry(self, row: ObjectRow, whole_id: str | None) -> _ObjectGeometry:
        box = UNKNOWN_EXTENT if row.size is None else BoxExtent(row.size, math.radians(row.yaw_deg))
        radius_m = min((math.hypot(*box.size) + self._model.config.side_gap_range_m[1]) / 2, MAX_RADIUS_M)
        (x, y, z), voxel_size_m = row.position, self._config.voxel_size_m
        voxel = x // voxel_size_m, y // voxel_size_m, z // voxel_size_m
        body = ContactBody(row.position, box, row.concept.rpartition(" ")[2])
        return _ObjectGeometry(body, radius_m, row.room_id, row.seen_from, voxel, whole_id)

    def _classify_pair(self, a_id: str, a: _ObjectGeometry, b_id: str, b: _ObjectGeometry) -> _Candidate | None:
        """Return the candidate relation of two objects, where `a_id < b_id`."""
        if a.whole_id == b_id or b.whole_id == a_id:
            part_id, whole_id = (a_id, b_id) if a.whole_id == b_id else (b_id, a_id)
            return _Candidate(SpatialRelationRow(part_id, whole_id, "PART_OF"))
        small_id, small, large_id, large = a_id, a.body, b_id, b.body
        if (small.box.is_known, small.box.footprint_area) > (large.box.is_known, large.box.footprint_area):
            small_id, small, large_id, large = large_id, large, small_id, small
        if (cost := self._model.compute_support_cost(small, large)) is not None:
            return _Candidate(SpatialRelationRow(small_id, large_id, "ON"), cost)
        if a.whole_id or b.whole_id or not self._model.is_side_by_side(small, large) or _has_wall_between(a, b):
            return None
        return _Candidate(SpatialRelationRow(a_id, b_id, "NEXT_TO"), 0.0, self._model.is_on_same_surface(small, large))


def _has_wall_between(a: _ObjectGeometry, b: _ObjectGeometry) -> bool:
    """Return whether the objects are in different areas, which walls bound, or have no viewpoint place in common."""
    room_ids = a.room_id, b.room_id
    if room_ids[0] != room_ids[1] and all(room_id and is_area_id(room_id) for room_id in room_ids):
        return True
    return bool(a.seen_from and b.seen_from) and set(a.seen_from).isdisjoint(b.seen_from)
