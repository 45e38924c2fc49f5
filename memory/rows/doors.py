"""Joins the rooms between which a way leads, in the `doors` table.

A way between visited places passes through the rooms of its ends, and through those whose segmented polygons it
crosses. A doorway's place may have no room: it then joins the rooms of its neighbours.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

from scenemem.memory.fold.places.floor_plan import FloorPlan
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.polygons import cover_polygon, list_crossed_polygons, load_polygon
from scenemem.memory.geometry.spatial_hash import SpatialHash
from scenemem.memory.rows import DoorRow, PlaceEdgeRow, PlaceRow
from scenemem.memory.rows.diff import TrackedTables, round_point
from scenemem.memory.rows.place_adjacency import PlaceAdjacency


class _Link(NamedTuple):
    rooms: tuple[str, str]  # sorted
    position: Point
    is_open: bool


class DoorBuilder:
    def __init__(self, tracked_tables: TrackedTables, adjacency: PlaceAdjacency, floor_plan: FloorPlan) -> None:
        self._tracked_tables, self._adjacency, self._floor_plan = tracked_tables, adjacency, floor_plan
        self._links_by_place: dict[str, list[_Link]] = {}  # through the place, or on the ways that start at it
        self._links_by_rooms: dict[tuple[str, str], dict[str, list[_Link]]] = {}  # then by place id
        self._place_index: SpatialHash[str] = SpatialHash()  # each place covers its ways. It may hold deleted ones
        self._unindexed_ways: dict[tuple[str, str], tuple[Point, float]] = {}  # inserted once a polygon needs them

    def update_rows(self, dirty_places: Iterable[str], changed_polygons: Iterable[bytes]) -> None:
        """Update the doors at `dirty_places`, and in the old and new WKB of the rooms' segmented polygons."""
        place_ids = set(dirty_places)
        for place_id in list(place_ids):
            if (place := self._tracked_tables.tables.places.get(place_id)) and not place.room_id:
                place_ids.update(self._adjacency.get_ways(place_id))
        for wkb in changed_polygons:
            while self._unindexed_ways:
                (place_id, _), circle = self._unindexed_ways.popitem()
                self._place_index.insert(place_id, *circle)
            for square in cover_polygon(load_polygon(wkb)):
                place_ids.update(self._place_index.query_radius(*square))
        dirty_keys = set()
        for place_id in sorted(place_ids):
            for link in self._links_by_place.pop(place_id, ()):
                self._links_by_rooms[link.rooms].pop(place_id, None)
                dirty_keys.add(link.rooms)
            if (place := self._get_visited_place(place_id)) and (links := list(self._generate_links(place))):
                self._links_by_place[place_id] = links
                for link in links:
                    self._links_by_rooms.setdefault(link.rooms, {}).setdefault(place_id, []).append(link)
                    dirty_keys.add(link.rooms)
        for key in sorted(dirty_keys):
            self._tracked_tables.set_row("doors", key, self._build_row(key))

    def _build_row(self, key: tuple[str, str]) -> DoorRow | None:
        links = sorted(link for links in self._links_by_rooms[key].values() for link in links)
        if not links:
            return None
        position = round_point(links[len(links) // 2].position)
        return DoorRow(*key, position, len(links), sum(link.is_open for link in links))

    def _get_visited_place(self, place_id: str) -> PlaceRow | None:
        place = self._tracked_tables.tables.places.get(place_id)
        return place if place and place.visited else None

    def _list_ways(self, place: PlaceRow) -> list[tuple[PlaceRow, PlaceEdgeRow]]:
        """Return each visited neighbour, and the way to it."""
        ways = self._tracked_tables.tables.ways
        return [
            (neighbour, way)
            for neighbour_id, key in self._adjacency.get_ways(place.id).items()
            if (neighbour := self._get_visited_place(neighbour_id)) and (way := ways[key])
        ]

    def _find_neighbour_rooms(self, place: PlaceRow) -> dict[str, bool]:
        """Return the rooms of the place's neighbours, and whether a way to each is open."""
        rooms: dict[str, bool] = {}
        for neighbour, way in self._list_ways(place):
            if neighbour.room_id:
                rooms[neighbour.room_id] = rooms.get(neighbour.room_id, False) or _is_open(way)
        return rooms

    def _generate_links(self, place: PlaceRow) -> Iterator[_Link]:
        own_rooms = {place.room_id: True} if place.room_id else self._find_neighbour_rooms(place)
        for first, second in combinations(sorted(own_rooms), 2):
            yield _Link((first, second), place.position, own_rooms[first] and own_rooms[second])
        for end, way in self._list_ways(place):
            if way.start != place.id:
                continue
            path = [place.position, *way.via, end.position]
            self._unindexed_ways[way.start, way.end] = path[0], max(math.dist(path[0], point) for point in path)
            crossed = self._list_crossed_rooms(path)
            if place.room_id or end.room_id or crossed:
                rooms = [(place.room_id, place.position), *crossed, (end.room_id, end.position)]
            else:  # two places in one doorway, if each has a room on only its own side
                end_rooms = self._find_neighbour_rooms(end)
                is_one_doorway = len(own_rooms) == len(end_rooms) == 1
                rooms = [(room_id, end.position) for room_id in (*own_rooms, *end_rooms) if is_one_doorway]
            for (first_id, _), (second_id, entry) in pairwise(rooms):
                if first_id and second_id and first_id != second_id:
                    yield _Link((min(first_id, second_id), max(first_id, second_id)), entry, _is_open(way))

    def _list_crossed_rooms(self, path: list[Point]) -> list[tuple[str, Point]]:
        if not self._floor_plan.outlines:
            return []
        rooms, polygons = self._tracked_tables.tables.rooms, self._floor_plan.find_polygons_along(path)
        return list_crossed_polygons(path, {room_id: polygons[room_id] for room_id in polygons if room_id in rooms})


def _is_open(way: PlaceEdgeRow) -> bool:
    return len(way.closures) % 2 == 0
