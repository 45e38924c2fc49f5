"""The rclpy node, which relays serialised messages between ROS 2 and scenemem over a socket.

It runs as a script under ROS's own Python, which may be 3.10, and imports nothing from scenemem. It therefore works
with the robot's ROS distribution, middleware and settings.

In both directions, a packet is two lengths, a JSON header, and a body with a CDR-serialised ROS message.
"""

import importlib
import json
import queue
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from io import BufferedIOBase
from typing import Any

LENGTH_PREFIX = struct.Struct("<II")  # of the header and of the body, in bytes
TOPIC_LIST_PERIOD_S = 0.5
GOAL_RESPONSE_TIMEOUT_S = 10.0
FINAL_CANCEL_TIMEOUT_S = 3.0  # for the goals to end, once the client has gone
GOAL_STATUS_NAMES = {4: "succeeded", 5: "canceled"}  # of action_msgs/GoalStatus. Any other result is "aborted"


def send_packet(stream: BufferedIOBase, header: dict[str, Any], body: bytes = b"") -> None:
    encoded_header = json.dumps(header).encode()
    stream.write(LENGTH_PREFIX.pack(len(encoded_header), len(body)) + encoded_header)
    stream.write(body)
    stream.flush()


def receive_packet(stream: BufferedIOBase) -> tuple[dict[str, Any], bytes]:
    """Return the next header and body. Raise EOFError once the peer has closed the connection."""

    def read_exactly(byte_count: int) -> bytes:
        if len(data := stream.read(byte_count)) < byte_count:
            raise EOFError
        return data

    encoded_header, body = map(read_exactly, LENGTH_PREFIX.unpack(read_exactly(LENGTH_PREFIX.size)))
    return json.loads(encoded_header), body


@dataclass
class PendingGoal:
    client: Any
    response_deadline: float  # on the monotonic clock
    handle: Any = None  # once the server has accepted it
    is_cancelled: bool = False


class ActionRelay:
    """Sends action goals, and passes exactly one result for each to `send_result`.

    Goals are built from the robot's own interface package, whose definitions differ between ROS distributions.
    """

    def __init__(self, node: Any, send_result: Callable[[dict[str, Any]], None]) -> None:
        self._node, self._send_result = node, send_result
        self._action_clients: dict[str, Any] = {}
        self._cancel_clients: dict[str, Any] = {}
        self.pending_goals: dict[str, PendingGoal] = {}  # by hexadecimal id

    def send_goal(self, action_name: str, action_type: str, goal_id: str, fields: dict[str, Any]) -> None:
        from rclpy.action import ActionClient

        try:
            action_class = _import_interface(action_type)
        except ImportError as error:
            self._report_result(goal_id, "error", f"ROS's Python cannot import {action_type}: {error}")
            return
        if action_name not in self._action_clients:
            self._action_clients[action_name] = ActionClient(self._node, action_class, action_name)
        client, goal = self._action_clients[action_name], action_class.Goal()
        if not client.server_is_ready():
            self._report_result(goal_id, "unavailable")
            return
        for path, value in fields.items():
            *parents, name = path.split(".")
            setattr(reduce(getattr, parents, goal), name, value)
        pending = self.pending_goals[goal_id] = PendingGoal(client, time.monotonic() + GOAL_RESPONSE_TIMEOUT_S)
        goal_uuid = _import_interface("unique_identifier_msgs/msg/UUID")(uuid=list(bytes.fromhex(goal_id)))
        future = client.send_goal_async(goal, goal_uuid=goal_uuid)
        future.add_done_callback(partial(self._handle_response, goal_id, pending))

    def cancel_goals(self) -> None:
        for pending in self.pending_goals.values():
            _cancel_goal(pending)

    def add_cancel_client(self, action_name: str) -> None:
        service = _import_interface("action_msgs/srv/CancelGoal")
        self._cancel_clients[action_name] = self._node.create_client(service, f"{action_name}/_action/cancel_goal")

    def cancel_all_goals(self, action_name: str) -> None:
        if (client := self._cancel_clients[action_name]).service_is_ready():
            client.call_async(client.srv_type.Request())  # a zero id and stamp select every goal

    def fail_lost_goals(self) -> None:
        """End the goals whose server has gone, or has not responded."""
        for goal_id, pending in list(self.pending_goals.items()):
            is_overdue = pending.handle is None and time.monotonic() > pending.response_deadline
            if is_overdue or not pending.client.server_is_ready():
                _cancel_goal(pending)
                self._end_goal(goal_id, "error", "its server has stopped responding")

    def _handle_response(self, goal_id: str, pending: PendingGoal, future: Any) -> None:
        if not future.result().accepted:
            self._end_goal(goal_id, "rejected")
            return
        pending.handle = future.result()
        pending.handle.get_result_async().add_done_callback(partial(self._handle_result, goal_id))
        if pending.is_cancelled:
            _cancel_goal(pending)

    def _handle_result(self, goal_id: str, future: Any) -> None:
        response = future.result()
        code = getattr(response.result, "error_code", 0)  # Humble's results have neither field
        message = f"error code {code} {getattr(response.result, 'error_msg', '')}".strip() if code else ""
        self._end_goal(goal_id, GOAL_STATUS_NAMES.get(response.status, "aborted"), message)

    def _end_goal(self, goal_id: str, status: str, message: str = "") -> None:
        if self.pending_goals.pop(goal_id, None):
            self._report_result(goal_id, status, message)

    def _report_result(self, goal_id: str, status: str, message: str = "") -> None:
        self._send_result({"goal_id": goal_id, "status": status, "message": message})


