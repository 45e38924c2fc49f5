"""Room polygons, the objects and places that they hold, and the doors between rooms."""

import random

import pytest
import shapely

from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.log import open_log
from scenemem.memory.projector.snapshots import deserialize_state, serialize_state
from tests.support.events import make_detection, make_frames, make_waypoint, make_waypoint_path
from tests.support.random_logs import generate_random_log


def make_room(area, category, min_x, max_x, min_y=0, max_y=4, z=0):
    corners = [(min_x, min_y), (max_x, min_y), (max_x, max_y), (min_x, max_y)]
    return {"area": area, "room": category, "vertices": [(x, y, z) for x, y in corners]}


def make_polygon_frames(*rooms):
    return make_frames(1, room_polygons=list(rooms))


def get_areas(fold):
    return sorted((room.category, room.area) for room in fold.rooms)


def get_doors(fold):
    categories = {room.id: room.category for room in fold.rooms}
    return sorted(tuple(sorted((categories[door.start], categories[door.end]))) for door in fold.doors)


KITCHEN, BEDROOM = make_room(0, "kitchen", 0, 4), make_room(1, "bedroom", 4, 7)
VISIT = [
    *make_waypoint_path([(6, 2, 0), (3.5, 2, 0)]),
    *make_frames(4, make_detection("lamp", (4.5, 2, 1)), camera_position=(3.5, 2, 1), room="kitchen"),
]


@pytest.mark.parametrize("polygons_first", [True, False])
def test_object_seen_through_a_door_is_in_the_polygon_that_holds_it(fold, polygons_first):
    polygons = make_polygon_frames(KITCHEN, BEDROOM)
    fold.append_events("mon", polygons + VISIT if polygons_first else VISIT + polygons)
    assert get_areas(fold) == [("bedroom", 12), ("kitchen", 16)]
    assert fold.get_object("lamp").room == "bedroom"
    assert [(door.position, door.open_ways) for door in fold.doors] == [((4, 2, 0), 1)]


def test_upper_storey_is_another_room(fold):
    visit = [make_waypoint((1, 1, 0)), make_waypoint((1, 1, 2.8)), *make_frames(4, make_detection("bed", (1, 2, 3.1)))]
    fold.append_events("mon", make_polygon_frames(KITCHEN, make_room(1, "bedroom", 0, 4, z=2.8)) + visit)
    assert get_areas(fold) == [("bedroom", 16), ("kitchen", 16)]
    assert fold.get_object("bed").room == "bedroom"


def test_session_revises_its_own_segmentation(fold):
    fold.append_events("mon", VISIT + make_polygon_frames(make_room(0, "kitchen", 0, 7)))
    assert get_areas(fold) == [("kitchen", 28)]
    fold.append_events("mon", make_polygon_frames(KITCHEN, BEDROOM))
    assert get_areas(fold) == [("bedroom", 12), ("kitchen", 16)]


@pytest.mark.parametrize(
    ("reported", "kitchen_area"),
    [(make_room(5, "kitchen", -0.1, 4.1), 16), (make_room(5, "kitchen", 0, 7), 16), (make_room(5, None, -1, 3), 20)],
    ids=["noise", "missed wall", "new floor"],
)
def test_later_session_only_adds_floor_to_a_known_room(fold, reported, kitchen_area):
    fold.append_events("mon", VISIT + make_polygon_frames(KITCHEN, BEDROOM))
    room_ids = [room.id for room in fold.rooms]
    fold.append_correction("session_aligned", target="tue")
    fold.append_events("tue", VISIT + make_polygon_frames(reported), day=1)
    assert get_areas(fold) == [("bedroom", 12), ("kitchen", kitchen_area)]
    assert [room.id for room in fold.rooms] == room_ids


def test_polygon_follows_the_alignment_of_its_session(fold):
    fold.append_events("mon", VISIT + make_polygon_frames(KITCHEN, BEDROOM))
    fold.append_correction("session_aligned", target="mon", translation=(10, 0, 0))
    assert sorted(fold.rooms[0].polygon) == [(10, 0, 0), (10, 4, 0), (14, 0, 0), (14, 4, 0)]


def test_area_without_a_polygon_keeps_its_id_when_it_gets_one(fold):
    fold.append_events("mon", make_waypoint_path([(1, 1, 0), (3, 3, 0)], area=7, room="kitchen"))
    fold.append_correction("session_aligned", target="tue")
    fold.append_events("tue", make_polygon_frames(KITCHEN), day=1)
    assert [(room.id, room.area, room.segmented) for room in fold.rooms] == [("r-mon-area7", 16, True)]


