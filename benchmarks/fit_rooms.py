"""Fit MERGE_WEIGHTS, OBJECTNESS_WEIGHTS and CONFIDENCE_WEIGHTS to the real rooms and to rendered houses.

python -m benchmarks.fit_rooms

The printed CONFIDENCE_WEIGHTS go with the other two as they are in the source, so run it again after changing those.
"""

import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from benchmarks.ground_truth_boxes import (
    MIN_INSTANCE_IOU,
    MIN_VIEWS,
    RECORDINGS,
    ROOM_RECORDINGS,
    compute_iou_matrix,
    get_annotated_kind,
    get_room_directory,
    is_inside_box,
    load_ground_truth,
    match_boxes,
)
from benchmarks.harness import open_temporary_memory
from benchmarks.rendered_rooms import write_rendered_room
from scenemem.ingest.perception.array_utils import build_membership_matrix
from scenemem.ingest.perception.object_extractor import ObjectExtractor
from scenemem.ingest.perception.objects.agglomerative_clustering import (
    MERGE_WEIGHTS,
    build_hierarchy,
    initialize_clusters,
    iterate_merge_rounds,
)
from scenemem.ingest.perception.objects.confidence import (
    CONFIDENCE_WEIGHTS,
    ConfidenceConfig,
    compute_confidence_features,
    compute_duplicate_margins,
)
from scenemem.ingest.perception.objects.proposals import OBJECTNESS_WEIGHTS, generate_proposals

RENDERED_HOUSES = (60, 61)  # indices of floor plans that no evaluation uses
MIN_PURITY = 0.6  # fraction of a cluster's voxels inside one box, for the cluster to take that box's label
SATURATION_VOXELS = 300  # a pair's sample weight grows with the size of its smaller cluster, up to this
OBJECTNESS_IOU_RANGE = (0.15, 0.5)  # IoU over which the objectness target rises from 0 to 1
DEFAULT_WEIGHTS = {"merge": MERGE_WEIGHTS, "objectness": OBJECTNESS_WEIGHTS, "confidence": CONFIDENCE_WEIGHTS}


class TrainingRecording:
    """The inputs of object extraction for a recording's first window, and its ground-truth boxes."""

    def __init__(self, directory):
        with (
            open_temporary_memory() as memory,
            patch.object(
                ObjectExtractor, "extract_detections", side_effect=ObjectExtractor().extract_detections
            ) as spy,
        ):
            memory.ingest(directory, scene=directory.name)
        self.name, self._arguments = directory.name, spy.call_args_list[0].args
        self.local_map, self.origin = self._arguments[1], self._arguments[-1]
        self.boxes = load_ground_truth(directory)["objects"]
        self.merge_examples = list(generate_merge_examples(self.local_map, self.origin, self.boxes))

    def to_world_boxes(self, boxes):
        """Convert an `OrientedBoxArray` in the local map's frame to the ground truth's format."""
        return [
            {"center": centre + self.origin, "size": size, "yaw_deg": np.degrees(yaw)}
            for centre, size, yaw in zip(boxes.centres, boxes.sizes, boxes.yaws, strict=True)
        ]

    def build_objectness_examples(self, merge_weights):
        """Return (features, targets, sample weights) for the object proposals, with soft targets from their IoU."""
        levels = build_hierarchy(initialize_clusters(self.local_map), merge_weights)
        proposals = generate_proposals(self.local_map, levels)
        visible_boxes = [box for box in self.boxes if box["views"] >= MIN_VIEWS]
        best_ious = compute_iou_matrix(self.to_world_boxes(proposals.boxes), visible_boxes).max(1)
        features = np.column_stack([proposals.features[name] for name in OBJECTNESS_WEIGHTS])
        return features, np.interp(best_ious, OBJECTNESS_IOU_RANGE, (0, 1)), np.ones(len(features))

    def build_confidence_examples(self):
        """Return the same for the tracks, by whether each has a box to itself. A real room's are of the large kinds."""
        extractor, vocabulary = ObjectExtractor(), self.local_map.vocabulary
        extractor.extract_detections(*self._arguments)
        tracks = extractor.current_tracks
        matches = match_boxes([self.to_world_boxes(track.box)[0] for track in tracks], self.boxes, MIN_INSTANCE_IOU)
        is_labelled = (compute_duplicate_margins(tracks, ConfidenceConfig()) == 0) & [
            not track.is_small_object
            and (
                self.name not in RECORDINGS
                or get_annotated_kind(vocabulary.names[track.probabilities.argmax()], self.name) is not None
            )
            for track in tracks
        ]
        features = compute_confidence_features(tracks, vocabulary, ConfidenceConfig())
        return (
            np.column_stack([features[name] for name in CONFIDENCE_WEIGHTS])[is_labelled],
            np.isin(range(len(tracks)), list(matches))[is_labelled],
            np.ones(sum(is_labelled)),
        )


