"""Publication of the change feed on a ROS 2 topic."""

import json
import logging
import threading
from typing import TYPE_CHECKING

from scenemem.query.alerts import ChangeFollower
from scenemem.ros.markers import build_message
from scenemem.ros.relay_client import RelayClient

if TYPE_CHECKING:
    from scenemem.scene_memory import SceneMemory

CHANGES_TOPIC = "scenemem/changes"

logger = logging.getLogger(__name__)


class ChangePublisher:
    """A named consumer on its own thread. Changes stay in the feed while the topic has no subscriber."""

    def __init__(self, memory: "SceneMemory", scene: str, client: RelayClient) -> None:
        self._memory, self._scene, self._client = memory, scene, client
        self._follower: ChangeFollower | None = None
        self._stop_event = threading.Event()
        client.advertise(CHANGES_TOPIC, "std_msgs/msg/String", queue_size=10 * memory.alerts.config.page_size)
        self._thread = threading.Thread(target=self._run_loop, name="scenemem-change-publisher", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join()

    def _run_loop(self) -> None:
        config, last_error = self._memory.alerts.config, ""
        while not self._stop_event.wait(config.initial_backoff_s if last_error else config.poll_interval_s):
            try:
                self._publish_changes()
                last_error = ""
            except Exception as error:  # the graph is only a cache, so ingest continues without it
                if repr(error) != last_error:
                    logger.warning(f"{CHANGES_TOPIC} is not up to date: {error}")
                last_error = repr(error)

    def _publish_changes(self) -> None:
        client = self._client
        if self._follower is None:
            if not (client.is_advertised(CHANGES_TOPIC) and self._scene in self._memory.scenes()):
                return  # the namespace is known once the topic is advertised
            self._follower = self._memory.follow_changes(scene=self._scene, consumer=f"ros:{client.namespace}")
        if client.has_subscribers(CHANGES_TOPIC):
            for change in self._follower.poll_changes():
                client.publish(CHANGES_TOPIC, build_message("std_msgs/String", json.dumps(change.to_json())))
            self._follower.commit_offset()
