"""The HTTP API against the calls behind it, and the page against a frame's time.

python -m benchmarks.page [--store STORE] [api] [large] [year] [recording]        default: all

`large` has 100,000 objects, `year` 365 sessions, and `recording` the keyframes of $SCENEMEM_DATA/recordings/lounge.
A STORE keeps those scenes for the next run.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.harness import open_temporary_memory
from scenemem import SceneMemory
from scenemem.ingest.geometry.camera import convert_depth_to_metres
from scenemem.ingest.geometry.poses import extract_quaternion
from scenemem.ingest.geometry.validation import resolve_geometry
from scenemem.ingest.geometry.validation_frames import sample_frame_pairs
from scenemem.ingest.options import SourceOptions
from scenemem.ingest.perception.frames.keyframe_selection import KeyframeSelector
from scenemem.ingest.sources.directory import open_directory
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.keyframes import encode_keyframe
from scenemem.web.application import create_app
from scenemem.web.asgi_server import AsgiServer
from scenemem.web.auth import load_server_token
from scenemem.web.map_tiles import MapTileBuilder
from tests.support.chromium import CHROMIUM_PATH, launch_chromium
from tests.support.page_driver import SKIP_DRAW_CALLS

GRID_SIZE, LARGE_GRID_SIZE = 20, 64  # rooms along each side, each with 25 objects
FRAME_MS = 1000 / 60
ROOMS = ("office", "kitchen", "lab", "store room", "meeting room")
LABELS = ("chair", "desk", "monitor", "plant", "box", "lamp", "cabinet", "mug", "printer", "bin")
ALL_OBJECTS_QUERY = "MATCH (o:Object {scene: 'campus'})-[:WAS]->(s) RETURN o, collect(s)"

FRAME_COUNT = 15
INTERACTIONS = {
    "turning the map": "renderer.setProps({ viewState: { ...camera.pose, rotationOrbit: step } })",
    "dragging the slider": "slider.value = slider.max * (0.99 - step / 100); slider.dispatchEvent(new Event('input'))",
    "a change beside the last": "moveObject(0)",
    "a change elsewhere": "moveObject(Math.floor(ids.length * (step + 0.5) / frames))",
}
KEYFRAME_FOCAL_PX = 140  # of the depth images, about what perception stores
ANIMATION = """async (frames) => {
    const { renderer, camera } = await import("./static/map/map.js");
    const { isDenseMapLoaded } = await import("./static/map/tile-streaming.js");
    const { applyDelta } = await import("./static/rows.js");
    const { state } = await import("./static/state.js");
    const slider = document.querySelector("#time");
    while (!(state.roomPolygons.length || state.tiles.length) || !isDenseMapLoaded())
        await new Promise(requestAnimationFrame);
    // Stops the polling. A software frame lasts so long that each would include several polls.
    Object.defineProperty(document, "hidden", { value: true });
    const ids = (window.objectIds ??= [...state.rows.objects.keys()]);
    const moveObject = (index) => {
        const tables = Object.fromEntries(Object.keys(state.rows).map((name) => [name, []]));
        const [name, session] = [...state.rows.sessions].at(-1);
        tables.sessions.push([name, { ...session, ended: session.ended + 1 }]);
        const row = structuredClone(state.rows.objects.get(ids[index]));
        if (row) tables.objects.push([row.id, row]), (row.states.at(-1).position[2] += 0.01);
        applyDelta({ whole: false, tables });
    };
    document.querySelector("#now").click();
    for (let step = 0; step < frames; step++) {
        %s;
        await new Promise(requestAnimationFrame);
    }
}"""


def generate_campus(scene: str, grid_size: int = GRID_SIZE) -> Iterator[dict[str, Any]]:
    rng, seqs = random.Random(0), itertools.count()
    for x, y in itertools.product(range(0, 6 * grid_size, 6), repeat=2):
        objects = [
            {"label": rng.choice(LABELS), "score": 0.9, "position": (x + i, y + j, 0.4), "size": (0.5, 0.5, 0.8)}
            for i, j in itertools.product((-2, -1, 0, 1, 2), repeat=2)
        ]
        candidates = [{"position": position} for position in ((x - 6, y, 0), (x, y - 6, 0)) if min(position) >= 0]
        edges = [(0, index + 1) for index in range(len(candidates))]
        waypoint = {"type": "waypoint", "position": (x, y, 0), "candidates": candidates, "edges": edges}
        room = rng.choice(ROOMS)
        for event in (waypoint, *[{"type": "frame", "position": (x, y, 1), "detections": objects}] * 3):
            seq = next(seqs)
            yield {"scene": scene, "session": "tour", "seq": seq, "time": 1.7e9 + seq, "room": room, **event}


def generate_year(scene: str) -> Iterator[dict[str, Any]]:
    """Yield a year of daily patrols of four rooms."""
    for day in range(365):
        for event in generate_campus(scene, 2):
            yield event | {"session": f"day {day}", "time": event["time"] + day * 86_400}


def generate_recording(scene: str) -> Iterator[dict[str, Any]]:
    """Yield the recording's keyframes, with no detections, so that no model runs."""
    recording = open_directory(Path(os.environ["SCENEMEM_DATA"], "recordings/lounge"), SourceOptions())
    geometry = resolve_geometry(sample_frame_pairs(recording.read_frames()), SourceOptions(), recording.hints)
    selector = KeyframeSelector()
    for frame in recording.read_frames():
        if selector.select_frame(frame.time, pose := geometry.convert_pose(frame.world_from_camera)):
            images = frame.load_images()
            depth = convert_depth_to_metres(images.depth, geometry.convention.depth_scale)
            view = PosedDepth.from_pose(depth, images.intrinsics, pose).subsample_to_focal_length(KEYFRAME_FOCAL_PX)
            header = {
                "type": "frame",
                "scene": scene,
                "session": "walk",
                "seq": frame.index,
                "time": 1.7e9 + frame.time,
            }
            fields = {"position": pose[:3, 3].tolist(), "orientation": extract_quaternion(pose), "detections": []}
            yield header | fields | {"keyframe": encode_keyframe(view, images.colour)}


