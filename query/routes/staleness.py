"""The value of re-checking a place: how long changes there are expected to have gone unobserved.

Ranking by the probability of a change alone would revisit each place in proportion to its rate, which detects changes
no sooner on average than a fixed round. Weighting it by the elapsed time gives about the square root of the rate.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from scenemem.memory.geometry.points import Point
from scenemem.query.change_rate import ChangeRateConfig, estimate_change_rate


@dataclass(frozen=True, slots=True)
class StalenessConfig:
    change_rate: ChangeRateConfig = ChangeRateConfig()  # for `expected_changes`, as for `presence_probability`
    # Weaker, since it is summed over a place's objects: the many that never move would outweigh the one that does.
    ranking_rate: ChangeRateConfig = ChangeRateConfig(prior_changes=0.03)


class PlaceStaleness(NamedTuple):
    place: str
    room: str | None
    staleness: float  # see `ChangeRate.compute_staleness`; summed over the place and its objects
    expected_changes: float
    objects: list[tuple[str, Point]]  # ids and positions, the most stale first


def compute_place_staleness(
    row: dict[str, Any], now_ms: float, config: StalenessConfig = StalenessConfig()
) -> PlaceStaleness:
    """Evaluate a row of patrol_places.cypher. A visited place counts as one more object, for those that may appear."""
    visited_ms = row["last_visited"] or 0
    objects, expected_changes = [], 0.0
    for object_id, position, last_seen_ms, intervals in row["objects"]:
        # A visit that did not detect the object counts too, or a hidden object would attract every patrol.
        elapsed_ms = now_ms - max(last_seen_ms, visited_ms)
        ranking_rate = estimate_change_rate(intervals, last_seen_ms, config.ranking_rate)
        objects.append((ranking_rate.compute_staleness(elapsed_ms), object_id, position))
        rate = estimate_change_rate(intervals, last_seen_ms, config.change_rate)
        expected_changes += rate.compute_change_probability(elapsed_ms)
    staleness = sum(value for value, *_ in objects)
    if visited_ms:
        place_rate = estimate_change_rate([(row["since"], None, None)], visited_ms, config.ranking_rate)
        staleness += place_rate.compute_staleness(now_ms - visited_ms)
    ranked_objects = [(object_id, position) for _, object_id, position in sorted(objects, reverse=True)]
    return PlaceStaleness(row["id"], row["room"], staleness, expected_changes, ranked_objects)
