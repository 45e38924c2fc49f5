import numpy as np

from scenemem.agents.evaluation.coverage import (
    MULTI_RADII_M,
    NODE_DISCOVERY_RADIUS_M,
    compare_paths_to_90,
    compute_node_coverage,
)


def make_metrics(*episodes):
    return [{"path_to_90": path_m, "reached_90": reached} for path_m, reached in episodes]


def test_paired_path_to_90_excludes_episodes_that_miss_the_target():
    reference = make_metrics((20, True), (30, True), (90, True), (50, False))
    baseline = make_metrics((24, True), (36, True), (10, False), (40, True))
    pairs = list(zip(baseline, reference, strict=True))
    paired = compare_paths_to_90(pairs)
    assert paired["path_to_90_both"]["mean"] == 30
    assert paired["extra_to_90_both"] == {"mean": 5, "low": 4, "high": 6}
    assert compare_paths_to_90(pairs[2:]) == {}


def test_passing_just_inside_the_papers_radius_earns_half_the_multi_radius_coverage():
    nodes, grazing, direct = [(0, 0, 0)], np.array([[5, 0, 0], [1.85, 0, 0], [5, 0, 0]]), np.array([[0.3, 0, 0]])
    assert compute_node_coverage(grazing, nodes, [NODE_DISCOVERY_RADIUS_M]).tolist() == [0, 1, 1]
    assert compute_node_coverage(grazing, nodes, MULTI_RADII_M).tolist() == [0, 0.5, 0.5]
    assert compute_node_coverage(direct, nodes, MULTI_RADII_M).tolist() == [1]
