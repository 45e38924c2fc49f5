"""Runs the commands of docs/patrols.md, with simulated detections in place of the robot."""

import json
import math
import re
import shlex
import threading
import time
from contextlib import ExitStack

import httpx2
import pytest

from scenemem.commands import ros, serve
from scenemem.web.asgi_server import AsgiServer
from tests.support.events import DAY_S, make_detection, make_view_frames, make_waypoint_path
from tests.support.log_samples import wait_until
from tests.support.webhook_receiver import run_webhook_receiver
from tests.test_docs import extract_code_blocks

PATH = [(x, 0, 0) for x in range(0, 13, 2)]
FURNITURE = [make_detection("bench", (0, 2, 0.3)), make_detection("plant", (8, -2, 0.5))]


def list_objects(day):
    """The extinguisher goes on day 3, the wheelchair is away on day 4, and a cart arrives on day 6."""
    objects = [*FURNITURE, make_detection("wheelchair", (12 if day == 4 else 2, 1.5, 0.5), size=(0.7, 0.7, 0.9))]
    objects += [make_detection("fire extinguisher", (10, -1.5, 1), size=(0.2, 0.2, 0.5))] * (day < 3)
    return objects + [make_detection("cart", (6, 0, 0.5), size=(0.9, 0.6, 1))] * (day >= 6)


def make_daily_session(scene, day):
    events, start_time = [], time.time() - (7 - day) * DAY_S - 3600
    for waypoint in make_waypoint_path(PATH if day < 6 else PATH[:3], room="corridor"):  # the cart blocks the rest
        camera_position = (*waypoint["position"][:2], 1)
        visible = [item for item in list_objects(day) if math.dist(item["position"], camera_position) < 4]
        events += [waypoint, *make_view_frames(*visible, count=5, camera_position=camera_position, view={"range": 4})]
    header = {"scene": scene, "session": f"day-{day}"}
    return [event | header | {"seq": seq, "time": start_time + seq} for seq, event in enumerate(events)]


class GuideShell:
    """Interprets the page's lines. `outputs` has the last output of each scenemem command."""

    def __init__(self, memory, cli, scene, webhook, exit_stack, monkeypatch):
        self.memory, self.cli, self.scene, self.webhook = memory, cli, scene, webhook
        self.exit_stack, self.monkeypatch = exit_stack, monkeypatch
        self.day, self.outputs, self.server = 0, {}, None

    def run_block(self, block):
        for line in block.splitlines():
            program, *arguments = shlex.split(line.replace("--scene home", f"--scene {self.scene}").removesuffix("&"))
            if program == "scenemem":
                self.run_scenemem(arguments)
            elif program == "export":
                self.monkeypatch.setenv(arguments[0].partition("=")[0], self.webhook)
            elif program == "curl":
                url = arguments[-1].replace("localhost:8470", self.server.url)
                wait_until(lambda url=url: httpx2.get(url, trust_env=False, timeout=120).is_success, 60)
            else:
                assert program in ("source", "ros2", "kill")
                self.run_block("\n".join(re.findall(r"\$\((.+)\)", line)))

    def run_scenemem(self, arguments):
        if arguments[0] == "ros":
            context = ros.command.make_context("ros", arguments[1:])
            assert context.params["ros_args"] == ()
            self.memory.append(make_daily_session(context.params["scene"], self.day))
            self.day += 1
        elif arguments[0] == "serve":
            self.start_server(arguments)
        else:
            self.outputs[arguments[0]] = self.cli(*arguments).stdout

    def start_server(self, arguments):
        """Run `serve` on a thread, outside click's test runner, which is not thread-safe."""
        run, servers = AsgiServer.run, []
        self.monkeypatch.setattr(AsgiServer, "run", lambda server, app: (servers.append(server), run(server, app)))
        options = {"args": [*arguments[1:], "--port", "0", "--no-open"], "obj": self.memory.path}
        thread = threading.Thread(target=serve.command.main, kwargs=options | {"standalone_mode": False}, daemon=True)
        thread.start()
        wait_until(lambda: servers)
        [self.server] = servers
        self.exit_stack.callback(thread.join)
        self.exit_stack.callback(self.server.stop)


@pytest.fixture
def receiver(memory):
    with run_webhook_receiver() as server:
        yield server
    for status in memory.alerts.list_rules():
        memory.alerts.remove_rule(status.rule.name)


def test_a_week_of_patrols_raises_both_alerts(memory, cli, scene, receiver, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *setup_blocks, daily_block, review_block = extract_code_blocks("patrols.md", "sh")
    with ExitStack() as exit_stack:
        shell = GuideShell(memory, cli, scene, receiver.url, exit_stack, monkeypatch)
        for block in setup_blocks + [daily_block] * 7:
            shell.run_block(block)
        wait_until(lambda: len(receiver.requests) >= 3, 120)
        shell.run_block(review_block)
    alerts = {request.body["kind"]: request.body for request in receiver.requests}
    [example] = extract_code_blocks("patrols.md", "json")
    assert len(receiver.requests) == 3
    assert json.loads(example).items() <= alerts["missing"].items()
    assert (alerts["present"]["rule"], alerts["present"]["label"]) == ("exit blocked", "cart")
    assert (tmp_path / "map_keepout.yaml").exists()
    assert json.loads(shell.outputs["patrol"])["poses"]
    assert re.findall(r"^(\w+)  +(\w+)", shell.outputs["changes"], re.MULTILINE)[1:] == [
        ("missing", "fire"),
        ("moved", "wheelchair"),
        ("moved", "wheelchair"),
        ("appeared", "cart"),
    ]
    assert "cart" in shell.outputs["cypher"]
    assert "wheelchair" in shell.outputs["find"]
