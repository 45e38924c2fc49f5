"""The orienteering problem: the walk of limited length that collects the most reward on a graph.

It is NP-hard. This is greedy insertion by reward per added metre, with 2-opt, restarted from several seed vertices.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from scenemem.query.routes.place_graph import Float64Array

TOLERANCE_M = 1e-6


@dataclass(frozen=True, slots=True)
class OrienteeringConfig:
    max_stops: int = 200  # the candidates with the most reward per metre from the start
    restart_count: int = 4
    stop_cost_m: float = 1.0  # added to a detour when stops are ranked, so that free ones rank by reward


class Tour(NamedTuple):
    stops: list[int]  # the rewarded vertices, in order
    legs: list[list[int]]  # the vertices of the path to each stop and then, for a round trip, back to the start


def plan_tour(
    adjacency: csr_array,
    start: int,
    rewards: Float64Array,
    budget_m: float,
    *,
    is_round_trip: bool,
    config: OrienteeringConfig = OrienteeringConfig(),
) -> Tour:
    """Return a tour from the vertex `start` of at most `budget_m`. `rewards` has a value for each vertex."""
    start_distances_m = dijkstra(adjacency, indices=start, limit=budget_m / 2 if is_round_trip else budget_m)
    scores = rewards / (start_distances_m + budget_m / 10)
    candidates = np.argsort(-scores, kind="stable")[: min(config.max_stops, np.count_nonzero(scores))]
    # Nodes 0 and 1 are the tour's start and end, and the others are the candidates.
    vertices = np.r_[start, start, candidates]
    all_distances_m, predecessors = dijkstra(adjacency, indices=vertices, limit=budget_m, return_predecessors=True)
    distances_m, node_rewards = np.minimum(all_distances_m[:, vertices], 2 * budget_m), np.r_[0, 0, rewards[candidates]]
    if not is_round_trip:
        distances_m[1], distances_m[:, 1] = 0, 0

    best = _build_order([0, 1], distances_m, node_rewards, budget_m, config)
    unvisited_rewards = node_rewards.copy()
    unvisited_rewards[best] = 0
    for _ in range(config.restart_count):  # greedy insertion alone never reaches a distant group of stops
        if not unvisited_rewards.any():
            break
        order = _build_order([0, int(unvisited_rewards.argmax()), 1], distances_m, node_rewards, budget_m, config)
        unvisited_rewards[order] = 0
        best = max(best, order, key=lambda nodes: node_rewards[sorted(nodes)].sum())

    legs = []
    for source, target in itertools.pairwise(best if is_round_trip else best[:-1]):
        path = [int(vertices[target])]
        while (vertex := predecessors[source, path[-1]]) >= 0:
            path.append(int(vertex))
        legs.append(path[::-1])
    return Tour(vertices[best[1:-1]].tolist(), legs)


def _build_order(
    order: list[int], distances_m: Float64Array, rewards: Float64Array, budget_m: float, config: OrienteeringConfig
) -> list[int]:
    """Insert nodes into `order`, in place, until none fits even after 2-opt."""
    while True:
        nodes = np.array(order)
        leg_lengths_m = distances_m[nodes[:-1], nodes[1:]]
        to_nodes_m = distances_m[nodes]
        detours_m = to_nodes_m[:-1] + to_nodes_m[1:] - leg_lengths_m[:, None]  # by leg and node
        min_detours_m = np.maximum(detours_m.min(axis=0), 0)
        ratios = np.where(
            min_detours_m <= budget_m - leg_lengths_m.sum(), rewards / (min_detours_m + config.stop_cost_m), 0
        )
        ratios[nodes] = 0
        if ratios[node := int(ratios.argmax())] > 0:
            order.insert(int(detours_m[:, node].argmin()) + 1, node)
        elif not _apply_two_opt(order, distances_m):
            return order


def _apply_two_opt(order: list[int], distances_m: Float64Array) -> bool:
    """Reverse the part of `order` that shortens it most, and return whether there was one."""
    starts, ends = np.array(order[:-1]), np.array(order[1:])
    leg_lengths_m = distances_m[starts, ends]
    new_lengths_m = distances_m[np.ix_(starts, starts)] + distances_m[np.ix_(ends, ends)]
    savings_m = np.triu(leg_lengths_m[:, None] + leg_lengths_m - new_lengths_m, 2)
    first, last = np.unravel_index(savings_m.argmax(), savings_m.shape)
    if savings_m[first, last] <= TOLERANCE_M:
        return False
    order[first + 1 : last + 1] = order[last:first:-1]
    return True
