"""Horizontal polygons. The fold's state holds them as WKB, which is immutable and can be stored in a snapshot."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from scenemem.memory.geometry.arrays import Mask
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.spatial_hash import MAX_RADIUS_M

if TYPE_CHECKING:  # SciPy is slow to import, and the fold needs no raster
    from scenemem.memory.geometry.raster import Raster

MIN_CROSSING_LENGTH_M = 0.3  # a path that is inside a polygon for less only touches it


@lru_cache(maxsize=1024)
def load_polygon(wkb: bytes) -> shapely.Polygon:
    """Return the polygon, prepared for repeated containment tests."""
    polygon = shapely.from_wkb(wkb)
    assert isinstance(polygon, shapely.Polygon)
    shapely.prepare(polygon)
    return polygon


def get_largest_polygon(geometry: BaseGeometry) -> shapely.Polygon:
    """Return the largest connected part of `geometry`, which is empty if it has no area."""
    if isinstance(geometry, shapely.Polygon):
        return geometry
    parts = (part for part in shapely.get_parts(geometry) if isinstance(part, shapely.Polygon))
    return max(parts, key=lambda part: part.area, default=shapely.Polygon())


def make_polygon(vertices: Sequence[Sequence[float]]) -> shapely.Polygon:
    """Return a valid polygon for any three or more 2D or 3D vertices, even if their edges cross."""
    polygon = shapely.Polygon([vertex[:2] for vertex in vertices])
    return get_largest_polygon(shapely.make_valid(polygon, method="structure", keep_collapsed=False))


def list_vertices(polygon: shapely.Polygon, z: float) -> list[Point]:
    """Return the exterior ring at height `z`, counterclockwise, in whole centimetres and without a repeated vertex."""
    ring, z = polygon.exterior, round(z, 2)
    coordinates = shapely.get_coordinates(ring).round(2).tolist()
    return [(x, y, z) for x, y in (coordinates[:-1] if shapely.is_ccw(ring) else coordinates[:0:-1])]


def cover_polygon(polygon: shapely.Polygon) -> list[tuple[Point, float]]:
    """Return the centres and half-sides of squares that cover the polygon's bounds, small enough for `SpatialHash`."""
    if polygon.is_empty:
        return []
    min_x, min_y, max_x, max_y = polygon.bounds
    radius_m = min(max(max_x - min_x, max_y - min_y) / 2, MAX_RADIUS_M)
    return [
        ((x + radius_m, y + radius_m, 0.0), radius_m)
        for x in np.arange(min_x, max_x, 2 * radius_m).tolist()
        for y in np.arange(min_y, max_y, 2 * radius_m).tolist()
    ]


def polygonise_mask(mask: Mask, raster: "Raster") -> shapely.Polygon:
    """Return the outline of the largest connected part of `mask` in world coordinates, simplified to within a cell."""
    x, run_bounds = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    runs = shapely.box(x[::2], run_bounds[::2], x[::2] + 1, run_bounds[1::2])
    outline = shapely.Polygon(get_largest_polygon(shapely.union_all(runs)).exterior).simplify(1)
    return get_largest_polygon(
        shapely.transform(outline, lambda cells: (cells + raster.first_cell) * raster.resolution_m + raster.origin)
    )


def list_crossed_polygons(path: Sequence[Point], polygons: Mapping[str, shapely.Polygon]) -> list[tuple[str, Point]]:
    """Return the key of each polygon that the polyline `path` passes through and its entry point, in order."""
    line = shapely.LineString(path)
    entries = [
        (float(shapely.line_locate_point(line, shapely.points(part.coords)).min()), key)
        for key, polygon in polygons.items()
        for part in shapely.get_parts(shapely.intersection(line, polygon))
        if part.length >= MIN_CROSSING_LENGTH_M
    ]
    points = (line.interpolate(distance_m) for distance_m, _ in sorted(entries))
    return [(key, (point.x, point.y, point.z)) for (_, key), point in zip(sorted(entries), points, strict=True)]
