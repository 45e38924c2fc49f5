"""A store's files are accessible only to their owner, whatever the umask and the mode of the store's directory."""

import os
import stat
from contextlib import suppress
from pathlib import Path

PRIVATE_FILE_MODE = 0o600
PRIVATE_DIRECTORY_MODE = 0o700
# Glob patterns. The store's directory may also hold the user's own files, whose modes must not change.
_STORE_ENTRIES = (
    *("log.sqlite", "log.sqlite-wal", "log.sqlite-shm", "log.length", "log.lock", "graph.lock", "push.lock"),
    *("pushed-*.json", "local.sqlite", "index", "snapshots", "episodes", "neo4j"),
)


def open_private(path: str | Path, flags: int) -> int:
    """An `opener` for `open`, which creates a missing file with PRIVATE_FILE_MODE."""
    return os.open(path, flags, PRIVATE_FILE_MODE)


def restrict_store_permissions(store_path: Path) -> None:
    """Revoke group and other access to the store's existing entries: a copy of a store may have lost its modes."""
    for path in (path for pattern in _STORE_ENTRIES for path in store_path.glob(pattern)):
        with suppress(OSError):  # it was just deleted, or has another owner, or the file system has no modes
            if (mode := path.stat().st_mode) & (stat.S_IRWXG | stat.S_IRWXO):
                path.chmod(mode & stat.S_IRWXU)
