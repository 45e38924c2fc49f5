"""Writes a scene's history as a Rerun recording, with the timelines `time` and `session`."""

import math
import uuid
from bisect import bisect_right
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from scenemem.errors import MissingExtraError
from scenemem.memory.derived_sessions import get_source_session
from scenemem.query.export.dense_map import fuse_submaps
from scenemem.query.export.snapshot import Snapshot
from scenemem.query.session_trajectory import read_trajectory

if not find_spec("rerun"):
    raise MissingExtraError("A Rerun recording", "rerun")

import rerun as rr

UNKNOWN_SIZE_M = (0.2, 0.2, 0.2)
STATUS_COLOURS = {"present": (80, 200, 120), "missing": (230, 60, 60)}
IMAGE_PLANE_DISTANCE_M = 0.4


def write_rerun(snapshot: Snapshot, path: Path) -> None:
    """Write the history up to the snapshot's time. The dense map, places and zones are static."""
    with rr.RecordingStream("scenemem", recording_id=uuid.uuid4()) as stream:
        stream.save(path)
        stream.send_recording_name(snapshot.scene)
        stream.set_log_time_enabled(False)
        _log_static_layers(stream, snapshot)
        timeline = _SessionTimeline(stream, snapshot)
        timeline.log_sessions()
        timeline.log_keyframes()
        timeline.log_objects()
    stream.disconnect()


def _log_static_layers(stream: rr.RecordingStream, snapshot: Snapshot) -> None:
    stream.log("world", rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
    for index, submap in enumerate(fuse_submaps(snapshot.keyframes)):
        points = rr.Points3D(submap.points, colors=submap.colours, radii=0.015)
        stream.log(f"world/map/{index}", points, rr.Transform3D(translation=submap.origin), static=True)
    positions = {row["id"]: row["position"] for row in snapshot.places}
    if edges := [[positions[start], positions[end]] for start, end, _ in snapshot.iterate_edges()]:
        stream.log("world/places", rr.LineStrips3D(edges), static=True)
    for zone in snapshot.zones:
        floor_z = min(filter(zone.contains_height, snapshot.floor_elevations.values()), default=zone.min_z or 0.0)
        outline = [(x, y, floor_z) for x, y in (*zone.polygon, zone.polygon[0])]
        stream.log(["world", "zones", zone.name], rr.LineStrips3D([outline], labels=[zone.name]), static=True)


class _SessionTimeline:
    """Logs each datum at its time, and at the number of the session that was then the latest, counted from 1."""

    def __init__(self, stream: rr.RecordingStream, snapshot: Snapshot) -> None:
        self._stream, self._snapshot = stream, snapshot
        self._end_time = math.inf if snapshot.at is None else snapshot.at / 1000
        self._start_times = {
            row["name"]: row["started"].timestamp()
            for row in snapshot.store.read("query/sessions", scene=snapshot.scene)
            if get_source_session(row["name"]) == row["name"] and row["started"].timestamp() <= self._end_time
        }
        self._sorted_starts = list(self._start_times.values())

    def _set_time(self, time: float) -> None:
        self._stream.set_time("time", timestamp=time)
        self._stream.set_time("session", sequence=bisect_right(self._sorted_starts, time + 0.001))

    def log_sessions(self) -> None:
        for name, start_time in self._start_times.items():
            self._set_time(start_time)
            self._stream.log("sessions", rr.TextLog(name))
            trajectory = read_trajectory(self._snapshot.store, self._snapshot.scene, name, types=("frame",))
            path = np.reshape([position for time, position in trajectory if time <= self._end_time], (-1, 3))
            self._stream.log("world/trajectory", rr.LineStrips3D([path], labels=[name]))

    def log_keyframes(self) -> None:
        for keyframe in self._snapshot.keyframes:
            if (colour := keyframe.load_colour()) is None or not keyframe.images.colour:
                continue
            view, (height, width) = keyframe.load_depth(), colour.shape[:2]
            intrinsics = view.intrinsics.scale(width / view.depth.shape[1], height / view.depth.shape[0])
            self._set_time(keyframe.time)
            self._stream.log("world/camera", rr.Transform3D(translation=view.position, mat3x3=view.rotation))
            self._stream.log(
                "world/camera/image",
                rr.Pinhole(
                    image_from_camera=intrinsics.matrix,
                    resolution=[width, height],
                    image_plane_distance=IMAGE_PLANE_DISTANCE_M,
                ),
                rr.EncodedImage(
                    contents=keyframe.log.read_image(keyframe.scene, keyframe.images.colour), media_type="image/jpeg"
                ),
            )

    def log_objects(self) -> None:
        for row in self._snapshot.store.read("query/object_states", scene=self._snapshot.scene):
            if row["since"] / 1000 <= self._end_time:
                half_yaw, is_missing = math.radians(row["yaw_deg"]) / 2, row["status"] == "missing"
                self._set_time(row["since"] / 1000)
                box = rr.Boxes3D(
                    centers=[row["position"]],
                    sizes=[row["size"] or UNKNOWN_SIZE_M],
                    quaternions=[rr.Quaternion(xyzw=[0, 0, math.sin(half_yaw), math.cos(half_yaw)])],
                    colors=[STATUS_COLOURS[row["status"]]],
                    labels=[row["label"] + " (missing)" * is_missing],
                )
                self._stream.log(["world", "objects", row["id"]], box)
