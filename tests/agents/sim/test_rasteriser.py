import numpy as np
import pytest

from scenemem.agents.body import OBJECTNAV_CAMERA, compute_pixel_rays, make_level_pose
from scenemem.agents.sim.block_models import BLOCKS_BY_LABEL, build_block_surfaces
from scenemem.agents.sim.generate import generate_house
from scenemem.agents.sim.rasteriser import Rasteriser
from scenemem.agents.sim.ray_casting import TriangleRayCaster
from scenemem.agents.sim.triangle_meshes import concatenate_triangles

HOUSE, SHAPE = generate_house(2, 5), (36, 48)


def test_depth_equals_that_of_ray_casting_from_random_poses():
    surfaces, rng = build_block_surfaces(HOUSE), np.random.default_rng(0)
    rasteriser, ray_caster = Rasteriser(surfaces), TriangleRayCaster(concatenate_triangles(surfaces))
    for _ in range(8):
        pose = make_level_pose(OBJECTNAV_CAMERA, *HOUSE.random_start(rng))
        depth, colour = rasteriser.render_rgbd(OBJECTNAV_CAMERA, pose, SHAPE)
        rays = compute_pixel_rays(OBJECTNAV_CAMERA, *SHAPE).reshape(-1, 3) @ pose[:3, :3].T
        _, expected = ray_caster.cast_rays(np.tile(pose[:3, 3], (len(rays), 1)), rays)
        assert np.mean(np.abs(depth.ravel() - expected) < 0.002) == pytest.approx(1, abs=0.005)
        assert colour.shape == (*SHAPE, 3)


def test_every_generated_object_has_a_model():
    assert {obj.label for obj in HOUSE.objects} <= BLOCKS_BY_LABEL.keys()
