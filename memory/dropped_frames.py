"""Counts the camera frames that live ingestion drops, where another process can read them for its metrics."""

import logging
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from scenemem.errors import SceneMemError
from scenemem.memory.local_database import open_local_transaction

_logger = logging.getLogger("scenemem")


class DroppedFrameRecorder:
    """Adds the growth of one session's counts to the store's totals."""

    def __init__(self, store_path: Path, scene: str) -> None:
        self._store_path, self._scene = store_path, scene
        self._recorded_counts: Counter[str] = Counter()

    def record_counts(self, counts: Mapping[str, int]) -> None:
        """`counts` are cumulative, by cause. A failure is logged, since it must not stop ingestion."""
        if not (increments := Counter(counts) - self._recorded_counts):
            return
        try:
            with open_local_transaction(self._store_path, write=True) as connection:
                connection.executemany(
                    "INSERT INTO dropped_frames VALUES (?, ?, ?) "
                    "ON CONFLICT (scene, cause) DO UPDATE SET count = count + excluded.count",
                    [(self._scene, cause, count) for cause, count in increments.items()],
                )
        except (SceneMemError, OSError) as error:
            _logger.warning(f"The count of dropped frames was not stored: {error}")
        else:
            self._recorded_counts += increments


def read_dropped_frames(store_path: Path) -> list[tuple[str, str, int]]:
    """Return the store's totals as (scene, cause, count)."""
    with open_local_transaction(store_path) as connection:
        return connection.execute("SELECT scene, cause, count FROM dropped_frames ORDER BY 1, 2").fetchall()
