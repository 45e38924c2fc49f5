"""The state of one scene. It transforms each event into the scene frame and dispatches it to its component."""

from scenemem.memory.events import (
    AnyEvent,
    Frame,
    NameTaught,
    ObjectAdded,
    Passage,
    Priors,
    RelationsInferred,
    SensorEvent,
    SessionMisdated,
    Settings,
    Waypoint,
    ZoneDrawn,
    ZoneRemoved,
)
from scenemem.memory.fields import MAX_TIMESTAMP_S
from scenemem.memory.fold.annotations.added_objects import ObjectAdder
from scenemem.memory.fold.annotations.corrections import CorrectionApplier, CorrectionEvent
from scenemem.memory.fold.annotations.part_claims import PartClaims
from scenemem.memory.fold.annotations.relation_priors import RelationBeliefs
from scenemem.memory.fold.annotations.visual_exemplars import VisualExemplars
from scenemem.memory.fold.annotations.zones import ZoneRegistry
from scenemem.memory.fold.config import FoldConfig
from scenemem.memory.fold.places.occupied_space import OccupiedSpace
from scenemem.memory.fold.places.place_clustering import PlaceBuilder
from scenemem.memory.fold.places.room_association import RoomAssociator
from scenemem.memory.fold.places.waypoint_graph import WaypointGraph, WaypointNode
from scenemem.memory.fold.sessions.amendments import Amendments
from scenemem.memory.fold.sessions.clock_correction import apply_misdated_event
from scenemem.memory.fold.sessions.dense_registration import apply_registration
from scenemem.memory.fold.sessions.event_transform import PosedEvent, transform_event
from scenemem.memory.fold.sessions.session_alignment import SessionAligner
from scenemem.memory.fold.sessions.session_state import SessionState
from scenemem.memory.fold.settings import SceneSettings
from scenemem.memory.fold.stages.frame_context import FrameContext
from scenemem.memory.fold.stages.frame_pipeline import FramePipeline
from scenemem.memory.fold.tracking.object_registry import ObjectRegistry
from scenemem.memory.fold.tracking.scene_object import SceneObject
from scenemem.memory.fold.tracking.track import Track, make_track_id
from scenemem.memory.fold.undo_log import UndoLog
from scenemem.memory.geometry.transforms import IDENTITY


