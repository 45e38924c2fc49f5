"""Poses from the tf trees of real robots: frame selection, corrections, resets and clock steps."""

import numpy as np
import pytest
from numpy.linalg import inv

from scenemem.errors import SceneMemError
from tests.support.bag_writer import open_bag_writer
from tests.support.detection_bags import (
    assert_object_positions,
    assert_single_correct_session,
    generate_drive,
    make_planar_pose,
    read_frames_by_session,
    write_object_detections,
)

IDENTITY = np.eye(4)
OTHER_MAP_FROM_WORLD = make_planar_pose(20, 5, 1.0)


@pytest.fixture
def bag_path(tmp_path):
    return tmp_path / "bag"


@pytest.mark.parametrize("odom_frame", ["spot1/odom", "odom_lidar", "vision"])
@pytest.mark.parametrize("has_arm", [True, False])
def test_tree_rooted_at_the_robot_uses_its_odometry_child(odom_frame, has_arm, bag_path):
    odom_from_world = make_planar_pose(80, 40)  # far enough for the inverse translation to swing at over 15 m/s
    with open_bag_writer(bag_path) as bag:
        for step, time, pose in generate_drive():
            body_from_camera = make_planar_pose(0.4 + 0.01 * step, 0, 0.02 * step) if has_arm else IDENTITY
            bag.write_transform("body", odom_frame, time, inv(odom_from_world @ pose))
            bag.write_transform("body", "wheel", time, make_planar_pose(0.2, 0.2, step))
            bag.write_transform("body", "camera", time, body_from_camera, "/tf" if has_arm else "/tf_static")
            write_object_detections(bag, time, "camera", pose @ body_from_camera)
    assert_single_correct_session(bag_path, odom_from_world)


@pytest.mark.parametrize(("root", "robot"), [("map", "chassis"), ("camera_init", "body")])
def test_moving_target_is_not_the_world_of_a_stationary_robot(root, robot, bag_path):
    robot_pose = make_planar_pose(2, 1, 0.3)
    with open_bag_writer(bag_path) as bag:
        for _, time, target_pose in generate_drive():
            bag.write_transform(root, robot, time, robot_pose)
            bag.write_transform(root, "person", time, target_pose)
            write_object_detections(bag, time, robot, robot_pose)
    assert_single_correct_session(bag_path)


@pytest.mark.parametrize(("root", "robot"), [("odom", "base_link"), ("origin", "chassis"), ("map", "chassis")])
def test_odometry_above_a_joint_is_not_a_slam_correction(root, robot, bag_path):
    with open_bag_writer(bag_path) as bag:
        for step, time, pose in generate_drive():
            joint = make_planar_pose(0.01 * step, 0, 0.05 * step)
            bag.write_transform(root, robot, time, pose)
            bag.write_transform(robot, "camera", time, joint)
            write_object_detections(bag, time, "camera", pose @ joint)
    assert_single_correct_session(bag_path)


@pytest.mark.parametrize(("world", "odom"), [("map", "camera_init"), ("site", "odom"), ("site", "origin")])
@pytest.mark.parametrize("step_m", [0, 0.2])
@pytest.mark.parametrize("error", [make_planar_pose(0.7), make_planar_pose(0.05, 0, 0.15)], ids=["shift", "turn"])
def test_slam_correction_is_propagated_whatever_the_frames_are_called(world, odom, step_m, error, bag_path):
    with open_bag_writer(bag_path) as bag:
        for step, time, pose in generate_drive(step_m):
            bag.write_transform(world, odom, time, error if step < 10 else IDENTITY)
            bag.write_transform(odom, "body", time, pose)
            write_object_detections(bag, time, "body", pose)
    assert_single_correct_session(bag_path)


@pytest.mark.parametrize("world", ["map", "site"])
@pytest.mark.parametrize("step_m", [0, 0.05])
def test_jump_of_a_pose_published_without_odometry_is_a_correction(world, step_m, bag_path):
    error = make_planar_pose(0, 0.7, 0.05)
    with open_bag_writer(bag_path) as bag:
        for step, time, pose in generate_drive(step_m):
            pose = make_planar_pose(1, 0) @ pose
            bag.write_transform(world, "base_link", time, error @ pose if step < 10 else pose)
            write_object_detections(bag, time, "base_link", pose)
    assert_single_correct_session(bag_path)


def test_abrupt_start_is_not_a_correction(bag_path):
    with open_bag_writer(bag_path) as bag:
        for step, time, _ in generate_drive():
            pose = make_planar_pose(0.8 * max(step - 10, 0))
            bag.write_transform("map", "base_link", time, pose)
            write_object_detections(bag, time, "base_link", pose)
    assert_single_correct_session(bag_path)


def test_relocalisation_after_a_frozen_pose_moves_no_earlier_frame(bag_path):
    with open_bag_writer(bag_path) as bag:
        for step, time, pose in generate_drive(0.1):
            if not 10 < step < 20:  # otherwise SLAM has lost tracking, and repeats its last pose
                published_pose = pose
                write_object_detections(bag, time, "base_link", pose)
            bag.write_transform("map", "base_link", time, published_pose)
    (frames,) = read_frames_by_session(bag_path).values()
    assert_object_positions(frames)


