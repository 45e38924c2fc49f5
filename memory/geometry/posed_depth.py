"""A depth image with its camera and pose."""

from typing import NamedTuple, Self

import numpy as np

from scenemem.memory.geometry.arrays import Floats, transform_points
from scenemem.memory.geometry.camera import Intrinsics, get_image_rays
from scenemem.memory.geometry.frustum import ViewFrustum

MIN_INCIDENCE_COSINE = 0.15  # a surface seen more obliquely is the smear between an edge and its background


class PosedDepth(NamedTuple):
    depth: Floats  # (rows, columns) in metres, 0 where unknown
    intrinsics: Intrinsics
    rotation: Floats  # (3, 3): world_from_camera
    position: Floats  # (3,): of the camera, in the world frame

    @classmethod
    def from_frustum(cls, frustum: ViewFrustum) -> Self:
        """Convert a frustum that has a depth grid."""
        assert frustum.camera_from_world
        depth = np.array(frustum.depth).reshape(-1, frustum.column_count)
        intrinsics = Intrinsics.from_fov(2 * frustum.half_hfov, 2 * frustum.half_vfov, depth.shape)
        rotate = frustum.camera_from_world._replace(translation=(0.0, 0.0, 0.0))
        rotation = np.array([rotate(axis) for axis in ((1, 0, 0), (0, 1, 0), (0, 0, 1))])
        return cls(depth, intrinsics, rotation, np.array(frustum.position))

    @classmethod
    def from_pose(cls, depth: Floats, intrinsics: Intrinsics, world_from_camera: Floats) -> Self:
        return cls(depth, intrinsics, world_from_camera[:3, :3], world_from_camera[:3, 3])

    @property
    def rays(self) -> Floats:
        """Each cell's camera-frame point at a depth of 1: (rows, columns, 3)."""
        return get_image_rays(self.intrinsics, self.depth.shape)

    def back_project(self) -> Floats:
        """Return the (N, 3) world points of the cells whose depth is known, in row-major order."""
        return (self.rays * self.depth[..., None])[self.depth > 0] @ self.rotation.T + self.position

    def to_camera_frame(self, world_points: Floats) -> Floats:
        return (world_points - self.position) @ self.rotation

    def is_in_image(self, camera_point: Floats) -> bool:
        """Test one (3,) point in scalar arithmetic, which is much faster than an array operation."""
        (x, y, z), (height, width), camera = camera_point.tolist(), self.depth.shape, self.intrinsics
        return bool(
            z > 0 and 0 <= camera.fx * x / z + camera.cx < width and 0 <= camera.fy * y / z + camera.cy < height
        )

    def compute_surface(self) -> tuple[Floats, Floats]:
        """Return each pixel's point and unit normal, (rows, columns, 3) in the camera frame. Both are NaN if unknown.

        A normal is also unknown at a depth discontinuity.
        """
        points = self.rays * np.where(self.depth > 0, self.depth, np.nan)[..., None]
        normals = np.cross(*np.gradient(points, axis=(0, 1)))
        with np.errstate(invalid="ignore"):
            normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        cosines = -np.einsum("ijk,ijk->ij", normals, points) / np.linalg.norm(points, axis=-1)
        normals[~(cosines > MIN_INCIDENCE_COSINE)] = np.nan
        return points, normals

    def transform(self, new_from_world: Floats) -> Self:
        """Return the same image with its pose in another frame."""
        rotation = new_from_world[:3, :3] @ self.rotation
        return self._replace(rotation=rotation, position=transform_points(new_from_world, self.position))

    def subsample_to_focal_length(self, focal_px: float) -> Self:
        """Return the image subsampled to about `focal_px`, or unchanged if it is coarser than that."""
        return self.subsample(max(1, round(self.intrinsics.fx / focal_px)))

    def subsample(self, step: int) -> Self:
        """Return the image with every `step`-th pixel along each axis."""
        start, full = step // 2, self.intrinsics
        intrinsics = Intrinsics(full.fx / step, full.fy / step, (full.cx - start) / step, (full.cy - start) / step)
        return self._replace(depth=self.depth[start::step, start::step], intrinsics=intrinsics)