def generate_merge_examples(local_map, origin, boxes):
    """Yield (features, targets, sample weights) for the adjacent clusters of each merge round.

    The target is whether both clusters are in the same ground-truth box.
    """
    supervoxels = local_map.supervoxels
    box_ids = np.zeros(len(supervoxels), int)  # 0 outside all boxes; the smallest box takes precedence
    for box_id, box in enumerate(sorted(boxes, key=lambda box: -np.prod(box["size"])), 1):
        box_ids[is_inside_box(supervoxels.positions + origin, box, 0.02)] = box_id
    voxels_by_box = build_membership_matrix(box_ids, len(boxes) + 1) * supervoxels.voxel_counts
    for clusters, _, _ in iterate_merge_rounds(initialize_clusters(local_map)):
        membership = build_membership_matrix(clusters.cluster_indices, len(clusters.voxel_counts))
        overlaps = (membership @ voxels_by_box.T).toarray()
        pair_box_ids = overlaps.argmax(1)[clusters.pairs]
        is_pure = (overlaps.max(1) > MIN_PURITY * clusters.voxel_counts)[clusters.pairs]
        is_labelled = is_pure.all(1) & pair_box_ids.any(1)  # two clusters outside all boxes have no ground truth
        sample_weights = np.minimum(clusters.voxel_counts[clusters.pairs].min(1), SATURATION_VOXELS) / 100
        features = np.column_stack([clusters.compute_pair_features()[name] for name in MERGE_WEIGHTS])
        targets = pair_box_ids[:, 0] == pair_box_ids[:, 1]
        yield features[is_labelled], targets[is_labelled], sample_weights[is_labelled]


def fit_logistic_regression(feature_names, examples):
    """Return the MAP weights by name, with a unit normal prior on all but the first, which is the bias."""
    features, targets, sample_weights = (np.concatenate(column).astype(float) for column in zip(*examples, strict=True))

    def compute_loss_and_gradient(weights):
        log_odds, regularised = features @ weights, np.r_[0, weights[1:]]
        log_likelihood = sample_weights @ (targets * log_expit(log_odds) + (1 - targets) * log_expit(-log_odds))
        gradient = regularised + (sample_weights * (expit(log_odds) - targets)) @ features
        return regularised @ regularised / 2 - log_likelihood, gradient

    result = minimize(compute_loss_and_gradient, np.zeros(len(feature_names)), jac=True)
    return dict(zip(feature_names, result.x.round(2).tolist(), strict=True))


@contextmanager
def use_weights(weights):
    """Replace perception's weights, in this process, with those under the keys of DEFAULT_WEIGHTS."""
    with ExitStack() as stack:
        for name, values in weights.items():
            stack.enter_context(patch.dict(DEFAULT_WEIGHTS[name], values))
        yield


def fit_segmentation(recordings):
    merge_examples = [batch for recording in recordings for batch in recording.merge_examples]
    merge_weights = fit_logistic_regression(MERGE_WEIGHTS, merge_examples)
    objectness_examples = [recording.build_objectness_examples(merge_weights) for recording in recordings]
    return {"merge": merge_weights, "objectness": fit_logistic_regression(OBJECTNESS_WEIGHTS, objectness_examples)}


def load_recordings():
    recordings = [TrainingRecording(get_room_directory(name)) for name in RECORDINGS]
    for house_index in RENDERED_HOUSES:
        with tempfile.TemporaryDirectory() as directory:
            write_rendered_room(house_index, output_directory := Path(directory, f"house-{house_index}"))
            recordings.append(TrainingRecording(output_directory))
    return recordings


def fit_folds(recordings):
    """Return the weights without each entry of ROOM_RECORDINGS and, under the key (), those with all.

    The confidence is fitted by stacking: a real room's tracks come from the segmentation that left it out.
    """
    folds = {
        held_out: fit_segmentation([recording for recording in recordings if recording.name not in held_out])
        for held_out in (*ROOM_RECORDINGS, ())
    }
    examples = {}
    for recording in recordings:
        with use_weights(folds[next((held_out for held_out in folds if recording.name in held_out), ())]):
            examples[recording.name] = recording.build_confidence_examples()
    for held_out, weights in folds.items():
        training_examples = [batch for name, batch in examples.items() if name not in held_out]
        weights["confidence"] = fit_logistic_regression(CONFIDENCE_WEIGHTS, training_examples)
    return folds


def main():
    recordings = load_recordings()
    examples = [recording.build_confidence_examples() for recording in recordings]
    print("CONFIDENCE_WEIGHTS =", fit_logistic_regression(CONFIDENCE_WEIGHTS, examples), flush=True)
    for name, weights in fit_segmentation(recordings).items():
        print(f"{name.upper()}_WEIGHTS =", weights)


if __name__ == "__main__":
    main()
