"""Registers two gravity-aligned point clouds of one place, with no objects and no initial guess.

Candidates come from correlative scan matching (Olson, 2009) on top-down rasters of the vertical surfaces, by FFT. Each
is refined by point-to-plane ICP (Chen and Medioni, 1992) in yaw and translation.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import fft, ndimage
from scipy.spatial import KDTree

from scenemem.ingest.perception.array_utils import compute_voxel_keys
from scenemem.memory.geometry.arrays import Floats, Mask, make_yaw_rotation, transform_points
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.geometry.raster import Raster

MAX_VERTICAL_NORMAL_Z = 0.5


@dataclass(frozen=True, slots=True)
class CloudRegistrationConfig:
    voxel_size_m: float = 0.08
    resolution_m: float = 0.15  # of the rasters
    max_raster_side: int = 256  # a larger map gets coarser cells
    yaw_step_deg: float = 4.0
    band_height_m: float = 0.5  # each band of heights has its own raster
    band_count: int = 5
    candidate_count: int = 6
    sample_count: int = 1500  # of source points, for ICP
    icp_gates_m: tuple[float, ...] = (0.4, 0.3, 0.2, 0.2, 0.15, 0.1, 0.1, 0.1)  # one for each iteration
    icp_damping: float = 0.01  # keeps noisy normals from moving the source along a plain wall
    min_inlier_fraction: float = 0.3  # of the source's vertical surfaces


class OrientedCloud(NamedTuple):
    points: Floats  # (N, 3)
    normals: Floats  # (N, 3): unit vectors that face the camera

    @classmethod
    def from_views(cls, views: Sequence[PosedDepth], voxel_size_m: float, max_range_m: float = 4.0) -> Self:
        """Back-project depth images, keeping one point in each voxel."""
        parts = [np.zeros((0, 6))]
        for view in views:
            if min(view.depth.shape) > 1:
                points, normals = view.compute_surface()
                is_valid = np.isfinite(normals[..., 0]) & (view.depth < max_range_m)
                parts.append(
                    np.hstack([points[is_valid] @ view.rotation.T + view.position, normals[is_valid] @ view.rotation.T])
                )
        rows = np.concatenate(parts)
        _, indices = np.unique(compute_voxel_keys(rows[:, :3], voxel_size_m), return_index=True)
        return cls(rows[indices, :3], rows[indices, 3:])

    @property
    def is_vertical(self) -> Mask:
        return np.abs(self.normals[:, 2]) < MAX_VERTICAL_NORMAL_Z


class CloudFit(NamedTuple):
    inlier_fraction: float  # of the source's vertical surfaces
    target_from_source: Floats


class CloudRegistration:
    """Registers source clouds to one target cloud."""

    def __init__(self, target: OrientedCloud, config: CloudRegistrationConfig = CloudRegistrationConfig()) -> None:
        self._target, self._config = target, config
        self._tree = KDTree(target.points)

    def search(self, source: OrientedCloud) -> CloudFit | None:
        """Return the best fit at any yaw and translation, or None if either cloud has no vertical surface."""
        if not (source.is_vertical.any() and self._target.is_vertical.any()):
            return None
        return self.refine_best(source, list(self._correlate(source)))

    def refine_best(self, source: OrientedCloud, guesses: Sequence[Floats]) -> CloudFit:
        """Run ICP from each of the (4, 4) `guesses`, and return the fit with the most inliers."""
        step = 1 + len(source.points) // self._config.sample_count
        sample = OrientedCloud(source.points[::step], source.normals[::step])
        return max((self._refine(sample, guess) for guess in guesses), key=lambda fit: fit.inlier_fraction)

    def _refine(self, source: OrientedCloud, target_from_source: Floats) -> CloudFit:
        for gate_m in self._config.icp_gates_m:
            points = transform_points(target_from_source, source.points)
            distances, indices = self._tree.query(points, distance_upper_bound=gate_m)
            indices[np.isinf(distances)] = 0
            normals = self._target.normals[indices]
            cosines = np.einsum("ij,ij->i", normals, source.normals @ target_from_source[:3, :3].T)
            is_inlier = np.isfinite(distances) & (cosines > 0.5)
            if not is_inlier.any():
                break
            points, normals, centre = points[is_inlier], normals[is_inlier], points[is_inlier].mean(axis=0)
            residuals = np.einsum("ij,ij->i", normals, self._target.points[indices[is_inlier]] - points)
            jacobian = np.column_stack([np.cross(points - centre, normals)[:, 2], normals])
            hessian = jacobian.T @ jacobian + self._config.icp_damping * len(points) * np.eye(4)
            yaw, *translation = np.linalg.solve(hessian, jacobian.T @ residuals)
            target_from_source = _make_transform(yaw, centre, centre + translation) @ target_from_source
        inlier_fraction = np.count_nonzero(is_inlier & source.is_vertical) / max(source.is_vertical.sum(), 1)
        return CloudFit(inlier_fraction, target_from_source)

    def _correlate(self, source: OrientedCloud) -> Iterator[Floats]:
        """Yield the transforms at which the rasters of the two clouds correlate best, one for each peak in yaw."""
        config, target = self._config, self._target.points[self._target.is_vertical]
        points = source.points[source.is_vertical]
        centre = np.append(points[:, :2].mean(axis=0), -_estimate_height_offset(source, self._target))
        radius_m = np.linalg.norm(points[:, :2] - centre[:2], axis=1).max()
        # The correlation is circular: the margin keeps a source that overhangs one side from wrapping to the other.
        lower, upper = target[:, :2].min(axis=0) - radius_m, target[:, :2].max(axis=0) + radius_m
        raster = Raster.from_bounds(
            lower, upper, max(config.resolution_m, (upper - lower).max() / config.max_raster_side)
        )
        band_edges = np.quantile(target[:, 2], 0.01) + config.band_height_m * np.arange(config.band_count)

        def rasterise_bands(points: Floats) -> Floats:
            bands = np.searchsorted(band_edges, points[:, 2], "right") - 1
            return np.array(
                [raster.rasterise_points(points[bands == band]) for band in range(len(band_edges))], np.float32
            )

        target_spectrum = fft.rfft2(ndimage.gaussian_filter(rasterise_bands(target), (0, 0.8, 0.8)))
        middle = np.append((lower + upper) / 2, 0)
        scores, transforms = [], []
        for yaw in np.radians(np.arange(0, 360, config.yaw_step_deg)):
            transform = _make_transform(yaw, centre, middle)
            spectrum = fft.rfft2(rasterise_bands(transform_points(transform, points)))
            correlation = fft.fftshift(fft.irfft2((target_spectrum * spectrum.conj()).sum(axis=0), raster.shape))
            peak = np.unravel_index(correlation.argmax(), raster.shape)
            transform[:2, 3] += (np.array(peak) - np.array(raster.shape) // 2) * raster.resolution_m
            scores.append(correlation[peak])
            transforms.append(transform)
        is_peak = ndimage.maximum_filter1d(scores, 5, mode="wrap") == scores
        for index in np.argsort(-np.array(scores) * is_peak)[: config.candidate_count]:
            yield transforms[index]


def _estimate_height_offset(source: OrientedCloud, target: OrientedCloud, bin_m: float = 0.05) -> float:
    """Return what must be added to the source's heights for its upward-facing surfaces to match the target's."""
    heights = [cloud.points[cloud.normals[:, 2] > math.cos(math.radians(25)), 2] for cloud in (source, target)]
    if not all(map(len, heights)):
        return 0.0
    source_counts, target_counts = (np.bincount(((z - z.min()) / bin_m).astype(int)) for z in heights)
    lag = np.correlate(target_counts, source_counts, "full").argmax() - len(source_counts) + 1
    return float(heights[1].min() - heights[0].min() + lag * bin_m)


def _make_transform(yaw: float, source_point: Floats, target_point: Floats) -> Floats:
    """Return the (4, 4) transform with this yaw that maps `source_point` to `target_point`."""
    transform = np.eye(4)
    transform[:3, :3] = make_yaw_rotation(yaw)
    transform[:3, 3] = target_point - transform[:3, :3] @ source_point
    return transform
