"""ChangePublisher, with a mock of the relay client."""

import json
import queue
import threading
from contextlib import closing
from types import SimpleNamespace

from scenemem.ros.change_publisher import CHANGES_TOPIC, ChangePublisher
from tests.support.patrol_events import CART, EXTINGUISHER, make_patrol


def test_changes_wait_for_a_subscriber_and_are_published_once_across_restarts(memory, scene):
    published, has_polled, has_subscriber = queue.SimpleQueue(), threading.Event(), threading.Event()
    client = SimpleNamespace(
        namespace="/robot1",
        advertise=lambda *_, **__: None,
        is_advertised=lambda _: True,
        has_subscribers=lambda _: has_polled.set() or has_subscriber.is_set(),
        publish=lambda topic, message: published.put((topic, json.loads(message.data)["label"])),
    )
    with closing(ChangePublisher(memory, scene, client)):
        memory.append(make_patrol(scene, 0, [EXTINGUISHER]))
        assert has_polled.wait(120)
        memory.append(make_patrol(scene, 1))
    assert published.empty()
    has_subscriber.set()
    for day, objects, label in ((2, [], "fire extinguisher"), (3, [CART], "cart")):
        with closing(ChangePublisher(memory, scene, client)):
            memory.append(make_patrol(scene, day, objects))
            assert published.get(timeout=120) == (CHANGES_TOPIC, label)
    assert published.empty()
