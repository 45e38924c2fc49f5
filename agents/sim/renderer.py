"""A single-threaded CPU renderer for textured triangles: one Embree ray per pixel gives both depth and colour."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import uniform_filter

from scenemem.agents.body import Camera, Floats, compute_pixel_rays
from scenemem.agents.sim.triangle_meshes import (
    Texture,
    TexturedSurface,
    compute_area_vectors,
    concatenate_triangles,
    normalize_vectors,
)
from scenemem.errors import MissingExtraError

Float32Array = NDArray[np.float32]

SKY_COLOUR = (225, 236, 248)
MAX_TEXTURE_SIDE_PX = 1024
AMBIENT_INTENSITY = 0.62
HEADLIGHT_INTENSITY = 0.2  # of a light at the camera
DIRECTIONAL_LIGHTS = np.array([[0.11, 0.17, 0.26], [-0.09, -0.05, -0.14]])  # directions, scaled by their intensities
# Sample offsets for screen-space ambient occlusion (SSAO): a golden-angle spiral, in fractions of the image width.
SSAO_OFFSETS = np.array(
    [
        (radius * np.sin(2.4 * index), radius * np.cos(2.4 * index))
        for index, radius in enumerate(np.linspace(0.01, 0.06, 10))
    ]
)
MAX_OCCLUSION = 0.38  # the largest fraction of the light that SSAO removes


@lru_cache(maxsize=256)
def _build_mipmap(texture: Texture) -> tuple[int, NDArray[np.uint32]]:
    """Return the finest level L, and the RGBX texels of levels 0 to L. Level l is 2**l square, bottom row first."""
    max_level = (min(max(texture.image.size), MAX_TEXTURE_SIDE_PX) - 1).bit_length()
    levels = [texture.image.resize((1 << max_level, 1 << max_level), Image.Resampling.BILINEAR).convert("RGBX")]
    while levels[0].width > 1:
        levels.insert(0, levels[0].reduce(2))
    return max_level, np.concatenate([np.asarray(level)[::-1].ravel() for level in levels]).view(np.uint32)


def compute_diffuse_lighting(normals: Floats) -> Floats:
    """Return the view-independent (ambient plus Lambertian) intensity for (..., 3) world-frame unit normals."""
    return np.asarray(AMBIENT_INTENSITY + np.maximum(normals @ DIRECTIONAL_LIGHTS.T, 0).sum(axis=-1))


def _compute_barycentric_coefficients(vertex_values: Floats) -> Floats:
    """Convert (N, 3) vertex values to (3, N) coefficients c, whose interpolated value is c[0] + c[1] u + c[2] v."""
    first = vertex_values[:, 0]
    return np.stack([first, vertex_values[:, 1] - first, vertex_values[:, 2] - first])


class SurfaceShader:
    """Textures and lights the triangles that each pixel shows. Triangle indices run through `surfaces` in order."""

    def __init__(self, surfaces: Sequence[TexturedSurface]) -> None:
        triangles = concatenate_triangles(surfaces)
        mipmaps = {surface.texture: _build_mipmap(surface.texture) for surface in surfaces}
        self._texels = np.concatenate([texels for _, texels in mipmaps.values()])
        offsets = dict(zip(mipmaps, np.cumsum([0, *(len(texels) for _, texels in mipmaps.values())]), strict=False))
        counts = [len(surface.triangles) for surface in surfaces]
        # The attributes below have an entry per triangle.
        self._texel_offsets = np.repeat([offsets[surface.texture] for surface in surfaces], counts).astype(np.int32)
        self._max_levels = np.repeat([mipmaps[surface.texture][0] for surface in surfaces], counts).astype(np.int32)

        uv, area_vectors = np.concatenate([surface.uv for surface in surfaces]), compute_area_vectors(triangles)
        uv_areas = np.abs(compute_area_vectors(np.pad(uv, ((0, 0), (0, 0), (0, 1))))[:, 2])
        self._texture_areas_m2 = (np.linalg.norm(area_vectors, axis=1) / (uv_areas + 1e-20) + 1e-20).astype(np.float32)
        self._u_coefficients, self._v_coefficients = (
            _compute_barycentric_coefficients(uv[..., axis]).astype(np.float32) for axis in (0, 1)
        )
        self._normals = normalize_vectors(area_vectors).astype(np.float32)
        intensities = compute_diffuse_lighting(np.concatenate([surface.normals for surface in surfaces]))
        self._light_coefficients = _compute_barycentric_coefficients(intensities).astype(np.float32)

    def shade_hits(
        self, camera: Camera, shape: tuple[int, int], rays: Float32Array, hits: dict[str, Any]
    ) -> tuple[Float32Array, NDArray[np.uint8]]:
        """Return the depth and RGB images. `hits` has each pixel's `primID`, `tfar`, `u` and `v`, as in Embree."""
        is_miss = hits["primID"] < 0
        indices, depth = hits["primID"].astype(np.intp), np.where(is_miss, np.float32(1e3), hits["tfar"])
        u, v = (np.where(is_miss, np.float32(0), hits[axis]) for axis in "uv")

        def interpolate(coefficients: Float32Array) -> Float32Array:
            return np.asarray(coefficients[0][indices] + coefficients[1][indices] * u + coefficients[2][indices] * v)

        incidence = np.minimum(np.abs(np.einsum("ij,ij->i", self._normals.take(indices, axis=0), rays)), 1)
        pixel_areas_m2 = depth**2 * (4 * float(np.prod(camera.half_extent)) / len(rays)) / np.maximum(incidence, 0.05)
        texels = self._sample_textures(
            indices, interpolate(self._u_coefficients), interpolate(self._v_coefficients), pixel_areas_m2
        )
        ssao_factors = _compute_ssao_factors(depth.reshape(shape)).ravel()
        intensities = (interpolate(self._light_coefficients) + HEADLIGHT_INTENSITY * incidence) * ssao_factors
        colour = texels.view(np.uint8).reshape(-1, 4).T[:3].astype(np.float32, order="C") * intensities
        colour[:, is_miss] = np.array(SKY_COLOUR)[:, None]
        depth[is_miss] = 0
        return depth.reshape(shape), np.dstack(list(_antialias_channels(colour.reshape(3, *shape))))

    def _sample_textures(
        self, triangle_indices: NDArray[np.intp], u: Float32Array, v: Float32Array, pixel_areas_m2: Float32Array
    ) -> NDArray[np.uint32]:
        """Return the nearest texel, from the mipmap level whose texels are about the size of the pixel's footprint."""
        ideal_levels = np.log2(self._texture_areas_m2[triangle_indices] / (pixel_areas_m2 + 1e-12)) / 2 + 0.75
        levels = np.clip(ideal_levels.astype(np.int32), 0, self._max_levels[triangle_indices])
        sides = 1 << levels
        columns, rows = (
            np.floor(coordinate * sides.astype(np.float32)).astype(np.int32) & (sides - 1) for coordinate in (u, v)
        )
        level_offsets = self._texel_offsets[triangle_indices] + sides * sides // 3
        return np.asarray(self._texels.take(level_offsets + (rows << levels) + columns))


