"""A lazily loaded view of a scene graph, which every exporter reads."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from scenemem.cypher.results import Rows
from scenemem.memory.store import Store
from scenemem.query.time_parser import TimeSpec, resolve_time
from scenemem.query.zones import Zone, list_zones

if TYPE_CHECKING:
    from scenemem.memory.keyframes import StoredKeyframe


class Snapshot:
    """A scene's objects, places and rooms, now or at the time `at`. Each layer is read on first access."""

    def __init__(self, store: Store, scene: str | None = None, at: TimeSpec | None = None) -> None:
        self.store = store
        self.scene = store.resolve_scene(scene)
        self.at = resolve_time(store, self.scene, at)

    @cached_property
    def objects(self) -> Rows:
        objects = self._run_query("export_objects")
        # A past state stores only its place, so the room id is looked up through that place.
        without_room = [row for row in objects if row["place"] and not row["room_id"]]
        places = self._run_query("export_places", ids=list({row["place"] for row in without_room}))
        room_id_by_place = {place["id"]: place["room_id"] for place in places}
        for row in without_room:
            row["room_id"] = room_id_by_place.get(row["place"])
        return objects

    @cached_property
    def places(self) -> Rows:
        return self.read_places(sorted(self.read_place_ids()["ids"]))

    @cached_property
    def rooms(self) -> Rows:
        rooms = self._run_query("export_rooms")
        if self.at is None:
            return rooms
        referenced_ids = {row["room_id"] for row in self.objects + self.places}
        return [room for room in rooms if room["id"] in referenced_ids]

    @cached_property
    def relations(self) -> Rows:
        """The ON and NEXT_TO relations between objects. At a past time, only those that still hold."""
        return self._run_query("export_relations")

    @cached_property
    def floor_elevations(self) -> dict[int, float]:
        return {row["level"]: row["elevation"] for row in self.store.read("readback/floors", scene=self.scene)}

    @cached_property
    def zones(self) -> list[Zone]:
        return list_zones(self.store, self.scene)

    @cached_property
    def keyframes(self) -> "list[StoredKeyframe]":
        """In the scene frame, oldest first."""
        from scenemem.query.scene_keyframes import read_scene_keyframes  # NumPy and Pillow are slow to import

        return read_scene_keyframes(self.store, self.scene, until=math.inf if self.at is None else self.at / 1000)

    def iterate_edges(self) -> Iterator[tuple[str, str, float]]:
        """Yield each open edge between two places once, as (id, id, length in metres)."""
        place_ids = {place["id"] for place in self.places}
        for place in self.places:
            yield from (
                (place["id"], neighbour_id, length_m)
                for neighbour_id, length_m in place["edges"]
                if place["id"] < neighbour_id and neighbour_id in place_ids
            )

    def read_place_ids(self, limit: int | None = None) -> dict[str, Any]:
        """Return up to `limit` place `ids`, of which the first `rooms` are room centres, and the `total` count."""
        return self._run_query("export_place_ids", limit=limit)[0]

    def read_places(self, ids: list[str]) -> Rows:
        """Return these places, each with its open `edges` as sorted [neighbour id, length in metres] pairs."""
        places = self._run_query("export_places", ids=ids)
        for place in places:
            place["edges"].sort()
            if self.at is not None:
                place["objects"] = sorted(self._labels_by_place[place["id"]])
        return places

    @cached_property
    def _labels_by_place(self) -> dict[str, set[str]]:
        labels = defaultdict(set)
        for row in self.objects:
            if row["status"] == "present":
                labels[row["place"]].add(row["label"])
        return labels

    def _run_query(self, name: str, **params: Any) -> Rows:
        return self.store.read(f"query/{name}", scene=self.scene, at=self.at, **params)


def format_rfc3339(unix_ms: int | None) -> str | None:
    return None if unix_ms is None else datetime.fromtimestamp(unix_ms / 1000, UTC).isoformat(timespec="milliseconds")
