"""Creates the objects that users add, each as one track that belongs to no robot session."""

import math

from scenemem.memory.events import Detection, Frame, ObjectAdded
from scenemem.memory.fold.places.room_association import RoomAssociator
from scenemem.memory.fold.places.waypoint_graph import WaypointGraph
from scenemem.memory.fold.tracking.object_annotations import ObjectAnnotations
from scenemem.memory.fold.tracking.object_registry import ObjectRegistry
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.fold.tracking.track_estimate import TrackEstimateConfig
from scenemem.memory.fold.undo_log import UndoLog
from scenemem.memory.geometry.points import Point

MAX_VIEWPOINT_DISTANCE_M = 8.0
VIEWPOINT_HEIGHT_RANGE_M = (-0.3, 2.5)  # of the object above a node of its own floor


class ObjectAdder:
    def __init__(
        self,
        undo_log: UndoLog,
        objects: ObjectRegistry,
        graph: WaypointGraph,
        room_associator: RoomAssociator,
        estimate_config: TrackEstimateConfig,
    ) -> None:
        self._undo_log, self._objects, self._graph = undo_log, objects, graph
        self._room_associator, self._estimate_config = room_associator, estimate_config

    def apply_event(self, event: ObjectAdded, offset: int) -> None:
        detection = Detection(event.label, 1.0, event.position, event.size, event.yaw_deg)
        header = {name: getattr(event, name) for name in ("scene", "session", "seq", "time")}
        frame = Frame(**header, position=event.position, detections=[detection])
        track = Track(self._undo_log.savepoint_offset, offset, frame, 0, 0, self._estimate_config)
        track.add_detection(detection, frame, 0, self._find_viewpoint(event.position))
        self._objects.confirm_track(track)
        box = (offset, event.position, track.box) if event.size else None
        annotations = ObjectAnnotations(label=(offset, event.label), is_pinned=True, is_added=True, box=box)
        self._objects.annotate_track(track, annotations)
        self._room_associator.locate_tracks([track])

    def _find_viewpoint(self, position: Point) -> int | None:
        """Return the nearest visited node on the floor under `position`, preferring those in its room's polygon."""
        area, (min_height_m, max_height_m) = (
            self._room_associator.floor_plan.find_area(position),
            VIEWPOINT_HEIGHT_RANGE_M,
        )
        candidates = [
            (area is not None and node.area is not area, math.dist(node.position[:2], position[:2]), index)
            for _, index, node in self._graph.find_nearby_nodes(position, MAX_VIEWPOINT_DISTANCE_M)
            if node.is_visited and min_height_m <= position[2] - node.position[2] <= max_height_m
        ]
        return min(candidates)[2] if candidates else None
