"""Selects objects by phrase, room and zone. Each is resolved on use, since the scene changes while it is followed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scenemem.memory.store import Store
from scenemem.query.alerts.journal import JournalEntry
from scenemem.query.changes import resolve_room_ids
from scenemem.query.disambiguation import is_entity_id
from scenemem.query.history import find_current_object_id, resolve_object_id
from scenemem.query.zones import Zone, get_zone

if TYPE_CHECKING:
    from scenemem.query.lookup import Lookup

NumberedEntries = list[tuple[int, JournalEntry]]  # with their offsets


@dataclass(frozen=True, slots=True)
class ObjectFilter:
    """Each `resolve_` method returns None if its field is None, and raises for an unknown id, room or zone."""

    store: Store
    get_lookup: "Callable[[], Lookup]"
    scene: str
    what: str | None = None
    room: str | None = None
    zone: str | None = None

    def validate(self) -> None:
        self.resolve_object_ids()
        self.resolve_room_ids()
        self.resolve_zone()

    def resolve_object_ids(self) -> set[str] | None:
        """A phrase selects the objects that satisfy all of it, which may be none."""
        if self.what is None:
            return None
        if is_entity_id(self.what):
            return {resolve_object_id(self.store, self.scene, self.what.strip())}
        return self.get_lookup().select_object_ids(self.what, self.scene)

    def resolve_room_ids(self) -> list[str] | None:
        return None if self.room is None else resolve_room_ids(self.store, self.scene, self.room)

    def resolve_zone(self) -> Zone | None:
        return None if self.zone is None else get_zone(self.store, self.scene, self.zone)

    def select_entries(self, entries: NumberedEntries) -> NumberedEntries:
        """Return the changes of the selected objects that are in, into or out of the room and the zone."""
        if entries and (zone := self.resolve_zone()):
            entries = [
                (offset, entry)
                for offset, entry in entries
                if any(point and zone.contains_point(point) for point in (entry.position, entry.from_position))
            ]
        if entries and (room_ids := self.resolve_room_ids()):
            locations = [location for _, entry in entries for location in _list_locations(entry)]
            rows = self.store.read("alerts/locations_in_rooms", scene=self.scene, rooms=room_ids, locations=locations)
            selected = {tuple(row["location"]) for row in rows}
            entries = [(offset, entry) for offset, entry in entries if selected.intersection(_list_locations(entry))]
        if entries and (object_ids := self.resolve_object_ids()) is not None:
            entries = [
                (offset, entry)
                for offset, entry in entries
                if entry.id in object_ids or find_current_object_id(self.store, self.scene, entry.id) in object_ids
            ]
        return entries


def _list_locations(entry: JournalEntry) -> list[tuple[str | None, str | None]]:
    return [(entry.room, entry.place), (entry.from_room, entry.from_place)]
