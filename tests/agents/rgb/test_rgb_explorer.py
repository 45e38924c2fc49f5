import numpy as np
import pytest

from scenemem.agents.body import EXPLORER_CAMERA, Observation, compute_pixel_rays
from scenemem.agents.evaluation.memory_metrics import compute_entered_room_fraction
from scenemem.agents.evaluation.worlds import read_sites
from scenemem.agents.explorer.agent import explore
from scenemem.agents.recorder import Recorder
from scenemem.agents.rgb.floor_segmenter import FLOOR, FloorSegmenter
from scenemem.agents.rgb.walker import RgbWalker
from scenemem.agents.sim.generate import generate_house
from scenemem.agents.sim.mesh import build_mesh
from scenemem.agents.sim.stand_ins import stand_ins
from tests.support.oracle_segmenter import OracleSegmenter, RgbOnlyBody


def test_explorer_enters_every_room_without_depth(memory, scene):
    house = generate_house(1, 4)
    body = RgbOnlyBody(house, *house.random_start(np.random.default_rng(0)))
    walker = RgbWalker(body, OracleSegmenter(house))
    result = explore(walker, stand_ins(house), Recorder(memory.store, scene, "one", aligned=True), max_path_m=100)
    assert result.finished
    assert compute_entered_room_fraction(house, body.trajectory) == 1


def test_fitted_head_finds_the_floor_of_a_held_out_house(data):
    pytest.importorskip("embreex", reason="needs the extra `render`")
    pytest.importorskip("torch", reason="needs the extra `models`")
    [house], shape = read_sites(data / "houses", 1, 22, data / "furnished"), (160, 180)
    view = Observation.level(EXPLORER_CAMERA, house.nodes[-1].position, 45)
    depth, colour = build_mesh(house).render_rgbd(view.camera, view.world_from_camera, shape)
    segmentation = FloorSegmenter().segment_view(Observation.level(view.camera, view.position, 0, colour=colour))
    rays = compute_pixel_rays(view.camera, *shape)[shape[0] // 2 :]
    is_floor = rays[..., 1] * depth[shape[0] // 2 :] > view.camera.height_m - 0.01
    pixels = (rays[..., :2] / view.camera.half_extent + 1) / 2
    is_predicted = segmentation.sample(FLOOR, pixels) > 0.5
    assert (is_floor & is_predicted).sum() > 0.9 * (is_floor | is_predicted).sum()
