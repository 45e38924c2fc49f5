"""Route and patrol planning in a small scene, a large one and an old one, as ratios to the small one.

python -m benchmarks.planning [--objects SMALL LARGE] [--sessions N]
"""

import argparse
import itertools
import random

from benchmarks import campus
from benchmarks.harness import measure_median_ms, measure_seconds, open_temporary_memory
from benchmarks.noisy_detector import build_session_events

RUN_COUNT = 10
REVISITED_ROOM_COUNT = 8
PATROL_DISTANCE_M = 100
FRAMES_PER_VIEWPOINT = 3
VIEW = {"range": 2.8}


def generate_visit(rooms, **frame_fields):
    """Yield the waypoints of a campus visit, with few and noiseless frames: only the size of the graph matters."""
    for room in rooms:
        detections = [
            {"label": label, "score": 0.9, "position": position, "size": (0.4, 0.4, 0.4)}
            for label, position in room.objects
        ]
        for waypoint in campus.generate_waypoints(room):
            yield waypoint
            if waypoint["room"] != "hallway":
                frame = {"type": "frame", "position": (*waypoint["position"][:2], 1.2), "detections": detections}
                yield from [frame | frame_fields] * FRAMES_PER_VIEWPOINT


def generate_daily_visit(rooms, day):
    """Yield a visit to the first rooms, one of which has a backpack at a random position."""
    rng, rooms = random.Random(day), rooms[:REVISITED_ROOM_COUNT]
    index = rng.randrange(len(rooms))
    x, y, _ = rooms[index].door
    backpack = ("backpack", (x + rng.uniform(-1.5, 1.5), y + rng.uniform(2, 4), 0.3))
    rooms[index] = rooms[index]._replace(objects=[*rooms[index].objects, backpack])
    return generate_visit(rooms, view=VIEW)


def build_scene(memory, object_count, session_count):
    """Return the name, the rooms and the number of days of a new scene."""
    scene, rooms = f"{object_count}-{session_count}", list(campus.generate_rooms(object_count))
    visits = (generate_daily_visit(rooms, day) if day else generate_visit(rooms) for day in range(session_count))
    memory.append(build_session_events(scene, "@settings", [{"type": "settings", "align": False}]))
    for day, visit in enumerate(visits):
        memory.append(build_session_events(scene, f"day {day}", visit, day))
    memory.draw_zone("store", [(9, 1), (11, 5)], keep_out=True, scene=scene)
    memory.store.wait_until_projected(scene)
    return scene, rooms, session_count


def measure_scene(memory, scene, rooms, session_count):
    """Return each operation's median milliseconds."""
    start, seqs = rooms[0].door, itertools.count(len(memory.store.log.get_seqs(scene, "live")))

    def plan_route_after_waypoint(offset_m):
        """Append a waypoint at the start, or with `offset_m` at a new place, and plan a route."""
        seq = next(seqs)
        position = (start[0] - offset_m * (seq + 1), *start[1:])
        [waypoint] = build_session_events(scene, "live", [{"type": "waypoint", "position": position}], session_count)
        memory.append([waypoint | {"seq": seq, "time": waypoint["time"] + seq}])
        memory.route(start, rooms[8].door, scene=scene)

    calls = {
        "route of 40 m": lambda: memory.route(start, rooms[8].door, scene=scene),
        "a waypoint, then that route": lambda: plan_route_after_waypoint(0),
        "a new place, then that route": lambda: plan_route_after_waypoint(3),
        "route across the scene": lambda: memory.route(start, rooms[-1].door, scene=scene),
        f"patrol of {PATROL_DISTANCE_M} m": lambda: memory.patrol(PATROL_DISTANCE_M, start, scene=scene),
    }
    metrics = {"first route, which loads the graph": 1000 * measure_seconds(calls["route of 40 m"])}
    return metrics | {name: measure_median_ms(lambda call: call(), [call] * RUN_COUNT) for name, call in calls.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, nargs=2, default=(1000, 100_000), metavar=("SMALL", "LARGE"))
    parser.add_argument("--sessions", type=int, default=365)
    options = parser.parse_args()
    small_count, large_count = options.objects
    with open_temporary_memory() as memory:
        measure_scene(memory, *build_scene(memory, small_count, 3))  # warms up the JVM and the query plans
        small, large, old = (
            measure_scene(memory, *build_scene(memory, *size))
            for size in ((small_count, 2), (large_count, 2), (small_count, options.sessions))
        )
    titles = (f"{small_count:,} objects", f"{large_count:,} objects", f"{options.sessions} sessions")
    print(f"{'ms':36}{titles[0]:>16}{titles[1]:>24}{titles[2]:>24}")
    for name, baseline_ms in small.items():
        cells = (f"{metrics[name]:.1f} ({metrics[name] / baseline_ms:.1f}x)" for metrics in (large, old))
        print(f"{name:36}{baseline_ms:16.1f}" + "".join(f"{cell:>24}" for cell in cells))


if __name__ == "__main__":
    main()
