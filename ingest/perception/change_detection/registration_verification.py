"""Verifies a registration by free space and appearance, since any two rooms have walls that fit each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scenemem.ingest.perception.change_detection.presence_evidence import ShadedView
from scenemem.ingest.perception.change_detection.surface_changes import SurfaceChangeConfig
from scenemem.memory.geometry.visibility import sample_depth


@dataclass(frozen=True, slots=True)
class RegistrationVerificationConfig:
    max_view_count: int = 40  # of each side
    sample_step_px: int = 8
    min_pair_points: int = 30  # that two views share, for their lightness to be compared
    min_shared_points: int = 200
    max_conflict_fraction: float = 0.2
    min_correlation: float = 0.5
    surfaces: SurfaceChangeConfig = SurfaceChangeConfig()


class ViewAgreement(NamedTuple):
    shared_count: int  # points that both sides measure
    conflict_fraction: float  # of the points that can be compared, those that the other side sees through
    correlation: float  # of the lightness at the shared points; 1 if there is no colour or no texture

    def is_consistent(self, config: RegistrationVerificationConfig) -> bool:
        return (
            self.shared_count >= config.min_shared_points
            and self.conflict_fraction <= config.max_conflict_fraction
            and self.correlation >= config.min_correlation
        )


def measure_agreement(
    sources: Sequence[ShadedView], targets: Sequence[ShadedView], config: RegistrationVerificationConfig
) -> ViewAgreement:
    """Project the points of `sources` into `targets`. Both are posed in one frame."""
    step, surfaces = config.sample_step_px, config.surfaces
    points, lightness, view_indices = [], [], []
    for index, (view, image) in enumerate(sources):
        sample = view.subsample(step)
        is_valid = (sample.depth > 0) & (sample.depth < surfaces.max_range_m)
        points.append(sample._replace(depth=sample.depth * is_valid).back_project())
        image = np.full(view.depth.shape, np.nan) if image is None else image
        lightness.append(image[step // 2 :: step, step // 2 :: step][is_valid])
        view_indices.append(np.full(len(points[-1]), index))
    all_points, all_lightness, all_indices = map(np.concatenate, (points, lightness, view_indices))
    shared_count, conflict_count, products = 0, 0, np.zeros((2, 2))
    for view, image in targets:
        camera_points = view.to_camera_frame(all_points)
        measured, depths = sample_depth(view.depth, view.intrinsics, camera_points), camera_points[:, 2]
        is_shared = surfaces.hit_tolerance.is_on_surface(measured, depths) & (measured > 0)
        shared_count += int(is_shared.sum())
        conflict_count += int(surfaces.free_tolerance.is_free(measured, depths).sum())
        if image is not None and (is_shared := is_shared & np.isfinite(all_lightness)).any():
            pairs = np.array([all_lightness[is_shared], sample_depth(image, view.intrinsics, camera_points[is_shared])])
            # Each pair of views is centred by itself, since exposure differs between images.
            indices = all_indices[is_shared]
            counts = np.bincount(indices)
            means = np.array([np.bincount(indices, values) for values in pairs]) / np.maximum(counts, 1)
            centred = (pairs - means[:, indices])[:, counts[indices] >= config.min_pair_points]
            products += centred @ centred.T
    norm = np.sqrt(products[0, 0] * products[1, 1])
    conflict_fraction = conflict_count / max(shared_count + conflict_count, 1)
    return ViewAgreement(shared_count, conflict_fraction, products[0, 1] / norm if norm > 1e-6 else 1.0)