def _cancel_goal(pending: PendingGoal) -> None:
    """Cancel the goal now or, if its server has not accepted it yet, as soon as it does."""
    pending.is_cancelled = True
    if pending.handle is not None:
        pending.handle.cancel_goal_async()


class Relay:
    """Executes the client's commands on `node`, and writes received messages and the topic list to `output_stream`."""

    def __init__(self, node: Any, output_stream: BufferedIOBase) -> None:
        from rclpy.clock import Clock, ClockType

        self._node, self._output_stream = node, output_stream
        self.actions, self.is_connected = ActionRelay(node, self._send_to_client), True
        self._subscriptions: dict[str, Any] = {}
        self._publishers: dict[str, Any] = {}
        self._commands: queue.SimpleQueue[tuple[dict[str, Any], bytes]] = queue.SimpleQueue()
        self._command_guard = node.create_guard_condition(self._execute_commands)
        # With use_sim_time the node's own clock stops when /clock does, and the client would block forever.
        for callback in (self._send_topic_list, self.actions.fail_lost_goals):
            node.create_timer(TOPIC_LIST_PERIOD_S, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def read_commands(self, input_stream: BufferedIOBase) -> None:
        """Enqueue commands for the executor's thread until end of file. Run this on a separate thread."""
        try:
            while True:
                self._commands.put(receive_packet(input_stream))
                self._command_guard.trigger()
        except (EOFError, OSError):
            self._commands.put(({"action": "stop"}, b""))
            self._command_guard.trigger()

    def _execute_commands(self) -> None:
        while not self._commands.empty():
            command, body = self._commands.get()
            topic = command.get("topic", "")
            if command["action"] == "stop":
                self.is_connected = False
            elif command["action"] == "send_goal":
                self.actions.send_goal(topic, command["action_type"], command["goal_id"], command["fields"])
            elif command["action"] == "cancel_goals":
                self.actions.cancel_goals()
            elif command["action"] == "add_cancel_client":
                self.actions.add_cancel_client(topic)
            elif command["action"] == "cancel_all_goals":
                self.actions.cancel_all_goals(topic)
            elif command["action"] == "subscribe":
                self._subscribe(topic, command["message_type"], command["queue_size"])
            elif command["action"] == "unsubscribe":
                self._node.destroy_subscription(self._subscriptions.pop(topic))
            elif command["action"] == "advertise":
                qos = _build_qos_profile(command["queue_size"], reliable=True, latched=command["latched"])
                self._publishers[topic] = self._node.create_publisher(
                    _import_interface(command["message_type"]), topic, qos
                )
            else:
                self._publishers[topic].publish(body)

    def _subscribe(self, topic: str, message_type: str, queue_size: int) -> None:
        """Subscribe with reliable QoS if every publisher offers it, since large images rarely survive best effort."""
        offered_profiles = [
            publisher.qos_profile
            for publisher in self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))
        ]
        reliable = all(profile.reliability.name == "RELIABLE" for profile in offered_profiles)
        latched = bool(offered_profiles) and all(
            profile.durability.name == "TRANSIENT_LOCAL" for profile in offered_profiles
        )
        # Static transforms are published only once, and an action's status only when it changes. Requests are never
        # latched: a stale one must not move the robot.
        latched = topic.endswith(("tf_static", "_action/status")) or (latched and message_type.endswith("CameraInfo"))
        callback = partial(self._forward_message, topic)
        qos = _build_qos_profile(queue_size, reliable=reliable, latched=latched)
        self._subscriptions[topic] = self._node.create_subscription(
            _import_interface(message_type), topic, callback, qos, raw=True
        )

    def _forward_message(self, topic: str, body: bytes) -> None:
        self._send_to_client({"topic": topic}, body)

    def _send_to_client(self, header: dict[str, Any], body: bytes = b"") -> None:
        with suppress(ConnectionError):  # `read_commands` detects that the client has gone
            send_packet(self._output_stream, header, body)

    def _send_topic_list(self) -> None:
        topics = self._node.get_topic_names_and_types()
        header = {
            "topics": {topic: types[0] for topic, types in topics if self._node.count_publishers(topic)},
            "namespace": self._node.get_namespace(),
            "subscriber_counts": {topic: pub.get_subscription_count() for topic, pub in self._publishers.items()},
        }
        self._send_to_client(header)


def _import_interface(type_name: str) -> Any:
    package, kind, name = type_name.split("/")
    return getattr(importlib.import_module(f"{package}.{kind}"), name)


def _build_qos_profile(queue_size: int, *, reliable: bool, latched: bool) -> Any:
    from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

    return QoSProfile(
        depth=queue_size,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


def main(socket_descriptor: str, *ros_args: str) -> None:
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    # A service manager signals the relay too. It must outlive its client, to cancel any goal that moves the robot.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection = socket.socket(fileno=int(socket_descriptor))
    rclpy.init(args=["scenemem", *ros_args], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("scenemem")
    relay = Relay(node, connection.makefile("wb"))
    threading.Thread(target=relay.read_commands, args=[connection.makefile("rb")], daemon=True).start()
    executor = rclpy.get_global_executor()
    executor.add_node(node)
    while relay.is_connected:
        executor.spin_once()
    relay.actions.cancel_goals()
    deadline = time.monotonic() + FINAL_CANCEL_TIMEOUT_S
    while relay.actions.pending_goals and time.monotonic() < deadline:
        executor.spin_once()
    node.destroy_node()


if __name__ == "__main__":
    main(*sys.argv[1:])
