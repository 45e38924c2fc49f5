"""Fits the re-identification weights to 3RScan rescans, and evaluates the fold by cross-validation over rooms.

SCENEMEM_DATA=... python -m benchmarks.fit_identity
"""

import json
import math
import os
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize

from benchmarks.noisy_detector import build_session_events
from scenemem.memory.fold.config import FoldConfig
from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.fold.stages.frame_pipeline import FramePipelineConfig
from scenemem.memory.fold.tracking.reidentification import PairFeatures, ReidentificationConfig, Reidentifier
from scenemem.memory.log import open_log

SPLIT_COUNT = 8  # of the cross-validation
MIN_MOVE_DISTANCE_M = 0.5
MOVED_EXAMPLE_WEIGHT = 3  # only one object in 25 moves, but those are the ones that users ask about


class RescanPair:
    """A room's reference scan and one rescan, as two sessions of a scene. Objects are identified by list index."""

    def __init__(self, log, scene, room, rescan):
        self._log, self._scene, self._scans = log, scene, (room["first"], rescan["objects"])
        for day, objects in enumerate(self._scans):
            detections = [
                {"label": obj["label"], "score": 0.9, "position": obj["center"], "size": obj["size"]}
                | {"yaw_deg": obj["yaw_deg"]}
                for obj in objects
            ]
            frame = {"type": "frame", "position": (0, 0, 0), "view": {"range": 20}, "detections": detections}
            log.append(build_session_events(scene, f"day{day}", [frame] * 12, day))
        index_by_id = {obj["id"]: index for index, obj in enumerate(room["first"])}
        ambiguous_ids = {object_id: group for group in room["look_alikes"] for object_id in group}
        self.correct_matches = [  # for each rescan object: the acceptable reference indices, or {None} if it is new
            {index_by_id[other] for other in ambiguous_ids.get(obj["id"], [obj["id"]]) if other in index_by_id}
            if obj["id"] in index_by_id
            else {None}
            for obj in rescan["objects"]
        ]
        self.has_moved = [
            obj["id"] in index_by_id.keys() & rescan["moved"]
            and math.dist(obj["center"], room["first"][index_by_id[obj["id"]]]["center"]) > MIN_MOVE_DISTANCE_M
            for obj in rescan["objects"]
        ]

    def fold_scene(self, config=FoldConfig()):
        """Return the object registry, the tracks of the reference scan, and the tracks of the rescan."""
        runner = FoldRunner(self._log, self._scene, config=config)
        runner.fold_to_offset(self._log.get_head(self._scene).offset)
        registry = runner.scene.objects
        tracks = (
            [registry.find_track(f"o-day{day}-0-{index}") for index in range(len(scan))]
            for day, scan in enumerate(self._scans)
        )
        return registry, *tracks

    def evaluate_identities(self, config):
        """Return, for each rescan object, whether the fold gave it a correct identity."""
        registry, reference_tracks, rescan_tracks = self.fold_scene(config)
        index_by_track = {track: index for index, track in enumerate(reference_tracks)}
        return [
            bool(track) and index_by_track.get(registry.object_by_track[track].founding_track) in correct_matches
            for track, correct_matches in zip(rescan_tracks, self.correct_matches, strict=True)
        ]

    def evaluate_baseline(self):
        """The same for plain assignment: the least total distance between objects with one label."""
        reference_objects, rescan_objects = self._scans
        weights = np.array(
            [
                [(a["label"] == b["label"]) * (100 - math.dist(a["center"], b["center"])) for b in rescan_objects]
                for a in reference_objects
            ]
        )
        index_by_rescan_index = {
            j: i for i, j in zip(*linear_sum_assignment(weights, maximize=True), strict=True) if weights[i, j]
        }
        return [index_by_rescan_index.get(j) in matches for j, matches in enumerate(self.correct_matches)]

    def generate_examples(self):
        """Yield each rescan object's weight, and how each wrong match would change the true matching's features."""
        _, reference_tracks, rescan_tracks = self.fold_scene()
        reidentifier = Reidentifier()
        features = defaultdict(lambda: np.zeros(len(PairFeatures._fields)))
        for i, earlier in enumerate(reference_tracks):
            for j, later in enumerate(rescan_tracks):
                if earlier and later and earlier.concept == later.concept:
                    features[i, j] = np.array(reidentifier.compute_features(earlier, later))
        candidates, proximity = list(features), np.zeros((len(reference_tracks), len(rescan_tracks)))
        for i, j in candidates:  # among indistinguishable objects, the nearest is the ground truth
            proximity[i, j] = (i in self.correct_matches[j]) * (100 - PairFeatures(*features[i, j]).distance)
        assignment = zip(*linear_sum_assignment(proximity, maximize=True), strict=True)
        true_pairs = [(i, j) for i, j in assignment if proximity[i, j]]
        reference_index_of, rescan_index_of = {j: i for i, j in true_pairs}, dict(true_pairs)
        for j, has_moved in enumerate(self.has_moved):
            true_index = reference_index_of.get(j)
            wrong_indices = [i for i, k in candidates if k == j and i not in self.correct_matches[j]]
            wrong_indices += [None] * (true_index is not None)
            # A wrong match is a swap: the object that was matched with i gets `true_index` instead.
            feature_changes = [
                features[i, j]
                + features[true_index, rescan_index_of.get(i)]
                - features[true_index, j]
                - features[i, rescan_index_of.get(i)]
                for i in wrong_indices
            ]
            if feature_changes:
                yield MOVED_EXAMPLE_WEIGHT if has_moved else 1, np.array(feature_changes)


