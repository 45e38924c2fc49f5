"""An object's `confidence` and `label_probability`."""

import pytest
from pytest import approx

from tests.support.events import make_detection, make_frames, make_session_events

BOX = {"position": (2, 0, 0.5), "size": [0.5, 0.5, 0.9]}


def make_instance_frames(label, names, score=0.8):
    return make_frames(12, make_detection(label, score=score, instance={"id": 0, "names": names}, **BOX))


@pytest.mark.parametrize(
    ("label", "names", "expected"),
    [
        ("tv", {"tv": 0.06, "picture": 0.05}, 0.06),
        ("stool", {"chair": 0.5, "stool": 0.3}, 0.3),
        ("sofa", {"sofa": 0.4, "couch": 0.3, "bed": 0.1}, 0.7),
        ("seat", {"chair": 0.4, "stool": 0.35}, 0.75),
        ("chair", None, 0.8),
    ],
    ids=["improbable", "not the top class", "synonyms", "broader term", "no names"],
)
def test_instance_keeps_its_label_and_score_over_frames_and_sessions(fold, label, names, expected):
    for day in range(2):
        [row] = fold.append_events(f"day{day}", make_instance_frames(label, names), day).objects
        assert (row.label, row.label_probability, row.confidence) == (label, expected, 0.8)


def test_broader_term_is_kept_although_its_classes_are_synonyms(fold):
    for day in range(2):
        fold.append_events(f"day{day}", make_instance_frames("seat", {"sofa": 0.2, "couch": 0.2, "bench": 0.3}), day)
    assert [row.label for row in fold.objects] == ["seat"]


def test_plain_detections_give_a_vote_share_and_a_growing_confidence(fold):
    chair = make_detection("chair", **BOX)
    first = fold.append_events("mon", make_frames(3, chair)).get_object("chair")
    later = fold.append_events("mon", make_frames(2, make_detection("stool", **BOX)) + make_frames(3, chair)).objects[0]
    assert (first.label_probability, later.label_probability) == (1, 0.75)
    assert (first.confidence, later.confidence) == approx((0.94, 0.996), abs=0.005)


def test_renamed_object_is_certain(fold):
    fold.append_events("mon", make_instance_frames("tv", {"tv": 0.06}))
    row = fold.append_correction("object_renamed", object="o-mon-0-0", label="panel").get_object("panel")
    assert (row.confidence, row.label_probability) == (1, 1)


def test_graph_and_match_follow_the_label_probability(memory, scene):
    events = make_frames(3, make_detection("chair", **BOX)) + make_frames(1, make_detection("stool", **BOX))
    for seq, expected in ((slice(3), 1), (slice(3, 4), 0.75)):
        memory.append(make_session_events(scene, "mon", events)[seq])
        [match] = memory.find("the chair", scene=scene)
        assert (match.label_probability, match.confidence) == (expected, approx(0.94, abs=0.005))
    assert memory.verify(scene) == []
