"""A z-buffer rasteriser in NumPy. It needs no optional extra, and suits scenes of a few thousand triangles."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scenemem.agents.body import Camera, Floats, compute_pixel_rays
from scenemem.agents.sim.renderer import Float32Array, SurfaceShader, compute_world_rays
from scenemem.agents.sim.triangle_meshes import TexturedSurface, concatenate_triangles

NEAR_DEPTH_M = 0.02
EDGE_TOLERANCE = 1e-5  # in barycentric coordinates, so that no pixel falls between two triangles


class Rasteriser:
    """Renders one-sided triangles, whose vertices are anticlockwise from the front."""

    def __init__(self, surfaces: Sequence[TexturedSurface]) -> None:
        self._triangles, self._shader = concatenate_triangles(surfaces), SurfaceShader(surfaces)

    def render_rgbd(
        self, camera: Camera, world_from_camera: Floats, shape: tuple[int, int]
    ) -> tuple[Float32Array, NDArray[np.uint8]]:
        """Return the depth in metres, 0 where a pixel shows nothing, and the RGB image."""
        triangles = (self._triangles - world_from_camera[:3, 3]) @ world_from_camera[:3, :3]
        edge_normals = np.cross(np.roll(triangles, -1, axis=1), np.roll(triangles, -2, axis=1))
        determinants = np.einsum("ij,ij->i", triangles[:, 0], edge_normals[:, 0])
        # The dot product of a pixel's ray with these is a barycentric coordinate divided by the depth.
        planes = (edge_normals / np.minimum(determinants, -1e-12)[:, None, None]).astype(np.float32)
        rays = compute_pixel_rays(camera, *shape).astype(np.float32)
        ray_x, ray_y = rays[0, :, 0].copy(), rays[:, 0, 1].copy()
        lower, upper = _compute_image_bounds(triangles)
        left, right, top, bottom = (
            np.searchsorted(coordinates, bounds[:, axis])
            for axis, coordinates in enumerate((ray_x, ray_y))
            for bounds in (lower, upper)
        )
        inverse_depth, indices = np.zeros(shape, np.float32), np.full(shape, -1, np.int32)
        for index in np.flatnonzero((determinants < -1e-9) & (left < right) & (top < bottom)).tolist():
            rows, columns = slice(top[index], bottom[index]), slice(left[index], right[index])
            x, y, z = planes[index].T[..., None, None]
            weights = x * ray_x[columns] + (y * ray_y[rows, None] + z)
            total, nearest = weights.sum(axis=0), inverse_depth[rows, columns]
            is_drawn = (weights.min(axis=0) > -EDGE_TOLERANCE * total) & (total > nearest)
            np.copyto(nearest, total, where=is_drawn)
            np.copyto(indices[rows, columns], index, where=is_drawn)
        depth = 1 / np.maximum(inverse_depth.ravel(), 1e-9)
        u, v = (
            np.einsum("ij,ij->i", planes[:, vertex].take(indices.ravel(), axis=0), rays.reshape(-1, 3)) * depth
            for vertex in (1, 2)
        )
        hits = {"primID": indices.ravel(), "tfar": depth, "u": u, "v": v}
        return self._shader.shade_hits(camera, shape, compute_world_rays(camera, world_from_camera, shape), hits)


def _compute_image_bounds(triangles: Floats) -> tuple[Floats, Floats]:
    """Return the (N, 2) lower and upper bounds at a depth of 1 of camera-frame triangles, clipped to the near plane."""
    starts, ends = triangles, np.roll(triangles, -1, axis=1)
    is_in_front = starts[..., 2:] > NEAR_DEPTH_M
    is_crossing = is_in_front != (ends[..., 2:] > NEAR_DEPTH_M)
    fractions = (NEAR_DEPTH_M - starts[..., 2:]) / np.where(is_crossing, (ends - starts)[..., 2:], 1)
    points = np.concatenate([starts, starts + fractions * (ends - starts)], axis=1)
    projected = points[..., :2] / np.maximum(points[..., 2:], NEAR_DEPTH_M)
    is_valid = np.concatenate([is_in_front, is_crossing], axis=1)
    return projected.min(axis=1, where=is_valid, initial=np.inf), projected.max(axis=1, where=is_valid, initial=-np.inf)
