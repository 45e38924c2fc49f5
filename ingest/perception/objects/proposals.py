"""Object proposals: each cluster in the hierarchy, with a bounding box, class probabilities and an objectness score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from scenemem.ingest.perception.array_utils import (
    NO_INDEX,
    Indices,
    SparseMatrix,
    build_membership_matrix,
    normalize_vectors,
)
from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.mapping.segment_projection import compute_box_ious
from scenemem.ingest.perception.mapping.supervoxels import Supervoxels
from scenemem.ingest.perception.objects.agglomerative_clustering import ClusteringLevel
from scenemem.ingest.perception.objects.box_fitting import fit_boxes
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.box_array import OrientedBoxArray

# Logistic regression weights for the log-odds that a cluster is exactly one complete object.
# `python -m benchmarks.fit_rooms` fits them.
OBJECTNESS_WEIGHTS = {
    "bias": -6.31,
    "log_size": 1.32,
    "structure_probability": -2.66,  # of wall, floor or ceiling
    "size_penalty": -1.22,  # its expectation under the appearance-only class probabilities
    "open_boundary": -0.71,  # the expected length of boundary across which the object continues
    "best_merge_log_odds": -0.26,
    "log_view_count": 0.89,
    "detector_agreement": 2.2,  # how well the detector's 2D boxes match its projections
    "planarity": -3.61,  # the norm of its mean normal
}
MIN_VOXELS = 15
SATURATION_VOXELS = 650  # log_size is clipped here
MIN_VIEW_COUNT = 1.5  # mean over a cluster's voxels
NOMINAL_VIEW_COUNT = 2.7  # a local map with a lower median is rescaled to this
SATURATION_VIEW_COUNT = 8.0  # log_view_count is clipped here
MAX_STRUCTURE_PROBABILITY = 0.9  # by appearance; a cluster above it is discarded
SIZE_PENALTY_LOG_ODDS = 6.0  # class logit per unit of size penalty
DETECTOR_VOTE_LOG_ODDS = 3.0  # class logit if the detector reports that class in every view
MAX_IN_WALL_FRACTION = 0.3  # a cluster with more of its area in a wall plane is penalised ...
IN_WALL_PENALTY = 1.5  # ... by this per unit of excess, for classes that are not wall-mounted ...
BUILT_IN_PENALTY_FACTOR = 0.3  # ... and by this fraction of it for built-in classes
DETECTION_IOU_RANGE = (0.35, 0.75)  # 2D IoU over which the weight of a detector's box rises from 0 to 1
MIN_NEIGHBOUR_SIZE_RATIO = 0.3  # for best_merge_log_odds: merging a smaller neighbour would hardly change the cluster
MAX_FLOOR_EXTENSION_M = 0.9  # a floor-standing object whose bottom is lower is extended to the floor
MIN_DEPTH_RATIO = 0.5  # minimum depth of a box behind a flat front, as a fraction of the front's shorter side ...
MAX_COMPLETED_DEPTH_M = 0.45  # ... up to this


@dataclass(frozen=True, slots=True)
class ObjectProposals:
    """P overlapping object hypotheses, in the local map's frame."""

    members: SparseMatrix  # (P, supervoxels) indicator matrix
    boxes: OrientedBoxArray
    embeddings: Floats  # (P, dimensions) unit vectors
    appearance_logits: Floats  # (P, classes)
    prior_logits: Floats  # (P, classes) from size, placement and detector votes
    probabilities: Floats  # (P, classes) softmax of the sum of both
    features: dict[str, Floats]  # a (P,) array for each key of OBJECTNESS_WEIGHTS

    @property
    def scores(self) -> Floats:
        """(P,) objectness log-odds."""
        return np.asarray(sum(OBJECTNESS_WEIGHTS[name] * values for name, values in self.features.items()))


