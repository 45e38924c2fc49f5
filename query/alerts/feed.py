"""Confirms changes: compares the objects that the projector rewrote with the journal, and appends what is new."""

import math
import threading
import time
from collections.abc import Mapping
from typing import Any

from scenemem.memory.rows.diff import to_milliseconds
from scenemem.memory.store import Store
from scenemem.query.alerts.config import AlertConfig
from scenemem.query.alerts.journal import ChangeJournal, FeedCursor, JournalEntry
from scenemem.query.alerts.session_activity import SessionActivity
from scenemem.query.changes import MIN_DISPLACEMENT_M
from scenemem.query.history import find_current_object_id


class ChangeFeed:
    """Thread-safe. Any number of processes may update one scene's journal: compare-and-set admits each change once."""

    def __init__(self, store: Store, scene: str, config: AlertConfig = AlertConfig()) -> None:
        self.store, self.scene, self.config = store, scene, config
        self.journal = ChangeJournal(store, scene)
        self._activity = SessionActivity(config)
        self._cursor: FeedCursor | None = None  # ahead of the stored one, which is written only with new entries
        self._lock = threading.Lock()

    def update_journal(self) -> None:
        """Append the changes that are confirmed by now."""
        with self._lock:
            while not self._try_update_journal():
                pass

    def read_current_offset(self) -> int:
        """Return the offset that precedes the changes from every event appended since this call began."""
        log, scene = self.store.log, self.scene
        old_offset, log_head = self.journal.read_head(), log.get_head(scene)
        self.update_journal()  # may take seconds, if Neo4j has to start
        offset = self.journal.read_head()
        if log.get_head(scene) == log_head:
            return offset
        since_ms = to_milliseconds(log.read_event(scene, log_head.offset).time)
        return (self.journal.find_first_offset(old_offset, since_ms) or offset + 1) - 1

    def has_running_session(self) -> bool:
        self.update_journal()
        return bool(self._activity.list_running_sessions(time.monotonic()))

    def _try_update_journal(self) -> bool:
        """Return False if another process wrote the journal meanwhile."""
        store, scene, journal = self.store, self.scene, self.journal
        cursor = journal.read_cursor()
        if self._cursor and self._cursor.revision == cursor.revision and cursor.version:
            cursor = self._cursor
            if cursor.version == store.get_version(scene) and all(map(self._is_revisable, cursor.held.values())):
                return True
        log_head = store.log.get_head(scene)
        changed = store.read_changes("follow/changed_objects", scene, cursor.version)
        object_ids = {*changed.columns["ids"], *cursor.held}
        if changed.is_full:
            object_ids.update(journal.list_object_ids())
            object_ids.update(store.read("alerts/object_ids", scene=scene, only_changed=True)[0]["ids"])
        last_entries = journal.read_last_entries(object_ids)
        objects = [[key, last_entries[key].time if key in last_entries else -1] for key in object_ids]
        rows = store.read("alerts/object_changes", scene=scene, objects=objects, min_displacement_m=MIN_DISPLACEMENT_M)
        # Read after the changes, so that the sessions cover their times.
        sessions = store.read("alerts/recent_sessions", scene=scene, limit=self.config.max_running_sessions)
        self._activity.update_sessions(sessions, time.monotonic())

        entries: list[JournalEntry] = []
        held: dict[str, int] = {}
        for row in rows:
            if (entry := select_new_entry(row, last_entries.get(row["id"]))) is None:
                continue
            may_be_move = row["is_current"] and (entry.kind == "missing" or row["may_have_moved"])
            if may_be_move and self._is_revisable(entry.time):
                held[entry.id] = entry.time
            else:
                entries.append(entry)
                last_entries[entry.id] = entry
        entries = self._drop_inherited_entries(entries)
        cursor = cursor._replace(version=changed.version, held=held)
        if entries or changed.is_full:
            cursor = cursor._replace(revision=cursor.revision + 1)
            if not journal.append_entries(entries, cursor, log_head):
                return False
        self._cursor = cursor
        return True

    def _is_revisable(self, time_ms: int) -> bool:
        return self._activity.is_revisable(time_ms, time.monotonic())

    def _drop_inherited_entries(self, entries: list[JournalEntry]) -> list[JournalEntry]:
        """Remove the changes that were reported under the id of an object that has since been merged into theirs."""
        reported_by_time = self.journal.read_entries_at({entry.time for entry in entries}) if entries else {}

        def is_inherited(entry: JournalEntry, reported: JournalEntry) -> bool:
            return (
                reported.id != entry.id
                and reported.kind == entry.kind
                and _is_near(reported, entry)
                and find_current_object_id(self.store, self.scene, reported.id) == entry.id
            )

        return [
            entry
            for entry in entries
            if not any(is_inherited(entry, reported) for reported in reported_by_time[entry.time])
        ]


def select_new_entry(row: Mapping[str, Any], last: JournalEntry | None) -> JournalEntry | None:
    """Return the entry to append for a row of `alerts/object_changes`, given the object's `last` entry, or None."""
    entry = JournalEntry(*(row[name] for name in JournalEntry._fields))
    if last is None:
        return entry if row["kind"] else None
    if row["status"] == "missing":
        return None if last.kind == "missing" else entry._replace(kind="missing")
    if last.kind != "missing" and (entry.time == last.time or _is_near(last, entry)):
        return None  # reported already, with a position or a time that has since been corrected
    if row["kind"] and entry.time > last.time:
        return entry
    if last.kind != "missing" and entry.time > last.time:
        return None
    # The graph has withdrawn the last change, as after a retraction: report the reverse.
    return entry._replace(
        kind="appeared" if _is_near(last, entry) else "moved",
        time=max(last.time, row["last_seen"]),
        from_position=last.position,
        from_room=last.room,
        from_place=last.place,
        before_picture=last.after_picture,
    )


def _is_near(first: JournalEntry, second: JournalEntry) -> bool:
    return math.dist(first.position, second.position) <= MIN_DISPLACEMENT_M
