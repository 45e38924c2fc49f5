"""Tests two bounding boxes for support and for side contact, with a model of where each category has its surfaces."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from scenemem.memory.geometry.boxes import BoxExtent, to_box_frame
from scenemem.memory.geometry.points import Point

# Each set is matched against the last word of a concept.
SEAT_NOUNS = frozenset({"sofa", "armchair", "chair", "stool", "bench"})
RECESSED_NOUNS = SEAT_NOUNS | {"bed", "ottoman", "stove", "sink", "bathtub"}  # the surface is below a back or a rim
SHELF_NOUNS = frozenset({"shelf", "shelves", "bookshelf", "bookcase", "rack", "cart", "cabinet", "stand"})
TABLE_NOUNS = frozenset({"desk", "table", "counter", "countertop", "dresser", "nightstand", "workbench", "island"})
FIXTURE_NOUNS = frozenset({"door", "doorframe", "window", "curtain", "blind", "blinds", "radiator", "wall", "ceiling"})
HANGING_NOUNS = frozenset({"frame", "mirror", "picture", "poster", "whiteboard"})  # unless they touch a top surface
SURFACELESS_NOUNS = FIXTURE_NOUNS | HANGING_NOUNS | {"plant", "lamp", "tv", "television", "monitor", "backpack"}
FURNITURE_NOUNS = RECESSED_NOUNS | SHELF_NOUNS | TABLE_NOUNS


@dataclass(frozen=True, slots=True)
class ContactModelConfig:
    max_contact_gap_m: float = 0.15  # between an object's bottom and the surface that it rests on
    contact_std_m: float = 0.05
    min_footprint_fraction: float = 0.5  # of an object's footprint that is above its support
    footprint_fraction_std: float = 0.25
    max_recess_fraction: float = 0.7  # of a seat's height
    recess_cost: float = 2.0  # a seat's box is mostly empty, so being inside it is weak evidence
    table_height_m: float = 0.75  # a taller table's box may include what stands on it
    min_support_width_m: float = 0.15
    min_complete_seat_height_m: float = 0.7  # a lower box may be only the backrest, visible above a table
    min_base_clearance_m: float = 0.12  # above the support's bottom, so that a box under a table is not on it
    # The largest horizontal gap between neighbours is the longest side of the smaller one, within this range.
    side_gap_range_m: tuple[float, float] = (0.2, 0.5)


class ContactBody(NamedTuple):
    position: Point
    box: BoxExtent
    noun: str  # the last word of the concept

    @property
    def bottom_z(self) -> float:
        return self.position[2] - self.box.size[2] / 2


class ContactModel:
    def __init__(self, config: ContactModelConfig = ContactModelConfig()) -> None:
        self.config = config

    def compute_support_cost(self, subject: ContactBody, support: ContactBody) -> float | None:
        """Return the misfit of `subject` resting on `support`, in standard deviations, or None if it cannot."""
        config, (length, width, height) = self.config, support.box.size
        dx, dy, dz = to_box_frame(support.position, support.box.yaw, subject.position)
        if abs(dx) > length / 2 or abs(dy) > width / 2 or min(length, width) < config.min_support_width_m:
            return None
        if subject.noun in FIXTURE_NOUNS or support.noun in SURFACELESS_NOUNS:
            return None
        size_x, size_y, subject_height = subject.box.get_size_along(support.box.yaw)
        fraction = _compute_covered_fraction(dx, size_x, length) * _compute_covered_fraction(dy, size_y, width)
        bottom_m = dz - subject_height / 2 + height / 2  # above the support's bottom
        if height > 2 * config.min_base_clearance_m:  # otherwise it is a rug, on which anything can stand
            is_backrest = subject.noun in SEAT_NOUNS and subject_height < config.min_complete_seat_height_m
            if is_backrest or bottom_m < config.min_base_clearance_m:
                return None
        elif dz <= 0:
            return None
        gap_m = max(bottom_m - height, self._get_lowest_surface_m(subject, support) - bottom_m, 0.0)
        max_gap_m = config.contact_std_m if subject.noun in HANGING_NOUNS else config.max_contact_gap_m
        if gap_m > max_gap_m or fraction < config.min_footprint_fraction:
            return None
        cost = gap_m / config.contact_std_m + (1 - fraction) / config.footprint_fraction_std
        return cost + config.recess_cost * (support.noun in RECESSED_NOUNS)

    def is_side_by_side(self, small: ContactBody, large: ContactBody) -> bool:
        """Return whether two objects are close horizontally, and share a range of heights."""
        min_gap_m, max_gap_m = self.config.side_gap_range_m
        offset = to_box_frame(large.position, large.box.yaw, small.position)
        gap_x, gap_y, gap_z = (
            max(abs(delta) - (a + b) / 2, 0.0)
            for delta, a, b in zip(offset, small.box.get_size_along(large.box.yaw), large.box.size, strict=True)
        )
        if not small.box.is_known:
            return math.hypot(gap_x, gap_y, gap_z) <= max_gap_m
        max_gap_m = min(max(min(max(small.box.size), max(large.box.size)), min_gap_m), max_gap_m)
        return math.hypot(gap_x, gap_y) <= max_gap_m and gap_z <= self.config.contact_std_m

    def is_on_same_surface(self, first: ContactBody, second: ContactBody) -> bool:
        """Return whether the bottoms are level. An object without a box may be at any height."""
        is_known = first.box.is_known and second.box.is_known
        return not is_known or abs(first.bottom_z - second.bottom_z) <= self.config.max_contact_gap_m

    def _get_lowest_surface_m(self, subject: ContactBody, support: ContactBody) -> float:
        """Return the lowest height above the bottom of `support` at which it may have a surface for `subject`."""
        config, height = self.config, support.box.size[2]
        can_fit_inside = 3 * subject.box.footprint_area < support.box.footprint_area
        if not can_fit_inside or subject.noun in SEAT_NOUNS or subject.noun in HANGING_NOUNS:
            return height
        if support.noun in SHELF_NOUNS:
            return 0.0
        if support.noun in RECESSED_NOUNS:
            return min((1 - config.max_recess_fraction) * height + config.max_contact_gap_m, height)
        return min(config.table_height_m, height) if support.noun in TABLE_NOUNS else height


def _compute_covered_fraction(offset: float, size: float, other_size: float) -> float:
    """Return the fraction of an interval of `size` that is in one of `other_size`, whose centre is `offset` away."""
    return min((size + other_size) / 2 - abs(offset), size, other_size) / size if size else 1.0
