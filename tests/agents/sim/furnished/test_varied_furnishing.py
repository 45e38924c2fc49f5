"""Furniture that is placed against the priors, and small items."""

import numpy as np
import pytest
import trimesh
from PIL import Image

from scenemem.agents.evaluation.worlds import read_sites
from scenemem.agents.sim.furnishing_rules import find_usual_rooms
from scenemem.agents.sim.ground_truth import Truth
from scenemem.agents.sim.item_placement import place_items
from scenemem.errors import SceneMemError


@pytest.fixture
def item_directory(tmp_path):
    mesh = trimesh.creation.box(bounds=[(-0.05, -0.04, 0), (0.05, 0.04, 0.12)])
    for name in ("red tin", "tea box"):
        np.savez(tmp_path / f"{name}.npz", vertices=mesh.vertices, faces=mesh.faces, uv=np.full((8, 2), 0.5))
        Image.new("RGB", (4, 4), "red").save(tmp_path / f"{name}.jpg")
    return tmp_path


def test_misplaced_furniture_is_in_unusual_rooms_and_blocks_no_door(asset_directory):
    fractions = {}
    for misplaced in (0, 1):
        houses = read_sites(None, 3, furniture=asset_directory, misplaced=misplaced)
        assert all(house.free_space.contains(door.span.centroid) for house in houses for door in house.doors)
        fractions[misplaced] = np.mean(
            [
                house.find_room(obj.position).category not in find_usual_rooms(obj.label)
                for house in houses
                for obj in house.objects
                if not obj.support_id
            ]
        )
    assert fractions[0] == 0 and fractions[1] > 0.8
    with pytest.raises(SceneMemError, match="--furniture"):
        read_sites(None, 1, misplaced=0.5)


def test_items_rest_on_furniture_within_reach(asset_directory, item_directory):
    [house] = read_sites(None, 1, furniture=asset_directory, items=item_directory)
    by_id, truth = {obj.id: obj for obj in house.objects}, Truth(house)
    first, second = house.objects[-2:]
    assert {first.label, second.label} == {"red tin", "tea box"}
    assert not first.footprint.intersects(second.footprint)
    start, _ = house.random_start(np.random.default_rng(0))
    for item in (first, second):
        assert item.size == pytest.approx((0.1, 0.08, 0.12))
        assert item.bottom_z == pytest.approx(by_id[item.support_id].top_z, abs=1e-4)
        assert np.isfinite(truth.compute_geodesic_distance(start, item.label))


def test_unusable_items_are_rejected(asset_directory, item_directory):
    with pytest.raises(SceneMemError, match="pass --furniture"):
        read_sites(None, 1, items=item_directory)
    [house] = read_sites(None, 1, furniture=asset_directory)
    with pytest.raises(SceneMemError, match=r"no NAME\.npz"):
        place_items(house, asset_directory)
    (item_directory / "tea box.jpg").unlink()
    with pytest.raises(SceneMemError, match=r"tea box\.npz cannot be read"):
        place_items(house, item_directory)
