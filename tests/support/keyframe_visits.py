"""Sessions of the synthetic room whose frames have keyframes, built without perception."""

import numpy as np

from scenemem.memory.geometry.arrays import make_pose_matrix
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.geometry.transforms import RigidTransform
from scenemem.memory.keyframes import encode_keyframe
from tests.support.events import make_detection, make_session_events, make_waypoint_path, transform_point
from tests.support.synthetic_room import INTRINSICS, OBJECTS, compute_orbit_pose, render_rgbd, to_pose_vector

FURNITURE = {name: OBJECTS[name] for name in ("crate", "bin")}
ORBIT_STEPS = range(0, 57, 5)  # once around the furniture


def make_keyframe_frame(pose, objects=FURNITURE, *, colour=None, session_from_scene=None, **fields):
    """Render `objects` from `pose`, in the scene frame. `colour` replaces the rendered image."""
    rendered, depth = render_rgbd(pose, objects=objects)
    keyframe = encode_keyframe(PosedDepth.from_pose(depth, INTRINSICS, pose), rendered if colour is None else colour)
    vector = to_pose_vector(pose if session_from_scene is None else session_from_scene @ pose)
    frame = {"type": "frame", "position": vector[:3], "orientation": vector[3:], "keyframe": keyframe}
    return frame | {"detections": []} | fields


def make_keyframe_visit(scene, session, objects=FURNITURE, *, day=0, yaw_deg=0.0, steps=ORBIT_STEPS, detected=None):
    """Return the events of an orbit. The session's frame is rotated by `yaw_deg`, and explicitly aligned.

    `detected` are the labels that it reports, by default those of all `objects`.
    """
    session_from_scene = make_pose_matrix(RigidTransform.from_yaw(yaw_deg, (0, 0, 0)))
    detections = [
        make_detection(label, transform_point(centre, yaw_deg, (0, 0, 0)), size=size, yaw_deg=yaw_deg)
        for label, (centre, size, _) in objects.items()
        if detected is None or label in detected
    ]
    poses = [compute_orbit_pose(step) for step in steps]
    fields = {"session_from_scene": session_from_scene, "detections": detections, "view": {"range": 6.0}}
    frames = [make_keyframe_frame(pose, objects, **fields) for pose in poses]
    waypoints = make_waypoint_path([np.multiply(frame["position"], (1, 1, 0)).tolist() for frame in frames])
    alignment = {"type": "session_aligned", "target": session, "yaw_deg": -yaw_deg}
    return make_session_events(scene, session, [alignment, *waypoints, *frames], day)
