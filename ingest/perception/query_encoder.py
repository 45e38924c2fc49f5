"""Embeds the text and image queries of open-vocabulary lookup, with the image-text model that perception used."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scenemem.errors import MissingExtraError, SceneMemError
from scenemem.ingest.options import DEFAULT_IMAGE_TEXT
from scenemem.ingest.perception.vocabulary import format_class_prompt, list_small_object_classes, load_class_priors
from scenemem.memory.geometry.arrays import Floats

if TYPE_CHECKING:
    from scenemem.ingest.models.image_text import ImageText
    from scenemem.ingest.models.siglip_text import SiglipTextEncoder

Vectors = NDArray[np.float32]

# Calibrated on scanned items in real rooms. At the classifier's own scale, one near-synonym in the vocabulary
# ("hat" for "brown hat") takes nearly all of the probability.
PHRASE_LOGIT_SCALE = 50.0
PHRASE_PRIOR_ODDS = 7.0  # against one built-in class


class QueryEncoder:
    """Implements the lookup's `ImageTextEncoder` protocol. Thread-safe; a model loads on its first use."""

    default_model = DEFAULT_IMAGE_TEXT

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def get_label_vocabulary(self) -> Sequence[str]:
        return list(load_class_priors())

    def get_small_object_labels(self) -> Sequence[str]:
        return list_small_object_classes()

    def embed_label(self, model: str, name: str) -> Vectors | None:
        """Return the embedding of the class prompt for `name`, or None if `model` is unavailable."""
        with self._lock:
            try:
                encoder = self._load_text_encoder(model) if _is_model_available(model) else None
            except MissingExtraError:
                return None
            if encoder is None:
                return None
            if name in load_class_priors():
                return np.asarray(self._embed_classes(model)[list(load_class_priors()).index(name)], np.float32)
            return np.asarray(encoder.embed_texts([format_class_prompt(name)])[0], np.float32)

    def embed_images(self, model: str, images: Sequence[Any]) -> Vectors:
        from scenemem.ingest.perception.frames.thumbnails import THUMBNAIL_SIDE_PX

        if not _is_model_available(model):
            raise SceneMemError(
                f"The scene's images were embedded by the model '{model}', which is not on this machine"
            )
        with self._lock:
            return self._load_model(model).embed_images(images, THUMBNAIL_SIDE_PX).astype(np.float32)

    def compute_label_probabilities(self, model: str, name: Vectors, objects: Vectors) -> Vectors:
        """Return each object's softmax probability of the query label, against all built-in classes.

        Args:
            model: The model that produced both embeddings.
            name: (dimensions,) the query label's embedding.
            objects: (N, dimensions) the objects' embeddings.
        """
        margins = (objects @ self._embed_classes(model).T - (objects @ name)[:, None]).astype(float)
        return np.asarray(1 / (1 + np.exp(PHRASE_LOGIT_SCALE * margins).sum(axis=1) / PHRASE_PRIOR_ODDS), np.float32)

    def _embed_classes(self, model: str) -> Floats:
        with self._lock:
            prompts = tuple(map(format_class_prompt, load_class_priors()))
            return self._load_text_encoder(model).embed_texts_cached(prompts)

    def _load_text_encoder(self, model: str) -> "ImageText | SiglipTextEncoder":
        from scenemem.ingest.models.siglip_text import get_shared_text_encoder

        return get_shared_text_encoder() if model == DEFAULT_IMAGE_TEXT else self._load_model(model)

    def _load_model(self, model: str) -> "ImageText":
        from scenemem.ingest.models.image_text import get_shared_image_text

        return get_shared_image_text(model, None)


def _is_model_available(model: str) -> bool:
    """Return whether `model` is the default or already on disk. An event's sender must not trigger other downloads."""
    from huggingface_hub import try_to_load_from_cache

    try:
        return model == DEFAULT_IMAGE_TEXT or Path(model).is_dir() or bool(try_to_load_from_cache(model, "config.json"))
    except (OSError, ValueError):  # not a valid path or repository id
        return False
