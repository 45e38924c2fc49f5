"""Tests of the HTTP API."""

import codecs
import http.client
import json
import re
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue
from urllib.parse import unquote

import httpx2
import pytest

from scenemem import SceneMemory
from scenemem.web.application import create_app
from scenemem.web.asgi_server import AsgiServer
from scenemem.web.dependencies import MAX_EVENTS_BYTES, MAX_GRAPH_REQUESTS, MAX_REQUEST_BYTES
from tests.support import apartment
from tests.support.http_token import AUTH_HEADERS
from tests.support.log_samples import make_frame_events, wait_until

JSON_LINES_HEADERS = {"content-type": "application/x-ndjson"}


def get_json(api_client, path, **parameters):
    response = api_client.get(f"/api/{path}", params={"scene": "flat", **parameters})
    assert response.status_code == 200, response.text
    return response.json()


def test_read_routes_match_python_api(api_client, memory):
    assert "flat" in get_json(api_client, "scenes")
    [mug] = get_json(api_client, "find", text="mug", k=1, near="8, 0,-0.5")
    assert (mug["id"], mug["room"]) == (memory.find("mug", scene="flat")[0].id, "lounge")
    assert get_json(api_client, "find", text="mug", at="monday")[0]["room"] == "kitchen"
    assert get_json(api_client, "route", start="0,0,0", goal="the mug")["length"] == pytest.approx(8)
    changes = {change["label"]: change["kind"] for change in get_json(api_client, "changes")}
    assert changes == {"mug": "moved", "keys": "missing", "plant": "appeared"}
    history = get_json(api_client, "history", what=mug["id"])
    assert {frame["session"] for frame in history["evidence"]} == {"monday", "tuesday"}
    assert api_client.get("/api/picture", params={"scene": "flat", "id": mug["id"]}).content == apartment.make_jpeg()
    assert get_json(api_client, "alignment", session="monday")["translation"] == [0, 0, 0]
    assert get_json(api_client, "sg-memo") == json.loads(json.dumps(memory.sg_memo(scene="flat")))


def test_cypher_route_is_read_only(api_client):
    query = "MATCH (o:Object {scene: 'flat', label: $label}) RETURN o.position AS at, 0.0 / 0 AS nan"
    response = api_client.post("/api/cypher", json={"query": query, "parameters": {"label": "sofa"}})
    assert response.json() == [{"at": [8, -1.5, 0.4], "nan": None}]
    rejected = api_client.post("/api/cypher", json={"query": "MATCH (o:Object {scene: 'flat'}) DETACH DELETE o"})
    assert rejected.status_code == 400
    assert "scenemem correct" in rejected.json()["error"]
    assert get_json(api_client, "find", text="sofa")


@pytest.mark.parametrize(
    ("path", "status", "expected_message"),
    [
        ("find?text=mug&scene=flot", 400, "'flat'"),
        ("find?scene=flat", 400, "text: Field required"),
        ("find?scene=flat&text=mug&k=many", 400, "k: "),
        ("find?scene=flat&text=mug&near=1,2", 400, "three"),
        ("find?scene=flat&text=mug&at=soon", 400, "not a time"),
        ("route?scene=flat&start=1,2&goal=mug", 400, "three"),
        ("picture?scene=flat&id=o-monday-1-0", 404, "picture"),
        ("nothing", 404, "Not Found"),
    ],
)
def test_invalid_request_returns_status_and_message(api_client, path, status, expected_message):
    response = api_client.get(f"/api/{path}")
    assert response.status_code == status
    assert expected_message in response.json()["error"]


def test_events_route_accepts_object_list_and_json_lines(api_client, scene):
    events = list(apartment.generate_events(scene))
    assert api_client.post("/api/events", json=events[0]).json() == {"added": 1, "skipped": 0}
    assert api_client.post("/api/events", json=events[:10]).json() == {"added": 9, "skipped": 1}
    bom_crlf_body = codecs.BOM_UTF8 + "\r\n\r\n".join(map(json.dumps, events)).encode()
    append_result = api_client.post("/api/events", content=bom_crlf_body, headers=JSON_LINES_HEADERS).json()
    assert append_result == {"added": len(events) - 10, "skipped": 10}
    assert get_json(api_client, "find", scene=scene, text="plant")[0]["label"] == "plant"


def test_invalid_event_reports_index_and_keeps_preceding_events(api_client, memory, scene):
    events = list(apartment.generate_events(scene))[:4]
    events[2]["position"] = [0, 0]
    response = api_client.post("/api/events", json=events)
    assert (response.status_code, response.json()["index"]) == (422, 2)
    assert "position" in response.json()["error"]
    assert memory.store.log.get_seqs(scene, "monday") == {0, 1}
    assert api_client.post("/api/events", content="{}", headers={"content-type": "text/plain"}).status_code == 415
    two_lines = api_client.post("/api/events", content="{}\n{}", headers={"content-type": "application/json"})
    assert "x-ndjson" in two_lines.json()["error"]


def test_event_with_many_unknown_keys_is_rejected_before_validation(api_client, memory, scene):
    events = list(apartment.generate_events(scene))[:3]
    events[2] |= {f"key{index}": 0 for index in range(100_000)}
    response = api_client.post("/api/events", json=events)
    assert (response.status_code, response.json()["index"]) == (422, 2)
    assert "got 100,0" in response.json()["error"]
    assert memory.store.log.get_seqs(scene, "monday") == {0, 1}


