"""How soon planned patrols observe a change, against a fixed round that drives the same distance. Simulated.

The buildings are the simulator's generated floor plans. Each movable object moves within its room at the times of a
Poisson process. Its rate is log-normal, with a factor that the room's objects share. Entering a room observes all of
its objects without error. The planner gets only those observations, in the form that the graph stores them.

Every patrol is a round trip from a dock in the largest room. Both policies have the same limit on a trip's length, and
drive the same distance a day: the wait after a trip is proportional to its length. The fixed round through all rooms
is split into the consecutive trips with the least total length. The oracle is the planner with the true rates.

python -m benchmarks.patrol_delay [--seeds FIRST LAST]
"""

import argparse
import functools
import itertools
import math

import networkx
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from scenemem.agents.sim.generate import generate_house
from scenemem.query.change_rate import DAY_MS
from scenemem.query.routes.orienteering import plan_tour
from scenemem.query.routes.staleness import compute_place_staleness

ROOM_COUNT = 40
PATROLS_PER_DAY = 6  # if each has the maximum length
ROUND_FRACTION = 0.25  # the maximum length of a patrol, relative to one round through all rooms
MEAN_CHANGES_PER_DAY = 0.3  # of a movable object
OBJECT_RATE_SIGMA = 1.0
ROOM_RATE_SIGMAS = (0.0, 1.0, 2.0, 3.0)
MEASURED_DAYS = (7, 14)  # the changes in this interval count; the planner learns from day 0
TOTAL_DAYS = 18
REPORTED_SEEDS = (100, 111)  # seeds below 100 are for tuning


@functools.cache
def generate_building(seed):
    """Return a house, its roadmap, the maximum length of a patrol, and the walks of its fixed round."""
    house = generate_house(seed, ROOM_COUNT)
    adjacency = build_roadmap(house)
    full_round = plan_tour(adjacency, 0, make_rewards(adjacency, 1.0), 1e5, is_round_trip=True)
    farthest_m = dijkstra(adjacency, indices=0)[:ROOM_COUNT].max()
    max_length_m = max(ROUND_FRACTION * measure_walk_m(adjacency, list_walk(full_round.legs)), 2 * farthest_m + 0.01)
    return house, adjacency, max_length_m, split_round(adjacency, full_round.stops, max_length_m)


def build_roadmap(house):
    """Return the adjacency of the rooms' centres, which are the first vertices, and the doors."""
    graph = networkx.empty_graph(len(house.rooms))
    for vertex, door in enumerate(house.doors, len(house.rooms)):
        for index, room in enumerate(house.rooms):
            if room.outline.distance(door.span.centroid) < 0.01:
                graph.add_edge(index, vertex, weight=room.outline.centroid.distance(door.span.centroid))
    return csr_array(networkx.to_numpy_array(graph, nodelist=sorted(graph)))


def sample_changes(house, room_sigma, rng):
    """Return each room's true rate and, for each room and each of its objects, the sorted days at which that moves."""
    rooms = [house.rooms.index(house.find_room(obj.position)) for obj in house.objects]
    movable_ids = {obj.id for obj in house.movable}
    is_movable = np.array([obj.id in movable_ids for obj in house.objects])
    rates = rng.lognormal(0, room_sigma, len(house.rooms))[rooms] * rng.lognormal(0, OBJECT_RATE_SIGMA, len(rooms))
    rates *= is_movable * MEAN_CHANGES_PER_DAY / rates[is_movable].mean()
    change_times = [[] for _ in house.rooms]
    for room, rate in zip(rooms, rates, strict=True):
        change_times[room].append(np.sort(rng.uniform(0, TOTAL_DAYS, rng.poisson(rate * TOTAL_DAYS))))
    return np.bincount(rooms, rates, ROOM_COUNT), change_times


def list_walk(legs):
    return [legs[0][0], *(vertex for leg in legs for vertex in leg[1:])]


def measure_walk_m(adjacency, walk):
    return math.fsum(adjacency[edge] for edge in itertools.pairwise(walk))


def make_rewards(adjacency, room_rewards):
    rewards = np.zeros(adjacency.shape[0])
    rewards[:ROOM_COUNT] = room_rewards
    return rewards


