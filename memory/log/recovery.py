"""Copies the intact events of a corrupted SQLite log into a new store, and reports what was lost."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from zlib import crc32

from pydantic import ValidationError

from scenemem.errors import SceneMemError
from scenemem.memory.events import EVENT_ADAPTER, AnyEvent
from scenemem.memory.log import LogOffset
from scenemem.memory.log.backup import create_store_atomically
from scenemem.memory.log.image_blobs import extract_images, hash_image, inline_images, is_pruned, replace_images
from scenemem.memory.log.sqlite import LOG_FILE_NAME
from scenemem.memory.log.sqlite_pages import CellAddress, SQLitePageReader

DamageKind = Literal["lost", "unchecked", "without a picture", "end unknown"]

# Column indexes in a row of the `events` table.
_SCENE = 1
_CHECKSUM = 3
_SESSION = 4
_SEQ = 5
_BODY = 7


@dataclass(frozen=True, slots=True)
class DamageRecord:
    """Offsets `first` to `last` of a scene in the damaged log. `session` and `seq` identify the last event kept."""

    scene: str
    kind: DamageKind
    first: int
    last: int
    session: str | None
    seq: int | None


@dataclass(slots=True)
class RecoveryReport:
    events: dict[str, int] = field(default_factory=dict)  # the number of recovered events, by scene
    damage: list[DamageRecord] = field(default_factory=list)


def recover_log(store_path: Path, output_directory: Path) -> RecoveryReport:
    """Recover the log in `store_path` into a new store. SQLite never opens the damaged files, since it may write."""
    log_path = store_path / LOG_FILE_NAME
    if not log_path.is_file():
        raise SceneMemError(
            f"{store_path} has no {LOG_FILE_NAME}. A log in PostgreSQL is recovered with PostgreSQL's own tools"
        )
    with closing(SQLitePageReader(log_path)) as reader, create_store_atomically(output_directory) as log:
        scanner = _LogScanner(reader)
        event_counts = {scene: log.append(scanner.recover_events(scene)).added for scene in scanner.list_scenes()}
        if not any(event_counts.values()):
            raise SceneMemError(f"no event in {log_path} is intact: restore a backup")
    return RecoveryReport({scene: count for scene, count in event_counts.items() if count}, scanner.damage)


class _LogScanner:
    """Assigns raw rows to the log's tables by their column types, and reconstructs each scene's event stream."""

    def __init__(self, reader: SQLitePageReader) -> None:
        self._reader = reader
        # By scene and offset. There may be several: a corrupted row can claim another row's offset.
        self._event_cells: dict[str, dict[int, list[CellAddress]]] = defaultdict(dict)
        self._heads: dict[str, LogOffset] = {}
        self._image_cells: dict[str, CellAddress] = {}  # by the hash of their content
        self.damage: list[DamageRecord] = []
        for cell, row in reader.scan_rows():
            match row:
                case (_, str(scene), int(offset), int(), str(), int(), str(), bytes()) if offset > 0:
                    self._event_cells[scene].setdefault(offset, []).append(cell)
                case (str(scene), int(offset), int(checksum)):
                    self._heads[scene] = max(LogOffset(offset, checksum), self._heads.get(scene, LogOffset(0, 0)))
                case (str(), str(image_hash), bytes(jpeg)) if is_pruned(jpeg, image_hash):
                    self._image_cells.setdefault(image_hash, cell)
                case (str(), str(), bytes(jpeg)):
                    self._image_cells[hash_image(jpeg)] = cell

    def list_scenes(self) -> list[str]:
        return sorted({*self._event_cells, *self._heads})

    def recover_events(self, scene: str) -> Iterator[AnyEvent]:
        """Yield the scene's intact events with their images inlined, and record the rest in `damage`."""
        last_offset, last_event = 0, None

        def record_damage(kind: DamageKind, first: int, last: int) -> None:
            self.damage.append(
                DamageRecord(scene, kind, first, last, last_event and last_event.session, last_event and last_event.seq)
            )

        for offset, event, is_verified in self._iter_intact_events(scene):
            if offset > last_offset + 1:
                record_damage("lost", last_offset + 1, offset - 1)
            last_offset, last_event = offset, event
            if not is_verified:
                record_damage("unchecked", offset, offset)
            if not self._restore_images(event):
                record_damage("without a picture", offset, offset)
            yield event
        head = self._heads.get(scene)
        if head and head.offset > last_offset:
            record_damage("lost", last_offset + 1, head.offset)
        elif last_offset and (not head or head.offset < last_offset):
            record_damage("end unknown", last_offset, last_offset)

    def _iter_intact_events(self, scene: str) -> Iterator[tuple[int, AnyEvent, bool]]:
        """Yield (offset, event, is_verified). Verifying a row's chained CRC needs the previous row's checksum."""
        head, checksums_at = self._heads.get(scene), {0: {0}}
        for offset, cells in sorted(self._event_cells[scene].items()):
            rows: list[tuple[Any, ...]] = [self._reader.read_row(cell) for cell in cells]
            seeds = checksums_at.pop(offset - 1, set())
            verified_rows = [row for row in rows if any(crc32(row[_BODY], seed) == row[_CHECKSUM] for seed in seeds)]
            # If a row fails, either its body or its stored checksum may be intact: offer both to the next row.
            checksums_at[offset] = {row[_CHECKSUM] for row in verified_rows or rows}
            checksums_at[offset] |= {crc32(row[_BODY], seed) for row in rows for seed in seeds if not verified_rows}
            is_plausible = not seeds and not (head and offset > head.offset)
            for row in verified_rows or (rows if is_plausible else []):
                event = _try_parse_event(row[_BODY])
                if event and (
                    verified_rows or (event.scene, event.session, event.seq) == (row[_SCENE], row[_SESSION], row[_SEQ])
                ):
                    yield offset, event, bool(verified_rows)
                    break

    def _restore_images(self, event: AnyEvent) -> bool:
        """Inline the event's intact images and drop the others. Return whether all were intact."""
        is_complete = all(image_hash in self._image_cells for image_hash in extract_images(event))
        replace_images(event, lambda image_hash, _: image_hash if image_hash in self._image_cells else None)
        inline_images(event, self._read_image)
        return is_complete

    def _read_image(self, _scene: str, image_hash: str) -> bytes:
        jpeg = self._reader.read_row(self._image_cells[image_hash])[-1]
        assert isinstance(jpeg, bytes)
        return jpeg


def _try_parse_event(body: bytes) -> AnyEvent | None:
    try:
        return EVENT_ADAPTER.validate_json(body)
    except ValidationError:
        return None