@pytest.mark.parametrize("slam_delay_steps", [0, 3])
def test_odometry_reset_that_slam_absorbs_moves_no_frame(slam_delay_steps, bag_path):
    world_from_new_odom = make_planar_pose(5.95, 0, 0.2)
    with open_bag_writer(bag_path) as bag:
        for step, time, pose in generate_drive():
            bag.write_transform("map", "odom", time, world_from_new_odom if step >= 30 + slam_delay_steps else IDENTITY)
            bag.write_transform("odom", "base_link", time, inv(world_from_new_odom) @ pose if step >= 30 else pose)
            write_object_detections(bag, time, "base_link", pose)
    assert_single_correct_session(bag_path)


def test_odometry_reset_without_slam_starts_a_session(bag_path, caplog):
    new_odom_from_world = inv(make_planar_pose(5.95, 0, 0.2))
    with open_bag_writer(bag_path) as bag:
        for step, time, pose in generate_drive():
            bag.write_transform("odom", "base_link", time, new_odom_from_world @ pose if step >= 30 else pose)
            write_object_detections(bag, time, "base_link", pose)
    sessions = read_frames_by_session(bag_path)
    assert {name: len(frames) for name, frames in sessions.items()} == {"run": 30, "run-2": 30}
    assert_object_positions(sessions["run"])
    assert_object_positions(sessions["run-2"], new_odom_from_world)
    assert "odometry was reset" in caplog.text


@pytest.mark.parametrize("second_map", ["map", "floor2/map"])
def test_map_switch_starts_a_session_and_moves_no_earlier_frame(second_map, bag_path):
    with open_bag_writer(bag_path) as bag:
        for step, time, pose in generate_drive():
            map_frame, map_from_odom = (second_map, OTHER_MAP_FROM_WORLD) if step >= 30 else ("map", IDENTITY)
            bag.write_transform(map_frame, "odom", time, map_from_odom)
            bag.write_transform("odom", "base_link", time, pose)
            write_object_detections(bag, time, "base_link", pose)
    sessions = read_frames_by_session(bag_path)
    assert {name: len(frames) for name, frames in sessions.items()} == {"run": 30, "run-2": 30}
    assert_object_positions(sessions["run"])
    assert_object_positions(sessions["run-2"], OTHER_MAP_FROM_WORLD)


def test_initial_localisation_moves_the_first_frames(bag_path):
    with open_bag_writer(bag_path) as bag:
        for step, time, pose in generate_drive():
            bag.write_transform("map", "odom", time, OTHER_MAP_FROM_WORLD if step >= 5 else IDENTITY)
            bag.write_transform("odom", "base_link", time, pose)
            write_object_detections(bag, time, "base_link", pose)
    assert_single_correct_session(bag_path, OTHER_MAP_FROM_WORLD)


@pytest.mark.parametrize("parents", [("odom", "map"), ("map", "odom"), ("odom", "slam_origin")])
def test_frame_with_two_parents_is_posed_in_the_slam_frame(parents, bag_path):
    with open_bag_writer(bag_path) as bag:
        for _, time, pose in generate_drive():
            for parent in parents:
                bag.write_transform(
                    parent, "base_link", time, OTHER_MAP_FROM_WORLD @ pose if parent == "odom" else pose
                )
            write_object_detections(bag, time, "base_link", pose)
    assert_single_correct_session(bag_path)
    assert_single_correct_session(bag_path, OTHER_MAP_FROM_WORLD, world_frame="odom")


def test_static_parent_does_not_hide_odometry(bag_path):
    with open_bag_writer(bag_path) as bag:
        for _, time, pose in generate_drive():
            bag.write_transform("base_footprint", "base_link", time, IDENTITY, "/tf_static")
            bag.write_transform("odom", "base_link", time, pose)
            write_object_detections(bag, time, "base_link", pose)
    assert_single_correct_session(bag_path)


@pytest.mark.parametrize("clock_step_s", [1.1, 5.1, 3600])
def test_backward_clock_steps_are_removed(clock_step_s, bag_path, caplog):
    with open_bag_writer(bag_path) as bag:
        write_message = bag.write_message
        for step, time, pose in generate_drive():
            bag.write_message = lambda topic, kind, _, time=time, **fields: write_message(topic, kind, time, **fields)
            stamp = time - clock_step_s * (step // 25)
            bag.write_transform("odom", "base_link", stamp, pose)
            write_object_detections(bag, stamp, "base_link", pose)
    assert_single_correct_session(bag_path)
    assert caplog.text.count(f"clock stepped back by {clock_step_s:.1f} s") == 2


def test_clock_step_that_interleaves_the_recorded_messages_is_rejected(bag_path):
    with open_bag_writer(bag_path) as bag:
        for step, time, pose in generate_drive(0.05):
            stamp = time - 3.1 * (step >= 30)
            bag.write_transform("odom", "base_link", stamp, pose)
            write_object_detections(bag, stamp, "base_link", pose)
    with pytest.raises(SceneMemError, match="recorder's clock stepped back"):
        read_frames_by_session(bag_path)
