"""Recognises the questions whose answer is not an object, a room or a place.

The parser skips what it does not know, so it would reduce "how big is the lounge" to a certain match of the lounge.
"""

import re

from scenemem.query.lookup.language import lexicon
from scenemem.query.lookup.language.scene_vocabulary import SceneVocabulary
from scenemem.query.lookup.language.taxonomy import ROOM_TERMS
from scenemem.query.lookup.parsing.parser import apply_paraphrases
from scenemem.query.lookup.request import Request
from scenemem.query.time_parser import extract_time_phrase

_AUXILIARY = "(?:is|are|was|were|do|does|did|has|have|had|can|could|will|would|should)"
_CHANGE_VERB = (
    r"(?:change[ds]?|moved|happened|happening|going on|(?:dis)?appeared|vanished|arrived|(?:went|gone) missing from"
    r"|went missing|been (?:added|removed|taken)|was (?:added|removed|taken))"
)
_MEASURE = "(?:size|area|dimensions?|width|length|height|volume|square)"
_PREAMBLE_PATTERN = re.compile(
    r"^(?:(?:please|so|and|robot|,|(?:can|could|would|will) you|do you (?:know|remember)|(?:tell|show|give) me"
    r"|i wonder|i (?:want|need|would like) to know) )+"
)
_GENERAL_ADVICE = "Ask where something is, what is somewhere, or how many there are."
# Questions that are refused whatever they name, each with the feature that answers it. The first match applies.
_REDIRECTS = [
    (re.compile(pattern), advice)
    for pattern, advice in {
        rf"^(?:what|which|{_AUXILIARY}|anything)\b[^.;?!,]* {_CHANGE_VERB}\b|^did [^.;?!,]+ (?:move|(?:dis)?appear)\b"
        r"|^(?:what (?:is |are )?|(?:is (?:there )?)?anything )(?:new|different)(?: in | since | [?.]|$)"
        r"|^(?:list |all |the |any |recent |latest )*changes\b": (
            "Call changes for what moved, appeared or went missing."
        ),
        rf"^(?:when|since when|what time|what day) {_AUXILIARY}\b"
        r"|^how (?:often|many times|long (?:ago|has|have|was))\b": (
            "Call history for when an object was where, or changes for a room."
        ),
        r"^how (?:far|close|near|(?:(?:do|can|would|should) \w+|to) (?:get|go|reach)|many met(?:er|re)s)\b"
        r"|^(?:what (?:is )?)?(?:the )?distance\b": "Call route for a distance or directions.",
        rf"^how (?:big|large|small|wide|long|tall|high|much (?:space|room|area)|many {_MEASURE})\b"
        rf"|^what (?:is |are )?(?:the )?(?:floor )?{_MEASURE} (?:of|is|are|does)\b"
        rf"|^(?:the )?(?:floor )?{_MEASURE} of\b": (
            "Call cypher: its cookbook query `rooms` gives each room's area, and an Object has a size."
        ),
        rf"^(?:why|whose|who(?: {_AUXILIARY}| \w+ed| left| took| put| owns)|how(?! many| about))\b"
        r"|^what .* like(?: [?.])*$": _GENERAL_ADVICE,
    }.items()
]
_QUESTION_PATTERN = re.compile(
    r"^(?:what|who|whether|if|describe|explain|summari[sz]e)\b"
    rf"|^{_AUXILIARY} (?:the|a|an|my|our|this|that|it|there|any\w*|some\w*|every\w*)\b"
    r"|^(?:did|have|was|were|are|do) (?:i|we|you)\b|^(?:is|was|has) "
)
_ROOM_NOUN = rf"(?:{'|'.join(sorted(ROOM_TERMS))}|\w*room)s?"
_ROOM_QUESTION_PATTERN = re.compile(
    rf"^what (?:\w+ )?(?<!the ){_ROOM_NOUN} (?:{_AUXILIARY}|contains?|am)\b|^what (?:is|are) the (?:\w+ )?rooms\b"
    r"|^(?:is|are) there\b|^(?:do|does) .*\b(?:have|contain)\b|^(?:have|did) you (?:seen?|found|find)\b"
)


def explain_refusal(text: str, request: Request, vocabulary: SceneVocabulary) -> str | None:
    """Return why no match of `request`, the parse of `text`, answers `text`, or None if one may."""
    if lexicon.normalize_text(text) in vocabulary.terms:
        return None
    question = _PREAMBLE_PATTERN.sub("", apply_paraphrases(" ".join(lexicon.tokenize(extract_time_phrase(text)[1]))))
    advice = next((advice for pattern, advice in _REDIRECTS if pattern.match(question)), None)
    if advice is None and _is_reduced_to_room(question, request):
        advice = _GENERAL_ADVICE
    return advice and f"find returns objects, rooms and places, so it cannot answer this question. {advice}"


def _is_reduced_to_room(question: str, request: Request) -> bool:
    """Return whether the result would be a room, though `question` asks neither for one nor about its constraints."""
    room = request.room
    if not room or request.target or request.use or not _QUESTION_PATTERN.match(question):
        return False
    has_constraint = room.size or room.most or room.fewest or room.next_to or room.lacks or request.level
    return not (_ROOM_QUESTION_PATTERN.match(question) or (has_constraint and " than " not in question))
