"""Starting and stopping tasks, against Nav2's actions in a real rclpy peer. The task here only sends goals."""

import threading
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from scenemem.errors import SceneMemError
from scenemem.ros.goal_server import ANSWER_TOPIC
from scenemem.ros.nav2 import Nav2ClientConfig
from scenemem.ros.relay_client import RelayClient
from scenemem.ros.task_server import TaskServer
from tests.support.ros.simulated_robot import ROS_ARGS, SimulatedRobot, make_two_room_house

CONFIG = Nav2ClientConfig(server_timeout_s=3, retry_period_s=0.1, max_consecutive_failures=3)


def send_goals(text, nav2):
    """Send one goal of each kind for "once". Otherwise repeat the goal that `text` names for ever."""
    if text == "once":
        return {"result": [nav2.spin(-90), nav2.navigate_to_pose("map", (4.0, 1.0, 0.0), 45)]}
    while True:
        nav2.spin(30) if text == "spin" else nav2.navigate_to_pose("map", (1.0, 2.0, 0.0), 0)


@pytest.fixture
def robot(ros_python):
    """A robot whose `disconnect_client` closes scenemem's connection to its relay, as a crash would."""
    with closing(SimulatedRobot(ros_python, make_two_room_house(), (1.0, 1.0), (12, 16))) as robot:
        client, is_closing = RelayClient(str(ros_python), ROS_ARGS), threading.Event()
        client.advertise(ANSWER_TOPIC, "std_msgs/msg/String")
        server = TaskServer(client, CONFIG)
        server.tasks = SimpleNamespace(search_for=send_goals)

        def dispatch_messages():
            with closing(client), suppress(SceneMemError):
                while not is_closing.is_set():
                    if received := client.receive_message():
                        server.handle_message(*received)

        thread = threading.Thread(target=dispatch_messages, daemon=True)
        thread.start()
        robot.disconnect_client = is_closing.set
        robot.run_until(lambda: client.has_subscribers(ANSWER_TOPIC))
        yield robot
        is_closing.set()
        robot.is_stalled = False
        robot.run_until(lambda: not thread.is_alive())
        server.end_session("the test has ended")


def start_stalled_task(robot, text):
    robot.is_stalled, goal_count = True, len(robot.goals)
    robot.publish_request("search", text)
    robot.run_until(lambda: len(robot.goals) > goal_count)


def test_goals_report_results_and_failures(robot):
    robot.publish_request("search", " ")
    assert "must be a phrase" in robot.wait_for_answer()["error"]
    robot.call_peer("set_active", False)
    robot.publish_request("search", "once")
    assert "Start and activate Nav2" in robot.wait_for_answer()["error"]
    assert not robot.goals

    robot.call_peer("set_active", True)
    robot.publish_request("search", "once")
    assert robot.wait_for_answer() == {"task": "search", "request": "once", "result": [True, True]}
    assert robot.goals == [("spin", pytest.approx(-90)), ("navigate", ("map", 4, 1, pytest.approx(45)))]
    assert robot.get_position() == pytest.approx((4, 1, 0), abs=0.3)

    robot.is_blocked = True
    robot.publish_request("search", "drive")
    error = robot.wait_for_answer()["error"]
    assert error == "3 Nav2 goals failed in a row. The last navigate_to_pose was aborted (error code 208)"


def test_every_way_of_stopping_cancels_the_goal_and_sends_no_other(robot):
    for text, stop_task, reason in [
        ("spin", lambda: robot.publish_request("stop"), "a message on scenemem/stop"),
        ("drive", lambda: robot.publish_request("stop"), "a message on scenemem/stop"),
        ("drive", lambda: robot.call_peer("cancel_as_operator"), "another client cancelled the navigate_to_pose goal"),
    ]:
        start_stalled_task(robot, text)
        goal_count = len(robot.goals)
        stop_task()
        assert robot.wait_for_answer() == {"task": "search", "request": text, "result": "stopped", "reason": reason}
        robot.run_until(lambda: not robot.motions)
        assert len(robot.goals) == len(set(robot.cancelled_goal_ids)) == goal_count

    start_stalled_task(robot, "spin")
    start_stalled_task(robot, "drive")
    assert robot.wait_for_answer()["reason"] == "a new task"
    assert [action for _, action in robot.motions] == ["navigate"]

    robot.call_peer("send_operator_goal", 2.0, 2.0)
    assert robot.wait_for_answer()["reason"] == "another client sent a navigate_to_pose goal"
    robot.run_frames(4)
    assert robot.goals[-1] == ("navigate", ("map", 2, 2, 0)) and len(robot.motions) == 1
    robot.publish_request("stop")  # it also cancels a goal that no task sent
    robot.run_until(lambda: not robot.motions)

    start_stalled_task(robot, "drive")
    robot.disconnect_client()
    robot.run_until(lambda: not robot.motions)
    assert robot.get_position() == (1, 1, 0)
