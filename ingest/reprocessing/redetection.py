"""Runs the perception frontend on one session's stored keyframes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame
from scenemem.ingest.perception.frontend import SEQS_PER_FRAME, PerceptionFrontend
from scenemem.ingest.perception.models import PerceptionModels
from scenemem.ingest.pipeline import IngestPipelineConfig
from scenemem.memory.events import Detection, Frame, Instance
from scenemem.memory.keyframes import StoredKeyframe


@dataclass(slots=True)
class RedetectedInstance:
    """The final estimate of one instance, in the frame of the keyframes' poses."""

    detection: Detection  # with its latest class probabilities and embedding
    keyframes: list[StoredKeyframe]  # those that show it
    surface_keyframe: StoredKeyframe | None = None  # the one that `Instance.surface` refers to

    @property
    def class_probabilities(self) -> dict[str, float]:
        """The class probabilities given that it is an object. `Instance.names` are joint with the detection's score.

        The label is first, and as probable as any other, since a generic label is not among the classes.
        """
        label, names = self.detection.label, (self.detection.instance and self.detection.instance.names) or {}
        total = max(self.detection.score, sum(names.values())) or 1.0
        names = {name: round(probability / total, 3) for name, probability in names.items()}
        return {label: 0.0} | names | {label: max(names.values(), default=self.detection.score)}


def load_rgbd_frame(index: int, keyframe: StoredKeyframe) -> RgbdFrame | None:
    """Return the keyframe with its depth resampled to the colour image's size, or None if it has no colour."""
    if (colour := keyframe.load_colour()) is None:
        return None
    view, (height, width) = keyframe.load_depth(), colour.shape[:2]
    depth = np.array(Image.fromarray(view.depth).resize((width, height), Image.Resampling.NEAREST))
    intrinsics = view.intrinsics.scale(width / view.depth.shape[1], height / view.depth.shape[0])
    return RgbdFrame(index, keyframe.time, keyframe.world_from_camera, colour.copy(), depth, intrinsics)


def redetect_instances(keyframes: Sequence[StoredKeyframe], models: PerceptionModels) -> list[RedetectedInstance]:
    instances: dict[int, RedetectedInstance] = {}
    for frame in _run_frontend(keyframes, models):
        keyframe = keyframes[frame.seq // SEQS_PER_FRAME]
        for detection in frame.detections:
            if not (instance := detection.instance):
                continue
            entry = instances.setdefault(instance.id, RedetectedInstance(detection, []))
            entry.detection = _update_estimate(entry.detection, detection)
            entry.keyframes.append(keyframe)
            entry.surface_keyframe = keyframe if instance.surface else entry.surface_keyframe
            for absorbed_id in instance.absorbs or ():
                instances.pop(absorbed_id, None)
    return list(instances.values())


def _run_frontend(keyframes: Sequence[StoredKeyframe], models: PerceptionModels) -> Iterator[Frame]:
    frontend = PerceptionFrontend(keyframes[0].scene, keyframes[0].session, models, every_frame=True)
    batch_size, window_size = models.detector.batch_size, IngestPipelineConfig().window_keyframes
    for start in range(0, len(keyframes), batch_size):
        batch = (load_rgbd_frame(*entry) for entry in enumerate(keyframes[start : start + batch_size], start))
        if frames := list(filter(None, batch)):
            frontend.add_frames(frames)
        is_last = start + batch_size >= len(keyframes)
        if is_last or frontend.pending_count >= window_size:
            events = frontend.finish_session() if is_last else frontend.flush_events()
            yield from (Frame(**event) for event in events if event["type"] == "frame")


def _update_estimate(older: Detection, newer: Detection) -> Detection:
    """Return `newer` with the fields that the frontend sends only once. Room ids are dropped, so no room changes."""
    old, new = older.instance, newer.instance
    assert old and new
    instance = Instance(
        new.id,
        names=new.names or old.names,
        prior_presence=old.prior_presence if new.prior_presence is None else new.prior_presence,
        surface=new.surface or old.surface,
    )
    return replace(
        newer,
        instance=instance,
        embedding=newer.embedding or older.embedding,
        crop=newer.crop or older.crop,
        attributes=newer.attributes or older.attributes,
    )
