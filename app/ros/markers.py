"""Construction of the ROS messages for goals, and of the RViz markers for objects, rooms and routes."""

import colorsys
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from scenemem.ingest.sources.bag_file import get_ros2_typestore
from scenemem.query.alignment import Alignment
from scenemem.query.routes import Pose, Route

# Constants of visualization_msgs/Marker.
ARROW = 0
CUBE = 1
LINE_STRIP = 4
SPHERE_LIST = 7
TEXT_VIEW_FACING = 9
ADD = 0
DELETEALL = 3

DEFAULT_BOX_SIZE_M = 0.15  # for objects without a bounding box
MIN_BOX_SIZE_M = 0.02
WHITE_RGBA = (1.0, 1.0, 1.0, 1.0)
ORANGE_RGBA = (1.0, 0.6, 0.1, 1.0)
ALPHA_BY_STATUS = {"present": 0.6, "missing": 0.15}

Vector = Sequence[float]


def build_message(message_type: str, *fields: Any) -> Any:
    """Construct a message such as "std_msgs/String" from its positional fields."""
    return get_ros2_typestore().types[message_type.replace("/", "/msg/")](*fields)


def build_goal_pose(frame_id: str, pose: Pose) -> Any:
    return build_message("geometry_msgs/PoseStamped", _build_header(frame_id), _build_pose(pose.position, pose.yaw_deg))


def build_pose_array(frame_id: str, poses: Iterable[Pose]) -> Any:
    messages = [_build_pose(pose.position, pose.yaw_deg) for pose in poses]
    return build_message("geometry_msgs/PoseArray", _build_header(frame_id), messages)


def build_scene_markers(
    frame_id: str, alignment: Alignment, objects: list[dict[str, Any]], rooms: list[dict[str, Any]]
) -> Any:
    """Return a MarkerArray in the session's world frame, for `objects` and `rooms` in the scene's frame."""

    def generate_marker_specs() -> Iterator[dict[str, Any]]:
        for scene_object in objects:
            x, y, z = alignment.to_session(scene_object["position"])
            size = np.maximum(scene_object["size"] or [DEFAULT_BOX_SIZE_M] * 3, MIN_BOX_SIZE_M)
            yield {
                "namespace": "objects",
                "marker_type": CUBE,
                "position": (x, y, z),
                "yaw_deg": (scene_object["yaw_deg"] or 0) - alignment.yaw_deg,
                "scale": size,
                "colour": _compute_label_colour(scene_object["label"], ALPHA_BY_STATUS[scene_object["status"]]),
            }
            yield {
                "namespace": "labels",
                "marker_type": TEXT_VIEW_FACING,
                "position": (x, y, z + size[2] / 2 + 0.1),
                "scale": (0, 0, 0.12),
                "text": scene_object["label"] + " (missing)" * (scene_object["status"] == "missing"),
            }
        for room in rooms:
            x, y, z = alignment.to_session(room["position"])
            yield {
                "namespace": "rooms",
                "marker_type": SPHERE_LIST,
                "scale": (0.2, 0.2, 0.2),
                "colour": _compute_label_colour(room["label"], 0.8),
                "points": list(map(alignment.to_session, room["places"])),
            }
            yield {
                "namespace": "rooms",
                "marker_type": TEXT_VIEW_FACING,
                "position": (x, y, z + 2.4),
                "scale": (0, 0, 0.35),
                "text": room["label"],
            }

    return _build_marker_array(frame_id, generate_marker_specs())


def build_route_markers(frame_id: str, route: Route | None) -> Any:
    """Return a MarkerArray with the path and the approach pose. For None, it only clears the previous route."""
    if route is None:
        return _build_marker_array(frame_id, [])
    path = {"marker_type": LINE_STRIP, "scale": (0.05, 0, 0), "points": route.waypoints}
    goal = {
        "marker_type": ARROW,
        "position": route.pose.position,
        "yaw_deg": route.pose.yaw_deg,
        "scale": (0.5, 0.08, 0.08),
    }
    specs = [path, goal] if len(route.waypoints) > 1 else [goal]
    return _build_marker_array(frame_id, ({"namespace": "route", "colour": ORANGE_RGBA, **spec} for spec in specs))


def _build_marker_array(frame_id: str, specs: Iterable[dict[str, Any]]) -> Any:
    """Return a MarkerArray that replaces the topic's previous markers. Each spec has `_build_marker`'s arguments."""
    markers = [_build_marker(frame_id, marker_id, **spec) for marker_id, spec in enumerate(specs, 1)]
    return build_message(
        "visualization_msgs/MarkerArray", [_build_marker(frame_id, 0, "", CUBE, (1, 1, 1), action=DELETEALL), *markers]
    )


def _build_marker(
    frame_id: str,
    marker_id: int,
    namespace: str,
    marker_type: int,
    scale: Vector,
    position: Vector = (0, 0, 0),
    yaw_deg: float = 0,
    colour: Vector = WHITE_RGBA,
    points: Sequence[Vector] = (),
    text: str = "",
    action: int = ADD,
) -> Any:
    empty_data = np.empty(0, np.uint8)
    return get_ros2_typestore().types["visualization_msgs/msg/Marker"](
        header=_build_header(frame_id),
        ns=namespace,
        id=marker_id,
        type=marker_type,
        action=action,
        pose=_build_pose(position, yaw_deg),
        scale=build_message("geometry_msgs/Vector3", *scale),
        color=build_message("std_msgs/ColorRGBA", *colour),
        lifetime=build_message("builtin_interfaces/Duration", 0, 0),
        frame_locked=True,
        points=[build_message("geometry_msgs/Point", *point) for point in points],
        colors=[],
        texture_resource="",
        texture=build_message("sensor_msgs/CompressedImage", _build_header(""), "", empty_data),
        uv_coordinates=[],
        text=text,
        mesh_resource="",
        mesh_file=build_message("visualization_msgs/MeshFile", "", empty_data),
        mesh_use_embedded_materials=False,
    )


def _build_header(frame_id: str) -> Any:
    """Return a header with stamp 0, which selects the latest transform under both system and simulated time."""
    return build_message("std_msgs/Header", build_message("builtin_interfaces/Time", 0, 0), frame_id)


def _build_pose(position: Vector, yaw_deg: float) -> Any:
    half_yaw = math.radians(yaw_deg) / 2
    orientation = build_message("geometry_msgs/Quaternion", 0, 0, math.sin(half_yaw), math.cos(half_yaw))
    return build_message("geometry_msgs/Pose", build_message("geometry_msgs/Point", *position), orientation)


def _compute_label_colour(label: str, alpha: float) -> Vector:
    """Return an RGBA colour whose hue is a stable hash of `label`."""
    return (*colorsys.hsv_to_rgb(zlib.crc32(label.encode()) % 360 / 360, 0.6, 0.95), alpha)
