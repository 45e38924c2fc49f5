"""Object instances in a local map, and their extraction by 3D segmentation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from scenemem.ingest.geometry.camera import RgbImage
from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.objects.agglomerative_clustering import build_hierarchy, initialize_clusters
from scenemem.ingest.perception.objects.proposal_nms import MIN_PROPOSAL_SCORE, select_proposals
from scenemem.ingest.perception.objects.proposals import generate_proposals
from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.geometry.box_array import OrientedBoxArray

MIN_VISIBLE_FRACTION = 0.15  # of an instance's voxels, for a keyframe to count as observing it
SATURATION_AREA = 0.15  # fraction of the image, above which the view quality does not increase
TRUNCATION_MARGIN = 0.03  # a box side this close to the image border, in normalised coordinates, is truncated
TRUNCATION_QUALITY_FACTOR = 0.8  # per truncated side
OBJECTNESS_TEMPERATURE = 1.5  # of the sigmoid that maps a proposal's score to its objectness


class SmallObjectView(NamedTuple):
    crop: RgbImage  # square, from the full-resolution image
    surface: Floats  # (N, 3) points in the local map's frame


class InstanceView(NamedTuple):
    """An instance's 2D bounding box in a keyframe that has model outputs."""

    quality: float
    keyframe_index: int  # in the local map
    corners: Floats  # (4,) left, top, right and bottom, in normalised image coordinates
    small_object: SmallObjectView | None = None  # for an instance from `small_objects`


@dataclass(slots=True)
class ObjectInstance:
    """One object in a local map, from 3D segmentation or from lifted 2D detections."""

    box: OrientedBoxArray  # of length 1, in the local map's frame
    keyframe_indices: list[int]  # the keyframes that observe it
    views: list[InstanceView]
    embedding: Floats | None  # the mean patch embedding; None for an instance from the detector
    appearance_logits: Floats  # (classes,)
    prior_logits: Floats  # (classes,) from size, placement and detector votes
    objectness: float  # confidence, 0 to 1, that it is exactly one complete object
    detector_classes: Mask | None = None  # (classes,) the detector's labels, for an instance from the detector
    enclosing_classes: Sequence[int] = ()  # for a small object: those of the larger instances whose boxes contain it
    replaced: "ObjectInstance | None" = None  # for a small object: the instance of it that it suppressed

    @property
    def is_small_object(self) -> bool:
        return self.views[0].small_object is not None

    @property
    def probabilities(self) -> Floats:
        """(classes,) the posterior."""
        probabilities: Floats = softmax(self.appearance_logits + self.prior_logits)
        return probabilities


def score_view(keyframe_index: int, corners: Floats, area: float, visible_fraction: float) -> InstanceView:
    """Return a view whose quality rises with image `area` and `visible_fraction`, and falls with truncation."""
    truncated_sides = np.count_nonzero(np.abs(corners - (0, 0, 1, 1)) < TRUNCATION_MARGIN)
    quality = visible_fraction * min(area, SATURATION_AREA) ** 0.5 * TRUNCATION_QUALITY_FACTOR**truncated_sides
    return InstanceView(float(quality), keyframe_index, corners)


def extract_geometric_instances(local_map: LocalMap, min_score: float = MIN_PROPOSAL_SCORE) -> Iterator[ObjectInstance]:
    """Segment `local_map` into objects: clustering, then proposal scoring, then non-maximum suppression."""
    if not local_map.object_candidate_mask.any():
        return
    supervoxels = local_map.supervoxels
    proposals = generate_proposals(local_map, build_hierarchy(initialize_clusters(local_map)))
    selected = select_proposals(proposals, supervoxels, min_score)
    members = proposals.members[selected]
    visible_voxels = (members * supervoxels.voxel_counts @ (supervoxels.image_fractions > 0).T).toarray()
    visible_fractions = visible_voxels / (members @ supervoxels.voxel_counts)[:, None]  # (instances, keyframes)
    views: list[list[InstanceView]] = [[] for _ in selected]
    for projection in local_map.projections:
        for index, area, corners in zip(*projection.project_segments(members), strict=True):
            if (fraction := visible_fractions[index, projection.keyframe_index]) > MIN_VISIBLE_FRACTION:
                views[index].append(score_view(projection.keyframe_index, corners, area, fraction))
    objectness = expit((proposals.scores - MIN_PROPOSAL_SCORE) / OBJECTNESS_TEMPERATURE)
    for index, proposal_index in enumerate(selected):
        if not views[index]:
            continue
        yield ObjectInstance(
            box=proposals.boxes[[proposal_index]],
            keyframe_indices=np.flatnonzero(visible_fractions[index] > MIN_VISIBLE_FRACTION).tolist(),
            views=views[index],
            embedding=proposals.embeddings[proposal_index],
            appearance_logits=proposals.appearance_logits[proposal_index],
            prior_logits=proposals.prior_logits[proposal_index],
            objectness=objectness[proposal_index],
        )
