"""An index of the `ways` table by place."""

from scenemem.memory.rows.diff import TrackedTables

WayKey = tuple[str, str]


class PlaceAdjacency:
    def __init__(self, tracked_tables: TrackedTables) -> None:
        self._tracked_tables = tracked_tables
        self._ways: dict[str, dict[str, WayKey]] = {}  # by place id, then neighbour id
        self._signatures: dict[str, tuple[object, ...]] = {}

    def get_ways(self, place_id: str) -> dict[str, WayKey]:
        """Return the key of the way to each neighbour."""
        return self._ways.get(place_id, {})

    def update_index(self) -> set[str]:
        """Apply the tables' changes. Return the places whose ways, room or geometry changed, and their neighbours."""
        tracked, dirty_places = self._tracked_tables, set()
        for key in tracked.get_changed_keys("ways"):
            for place_id, neighbour_id in (key, key[::-1]):
                ways = self._ways.setdefault(place_id, {})
                if key in tracked.tables.ways:
                    ways[neighbour_id] = key
                elif ways.get(neighbour_id) == key:
                    del ways[neighbour_id]
            dirty_places.update(key)
        for place_id in tracked.get_changed_keys("places"):
            row, old_signature = tracked.tables.places.get(place_id), self._signatures.pop(place_id, None)
            if row:
                self._signatures[place_id] = row.room_id, row.visited, row.position, row.spots
            if old_signature != self._signatures.get(place_id):
                dirty_places.update([place_id], self.get_ways(place_id))
        return dirty_places
