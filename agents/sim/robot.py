"""A simulated robot with discrete actions and a ray-cast RGB-D camera."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from scenemem.agents.body import OBJECTNAV_CAMERA, STEP_M, TURN_DEG, Action, Camera, Observation, make_level_pose
from scenemem.agents.sim.house import House
from scenemem.agents.sim.mesh import build_mesh
from scenemem.memory.geometry.points import Point

DEFAULT_DEPTH_SHAPE = (24, 64)  # rows and columns; 2D mapping needs mainly horizontal resolution


@dataclass(frozen=True, eq=False, kw_only=True)
class _LazyColourObservation(Observation):
    """Renders `colour` on first access, since most observations are used only for mapping."""

    render_colour: Callable[[], NDArray[np.uint8]]
    # With init=False, `dataclasses.replace` does not trigger the rendering.
    colour: NDArray[np.uint8] = field(default=property(lambda view: view.render_colour()), init=False, repr=False)  # type: ignore[arg-type]


class SimBody:
    """A `Body` in a `House`. A step that would collide or fall leaves it in place: there is no sliding.

    Image shapes are (rows, columns), and with no `colour_shape` there is no colour. `trajectory` lists every position.
    """

    def __init__(
        self,
        house: House,
        position: Point,
        yaw_deg: float = 0.0,
        camera: Camera = OBJECTNAV_CAMERA,
        depth_shape: tuple[int, int] = DEFAULT_DEPTH_SHAPE,
        colour_shape: tuple[int, int] | None = None,
    ) -> None:
        self._house, self._mesh = house, build_mesh(house)
        self._camera, self._depth_shape, self._colour_shape = camera, depth_shape, colour_shape
        self._yaw_deg = yaw_deg
        self.trajectory = [position]
        self.step_count = 0

    def observe(self) -> Observation:
        world_from_camera = make_level_pose(self._camera, self.trajectory[-1], self._yaw_deg)
        pose_fields = self._camera, world_from_camera, self.trajectory[-1], self._yaw_deg
        if self._colour_shape == self._depth_shape:
            images = self._mesh.render_rgbd(self._camera, world_from_camera, self._depth_shape)
            return Observation(*pose_fields, *images, can_climb_stairs=True)
        depth = self._mesh.render_depth(self._camera, world_from_camera, self._depth_shape)
        if self._colour_shape is None:
            return Observation(*pose_fields, depth, can_climb_stairs=True)
        render_colour = cache(partial(self._mesh.render_colour, self._camera, world_from_camera, self._colour_shape))
        return _LazyColourObservation(*pose_fields, depth, can_climb_stairs=True, render_colour=render_colour)

    def act(self, action: Action) -> None:
        self.step_count += 1
        if action is Action.FORWARD:
            x, y, z = self.trajectory[-1]
            x += STEP_M * math.cos(math.radians(self._yaw_deg))
            y += STEP_M * math.sin(math.radians(self._yaw_deg))
            if position := self._house.find_navigable_position((x, y, z)):
                self.trajectory.append(position)
        elif action is not Action.STOP:
            self._yaw_deg = (self._yaw_deg + (TURN_DEG if action is Action.LEFT else -TURN_DEG)) % 360
