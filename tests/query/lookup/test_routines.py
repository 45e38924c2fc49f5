"""Usual locations by time of day and day of week, change rates, and location probabilities."""

import time
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenemem import SceneMemError
from scenemem.query.lookup.routines import ObjectRoutine, ObjectStateRecord
from scenemem.query.recurring_period import RecurringPeriod, extract_recurring_phrase, parse_recurring_period
from tests.support.corridors import make_corridor_visit
from tests.support.events import DAY_S, MONDAY_UNIX_S, make_detection, make_session_events

MONDAY = datetime(2026, 6, 1)
SOFA = make_detection("sofa", (0, -2, 0.4), size=(2, 0.9, 0.8))
LOUNGE, KITCHEN = (1, 2, 0.45), (11, 2, 0.45)


def to_unix_ms(day, hour):
    return round((MONDAY + timedelta(days=day, hours=hour)).timestamp() * 1000)


@pytest.fixture(scope="module")
def week(memory):
    """The wheelchair is in the lounge on weekday mornings, and otherwise in the kitchen."""
    for day in range(7):
        for hour in (8, 18):
            position = LOUNGE if hour == 8 and day < 5 else KITCHEN
            visit = make_corridor_visit(SOFA, make_detection("wheelchair", position, size=(0.7, 0.7, 0.9)), step=4)
            events, start_day = [{"type": "settings", "align": False}, *visit], to_unix_ms(day, hour) / 1000
            memory.append(
                make_session_events("routine-week", f"{day}-{hour}", events, (start_day - MONDAY_UNIX_S) / DAY_S)
            )
    return "routine-week"


@pytest.mark.parametrize(
    ("text", "room", "share"),
    [
        ("where is the wheelchair usually in the morning", "lounge", 5 / 7),
        ("Where is the wheelchair in the evening?", "kitchen", 1),
        ("where is the wheelchair on Saturday mornings", "kitchen", 1),
        ("where is the wheelchair usually on Tuesday at 8 am", "lounge", 1),
        ("on weekday mornings, where does the wheelchair tend to be?", "lounge", 1),
        ({"target": {"noun": "wheelchair"}, "period": "weekends"}, "kitchen", 1),
    ],
)
def test_the_usual_location_depends_on_the_period(memory, week, text, room, share):
    match = memory.find(text, scene=week)[0]
    assert (match.label, match.usually.room, match.usually.share) == (
        "wheelchair",
        room,
        pytest.approx(share, abs=0.01),
    )
    assert (match.room, match.not_understood) == ("kitchen", ())


def test_a_period_applies_to_lists_commands_and_tools(memory, cli, week):
    assert memory.count("what is usually in the lounge in the morning", scene=week).labels == {
        "sofa": 1,
        "wheelchair": 1,
    }
    assert memory.count("what is usually in the lounge in the evening", scene=week).labels == {"sofa": 1}
    question = "where is the wheelchair usually in the evening"
    assert "in the kitchen in the evening: 100%" in cli("find", question, "--scene", week).output
    assert memory.tools(scene=week).call("find", {"text": question}).data["matches"][0]["usually"]["room"] == "kitchen"
    assert "never observed at night" in cli("find", "where is the wheelchair at night", "--scene", week).output


def test_a_match_gives_its_rate_and_probabilities(memory, week):
    def find_at(label, day, hour):
        return memory.find(label, scene=week, at=to_unix_ms(day, hour) / 1000)[0]

    sofa, soon, next_morning = find_at("sofa", 7, 8), find_at("wheelchair", 6, 18.5), find_at("wheelchair", 7, 8)
    assert sofa.changes_per_day < 0.02 < 1 < soon.changes_per_day
    assert sofa.presence_probability > 0.98 and sofa.other_locations == ()
    assert soon.presence_probability > 0.95
    assert next_morning.presence_probability < 0.65
    assert [(other.room, other.probability > 0.3) for other in next_morning.other_locations] == [("lounge", True)]


def test_rooms_and_places_give_their_last_visit(memory, week):
    room = memory.find("kitchen", scene=week, kind="room")[0]
    assert room.last_visited.timestamp() == pytest.approx(to_unix_ms(6, 18) / 1000, abs=10)
    assert memory.verify(week) == []


def test_one_long_session_does_not_count_unobserved_time():
    states = [
        ObjectStateRecord(to_unix_ms(day, hour), "present", room, None, position, to_unix_ms(day, hour + 0.1))
        for day in range(5)
        for hour, room, position in ((11, "lounge", LOUNGE), (18, "kitchen", KITCHEN))
    ]
    routine = ObjectRoutine(states, states[-1].last_seen, [[states[0].since, states[-1].last_seen]])
    state, share = routine.find_usual_state(parse_recurring_period("morning"))
    assert (state.room, share) == ("lounge", 1)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 100), st.booleans()), min_size=1, max_size=12))
def test_location_probabilities_sum_to_at_most_one(visits):
    states, hour = [], 0
    for location, gap_h, is_lost in visits:
        hour += gap_h + 1
        states.append(ObjectStateRecord(to_unix_ms(0, hour), "present", None, None, (3 * location, 0, 0)))
        states += [states[-1]._replace(status="missing", since=to_unix_ms(0, hour + 1))] * is_lost
    sightings = [[state.since] * 2 for state in states if state.status == "present"]
    states = [state._replace(last_seen=state.since) for state in states]
    forecast = ObjectRoutine(states, sightings[-1][1], sightings).forecast_location(to_unix_ms(0, hour + 30))
    assert forecast.presence_probability >= 0
    assert forecast.presence_probability + sum(other.probability for other in forecast.other_locations) <= 1.02


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("on Tuesday mornings", RecurringPeriod((1,), 5, 12)),
        ("on Mondays and Fridays", RecurringPeriod((0, 4))),
        ("at the weekend", RecurringPeriod((5, 6))),
        ("every day at lunchtime", RecurringPeriod(start_hour=12, end_hour=14)),
        ("at 9:30 am", RecurringPeriod(start_hour=8.5, end_hour=10.5)),
        ("between 10 pm and 2 am", RecurringPeriod(start_hour=22, end_hour=26)),
        ("after 6pm", RecurringPeriod(start_hour=18, end_hour=24)),
    ],
)
def test_a_period_is_extracted_and_parsed(phrase, expected):
    assert extract_recurring_phrase(f"where is it {phrase}?", is_habitual=True) == (phrase.lower(), "where is it?")
    assert parse_recurring_period(phrase) == expected


@pytest.mark.parametrize("text", ["on the night stand", "in the day room", "the morning paper", "at the dinner table"])
def test_a_noun_is_no_period(text):
    assert extract_recurring_phrase(text, is_habitual=True) == ("", text)


@pytest.mark.parametrize("phrase", ["sometimes", "at 25:00"])
def test_an_invalid_period_is_rejected(phrase):
    with pytest.raises(SceneMemError, match="period must be"):
        parse_recurring_period(phrase)


def test_a_period_follows_local_time_across_daylight_saving(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        starts_ms = np.array([[round(datetime(2026, month, 2, 22).timestamp() * 1000)] for month in (2, 11, 7)])
        overlaps = RecurringPeriod((0, 3), 23, 25).compute_overlap_hours(starts_ms + np.array([0, 9_000_000]))
    time.tzset()
    assert overlaps.tolist() == [1.5, 1.5, 1.5]
