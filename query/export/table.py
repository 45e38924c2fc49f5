"""Exports a scene graph as a flat table of rooms and their objects."""

from typing import Any

from scenemem.cypher.results import Rows
from scenemem.query.export.snapshot import Snapshot, format_rfc3339

_POSITION_COLUMNS = ("x", "y", "z")
_SIZE_COLUMNS = ("size_x", "size_y", "size_z")
COLUMNS = (
    *("level", "room", "room_name", "room_id", "label", "id", "status"),
    *_POSITION_COLUMNS,
    *_SIZE_COLUMNS,
    *("yaw_deg", "confidence", "label_probability", "attributes", "first_seen", "last_seen"),
)


def to_table(snapshot: Snapshot) -> Rows:
    """Return one row per object, grouped by room. An empty room has one row without object columns."""
    objects_by_room: dict[str | None, Rows] = {room["id"]: [] for room in snapshot.rooms} | {None: []}
    for row in sorted(snapshot.objects, key=lambda row: row["label"]):
        objects_by_room.get(row["room_id"], objects_by_room[None]).append(flatten_object(row))
    empty_row = dict.fromkeys(COLUMNS)
    table = [
        empty_row
        | cells
        | {"level": room["level"], "room": room["category"], "room_name": room["name"], "room_id": room["id"]}
        for room in snapshot.rooms
        for cells in objects_by_room[room["id"]] or [{}]
    ]
    return table + [empty_row | cells for cells in objects_by_room[None]]


def flatten_position(row: dict[str, Any]) -> dict[str, float]:
    return dict(zip(_POSITION_COLUMNS, row["position"] or (), strict=False))


def flatten_object(row: dict[str, Any]) -> dict[str, Any]:
    """Return the object's fields as scalars, since tables and GraphML have no list type."""
    return {
        **{name: row[name] for name in ("id", "label", "status", "room", "yaw_deg", "confidence", "label_probability")},
        **flatten_position(row),
        **dict(zip(_SIZE_COLUMNS, row["size"] or (), strict=False)),
        "attributes": ", ".join(row["attributes"] or ()),
        "first_seen": format_rfc3339(row["first_seen"]),
        "last_seen": format_rfc3339(row["last_seen"]),
    }
