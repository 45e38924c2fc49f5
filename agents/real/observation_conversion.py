"""Converts an agent's `Observation` to the inputs of the perception pipeline."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from scenemem.agents.body import Observation
from scenemem.agents.real.depth_denoising import denoise_depth
from scenemem.errors import SceneMemError
from scenemem.ingest.geometry.camera import RgbImage, convert_depth_to_metres
from scenemem.ingest.models.detector import BoundingBox2D
from scenemem.ingest.perception.lifting import lift
from scenemem.memory.events import Detection
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.camera import Intrinsics


def get_colour_image(view: Observation) -> RgbImage:
    if view.colour is None:
        raise SceneMemError("real models need colour images, but the observation's colour is None")
    return view.colour


def get_aligned_depth(view: Observation) -> Floats:
    """Return the denoised depth in metres, resampled to the resolution of the colour image."""
    if view.depth is None:
        raise SceneMemError("real perception needs depth images, but the observation's depth is None")
    depth, size = denoise_depth(convert_depth_to_metres(view.depth)), get_colour_image(view).shape[1::-1]
    return np.asarray(Image.fromarray(depth).resize(size, Image.Resampling.NEAREST))


def compute_intrinsics(view: Observation) -> Intrinsics:
    """Return the intrinsics of the colour image."""
    return view.camera.get_intrinsics(get_colour_image(view).shape)


def back_project_boxes(view: Observation, boxes: Sequence[BoundingBox2D]) -> list[Detection]:
    """Back-project colour-image `boxes` to 3D detections in the world frame, dropping those with too little depth."""
    if view.depth is None or not boxes:
        return []
    detections = lift(
        boxes, get_aligned_depth(view), compute_intrinsics(view), view.world_from_camera, floor_z=view.position[2]
    )
    return [detection for detection in detections if detection]
