"""Renders the demo's keyframes and crops, as perception would store them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from scipy.spatial.transform import Rotation

from scenemem.agents.body import Camera, Observation, compute_bearing, compute_yaw_difference, make_level_pose
from scenemem.agents.recorder import Recorder
from scenemem.agents.sim.block_models import build_block_surfaces
from scenemem.agents.sim.house import House
from scenemem.agents.sim.rasteriser import Rasteriser
from scenemem.ingest.perception.frames.thumbnails import encode_thumbnail
from scenemem.memory.events import Detection
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.keyframes import encode_keyframe
from scenemem.memory.store import Store


@dataclass(frozen=True, slots=True)
class DemoImageConfig:
    keyframe_fov_deg: tuple[float, float] = (100.0, 83.6)  # horizontal and vertical
    keyframe_shape: tuple[int, int] = (300, 400)  # rows and columns
    # A view becomes a keyframe unless an earlier one is both this near and this similar in direction.
    min_keyframe_distance_m: float = 1.5
    min_keyframe_rotation_deg: float = 75.0
    crop_shape: tuple[int, int] = (112, 112)
    recrop_distance_ratio: float = 0.6  # a new crop is rendered below this fraction of the last crop's distance


class RenderingRecorder(Recorder):
    """Adds images of `house` to the frames of a session that is in the scene frame.

    Only a view for which `needs_keyframe` returns True may become a keyframe.
    """

    def __init__(
        self,
        store: Store,
        scene: str,
        session: str,
        house: House,
        clock: Callable[[], float],
        needs_keyframe: Callable[[Observation], bool],
        config: DemoImageConfig = DemoImageConfig(),
    ) -> None:
        super().__init__(store, scene, session, aligned=True, clock=clock)
        self._rasteriser = Rasteriser(build_block_surfaces(house))
        self._needs_keyframe, self._config = needs_keyframe, config
        self._keyframe_views: list[Observation] = []
        self._crop_distances_m: dict[tuple[str, int, int], float] = {}  # by label and rounded position

    def record_frame(
        self, view: Observation, detections: Sequence[Detection], room: str | None = None, **fields: Any
    ) -> None:
        for detection in detections:
            self._add_crop(view, detection)
        if self._is_novel(view) and self._needs_keyframe(view):
            self._keyframe_views.append(view)
            camera = Camera(*self._config.keyframe_fov_deg, view.camera.height_m)
            depth, colour = self._rasteriser.render_rgbd(camera, view.world_from_camera, self._config.keyframe_shape)
            posed_depth = PosedDepth.from_pose(depth, camera.get_intrinsics(depth.shape), view.world_from_camera)
            fields["keyframe"] = encode_keyframe(posed_depth, colour)
        super().record_frame(view, detections, room, **fields)

    def _is_novel(self, view: Observation) -> bool:
        return not any(
            math.dist(view.position, other.position) < self._config.min_keyframe_distance_m
            and abs(compute_yaw_difference(view.yaw_deg, other.yaw_deg)) < self._config.min_keyframe_rotation_deg
            for other in self._keyframe_views
        )

    def _add_crop(self, view: Observation, detection: Detection) -> None:
        key = detection.label, round(detection.position[0]), round(detection.position[1])
        offset = detection.position - view.world_from_camera[:3, 3]
        distance_m = math.hypot(*offset)
        if distance_m < self._config.recrop_distance_ratio * self._crop_distances_m.get(key, math.inf):
            self._crop_distances_m[key] = distance_m
            fov_deg = math.degrees(2 * math.atan(0.7 * math.hypot(*detection.size or ()) / distance_m))
            camera = replace(view.camera, hfov_deg=fov_deg, vfov_deg=fov_deg)
            pose = make_level_pose(camera, view.position, compute_bearing(view.position, detection.position))
            pose[:3, :3] = pose[:3, :3] @ Rotation.from_euler("x", math.asin(offset[2] / distance_m)).as_matrix()
            detection.crop = encode_thumbnail(self._rasteriser.render_rgbd(camera, pose, self._config.crop_shape)[1])
