"""Small objects in a ray-cast room: segmentation, registration between sessions, and the presence test."""

from functools import cache

import numpy as np
import pytest

from scenemem.ingest.perception.change_detection.map_registration import CloudRegistration, OrientedCloud
from scenemem.ingest.perception.change_detection.presence_evidence import (
    ObjectPatch,
    ShadedView,
    collect_presence_evidence,
)
from scenemem.ingest.perception.segments.frame_segmentation import segment_frame
from scenemem.memory.geometry.arrays import transform_points
from scenemem.memory.geometry.posed_depth import PosedDepth
from tests.support.synthetic_room import compute_orbit_pose
from tests.support.tabletop_room import (
    ENVELOPE,
    FRONT_POSE,
    INTRINSICS,
    MUG,
    ORBIT_STEPS,
    SHOE,
    make_transform,
    render_frame,
)

OBJECTS = {"mug": MUG, "envelope": ENVELOPE, "nothing": {}}


def build_view(frame):
    return ShadedView.from_colour(
        PosedDepth.from_pose(frame.depth, INTRINSICS, frame.world_from_camera).subsample(2), frame.colour
    )


@cache
def render_orbit(name):
    return [build_view(render_frame(compute_orbit_pose(step), OBJECTS[name], step)) for step in ORBIT_STEPS]


def compute_log_odds(name, views):
    [(segment, _)] = segment_frame(frame := render_frame(FRONT_POSE, OBJECTS[name]))
    patch = ObjectPatch.from_view(build_view(frame), segment.points + FRONT_POSE[:3, 3])
    return collect_presence_evidence(
        patch, np.array([view.depth.position for view in views]), views.__getitem__
    ).log_odds


def assert_segment_in_box(segment, centre, size, _colour):
    assert (np.abs(segment.points + FRONT_POSE[:3, 3] - centre) < np.divide(size, 2) + 0.025).all()
    assert segment.bottom_z + FRONT_POSE[2, 3] == pytest.approx(centre[2] - size[2] / 2, abs=0.02)


def test_objects_on_a_table_and_on_the_floor_are_segmented():
    (shoe, _), (mug, _) = sorted(segment_frame(render_frame(FRONT_POSE, MUG | SHOE)), key=lambda pair: pair[0].bottom_z)
    assert_segment_in_box(mug, *MUG["mug"])
    assert_segment_in_box(shoe, *SHOE["shoe"])


def test_an_object_on_a_surface_that_returns_no_depth_is_segmented():
    frame = render_frame(FRONT_POSE, MUG)
    frame.depth[(frame.colour == render_frame(FRONT_POSE, {}).colour).all(axis=-1)] = 0
    [(segment, _)] = segment_frame(frame)
    assert_segment_in_box(segment, *MUG["mug"])


def test_a_flat_object_is_segmented_by_its_colour():
    [(segment, _)] = segment_frame(render_frame(FRONT_POSE, ENVELOPE))
    assert_segment_in_box(segment, *ENVELOPE["envelope"])


def test_bare_furniture_yields_no_segment():
    assert segment_frame(render_frame(FRONT_POSE, {})) == []


@pytest.mark.parametrize("seed", range(3))
def test_registration_recovers_any_yaw_and_translation(seed):
    rng = np.random.default_rng(seed)
    source_from_target = make_transform(rng.uniform(-np.pi, np.pi), rng.uniform(-20, 20, 3))
    target = OrientedCloud.from_views([view.depth.subsample(4) for view in render_orbit("mug")], 0.08)
    views = [view.depth.subsample(4).transform(source_from_target) for view in render_orbit("nothing")]
    estimate = CloudRegistration(target).search(OrientedCloud.from_views(views, 0.08)).target_from_source
    assert np.abs(transform_points(estimate @ source_from_target, target.points) - target.points).max() < 0.05


def test_registration_refuses_a_cloud_with_no_vertical_surface():
    floor = OrientedCloud(np.mgrid[:20, :20, :1].reshape(3, -1).T / 10, np.tile([0.0, 0.0, 1.0], (400, 1)))
    target = OrientedCloud.from_views([view.depth for view in render_orbit("mug")], 0.08)
    assert CloudRegistration(target).search(floor) is None


@pytest.mark.parametrize("name", ["mug", "envelope"])
@pytest.mark.parametrize("pose_error_m", [(0, 0, 0), (0.04, -0.03, 0.03), (-0.03, 0.04, -0.03)])
def test_presence_evidence_tolerates_pose_errors_of_several_centimetres(name, pose_error_m):
    error = make_transform(0.0, pose_error_m)
    present, absent = (
        [view._replace(depth=view.depth.transform(error)) for view in render_orbit(shown)]
        for shown in (name, "nothing")
    )
    assert compute_log_odds(name, present) > 3
    assert compute_log_odds(name, absent) < -3


def test_an_occluded_position_gives_no_evidence():
    screen = {"screen": ((1.2, 0.0, 1.0), (0.05, 2.0, 2.0), (0, 0, 0))}
    assert compute_log_odds("mug", [build_view(render_frame(FRONT_POSE, screen))] * 5) == 0
