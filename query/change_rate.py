"""A Gamma-Poisson model of how often an object moves or disappears, learnt from its state history."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

DAY_MS = 86_400_000

# Unix milliseconds: a present state's start, its last detection, and its end. Both are None while it is current.
PresenceInterval = tuple[int, int | None, int | None]


@dataclass(frozen=True, slots=True)
class ChangeRateConfig:
    """The Gamma prior. It is weak, since rates differ by orders of magnitude between a sofa and a wheelchair."""

    prior_changes: float = 0.1
    prior_days: float = 1.0


class ChangeRate(NamedTuple):
    """The posterior: a Gamma distribution with this shape and rate."""

    changes: float
    days: float

    @property
    def changes_per_day(self) -> float:
        return self.changes / self.days

    def compute_change_probability(self, elapsed_ms: float) -> float:
        """Return the probability of at least one change within `elapsed_ms`."""
        return float(1 - (1 + max(elapsed_ms, 0) / DAY_MS / self.days) ** -self.changes)

    def compute_staleness(self, elapsed_ms: float) -> float:
        """Return the expected days for which the changes within `elapsed_ms` have gone unobserved, in total."""
        return self.changes_per_day * (max(elapsed_ms, 0) / DAY_MS) ** 2 / 2


def estimate_change_rate(
    intervals: Iterable[PresenceInterval], last_seen_ms: int, config: ChangeRateConfig = ChangeRateConfig()
) -> ChangeRate:
    """Return the posterior rate. A change is assumed half-way between the last detection and its observation."""
    change_count, exposure_ms = 0, 0.0
    for since_ms, state_last_seen_ms, until_ms in intervals:
        change_count += until_ms is not None
        end_ms = last_seen_ms if until_ms is None else ((state_last_seen_ms or until_ms) + until_ms) / 2
        exposure_ms += max(end_ms - since_ms, 0)
    return ChangeRate(config.prior_changes + change_count, config.prior_days + exposure_ms / DAY_MS)
