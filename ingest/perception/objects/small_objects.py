"""Makes object instances of the clusters of supported segments, and reconciles them with the other instances."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.objects.object_instance import ObjectInstance
from scenemem.ingest.perception.objects.proposals import SIZE_PENALTY_LOG_ODDS
from scenemem.ingest.perception.segments.clustering import SegmentCluster
from scenemem.ingest.perception.segments.frame_segmentation import SMALL_OBJECT_CROP_SCALE
from scenemem.memory.geometry.box_array import OrientedBoxArray


@dataclass(frozen=True, slots=True)
class SmallObjectConfig:
    # Two boxes are of one object if their intersection is this much of the smaller, and their sizes are comparable.
    duplicate_containment: float = 0.5
    duplicate_min_iou: float = 0.12
    max_duplicate_side_m: float = 0.7  # a larger box is furniture, which no small object replaces


def add_small_objects(
    local_map: LocalMap,
    clusters: Sequence[SegmentCluster],
    instances: Sequence[ObjectInstance],
    config: SmallObjectConfig = SmallObjectConfig(),
) -> list[ObjectInstance]:
    """Return `instances` and the small objects. A small object replaces an instance of the same object."""
    small_objects = [instance for cluster in clusters if (instance := _build_instance(local_map, cluster))]
    # Non-maximum suppression, in which the most probable small objects come first.
    candidates = [*small_objects, *instances]
    boxes = OrientedBoxArray.concatenate([instance.box for instance in candidates])
    iou, containment = boxes[: len(small_objects)].compute_overlaps(boxes)
    is_duplicate = (containment > config.duplicate_containment) & (iou > config.duplicate_min_iou)
    is_duplicate &= boxes.sizes.max(axis=1) < config.max_duplicate_side_m
    is_kept = np.ones(len(candidates), bool)
    for index, duplicate_index in np.argwhere(np.triu(is_duplicate, 1)):
        if is_kept[index] and is_kept[duplicate_index]:
            kept, duplicate = candidates[index], candidates[duplicate_index]
            kept.objectness = max(kept.objectness, duplicate.objectness)
            kept.keyframe_indices = sorted({*kept.keyframe_indices, *duplicate.keyframe_indices})
            if not duplicate.is_small_object:
                kept.replaced = kept.replaced or duplicate
            is_kept[duplicate_index] = False
    for index, instance in enumerate(candidates[: len(small_objects)]):
        is_enclosing = is_kept & (containment[index] > config.duplicate_containment)
        instance.enclosing_classes = [
            int(other.probabilities.argmax())
            for other in compress(candidates, is_enclosing)
            if not other.is_small_object
        ]
    return list(compress(candidates, is_kept))


def _build_instance(local_map: LocalMap, cluster: SegmentCluster) -> ObjectInstance | None:
    """Return None if the detector has run on none of its views, or has found a person in each of those."""
    keyframes = local_map.keyframes
    views = [
        view
        for view in cluster.views
        if not keyframes[view.keyframe_index].shows_person(view.corners, SMALL_OBJECT_CROP_SCALE)
    ]
    if not any(keyframes[view.keyframe_index].model_outputs for view in views):
        return None
    bottom_heights = cluster.box.bottoms - local_map.floor.camera_floor_z[views[0].keyframe_index]
    (penalties,) = local_map.vocabulary.compute_size_penalties(cluster.box.sizes, bottom_heights)
    return ObjectInstance(
        box=cluster.box,
        keyframe_indices=cluster.keyframe_indices,
        views=views,
        embedding=None,
        appearance_logits=np.zeros_like(penalties),
        prior_logits=-SIZE_PENALTY_LOG_ODDS * penalties,
        objectness=cluster.objectness,
    )
