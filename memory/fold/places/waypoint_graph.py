"""The waypoint graph under the SG-Memo: floor-level nodes, straight edges, and clusters of nodes (places)."""

from math import dist
from typing import NamedTuple

from scenemem.memory.fold.area import Area
from scenemem.memory.fold.undo_log import Entity, UndoLog
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.spatial_hash import SpatialHash

NODE_KINDS = ("normal", "intersection", "room_entry", "stairs")  # in ascending priority
KIND_PRIORITY = {kind: priority for priority, kind in enumerate(NODE_KINDS)}


class WaypointEdge(NamedTuple):
    """A straight, traversable segment that a waypoint reported. Times are Unix seconds."""

    first_open_time: float
    last_open_time: float
    transitions: tuple[tuple[float, bool], ...] = ()  # when it was found blocked (False) or open again (True)

    def add_observation(self, time: float, is_open: bool) -> "WaypointEdge":
        """Return the edge after observing it open or blocked at `time`, which may precede earlier observations."""
        transitions = self.transitions
        if self.is_open_at(time) != is_open:
            reopenings = [(self.last_open_time, True)] if not is_open and time < self.last_open_time else []
            transitions = tuple(sorted((*transitions, (time, is_open), *reopenings), key=lambda item: item[0]))
        if is_open:
            return WaypointEdge(min(self.first_open_time, time), max(self.last_open_time, time), transitions)
        return WaypointEdge(self.first_open_time, self.last_open_time, transitions)

    def is_open_at(self, time: float) -> bool:
        return next((is_open for start_time, is_open in reversed(self.transitions) if start_time <= time), True)


class WaypointNode(Entity):
    """Nodes refer to each other by `index`. A place is a leader and its members, each adjacent to the leader."""

    __slots__ = (
        "area",
        "edges",
        "first_time",
        "id",
        "index",
        "is_abandoned",
        "is_visited",
        "kind_votes",
        "last_visit_time",
        "leader_index",
        "member_indices",
        "observation_count",
        "position",
        "room_name",
        "room_votes",
        "savepoint_offset",
        "visit_seqs",
    )  # fmt: skip

    def __init__(
        self, savepoint_offset: int, index: int, node_id: str, position: Point, kind: str, time: float
    ) -> None:
        self.savepoint_offset = savepoint_offset
        self.index = self.leader_index = index
        self.id, self.position, self.first_time = node_id, position, time
        self.kind_votes = {kind: 1}
        self.room_votes: dict[str, int] = {}
        self.area: Area | None = None
        self.observation_count = 1  # as a candidate
        self.is_visited = self.is_abandoned = False
        self.last_visit_time: float | None = None
        self.visit_seqs: dict[str, int] = {}  # for each of the first few sessions, the seq of its waypoint at this node
        self.edges: dict[int, WaypointEdge] = {}  # by neighbour index
        self.member_indices = [index]  # empty unless the node is a leader
        self.room_name: tuple[int, str] | None = None  # the log offset of the `room_named` event, and the name

    @property
    def kind(self) -> str:
        votes = self.kind_votes
        return next(iter(votes)) if len(votes) == 1 else max(votes, key=lambda kind: (votes[kind], KIND_PRIORITY[kind]))

    @property
    def room(self) -> str | None:
        """The majority room category."""
        return max(self.room_votes, key=self.room_votes.__getitem__) if self.room_votes else None


class WaypointGraph:
    def __init__(self, undo_log: UndoLog) -> None:
        self._undo_log = undo_log
        self.nodes: dict[int, WaypointNode] = {}  # by index
        self.by_id: dict[str, WaypointNode] = {}
        self.dirty_nodes: dict[int, None] = {}
        self._spatial_index: SpatialHash[WaypointNode] = SpatialHash(undo_log)

    def add_node(self, node_id: str, position: Point, kind: str, time: float) -> WaypointNode:
        node = WaypointNode(self._undo_log.savepoint_offset, len(self.nodes), node_id, position, kind, time)
        self._undo_log.set_item(self.by_id, node_id, node)
        self._undo_log.set_item(self.nodes, node.index, node)
        self.move_node(node, position)
        return node

    def edit_node(self, node: WaypointNode) -> WaypointNode:
        """Save the node in the undo log, mark it dirty and return it. Call this before modifying a node."""
        self._undo_log.save_entity(node)
        self.dirty_nodes[node.index] = None
        return node

    def move_node(self, node: WaypointNode, position: Point) -> None:
        self.edit_node(node).position = position
        self._spatial_index.insert(node, position)

    def add_room_vote(self, node: WaypointNode, category: str) -> None:
        self._undo_log.save_entity(node)
        node.room_votes[category] = node.room_votes.get(category, 0) + 1
        # A repeated vote cannot change a place that has one node and one category.
        if node.room_votes[category] == 1 or len(node.room_votes) > 1 or node.member_indices != [node.index]:
            self.dirty_nodes[node.index] = None

    def observe_edge(self, a: WaypointNode, b: WaypointNode, time: float, *, is_open: bool = True) -> None:
        """Add an edge, or record the state of an existing edge at `time`."""
        old = a.edges.get(b.index)
        new = old.add_observation(time, is_open) if old else WaypointEdge(time, time)
        if new != old:
            self.edit_node(a).edges[b.index] = self.edit_node(b).edges[a.index] = new

    def assign_to_place(self, node: WaypointNode, leader: WaypointNode) -> None:
        """Move `node`, which has no other members, to the place of `leader`. If it is `leader`, it starts a place."""
        for index in node.edges:  # the neighbours' place edges change now, and again if this is rolled back
            self.edit_node(self.nodes[index])
        self.edit_node(self.nodes[node.leader_index]).member_indices.remove(node.index)
        self.edit_node(node).leader_index = leader.index
        self.edit_node(leader).member_indices.append(node.index)

    def find_nearby_nodes(self, position: Point, radius_m: float) -> list[tuple[float, int, WaypointNode]]:
        """Return (distance in metres, index, node) for each node within `radius_m`, nearest first."""
        return sorted(
            (distance_m, node.index, node)
            for node in self._spatial_index.query_radius(position, radius_m)
            if (distance_m := dist(position, node.position)) < radius_m
        )
