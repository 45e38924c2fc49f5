"""The result types of a lookup."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from scenemem.errors import SceneMemError
from scenemem.memory.geometry.points import Point

MatchKind = Literal["object", "room", "place"]
SAME_LOCATION_RADIUS_M = 1.0


@dataclass(frozen=True, slots=True)
class UsualLocation:
    """Where an object has spent the most time. `share` is the fraction of its time present that it spent there."""

    position: Point
    room: str | None
    share: float


@dataclass(frozen=True, slots=True)
class LikelyLocation:
    """An earlier location of an object, with the probability that it is there now."""

    position: Point
    room: str | None
    probability: float


@dataclass(frozen=True, slots=True)
class Match:
    """One result. `score` is the probability that it is correct. A missing object has its last observed position."""

    id: str
    kind: MatchKind
    label: str
    position: Point | None  # None only for a room that contains no waypoint
    room: str | None
    level: int | None
    place: str | None
    score: float
    status: str = "present"
    last_seen: datetime | None = None
    usually: UsualLocation | None = None
    why: str = ""
    fails: tuple[str, ...] = ()  # the constraints of the request that the graph does not confirm
    not_understood: tuple[str, ...] = ()  # the unknown words of the request
    changes_per_day: float | None = None  # how often the object moves or disappears, learnt from its history
    # These two depend on the time of the call, so equality ignores them.
    presence_probability: float | None = field(default=None, compare=False)  # that the object is at `position` now
    other_locations: tuple[LikelyLocation, ...] = field(default=(), compare=False)  # the likeliest first
    last_visited: datetime | None = None  # of a room or place
    confidence: float | None = None  # that the object is real
    label_probability: float | None = None  # that `label` is right

    @property
    def is_displaced(self) -> bool:
        """Whether the object is away from its usual location."""
        return bool(
            self.usually and self.position and math.dist(self.usually.position, self.position) >= SAME_LOCATION_RADIUS_M
        )


@dataclass(frozen=True, slots=True)
class Tally:
    """The number of matches in total and by label, room and level, each in descending order of count."""

    total: int
    labels: dict[str, int]
    rooms: dict[str, int]
    levels: dict[int, int]


class Matches(list[Match]):
    """Matches in descending order of score. For a count or a list, `tally` covers all matches, not only the top k."""

    tally: Tally | None = None
    usual_period: str | None = None  # set if the request asks for the usual location: its period, or "" for any time
    not_understood: tuple[str, ...] = ()
    refusal: str | None = None  # set, with no matches, for a question whose answer is not an object, room or place

    def raise_if_refused(self) -> "Matches":
        if self.refusal:
            raise SceneMemError(self.refusal)
        return self
