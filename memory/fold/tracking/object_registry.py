"""The objects of a scene, indexed by id, track, concept and position."""

from collections.abc import Iterator, Sequence

from scenemem.memory.fold.tracking.object_annotations import ObjectAnnotations
from scenemem.memory.fold.tracking.scene_object import SceneObject
from scenemem.memory.fold.tracking.track import Disappearance, Track
from scenemem.memory.fold.undo_log import Entity, UndoLog
from scenemem.memory.geometry.spatial_hash import SpatialHash

SMALL_OBJECTS = ""  # their second key in `disappeared_tracks`, since their labels change from visit to visit


class _ConceptGroup(Entity):
    """The objects of one concept, oldest first. It is an entity because a rollback must restore their order too."""

    __slots__ = ("members", "savepoint_offset")

    def __init__(self, savepoint_offset: int) -> None:
        self.savepoint_offset = savepoint_offset
        self.members: dict[SceneObject, None] = {}


class ObjectRegistry:
    def __init__(self, undo_log: UndoLog) -> None:
        self._undo_log = undo_log
        self.by_id: dict[str, SceneObject] = {}
        self.object_by_track: dict[Track, SceneObject] = {}  # has exactly the confirmed tracks
        self.spatial_index: SpatialHash[SceneObject] = SpatialHash(
            undo_log
        )  # has each object at every location it has occupied
        self.contributing_sessions: dict[str, bool] = {}  # sessions with a confirmed track
        self.disappeared_tracks: dict[str, dict[Track, bool]] = {}  # by concept, oldest first
        self._concept_groups: dict[str, _ConceptGroup] = {}
        self._track_by_id: dict[str, Track] = {}  # by the id of a detection that was associated with the track
        self._track_by_canonical_id: dict[str, Track] = {}
        self._successors: dict[Track, Track] = {}  # from a merged track to the track that it was merged into
        # Changes that `RowBuilder` has not consumed yet.
        self.dirty_ids: dict[str, None] = {}  # includes the ids of deleted objects
        self.dirty_tracks: dict[Track, None] = {}

    def iter_newest_objects(self, concept: str) -> Iterator[SceneObject]:
        return reversed(self._concept_groups[concept].members) if concept in self._concept_groups else iter(())

    def find_track(self, entity_id: str) -> Track | None:
        """Return the track that a detection id or a canonical id refers to, following merges."""
        track = self._track_by_id.get(entity_id) or self._track_by_canonical_id.get(entity_id)
        while track in self._successors:
            track = self._successors[track]
        return track

    def register_id(self, entity_id: str, track: Track) -> None:
        """Make `entity_id` refer to `track`, unless it is already in use."""
        if entity_id not in self._track_by_id:
            self._undo_log.set_item(self._track_by_id, entity_id, track)

    def confirm_track(self, track: Track, existing: SceneObject | None = None) -> SceneObject:
        """Add `track` to the `existing` object, or create an object for it. Return that object."""
        while track.id in self._track_by_canonical_id:  # its session reuses the name of a purged session
            self.edit_track(track).id += "000"
        self._undo_log.set_item(self._track_by_id, track.id, track)
        if track.session not in self.contributing_sessions:
            self._undo_log.set_item(self.contributing_sessions, track.session, True)
        if existing is None:
            return self._create_object([track])
        self._add_tracks(existing, [track])
        return existing

    def assign_canonical_id(self, obj: SceneObject, canonical_id: str) -> None:
        """Give the object the id that it had before a session was removed, unless that id is in use."""
        owner = self._track_by_id.get(canonical_id)
        is_in_use = canonical_id in self._track_by_canonical_id or (owner and owner.id == canonical_id)
        if not (obj.founding_track.canonical_id or is_in_use):
            self._undo_log.set_item(self._track_by_canonical_id, canonical_id, obj.founding_track)
            self._change_object_id(obj, canonical_id)

    def merge_objects(self, a: SceneObject, b: SceneObject) -> SceneObject:
        """Move the tracks of the newer object to the older one, and return the older one."""
        older, newer = (a, b) if a.founding_track.creation_order < b.founding_track.creation_order else (b, a)
        if older is not newer:
            self._discard_object(newer)
            self._add_tracks(older, newer.tracks)
        return older

    def split_object(self, obj: SceneObject, split_tracks: Sequence[Track]) -> SceneObject:
        """Move `split_tracks` to a new object, and return it."""
        self._set_tracks(obj, [track for track in obj.tracks if track not in split_tracks])
        return self._create_object(split_tracks)

    def detach_track(self, track: Track) -> None:
        """Remove `track` from its object, which must have another track. It is then unconfirmed."""
        obj = self.object_by_track[track]
        self._undo_log.delete_item(self.object_by_track, track)
        self._set_tracks(obj, [other for other in obj.tracks if other is not track])

    def remove_object(self, obj: SceneObject) -> None:
        """Delete the object. Its tracks are then closed and unconfirmed."""
        self._discard_object(obj)
        for track in obj.tracks:
            self.close_track(track)
            self._undo_log.delete_item(self.object_by_track, track)

    def merge_tracks(self, target: Track, source: Track) -> None:
        """Merge `source` into `target`, of the same session. If `source` is confirmed, `target` must be too."""
        obj, source_object = self.object_by_track.get(target), self.object_by_track.get(source)
        self._undo_log.save_entity(source)
        self.edit_track(target).merge_from(source)
        if obj and source_object:
            target.merged_ids += (source.id, *source.merged_ids)
            obj = self.merge_objects(obj, source_object)
            self._undo_log.delete_item(self.object_by_track, source)
            self._set_tracks(obj, [track for track in obj.tracks if track is not source])
            self.set_successor(source, target)
            if source.canonical_id and obj.founding_track is target and not target.canonical_id:
                self._change_object_id(obj, source.canonical_id)
        elif obj:
            self.record_track_update(obj, target)
        if obj:
            self.index_object(obj, target)

    def set_successor(self, merged_track: Track, successor: Track) -> None:
        """Make the ids of `merged_track` resolve to `successor`."""
        self._undo_log.set_item(self._successors, merged_track, successor)

    def edit_track(self, track: Track) -> Track:
        """Save the track in the undo log, mark it dirty and return it. Call this before modifying a track."""
        self._undo_log.save_entity(track)
        self.dirty_tracks[track] = None
        return track

    def record_track_update(self, obj: SceneObject, track: Track) -> None:
        """Update the object after its `track` has gained detections."""
        self.dirty_tracks[track] = None
        if track is not obj.latest_track or track is not obj.most_detected_track:
            self._undo_log.save_entity(obj)
            obj.update_representatives(track)

    def index_object(self, obj: SceneObject, track: Track) -> None:
        """Update the spatial and concept indexes after `track` has changed its position, size or label."""
        self.spatial_index.insert(obj, track.position, track.radius_m)
        concept = obj.most_detected_track.concept
        if concept != obj.concept:
            self._undo_log.save_entity(obj)
            if obj.concept:
                self._remove_from_concept_group(obj)
            if concept not in self._concept_groups:
                self._undo_log.set_item(self._concept_groups, concept, _ConceptGroup(self._undo_log.savepoint_offset))
            self._undo_log.save_entity(self._concept_groups[concept])
            self._concept_groups[concept].members[obj] = None
            obj.concept = concept

    def mark_disappeared(self, track: Track, disappearance: Disappearance) -> None:
        self.edit_track(track).disappearance = disappearance
        concept = self.object_by_track[track].concept
        for key in (concept,) if track.prior_presence is None else (concept, SMALL_OBJECTS):
            if key not in self.disappeared_tracks:
                self._undo_log.set_item(self.disappeared_tracks, key, {})
            self._undo_log.set_item(self.disappeared_tracks[key], track, True)

    def close_track(self, track: Track) -> None:
        self._undo_log.save_entity(track)
        track.is_closed = True

    def annotate_track(self, track: Track, annotations: ObjectAnnotations) -> None:
        obj = self.object_by_track[track]
        self._undo_log.save_entity(obj)
        self.edit_track(track).annotations = track.annotations.merge_with(annotations)
        obj.annotations = obj.annotations.merge_with(annotations)

    def _create_object(self, tracks: Sequence[Track]) -> SceneObject:
        obj = SceneObject(self._undo_log.savepoint_offset, tracks)
        self._register_object(obj, tracks)
        return obj

    def _change_object_id(self, obj: SceneObject, canonical_id: str) -> None:
        self._unregister_object(obj)
        self.edit_track(obj.founding_track).canonical_id = canonical_id
        self._register_object(obj, ())

    def _add_tracks(self, obj: SceneObject, tracks: Sequence[Track]) -> None:
        self._unregister_object(obj)
        for track in tracks:
            obj.add_track(track)
        self._register_object(obj, tracks)

    def _set_tracks(self, obj: SceneObject, tracks: Sequence[Track]) -> None:
        self._unregister_object(obj)
        obj.set_tracks(tracks)
        self._register_object(obj, tracks[-1:])

    def _discard_object(self, obj: SceneObject) -> None:
        self._unregister_object(obj)
        self._remove_from_concept_group(obj)
        self.spatial_index.remove(obj)

    def _unregister_object(self, obj: SceneObject) -> None:
        """Remove the object from `by_id`. Call this before changing its tracks, which may change its id."""
        self._undo_log.save_entity(obj)
        self._undo_log.delete_item(self.by_id, obj.id)
        self.dirty_ids[obj.id] = None

    def _register_object(self, obj: SceneObject, new_tracks: Sequence[Track]) -> None:
        self._undo_log.set_item(self.by_id, obj.id, obj)
        self.dirty_ids[obj.id] = None
        for track in new_tracks:
            self._undo_log.set_item(self.object_by_track, track, obj)
            self.index_object(obj, track)

    def _remove_from_concept_group(self, obj: SceneObject) -> None:
        self._undo_log.save_entity(self._concept_groups[obj.concept])
        del self._concept_groups[obj.concept].members[obj]
