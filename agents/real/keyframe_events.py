"""Builds the frame event that stores a view's images before the view is segmented."""

from typing import Any

import numpy as np
from PIL import Image

from scenemem.ingest.geometry.poses import extract_quaternion
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame
from scenemem.ingest.perception.frames.thumbnails import REDACTION_GREY
from scenemem.ingest.perception.lifting import round_to_millimetres
from scenemem.memory.geometry.arrays import RgbImage
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.keyframes import encode_keyframe


def build_keyframe_fields(frame: RgbdFrame, redacted_colour: RgbImage) -> dict[str, Any]:
    """Return the fields of a frame with a keyframe, whose depth is removed wherever `redacted_colour` is redacted.

    It has no `view`, since its lack of detections is no evidence of absence.
    """
    is_redacted = Image.fromarray((redacted_colour == REDACTION_GREY).all(axis=-1))
    depth = frame.depth * ~np.asarray(is_redacted.resize(frame.depth.shape[::-1]))
    return {
        "position": round_to_millimetres(frame.world_from_camera[:3, 3]),
        "orientation": extract_quaternion(frame.world_from_camera),
        "keyframe": encode_keyframe(
            PosedDepth.from_pose(depth, frame.intrinsics, frame.world_from_camera), redacted_colour
        ),
        "detections": [],
    }
