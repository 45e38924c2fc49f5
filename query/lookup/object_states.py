"""Derives the fields of an object's match from its state history."""

import time
from datetime import UTC, datetime
from typing import Any

from scenemem.memory.index.lookup_cache import LookupCache
from scenemem.query.lookup.match import UsualLocation
from scenemem.query.lookup.routines import ObjectRoutine, ObjectStateRecord
from scenemem.query.recurring_period import RecurringPeriod


def _parse_states(row: dict[str, Any]) -> list[ObjectStateRecord]:
    states = [
        ObjectStateRecord(since, status, room, place, (x, y, z), *last_seen)
        for since, status, room, place, x, y, z, *last_seen in row["states"]
    ]
    return sorted(states, key=lambda state: (state.since, state.status == "missing"))


def compute_usual_states(rows: list[dict[str, Any]], period: RecurringPeriod | None = None) -> list[dict[str, Any]]:
    """Return each object's state at its usual location, from the rows of lookup_usual.cypher.

    An object that was never observed within `period` gets its usual location at any time.
    """
    usual_states = []
    for row in rows:
        routine = ObjectRoutine(_parse_states(row), row["last_seen"], row["sightings"])
        if usual := routine.find_usual_state(period) or routine.find_usual_state():
            usual_states.append({"id": row["id"], **usual[0]._asdict()})
    return usual_states


def build_row_from_cache(cache: LookupCache, object_id: str) -> dict[str, Any] | None:
    """Return the current row of lookup_objects.cypher without a query, or None if the object has several states."""
    objects, texts = cache.objects, cache.text_index.texts
    if objects["moved"][row := objects.get_row_index(object_id)]:
        return None
    room = texts[cache.rooms["category"][objects["room"][row]]]
    place = cache.places.keys[objects["place"][row]]
    status = "missing" if objects["missing"][row] else "present"
    state = [int(objects["since"][row]), status, room or None, place or None, *objects["position"][row].tolist()]
    return {
        "id": object_id,
        "label": texts[objects["label"][row]],
        "confidence": round(float(objects["confidence"][row]), 3),
        "label_probability": round(float(objects["label_probability"][row]), 2),
        "last_seen": int(objects["last_seen"][row]),
        "states": [state],
        "sightings": [],
    }


def build_match_fields(
    row: dict[str, Any], time_ms: int | None, period: RecurringPeriod | None = None
) -> dict[str, Any]:
    """Return the fields of a `Match` from a row of lookup_objects.cypher, as of `time_ms` (None for the present)."""
    states = _parse_states(row)
    latest = states[-1]
    last_seen_ms = row["last_seen"]
    if time_ms is not None:  # the graph stores only each session's first and last observation
        last_seen_ms = min(last_seen_ms, time_ms if latest.status == "present" else latest.since)
    routine = ObjectRoutine(states, last_seen_ms, row["sightings"])
    usual = routine.find_usual_state(period)
    return {
        "id": row["id"],
        "label": row["label"],
        "confidence": row["confidence"],
        "label_probability": row["label_probability"],
        "position": latest.position,
        "room": latest.room,
        "place": latest.place,
        "status": latest.status,
        "last_seen": datetime.fromtimestamp(last_seen_ms / 1000, UTC),
        "usually": usual and UsualLocation(usual[0].position, usual[0].room, usual[1]),
        **routine.forecast_location(round(time.time() * 1000) if time_ms is None else time_ms)._asdict(),
    }
