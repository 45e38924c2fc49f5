"""A straight corridor along x from 0 to 12 m, with a waypoint every 2 m, and obstacles to put in it."""

import math

from tests.support.events import FACING_X_QUATERNION, make_detection, make_view_frames, make_waypoint_path

CART = make_detection("cart", (6, 0, 0.5), size=(1, 1.6, 1))


def make_corridor_visit(*detections, last_x=12, step=2):
    """Return the events of a drive from x = 0 to `last_x`, which detects each of `detections` while it is in range."""
    events = []
    for waypoint in make_waypoint_path([(x, 0, 0) for x in range(0, last_x + 1, step)]):
        camera = (waypoint["position"][0], 0, 1)
        visible = [detection for detection in detections if math.dist(detection["position"], camera) < 5]
        events += [waypoint | {"room": "lounge" if camera[0] < 6 else "kitchen"}]
        events += make_view_frames(*visible, camera_position=camera)
    return events


def make_depth_frames(y_range, count=30):
    """Return frames from x = 4 that face +x, with an undetected panel at x = 5.2 that spans `y_range`, or with none."""
    columns = [(0.5 - (column + 0.5) / 32) * 2 * 1.2 for column in range(32)]  # each column's y on the panel
    row = [1.2 if y_range and y_range[0] < y < y_range[1] else 4.5 for y in columns]
    view = {"range": 5, "hfov_deg": 90, "vfov_deg": 60, "depth": [row] * 24}
    return make_view_frames(count=count, camera_position=(4, 0, 0.7), orientation=FACING_X_QUATERNION, view=view)
