"""The change and patrol topics, through the relay to a real rclpy node in another process."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from scenemem.ros.camera import RobotPosition
from scenemem.ros.change_publisher import ChangePublisher
from scenemem.ros.goal_server import GoalServer
from scenemem.ros.relay_client import RelayClient
from tests.support.events import make_session_events, make_waypoint_path
from tests.support.patrol_events import CART, EXTINGUISHER, make_patrol

MOCK_OPERATOR_SCRIPT = Path(__file__).parents[2] / "support/ros/mock_operator.py"


def run_node_and_operator(ros_python, memory, scene, *arguments):
    """Start the node's publishers, dispatch requests to them until the operator exits, and return its output."""
    with (
        closing(RelayClient(str(ros_python), ["--ros-args", "-r", "__ns:=/rover"])) as client,
        closing(GoalServer(memory, scene, client, lambda: RobotPosition("walk", "map", [0, 0, 0]))) as server,
        closing(ChangePublisher(memory, scene, client)),
        ThreadPoolExecutor() as pool,
    ):
        output = pool.submit(subprocess.check_output, [ros_python, MOCK_OPERATOR_SCRIPT, *arguments], timeout=120)
        while not output.done():
            if received := client.receive_message():
                server.submit_request(received[0], received[1].data)
    return json.loads(output.result())


def test_operator_receives_each_change_once_and_a_latched_patrol(ros_python, memory, scene):
    memory.append(make_session_events(scene, "walk", make_waypoint_path([(0, 0, 0), (4, 0, 0)]), day=-101))
    memory.append(make_session_events(scene, "@settings", [{"type": "settings", "align": False}], day=-101))
    memory.append(make_patrol(scene, 0, [EXTINGUISHER]))
    memory.follow_changes(scene=scene, consumer="ros:/rover")  # as an earlier run of the node did
    memory.append(make_patrol(scene, 1))
    first = run_node_and_operator(ros_python, memory, scene, "1", "10 m", "far")
    assert [(change["kind"], change["label"]) for change in first["changes"]] == [("missing", "fire extinguisher")]
    answer, refusal = first["answers"]
    assert (answer["length"], first["goals"][-1]) == (8, ["map", 0])
    assert ["map", 4] in first["goals"]
    assert "distance in metres" in refusal["error"]

    memory.append(make_patrol(scene, 2, [CART]))
    second = run_node_and_operator(ros_python, memory, scene, "1", "10 m")
    assert [(change["kind"], change["label"]) for change in second["changes"]] == [("appeared", "cart")]
