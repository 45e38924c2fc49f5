"""Voxelises one RGB-D frame, with a surface normal and a colour per voxel."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from scenemem.ingest.perception.array_utils import (
    NO_INDEX,
    Indices,
    build_membership_matrix,
    compute_voxel_keys,
    dot_rows,
    normalize_vectors,
)
from scenemem.ingest.perception.frames.depth_grid import MAX_RANGE_M
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame
from scenemem.memory.geometry.arrays import Floats, Mask, transform_points
from scenemem.memory.geometry.camera import Intrinsics
from scenemem.memory.geometry.posed_depth import PosedDepth

VOXEL_SIZE_M = 0.03
TARGET_FOCAL_LENGTH_PX = 130  # depth is subsampled to about this, at which a pixel at 4 m is one voxel wide
MIN_DEPTH_M = 0.15
MIN_INCIDENCE_COSINE = 0.15  # points at a more grazing angle are flying pixels at a depth discontinuity
HOLE_FRACTION_RANGE = (0.005, 0.4)  # area of a fillable hole, as a fraction of the image
HOLE_BORDER_PX = 3  # width of the border around a hole to which a plane is fitted
MIN_PLANE_POINTS = 20
PLANE_INLIER_FRACTION = 0.7  # of the border's pixels
MAX_PLANE_RESIDUAL_M = 0.08  # of those inliers


@dataclass(frozen=True, slots=True)
class FrameVoxels:
    """The voxels that one frame observes. Positions are relative to a nearby origin, so that float32 suffices."""

    origin_from_camera: Floats  # (4, 4)
    intrinsics: Intrinsics  # of the subsampled images
    depth: Floats  # (H, W) metres, subsampled and hole-filled
    voxel_index_image: Indices  # (H, W) the voxel of each pixel, or NO_INDEX
    keys: Indices  # (voxels,) spatial hash keys
    sums: Floats  # (voxels, 10) position, normal, colour and 1, summed over each voxel's pixels

    def exclude_pixels(self, mask: Mask) -> "FrameVoxels":
        """Return a copy without the depth under the (H, W) `mask`, and without the voxels that it touches."""
        is_kept = ~np.isin(np.arange(len(self.keys)), self.voxel_index_image[mask])
        new_indices = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, NO_INDEX), NO_INDEX).astype(np.int32)
        return replace(
            self,
            depth=self.depth * ~mask,
            voxel_index_image=new_indices[self.voxel_index_image],
            keys=self.keys[is_kept],
            sums=self.sums[is_kept],
        )


def voxelize_frame(frame: RgbdFrame, origin: Floats) -> FrameVoxels:
    """Back-project the frame's depth, and accumulate its pixels into voxels relative to the (3,) position `origin`."""
    stride = max(1, round((frame.intrinsics.fx + frame.intrinsics.fy) / 2 / TARGET_FOCAL_LENGTH_PX))
    view = PosedDepth.from_pose(frame.depth, frame.intrinsics, frame.world_from_camera).subsample(stride)
    depth, intrinsics = _fill_planar_holes(view.depth), view.intrinsics
    origin_from_camera = frame.world_from_camera.astype(np.float32)
    origin_from_camera[:3, 3] = frame.world_from_camera[:3, 3] - origin
    rays = view.rays.astype(np.float32)
    points = transform_points(origin_from_camera, rays * depth[..., None])
    normals = normalize_vectors(np.cross(*np.gradient(points, axis=(0, 1))))
    valid = (ndimage.minimum_filter(depth, footprint=ndimage.generate_binary_structure(2, 1)) > MIN_DEPTH_M) & (
        depth < MAX_RANGE_M
    )
    valid &= dot_rows(normals, normalize_vectors(origin_from_camera[:3, 3] - points)) > MIN_INCIDENCE_COSINE
    keys, voxel_indices = np.unique(compute_voxel_keys(points[valid], VOXEL_SIZE_M), return_inverse=True)
    index_image = np.full(depth.shape, NO_INDEX, np.int32)
    index_image[valid] = voxel_indices
    colours = frame.colour[stride // 2 :: stride, stride // 2 :: stride][valid] / np.float32(255)
    values = np.column_stack([points[valid], normals[valid], colours, np.ones(len(voxel_indices), np.float32)])
    sums = build_membership_matrix(voxel_indices, len(keys)) @ values
    return FrameVoxels(origin_from_camera, intrinsics, depth, index_image, keys, sums)


def _fill_planar_holes(measured_depth: Floats) -> Floats:
    """Inpaint depth holes with a planar border: screens, windows and black panels are coplanar with their frames."""
    depth = measured_depth.astype(np.float32)
    labels, _ = ndimage.label(ndimage.binary_opening(measured_depth == 0, iterations=2))
    fractions = np.bincount(labels.ravel())[1:] / labels.size
    for label in 1 + np.flatnonzero((fractions > HOLE_FRACTION_RANGE[0]) & (fractions < HOLE_FRACTION_RANGE[1])):
        hole = labels == label
        edges = (hole[:HOLE_BORDER_PX], hole[-HOLE_BORDER_PX:], hole[:, :HOLE_BORDER_PX], hole[:, -HOLE_BORDER_PX:])
        if sum(edge.any() for edge in edges) > 1:  # touches several image edges: probably out of the sensor's range
            continue
        dilated = ndimage.binary_dilation(hole, iterations=HOLE_BORDER_PX)
        border, interior = dilated & (measured_depth > 0), dilated & (measured_depth == 0)
        if (plane := _fit_plane(_to_homogeneous_pixels(border), measured_depth[border])) is not None:
            depth[interior] = _predict_depth(plane, _to_homogeneous_pixels(interior))
    return depth


def _to_homogeneous_pixels(mask: Mask) -> Floats:
    """Return (row, column, 1) for each pixel in `mask`."""
    return np.column_stack([*np.nonzero(mask), np.ones(np.count_nonzero(mask))])


def _fit_plane(pixels: Floats, depths: Floats) -> Floats | None:
    """Fit inverse depth as a linear function of the pixel, by least trimmed squares. Return None for a poor fit."""
    if len(depths) < MIN_PLANE_POINTS:
        return None
    residuals = np.abs(depths - np.median(depths))
    for _ in range(3):
        inliers = residuals <= np.quantile(residuals, PLANE_INLIER_FRACTION)
        plane: Floats = np.linalg.lstsq(pixels[inliers], 1 / depths[inliers], rcond=None)[0]
        residuals = np.abs(_predict_depth(plane, pixels) - depths)
    return plane if np.quantile(residuals, PLANE_INLIER_FRACTION) < MAX_PLANE_RESIDUAL_M else None


def _predict_depth(plane: Floats, pixels: Floats) -> Floats:
    depths: Floats = 1 / np.maximum(pixels @ plane, 1 / (2 * MAX_RANGE_M))
    return depths
