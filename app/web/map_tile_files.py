"""The dense map's cache files. They are under the store's `index` directory, which a purge or a replay deletes."""

import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenemem.memory.index.cache_file import get_cache_path
from scenemem.memory.log import LogOffset
from scenemem.memory.permissions import PRIVATE_DIRECTORY_MODE
from scenemem.memory.store import Store


class ArrayFiles:
    """Named sets of arrays that are derived from a scene's events. Any number of processes may share them."""

    def __init__(self, store: Store, scene: str) -> None:
        self._store, self._scene = store, scene
        self.directory = get_cache_path(store.path, scene).with_suffix(".dense")

    def load_arrays(self, name: str, *keys: str) -> list[NDArray[Any]] | None:
        """Return the arrays `keys` of the file `name`, or None if it is absent or corrupted."""
        try:
            with (self.directory / f"{name}.npz").open("rb") as file, np.load(file) as arrays:
                return [arrays[key] for key in keys]
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return None

    def save_arrays(self, name: str, arrays: dict[str, Any], head: LogOffset) -> None:
        """Replace the file `name` atomically, unless a purge has removed `head`, from which `arrays` were derived."""

        def write_file() -> None:
            if self._store.log.has_offset(self._scene, head):
                for path in (self.directory.parent, self.directory):
                    path.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=self.directory) as directory:
                    np.savez(temporary_path := Path(directory, f"{name}.npz"), **arrays)
                    temporary_path.replace(self.directory / temporary_path.name)

        self._store.read_consistently(self._scene, write_file)  # its lock excludes a purge
