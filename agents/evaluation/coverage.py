"""ABot-Explorer's metrics for one episode: node and occupancy coverage, their AUC, and SG-Memo quality."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from scenemem.agents.body import Floats
from scenemem.agents.evaluation.bootstrap import MetricEstimate, bootstrap_metrics
from scenemem.agents.evaluation.worlds import ExplorationWorld
from scenemem.memory.geometry.points import Point
from scenemem.memory.store import Store

NODE_DISCOVERY_RADIUS_M = 2.0  # as in the paper: a node is discovered once the trajectory comes this near
# A policy can be tuned to pass just inside one radius, so coverage is also averaged over several.
MULTI_RADII_M = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0)
OBJECT_MATCH_RADIUS_M = 0.5
TARGET_NODE_COVERAGE = 0.9
CURVE_SAMPLE_COUNT = 121


class ExplorationScore(NamedTuple):
    metrics: dict[str, float]
    curves: dict[str, Floats]  # coverage at CURVE_SAMPLE_COUNT path lengths, from 0 to the world's `horizon_m`

    def serialize_curves(self) -> dict[str, list[float]]:
        """Return the curves as a results file stores them."""
        return {name: curve.round(4).tolist() for name, curve in self.curves.items()}


def compute_node_coverage(trajectory: Floats, nodes: Sequence[Point], radii_m: Sequence[float]) -> Floats:
    """Return the fraction of `nodes` discovered up to each of the (N, 3) trajectory points, averaged over `radii_m`."""
    distances = cdist(trajectory, nodes)
    is_through_ceiling = np.abs(trajectory[:, 2:] - np.asarray(nodes)[:, 2]) > NODE_DISCOVERY_RADIUS_M
    closest_distances = np.minimum.accumulate(np.where(is_through_ceiling, math.inf, distances))
    return np.asarray((closest_distances[..., None] <= radii_m).mean(axis=(1, 2)))


def score_exploration(world: ExplorationWorld, store: Store, scene: str) -> ExplorationScore:
    """Score the world's trajectory and the scene graph against the ground truth. docs/explorer.md lists the metrics."""
    metrics, curves = score_coverage_and_rooms(world, store, scene)
    return ExplorationScore(metrics | _score_objects(world, store.read("explorer/objects", scene=scene)), curves)


def score_coverage_and_rooms(world: ExplorationWorld, store: Store, scene: str) -> ExplorationScore:
    """Return the metrics of `score_exploration` that do not depend on the labels of objects."""
    metrics, curves = score_coverage(world.trajectory, world.nodes, world.occupancy_coverage, world.horizon_m)
    return ExplorationScore(metrics | _score_rooms(world, store.read("explorer/visited", scene=scene)), curves)


def score_coverage(
    positions: Sequence[Point], nodes: Sequence[Point], occupancy_coverage: Sequence[float], horizon_m: float
) -> ExplorationScore:
    """Return the metrics that need no scene graph, for a trajectory of `positions`. See `ExplorationWorld`."""
    trajectory = np.array(positions)
    path_lengths = np.r_[0, np.linalg.norm(np.diff(trajectory, axis=0), axis=1).cumsum()]
    node_coverage = compute_node_coverage(trajectory, nodes, [NODE_DISCOVERY_RADIUS_M])
    sample_indices = np.searchsorted(path_lengths, np.linspace(0, horizon_m, CURVE_SAMPLE_COUNT), "right") - 1
    coverages = {"node": node_coverage}
    if occupancy_coverage:
        coverages["occupancy"] = np.array(occupancy_coverage)
    coverages["multi_radius"] = compute_node_coverage(trajectory, nodes, MULTI_RADII_M)
    metrics = {f"{name}_coverage": coverage[-1] for name, coverage in coverages.items()}
    metrics |= {f"{name}_auc": coverage[sample_indices].mean() for name, coverage in coverages.items()}
    # An episode that never reaches the target counts with its full path, which is biased: see `compare_paths_to_90`.
    target_index = min(np.searchsorted(node_coverage, TARGET_NODE_COVERAGE), len(node_coverage) - 1)
    metrics["path_to_90"] = path_lengths[target_index]
    metrics["reached_90"] = node_coverage[-1] >= TARGET_NODE_COVERAGE
    metrics["path"] = path_lengths[-1]
    curves = {name: coverage[sample_indices] for name, coverage in coverages.items()}
    return ExplorationScore({name: float(value) for name, value in metrics.items()}, curves)


def compare_paths_to_90(
    metric_pairs: Sequence[tuple[Mapping[str, float], Mapping[str, float]]],
) -> dict[str, MetricEstimate]:
    """Return the path length to 90% coverage and its excess over the reference's, where both episodes reach 90%."""
    path_pairs = [
        (metrics["path_to_90"], reference["path_to_90"])
        for metrics, reference in metric_pairs
        if metrics["reached_90"] and reference["reached_90"]
    ]
    if not path_pairs:
        return {}
    return bootstrap_metrics(
        [{"path_to_90_both": path_m, "extra_to_90_both": path_m - reference_m} for path_m, reference_m in path_pairs]
    )


def _score_rooms(world: ExplorationWorld, places: list[dict[str, Any]]) -> dict[str, float]:
    """Return room coverage and room type accuracy, by majority vote of visited places. A tie gets partial credit."""
    votes: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for place in places:
        if place["room"] and (room_index := world.find_room_index(place["position"])) is not None:
            votes[room_index][place["room"]] += 1
    correct_count = 0.0
    for room_index, counts in votes.items():
        modes = [category for category, count in counts.items() if count == max(counts.values())]
        correct_count += (world.room_categories[room_index] in modes) / len(modes)
    return {
        "room_coverage": len(votes) / max(len(world.room_categories), 1),
        "room_type": correct_count / max(len(votes), 1),
    }


def _score_objects(world: ExplorationWorld, mapped_objects: list[dict[str, Any]]) -> dict[str, float]:
    """Return recall and precision under a maximum bipartite matching, by label and OBJECT_MATCH_RADIUS_M."""
    true_objects = world.list_visible_objects()
    is_compatible = np.array(
        [
            [
                label == obj["label"] and math.dist(position, obj["position"]) <= OBJECT_MATCH_RADIUS_M
                for obj in mapped_objects
            ]
            for label, position in true_objects
        ],
        bool,
    ).reshape(len(true_objects), len(mapped_objects))
    match_count = int(is_compatible[linear_sum_assignment(is_compatible, maximize=True)].sum())
    return {
        "object_recall": match_count / len(true_objects) if true_objects else 1.0,
        "object_precision": match_count / len(mapped_objects) if mapped_objects else 1.0,
    }
