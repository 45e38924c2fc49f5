"""The data retained for a keyframe while it is in the sliding window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL.Image import Image

from scenemem.ingest.geometry.camera import RgbImage
from scenemem.ingest.models.detector import BoundingBox2D
from scenemem.ingest.perception.frames.thumbnails import crop_image, redact_image, resize_mask
from scenemem.ingest.perception.frames.voxelization import FrameVoxels
from scenemem.ingest.perception.segments.segment import Segment
from scenemem.memory.events import View
from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.geometry.posed_depth import PosedDepth


@dataclass(slots=True)
class ModelOutputs:
    """The inference results for one frame."""

    colour: RgbImage  # downscaled, with people redacted
    patch_embeddings: Floats | None  # (rows, columns, dimensions); None without an image-text model
    boxes: list[BoundingBox2D]  # in normalised image coordinates, 0 to 1
    masks: list[Image] | None = None  # a 1-bit mask per box; None without a segmenter

    @property
    def corners(self) -> Floats:
        """(boxes, 4) left, top, right and bottom."""
        return np.array([box.corners for box in self.boxes], np.float32).reshape(-1, 4)


@dataclass(slots=True)
class Keyframe:
    """A voxelised frame, with the model outputs if the models ran on it."""

    index: int  # in the session's frame sequence
    time: float  # Unix seconds
    world_from_camera: Floats
    view: View
    has_changed: bool  # whether the camera or the scene has changed since the previous keyframe
    voxels: FrameVoxels
    depth_view: PosedDepth  # in the local map's frame
    colour: RgbImage  # downscaled, and not redacted
    segments: Sequence[tuple[Segment, RgbImage]] = ()  # each with its crop
    model_outputs: ModelOutputs | None = None  # the models run on a subset of the keyframes
    person_mask: Mask | None = None  # if the models found a person, at the resolution of `depth_view`
    transient_mask: Mask | None = None  # for one with model outputs, once its window is fused
    area: int | None = None  # id of the room that contains the camera; None until rooms are assigned

    @property
    def camera_position(self) -> Floats:
        """(3,) metres, relative to the local map's origin."""
        return self.voxels.origin_from_camera[:3, 3]

    @property
    def storable_colour(self) -> RgbImage:
        """The colour image without people or transients."""
        assert self.model_outputs and self.transient_mask is not None
        return redact_image(self.model_outputs.colour, self.transient_mask)

    def set_model_outputs(self, outputs: ModelOutputs, person_mask: Mask) -> None:
        """Store `outputs`, and remove the depth under the (H, W) `person_mask`."""
        self.model_outputs = outputs
        if person_mask.any():
            self.person_mask = resize_mask(person_mask, self.depth_view.depth.shape)
            self.depth_view = self.depth_view._replace(depth=self.depth_view.depth * ~self.person_mask)
            self.voxels = self.voxels.exclude_pixels(resize_mask(person_mask, self.voxels.depth.shape))

    def shows_person(self, corners: Floats, margin: float) -> bool:
        """Return whether the square crop around the normalised box `corners` includes a detected person."""
        return self.person_mask is not None and bool(crop_image(self.person_mask, corners, margin, aspect=1.0).any())
