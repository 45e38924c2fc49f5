"""Formats the constraints of a request as English, for `Match.why` and `Match.fails`."""

from scenemem.query.lookup.language import lexicon
from scenemem.query.lookup.request import Description, Level, Pick, Relation

_PREPOSITION_TEXTS = {"nearest": "nearest", "farthest": "farthest from", "with": "with", "of": "at"}
_SUPERLATIVE_TEXTS = {
    "middle": "the middle one",
    "outermost": "at the end",
    "front": "at the front",
    "back": "at the back",
    "loneliest": "by itself",
}
_STOREY_TEXTS = {"basement": "in the basement", "downstairs": "downstairs", "upstairs": "upstairs"}
_ORDINAL_TEXTS = {value: word for word, value in lexicon.ORDINALS.items() if word.isalpha()}


def _format_ordinal(nth: int) -> str:
    return "" if nth == 1 else f"{_ORDINAL_TEXTS.get(nth, f'number {nth}')} "


def format_description(description: Description) -> str:
    if not description.noun:
        return "anything"
    owner = description.owner if description.owner in ("", "my") else f"{description.owner.title()}'s"
    determiner = str(description.count) if description.count > 1 else owner or "the"
    words = [determiner, *(pick.which for pick in description.picks), *description.looks, description.noun]
    return " ".join([*words, *map(format_relation, description.relations)])


def format_relation(relation: Relation, preposition: str = "") -> str:
    preposition = preposition or _PREPOSITION_TEXTS.get(relation.how, relation.how.replace("_", " "))
    preposition = preposition if relation.within_m is None else f"within {relation.within_m:g} m of"
    second_anchor = f" and {format_description(relation.and_to)}" if relation.and_to else ""
    prefix = f"{'not ' * relation.negated}{_format_ordinal(relation.nth)}"
    return f"{prefix}{preposition} {format_description(relation.to)}{second_anchor}"


def format_superlative(pick: Pick) -> str:
    return "not " * pick.negated + _SUPERLATIVE_TEXTS.get(pick.which, f"the {_format_ordinal(pick.nth)}{pick.which}")


def format_level(level: Level) -> str:
    return f"on floor {level}" if isinstance(level, int) else _STOREY_TEXTS.get(level, f"on the {level} floor")
