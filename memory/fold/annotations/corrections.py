"""Applies correction events, which refer to an object, a place or a room by its id."""

import math
from collections.abc import Container

from scenemem.memory.events import (
    EVENT_ADAPTER,
    NoteAdded,
    NoteEdited,
    ObjectBoxSet,
    ObjectForgotten,
    ObjectReclassified,
    ObjectRenamed,
    ObjectsMerged,
    ObjectSplit,
    PlaceAbandoned,
    RoomNamed,
    TextRead,
    Verdict,
)
from scenemem.memory.fold.places.waypoint_graph import WaypointGraph, WaypointNode
from scenemem.memory.fold.sessions.amendments import (
    ENTITY_ID_PATTERN,
    Amendments,
    IdAlias,
    RewindRequest,
    parse_session_name,
)
from scenemem.memory.fold.settings import SceneSettings
from scenemem.memory.fold.tracking.appearance import encode_embedding
from scenemem.memory.fold.tracking.object_annotations import ObjectAnnotations, Reclassification
from scenemem.memory.fold.tracking.object_registry import ObjectRegistry
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.fold.undo_log import UndoLog
from scenemem.memory.geometry.boxes import BoxExtent

AnnotationEvent = NoteAdded | ObjectForgotten | ObjectReclassified | ObjectRenamed | TextRead | Verdict
CorrectionEvent = AnnotationEvent | NoteEdited | ObjectBoxSet | ObjectsMerged | ObjectSplit | PlaceAbandoned | RoomNamed


