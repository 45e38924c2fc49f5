"""Associates the segments of a window's keyframes into small-object hypotheses, by geometry alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.objects.object_instance import InstanceView, SmallObjectView
from scenemem.memory.geometry.arrays import Floats, make_yaw_rotation
from scenemem.memory.geometry.box_array import OrientedBoxArray
from scenemem.memory.geometry.visibility import sample_depth

UNLABELLED_LOG_ODDS = 4.0  # a cluster's score is low by about this, since the fit counts real objects as negatives
BEST_SEGMENT_COUNT = 3
SATURATION_VIEW_COUNT = 8
BOX_YAWS = np.radians(np.arange(0, 90, 15))


class ClusterFeatures(NamedTuple):
    """The features of a cluster, or the weight of each."""

    bias: float
    segment_log_odds: float  # the mean of its best segments'
    log_view_count: float  # of the keyframes that segmented it, up to SATURATION_VIEW_COUNT
    log_view_fraction: float  # those as a fraction of the keyframes that could see it
    is_single_view: float


# Logistic regression weights for the log-odds that a cluster is an object. `benchmarks.fit_small_objects` fits them.
CLUSTER_WEIGHTS = ClusterFeatures(
    bias=-1.42, segment_log_odds=1.2, log_view_count=0.26, log_view_fraction=-0.13, is_single_view=-1.24
)


@dataclass(frozen=True, slots=True)
class SegmentClusteringConfig:
    gate_m: float = 0.06  # between two segments of one object,
    gate_per_diagonal: float = 0.25  # and this much more for each metre of its size
    max_range_m: float = 3.0
    max_size_ratio: float = 2.0  # a segment that is this much larger than a cluster is something that it stands on
    box_segment_count: int = 6  # the best segments, to which the box is fitted
    min_log_odds: float = -5.0
    weights: ClusterFeatures = CLUSTER_WEIGHTS


class SegmentCluster(NamedTuple):
    box: OrientedBoxArray  # of length 1, in the local map's frame
    views: list[InstanceView]  # best first
    features: ClusterFeatures
    log_odds: float  # that it is an object

    @property
    def objectness(self) -> float:
        return float(expit(self.log_odds + UNLABELLED_LOG_ODDS))

    @property
    def surface(self) -> Floats:
        """(N, 3) points that its best view shows."""
        assert self.views[0].small_object
        return self.views[0].small_object.surface

    @property
    def keyframe_indices(self) -> list[int]:
        return sorted({view.keyframe_index for view in self.views})


class _Observation(NamedTuple):
    points: Floats  # (N, 3) in the local map's frame
    bottom_z: float
    log_odds: float
    view: InstanceView


def cluster_segments(
    keyframes: Sequence[Keyframe], config: SegmentClusteringConfig = SegmentClusteringConfig()
) -> list[SegmentCluster]:
    """Return the clusters that may be objects, the most probable first."""
    groups = _group_observations(list(_iter_observations(keyframes)), config)
    boxes = OrientedBoxArray.concatenate([_fit_box(group[: config.box_segment_count]) for group in groups])
    is_visible = np.array([_find_visible_boxes(keyframe, boxes, config) for keyframe in keyframes])
    clusters = []
    for index, group in enumerate(groups):
        segmented = {observation.view.keyframe_index for observation in group}
        features = ClusterFeatures(
            bias=1.0,
            segment_log_odds=fmean(observation.log_odds for observation in group[:BEST_SEGMENT_COUNT]),
            log_view_count=math.log(min(len(segmented), SATURATION_VIEW_COUNT)),
            log_view_fraction=math.log(len(segmented) / len(segmented.union(np.flatnonzero(is_visible[:, index])))),
            is_single_view=len(segmented) == 1,
        )
        if (log_odds := float(np.dot(features, config.weights))) > config.min_log_odds:
            views = sorted((observation.view for observation in group), key=lambda view: -view.quality)
            clusters.append(SegmentCluster(boxes[[index]], views, features, log_odds))
    return sorted(clusters, key=lambda cluster: -cluster.log_odds)


def _iter_observations(keyframes: Sequence[Keyframe]) -> Iterator[_Observation]:
    for index, keyframe in enumerate(keyframes):
        for segment, crop in keyframe.segments:
            points = segment.points + keyframe.camera_position
            width, height = segment.corners[2:] - segment.corners[:2]
            quality = float(np.sqrt(width * height) * expit(segment.log_odds) ** 0.25)
            view = InstanceView(quality, index, segment.corners, SmallObjectView(crop, points))
            yield _Observation(points, segment.bottom_z + keyframe.camera_position[2], segment.log_odds, view)


def _group_observations(observations: list[_Observation], config: SegmentClusteringConfig) -> list[list[_Observation]]:
    """Group by the distance between centres, greedily. The best segments seed the groups, so fragments join them."""
    groups: list[list[_Observation]] = []
    centres, diagonals_m = np.zeros((len(observations), 3)), np.zeros(len(observations))
    for observation in sorted(observations, key=lambda observation: -observation.log_odds):
        lower, upper = observation.points.min(axis=0), observation.points.max(axis=0)
        centre, diagonal_m, count = (lower + upper) / 2, np.linalg.norm(upper - lower), len(groups)
        gates_m = config.gate_m + config.gate_per_diagonal * np.maximum(diagonals_m[:count], diagonal_m)
        costs = np.linalg.norm(centres[:count] - centre, axis=1) / gates_m
        costs[diagonal_m > config.max_size_ratio * diagonals_m[:count]] = np.inf
        if costs.min(initial=1) < 1:
            groups[index := costs.argmin()].append(observation)
            centres[index] += (centre - centres[index]) / len(groups[index])
            diagonals_m[index] += max(diagonal_m - diagonals_m[index], 0) / len(groups[index])
        else:
            centres[count], diagonals_m[count] = centre, diagonal_m
            groups.append([observation])
    return groups


def _find_visible_boxes(keyframe: Keyframe, boxes: OrientedBoxArray, config: SegmentClusteringConfig) -> Floats:
    """Return whether each box's centre is in range, inside the image, and not behind anything outside the box."""
    view = keyframe.depth_view
    centres = view.to_camera_frame(boxes.centres)
    is_reached = sample_depth(view.depth, view.intrinsics, centres) > centres[:, 2] - boxes.sizes.max(axis=1)
    return np.asarray(is_reached & (np.linalg.norm(centres, axis=1) < config.max_range_m))


def _fit_box(group: Sequence[_Observation]) -> OrientedBoxArray:
    """Return the box of least footprint that stands on the support. It excludes outliers from pose errors."""
    points = np.concatenate([observation.points for observation in group])
    rotations = np.array([make_yaw_rotation(yaw) for yaw in BOX_YAWS])
    lowers, uppers = np.quantile(points @ rotations, [0.02, 0.98], axis=1)
    best = (uppers - lowers)[:, :2].prod(axis=1).argmin()
    lower, upper = lowers[best], uppers[best]
    lower[2] = min(lower[2], np.median([observation.bottom_z for observation in group]))
    return OrientedBoxArray((rotations[best] @ (lower + upper) / 2)[None], (upper - lower)[None], BOX_YAWS[[best]])
