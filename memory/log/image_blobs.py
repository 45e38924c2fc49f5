"""Content-addressed images. In transit an event embeds them as data URLs; in the log it refers to them by hash."""

import base64
import hashlib
from collections.abc import Callable

from scenemem.memory.events import AnyEvent, Frame, NameTaught

DATA_URL_PREFIX = "data:image/jpeg;base64,"
PNG_DATA_URL_PREFIX = "data:image/png;base64,"
PRUNED_IMAGE = b""  # replaces the bytes of a pruned image, so that it is not mistaken for a lost one
PRUNED_PREFIX = "pruned:"  # in transit, precedes the hash of a pruned image


def has_images(body: bytes) -> bool:
    """Test an event's canonical JSON for image fields without parsing it. There are no false negatives."""
    return b'"crop":"' in body or b'"picture":"' in body or b'"keyframe":{' in body


def hash_image(image: bytes) -> str:
    return "sha256:" + hashlib.sha256(image).hexdigest()


def encode_jpeg_url(jpeg: bytes) -> str:
    return DATA_URL_PREFIX + base64.b64encode(jpeg).decode()


def is_pruned(image: bytes, image_hash: str) -> bool:
    return image == PRUNED_IMAGE and image_hash != hash_image(image)


def extract_images(event: AnyEvent) -> dict[str, bytes | None]:
    """Replace the event's data URLs with hashes, in place.

    Returns:
        Each image's bytes by hash, with None for an image that the event gave only as a hash.
    """
    images: dict[str, bytes | None] = {}

    def extract_image(value: str, _prefix: str) -> str:
        if value.startswith(PRUNED_PREFIX):
            images.setdefault(image_hash := value.removeprefix(PRUNED_PREFIX), PRUNED_IMAGE)
            return image_hash
        if not value.startswith("data:"):
            images.setdefault(value)
            return value
        image = base64.b64decode(value.partition(",")[2])
        images[image_hash := hash_image(image)] = image
        return image_hash

    replace_images(event, extract_image)
    return images


def inline_images(event: AnyEvent, read_image: Callable[[str, str], bytes]) -> None:
    """Replace the event's image hashes with data URLs, in place. `read_image` takes a scene and a hash."""

    def build_data_url(image_hash: str, prefix: str) -> str:
        image = read_image(event.scene, image_hash)
        return PRUNED_PREFIX + image_hash if is_pruned(image, image_hash) else prefix + base64.b64encode(image).decode()

    replace_images(event, build_data_url)


def replace_images(event: AnyEvent, transform: Callable[[str, str], str | None]) -> None:
    """Apply `transform` to each image field of `event` and its data URL prefix, in place. None removes the image."""
    if isinstance(event, Frame | NameTaught) and event.picture:
        event.picture = transform(event.picture, DATA_URL_PREFIX)
    if isinstance(event, Frame):
        for detection in event.detections:
            if detection.crop:
                detection.crop = transform(detection.crop, DATA_URL_PREFIX)
        for evidence in event.presence or ():
            if evidence.picture:
                evidence.picture = transform(evidence.picture, DATA_URL_PREFIX)
        if event.keyframe:
            depth = transform(event.keyframe.depth, PNG_DATA_URL_PREFIX)
            colour = event.keyframe.colour and transform(event.keyframe.colour, DATA_URL_PREFIX)
            event.keyframe = event.keyframe.model_copy(update={"depth": depth, "colour": colour}) if depth else None
