"""Measures the data association of instances over repeated sessions, on the object boxes of real rooms (3RScan).

SCENEMEM_DATA=... python -m benchmarks.instances [--sessions N] [--rooms N]
"""

import argparse
import json
import os
import random
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.noisy_detector import build_session_events
from benchmarks.noisy_instances import generate_noisy_instances
from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.fold.tracking.track import make_track_id
from scenemem.memory.log import open_log

INSTANCES_PER_FRAME = 4  # in random order, so that rivals for one object arrive in different frames


def score_room(log, scene, scan, session_count, rng):
    """Fold `session_count` sessions of an unchanged room, and return the counts of the outcomes."""
    objects = {obj["id"]: (obj["label"], obj["center"], obj["size"]) for obj in scan}
    labels, yaw_by_key = sorted({obj["label"] for obj in scan}), {obj["id"]: obj["yaw_deg"] for obj in scan}
    log.append(build_session_events(scene, "@settings", [{"type": "settings", "align": False}]))
    key_by_track_id = {}
    for day in range(session_count):
        reports = list(generate_noisy_instances(rng, objects, labels))
        rng.shuffle(reports)
        frames = []
        for index, (key, detection) in enumerate(reports):
            seq, detection_index = divmod(index, INSTANCES_PER_FRAME)
            if detection_index == 0:
                frames.append({"type": "frame", "position": (0, 0, 0), "detections": []})
            frames[-1]["detections"].append(detection | {"yaw_deg": yaw_by_key.get(key, 0)})
            key_by_track_id[make_track_id(f"day{day}", seq, detection_index)] = key
        frames[-1]["view"] = {"range": 20}
        log.append(build_session_events(scene, f"day{day}", frames, day))
    runner, start_s = FoldRunner(log, scene), time.process_time()
    runner.fold_to_offset(log.get_head(scene).offset)
    counts = Counter(seconds=time.process_time() - start_s, instances=len(key_by_track_id), objects=len(objects))
    counts["reports"] = sum(key is not None for key in key_by_track_id.values())
    report_counts = {}  # by key: the most reports that one node has, among the nodes that stand for that object
    for row in runner.tables.objects.values():
        keys = Counter(key_by_track_id[track_id] for seen_in in row.seen_in for track_id in seen_in.sightings)
        key, count = keys.most_common(1)[0]
        counts["nodes"] += 1
        if key is not None:
            report_counts[key] = max(report_counts.get(key, 0), count)
    return counts + Counter(found=len(report_counts), correct_reports=sum(report_counts.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=30)
    parser.add_argument("--rooms", type=int, default=32)
    options, rng, counts = parser.parse_args(), random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as directory, closing((log := open_log(Path(directory))).database):
        for path in sorted(Path(os.environ["SCENEMEM_DATA"], "rescans").iterdir())[: options.rooms]:
            counts += score_room(log, path.stem, json.loads(path.read_bytes())["first"], options.sessions, rng)
    print(f"after {options.sessions} sessions: {counts['nodes']:,} nodes for {counts['objects']:,} objects")
    print(f"precision {counts['found'] / counts['nodes']:.1%}, recall {counts['found'] / counts['objects']:.1%}")
    print(f"instances assigned to their object's node: {counts['correct_reports'] / counts['reports']:.1%}")
    print(f"{counts['instances'] / counts['seconds']:,.0f} instances/s")


if __name__ == "__main__":
    main()
