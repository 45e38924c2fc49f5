"""Majority voting on SNA types over one session's surveys, to reject the VLM's misclassifications."""

import math
from collections import Counter

from scenemem.agents.explorer.inverse_perspective import ProjectedNodes
from scenemem.memory.events import Candidate
from scenemem.memory.fields import PlaceKind
from scenemem.memory.geometry.points import Point, is_near_any


class NodeVotes:
    """All of a session's node detections. Those within `match_radius_m` of a position vote on its SNA type."""

    def __init__(self, match_radius_m: float) -> None:
        self._match_radius_m = match_radius_m
        self._nodes: list[Candidate] = []
        self._clamped_positions: list[Point] = []
        self._is_door_by_position: dict[Point, bool] = {}  # of each node that was detected as a room entry

    def add_nodes(self, projected: ProjectedNodes) -> None:
        for index, candidate in enumerate(projected.candidates, 1):
            if index in projected.clamped_indices:
                self._clamped_positions.append(candidate.position)
            else:
                self._nodes.append(candidate)
                if candidate.kind == "room_entry":
                    self._is_door_by_position[candidate.position] = False
        new_positions = [candidate.position for candidate in projected.candidates]
        for position in self._is_door_by_position:
            if is_near_any(position, new_positions, self._match_radius_m):
                self._is_door_by_position[position] = self.is_door(position)

    def _get_votes(self, position: Point) -> list[PlaceKind]:
        return [node.kind for node in self._nodes if math.dist(node.position, position) < self._match_radius_m]

    def vote_on_kind(self, position: Point, predicted_kind: PlaceKind) -> PlaceKind:
        """Return the majority SNA type, counting `predicted_kind`, or "normal" if no node was detected there before."""
        votes = self._get_votes(position)
        return Counter([*votes, predicted_kind]).most_common(1)[0][0] if votes else "normal"

    def is_door(self, position: Point) -> bool:
        return self.vote_on_kind(position, "normal") == "room_entry"

    def get_node_positions(self) -> list[Point]:
        return [node.position for node in self._nodes]

    def get_door_positions(self) -> list[Point]:
        return [position for position, is_door in self._is_door_by_position.items() if is_door]

    def has_only_clamped_nodes(self, position: Point) -> bool:
        """Return whether every detection at `position` is a distant node that was clamped to the maximum range."""
        is_clamped = any(math.dist(position, clamped) < self._match_radius_m for clamped in self._clamped_positions)
        return is_clamped and not self._get_votes(position)
