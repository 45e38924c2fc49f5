"""Builds the edge between two places from the waypoint edges that cross between them."""

import math
from collections.abc import Mapping
from itertools import pairwise

from scenemem.memory.fold.places.waypoint_graph import WaypointEdge, WaypointNode
from scenemem.memory.geometry.segments import Segment
from scenemem.memory.rows import PlaceEdgeRow
from scenemem.memory.rows.diff import round_point, to_milliseconds

CrossingEdge = tuple[WaypointNode, WaypointNode, WaypointEdge]  # node in the start place, node in the end place, edge


def make_place_id(leader: WaypointNode) -> str:
    return f"p-{leader.id}"


def build_place_edge_row(
    nodes: Mapping[int, WaypointNode], start: WaypointNode, end: WaypointNode, crossing_edges: list[CrossingEdge]
) -> PlaceEdgeRow:
    """Return the row for the shortest path between the representative nodes `start` and `end`, preferring open ones."""
    candidates = []
    for source, target, edge in crossing_edges:
        path = [*_find_path_in_place(nodes, start, source), *_find_path_in_place(nodes, target, end)]
        length_m = sum(math.dist(a.position, b.position) for a, b in pairwise(path))
        is_blocked = bool(edge.transitions) and not edge.is_open_at(math.inf)
        candidates.append((is_blocked, length_m, source.index, target.index, path))
    _, length_m, _, _, path = min(candidates)
    edges = [edge for *_, edge in crossing_edges]
    return PlaceEdgeRow(
        start=make_place_id(nodes[start.leader_index]),
        end=make_place_id(nodes[end.leader_index]),
        length=round(length_m, 4),
        via=tuple(round_point(node.position) for node in path[1:-1]),
        since=to_milliseconds(min(edge.first_open_time for edge in edges)),
        closures=_compute_closure_times(edges),
    )


def list_edge_segments(
    row: PlaceEdgeRow, start: WaypointNode, end: WaypointNode, crossing_edges: list[CrossingEdge]
) -> dict[Segment, int]:
    """Return the segments of a place edge, each with the Unix ms at which the edge was last reported traversable."""
    open_ms = to_milliseconds(max(edge.last_open_time for *_, edge in crossing_edges))
    points = (round_point(start.position), *row.via, round_point(end.position))
    return {(min(pair), max(pair)): open_ms for pair in pairwise(points)}


def list_member_segments(members: list[WaypointNode]) -> dict[Segment, int]:
    """Return the segments from a place's leader, `members[0]`, to its other members, as `list_edge_segments` does."""
    leader, segments = members[0], {}
    for member in members[1:]:
        pair = round_point(leader.position), round_point(member.position)
        segments[min(pair), max(pair)] = to_milliseconds(leader.edges[member.index].last_open_time)
    return segments


def _find_path_in_place(
    nodes: Mapping[int, WaypointNode], start: WaypointNode, end: WaypointNode
) -> list[WaypointNode]:
    """Return the path between two members of one place, which passes through its leader."""
    if start is end:
        return [start]
    return [start, end] if start.leader_index in (start.index, end.index) else [start, nodes[start.leader_index], end]


def _compute_closure_times(edges: list[WaypointEdge]) -> tuple[int, ...]:
    """Return alternating blocked and reopened times in ms. The place edge is blocked while all known `edges` are."""
    if not any(edge.transitions for edge in edges):
        return ()
    times = {*(time for edge in edges for time, _ in edge.transitions), *(edge.first_open_time for edge in edges)}
    closure_times: list[int] = []
    for time in sorted(times):
        open_states = [edge.is_open_at(time) for edge in edges if edge.first_open_time <= time]
        is_blocked = bool(len(closure_times) % 2)
        if open_states and any(open_states) == is_blocked:
            closure_times.append(to_milliseconds(time))
    return tuple(closure_times)
