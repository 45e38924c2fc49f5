"""Records the explorer's surveys and observations as `waypoint` and `frame` events, with voted room categories."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scenemem.agents.body import Observation
from scenemem.agents.explorer.floor_plan import RoomSample, extract_rooms
from scenemem.agents.explorer.inverse_perspective import project_survey_nodes
from scenemem.agents.explorer.node_votes import NodeVotes
from scenemem.agents.explorer.walker import MapWalker, Walker
from scenemem.agents.models import Models
from scenemem.agents.recorder import Recorder
from scenemem.memory.events import Candidate, RoomPolygon
from scenemem.memory.fields import MAX_ROOM_POLYGONS, PlaceKind
from scenemem.memory.geometry.points import Point


@dataclass(frozen=True)
class ExplorerRecorderConfig:
    room_query_interval_m: float = 0.45  # the VLM classifies the room this often, so that its errors are outvoted
    min_room_vote_weight: float = 2.0  # until a category has this weight, the VLM is queried on every step
    room_vote_decay: float = 0.8  # per new vote, since the robot may have passed an undetected door
    doorway_radius_m: float = 0.5  # this near to a door, a room prediction may refer to either side
    node_match_radius_m: float = 0.7  # node detections this near to a position vote on its SNA type


class ExplorerRecorder:
    """Buffers views until the next waypoint, so that the fold can attach each to the nearer end of its path segment."""

    def __init__(
        self,
        walker: Walker,
        models: Models,
        recorder: Recorder,
        use_edges: bool,
        config: ExplorerRecorderConfig = ExplorerRecorderConfig(),
    ) -> None:
        self._walker, self._models, self._recorder = walker, models, recorder
        self._use_edges, self._config = use_edges, config
        # A walker with no map jumps between viewpoints, and may cross doors and whole rooms in one move.
        self._moves_continuously = walker.frontiers() is not None
        self._pending_views: list[Observation] = []
        self._last_waypoint: Point | None = None
        self._last_query_position: Point | None = None
        self._room_votes: dict[str, float] = {}  # weight by category, since the last door
        self._door_positions: list[Point] = []
        self.node_votes = NodeVotes(config.node_match_radius_m)
        self.is_in_doorway = False
        if models.eyes:
            models.eyes.open(recorder)
        recorder.add_exit_callback(self._flush_pending_views)
        self._room_samples: dict[Point, str | None] = {}  # the category at each position of the robot
        self._next_area = recorder.next_seq  # a continued session must not reuse its ids
        if isinstance(walker, MapWalker) and not models.eyes:  # real perception segments rooms itself
            recorder.add_exit_callback(lambda: self._record_rooms(walker))

    def record_view(self, view: Observation) -> None:
        if self._models.eyes:
            self._models.eyes.watch(view)
        else:
            self._pending_views.append(view)

    def record_survey(self, views: Sequence[Observation]) -> None:
        """Predict the local scene graph from the front, left, back and right views, and record it as a waypoint."""
        position, survey = views[0].position, self._models.vlm.survey(views)
        if survey is None:
            self.record_waypoint(position)
            return
        projected = project_survey_nodes(survey, views, self._walker.ground)
        kind = self.node_votes.vote_on_kind(position, survey.kind)
        self.node_votes.add_nodes(projected)
        self._door_positions = self.node_votes.get_door_positions() if self._moves_continuously else []
        edges = projected.edges if self._use_edges else [(0, index + 1) for index in range(len(projected.candidates))]
        room = None if self._models.eyes else survey.room  # real perception segments rooms from their walls
        self.record_waypoint(position, kind, room, projected.candidates, edges)

    def record_waypoint(
        self,
        position: Point,
        kind: PlaceKind = "normal",
        room: str | None = None,
        nodes: Sequence[Candidate] = (),
        edges: Sequence[tuple[int, int]] = (),
    ) -> None:
        """Record a waypoint, then the pending views up to it. In `edges`, 0 is the waypoint and i is `nodes[i - 1]`."""
        nodes, edges = list(nodes), list(edges)
        view_count = max(
            (count for count, view in enumerate(self._pending_views, 1) if view.position == position), default=0
        )
        view_rooms = [self._classify_room(view, position) for view in self._pending_views[:view_count]]
        views, self._pending_views = self._pending_views[:view_count], self._pending_views[view_count:]
        self.is_in_doorway = self._moves_continuously and (kind == "room_entry" or self._is_near_door(position))
        if self.is_in_doorway:
            kind, room, self._room_votes = "room_entry", None, {}
        elif self._moves_continuously:
            room = self._vote_on_room(room)
            for index, node in enumerate(nodes, 1):
                if (0, index) in edges and not self.node_votes.is_door(node.position):
                    node.room = room
        if self._last_waypoint:  # the traversed edge is the only one that is known to be navigable
            nodes.append(Candidate(position=self._last_waypoint))
            edges.append((0, len(nodes)))
        self._last_waypoint = position
        self._recorder.add_event("waypoint", position=position, kind=kind, room=room, candidates=nodes, edges=edges)
        self._room_samples |= zip((view.position for view in views), view_rooms, strict=True)
        self._room_samples[position] = room
        for view, view_room in zip(views, view_rooms, strict=True):
            self._recorder.record_frame(
                view, self._models.detector.detect(view), room if view.position == position else view_room
            )

    def _flush_pending_views(self) -> None:
        """Record the buffered views on exit, so that an exception during a leg loses no observation."""
        for view in self._pending_views:
            self._recorder.record_frame(view, self._models.detector.detect(view))

    def _record_rooms(self, walker: MapWalker) -> None:
        """Record the polygon of each room in the occupancy maps, in frames that have nothing else."""
        samples = [RoomSample(*item) for item in self._room_samples.items()]
        rooms = (room for occupancy_map in walker.occupancy_maps for room in extract_rooms(occupancy_map, samples))
        polygons = [
            RoomPolygon(area=area, room=category, vertices=vertices)
            for area, (category, vertices) in enumerate(rooms, self._next_area)
        ]
        for start in range(0, len(polygons), MAX_ROOM_POLYGONS):
            batch = polygons[start : start + MAX_ROOM_POLYGONS]
            self._recorder.add_event("frame", position=self._last_waypoint, detections=[], room_polygons=batch)

    def _is_near_door(self, position: Point) -> bool:
        return any(math.dist(position, door) < self._config.doorway_radius_m for door in self._door_positions)

    def _classify_room(self, view: Observation, waypoint: Point) -> str | None:
        """Update the room vote with a view on the path to `waypoint`, and return the category if it is confident."""
        if not self._moves_continuously or self._is_near_door(view.position):
            self._room_votes = {}
            return None
        moved_m = math.dist(self._last_query_position, view.position) if self._last_query_position else math.inf
        interval_m = self._config.room_query_interval_m if self._is_room_confident() else 0
        if view.position != waypoint and moved_m > interval_m:
            self._last_query_position = view.position
            self._vote_on_room(self._models.vlm.room(view))
        return self._vote_on_room(None) if self._is_room_confident() else None

    def _is_room_confident(self) -> bool:
        return max(self._room_votes.values(), default=0) >= self._config.min_room_vote_weight

    def _vote_on_room(self, category: str | None) -> str | None:
        """Add a vote for `category` unless it is None, and return the category with the highest weight."""
        if category:
            decay = self._config.room_vote_decay
            self._room_votes = {room: weight * decay for room, weight in self._room_votes.items()}
            self._room_votes[category] = self._room_votes.get(category, 0) + 1
        return max(self._room_votes, key=self._room_votes.__getitem__, default=None)
