"""Zero-shot classification of each instance's best crop: class and colour."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from scenemem.ingest.geometry.camera import RgbImage
from scenemem.ingest.models.image_text import ImageText
from scenemem.ingest.perception.array_utils import normalize_vectors
from scenemem.ingest.perception.frames.thumbnails import THUMBNAIL_SIDE_PX
from scenemem.ingest.perception.objects.object_instance import ObjectInstance
from scenemem.ingest.perception.vocabulary import LOGIT_SCALE
from scenemem.memory.geometry.arrays import Floats

COLOURS = ("black", "white", "grey", "brown", "beige", "red", "orange", "yellow", "green", "blue", "purple", "pink")
MIN_COLOUR_PROBABILITY = 0.5


@dataclass(frozen=True, slots=True)
class CropClassification:
    probabilities: Floats  # (classes,)
    embedding: Floats | None = None  # the normalised sum of the crop's embedding and the mean patch embedding
    attributes: tuple[str, ...] = ()
    is_part: bool = False  # it has the appearance of an instance that encloses it, as a leaf has of its plant


def classify_crops(
    model: ImageText, class_embeddings: Floats, instances: Sequence[ObjectInstance], crops: Sequence[Sequence[RgbImage]]
) -> list[CropClassification]:
    """Embed each instance's crops, and combine their mean with the instance's own logits."""
    embeddings = model.embed_images([crop for group in crops for crop in group], THUMBNAIL_SIDE_PX)
    results = []
    for instance, group in zip(instances, np.split(embeddings, np.cumsum(list(map(len, crops)))[:-1]), strict=True):
        crop_embedding = normalize_vectors(group.sum(axis=0))
        crop_logits = LOGIT_SCALE * class_embeddings @ crop_embedding
        probabilities = _compute_probabilities(instance, crop_logits)
        embedding = (
            crop_embedding if instance.embedding is None else normalize_vectors(crop_embedding + instance.embedding)
        )
        is_part = not instance.replaced and crop_logits.argmax() in instance.enclosing_classes
        results.append(CropClassification(probabilities, embedding, classify_colour(model, crop_embedding), is_part))
    return results


def _compute_probabilities(instance: ObjectInstance, crop_logits: Floats) -> Floats:
    if not instance.is_small_object:
        posterior: Floats = softmax(fuse_appearance_logits(instance, crop_logits) + instance.prior_logits)
        return posterior
    # Not renormalised: a patch of table is too small to be a table, but that does not make it a cutting board.
    estimates: list[Floats] = [softmax(crop_logits) * np.exp(instance.prior_logits)]
    if instance.replaced:  # its patch embeddings and detector votes may say more than the crops
        estimates.append(_compute_probabilities(instance.replaced, crop_logits))
    return max(estimates, key=lambda probabilities: float(probabilities.max()))


def fuse_appearance_logits(instance: ObjectInstance, crop_logits: Floats) -> Floats:
    """Average the logits of the crop (the whole object, one view) and of the patches (its parts, all views)."""
    return crop_logits if instance.embedding is None else (crop_logits + instance.appearance_logits) / 2


def classify_colour(model: ImageText, embedding: Floats) -> tuple[str, ...]:
    """Return the most probable colour, if it exceeds MIN_COLOUR_PROBABILITY."""
    prompt_embeddings = model.embed_texts_cached(tuple(f"a photo of a {word} object" for word in COLOURS))
    probabilities = softmax(model.logit_scale * prompt_embeddings @ embedding)
    return (COLOURS[np.argmax(probabilities)],) if probabilities.max() > MIN_COLOUR_PROBABILITY else ()
