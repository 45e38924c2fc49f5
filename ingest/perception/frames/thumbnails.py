"""JPEG thumbnails and object crops for the log, and the mask that redacts people from them."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scenemem.ingest.geometry.camera import RgbImage
from scenemem.ingest.models.detector import BoundingBox2D
from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.log.image_blobs import DATA_URL_PREFIX

THUMBNAIL_SIDE_PX = 160  # maximum width and height
CROP_JPEG_QUALITY = 80
FULL_IMAGE_JPEG_QUALITY = 60
CROP_SCALE = 1.15  # crop size relative to the bounding box
CROP_PADDING_PX = 6
MIN_CROP_ASPECT = 0.6  # the model resizes a crop to a square, so a narrower box is widened with context
PERSON_MARGIN = 0.08  # fraction of the box size: hair, elbows and motion blur extend beyond the box
REDACTION_GREY = 128  # pixel value of redacted regions


def encode_thumbnail(image: RgbImage, quality: int = CROP_JPEG_QUALITY) -> str:
    """Downscale `image` and return it as a JPEG data URL."""
    jpeg = io.BytesIO()
    Image.fromarray(downscale_image(image, THUMBNAIL_SIDE_PX)).save(jpeg, "JPEG", quality=quality, optimize=True)
    return DATA_URL_PREFIX + base64.b64encode(jpeg.getvalue()).decode()


def crop_image(
    image: NDArray[Any], corners: Floats, margin: float = CROP_SCALE, aspect: float = MIN_CROP_ASPECT
) -> NDArray[Any]:
    """Return the region of `image` around a bounding box.

    Args:
        image: (H, W, ...).
        corners: (4,) left, top, right and bottom, in normalised image coordinates.
        margin: Scale factor applied to the box.
        aspect: Minimum ratio of the crop's shorter side to its longer side.
    """
    low, high = corners.reshape(2, 2) * image.shape[1::-1]
    half_size = (np.maximum(high - low, aspect * (high - low).max()) * margin + CROP_PADDING_PX) / 2
    (left, top), (right, bottom) = np.maximum((low + high) / 2 + [-half_size, half_size], 0).astype(int)
    return image[top:bottom, left:right]


def build_person_mask(person_boxes: Sequence[BoundingBox2D], image_shape: tuple[int, ...]) -> Mask:
    """Return the (H, W) union of `person_boxes`, given in pixels, each dilated by PERSON_MARGIN."""
    mask = np.zeros(image_shape[:2], bool)
    for box in person_boxes:
        low, high = np.reshape(box.corners, (2, 2))
        margin = PERSON_MARGIN * (high - low) + 1
        (left, top), (right, bottom) = np.maximum([low - margin, high + margin], 0).astype(int)
        mask[top:bottom, left:right] = True
    return mask


def resize_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    return np.asarray(Image.fromarray(mask).resize((shape[1], shape[0])))


def redact_image(image: RgbImage, mask: Mask) -> RgbImage:
    """Return `image` with grey under `mask`, which may have another resolution."""
    return np.where(resize_mask(mask, image.shape)[..., None], np.uint8(REDACTION_GREY), image) if mask.any() else image


def downscale_image(image: RgbImage, max_side_px: int) -> RgbImage:
    downscaled = Image.fromarray(image)
    downscaled.thumbnail((max_side_px, max_side_px))
    return np.asarray(downscaled)
