"""Sets each room's `last_visited` to the latest of its places'."""

from scenemem.memory.rows.diff import TrackedTables


class RoomVisitBuilder:
    def __init__(self, tracked_tables: TrackedTables) -> None:
        self._tracked_tables = tracked_tables
        self._room_by_place: dict[str, str] = {}
        self._visit_times: dict[str, dict[str, int]] = {}  # Unix ms, by room id and then place id

    def update_rows(self) -> None:
        """Update the rooms whose own rows or whose places have changed. Call this after both are up to date."""
        tracked = self._tracked_tables
        dirty_rooms = dict.fromkeys(tracked.get_changed_keys("rooms"))
        for place_id in tracked.get_changed_keys("places"):
            if old_room_id := self._room_by_place.pop(place_id, None):
                del self._visit_times[old_room_id][place_id]
                dirty_rooms[old_room_id] = None
            place = tracked.tables.places.get(place_id)
            if place and place.room_id and place.last_visited is not None:
                self._room_by_place[place_id] = place.room_id
                self._visit_times.setdefault(place.room_id, {})[place_id] = place.last_visited
                dirty_rooms[place.room_id] = None
        for room_id in dirty_rooms:
            if room := tracked.tables.rooms.get(room_id):
                last_visited = max(self._visit_times.get(room_id, {}).values(), default=None)
                tracked.set_row("rooms", room_id, room._replace(last_visited=last_visited))
