"""The polygons of the areas, which do not overlap within a storey."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import shapely

from scenemem.memory.fold.area import Area
from scenemem.memory.fold.undo_log import UndoLog
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.polygons import cover_polygon, get_largest_polygon, load_polygon
from scenemem.memory.geometry.spatial_hash import MAX_RADIUS_M, SpatialHash

_EMPTY_WKB = shapely.Polygon().wkb


@dataclass(frozen=True, slots=True)
class FloorPlanConfig:
    min_same_room_overlap: float = 0.5  # of the smaller of two sessions' polygons
    boundary_noise_m: float = 0.3  # a narrower strip of new floor changes no polygon
    height_range_m: tuple[float, float] = (-0.5, 3.5)  # above a room's floor, of what is in it
    max_floor_difference_m: float = 1.0  # within a storey


class AreaOutline(NamedTuple):
    wkb: bytes
    floor_z: float
    session: str  # the last one that extended it, which may still revise its own contribution
    earlier_wkb: bytes  # the part that the sessions before that one observed

    def get_fixed_part(self, session: str) -> shapely.Polygon:
        """Return the part that sessions other than `session` observed."""
        return load_polygon(self.earlier_wkb if session == self.session else self.wkb)


class FloorPlan:
    """A session's later segmentation overrides its earlier one. Another session's only adds to what is known."""

    def __init__(self, undo_log: UndoLog, config: FloorPlanConfig = FloorPlanConfig()) -> None:
        self._undo_log, self._config = undo_log, config
        self.outlines: dict[Area, AreaOutline] = {}
        self.dirty_areas: dict[Area, None] = {}
        self._spatial_index: SpatialHash[Area] = SpatialHash(undo_log)

    def find_area(self, position: Point) -> Area | None:
        """Return the area whose polygon holds `position`, on the highest floor below it."""
        (x, y, z), (min_height_m, max_height_m) = position, self._config.height_range_m
        best_area, best_height_m = None, max_height_m
        for area in self._spatial_index.query_point(position):
            outline = self.outlines[area]
            if min_height_m <= z - outline.floor_z < best_height_m and shapely.intersects_xy(
                load_polygon(outline.wkb), x, y
            ):
                best_area, best_height_m = area, z - outline.floor_z
        return best_area

    def find_polygons_along(self, path: Sequence[Point]) -> dict[str, shapely.Polygon]:
        """Return, by area id, the polygons on the storey of `path` that come within its reach of its start."""
        radius_m = min(max(math.dist(path[0], point) for point in path), MAX_RADIUS_M)
        x, y, _ = path[0]
        square = shapely.box(x - radius_m, y - radius_m, x + radius_m, y + radius_m)
        return {
            area.id: load_polygon(self.outlines[area].wkb)
            for area in self._spatial_index.query_radius(path[0], radius_m)
            if all(abs(self.outlines[area].floor_z - z) < self._config.max_floor_difference_m for _, _, z in path)
            and load_polygon(self.outlines[area].wkb).intersects(square)
        }

    def find_same_room(self, session: str, polygon: shapely.Polygon, floor_z: float) -> Area | None:
        """Return the area that other sessions observed at `polygon`: of several, the one with the highest IoU."""
        ious = {
            area: iou
            for area in self._find_neighbours(polygon, floor_z)
            if (iou := self._compute_match_iou(polygon, self.outlines[area].get_fixed_part(session)))
        }
        return max(ious, key=ious.__getitem__, default=None)

    def extend_outline(self, area: Area, session: str, polygon: shapely.Polygon, floor_z: float) -> shapely.Polygon:
        """Add `polygon` to the area, and remove it from the others. Return the part of it that was accepted."""
        old = self.outlines.get(area) or AreaOutline(_EMPTY_WKB, floor_z, session, _EMPTY_WKB)
        own_fixed_part, reported = old.get_fixed_part(session), polygon
        neighbours = [other for other in self._find_neighbours(polygon, floor_z) if other is not area]
        for other in neighbours:
            fixed_part = self.outlines[other].get_fixed_part(session)
            # Only a new room takes floor from a known one, which may have seen it through a door.
            if not own_fixed_part.is_empty or self._compute_match_iou(reported, fixed_part):
                polygon = get_largest_polygon(polygon - fixed_part)
        extended = get_largest_polygon(load_polygon(old.wkb) | polygon)
        if (extended - load_polygon(old.wkb)).buffer(-self._config.boundary_noise_m / 2).is_empty:
            return shapely.Polygon()
        for other in neighbours:
            outline = self.outlines[other]
            wkb, earlier_wkb = (
                get_largest_polygon(load_polygon(wkb) - extended).wkb for wkb in (outline.wkb, outline.earlier_wkb)
            )
            self._set_outline(other, outline._replace(wkb=wkb, earlier_wkb=earlier_wkb))
        self._set_outline(area, AreaOutline(extended.simplify(1e-3).wkb, old.floor_z, session, own_fixed_part.wkb))
        for centre, radius_m in cover_polygon(extended):
            self._spatial_index.insert(area, centre, radius_m)
        return extended

    def move_outline(self, source: Area, target: Area, session: str) -> None:
        """Give the polygon of `source`, if it has one, to `target`."""
        if outline := self.outlines.get(source):
            self._set_outline(source, outline._replace(wkb=_EMPTY_WKB))
            self.extend_outline(target, session, load_polygon(outline.wkb), outline.floor_z)

    def _set_outline(self, area: Area, outline: AreaOutline) -> None:
        self.dirty_areas[area] = None
        if load_polygon(outline.wkb).is_empty:
            self._undo_log.delete_item(self.outlines, area)
            self._spatial_index.remove(area)
        else:
            self._undo_log.set_item(self.outlines, area, outline)

    def _find_neighbours(self, polygon: shapely.Polygon, floor_z: float) -> list[Area]:
        """Return the areas of the same storey that intersect `polygon`, sorted by id."""
        areas = {area for square in cover_polygon(polygon) for area in self._spatial_index.query_radius(*square)}
        return [
            area
            for area in sorted(areas, key=lambda area: area.id)
            if abs(self.outlines[area].floor_z - floor_z) < self._config.max_floor_difference_m
            and load_polygon(self.outlines[area].wkb).intersects(polygon)
        ]

    def _compute_match_iou(self, first: shapely.Polygon, second: shapely.Polygon) -> float:
        """Return the intersection over union of two polygons if they are of one room, and otherwise 0."""
        overlap_m2 = (first & second).area
        if overlap_m2 <= self._config.min_same_room_overlap * min(first.area, second.area):
            return 0.0
        return overlap_m2 / (first.area + second.area - overlap_m2)
