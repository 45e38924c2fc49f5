"""Metrics for a scene graph built by real models: object retrieval by label, and change detection."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from scenemem.agents.nav.multi_floor_map import MIN_FLOOR_SEPARATION_M
from scenemem.agents.sim.house import House, SimObject
from scenemem.memory.geometry.points import Point
from scenemem.query.changes import ObjectChange
from scenemem.query.lookup import Lookup

BOX_TOLERANCE_M = 0.2  # from a ground-truth bounding box
MOVED_OBJECT_COUNT = 6
REMOVED_OBJECT_COUNT = 6
MIN_OBJECT_SIDE_M = 0.25  # for the two longest sides: from across a room, a smaller object covers only a few pixels


class Rearrangement(NamedTuple):
    house: House  # after the changes
    removed: list[SimObject]
    moved: list[tuple[SimObject, SimObject]]  # before and after


def is_near_object(position: Point, obj: SimObject) -> bool:
    """Return whether `position` is within BOX_TOLERANCE_M of the object's box, horizontally and vertically."""
    is_near_footprint = obj.footprint.distance(shapely.Point(position[:2])) <= BOX_TOLERANCE_M
    return bool(is_near_footprint and obj.bottom_z - BOX_TOLERANCE_M <= position[2] <= obj.top_z + BOX_TOLERANCE_M)


def compute_entered_room_fraction(house: House, trajectory: Sequence[Point]) -> float:
    """Return the fraction of the rooms, on all floors, that contain a point of `trajectory`."""
    positions, rooms = np.array(trajectory), house.rooms_without_stairwells
    entered_count = 0
    for room in rooms:
        x, y, _ = positions[np.abs(positions[:, 2] - room.floor_z) < MIN_FLOOR_SEPARATION_M].T
        entered_count += bool(shapely.intersects_xy(room.outline, x, y).any())
    return entered_count / len(rooms)


def evaluate_label_retrieval(house: House, lookup: Lookup, scene: str) -> dict[str, bool]:
    """Return, for each ground-truth label, whether the top match of `find` is at an object with that label."""
    is_retrieved = {}
    for label in sorted({obj.label for obj in house.objects}):
        positions = [match.position for match in lookup.find(label, scene=scene, k=1) if match.position]
        is_retrieved[label] = any(
            is_near_object(position, obj) for position in positions for obj in house.objects if obj.label == label
        )
    return is_retrieved


def rearrange_house(house: House, rng: np.random.Generator) -> Rearrangement:
    """Move MOVED_OBJECT_COUNT random objects and remove REMOVED_OBJECT_COUNT, or as many as the house allows."""
    candidates = [obj for obj in house.movable if sorted(obj.size)[1] >= MIN_OBJECT_SIDE_M]
    moved: list[tuple[SimObject, SimObject]] = []
    unmoved = []
    for obj in (candidates[index] for index in rng.permutation(len(candidates))):
        if (
            len(moved) < min(MOVED_OBJECT_COUNT, len(candidates) // 2)
            and (changed_house := house.with_scattered([obj], rng)) is not house
        ):
            house = changed_house
            moved.append((obj, next(moved_obj for moved_obj in house.objects if moved_obj.id == obj.id)))
        else:
            unmoved.append(obj)
    removed = unmoved[:REMOVED_OBJECT_COUNT]
    return Rearrangement(house.without([obj.id for obj in removed]), removed, moved)


def evaluate_change_detection(truth: Rearrangement, reported: Sequence[ObjectChange]) -> dict[str, float]:
    """Count the true changes, the true positives and the false positives.

    Identical objects cannot be distinguished, so changes are matched by position. A removal is detected if its position
    is reported vacated. A move also needs its destination to be reported occupied.
    """
    vacated_positions = [
        change.from_position if change.kind == "moved" else change.position if change.kind == "missing" else None
        for change in reported
    ]
    occupied_positions = [None if change.kind == "missing" else change.position for change in reported]
    departed = [*truth.removed, *(before for before, _ in truth.moved)]
    arrived = [after for _, after in truth.moved]

    def is_reported(obj: SimObject, positions: Sequence[Point | None]) -> bool:
        return any(position and is_near_object(position, obj) for position in positions)

    def is_correct(position: Point | None, objects: Sequence[SimObject]) -> bool:
        return position is None or any(is_near_object(position, obj) for obj in objects)

    is_detected = [is_reported(obj, vacated_positions) for obj in truth.removed] + [
        is_reported(before, vacated_positions) and is_reported(after, occupied_positions)
        for before, after in truth.moved
    ]
    return {
        "changes_made": len(is_detected),
        "changes_noticed": sum(is_detected),
        "changes_false": sum(
            not (is_correct(vacated, departed) and is_correct(occupied, arrived))
            for vacated, occupied in zip(vacated_positions, occupied_positions, strict=True)
        ),
    }
