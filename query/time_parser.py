"""Parses time arguments: ISO 8601, Unix seconds, session names, and English phrases such as "last Tuesday"."""

import re
from datetime import UTC, date, datetime, time, timedelta

from scenemem.errors import SceneMemError
from scenemem.memory.fields import MAX_TIMESTAMP_S, to_unix_seconds
from scenemem.memory.store import Store

TimeSpec = str | float | datetime | date

_DAY = timedelta(days=1)
_RESOLUTION = timedelta(milliseconds=1)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_PATTERN = "(?:jan|febr?)(?:uary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|oct(?:ober)?"
_MONTH_PATTERN += "|(?:sept?|nov|dec)(?:ember)?"
_NUMBER_WORDS = {"a": 1, "an": 1, "a couple of": 2} | {
    word: count
    for count, word in enumerate(("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"), 1)
}
_MINUTES_PER_UNIT = {"minute": 1, "hour": 60, "day": 1440, "week": 7 * 1440, "month": 30 * 1440, "year": 365 * 1440}
CLOCK_PATTERN = r"noon|\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d"
_DAY_PART_HOURS = {"morning": (0, 12), "afternoon": (12, 18), "evening": (18, 24), "night": (18, 30)}
_TIME_PHRASE_PATTERN = re.compile(
    r"\b(?:(?:on|as of) )?(?=\w)(?:"
    rf"(?P<count>\d{{1,4}}|{'|'.join(_NUMBER_WORDS)}) (?P<unit>{'|'.join(_MINUTES_PER_UNIT)})s? ago"
    r"|(?P<which>last|this) (?P<span>week|month|year)"
    r"|(?P<day>(?:the )?day before yesterday|yesterday|today|last(?= night(?! ?stand| table| light))"
    rf"|this(?= morning| afternoon| evening)|(?:last )?(?:{'|'.join(WEEKDAYS)})|\d{{4}}-\d\d-\d\d"
    rf"|(?:{_MONTH_PATTERN}) \d\d?(?:st|nd|rd|th)?(?:,? \d{{4}})?"
    rf"|(?:the )?\d\d?(?:st|nd|rd|th)? (?:of )?(?:{_MONTH_PATTERN})(?: \d{{4}})?)"
    rf"(?: (?P<part>{'|'.join(_DAY_PART_HOURS)}))?(?: at (?P<clock>{CLOCK_PATTERN}))?"
    r")\b(?!['\u2019]s)",  # a possessive, as in "yesterday's paper", is not a time
    re.IGNORECASE,
)


def resolve_time(store: Store, scene: str, at: TimeSpec | None, *, start: bool = False) -> int | None:
    """Return `at` in Unix milliseconds.

    A session or a period resolves to its end, or to its start if `start` is true. A time without a zone is local.
    """
    if at is None:
        return None
    session_times = read_session_times(store, scene, start=start) if isinstance(at, str) else {}
    try:
        seconds = _parse_seconds(session_times.get(at, at) if isinstance(at, str) else at, start)
    except (ValueError, TypeError, OverflowError):
        seconds = -1
    if not 0 <= seconds <= MAX_TIMESTAMP_S:
        session_names = ", ".join(map(repr, list(session_times)[-10:]))
        session_hint = f", or one of the sessions {session_names}" if session_times else ""
        examples = "2027-01-04T09:00Z, 2027-01-04, yesterday, Tuesday or '3 days ago', Unix seconds"
        raise SceneMemError(f"{at!r} is not a time. Give one like {examples}{session_hint}")
    return round(seconds * 1000)


def read_session_times(store: Store, scene: str, *, start: bool) -> dict[str, datetime]:
    """Return each session's start time if `start` is true, and otherwise its end time, by name."""
    return {row["name"]: row["started" if start else "ended"] for row in store.read("query/sessions", scene=scene)}


def extract_time_phrase(text: str, prefix: str = "") -> tuple[str, str]:
    """Return the first time phrase that directly follows `prefix`, or "", and `text` without the two."""
    for match in _TIME_PHRASE_PATTERN.finditer(text):
        before = text[: match.start()]
        if before.lower().endswith(prefix):
            return match[0], before[: len(before) - len(prefix)] + text[match.end() :]
    return "", text


def parse_period(phrase: str, now: datetime) -> tuple[datetime, datetime] | None:
    """Return the first and last instant of an English time phrase, or None. All datetimes are naive local time."""
    match = _TIME_PHRASE_PATTERN.fullmatch(" ".join(phrase.lower().split()))
    if not match:
        return None
    today = datetime.combine(now, time.min)
    if match["unit"]:
        offset = timedelta(
            minutes=(_NUMBER_WORDS.get(match["count"]) or int(match["count"])) * _MINUTES_PER_UNIT[match["unit"]]
        )
        if match["unit"] in ("minute", "hour"):
            return now - offset, now - offset
        return today - offset, today - offset + _DAY - _RESOLUTION
    if match["span"]:
        period_start = _get_period_start(match["span"], today)
        return (
            (period_start, now)
            if match["which"] == "this"
            else (_get_period_start(match["span"], period_start - _DAY), period_start - _RESOLUTION)
        )
    day = _parse_day(match["day"], today)
    if match["clock"]:
        instant = datetime.combine(day, parse_clock_time(match["clock"]))
        return instant, instant
    start_hour, end_hour = _DAY_PART_HOURS.get(match["part"], (0, 24))
    return day + timedelta(hours=start_hour), day + timedelta(hours=end_hour) - _RESOLUTION


def _get_period_start(span: str, day: datetime) -> datetime:
    if span == "week":
        return day - day.weekday() * _DAY
    return day.replace(day=1, month=1 if span == "year" else day.month)


def _parse_day(phrase: str, today: datetime) -> datetime:
    """Return the start of the day. A weekday, or a date without a year, resolves to its latest occurrence."""
    if phrase in ("today", "this"):
        return today
    if phrase == "last" or phrase.endswith("yesterday"):
        return today - _DAY * (2 if "before" in phrase else 1)
    if (weekday := phrase.removeprefix("last ")) in WEEKDAYS:
        return today - _DAY * ((today.weekday() - WEEKDAYS.index(weekday)) % 7 or 7 * (weekday != phrase))
    if "-" in phrase:
        return datetime.fromisoformat(phrase)
    month = next(index for index, name in enumerate(_MONTHS, 1) if name in phrase)
    day, *year = map(int, re.findall(r"\d+", phrase))
    return datetime(year[0] if year else today.year - ((month, day) > (today.month, today.day)), month, day)


def parse_clock_time(phrase: str) -> time:
    phrase = phrase.replace(" ", "").replace("noon", "12pm")
    time_format = "%H:%M" if not phrase.endswith("m") else "%I:%M%p" if ":" in phrase else "%I%p"
    return datetime.strptime(phrase, time_format).time()


def _parse_seconds(at: TimeSpec, start: bool) -> float:
    if isinstance(at, date) and not isinstance(at, datetime):
        at = at.isoformat()
    if isinstance(at, str) and (period := parse_period(at, datetime.now())):
        at = period[0 if start else 1]
    elif isinstance(at, str) and "-" in at:
        at = datetime.fromisoformat(at.upper())
    return float(to_unix_seconds(at.astimezone(UTC) if isinstance(at, datetime) else at))