def fit_weights(examples):
    """Maximise the pseudo-likelihood, with a standard normal prior on every weight except the bias."""
    example_weights, feature_changes = zip(*examples, strict=True)
    example_indices = np.repeat(np.arange(len(feature_changes)), list(map(len, feature_changes)))
    example_weights, feature_changes = np.array(example_weights), np.vstack(feature_changes)

    def compute_loss_and_gradient(weights):
        odds, regularised = np.exp(feature_changes @ weights), np.r_[0, weights[1:]]
        partition = 1 + np.bincount(example_indices, odds)
        loss = example_weights @ np.log(partition) + regularised @ regularised / 2
        return loss, ((example_weights / partition)[example_indices] * odds) @ feature_changes + regularised

    result = minimize(compute_loss_and_gradient, np.zeros(len(PairFeatures._fields)), jac=True)
    return PairFeatures(*result.x.round(2).tolist())


def evaluate_weights(pairs, weights):
    """Return (is_correct, has_moved) for every rescan object, when `pairs` are folded with `weights`."""
    config = FoldConfig(FramePipelineConfig(reidentification=ReidentificationConfig(weights=weights)))
    return [outcome for pair in pairs for outcome in zip(pair.evaluate_identities(config), pair.has_moved, strict=True)]


def print_accuracy(name, outcomes):
    overall = [is_correct for is_correct, _ in outcomes]
    moved = [is_correct for is_correct, has_moved in outcomes if has_moved]
    print(
        f"{name}: {fmean(overall):.1%} of {len(overall):,} objects, and {fmean(moved):.1%} of {len(moved)} that moved"
    )


def main():
    rooms = [json.loads(path.read_bytes()) for path in sorted(Path(os.environ["SCENEMEM_DATA"], "rescans").iterdir())]
    with tempfile.TemporaryDirectory() as directory, closing((log := open_log(Path(directory))).database):
        splits = [[] for _ in range(SPLIT_COUNT)]
        for room_index, room in enumerate(rooms):
            splits[room_index % SPLIT_COUNT] += [
                RescanPair(log, f"{room_index} {index}", room, rescan) for index, rescan in enumerate(room["later"])
            ]
        split_examples = [[example for pair in split for example in pair.generate_examples()] for split in splits]
        held_out_outcomes = []
        for index, split in enumerate(splits):
            training_splits = split_examples[:index] + split_examples[index + 1 :]
            weights = fit_weights([example for examples in training_splits for example in examples])
            held_out_outcomes += evaluate_weights(split, weights)
        print_accuracy("cross-validated", held_out_outcomes)
        pairs = [pair for split in splits for pair in split]
        baseline = [outcome for pair in pairs for outcome in zip(pair.evaluate_baseline(), pair.has_moved, strict=True)]
        print_accuracy("plain assignment", baseline)
        weights = fit_weights([example for examples in split_examples for example in examples])
        print_accuracy("fitted to all", evaluate_weights(pairs, weights))
        print("FITTED_WEIGHTS =", weights)


if __name__ == "__main__":
    main()
