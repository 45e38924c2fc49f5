"""Conversion of a robot's camera frames to the agents' observations."""

import math
from dataclasses import dataclass, replace

import numpy as np

from scenemem.agents.body import Camera, Observation
from scenemem.ingest.geometry.camera import convert_depth_to_metres
from scenemem.ingest.geometry.depth_registration import resize_depth
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame, rotate_upright
from scenemem.memory.geometry.arrays import Floats, transform_points
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.ros.shared_session import CameraFrame


@dataclass(frozen=True)
class ObservationBuilderConfig:
    floor_range_m: tuple[float, float] = (-2.0, 0.1)  # of the floor's height relative to the base frame
    floor_resolution_m: float = 0.02
    floor_sample_focal_px: float = 40.0  # depth is subsampled to about this, to measure the floor's height
    mapping_rows: int = 80  # of a depth image that is kept to rebuild the occupancy map


class ObservationBuilder:
    """A base frame can be at any height, so the floor is measured: it is the commonest height of the points below."""

    def __init__(self, config: ObservationBuilderConfig = ObservationBuilderConfig()) -> None:
        self._config = config
        self._floor_heights_m = np.arange(*config.floor_range_m, config.floor_resolution_m)  # the bins' centres
        self._floor_counts = np.zeros(len(self._floor_heights_m), int)

    def build_observation(self, camera_frame: CameraFrame) -> Observation:
        """Return an upright view, cropped around its principal point. Its yaw is the camera's, not the base's."""
        images = camera_frame.images
        depth = resize_depth(convert_depth_to_metres(images.depth), images.colour.shape)
        frame = rotate_upright(RgbdFrame(0, 0, camera_frame.world_from_camera, images.colour, depth, images.intrinsics))
        pose, intrinsics, (row_count, column_count) = frame.world_from_camera, frame.intrinsics, frame.depth.shape
        crop = _compute_centred_slice(intrinsics.cy, row_count), _compute_centred_slice(intrinsics.cx, column_count)
        x, y, base_z = camera_frame.robot.position
        floor_z = base_z + self._update_floor_height(PosedDepth.from_pose(frame.depth, intrinsics, pose), base_z)
        return Observation(
            Camera(*intrinsics.compute_fov_deg(frame.depth.shape), height_m=float(pose[2, 3] - floor_z)),
            pose.astype(np.float64),
            (x, y, floor_z),
            _compute_camera_yaw(pose),
            np.ascontiguousarray(frame.depth[crop], np.float32),
            np.ascontiguousarray(frame.colour[crop]),
        )

    def reduce_for_mapping(self, view: Observation) -> Observation:
        """Return `view` without colour, and with only as much depth as an occupancy map uses."""
        assert view.depth is not None
        scale = min(self._config.mapping_rows / len(view.depth), 1)
        shape = tuple(round(side * scale) for side in view.depth.shape)
        return replace(view, depth=resize_depth(view.depth, shape), colour=None)

    def _update_floor_height(self, depth: PosedDepth, base_z: float) -> float:
        config = self._config
        heights_m = depth.subsample_to_focal_length(config.floor_sample_focal_px).back_project()[:, 2] - base_z
        bins = np.round((heights_m - self._floor_heights_m[0]) / config.floor_resolution_m).astype(int)
        bin_count = len(self._floor_counts)
        self._floor_counts += np.bincount(bins[(bins >= 0) & (bins < bin_count)], minlength=bin_count)
        return float(self._floor_heights_m[self._floor_counts.argmax()]) if self._floor_counts.any() else 0.0


def transform_observation(new_from_old: Floats, view: Observation) -> Observation:
    """Return `view` after a (4, 4) correction of the world frame."""
    pose, (x, y, z) = new_from_old @ view.world_from_camera, transform_points(new_from_old, np.array(view.position))
    position = float(x), float(y), float(z)
    return replace(view, world_from_camera=pose, position=position, yaw_deg=_compute_camera_yaw(pose))


def _compute_camera_yaw(world_from_camera: Floats) -> float:
    return math.degrees(math.atan2(world_from_camera[1, 2], world_from_camera[0, 2]))


def _compute_centred_slice(centre_px: float, size_px: int) -> slice:
    """Return the widest range of pixels that is symmetric about `centre_px`."""
    imbalance = round(2 * centre_px - (size_px - 1))
    return slice(max(imbalance, 0), size_px + min(imbalance, 0))
