"""Furniture placement rules for each room category, in the order in which they are applied."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from scenemem.agents.priors.file import read_default_priors
from scenemem.agents.sim.house import SimRoom
from scenemem.memory.fold.synonyms import get_concept


class PlacementMode(Enum):
    # Relative to the room:
    WALL = auto()
    OUTER_WALL = auto()
    CORNER = auto()
    OPEN_FLOOR = auto()
    CEILING = auto()
    # Relative to a parent object:
    BESIDE = auto()
    FACING = auto()
    AROUND = auto()
    INNER_CORNER = auto()  # of an L-shaped parent
    OVER = auto()
    ON_TOP = auto()
    ON_TOP_BACK = auto()


@dataclass(frozen=True)
class FurnishingRule:
    label: str
    mode: PlacementMode = PlacementMode.WALL
    probability: float = 1.0
    dependents: tuple["FurnishingRule", ...] = ()  # applied with each placed object as their parent
    count: int = 1
    bottom_z: float = 0.0
    height_m: float | None = None  # if set, the asset is scaled uniformly to this height
    scale_factors: tuple[float, ...] = (1,)  # for the width and depth, tried in order until the object fits
    is_fixed: bool = False
    allow_wall_mount: bool = False  # if the asset is mounted high in the catalog's own house

    @property
    def is_free_standing(self) -> bool:
        """Whether the object stands on the floor, and neither it nor a dependent is fixed."""
        is_on_top = self.mode in (PlacementMode.ON_TOP, PlacementMode.ON_TOP_BACK)
        return not (is_on_top or any(rule.is_fixed for rule in (self, *self.dependents)))


def _make_top_rule(label: str, probability: float) -> FurnishingRule:
    return FurnishingRule(label, PlacementMode.ON_TOP, probability)


_CURTAIN = FurnishingRule("curtain", PlacementMode.OVER, 0.5, is_fixed=True)
_DOOR = FurnishingRule("door", PlacementMode.OUTER_WALL, 0.5, height_m=2.1, is_fixed=True)
_WINDOW = FurnishingRule(
    "window", PlacementMode.OUTER_WALL, dependents=(_CURTAIN,), bottom_z=0.95, height_m=1.3, is_fixed=True
)
_CHANDELIER = FurnishingRule("chandelier", PlacementMode.CEILING, 0.6, height_m=0.7, is_fixed=True)
_CHAIR = FurnishingRule("chair", PlacementMode.FACING)
_DESK = FurnishingRule("desk", dependents=(_CHAIR, _make_top_rule("tablet", 0.6), _make_top_rule("photo frame", 0.4)))
_TELEVISION = FurnishingRule("television", PlacementMode.ON_TOP_BACK)
_SHELF = FurnishingRule(
    "shelf", probability=0.4, dependents=(_make_top_rule("vase", 0.5),), bottom_z=1.45, is_fixed=True
)
_HOOD = FurnishingRule("range hood", PlacementMode.OVER, bottom_z=1.46, is_fixed=True)
_HOB = FurnishingRule(
    "kitchen counter", PlacementMode.ON_TOP_BACK, dependents=(_HOOD,), scale_factors=(1, 0.85, 0.7), is_fixed=True
)

FURNISHING_RULES: dict[str, tuple[FurnishingRule, ...]] = {
    "kitchen": (
        FurnishingRule("refrigerator", scale_factors=(1, 0.8)),
        FurnishingRule(
            "kitchen cabinet",
            PlacementMode.CORNER,
            1,
            (_HOB, _make_top_rule("tableware", 0.8), _make_top_rule("spice box", 0.6)),
            scale_factors=(1, 0.85, 0.7),
        ),
        FurnishingRule(
            "dining table",
            PlacementMode.OPEN_FLOOR,
            1,
            (FurnishingRule("chair", PlacementMode.AROUND, count=4), _make_top_rule("vase", 0.6)),
            scale_factors=(1, 0.85),
        ),
        FurnishingRule("trash can"),
        _WINDOW,
        FurnishingRule("kitchen utensils", probability=0.7, bottom_z=1.2, is_fixed=True),
        _CHANDELIER,
    ),
    "living room": (
        FurnishingRule(
            "sofa",
            PlacementMode.CORNER,
            1,
            (FurnishingRule("coffee table", PlacementMode.INNER_CORNER, 1, (_make_top_rule("vase", 0.6),)),),
            scale_factors=(1, 0.85),
        ),
        FurnishingRule(
            "tv stand",
            dependents=(_TELEVISION, _make_top_rule("photo frame", 0.5), _make_top_rule("security camera", 0.3)),
            scale_factors=(1, 0.8),
        ),
        _DOOR,
        _WINDOW,
        FurnishingRule("shoe rack", probability=0.6),
        FurnishingRule("air conditioner", probability=0.4, allow_wall_mount=True),
        FurnishingRule("table", probability=0.5, dependents=(FurnishingRule("chair", PlacementMode.BESIDE),)),
        FurnishingRule("trash can", probability=0.3),
        FurnishingRule("ball", probability=0.15),
        _SHELF,
        _CHANDELIER,
    ),
    "bedroom": (
        FurnishingRule(
            "bed",
            dependents=(
                FurnishingRule("nightstand", PlacementMode.BESIDE, 1, (_make_top_rule("photo frame", 0.4),), count=2),
            ),
            scale_factors=(1, 0.85),
        ),
        FurnishingRule("wardrobe"),
        _WINDOW,
        FurnishingRule("desk", probability=0.4, dependents=_DESK.dependents),
        FurnishingRule("tv stand", probability=0.15, dependents=(_TELEVISION,)),
        FurnishingRule("chair", probability=0.4),
        FurnishingRule("trash can", probability=0.3),
        FurnishingRule("ball", probability=0.1),
        _CHANDELIER,
    ),
    "gym": (
        FurnishingRule("weight bench"),
        FurnishingRule("dumbbell"),
        FurnishingRule("ball"),
        _WINDOW,
        FurnishingRule("dumbbell", probability=0.3),
        FurnishingRule("air conditioner", probability=0.4, allow_wall_mount=True),
    ),
    "office": (
        _DESK,
        _WINDOW,
        FurnishingRule("trash can"),
        FurnishingRule(
            "table",
            probability=0.6,
            dependents=(FurnishingRule("chair", PlacementMode.BESIDE), _make_top_rule("vase", 0.5)),
        ),
        _SHELF,
    ),
    "hallway": (
        FurnishingRule("shoe rack"),
        _DOOR,
        _SHELF,
        FurnishingRule("table", probability=0.4, dependents=(_make_top_rule("vase", 0.7),)),
        _WINDOW,
    ),
}
# The category that a room gets if its first rule cannot be satisfied.
FALLBACK_CATEGORIES = {"living room": "hallway", "bedroom": "office", "gym": "office", "office": "hallway"}
# Applied while the house has too few movable objects.
FILLER_RULES = (FurnishingRule("chair"), FurnishingRule("trash can"), FurnishingRule("table"), FurnishingRule("ball"))
MIN_GYM_AREA_M2 = 7


def find_usual_rooms(label: str) -> set[str]:
    """Return the room categories in which the default priors or the rules have an object with `label`."""

    def has_label(rules: Sequence[FurnishingRule]) -> bool:
        return any(rule.label == label or has_label(rule.dependents) for rule in rules)

    return {category for category, rules in FURNISHING_RULES.items() if has_label(rules)} | {
        relation.object
        for relation in read_default_priors()
        if relation.subject == get_concept(label) and relation.object_kind == "room"
    }


def assign_room_categories(rooms: Sequence[SimRoom]) -> list[str]:
    """Return each room's category. Those with no rules, such as bathrooms, alternate between gym and office."""
    substitutes = itertools.cycle(("gym", "office"))

    def assign_category(room: SimRoom) -> str:
        if room.category in FURNISHING_RULES:
            return room.category
        return next(substitutes) if room.outline.area > MIN_GYM_AREA_M2 else "office"

    return [assign_category(room) for room in rooms]
