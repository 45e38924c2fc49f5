"""Instances across sessions: assignment to objects, fragments, provisional objects, and confirmations."""

import math
import random

import pytest

from tests.support.events import FoldHarness, make_detection, make_frames, make_view_frames

SOFA = ("sofa", (2, 0, 0.4), (0.9, 2.0, 0.8))
CUSHION = ("cushion", (2, 0.5, 0.6), (0.3, 0.3, 0.3))


@pytest.fixture
def fold(tmp_path):
    return FoldHarness(tmp_path).append_correction("settings", align=False)


def make_instance(instance_id, label, position, size, score=0.9, **fields):
    return make_detection(label, position, score, size=list(size), instance={"id": instance_id, **fields})


def append_session(fold, day, *boxes, score=0.9):
    detections = [make_instance(index, *box, score) for index, box in enumerate(boxes)]
    return fold.append_events(f"day{day}", make_view_frames(*detections, count=1), day)


def get_labels(fold):
    return sorted(row.label for row in fold.objects)


def test_jittering_boxes_and_labels_keep_their_ids_and_notes(fold):
    rng = random.Random(0)
    for day in range(60):
        detections = []
        for index in range(6):
            probability = 0.75 if rng.random() > 0.15 else 0.3
            names = {"bin": probability, "basket": 1 - probability}
            position = [rng.gauss(value, 0.06) for value in (index - 3, 2, 0.2)]
            size = [side * math.exp(rng.gauss(0, 0.15)) for side in (0.3, 0.3, 0.45)]
            detections.append(make_instance(index, max(names, key=names.get), position, size, names=names))
        fold.append_events(f"day{day}", make_frames(1, *detections), day)
        if day == 0:
            fold.append_correction("note_added", object="o-day0-0-0", text="glass only")
    assert [(row.id, row.last_session) for row in fold.objects] == [(f"o-day0-0-{i}", "day59") for i in range(6)]
    assert fold.objects[0].notes == ("glass only",)


def test_better_instance_in_a_later_frame_takes_the_object(fold):
    size = (0.2, 0.2, 0.3)
    fold.append_events("mon", make_frames(1, make_instance(0, "vase", (2, 0, 1), size)))
    neighbour, vase = make_instance(0, "vase", (2.27, 0, 1), size), make_instance(1, "vase", (2, 0, 1), size)
    fold.append_events("tue", make_frames(1, neighbour) + make_frames(1, vase), day=1)
    assert [(row.id, row.position[0]) for row in fold.objects] == [("o-mon-0-0", 2), ("o-tue-0-0", 2.27)]


def test_stray_fragments_do_not_accumulate(fold):
    rng = random.Random(0)
    append_session(fold, 0, SOFA)
    for day in range(1, 40):
        position = [value + side * rng.uniform(-0.5, 0.5) for value, side in zip(*SOFA[1:], strict=True)]
        fragment = (f"kind {day}", position, [rng.uniform(0.12, 0.35) for _ in range(3)])
        append_session(fold, day, SOFA, fragment, score=rng.uniform(0.5, 0.99))
    assert len(fold.objects) <= 4
    assert len(fold.runner.scene.objects.by_id) <= 10
    assert {state.status for row in fold.objects for state in row.states} == {"present"}


def test_instance_in_occupied_space_becomes_an_object_when_reported_again(fold):
    append_session(fold, 0, SOFA)
    assert get_labels(append_session(fold, 1, SOFA, CUSHION)) == ["sofa"]
    cushion = append_session(fold, 2, SOFA, CUSHION).get_object("cushion")
    assert (cushion.id, cushion.appeared) == ("o-day1-0-1", None)


@pytest.mark.parametrize(("has_note", "labels"), [(False, ["sofa"]), (True, ["cushion", "sofa"])])
def test_unreported_provisional_object_is_deleted_unless_annotated(fold, has_note, labels):
    append_session(fold, 0, SOFA)
    assert get_labels(append_session(fold, 1, SOFA, CUSHION, score=0.99)) == ["cushion", "sofa"]
    if has_note:
        fold.append_correction("note_added", object="o-day1-0-1", text="mine")
    for day in range(2, 6):
        append_session(fold, day, SOFA)
    assert get_labels(fold) == labels


def test_whole_instance_merges_fragments_of_separate_sessions_and_keeps_their_note(fold):
    for day, y in enumerate((-0.6, 0.6)):
        append_session(fold, day, ("sofa", (2, y, 0.4), (0.9, 0.8, 0.8)))
    fold.append_correction("note_added", object="o-day1-0-0", text="torn")
    sofa = append_session(fold, 2, SOFA).get_object("sofa")
    assert (sofa.id, sofa.notes) == ("o-day0-0-0", ("torn",))


def test_instance_over_two_objects_of_one_session_does_not_merge_them(fold):
    append_session(fold, 0, *(("sofa", (2, y, 0.4), (0.9, 0.8, 0.8)) for y in (-0.6, 0.6)))
    assert get_labels(append_session(fold, 1, SOFA)) == ["sofa", "sofa"]


def test_absorbed_ids_refer_to_the_surviving_track(fold):
    parts = [make_instance(index, "sofa", (2, index - 1, 0.4), (0.9, 0.8, 0.8)) for index in range(3)]
    merges = [make_frames(1, make_instance(index, *SOFA, absorbs=[index - 1])) for index in (1, 2)]
    fold.append_events("mon", make_frames(1, *parts) + merges[0] + merges[1] + make_frames(1, make_instance(0, *SOFA)))
    assert [(row.id, row.detections, row.size) for row in fold.objects] == [("o-mon-0-2", 6, SOFA[2])]


def test_declared_part_is_no_fragment_of_its_whole(fold):
    fold.append_events("mon", make_frames(1, make_instance(0, *SOFA)))
    part = make_instance(1, *CUSHION, names={"cushion": 0.6, "sofa": 0.4}, part_of=0)
    assert get_labels(fold.append_events("tue", make_frames(1, make_instance(0, *SOFA), part), 1)) == [
        "cushion",
        "sofa",
    ]


def test_confirmations_of_overlapping_instances_change_no_id(fold):
    rng = random.Random(0)
    boxes = [
        (rng.choice(["book", "box"]), [rng.uniform(0, 1) for _ in "xyz"], [rng.uniform(0.1, 0.6) for _ in "xyz"])
        for _ in range(20)
    ]
    expected = [(row.id, row.position) for row in append_session(fold, 0, *boxes).objects]
    for day in (1, 2, 3):
        confirmed_boxes = enumerate(rng.sample(boxes, 15))
        frames = [frame for index, box in confirmed_boxes for frame in make_frames(1, make_instance(index, *box))]
        assert [(row.id, row.position) for row in fold.append_events(f"day{day}", frames, day).objects] == expected
