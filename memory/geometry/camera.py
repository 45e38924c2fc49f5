"""The pinhole camera model."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scenemem.errors import SceneMemError
from scenemem.memory.geometry.arrays import Floats

MILLIMETRES_PER_METRE = 1000.0
MAX_PRINCIPAL_POINT_OFFSET = 0.2  # as a fraction of the image. Past it, the calibration is for another image size


@dataclass(frozen=True, slots=True)
class Intrinsics:
    """Focal lengths and principal point, in pixels. The centre of the top left pixel is (0, 0), as in OpenCV.

    A `shape` argument is an image array's: (rows, columns, ...).
    """

    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def from_values(cls, value: "Intrinsics | ArrayLike") -> Self:
        """Parse (fx, fy, cx, cy), or a 3x3, 3x4 or 4x4 camera matrix."""
        if isinstance(value, Intrinsics):
            return cls(value.fx, value.fy, value.cx, value.cy)
        values = np.asarray(value, float).ravel()
        if len(values) in (9, 12, 16):
            matrix = values.reshape(-1, 3 if len(values) == 9 else 4)
            matrix = matrix.T if matrix[2, 0] and not matrix[0, 2] else matrix  # Open3D saves it column-major
            values = matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
        if len(values) != 4 or not (np.isfinite(values).all() and (values > 0).all()):
            raise SceneMemError(
                "Intrinsics are four positive numbers fx, fy, cx, cy in pixels, or a camera matrix; "
                f"got {np.array2string(values, threshold=16, separator=', ')}"
            )
        return cls(*values.tolist())

    @classmethod
    def from_fov(cls, hfov: float, vfov: float, shape: tuple[int, ...]) -> Self:
        """Return the camera with these fields of view, in radians, and its principal point at the image's centre."""
        height, width = shape[:2]
        return cls(width / 2 / math.tan(hfov / 2), height / 2 / math.tan(vfov / 2), (width - 1) / 2, (height - 1) / 2)

    @property
    def matrix(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def scale(self, x_factor: float, y_factor: float) -> "Intrinsics":
        """Return the intrinsics of the image resized by these factors."""
        return Intrinsics(
            self.fx * x_factor, self.fy * y_factor, (self.cx + 0.5) * x_factor - 0.5, (self.cy + 0.5) * y_factor - 0.5
        )

    def matches_image_shape(self, shape: tuple[int, ...]) -> bool:
        return max(abs(self.cx / shape[1] - 0.5), abs(self.cy / shape[0] - 0.5)) <= MAX_PRINCIPAL_POINT_OFFSET

    def validate_image_shape(self, shape: tuple[int, ...]) -> None:
        height, width = shape[:2]
        if not self.matches_image_shape(shape):
            raise SceneMemError(
                f"The intrinsics have their centre at ({self.cx:g}, {self.cy:g}), which does not fit images of "
                f"{width}x{height}: they belong to another image size"
            )

    def compute_rays(self, columns: ArrayLike, rows: ArrayLike) -> NDArray[np.float64]:
        """Back-project pixels to a depth of 1. The arguments broadcast; the result is (..., 3), in the camera frame."""
        x, y = (np.asarray(columns) - self.cx) / self.fx, (np.asarray(rows) - self.cy) / self.fy
        rays = np.ones((*np.broadcast_shapes(x.shape, y.shape), 3))
        rays[..., 0], rays[..., 1] = x, y
        return rays

    def project_points(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the column and the row of each of the (..., 3) camera-frame points."""
        return self.fx * points[..., 0] / points[..., 2] + self.cx, self.fy * points[..., 1] / points[..., 2] + self.cy

    def compute_half_fov_tangents(self, shape: tuple[int, ...]) -> tuple[float, float]:
        """Return tan(hfov / 2) and tan(vfov / 2) of the widest symmetric frustum that lies inside the image."""
        height, width = shape[:2]
        return (
            min(self.cx + 0.5, width - 0.5 - self.cx) / self.fx,
            min(self.cy + 0.5, height - 0.5 - self.cy) / self.fy,
        )

    def compute_fov_deg(self, shape: tuple[int, ...]) -> tuple[float, float]:
        """Return that frustum's horizontal and vertical fields of view."""
        tan_x, tan_y = self.compute_half_fov_tangents(shape)
        return math.degrees(2 * math.atan(tan_x)), math.degrees(2 * math.atan(tan_y))


@lru_cache(maxsize=16)
def get_image_rays(intrinsics: Intrinsics, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Return every pixel's ray, (rows, columns, 3). The array is cached, so callers must not modify it."""
    return intrinsics.compute_rays(np.arange(shape[1]), np.arange(shape[0])[:, None])
