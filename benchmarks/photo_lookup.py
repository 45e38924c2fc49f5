"""Lookup by image: instance retrieval of crops of real rooms, whole and tight.

python -m benchmarks.photo_lookup [STORE]

A STORE that already holds each room, as a scene of that name, skips perception.
"""

import functools
import itertools
import json
import sys
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from benchmarks.harness import open_temporary_memory
from benchmarks.lookup_quality import HIGH_CONFIDENCE, list_data_files
from scenemem import SceneMemory

# The recording that is cropped, the scene that is searched, and a scene that lacks the objects.
SPLITS = {
    "tuned on": [
        ("playroom", "playroom", "classroom"),
        ("classroom", "classroom", "playroom"),
        ("kitchen-1", "kitchen-2", "playroom"),
    ],
    "held out": [("den", "den", "kitchen-1"), ("studio", "studio", "den"), ("kitchen-2", "kitchen-1", "den")],
}
CROP_SCALES = {"whole": 1.0, "tight": 0.6}  # of the sides of the projected 3D box
MAX_CORRESPONDENCE_M = 0.4  # between the centres of one object's boxes in the two recordings
BOX_MARGIN_M = 0.2  # a match this far outside a box still counts as that object
MAX_SIZE_RATIO = 3.0  # between the diagonals of a match and a box: a book on a table is not the table
MIN_VISIBLE_FRACTION = 0.6  # of a box's projection that is inside the image
MIN_CROP_SIDE_PX = 24
UNIT_CUBE_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))


class Outcome(NamedTuple):
    """The best match of one crop."""

    is_same_instance: bool
    is_same_category: bool
    score: float
    absent_score: float  # in a scene that lacks the object


def get_room_path(room):
    return list_data_files("rooms")[0].with_name(room)


def load_boxes(room):
    return [box for box in json.loads(get_room_path(f"{room}.json").read_text())["objects"] if box["views"] >= 3]


def get_box_rotation(box):
    return Rotation.from_euler("z", box["yaw_deg"], degrees=True)


def is_inside_box(box, points, margin=0.0):
    local = get_box_rotation(box).inv().apply(np.subtract(points, box["center"]))
    return (np.abs(local) <= np.array(box["size"]) / 2 + margin).all(axis=-1)


def find_correspondences(boxes, others):
    """Pair the boxes of two recordings, by the rigid transform that best aligns boxes of the same label."""
    source_centres, target_centres = (np.array([box["center"] for box in box_list]) for box_list in (boxes, others))
    same_label = np.array([[box["label"] == other["label"] for other in others] for box in boxes])

    def compute_distances(source_index, target_index, quarter_turns):
        rotation = Rotation.from_euler(
            "z", others[target_index]["yaw_deg"] - boxes[source_index]["yaw_deg"] + 90 * quarter_turns, degrees=True
        )
        return np.where(
            same_label,
            cdist(
                rotation.apply(source_centres - source_centres[source_index]) + target_centres[target_index],
                target_centres,
            ),
            np.inf,
        )

    hypotheses = (
        compute_distances(source_index, target_index, quarter_turns)
        for source_index, target_index in np.argwhere(same_label)
        for quarter_turns in range(4)
    )
    best = min(hypotheses, key=lambda distances: distances.min(axis=1).clip(max=MAX_CORRESPONDENCE_M).sum())
    return [
        (box, others[row.argmin()]) for box, row in zip(boxes, best, strict=True) if row.min() < MAX_CORRESPONDENCE_M
    ]


@functools.lru_cache(400)
def load_depth(path, image_size):
    """Return the depth in metres, at the colour image's resolution."""
    return np.asarray(Image.open(path).resize(image_size, Image.Resampling.NEAREST), np.float32) / 1000


