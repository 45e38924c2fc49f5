"""Reads a scene's obstructions and keep-out zones, and caches the `ObstacleMap` that they make."""

import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import shapely
from shapely.geometry.base import BaseGeometry

from scenemem.memory.geometry.arrays import make_yaw_rotation
from scenemem.memory.geometry.points import Point
from scenemem.memory.rows.obstructions import ObstacleBox, is_passable
from scenemem.memory.store import Store
from scenemem.query.routes.footprint import Footprint
from scenemem.query.routes.obstacle_map import TOLERANCE_M, InflatedObstacle, ObstacleMap
from scenemem.query.routes.place_graph import PlaceGraph
from scenemem.query.routes.place_graph_cache import MAX_CACHED_GRAPHS, PlaceGraphCache
from scenemem.query.routes.route import Obstacle
from scenemem.query.zones import Zone, list_zones


class _CachedMap(NamedTuple):
    version: str
    inputs: tuple[list[dict[str, Any]], list[Zone]]  # the obstructions and the keep-out zones
    obstacle_map: ObstacleMap


class ObstacleMapCache:
    def __init__(self, store: Store) -> None:
        self._store, self._graph_cache = store, PlaceGraphCache(store)
        self._entries: dict[tuple[str, int | None, Footprint], _CachedMap] = {}
        self._lock = threading.Lock()

    def get_map(self, scene: str, time_ms: int | None, footprint: Footprint) -> ObstacleMap:
        """Return the obstacles at `time_ms` (Unix ms, or None for the present). The current zones apply at any time."""
        with self._lock:
            key, version = (scene, time_ms, footprint), self._store.get_version(scene)
            entry = self._entries.pop(key, None)
            if not entry or entry.version != version:
                entry = self._load_entry(scene, time_ms, footprint, version, entry)
            self._entries[key] = entry
            if len(self._entries) > MAX_CACHED_GRAPHS:
                del self._entries[next(iter(self._entries))]
            return entry.obstacle_map

    def _load_entry(
        self, scene: str, time_ms: int | None, footprint: Footprint, version: str, stale: _CachedMap | None
    ) -> _CachedMap:
        graph = self._graph_cache.get_graph(scene, time_ms)
        rows = self._store.read(
            "query/route_obstructions", scene=scene, at=time_ms, radius=footprint.radius_m, height=footprint.height_m
        )
        zones = [zone for zone in list_zones(self._store, scene) if zone.keep_out]
        if stale and stale.obstacle_map.graph is graph and stale.inputs == (rows, zones):
            return stale._replace(version=version)
        obstacles = [
            *(_convert_obstruction(graph, row, footprint) for row in rows),
            *(_convert_zone(graph, zone, footprint) for zone in zones),
        ]
        if time_ms is not None:
            past_rows = self._store.read("query/route_past_objects", scene=scene, at=time_ms)
            obstacles += _convert_past_objects(graph, past_rows, footprint)
        return _CachedMap(version, (rows, zones), ObstacleMap(graph, obstacles))


def _convert_obstruction(graph: PlaceGraph, row: dict[str, Any], footprint: Footprint) -> InflatedObstacle:
    shape = _make_box_shape(row["position"], row["size"], row["yaw_deg"])
    obstructed = set(zip(row["segments"][::2], row["segments"][1::2], strict=True))
    segments = [
        key
        for key, (start, end) in graph.find_segments_near(shape, footprint.radius_m).items()
        if (min(start, end), max(start, end)) in obstructed
    ]
    obstacle = Obstacle("object" if row["object"] else "occupied", row["object"], row["label"], row["position"])
    return InflatedObstacle(obstacle, shape, segments, footprint.radius_m)


def _convert_zone(graph: PlaceGraph, zone: Zone, footprint: Footprint) -> InflatedObstacle:
    shape, min_z = zone.to_shape(), -math.inf if zone.min_z is None else zone.min_z
    segments = [
        key
        for key, (start, end) in graph.find_segments_near(shape, footprint.radius_m).items()
        if zone.contains_height(max(min(start[2], end[2]), min_z)) and max(start[2], end[2]) >= min_z
    ]
    return InflatedObstacle(Obstacle("zone", None, zone.name, None), shape, segments, footprint.radius_m)


def _convert_past_objects(
    graph: PlaceGraph, rows: list[dict[str, Any]], footprint: Footprint
) -> Iterator[InflatedObstacle]:
    """Yield the objects that have since moved or gone.

    The graph does not record which edges the robot traversed beside them, so they block only those that cross them.
    """
    for row in rows:
        if not is_passable(row["concept"]):
            box = ObstacleBox(row["id"], row["label"], row["position"], tuple(row["size"]), row["yaw_deg"], 0, 0)
            shape = _make_box_shape(box.position, box.size, box.yaw_deg)
            segments = [
                key
                for key, segment in graph.find_segments_near(shape, TOLERANCE_M).items()
                if (contact := box.measure_segment(segment)) and contact[1] < footprint.height_m
            ]
            obstacle = Obstacle("object", box.object_id, box.label, box.position)
            yield InflatedObstacle(obstacle, shape, segments, footprint.radius_m)


def _make_box_shape(centre: Point, size: Point, yaw_deg: float) -> BaseGeometry:
    """Return a box's footprint, which is a line or a point if the box has no area."""
    corners = [(x * size[0], y * size[1]) for x in (-0.5, 0.5) for y in (-0.5, 0.5)]
    return shapely.MultiPoint(corners @ make_yaw_rotation(math.radians(yaw_deg))[:2, :2].T + centre[:2]).convex_hull
