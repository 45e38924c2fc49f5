import numpy as np
import pytest

from scenemem.agents.real.depth_denoising import denoise_depth
from scenemem.agents.sim.sensor_noise import add_depth_noise


@pytest.fixture
def depth():
    """A slanted wall at 3 to 4 m, with a box in front of it and a hole in it."""
    image = np.tile(1 / np.linspace(1 / 4, 1 / 3, 160, dtype=np.float32), (120, 1))
    image[40:80, 30:70], image[20:40, 100:130] = 2.5, 0
    return image


def test_exact_depth_is_preserved(depth):
    assert denoise_depth(depth) == pytest.approx(depth, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_noise_and_dropouts_are_removed_without_blurring_edges(depth, seed):
    noisy = add_depth_noise(depth, np.random.default_rng(seed))
    denoised = denoise_depth(noisy)
    is_valid = denoised > 0
    assert not is_valid[depth == 0].any() and is_valid[depth > 0].mean() > 0.997
    errors = np.abs(denoised - depth)[is_valid]
    assert np.median(errors) < np.median(np.abs(noisy - depth)) / 6
    assert np.quantile(errors, 0.999) < 0.1


def test_an_image_without_depth_stays_invalid():
    assert not denoise_depth(np.zeros((3, 2), np.float32)).any()
