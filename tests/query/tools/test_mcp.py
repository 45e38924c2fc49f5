"""Tests of `scenemem mcp` with the official SDK's client."""

import base64
import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx2
from mcp import StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from scenemem import SceneMemory
from scenemem.mcp_server import McpServerConfig, create_mcp_server
from scenemem.query.tools import ToolDispatcher, ToolResponse
from tests.support.http_token import AUTH_HEADERS, TOKEN
from tests.support.log_samples import make_frame_events
from tests.support.mcp_client import run_mcp_session

CLI_ARGUMENTS = ["-c", "from scenemem.cli import main; main()"]
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


async def check_find_and_route(client):
    find_result = await client.call_tool("find", {"text": "my backpack"})
    route_result = await client.call_tool("route", {"goal": find_result.structured_content["matches"][0]["id"]})
    assert find_result.structured_content["matches"][0]["room"] == "living room"
    assert "backpack" in route_result.structured_content["directions"][-1]
    assert all(len(result.content[0].text) < 500 for result in (find_result, route_result))  # an upper bound on tokens


@contextmanager
def serve_over_http(memory, scene, **environment):
    command = [sys.executable, *CLI_ARGUMENTS, "--store", memory.path, "mcp", "--scene", scene, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            yield next(line for line in server.stderr if line.startswith("Serving")).split()[-1]
        finally:
            server.terminate()


def test_stdio_transport_lists_and_calls_tools_of_one_scene(memory, apartment_scene, scene, jpeg):
    memory.append(make_frame_events(1, scene))

    async def run_client(client):
        listed_tools = (await client.list_tools()).tools
        assert len(listed_tools) == 11
        assert all(tool.annotations.read_only_hint for tool in listed_tools)
        assert [tool.name for tool in listed_tools if not tool.output_schema] == ["picture", "look"]
        await check_find_and_route(client)
        picture = await client.call_tool("picture", {"object": "backpack"})
        assert (picture.content[1].mime_type, base64.b64decode(picture.content[1].data)) == ("image/jpeg", jpeg)
        assert picture.structured_content is None
        assert (await client.call_tool("list_scenes", {})).structured_content == {"scenes": [apartment_scene]}
        rejected = await client.call_tool("find", {"query": "mug"})
        assert rejected.is_error
        assert "Call find(text" in rejected.content[0].text

    arguments = [*CLI_ARGUMENTS, "--store", str(memory.path), "mcp", "--scene", apartment_scene]
    run_mcp_session(
        StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)), run_client, mode="legacy"
    )


def test_http_requires_generated_token_and_checks_origin(memory, apartment_scene):
    with serve_over_http(memory, apartment_scene) as url:
        assert url.startswith("http://127.0.0.1:")
        run_mcp_session(url, check_find_and_route)
        run_mcp_session(url, check_find_and_route, mode="legacy")
        assert httpx2.post(url.partition("?")[0], json=PING, trust_env=False).status_code == 401
        headers = {"Origin": "https://other.example"}
        assert httpx2.post(url, json=PING, headers=headers, trust_env=False).status_code == 403


def test_http_accepts_configured_token_as_header(memory, apartment_scene):
    with serve_over_http(memory, apartment_scene, SCENEMEM_TOKEN=TOKEN) as url:
        client = httpx2.AsyncClient(headers=AUTH_HEADERS | {"Host": "robot.example"}, trust_env=False, timeout=120)
        run_mcp_session(streamable_http_client(url.partition("?")[0], http_client=client), check_find_and_route)


def test_startup_fails_with_unknown_scene(cli, apartment_scene):
    assert apartment_scene in cli("mcp", "--scene", "tools-flt", status=1).output


def test_slow_read_returns_error_and_succeeds_when_repeated(memory):
    tools, is_started = memory.tools(), threading.Event()
    tools.call = lambda *_: is_started.wait() and ToolResponse('{"scenes": []}')

    async def run_client(client):
        try:
            first_result = await client.call_tool("list_scenes", {})
        finally:
            is_started.set()
        assert first_result.is_error
        assert "Repeat this call" in first_result.content[0].text
        assert not (await client.call_tool("list_scenes", {})).is_error

    run_mcp_session(create_mcp_server(tools, McpServerConfig(read_timeout_s=2)), run_client)


def test_confined_tools_reveal_no_other_scene(memory, apartment_scene, scene):
    def create_tools(name):
        return ToolDispatcher(
            memory.store, memory.lookup, memory.router, scene=name, corrections=True, is_confined=True
        )

    memory.append(make_frame_events(1, scene))
    tools = create_tools(scene)
    assert tools.call("describe_scene", {"scene": scene}).data["scene"] == scene
    for name, arguments in [
        ("find", {"text": "backpack", "scene": apartment_scene}),
        ("add_note", {"id": "o-a-0-0", "text": "a note", "scene": apartment_scene}),
        ("cypher", {"query": "MATCH (s:Scene) RETURN s.name"}),
    ]:
        response = tools.call(name, arguments)
        assert response.failed
        assert "confined" in response.text
    assert create_tools("purged").call("describe_scene").text == "The scene 'purged' has no events."


def test_confined_cypher_is_available_until_another_scene_is_added(tmp_path):
    with SceneMemory(tmp_path) as memory:
        memory.append(make_frame_events(1, "hall"))
        tools = ToolDispatcher(memory.store, memory.lookup, memory.router, scene="hall", is_confined=True)
        memory.store.run_cypher = lambda *_, **__: [{"name": "hall"}]
        assert "cypher" in tools.list_available_tools()
        assert tools.call("cypher", {"query": "RETURN 1"}).data["rows"] == [["hall"]]

        def add_scene_during_query(*_, **__):
            memory.append(make_frame_events(1, "vault"))
            return [{"name": "vault"}]

        memory.store.run_cypher = add_scene_during_query
        assert "confined" in tools.call("cypher", {"query": "RETURN 1"}).text


def test_correction_tools_are_annotated_as_writes(memory):
    listed_tools = run_mcp_session(
        create_mcp_server(memory.tools(corrections=True)), lambda client: client.list_tools()
    ).tools
    destructive_by_name = {
        tool.name: tool.annotations.destructive_hint for tool in listed_tools if not tool.annotations.read_only_hint
    }
    assert len(destructive_by_name) == 11
    assert [name for name, is_destructive in destructive_by_name.items() if not is_destructive] == [
        "add_note",
        "add_object",
    ]
