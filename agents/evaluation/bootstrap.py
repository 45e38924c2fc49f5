"""Means with 95% bootstrap confidence intervals, and the table that `scenemem eval` prints."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TypedDict

import numpy as np

RESAMPLE_COUNT = 2000
EPISODE_COUNT_METRIC = "episodes"


class MetricEstimate(TypedDict):
    mean: float
    low: float
    high: float


MetricTable = dict[str, dict[str, MetricEstimate]]  # by row name, then by metric name


def bootstrap_mean(values: Sequence[float], groups: Sequence[Hashable] | None = None) -> MetricEstimate:
    """Return the mean with a percentile bootstrap interval.

    Args:
        groups: a key for each value, such as its house. Values in one group are correlated, so whole groups are
            resampled (a cluster bootstrap), unless there is only one.
    """
    if groups is None or len(set(groups)) < 2:
        groups = range(len(values))
    index_by_group: dict[Hashable, int] = {}
    group_indices = [index_by_group.setdefault(group, len(index_by_group)) for group in groups]
    sums, counts = np.bincount(group_indices, np.asarray(values, float)), np.bincount(group_indices)
    resamples = np.random.default_rng(0).integers(len(sums), size=(RESAMPLE_COUNT, len(sums)))
    low, high = np.quantile(sums[resamples].sum(axis=1) / counts[resamples].sum(axis=1), [0.025, 0.975]).tolist()
    return MetricEstimate(mean=round(float(np.mean(values)), 4), low=round(low, 4), high=round(high, 4))


def bootstrap_metrics(
    episodes: Sequence[Mapping[str, float]], groups: Sequence[Hashable] | None = None
) -> dict[str, MetricEstimate]:
    """Return one row of a MetricTable. Every episode must have the same metrics."""
    return {name: bootstrap_mean([episode[name] for episode in episodes], groups) for name in episodes[0]}


def count_episodes(count: int) -> dict[str, MetricEstimate]:
    """Return the entry of a MetricTable row that gives its sample size."""
    return {EPISODE_COUNT_METRIC: MetricEstimate(mean=count, low=count, high=count)}


def format_metric_table(table: MetricTable, absolute_metrics: Sequence[str] = ()) -> list[dict[str, str]]:
    """Return rows for `print_table`. Metrics not in `absolute_metrics` are fractions, formatted as percentages."""

    def format_cell(name: str, value: MetricEstimate | None) -> str:
        if value and name == EPISODE_COUNT_METRIC:
            return f"{value['mean']:.0f}"
        scale = 1 if name in absolute_metrics else 100
        return f"{value['mean'] * scale:.1f} [{value['low'] * scale:.1f}, {value['high'] * scale:.1f}]" if value else ""

    names = dict.fromkeys(name for row in table.values() for name in row)
    return [{"": title} | {name: format_cell(name, row.get(name)) for name in names} for title, row in table.items()]
