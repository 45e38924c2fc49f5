"""Access to ROS 2 topics and actions through the relay subprocess."""

import shutil
import socket
import subprocess
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from scenemem.errors import SceneMemError
from scenemem.ingest.sources.bag_file import get_ros2_typestore
from scenemem.ros import relay

# /usr/bin/python3 is listed because an active virtual environment shadows it in PATH.
PYTHON_CANDIDATES = ("python3", "/usr/bin/python3", sys.executable)
GOAL_ID_PREFIX_BYTES = 8  # of a goal's 16-byte id, which are the same for all of one client's goals


@dataclass(frozen=True)
class RelayClientConfig:
    first_message_timeout_s: float = 3.0
    tf_sample_duration_s: float = 1.5
    tf_queue_size: int = 200
    shutdown_timeout_s: float = 5.0  # after which the relay is killed


class GoalResult(NamedTuple):
    status: str  # "succeeded", "aborted", "canceled", "rejected", "unavailable" or "error"
    message: str  # may be empty


class RelayClient:
    """Starts the relay, and publishes and subscribes through it. It implements `TopicSource`.

    Only one thread may receive; any thread may publish, and send or cancel goals.

    Args:
        python: The interpreter that has rclpy. By default it is searched for.
        ros_args: Passed to rclpy, starting with `--ros-args`.
    """

    def __init__(
        self, python: str | None = None, ros_args: Sequence[str] = (), config: RelayClientConfig = RelayClientConfig()
    ) -> None:
        self._config = config
        self._typestore = get_ros2_typestore()
        self._published_types: dict[str, str] = {}  # message type by topic, for the topics that have a publisher
        self.namespace = "/"  # the node's; known after the first topic list
        self._subscriber_counts: dict[str, int] = {}  # by advertised topic
        self._subscribed_types: dict[str, str] = {}
        self._first_messages: dict[str, Any] = {}
        self._deferred_messages: deque[tuple[str, Any]] = deque()  # that arrived while other topics were sampled
        self._send_lock = threading.Lock()
        self._goal_id_prefix = uuid.uuid4().bytes[:GOAL_ID_PREFIX_BYTES]
        self._pending_goals: dict[str, Future[GoalResult]] = {}  # by hexadecimal id
        client_socket, relay_socket = socket.socketpair()
        with client_socket, relay_socket:
            command = [find_ros_python(python), relay.__file__, str(relay_socket.fileno()), *ros_args]
            # A new session keeps Ctrl-C from reaching the relay. It exits when the client's socket closes.
            self._process = subprocess.Popen(command, pass_fds=[relay_socket.fileno()], start_new_session=True)
            self._reader, self._writer = client_socket.makefile("rb"), client_socket.makefile("wb")

    def close(self) -> None:
        self._reader.close()
        with self._send_lock, suppress(OSError):
            self._writer.close()
        try:
            self._process.wait(self._config.shutdown_timeout_s)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def receive_message(self) -> tuple[str, Any] | None:
        """Block for the next (topic, message). Return None for a goal's result, or the topic list twice a second."""
        while self._deferred_messages:
            if (received := self._deferred_messages.popleft())[0] in self._subscribed_types:
                return received
        return self._read_message()

    def _receive_from(self, topics: Collection[str]) -> tuple[str, Any] | None:
        """Like `receive_message`, but a message on another topic, such as a stop request, is kept for later."""
        if (received := self._read_message()) and received[0] not in topics:
            self._deferred_messages.append(received)
            return None
        return received

    def _read_message(self) -> tuple[str, Any] | None:
        try:
            header, body = relay.receive_packet(self._reader)
        except (EOFError, ConnectionError):
            raise SceneMemError("The ROS 2 relay process has exited. Its error output, if any, is above") from None
        if "topics" in header:
            self._published_types, self.namespace = header["topics"], header["namespace"]
            self._subscriber_counts = header["subscriber_counts"]
        elif "goal_id" in header:
            self._pending_goals.pop(header["goal_id"]).set_result(GoalResult(header["status"], header["message"]))
        message_type = self._subscribed_types.get(header.get("topic", ""))
        return (header["topic"], self._typestore.deserialize_cdr(body, message_type)) if message_type else None

    def list_topics(self, *type_names: str) -> list[str]:
        return [
            topic
            for topic, message_type in self._published_types.items()
            if not type_names or message_type.split("/")[-1] in type_names
        ]

    def read_first_messages(self, topics: Collection[str]) -> dict[str, Any]:
        """Subscribe to each topic until its first message or the timeout."""
        pending = set(topics) - set(self._first_messages)
        deadline = time.monotonic() + self._config.first_message_timeout_s
        for topic in pending:
            self.subscribe(topic, 1)
        while pending and time.monotonic() < deadline:
            if received := self._receive_from(pending):
                self._first_messages[received[0]] = received[1]
                pending.remove(received[0])
                self.unsubscribe(received[0])
        for topic in pending:
            self.unsubscribe(topic)
        return {topic: self._first_messages[topic] for topic in topics if topic in self._first_messages}

    def sample_tf_messages(self, topics: Collection[str]) -> list[tuple[str, Any]]:
        """Subscribe to `topics` for a short time."""
        messages, deadline = [], time.monotonic() + self._config.tf_sample_duration_s
        for topic in topics:
            self.subscribe(topic, self._config.tf_queue_size)
        while topics and time.monotonic() < deadline:
            if received := self._receive_from(topics):
                messages.append(received)
        for topic in topics:
            self.unsubscribe(topic)
        return messages

    def is_advertised(self, topic: str) -> bool:
        """Return whether the relay had a publisher for `topic` at the last topic list update."""
        return topic in self._subscriber_counts

    def has_subscribers(self, topic: str) -> bool:
        """Return whether an advertised topic had a subscriber at the last topic list update."""
        return bool(self._subscriber_counts.get(topic))

    def subscribe(self, topic: str, queue_size: int, message_type: str | None = None) -> None:
        """Subscribe to `topic`, unless already subscribed. `message_type` defaults to that of its publisher."""
        if topic not in self._subscribed_types:
            self._subscribed_types[topic] = message_type = message_type or self._published_types[topic]
            self._send_command("subscribe", topic, message_type=message_type, queue_size=queue_size)

    def unsubscribe(self, topic: str) -> None:
        del self._subscribed_types[topic]
        self._send_command("unsubscribe", topic)

    def advertise(self, topic: str, message_type: str, *, latched: bool = False, queue_size: int = 10) -> None:
        self._send_command(
            "advertise", topic, message_type=message_type, queue_size=1 if latched else queue_size, latched=latched
        )

    def publish(self, topic: str, message: Any) -> None:
        self._send_command("publish", topic, bytes(self._typestore.serialize_cdr(message, message.__msgtype__)))

    def send_goal(self, action_name: str, action_type: str, fields: Mapping[str, Any]) -> Future[GoalResult]:
        """Send a goal whose `fields` are named by dotted paths. `receive_message` completes the future."""
        goal_id = (self._goal_id_prefix + uuid.uuid4().bytes[GOAL_ID_PREFIX_BYTES:]).hex()
        future = self._pending_goals[goal_id] = Future[GoalResult]()
        self._send_command("send_goal", action_name, action_type=action_type, goal_id=goal_id, fields=dict(fields))
        return future

    def list_pending_goals(self) -> list[Future[GoalResult]]:
        return list(self._pending_goals.values())

    def is_own_goal(self, goal_id: bytes) -> bool:
        return goal_id.startswith(self._goal_id_prefix)

    def cancel_goals(self) -> None:
        """Cancel this client's pending goals."""
        self._send_command("cancel_goals")

    def add_cancel_client(self, action_name: str) -> None:
        """Start discovering the action's server, for `cancel_all_goals`."""
        self._send_command("add_cancel_client", action_name)

    def cancel_all_goals(self, action_name: str) -> None:
        """Cancel every client's goals of the action."""
        self._send_command("cancel_all_goals", action_name)

    def _send_command(self, action: str, topic: str = "", body: bytes = b"", **parameters: Any) -> None:
        with self._send_lock, suppress(ConnectionError):  # `receive_message` reports that the relay has exited
            if not self._writer.closed:
                relay.send_packet(self._writer, {"action": action, "topic": topic, **parameters}, body)


def find_ros_python(explicit_python: str | None = None) -> str:
    """Return the path of the first interpreter that can import rclpy, trying only `explicit_python` if it is set."""
    for python in filter(None, map(shutil.which, [explicit_python] if explicit_python else PYTHON_CANDIDATES)):
        if subprocess.run([python, "-c", "import rclpy.node"], capture_output=True, check=False).returncode == 0:
            return python
    subject = f"--ros-python {explicit_python} cannot" if explicit_python else "No Python interpreter can"
    raise SceneMemError(
        f"{subject} import rclpy. "
        "Source ROS 2 first, as in `source /opt/ros/humble/setup.bash`, or pass its interpreter as --ros-python"
    )