def generate_views(room, box):
    """Yield (quality, image path, 2D box, quarter turns to upright) for each frame that shows `box`."""
    directory = get_room_path(room)
    intrinsics, poses = np.loadtxt(directory / "K.txt"), np.loadtxt(directory / "poses.txt").reshape(-1, 4, 4)
    corners = get_box_rotation(box).apply(UNIT_CUBE_CORNERS * box["size"]) + box["center"]
    images, depths = (sorted((directory / part).iterdir()) for part in ("images", "depth"))
    image_size = Image.open(images[0]).size
    for pose, image, depth in list(zip(poses, images, depths, strict=True))[::3]:
        projected = (corners - pose[:3, 3]) @ pose[:3, :3] @ intrinsics.T
        if projected[:, 2].min() < 0.1:
            continue
        pixels, depth_m = projected[:, :2] / projected[:, 2:], load_depth(depth, image_size)
        low, high = np.clip([pixels.min(axis=0), pixels.max(axis=0)], 0, depth_m.shape[::-1]).astype(int)
        visible_fraction = (high - low).prod() / np.ptp(pixels, axis=0).prod()
        if visible_fraction >= MIN_VISIBLE_FRACTION and (high - low).min() >= MIN_CROP_SIDE_PX:
            v, u = np.mgrid[low[1] : high[1] : 4, low[0] : high[0] : 4].reshape(2, -1)
            points = np.c_[u, v, np.ones(len(u))] * depth_m[v, u, None] @ np.linalg.inv(intrinsics).T
            if (inlier_fraction := is_inside_box(box, points @ pose[:3, :3].T + pose[:3, 3], 0.05).mean()) > 0.4:
                yield (
                    visible_fraction * inlier_fraction,
                    image,
                    (*low, *high),
                    round(np.degrees(np.arctan2(pose[2, 0], -pose[2, 1])) / 90),
                )


def crop_best_view(room, box):
    """Return an upright crop of `box` for each of CROP_SCALES, or none if no frame shows it."""
    if not (views := list(generate_views(room, box))):
        return {}
    _, image_path, image_box, quarter_turns = max(views)
    low, high = np.reshape(image_box, (2, 2))
    return {
        name: Image.open(image_path)
        .crop(((low + high) / 2 + np.outer((-0.5, 0.5), (high - low) * scale)).round().ravel().tolist())
        .rotate(90 * quarter_turns, expand=True)
        for name, scale in CROP_SCALES.items()
    }


def is_same_object(box, position, size):
    size_ratio = np.linalg.norm(size) / np.linalg.norm(box["size"])
    return is_inside_box(box, position, BOX_MARGIN_M) and 1 / MAX_SIZE_RATIO < size_ratio < MAX_SIZE_RATIO


def generate_outcomes(memory, source, scene, other_scene):
    """Yield the crop's name and `Outcome`, for each box of `source` that perception has found in `scene`."""
    for name in {scene, other_scene}.difference(memory.scenes()):
        memory.ingest(get_room_path(name), scene=name)
    query = "MATCH (o:Object {scene: $scene}) RETURN o.id AS id, o.position AS position, o.size AS size"
    objects, boxes = memory.cypher(query, {"scene": scene}), load_boxes(scene)

    def find_object_ids(*boxes):
        return {row["id"] for row in objects for box in boxes if is_same_object(box, row["position"], row["size"])}

    pairs = zip(boxes, boxes, strict=True) if source == scene else find_correspondences(load_boxes(source), boxes)
    for box, target in pairs:
        if instance_ids := find_object_ids(target):
            category_ids = find_object_ids(*(other for other in boxes if other["label"] == target["label"]))
            for name, crop in crop_best_view(source, box).items():
                (best_id, score), (_, absent_score) = (
                    next(((match.id, match.score) for match in memory.find(image=crop, scene=searched, k=1)), (None, 0))
                    for searched in (scene, other_scene)
                )
                yield name, Outcome(best_id in instance_ids, best_id in category_ids, score, absent_score)


def print_outcomes(title, outcomes):
    is_instance, is_category, scores, absent_scores = np.array(outcomes).T
    is_confident = scores >= HIGH_CONFIDENCE
    print(
        f"{title}: {len(outcomes)} crops, {is_instance.mean():.0%} the same object, "
        f"{is_category.mean():.0%} one of its kind, {np.mean(scores == 0):.0%} no match; "
        f"{is_instance[is_confident].sum():.0f} right of {is_confident.sum()} at {HIGH_CONFIDENCE} or more. "
        f"In another room {np.mean(absent_scores > 0):.0%} match, {np.mean(absent_scores > 0.5):.0%} above 0.5"
    )


def evaluate_split(memory, split):
    outcomes = [outcome for rooms in SPLITS[split] for outcome in generate_outcomes(memory, *rooms)]
    for crop_name in CROP_SCALES:
        print_outcomes(f"{split}, {crop_name}", [outcome for name, outcome in outcomes if name == crop_name])


if __name__ == "__main__":
    with SceneMemory(sys.argv[1]) if sys.argv[1:] else open_temporary_memory() as memory:
        for split in SPLITS:
            evaluate_split(memory, split)
