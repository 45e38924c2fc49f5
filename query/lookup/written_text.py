"""Finds objects by the text that is written on them."""

import re
from dataclasses import replace

import numpy as np

from scenemem.memory.geometry.arrays import Mask
from scenemem.memory.index.lookup_cache import normalize_written_text
from scenemem.query.lookup.language import lexicon
from scenemem.query.lookup.request import MAX_TEXT_LENGTH, Description, Request
from scenemem.query.lookup.retrieval.grounding import NounGrounder
from scenemem.query.lookup.scene_arrays import IndexArray

_QUESTION_PATTERN = re.compile(
    r"^\W*(?:(?:where(?: is| are|['\u2019]s)?|find|show me|go to|take me to) )?(?:(?:the|an?|my) )?", re.IGNORECASE
)
_NUMBERED_ROOM_PATTERN = re.compile(r"^(?:(?:room|office|door|number|no) )+(?=(?:[a-z] )?\d)")


def match_written_text(grounder: NounGrounder, text: str, nodes: IndexArray) -> Mask:
    """Return which of `nodes` are objects whose text has every word of `text`."""
    has_words = grounder.text_matcher.score_word_overlap([normalize_written_text(text)]) > 0.99
    is_match: Mask = has_words[grounder.arrays.objects["text"][nodes * (nodes < grounder.arrays.place_offset)]]
    return is_match


def build_text_request(
    phrase: str, request: Request, grounder: NounGrounder, best_fails: tuple[str, ...] | None
) -> Request | None:
    """Return a request for whatever bears the text, if that is a better reading than `request`, parsed from `phrase`.

    It is better if `request` has no result, or if the phrase has a number, which the parser would have dropped.
    `best_fails` is `Match.fails` of the best result of `request`, or None if there is no result.
    """
    arrays = grounder.arrays
    nodes = arrays.memoize("objects_with_text", lambda: np.flatnonzero(arrays.objects["text"]))
    if not len(nodes):
        return None
    if request.target and request.target.text:  # the object may have another label than the user's noun
        return None if best_fails == () else replace(request, target=replace(request.target, noun=""))
    words = normalize_written_text(_QUESTION_PATTERN.sub("", phrase))[:MAX_TEXT_LENGTH]
    has_number = any(map(str.isdigit, words))
    if best_fails is not None and (not has_number or lexicon.normalize_text(words) in arrays.vocabulary.terms):
        return None
    for text in (words, _NUMBERED_ROOM_PATTERN.sub("", words)):  # the sign of room 214 may say only "214"
        if (match_written_text(grounder, text, nodes) & arrays.alive[nodes]).any():
            return Request(Description(text=text), every=request.every)
    return None
