"""Expresses an event's positions and orientations in another coordinate frame."""

from dataclasses import replace
from typing import TypeVar

from scenemem.memory.events import Frame, Passage, Waypoint
from scenemem.memory.geometry.transforms import RigidTransform, multiply_quaternions

PosedEvent = TypeVar("PosedEvent", bound=Frame | Waypoint | Passage)


def transform_event(transform: RigidTransform, event: PosedEvent) -> PosedEvent:
    """Return a copy of `event` with `transform` applied. Bounding boxes stay upright, so they take only its yaw."""
    if isinstance(event, Passage):
        return event.model_copy(update={"start": transform(event.start), "end": transform(event.end)})
    if isinstance(event, Waypoint):
        candidates = [
            candidate.model_copy(update={"position": transform(candidate.position)}) for candidate in event.candidates
        ]
        return event.model_copy(update={"position": transform(event.position), "candidates": candidates})
    yaw_deg = transform.yaw_deg
    detections = [
        replace(detection, position=transform(detection.position), yaw_deg=(detection.yaw_deg or 0.0) + yaw_deg)
        for detection in event.detections
    ]
    orientation = event.orientation and multiply_quaternions(transform.rotation, event.orientation)
    update: dict[str, object] = {
        "position": transform(event.position),
        "orientation": orientation,
        "detections": detections,
    }
    if event.room_polygons:
        update["room_polygons"] = [
            room.model_copy(update={"vertices": [transform(vertex) for vertex in room.vertices]})
            for room in event.room_polygons
        ]
    return event.model_copy(update=update)
