"""The robot interface: posed RGB-D observations and ObjectNav's discrete actions.

The world frame has z up, and yaw is anticlockwise from +x. The camera frame has z forward and y down.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from scenemem.memory.geometry.camera import Intrinsics, get_image_rays
from scenemem.memory.geometry.points import Point

Floats = NDArray[np.float64]

STEP_M = 0.25  # translation of Action.FORWARD
TURN_DEG = 30  # rotation of Action.LEFT and Action.RIGHT
ROBOT_RADIUS_M = 0.18
CENTRAL_REGION_HALF_SIZE = 0.4  # fraction of the image width and height, from the image centre


class Action(StrEnum):
    FORWARD = "forward"
    LEFT = "left"
    RIGHT = "right"
    STOP = "stop"


@dataclass(frozen=True)
class Camera:
    """A resolution-independent pinhole camera whose principal point is the image centre."""

    hfov_deg: float
    vfov_deg: float
    height_m: float  # above the floor
    range_m: float = 5.0  # maximum usable depth

    def get_intrinsics(self, shape: tuple[int, ...]) -> Intrinsics:
        """Return the intrinsics for an image of `shape` (rows, columns, ...)."""
        return Intrinsics.from_fov(math.radians(self.hfov_deg), math.radians(self.vfov_deg), shape)

    @property
    def half_extent(self) -> tuple[float, float]:
        """Half the width and height of the image plane at a depth of 1 m."""
        return self.get_intrinsics((1, 1)).compute_half_fov_tangents((1, 1))


OBJECTNAV_CAMERA = Camera(79, 63.5, 0.88)  # as in SR-Nav
EXPLORER_CAMERA = Camera(110, 104, 1.2)  # ABot-Explorer's fields of view


def compute_pixel_rays(camera: Camera, rows: int, columns: int) -> Floats:
    """Return the (rows, columns, 3) camera-frame point of each pixel at a depth of 1 m."""
    return get_image_rays(camera.get_intrinsics((rows, columns)), (rows, columns))


def make_level_pose(camera: Camera, position: Point, yaw_deg: float) -> Floats:
    """Return the (4, 4) world_from_camera of a horizontal camera on a robot whose base is at `position`."""
    cos, sin = math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))
    x, y, z = position
    return np.array([[sin, 0, cos, x], [-cos, 0, sin, y], [0, -1, 0, z + camera.height_m], [0, 0, 0, 1]])


@dataclass(frozen=True, eq=False)
class Observation:
    """A posed RGB-D frame. Depth and colour have the same field of view, and may differ in resolution."""

    camera: Camera
    world_from_camera: Floats  # (4, 4)
    position: Point  # robot base on the floor, in the world frame
    yaw_deg: float
    depth: NDArray[np.float32] | None = None  # (rows, columns): metres along the camera's z, 0 where invalid
    colour: NDArray[np.uint8] | None = None  # (rows, columns, 3), RGB
    # Whether Action.FORWARD takes the robot up or down a stair, and leaves it in place at any larger drop.
    can_climb_stairs: bool = False

    @classmethod
    def level(
        cls,
        camera: Camera,
        position: Point,
        yaw_deg: float,
        depth: NDArray[np.float32] | None = None,
        colour: NDArray[np.uint8] | None = None,
        can_climb_stairs: bool = False,
    ) -> Self:
        """Create an observation from a horizontal camera that is directly above `position`."""
        return cls(
            camera, make_level_pose(camera, position, yaw_deg), position, yaw_deg, depth, colour, can_climb_stairs
        )

    def project_points(self, points: Floats) -> Floats:
        """Project (..., 3) world points to (..., 2) normalised image coordinates, in [0, 1] inside the image."""
        camera_points = self.to_camera_frame(points)
        camera_points[..., 2] = np.maximum(camera_points[..., 2], 1e-9)
        # In an image of a single pixel, pixel coordinates are fractions of the image, measured from its centre.
        pixels: Floats = np.stack(self.camera.get_intrinsics((1, 1)).project_points(camera_points), axis=-1) + 0.5
        return pixels

    def to_camera_frame(self, points: Floats) -> Floats:
        """Express (..., 3) world points in the camera frame."""
        return (points - self.world_from_camera[:3, 3]) @ self.world_from_camera[:3, :3]

    def back_project_offsets(self, rows: int) -> Floats:
        """Back-project the depth image, subsampled to about `rows` rows.

        Returns:
            (rows, columns, 3) offsets in metres from the camera, along the world axes. Zero where depth is invalid.
        """
        assert self.depth is not None
        stride = max(1, len(self.depth) // rows)
        subsample = np.s_[stride // 2 :: stride, stride // 2 :: stride]
        depth = np.nan_to_num(self.depth[subsample], posinf=0, neginf=0)
        rays = compute_pixel_rays(self.camera, *self.depth.shape)[subsample]
        offsets: Floats = rays * depth[..., None] @ self.world_from_camera[:3, :3].T
        return offsets

    def is_in_image(self, points: Floats) -> NDArray[np.bool_]:
        """Return whether each of the (..., 3) world points projects inside the image."""
        return np.asarray((np.abs(self.project_points(points) - 0.5) <= 0.5).all(axis=-1))

    def is_near_image_centre(self, point: Point | Floats) -> bool:
        """Return whether a world point projects far enough from the border for its surroundings to be visible."""
        return bool((np.abs(self.project_points(np.asarray(point)) - 0.5) < CENTRAL_REGION_HALF_SIZE).all())


class Body(Protocol):
    """A real or simulated robot."""

    def observe(self) -> Observation: ...

    def act(self, action: Action) -> None:
        """Move forward by STEP_M or rotate by TURN_DEG, and block until done. A blocked robot does not move."""


@runtime_checkable
class WaypointBody(Body, Protocol):
    """A robot with its own navigation stack. The agents follow their paths by waypoints instead of discrete steps."""

    def drive_to(self, position: Point, yaw_deg: float) -> bool:
        """Drive to a nearby pose in the world frame, block until done, and return whether it was reached."""


def compute_yaw_difference(from_deg: float, to_deg: float) -> float:
    """Return the shortest rotation from `from_deg` to `to_deg`, in [-180, 180) degrees, positive anticlockwise."""
    return (to_deg - from_deg + 180) % 360 - 180


def compute_bearing(start: Point, end: Point) -> float:
    """Return the yaw in degrees of the direction from `start` to `end`."""
    return math.degrees(math.atan2(end[1] - start[1], end[0] - start[0]))
