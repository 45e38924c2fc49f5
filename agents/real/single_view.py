"""Segments a single RGB-D view into objects, after removing bare walls and the ceiling.

Patch embeddings leak into their surroundings, so in one view the wall behind a bed also scores as a bed. It is
recognised as background because it continues, with no depth or colour edge, into a region that scores as wall.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from scenemem.ingest.perception.array_utils import (
    Indices,
    build_membership_matrix,
    dot_rows,
    find_connected_components,
    normalize_vectors,
)
from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.frames.voxelization import VOXEL_SIZE_M
from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.objects.detector_instances import extract_detector_instances
from scenemem.ingest.perception.objects.object_instance import ObjectInstance, extract_geometric_instances
from scenemem.ingest.perception.objects.small_objects import add_small_objects
from scenemem.ingest.perception.segments.clustering import SegmentClusteringConfig, cluster_segments
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.memory.geometry.arrays import Floats, Mask


@dataclass(frozen=True)
class SingleViewConfig:
    # Region growing between adjacent supervoxels.
    min_normal_cosine: float = 0.97
    max_step_m: float = 0.012  # along the normal
    max_colour_distance: float = 0.05

    # For a smooth region to be background.
    min_background_area_m2: float = 0.25
    min_structure_probability: float = 0.2  # mean probability of a wall, floor or ceiling class

    # For a detached supervoxel to be a fragment of a background region.
    max_plane_distance_m: float = 0.02
    max_chromaticity_distance: float = 0.02
    max_log_brightness_ratio: float = 0.35  # allows for uneven lighting
    brightness_epsilon: float = 0.01  # keeps the ratio stable for dark colours

    min_ceiling_height_m: float = 2.3  # a downward-facing surface above this is ceiling, whatever its class
    min_proposal_score: float = -4.0  # at perception's default, a quarter of the clearly visible objects are missed
    # One view shows only the front of a small object. Its box is padded to this, so that it overlaps the next view's.
    min_small_object_side_m: float = 0.15
    # Every segment is kept: the default threshold expects support from several views, and the crop decides here.
    clustering: SegmentClusteringConfig = SegmentClusteringConfig(min_log_odds=-math.inf)


class SingleViewSegmenter(LocalMap):
    """A `LocalMap` whose object candidates exclude the background."""

    def __init__(
        self,
        keyframes: Sequence[Keyframe],
        vocabulary: ClassVocabulary,
        class_embeddings: Floats | None,
        floor_z: float,
        config: SingleViewConfig = SingleViewConfig(),
    ) -> None:
        self._single_view_config = config
        super().__init__(keyframes, vocabulary, class_embeddings, floor_z)

    def extract_objects(self, is_relevant: Callable[[ObjectInstance], bool] | None = None) -> list[ObjectInstance]:
        """Return the view's objects, and those of its small objects for which `is_relevant` is given and true."""
        config = self._single_view_config
        instances = list(extract_geometric_instances(self, config.min_proposal_score))
        instances += list(extract_detector_instances(self, instances, min_detections=1))
        if is_relevant:
            clusters = cluster_segments(self.keyframes, config.clustering)
            for instance in filter(is_relevant, add_small_objects(self, clusters, [])):
                box = replace(instance.box, sizes=np.maximum(instance.box.sizes, config.min_small_object_side_m))
                instances.append(replace(instance, box=box))
        return instances

    @cached_property
    def object_candidate_mask(self) -> Mask:
        mask: Mask = super().object_candidate_mask & (self.floor.is_floor | ~self._detect_background())
        return mask

    def _detect_background(self) -> Mask:
        """Return the mask of supervoxels that are bare structure, a fragment of it, or ceiling."""
        config, supervoxels = self._single_view_config, self.supervoxels
        region_count, regions = self._grow_smooth_regions()
        structure_probabilities = self.sum_probabilities(self.vocabulary.is_structure)
        voxel_counts = np.bincount(regions, supervoxels.voxel_counts, region_count)
        structure_counts = np.bincount(regions, supervoxels.voxel_counts * structure_probabilities, region_count)
        is_bare = voxel_counts * VOXEL_SIZE_M**2 > config.min_background_area_m2
        is_bare &= structure_counts > config.min_structure_probability * voxel_counts
        membership = build_membership_matrix(regions, region_count)[is_bare]
        mean_weights = membership * supervoxels.voxel_counts / voxel_counts[is_bare, None]
        is_fragment = self._detect_fragments(
            normalize_vectors(mean_weights @ supervoxels.normals),
            mean_weights @ supervoxels.positions,
            mean_weights @ supervoxels.colours,
        )
        heights = supervoxels.positions[:, 2] - self.floor.supervoxel_floor_z
        is_ceiling = (supervoxels.normals[:, 2] < -config.min_normal_cosine) & (heights > config.min_ceiling_height_m)
        is_background: Mask = is_bare[regions] | is_fragment | is_ceiling
        return is_background

    def _grow_smooth_regions(self) -> tuple[int, Indices]:
        """Return the number of regions with no depth or colour edge, and each supervoxel's region index."""
        config, supervoxels = self._single_view_config, self.supervoxels
        normals, positions, colours = supervoxels.normals, supervoxels.positions, supervoxels.colours
        first, second = supervoxels.pairs.T
        is_smooth = dot_rows(normals[first], normals[second]) > config.min_normal_cosine
        is_smooth &= np.abs(dot_rows(normals[first], positions[first] - positions[second])) < config.max_step_m
        is_smooth &= np.linalg.norm(colours[first] - colours[second], axis=1) < config.max_colour_distance
        return find_connected_components(first[is_smooth], second[is_smooth], len(supervoxels))

    def _detect_fragments(self, normals: Floats, positions: Floats, colours: Floats) -> Mask:
        """Return the mask of supervoxels with the plane and colour of a region, such as wall between two objects.

        Args:
            normals, positions, colours: The (regions, 3) means of the background regions.
        """
        config, supervoxels = self._single_view_config, self.supervoxels
        plane_distances = np.abs(supervoxels.positions @ normals.T - dot_rows(normals, positions))
        brightnesses = supervoxels.colours.sum(axis=1)[:, None] + config.brightness_epsilon
        log_brightness_ratios = np.log(brightnesses / (colours.sum(axis=1) + config.brightness_epsilon))
        chromaticity_distances = cdist(normalize_vectors(supervoxels.colours), normalize_vectors(colours))
        is_fragment: Mask = (
            (supervoxels.normals @ normals.T > config.min_normal_cosine)
            & (plane_distances < config.max_plane_distance_m)
            & (chromaticity_distances < config.max_chromaticity_distance)
            & (np.abs(log_brightness_ratios) < config.max_log_brightness_ratio)
        ).any(axis=1)
        return is_fragment
