"""Tombstones: the graph's record of deleted rows, for the readers of its change feed."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

MAX_TOMBSTONES = 1000


def make_tombstone(table: str, key: Any, old: Any, new: Any) -> str | None:
    """Return the tombstone for a change from row `old` to row `new`, or None if the change needs none.

    No reader follows the `relations`, `obstructions` and `doors` tables or NEXT_TO relations, so those get none.
    """
    if table in ("relations", "obstructions", "doors"):
        return None
    is_deleted = (old and old.kind != "NEXT_TO") if table == "contacts" else new is None
    return json.dumps([table, key]) if is_deleted else None


def parse_tombstones(tombstones: Iterable[str]) -> dict[str, list[Any]]:
    """Return the deleted keys, by table name."""
    keys = defaultdict(list)
    for table, key in map(json.loads, tombstones):
        keys[table].append(tuple(key) if isinstance(key, list) else key)
    return keys
