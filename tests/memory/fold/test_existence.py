"""Track confirmation: SR-Nav's equations 1 to 4, with alpha = 0.5 and gamma = 1."""

from pytest import approx

from scenemem.memory.fold.tracking.existence import ExistenceBelief
from tests.support.events import FACING_X_QUATERNION, make_detection, make_frames, make_view_frames


def test_hits_and_misses_match_equations():
    existence = ExistenceBelief()
    existence.add_hit(0.9)  # s = 0.9, r = 0
    assert (existence.evidence, existence.confidence) == approx((0.9, 0.6106), abs=1e-4)
    existence.add_hit(0.9)  # s = 0.8 * 0.9 + 0.9, r = 1 / 2.952
    assert (existence.evidence, existence.confidence) == approx((1.62, 0.7593), abs=1e-4)
    existence.add_hit(0.9)  # r = 1.8 / 2.952
    assert (existence.evidence, existence.confidence) == approx((2.196, 0.8465), abs=1e-4)
    existence.add_miss()  # s = 0.8 * 2.196 - 0.6, r = (0.8 + 0.64) / 2.952
    assert (existence.evidence, existence.confidence) == approx((1.1568, 0.7439), abs=1e-4)


def test_confirmation_requires_three_detections(fold):
    assert fold.append_events("mon", make_frames(2, make_detection("mug", (1, 0, 1), score=1.0))).objects == []
    assert len(fold.append_events("tue", make_frames(3, make_detection("cup", (3, 0, 1)))).objects) == 1


def test_detections_from_separate_sessions_do_not_confirm(fold):
    for day in range(5):
        fold.append_events(f"day{day}", make_frames(1, make_detection("mug", (1, 0, 1))), day)
    assert fold.objects == []


def test_detection_quality_scales_evidence(fold):
    assert fold.append_events("mon", make_frames(3, make_detection("mug", (1, 0, 1), quality=0.3))).objects == []


def test_confidence_does_not_decay_out_of_view(fold):
    original_row = fold.append_events("mon", make_frames(3, make_detection("mug", (-2, 0, 1)))).get_object("mug")
    facing_away = {"orientation": FACING_X_QUATERNION, "view": {"range": 5, "hfov_deg": 79, "vfov_deg": 63}}
    fold.append_events(
        "mon",
        make_frames(200) + make_frames(200, **facing_away) + make_view_frames(camera_position=(20, 0, 1), count=200),
    )
    assert fold.get_object("mug") == original_row
