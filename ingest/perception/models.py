"""Loads perception's neural networks, and runs them on batches of frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from PIL import Image

from scenemem.ingest.models.detector import Detector, has_open_vocabulary
from scenemem.ingest.models.image_text import ImageText, get_shared_image_text
from scenemem.ingest.models.segmenter import Segmenter
from scenemem.ingest.options import PerceptionOptions
from scenemem.ingest.perception.detection_nms import suppress_duplicate_boxes
from scenemem.ingest.perception.frames.keyframe import Keyframe, ModelOutputs
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame
from scenemem.ingest.perception.frames.thumbnails import build_person_mask, redact_image
from scenemem.ingest.perception.vocabulary import ClassVocabulary, format_class_prompt, load_class_priors
from scenemem.memory.geometry.arrays import Floats, Mask

PERSON_LABELS = frozenset({"person", "people", "human", "man", "woman", "child"})
MIN_PERSON_SCORE = 0.5  # low: redacting a coat by mistake costs less than storing a face
DETECTOR_SHORT_SIDE_PX = 320  # a third of the inference time at 480; 3D segmentation recovers the missed objects


@dataclass(frozen=True)
class PerceptionModels:
    """The networks of one perception pipeline, and the class vocabulary that they share."""

    detector: Detector
    image_text: ImageText | None = None
    segmenter: Segmenter | None = None
    keep_people: bool = False  # report people as objects, and do not redact them
    labels: Sequence[str] = ()  # if not empty, the only classes to report
    extra_class_names: Sequence[str] = ()  # added to the image-text model's vocabulary
    store_images: bool = True

    @cached_property
    def vocabulary(self) -> ClassVocabulary:
        return ClassVocabulary([*self.labels, *self.extra_class_names] if self.image_text else self.detector.classes)

    @cached_property
    def class_embeddings(self) -> Floats | None:
        """(classes, dimensions) text embeddings of the vocabulary; None without an image-text model."""
        if self.image_text is None:
            return None
        built_in_embeddings = self.image_text.embed_texts_cached(tuple(map(format_class_prompt, load_class_priors())))
        extra_names = self.vocabulary.names[len(load_class_priors()) :]
        return np.vstack(
            [built_in_embeddings, *self.image_text.embed_texts(list(map(format_class_prompt, extra_names)))]
        )

    @cached_property
    def reported_classes(self) -> Mask:
        """(classes,) whether objects of each class are written to the log."""
        vocabulary = self.vocabulary
        requested = [
            vocabulary.names[index]
            for label in self.labels
            if (index := vocabulary.find_class_index(label)) is not None
        ]
        selected = vocabulary.get_class_mask(*requested) if requested else ~vocabulary.is_structure
        return selected & (self.keep_people | ~vocabulary.get_class_mask(*PERSON_LABELS))

    @property
    def can_store_images(self) -> bool:
        """Also false if people must be redacted but the detector has no person class."""
        return self.store_images and (self.keep_people or not PERSON_LABELS.isdisjoint(self.detector.classes))

    def run_inference(
        self, frames: Sequence[RgbdFrame | Keyframe], *, with_patches: bool = True
    ) -> list[tuple[ModelOutputs, Mask]]:
        """Run the models on a batch of equally sized `frames`. Return each frame's outputs and (H, W) person mask."""
        images = [frame.colour for frame in frames]
        patch_grids = (
            self.image_text.embed_patches(images) if self.image_text and with_patches else [None] * len(frames)
        )
        boxes_by_frame = self.detector.detect(images, min(self.detector.min_score, MIN_PERSON_SCORE))
        results = []
        for frame, patch_embeddings, raw_boxes in zip(frames, patch_grids, boxes_by_frame, strict=True):
            person_boxes = [] if self.keep_people else [box for box in raw_boxes if box.label in PERSON_LABELS]
            boxes = suppress_duplicate_boxes(
                [box for box in raw_boxes if box.score >= self.detector.min_score and box not in person_boxes]
            )
            person_mask = build_person_mask(person_boxes, frame.colour.shape)
            masks = (
                list(map(Image.fromarray, self.segmenter.predict_masks(frame.colour, boxes)))
                if self.segmenter
                else None
            )
            normalized_boxes = [box.scale(1 / frame.colour.shape[1], 1 / frame.colour.shape[0]) for box in boxes]
            outputs = ModelOutputs(redact_image(frame.colour, person_mask), patch_embeddings, normalized_boxes, masks)
            results.append((outputs, person_mask))
        return results


@lru_cache(maxsize=1)  # a process that ingests several recordings loads the models once
def load_models(options: PerceptionOptions) -> PerceptionModels:
    """Load the models that `options` names, downloading their weights on first use."""
    labels = [label.lower() for label in options.labels]
    # An open-vocabulary detector must also detect people, for redaction. A closed-set detector keeps all its classes,
    # since every vote helps classification.
    detector_labels = [*labels, "person"] if labels and has_open_vocabulary(options.detector) else []
    detector = Detector(
        options.detector,
        detector_labels,
        threshold=options.threshold,
        device=options.device,
        max_short_side_px=DETECTOR_SHORT_SIDE_PX,
    )
    image_text = get_shared_image_text(options.image_text, options.device) if options.image_text else None
    if image_text is None:
        detector.validate_labels(labels)
    return PerceptionModels(
        detector,
        image_text,
        Segmenter(options.masks, device=options.device) if options.masks else None,
        options.people or bool(PERSON_LABELS.intersection(labels)),
        labels,
        store_images=options.keyframes != "none",
    )
