"""Decodes and re-encodes the images that users pass to `find` and `teach`."""

import base64
import io
import os

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from scenemem.errors import SceneMemError
from scenemem.memory.log.image_blobs import DATA_URL_PREFIX

ImageInput = str | os.PathLike[str] | bytes | NDArray[np.uint8] | Image.Image  # a path, encoded bytes or RGB pixels

MAX_SIDE_PX = 320  # no model's input is larger


def load_image(source: ImageInput) -> Image.Image:
    """Return `source` as an RGB image of at most MAX_SIDE_PX, with its EXIF orientation applied."""
    try:
        if isinstance(source, np.ndarray):
            source = Image.fromarray(source)
        if isinstance(source, Image.Image):
            return _normalize_image(source)
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            image.draft("RGB", (MAX_SIDE_PX, MAX_SIDE_PX))
            return _normalize_image(image)
    except UnidentifiedImageError:
        raise SceneMemError("the photo is in no format that can be read: give a JPEG, PNG or WebP") from None
    except (OSError, TypeError, ValueError, Image.DecompressionBombError) as error:
        raise SceneMemError(f"cannot read the photo: {error}") from None


def _normalize_image(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation, downscale, and composite any transparency over white."""
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    upright.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX))
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")


def encode_data_url(image: Image.Image) -> str:
    """Return `image` as a JPEG data URL. Re-encoding drops the EXIF location and time."""
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return DATA_URL_PREFIX + base64.b64encode(jpeg.getvalue()).decode()
