"""The cost of following changes in a small scene and a large one, and after 15 daily patrols and a year of them.

python -m benchmarks.following [--objects N N] [--days N]
"""

import argparse
import itertools
import statistics

from benchmarks import campus
from benchmarks.age import BASELINE_DAY, OBJECT_COUNT, generate_patrol
from benchmarks.harness import measure_median_ms, measure_seconds, open_temporary_memory
from benchmarks.noisy_detector import build_session_events
from scenemem.query.alerts import AlertService

RUN_COUNT = 20
FRAME_COUNT = 16  # enough to find a position empty


def generate_survey(object_count):
    """Yield three noise-free frames of each room, which is the cheapest way to a large scene."""
    for room in campus.generate_rooms(object_count):
        detections = [{"label": label, "score": 0.9, "position": position} for label, position in room.objects]
        yield from [{"type": "frame", "position": room.door, "room": room.category, "detections": detections}] * 3


def append_move(memory, scene, day, index):
    """Move a wheelchair back or forth in a corner of the scene, in a session of its own, later on `day`."""
    detection = {"label": "wheelchair", "score": 0.9, "position": (-50, 2 if index % 2 else -2, 0.5)}
    frame = {"type": "frame", "position": (-51, 0, 1), "view": {"range": 4}, "detections": [detection]}
    memory.append(build_session_events(scene, f"move {day} {index}", [frame] * FRAME_COUNT, day + 0.5 + index / 200))


def measure_following_ms(memory, scene, day):
    move_indexes = itertools.count()

    def wait_for_move():
        append_move(memory, scene, day, next(move_indexes))
        assert any(change.label == "wheelchair" for change in follower)

    def measure_poll_s():
        append_move(memory, scene, day, next(move_indexes))
        memory.store.wait_until_projected(scene)
        return measure_seconds(follower.poll_changes)

    append_move(memory, scene, day, next(move_indexes))
    memory.store.wait_until_projected(scene)
    costs = {"index the changes so far": 1000 * measure_seconds(memory.follow_changes, scene=scene)}
    follower = memory.follow_changes(scene=scene, timeout_s=60)
    costs["poll, with no change"] = measure_median_ms(lambda _: follower.poll_changes(), range(RUN_COUNT))
    costs["poll, with a move"] = 1000 * statistics.median(measure_poll_s() for _ in range(RUN_COUNT))
    costs["from append to delivery"] = measure_median_ms(lambda _: wait_for_move(), range(RUN_COUNT))
    costs["open another follower"] = measure_median_ms(
        lambda _: AlertService(memory.store, lambda: memory.lookup).follow_changes(scene=scene), range(RUN_COUNT)
    )
    return costs


def print_ratios(titles, baseline, final):
    print(f"{'ms':28}{titles[0]:>16}{titles[1]:>16}{'ratio':>8}")
    for name in baseline:
        print(f"{name:28}{baseline[name]:16.1f}{final[name]:16.1f}{final[name] / baseline[name]:8.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, nargs=2, default=[1000, 100_000])
    parser.add_argument("--days", type=int, default=365)
    arguments, results = parser.parse_args(), []
    with open_temporary_memory() as memory:
        for scene, object_count in zip(("warm-up", "small", "large"), [100, *arguments.objects], strict=True):
            memory.append(build_session_events(scene, "survey", generate_survey(object_count)))
            results.append(measure_following_ms(memory, scene, day=0))
        print_ratios([f"{count:,} objects" for count in arguments.objects], *results[-2:])

        rooms = list(campus.generate_rooms(OBJECT_COUNT))
        for scene, day_count in (("new flat", BASELINE_DAY), ("old flat", arguments.days)):
            patrols = (generate_patrol(rooms, day) for day in range(1, day_count + 1))
            memory.append(event | {"scene": scene} for patrol in patrols for event in patrol)
            results.append(measure_following_ms(memory, scene, day_count))
        print_ratios([f"{count} sessions" for count in (BASELINE_DAY, arguments.days)], *results[-2:])


if __name__ == "__main__":
    main()
