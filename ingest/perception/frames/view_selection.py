"""Selects the keyframes on which the models run, as a greedy set cover of what the window shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scenemem.ingest.perception.array_utils import Indices, SparseMatrix, compute_voxel_keys
from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.geometry.posed_depth import PosedDepth


@dataclass(frozen=True, slots=True)
class SurfaceCoverageConfig:
    cell_size_m: float = 0.15
    sample_focal_px: float = 40.0  # depth is subsampled to this, at which a pixel at 4 m is 10 cm wide
    max_range_m: float = 4.5
    full_quality_range_m: float = 1.8  # a view from farther away counts in inverse proportion to its distance


class SurfaceCoverage:
    """The surface cells that each of a window's depth images shows."""

    def __init__(self, views: Sequence[PosedDepth], config: SurfaceCoverageConfig = SurfaceCoverageConfig()) -> None:
        points, rows = [], []
        for index, view in enumerate(views):
            sample = view.subsample_to_focal_length(config.sample_focal_px)
            points.append(sample._replace(depth=sample.depth * (sample.depth < config.max_range_m)).back_project())
            rows.append(np.full(len(points[-1]), index))
        all_points = np.concatenate(points)
        keys = compute_voxel_keys(all_points, config.cell_size_m)
        _, representatives, columns = np.unique(keys, return_index=True, return_inverse=True)
        self.points: Floats = all_points[representatives]  # (cells, 3): one point in each
        view_indices, cells = np.divmod(np.unique(np.concatenate(rows) * len(self.points) + columns), len(self.points))
        distances_m = np.linalg.norm(
            self.points[cells] - np.array([view.position for view in views])[view_indices], axis=1
        )
        # (views, cells), 0 to 1
        self.qualities: SparseMatrix = sparse.csr_array(
            (np.minimum(config.full_quality_range_m / distances_m, 1), (view_indices, cells)),
            shape=(len(views), len(self.points)),
        )


def select_cover(qualities: SparseMatrix, demands: Floats, is_candidate: Mask, min_gains: Floats | float) -> Indices:
    """Greedily select the views that meet most of the remaining demand, while one meets more than its minimum gain.

    Args:
        qualities: (views, targets) how much of a target's demand each view meets.
        demands: (targets,).
        is_candidate: (views,) which may be selected.
        min_gains: (views,), or one value for all.
    """
    remaining, is_candidate = np.maximum(demands, 0), is_candidate.copy()
    selected: list[int] = []
    rows = np.repeat(np.arange(len(is_candidate)), np.diff(qualities.indptr))
    while True:
        gains = np.bincount(rows, np.minimum(qualities.data, remaining[qualities.indices]), len(is_candidate))
        is_candidate &= gains > min_gains
        if not is_candidate.any():
            return np.array(selected, np.intp)
        selected.append(best := int((gains * is_candidate).argmax()))
        remaining, is_candidate[best] = np.maximum(remaining - qualities[[best]].toarray()[0], 0), False
