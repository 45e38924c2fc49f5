"""Session alignment and drift correction from `Frame.registration`."""

import pytest

from tests.support.events import DAY_S, FoldHarness


def append_sighting(harness, session, seq, x, **fields):
    """Append a frame from 1 m in front of the instance `seq`, which is at `x` in the session's frame."""
    detection = {"label": "mug", "score": 0.95, "position": (x, 0, 1), "size": (0.1, 0.1, 0.1), "instance": {"id": seq}}
    header = {"scene": "scene", "session": session, "seq": seq, "time": 1e9 + DAY_S * (session == "b") + seq}
    harness.log.append([{"type": "frame", **header, "position": (x, -1, 1), "detections": [detection], **fields}])
    harness.runner.fold_to_offset(harness.log.get_head("scene").offset)


def get_positions(harness):
    return sorted(round(row.position[0], 2) for row in harness.runner.tables.objects.values())


def make_registration(x, session="a"):
    return {"session": session, "yaw_deg": 0, "translation": (x, 0, 0)}


@pytest.fixture
def harness(tmp_path):
    harness = FoldHarness(tmp_path)
    append_sighting(harness, "a", 0, 0.0)
    append_sighting(harness, "a", 1, 10.0)
    return harness


def test_two_objects_suffice_to_align_a_session_and_remove_its_drift(harness):
    append_sighting(harness, "b", 0, 5.0, registration=make_registration(-5.0))
    append_sighting(harness, "b", 1, 15.7, registration=make_registration(-5.7))
    assert get_positions(harness) == [0.0, 10.0]
    assert harness.runner.scene.sessions["b"].alignment_source == "estimated"


def test_registration_noise_leaves_correct_poses_alone(harness):
    append_sighting(harness, "b", 0, 0.0, registration=make_registration(0.02))
    session = harness.runner.scene.sessions["b"]
    assert (session.alignment_source, session.corrections) == ("confirmed", [])


def test_a_registration_to_an_unknown_session_is_ignored(harness):
    append_sighting(harness, "b", 0, 5.0, registration=make_registration(-5.0, "purged"))
    assert get_positions(harness) == [0.0, 5.0, 10.0]


def test_a_given_alignment_outranks_a_registration(harness):
    append_sighting(harness, "b", 0, 5.0, registration=make_registration(-5.0))
    harness.append_correction("session_aligned", target="b")
    harness.runner.fold_to_offset(harness.log.get_head("scene").offset)
    assert get_positions(harness) == [0.0, 5.0, 10.0]
