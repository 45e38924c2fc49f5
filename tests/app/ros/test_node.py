import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scenemem.ingest.geometry.gravity import AXIS_DIRECTIONS, compute_z_up_from_world
from scenemem.ingest.geometry.poses import make_pose
from scenemem.ingest.options import SourceOptions
from scenemem.ingest.sources.directory import open_directory
from tests.support.synthetic_room import to_pose_vector

MOCK_ROBOT_SCRIPT = Path(__file__).parents[2] / "support/ros/mock_robot.py"
BACKPACK_POSITION = np.array([1.5, 0.4, -0.9])  # in the lounge, with z up
FLOOR_Z = -1.53
FRAME_INDICES = range(203, 234, 2)
BASE_FROM_OPTICAL = make_pose((0.1, 0, 0.2), (-0.5, 0.5, -0.5, 0.5))
INITIAL_MAP_FROM_ODOM = make_pose((0.7, 0, 0), (0, 0, 0, 1))
CORRECTED_MAP_FROM_ODOM = np.eye(4)


def test_go_request_publishes_goal_facing_the_object(data, ros_python, memory, scene, tmp_path):
    pytest.importorskip("torch")
    frames = [
        frame
        for frame in open_directory(data / "recordings/lounge", SourceOptions()).read_frames()
        if frame.index in FRAME_INDICES
    ]
    images = [frame.load_images() for frame in frames]
    camera_poses = [compute_z_up_from_world(AXIS_DIRECTIONS["y"]) @ frame.world_from_camera for frame in frames]
    np.savez(
        tmp_path / "recording.npz",
        colour=[rgbd.colour for rgbd in images],
        depth=[rgbd.depth for rgbd in images],
        k=images[0].intrinsics.matrix,
        odom=[
            to_pose_vector(INITIAL_MAP_FROM_ODOM if index < len(frames) / 2 else CORRECTED_MAP_FROM_ODOM)
            for index in range(len(frames))
        ],
        base_link=[to_pose_vector(pose @ np.linalg.inv(BASE_FROM_OPTICAL)) for pose in camera_poses],
        optical=to_pose_vector(BASE_FROM_OPTICAL),
        period_s=0.6,
    )
    command = [sys.executable, "-c", "from scenemem.cli import main; main()", "--store", memory.path]
    arguments = ["ros", "--scene", scene, "--ros-python", ros_python, "--ros-args", "-r", "__ns:=/rover"]
    with subprocess.Popen([*command, *arguments], stderr=subprocess.PIPE, text=True) as node:
        robot_command = [ros_python, MOCK_ROBOT_SCRIPT, tmp_path / "recording.npz", "my backpack"]
        robot_process = subprocess.run(robot_command, capture_output=True, text=True, check=False)
        node.send_signal(signal.SIGINT)
        stderr = node.stderr.read()
    assert (robot_process.returncode, node.returncode) == (0, 0), robot_process.stderr + stderr
    assert "Remembering /rover/camera/color/image_raw and /rover/camera/aligned/image_raw" in stderr

    result = json.loads(robot_process.stdout)
    goal = make_pose(result["goal"][:3], result["goal"][3:])
    to_backpack = (BACKPACK_POSITION - goal[:3, 3])[:2]
    assert (result["frame_id"], goal[2, 3]) == ("map", pytest.approx(FLOOR_Z, abs=0.15))
    assert 0.35 < np.linalg.norm(to_backpack) < 1.8  # the trajectory stays at least 1.5 m away
    assert goal[:2, 0] @ to_backpack / np.linalg.norm(to_backpack) > 0.95
    assert min(np.linalg.norm(pose[:2, 3] - goal[:2, 3]) for pose in camera_poses) < 0.4  # on the robot's trajectory
    assert np.linalg.norm(result["answer"]["goal"]["position"] - BACKPACK_POSITION) < 0.35
    assert "nothing like" in result["absent_object_answer"]["error"]
    assert not result["has_unrequested_goal"]
    assert {"objects", "labels", "route"} <= {namespace for namespace, _ in result["markers"]}
    assert any(event.type == "poses_revised" for event in memory.store.log.read_events(scene))


def test_command_without_rclpy_explains_how_to_source_ros(cli):
    stderr = cli("ros", "--scene", "home", "--ros-python", "false", status=1).stderr
    assert "source /opt/ros/humble/setup.bash" in stderr
    assert "No such option" in cli("ros", "--scene", "home", "--sene", status=2).stderr
    assert "image-text model" in cli("ros", "--scene", "home", "--explore", "--image-text", "none", status=2).stderr
