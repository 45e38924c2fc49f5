"""Places scanned everyday items on top of a furnished house's furniture."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scenemem.agents.sim.furnishing_rules import FurnishingRule, PlacementMode
from scenemem.agents.sim.house import House, SimObject
from scenemem.agents.sim.mesh_asset import MeshAsset
from scenemem.agents.sim.placement_sampling import sample_relative_placements
from scenemem.errors import SceneMemError


@dataclass(frozen=True)
class ItemPlacementConfig:
    item_count: int = 8  # per house, each of a different kind
    support_height_range_m: tuple[float, float] = (0.3, 1.0)
    max_robot_distance_m: float = 0.7  # from the robot's free space, so that a search for the item can succeed
    min_gap_m: float = 0.1  # to any other object on the same support


def read_item_assets(directory: Path) -> dict[str, MeshAsset]:
    """Return the directory's scanned items by label, which is the stem of each NAME.npz."""
    if not (files := sorted(directory.glob("*.npz"))):
        raise SceneMemError(f"item directory {directory} has no NAME.npz mesh, with its texture in NAME.jpg")
    return {file.stem: MeshAsset(file.absolute()) for file in files}


def place_items(house: House, directory: Path, config: ItemPlacementConfig = ItemPlacementConfig()) -> House:
    """Return the single-floor `house` with random items on random flat surfaces, seeded by its name."""
    if not house.is_furnished:
        raise SceneMemError(f"items need textured furniture, but house {house.name!r} has boxes: pass --furniture")
    rng, assets = np.random.default_rng(zlib.crc32(f"{house.name} items".encode())), read_item_assets(directory)
    min_z, max_z = config.support_height_range_m
    supports = [obj for obj in house.objects if obj.asset and not obj.support_id and min_z <= obj.top_z <= max_z]
    objects = list(house.objects)

    def is_valid(item: SimObject) -> bool:
        return (
            house.free_space.distance(item.footprint) <= config.max_robot_distance_m
            and not house.walls.intersects(item.footprint)
            and all(
                other.footprint.distance(item.footprint) >= config.min_gap_m
                for other in objects
                if other.id != item.support_id and other.bottom_z < item.top_z and other.top_z > item.bottom_z + 0.01
            )
        )

    for label in rng.permutation(list(assets))[: config.item_count].tolist():
        candidates = (
            item
            for index in rng.permutation(len(supports))
            for item in _sample_items(label, assets[label], supports[index], rng)
        )
        if item := next(filter(is_valid, candidates), None):
            objects.append(item)
    return replace(house, objects=tuple(objects))


def _sample_items(label: str, asset: MeshAsset, support: SimObject, rng: np.random.Generator) -> Iterator[SimObject]:
    """Yield the item at random poses on `support`."""
    side_m, height_m = max(asset.size[:2]), asset.size[2]
    if side_m < min(support.size[:2]):
        rule = FurnishingRule(label, PlacementMode.ON_TOP)
        for x, y, _, bottom_z, _ in sample_relative_placements(rule, (side_m, side_m, height_m), support, rng):
            position = (x, y, bottom_z + height_m / 2)
            yield SimObject(f"{label}-item", label, position, asset.size, rng.uniform(0, 360), support.id, asset)
