"""Detects, from depth grids alone, space that has become occupied across a known edge.

Each edge has at most one region, whose evidence is summed as clamped log-odds, as in OctoMap. A surface counts only if
it extends to both sides of the edge, so a wall that a pose error moves onto the edge does not.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from scenemem.memory.events import Frame
from scenemem.memory.fields import UNALIGNED_STATES
from scenemem.memory.fold.places.waypoint_graph import WaypointGraph, WaypointNode
from scenemem.memory.fold.sessions.session_state import SessionState
from scenemem.memory.fold.undo_log import UndoLog
from scenemem.memory.geometry.boxes import BoxExtent
from scenemem.memory.geometry.frustum import ViewFrustum
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.ray_box import is_box_occupied

if TYPE_CHECKING:
    from scenemem.memory.geometry.arrays import Floats

EdgeKey = tuple[int, int]  # node indices, ascending


@dataclass(frozen=True, slots=True)
class OccupiedSpaceConfig:
    sample_period_s: float = 0.5  # frames closer in time are not independent evidence
    min_edge_age_s: float = 30.0  # an edge that was reported traversable more recently is not tested
    max_range_m: float = 3.0
    max_slope: float = 0.1  # on a steeper edge, the treads of a staircase would count as obstacles
    min_height_m: float = 0.25  # of a surface above the edge
    max_height_m: float = 1.0
    centre_half_width_m: float = 0.1
    side_offsets_m: tuple[float, float] = (0.2, 0.45)  # the lateral band that must be occupied on each side
    region_depth_m: float = 0.3  # along the edge
    log_odds_step: float = 0.85  # added for an occupied sample, and subtracted for a free one
    occupied_log_odds: float = 2.5
    max_log_odds: float = 3.5


class OccupiedRegion(NamedTuple):
    position: Point  # of the surface, on the edge's centre line
    box: BoxExtent
    since: float  # Unix seconds
    log_odds: float
    is_occupied: bool


class OccupiedSpace:
    def __init__(
        self, undo_log: UndoLog, graph: WaypointGraph, config: OccupiedSpaceConfig = OccupiedSpaceConfig()
    ) -> None:
        self._undo_log, self._graph, self._config = undo_log, graph, config
        self.regions: dict[EdgeKey, OccupiedRegion] = {}
        self.dirty_keys: dict[EdgeKey, None] = {}
        self._sample_times: dict[str, float] = {}  # of each session's last sampled frame

    def apply_frame(self, frame: Frame, session: SessionState) -> None:
        """Update the regions of the edges in view. `frame` is in the scene frame."""
        config, view = self._config, frame.view
        if not (view and view.depth) or session.alignment_source in UNALIGNED_STATES:
            return
        if abs(frame.time - self._sample_times.get(session.name, -math.inf)) < config.sample_period_s:
            return
        self._undo_log.set_item(self._sample_times, session.name, frame.time)
        frustum = ViewFrustum(frame, view)
        if not (edges := self._find_edges_to_test(frame, session)):
            return
        from scenemem.memory.geometry.posed_depth import PosedDepth  # NumPy is slow to import

        points = PosedDepth.from_frustum(frustum).back_project()
        points = points[((points - frame.position) ** 2).sum(axis=1) < min(config.max_range_m, view.range) ** 2]
        for start, end in edges:
            key = (start.index, end.index)
            old = self.regions.get(key)
            if old and old.since <= start.edges[end.index].last_open_time:  # the edge was traversable since
                old = None
            if surface := self._find_surface(points, start.position, end.position):
                self._add_evidence(key, old or OccupiedRegion(*surface, frame.time, 0.0, False), +1, surface)
            elif old and is_box_occupied(frustum, old.position, old.box) is False:
                self._add_evidence(key, old, -1, (old.position, old.box))

    def _find_edges_to_test(self, frame: Frame, session: SessionState) -> list[tuple[WaypointNode, WaypointNode]]:
        config, graph = self._config, self._graph
        nodes = [node for *_, node in graph.find_nearby_nodes(frame.position, config.max_range_m + config.max_height_m)]
        if session.last_node_index is not None:  # both ends of a long edge may be out of range
            nodes.append(graph.nodes[session.last_node_index])
        keys = {
            (min(node.index, index), max(node.index, index))
            for node in nodes
            for index, edge in node.edges.items()
            if edge.last_open_time < frame.time - config.min_edge_age_s
        }
        return [(graph.nodes[start], graph.nodes[end]) for start, end in sorted(keys)]

    def _find_surface(self, points: "Floats", start: Point, end: Point) -> tuple[Point, BoxExtent] | None:
        """Return the centre and box of the surface among the (N, 3) world `points` that spans the edge, if any."""
        config = self._config
        length_m, rise_m = math.dist(start[:2], end[:2]), end[2] - start[2]
        if abs(rise_m) >= config.max_slope * length_m:
            return None
        cos, sin = (end[0] - start[0]) / length_m, (end[1] - start[1]) / length_m
        x, y, z = (points - start).T
        along, across = x * cos + y * sin, y * cos - x * sin
        heights = z - along * rise_m / length_m
        is_in_band = (heights > config.min_height_m) & (heights < config.max_height_m)
        is_central = is_in_band & (abs(across) < config.centre_half_width_m) & (along >= 0) & (along <= length_m)
        if not is_central.any():
            return None
        median = is_central.nonzero()[0][along[is_central].argsort(kind="stable")[is_central.sum() // 2]]
        distance_m = float(along[median])
        offsets = across[is_in_band & (abs(along - distance_m) < config.side_offsets_m[1])]
        inner_m, outer_m = config.side_offsets_m
        if not all(((side > inner_m) & (side < outer_m)).any() for side in (offsets, -offsets)):
            return None
        position = (start[0] + distance_m * cos, start[1] + distance_m * sin, start[2] + float(z[median]))
        size = (config.region_depth_m, 2 * inner_m, 2 * inner_m)
        return position, BoxExtent(size, math.atan2(sin, cos))

    def _add_evidence(self, key: EdgeKey, region: OccupiedRegion, sign: int, surface: tuple[Point, BoxExtent]) -> None:
        config, stored = self._config, self.regions.get(key)
        log_odds = min(region.log_odds + sign * config.log_odds_step, config.max_log_odds)
        if math.dist(surface[0], region.position) > config.region_depth_m:  # otherwise noise would rewrite its rows
            region = region._replace(position=surface[0], box=surface[1])
        region = region._replace(log_odds=log_odds, is_occupied=log_odds >= config.occupied_log_odds)
        if log_odds < config.log_odds_step / 2:
            self._undo_log.delete_item(self.regions, key)
        elif region != stored:
            self._undo_log.set_item(self.regions, key, region)
        self.dirty_keys[key] = None
