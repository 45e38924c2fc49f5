"""Small objects, whose source compares depth between sessions: disappearance, appearance and moves."""

import pytest

from tests.support.events import FoldHarness, make_detection, make_frames

LANDMARKS = [
    make_detection(label, position, size=[0.8, 0.6, 0.8], instance={"id": index})
    for index, (label, position) in enumerate(
        [("table", (2, 0, 0.4)), ("sofa", (-2, 1, 0.4)), ("desk", (0, 3, 0.4)), ("bed", (1, -3, 0.4))]
    )
]
OLD_POSITION, NEW_POSITION = (2, 0, 0.85), (0, 3, 0.85)
MUG_ID = "o-mon-0-4"
MUG_EMBEDDING, SIMILAR_EMBEDDING, OTHER_EMBEDDING = [1.0, 0.0], [0.95, 0.31], [0.6, 0.8]


def make_small_object(label, position, embedding, prior_presence=0.0, instance_id=9):
    instance = {"id": instance_id, "prior_presence": prior_presence}
    return make_detection(label, position, size=[0.1, 0.1, 0.1], embedding=embedding, instance=instance)


def make_evidence_frame(log_odds, position=OLD_POSITION):
    presence = [{"detection": MUG_ID, "position": list(position), "log_odds": log_odds}]
    return make_frames(1, camera_position=(0, 0, 0), orientation=(0, 0, 0, 1), presence=presence)


@pytest.fixture
def harness(tmp_path):
    mug = make_small_object("mug", OLD_POSITION, MUG_EMBEDDING)
    return FoldHarness(tmp_path).append_events("mon", make_frames(3, *LANDMARKS, mug))


def revisit(harness, *small_objects, evidence=()):
    harness.append_events("tue", make_frames(3, *LANDMARKS, *small_objects) + list(evidence), day=1)
    return {row.id: row for row in harness.objects if max(row.size) < 0.2}


@pytest.mark.parametrize(("log_odds", "status"), [(-3.5, "missing"), (-1.7, "present"), (7, "present")])
def test_an_object_is_missing_after_two_views_of_free_space(harness, log_odds, status):
    assert revisit(harness, evidence=make_evidence_frame(log_odds))[MUG_ID].status == status


def test_evidence_from_another_position_is_ignored(harness):
    assert revisit(harness, evidence=make_evidence_frame(-10, NEW_POSITION))[MUG_ID].status == "present"


def test_an_unmoved_object_keeps_its_id_despite_another_label_and_an_offset(harness):
    assert list(revisit(harness, make_small_object("jar", (2.12, 0, 0.85), SIMILAR_EMBEDDING, 7))) == [MUG_ID]


def test_a_moved_object_keeps_its_id_by_its_embedding_and_is_never_missing(harness):
    arrivals = [
        make_small_object("mug", (-2, 1, 0.85), OTHER_EMBEDDING, -10, instance_id=8),
        make_small_object("jar", NEW_POSITION, SIMILAR_EMBEDDING, -10),
    ]
    rows = revisit(harness, *arrivals, evidence=make_evidence_frame(-10))
    mug = rows.pop(MUG_ID)
    assert mug.position == pytest.approx(NEW_POSITION, abs=0.01)
    assert {state.status for state in mug.states} == {"present"}
    assert [row.appeared for row in rows.values()] == [True]


def test_a_new_object_at_a_position_never_seen_has_not_appeared(harness):
    rows = revisit(harness, make_small_object("shoe", NEW_POSITION, OTHER_EMBEDDING))
    assert [bool(row.appeared) for row in rows.values()] == [False, False]


def test_retracting_a_session_takes_back_its_evidence(harness):
    revisit(harness, evidence=make_evidence_frame(-10))
    assert harness.append_correction("session_retracted", target="tue").get_object("mug").status == "present"


@pytest.mark.parametrize("prior_presence", [10, None])
def test_an_object_beside_a_removed_one_does_not_take_its_id(harness, prior_presence):
    neighbour = make_small_object("mug", (2.06, 0, 0.85), OTHER_EMBEDDING, prior_presence)
    rows = revisit(harness, neighbour, evidence=make_evidence_frame(-10))
    assert rows.pop(MUG_ID).status == "missing"
    assert [(row.status, bool(row.appeared)) for row in rows.values()] == [("present", False)]


def test_a_move_prefers_the_arrival_whose_position_was_seen_empty(harness):
    arrivals = [
        make_small_object("mug", (-2, 1, 0.85), MUG_EMBEDDING, instance_id=8),
        make_small_object("mug", NEW_POSITION, SIMILAR_EMBEDDING, -10),
    ]
    rows = revisit(harness, *arrivals, evidence=make_evidence_frame(-10))
    assert rows[MUG_ID].position == pytest.approx(NEW_POSITION, abs=0.01)
