"""A simulated robot whose depth images and pose estimates have errors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenemem.agents.body import Action, Floats, Observation, make_level_pose
from scenemem.agents.sim.robot import SimBody


@dataclass(frozen=True)
class SensorNoiseConfig:
    depth_std_at_1m: float = 0.002  # in metres. It grows with the square of the depth, as with any triangulation
    dropout_probability: float = 0.02  # of a pixel having no depth
    # The pose error is bounded, as with SLAM: a first-order autoregressive process over the robot's movements.
    position_std_m: float = 0.02  # per horizontal axis
    yaw_std_deg: float = 0.5
    pose_correlation: float = 0.95  # between the errors before and after one action


def add_depth_noise(
    depth: NDArray[np.float32], rng: np.random.Generator, config: SensorNoiseConfig = SensorNoiseConfig()
) -> NDArray[np.float32]:
    """Return a noisy copy of a depth image in metres, in which 0 is invalid."""
    noisy = depth + config.depth_std_at_1m * depth**2 * rng.standard_normal(depth.shape, np.float32)
    is_valid = (rng.random(depth.shape, np.float32) >= config.dropout_probability) & (noisy > 0)
    return np.where(is_valid, noisy, np.float32(0))


class NoisySimBody(SimBody):
    """Takes `SimBody`'s arguments. Images are rendered from the true pose, and `trajectory` is also the true one."""

    def __init__(
        self, *arguments: Any, seed: int, config: SensorNoiseConfig = SensorNoiseConfig(), **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self._noise_config, self._rng = config, np.random.default_rng(seed)
        self._pose_error: Floats = self._rng.standard_normal(3)  # x, y and yaw, in standard deviations

    def observe(self) -> Observation:
        view, config = super().observe(), self._noise_config
        assert view.depth is not None
        x_error, y_error, yaw_error = self._pose_error.tolist()
        x, y, z = view.position
        position = (x + config.position_std_m * x_error, y + config.position_std_m * y_error, z)
        yaw_deg = view.yaw_deg + config.yaw_std_deg * yaw_error
        return replace(
            view,
            world_from_camera=make_level_pose(view.camera, position, yaw_deg),
            position=position,
            yaw_deg=yaw_deg,
            depth=add_depth_noise(view.depth, self._rng, config),
        )

    def act(self, action: Action) -> None:
        """The position error changes only if the robot moves, and the yaw error with every action."""
        previous_position, correlation = self.trajectory[-1], self._noise_config.pose_correlation
        super().act(action)
        has_moved = self.trajectory[-1] != previous_position
        error = correlation * self._pose_error + np.sqrt(1 - correlation**2) * self._rng.standard_normal(3)
        self._pose_error = np.where([has_moved, has_moved, True], error, self._pose_error)
