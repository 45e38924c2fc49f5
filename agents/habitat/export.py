"""Exports the built-in simulator's houses as GLB stages, with an ObjectNav dataset in habitat-lab's format."""

import gzip
import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import trimesh
from numpy.typing import NDArray
from PIL.Image import Image
from trimesh.visual.color import to_rgba
from trimesh.visual.material import PBRMaterial
from trimesh.visual.texture import TextureVisuals

from scenemem.agents.body import Floats
from scenemem.agents.habitat.axes import to_habitat, yaw_to_quaternion
from scenemem.agents.sim.ground_truth import MAX_SUCCESS_HEIGHT_M, SUCCESS_DISTANCE_M, Truth
from scenemem.agents.sim.house import House
from scenemem.agents.sim.mesh import BoxMesh, build_mesh, collect_house_surfaces
from scenemem.agents.sim.renderer import HEADLIGHT_INTENSITY, compute_diffuse_lighting
from scenemem.agents.sim.triangle_meshes import Texture, TexturedSurface, concatenate_triangles
from scenemem.agents.srnav.evaluation import DEFAULT_TARGETS, FURNISHED_TARGETS, SearchEpisode, sample_episode_batches
from scenemem.errors import SceneMemError
from scenemem.memory.geometry.points import Point

NAVMESH_Z_M = 0.1  # of Habitat's navmesh over these floors; its geodesic distances include any height offset
NAVMESH_CELL_HEIGHT_M = 0.2
# HM3D's category name for each target label.
HABITAT_CATEGORIES = {label: label for label in (*DEFAULT_TARGETS, *FURNISHED_TARGETS)} | {"television": "tv_monitor"}


def write_glb(house: House, path: Path) -> None:
    """Write a stage with z up. That departs from glTF, but Habitat assumes it for a GLB with no dataset config."""
    mesh = build_mesh(house)
    stage: trimesh.Trimesh | trimesh.Scene
    if isinstance(mesh, BoxMesh):
        stage = _build_trimesh(mesh.triangles, mesh.colours.repeat(3, axis=0))
    else:
        stage = _build_textured_stage(house)
    stage.export(path, file_type="glb")


def _build_textured_stage(house: House) -> trimesh.Scene:
    """Return one mesh per texture. Habitat renders a stage unlit, so the lighting is baked into vertex colours."""
    surfaces_by_texture: defaultdict[Texture, list[TexturedSurface]] = defaultdict(list)
    for surface, _ in collect_house_surfaces(house):
        surfaces_by_texture[surface.texture].append(surface)
    meshes = [_build_navmesh_anchor(house)]
    for texture, surfaces in surfaces_by_texture.items():
        normals = np.concatenate([surface.normals for surface in surfaces])
        intensities = compute_diffuse_lighting(normals) + HEADLIGHT_INTENSITY / 2
        vertex_colours = (255 * intensities.clip(0, 1)).astype(np.uint8).reshape(-1, 1).repeat(3, axis=1)
        uv = np.concatenate([surface.uv for surface in surfaces]).reshape(-1, 2)
        meshes.append(_build_trimesh(concatenate_triangles(surfaces), vertex_colours, uv, texture.image))
    return trimesh.Scene(meshes)


def _build_navmesh_anchor(house: House) -> trimesh.Trimesh:
    """Return a tiny downward-facing triangle below the house that aligns the navmesh with NAVMESH_Z_M.

    Navmesh heights are multiples of the cell height above the stage's lowest point.
    """
    min_z = float(build_mesh(house).triangles[..., 2].min())
    z = NAVMESH_Z_M + NAVMESH_CELL_HEIGHT_M * math.floor((min_z - NAVMESH_Z_M) / NAVMESH_CELL_HEIGHT_M)
    x, y = house.free_space.point_on_surface().coords[0]
    return _build_trimesh(np.array([[(x, y, z), (x, y + 0.01, z), (x + 0.01, y, z)]]), np.zeros((3, 3), np.uint8))


