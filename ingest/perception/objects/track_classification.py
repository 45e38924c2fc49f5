"""Classifies tracks from the crops of their best views, and decides which of them are reported as objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scenemem.ingest.perception.frames.thumbnails import crop_image, encode_thumbnail, redact_image, resize_mask
from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.models import PerceptionModels
from scenemem.ingest.perception.objects.crop_classification import CropClassification, classify_crops
from scenemem.ingest.perception.objects.instance_tracker import TrackedInstance
from scenemem.ingest.perception.objects.object_instance import InstanceView, ObjectInstance
from scenemem.ingest.perception.segments.frame_segmentation import SMALL_OBJECT_CROP_SCALE
from scenemem.memory.geometry.arrays import RgbImage


@dataclass(frozen=True, slots=True)
class TrackClassificationConfig:
    reclassify_quality_ratio: float = 1.5  # a track is classified again from a view that is this much better
    max_structure_probability: float = 0.5  # of wall, floor or ceiling, after crop classification
    min_confirmation_probability: float = 0.3  # of a requested label, and of the label of a detector-only instance
    # A label needs this joint probability with the confidence. Else a broader term is chosen.
    min_label_probability: float = 0.25
    small_object_crop_count: int = 3  # the best views from which a small object is classified,
    min_multi_crop_objectness: float = 0.85  # if it is this probable. Otherwise one is used


class ClassifiedTrack(NamedTuple):
    track: TrackedInstance
    view: InstanceView  # the best that was searched for people, and so may be stored
    classification: CropClassification
    crop_url: str | None  # None if images may not be stored


def classify_tracks(
    models: PerceptionModels,
    local_map: LocalMap,
    matches: Sequence[tuple[ObjectInstance, TrackedInstance]],
    first_pending: int,
    config: TrackClassificationConfig = TrackClassificationConfig(),
) -> list[ClassifiedTrack]:
    """Classify the tracks that are new, have absorbed others, or have a much better view. Each is updated in place."""
    selected: dict[int, tuple[ObjectInstance, TrackedInstance, InstanceView]] = {}
    for instance, track in matches:
        first_index = first_pending if instance.is_small_object else 0  # its view must yet be stored as a keyframe
        views = [
            view
            for view in instance.views
            if view.keyframe_index >= first_index and local_map.keyframes[view.keyframe_index].model_outputs
        ]
        if views and max(instance.keyframe_indices) >= first_pending:
            best = max(views, key=lambda view: view.quality)
            if best.quality > config.reclassify_quality_ratio * track.view_quality or track.absorbed_ids:
                selected.setdefault(track.id, (instance, track, best))
    instances = [instance for instance, _, _ in selected.values()]
    if models.image_text and models.class_embeddings is not None and selected:
        crops = [
            [_get_crop(local_map, view) for view in _select_crop_views(instance, best, config)]
            for instance, _, best in selected.values()
        ]
        results = classify_crops(models.image_text, models.class_embeddings, instances, crops)
    else:
        results = [CropClassification(instance.probabilities) for instance in instances]
    classified = []
    for (instance, track, view), result in zip(selected.values(), results, strict=True):
        track.view_quality = view.quality
        _update_track(models, instance, track, result, config)
        crop_url = encode_thumbnail(_get_storable_crop(local_map, view)) if models.can_store_images else None
        classified.append(ClassifiedTrack(track, view, result, crop_url))
    return classified


def label_track(models: PerceptionModels, track: TrackedInstance, config: TrackClassificationConfig) -> None:
    """Set the track's label. If the user has named the classes, or only the detector runs, it is always a class."""
    probabilities, vocabulary = track.probabilities * models.reported_classes, models.vocabulary
    if models.labels or not models.image_text:
        track.label = vocabulary.names[probabilities.argmax()]
    else:
        track.label = vocabulary.choose_label(probabilities * track.confidence, config.min_label_probability)


def _select_crop_views(
    instance: ObjectInstance, best: InstanceView, config: TrackClassificationConfig
) -> Sequence[InstanceView]:
    if not instance.is_small_object:
        return [best]
    return instance.views[
        : config.small_object_crop_count if instance.objectness > config.min_multi_crop_objectness else 1
    ]


def _get_crop(local_map: LocalMap, view: InstanceView) -> RgbImage:
    if view.small_object:
        return view.small_object.crop
    outputs = local_map.keyframes[view.keyframe_index].model_outputs
    assert outputs
    return crop_image(outputs.colour, view.corners)


def _get_storable_crop(local_map: LocalMap, view: InstanceView) -> RgbImage:
    """Return the crop without transients."""
    keyframe = local_map.keyframes[view.keyframe_index]
    if not view.small_object:
        return crop_image(keyframe.storable_colour, view.corners)
    assert keyframe.transient_mask is not None
    mask = resize_mask(keyframe.transient_mask, keyframe.colour.shape)
    return redact_image(view.small_object.crop, crop_image(mask, view.corners, SMALL_OBJECT_CROP_SCALE, aspect=1.0))


def _update_track(
    models: PerceptionModels,
    instance: ObjectInstance,
    track: TrackedInstance,
    result: CropClassification,
    config: TrackClassificationConfig,
) -> None:
    is_structure, is_reported_class = models.vocabulary.is_structure, models.reported_classes
    track.probabilities = result.probabilities * ~is_structure
    track.embedding, track.is_small_object = result.embedding, instance.is_small_object
    is_object = result.probabilities[is_structure].sum() < config.max_structure_probability and not result.is_part
    is_object &= (
        instance.detector_classes is None
        or result.probabilities[instance.detector_classes].sum() > config.min_confirmation_probability
    )
    if models.labels:
        is_object &= track.probabilities[is_reported_class].sum() > config.min_confirmation_probability
    track.is_reported |= bool(is_object and (models.labels or is_reported_class[track.probabilities.argmax()]))