def time_fusion(memory: SceneMemory, scene: str) -> None:
    """Append the recording, and compare the CPU time of building its dense map with that of updating it."""

    def complete_index(builder: MapTileBuilder) -> float:
        start = time.process_time()
        while builder.update_index()["more"]:
            pass
        return 1000 * (time.process_time() - start)

    *events, last_event = generate_recording(scene)
    memory.append(events)
    full_ms = complete_index(builder := MapTileBuilder(memory.store, scene))
    print(f"fusing {len(events)} keyframes: {full_ms:.0f} ms")
    memory.append([last_event])
    print_ratio("one more keyframe", complete_index(builder), "fusing all", full_ms)
    print_ratio("after a restart", complete_index(MapTileBuilder(memory.store, scene)), "fusing all", full_ms)


def time_median_ms(call: Callable[[], object], runs: int) -> float:
    durations = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start)
    return 1000 * statistics.median(durations)


def print_ratio(name: str, ms: float, baseline: str, baseline_ms: float) -> None:
    print(f"{name:<36}{ms:8.1f} ms  {ms / baseline_ms:6.2f} x {baseline}")


def time_api(memory: SceneMemory, client: httpx2.Client) -> None:
    def get_api(path: str, **parameters: str) -> httpx2.Response:
        return client.get(f"/api/{path}", params={"scene": "campus", **parameters}).raise_for_status()

    python_ms = time_median_ms(lambda: memory.find("the mug in the lab", scene="campus"), 200)
    print_ratio(
        "find", time_median_ms(lambda: get_api("find", text="the mug in the lab"), 200), "the Python call", python_ms
    )
    full_map_ms = time_median_ms(lambda: get_api("page/rows"), 5)
    print_ratio(
        "the whole map",
        full_map_ms,
        "reading its objects by Cypher",
        time_median_ms(lambda: memory.cypher(ALL_OBJECTS_QUERY), 3),
    )
    version = get_api("page/rows").json()["version"]
    print_ratio(
        "polling for changes",
        time_median_ms(lambda: get_api("page/rows", since=version), 200),
        "the whole map",
        full_map_ms,
    )

    bodies = ["\n".join(map(json.dumps, generate_campus(f"copy {index}"))).encode() for index in range(6)]
    headers = {"content-type": "application/x-ndjson"}
    python_ms = time_median_ms(lambda: memory.append(bodies.pop().splitlines()), 3)
    post_ms = time_median_ms(
        lambda: client.post("/api/events", content=bodies.pop(), headers=headers).raise_for_status(), 3
    )
    print_ratio("30,000 detections", post_ms, "the Python call", python_ms)


def time_page(url: str, scene: str) -> None:
    """Measure the CPU time of the page's own thread. Draw calls are dropped: with no GPU they take seconds."""
    with launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 860})
        page.add_init_script(SKIP_DRAW_CALLS)
        page.goto(url)
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def measure_busy_ms(interaction: str) -> float:
            page.evaluate(ANIMATION % interaction, FRAME_COUNT)
            metrics = {metric["name"]: metric["value"] for metric in devtools.send("Performance.getMetrics")["metrics"]}
            return 1000 * float(metrics["TaskDuration"])

        print(f"{scene}: opening the page: {measure_busy_ms(''):.0f} ms")
        for name, interaction in INTERACTIONS.items():
            warmup_ms = measure_busy_ms(interaction)
            print_ratio(
                f"{scene}: {name}",
                (measure_busy_ms(interaction) - warmup_ms) / FRAME_COUNT,
                "a frame at 60 Hz",
                FRAME_MS,
            )


PREPARE_SCENE: dict[str, Callable[[SceneMemory, str], object]] = {
    "recording": time_fusion,
    "year": lambda memory, scene: memory.append(generate_year(scene)),
    "large": lambda memory, scene: memory.append(generate_campus(scene, LARGE_GRID_SIZE)),
}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--store")
    parser.add_argument("parts", nargs="*", default=["api", *PREPARE_SCENE])
    arguments = parser.parse_args()
    with SceneMemory(arguments.store) if arguments.store else open_temporary_memory() as memory:
        asgi_server = AsgiServer("127.0.0.1", 0, token := load_server_token(memory.path))
        server_thread = threading.Thread(target=asgi_server.run, args=[create_app(memory)])
        server_thread.start()
        try:
            for part in arguments.parts:
                if part == "api":
                    memory.append(generate_campus("campus"))
                    options = {"headers": {"authorization": f"Bearer {token}"}, "trust_env": False, "timeout": 120}
                    with httpx2.Client(base_url=asgi_server.url, **options) as client:
                        time_api(memory, client)
                elif not CHROMIUM_PATH or (part == "recording" and "SCENEMEM_DATA" not in os.environ):
                    print(f"{part}: skipped. It needs chromium on PATH, and a recording needs SCENEMEM_DATA")
                else:
                    if part not in memory.scenes():
                        PREPARE_SCENE[part](memory, part)
                    memory.store.wait_until_projected()
                    time_page(asgi_server.make_link("/", scene=part), part)
        finally:
            asgi_server.stop()
            server_thread.join()


if __name__ == "__main__":
    main()
