"""Where an object usually is, overall or in a recurring period, and where it probably is now."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenemem.memory.geometry.points import Point
from scenemem.query.change_rate import ChangeRate, ChangeRateConfig, estimate_change_rate
from scenemem.query.lookup.match import SAME_LOCATION_RADIUS_M, LikelyLocation
from scenemem.query.recurring_period import HOUR_MS, RecurringPeriod


@dataclass(frozen=True, slots=True)
class RoutineConfig:
    change_rate: ChangeRateConfig = ChangeRateConfig()
    observation_margin_h: float = 0.5  # an observation stands for this long before and after it
    time_of_day_half_width_h: float = 2.0  # observations this close to the current time of day predict the location
    same_weekday_weight: float = 6.0  # added for those on the same day of the week
    prior_hours: float = 1.0  # the weight of the locations' overall frequencies
    max_other_locations: int = 3
    min_probability: float = 0.01  # of a listed location


class ObjectStateRecord(NamedTuple):
    since: int  # Unix milliseconds
    status: str
    room: str | None
    place: str | None
    position: Point
    last_seen: int | None = None  # of a present state that has ended


class LocationForecast(NamedTuple):
    changes_per_day: float
    presence_probability: float
    other_locations: tuple[LikelyLocation, ...]


class ObjectRoutine:
    def __init__(
        self,
        states: list[ObjectStateRecord],
        last_seen_ms: int,
        sightings_ms: list[list[int]],
        config: RoutineConfig = RoutineConfig(),
    ) -> None:
        """`states` are in time order. `sightings_ms` holds the first and last detection in each session."""
        self._latest, self._last_seen_ms, self._sightings_ms = states[-1], last_seen_ms, sightings_ms
        self._config = config
        end_times_ms = [*(state.since for state in states[1:]), None]
        # Each present state with its end, which is None for the current state.
        self._present = [pair for pair in zip(states, end_times_ms, strict=True) if pair[0].status == "present"]

    def find_usual_state(self, period: RecurringPeriod | None = None) -> tuple[ObjectStateRecord, float] | None:
        """Return the state near which the object spent the most time, and that fraction of its time present.

        Within `period` only the times at which it was observed count, and the result is None if there are none.
        """
        if len(self._present) <= 1:
            return (self._present[0][0], 1.0) if self._present else None
        if period:
            weights = self._compute_observed_hours(period)
        else:
            weights = np.array([max((end or self._last_seen_ms) - state.since, 1) for state, end in self._present])
        if not weights.any():
            return None
        best, weight = self._find_mode(weights)
        return self._present[best][0], weight / float(weights.sum())

    def forecast_location(self, now_ms: int) -> LocationForecast:
        """Return the probabilities of the object's locations at `now_ms`.

        It either has not moved or, after a change, is at a new location or at an earlier one. The earlier ones are
        weighted by how often it was observed there at this time of day and on this day of the week.
        """
        config, latest, rate = self._config, self._latest, self._estimate_rate()
        is_present = latest.status == "present"
        change_probability = rate.compute_change_probability(
            now_ms - (self._last_seen_ms if is_present else latest.since)
        )
        presence, others = 1 - change_probability if is_present else 0.0, []
        if any(end_ms is not None for _, end_ms in self._present):
            shares = self._compute_return_probabilities(now_ms)
            is_here = self._neighbours[-1]  # a missing state has the position of the last present one
            presence += change_probability * float(shares[is_here].sum())
            shares[is_here] = 0
            for _ in range(config.max_other_locations):
                best, share = self._find_mode(shares)
                if (probability := share * (change_probability if is_present else 1)) >= config.min_probability:
                    state = self._present[best][0]
                    others.append(LikelyLocation(state.position, state.room, round(probability, 2)))
                shares[self._neighbours[best]] = 0
        return LocationForecast(float(f"{rate.changes_per_day:.3g}"), round(presence, 2), tuple(others))

    def _estimate_rate(self) -> ChangeRate:
        intervals = ((state.since, state.last_seen, end_ms) for state, end_ms in self._present)
        return estimate_change_rate(intervals, self._last_seen_ms, self._config.change_rate)

    @cached_property
    def _neighbours(self) -> list[list[int]]:
        """For each present state, the indices of those at the same location."""
        positions = [state.position for state, _ in self._present]
        if len(positions) == 1:  # most objects never move, and importing SciPy takes longer than the rest of a lookup
            return [[0]]
        from scipy.spatial import KDTree

        return list(KDTree(positions).query_ball_point(positions, SAME_LOCATION_RADIUS_M))

    def _find_mode(self, weights: NDArray[np.float64]) -> tuple[int, float]:
        """Return the index of the latest state whose location has the most weight, and that weight."""
        totals = np.array([weights[indices].sum() for indices in self._neighbours]) * (weights > 0)
        best = int(np.flatnonzero(totals >= totals.max() * (1 - 1e-9))[-1])
        return best, float(totals[best])

    def _compute_return_probabilities(self, now_ms: int) -> NDArray[np.float64]:
        """Return, for each present state, the probability that a change takes the object back to it."""
        config, now = self._config, datetime.fromtimestamp(now_ms / 1000)
        hour, half_width_h = now.hour + now.minute / 60, config.time_of_day_half_width_h
        has_ended = np.array([end_ms is not None for _, end_ms in self._present])
        daily = RecurringPeriod(start_hour=hour - half_width_h, end_hour=hour + half_width_h)
        weekly = RecurringPeriod((now.weekday(),), daily.start_hour, daily.end_hour)
        hours = self._compute_observed_hours(daily) + config.same_weekday_weight * self._compute_observed_hours(weekly)
        weights = has_ended * (hours + config.prior_hours / has_ended.sum())
        return_count = sum(min(indices) < index for index, indices in enumerate(self._neighbours))
        # Laplace's rule of succession gives the probability of a known location rather than a new one.
        probabilities: NDArray[np.float64] = weights / weights.sum() * (return_count + 1) / (has_ended.sum() + 2)
        return probabilities

    @cached_property
    def _observations(self) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """The parts of the present states that lie within a sighting: each one's state index, and (N, 2) Unix ms."""
        states = np.array(
            [
                (state.since, min(state.last_seen or self._last_seen_ms, self._last_seen_ms))
                for state, _ in self._present
            ]
        )
        sightings = np.array(self._sightings_ms, np.int64).reshape(-1, 2)
        starts, ends = np.maximum(states[:, :1], sightings[:, 0]), np.minimum(states[:, 1:], sightings[:, 1])
        is_overlap, margin_ms = starts <= ends, int(self._config.observation_margin_h * HOUR_MS)
        return is_overlap.nonzero()[0], np.c_[starts[is_overlap] - margin_ms, ends[is_overlap] + margin_ms]

    def _compute_observed_hours(self, period: RecurringPeriod) -> NDArray[np.float64]:
        state_indices, intervals_ms = self._observations
        return np.bincount(state_indices, period.compute_overlap_hours(intervals_ms), len(self._present)).astype(float)
