"""A generated campus of any size: parallel corridors lined with furnished rooms."""

import itertools
import random
from typing import NamedTuple

from benchmarks.noisy_detector import generate_noisy_frames

FURNITURE = {
    "office": ["desk", "office chair", "monitor", "keyboard", "lamp", "filing cabinet", "plant", "mug", "bookshelf"],
    "kitchen": ["sink", "refrigerator", "kettle", "microwave", "table", "stool", "bowl", "mug", "trash can"],
    "lounge": ["sofa", "armchair", "coffee table", "television", "rug", "cushion", "picture", "plant", "lamp"],
    "bathroom": ["toilet", "sink", "mirror", "towel", "soap dispenser", "shower", "trash can", "hand dryer"],
    "store room": ["shelf", "box", "ladder", "vacuum cleaner", "toolbox", "printer", "trolley", "bucket"],
}
LABELS = sorted({label for labels in FURNITURE.values() for label in labels})
ROOMS_PER_CORRIDOR, OBJECTS_PER_ROOM, ROOM_WIDTH_M = 60, 6, 5.0


class CampusRoom(NamedTuple):
    category: str
    door: tuple[float, float, float]
    previous_door: tuple[float, float, float] | None  # the door along the corridor that it is reached from
    objects: list


def generate_rooms(object_count, seed=0):
    rng = random.Random(seed)
    for index in range(object_count // OBJECTS_PER_ROOM):
        corridor, index_in_corridor = divmod(index, ROOMS_PER_CORRIDOR)
        x, y = index_in_corridor * ROOM_WIDTH_M, corridor * 2 * ROOM_WIDTH_M
        category = rng.choice(list(FURNITURE))
        objects = [
            (label, (x + rng.uniform(-2, 2), y + rng.uniform(1.5, 5), rng.uniform(0.2, 1.8)))
            for label in rng.sample(FURNITURE[category], OBJECTS_PER_ROOM)
        ]
        previous_door = (
            (x - ROOM_WIDTH_M, y, 0.0) if index_in_corridor else (x, y - 2 * ROOM_WIDTH_M, 0.0) if corridor else None
        )
        yield CampusRoom(category, (x, y, 0.0), previous_door, objects)


def generate_waypoints(room):
    """Yield the waypoint events at a room's door and at its two viewpoints."""
    x, y, _ = room.door
    previous_position = room.previous_door
    for position, category in (
        (room.door, "hallway"),
        ((x, y + 2, 0.0), room.category),
        ((x, y + 4, 0.0), room.category),
    ):
        edge_fields = {"candidates": [{"position": previous_position}], "edges": [(0, 1)]} if previous_position else {}
        yield {"type": "waypoint", "position": position, "room": category, **edge_fields}
        previous_position = position


def generate_visit(campus_rooms, seed=0, **frame_fields):
    """Yield one session's events: about twelve detections of each object, from two viewpoints in its room."""
    rng = random.Random(seed)
    for room in campus_rooms:
        for waypoint in generate_waypoints(room):
            yield waypoint
            if waypoint["room"] != "hallway":
                camera_position = (*waypoint["position"][:2], 1.2)
                yield from generate_noisy_frames(rng, camera_position, room.objects, LABELS, count=7, **frame_fields)


def generate_requests(count, seed=0):
    """Return `count` distinct requests, so that no cache can answer them."""
    templates = (
        "bring me the {} next to the {} in the {}",
        "dust the {} by the {} in the {}",
        "is the {} near a {} in a {}?",
    )
    all_requests = [
        template.format(*pair, category)
        for template in templates
        for category, labels in FURNITURE.items()
        for pair in itertools.permutations(labels, 2)
    ]
    return random.Random(seed).sample(all_requests, count)
