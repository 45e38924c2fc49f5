"""A ray-cast room with a table and small objects, and stand-in models that tell its objects by colour."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from scenemem.ingest.options import PerceptionOptions
from scenemem.ingest.perception.change_detection.reference_map import ReferenceMapConfig, read_reference_maps
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame
from scenemem.ingest.perception.frontend import PerceptionFrontend
from scenemem.ingest.perception.models import PerceptionModels
from scenemem.ingest.perception.vocabulary import format_class_prompt
from scenemem.memory.geometry.arrays import make_yaw_rotation
from scenemem.memory.geometry.camera import Intrinsics
from tests.support.events import DAY_S
from tests.support.synthetic_room import MONDAY, ColourDetector, compute_orbit_pose, look_at, render_rgbd

INTRINSICS = Intrinsics(250.0, 250.0, 159.5, 119.5)
SHAPE = (240, 320)
FURNITURE = {
    "table": ((0.0, 0.0, 0.35), (1.0, 0.8, 0.7), (120, 80, 40)),
    "cabinet": ((-2.6, 1.0, 0.9), (0.8, 1.4, 1.8), (90, 90, 90)),
    "chest": ((1.5, -2.1, 0.4), (1.2, 0.8, 0.8), (60, 60, 60)),
}
MUG = {"mug": ((0.1, 0.1, 0.74), (0.08, 0.08, 0.08), (0, 0, 255))}
SHOE = {"shoe": ((0.9, -0.5, 0.04), (0.25, 0.1, 0.08), (255, 0, 0))}
ENVELOPE = {"envelope": ((-0.2, -0.15, 0.701), (0.3, 0.22, 0.002), (0, 255, 255))}
FRONT_POSE = look_at((2.2, -0.3, 1.5), (0.3, -0.1, 0.4))
ORBIT_STEPS = range(0, 57, 4)


@lru_cache(maxsize=64)
def _render_images(pose_bytes, objects):
    return render_rgbd(np.frombuffer(pose_bytes).reshape(4, 4), INTRINSICS, SHAPE, objects=FURNITURE | dict(objects))


def render_frame(pose, objects, seed=0):
    colour, depth = _render_images(pose.tobytes(), tuple(objects.items()))
    noise = np.random.default_rng(seed).normal(0, 0.001 * depth**2)
    return RgbdFrame(0, 0.0, pose, colour, (depth + noise).astype(np.float32), INTRINSICS)


def make_transform(yaw, translation):
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = make_yaw_rotation(yaw), translation
    return transform


class ColourImageText:
    """A stand-in for SigLIP, which knows no ray-cast boxes. Blue is a mug, red shoes, cyan papers, the rest wall."""

    name, logit_scale = "colours", 100.0
    _CLASSES = ("papers", "mug", "shoes", "wall")

    def embed_images(self, images, _side_px):
        has_colour = [
            [(np.ptp(image, axis=-1) * (image[..., c] > 200) > 200).any() for c in (1, 2, 0)] for image in images
        ]
        return np.eye(4, dtype=np.float32)[[[*flags, True].index(True) for flags in has_colour]]

    def embed_patches(self, images):
        return np.tile(np.float16([0, 0, 0, 1]), (len(images), 15, 20, 1))

    def embed_texts(self, prompts):
        return np.float32([[text == format_class_prompt(name) for name in self._CLASSES] for text in prompts])

    embed_texts_cached = embed_texts


def load_colour_models(**fields):
    return PerceptionModels(ColourDetector(("person",)), ColourImageText(), **fields)


def ingest_orbit(
    harness,
    day,
    objects,
    *,
    models=load_colour_models,
    transforms=None,
    options=PerceptionOptions(),
    map_config=ReferenceMapConfig(),
):
    """Ingest and fold the session `day<day>`. `transforms` is each frame's `session_from_world`. Return its frames."""
    session, fingerprint = f"day{day}", options.fingerprint
    references = read_reference_maps(harness.log, "scene", session, fingerprint, map_config)
    frontend = PerceptionFrontend("scene", session, models, references=references, fingerprint=fingerprint)
    for index, step in enumerate(ORBIT_STEPS):
        frame = render_frame(pose := compute_orbit_pose(step), objects, seed=day * 100 + index)
        pose = transforms[index] @ pose if transforms else pose
        frontend.add_frames([replace(frame, index=index, time=MONDAY + day * DAY_S + index, world_from_camera=pose)])
    harness.log.append(frontend.finish_session())
    harness.runner.fold_to_offset(harness.log.get_head("scene").offset)
    return [event for event in harness.log.read_events("scene", session) if event.type == "frame"]