def test_named_room_keeps_its_name_when_it_gets_a_polygon(fold):
    fold.append_events("mon", make_waypoint_path([(1, 1, 0), (3, 3, 0)], room="kitchen"))
    fold.append_correction("room_named", room=fold.rooms[0].id, name="galley")
    fold.append_events("mon", make_polygon_frames(KITCHEN))
    assert [(room.name, room.segmented) for room in fold.rooms] == [("galley", True)]


def test_way_across_a_room_does_not_join_the_rooms_at_its_ends(fold):
    rooms = KITCHEN, make_room(2, "hallway", 4, 6), make_room(1, "bedroom", 6, 9)
    path = make_waypoint_path([(3.8, 1, 0), (6.2, 1, 0)])
    fold.append_events("mon", [make_waypoint((5, 3.5, 0)), *path, *make_polygon_frames(*rooms)])
    assert get_doors(fold) == [("bedroom", "hallway"), ("hallway", "kitchen")]


def test_doorway_without_a_room_joins_its_neighbours(fold):
    kitchen, door, bedroom = make_waypoint_path([(0, 0, 0), (3, 0, 0), (6, 0, 0)])
    fold.append_events(
        "mon", [kitchen | {"room": "kitchen"}, door | {"kind": "room_entry"}, bedroom | {"room": "bedroom"}]
    )
    assert get_doors(fold) == [("bedroom", "kitchen")]


def test_estimated_polygon_follows_a_corridor_and_holds_its_objects(fold):
    positions = [(x, 0, 0) for x in range(0, 21, 3)] + [(18, y, 0) for y in range(3, 21, 3)]
    frames = make_frames(4, make_detection("plant", (19.5, 18, 0.5)), camera_position=(18, 18, 1))
    fold.append_events("mon", make_waypoint_path(positions, room="hallway") + frames)
    [room] = fold.rooms
    polygon = shapely.Polygon(room.polygon)
    assert room.segmented is False and room.area == pytest.approx(polygon.area, abs=0.2)
    assert polygon.covers(shapely.MultiPoint([*positions, (19.5, 18, 0)]))
    assert not polygon.contains(shapely.Point(9, 9))


def add_polygons_and_parts(rng, event):
    """Return a random log's event with random polygons, some of them degenerate, parts, boxes and added objects."""
    if event["type"] == "note_added":
        box = {"position": (rng.uniform(0, 7), 2, 0.5), "size": (1, 1, 1)}
        header = {name: event[name] for name in ("scene", "session", "seq", "time")}
        choices = [{"type": "object_added", "label": "chair"}, {"type": "object_box_set", "object": event["object"]}]
        return header | box | rng.choice(choices)
    if event["type"] != "frame":
        return event
    detections = [
        item | {"instance": item["instance"] | {"part_of": rng.randrange(25)}}
        if "instance" in item and rng.random() < 0.2
        else item
        for item in event["detections"]
    ]
    rooms = [make_room(rng.randrange(4), "den", rng.uniform(-1, 8), rng.uniform(-1, 8), rng.uniform(-1, 2), 5)]
    rooms.append({"area": rng.randrange(4), "vertices": [(rng.randrange(8), rng.randrange(6), 0) for _ in range(4)]})
    return event | {"detections": detections, "room_polygons": rooms if rng.random() < 0.15 else None}


@pytest.mark.parametrize("seed", [2, 5, 6, 7, 8, 9])  # these include every event type
def test_batching_and_snapshots_change_no_row(tmp_path, seed):
    rng, log = random.Random(seed), open_log(tmp_path)
    events = [add_polygons_and_parts(rng, event) for event in generate_random_log(seed)]
    log.append(events)
    at_once, stepwise = FoldRunner(log, "scene"), FoldRunner(log, "scene")
    at_once.fold_to_offset(len(events))
    for offset in range(1, len(events) + 1):
        stepwise.fold_to_offset(offset)
        if offset == len(events) // 2:
            stepwise = FoldRunner(log, "scene", deserialize_state(serialize_state(stepwise.progress)))
    assert stepwise.tables.to_dict() == at_once.tables.to_dict()
    assert all({door.start, door.end} <= at_once.tables.rooms.keys() for door in at_once.tables.doors.values())
