"""Synthetic images of mugs, and sessions that observe images with their real embeddings."""

import io

import numpy as np
from PIL import Image, ImageDraw

from scenemem.ingest.options import DEFAULT_IMAGE_TEXT
from scenemem.query.image_io import encode_data_url
from tests.support.events import make_detection, make_frames, make_session_events

MUG_POSITIONS = {"red": (1, 0, 1), "blue": (3, 0, 1), "green": (5, 0, 1)}


def draw_mug(colour, offset_px=0):
    image = Image.new("RGB", (200, 200), "white" if not offset_px else "whitesmoke")
    draw = ImageDraw.Draw(image)
    draw.ellipse((110 + offset_px, 70, 175 + offset_px, 140), outline=colour, width=12)
    draw.rounded_rectangle((35 + offset_px, 45, 135 + offset_px, 165), 14, fill=colour)
    return image


def encode_jpeg(image, **options):
    image.save(content := io.BytesIO(), "JPEG", **options)
    return content.getvalue()


def append_crop_session(memory, scene, labelled_crops):
    """Append an object for each (label, image) pair, with that image as its crop. Its x is twice its index."""
    images = [np.asarray(image) for _, image in labelled_crops]
    vectors = memory.lookup.image_text_encoder.embed_images(DEFAULT_IMAGE_TEXT, images)
    detections = [
        make_detection(label, (2 * index, 0, 1), embedding=vector.tolist(), crop=encode_data_url(image))
        for index, ((label, image), vector) in enumerate(zip(labelled_crops, vectors, strict=True))
    ]
    memory.append(make_session_events(scene, "mon", make_frames(3, *detections, embedding_model=DEFAULT_IMAGE_TEXT)))


def append_mug_session(memory, scene, session_name, *colours):
    vectors = memory.lookup.image_text_encoder.embed_images(
        DEFAULT_IMAGE_TEXT, [np.asarray(draw_mug(colour)) for colour in colours]
    )
    mugs = [
        make_detection("mug", MUG_POSITIONS[colour], embedding=vector.tolist())
        for colour, vector in zip(colours, vectors, strict=True)
    ]
    events = make_frames(5, *mugs, embedding_model=DEFAULT_IMAGE_TEXT, room="kitchen")
    memory.append(make_session_events(scene, session_name, events, day=session_name == "tue"))
