import numpy as np
import pytest

from scenemem.agents.body import Action
from scenemem.agents.sim.sensor_noise import NoisySimBody, add_depth_noise


def test_depth_error_grows_with_square_of_depth_and_invalid_pixels_stay_invalid():
    depth = np.tile(np.float32([0, 1, 4]), (20_000, 1))
    invalid, near, far = add_depth_noise(depth, np.random.default_rng(0)).T
    assert not invalid.any()
    assert (near == 0).mean() == pytest.approx(0.02, abs=0.004)
    assert [near[near > 0].std(), far[far > 0].std()] == pytest.approx([0.002, 0.032], rel=0.03)


def test_position_error_is_bounded_and_changes_only_with_translation(two_rooms):
    body, errors = NoisySimBody(two_rooms, (2.5, 0.5, 0.0), depth_shape=(2, 2), seed=0), []
    for _ in range(600):
        body.act(Action.FORWARD)
        view = body.observe()
        body.act(Action.LEFT)
        assert body.observe().position == view.position == pytest.approx((*view.world_from_camera[:2, 3], 0))
        errors.append(np.subtract(view.position, body.trajectory[-1])[:2])
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(0.02, rel=0.3)
