import json

import pytest

from scenemem.web.application import create_app
from tests.support.patrol_events import CART, EXTINGUISHER, make_patrol
from tests.support.webhook_receiver import SECRET, run_webhook_receiver


def read_event(lines):
    """Return the fields of the next server-sent event that is not a comment."""
    fields = dict(line.split(": ", 1) for line in iter(lines.__next__, ""))
    return read_event(lines) if "" in fields else fields


def test_stream_sends_each_change_and_resumes_from_last_event_id(memory, scene, serve_app):
    memory.append(make_patrol(scene, 0, [EXTINGUISHER]))
    with serve_app(create_app(memory)) as client:
        with client.stream("GET", "/api/changes/stream", params={"scene": scene}) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            lines = response.iter_lines()
            start = read_event(lines)
            memory.append(make_patrol(scene, 1))
            event = read_event(lines)
        change = json.loads(event["data"])
        assert (change["kind"], change["label"]) == ("missing", "fire extinguisher")
        assert int(start["id"]) < int(event["id"]) == change["offset"]
        memory.append(make_patrol(scene, 2, [CART]))
        options = {"params": {"scene": scene, "after": 0}, "headers": {"Last-Event-ID": event["id"]}}
        with client.stream("GET", "/api/changes/stream", **options) as response:
            lines = response.iter_lines()
            assert read_event(lines) == {"id": event["id"]}
            assert json.loads(read_event(lines)["data"])["label"] == "cart"
        assert client.get("/api/changes/stream", params={"scene": scene, "zone": "exit"}).status_code == 400


@pytest.mark.parametrize("read_only", [False, True])
def test_rules_are_editable_unless_read_only_and_hide_the_webhook(memory, scene, serve_app, read_only):
    memory.append(make_patrol(scene, 0))
    with serve_app(create_app(memory, read_only=read_only)) as client, run_webhook_receiver() as receiver:
        created = client.post(
            "/api/alerts", json={"name": "a/b", "scene": scene, "webhook": receiver.url, "on": "moved"}
        )
        listed = client.get("/api/alerts")
        tested = client.post("/api/alerts/test", params={"name": "a/b"})
        deleted = client.delete("/api/alerts", params={"name": "a/b"})
    assert (created.status_code, deleted.status_code) == ((405, 405) if read_only else (200, 204))
    assert [status["rule"]["on"] for status in listed.json()] == ([] if read_only else [["moved"]])
    assert tested.is_success != read_only
    assert [request.body["kind"] for request in receiver.requests] == ([] if read_only else ["test"])
    assert SECRET not in created.text + listed.text
    assert memory.alerts.list_rules() == []
