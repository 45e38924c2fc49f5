"""Mesh assets, as lazily loaded references to files so that a house is cheap to pickle, and their footprints."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation
from shapely.geometry.base import BaseGeometry

from scenemem.agents.body import Floats
from scenemem.agents.sim.triangle_meshes import (
    TexturedSurface,
    compute_bounds,
    concatenate_triangles,
    read_glb,
    read_scanned_item,
)
from scenemem.memory.geometry.points import Point

FOOTPRINT_RESOLUTION_M = 0.02
MIN_EXTENT_M = 1e-3  # of a bounding box, so that a flat asset can be scaled


@dataclass(frozen=True)
class MeshAsset:
    file: Path
    node_paths: frozenset[tuple[str, ...]] | None = None  # the glTF nodes to load; None loads all
    rotation_rpy: Point = (0.0, 0.0, 0.0)  # in radians, from the file's frame to the bounding box's frame

    @property
    def surfaces(self) -> list[TexturedSurface]:
        """The surfaces in the bounding box's frame, whose origin is the box's centre."""
        return _load_asset(self)[0]

    @property
    def centre(self) -> Floats:
        """The bounding box's centre relative to the file's origin, after the rotation."""
        return _load_asset(self)[1]

    @property
    def size(self) -> Point:
        x, y, z = _load_asset(self)[2].tolist()
        return x, y, z


@lru_cache(maxsize=4096)
def _load_asset(asset: MeshAsset) -> tuple[list[TexturedSurface], Floats, Floats]:
    """Return the asset's centred surfaces, and the centre and size of its bounding box."""
    rotation = Rotation.from_euler("xyz", asset.rotation_rpy).as_matrix()
    surfaces: dict[tuple[str, ...], TexturedSurface] = (
        {(): read_scanned_item(asset.file)} if asset.file.suffix == ".npz" else read_glb(asset.file)
    )
    rotated = [
        surface.apply_transform(rotation)
        for node_path, surface in surfaces.items()
        if asset.node_paths is None or node_path in asset.node_paths
    ]
    lower, upper = compute_bounds(rotated)
    centre = (lower + upper) / 2
    centred = [surface.apply_transform(np.eye(3), -centre) for surface in rotated]
    return centred, centre, np.maximum(upper - lower, MIN_EXTENT_M)


@lru_cache(maxsize=4096)
def compute_asset_footprint(asset: MeshAsset, size: Point, min_z: float, max_z: float) -> BaseGeometry:
    """Return the footprint, with holes filled, of the asset scaled to `size`, between two heights in its own frame."""
    triangles = concatenate_triangles(asset.surfaces) * np.divide(size, asset.size)
    polygons = shapely.get_parts(rasterize_footprint(triangles, min_z, max_z))
    return shapely.union_all([shapely.Polygon(polygon.exterior) for polygon in polygons])


def rasterize_footprint(triangles: Floats, min_z: float, max_z: float) -> BaseGeometry:
    """Return the xy projection of those (N, 3, 3) triangles that overlap a height range.

    It is rasterised, because an exact union of the triangles takes minutes.
    """
    triangles_xy = triangles[(triangles[..., 2].max(axis=1) > min_z) & (triangles[..., 2].min(axis=1) < max_z), :, :2]
    if not len(triangles_xy):
        return shapely.Polygon()
    origin = triangles_xy.min(axis=(0, 1)) - FOOTPRINT_RESOLUTION_M / 2
    cells = np.unique(((triangles_xy - origin) / FOOTPRINT_RESOLUTION_M).astype(int).reshape(-1, 6), axis=0)
    image = Image.new("1", tuple(cells.reshape(-1, 2).max(axis=0) + 1))
    draw = ImageDraw.Draw(image)
    for vertices in cells.tolist():
        draw.polygon(vertices, fill=1, outline=1)
    rows, run_bounds = np.diff(np.asarray(image), axis=1, prepend=False, append=False).nonzero()
    footprint = shapely.union_all(shapely.box(run_bounds[::2], rows[::2], run_bounds[1::2], rows[::2] + 1)).simplify(1)
    return shapely.transform(footprint, lambda points: points * FOOTPRINT_RESOLUTION_M + origin)
