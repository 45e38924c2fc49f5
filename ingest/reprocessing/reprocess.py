"""Runs today's models on the stored keyframes: known objects are reclassified, and others are added."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from scenemem.ingest.options import PerceptionOptions
from scenemem.ingest.perception.models import load_models
from scenemem.ingest.reprocessing.derived_events import (
    build_annotation_events,
    build_derived_frame,
    build_detection_events,
)
from scenemem.ingest.reprocessing.known_objects import KnownObjects
from scenemem.ingest.reprocessing.redetection import RedetectedInstance, redetect_instances
from scenemem.memory.derived_sessions import make_detection_session
from scenemem.memory.events import Detection, Frame, Instance
from scenemem.memory.fold.tracking.track_estimate import get_detection_box
from scenemem.memory.geometry.box_array import OrientedBoxArray
from scenemem.memory.geometry.depth_comparison import CROSS_SESSION_TOLERANCE, compare_points, is_inside_box
from scenemem.memory.keyframes import MAX_STORED_DEPTH_M, StoredKeyframe, group_by_session
from scenemem.memory.store import Store


@dataclass(frozen=True, slots=True)
class ReprocessConfig:
    min_iou: float = 0.3  # for an instance to be a known object
    # An instance that overlaps a known object of comparable volume is another segmentation of it, and is not added.
    min_part_containment: float = 0.5
    min_part_volume_ratio: float = 0.05  # a smaller instance is a separate object, such as a book on a sofa
    support_height_m: float = 0.02  # cut from the bottom of a box, to exclude the surface that it stands on
    max_later_keyframes: int = 24  # the nearest ones, which test whether a new object has left since
    max_free_fraction: float = 0.5  # of its surface, in a keyframe that shows that it has left


@dataclass(frozen=True, slots=True)
class ReprocessReport:
    keyframe_count: int
    reclassified_count: int  # known objects that the models found again
    added_count: int  # the increase in the number of objects


def reprocess_keyframes(
    store: Store,
    scene: str,
    keyframes: Sequence[StoredKeyframe],
    options: PerceptionOptions,
    session: str | None = None,
    config: ReprocessConfig = ReprocessConfig(),
) -> ReprocessReport:
    """Reprocess the colour keyframes of `session`, or of all sessions. `keyframes` are in the scene frame."""
    selected = [keyframe for keyframe in keyframes if keyframe.images.colour and session in (None, keyframe.session)]
    if not selected:
        return ReprocessReport(0, 0, 0)
    models, initial_count = load_models(options), _count_objects(store, scene)
    model_name = models.image_text.name if models.image_text else None
    best_instances: dict[str, RedetectedInstance] = {}  # by object id
    for source, source_keyframes in tqdm(group_by_session(selected).items(), unit="session", disable=None, leave=False):
        instances = redetect_instances(source_keyframes, models)
        known_objects, new_instances = KnownObjects(store, scene), []
        for instance in instances:
            object_id, is_part = _match_instance(instance, known_objects, config)
            if object_id:
                best_instances[object_id] = max(instance, best_instances.get(object_id, instance), key=_get_confidence)
            elif not is_part and not _has_left(instance, keyframes, config):
                new_instances.append(instance)
        frames = _build_frames(make_detection_session(store.log, scene, source), new_instances, model_name)
        store.append(build_detection_events(store, source, frames))
    events_by_source = defaultdict(list)
    for object_id, instance in best_instances.items():
        events_by_source[instance.keyframes[0].session].append(_build_reclassification(object_id, instance, model_name))
    for source, events in events_by_source.items():
        store.append(build_annotation_events(scene, source, events))
    return ReprocessReport(len(selected), len(best_instances), _count_objects(store, scene) - initial_count)


def _count_objects(store: Store, scene: str) -> int:
    return int(store.read("query/object_count", scene=scene)[0]["count"])


def _get_confidence(instance: RedetectedInstance) -> float:
    return instance.detection.score * max(instance.class_probabilities.values())


def _match_instance(
    instance: RedetectedInstance, known_objects: KnownObjects, config: ReprocessConfig
) -> tuple[str | None, bool]:
    """Return the id of the known object that `instance` is, and whether it is at least a part of one."""
    position, box = instance.detection.position, get_detection_box(instance.detection)
    ids, boxes = known_objects.find_present(instance.keyframes[-1].time, position, math.hypot(*box.size) / 2)
    if not ids:
        return None, False
    own_box = OrientedBoxArray(np.array([position]), np.array([box.size]), np.array([box.yaw]))
    (iou,), (containment,) = own_box.compute_overlaps(boxes)
    volume_ratios = np.minimum(own_box.volumes / boxes.volumes, boxes.volumes / own_box.volumes)
    is_part = (containment > config.min_part_containment) & (volume_ratios > config.min_part_volume_ratio)
    return ids[iou.argmax()] if iou.max() > config.min_iou else None, bool(is_part.any())


def _has_left(instance: RedetectedInstance, keyframes: Sequence[StoredKeyframe], config: ReprocessConfig) -> bool:
    """Return whether a later session's keyframe shows free space on the instance's surface.

    That session was not asked about this object, so the fold would report it as present.
    """
    centre, box = instance.detection.position, get_detection_box(instance.detection)
    last_keyframe = instance.keyframes[-1]
    points = (instance.surface_keyframe or last_keyframe).load_depth().back_project()
    points = points[is_inside_box(points, centre, box, config.support_height_m)]
    points = points[points[:, 2] > centre[2] - box.size[2] / 2 + config.support_height_m]
    later_keyframes = [
        keyframe
        for keyframe in keyframes
        if keyframe.time > last_keyframe.time and keyframe.session != last_keyframe.session
        if 0 < (centre - keyframe.position) @ keyframe.world_from_camera[:3, 2] < MAX_STORED_DEPTH_M
    ]
    later_keyframes.sort(key=lambda keyframe: math.dist(keyframe.position, centre))
    return len(points) > 0 and any(
        compare_points(keyframe.load_depth(), points, CROSS_SESSION_TOLERANCE)[1].mean() > config.max_free_fraction
        for keyframe in later_keyframes[: config.max_later_keyframes]
    )


def _build_reclassification(object_id: str, instance: RedetectedInstance, model_name: str | None) -> dict[str, Any]:
    return {
        "type": "object_reclassified",
        "time": instance.keyframes[-1].time,
        "object": object_id,
        "names": instance.class_probabilities,
        "embedding": instance.detection.embedding,
        "embedding_model": model_name,
    }


def _build_frames(session: str, instances: list[RedetectedInstance], model_name: str | None) -> list[Frame]:
    """Return a frame for each keyframe that shows an instance. An instance's first detection has its appearance."""
    detections_by_keyframe: dict[StoredKeyframe, list[Detection]] = defaultdict(list)
    for instance in instances:
        detection, fields = instance.detection, instance.detection.instance
        assert fields
        for index, keyframe in enumerate(instance.keyframes):
            surface = fields.surface if keyframe is instance.surface_keyframe else None
            detections_by_keyframe[keyframe].append(
                replace(detection, embedding=None, crop=None, instance=Instance(fields.id, surface=surface))
                if index
                else replace(detection, instance=replace(fields, surface=surface))
            )
    surface_keyframes = {instance.surface_keyframe for instance in instances}
    return [
        build_derived_frame(session, keyframe, detections_by_keyframe[keyframe]).model_copy(
            update={
                "embedding_model": model_name,
                "keyframe": keyframe.images if keyframe in surface_keyframes else None,
            }
        )
        for keyframe in sorted(detections_by_keyframe, key=lambda keyframe: keyframe.seq)
    ]
