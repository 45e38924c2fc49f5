"""Exploration and search, on a simulated Nav2 robot behind a real rclpy peer."""

import math
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
import shapely

from scenemem.agents.sim.asset_catalog import read_asset_catalog
from scenemem.agents.sim.ground_truth import Truth
from scenemem.agents.sim.house import SimObject
from scenemem.agents.sim.noise import NO_NOISE
from scenemem.agents.sim.stand_ins import stand_ins
from scenemem.ingest.options import PerceptionOptions, SourceOptions
from scenemem.ingest.pose_revisions import PoseRevisionBuffer
from scenemem.query.zones import draw_zone
from scenemem.ros.node import SceneMemoryNode
from scenemem.ros.relay_client import RelayClient
from tests.support.ros.simulated_robot import ROS_ARGS, SimulatedRobot, make_two_room_house

FRIDGE = SimObject("fridge", "fridge", (0.55, 2.55, 0.9), (0.8, 0.7, 1.8))
BED = SimObject("bed", "bed", (5.1, 1.95, 0.4), (1.5, 1.9, 0.8))
START = (1.4, 1.0)
DOOR_X = 2.6


class OracleNode(SceneMemoryNode):
    """Needs no model weights: its agents use oracle models, and its ingest discards every frame."""

    def __init__(self, house, *arguments):
        super().__init__(*arguments, "run", SourceOptions(), PerceptionOptions())
        self.house = house

    def _create_observer(self, session, poses):
        return SimpleNamespace(
            scene=self._scene,
            session=session,
            poses=poses or PoseRevisionBuffer(self._scene, session),
            dropped=0,
            **dict.fromkeys(["observe", "revise", "flush", "close"], lambda *_: False),
        )

    def _create_agent_models(self, recorder):
        return stand_ins(self.house, NO_NOISE)


@pytest.fixture
def robot(ros_python, memory, scene):
    house, header = make_two_room_house(FRIDGE, BED), {"scene": scene, "session": "run", "seq": 0, "time": time.time()}
    memory.append([{"type": "waypoint", **header, "position": [*START, 0]}])  # as ingest would
    with (
        closing(SimulatedRobot(ros_python, house, START, (48, 64))) as robot,
        closing(RelayClient(str(ros_python), ROS_ARGS)) as client,
    ):
        node = OracleNode(house, memory, client, scene)
        thread = threading.Thread(target=node.run, daemon=True)
        thread.start()
        robot.run_until(lambda: node._task_server.tasks)
        yield robot
        node.stop_event.set()
        thread.join()


def search_for(robot, text, timeout_s=120):
    robot.publish_request("search", text)
    return robot.wait_for_answer(timeout_s)


def test_exploration_resumes_after_a_stop_and_searches_use_the_memory(robot, memory, scene):
    assert not robot.goals
    robot.publish_request("explore")
    robot.run_until(lambda: len(robot.goals) > 13)
    robot.publish_request("stop")
    assert robot.wait_for_answer()["result"] == "stopped"

    goal_count = len(robot.goals)
    assert "names no kind of object" in search_for(robot, "the garage")["error"]
    assert len(robot.goals) == goal_count

    robot.publish_request("explore")
    assert robot.wait_for_answer()["result"] == "explored"
    assert robot.get_position()[0] > DOOR_X
    assert {"bed", "fridge"} <= {match.label for text in ("bed", "fridge") for match in memory.find(text, scene=scene)}

    goal_count, answer = len(robot.goals), search_for(robot, "go to the fridge in the kitchen")
    assert (answer["result"], answer["id"]) == ("found", memory.find("fridge", scene=scene)[0].id)
    assert robot.goals[goal_count][0] == "navigate" and robot.goals[goal_count][1][1] < DOOR_X  # straight from memory
    assert Truth(robot.house).has_reached(robot.get_position(), "fridge")

    assert search_for(robot, "3.5,1,0")["result"] == "reached"
    assert robot.get_position()[0] > DOOR_X
    draw_zone(memory.store, scene, "kitchen", [(0, 0), (DOOR_X, 3)], keep_out=True)
    assert "keep-out zone 'kitchen'" in search_for(robot, "1.4,1,0")["error"]


def test_search_finds_an_unseen_object_across_a_slam_correction(robot, memory, scene):
    robot.localisation_error_m = -0.45
    robot.run_frames(2)
    robot.publish_request("search", "find a bed")
    robot.run_until(lambda: len(robot.goals) > 6)
    robot.localisation_error_m = 0.0
    answer = robot.wait_for_answer()
    assert (answer["result"], answer["target"]) == ("found", "bed")
    assert Truth(robot.house).has_reached(robot.get_position(), "bed")
    assert robot.compute_logged_pose_errors(memory.store.log, scene, "run").max() < 0.1


def test_exploration_stays_out_of_a_keep_out_zone(robot, memory, scene):
    draw_zone(memory.store, scene, "bedroom", [(DOOR_X, 0), (6, 3)], keep_out=True)
    robot.publish_request("explore")
    assert robot.wait_for_answer()["result"] == "explored"
    assert max(pose[0, 3] for pose in robot.camera_poses) < DOOR_X


def test_robot_explores_a_house_and_then_reaches_a_thing_named_in_words(data, ros_python, memory, scene, tmp_path):
    """The `scenemem ros` command with real models, in which ingest and both agents write one session."""
    pytest.importorskip("torch")
    pytest.importorskip("embreex")
    catalog = read_asset_catalog(data / "furnished")
    fridge, bed = (
        replace(scene_object, yaw_deg=180, asset=catalog[label][0].asset)
        for scene_object, label in ((FRIDGE, "refrigerator"), (BED, "bed"))
    )
    house = make_two_room_house(fridge, bed, texture_seed=1)
    command = [sys.executable, "-c", "from scenemem.cli import main; main()", "--store", memory.path, "ros"]
    options = ["--scene", scene, "--session", "run", "--explore", "--robot-radius", "0.2", "--ros-python", ros_python]
    with (
        closing(SimulatedRobot(ros_python, house, START, (240, 320))) as robot,
        subprocess.Popen([*command, *options, *ROS_ARGS]) as node,
    ):
        try:
            robot.localisation_error_m = 0.45
            robot.run_until(lambda: len(robot.goals) > 2 or robot.answers or node.poll() is not None, timeout_s=600)
            robot.localisation_error_m = 0.0
            assert robot.wait_for_answer(600)["result"] == "explored"
            answer = search_for(robot, "take me to the fridge", 600)
        finally:
            node.send_signal(signal.SIGINT)
    assert (node.returncode, answer["result"]) == (0, "found")
    assert fridge.footprint.distance(shapely.Point(robot.get_position())) < 1
    assert math.dist(answer["position"], fridge.position) < 0.3
    assert math.dist(memory.find("bed", scene=scene)[0].position, bed.position) < 0.3
    [match] = [match for match in memory.find("fridge", scene=scene) if match.id == answer["id"]]
    assert math.dist(match.position, fridge.position) < 0.3
    assert [name for name in memory.store.log.sessions(scene) if name[0].isalnum()] == ["run"]
    assert robot.compute_logged_pose_errors(memory.store.log, scene, "run").max() < 0.1