def generate_proposals(local_map: LocalMap, levels: Sequence[ClusteringLevel]) -> ObjectProposals:
    """Fit a box to each distinct cluster in `levels`, classify it and compute its objectness features."""
    supervoxels, vocabulary, semantics = local_map.supervoxels, local_map.vocabulary, local_map.semantics
    assert semantics
    members, boundaries = _collect_unique_clusters(local_map, levels)
    embeddings = normalize_vectors(members * semantics.weights @ semantics.embeddings)
    appearance_logits = semantics.compute_logits(embeddings)
    appearance_probabilities = softmax(appearance_logits, axis=1)
    keep = np.flatnonzero(appearance_probabilities[:, vocabulary.is_structure].sum(axis=1) < MAX_STRUCTURE_PROBABILITY)
    members, boundaries, embeddings, appearance_logits, appearance_probabilities = (
        array[keep] for array in (members, boundaries, embeddings, appearance_logits, appearance_probabilities)
    )

    voxel_counts = members @ supervoxels.voxel_counts
    averaging = sparse.diags_array(1 / voxel_counts) @ (members * supervoxels.voxel_counts)
    boxes, mean_normals = fit_boxes(members, supervoxels, local_map.manhattan_yaw), averaging @ supervoxels.normals
    bottom_heights = boxes.bottoms - averaging @ local_map.floor.supervoxel_floor_z
    wall_penalties = IN_WALL_PENALTY * np.maximum(averaging @ local_map.wall_mask - MAX_IN_WALL_FRACTION, 0)[:, None]
    wall_penalty_factors = ~(vocabulary.is_wall_mounted | vocabulary.is_structure) * np.where(
        vocabulary.is_built_in, BUILT_IN_PENALTY_FACTOR, 1
    )
    penalties = vocabulary.compute_size_penalties(boxes.sizes, bottom_heights) + wall_penalties * wall_penalty_factors
    detector_agreement, votes = _match_detections(local_map, members)
    prior_logits = vocabulary.prior_log_odds + DETECTOR_VOTE_LOG_ODDS * votes - SIZE_PENALTY_LOG_ODDS * penalties
    probabilities = softmax(appearance_logits + prior_logits, axis=1)
    class_indices = (probabilities * ~vocabulary.is_structure).argmax(axis=1)
    features = {
        "bias": np.ones(len(class_indices)),
        "log_size": np.log(np.minimum(voxel_counts, SATURATION_VOXELS)),
        "structure_probability": probabilities[:, vocabulary.is_structure].sum(axis=1),
        "size_penalty": np.minimum((appearance_probabilities * penalties).sum(axis=1), 1.5),
        "open_boundary": np.minimum(boundaries[:, 0] / np.sqrt(voxel_counts) / 20, 2),
        "best_merge_log_odds": boundaries[:, 1],
        "log_view_count": np.log(np.minimum(averaging @ _normalize_view_counts(supervoxels), SATURATION_VIEW_COUNT)),
        "detector_agreement": detector_agreement,
        "planarity": np.linalg.norm(mean_normals, axis=1),
    }
    depth_extensions = _compute_depth_extension(boxes, mean_normals) * ~vocabulary.is_wall_mounted[class_indices, None]
    amodal_boxes = boxes.extend(compute_floor_extension(vocabulary, class_indices, bottom_heights), depth_extensions)
    return ObjectProposals(members, amodal_boxes, embeddings, appearance_logits, prior_logits, probabilities, features)


def compute_floor_extension(vocabulary: ClassVocabulary, class_indices: Indices, bottom_heights: Floats) -> Floats:
    """Return the metres by which each box must be extended downward to include its object's unobserved legs."""
    reaches_floor = (
        vocabulary.is_floor_standing[class_indices] & (bottom_heights > 0) & (bottom_heights < MAX_FLOOR_EXTENSION_M)
    )
    return np.where(reaches_floor, bottom_heights, 0)


def _normalize_view_counts(supervoxels: Supervoxels) -> Floats:
    """Scale up the view counts of a fast traversal, in which one or two views are no indication of noise."""
    return supervoxels.view_counts * max(NOMINAL_VIEW_COUNT / float(np.median(supervoxels.view_counts)), 1)


