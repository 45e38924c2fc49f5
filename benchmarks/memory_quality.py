"""Measures object mapping, change detection and session alignment on Matterport3D buildings and 3RScan rescans.

SCENEMEM_DATA=... python -m benchmarks.memory_quality [--buildings N]
"""

import argparse
import gzip
import json
import logging
import math
import os
import random
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import networkx

from benchmarks.harness import open_temporary_memory
from benchmarks.noisy_detector import build_session_events, generate_noisy_frames
from scenemem.memory.geometry.transforms import RigidTransform

SENSOR_RANGE_M = 2.5
RANGE_MARGIN_M = 0.5  # a change closer than this to the range limit is not scored
MATCH_RADIUS_M = 0.3  # from an object to its ground truth
CONFIDENCE_BINS = (0, 0.95, 0.99, 1)
OBJECTS_QUERY = (
    "MATCH (o:Object {scene: $scene}) RETURN o {.id, .label, .position, .status, .last_session, .confidence} AS row"
)


def query_objects(memory, scene):
    return {record["row"]["id"]: record["row"] for record in memory.cypher(OBJECTS_QUERY, {"scene": scene})}


def match_ground_truth(ground_truth, rows_by_id):
    """Greedily match ground-truth objects to rows with the same label, nearest first. Return the row id by key."""
    pairs = sorted(
        (distance_m, key, row["id"])
        for key, (label, position) in ground_truth.items()
        for row in rows_by_id.values()
        if row["label"] == label and (distance_m := math.dist(position, row["position"])) <= MATCH_RADIUS_M
    )
    matches = {}
    for _, key, object_id in pairs:
        if key not in matches and object_id not in matches.values():
            matches[key] = object_id
    return matches


