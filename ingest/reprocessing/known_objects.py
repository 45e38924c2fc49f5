"""The bounding boxes of the scene's objects over time, to which a model's results are assigned."""

import math

import numpy as np

from scenemem.memory.geometry.box_array import OrientedBoxArray
from scenemem.memory.store import Store

UNKNOWN_SIZE_M = (0.3, 0.3, 0.3)
MAX_DETECTION_DELAY_S = 60.0  # an object is in view for a while before its first detection


class KnownObjects:
    """The "present" states of a scene's objects, as they were at construction."""

    def __init__(self, store: Store, scene: str) -> None:
        rows = [row for row in store.read("query/object_states", scene=scene) if row["status"] == "present"]
        self._ids = [row["id"] for row in rows]
        self._since = np.array([row["since"] for row in rows], float) / 1000 - MAX_DETECTION_DELAY_S
        self._until = np.array([row["until"] or math.inf for row in rows], float) / 1000
        self._boxes = OrientedBoxArray(
            np.reshape([row["position"] for row in rows], (-1, 3)),
            np.reshape([row["size"] or UNKNOWN_SIZE_M for row in rows], (-1, 3)),
            np.radians([row["yaw_deg"] for row in rows]),
        )

    def find_present(
        self, time: float, position: tuple[float, ...], radius_m: float
    ) -> tuple[list[str], OrientedBoxArray]:
        """Return the ids and boxes of the objects that may reach within `radius_m` of `position` at `time`."""
        boxes = self._boxes
        gaps = np.linalg.norm(boxes.centres - position, axis=1) - np.linalg.norm(boxes.sizes, axis=1) / 2
        indices = np.flatnonzero((self._since <= time) & (time < self._until) & (gaps <= radius_m))
        return [self._ids[index] for index in indices], boxes[indices]
