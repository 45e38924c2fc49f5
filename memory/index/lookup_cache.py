"""An in-memory copy of one scene for lookups: the graph as column tables, which refer to texts in a FAISS index."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from scenemem.memory.change_feed import GraphChanges
from scenemem.memory.index.column_table import ColumnTable
from scenemem.memory.index.image_index import ImageIndex
from scenemem.memory.index.text_index import TextIndex

LOOKUP_CACHE_QUERY = "follow/lookup_cache"  # returns each column under its name here
# The object columns that change when a known object is detected again.
REOBSERVATION_COLUMNS = {"position", "size", "yaw_deg", "confidence", "label_probability", "sightings", "last_seen"}

_POINT = np.dtype((np.float64, 3))  # metres in the scene frame; NaN for a room without a position
_ROW_INDEX = np.intp  # a reference to a row of another table
_TEXT_ID = np.intp  # a reference to a text in the TextIndex

_Edge = tuple[str, str]


def normalize_written_text(text: str) -> str:
    """Separate letters from digits, and ignore case: OCR often drops the space in "Room 214"."""
    return " ".join(re.findall(r"[^\W\d_]+(?:['\u2019][^\W\d_]+)?|\d+", text.casefold()))


class LookupCache:
    """The scene at the store version `version`, updated incrementally from the change feed. Times are Unix ms."""

    def __init__(self, text_index: TextIndex, version: str | None = None) -> None:
        self.text_index = text_index
        self.version = version
        self.rooms = ColumnTable(category=_TEXT_ID, name=_TEXT_ID, level=np.intp, position=_POINT)
        self.places = ColumnTable(kind=_TEXT_ID, position=_POINT, room=_ROW_INDEX, level=np.intp, since=np.int64)
        self.place_edges = ColumnTable(start=_ROW_INDEX, end=_ROW_INDEX)
        self.objects = ColumnTable(
            label=_TEXT_ID,
            looks=_TEXT_ID,  # appearance attributes, joined by spaces
            text=_TEXT_ID,  # what is written on it; see `normalize_written_text`
            position=_POINT,
            size=np.dtype((np.float32, 3)),
            yaw_deg=np.float32,
            room=_ROW_INDEX,
            place=_ROW_INDEX,
            missing=bool,
            moved=bool,  # has ever moved or gone missing
            confidence=np.float32,
            label_probability=np.float32,
            sightings=np.float32,  # detection count
            since=np.int64,
            last_seen=np.int64,
        )
        self.notes = ColumnTable(object=_ROW_INDEX, text=_TEXT_ID)
        self.label_candidates = ColumnTable(object=_ROW_INDEX, text=_TEXT_ID, chance=np.float32)  # chance: probability
        self.object_images = ImageIndex()
        self.crop_hashes: dict[int, str] = {}  # by row index, of the objects that have an embedding and a crop
        self.exemplars = ColumnTable(name=_TEXT_ID)
        self.exemplar_images = ImageIndex()
        self.supports = ColumnTable(upper=_ROW_INDEX, lower=_ROW_INDEX)  # a part also rests on its whole
        self.parts = ColumnTable(part=_ROW_INDEX, whole=_ROW_INDEX)

    def get_tables(self) -> dict[str, ColumnTable]:
        """Return the tables under the names, and in the order, that the cache file stores."""
        return {
            "rooms": self.rooms,
            "places": self.places,
            "ways": self.place_edges,
            "objects": self.objects,
            "notes": self.notes,
            "guesses": self.label_candidates,
            "lessons": self.exemplars,
            "supports": self.supports,
            "parts": self.parts,
        }

    def apply_changes(self, changes: GraphChanges) -> list[int] | None:
        """Apply the result of LOOKUP_CACHE_QUERY. New texts are searchable after `text_index.embed_pending_texts`.

        Returns:
            The row indexes of the changed objects if only REOBSERVATION_COLUMNS changed, and otherwise None.
        """
        text_id, room_row, place_row = self.text_index.intern_text, self.rooms.get_row_index, self.places.get_row_index
        rooms, places, objects = (changes.columns[table] for table in ("rooms", "places", "objects"))
        edges = [(start, end) for start, ends in zip(places["id"], places["edges"], strict=True) for end in ends]
        supports = [(top, base) for top, bases in zip(objects["id"], objects["on"], strict=True) for base in bases]
        parts = [(part, whole) for part, ids in zip(objects["id"], objects["wholes"], strict=True) for whole in ids]
        notes = {object_id: zip(texts) for object_id, texts in zip(objects["id"], objects["notes"], strict=True)}
        removed = changes.removed
        # A match by image embedding is weighted by the object's confidence.
        reobservation_columns = REOBSERVATION_COLUMNS - ({"confidence"} if objects["embeddings"] else set())
        # Each table is updated after the tables that it refers to.
        changed_columns = [
            _update_table(self.rooms, rooms, removed["rooms"], category=text_id, name=text_id),
            _update_table(self.places, places, removed["places"], kind=text_id, room=room_row),
            _update_table(
                self.objects,
                objects,
                removed["objects"],
                label=text_id,
                looks=self._intern_attributes,
                text=lambda text: text_id(text and normalize_written_text(text)),
                room=room_row,
                place=place_row,
            )
            - reobservation_columns,
            _update_edges(self.place_edges, edges, removed["ways"], place_row),
            _update_edges(self.supports, supports, removed["contacts"], self.objects.get_row_index),
            _update_edges(self.parts, parts, removed["contacts"], self.objects.get_row_index),
            self._replace_child_rows(self.notes, dict.fromkeys(removed["objects"], ()) | notes),
            self._update_appearance(
                [*removed["objects"], *objects["id"]], objects["label_candidates"], objects["embeddings"]
            ),
            self._update_exemplars(changes.columns["exemplars"], removed["lessons"]),
        ]
        self.version = changes.version
        return None if any(changed_columns) else list(map(self.objects.get_row_index, objects["id"]))

    def _intern_attributes(self, attributes: list[str]) -> int:
        return self.text_index.intern_text(" ".join(attributes))

    def _update_appearance(
        self, changed_ids: list[str], candidates: list[list[Any]], embeddings: list[list[str]]
    ) -> set[str]:
        """Update label candidates, image embeddings and crops, which only objects detected in real images have."""
        if not (candidates or embeddings or len(self.label_candidates) > 1 or self.object_images.encoded_embeddings):
            return set()
        changed_rows = list(map(self.objects.get_row_index, changed_ids))
        candidates_by_object = dict.fromkeys(changed_ids, ()) | {
            object_id: tuple(zip(*columns, strict=True)) for object_id, *columns in candidates
        }
        has_changed = self.object_images.replace_embeddings(
            changed_rows,
            [(self.objects.get_row_index(object_id), model, encoded) for object_id, model, encoded, _ in embeddings],
        )
        for row in changed_rows:
            self.crop_hashes.pop(row, None)
        self.crop_hashes |= {self.objects.get_row_index(object_id): crop for object_id, *_, crop in embeddings if crop}
        changed_columns = self._replace_child_rows(self.label_candidates, candidates_by_object)
        return changed_columns | ({"object_images"} if has_changed else set())

    def _update_exemplars(self, columns: dict[str, list[Any]], removed_keys: list[str]) -> set[str]:
        if not (columns["id"] or removed_keys):
            return set()
        changed_columns = _update_table(self.exemplars, columns, removed_keys, name=self.text_index.intern_text)
        get_row_index = self.exemplars.get_row_index
        embeddings = [(get_row_index(name), model, encoded) for name, model, encoded in columns["embeddings"]]
        changed_rows = map(get_row_index, removed_keys + columns["id"])
        has_changed = self.exemplar_images.replace_embeddings(changed_rows, embeddings)
        return changed_columns | ({"exemplar_images"} if has_changed else set())

    def _replace_child_rows(
        self, table: ColumnTable, rows_by_object: Mapping[str, Iterable[tuple[Any, ...]]]
    ) -> set[str]:
        """Replace these objects' rows in `table`. Each tuple holds the table's columns after the first, `object`."""
        new_rows = [
            (f"{object_id}\n{index}", object_id, *row)
            for object_id, rows in rows_by_object.items()
            for index, row in enumerate(rows)
        ]
        columns = {name: [row[index] for row in new_rows] for index, name in enumerate(("id", *table.column_names))}
        stale_mask = (
            np.isin(table["object"], list(map(self.objects.get_row_index, rows_by_object))) if len(table) > 1 else ()
        )
        stale_keys = [table.keys[row] for row in np.flatnonzero(stale_mask)]
        return _update_table(
            table, columns, stale_keys, object=self.objects.get_row_index, text=self.text_index.intern_text
        )


def _update_table(
    table: ColumnTable, columns: dict[str, list[Any]], removed_keys: list[str], **encoders: Callable[[Any], int]
) -> set[str]:
    """Upsert `columns` and remove the other `removed_keys`. Return the names of the changed columns.

    `encoders` map the values of a column to text ids or row indexes.
    """
    encoded = {
        name: list(map(encoders[name], columns[name])) if name in encoders else columns[name]
        for name in table.column_names
    }
    has_removals = removed_keys and table.remove_rows(set(removed_keys).difference(columns["id"]))
    return table.upsert_rows(columns["id"], **encoded) | ({"alive"} if has_removals else set())


def _update_edges(
    table: ColumnTable, edges: list[_Edge], removed_edges: list[_Edge], get_row_index: Callable[[str], int]
) -> set[str]:
    columns = {name: [get_row_index(edge[end]) for edge in edges] for end, name in enumerate(table.column_names)}
    return _update_table(table, {"id": list(map("\n".join, edges)), **columns}, list(map("\n".join, removed_edges)))
