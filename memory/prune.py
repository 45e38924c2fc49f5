"""Drops the images of superseded keyframes. No event changes, so neither do the checksums or the graph."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from scenemem.errors import SceneMemError
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.depth_comparison import CROSS_SESSION_TOLERANCE, compare_points
from scenemem.memory.geometry.visibility import DepthTolerance
from scenemem.memory.keyframes import StoredKeyframe
from scenemem.memory.log import LOG_START, EventLog, LogOffset

MAX_DECODED_KEYFRAMES = 256
SAMPLES_PER_SIDE = 40  # of a keyframe's depth image
_IMAGE_HASH_PATTERN = re.compile(rb"sha256:[0-9a-f]{64}")


@dataclass(frozen=True, slots=True)
class PruneConfig:
    tolerance: DepthTolerance = CROSS_SESSION_TOLERANCE
    min_covered_fraction: float = 0.95  # of a keyframe's surface points
    max_changed_fraction: float = 0.01  # of those points, that newer keyframes see as free space
    views_per_point: int = 2  # that cover a point, if its own session has as many: change detection needs several
    max_range_ratio: float = 1.5  # a newer view from further away shows less detail, and covers nothing
    max_compared_keyframes: int = 24  # those with the most similar poses


@dataclass(frozen=True, slots=True)
class PruneReport:
    pruned_count: int
    kept_count: int
    freed_bytes: int


def prune_keyframes(
    log: EventLog,
    scene: str,
    keyframes: Sequence[StoredKeyframe],
    *,
    dry_run: bool = False,
    config: PruneConfig = PruneConfig(),
) -> PruneReport:
    """Drop the superseded ones of `keyframes`, which are in the scene frame and oldest first, and compact the log."""
    superseded = _SupersededKeyframeFinder(keyframes, config).find_superseded()
    reference_counts = Counter(image for keyframe in superseded for image in keyframe.image_hashes)
    head = _subtract_references(log, scene, LOG_START, reference_counts)  # the long scan blocks no writer
    if dry_run:
        image_hashes = _select_unshared(reference_counts)
        freed_bytes = sum(log.get_image_size(scene, image_hash) for image_hash in image_hashes)
    else:
        with log.database.write_transaction([scene]):
            if not log.has_offset(scene, head):
                raise SceneMemError(f"scene {scene!r} was purged during the prune: run it again")
            _subtract_references(log, scene, head, reference_counts)
            image_hashes = _select_unshared(reference_counts)
            freed_bytes = sum(log.get_image_size(scene, image_hash) for image_hash in image_hashes)
            log.prune_images(scene, image_hashes)
        if freed_bytes:
            log.database.vacuum()
    pruned_count = sum(keyframe.images.depth in image_hashes for keyframe in superseded)
    return PruneReport(pruned_count, len(keyframes) - pruned_count, freed_bytes)


def _subtract_references(log: EventLog, scene: str, after: LogOffset, counts: Counter[str]) -> LogOffset:
    """Decrement `counts` for each reference to one of its images after `after`. Return the last offset read."""
    for offset, checksum, body in log.read_bodies(scene, after, log.get_head(scene).offset if counts else 0):
        counts.subtract(name for name in map(bytes.decode, _IMAGE_HASH_PATTERN.findall(body)) if name in counts)
        after = LogOffset(offset, checksum)
    return after


def _select_unshared(counts: Counter[str]) -> set[str]:
    """Images are deduplicated, so one with a negative count also belongs to something that is kept."""
    return {image_hash for image_hash, count in counts.items() if count == 0}


class _SupersededKeyframeFinder:
    """A keyframe is superseded if the kept keyframes of later sessions show its surfaces, unchanged and as well."""

    def __init__(self, keyframes: Sequence[StoredKeyframe], config: PruneConfig) -> None:
        self._keyframes, self._config = keyframes, config
        self._load_depth = lru_cache(MAX_DECODED_KEYFRAMES)(StoredKeyframe.load_depth)
        # The camera's position, and the point 2 m ahead of it.
        self._poses = np.array(
            [(item.world_from_camera[:3] @ [[0, 0], [0, 0], [0, 2], [1, 1]]).ravel() for item in keyframes]
        )

    def find_superseded(self) -> list[StoredKeyframe]:
        indices_by_session = defaultdict(list)
        for index, keyframe in enumerate(self._keyframes):
            indices_by_session[keyframe.session].append(index)
        has_colour = np.array([bool(keyframe.images.colour) for keyframe in self._keyframes])
        is_kept, superseded = np.zeros(len(self._keyframes), bool), []
        for index, keyframe in reversed(list(enumerate(self._keyframes))):
            own_indices = np.array(indices_by_session[keyframe.session])
            is_successor = is_kept & (has_colour | ~has_colour[index])
            is_successor[own_indices] = False
            if not keyframe.is_evidence and self._is_superseded(index, own_indices, np.flatnonzero(is_successor)):
                superseded.append(keyframe)
            else:
                is_kept[index] = True
        return superseded

    def _is_superseded(self, index: int, own_indices: NDArray[np.intp], newer_indices: NDArray[np.intp]) -> bool:
        if not len(newer_indices):
            return False
        config, view = self._config, self._load_depth(self._keyframes[index])
        points = view.subsample(max(min(view.depth.shape) // SAMPLES_PER_SIDE, 1)).back_project()
        if not len(points):
            return False
        newer_counts, free_counts = self._count_views(index, points, newer_indices)
        own_counts, _ = self._count_views(index, points, own_indices)
        return bool(
            np.mean(newer_counts >= own_counts.clip(1, config.views_per_point)) >= config.min_covered_fraction
            and np.mean(free_counts > newer_counts) <= config.max_changed_fraction
        )

    def _count_views(self, index: int, points: Floats, candidates: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """Count the `candidates` that show each point of keyframe `index`, and those that see free space there."""
        config, surface_counts, free_counts = self._config, np.zeros(len(points)), np.zeros(len(points))
        max_ranges = config.max_range_ratio * np.linalg.norm(points - self._keyframes[index].position, axis=1)
        pose_distances = np.linalg.norm(self._poses[candidates] - self._poses[index], axis=1)
        for candidate in candidates[np.argsort(pose_distances, kind="stable")[: config.max_compared_keyframes]]:
            view = self._load_depth(self._keyframes[candidate])
            is_on_surface, is_free = compare_points(view, points, config.tolerance)
            surface_counts += is_on_surface & (np.linalg.norm(points - view.position, axis=1) <= max_ranges)
            free_counts += is_free
        return surface_counts, free_counts
