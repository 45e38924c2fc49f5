"""Reads the rooms' polygons for the page, and places their labels."""

from dataclasses import dataclass

import shapely

from scenemem.memory.geometry.polygons import make_polygon
from scenemem.memory.store import Store

ANCHOR_TOLERANCE_M = 0.1


@dataclass(frozen=True, slots=True)
class LabelledPolygon:
    """A room's polygon, in scene x and y (metres)."""

    room: str
    level: int
    ring: list[list[float]]  # closed
    middle: list[float]  # the label anchor: the centre of the maximum inscribed circle


def read_room_polygons(store: Store, scene: str) -> list[LabelledPolygon]:
    polygons = []
    for row in store.read("page/room_polygons", scene=scene):
        if not (polygon := make_polygon(ring := row["ring"])).is_empty:
            anchor = shapely.maximum_inscribed_circle(polygon, ANCHOR_TOLERANCE_M).coords[0]
            polygons.append(LabelledPolygon(row["room"], row["level"], [*ring, ring[0]], [round(v, 2) for v in anchor]))
    return polygons
