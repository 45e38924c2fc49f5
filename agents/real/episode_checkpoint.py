"""Records which of a running episode's stored views are not yet segmented, so that a crash loses none of them.

A checkpoint is a file in the store that the episode's process keeps locked. An unlocked one is therefore a crash's.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack
from io import FileIO
from pathlib import Path

from scenemem.memory.permissions import PRIVATE_DIRECTORY_MODE, open_private
from scenemem.memory.store import Store

DIRECTORY_NAME = "episodes"


class EpisodeCheckpoint:
    def __init__(self, store: Store, scene: str, session: str) -> None:
        self._path = _get_checkpoint_path(store, scene, session)
        self._path.parent.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
        self._file = FileIO(self._path, "a", opener=open_private)
        fcntl.flock(self._file, fcntl.LOCK_SH)

    def save_seq(self, seq: int) -> None:
        """Record that every view before `seq` is segmented."""
        self._file.write(b"%d\n" % seq)
        os.fsync(self._file.fileno())

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()


def claim_crashed_episodes(store: Store, scene: str) -> Iterator[tuple[str, int]]:
    """Yield each crashed episode's session, and the seq from which its views are not segmented.

    Its checkpoint is locked against other callers, and is deleted when the iteration continues.
    """
    if not any((store.path / DIRECTORY_NAME).glob("*")):
        return
    for session in store.log.sessions(scene):
        path = _get_checkpoint_path(store, scene, session)
        with ExitStack() as stack:
            try:
                file = stack.enter_context(FileIO(path))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (FileNotFoundError, BlockingIOError):  # the episode has ended, or is running
                continue
            if path.exists() and (seqs := file.read().split()):
                yield session, int(seqs[-1])
                path.unlink()


def _get_checkpoint_path(store: Store, scene: str, session: str) -> Path:
    return store.path / DIRECTORY_NAME / hashlib.sha256(json.dumps([scene, session]).encode()).hexdigest()
