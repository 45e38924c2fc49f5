"""A store's operational state: the change journal, consumer offsets, alert rules and counters.

None of it is in the log, so exports, backups and pushes never carry a webhook URL, and no imported event can add one.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from scenemem.errors import SceneMemError
from scenemem.memory.permissions import PRIVATE_FILE_MODE

LOCAL_DATABASE_FILE_NAME = "local.sqlite"
BUSY_TIMEOUT_S = 60.0
SCHEMA_VERSION = 1

# Offsets start at the creation time in milliseconds, so that an offset from a lost file precedes all of the new one's.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS feeds (scene TEXT PRIMARY KEY, revision INTEGER NOT NULL, version TEXT, held TEXT);
CREATE TABLE IF NOT EXISTS changes (
    offset INTEGER PRIMARY KEY AUTOINCREMENT, scene TEXT NOT NULL, digest TEXT NOT NULL,
    object TEXT, time INTEGER, body TEXT);
CREATE INDEX IF NOT EXISTS changes_by_offset ON changes (scene, offset);
CREATE INDEX IF NOT EXISTS changes_by_object ON changes (scene, object, offset);
CREATE INDEX IF NOT EXISTS changes_by_time ON changes (scene, time);
CREATE INDEX IF NOT EXISTS erased_changes ON changes (scene, digest) WHERE body IS NULL;
INSERT INTO sqlite_sequence SELECT 'changes', strftime('%s', 'now') * 1000
    WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'changes');
CREATE TABLE IF NOT EXISTS consumers (scene TEXT, name TEXT, offset INTEGER NOT NULL, PRIMARY KEY (scene, name));
CREATE TABLE IF NOT EXISTS rules (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE NOT NULL, definition TEXT NOT NULL, webhook TEXT NOT NULL,
    cursor INTEGER NOT NULL, delivered INTEGER NOT NULL DEFAULT 0, last_error TEXT);
CREATE TABLE IF NOT EXISTS dwells (
    scene TEXT, rule INTEGER, object TEXT, since INTEGER NOT NULL, is_delivered INTEGER NOT NULL,
    PRIMARY KEY (rule, object));
CREATE TABLE IF NOT EXISTS dropped_frames (scene TEXT, cause TEXT, count INTEGER NOT NULL, PRIMARY KEY (scene, cause));
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


@contextmanager
def open_local_transaction(store_path: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield a new connection in a transaction, which commits unless the block raises. Create the file if necessary."""
    path = store_path / LOCAL_DATABASE_FILE_NAME
    if not path.exists():
        path.touch(PRIVATE_FILE_MODE)
    try:
        with closing(sqlite3.connect(path, BUSY_TIMEOUT_S, isolation_level=None)) as connection:
            connection.execute("PRAGMA secure_delete = ON")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise SceneMemError(f"{path} has format {version}, not {SCHEMA_VERSION}: upgrade scenemem")
            if version < SCHEMA_VERSION:
                connection.executescript(_SCHEMA)
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection
            connection.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        raise SceneMemError(f"Cannot use {path}: {error}") from error


def erase_local_observations(store_path: Path, scene: str | None, remaining_scenes: list[str]) -> None:
    """Erase what was derived from the events of `scene`, or of every scene if it is None, after a purge.

    For `remaining_scenes`, a digest of each change stays, so that a change that survives the purge keeps its offset.
    """
    if not (store_path / LOCAL_DATABASE_FILE_NAME).exists():
        return
    with open_local_transaction(store_path, write=True) as connection:
        stored_scenes = connection.execute("SELECT scene FROM feeds UNION SELECT scene FROM dropped_frames").fetchall()
        for row in stored_scenes if scene is None else [(scene,)]:
            connection.execute("DELETE FROM dwells WHERE scene = ?", row)
            connection.execute("UPDATE changes SET object = NULL, time = NULL, body = NULL WHERE scene = ?", row)
            connection.execute(
                "UPDATE feeds SET revision = revision + 1, version = NULL, held = NULL WHERE scene = ?", row
            )
            for table in () if row[0] in remaining_scenes else ("changes", "feeds", "consumers", "dropped_frames"):
                connection.execute(f"DELETE FROM {table} WHERE scene = ?", row)
