"""A synthetic two-floor apartment. Between its two sessions the mug moves, the keys disappear and a plant appears."""

import base64
import io
import itertools

from PIL import Image

MONDAY = 1_799_053_200
TUESDAY = MONDAY + 86_400
MARKUP = '<img src=x onerror="document.title=1">'
WAYPOINTS = [((0, 0, 0), "kitchen"), ((4, 0, 0), "hallway"), ((8, 0, 0), "lounge"), ((12, 0, 3), "bedroom")]
STATIC_OBJECTS = {
    "sink": ((0, 1.5, 0.8), (0.6, 0.5, 0.3)),
    "fridge": ((-1.5, 0, 0.9), (0.7, 0.7, 1.8)),
    "sofa": ((8, -1.5, 0.4), (2, 0.9, 0.8)),
    MARKUP: ((4, 1.5, 0.5), (1, 1, 1)),
    "bed": ((12, 1.5, 3.3), (2, 1.6, 0.6)),
}
SMALL_SIZE_M = (0.1, 0.1, 0.12)
EDGE_CASE_OBJECTS = {
    "ceiling light": ((0, 0, 2.75), (0.4, 0.4, 0.1)),
    "arc lamp": ((2.4, 1, 0.8), (0.3, 0.3, 1.6)),
    "desk": ((0, -1.5, 0.35), (1, 0.6, 0.7)),
    "book": ((0.7, -1.5, 0.1), (0.2, 0.2, 0.2)),
    "toilet": ((7, 1.5, 0.4), (0.4, 0.6, 0.8)),
}
CUTLERY = {"spoon": (-0.3, -1.2, 0.9), "fork": (0, -1.2, 0.9), "whisk": (0.3, -1.2, 0.9)}
CHAIR_POSITIONS = {
    "lounge": [(6.5 + index % 4, -0.6 + 1.3 * (index // 4), 0.2) for index in range(11)],
    "bedroom": [(11 + index, -1, 3.4) for index in range(3)],
}
MONDAY_CROP_WIDTH_PX = 40
SESSIONS = {
    "monday": (MONDAY, {"mug": ((0.6, 1.5, 0.9), SMALL_SIZE_M), "keys": ((4, -1, 0.9), SMALL_SIZE_M)}),
    "tuesday": (TUESDAY, {"mug": ((8, 1, 0.5), SMALL_SIZE_M), "plant": ((3.5, -1.7, 0.4), (0.4, 0.4, 0.8))}),
}


def make_jpeg(width_px=48):
    Image.new("RGB", (width_px, 32), "orange").save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


IMAGE_DATA_URL = "data:image/jpeg;base64," + base64.b64encode(make_jpeg()).decode()


def make_detection(label, position, size):
    crop = {"crop": IMAGE_DATA_URL} if label == "mug" else {}
    return {"label": label, "score": 0.9, "position": position, "size": size, **crop}


def generate_events(scene):
    for session, (start_time, movable_objects) in SESSIONS.items():
        for seq, event in enumerate(_generate_session(STATIC_OBJECTS | movable_objects)):
            yield {"scene": scene, "session": session, "seq": seq, "time": start_time + seq, **event}


def generate_edge_case_events(scene):
    """Yield the apartment with EDGE_CASE_OBJECTS, a room named like an object, and sub-millisecond timestamps."""
    for session, (start_time, movable_objects) in SESSIONS.items():
        for seq, event in enumerate(_generate_session(STATIC_OBJECTS | EDGE_CASE_OBJECTS | movable_objects)):
            frame_fields = {"picture": IMAGE_DATA_URL} if event["type"] == "frame" else {}
            if frame_fields and event["room"] == "kitchen":  # detected from the adjacent room
                frame_fields["detections"] = [
                    *event["detections"],
                    make_detection("arc lamp", *EDGE_CASE_OBJECTS["arc lamp"]),
                ]
            room = event["room"].replace("lounge", "toilet")
            yield (
                event
                | frame_fields
                | {"scene": scene, "session": session, "seq": seq, "time": start_time + seq + 0.0006, "room": room}
            )


def generate_cluttered_events(scene):
    """Yield the apartment with CUTLERY and 14 chairs on two floors. The mug's crop differs between the sessions."""
    monday_crop = "data:image/jpeg;base64," + base64.b64encode(make_jpeg(MONDAY_CROP_WIDTH_PX)).decode()
    extra_detections = {
        room: [make_detection("chair", position, (0.3, 0.3, 0.4)) | {"crop": IMAGE_DATA_URL} for position in positions]
        for room, positions in CHAIR_POSITIONS.items()
    }
    extra_detections["kitchen"] = [make_detection(*item, SMALL_SIZE_M) for item in CUTLERY.items()]
    for event in generate_events(scene):
        if event["type"] == "frame":
            event["detections"] = [
                detection | {"crop": monday_crop} if "crop" in detection and event["session"] == "monday" else detection
                for detection in event["detections"]
            ] + extra_detections.get(event["room"], [])
        yield event


def _generate_session(objects):
    for (waypoint, room), next_waypoint in itertools.zip_longest(WAYPOINTS, WAYPOINTS[1:]):
        successor = {"candidates": [{"position": next_waypoint[0]}], "edges": [[0, 1]]} if next_waypoint else {}
        yield {"type": "waypoint", "position": waypoint, "room": room, **successor}
        detections = [make_detection(label, *box) for label, box in objects.items() if abs(box[0][0] - waypoint[0]) < 2]
        for step in range(12):
            position = (waypoint[0] + step / 30, waypoint[1], waypoint[2] + 1)
            yield {
                "type": "frame",
                "position": position,
                "room": room,
                "view": {"range": 2.5},
                "detections": detections,
            }
