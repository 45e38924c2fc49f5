"""Object instances from lifted 2D detections, for objects too small, thin or dark to be segmented in 3D."""

from collections.abc import Iterator, Sequence

import numpy as np

from scenemem.ingest.models.detector import BoundingBox2D
from scenemem.ingest.perception.detection_nms import find_duplicate_detections
from scenemem.ingest.perception.lifting import lift
from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.mapping.segment_projection import SupervoxelProjection
from scenemem.ingest.perception.objects.object_instance import ObjectInstance, score_view
from scenemem.ingest.perception.objects.proposals import (
    DETECTOR_VOTE_LOG_ODDS,
    SIZE_PENALTY_LOG_ODDS,
    compute_floor_extension,
)
from scenemem.memory.events import Detection
from scenemem.memory.geometry.box_array import OrientedBoxArray

MIN_DETECTIONS = 3  # keyframes in which an object must be detected
MAX_SIZE_PENALTY = 0.2  # above it, the box took its depth from another surface or covers only part of the object
# Two detections are associated if they meet any of these thresholds.
SAME_CLASS_MIN_CONTAINMENT = 0.4
SAME_CLASS_MAX_DISTANCE_M = 0.15
CROSS_CLASS_MIN_IOU = 0.4
# A candidate duplicates an existing instance by IoU alone, or by containment if that may have the candidate's class.
DUPLICATE_MIN_IOU = 0.2
DUPLICATE_MIN_CONTAINMENT = 0.3
DUPLICATE_MIN_PROBABILITY = 0.01  # low, since the detector confuses similar classes, such as handbag and backpack
FALSE_DETECTION_PROBABILITY = 0.8  # an instance is false only if each of its detections is, and their errors correlate
NO_VOTE_LOGIT = -30.0  # of a class without detector votes, when there is no image-text model


def extract_detector_instances(
    local_map: LocalMap, existing: Sequence[ObjectInstance], min_detections: int = MIN_DETECTIONS
) -> Iterator[ObjectInstance]:
    """Cluster the lifted 2D detections greedily across keyframes, and yield the objects that `existing` lacks."""
    vocabulary = local_map.vocabulary
    observations = [
        (projection.keyframe_index, image_box, detection, class_index)
        for projection in local_map.projections
        for image_box, detection in _lift_detections(local_map, projection)
        if (class_index := vocabulary.find_class_index(image_box.label)) is not None
    ]
    if not observations:
        return
    observations.sort(key=lambda observation: -observation[2].score * (observation[2].quality or 1))
    keyframe_indices, image_boxes, detections, classes = (
        np.array(column) for column in zip(*observations, strict=True)
    )
    boxes = OrientedBoxArray(
        np.array([detection.position for detection in detections]),
        np.array([detection.size for detection in detections]),
        np.radians([detection.yaw_deg for detection in detections]),
    )
    existing_boxes = OrientedBoxArray.concatenate([instance.box for instance in existing])
    existing_probabilities = np.array([instance.probabilities for instance in existing]).reshape(
        len(existing), len(vocabulary.names)
    )

    unassigned = np.ones(len(observations), bool)
    for seed in range(len(observations)):
        if not unassigned[seed]:
            continue
        (iou,), (containment,) = boxes[[seed]].compute_overlaps(boxes)
        is_near = np.linalg.norm(boxes.centres - boxes.centres[seed], axis=1) < SAME_CLASS_MAX_DISTANCE_M
        is_match = unassigned & np.where(
            classes == classes[seed], (containment > SAME_CLASS_MIN_CONTAINMENT) | is_near, iou > CROSS_CLASS_MIN_IOU
        )
        # Two detections in one keyframe are two objects, so each keyframe contributes only its best match.
        matches = np.flatnonzero(is_match)[np.argsort(-iou[is_match], kind="stable")]
        members = matches[np.unique(keyframe_indices[matches], return_index=True)[1]]
        unassigned[members] = False
        if len(members) < min_detections:
            continue
        votes = np.bincount(classes[members], minlength=len(vocabulary.names)) / len(members)
        spread_votes, box = vocabulary.spread_votes(votes), _compute_consensus_box(boxes[members])
        bottom_heights = box.bottoms - local_map.floor.camera_floor_z[keyframe_indices[seed]]
        if local_map.semantics:
            penalties = vocabulary.compute_size_penalties(box.sizes, bottom_heights)[0]
            if penalties[spread_votes >= votes.max()].min() > MAX_SIZE_PENALTY:
                continue
            prior_logits = (
                vocabulary.prior_log_odds + DETECTOR_VOTE_LOG_ODDS * spread_votes - SIZE_PENALTY_LOG_ODDS * penalties
            )
        else:
            prior_logits = np.log(np.maximum(votes, np.exp(NO_VOTE_LOGIT)))
        box = box.extend(
            compute_floor_extension(vocabulary, np.array([votes.argmax()]), bottom_heights), np.zeros((1, 2))
        )
        (iou,), (containment,) = box.compute_overlaps(existing_boxes)
        is_similar = existing_probabilities @ spread_votes > DUPLICATE_MIN_PROBABILITY
        if not ((iou > DUPLICATE_MIN_IOU) | (is_similar & (containment > DUPLICATE_MIN_CONTAINMENT))).any():
            views = [
                score_view(keyframe_indices[index], np.array(image_boxes[index].corners), image_boxes[index].area, 1)
                for index in members
            ]
            yield ObjectInstance(
                box=box,
                keyframe_indices=keyframe_indices[members].tolist(),
                views=views,
                embedding=None,
                appearance_logits=np.zeros_like(votes),
                prior_logits=prior_logits,
                objectness=1 - FALSE_DETECTION_PROBABILITY ** len(members),
                detector_classes=spread_votes > 0,
            )
            existing_boxes = OrientedBoxArray.concatenate([existing_boxes, box])
            existing_probabilities = np.vstack([existing_probabilities, votes])


def _lift_detections(local_map: LocalMap, projection: SupervoxelProjection) -> list[tuple[BoundingBox2D, Detection]]:
    """Return a keyframe's 2D boxes with their 3D detections in the local map's frame, without duplicates."""
    outputs, voxels = projection.model_outputs, local_map.keyframes[projection.keyframe_index].voxels
    image_size, floor_z = voxels.depth.shape[::-1], float(local_map.floor.camera_floor_z[projection.keyframe_index])
    detections = lift(
        [box.scale(*image_size) for box in outputs.boxes],
        voxels.depth,
        voxels.intrinsics,
        voxels.origin_from_camera,
        floor_z=None if np.isnan(floor_z) else floor_z,
        masks=None if outputs.masks is None else [np.asarray(mask.resize(image_size)) for mask in outputs.masks],
    )
    duplicates = find_duplicate_detections(detections)
    return [
        (outputs.boxes[index], detection)
        for index, detection in enumerate(detections)
        if detection and index not in duplicates
    ]


def _compute_consensus_box(boxes: OrientedBoxArray) -> OrientedBoxArray:
    """Return the medoid of one object's `boxes` by IoU, moved to their median centre."""
    medoid = boxes[[boxes.compute_overlaps(boxes)[0].sum(axis=1).argmax()]]
    return OrientedBoxArray(np.median(boxes.centres, axis=0, keepdims=True), medoid.sizes, medoid.yaws)
