"""The fold and the projector must process every event that the log accepts."""

import itertools
import random

import pytest

from scenemem.memory.fields import MAX_COORDINATE_M, MAX_TIMESTAMP_S
from tests.support.events import make_detection, make_view_frames
from tests.support.random_logs import generate_random_log

EXTREME_VALUES = {
    "position": [(MAX_COORDINATE_M, -MAX_COORDINATE_M, MAX_COORDINATE_M), (0, 0, 0), (5e-324, 0, -0.0)],
    "size": [(0, 0, 0), (1000, 1000, 1000), (1000, 0, 1e-300)],
    "score": [0, 1],
    "quality": [0],
    "yaw_deg": [720, -720],
    "embedding": [[], [0, 0], [1e6] * 3, [5e-324], [-1, 1]],
    "label": ["_", "'}) DETACH DELETE o //", "\N{PILE OF POO}\x00", "x" * 200],
    "attributes": [["red"], []],
}
EXTREME_VIEWS = [
    {"range": 1000},
    {"range": 1e-300, "hfov_deg": 360},
    {"range": 9, "vfov_deg": 1e-300},
    {"range": 1000, "hfov_deg": 179.999, "vfov_deg": 179.999, "depth": [[1000]]},
    {"range": 5, "hfov_deg": 1e-300, "vfov_deg": 1e-300, "depth": [[0]]},
]


def generate_extreme_events(seed, scene):
    rng = random.Random(seed)

    def mutate_fields(fields, names):
        return {**fields, **{name: rng.choice(EXTREME_VALUES[name]) for name in names if rng.random() < 0.1}}

    for event in generate_random_log(seed, scene):
        event = {**event, "time": rng.choice([event["time"]] * 8 + [0, MAX_TIMESTAMP_S])}
        if event["type"] == "frame":
            event["view"] = rng.choice([event["view"], *EXTREME_VIEWS])
            event["detections"] = [mutate_fields(detection, EXTREME_VALUES) for detection in event["detections"]]
        yield mutate_fields(event, ["position"]) if "position" in event else event


@pytest.mark.parametrize("seed", [2, 3, 4, 6])
def test_extreme_values_fold_and_project(memory, scene, seed):
    events = generate_extreme_events(seed, scene)
    while batch := list(itertools.islice(events, 30)):
        memory.append(batch)
        memory.store.read("query/counts", scene=scene)
    assert memory.verify(scene) == []


def test_coincident_detections_become_separate_objects(fold):
    detections = [make_detection("marble", (1, 0, 1))] * 200
    assert (
        len(
            fold.append_events("mon", make_view_frames(*detections, count=3))
            .append_events("tue", make_view_frames(*detections, count=3), day=1)
            .objects
        )
        == 200
    )
