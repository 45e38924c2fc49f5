"""Parses what a request says is written on an object: "the box marked fragile"."""

import re
from typing import NamedTuple

from scenemem.query.lookup.language import lexicon
from scenemem.query.lookup.request import MAX_TEXT_LENGTH, Description, Request

_CLAUSE_PATTERN = re.compile(
    r"\b(?P<noun>\w+),? (?:(?:(?:that|which) )?(?:(?:is|are) )?(?:marked|labell?ed)(?: as| with)?"
    r"|(?:that|which) (?:says?|reads?)|says|saying|with the (?:text|words?)):? "
    # Unquoted text ends at punctuation, or where a location follows.
    r"(?:[\"\u201c'\u2018](?P<quoted>.+?)[\"\u201d'\u2019](?!\w)|(?P<plain>\w.*?)(?: on it\b|(?=[,;.?!](?: |$)|$"
    r"| (?:in|on|at|by|near|next to|under|above|behind|beside|from) (?:the|a|my|level|floor)\b)))",
    re.IGNORECASE,
)


class TextClause(NamedTuple):
    noun: str  # the word that the clause follows
    text: str


def extract_text_clause(text: str) -> tuple[TextClause | None, str]:
    """Return the first clause that quotes written text, and `text` without it."""
    match = _CLAUSE_PATTERN.search(text)
    if not match or (noun := match["noun"].lower()) in lexicon.DETERMINERS:  # "the marked box"
        return None, text
    clause = TextClause(noun, (match["quoted"] or match["plain"]).lower()[:MAX_TEXT_LENGTH])
    is_question = noun in ("what", "which")  # "what says exit"
    return clause, text[: match.start()] + ("anything" if is_question else match["noun"]) + text[match.end() :]


def attach_text_clause(request: Request, clause: TextClause) -> None:
    """Set `text` on the description that the clause followed, or else on the target."""
    stem = lexicon.singularize(clause.noun)
    described = (item for item in request.iter_descriptions() if lexicon.singularize(item.noun).endswith(stem))
    if (description := next(described, request.target)) is None:
        description = request.target = Description()
    description.text = clause.text
