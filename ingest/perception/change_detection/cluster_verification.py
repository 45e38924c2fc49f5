"""Tests a small-object hypothesis against the other views of its own session."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from scenemem.ingest.perception.change_detection.presence_evidence import (
    ObjectPatch,
    PresenceEvidenceConfig,
    ShadedView,
    collect_presence_evidence,
)
from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.segments.clustering import SegmentCluster


def select_consistent_clusters(
    keyframes: Sequence[Keyframe], clusters: Sequence[SegmentCluster], config: PresenceEvidenceConfig
) -> list[SegmentCluster]:
    """Drop the clusters that most views see through. They are sensor noise, and would later be reported missing.

    Only the keyframes between a cluster's first and last segment count, since an object may arrive or leave.
    """
    get_view = cache(lambda index: ShadedView.from_colour(keyframes[index].depth_view, keyframes[index].colour))
    positions = np.array([keyframe.camera_position for keyframe in keyframes])

    def is_consistent(cluster: SegmentCluster) -> bool:
        first, last = cluster.keyframe_indices[0], cluster.keyframe_indices[-1]
        patch = ObjectPatch.from_view(get_view(cluster.views[0].keyframe_index), cluster.surface, config)
        evidence = collect_presence_evidence(
            patch, positions[first : last + 1], lambda index: get_view(first + index), config
        )
        return evidence.log_odds >= 0

    return list(filter(is_consistent, clusters))
