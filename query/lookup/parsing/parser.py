"""Parses English into a `Request`: extracts times, levels and question forms, then chunks and attaches the phrases."""

import re
from collections.abc import Callable
from typing import NamedTuple

from scenemem.query.lookup.language import lexicon
from scenemem.query.lookup.language.scene_vocabulary import SceneVocabulary
from scenemem.query.lookup.language.taxonomy import AFFORDANCES, ROOM_TERMS, get_room_category
from scenemem.query.lookup.parsing.chunker import chunk_phrases
from scenemem.query.lookup.parsing.floor_parser import extract_levels
from scenemem.query.lookup.parsing.phrase_roles import tag_room_phrases
from scenemem.query.lookup.parsing.request_builder import RequestBuilder
from scenemem.query.lookup.parsing.written_text_parser import attach_text_clause, extract_text_clause
from scenemem.query.lookup.request import Description, Request, Room
from scenemem.query.recurring_period import extract_recurring_phrase
from scenemem.query.time_parser import extract_time_phrase

_END = r"(?: [?.!])*$"
_MODIFIER_TERMS = {
    *lexicon.RELATIONS,
    *lexicon.ADJECTIVES,
    *lexicon.parse_terms("here there not upstairs downstairs"),
} - lexicon.parse_terms("of to has have new")
_ANY_MODIFIER = "|".join(sorted(_MODIFIER_TERMS))
_ANY_ROOM_TERM = "|".join(sorted(ROOM_TERMS))
# Rewrite rules that map paraphrases to a canonical question, applied in order.
_PARAPHRASE_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in {
        r"^(?:hey|hi|hello|ok|okay)(?: robot)? (?:, )?|^(?:i|we) (?:think|believe|guess|suppose) ": "",
        rf"^what (?:does|do) (.+) (?:contain|hold|have)(?: in it)?{_END}": r"what is in \1",
        rf"^what (?:can|do) you see{_END}": "what is here",
        rf"^(?:what do you (?:know|remember)|tell me) about (?=the (?:{_ANY_ROOM_TERM}){_END})": "what is in ",
        r"^(?:what do you (?:know|remember)|tell me) about ": "",
        rf"^(?:on )?(?:which|what) (?:floor|level|storey) (?:is|are|was|were) (.+?)(?: on)?{_END}": r"\1",
        r"^(?:which|what) (?:floor|level|storey) has the (?:most|fewest)|^(?:what is )?(?:the )?number of": "how many",
        r"^(?:i|we) (?:can|could|do) not (?:seem to )?(?:find|see) ": "where is ",
        r"^(?:i|we) (?:have )?(?:lost|misplaced) ": "where is ",
        r"^(?:\w+ ){0,4}(?:know|wonder(?:ing)?|idea|remember|recall|forg[eo]t(?:ten)?|sure) where ": "where is ",
        rf"^where (?:ha(?:s|ve) |is |are )?(.+) gone{_END}": r"where is \1",
        r"^(?:has|did) (?:any|some)(?:one|body) (?:seen?|found|find|moved?|taken?) ": "where is ",
        r"^is (?:there )?anything (?=missing|gone)": "what is ",
        # Remove words that would otherwise parse as a superlative or a relation.
        r"\b(i|we|he|she|they|have you)(?: have| had)?(?: last)? left\b": r"\1",
        rf"^(what(?: is| was)?|how many .+ are(?: there)?) left(?= (?:on|in|under)\b|{_END})": r"\1",
        r" (?:right now|last (?:seen|time)|(?:[oi]n (?:each|every)|per) (?:floor|level|room))\b": "",
        r" (?:at the moment|in total|altogether)\b|(?<=^how many) different\b": "",
    }.items()
]
_GENERIC_TARGET_PATTERN = re.compile(
    r"^(?:(?:tell|show) me )?(?:what (?:else )?(?:is |are |was |were |do (?:i|we|you) (?:have|keep) )?(?:there )?"
    rf"(?:stands? |lies? |sits? |kept |stored )?(?=(?:{_ANY_MODIFIER})\b)"
    rf"|what (?:do|did|have) you (?:know|remember|see|seen)(?={_END}| in | on )"
    r"|(?:is there )?anything (?=(?:on|in|under)\b)|everything\b)"
)
_SEEN_PATTERN = re.compile(r"^what (?:did|have) you seen?\b")
_ENUMERATION_PATTERN = re.compile(
    r"^(?:\w+ ){0,4}?how many(?: of)?|^(?:count|list)(?: all)?(?: of)?|^(?:find |show me |where are )?(?:all|every)\b"
    r"|^(?:what|which)(?= (?:\w+ )?(?:things|objects|items|\w*rooms|\w+s (?:are|were|have))\b)"
)
_USUALLY_PATTERN = re.compile(r" ?\b(?:usually|normally|typically|generally|most often|tends? to(?= be))\b", re.I)
_PRESENT_QUESTION_PATTERN = re.compile(r"\s*where(?: is| are|['\u2019]s)\b", re.I)
_HERE_PATTERN = re.compile(rf"\b(?:(?:in|around|near) here|here(?={_END})|(?:near|around) (?:me|you|the robot))\b")
_DISTANCE_PATTERN = re.compile(
    rf"\bwithin (\d{{1,4}}(?:\.\d+)?|a|{'|'.join(lexicon.CARDINALS)}) ?(m|cm|met(?:er|re)s?|feet|ft) (?:of|from)\b",
    re.I,
)
_METRES_PER_UNIT = {"cm": 0.01, "feet": 0.3048, "ft": 0.3048}
_AFFORDANCE_PATTERN = re.compile(
    r"(?:\b(?P<pronoun>something|anything|somewhere|anywhere)|^where(?= can| could| to)"
    r"|^(?:\w+ ){0,4}(?:an?|the|which|what) (?:room|place|thing))(?: that| where| which)?"
    r"(?: to| for| (?:i|we|you|people)(?: can| could)?| (?:can|could) (?:i|we|you)) (?P<verb>\w+)"
    r"(?: (?:out )?(?:an? |the |my |some )?(?P<object>\w+))?"
)
_CAPITALIZED_WORD_PATTERN = re.compile(r"(?<=[a-z\d]) +([A-Z][a-z]+)\b")
_SENTENCE_STARTERS = (
    lexicon.MOTION_VERBS
    | lexicon.ACTION_VERBS
    | lexicon.AMBIGUOUS_VERBS
    | lexicon.parse_terms("there it the please in on")
)


