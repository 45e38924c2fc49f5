"""Periods that recur every week, such as "on Tuesday mornings", and their overlap with time intervals."""

import re
import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scenemem.errors import SceneMemError
from scenemem.query.time_parser import CLOCK_PATTERN, WEEKDAYS, parse_clock_time

HOUR_MS = 3_600_000
WEEK_HOURS = 7 * 24
EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday
CLOCK_HALF_WIDTH_H = 1.0  # "at 9 am" is from 8 to 10
_EVERY_DAY = tuple(range(7))
_DAYS = {name: (index,) for index, name in enumerate(WEEKDAYS)} | {"weekday": (0, 1, 2, 3, 4), "weekend": (5, 6)}
_HOURS = {
    "morning": (5, 12),
    "afternoon": (12, 18),
    "evening": (18, 23),
    "night": (22, 29),
    "overnight": (22, 29),
    "day": (6, 18),
    "daytime": (6, 18),
    "breakfast": (7, 9),
    "lunch": (12, 14),
    "dinner": (17, 20),
}
_TERM_PATTERN = re.compile(
    r"\b(?:(?:in|on|at|during|over|around|and|or) )?(?:the |an? |(?P<every>every |each |most ))?(?:"
    rf"(?P<name>{'|'.join(sorted([*_DAYS, *_HOURS], key=len, reverse=True))})(?: ?time)?(?P<plural>s)?"
    rf"|(?:between|from) (?P<start>{CLOCK_PATTERN}) (?:and|to|until) (?P<end>{CLOCK_PATTERN})"
    rf"|(?:(?P<side>before|after) )?(?P<clock>{CLOCK_PATTERN})"
    r")\b(?!['\u2019]s| ?(?:room|stand|table|light|lamp|bed|bar|box|plate|tray|trolley|paper)s?\b)",
    re.IGNORECASE,
)
_PREPOSITION_PATTERN = re.compile(r"(?:in|on|at|during|over|around|between|from|before|after|overnight)\b", re.I)


@dataclass(frozen=True, slots=True)
class RecurringPeriod:
    """From `start_hour` to `end_hour` local time on each of `weekdays`. `end_hour` is over 24 if it is the next day."""

    weekdays: tuple[int, ...] = _EVERY_DAY  # 0 is Monday
    start_hour: float = 0
    end_hour: float = 24

    def compute_overlap_hours(self, intervals_ms: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return how long each of the (N, 2) intervals in Unix milliseconds lies within the period."""
        offsets_h = np.array([time.localtime(start_ms // 1000).tm_gmtoff / 3600 for start_ms in intervals_ms[:, 0]])
        local_hours = intervals_ms / HOUR_MS + offsets_h[:, None] + 24 * EPOCH_WEEKDAY
        window_starts = 24 * np.array(self.weekdays) + self.start_hour
        weeks, remainders = np.divmod(local_hours[..., None] - window_starts, WEEK_HOURS)
        duration_h = self.end_hour - self.start_hour
        cumulative_hours = (weeks * duration_h + np.minimum(remainders, duration_h)).sum(axis=-1)
        overlaps: NDArray[np.float64] = (cumulative_hours[:, 1] - cumulative_hours[:, 0]).round(6)
        return overlaps


def extract_recurring_phrase(text: str, *, is_habitual: bool) -> tuple[str, str]:
    """Return the words of `text` that name a recurring period, or "", and `text` without them.

    "On Tuesday" names one day unless `is_habitual`, whereas "on Tuesdays" and "every Tuesday" always recur.
    """
    terms: list[re.Match[str]] = []
    for term in _TERM_PATTERN.finditer(text):
        is_continuation = bool(terms) and not text[terms[-1].end() : term.start()].strip(" ,")
        if is_continuation or term["every"] or _PREPOSITION_PATTERN.match(term[0]) or _is_plural_name(term):
            terms.append(term)
    if not (is_habitual or any(term["every"] or term["plural"] for term in terms)):
        return "", text
    for term in reversed(terms):
        text = text[: term.start()].rstrip() + text[term.end() :]
    return " ".join(term[0].lower() for term in terms), text


def parse_recurring_period(phrase: str) -> RecurringPeriod:
    """Parse days of the week and a time of day. Of several times of day, the shortest applies."""
    normalized = " ".join(phrase.lower().replace(",", " ").split())
    weekdays: set[int] = set()
    hour_ranges: list[tuple[float, float]] = [(0, 24)]
    try:
        if _TERM_PATTERN.sub("", normalized).strip():
            raise ValueError
        for term in _TERM_PATTERN.finditer(normalized):
            if term["name"] in _DAYS:
                weekdays.update(_DAYS[term["name"]])
            elif not (term["name"] == "day" and term["every"]):
                hour_ranges.append(_parse_hours(term))
    except ValueError:
        examples = "'morning', 'Tuesday evening', 'weekends', '9 am' or 'between 14:00 and 16:00'"
        raise SceneMemError(
            f"period must be a time of day or days of the week, like {examples}, got {phrase!r}"
        ) from None
    return RecurringPeriod(
        tuple(sorted(weekdays)) or _EVERY_DAY, *min(hour_ranges, key=lambda hours: hours[1] - hours[0])
    )


def _is_plural_name(term: re.Match[str]) -> bool:
    """Return whether the term is like "Tuesdays", which needs no preposition. "3 days ago" is no period."""
    return bool(term["plural"]) and term["name"].lower() not in ("day", "night")


def _parse_hours(term: re.Match[str]) -> tuple[float, float]:
    def parse_hour(group: str) -> float:
        clock = parse_clock_time(term[group])
        return clock.hour + clock.minute / 60

    if term["name"]:
        return _HOURS[term["name"]]
    if term["start"]:
        start, end = parse_hour("start"), parse_hour("end")
        return start, end if start < end else end + 24
    hour = parse_hour("clock")
    if term["side"]:
        return (0, hour) if term["side"] == "before" else (hour, 24)
    return hour - CLOCK_HALF_WIDTH_H, hour + CLOCK_HALF_WIDTH_H
