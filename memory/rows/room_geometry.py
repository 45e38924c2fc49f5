"""Sets each room's polygon and area, and maintains the doors between rooms."""

from typing import NamedTuple

from scenemem.memory.fold.area import Area
from scenemem.memory.fold.places.floor_plan import FloorPlan
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.polygons import list_vertices, load_polygon
from scenemem.memory.rows.diff import TrackedTables
from scenemem.memory.rows.doors import DoorBuilder
from scenemem.memory.rows.place_adjacency import PlaceAdjacency
from scenemem.memory.rows.room_hulls import RoomHullBuilder


class _Outline(NamedTuple):
    room_z: float | None  # the height of the room's position that it was built for
    polygon: tuple[Point, ...] | None = None
    area: float | None = None
    segmented: bool | None = None


class RoomGeometryBuilder:
    def __init__(self, tracked_tables: TrackedTables, floor_plan: FloorPlan) -> None:
        self._tracked_tables, self._floor_plan = tracked_tables, floor_plan
        self._adjacency = PlaceAdjacency(tracked_tables)
        self._hull_builder = RoomHullBuilder(tracked_tables, self._adjacency)
        self._door_builder = DoorBuilder(tracked_tables, self._adjacency, floor_plan)
        self._areas: dict[str, Area] = {}  # by id: those that have had a polygon
        self._segmented_polygons: dict[str, bytes] = {}  # WKB, by the id of a room that has a row
        self._outlines: dict[str, _Outline] = {}  # a cache: other builders replace a room's row more often

    def update_rows(self) -> None:
        """Call this once the rooms, places, ways and objects are up to date."""
        tracked, floor_plan = self._tracked_tables, self._floor_plan
        dirty_places = self._adjacency.update_index()
        dirty_rooms = self._hull_builder.update_hulls(dirty_places).union(area.id for area in floor_plan.dirty_areas)
        self._areas.update((area.id, area) for area in floor_plan.dirty_areas if area in floor_plan.outlines)
        floor_plan.dirty_areas.clear()
        changed_polygons: list[bytes] = []
        for room_id in sorted(dirty_rooms.union(tracked.get_changed_keys("rooms"))):
            old_wkb, room = self._segmented_polygons.get(room_id), tracked.tables.rooms.get(room_id)
            room_z, outline = room.position[2] if room and room.position else None, self._outlines.get(room_id)
            if room is None or outline is None or room_id in dirty_rooms or outline.room_z != room_z:
                self._segmented_polygons.pop(room_id, None)
                self._outlines.pop(room_id, None)
            if room:
                outline = self._outlines[room_id] = self._outlines.get(room_id) or self._build_outline(room_id, room_z)
                row = room._replace(polygon=outline.polygon, area=outline.area, segmented=outline.segmented)
                tracked.set_row("rooms", room_id, row)
            if old_wkb != (new_wkb := self._segmented_polygons.get(room_id)):
                changed_polygons += filter(None, (old_wkb, new_wkb))
        if dirty_places or changed_polygons:
            self._door_builder.update_rows(dirty_places, changed_polygons)

    def _build_outline(self, room_id: str, room_z: float | None) -> _Outline:
        area = self._areas.get(room_id)
        if segmented := self._floor_plan.outlines.get(area) if area else None:
            self._segmented_polygons[room_id] = segmented.wkb
            polygon, floor_z = load_polygon(segmented.wkb), segmented.floor_z
        elif room_z is not None and not (polygon := self._hull_builder.build_polygon(room_id)).is_empty:
            floor_z = room_z
        else:
            return _Outline(room_z)
        return _Outline(room_z, tuple(list_vertices(polygon, floor_z)), round(polygon.area, 1), segmented is not None)
