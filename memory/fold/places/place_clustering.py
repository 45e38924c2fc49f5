"""Builds the SG-Memo from waypoints, following section III-E of ABot-Explorer.

It differs from the paper in two ways. The paper merges nodes by distance alone; here, nodes further apart than the
robot's width merge only with evidence that no wall separates them. And clustering groups nodes without removing them,
so that routes keep their geometry.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from math import dist

from scenemem.memory.events import Frame, Passage, Waypoint
from scenemem.memory.fold.places.room_association import RoomAssociator
from scenemem.memory.fold.places.waypoint_graph import KIND_PRIORITY, WaypointGraph, WaypointNode
from scenemem.memory.fold.sessions.session_state import SessionState
from scenemem.memory.fold.settings import SceneSettings
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.segments import compute_segment_distance, interpolate_point


@dataclass(frozen=True, slots=True)
class PlaceClusteringConfig:
    match_radius_m: float = 0.8  # the paper's epsilon
    unconditional_match_radius_m: float = 0.45  # no wall fits between closer nodes, given the robot's radius
    backtrack_radius_m: float = 0.2  # a candidate this close to the previous waypoint is that waypoint's node
    max_height_difference_m: float = 0.4  # a greater difference is another floor or another part of a staircase
    # Of two adjacent candidates within this bearing and distance of each other, the further one is suppressed.
    suppression_angle_rad: float = math.radians(30)
    suppression_radius_m: float = 2.0
    # The largest horizontal and vertical offset of a camera from the node that its frame is assigned to.
    max_camera_distance_m: float = 2.0
    max_camera_height_m: float = 2.4
    passage_snap_radius_m: float = 2.0  # from the endpoints of a `passage` event to their nodes
    max_recorded_visits: int = 4  # sessions per node
    # A waypoint matches a node that another session visited within a wider radius.
    revisit_radius_m: float = 1.0  # if edges lead there from the previous waypoint
    start_revisit_radius_m: float = 0.7  # if it is the session's first waypoint
    # A new edge between such nodes is redundant if a path exists within these limits.
    max_detour_ratio: float = 1.45
    max_detour_excess_m: float = 0.3
    max_detour_edges: int = 4


class PlaceBuilder:
    def __init__(
        self,
        graph: WaypointGraph,
        room_associator: RoomAssociator,
        settings: SceneSettings,
        config: PlaceClusteringConfig = PlaceClusteringConfig(),
    ) -> None:
        self._graph, self._room_associator, self._settings, self._config = graph, room_associator, settings, config

    def apply_waypoint(self, waypoint: Waypoint, session: SessionState) -> list[WaypointNode | None]:
        """Add a waypoint to the graph. Return its node, then the node of each candidate (None if it was pruned)."""
        graph, previous_index, previous_position = self._graph, session.last_node_index, session.last_waypoint_position
        current = self._visit_node(waypoint, session)
        nodes: list[WaypointNode | None] = [current, *[None] * len(waypoint.candidates)]
        adjacency: list[set[int]] = [set() for _ in nodes]
        for start, end in waypoint.edges:
            if start != end:
                adjacency[start].add(end)
                adjacency[end].add(start)

        # Nearest first, so that of two candidates in one direction the nearer one is kept.
        positions = [waypoint.position, *(candidate.position for candidate in waypoint.candidates)]
        for index in sorted(range(1, len(nodes)), key=lambda index: dist(positions[index], waypoint.position)):
            candidate = waypoint.candidates[index - 1]
            origin = current if 0 in adjacency[index] else None
            node = self._match_candidate(candidate.position, candidate.kind, origin, nodes)
            if (
                previous_index is not None
                and previous_position
                and dist(candidate.position, previous_position) < self._config.backtrack_radius_m
            ):
                node = graph.nodes[previous_index]
            if node is None:
                if self._is_candidate_redundant(waypoint, index, adjacency, nodes):
                    for neighbour_index in adjacency[index]:
                        adjacency[neighbour_index].discard(index)
                    continue
                node_id = f"{waypoint.session}-{waypoint.seq}-{index}"
                node = graph.add_node(node_id, candidate.position, candidate.kind, waypoint.time)
            elif not node.is_visited:
                graph.edit_node(node).observation_count += 1
                node.kind_votes[candidate.kind] = node.kind_votes.get(candidate.kind, 0) + 1
                graph.move_node(node, interpolate_point(node.position, candidate.position, 1 / node.observation_count))
            if candidate.room and not node.is_visited:
                graph.add_room_vote(node, candidate.room)
            nodes[index] = node

        for start, end in waypoint.edges:
            a, b = nodes[start], nodes[end]
            if a and b and a is not b:
                for path_start, path_end in pairwise(self._find_equivalent_path(a, b, session)):
                    graph.observe_edge(path_start, path_end, waypoint.time)
        # The robot has traversed an open edge from its previous waypoint, even if the event does not list it.
        edge = None if previous_index is None else current.edges.get(previous_index)
        if previous_index is not None and edge and edge.is_open_at(waypoint.time):
            graph.observe_edge(graph.nodes[previous_index], current, waypoint.time)
        self._cluster_node(current)
        session.last_waypoint_position = waypoint.position
        return nodes

    def locate_frame(self, frame: Frame, session: SessionState) -> int | None:
        """Return the index of the node that the frame was captured from, and add the frame's room vote to that node."""
        if session.cached_frame_node is None or session.cached_frame_node[0] != frame.position:
            session.cached_frame_node = (frame.position, self._find_camera_node(frame.position, session))
        index = session.cached_frame_node[1]
        if index is not None and frame.room:
            node = self._graph.nodes[index]
            # A door has a room on each side, so only frames captured in the doorway vote on its room.
            distance_m = math.dist(frame.position[:2], node.position[:2])
            if node.is_visited and (node.kind != "room_entry" or distance_m < self._config.match_radius_m / 2):
                self._graph.add_room_vote(node, frame.room)
        return index

    def apply_passage(self, passage: Passage) -> None:
        """Mark the edges between the places at the passage's endpoints as open or blocked."""
        graph, radius_m = self._graph, self._config.passage_snap_radius_m
        near_start, near_end = (graph.find_nearby_nodes(point, radius_m) for point in (passage.start, passage.end))
        if not near_start or not near_end:
            return
        nodes, start, end = graph.nodes, near_start[0][2], near_end[0][2]
        if start.leader_index == end.leader_index:
            if start is end or passage.open:
                return
            member = end if end.leader_index != end.index else start  # a place cannot contain a barrier, so split it
            graph.assign_to_place(member, member)
        for index in nodes[start.leader_index].member_indices:
            for neighbour_index in nodes[index].edges:
                if nodes[neighbour_index].leader_index == end.leader_index:
                    graph.observe_edge(nodes[index], nodes[neighbour_index], passage.time, is_open=passage.open)

    def _visit_node(self, waypoint: Waypoint, session: SessionState) -> WaypointNode:
        """Return the existing or new node at the waypoint's own position, and mark it visited."""
        graph, node = self._graph, self._match_waypoint(waypoint, session)
        if node is None:
            node_id = f"{waypoint.session}-{waypoint.seq}-0"
            node = graph.add_node(node_id, waypoint.position, waypoint.kind, waypoint.time)
        graph.edit_node(node)
        if not node.is_visited:  # a visit overrides the distant observations, but never lowers the kind
            graph.move_node(node, waypoint.position)
            node.is_visited, node.is_abandoned = True, False
            node.kind_votes = {max(node.kind, waypoint.kind, key=KIND_PRIORITY.__getitem__): 0}
        node.kind_votes[waypoint.kind] = node.kind_votes.get(waypoint.kind, 0) + 1 if waypoint.kind != "normal" else 0
        node.first_time = min(node.first_time, waypoint.time)
        node.last_visit_time = max(node.last_visit_time or 0.0, waypoint.time)
        if len(node.visit_seqs) < self._config.max_recorded_visits:
            node.visit_seqs.setdefault(session.name, waypoint.seq)
        if waypoint.room:
            graph.add_room_vote(node, waypoint.room)
        if waypoint.area is not None:
            area = self._room_associator.observe_area(session, waypoint.area, waypoint.room)
            self._room_associator.add_node(session, area, node, is_room_entry=waypoint.kind == "room_entry")
        session.last_node_index, session.cached_frame_node = node.index, None
        return node

    def _match_waypoint(self, waypoint: Waypoint, session: SessionState) -> WaypointNode | None:
        """Return the existing node at the waypoint's own position."""
        config = self._config
        previous = None if session.last_node_index is None else self._graph.nodes[session.last_node_index]
        for distance_m, _, node in self._graph.find_nearby_nodes(waypoint.position, config.revisit_radius_m):
            is_reached_candidate = (
                distance_m < config.match_radius_m
                and not node.is_visited
                and previous is not None
                and previous.index in node.edges
            )
            is_revisit = (
                _is_visited_by_other_session(node, session)
                and (_is_within_two_edges(previous, node) if previous else distance_m < config.start_revisit_radius_m)
                and node.kind == waypoint.kind
                and waypoint.room in (None, *node.room_votes)
            )
            is_match = distance_m < config.unconditional_match_radius_m or is_reached_candidate or is_revisit
            if is_match and self._is_same_height(node.position, waypoint.position):
                return node
        return None

    def _match_candidate(
        self, position: Point, kind: str, origin: WaypointNode | None, matched_nodes: list[WaypointNode | None]
    ) -> WaypointNode | None:
        """Return the existing node for a candidate. `origin` is the current node, if the two share an edge."""
        config = self._config
        for distance_m, _, node in self._graph.find_nearby_nodes(position, config.match_radius_m):
            if not self._is_same_height(node.position, position):
                continue
            if distance_m < config.unconditional_match_radius_m:
                return node
            if node in matched_nodes:  # the waypoint reports the two as distinct, as for the treads of a staircase
                continue
            if kind == node.kind == "room_entry":  # a door is on both sides of its wall
                return node
            if origin and (
                origin.index in node.edges
                or compute_segment_distance(node.position, origin.position, position) < config.match_radius_m / 2
                or (not node.is_visited and any(index in origin.edges for index in node.edges))
            ):
                return node
        return None

    def _is_candidate_redundant(
        self, waypoint: Waypoint, index: int, adjacency: list[set[int]], nodes: list[WaypointNode | None]
    ) -> bool:
        """Return whether a new candidate is pruned or suppressed. One that other candidates depend on never is."""
        config, candidate, current = self._config, waypoint.candidates[index - 1], nodes[0]
        assert current
        if candidate.kind == "normal":
            if not adjacency[index]:
                return True  # with no special kind and no edge, it carries no information
            if adjacency[index] - {0} <= adjacency[0] and self._is_on_traversed_edge(candidate.position, current):
                return True
        for neighbour_index in adjacency[index] - {0}:
            nearer = nodes[neighbour_index]
            if (
                nearer is not None
                and KIND_PRIORITY[nearer.kind] >= KIND_PRIORITY[candidate.kind]
                and dist(nearer.position, candidate.position) <= config.suppression_radius_m
                and self._is_same_height(nearer.position, candidate.position)
                and _compute_bearing_difference(waypoint.position, nearer.position, candidate.position)
                < config.suppression_angle_rad
                and adjacency[index] - {neighbour_index} <= adjacency[neighbour_index]
            ):
                return True
        return False

    def _is_on_traversed_edge(self, position: Point, current: WaypointNode) -> bool:
        """Return whether `position` is close to an edge between visited nodes, within two edges of `current`."""
        nodes, max_distance_m = self._graph.nodes, self._config.match_radius_m / 2
        start_nodes = [current, *(nodes[index] for index in current.edges if nodes[index].is_visited)]
        return any(
            nodes[index].is_visited
            and compute_segment_distance(position, start.position, nodes[index].position) < max_distance_m
            for start in start_nodes
            for index in start.edges
        )

    def _find_equivalent_path(self, a: WaypointNode, b: WaypointNode, session: SessionState) -> list[WaypointNode]:
        """Return the short path that already connects two nodes that other sessions visited, or else `[a, b]`.

        Repeated patrols never stop at exactly the same nodes, and would otherwise connect each node to all nearby ones.
        """
        if b.index in a.edges or not all(_is_visited_by_other_session(node, session) for node in (a, b)):
            return [a, b]
        config = self._config
        max_length_m = config.max_detour_ratio * dist(a.position, b.position) + config.max_detour_excess_m
        paths = {a: (0.0, [a])}  # by last node: the length in metres, and the nodes
        for _ in range(config.max_detour_edges):
            for node, (path_length_m, path) in list(paths.items()):
                for index, edge in node.edges.items():
                    neighbour = self._graph.nodes[index]
                    length_m = path_length_m + dist(node.position, neighbour.position)
                    if (
                        edge.is_open_at(math.inf)
                        and length_m + dist(neighbour.position, b.position) <= max_length_m
                        and (neighbour not in paths or length_m < paths[neighbour][0])
                    ):
                        paths[neighbour] = length_m, [*path, neighbour]
        return paths[b][1] if b in paths else [a, b]

    def _cluster_node(self, node: WaypointNode) -> None:
        """Add a node that is alone in its place to the nearest adjacent, compatible place."""
        if node.member_indices != [node.index]:
            return
        neighbours = (self._graph.nodes[index] for index, edge in node.edges.items() if edge.is_open_at(math.inf))
        leaders = [
            (distance_m, neighbour.index, neighbour)
            for neighbour in neighbours
            if neighbour.is_visited
            and neighbour.member_indices
            and (distance_m := dist(neighbour.position, node.position)) < self._settings.cluster_radius_m
        ]
        for *_, leader in sorted(leaders):
            kinds = (node.kind, leader.kind)
            # Rooms meet at doors and stairs, so a different category there is real and must not be outvoted.
            is_at_boundary = max(map(KIND_PRIORITY.__getitem__, kinds)) >= KIND_PRIORITY["room_entry"]
            is_same_room = (node.room == leader.room or not is_at_boundary) and node.area is leader.area
            if is_same_room and kinds.count("room_entry") != 1 and self._is_same_height(node.position, leader.position):
                self._graph.assign_to_place(node, leader)
                return

    def _find_camera_node(self, camera: Point, session: SessionState) -> int | None:
        """Return the index of the node below the `camera` position."""
        config, nodes = self._config, self._graph.nodes

        def compute_horizontal_distance(node: WaypointNode) -> float:
            x, y, z = node.position
            is_below_camera = -config.max_height_difference_m < camera[2] - z < config.max_camera_height_m
            return math.hypot(camera[0] - x, camera[1] - y) if is_below_camera else math.inf

        # The last waypoint and its neighbours take precedence, because a nearer node may be behind a wall.
        if session.last_node_index is not None:
            last = nodes[session.last_node_index]
            if compute_horizontal_distance(last) < config.unconditional_match_radius_m:
                return last.index
            nearest = min([last, *(nodes[index] for index in last.edges)], key=compute_horizontal_distance)
            if compute_horizontal_distance(nearest) < config.max_camera_distance_m / 2:
                return nearest.index
        search_radius_m = config.max_camera_distance_m + config.max_camera_height_m
        nearby_nodes = [
            node
            for *_, node in self._graph.find_nearby_nodes(camera, search_radius_m)
            if compute_horizontal_distance(node) < config.max_camera_distance_m
        ]
        return min(nearby_nodes, key=compute_horizontal_distance).index if nearby_nodes else None

    def _is_same_height(self, a: Point, b: Point) -> bool:
        return abs(a[2] - b[2]) < self._config.max_height_difference_m


def _is_visited_by_other_session(node: WaypointNode, session: SessionState) -> bool:
    return len(node.visit_seqs) > (session.name in node.visit_seqs)


def _is_within_two_edges(start: WaypointNode, node: WaypointNode) -> bool:
    """Return whether at most two edges lead from `start` to `node`, which shows that no wall separates them."""
    return start is node or not start.edges.keys().isdisjoint({node.index, *node.edges})


def _compute_bearing_difference(origin: Point, a: Point, b: Point) -> float:
    """Return the absolute horizontal angle, in radians, between `a` and `b` as seen from `origin`."""
    difference = math.atan2(a[1] - origin[1], a[0] - origin[0]) - math.atan2(b[1] - origin[1], b[0] - origin[0])
    return abs(math.remainder(difference, math.tau))
