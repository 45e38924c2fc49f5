"""Ranks keyframes by how well they show a bounding box, with occlusion tested against their depth."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.boxes import BoxExtent
from scenemem.memory.geometry.camera import Intrinsics
from scenemem.memory.geometry.depth_comparison import is_inside_box, sample_box_grid
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.visibility import sample_depth
from scenemem.memory.keyframes import StoredKeyframe


@dataclass(frozen=True, slots=True)
class KeyframeRankingConfig:
    margin_m: float = 0.06  # a surface this near the box belongs to the object, and does not occlude it
    max_range_m: float = 8.0
    min_depth_m: float = 0.1
    min_unoccluded_fraction: float = 0.4  # of the part of the box that is in the image
    unknown_depth_weight: float = 0.5  # of a pixel without depth: it may show glass, or a redacted person
    saturation_angle: float = 0.5  # radians: a box that appears larger scores no higher
    min_recent_score_ratio: float = 0.4  # a view this good, relative to the best, precedes all of earlier sessions
    min_baseline_m: float = 0.3  # between the cameras of two selected views of one session
    candidates_per_view: int = 4  # unoccluded keyframes that are decoded for each requested view


class BoxView(NamedTuple):
    keyframe: StoredKeyframe
    score: float
    corners: Floats  # (4,) left, top, right and bottom of the box, in normalised image coordinates


class KeyframeRanker:
    """Selects views of the box at `centre`, in the scene frame."""

    def __init__(self, centre: Point, box: BoxExtent, config: KeyframeRankingConfig = KeyframeRankingConfig()) -> None:
        self._centre, self._box, self._config = centre, box, config
        self._points = sample_box_grid(centre, box)

    def select_views(self, keyframes: Sequence[StoredKeyframe], count: int) -> list[BoxView]:
        """Return up to `count` distinct views, best first. `keyframes` are oldest first."""
        config = self._config
        session_ranks = {keyframe.session: rank for rank, keyframe in enumerate(keyframes)}
        candidates = [
            BoxView(keyframe, score, np.zeros(4))
            for keyframe in keyframes
            if keyframe.images.colour and (score := self._estimate_score(keyframe))
        ]
        views: list[BoxView] = []
        for candidate in self._sort_views(candidates, session_ranks):
            if len(views) == config.candidates_per_view * count:
                break
            if view := self._measure_view(candidate.keyframe):
                views.append(view)
        selected: list[BoxView] = []
        for view in self._sort_views(views, session_ranks):
            if not any(self._is_duplicate(view.keyframe, other.keyframe) for other in selected):
                selected.append(view)
        return selected[:count]

    def find_first_view(self, keyframes: Iterable[StoredKeyframe]) -> BoxView | None:
        """Return the view of the first of `keyframes` that shows the box."""
        candidates = (keyframe for keyframe in keyframes if keyframe.images.colour and self._estimate_score(keyframe))
        return next(filter(None, map(self._measure_view, candidates)), None)

    def _sort_views(self, views: list[BoxView], session_ranks: dict[str, int]) -> list[BoxView]:
        min_score = self._config.min_recent_score_ratio * max((view.score for view in views), default=0)
        return sorted(
            views,
            key=lambda view: (-session_ranks[view.keyframe.session] if view.score >= min_score else 1, -view.score),
        )

    def _is_duplicate(self, first: StoredKeyframe, second: StoredKeyframe) -> bool:
        is_near = math.dist(first.position, second.position) < self._config.min_baseline_m
        return first.images.colour == second.images.colour or (is_near and first.session == second.session)

    def _compute_size_score(self, keyframe: StoredKeyframe) -> float:
        range_m = max(math.dist(keyframe.position, self._centre), self._config.min_depth_m)
        return min(math.hypot(*self._box.size) / range_m, self._config.saturation_angle)

    def _estimate_score(self, keyframe: StoredKeyframe) -> float:
        """Return the score without occlusion, and so without decoding. The principal point gives the image size."""
        if math.dist(keyframe.position, self._centre) > self._config.max_range_m:
            return 0.0
        intrinsics = Intrinsics(*keyframe.images.intrinsics)
        points = (self._points - keyframe.position) @ keyframe.world_from_camera[:3, :3]
        columns, rows = intrinsics.project_points(points[points[:, 2] > self._config.min_depth_m])
        is_inside = (np.abs(columns / intrinsics.cx - 1) < 1) & (np.abs(rows / intrinsics.cy - 1) < 1)
        return float(is_inside.sum() / len(points) * self._compute_size_score(keyframe))

    def _measure_view(self, keyframe: StoredKeyframe) -> BoxView | None:
        """Return the view with its true score, or None if the box is occluded."""
        config, view = self._config, keyframe.load_depth()
        points = view.to_camera_frame(self._points)
        points = points[points[:, 2] > config.min_depth_m]
        depths = sample_depth(view.depth, view.intrinsics, points)
        surface = (points * (depths / points[:, 2])[:, None]) @ view.rotation.T + view.position
        is_unoccluded = (depths >= points[:, 2]) | is_inside_box(surface, self._centre, self._box, config.margin_m)
        weights = np.where(depths == 0, config.unknown_depth_weight, is_unoccluded)[~np.isnan(depths)]
        if not len(weights) or weights.mean() < config.min_unoccluded_fraction:
            return None
        pixels = (np.column_stack(view.intrinsics.project_points(points)) + 0.5) / view.depth.shape[::-1]
        corners = np.concatenate([pixels.min(axis=0), pixels.max(axis=0)]).clip(0, 1)
        return BoxView(keyframe, weights.sum() / len(self._points) * self._compute_size_score(keyframe), corners)
