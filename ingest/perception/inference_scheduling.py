"""Decides which of a window's pending keyframes the models run on: only those that show something new."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from scipy import sparse

from scenemem.ingest.perception.array_utils import Indices
from scenemem.ingest.perception.change_detection.surface_changes import SurfaceChangeConfig, observe_points
from scenemem.ingest.perception.change_detection.window_comparison import WindowComparison
from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.frames.view_selection import SurfaceCoverage, SurfaceCoverageConfig, select_cover
from scenemem.memory.geometry.arrays import Floats, Mask


@dataclass(frozen=True, slots=True)
class InferenceSchedulerConfig:
    views_per_cell: float = 2.0  # of full quality, for a surface that is new or has changed
    views_per_cell_without_patches: float = 5.0  # with no image-text model, an object needs several detections
    min_new_fraction: float = 0.3  # of what a keyframe shows
    min_changed_cells: float = 3.0
    coverage: SurfaceCoverageConfig = SurfaceCoverageConfig()
    changes: SurfaceChangeConfig = SurfaceChangeConfig(min_region_points=4)


class InferenceScheduler:
    """Schedules one window. `comparison` is None if the window is in no earlier session's map."""

    def __init__(
        self,
        keyframes: Sequence[Keyframe],
        first_pending: int,
        comparison: WindowComparison | None,
        config: InferenceSchedulerConfig = InferenceSchedulerConfig(),
    ) -> None:
        self._keyframes, self._comparison, self._config = keyframes, comparison, config
        self._is_pending = np.arange(len(keyframes)) >= first_pending
        self._views = comparison.views if comparison else [keyframe.depth_view for keyframe in keyframes]

    @cached_property
    def _coverage(self) -> SurfaceCoverage:
        return SurfaceCoverage(self._views, self._config.coverage)

    @cached_property
    def _is_new(self) -> Mask:
        points = self._coverage.points
        return ~self._comparison.map.is_mapped(points) if self._comparison else np.ones(len(points), bool)

    def select_surface_views(self, *, has_patches: bool) -> Indices:
        """Return the keyframes that cover the surfaces that are new, have appeared in free space, or have gone."""
        config, qualities = self._config, self._coverage.qualities
        demands = self._is_new * (config.views_per_cell if has_patches else config.views_per_cell_without_patches)
        is_selected = np.array([bool(keyframe.model_outputs) for keyframe in self._keyframes])

        def extend_cover(qualities: sparse.csr_array, demands: Floats, min_gains: Floats | float) -> None:
            remaining = demands - is_selected @ qualities
            is_selected[select_cover(qualities, remaining, self._is_pending & ~is_selected, min_gains)] = True

        extend_cover(qualities, demands, config.min_new_fraction * qualities.sum(axis=1))
        extend_cover(qualities, demands * self._find_appeared_cells(is_selected), config.min_changed_cells)
        if self._comparison:
            vacated = sparse.csr_array(self._comparison.vacated_points.astype(float))
            extend_cover(vacated, np.ones(vacated.shape[1]), config.changes.min_region_points)
        return np.flatnonzero(is_selected & self._is_pending)

    def select_required_views(self, requirements: Sequence[Sequence[int]]) -> Indices:
        """Return few further keyframes, such that the models have run on one of each list of keyframe indices."""
        shows = np.zeros((len(self._keyframes), len(requirements)))
        for column, indices in enumerate(requirements):
            shows[indices, column] = 1
        shows *= self._is_pending[:, None]
        has_outputs = np.array([bool(keyframe.model_outputs) for keyframe in self._keyframes])
        return np.sort(select_cover(sparse.csr_array(shows), 1 - has_outputs @ shows, ~has_outputs, 0))

    def _find_appeared_cells(self, is_selected: Mask) -> Mask:
        """Return the new cells that no selected keyframe shows, and that one of those or the map saw as free."""
        is_appeared: Mask = self._is_new & (is_selected @ self._coverage.qualities == 0)
        views = [*compress(self._views, is_selected), *(self._comparison.load_map_views() if self._comparison else ())]
        is_appeared[is_appeared] = observe_points(
            self._coverage.points[is_appeared], views, self._config.changes
        ).is_free
        return is_appeared
