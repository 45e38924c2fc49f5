"""Reconciles a window's classified tracks: merges fragments, pools similar objects' classes, and assigns parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scenemem.ingest.perception.objects.instance_tracker import TrackedInstance
from scenemem.ingest.perception.objects.proposal_nms import compute_class_similarity
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.box_array import OrientedBoxArray

# Objects of these families consist of distinct units, such as a chair's seat and back, which segmentation separates.
MODULAR_FAMILIES = ("shelf", "sofa", "chair", "book", "curtain", "plant")
# The classes that may be a part of an object of each family.
PART_CLASSES = {
    "sofa": ("cushion", "chair", "armchair", "ottoman", "bench"),
    "chair": ("cushion",),
    "cabinet": ("shelf", "door", "door handle"),
    "table": ("shelf", "cabinet", "dresser", "door handle"),
    "shelf": ("cabinet", "desk", "table"),
    "door": ("door handle",),
}


@dataclass(frozen=True, slots=True)
class FragmentMergingConfig:
    min_family_probability: float = 0.25  # of each of two fragments
    # Two tracks of one family are one object if they overlap, and the box around both has that family's size. Modular
    # ones need only touch.
    max_size_penalty: float = 0.1
    max_gap_m: float = 0.15
    min_containment: float = 0.15  # intersection over the smaller volume
    max_volume_growth: float = 2.0  # of the box around both, over the sum of theirs
    min_part_containment: float = 0.8
    max_part_volume_ratio: float = 0.3
    # Objects of the same appearance and size share their class probabilities.
    min_pooling_cosine: float = 0.93
    min_pooling_class_similarity: float = 0.5
    max_pooling_size_ratio: float = 1.4


def merge_fragments(
    tracks: Sequence[TrackedInstance], vocabulary: ClassVocabulary, config: FragmentMergingConfig
) -> dict[int, TrackedInstance]:
    """Grow tracks by their fragments, in place. Return the track that absorbed each fragment, by the fragment's id."""
    remaining, index = sorted(tracks, key=lambda track: -track.box.volumes[0]), 0
    wholes: dict[int, TrackedInstance] = {}
    while index < len(remaining):
        whole, others = remaining[index], remaining[:index] + remaining[index + 1 :]
        if not (merge := _find_fragment(whole, others, vocabulary, config)):
            index += 1
            continue
        fragment, box = merge
        weights = [track.box.volumes[0] * track.objectness for track in (whole, fragment)]
        whole.probabilities = np.average([whole.probabilities, fragment.probabilities], 0, weights)
        whole.box, whole.objectness = box, max(whole.objectness, fragment.objectness)
        remaining = [track for track in remaining if track is not fragment]
        index = [track.id for track in remaining].index(whole.id)
        wholes = {key: whole if track is fragment else track for key, track in wholes.items()} | {fragment.id: whole}
    return wholes


def _find_fragment(
    whole: TrackedInstance,
    others: Sequence[TrackedInstance],
    vocabulary: ClassVocabulary,
    config: FragmentMergingConfig,
) -> tuple[TrackedInstance, OrientedBoxArray] | None:
    """Return the one of `others` that adds least empty volume to `whole`, if any may merge, and the box around both."""
    family = vocabulary.get_family(whole.probabilities)
    members = vocabulary.get_term_mask(family)
    others = [track for track in others if track.probabilities[members].sum() > config.min_family_probability]
    if not others or whole.probabilities[members].sum() < config.min_family_probability:
        return None
    boxes = OrientedBoxArray.concatenate([track.box for track in others])
    (containments,) = whole.box.compute_overlaps(boxes)[1]
    if family in MODULAR_FAMILIES:
        is_adjacent = replace(whole.box, sizes=whole.box.sizes + 2 * config.max_gap_m).compute_overlaps(boxes)[0][0] > 0
    else:
        is_adjacent = containments > config.min_containment
    unions = whole.box.enclose(boxes)
    penalties = vocabulary.compute_size_penalties(unions.sizes, np.full(len(others), np.nan))
    penalties = np.average(penalties, 1, whole.probabilities * members)
    growths = unions.volumes / (whole.box.volumes + boxes.volumes)
    # A fragment inside the whole does not enlarge it, so it merges even if the whole is larger than its class's prior.
    has_plausible_size = (penalties < config.max_size_penalty) | (containments > config.min_part_containment)
    costs = np.where(is_adjacent & has_plausible_size, growths, np.inf)
    best = int(costs.argmin())
    return (others[best], unions[[best]]) if costs[best] < config.max_volume_growth else None


def pool_class_probabilities(tracks: Sequence[TrackedInstance], config: FragmentMergingConfig) -> Floats:
    """Return each track's (classes,) probabilities, averaged over the tracks of the same appearance and size."""
    probabilities = np.array([track.probabilities for track in tracks])
    rows = [index for index, track in enumerate(tracks) if track.embedding is not None]
    if rows:
        embeddings = np.array([tracks[index].embedding for index in rows])
        log_sizes = np.log([tracks[index].box.volumes[0] ** (1 / 3) for index in rows])
        is_similar = np.eye(len(rows), dtype=bool) | (
            (embeddings @ embeddings.T > config.min_pooling_cosine)
            & (np.abs(log_sizes - log_sizes[:, None]) < np.log(config.max_pooling_size_ratio))
            & (compute_class_similarity(probabilities[rows], probabilities[rows]) > config.min_pooling_class_similarity)
        )
        probabilities[rows] = is_similar @ probabilities[rows] / is_similar.sum(axis=1, keepdims=True)
    return probabilities


def assign_parts(tracks: Sequence[TrackedInstance], vocabulary: ClassVocabulary, config: FragmentMergingConfig) -> None:
    """Set `whole_id` of each labelled track that lies inside a much larger one, of which its class can be a part."""
    boxes = OrientedBoxArray.concatenate([track.box for track in tracks])
    is_inside = boxes.compute_overlaps(boxes)[1] > config.min_part_containment
    for row, column in np.argwhere(is_inside & (boxes.volumes[:, None] < config.max_part_volume_ratio * boxes.volumes)):
        if tracks[row].label in PART_CLASSES.get(vocabulary.get_family(tracks[column].probabilities), ()):
            tracks[row].whole_id = tracks[column].id
