"""The dense map of a place, as the earlier sessions left it: the reference against which changes are detected.

It is a cache of the log's keyframes. One session defines its frame, and each later session that registered to it adds
the keyframes of what was new or had changed. Only the submap around the camera is fused, so memory use is bounded.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np
from scipy.spatial import KDTree

from scenemem.ingest.perception.array_utils import Indices, compute_voxel_keys
from scenemem.ingest.perception.change_detection.map_registration import OrientedCloud
from scenemem.ingest.perception.change_detection.presence_evidence import ShadedView
from scenemem.ingest.perception.change_detection.session_records import (
    KnownInstance,
    SessionRecord,
    read_session_records,
)
from scenemem.ingest.perception.change_detection.surface_changes import SurfaceChangeConfig, observe_points
from scenemem.memory.events import SessionRetracted
from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.geometry.box_array import OrientedBoxArray
from scenemem.memory.keyframes import StoredKeyframe
from scenemem.memory.log.event_log import EventLog


@dataclass(frozen=True, slots=True)
class ReferenceMapConfig:
    voxel_size_m: float = 0.06
    focal_px: float = 60.0  # keyframes are subsampled to this for the point cloud
    max_decoded_keyframes: int = 512  # about 80 kB each
    submap_cell_m: float = 6.0  # a submap serves until the camera enters another cell of this grid,
    submap_radius_m: float = 14.0  # and has the keyframes within this distance of its cells' centres
    max_overview_keyframes: int = 512
    mapped_distance_m: float = 0.12  # a point this close to the cloud is on a surface that the map has
    box_margin_m: float = 0.02
    support_clearance_m: float = 0.06  # points this close to the bottom of a box may be on its support
    max_vacated_fraction: float = 0.25  # of an object's observed points. With more it has moved or gone
    absence_log_odds: float = -3.0  # below this, a small object has gone
    min_superseding_iou: float = 0.25  # a later object with this overlap is a new estimate of the earlier one
    changes: SurfaceChangeConfig = SurfaceChangeConfig()


class ReferenceMap:
    """`name` is the session that defines the frame. `records` are oldest first. No image is decoded before use."""

    def __init__(
        self, name: str, records: Sequence[SessionRecord], fingerprint: str, config: ReferenceMapConfig
    ) -> None:
        self.name, self.records, self.config = name, records, config
        self._fingerprint = fingerprint
        self._build_submap = lru_cache(2)(self._select_keyframes)
        self.load_view = lru_cache(config.max_decoded_keyframes)(self._load_view)
        self.load_depth = lru_cache(config.max_decoded_keyframes)(StoredKeyframe.load_depth)

    @property
    def cloud(self) -> OrientedCloud:
        return self._fused[0]

    @property
    def instances(self) -> list[KnownInstance]:
        """The objects that no later session found gone or replaced."""
        return self._fused[2]

    @cached_property
    def overview(self) -> "ReferenceMap":
        """The whole map from a bounded sample of its keyframes, for global registration."""
        step = math.ceil(len(self._keyframes) / self.config.max_overview_keyframes)
        return self if step <= 1 else self._select_keyframes(tuple(range(0, len(self._keyframes), step)))

    def select_submap(self, camera_positions: Floats) -> "ReferenceMap":
        """Return the part of the map that cameras at the (N, 3) `camera_positions` can see."""
        cell_m = self.config.submap_cell_m
        cell_centres = (np.unique(np.floor(camera_positions / cell_m), axis=0) + 0.5) * cell_m
        indices = self._find_keyframe_indices(cell_centres, self.config.submap_radius_m)
        return self if len(indices) == len(self._keyframes) else self._build_submap(tuple(indices))

    def is_mapped(self, points: Floats) -> Mask:
        """Return which of the (N, 3) `points` lie on surfaces that the current session's models have seen before."""
        distances_m, _ = self._reusable_tree.query(points, distance_upper_bound=self.config.mapped_distance_m)
        return np.asarray(np.isfinite(distances_m))

    def find_keyframes(self, camera_positions: Floats) -> list[StoredKeyframe]:
        """Return the keyframes that were taken within sensor range of the (N, 3) `camera_positions`, oldest first."""
        indices = self._find_keyframe_indices(camera_positions, self.config.changes.max_range_m)
        return [self._keyframes[index] for index in indices]

    def find_object_points(self, box: OrientedBoxArray, points: Floats) -> Indices:
        """Return the indices of the (N, 3) `points` that are in the one `box`, and clear of its support."""
        is_above_support = points[:, 2] > box.bottoms[0] + min(self.config.support_clearance_m, box.sizes[0, 2] / 2)
        return np.flatnonzero(box.contains_points(points, self.config.box_margin_m)[0] & is_above_support)

    def is_vacated(self, is_free: Mask, is_hit: Mask) -> bool:
        """Return whether an object has moved or gone, from the observations of its points."""
        return bool(is_free.sum() > self.config.max_vacated_fraction * (is_free | is_hit).sum())

    @cached_property
    def _keyframes(self) -> list[StoredKeyframe]:
        return [keyframe for record in self.records for keyframe in record.keyframes]

    def _find_keyframe_indices(self, positions: Floats, radius_m: float) -> list[int]:
        distances_m, _ = KDTree(positions).query(np.reshape([frame.position for frame in self._keyframes], (-1, 3)))
        return list(map(int, np.flatnonzero(distances_m < radius_m)))

    def _select_keyframes(self, indices: tuple[int, ...]) -> "ReferenceMap":
        """Return the map of the keyframes at `indices`, which shares this one's decoded images."""
        selected = {self._keyframes[index] for index in indices}
        records = [
            replace(record, keyframes=[keyframe for keyframe in record.keyframes if keyframe in selected])
            for record in self.records
        ]
        submap = ReferenceMap(self.name, records, self._fingerprint, self.config)
        submap.load_view, submap.load_depth = self.load_view, self.load_depth
        return submap

    def _load_view(self, keyframe: StoredKeyframe) -> ShadedView:
        return ShadedView.from_colour(self.load_depth(keyframe), keyframe.load_colour())

    @cached_property
    def _reusable_tree(self) -> KDTree:
        return KDTree(self.cloud.points[self._fused[1]], balanced_tree=False)

    @cached_property
    def _fused(self) -> tuple[OrientedCloud, Mask, list[KnownInstance]]:
        """Apply the records in order. Return the cloud, which of its points are reusable, and the objects."""
        config, cloud, is_reusable = self.config, OrientedCloud.from_views([], 1.0), np.zeros(0, bool)
        instances: list[KnownInstance] = []
        for record in self.records:
            views = list(map(self.load_depth, record.keyframes))
            hits, _, is_free = observe_points(cloud.points, views, config.changes)
            instances = self._select_survivors(instances, record, cloud.points, is_free, hits.sum(axis=0) > 0)
            instances += record.instances.values()
            added = OrientedCloud.from_views(
                [view.subsample_to_focal_length(config.focal_px) for view in views], config.voxel_size_m
            )
            is_current = all(keyframe.images.fingerprint == self._fingerprint for keyframe in record.keyframes)
            cloud = OrientedCloud(
                *(np.concatenate([old[~is_free], new]) for old, new in zip(cloud, added, strict=True))
            )
            is_reusable = np.append(is_reusable[~is_free], np.full(len(added.points), is_current))
            # One point of each kind is kept in a voxel.
            keys = 2 * compute_voxel_keys(cloud.points, config.voxel_size_m) + is_reusable
            kept = np.unique(keys, return_index=True)[1]
            cloud, is_reusable = OrientedCloud(cloud.points[kept], cloud.normals[kept]), is_reusable[kept]
        return cloud, is_reusable, instances

    def _select_survivors(
        self, instances: list[KnownInstance], record: SessionRecord, points: Floats, is_free: Mask, is_hit: Mask
    ) -> list[KnownInstance]:
        """Return the `instances` that the later `record` neither found gone nor replaced."""
        config, boxes = self.config, OrientedBoxArray.concatenate([known.box for known in instances])
        iou, _ = boxes.compute_overlaps(OrientedBoxArray.concatenate([new.box for new in record.instances.values()]))
        survives = iou.max(axis=1, initial=0) < config.min_superseding_iou
        for index in np.flatnonzero(boxes.contains_points(points[is_free], 0.0).any(axis=1)):
            if instances[index].surface is None:
                members = self.find_object_points(instances[index].box, points)
                survives[index] &= not self.is_vacated(is_free[members], is_hit[members])
        return [
            known
            for known in compress(instances, survives)
            if record.presence_log_odds.get(known.detection_id, 0) > config.absence_log_odds
        ]


def read_reference_maps(
    log: EventLog, scene: str, session: str, fingerprint: str, config: ReferenceMapConfig = ReferenceMapConfig()
) -> Iterator[ReferenceMap]:
    """Yield the maps that the other sessions' keyframes make, the most recently extended first.

    `fingerprint` identifies the current session's models and options. A session that stored no keyframe is not read.
    """
    amendments = log.read_amendments(scene, 0, log.get_head(scene).offset)
    is_retracted = {event.target: event.retracted for _, event in amendments if isinstance(event, SessionRetracted)}
    records: dict[str, list[SessionRecord]] = defaultdict(list)
    for name in dict.fromkeys(name for _, name in log.find_keyframe_offsets(scene)):
        if name != session and not is_retracted.get(name):
            for map_name, record in read_session_records(log, scene, name, fingerprint).items():
                records[map_name].append(record)
    for map_name in sorted(records, key=lambda name: -max(record.end_time for record in records[name])):
        yield ReferenceMap(map_name, sorted(records[map_name], key=lambda record: record.end_time), fingerprint, config)