class Renderer:
    """Renders two-sided triangles. Triangle indices run through `surfaces` in order."""

    def __init__(self, surfaces: Sequence[TexturedSurface]) -> None:
        try:
            from embreex.mesh_construction import TriangleMesh
            from embreex.rtcore_scene import EmbreeScene
        except ImportError as error:
            raise MissingExtraError("Rendering a furnished house", "render") from error
        self._scene, self._shader = EmbreeScene(robust=True), SurfaceShader(surfaces)
        TriangleMesh(self._scene, concatenate_triangles(surfaces).astype(np.float32))

    def _intersect_rays(self, origin: Floats, rays: Float32Array) -> dict[str, Any]:
        origins = np.tile(np.asarray(origin, np.float32), (len(rays), 1))
        return dict(self._scene.run(origins, rays, output=True))

    def cast_rays(self, origin: Floats, rays: Floats) -> tuple[NDArray[np.int64], Floats]:
        """Return each (N, 3) ray's first triangle (-1 for a miss), and its distance in multiples of the ray."""
        hits = self._intersect_rays(origin, rays.astype(np.float32))
        return hits["primID"].astype(np.int64), hits["tfar"].astype(np.float64)

    def render_depth(self, camera: Camera, world_from_camera: Floats, shape: tuple[int, int]) -> Float32Array:
        """Return the (rows, columns) depth in metres along the camera's z, or 0 where a ray misses."""
        hits = self._intersect_rays(world_from_camera[:3, 3], compute_world_rays(camera, world_from_camera, shape))
        return np.where(hits["primID"] < 0, np.float32(0), hits["tfar"]).reshape(shape)

    def render_rgbd(
        self, camera: Camera, world_from_camera: Floats, shape: tuple[int, int]
    ) -> tuple[Float32Array, NDArray[np.uint8]]:
        """Return the depth, as `render_depth` does, and the (rows, columns, 3) RGB image from the same rays."""
        rays = compute_world_rays(camera, world_from_camera, shape)
        return self._shader.shade_hits(camera, shape, rays, self._intersect_rays(world_from_camera[:3, 3], rays))


