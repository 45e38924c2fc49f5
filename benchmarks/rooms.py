"""End-to-end accuracy on real rooms with default options, each with weights that were fitted without it.

python -m benchmarks.rooms

The ground truth is public 3D bounding-box annotations. They are incomplete, so precision and calibration are scored
only for the large kinds.
"""

from collections import defaultdict

import numpy as np

from benchmarks.fit_rooms import fit_folds, load_recordings, use_weights
from benchmarks.ground_truth_boxes import (
    KIND_LABELS,
    MIN_INSTANCE_IOU,
    MIN_VIEWS,
    ROOM_RECORDINGS,
    compute_iou_matrix,
    get_annotated_kind,
    get_room_directory,
    is_inside_box,
    load_ground_truth,
    match_boxes,
)
from benchmarks.harness import open_temporary_memory

OBJECTS_QUERY = """MATCH (o:Object {scene: $scene, status: 'present'})
    RETURN o.id AS id, o.label AS label, o.confidence AS confidence, o.label_probability AS label_probability,
           o.position AS center, o.size AS size, o.yaw_deg AS yaw_deg"""
MIN_IOU = 0.25  # for box recall and for a referring expression
PROBABILITY_BIN_EDGES = (0.5, 0.7, 0.9)
POSITION_MARGIN_M = 0.2  # around a ground-truth box, for a lookup by name
GENERIC_LABELS = {"object", "objects", "item", "items", "furniture", "decoration", "clutter"}
# No room contains any of these. The first six are in the class vocabulary; the rest are matched by image embedding.
ABSENT_LABELS = (
    *("piano", "treadmill", "wheelchair", "vending machine", "bunk bed", "motorcycle"),
    *("kayak", "saxophone", "telescope", "wheelbarrow", "harp", "surfboard"),
)


def evaluate_inventory(objects, boxes, room, outcomes, predictions):
    """Score the objects that have a large kind's label. `predictions` gets (probability, outcome) pairs by name."""
    real_indices = match_boxes(objects, boxes, MIN_INSTANCE_IOU)
    for kind in KIND_LABELS:
        kind_boxes = [box for box in boxes if get_annotated_kind(box["label"], room) == kind]
        indices = [index for index, obj in enumerate(objects) if get_annotated_kind(obj["label"], room) == kind]
        matches = match_boxes([objects[index] for index in indices], kind_boxes, MIN_INSTANCE_IOU)
        visible_indices = [index for index, box in enumerate(kind_boxes) if box["views"] >= MIN_VIEWS]
        outcomes["Label precision"] += [row in matches for row in range(len(indices))]
        outcomes["Label recall"] += [index in matches.values() for index in visible_indices]
        if visible_indices or indices:
            outcomes["Counts right"].append(len(visible_indices) <= len(indices) <= len(kind_boxes))
        for row, index in enumerate(indices):
            predictions["confidence"].append((objects[index]["confidence"], index in real_indices))
            predictions["label_probability"].append((objects[index]["label_probability"], row in matches))


def evaluate_room(memory, room, outcomes, predictions):
    """Append the room's boolean outcomes to `outcomes`, a list per metric."""
    ground_truth = load_ground_truth(get_room_directory(room))
    boxes = {box["id"]: box for box in ground_truth["objects"]}
    expected = [box for box in boxes.values() if box["views"] >= MIN_VIEWS]
    predicted = {row["id"]: row for row in memory.cypher(OBJECTS_QUERY, {"scene": room})}
    matched_count = len(match_boxes(expected, list(predicted.values()), MIN_IOU))
    outcomes["Box recall"] += [True] * matched_count + [False] * (len(expected) - matched_count)
    evaluate_inventory(list(predicted.values()), list(boxes.values()), room, outcomes, predictions)

    def find_top_match(text):
        return next(iter(memory.find(text, scene=room, k=1)), None)

    for label in sorted({box["label"] for box in expected} - GENERIC_LABELS):
        match, class_boxes = find_top_match(f"the {label}"), [box for box in boxes.values() if box["label"] == label]
        is_correct = match is not None and any(
            is_inside_box(match.position, box, POSITION_MARGIN_M) for box in class_boxes
        )
        outcomes["Lookup by class name"].append(is_correct)
        outcomes["Wrong object returned"].append(match is not None and not is_correct)
    outcomes["Absent class rejected"] += [find_top_match(f"the {label}") is None for label in ABSENT_LABELS]
    for request in ground_truth["requests"]:
        if box := boxes.get(request["object"]):
            match = find_top_match(request["text"])
            predicted_box = match and predicted.get(match.id)
            outcomes[request["set"]].append(
                bool(predicted_box) and compute_iou_matrix([predicted_box], [box]).item() >= MIN_IOU
            )
    print(f"{room}: {matched_count} of {len(expected)} boxes matched, with {len(predicted)} objects", flush=True)


def print_reliability(name, pairs):
    """Print the mean probability and the fraction of true outcomes in each bin."""
    probabilities, is_true = np.transpose(pairs)
    bin_indices = np.digitize(probabilities, PROBABILITY_BIN_EDGES)
    for mask in (bin_indices == index for index in np.unique(bin_indices)):
        print(f"{name} {probabilities[mask].mean():.2f}: {is_true[mask].mean():.0%} of {mask.sum()} are right")


def main():
    outcomes, predictions, folds = defaultdict(list), defaultdict(list), fit_folds(load_recordings())
    with open_temporary_memory() as memory:
        for held_out in ROOM_RECORDINGS:
            for room in held_out:
                with use_weights(folds[held_out]):
                    memory.ingest(get_room_directory(room), scene=room)
                evaluate_room(memory, room, outcomes, predictions)
    for metric, values in outcomes.items():
        print(f"{metric}: {np.mean(values):.0%} ({sum(values)} of {len(values)})")
    for name, pairs in predictions.items():
        print_reliability(name, pairs)


if __name__ == "__main__":
    main()
