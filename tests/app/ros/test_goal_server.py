"""GoalServer, with a mock of the relay client."""

import json
import queue
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from scenemem.ros.camera import RobotPosition
from scenemem.ros.goal_server import (
    ANSWER_TOPIC,
    GO_TOPIC,
    NAV2_GOAL_TOPIC,
    PATROL_POSES_TOPIC,
    PATROL_TOPIC,
    GoalServer,
)
from tests.support.events import make_detection, make_session_events, make_view_frames, make_waypoint_path


def read_marker_texts(memory, scene, session):
    published = queue.SimpleQueue()
    client = SimpleNamespace(
        subscribe=lambda *_: None, advertise=lambda *_, **__: None, publish=lambda _, message: published.put(message)
    )
    with closing(GoalServer(memory, scene, client, lambda: RobotPosition(session, "map", [0, 0, 0]))):
        return {marker.text for marker in published.get(timeout=30).markers} - {""}


def test_markers_of_unaligned_session_show_only_its_own_observations(memory, scene):
    first_events = make_waypoint_path([(0, 0, 0)], room="bedroom") + make_view_frames(
        make_detection("bed", (1, 1, 0.3))
    )
    second_events = make_waypoint_path([(40, 0, 0)], room="garage") + make_view_frames(
        make_detection("keys", (41, 1, 1)), camera_position=(40, 0, 1)
    )
    memory.append(
        make_session_events(scene, "walk-2", first_events) + make_session_events(scene, "walk", second_events, day=1)
    )
    assert read_marker_texts(memory, scene, "walk") == {"keys", "garage"}
    memory.correct(scene).align("walk")
    assert read_marker_texts(memory, scene, "walk") == {"keys", "garage", "bed", "bedroom"}


def test_patrol_request_publishes_poses_or_an_error(memory, scene):
    memory.append(make_session_events(scene, "walk", make_waypoint_path([(0, 0, 0), (4, 0, 0), (20, 0, 0)])))
    published = []
    client = SimpleNamespace(
        subscribe=lambda *_: None, advertise=lambda *_, **__: None, publish=lambda *item: published.append(item)
    )
    with closing(GoalServer(memory, scene, client, lambda: RobotPosition("walk", "map", [0, 0, 0]))) as server:
        server.submit_request(PATROL_TOPIC, "10 m")
        server.submit_request(PATROL_TOPIC, "far")
    [goals] = [message for topic, message in published if topic == PATROL_POSES_TOPIC]
    assert (goals.header.frame_id, {pose.position.x for pose in goals.poses}) == ("map", {0, 4})
    answer, refusal = (json.loads(message.data) for topic, message in published if topic == ANSWER_TOPIC)
    assert answer["length"] == 8
    assert "distance in metres" in refusal["error"]


@pytest.mark.parametrize("has_subscribers", [True, False])
def test_go_request_fails_without_a_goal_pose_subscriber(has_subscribers, memory, scene):
    events = make_waypoint_path([(0, 0, 0), (1, 0, 0)]) + make_view_frames(make_detection("bed", (2, 1, 0.3)))
    memory.append(make_session_events(scene, "walk", events))
    published = {}
    client = SimpleNamespace(
        subscribe=lambda *_: None,
        advertise=lambda *_, **__: None,
        publish=published.__setitem__,
        has_subscribers=lambda _: has_subscribers,
        namespace="/robot1",
    )
    with closing(GoalServer(memory, scene, client, lambda: RobotPosition("walk", "map", [0, 0, 0]))) as server:
        server.submit_request(GO_TOPIC, "1,0,0")
    error = json.loads(published[ANSWER_TOPIC].data).get("error")
    assert (NAV2_GOAL_TOPIC in published) == has_subscribers
    assert error is None if has_subscribers else "Nothing subscribes to goal_pose in the namespace /robot1" in error


def test_go_request_that_is_stopped_during_planning_sends_no_goal(memory, scene):
    memory.append(make_session_events(scene, "walk", make_waypoint_path([(0, 0, 0), (1, 0, 0)])))
    published, is_stopped = {}, threading.Event()
    client = SimpleNamespace(subscribe=lambda *_: None, advertise=lambda *_, **__: None, publish=published.__setitem__)

    def get_position_after_stop():
        is_stopped.wait()
        return RobotPosition("walk", "map", [0, 0, 0])

    with closing(GoalServer(memory, scene, client, get_position_after_stop)) as server:
        server.submit_request(GO_TOPIC, "1,0,0")
        server.cancel_go_requests()
        is_stopped.set()
    assert NAV2_GOAL_TOPIC not in published
    assert "stop request" in json.loads(published[ANSWER_TOPIC].data)["error"]