def compute_world_rays(camera: Camera, world_from_camera: Floats, shape: tuple[int, int]) -> Float32Array:
    """Return (rows * columns, 3) rays, as an outer sum: a matrix product would leave BLAS threads busy-waiting."""
    camera_rays, (right, down, forward) = compute_pixel_rays(camera, *shape), world_from_camera[:3, :3].T
    column_terms = (camera_rays[0, :, :1] * right + forward).astype(np.float32).ravel()
    return np.reshape(np.tile((camera_rays[:, 0, 1:2] * down).astype(np.float32), shape[1]) + column_terms, (-1, 3))


def _compute_ssao_factors(depth: Float32Array) -> Float32Array:
    """Return (rows, columns) light multipliers that darken concave corners and the floor around objects.

    A pixel is occluded if the mean inverse depth of two opposite samples exceeds its own. Inverse depth is affine over
    a plane, so planes are not darkened.
    """
    inverse_depth = 1 / np.maximum(depth[::2, ::2], 0.05)
    rows, columns = inverse_depth.shape
    offsets = np.rint(SSAO_OFFSETS * columns).astype(int)
    margin = np.abs(offsets).max()
    padded, occlusion = np.pad(inverse_depth, margin, mode="edge"), np.zeros_like(inverse_depth)
    for down, right in offsets:
        sample_pair = (padded[margin + sign * down :, margin + sign * right :][:rows, :columns] for sign in (1, -1))
        excess = sum(sample_pair) / (2 * inverse_depth) - 1
        # Range check: a much nearer sample is a foreground object, which would otherwise get a dark halo.
        occlusion += np.maximum(np.minimum(excess / 0.03, (0.15 - excess) / 0.12), 0)
    occlusion = uniform_filter(occlusion, 3).repeat(2, axis=0).repeat(2, axis=1)[: depth.shape[0], : depth.shape[1]]
    factors: Float32Array = 1 - MAX_OCCLUSION / len(offsets) * occlusion
    return factors


def _antialias_channels(channels: Float32Array) -> NDArray[np.uint8]:
    """Apply a sub-pixel blur to (3, rows, columns) channels in place, since one ray per pixel aliases every edge."""
    channels[:, 1:-1] = 0.7 * channels[:, 1:-1] + 0.15 * (channels[:, :-2] + channels[:, 2:])
    channels[..., 1:-1] = 0.7 * channels[..., 1:-1] + 0.15 * (channels[..., :-2] + channels[..., 2:])
    return np.minimum(channels, 255).astype(np.uint8)