class SceneState:
    def __init__(self, config: FoldConfig = FoldConfig()) -> None:
        self.config = config
        self.undo_log = undo_log = UndoLog()
        self.settings = SceneSettings()
        self.sessions: dict[str, SessionState] = {}
        self.first_offsets: dict[str, int] = {}  # of every session, including retracted and reserved ones
        self.dirty_sessions: dict[str, None] = {}
        self.objects = ObjectRegistry(undo_log)
        self.waypoint_graph = graph = WaypointGraph(undo_log)
        self.occupied_space = OccupiedSpace(undo_log, graph, config.occupied_space)
        self.relations = RelationBeliefs(undo_log)
        self.exemplars = VisualExemplars(undo_log)
        self.zones = ZoneRegistry(undo_log)
        self.corrections = CorrectionApplier(undo_log, self.objects, graph, self.sessions, self.settings)
        self._room_associator = RoomAssociator(undo_log, graph, self.objects, config.room_association)
        self.floor_plan = self._room_associator.floor_plan
        self.part_claims = PartClaims(undo_log, self.objects)
        self._object_adder = ObjectAdder(
            undo_log, self.objects, graph, self._room_associator, config.frame_pipeline.track_estimate
        )
        self._place_builder = PlaceBuilder(graph, self._room_associator, self.settings, config.place_clustering)
        self._frame_pipeline = FramePipeline(undo_log, config.frame_pipeline)
        self._aligner = SessionAligner(self.sessions, self.objects, config.session_alignment)

    def apply_event(self, offset: int, event: AnyEvent, amendments: Amendments) -> None:
        """Apply the event at log `offset`.

        Raises:
            RewindRequest: The event changes the interpretation of earlier events. The caller must roll back.
        """
        if event.session not in self.sessions:
            if event.session not in self.first_offsets:
                self.undo_log.set_item(self.first_offsets, event.session, offset)
            if event.session in amendments.retracted:
                return
        if type(event) is Frame:
            self._apply_frame(offset, event, self._update_session(offset, event, amendments), amendments)
        elif type(event) is Waypoint:
            self._apply_waypoint(offset, event, self._update_session(offset, event, amendments), amendments)
        elif type(event) is Passage:
            session = self._update_session(offset, event, amendments)
            self._place_builder.apply_passage(_to_scene_frame(event, session, offset))
        elif isinstance(event, Priors | RelationsInferred):
            self.relations.apply_event(event)
        elif isinstance(event, CorrectionEvent):
            self.corrections.apply_event(event, offset, amendments)
        elif isinstance(event, ObjectAdded):
            self._object_adder.apply_event(event, offset)
        elif isinstance(event, NameTaught):
            self.exemplars.apply_event(event)
        elif isinstance(event, ZoneDrawn | ZoneRemoved):
            self.zones.apply_event(event)
        elif isinstance(event, SessionMisdated):
            apply_misdated_event(offset, event, self.sessions, amendments, self.config.session.clock)
        elif isinstance(event, Settings):
            self.undo_log.save_entity(self.settings)
            self.settings.apply_event(event)

    def roll_back_to(self, offset: int) -> None:
        """Roll back to the savepoint at `offset`, and mark everything that is restored as dirty."""
        objects = self.objects
        tables_and_dirty_keys = (
            (self.sessions, self.dirty_sessions),
            (objects.by_id, objects.dirty_ids),
            (self.waypoint_graph.nodes, self.waypoint_graph.dirty_nodes),
            (self.occupied_space.regions, self.occupied_space.dirty_keys),
            (self.floor_plan.outlines, self.floor_plan.dirty_areas),
            (self.relations.beliefs, self.relations.dirty_keys),
            (self.exemplars.by_name, self.exemplars.dirty_names),
            (self.zones.by_name, self.zones.dirty_names),
            (self.corrections.room_names, self.corrections.dirty_rooms),
        )
        dirty_keys_by_table = {id(table): dirty_keys for table, dirty_keys in tables_and_dirty_keys}
        for restored in self.undo_log.roll_back_to(offset):
            match restored:
                case Track():
                    objects.dirty_tracks[restored] = None
                case SceneObject():
                    objects.dirty_ids[restored.id] = None
                case WaypointNode():
                    self.waypoint_graph.dirty_nodes[restored.index] = None
                case SessionState():
                    self.dirty_sessions[restored.name] = None
                case (table, key) if id(table) in dirty_keys_by_table:
                    dirty_keys_by_table[id(table)][key] = None

    def _update_session(self, offset: int, event: SensorEvent, amendments: Amendments) -> SessionState:
        """Return the event's session, creating it if necessary, and correct `event.time` in place."""
        session = self.sessions.get(event.session)
        if session is None:
            session = self._start_session(event.session, offset, amendments)
        self.undo_log.save_entity(session)
        previous_time_offset_s = session.clock.time_offset_s
        time = session.clock.correct_time(offset, event, self.sessions, amendments)
        if time != event.time:
            event.time = time = min(max(time, 0.0), MAX_TIMESTAMP_S)
        if session.clock.time_offset_s != previous_time_offset_s:
            session.record_correction(event.seq)
        if time > session.end_time:
            session.end_time = time
        if time < session.start_time:
            session.start_time = time
        self.dirty_sessions[session.name] = None
        return session

    def _start_session(self, name: str, offset: int, amendments: Amendments) -> SessionState:
        time_shifts = tuple(
            (shift.until_offset, shift.seconds) for shift in amendments.time_shifts if shift.session == name
        )
        session = SessionState(self.undo_log.savepoint_offset, name, offset, time_shifts, self.config.session)
        self.undo_log.set_item(self.sessions, name, session)
        session.id_aliases = {**amendments.id_aliases.get(name, {})}
        session.inherited_alignment = amendments.get_inherited_alignment(name)
        record = amendments.get_alignment_record(name)
        if name in amendments.explicit_alignments:
            session.scene_from_session = amendments.explicit_alignments[name]
            session.alignment_source, session.is_converged = "given", True
        elif alignment := record.alignment if record else session.inherited_alignment:
            session.scene_from_session, session.alignment_source, session.is_converged = alignment
        elif len(self.sessions) == 1:
            session.alignment_source, session.is_converged = "origin", True
        elif not self.settings.align_sessions:
            session.alignment_source, session.is_converged = "given", True
        return session

    def _apply_waypoint(self, offset: int, waypoint: Waypoint, session: SessionState, amendments: Amendments) -> None:
        graph = self.waypoint_graph
        nodes = self._place_builder.apply_waypoint(_to_scene_frame(waypoint, session, offset), session)
        self._room_associator.locate_nodes(session, nodes)
        if waypoint.seq in amendments.referenced_seqs.get(session.name, ()):
            for index, node in enumerate(nodes):
                if node:
                    self.undo_log.set_item(graph.by_id, f"{session.name}-{waypoint.seq}-{index}", node)
        for alias in session.id_aliases.get(f"p-{session.name}-{waypoint.seq}-0", ()):
            self.corrections.bind_alias(alias, graph.nodes[session.last_node_index or 0], amendments)

    def _apply_frame(self, offset: int, frame: Frame, session: SessionState, amendments: Amendments) -> None:
        if amendments.revised_poses and (pose := amendments.revised_poses.get(session.name, {}).get(frame.seq)):
            session.revised_from_logged, session.revision_end_offset = pose.compute_correction(frame), pose.until_offset
        if frame.registration:
            apply_registration(offset, frame, session, self.sessions, amendments, self.config.session.registration)
        logged_frame, frame = frame, _to_scene_frame(frame, session, offset)
        gate_radius_m = self.settings.gate_radius_m
        if session.needs_drift_correction:
            previous_correction = session.drift.correction
            session.drift.process_frame(frame, self.objects, gate_radius_m)
            if session.drift.correction != previous_correction:
                session.record_correction(frame.seq)
                frame = _to_scene_frame(logged_frame, session, offset)
        if frame.room_polygons:
            self._room_associator.apply_polygons(session, frame.room_polygons)
        node_index = self._place_builder.locate_frame(frame, session)
        self.occupied_space.apply_frame(frame, session)
        context = FrameContext(
            offset, frame, session, node_index, self.objects, self._room_associator, gate_radius_m, self.undo_log
        )
        tracks = self._frame_pipeline.process_frame(context, amendments)
        if session.alignment_source != "adrift":
            self._room_associator.locate_tracks(tracks)
        self.part_claims.apply_frame(frame, tracks, session)
        if amendments.referenced_seqs and frame.seq in amendments.referenced_seqs.get(session.name, ()):
            for index, track in enumerate(tracks):
                self.objects.register_id(make_track_id(session.name, frame.seq, index), track)
        if session.id_aliases:
            self._bind_track_aliases(session, frame.seq, tracks, amendments)
        if session.alignment_source not in ("origin", "given") and not session.is_registered:
            self._aligner.update_alignment(session, offset, amendments)

    def _bind_track_aliases(self, session: SessionState, seq: int, tracks: list[Track], amendments: Amendments) -> None:
        """Bind the id aliases of a frame's detections to their tracks, or defer them until those are confirmed."""
        for index, track in enumerate(tracks):
            detection_id = make_track_id(session.name, seq, index)
            aliases = session.pending_aliases.pop(track, ()) + session.id_aliases.get(detection_id, ())
            if track in self.objects.object_by_track:
                for alias in aliases:
                    self.corrections.bind_alias(alias, track, amendments)
            elif aliases:
                session.pending_aliases[track] = aliases


def _to_scene_frame(event: PosedEvent, session: SessionState, offset: int) -> PosedEvent:
    """Transform an event by the session's pose revision, then its alignment, then its drift correction."""
    scene_from_logged = session.scene_from_session
    if session.revised_from_logged and offset < session.revision_end_offset:
        scene_from_logged = scene_from_logged.compose(session.revised_from_logged)
    if session.drift.correction != IDENTITY:
        scene_from_logged = session.drift.correction.compose(scene_from_logged)
    return event if scene_from_logged == IDENTITY else transform_event(scene_from_logged, event)
