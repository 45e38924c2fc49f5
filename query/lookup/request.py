"""The structured form of a referring expression: the output of the parser, and the only input to ranking.

Class docstrings and field descriptions are part of the `find` tool's JSON schema, which language models read.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError, with_config

from scenemem.errors import SceneMemError

MAX_LIST_LENGTH = 8  # entries in each list field
MAX_TEXT_LENGTH = 200  # characters in each text field
MAX_ENTITY_COUNT = 60  # descriptions and rooms in one request

Preposition = Literal[
    "near", "nearest", "farthest", "on", "in", "under", "above", "between", "left_of", "right_of", "in_front_of",
    "behind", "opposite", "with", "of",
]  # fmt: skip
Superlative = Literal[
    "highest", "lowest", "leftmost", "rightmost", "middle", "outermost", "front", "back", "closest", "loneliest",
    "largest", "smallest", "tallest", "shortest", "longest", "narrowest",
]  # fmt: skip
Storey = Literal["basement", "ground", "bottom", "top", "downstairs", "upstairs"]
Level = Annotated[int, Field(ge=1, le=1000)] | Storey
NormalizedText = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH, strip_whitespace=True, to_lower=True)]
Ordinal = Annotated[int, Field(ge=1, le=100)]
_BOUNDED_LIST = Field(max_length=MAX_LIST_LENGTH)
_MODEL_CONFIG = ConfigDict(extra="forbid", revalidate_instances="always")


@with_config(_MODEL_CONFIG)
@dataclass(slots=True)
class Pick:
    """Which of several like things: the second from the left is `Pick("leftmost", 2)`."""

    which: Superlative
    nth: Ordinal = 1
    negated: bool = False


@with_config(_MODEL_CONFIG)
@dataclass(slots=True)
class Description:
    noun: Annotated[NormalizedText, Field(description='In English, as "coffee table". Empty for anything.')] = ""
    looks: Annotated[list[NormalizedText], _BOUNDED_LIST] = field(default_factory=list)
    not_looks: Annotated[list[NormalizedText], _BOUNDED_LIST] = field(default_factory=list)
    owner: Annotated[NormalizedText, Field(description='A name, or "my".')] = ""
    count: Annotated[int, Field(ge=0, le=1000)] = 0  # 0 if unspecified
    picks: Annotated[list[Pick], _BOUNDED_LIST] = field(default_factory=list)
    relations: Annotated[list["Relation"], _BOUNDED_LIST] = field(default_factory=list)
    text: Annotated[NormalizedText, Field(description="Words that are written on it.")] = ""

    @property
    def is_missing(self) -> bool:
        """Whether the description asks for missing objects. "missing" is a status, not a stored attribute."""
        return "missing" in self.looks

    @property
    def has_details(self) -> bool:
        return bool(self.looks or self.not_looks or self.owner or self.picks or self.relations or self.text)

    def iter_anchors(self) -> Iterator["Description"]:
        """Yield the anchors of all relations, recursively."""
        for relation in self.relations:
            for anchor in filter(None, (relation.to, relation.and_to)):
                yield anchor
                yield from anchor.iter_anchors()


@with_config(_MODEL_CONFIG)
@dataclass(slots=True)
class Relation:
    """How a thing stands to another: the second from the door is `Relation("nearest", Description("door"), nth=2)`."""

    how: Preposition
    to: Annotated[
        Description, Field(description="Its noun may also be a room, wall, corner, center, floor or ceiling.")
    ]
    and_to: Annotated[Description | None, Field(description="The other end of between.")] = None
    nth: Ordinal = 1
    negated: bool = False
    within_m: Annotated[float, Field(ge=0, le=10_000, description="How near is near.")] | None = None


@with_config(_MODEL_CONFIG)
@dataclass(slots=True)
class Room:
    name: Annotated[NormalizedText, Field(description="A category or a name. Empty for any room.")] = ""
    size: Literal["largest", "smallest"] | None = None
    holds: Annotated[list[Description], _BOUNDED_LIST] = field(default_factory=list)
    lacks: Annotated[list[Description], _BOUNDED_LIST] = field(default_factory=list)
    most: Description | None = None
    fewest: Description | None = None
    next_to: Annotated[list["Room"], _BOUNDED_LIST] = field(default_factory=list)

    def iter_rooms(self) -> Iterator["Room"]:
        """Yield this room and its `next_to` rooms, recursively."""
        yield self
        for neighbour in self.next_to:
            yield from neighbour.iter_rooms()


@with_config(_MODEL_CONFIG)
@dataclass(slots=True)
class Request:
    target: Annotated[Description | None, Field(description="Leave out to ask for the room itself.")] = None
    use: Annotated[NormalizedText, Field(description='What it is for, as a verb: "sit".')] = ""
    room: Room | None = None
    not_rooms: Annotated[list[NormalizedText], _BOUNDED_LIST] = field(default_factory=list)
    level: Level | None = None
    not_levels: Annotated[list[Level], _BOUNDED_LIST] = field(default_factory=list)
    time: Annotated[str, Field(max_length=200, description='As of then: "yesterday", a date or a session.')] = ""
    seen_since: Annotated[str, Field(max_length=200)] = ""
    usually: Annotated[bool, Field(description="Take each object to be where it most often is.")] = False
    here: Annotated[bool, Field(description="Only around the robot.")] = False
    facing: Annotated[Description | None, Field(description="What one looks at, for left and right.")] = None
    seen_from: Description | None = None
    every: Annotated[bool, Field(description="List and count all that fit, not the one meant.")] = False
    errand: Annotated[bool, Field(description="Its details may name things that were never detected.")] = False
    period: Annotated[str, Field(max_length=200, description='Where it usually is then: "morning", "Tuesday".')] = ""

    @property
    def depends_on_speaker(self) -> bool:
        """Whether ranking needs the robot's position. In an instruction, "closest" is relative to the destination."""
        picks = self.target.picks if self.target and not self.errand else ()
        return self.here or any(pick.which == "closest" for pick in picks)

    def iter_descriptions(self) -> Iterator[Description]:
        rooms = self.room.iter_rooms() if self.room else ()
        contents = (content for room in rooms for content in (room.most, room.fewest, *room.holds, *room.lacks))
        for description in filter(None, (self.target, self.facing, self.seen_from, *contents)):
            yield description
            yield from description.iter_anchors()


@cache
def _get_type_adapter() -> TypeAdapter[Request]:
    return TypeAdapter(Request)


def validate_request(request: Request | Mapping[str, Any]) -> Request:
    """Return a validated copy of `request`, or raise SceneMemError naming the invalid field."""
    try:
        validated = _get_type_adapter().validate_python(request)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise SceneMemError(f"request.{'.'.join(map(str, first_error['loc']))[:200]}: {first_error['msg']}") from None
    entity_count = len([*validated.iter_descriptions(), *(validated.room.iter_rooms() if validated.room else ())])
    if entity_count > MAX_ENTITY_COUNT:
        raise SceneMemError(f"request may name at most {MAX_ENTITY_COUNT} objects and rooms, got {entity_count}")
    return validated