def _build_trimesh(
    triangles: NDArray[np.floating], colours: NDArray[np.uint8], uv: Floats | None = None, image: Image | None = None
) -> trimesh.Trimesh:
    """Build a mesh from (N, 3, 3) triangles, (3N, 3) vertex colours and optional (3N, 2) texture coordinates."""
    vertices = triangles.reshape(-1, 3)
    # Without an explicit white material, Habitat would tint the colours with its default material.
    material = PBRMaterial(baseColorFactor=(255, 255, 255, 255), baseColorTexture=image)  # type: ignore[no-untyped-call]
    visuals = TextureVisuals(uv=uv, material=material)  # type: ignore[no-untyped-call]
    visuals.vertex_attributes["color"] = to_rgba(colours)
    return trimesh.Trimesh(vertices, np.arange(len(vertices)).reshape(-1, 3), visual=visuals, process=False)


def write_dataset(houses: Sequence[House], output_directory: Path, episode_count: int, seed: int = 0) -> int:
    """Write scenes/ and episodes/ under `output_directory`, and return the number of houses used.

    The episodes are those that `scenemem eval objectnav` samples from the same houses and seed. Furnished houses
    get HM3D's goal categories in addition to their own.
    """
    if any(output_directory.glob("episodes/content/*")):  # they would be read together with the new ones
        raise SceneMemError(f"output directory {output_directory} already contains episodes: pass a new directory")
    episodes_by_house: defaultdict[House, list[SearchEpisode]] = defaultdict(list)
    allowed_targets = list(HABITAT_CATEGORIES) if houses[0].is_furnished else DEFAULT_TARGETS
    for batch in sample_episode_batches(houses, episode_count, (), seed, targets=allowed_targets):
        episodes_by_house[batch.house] += batch.episodes
    for subdirectory in ("scenes", "episodes/content"):
        (output_directory / subdirectory).mkdir(parents=True, exist_ok=True)
    _write_dataset_file(output_directory / "episodes/episodes.json.gz", episodes=[])
    for house, episodes in episodes_by_house.items():
        name, truth = re.sub(r"\W+", "-", house.name), Truth(house)
        write_glb(house, output_directory / f"scenes/{name}.glb")
        targets = dict.fromkeys(episode.target for episode in episodes)
        _write_dataset_file(
            output_directory / f"episodes/content/{name}.json.gz",
            goals_by_category={
                f"{name}.glb_{HABITAT_CATEGORIES[target]}": _make_goal_records(truth, target) for target in targets
            },
            episodes=[_make_episode_record(index, episode, f"{name}.glb") for index, episode in enumerate(episodes)],
        )
    return len(episodes_by_house)


def _to_navmesh_position(floor_position: Point) -> list[float]:
    """Return the navmesh point above `floor_position`, in Habitat's frame. A storey is a whole number of cells high."""
    x, y, z = floor_position
    return to_habitat((x, y, z + NAVMESH_Z_M))


def _make_episode_record(index: int, episode: SearchEpisode, scene_id: str) -> dict[str, Any]:
    return {
        "episode_id": str(index),
        "scene_id": scene_id,
        "start_position": _to_navmesh_position(episode.start),
        "start_rotation": yaw_to_quaternion(episode.yaw_deg),
        "object_category": HABITAT_CATEGORIES[episode.target],
        "goals": [],
    }


def _make_goal_records(truth: Truth, target: str) -> list[dict[str, Any]]:
    """Return a goal for each instance of `target`, whose view points are the navigable points that reach it."""
    goals = []
    for obj in truth.house.objects:
        if obj.label == target:
            is_near = shapely.dwithin(obj.footprint, shapely.points(truth.navigable_points), SUCCESS_DISTANCE_M)
            is_near &= np.abs(truth.navigable_positions[:, 2] - obj.floor_z) < MAX_SUCCESS_HEIGHT_M
            positions = [
                _to_navmesh_position((x, y, z))
                for x, y, z in truth.navigable_positions[is_near].round(3)
                if truth.has_reached((x, y, z), target)
            ]
            goals.append(
                {
                    "object_id": obj.id,
                    "object_category": HABITAT_CATEGORIES[target],
                    "position": to_habitat(obj.position),
                    "view_points": [{"agent_state": {"position": position}, "iou": None} for position in positions],
                }
            )
    return goals


def _write_dataset_file(path: Path, **content: Any) -> None:
    category_ids = {category: index for index, category in enumerate(HABITAT_CATEGORIES.values())}
    content |= {"category_to_task_category_id": category_ids, "category_to_scene_annotation_category_id": category_ids}
    path.write_bytes(gzip.compress(json.dumps(content).encode(), mtime=0))
