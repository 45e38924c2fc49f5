"""Translates a TableDiff into the statements in cypher/project/ that write only what changed."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress, count
from operator import attrgetter, is_not
from typing import Any, NamedTuple

from scenemem.memory.rows import ObjectRow, PlaceRow, RoomRow, SessionRow
from scenemem.memory.rows.diff import TableDiff
from scenemem.memory.rows.tombstones import make_tombstone

# Each refers only to earlier ones.
NODE_TABLES = ("sessions", "floors", "rooms", "places", "objects", "lessons", "zones", "obstructions")
EDGE_TABLES = ("ways", "doors", "contacts", "relations")  # a changed edge is deleted and created again
OBJECT_UPDATE_SIZE = 6  # the `row_size` of an object update: a State and a SEEN_IN are deleted and created again
# The ObjectRow fields that change when a known object is detected again.
_REOBSERVATION_FIELDS = ("position", "size", "yaw_deg", "confidence", "label_probability", "detections", "last_seen")
_get_stable_fields = attrgetter(
    *(name for name in ObjectRow._fields if name not in (*_REOBSERVATION_FIELDS, "states", "seen_in"))
)

RowChanges = dict[str, dict[Any, tuple[Any, Any]]]  # table -> key -> (old row, new row); None where there is no row


class WriteStatement(NamedTuple):
    name: str  # in cypher/project/
    rows: list[Any]
    row_size: int = 1  # the approximate number of nodes and relationships that one row creates or deletes


class WritePlan(NamedTuple):
    """`timestamps` and `objects` are property-only updates, for the fast path in update_reobserved.cypher."""

    timestamps: dict[str, list[dict[str, Any]]]  # by table: sessions' end times, and places' and rooms' visit times
    objects: list[dict[str, Any]]
    statements: list[WriteStatement]


def plan_writes(diff: TableDiff) -> WritePlan:
    before = diff.before.to_dict()
    changes = {
        table: {key: (before[table][key], row) for key, row in rows.items()}
        for table, rows in diff.after.to_dict().items()
    }
    sessions = [{"name": row.name, "ended": row.ended} for row in _pop_updates(changes["sessions"], _is_only_extended)]
    timestamps = {"sessions": sessions} | {
        table: [
            {"id": row.id, "last_visited": row.last_visited} for row in _pop_updates(changes[table], _is_only_revisited)
        ]
        for table in ("places", "rooms")
    }
    objects = [_make_reobservation_params(row) for row in _pop_updates(changes["objects"], _is_only_reobserved)]
    statements = _generate_statements(changes) if any(changes.values()) else ()
    return WritePlan(timestamps, objects, [statement for statement in statements if statement.rows])


def _pop_updates(changes: dict[Any, tuple[Any, Any]], predicate: Callable[[Any, Any], bool]) -> list[Any]:
    """Remove from `changes` the updates that satisfy `predicate(old, new)`, and return their new rows."""
    keys = [key for key, (old, new) in changes.items() if old and new and predicate(old, new)]
    return [changes.pop(key)[1] for key in keys]


def _is_only_extended(old: SessionRow, new: SessionRow) -> bool:
    return old._replace(ended=new.ended) == new


def _is_only_revisited(old: PlaceRow | RoomRow, new: PlaceRow | RoomRow) -> bool:
    return new.last_visited is not None and old._replace(last_visited=new.last_visited) == new


def _is_only_reobserved(old: ObjectRow, new: ObjectRow) -> bool:
    if not (old.seen_in and new.seen_in):  # a user added it
        return False
    old_seen_in, new_seen_in = old.seen_in[-1], new.seen_in[-1]
    return (
        _get_stable_fields(old) == _get_stable_fields(new)
        and (*old.states[:-1], old.states[-1]._replace(position=new.position)) == new.states
        and (
            *old.seen_in[:-1],
            old_seen_in._replace(times=new_seen_in.times, last=new.last_seen, spans=new_seen_in.spans),
        )
        == new.seen_in
        and new_seen_in.session == new.last_session
    )


def _make_reobservation_params(row: ObjectRow) -> dict[str, Any]:
    fields = {name: getattr(row, name) for name in ("id", *_REOBSERVATION_FIELDS)}
    return fields | {"count": row.seen_in[-1].times, "spans": row.seen_in[-1].spans}


def _generate_statements(changes: RowChanges) -> Iterator[WriteStatement]:
    """Yield the statements in dependency order. Some may have no rows."""
    for table in EDGE_TABLES:
        yield WriteStatement(f"drop_{table}", [key for key, (old, _) in changes[table].items() if old])
    removed = [old for old, new in changes["objects"].values() if new is None]
    yield WriteStatement("drop_objects", [row.id for row in removed], _estimate_object_size(removed))
    old_concepts, new_concepts = _collect_concepts(changes, 0), _collect_concepts(changes, 1)
    yield WriteStatement("put_concepts", _make_concept_params(new_concepts - old_concepts))
    for table in (*NODE_TABLES, *EDGE_TABLES):
        upserts = [(old, new) for old, new in changes[table].values() if new]
        if table == "objects":
            added = [new for old, new in upserts if not old]
            yield WriteStatement("put_objects", list(map(_make_object_params, added)), _estimate_object_size(added))
            updates = [_make_object_update_params(old, new) for old, new in upserts if old]
            yield WriteStatement("update_objects", updates, OBJECT_UPDATE_SIZE)
        else:
            yield WriteStatement(f"put_{table}", [new._asdict() for _, new in upserts])
    for table in NODE_TABLES:  # last, once no object links to them: a session may have had very many links
        if table != "objects":
            yield WriteStatement(f"drop_{table}", [key for key, (_, new) in changes[table].items() if new is None])
    yield WriteStatement("drop_concepts", _make_concept_params(old_concepts - new_concepts))
    tombstones = (
        make_tombstone(table, key, *rows)
        for table, table_changes in changes.items()
        for key, rows in table_changes.items()
    )
    yield WriteStatement("append_tombstones", list(filter(None, tombstones)))


def _estimate_object_size(rows: list[ObjectRow]) -> int:
    """Return the mean number of nodes and relationships per object."""
    return 3 + sum(2 * len(row.states) + len(row.seen_in) + len(row.seen_from) for row in rows) // max(len(rows), 1)


def _make_object_params(row: ObjectRow) -> dict[str, Any]:
    fields = row._asdict()
    fields["states"] = [state._asdict() for state in row.states]
    fields["seen_in"] = [seen_in._asdict() for seen_in in row.seen_in]
    return fields


def _make_object_update_params(old: ObjectRow, new: ObjectRow) -> dict[str, Any]:
    """Return a row for update_objects.cypher: the states and relationships to create and, in `old`, to delete."""
    # A State has no key, so every state from the first differing one onwards is replaced.
    since = min((state.since for states in _diff_histories(old.states, new.states) for state in states), default=None)
    removed_seen_in, added_seen_in = _diff_histories(old.seen_in, new.seen_in)
    additions = new._replace(
        states=() if since is None else tuple(state for state in new.states if state.since >= since),
        seen_in=tuple(added_seen_in),
        seen_from=tuple(place for place in new.seen_from if place not in old.seen_from),
        room_id=None if old.room_id == new.room_id else new.room_id,
    )
    removals = {
        "states_since": since,
        "sessions": [row.session for row in removed_seen_in],
        "places": [place for place in old.seen_from if place not in new.seen_from],
        "room": old.room_id != new.room_id,
    }
    changed_concept = None if old.concept == new.concept else new.concept
    return _make_object_params(additions) | {"old": removals, "concept": changed_concept}


def _diff_histories(old: Sequence[Any], new: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Return the rows only in `old`, and those only in `new`. Their long common prefix is skipped by identity."""
    start = next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))
    common = set(old[start:]).intersection(new[start:])
    return [row for row in old[start:] if row not in common], [row for row in new[start:] if row not in common]


def _collect_concepts(changes: RowChanges, side: int) -> set[tuple[str, str]]:
    """Return the (name, kind) of the concepts that the old rows (`side` 0) or the new rows (`side` 1) refer to."""
    concepts = {(rows[side].concept, "object") for rows in changes["objects"].values() if rows[side]}
    for row in filter(None, (rows[side] for rows in changes["relations"].values())):
        concepts.update(((row.subject, row.subject_kind), (row.object, row.object_kind)))
    return concepts


def _make_concept_params(concepts: set[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": name, "kind": kind} for name, kind in sorted(concepts)]
