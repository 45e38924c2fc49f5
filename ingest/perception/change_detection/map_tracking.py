"""Localises a session in a reference map, window by window, and follows its odometry drift."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scenemem.ingest.perception.change_detection.map_registration import (
    CloudFit,
    CloudRegistration,
    CloudRegistrationConfig,
    OrientedCloud,
)
from scenemem.ingest.perception.change_detection.presence_evidence import ShadedView
from scenemem.ingest.perception.change_detection.reference_map import ReferenceMap
from scenemem.ingest.perception.change_detection.registration_verification import (
    RegistrationVerificationConfig,
    measure_agreement,
)
from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.memory.geometry.arrays import Floats, transform_points
from scenemem.memory.geometry.posed_depth import PosedDepth


@dataclass(frozen=True, slots=True)
class MapTrackerConfig:
    max_map_count: int = 3  # the most recently extended maps are tried
    focal_px: float = 30.0  # depth is subsampled to this
    drift_run_keyframes: int = 16  # each such run of keyframes gets its own transform
    registration: CloudRegistrationConfig = CloudRegistrationConfig()
    verification: RegistrationVerificationConfig = RegistrationVerificationConfig()
    # Similar rooms of one building differ by a multiple of 90 degrees, which an odometry frame after a reboot rarely
    # does. Such a result of the global search must agree more closely.
    right_angle_tolerance_deg: float = 3.0
    right_angle_verification: RegistrationVerificationConfig = RegistrationVerificationConfig(
        max_conflict_fraction=0.03
    )


class _MapCandidate:
    def __init__(self, reference: ReferenceMap, map_from_local: Floats, config: CloudRegistrationConfig) -> None:
        self.map = reference
        self.get_registration = lru_cache(2)(lambda submap: CloudRegistration(submap.cloud, config))
        self.map_from_local = map_from_local  # the latest estimate. At first, the logged frame
        self.is_localised = False

    def select_submap(self, camera_positions: Floats, map_from_local: Floats) -> ReferenceMap:
        return self.map.select_submap(transform_points(map_from_local, camera_positions))


class MapTracker:
    """`references` are in order of preference. They are not read before the first window."""

    def __init__(self, references: Iterable[ReferenceMap], config: MapTrackerConfig = MapTrackerConfig()) -> None:
        self._unread_references, self._config = iter(references), config
        self._candidates: list[_MapCandidate] = []

    def register_window(
        self, keyframes: Sequence[Keyframe], origin: Floats
    ) -> tuple[ReferenceMap, list[Floats]] | None:
        """Return the submap that the window lies in and each keyframe's (4, 4) `map_from_local`, or None.

        `origin` is the position of the local map's frame in the session's world frame. Only maps that were complete
        before the first window are used.
        """
        config, world_from_local = self._config, np.eye(4)
        world_from_local[:3, 3] = origin
        self._candidates += [
            _MapCandidate(reference, world_from_local, config.registration)
            for reference in self._unread_references
            if reference.records[-1].end_time <= keyframes[0].time
        ][: config.max_map_count]
        if not self._candidates:
            return None
        samples = [keyframe.depth_view.subsample_to_focal_length(config.focal_px) for keyframe in keyframes]
        cloud = OrientedCloud.from_views(samples, config.registration.voxel_size_m)
        step = math.ceil(len(keyframes) / config.verification.max_view_count)
        views = [ShadedView.from_colour(keyframe.depth_view, keyframe.colour) for keyframe in keyframes[::step]]
        positions = np.array([keyframe.camera_position for keyframe in keyframes])
        for candidate, fit, verification in self._propose_fits(cloud, positions):
            if self._is_verified(candidate.map, views, fit.target_from_source, verification):
                submap = candidate.select_submap(positions, fit.target_from_source)
                transforms = list(
                    self._track_drift(candidate.get_registration(submap), samples, fit.target_from_source)
                )
                candidate.map_from_local, candidate.is_localised = transforms[-1], True
                return submap, transforms
        return None

    def _propose_fits(
        self, cloud: OrientedCloud, camera_positions: Floats
    ) -> Iterator[tuple[_MapCandidate, CloudFit, RegistrationVerificationConfig]]:
        """Yield the fits near the current estimates, then those of a global search, each with the test it must pass.

        Poses are believed while the map agrees with them, so a localised session is never searched for: a similar room
        elsewhere would be taken for a known one.
        """
        config, candidates = self._config, self._candidates if len(cloud.points) else []
        for candidate in sorted(candidates, key=lambda candidate: not candidate.is_localised):
            if len((submap := candidate.select_submap(camera_positions, candidate.map_from_local)).cloud.points):
                registration = candidate.get_registration(submap)
                yield candidate, registration.refine_best(cloud, [candidate.map_from_local]), config.verification
        if not any(candidate.is_localised for candidate in candidates):
            for candidate in candidates:
                fit = candidate.get_registration(candidate.map.overview).search(cloud)
                if fit and fit.inlier_fraction >= config.registration.min_inlier_fraction:
                    yaw_deg = math.degrees(math.atan2(fit.target_from_source[1, 0], fit.target_from_source[0, 0]))
                    is_right_angle = abs(math.remainder(yaw_deg, 90)) < config.right_angle_tolerance_deg
                    yield candidate, fit, config.right_angle_verification if is_right_angle else config.verification

    def _is_verified(
        self,
        reference: ReferenceMap,
        views: Sequence[ShadedView],
        map_from_local: Floats,
        config: RegistrationVerificationConfig,
    ) -> bool:
        views = [view._replace(depth=view.depth.transform(map_from_local)) for view in views]
        keyframes = reference.find_keyframes(np.array([view.depth.position for view in views]))
        map_views = list(map(reference.load_view, keyframes[:: 1 + len(keyframes) // config.max_view_count]))
        return measure_agreement(views, map_views, config).is_consistent(config)

    def _track_drift(
        self, registration: CloudRegistration, views: Sequence[PosedDepth], window_transform: Floats
    ) -> Iterator[Floats]:
        """Refine the transform for each run of views, from the previous run's and from the whole window's."""
        config, transform = self._config, window_transform
        for indices in np.array_split(np.arange(len(views)), math.ceil(len(views) / config.drift_run_keyframes)):
            cloud = OrientedCloud.from_views([views[index] for index in indices], config.registration.voxel_size_m)
            fit = registration.refine_best(cloud, [transform, window_transform])
            if fit.inlier_fraction >= config.registration.min_inlier_fraction:
                transform = fit.target_from_source
            yield from [transform] * len(indices)