def score_building(memory, scene, building, rng, outcomes_by_metric):
    viewpoints = building["viewpoints"]
    viewpoint_graph = networkx.Graph({index: viewpoint["neighbours"] for index, viewpoint in enumerate(viewpoints)})
    trajectory = [viewpoints[index] for index in networkx.dfs_preorder_nodes(viewpoint_graph)]
    ground_truth = {obj["id"]: (obj["label"], obj["position"]) for obj in building["objects"]}
    labels = sorted({label for label, _ in ground_truth.values()})

    def append_visit(scene, day, visited_viewpoints, objects):
        frames = []
        for viewpoint in visited_viewpoints:
            visible_objects = [
                obj for obj in objects.values() if math.dist(obj[1], viewpoint["position"]) <= SENSOR_RANGE_M
            ]
            frames += generate_noisy_frames(
                rng, viewpoint["position"], visible_objects, labels, view={"range": SENSOR_RANGE_M}
            )
        memory.append(build_session_events(scene, f"day{day}", frames, day))
        return query_objects(memory, scene)

    frames = (
        frame
        for viewpoint in trajectory
        for frame in generate_noisy_frames(
            rng, viewpoint["position"], [ground_truth[key] for key in viewpoint["sees"]], labels
        )
    )
    memory.append(build_session_events(f"{scene} once", "day0", frames))
    rows_by_id = query_objects(memory, f"{scene} once")
    matched_ids = set(match_ground_truth(ground_truth, rows_by_id).values())
    match_count = len(matched_ids)
    for object_id, row in rows_by_id.items():
        lower, upper = next(limits for limits in pairwise(CONFIDENCE_BINS) if row["confidence"] <= limits[1])
        outcomes_by_metric[f"correct, at confidence {lower} to {upper}"].append(object_id in matched_ids)
    outcomes_by_metric["objects: precision"] += [index < match_count for index in range(len(rows_by_id))]
    outcomes_by_metric["objects: recall"] += [index < match_count for index in range(len(ground_truth))]

    initial_matches = match_ground_truth(ground_truth, append_visit(scene, 0, trajectory, ground_truth))
    visited_viewpoints = trajectory[: len(trajectory) * 3 // 5]
    change_types = {key: rng.choices(["unchanged", "removed", "moved"], [84, 8, 8])[0] for key in ground_truth}
    changed_scene = {key: obj for key, obj in ground_truth.items() if change_types[key] != "removed"}
    for key in (key for key in ground_truth if change_types[key] == "moved"):
        changed_scene[key] = (
            ground_truth[key][0],
            [value + rng.uniform(-0.9, 0.9) for value in rng.choice(visited_viewpoints)["position"]],
        )
    final_rows = append_visit(scene, 1, visited_viewpoints, changed_scene)
    changed_label_counts = Counter(ground_truth[key][0] for key in ground_truth if change_types[key] != "unchanged")
    for key, object_id in initial_matches.items():
        row = final_rows.get(object_id, {})
        distance_m = min(math.dist(ground_truth[key][1], viewpoint["position"]) for viewpoint in visited_viewpoints)
        if change_types[key] == "unchanged":
            outcomes_by_metric["unchanged, but taken for gone"].append(row.get("status") != "present")
        elif distance_m < SENSOR_RANGE_M - RANGE_MARGIN_M and changed_label_counts[ground_truth[key][0]] == 1:
            # Only changes that are in range and have a unique label are scored.
            if change_types[key] == "removed":
                outcomes_by_metric["taken, and noticed"].append(row.get("status") == "missing")
            else:
                outcomes_by_metric["moved, and followed"].append(
                    bool(row) and math.dist(row["position"], changed_scene[key][1]) < MATCH_RADIUS_M
                )

    by_x = sorted(trajectory, key=lambda viewpoint: viewpoint["position"][0])
    append_visit(f"{scene} halves", 0, by_x[: len(by_x) * 2 // 5], ground_truth)
    append_visit(f"{scene} halves", 1, by_x[len(by_x) * 3 // 5 :], ground_truth)
    outcomes_by_metric["another wing, left in place"].append(
        memory.alignment(f"{scene} halves", "day1").source != "estimated"
    )


def score_rescan(memory, scene, room, rescan, rng, outcomes_by_metric):
    def append_scan(scene, day, objects, yaw_deg=0.0, translation=(0, 0, 0)):
        session_from_scene = RigidTransform.from_yaw(yaw_deg, translation)
        detections = [
            {
                "label": obj["label"],
                "score": 0.9,
                "position": session_from_scene(obj["center"]),
                "size": obj["size"],
            }
            | {"yaw_deg": obj["yaw_deg"] + yaw_deg}
            for obj in objects
        ]
        frame = {
            "type": "frame",
            "position": session_from_scene((0, 0, 0)),
            "view": {"range": 20},
            "detections": detections,
        }
        memory.append(build_session_events(scene, f"day{day}", [frame] * 12, day))
        rows = query_objects(memory, scene).items()
        return {
            object_id: row
            for object_id, row in rows
            if (row["status"], row["last_session"]) == ("present", f"day{day}")
        }

    ground_truth = {obj["id"]: (obj["label"], obj["center"]) for obj in rescan["objects"]}
    append_scan(scene, 0, room["first"])
    rows_by_id = append_scan(
        scene, 1, rescan["objects"], rng.uniform(0, 360), (rng.uniform(-8, 8), rng.uniform(-8, 8), 0)
    )
    outcomes_by_metric["rescans: aligned from a random frame"].append(
        len(match_ground_truth(ground_truth, rows_by_id)) >= 0.6 * len(ground_truth)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--buildings", type=int, default=60)
    building_count, data_directory = parser.parse_args().buildings, Path(os.environ["SCENEMEM_DATA"])
    logging.getLogger("scenemem").setLevel(logging.ERROR)
    rng, outcomes_by_metric = random.Random(0), defaultdict(list)
    with open_temporary_memory() as memory:
        for path in sorted((data_directory / "buildings").iterdir())[:building_count]:
            score_building(memory, path.name, json.loads(gzip.decompress(path.read_bytes())), rng, outcomes_by_metric)
        for path in sorted((data_directory / "rescans").iterdir()):
            room = json.loads(path.read_bytes())
            for index, rescan in enumerate(room["later"]):
                score_rescan(memory, f"{path.stem} {index}", room, rescan, rng, outcomes_by_metric)
    for metric, outcomes in outcomes_by_metric.items():
        print(f"{metric:40}{fmean(outcomes):7.1%} of {len(outcomes):,}")


if __name__ == "__main__":
    main()
