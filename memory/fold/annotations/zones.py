"""Named zones that users draw on the map."""

from typing import NamedTuple

from scenemem.memory.events import ZoneDrawn, ZoneRemoved
from scenemem.memory.fold.undo_log import UndoLog


class ZoneDefinition(NamedTuple):
    polygon: tuple[tuple[float, float], ...]
    min_z: float | None
    max_z: float | None
    keep_out: bool
    time: float


class ZoneRegistry:
    def __init__(self, undo_log: UndoLog) -> None:
        self._undo_log = undo_log
        self.by_name: dict[str, ZoneDefinition] = {}
        self.dirty_names: dict[str, None] = {}

    def apply_event(self, event: ZoneDrawn | ZoneRemoved) -> None:
        if isinstance(event, ZoneDrawn):
            zone = ZoneDefinition(tuple(event.polygon), event.min_z, event.max_z, event.keep_out, event.time)
            self._undo_log.set_item(self.by_name, event.name, zone)
        elif event.name in self.by_name:
            self._undo_log.delete_item(self.by_name, event.name)
        self.dirty_names[event.name] = None