@pytest.mark.parametrize(("path", "limit"), [("/api/events", MAX_EVENTS_BYTES), ("/api/cypher", MAX_REQUEST_BYTES)])
def test_oversized_content_length_is_rejected_before_upload(api_client, path, limit):
    connection = http.client.HTTPConnection(api_client.base_url.host, api_client.base_url.port, timeout=30)
    connection.request(
        "POST", path, headers=AUTH_HEADERS | {"content-type": "application/json", "content-length": str(limit + 1)}
    )
    assert connection.getresponse().status == 413
    connection.close()


def test_chunked_body_limit_is_exact(api_client):
    whitespace = b" " * MAX_EVENTS_BYTES
    assert api_client.post("/api/events", content=iter([whitespace]), headers=JSON_LINES_HEADERS).status_code == 200
    assert (
        api_client.post("/api/events", content=iter([whitespace, b" "]), headers=JSON_LINES_HEADERS).status_code == 413
    )


def test_read_only_server_rejects_events(memory, serve_app, scene):
    with serve_app(create_app(memory, read_only=True)) as client:
        assert client.post("/api/events", json=list(apartment.generate_events(scene))).status_code == 404
        assert scene not in client.get("/api/scenes").json()


def test_openapi_references_resolve_and_routes_are_documented(api_client, request):
    response = api_client.get("/openapi.json")
    document = response.json()
    assert set(re.findall(r'"#/([^"]+)"', response.text)) <= {
        f"components/schemas/{name}" for name in document["components"]["schemas"]
    }
    assert {"Frame", "Match", "Route"} <= document["components"]["schemas"].keys()
    documentation = (request.config.rootpath / "docs/http.md").read_text()
    assert [path for path in document["paths"] if path not in documentation] == []


def test_serve_prints_url_and_exits_on_sigint(api_client, memory):
    command = [sys.executable, "-c", "from scenemem.cli import main; main()", "--store", memory.path, "serve"]
    with subprocess.Popen([*command, "--port", "0", "--scene", "flat"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            token = (memory.path / "token").read_text().strip()
            assert re.fullmatch(rf"http://127\.0\.0\.1:\d+/\?scene=flat&token={token}", url)
            page = httpx2.get(url, follow_redirects=True, trust_env=False, timeout=120)
            assert "default-src 'self'" in page.headers["content-security-policy"]
            assert httpx2.post(page.url.join("/api/events"), json=[], trust_env=False).status_code == 401
            wait_until(lambda: httpx2.get(page.url.join("/healthz"), trust_env=False, timeout=120).status_code == 200)
            for path in ("/metrics", "/api/changes/stream", "/api/alerts"):
                assert httpx2.get(page.url.join(path), trust_env=False, timeout=120).status_code == 401
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0


def test_serve_keeps_token_out_of_browser_arguments(cli, tmp_path, monkeypatch):
    opened_urls = Queue()

    def check_redirect_file(server, _):
        url, token = opened_urls.get(timeout=60), (tmp_path / "token").read_text().strip()
        path = Path(unquote(url.removeprefix("file://")))
        assert token not in url
        assert f"url={server.url}/?token={token}" in path.read_text()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600

    monkeypatch.setattr("webbrowser.open", opened_urls.put)
    monkeypatch.setattr(AsgiServer, "run", check_redirect_file)
    cli("serve", "--port", "0", "--open", store=tmp_path)
    assert list(tmp_path.glob("*.html")) == []


def test_events_are_appended_while_reads_are_blocked(serve_app, tmp_path):
    release, blocked_reads = threading.Event(), []

    def block_read(**_):
        blocked_reads.append(None)
        release.wait()
        return []

    with SceneMemory(tmp_path) as memory, serve_app(create_app(memory)) as client, ThreadPoolExecutor(60) as pool:
        memory.changes = block_read
        try:
            reads = [pool.submit(client.get, "/api/changes") for _ in range(60)]
            wait_until(lambda: len(blocked_reads) >= MAX_GRAPH_REQUESTS)
            assert client.post("/api/events", json=make_frame_events(3, "hall")).json()["added"] == 3
            assert client.get("/api/page/server").json()["scenes"] == client.get("/api/scenes").json() == ["hall"]
            assert len(blocked_reads) == MAX_GRAPH_REQUESTS
        finally:
            release.set()
        assert {read.result().status_code for read in reads} == {200}


def test_roomless_doorway_excludes_landmarks_of_the_next_room(api_client, memory, scene):
    lamp = [apartment.make_detection("lamp", (4, 5, 1), (0.3, 0.3, 0.5))]
    waypoints = [((0, 0, 0), "hallway", []), ((4, 0, 0), None, lamp), ((4, 4, 0), "bedroom", lamp)]
    events = []
    for index, (position, room, detections) in enumerate(waypoints):
        predecessor = {"candidates": [{"position": waypoints[index - 1][0]}], "edges": [[0, 1]]} if index else {}
        events.append({"type": "waypoint", "position": position, "room": room, **predecessor})
        events += [{"type": "frame", "position": position, "room": room, "detections": detections}] * 4
    memory.append(
        {"scene": scene, "session": "a", "seq": index, "time": apartment.MONDAY + index} | event
        for index, event in enumerate(events)
    )
    observing_rooms_query = "MATCH (p:Place {scene: $scene})-[:SEES]->() RETURN p.room AS room ORDER BY room"
    assert memory.cypher(observing_rooms_query, {"scene": scene}) == [{"room": "bedroom"}, {"room": None}]
    assert "lamp" not in get_json(api_client, "route", scene=scene, start="0,0,0", goal="4,4,0")["directions"][0]
