"""An LRU cache of place graphs. It reads only the places that changed, and rebuilds a graph only if they differ."""

import threading
from typing import NamedTuple

from scenemem.memory.change_feed import GraphChanges
from scenemem.memory.store import Store
from scenemem.query.routes.place_graph import PlaceGraph

MAX_CACHED_GRAPHS = 16


class _Place(NamedTuple):
    position: list[float]
    waypoints: list[list[float]]
    edges: dict[str, list[list[float]]]  # the via points of each outgoing edge, by the id of its end place


class _CachedGraph(NamedTuple):
    version: str
    graph: PlaceGraph
    places: dict[str, _Place]


class PlaceGraphCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries: dict[tuple[str, int | None], _CachedGraph] = {}
        self._lock = threading.Lock()

    def get_graph(self, scene: str, time_ms: int | None) -> PlaceGraph:
        """Return the place graph of `scene` at `time_ms` (Unix milliseconds), or the current one if it is None."""
        with self._lock:
            version = self._store.get_version(scene)
            entry = self._entries.pop((scene, time_ms), None)
            if entry and entry.version != version:
                entry = self._update_entry(scene, entry) if time_ms is None else None
            self._entries[scene, time_ms] = entry = entry or self._load_entry(scene, time_ms, version)
            if len(self._entries) > MAX_CACHED_GRAPHS:
                del self._entries[next(iter(self._entries))]
            return entry.graph

    def _update_entry(self, scene: str, entry: _CachedGraph) -> _CachedGraph | None:
        """Return `entry` at the current version, or None if the scene must be loaded again."""
        changes = self._store.read_changes("follow/place_graph", scene, entry.version)
        if changes.is_full:
            return None
        graph = _build_graph(entry.places) if _apply_changes(entry.places, changes) else entry.graph
        return _CachedGraph(changes.version, graph, entry.places)

    def _load_entry(self, scene: str, time_ms: int | None, version: str) -> _CachedGraph:
        (columns,) = self._store.read("query/route_place_graph", scene=scene, at=time_ms)
        places = {
            place: _Place(position, waypoints, {})
            for place, position, waypoints in zip(
                columns["ids"], columns["positions"], columns["waypoints"], strict=True
            )
        }
        for start, end, via_points in zip(columns["starts"], columns["ends"], columns["via_points"], strict=True):
            if start in places:
                places[start].edges[end] = via_points
        return _CachedGraph(version, _build_graph(places), places)


def _apply_changes(places: dict[str, _Place], changes: GraphChanges) -> bool:
    """Update `places` in place, and return whether any differs. Most events change none."""
    updates: dict[str, _Place | None] = dict.fromkeys(changes.removed["places"])
    for row in changes.columns["places"]:
        updates[row["id"]] = _Place(row["position"], row["waypoints"], dict(row["edges"]))
    has_changed = False
    for start, end in changes.removed["ways"]:
        if start in places and start not in updates:
            has_changed |= places[start].edges.pop(end, None) is not None
    for place_id, place in updates.items():
        has_changed |= places.pop(place_id, None) != place
        if place:
            places[place_id] = place
    return has_changed


def _build_graph(places: dict[str, _Place]) -> PlaceGraph:
    """Return the same graph whatever the order in which `places` were read."""
    ids = sorted(places)
    edges = [(start, end) for start in ids for end in sorted(places[start].edges)]
    return PlaceGraph(
        ids,
        [places[place].position for place in ids],
        [start for start, _ in edges],
        [end for _, end in edges],
        [places[start].edges[end] for start, end in edges],
        [places[place].waypoints for place in ids],
    )
