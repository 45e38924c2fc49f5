"""RobotCamera's handling of tf, with messages passed in directly so that ROS is not needed."""

import numpy as np
import pytest

from scenemem.ingest.geometry.poses import make_pose
from scenemem.ingest.options import SourceOptions
from scenemem.ingest.sources.bag_file import get_ros2_typestore
from scenemem.ingest.sources.topics import SensorStream
from scenemem.ros.camera import CLOCK_STEP, RobotCamera, RobotCameraConfig
from tests.support.bag_writer import BASE_FROM_CAMERA, BagWriter
from tests.support.detection_bags import generate_drive, make_planar_pose
from tests.support.synthetic_room import INTRINSICS, MONDAY, compute_orbit_pose, render_sequence


class MockObserver:
    session = "mon"
    dropped = 0

    def __init__(self):
        self.poses = {}

    def observe(self, rgb, depth, intrinsics, world_from_camera, time):
        self.poses[time] = world_from_camera
        return True

    def revise(self, poses):
        self.poses |= poses


class MockRobot(BagWriter):
    """Delivers its messages to a RobotCamera instead of a bag."""

    def __init__(self, config=RobotCameraConfig()):
        super().__init__(None, get_ros2_typestore(), None)
        self.observer = MockObserver()
        streams = (SensorStream(topic, "optical", None, None) for topic in ("rgb", "depth"))
        self.camera = RobotCamera(*streams, self.observer, SourceOptions(intrinsics=INTRINSICS.matrix), config)
        self.write_transform("base_link", "optical", 0, BASE_FROM_CAMERA, "/tf_static")

    def write_message(self, topic, message_type, receive_time, **fields):
        self.camera.add_message(topic, self.build_message(message_type.replace("/", "/msg/"), fields))
        self.camera.process_pending_frames()

    def publish_images(self, step):
        time, _, colour, depth = render_sequence()[step]
        self.write_image("rgb", time, colour, "rgb8")
        self.write_image("depth", time, depth, "32FC1")

    def publish_odometry(self, step):
        odom_from_base = compute_orbit_pose(step) @ np.linalg.inv(BASE_FROM_CAMERA)
        self.write_transform("odom", "base_link", MONDAY + step / 10, odom_from_base)


def test_camera_waits_for_delayed_transforms_and_counts_timeouts(monkeypatch):
    config = RobotCameraConfig()
    monkeypatch.setattr("scenemem.ros.camera.monotonic", lambda: 0.0)
    robot = MockRobot(config)
    for step in range(6):
        robot.publish_images(step)
        robot.publish_odometry(step - 2)
    assert (len(robot.observer.poses), robot.camera.get_drop_counts()) == (4, {})
    monkeypatch.setattr("scenemem.ros.camera.monotonic", lambda: config.tf_timeout_s)
    robot.camera.process_pending_frames()
    assert robot.camera.get_drop_counts() == {"tf had no pose at their stamps": 2}
    assert +robot.camera.get_labelled_drop_counts() == {"no_pose": 2}
    expected = np.array([compute_orbit_pose(step) for step in range(4)])
    assert np.array(list(robot.observer.poses.values())) == pytest.approx(expected, abs=1e-3)


def test_camera_drops_frames_beyond_the_pending_limit():
    robot = MockRobot(RobotCameraConfig(tf_timeout_s=np.inf, max_pending_frames=1))
    robot.publish_odometry(0)
    for step in range(4):
        robot.publish_images(step)
    assert (len(robot.observer.poses), robot.camera.get_drop_counts()) == (1, {"tf had no pose at their stamps": 2})


def test_camera_revises_earlier_poses_when_slam_starts_late_and_then_corrects():
    robot = MockRobot()
    initial, corrected = make_pose((3, 1, 0), (0, 0, 0.6, 0.8)), make_pose((3.7, 1, 0), (0, 0, 0.6, 0.8))
    for step in range(12):
        if step >= 4:
            robot.write_transform("map", "odom", MONDAY + step / 10, initial if step < 8 else corrected)
        robot.publish_odometry(step)
        robot.publish_images(step)
    assert robot.camera.robot_position.frame_id == "map"
    expected = corrected @ [compute_orbit_pose(step) for step in range(12)]
    assert np.array(list(robot.observer.poses.values())) == pytest.approx(expected, abs=1e-3)
    robot.write_image("rgb", MONDAY - 60, render_sequence()[0][2], "rgb8")
    assert robot.camera.discontinuity == CLOCK_STEP


@pytest.mark.parametrize("second_map", ["map", "floor2/map"])
def test_map_switch_ends_the_session_and_moves_no_keyframe(second_map):
    robot = MockRobot()
    _, _, colour, depth = render_sequence()[0]
    for step, time, pose in generate_drive():
        map_frame, map_from_odom = (second_map, make_planar_pose(20, 5, 1.0)) if step >= 30 else ("map", np.eye(4))
        robot.write_transform(map_frame, "odom", time, map_from_odom)
        robot.write_transform("odom", "base_link", time, pose)
        robot.write_image("rgb", time, colour, "rgb8")
        robot.write_image("depth", time, depth, "32FC1")
    assert robot.camera.discontinuity
    expected = [pose @ BASE_FROM_CAMERA for _, _, pose in generate_drive()]
    actual = np.array(list(robot.observer.poses.values()))
    assert len(actual) >= 30
    assert actual == pytest.approx(np.array(expected[: len(actual)]), abs=1e-3)


def test_short_backward_step_of_tf_stamps_ends_the_session():
    robot = MockRobot()
    for step in [*range(15), *range(4)]:
        robot.publish_odometry(step)
        robot.publish_images(step)
    assert robot.camera.discontinuity == CLOCK_STEP
