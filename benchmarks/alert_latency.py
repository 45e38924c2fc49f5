"""The time from the append of the frames that confirm a change to its arrival at each kind of consumer.

All consumers follow at once. The command and `scenemem serve`, which also posts the webhook, are separate processes.

python -m benchmarks.alert_latency
"""

import json
import queue
import re
import statistics
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from benchmarks.following import append_move, generate_survey
from benchmarks.harness import open_temporary_memory
from benchmarks.noisy_detector import build_session_events

SCENE, OBJECT_COUNT, MOVE_COUNT = "latency", 1000, 20
WARM_UP_COUNT = 2  # moves, during which the processes start
TIMEOUT_S = 120


def start_command(stack, memory, *arguments):
    command = [Path(sys.executable).with_name("scenemem"), "--store", memory.path, *arguments]
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(process.terminate)
    return process.stdout


def record_arrivals(changes):
    """Return a queue that receives the time at which each of `changes` arrives."""
    arrivals = queue.SimpleQueue()
    threading.Thread(target=lambda: [arrivals.put(time.perf_counter()) for _ in changes], daemon=True).start()
    return arrivals


def start_webhook_receiver(stack, memory):
    arrivals = queue.SimpleQueue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            arrivals.put(time.perf_counter())
            self.send_response_only(204)
            self.end_headers()

    server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    memory.alerts.add_rule("latency", f"http://127.0.0.1:{server.server_port}", scene=SCENE)
    return arrivals


def start_consumers(stack, memory):
    """Return each consumer's queue of arrival times."""
    follower = memory.follow_changes(scene=SCENE)
    webhook_arrivals, offset = start_webhook_receiver(stack, memory), follower.offset
    lines = start_command(stack, memory, "changes", "--follow", "--scene", SCENE, "--after", str(offset))
    link = start_command(stack, memory, "serve", "--port", "0").readline()
    origin, query = re.search(r"(http://\S+)/\?(\S+)", link).groups()
    stream = build_opener(ProxyHandler({})).open(f"{origin}/api/changes/stream?{query}&scene={SCENE}")
    return {
        "Python iterator": record_arrivals(next(follower) for _ in range(WARM_UP_COUNT + MOVE_COUNT)),
        "changes --follow": record_arrivals(lines),
        "server-sent events": record_arrivals(line for line in stream if line.startswith(b"data:")),
        "webhook": webhook_arrivals,
    }


def print_latencies(memory):
    memory.append(build_session_events(SCENE, "survey", generate_survey(OBJECT_COUNT)))
    append_move(memory, SCENE, 0, 0)
    with ExitStack() as stack:
        consumers = start_consumers(stack, memory)
        latencies_ms = {name: [] for name in consumers}
        for index in range(1, 1 + WARM_UP_COUNT + MOVE_COUNT):
            start_time = time.perf_counter()
            append_move(memory, SCENE, 0, index)
            for name, arrivals in consumers.items():
                latencies_ms[name].append(1000 * (arrivals.get(timeout=TIMEOUT_S) - start_time))
    print(f"{'ms':24}{'median':>10}{'maximum':>10}")
    for name, values in latencies_ms.items():
        print(f"{name:24}{statistics.median(values[WARM_UP_COUNT:]):10.0f}{max(values[WARM_UP_COUNT:]):10.0f}")


if __name__ == "__main__":
    with open_temporary_memory() as memory:
        print_latencies(memory)
