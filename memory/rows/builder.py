"""Updates a scene's rows from the fold's state, in time proportional to the changes.

Rooms, floors, spatial relations and obstructions are derived here. They depend only on the fold's current state, so the
result does not depend on when or how often the rows are updated.
"""

from collections.abc import Collection
from typing import TypeVar

from scenemem.memory.fold.area import is_area_id
from scenemem.memory.fold.scene_state import SceneState
from scenemem.memory.fold.sessions.session_state import SessionState
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.rows import ExemplarRow, ObjectRow, RelationRow, RoomRow, SessionRow, ZoneRow
from scenemem.memory.rows.diff import TableDiff, TrackedTables, round_point, to_milliseconds
from scenemem.memory.rows.objects import build_object_row
from scenemem.memory.rows.obstructions import ObstructionBuilder
from scenemem.memory.rows.parts import WholeResolver
from scenemem.memory.rows.places import PlaceRowBuilder
from scenemem.memory.rows.room_geometry import RoomGeometryBuilder
from scenemem.memory.rows.room_visits import RoomVisitBuilder
from scenemem.memory.rows.spatial_relations import SpatialRelationBuilder
from scenemem.memory.rows.state_history import ObjectHistoryCache, ViewpointPlace

Key = TypeVar("Key")


class RowBuilder:
    def __init__(self, scene: SceneState) -> None:
        """`scene` must not have applied any event yet."""
        self.scene = scene
        self.tracked_tables = TrackedTables()
        self._obstruction_builder = ObstructionBuilder(self.tracked_tables)
        self._place_builder = PlaceRowBuilder(
            scene.waypoint_graph.nodes, self.tracked_tables, self._obstruction_builder
        )
        self._room_visit_builder = RoomVisitBuilder(self.tracked_tables)
        self._room_geometry_builder = RoomGeometryBuilder(self.tracked_tables, scene.floor_plan)
        self._whole_resolver = WholeResolver(scene.part_claims, scene.objects)
        self._relation_builder = SpatialRelationBuilder(self.tracked_tables)
        self._history_cache = ObjectHistoryCache()
        self._gate_radius_m = scene.settings.gate_radius_m
        self._viewpoints: dict[int, ViewpointPlace] = {}  # a cache, by node index
        self._dirty_viewpoints: dict[int, None] = {}
        self._object_ids_by_node: dict[int, dict[str, None]] = {}  # every object ever observed from the node
        self._labels_by_place: dict[str, dict[str, str]] = {}  # the present objects observed from it: id to label
        # Areas, and rooms that only frames named, exist through their objects even without a place.
        self._categories_by_room: dict[str, dict[str, str]] = {}  # by room id, then object id

    def roll_back_to(self, offset: int) -> None:
        """Roll the scene back to a savepoint. Places are updated at once, before new nodes reuse the old indices."""
        self.scene.roll_back_to(offset)
        self._update_places()

    def update_rows(self) -> TableDiff:
        """Update the tables, and return their changes since the last call."""
        scene, tracked = self.scene, self.tracked_tables
        for name in _pop_all_keys(scene.dirty_sessions):
            tracked.set_row(
                "sessions", name, _build_session_row(scene.sessions[name]) if name in scene.sessions else None
            )
        for key in _pop_all_keys(scene.relations.dirty_keys):
            belief = scene.relations.beliefs.get(key)
            tracked.set_row("relations", key, belief and RelationRow(*key, **belief._asdict()))
        for name in _pop_all_keys(scene.exemplars.dirty_names):
            exemplar = scene.exemplars.by_name.get(name)
            tracked.set_row("lessons", name, exemplar and ExemplarRow(name, *exemplar))
        for name in _pop_all_keys(scene.zones.dirty_names):
            zone = scene.zones.by_name.get(name)
            tracked.set_row("zones", name, zone and ZoneRow(name, *zone[:-1], to_milliseconds(zone.time)))
        self._update_places()

        dirty_places = dict.fromkeys(tracked.get_changed_keys("places"))
        dirty_rooms = dict.fromkeys(_pop_all_keys(scene.corrections.dirty_rooms))
        for area_id in _pop_all_keys(self._place_builder.dirty_areas):
            self._categories_by_room.setdefault(area_id, {})
            dirty_rooms[area_id] = None
        changed_nodes = self._refresh_viewpoints()
        for object_id, dirty_tracks in self._collect_dirty_objects(changed_nodes).items():
            row = self._build_object_row(object_id, dirty_tracks, changed_nodes)
            old_row = tracked.set_row("objects", object_id, row)
            self._relation_builder.update_object(object_id, row, self._whole_resolver.resolve_whole_id(object_id))
            self._obstruction_builder.update_object(object_id, row)
            if not (old_row and row and _get_membership_fields(old_row) == _get_membership_fields(row)):
                self._update_membership(object_id, old_row, row, dirty_places, dirty_rooms)

        for place_id in dirty_places:
            if place_row := tracked.tables.places.get(place_id):
                labels = tuple(sorted(set(self._labels_by_place.get(place_id, {}).values())))
                if labels != place_row.objects:
                    tracked.set_row("places", place_id, place_row._replace(objects=labels))
        for room_id in dirty_rooms:
            if room_id in self._categories_by_room:
                category = next(iter(self._categories_by_room[room_id].values()), None)
                room_name = scene.corrections.room_names.get(room_id)
                placeless_row = RoomRow(room_id, category, room_name, position=None, level=None) if category else None
                tracked.set_row(
                    "rooms", room_id, self._place_builder.build_area_row(room_id, room_name) or placeless_row
                )
        for edge_key in _pop_all_keys(scene.occupied_space.dirty_keys):
            self._obstruction_builder.update_region(edge_key, scene.occupied_space.regions.get(edge_key))
        self._obstruction_builder.update_rows()
        self._room_visit_builder.update_rows()
        self._room_geometry_builder.update_rows()
        return tracked.pop_diff()

    def _update_places(self) -> None:
        graph = self.scene.waypoint_graph
        if dirty_nodes := _pop_all_keys(graph.dirty_nodes):
            self._dirty_viewpoints.update(dict.fromkeys(dirty_nodes))
            for leader_index in self._place_builder.update_places(dirty_nodes):
                self._dirty_viewpoints.update(dict.fromkeys(graph.nodes[leader_index].member_indices))

    def _refresh_viewpoints(self) -> set[int]:
        """Return the indices of the cached viewpoint nodes whose position, place or room has changed."""
        changed_nodes = set()
        for index in _pop_all_keys(self._dirty_viewpoints):
            if (old := self._viewpoints.pop(index, None)) and (
                index not in self.scene.waypoint_graph.nodes or old != self._get_viewpoint(index)
            ):
                changed_nodes.add(index)
        return changed_nodes

    def _get_viewpoint(self, node_index: int) -> ViewpointPlace:
        viewpoint = self._viewpoints.get(node_index)
        if viewpoint is None:
            node = self.scene.waypoint_graph.nodes[node_index]
            place = self._place_builder.get_place_row(node)
            viewpoint = self._viewpoints[node_index] = ViewpointPlace(
                node.position, place.id, place.room, place.room_id
            )
        return viewpoint

    def _collect_dirty_objects(self, changed_nodes: set[int]) -> dict[str, list[Track]]:
        """Return the ids of the objects whose rows must be rebuilt, each with its dirty tracks."""
        objects = self.scene.objects
        if self._gate_radius_m != self.scene.settings.gate_radius_m:  # the stationary intervals depend on it
            self._gate_radius_m, self._history_cache = self.scene.settings.gate_radius_m, ObjectHistoryCache()
            objects.dirty_ids.update(dict.fromkeys(objects.by_id))
        for index in sorted(changed_nodes):
            objects.dirty_ids.update(self._object_ids_by_node[index])
        dirty_objects: dict[str, list[Track]] = {object_id: [] for object_id in _pop_all_keys(objects.dirty_ids)}
        for track in _pop_all_keys(objects.dirty_tracks):
            if obj := objects.object_by_track.get(track):
                dirty_objects.setdefault(obj.id, []).append(track)
        for part_id in self._whole_resolver.find_affected_parts(dirty_objects):
            dirty_objects.setdefault(part_id, [])
        return dirty_objects

    def _build_object_row(
        self, object_id: str, dirty_tracks: list[Track], changed_nodes: Collection[int]
    ) -> ObjectRow | None:
        def get_viewpoint(node_index: int) -> ViewpointPlace:
            self._object_ids_by_node.setdefault(node_index, {})[object_id] = None
            return self._get_viewpoint(node_index)

        obj = self.scene.objects.by_id.get(object_id)
        if obj is None or obj.is_hidden:
            self._history_cache.evict_object(object_id)
            return None
        history = self._history_cache.compute_history(
            object_id, obj.tracks, dirty_tracks, changed_nodes, get_viewpoint, self._gate_radius_m
        )
        return build_object_row(obj, history, get_viewpoint)

    def _update_membership(
        self,
        object_id: str,
        old_row: ObjectRow | None,
        new_row: ObjectRow | None,
        dirty_places: dict[str, None],
        dirty_rooms: dict[str, None],
    ) -> None:
        """Move an object between the per-place and per-room indexes, and mark those places and rooms dirty."""
        if old_row:
            for place_id in old_row.seen_from:
                self._labels_by_place.get(place_id, {}).pop(object_id, None)
                dirty_places[place_id] = None
            if old_row.room_id in self._categories_by_room:
                self._categories_by_room[old_row.room_id].pop(object_id, None)
                dirty_rooms[old_row.room_id] = None
        if new_row:
            for place_id in new_row.seen_from if new_row.status == "present" else ():
                self._labels_by_place.setdefault(place_id, {})[object_id] = new_row.label
                dirty_places[place_id] = None
            category, room_id = new_row.room, new_row.room_id
            if category and room_id and (room_id == f"r-{category}" or is_area_id(room_id)):
                self._categories_by_room.setdefault(room_id, {})[object_id] = category
                dirty_rooms[room_id] = None


def _build_session_row(session: SessionState) -> SessionRow:
    return SessionRow(
        name=session.name,
        started=to_milliseconds(session.start_time),
        ended=to_milliseconds(session.end_time),
        yaw_deg=round(session.scene_from_session.yaw_deg, 6),
        translation=round_point(session.scene_from_session.translation),
        alignment=session.alignment_source,
        settled=session.is_converged,
        mends=tuple(value for correction in session.corrections for value in correction.encoded_values) or None,
    )


def _get_membership_fields(row: ObjectRow) -> tuple[object, ...]:
    return row.label, row.status, row.seen_from, row.room_id, row.room


def _pop_all_keys(dirty_keys: dict[Key, None]) -> list[Key]:
    keys = list(dirty_keys)
    dirty_keys.clear()
    return keys
