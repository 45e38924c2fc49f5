"""Saves and loads a LookupCache. The file is a SHA-256 of the rest, a JSON header line, and a series of .npy arrays."""

import hashlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np

from scenemem.memory.index.lookup_cache import LookupCache
from scenemem.memory.index.text_embedder import TextEmbedder
from scenemem.memory.index.text_index import TextIndex
from scenemem.memory.permissions import PRIVATE_DIRECTORY_MODE

FILE_FORMAT_VERSION = 7
CHECKSUM_BYTES = 32


def get_cache_path(store_path: Path, scene: str) -> Path:
    return store_path / "index" / f"{hashlib.sha256(scene.encode()).hexdigest()[:32]}.index"


def save_cache(cache: LookupCache, path: Path) -> None:
    """Replace the file at `path` atomically."""
    tables = cache.get_tables()
    header = {
        "format": FILE_FORMAT_VERSION,
        "model": cache.text_index.embedder.model,
        "version": cache.version,
        "texts": cache.text_index.texts,
        "images": [(row, *embedding) for row, embedding in cache.object_images.encoded_embeddings.items()],
        "crops": list(cache.crop_hashes.items()),
        "photos": [(row, *embedding) for row, embedding in cache.exemplar_images.encoded_embeddings.items()],
        "keys": {name: table.keys for name, table in tables.items()},
    }
    body = io.BytesIO()
    body.write(json.dumps(header).encode() + b"\n")
    columns = (array for table in tables.values() for array in table.arrays.values())
    for array in (cache.text_index.get_vectors(), *columns):
        np.save(body, array)
    path.parent.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
    # No fsync: a file torn by a power failure fails its checksum and is rebuilt.
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        temporary_path = Path(directory, path.name)
        temporary_path.write_bytes(hashlib.sha256(body.getbuffer()).digest() + body.getvalue())
        temporary_path.replace(path)


def load_cache(path: Path, embedder: TextEmbedder) -> LookupCache | None:
    """Return the saved cache, or None if it is absent, corrupted, or from another format version or model."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    body = io.BytesIO(content)
    if body.read(CHECKSUM_BYTES) != hashlib.sha256(memoryview(content)[CHECKSUM_BYTES:]).digest():
        return None
    header = json.loads(body.readline())
    if (header["format"], header["model"]) != (FILE_FORMAT_VERSION, embedder.model):
        return None
    cache = LookupCache(TextIndex(embedder, header["texts"], np.load(body)), header["version"])
    cache.object_images.replace_embeddings((), header["images"])
    cache.crop_hashes = dict(header["crops"])
    cache.exemplar_images.replace_embeddings((), header["photos"])
    for name, table in cache.get_tables().items():
        table.keys = header["keys"][name]
        table.arrays = {column: np.load(body) for column in table.arrays}
    return cache
