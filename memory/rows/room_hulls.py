"""Estimates the polygon of a room that no source segmented, from its visited places and its objects.

The polygon is the union of one convex hull per grid tile, so that it follows a corridor around a corner, and so that
a change recomputes only its own tile.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import shapely

from scenemem.memory.geometry.polygons import get_largest_polygon
from scenemem.memory.rows import ObjectRow
from scenemem.memory.rows.diff import TrackedTables
from scenemem.memory.rows.place_adjacency import PlaceAdjacency

_Tile = tuple[str, float, float]  # room id, column and row
_CORNERS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])


@dataclass(frozen=True, slots=True)
class RoomHullConfig:
    tile_size_m: float = 5.0
    margin_m: float = 0.35  # of floor around each place and object
    object_resolution_m: float = 0.25  # positions are rounded, so that a detection's noise changes no room


class RoomHullBuilder:
    def __init__(
        self, tracked_tables: TrackedTables, adjacency: PlaceAdjacency, config: RoomHullConfig = RoomHullConfig()
    ) -> None:
        self._tracked_tables, self._adjacency, self._config = tracked_tables, adjacency, config
        self._objects: dict[str, dict[str, tuple[str, float, float]]] = {}  # by place and object id: room id, x, y
        self._place_by_object: dict[str, str] = {}
        self._tile_by_place: dict[str, _Tile] = {}
        self._places_by_tile: dict[_Tile, set[str]] = {}
        self._hulls: dict[str, dict[_Tile, bytes]] = {}  # WKB, by room id

    def update_hulls(self, dirty_places: Iterable[str]) -> set[str]:
        """Apply the changes to `dirty_places` and to the objects. Return the rooms whose hulls have changed."""
        tracked, tile_size_m = self._tracked_tables, self._config.tile_size_m
        place_ids, dirty_tiles = set(dirty_places), set()
        for object_id in tracked.get_changed_keys("objects"):
            place_ids.update(self._update_object(object_id, tracked.tables.objects.get(object_id)))
        for place_id in place_ids:
            if tile := self._tile_by_place.pop(place_id, None):
                self._places_by_tile[tile].remove(place_id)
                dirty_tiles.add(tile)
            place = tracked.tables.places.get(place_id)
            if place and place.room_id and place.visited:
                tile = place.room_id, place.position[0] // tile_size_m, place.position[1] // tile_size_m
                self._tile_by_place[place_id] = tile
                self._places_by_tile.setdefault(tile, set()).add(place_id)
                dirty_tiles.add(tile)
        return {tile[0] for tile in dirty_tiles if self._update_tile(tile)}

    def build_polygon(self, room_id: str) -> shapely.Polygon:
        """Return the room's polygon, which is empty if it has no visited place."""
        hulls = self._hulls.get(room_id, {})
        polygons = [shapely.from_wkb(hulls[tile]) for tile in sorted(hulls)]
        return get_largest_polygon(polygons[0] if len(polygons) == 1 else shapely.union_all(polygons))

    def _update_object(self, object_id: str, row: ObjectRow | None) -> list[str]:
        """Return the places whose objects' rounded positions have changed."""
        old_place_id, entry, resolution_m = self._place_by_object.get(object_id), None, self._config.object_resolution_m
        if row and row.place and row.room_id:
            x, y, _ = row.position
            entry = row.room_id, round(x / resolution_m) * resolution_m, round(y / resolution_m) * resolution_m
            if old_place_id == row.place and self._objects[row.place][object_id] == entry:
                return []
        place_ids = []
        if old_place_id:
            del self._objects[old_place_id][object_id], self._place_by_object[object_id]
            place_ids.append(old_place_id)
        if entry and row and row.place:
            self._objects.setdefault(row.place, {})[object_id], self._place_by_object[object_id] = entry, row.place
            place_ids.append(row.place)
        return place_ids

    def _update_tile(self, tile: _Tile) -> bool:
        """Recompute the tile's hull, and return whether it changed."""
        places, room_id = self._tracked_tables.tables.places, tile[0]
        points: set[tuple[float, ...]] = set()
        for place_id in self._places_by_tile[tile]:
            for other_id in (place_id, *self._adjacency.get_ways(place_id)):
                if (other := places[other_id]) and other.room_id == room_id and other.visited:
                    points.update(spot[:2] for spot in (other.position, *(other.spots if other_id == place_id else ())))
            points.update(entry[1:] for entry in self._objects.get(place_id, {}).values() if entry[0] == room_id)
        hulls = self._hulls.setdefault(room_id, {})
        old_hull = hulls.pop(tile, None)
        if points:
            corners = np.array(sorted(points))[:, None] + self._config.margin_m * _CORNERS
            hulls[tile] = shapely.to_wkb(shapely.convex_hull(shapely.linestrings(corners.reshape(-1, 2))))
        return old_hull != hulls.get(tile)
