"""Textured triangle soups, and the readers that produce them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from scenemem.agents.body import Floats
from scenemem.errors import SceneMemError

ENCODING_GAMMA = 1 / 2.2  # glTF's colour factors and vertex colours are linear, and its images are sRGB


@dataclass(frozen=True, eq=False)
class Texture:
    """A repeating RGB image. It is hashed by identity, so that it can be a cache key."""

    image: Image.Image

    @classmethod
    def from_colour(cls, colour: tuple[int, int, int]) -> "Texture":
        return cls(Image.new("RGB", (1, 1), colour))


@dataclass(frozen=True, eq=False)
class TexturedSurface:
    triangles: Floats  # (N, 3, 3)
    normals: Floats  # (N, 3, 3), per vertex
    uv: Floats  # (N, 3, 2), with the origin at the texture's bottom left
    texture: Texture

    def apply_transform(self, linear: Floats, translation: ArrayLike = 0) -> "TexturedSurface":
        """Return the surface under an affine transform with a (3, 3) linear part."""
        winding = slice(None, None, -1 if np.linalg.det(linear) < 0 else 1)  # a reflection reverses the winding
        triangles = self.triangles @ linear.T + np.asarray(translation)
        normals = normalize_vectors(self.normals @ np.linalg.pinv(linear))
        return TexturedSurface(triangles[:, winding], normals[:, winding], self.uv[:, winding], self.texture)


def normalize_vectors(vectors: Floats) -> Floats:
    unit_vectors: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)
    return unit_vectors


def compute_area_vectors(triangles: Floats) -> Floats:
    """Return the (N, 3) normals of (N, 3, 3) triangles, each scaled by its triangle's area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def concatenate_triangles(surfaces: Iterable[TexturedSurface]) -> Floats:
    return np.concatenate([np.empty((0, 3, 3)), *(surface.triangles for surface in surfaces)])


def compute_bounds(surfaces: Iterable[TexturedSurface]) -> tuple[Floats, Floats]:
    """Return the lower and upper corners of the axis-aligned bounding box."""
    vertices = concatenate_triangles(surfaces).reshape(-1, 3)
    return vertices.min(axis=0), vertices.max(axis=0)


@lru_cache(maxsize=256)
def read_glb(file: Path) -> dict[tuple[str, ...], TexturedSurface]:
    """Return the surfaces of a GLB file in its root frame, keyed by the path of node names from the root."""
    import trimesh  # slow to import, and box houses do not need it

    if not file.is_file():
        raise SceneMemError(f"GLB file {file} does not exist")
    try:
        scene = trimesh.load_scene(file, file_type="glb", process=False)
    except Exception as error:  # trimesh raises arbitrary exceptions on corrupt input
        raise SceneMemError(f"{file} cannot be read as a GLB file ({error})") from error
    surfaces, texture_cache, parents = {}, dict[int, Texture](), scene.graph.transforms.parents
    for node in scene.graph.nodes_geometry:
        root_from_node, geometry_name = scene.graph[node]
        mesh, node_path = scene.geometry[geometry_name], [node]
        while parents[node_path[0]] != scene.graph.base_frame:
            node_path.insert(0, parents[node_path[0]])
        if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces):
            surface = TexturedSurface(
                mesh.vertices[mesh.faces], mesh.vertex_normals[mesh.faces], *_read_material(mesh, texture_cache)
            )
            # The trailing empty name separates a node's own triangles from its children's.
            key = (*map(str, node_path), "")
            surfaces[key] = surface.apply_transform(root_from_node[:3, :3], root_from_node[:3, 3])
    if not surfaces or not np.isfinite(concatenate_triangles(surfaces.values())).all():
        raise SceneMemError(f"{file} has no triangles, or has non-finite vertices")
    return surfaces


def read_scanned_item(file: Path) -> TexturedSurface:
    """Return the mesh in an .npz file of `vertices`, `faces` and per-vertex `uv`, with the .jpg texture beside it."""
    import trimesh

    try:
        with np.load(file) as arrays, Image.open(file.with_suffix(".jpg")) as image:
            vertices, faces, uv = arrays["vertices"].astype(float), arrays["faces"], arrays["uv"].astype(float)
            normals = trimesh.Trimesh(vertices, faces, process=False).vertex_normals
            return TexturedSurface(vertices[faces], normals[faces], uv[faces], Texture(image.convert("RGB")))
    except (OSError, EOFError, BadZipFile, LookupError, ValueError) as error:
        raise SceneMemError(f"{file} cannot be read as a scanned item with a .jpg texture ({error})") from error


def _read_material(mesh: Any, texture_cache: dict[int, Texture]) -> tuple[Floats, Texture]:
    """Return a trimesh's (N, 3, 2) texture coordinates and its base colour texture."""
    visual = mesh.visual
    if visual.kind != "texture":
        return _bake_face_colours(visual.face_colors[:, :3] / 255)
    material = visual.material
    factor = np.ones(3) if material.baseColorFactor is None else material.baseColorFactor[:3] / 255
    if material.baseColorTexture is None and "color" in visual.vertex_attributes:
        colours = visual.vertex_attributes["color"]
        max_value = np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else 1
        return _bake_face_colours(colours[mesh.faces, :3].mean(axis=1) / max_value * factor)
    if id(material) not in texture_cache:
        image = (material.baseColorTexture or Image.new("RGB", (1, 1), "white")).convert("RGB")
        pixels = (np.asarray(image) * factor**ENCODING_GAMMA).astype(np.uint8)
        texture_cache[id(material)] = Texture(Image.fromarray(pixels))
    uv = np.zeros((len(mesh.faces), 3, 2)) if visual.uv is None else visual.uv[mesh.faces]
    return uv, texture_cache[id(material)]


def _bake_face_colours(colours: Floats) -> tuple[Floats, Texture]:
    """Convert (N, 3) linear face colours to texture coordinates into a palette texture."""
    encoded = (255 * colours.clip(0, 1) ** ENCODING_GAMMA).astype(np.uint8)
    palette, indices = np.unique(encoded, axis=0, return_inverse=True)
    side = 1 << int(np.ceil(np.log2(len(palette)) / 2))
    rows, columns = np.divmod(indices.ravel(), side)
    uv = np.column_stack([columns + 0.5, side - rows - 0.5]) / side
    return uv[:, None].repeat(3, axis=1), Texture(Image.fromarray(np.resize(palette, (side, side, 3))))
