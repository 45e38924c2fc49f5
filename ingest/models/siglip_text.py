"""The default SigLIP's text encoder in NumPy, for lookups: importing torch would take ten times as long as a query."""

import importlib.util
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from scenemem.errors import MissingExtraError
from scenemem.ingest.models.prompt_cache import load_prompt_embeddings
from scenemem.ingest.options import DEFAULT_IMAGE_TEXT
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.index.model_download import download_model

TOKENIZER_FILE, WEIGHTS_FILE = "tokenizer.json", "model.safetensors"
MAX_CACHED_PHRASES = 1000
# From the model's configuration.
LAYER_COUNT = 12
HEAD_COUNT = 12
SEQUENCE_LENGTH = 64
PAD_TOKEN = "</s>"
LAYER_NORM_EPSILON = 1e-6


class SiglipTextEncoder:
    """Gives the same embeddings as `ImageText()`. The weights are read from the memory-mapped file on each use."""

    def __init__(self) -> None:
        if not importlib.util.find_spec("safetensors"):
            raise MissingExtraError("Open-vocabulary lookup", "models")
        from safetensors import safe_open

        directory = download_model(DEFAULT_IMAGE_TEXT, (TOKENIZER_FILE, WEIGHTS_FILE))
        self._weights: Any = safe_open(directory / WEIGHTS_FILE, "numpy")
        self._tokenizer = Tokenizer.from_file(str(directory / TOKENIZER_FILE))
        self._tokenizer.enable_truncation(SEQUENCE_LENGTH)
        self._tokenizer.enable_padding(
            length=SEQUENCE_LENGTH, pad_id=self._tokenizer.token_to_id(PAD_TOKEN), pad_token=PAD_TOKEN
        )
        self._run_encoder_cached = lru_cache(MAX_CACHED_PHRASES)(self._run_encoder)

    def embed_texts(self, phrases: Sequence[str]) -> Floats:
        """Return (phrases, dimensions) unit vectors."""
        return self._run_encoder_cached(tuple(phrases))

    def _run_encoder(self, phrases: tuple[str, ...]) -> Floats:
        table = self._weights.get_slice("text_model.embeddings.token_embedding.weight")
        tokens = [[table[token : token + 1][0] for token in self._tokenizer.encode(text).ids] for text in phrases]
        states = np.array(tokens) + self._read_tensor("embeddings.position_embedding.weight")
        for index in range(LAYER_COUNT):
            layer = f"encoder.layers.{index}"
            states += self._apply_attention(f"{layer}.self_attn", self._normalise(f"{layer}.layer_norm1", states))
            hidden = self._apply_linear(f"{layer}.mlp.fc1", self._normalise(f"{layer}.layer_norm2", states))
            states += self._apply_linear(f"{layer}.mlp.fc2", _apply_gelu(hidden))
        vectors = self._apply_linear("head", self._normalise("final_layer_norm", states[:, -1]))
        unit_vectors: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
        return unit_vectors

    def embed_texts_cached(self, phrases: tuple[str, ...]) -> Floats:
        return load_prompt_embeddings(DEFAULT_IMAGE_TEXT, phrases, self.embed_texts)

    def _read_tensor(self, name: str) -> Floats:
        tensor: Floats = self._weights.get_tensor(f"text_model.{name}")
        return tensor

    def _apply_linear(self, name: str, inputs: Floats) -> Floats:
        outputs = inputs.reshape(-1, inputs.shape[-1]) @ self._read_tensor(f"{name}.weight").T
        return outputs.reshape(*inputs.shape[:-1], -1) + self._read_tensor(f"{name}.bias")

    def _normalise(self, name: str, states: Floats) -> Floats:
        centred = states - states.mean(axis=-1, keepdims=True)
        scaled: Floats = centred / np.sqrt(centred.var(axis=-1, keepdims=True) + LAYER_NORM_EPSILON)
        return scaled * self._read_tensor(f"{name}.weight") + self._read_tensor(f"{name}.bias")

    def _apply_attention(self, name: str, states: Floats) -> Floats:
        queries, keys, values = (
            self._apply_linear(f"{name}.{kind}_proj", states).reshape(*states.shape[:2], HEAD_COUNT, -1).swapaxes(1, 2)
            for kind in "qkv"
        )
        scores = queries @ keys.swapaxes(2, 3) * queries.shape[-1] ** -0.5
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        attended = (weights / weights.sum(axis=-1, keepdims=True)) @ values
        return self._apply_linear(f"{name}.out_proj", attended.swapaxes(1, 2).reshape(states.shape))


@cache
def get_shared_text_encoder() -> SiglipTextEncoder:
    return SiglipTextEncoder()


def _apply_gelu(x: Floats) -> Floats:
    """The tanh approximation."""
    outputs: Floats = 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))
    return outputs
