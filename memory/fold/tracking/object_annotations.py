"""Annotations of an object. They are stored on a track, so that they follow it through merges and splits."""

from typing import NamedTuple

from scenemem.memory.events import MAX_TEXT_LINES
from scenemem.memory.fold.tracking.appearance import EncodedEmbedding
from scenemem.memory.geometry.boxes import BoxExtent
from scenemem.memory.geometry.points import Point

TextLine = tuple[float, int, str]  # the negated time of its reading, its index in that reading, and its text


class Reclassification(NamedTuple):
    offset: int
    probabilities: tuple[tuple[str, float], ...]  # by label
    embedding: EncodedEmbedding | None


class ObjectAnnotations(NamedTuple):
    """Each value is paired with the log offset of its event, so that the latest one wins."""

    label: tuple[int, str] | None = None
    hidden: tuple[int, bool] | None = None
    notes: tuple[tuple[int, str], ...] = ()
    note_edits: tuple[tuple[int, str, str], ...] = ()  # the old text and the new one, which is empty for a deletion
    is_pinned: bool = False  # a user decided which object the track belongs to
    is_added: bool = False  # a user added the track, which no session detected
    box: tuple[int, Point, BoxExtent] | None = None  # a user's centre and extent, for the track's stationary interval
    reclassification: Reclassification | None = None
    text_lines: tuple[TextLine, ...] = ()  # sorted, so the newest reading is first

    def merge_with(self, other: "ObjectAnnotations") -> "ObjectAnnotations":
        if other == NO_ANNOTATIONS:
            return self
        return ObjectAnnotations(
            label=max(filter(None, (self.label, other.label)), default=None),
            hidden=max(filter(None, (self.hidden, other.hidden)), default=None),
            notes=tuple(sorted(self.notes + other.notes)),
            note_edits=tuple(sorted({*self.note_edits, *other.note_edits})),
            is_pinned=self.is_pinned or other.is_pinned,
            is_added=self.is_added or other.is_added,
            box=max(filter(None, (self.box, other.box)), default=None),
            reclassification=max(filter(None, (self.reclassification, other.reclassification)), default=None),
            text_lines=_merge_text_lines(self.text_lines + other.text_lines),
        )

    def compute_note_texts(self) -> tuple[str, ...]:
        """Return the distinct notes, oldest first. An edit applies to the notes that precede it in the log."""
        notes = self.notes
        for edit_offset, old_text, new_text in self.note_edits:
            notes = tuple(
                (offset, new_text if offset < edit_offset and text == old_text else text) for offset, text in notes
            )
        return tuple(dict.fromkeys(text for _, text in notes if text))


def _merge_text_lines(lines: tuple[TextLine, ...]) -> tuple[TextLine, ...]:
    """Keep the newest reading of each line. Readings add up, since each may show another side of the object."""
    newest_by_text = {line[2].casefold(): line for line in sorted(lines, reverse=True)}
    return tuple(sorted(newest_by_text.values())[:MAX_TEXT_LINES])


NO_ANNOTATIONS = ObjectAnnotations()
