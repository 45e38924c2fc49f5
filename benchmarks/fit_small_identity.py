"""Fit SMALL_OBJECT_WEIGHTS, by which a moved small object keeps its id, and print them.

python -m benchmarks.fit_small_identity PLACEMENTS.json STORE ...

Each store has one scene, and is named after its scenario in PLACEMENTS.json (see `fit_small_objects`). Its sessions are
the scenario's visits. A pair is two sightings of items in one room, at different positions and in different visits.
"""

import json
import math
import sys
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.fit_rooms import fit_logistic_regression
from benchmarks.fit_small_objects import match_item
from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.fold.tracking.reidentification import SmallObjectFeatures
from scenemem.memory.fold.tracking.track_estimate import get_detection_box
from scenemem.memory.geometry.boxes import BoxExtent
from scenemem.memory.log import open_log

NEGATIVES_PER_POSITIVE = 2  # about the arrivals for each moved object that no other departure explains
MIN_SCORE = 0.55  # a less probable detection at an item's position is usually a fragment of its support
TOTAL_WEIGHT = 3e5  # so large that the prior hardly shrinks the weight of the cosine, whose range is narrow


class Sighting(NamedTuple):
    item: str
    visit: str
    position: tuple[float, ...]
    embedding: np.ndarray
    box: BoxExtent
    attributes: dict[str, float]
    classes: dict[str, float]


def read_sightings(path, items):
    log = open_log(path)
    [(scene, head)] = log.get_heads().items()
    (runner := FoldRunner(log, scene)).fold_to_offset(head.offset)
    for name, session in runner.scene.sessions.items():
        present = [item for item in items if item[name]]
        boxes = [
            (np.add(item[name][:3], (0, 0, item["size"][2] / 2)), np.linalg.norm(item["size"])) for item in present
        ]
        for detection in (d for event in log.read_events(scene, name) for d in getattr(event, "detections", ())):
            if detection.embedding and detection.instance.prior_presence is not None:
                index = match_item(
                    np.array(position := session.scene_from_session(detection.position)), detection.size, boxes
                )
                if index >= 0 and detection.score > MIN_SCORE:
                    embedding, box = np.array(detection.embedding), get_detection_box(detection)
                    attributes, classes = dict.fromkeys(detection.attributes or (), 1.0), detection.instance.names or {}
                    yield Sighting(present[index]["name"], name, position, embedding, box, attributes, classes)


def main():
    scenarios, paths = json.loads(Path(sys.argv[1]).read_text()), map(Path, sys.argv[2:])
    sightings_by_room = defaultdict(list)
    for path in paths:
        sightings_by_room[scenarios[path.name]["room"]] += read_sightings(path, scenarios[path.name]["items"])
    pairs = [
        (a, b)
        for sightings in sightings_by_room.values()
        for a, b in combinations(sightings, 2)
        if a.visit != b.visit and math.dist(a.position, b.position) > 0.3
    ]
    features = np.array(
        [
            SmallObjectFeatures.from_pair(
                a.embedding @ b.embedding, (a.box, b.box), (a.attributes, b.attributes), (a.classes, b.classes)
            )
            for a, b in pairs
        ]
    )
    is_same = np.array([a.item == b.item for a, b in pairs])
    sample_weights = TOTAL_WEIGHT * np.where(is_same, 1 / is_same.sum(), NEGATIVES_PER_POSITIVE / (~is_same).sum())
    weights = fit_logistic_regression(SmallObjectFeatures._fields, [(features, is_same, sample_weights)])
    is_accepted = features @ list(weights.values()) > 0
    print(SmallObjectFeatures(**weights))
    print(f"true pairs accepted: {is_accepted[is_same].mean():.0%} of {is_same.sum()}")
    print(f"other pairs accepted: {is_accepted[~is_same].mean():.1%}")


if __name__ == "__main__":
    main()