class CorrectionApplier:
    """An event with an unresolved id has no effect until an alias binds that id to a successor."""

    def __init__(
        self,
        undo_log: UndoLog,
        objects: ObjectRegistry,
        graph: WaypointGraph,
        session_names: Container[str],
        settings: SceneSettings,
    ) -> None:
        self._undo_log, self._objects, self._graph = undo_log, objects, graph
        self._session_names, self._settings = session_names, settings
        self.room_names: dict[str, str] = {}  # by room id, for rooms that are not identified by a node
        self.dirty_rooms: dict[str, None] = {}
        # For every id that a correction has used: the offset and JSON of the events that wait for it to resolve.
        self.pending_events: dict[str, tuple[tuple[int, str], ...]] = {}

    def apply_event(self, event: CorrectionEvent, offset: int, amendments: Amendments) -> None:
        self._apply_correction(event, offset, amendments)
        for entity_id in get_referenced_ids(event):
            pending = self.pending_events.get(entity_id, ())
            if not self._is_resolvable(entity_id):
                pending += ((offset, event.model_dump_json()),)
            self._undo_log.set_item(self.pending_events, entity_id, pending)

    def bind_alias(self, alias: IdAlias, successor: Track | WaypointNode, amendments: Amendments) -> None:
        """Make `alias.id` refer to a confirmed track or a node, and apply the events that were waiting for it."""
        objects = self._objects
        if isinstance(successor, WaypointNode):
            if not self._is_resolvable(alias.id):
                self._undo_log.set_item(self._graph.by_id, alias.id[2:], successor)
        elif not alias.is_canonical:
            objects.register_id(alias.id, successor)
        else:
            obj = objects.object_by_track[successor]
            # An object that is older than the successors keeps its own id.
            if obj.founding_track.session in map(parse_session_name, alias.successor_ids):
                objects.assign_canonical_id(obj, alias.id)
        if (pending := self.pending_events.get(alias.id)) and not alias.is_canonical:
            self._undo_log.set_item(self.pending_events, alias.id, ())
            for offset, body in pending:
                event = EVENT_ADAPTER.validate_json(body)
                assert isinstance(event, CorrectionEvent)
                self._apply_correction(event, offset, amendments)

    def _is_resolvable(self, entity_id: str) -> bool:
        if entity_id.startswith(("p-", "r-")):
            return entity_id[2:] in self._graph.by_id
        return bool(self._objects.find_track(entity_id))

    def _apply_correction(self, event: CorrectionEvent, offset: int, amendments: Amendments) -> None:
        objects, object_by_track = self._objects, self._objects.object_by_track
        if isinstance(event, PlaceAbandoned):
            if (node := self._resolve_node(event.place, amendments)) and not node.is_visited:
                self._graph.edit_node(node).is_abandoned = True
        elif isinstance(event, RoomNamed):
            if node := self._resolve_node(event.room, amendments):
                self._graph.edit_node(node).room_name = max((offset, event.name), node.room_name or (0, ""))
            else:
                self._undo_log.set_item(self.room_names, event.room, event.name)
                self.dirty_rooms[event.room] = None
        elif isinstance(event, ObjectsMerged):
            tracks = [track for object_id in event.objects if (track := self._resolve_track(object_id, amendments))]
            for track in tracks:
                objects.annotate_track(object_by_track[track].tracks[0], ObjectAnnotations(is_pinned=True))
                objects.merge_objects(object_by_track[tracks[0]], object_by_track[track])
        elif isinstance(event, ObjectSplit):
            self._split_off_track(event.sighting, amendments)
        elif isinstance(event, ObjectBoxSet):
            if target := self._resolve_track(event.object, amendments):
                box = offset, event.position, BoxExtent(event.size, math.radians(event.yaw_deg))
                objects.annotate_track(object_by_track[target].latest_track, ObjectAnnotations(box=box))
        elif isinstance(event, NoteEdited):
            if target := self._resolve_track(event.object, amendments):
                edit = ObjectAnnotations(note_edits=((offset, event.text, event.new_text or ""),))
                for track in object_by_track[target].tracks:
                    if track is target or track.annotations.notes:  # after a split, the edit stays with the note
                        objects.annotate_track(track, edit)
        elif target := self._resolve_track(event.object, amendments):
            objects.annotate_track(target, _make_annotations(event, offset))

    def _split_off_track(self, track_id: str, amendments: Amendments) -> None:
        """Move a track, with the rest of its stationary interval, to a new object."""
        track = self._resolve_track(track_id, amendments)
        if track is None:
            return
        is_merged = track.id != track_id and parse_session_name(track_id) == track.session
        if is_merged and track_id not in amendments.split_track_ids:  # only a refold can undo a track merge
            amendments.split_track_ids.add(track_id)
            raise RewindRequest(track.session)
        obj = self._objects.object_by_track[track]
        split_tracks = obj.get_interval_tracks_from(track, self._settings.gate_radius_m)
        if len(split_tracks) == len(obj.tracks):
            split_tracks = [track]
        if len(split_tracks) < len(obj.tracks):
            self._objects.split_object(obj, split_tracks)
        self._objects.annotate_track(track, ObjectAnnotations(is_pinned=True))

    def _resolve_track(self, entity_id: str, amendments: Amendments) -> Track | None:
        """Return the confirmed track that `entity_id` refers to."""
        track = self._objects.find_track(entity_id)
        if track is None:
            self._request_id_lookup(entity_id, amendments)
        return track if track in self._objects.object_by_track else None

    def _resolve_node(self, entity_id: str, amendments: Amendments) -> WaypointNode | None:
        node = self._graph.by_id.get(entity_id[2:])
        if node is None:
            self._request_id_lookup(entity_id, amendments)
        return node

    def _request_id_lookup(self, entity_id: str, amendments: Amendments) -> None:
        """Request a refold that records where the detection or candidate `entity_id` was associated.

        By default, only the ids of those that started a track or a node are recorded.
        """
        match = ENTITY_ID_PATTERN.fullmatch(entity_id)
        if match and match["seq"] and match["session"] in self._session_names:
            referenced_seqs = amendments.referenced_seqs.setdefault(match["session"], set())
            if int(match["seq"]) not in referenced_seqs:
                referenced_seqs.add(int(match["seq"]))
                raise RewindRequest(match["session"])


def get_referenced_ids(event: CorrectionEvent) -> list[str]:
    if isinstance(event, ObjectsMerged):
        return list(dict.fromkeys(event.objects))
    if isinstance(event, PlaceAbandoned):
        return [event.place]
    if isinstance(event, RoomNamed):
        return [event.room]
    return [event.sighting if isinstance(event, ObjectSplit) else event.object]


def _make_annotations(event: AnnotationEvent, offset: int) -> ObjectAnnotations:
    if isinstance(event, TextRead):
        return ObjectAnnotations(text_lines=tuple((-event.time, *line) for line in enumerate(event.lines)))
    if isinstance(event, ObjectReclassified):
        embedding = encode_embedding(event.embedding_model, event.embedding)
        return ObjectAnnotations(reclassification=Reclassification(offset, tuple(event.names.items()), embedding))
    if isinstance(event, NoteAdded):
        return ObjectAnnotations(notes=((offset, event.text),))
    if isinstance(event, ObjectForgotten):
        return ObjectAnnotations(hidden=(offset, True))
    hidden = (offset, not event.real and not event.label) if isinstance(event, Verdict) else None
    return ObjectAnnotations(label=(offset, event.label) if event.label else None, hidden=hidden)
