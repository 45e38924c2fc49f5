"""Builds the fields of frame events that hold a keyframe's images and its registration."""

import math
from typing import Any

from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.frames.thumbnails import (
    FULL_IMAGE_JPEG_QUALITY,
    encode_thumbnail,
    resize_mask,
)
from scenemem.ingest.perception.lifting import round_to_millimetres
from scenemem.memory.events import MapRegistration
from scenemem.memory.geometry.arrays import Floats, transform_points
from scenemem.memory.keyframes import encode_keyframe


def build_image_fields(keyframe: Keyframe, fingerprint: str) -> dict[str, Any]:
    """Return `picture` and `keyframe`, without people or transients."""
    is_transient, view, colour = keyframe.transient_mask, keyframe.depth_view, keyframe.storable_colour
    assert is_transient is not None
    images = encode_keyframe(view._replace(depth=view.depth * ~resize_mask(is_transient, view.depth.shape)), colour)
    return {
        "picture": encode_thumbnail(colour, FULL_IMAGE_JPEG_QUALITY),
        "keyframe": images.model_copy(update={"fingerprint": fingerprint}),
    }


def build_registration(map_name: str, map_from_local: Floats, origin: Floats) -> MapRegistration:
    """`origin` is the position of the local map's frame in the session's world frame."""
    yaw_deg = math.degrees(math.atan2(map_from_local[1, 0], map_from_local[0, 0]))
    translation = round_to_millimetres(transform_points(map_from_local, -origin))
    return MapRegistration(session=map_name, yaw_deg=yaw_deg, translation=translation)