def _compute_depth_extension(boxes: OrientedBoxArray, mean_normals: Floats) -> Floats:
    """Return (P, 2) signed metres along each box's x and y, for objects of which only the front is observed."""
    is_thin_axis = boxes.sizes[:, :2] == boxes.sizes[:, :2].min(axis=1, keepdims=True)
    front_sizes = np.minimum(boxes.sizes[:, :2].max(axis=1), boxes.sizes[:, 2])
    missing_depths = np.maximum(
        np.minimum(MIN_DEPTH_RATIO * front_sizes, MAX_COMPLETED_DEPTH_M)[:, None] - boxes.sizes[:, :2], 0
    )
    extensions: Floats = -np.copysign(missing_depths * is_thin_axis, boxes.rotate_to_box_frames(mean_normals)[:, :2])
    return extensions


def _collect_unique_clusters(local_map: LocalMap, levels: Sequence[ClusteringLevel]) -> tuple[SparseMatrix, Floats]:
    """Return each sufficiently large and well observed cluster of the hierarchy once.

    Returns:
        The (clusters, supervoxels) indicator matrix, and a (clusters, 2) array of the boundary's contact count weighted
        by merge probability, and the best merge log-odds.
    """
    supervoxels, view_counts = local_map.supervoxels, _normalize_view_counts(local_map.supervoxels)
    rows, boundaries = [], []
    previous_sizes = np.zeros(len(supervoxels))  # the size of each supervoxel's cluster at the previous level
    for cluster_indices, pairs, contact_counts, log_odds in levels:
        members = build_membership_matrix(cluster_indices, cluster_indices.max(initial=NO_INDEX) + 1)
        sizes = members @ supervoxels.voxel_counts
        is_unchanged = members @ (previous_sizes == np.append(sizes, 0)[cluster_indices]) > 0
        previous_sizes = np.append(sizes, 0)[cluster_indices]
        open_boundary = np.bincount(pairs.ravel(), np.repeat(contact_counts * expit(log_odds), 2), len(sizes))
        best_log_odds = np.full(len(sizes), -3.0)
        has_large_neighbour = sizes[pairs[:, ::-1]] > MIN_NEIGHBOUR_SIZE_RATIO * sizes[pairs]
        np.maximum.at(best_log_odds, pairs[has_large_neighbour], np.repeat(log_odds, has_large_neighbour.sum(axis=1)))
        is_well_observed = members @ (supervoxels.voxel_counts * view_counts) >= MIN_VIEW_COUNT * sizes
        selected = np.flatnonzero(~is_unchanged & is_well_observed & (sizes >= MIN_VOXELS))
        rows.append(members[selected])
        boundaries.append(np.column_stack([open_boundary, best_log_odds])[selected])
    return sparse.vstack(rows, "csr"), np.concatenate(boundaries)


def _match_detections(local_map: LocalMap, members: SparseMatrix) -> tuple[Floats, Floats]:
    """Return the weighted fraction of each cluster's views in which a 2D detection matches it: (P,), (P, classes)."""
    count, members_csc = members.shape[0], members.tocsc()
    view_weights, matched_weights = np.full(count, 0.1), np.zeros(count)
    votes = np.zeros((count, len(local_map.vocabulary.names)), np.float32)
    for projection in local_map.projections:
        visible, areas, corners = projection.project_segments(members_csc)
        view_weights[visible] += np.sqrt(areas)
        if projection.model_outputs.boxes:
            ious = compute_box_ious(corners, projection.model_outputs.corners)
            weights = np.interp(ious.max(axis=1), DETECTION_IOU_RANGE, (0, 1)) * np.sqrt(areas)
            matched_weights[visible] += weights
            for box_index, box in enumerate(projection.model_outputs.boxes):
                if (class_index := local_map.vocabulary.find_class_index(box.label)) is not None:
                    votes[visible, class_index] += weights * (ious.argmax(axis=1) == box_index)
    return matched_weights / view_weights, local_map.vocabulary.spread_votes(votes / view_weights[:, None])
