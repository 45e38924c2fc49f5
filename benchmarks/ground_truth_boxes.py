"""Real room recordings with public 3D bounding-box annotations, in $SCENEMEM_DATA/rooms.

A box is a mapping with `center`, `size` and `yaw_deg`, in metres in a z-up world.
"""

import json
import os
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from scenemem.memory.geometry.arrays import make_yaw_rotation
from scenemem.memory.geometry.box_array import compute_enclosing_sides

# The recordings of each room. Cross-validation leaves out all of a room's.
ROOM_RECORDINGS = (("classroom",), ("playroom",), ("den",), ("studio",), ("kitchen-1", "kitchen-2"))
RECORDINGS = tuple(recording for recordings in ROOM_RECORDINGS for recording in recordings)
# The labels of the large kinds, which the annotations omit least often.
KIND_LABELS = {
    "seat": ("chair", "armchair", "stool", "bench", "ottoman"),
    "table": ("table", "desk", "nightstand"),
    "sofa": ("sofa", "couch"),
    "bed": ("bed",),
    "screen": ("tv", "television", "monitor"),
    "toilet": ("toilet",),
    "sink": ("sink",),
    "refrigerator": ("refrigerator",),
    "trash can": ("trash can", "bin"),
    "shelf": ("shelf", "bookshelf", "bookcase"),
}
MIN_INSTANCE_IOU = 0.1  # for an object to be the one in a box, however well it fits
MIN_VIEWS = 3  # a box that is visible in fewer frames is not expected to be detected
MIN_SIDE_M = 0.1  # shorter sides are clamped to this for the IoU


def get_room_directory(room):
    return Path(os.environ["SCENEMEM_DATA"], "rooms", room)


def load_ground_truth(directory):
    return json.loads(directory.with_suffix(".json").read_text())


def get_annotated_kind(label, recording):
    """Return the key of KIND_LABELS for `label`, or None if it has none or `recording` has no boxes of that kind."""
    words = label.split()
    suffixes = {" ".join(words[start:]) for start in range(len(words))}
    kind = next((kind for kind, names in KIND_LABELS.items() if suffixes.intersection(names)), None)
    return None if kind == "trash can" and recording.startswith("kitchen") else kind  # ARKitScenes has no such class


def match_boxes(boxes, other_boxes, min_iou):
    """Return the index in `other_boxes` for each matched index in `boxes`: most pairs, and then highest total IoU."""
    ious = compute_iou_matrix(boxes, other_boxes)
    rows, columns = linear_sum_assignment((ious >= min_iou) * (len(boxes) + ious), maximize=True)
    return {row: column for row, column in zip(rows, columns, strict=True) if ious[row, column] >= min_iou}


def compute_iou_matrix(boxes, other_boxes):
    """Return the pairwise IoU of the enclosing axis-aligned boxes, as in ScanRefer's evaluation."""
    (low, high), (other_low, other_high) = _compute_bounds(boxes), _compute_bounds(other_boxes)
    intersection = (np.minimum(high[:, None], other_high) - np.maximum(low[:, None], other_low)).clip(0).prod(-1)
    return intersection / ((high - low).prod(-1)[:, None] + (other_high - other_low).prod(-1) - intersection)


def _compute_bounds(boxes):
    """Return the (N, 3) minimum and maximum corners of the enclosing axis-aligned boxes."""
    centres, sizes = (np.reshape([box[key] for box in boxes], (-1, 3)) for key in ("center", "size"))
    yaws = np.radians([box["yaw_deg"] for box in boxes])
    length, width, height = sizes.T
    sides = compute_enclosing_sides(length, width, np.cos(yaws), np.sin(yaws))
    half_extents = np.column_stack([*sides, height]).clip(MIN_SIDE_M) / 2
    return centres - half_extents, centres + half_extents


def is_inside_box(points, box, margin_m):
    """Return whether each of the (..., 3) `points` is inside `box`, enlarged by `margin_m` on every side."""
    box_frame_points = np.subtract(points, box["center"]) @ make_yaw_rotation(np.radians(box["yaw_deg"]))
    return (np.abs(box_frame_points) <= np.divide(box["size"], 2) + margin_m).all(-1)
