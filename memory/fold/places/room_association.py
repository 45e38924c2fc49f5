"""Associates areas across sessions, and assigns nodes and tracks to them.

A new area is merged into an existing one when their polygons overlap, or when they share nodes and objects.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import shapely

from scenemem.memory.events import RoomPolygon
from scenemem.memory.fold.area import UNKNOWN_CATEGORY, Area
from scenemem.memory.fold.places.floor_plan import FloorPlan, FloorPlanConfig
from scenemem.memory.fold.places.waypoint_graph import WaypointGraph, WaypointNode
from scenemem.memory.fold.sessions.session_state import SessionState
from scenemem.memory.fold.tracking.object_registry import ObjectRegistry
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.fold.undo_log import Entity, UndoLog
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.polygons import cover_polygon, get_largest_polygon, make_polygon


@dataclass(frozen=True, slots=True)
class RoomAssociationConfig:
    min_overlap_count: int = 2  # nodes and objects that a new area shares with an existing one
    min_overlap_fraction: float = 0.3  # of all the new area's nodes and objects
    min_same_session_overlap_count: int = 5  # one session's areas are distinct, unless its source lost track of them
    floor_plan: FloorPlanConfig = FloorPlanConfig()


class _AreaMembers(Entity):
    __slots__ = ("nodes", "overlap_counts", "savepoint_offset", "tracks")

    def __init__(self, savepoint_offset: int) -> None:
        self.savepoint_offset = savepoint_offset
        self.nodes: list[WaypointNode] = []
        self.tracks: list[Track] = []  # that were assigned to the area, and may since have left it
        self.overlap_counts: dict[Area, int] = {}  # by other area: how many of its members were observed in this one


class RoomAssociator:
    def __init__(
        self,
        undo_log: UndoLog,
        graph: WaypointGraph,
        objects: ObjectRegistry,
        config: RoomAssociationConfig = RoomAssociationConfig(),
    ) -> None:
        self._undo_log, self._graph, self._objects, self._config = undo_log, graph, objects, config
        self._members: dict[Area, _AreaMembers] = {}
        self.floor_plan = FloorPlan(undo_log, config.floor_plan)

    def apply_polygons(self, session: SessionState, reported: Sequence[RoomPolygon]) -> None:
        """Update the floor plan with polygons in the scene frame, and assign what they hold to their areas."""
        if session.alignment_source == "adrift":
            return
        smaller_rooms: list[tuple[shapely.Polygon, float]] = []
        shapes = [(make_polygon(room.vertices), room) for room in reported]
        for polygon, room in sorted(shapes, key=lambda shape: shape[0].area):
            floor_z = fmean(z for _, _, z in room.vertices)
            for other, other_z in smaller_rooms:  # a corridor may surround them
                if abs(other_z - floor_z) < self._config.floor_plan.max_floor_difference_m:
                    polygon = get_largest_polygon(polygon - other)
            smaller_rooms.append((polygon, floor_z))
            if not polygon.is_empty:
                self._apply_polygon(session, room, polygon, floor_z)

    def locate_nodes(self, session: SessionState, nodes: Iterable[WaypointNode | None]) -> None:
        """Assign each node to the area whose polygon holds it, if there is one."""
        for node in nodes if self.floor_plan.outlines and session.alignment_source != "adrift" else ():
            if node and (area := self.floor_plan.find_area(node.position)) and area is not node.area:
                self._graph.edit_node(node).area = area
                self._edit_members(area).nodes.append(node)

    def locate_tracks(self, tracks: Iterable[Track]) -> None:
        """Assign each confirmed track to the area whose polygon holds it, if there is one."""
        for track in tracks if self.floor_plan.outlines else ():
            if track in self._objects.object_by_track and (area := self.floor_plan.find_area(track.position)):
                self._set_track_area(track, area)

    def observe_area(self, session: SessionState, area_number: int, category: str | None) -> Area:
        """Return the session's area `area_number`, creating it if necessary, and add a vote for `category`."""
        undo_log, area = self._undo_log, session.areas.get(area_number)
        if area is None:
            area = session.areas[area_number] = Area(undo_log.savepoint_offset, session.name, area_number)
            area.id = next((alias.id for alias in session.id_aliases.get(area.id, ())), area.id)
            undo_log.set_item(self._members, area, _AreaMembers(undo_log.savepoint_offset))
        if category and category != UNKNOWN_CATEGORY:
            undo_log.save_entity(area)
            previous_category = area.category
            area.category_votes[category] = area.category_votes.get(category, 0) + 1
            if area.category != previous_category:
                self._reassign_members(area, area)  # marks their rows dirty
        return area

    def add_node(self, session: SessionState, area: Area, node: WaypointNode, *, is_room_entry: bool) -> None:
        """Assign `node` to `area` or, if it has an area already, count the overlap. Doors belong to both rooms."""
        if node.area is None:
            self._graph.edit_node(node).area = area
            self._edit_members(area).nodes.append(node)
        elif not is_room_entry and node.kind != "room_entry":
            self.add_overlap(session, area, node.area)

    def add_track(self, area: Area, track: Track) -> None:
        """Assign `track` to the area that its source reported, unless a polygon holds it."""
        self._set_track_area(track, self.floor_plan.find_area(track.position) or area)

    def _set_track_area(self, track: Track, area: Area) -> None:
        if track.area is not area:
            self._objects.edit_track(track).area = area
            self._edit_members(area).tracks.append(track)

    def add_overlap(self, session: SessionState, area: Area, existing: Area) -> None:
        """Record that a member of `existing` was observed in `area`, and merge the areas if the overlap is enough."""
        outlines = self.floor_plan.outlines
        if area is existing or area.session != session.name or (area in outlines and existing in outlines):
            return
        config, members = self._config, self._edit_members(area)
        overlap_count = members.overlap_counts[existing] = members.overlap_counts.get(existing, 0) + 1
        min_count = (
            config.min_same_session_overlap_count if existing.session == session.name else config.min_overlap_count
        )
        total_count = len(members.nodes) + len(members.tracks) + overlap_count
        if overlap_count >= max(min_count, config.min_overlap_fraction * total_count):
            self._merge_areas(session, area, existing)

    def _apply_polygon(
        self, session: SessionState, room: RoomPolygon, polygon: shapely.Polygon, floor_z: float
    ) -> None:
        area, floor_plan = self.observe_area(session, room.area, None), self.floor_plan
        if area.session == session.name and (
            existing := floor_plan.find_same_room(session.name, polygon, floor_z)
            or self._find_area_without_polygon(session, polygon, floor_z)
        ):
            self._merge_areas(session, area, existing)
        area = self.observe_area(session, room.area, room.room)
        changed = floor_plan.extend_outline(area, session.name, polygon, floor_z)
        for centre, radius_m in cover_polygon(changed):
            self.locate_nodes(session, self._find_nodes(centre, radius_m, floor_z))
            objects = sorted(self._objects.spatial_index.query_radius(centre, radius_m), key=lambda obj: obj.id)
            self.locate_tracks(track for obj in objects for track in obj.tracks)

    def _find_area_without_polygon(
        self, session: SessionState, polygon: shapely.Polygon, floor_z: float
    ) -> Area | None:
        """Return another session's area that has no polygon, and most of whose nodes are in `polygon`."""
        nodes = {node: None for square in cover_polygon(polygon) for node in self._find_nodes(*square, floor_z)}
        node_counts = Counter(
            node.area
            for node in nodes
            if node.area and node.area.session != session.name and node.area not in self.floor_plan.outlines
            if abs(node.position[2] - floor_z) < self._config.floor_plan.max_floor_difference_m
            and shapely.intersects_xy(polygon, *node.position[:2])
        )
        return next(
            (area for area, count in node_counts.most_common() if 2 * count > len(self._members[area].nodes)), None
        )

    def _find_nodes(self, centre: Point, half_side_m: float, floor_z: float) -> list[WaypointNode]:
        """Return a superset of the nodes near height `floor_z` in a square."""
        radius_m = math.hypot(half_side_m, half_side_m, self._config.floor_plan.max_floor_difference_m)
        return [node for _, _, node in self._graph.find_nearby_nodes((*centre[:2], floor_z), radius_m)]

    def _merge_areas(self, session: SessionState, area: Area, existing: Area) -> None:
        if area is existing:
            return
        session.areas = {number: existing if other is area else other for number, other in session.areas.items()}
        existing_members = self._edit_members(existing)
        nodes, tracks = self._reassign_members(area, existing)
        existing_members.nodes += nodes
        existing_members.tracks += tracks
        self.floor_plan.move_outline(area, existing, session.name)

    def _edit_members(self, area: Area) -> _AreaMembers:
        members = self._members[area]
        self._undo_log.save_entity(members)
        return members

    def _reassign_members(self, source: Area, target: Area) -> tuple[list[WaypointNode], list[Track]]:
        """Set the area of the nodes and tracks of `source` to `target`, and return them."""
        members = self._members[source]
        tracks = [track for track in members.tracks if track.area is source]
        nodes = [node for node in members.nodes if node.area is source]
        for node in nodes:
            self._graph.edit_node(node).area = target
        for track in tracks:
            self._objects.edit_track(track).area = target
        return nodes, tracks