def split_round(adjacency, stops, max_length_m):
    """Return the walks of the shortest split of the round through `stops` into round trips from vertex 0."""
    graph, splits = networkx.from_scipy_sparse_array(adjacency), networkx.DiGraph()
    distances_m = dijkstra(adjacency)
    for start, end in itertools.combinations(range(len(stops) + 1), 2):
        trip = [0, *stops[start:end], 0]
        if (length_m := distances_m[trip[:-1], trip[1:]].sum()) <= max_length_m:
            splits.add_edge(start, end, weight=length_m, trip=trip)
    edges = itertools.pairwise(networkx.dijkstra_path(splits, 0, len(stops)))
    trips = [splits.edges[edge]["trip"] for edge in edges]
    return [list_walk([networkx.dijkstra_path(graph, *pair) for pair in itertools.pairwise(trip)]) for trip in trips]


def simulate_patrols(adjacency, max_length_m, change_times, select_walk):
    """Return each room's visit days. `select_walk` gets the rooms' rows, as the graph stores them, and Unix ms."""
    rows = [
        {
            "id": room,
            "room": None,
            "since": 1,
            "last_visited": 1,
            "objects": [[index, None, 1, [(1, None, None)]] for index in range(len(times))],
        }
        for room, times in enumerate(change_times)
    ]
    visit_days, day = [[] for _ in rows], 1 / PATROLS_PER_DAY
    while day < TOTAL_DAYS:
        walk = select_walk(rows, day * DAY_MS)
        for room in set(walk).intersection(range(len(rows))):
            visit_days[room].append(day)
            record_visit(rows[room], change_times[room], day)
        day += measure_walk_m(adjacency, walk) / max_length_m / PATROLS_PER_DAY
    return visit_days


def record_visit(row, change_times, day):
    now_ms = row["last_visited"] = day * DAY_MS
    for entry, times in zip(row["objects"], change_times, strict=True):
        _, _, last_seen_ms, intervals = entry
        if np.searchsorted(times, day) > np.searchsorted(times, last_seen_ms / DAY_MS):
            intervals[-1:] = [(intervals[-1][0], last_seen_ms, now_ms), (now_ms, None, None)]
        entry[2] = now_ms


def compute_delays_h(change_times, visit_days):
    """Return the hours from each measured change to the next visit of its room, or to the end of the simulation."""
    delays = []
    for times, days in zip(change_times, visit_days, strict=False):
        times, days = np.concatenate([[], *times]), np.array([*days, TOTAL_DAYS])
        times = times[(times >= MEASURED_DAYS[0]) & (times < MEASURED_DAYS[1])]
        delays += (24 * (days[np.searchsorted(days, times)] - times)).tolist()
    return delays


def simulate_building(seed, room_sigma):
    """Return the delays in hours of the fixed round, the planner and the oracle, and the busiest fifth's share."""
    house, adjacency, max_length_m, fixed_walks = generate_building(seed)
    true_rates, change_times = sample_changes(house, room_sigma, np.random.default_rng(seed))
    walk_cycle = itertools.cycle(fixed_walks)

    def plan_walk(room_rewards):
        return list_walk(
            plan_tour(adjacency, 0, make_rewards(adjacency, room_rewards), max_length_m, is_round_trip=True).legs
        )

    def select_planned_walk(rows, now_ms):
        return plan_walk([compute_place_staleness(row, now_ms).staleness for row in rows])

    def select_oracle_walk(rows, now_ms):
        return plan_walk(true_rates * [((now_ms - row["last_visited"]) / DAY_MS) ** 2 for row in rows])

    delays = [
        compute_delays_h(change_times, simulate_patrols(adjacency, max_length_m, change_times, select_walk))
        for select_walk in (lambda *_: next(walk_cycle), select_planned_walk, select_oracle_walk)
    ]
    counts = sorted(sum(map(len, times)) for times in change_times)
    return *delays, sum(counts[-ROOM_COUNT // 5 :]) / sum(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=REPORTED_SEEDS, metavar=("FIRST", "LAST"))
    first_seed, last_seed = parser.parse_args().seeds
    print("changes in the busiest fifth of the rooms | delay in hours, fixed round -> planned (ratio) | oracle's ratio")
    for room_sigma in ROOM_RATE_SIGMAS:
        *policies, shares = zip(
            *(simulate_building(seed, room_sigma) for seed in range(first_seed, last_seed + 1)), strict=True
        )
        fixed, planned, oracle = map(np.concatenate, policies)
        columns = []
        for name, summarize in (("mean", np.mean), ("median", np.median), ("p95", lambda x: np.percentile(x, 95))):
            fixed_h, planned_h = summarize(fixed), summarize(planned)
            columns.append(f"{name} {fixed_h:.1f} -> {planned_h:.1f} ({planned_h / fixed_h:.2f})")
        print(f"{np.mean(shares):4.0%} | {' | '.join(columns)} | {oracle.mean() / fixed.mean():.2f}", flush=True)


if __name__ == "__main__":
    main()
