"""Sentence embeddings from an ONNX model. Needs no torch, and no network after the first download."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenemem.errors import SceneMemError
from scenemem.memory.index.model_download import download_model

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MODEL_VARIABLE = "SCENEMEM_TEXT_MODEL"
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "onnx/model.onnx"
MAX_TOKENS = 256  # longer texts are truncated
BATCH_SIZE = 64
MAX_CACHED_TEXTS = 20_000  # 30 MB of embeddings with the default model

Vectors = NDArray[np.float32]


class TextEmbedder:
    """Embeds texts by mean pooling over tokens. Thread-safe; the model loads lazily.

    `model` is a Hugging Face model name, or a directory that contains tokenizer.json and onnx/model.onnx.
    """

    def __init__(self, model: str | None = None) -> None:
        self.model = model or os.environ.get(MODEL_VARIABLE) or DEFAULT_MODEL
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None  # the tokenizer and the inference session
        self._cache: dict[str, Vectors] = {}

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return L2-normalised embeddings, shape (len(texts), dimensions)."""
        if not texts:
            return self.embed([""])[:0]
        with self._lock:
            if len(self._cache) > MAX_CACHED_TEXTS:
                self._cache.clear()
            # Sorting by length minimises the padding in each batch.
            uncached = sorted({text for text in texts if text not in self._cache}, key=lambda text: (len(text), text))
            for start in range(0, len(uncached), BATCH_SIZE):
                batch = uncached[start : start + BATCH_SIZE]
                self._cache.update(zip(batch, self._embed_batch(batch), strict=True))
            return np.array([self._cache[text] for text in texts])

    def is_single_token(self, word: str) -> bool:
        """Return whether `word` is common enough to be one token of the model's vocabulary."""
        with self._lock:
            self._loaded = self._loaded or _load_model(self.model)
            return len(self._loaded[0].encode(word, add_special_tokens=False).ids) == 1

    def _embed_batch(self, texts: list[str]) -> Vectors:
        self._loaded = self._loaded or _load_model(self.model)
        tokenizer, session = self._loaded
        token_ids = [tokenizer.encode(text).ids for text in texts]
        input_ids = np.zeros((len(texts), max(map(len, token_ids))), np.int64)
        mask = np.zeros_like(input_ids)
        for row, tokens in enumerate(token_ids):
            input_ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
        inputs = {"input_ids": input_ids, "attention_mask": mask, "token_type_ids": np.zeros_like(input_ids)}
        hidden_states = session.run(None, {node.name: inputs[node.name] for node in session.get_inputs()})[0]
        pooled: Vectors = (hidden_states * mask[:, :, None].astype(np.float32)).sum(axis=1)
        pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
        return pooled


def _load_model(model: str) -> tuple[Any, Any]:
    import onnxruntime
    from tokenizers import Tokenizer

    directory = Path(model) if Path(model).is_dir() else _download_model(model)
    options = onnxruntime.SessionOptions()
    # A spin-waiting thread would occupy the core that Neo4j needs immediately after each inference.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        tokenizer = Tokenizer.from_file(str(directory / TOKENIZER_FILE))
        session = onnxruntime.InferenceSession(directory / WEIGHTS_FILE, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # both libraries raise bare Exceptions
        raise SceneMemError(f"cannot load {TOKENIZER_FILE} and {WEIGHTS_FILE} from {directory}: {error}") from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer, session


def _download_model(model: str) -> Path:
    try:
        return download_model(model, (TOKENIZER_FILE, WEIGHTS_FILE))
    except SceneMemError as error:
        raise SceneMemError(
            f"{error}. Set {MODEL_VARIABLE} to another model, "
            f"or to a directory with {TOKENIZER_FILE} and {WEIGHTS_FILE}"
        ) from error