class ParseResult(NamedTuple):
    request: Request
    unparsed_words: list[str]  # words that no field of `request` represents


def parse_request(text: str, vocabulary: SceneVocabulary, is_known_noun: Callable[[str], bool]) -> ParseResult:
    """Parse `text`. `is_known_noun` reports whether a noun phrase has a meaning in the scene."""
    normalized = lexicon.normalize_text(text)
    if normalized in vocabulary.terms:
        is_room = normalized in vocabulary.room_terms or (
            get_room_category(normalized) and normalized not in vocabulary.labels
        )
        return ParseResult(Request(room=Room(normalized)) if is_room else Request(Description(normalized)), [])
    request = Request()
    text_clause, text = extract_text_clause(text)
    remainder = _restore_sentence_breaks(text)
    if (is_habitual := bool(_USUALLY_PATTERN.search(text))) or _PRESENT_QUESTION_PATTERN.match(text):
        # Without "usually", "where is it on Tuesday" names a date and "where is it in the morning" a routine.
        is_habitual = is_habitual or not extract_time_phrase(remainder)[0]
        request.period, remainder = extract_recurring_phrase(remainder, is_habitual=is_habitual)
    request.seen_since, remainder = extract_time_phrase(remainder, "since ")
    request.time, remainder = extract_time_phrase(remainder)
    distances_m, remainder = _extract_distances(remainder)
    remainder, request.usually = _replace_pattern(_USUALLY_PATTERN, "", " ".join(lexicon.tokenize(remainder)))
    remainder = apply_paraphrases(remainder)
    if _SEEN_PATTERN.match(remainder):
        request.seen_since = request.seen_since or request.time
    remainder, has_generic_target = _replace_pattern(_GENERIC_TARGET_PATTERN, "anything ", remainder.strip(" ,"))
    remainder, is_enumeration = _replace_pattern(_ENUMERATION_PATTERN, "", remainder)
    remainder, request.here = _replace_pattern(_HERE_PATTERN, "", remainder)
    request.level, request.not_levels, remainder = extract_levels(remainder, vocabulary.room_terms)
    request.use = _parse_affordance(remainder)
    phrases, skipped_words = chunk_phrases(tuple(remainder.split()), vocabulary.terms, lexicon.find_possessors(text))
    unparsed_words = RequestBuilder(request, distances_m).add_phrases(
        tag_room_phrases(phrases, vocabulary), is_known_noun
    )
    if text_clause:
        attach_text_clause(request, text_clause)
    target, room = request.target or Description(), request.room or Room()
    has_superlative = target.picks or any(relation.how in ("nearest", "farthest") for relation in target.relations)
    request.every = (is_enumeration or has_generic_target) and not (request.errand or has_superlative or room.size)
    return ParseResult(request, skipped_words + unparsed_words)


def apply_paraphrases(text: str) -> str:
    """Rewrite space-separated tokens into the canonical form of their question."""
    for pattern, replacement in _PARAPHRASE_RULES:
        text = pattern.sub(replacement, text)
    return text


def _restore_sentence_breaks(text: str) -> str:
    """Insert a full stop before a capitalized "There" or "Walk", because dictated text has no punctuation."""
    return _CAPITALIZED_WORD_PATTERN.sub(
        lambda match: f". {match[1]}" if match[1].lower() in _SENTENCE_STARTERS else match[0], text
    )


def _replace_pattern(pattern: re.Pattern[str], replacement: str, text: str) -> tuple[str, bool]:
    """Return `text` with `pattern` replaced, and whether `pattern` occurred."""
    result, match_count = pattern.subn(replacement, text)
    return result, match_count > 0


def _extract_distances(text: str) -> tuple[list[float], str]:
    """Return the distance in metres of each "within 2 m of", and `text` with each replaced by "within reach of"."""
    distances_m = [
        float(lexicon.CARDINALS.get(number, "1" if number == "a" else number)) * _METRES_PER_UNIT.get(unit, 1)
        for number, unit in _DISTANCE_PATTERN.findall(text.lower())
    ]
    return distances_m, _DISTANCE_PATTERN.sub("within reach of", text) if distances_m else text


def _parse_affordance(text: str) -> str:
    """Return the verb of "something to sit on" or "where can I sleep", with its object if the verb is unspecific."""
    match = _AFFORDANCE_PATTERN.search(text)
    if not match or match["verb"] in lexicon.DETERMINERS:
        return ""
    verb, stem = match["verb"], match["verb"].removesuffix("ing")
    known_verb = next((form for form in (verb, stem, stem + "e", stem[:-1]) if form in AFFORDANCES), "")
    if match["object"] in AFFORDANCES:  # "to put out a fire"
        return match[0][match.start("verb") - match.start() :]
    if known_verb or not match["pronoun"] or verb in lexicon.SEARCH_VERBS:
        return known_verb
    return verb if not match["object"] or match["object"] in lexicon.PHRASE_DELIMITERS else f"{verb} {match['object']}"
