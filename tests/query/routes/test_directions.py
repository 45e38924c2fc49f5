"""The rooms that directions name."""

from tests.support.events import make_frames, make_session_events, make_waypoint, make_waypoint_path


def test_directions_name_a_room_that_is_crossed_between_two_doorways(memory, scene):
    rooms = [
        {"area": area, "room": category, "vertices": [(x0, 0, 0), (x1, 0, 0), (x1, 4, 0), (x0, 4, 0)]}
        for area, (category, x0, x1) in enumerate([("kitchen", 0, 4), ("hallway", 4, 7), ("study", 7, 11)])
    ]
    path = make_waypoint_path([(1, 1, 0), (3.8, 1, 0), (7.2, 1, 0), (10, 1, 0)])
    events = [make_waypoint((5.5, 3.5, 0)), *path, *make_frames(1, room_polygons=rooms)]
    memory.append(make_session_events(scene, "mon", events))
    directions = memory.route((1, 1, 0), (10, 1, 0), scene=scene).directions
    assert directions[0] == "Go 9.0 m through the kitchen and the hallway into the study."
