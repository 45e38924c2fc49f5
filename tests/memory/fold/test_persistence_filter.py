"""The number of views that the persistence filter needs, and the states that result."""

import pytest

from tests.support.events import FACING_X_QUATERNION, FoldHarness, make_detection, make_frames, make_view_frames

MUG = make_detection("mug", (2, 0, 1))
MOVED_MUG_FRAMES = make_view_frames(make_detection("mug", (21, 0, 1)), camera_position=(20, 0, 1))
CABINET = make_detection("cabinet", (2.2, 0, 1), size=[0.5, 1, 1], instance={"id": 0, "names": {"cabinet": 0.8}})


def make_depth_frames(count, depth_m, *detections):
    view = {"range": 5, "hfov_deg": 79, "vfov_deg": 63, "depth": [[depth_m] * 16] * 12}
    return make_frames(count, *detections, orientation=FACING_X_QUATERNION, view=view)


def count_views_until_missing(fold, frames, day=1):
    return next(
        count for count in range(1, 50) if fold.append_events("last", frames, day).objects[0].status == "missing"
    )


def test_lower_recall_needs_more_views(tmp_path_factory):
    view_counts = []
    for miss_count in (0, 1):
        fold = FoldHarness(tmp_path_factory.mktemp("log"))
        fold.append_events("mon", (make_view_frames(MUG, count=2) + make_view_frames(count=miss_count)) * 40)
        fold.append_events("mon", make_view_frames(MUG, count=1))
        view_counts.append(count_views_until_missing(fold, make_view_frames(count=1)))
    assert view_counts == [5, 8]


def test_long_established_object_needs_more_views(fold):
    for day in range(20):
        fold.append_events(f"day{day}", make_view_frames(MUG, count=3), day)
    assert count_views_until_missing(fold, make_view_frames(count=1), day=20) == 7


def test_view_of_the_surface_cancels_views_of_free_space(fold):
    fold.append_events("mon", make_depth_frames(8, 2.0, CABINET))
    fold.append_events("tue", (make_depth_frames(1, 4.0) + make_depth_frames(1, 2.0)) * 10, day=1)
    assert count_views_until_missing(fold, make_depth_frames(1, 4.0), day=2) == 3


def test_instance_confirmed_without_depth_can_still_go_missing(fold):
    fold.append_events("mon", make_depth_frames(8, 2.0, CABINET))
    for day in range(1, 7):
        fold.append_events(f"day{day}", make_frames(1, CABINET), day)
    assert count_views_until_missing(fold, make_depth_frames(1, 4.0), day=7) == 4


@pytest.mark.parametrize(
    ("session", "day", "frames", "statuses"),
    [
        ("tue", 1, MOVED_MUG_FRAMES, ["present", "present"]),
        ("tue", 1.1, MOVED_MUG_FRAMES, ["present", "missing", "present"]),
        ("wed", 1.01, MOVED_MUG_FRAMES, ["present", "missing", "present"]),
        ("tue", 1, make_view_frames(MUG), ["present", "missing", "present"]),
    ],
    ids=["same patrol", "hours later", "another session", "same location"],
)
def test_object_found_elsewhere_in_the_same_patrol_was_never_missing(fold, session, day, frames, statuses):
    fold.append_events("mon", make_view_frames(MUG)).append_events("tue", make_view_frames(), day=1)
    states = fold.append_events(session, frames, day).get_object("mug").states
    assert [state.status for state in states] == statuses
    assert [state.until for state in states[:-1]] == [state.since for state in states[1:]]
