"""Keyframes: posed depth and colour images in the log. Encodes them for a frame event, and reads them back."""

import base64
import io
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from PIL import Image

from scenemem.memory.events import DepthKeyframe, Frame
from scenemem.memory.geometry.arrays import Floats, RgbImage, make_pose_matrix
from scenemem.memory.geometry.camera import MILLIMETRES_PER_METRE, Intrinsics
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.geometry.transforms import RigidTransform
from scenemem.memory.log import EventLog
from scenemem.memory.log.image_blobs import PNG_DATA_URL_PREFIX, encode_jpeg_url

MAX_STORED_DEPTH_M = 5.0
DEPTH_STEP_MM = 4  # far below the sensor noise; a coarser step compresses better
# These keep even an image of noise within the size limit of an event's image field.
MAX_DEPTH_SIDE_PX = 400
MAX_COLOUR_SIDE_PX = 640
COLOUR_JPEG_QUALITY = 75


def encode_keyframe(view: PosedDepth, colour: RgbImage | None = None) -> DepthKeyframe:
    """Compress the images for a frame event. `colour` has the field of view of `view`, at any resolution."""
    view = view.subsample(1 + max(view.depth.shape) // MAX_DEPTH_SIDE_PX)
    steps = np.rint(view.depth * (view.depth < MAX_STORED_DEPTH_M) * MILLIMETRES_PER_METRE / DEPTH_STEP_MM)
    png = io.BytesIO()
    Image.fromarray((steps * DEPTH_STEP_MM).astype(np.uint16)).save(png, "PNG")
    fx, fy, cx, cy = (round(value, 3) for value in astuple(view.intrinsics))
    return DepthKeyframe(
        depth=PNG_DATA_URL_PREFIX + base64.b64encode(png.getvalue()).decode(),
        intrinsics=(fx, fy, cx, cy),
        colour=None if colour is None else _encode_colour(colour),
    )


def _encode_colour(colour: RgbImage) -> str:
    image, jpeg = Image.fromarray(colour), io.BytesIO()
    image.thumbnail((MAX_COLOUR_SIDE_PX, MAX_COLOUR_SIDE_PX))
    image.save(jpeg, "JPEG", quality=COLOUR_JPEG_QUALITY, optimize=True)
    return encode_jpeg_url(jpeg.getvalue())


@dataclass(frozen=True, slots=True, eq=False)
class StoredKeyframe:
    """A keyframe in the log. Each `load_` call reads and decodes its image, and nothing is cached."""

    log: EventLog
    scene: str
    session: str
    seq: int
    time: float
    world_from_camera: Floats  # (4, 4)
    images: DepthKeyframe  # refers to them by hash
    is_evidence: bool  # it shows a change, or an instance's `surface` refers to it

    @classmethod
    def from_frame(cls, log: EventLog, frame: Frame) -> Self | None:
        """Return the keyframe of a frame that was read from `log`, or None if it has none or that was pruned."""
        if not frame.keyframe or not log.get_image_size(frame.scene, frame.keyframe.depth):
            return None
        pose = make_pose_matrix(RigidTransform.from_pose(frame.position, frame.orientation))
        has_surface = any(detection.instance and detection.instance.surface for detection in frame.detections)
        is_evidence = has_surface or any(evidence.log_odds < 0 for evidence in frame.presence or ())
        return cls(log, frame.scene, frame.session, frame.seq, frame.time, pose, frame.keyframe, is_evidence)

    @property
    def position(self) -> Floats:
        """(3,): of the camera."""
        return self.world_from_camera[:3, 3]

    @property
    def image_hashes(self) -> list[str]:
        return [self.images.depth, *filter(None, [self.images.colour])]

    def load_depth(self) -> PosedDepth:
        png = io.BytesIO(self.log.read_image(self.scene, self.images.depth))
        depth = np.asarray(Image.open(png, formats=["PNG"]), np.float32) / np.float32(MILLIMETRES_PER_METRE)
        return PosedDepth.from_pose(depth, Intrinsics(*self.images.intrinsics), self.world_from_camera)

    def load_colour(self) -> RgbImage | None:
        """Return the colour image, which has the depth image's field of view, or None if there is none."""
        if not (jpeg := self.images.colour and self.log.read_image(self.scene, self.images.colour)):
            return None
        return np.asarray(Image.open(io.BytesIO(jpeg), formats=["JPEG"]).convert("RGB"))


def group_by_session(keyframes: Iterable[StoredKeyframe]) -> dict[str, list[StoredKeyframe]]:
    groups: dict[str, list[StoredKeyframe]] = {}
    for keyframe in keyframes:
        groups.setdefault(keyframe.session, []).append(keyframe)
    return groups


def read_keyframes(log: EventLog, scene: str, session: str | None = None) -> Iterator[StoredKeyframe]:
    """Yield the keyframes of `session`, or of all sessions, in log order. No other event is read.

    Poses and times are as logged: in each session's own frame, before any amendment.
    """
    for offset, _ in log.find_keyframe_offsets(scene, session):
        frame = log.read_event(scene, offset)
        if isinstance(frame, Frame) and (keyframe := StoredKeyframe.from_frame(log, frame)):
            yield keyframe
