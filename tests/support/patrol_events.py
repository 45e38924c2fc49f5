"""Patrols of two rooms, for the tests of alerts."""

from tests.support.events import make_detection, make_session_events, make_view_frames, make_waypoint

EXTINGUISHER = make_detection("fire extinguisher", (1, 1, 1), size=(0.2, 0.2, 0.5))
CART = make_detection("cart", (2, -2, 0.5), size=(0.9, 0.5, 1))
WHEELCHAIR_IN_HALL = make_detection("wheelchair", (-2, 1, 0.5), size=(0.7, 0.7, 0.9))
WHEELCHAIR_IN_LOUNGE = WHEELCHAIR_IN_HALL | {"position": [21, 1, 0.5]}


def make_room_events(room, *detections, **fields):
    x = {"hall": 0, "lounge": 20}[room]
    frames = make_view_frames(*detections, count=16, camera_position=(x, 0, 1), room=room, **fields)
    return [make_waypoint((x, 0, 0), room=room), *frames]


def make_patrol(scene, day, hall=(), lounge=(), **fields):
    """Return a session `day` days after a date in the past. It visits the hall, and then the lounge."""
    events = make_room_events("hall", *hall, **fields) + make_room_events("lounge", *lounge, **fields)
    return make_session_events(scene, f"day-{day}", events, day=day - 100)
