"""The inverse sensor model: the log-likelihood ratio, from one view, that an object is at a location.

For a plain detection, the measurement is that the detector missed it. An instance that is not reported again may only
have been segmented differently, so its measurement is the depth grid.
"""

import math
from collections.abc import Sequence
from math import dist

from scenemem.memory.fold.change_detection.persistence_filter import PersistenceConfig
from scenemem.memory.fold.change_detection.surface_samples import SurfaceSampler
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.fold.undo_log import Entity
from scenemem.memory.geometry.frustum import ViewFrustum
from scenemem.memory.geometry.ray_box import is_box_occupied


class DetectorStatistics(Entity):
    """The detector's recall in a scene: how often a view detects an object that the previous view detected."""

    __slots__ = ("hit_count", "latest_view_time", "savepoint_offset", "view_count")

    def __init__(self, prior_views: int) -> None:
        self.savepoint_offset = 0
        self.hit_count = self.view_count = prior_views
        self.latest_view_time = 0.0


class InverseSensorModel:
    def __init__(self, config: PersistenceConfig = PersistenceConfig()) -> None:
        self._config = config
        self._surface_sampler = SurfaceSampler(config.surface)
        self.statistics = DetectorStatistics(config.recall_prior_views)

    def calibrate_track(self, track: Track, frustum: ViewFrustum) -> None:
        """Update the track's statistics from a view with depth that detected it."""
        state = track.persistence
        state.max_detection_range_m = max(state.max_detection_range_m, dist(frustum.position, track.position))
        if track.is_instance and track.detection_count <= self._config.sampled_view_count:
            state.sampled_view_count += 1
            is_occupied = is_box_occupied(frustum, track.position, track.box)
            state.occupied_view_count += is_occupied is True
            state.free_view_count += is_occupied is False
            state.surface_points = self._surface_sampler.update_points(
                state.surface_points, frustum, track.position, track.box
            )

    def is_visible(self, frustum: ViewFrustum, track: Track) -> bool:
        """Return whether the view is clear. Without depth, a height test keeps it from passing through floors."""
        if not frustum.is_box_visible(track.position, track.box):
            return False
        camera_z = frustum.position[2]
        height_difference_m = min(abs(camera_z - track.camera_z), abs(camera_z - track.position[2]))
        return bool(frustum.column_count) or height_difference_m < self._config.floor_separation_m

    def measure_miss(self, frustum: ViewFrustum, track: Track, recent_tracks: Sequence[Track]) -> float:
        """Return the ratio of a clear view without a detection. The object's `recent_tracks` give its recall."""
        config, prior_views = self._config, self._config.recall_prior_views
        hit_count = sum(recent.detection_count for recent in recent_tracks)
        miss_count = sum(recent.persistence.false_negative_count for recent in recent_tracks)
        scene_recall = self.statistics.hit_count / self.statistics.view_count
        object_recall = (hit_count + scene_recall * prior_views) / (hit_count + miss_count + prior_views)
        recall = min(scene_recall, object_recall, config.max_recall)
        if frustum.column_count and track.box.is_known and recent_tracks:
            max_range_m = max(recent.persistence.max_detection_range_m for recent in recent_tracks)
            if max_range_m and dist(frustum.position, track.position) > config.max_range_ratio * max_range_m:
                return 0.0
            if not (track.is_instance or frustum.is_free_around(track.position, track.box)):
                recall *= config.unverified_recall_factor
        return math.log1p(-recall)

    def measure_depth(self, frustum: ViewFrustum, track: Track) -> float:
        """Return the ratio of a depth grid for an instance: from its surface points, or else from its box."""
        if not frustum.contains_point(track.position):
            return 0.0
        config, state = self._config, track.persistence
        is_wide = max(track.box.size[:2]) >= config.min_surface_width_m
        if is_wide:
            fraction = self._surface_sampler.compute_free_fraction(
                state.surface_points, frustum, track.position, track.box
            )
            if fraction is not None:
                excess = min(fraction, config.free_fraction) - config.neutral_fraction
                if excess < 0:
                    return config.occupied_log_odds * -excess / config.neutral_fraction
                return config.free_surface_log_odds * excess / (config.free_fraction - config.neutral_fraction)
        # The rate at which the box tested as free while the object was there, relative to chance. It is 1 or more for a
        # box that depth does not resolve.
        false_free_ratio = 2 * (state.free_view_count + 1) / (state.free_view_count + state.occupied_view_count + 2)
        log_odds = self.measure_box(frustum, track) if false_free_ratio < 1 else 0.0
        if log_odds < 0:
            return max(log_odds, math.log(false_free_ratio))
        return 0.0 if is_wide else log_odds  # a wide box may hold a wall or a neighbour

    def measure_box(self, frustum: ViewFrustum, track: Track) -> float:
        """Return the ratio of a depth grid for the occupancy of the track's box."""
        is_occupied = is_box_occupied(frustum, track.position, track.box)
        if is_occupied is None:
            return 0.0
        return self._config.occupied_log_odds if is_occupied else self._config.free_box_log_odds

    def is_flat(self, track: Track) -> bool:
        """Return whether an instance is too flat for depth, but was classified well enough to be reported again."""
        config, (thickness, width), height = self._config, sorted(track.box.size[:2]), track.box.size[2]
        min_side_m, max_height_m = config.flat_side_range_m
        return (
            thickness < config.max_flat_thickness_m
            and min_side_m < min(width, height)
            and height < max_height_m
            and track.label_votes[track.label] >= config.min_flat_label_probability
            and track.persistence.sampled_view_count >= config.min_flat_view_count
        )
