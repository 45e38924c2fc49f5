"""What followers and webhooks receive, and its JSON form."""

import base64
import math
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, NamedTuple

from scenemem.errors import SceneMemError
from scenemem.memory.log.image_blobs import DATA_URL_PREFIX
from scenemem.memory.store import Store
from scenemem.query.alerts.journal import JournalEntry
from scenemem.query.changes import ObjectChange


@dataclass(frozen=True, slots=True)
class ConfirmedChange(ObjectChange):
    """A change from the feed. Its images are full frames as JPEG, or None if none is stored."""

    scene: str
    offset: int  # increases along the feed
    before_image: bytes | None = field(repr=False)
    after_image: bytes | None = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON values, with the images as data URLs."""
        return {item.name: to_json_value(getattr(self, item.name)) for item in fields(self)}

    def describe(self) -> str:
        origin = f" from the {self.from_room}" if self.from_room not in (None, self.room) else ""
        verb, preposition = {
            "appeared": ("appeared", "in"),
            "missing": ("is missing", "from"),
            "moved": (f"moved {self.distance} m{origin}", "in" if self.from_room == self.room else "to"),
        }[self.kind]
        return f"{self.label} {verb}" + (f" {preposition} the {self.room}" if self.room else "")


class Alert(NamedTuple):
    key: object  # a JSON value that identifies it among its rule's alerts
    summary: str
    fields: dict[str, Any]  # JSON values


def build_change(store: Store, scene: str, offset: int, entry: JournalEntry) -> ConfirmedChange:
    from_position = entry.from_position if entry.kind == "moved" else None
    return ConfirmedChange(
        kind=entry.kind,
        id=entry.id,
        label=entry.label,
        time=datetime.fromtimestamp(entry.time / 1000, UTC),
        position=entry.position,
        room=entry.room,
        from_position=from_position,
        from_room=entry.from_room if from_position else None,
        distance=round(math.dist(from_position, entry.position), 2) if from_position else None,
        scene=scene,
        offset=offset,
        before_image=read_optional_image(store, scene, entry.before_picture),
        after_image=read_optional_image(store, scene, entry.after_picture),
    )


def read_optional_image(store: Store, scene: str, image_hash: str | None) -> bytes | None:
    """Return the image, or None if the log has lost it, which must not block the alert."""
    with suppress(SceneMemError):
        return store.log.read_image(scene, image_hash) if image_hash else None
    return None


def to_json_value(value: Any) -> Any:
    if isinstance(value, bytes):
        return DATA_URL_PREFIX + base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, datetime) else value
