"""Furnishes a floor plan with a catalog's assets, by rejection sampling under each room category's placement rules."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from scenemem.agents.sim.asset_catalog import AssetCatalog, read_asset_catalog
from scenemem.agents.sim.furnishing_rules import (
    FALLBACK_CATEGORIES,
    FILLER_RULES,
    FURNISHING_RULES,
    FurnishingRule,
    PlacementMode,
    assign_room_categories,
    find_usual_rooms,
)
from scenemem.agents.sim.house import CEILING_HEIGHT_M, WALL_THICKNESS_M, House, SimObject, SimRoom
from scenemem.agents.sim.mesh_asset import MeshAsset
from scenemem.agents.sim.placement_sampling import sample_relative_placements, sample_room_placements
from scenemem.errors import SceneMemError

MIN_PASSAGE_WIDTH_M = 0.8
DOOR_CLEARANCE_M = 0.75
MIN_FURNITURE_GAP_M = 0.12  # between unrelated objects
WALL_OFFSET_M = WALL_THICKNESS_M / 2 + 0.015  # from a room's outline to the back of an object against that wall
MIN_MOVABLE_OBJECTS = 14  # per house, so that a change detection episode can move and remove enough


def furnish_house(plan: House, asset_directory: Path, seed: int = 0, *, misplaced_fraction: float = 0.0) -> House:
    """Return a house with the rooms and doors of `plan`, and newly placed assets instead of its objects.

    Args:
        misplaced_fraction: The probability that a piece of floor furniture is placed against the priors: on its own,
            in a room of a category that neither they nor the placement rules have it in.
    """
    if not 0 <= misplaced_fraction <= 1:
        raise SceneMemError(f"misplaced_fraction must be between 0 and 1, got {misplaced_fraction}")
    if plan.structure:
        raise SceneMemError(
            f"house {plan.name!r} has its own furniture: --furniture applies only to ProcTHOR and generated houses"
        )
    catalog, id_counter = read_asset_catalog(asset_directory), itertools.count()
    rng = np.random.default_rng([seed, zlib.crc32(plan.name.encode())])
    layouts = [_RoomLayout(plan, room, catalog, rng, id_counter, misplaced_fraction) for room in plan.rooms]
    categories = [
        layout.furnish_room(category)
        for layout, category in zip(layouts, assign_room_categories(plan.rooms), strict=True)
    ]
    while origin := next((layout for layout in layouts if layout.misplaced_rules), None):
        _misplace_furniture(*origin.misplaced_rules.pop(), origin, list(zip(layouts, categories, strict=True)), rng)
    rooms = tuple(SimRoom(category, room.outline) for category, room in zip(categories, plan.rooms, strict=True))
    empty_house = House(plan.name, rooms, plan.doors, (), texture_seed=int(rng.integers(2**31)))

    def assemble_house() -> House:
        return replace(empty_house, objects=tuple(obj for layout in layouts for obj in layout.objects))

    for rule, layout in itertools.product(FILLER_RULES, layouts):
        if len(assemble_house().movable) < MIN_MOVABLE_OBJECTS:
            layout.apply_rule(rule, may_misplace=False)
    if not assemble_house().objects:
        raise SceneMemError(
            f"asset directory {asset_directory} has no model with a label that the placement rules use, such as 'bed'"
        )
    return assemble_house()


def _misplace_furniture(
    rule: FurnishingRule,
    parent: SimObject | None,
    origin: "_RoomLayout",
    rooms: Sequence[tuple["_RoomLayout", str]],
    rng: np.random.Generator,
) -> None:
    """Apply `rule` in a random (layout, category) room that is unusual for it or, if none has space, in `origin`."""
    usual_categories = find_usual_rooms(rule.label)
    unusual_layouts = [layout for layout, category in rooms if category not in usual_categories]
    rule = replace(rule, probability=1)
    standalone_rule = replace(rule, mode=PlacementMode.WALL) if parent else rule
    shuffled_layouts = (unusual_layouts[index] for index in rng.permutation(len(unusual_layouts)))
    if not any(layout.apply_rule(standalone_rule, may_misplace=False) for layout in shuffled_layouts):
        origin.apply_rule(rule, parent, may_misplace=False)


class _RoomLayout:
    """The objects placed in one room so far, and its remaining free space."""

    def __init__(
        self,
        plan: House,
        room: SimRoom,
        catalog: AssetCatalog,
        rng: np.random.Generator,
        id_counter: Iterator[int],
        misplaced_fraction: float,
    ) -> None:
        self._catalog, self._rng, self._id_counter = catalog, rng, id_counter
        self._misplaced_fraction = misplaced_fraction
        self.misplaced_rules: list[tuple[FurnishingRule, SimObject | None]] = []  # deferred, each with its parent
        outline = room.outline.simplify(0.01)
        self._interior = outline.buffer(0.005 - WALL_OFFSET_M, join_style="mitre")
        wall_rings = shapely.get_rings(
            shapely.get_parts(shapely.orient_polygons(outline.buffer(-WALL_OFFSET_M, join_style="mitre")))
        )
        self._wall_segments = np.array([edge for ring in wall_rings for edge in itertools.pairwise(ring.coords)])
        self._other_rooms = shapely.union_all([other.outline for other in plan.rooms if other is not room])
        spans = [door.span for door in plan.doors if door.span.centroid.distance(outline) < WALL_THICKNESS_M]
        self._doorways = shapely.union_all(shapely.buffer(spans, DOOR_CLEARANCE_M, cap_style="flat")).buffer(0.1)
        # The free space, eroded by half the passage width.
        self._passages: BaseGeometry = outline.buffer(-(MIN_PASSAGE_WIDTH_M + WALL_THICKNESS_M) / 2)
        self.objects: list[SimObject] = []

    def furnish_room(self, category: str) -> str:
        """Apply the category's rules, or its fallback's if the first rule fails. Return the category that was used."""
        first_rule, *other_rules = FURNISHING_RULES[category]
        if not self.apply_rule(first_rule) and category in FALLBACK_CATEGORIES:
            return self.furnish_room(FALLBACK_CATEGORIES[category])
        for rule in other_rules:
            self.apply_rule(rule)
        return category

    def apply_rule(self, rule: FurnishingRule, parent: SimObject | None = None, *, may_misplace: bool = True) -> bool:
        """With the rule's probability, place or defer its objects and their dependents. Return whether any was."""
        entries = self._catalog.get(rule.label)
        if not entries or self._rng.random() >= rule.probability:
            return False
        asset, bottom_z = entries[self._rng.integers(len(entries))]
        if rule.allow_wall_mount and bottom_z > 1:
            rule = replace(rule, bottom_z=min(bottom_z, CEILING_HEIGHT_M - asset.size[2]), is_fixed=True)
        if (
            may_misplace
            and self._misplaced_fraction
            and rule.is_free_standing
            and self._rng.random() < self._misplaced_fraction
        ):
            self.misplaced_rules.append((rule, parent))
            return True
        accepted = (obj for obj in self._sample_candidates(rule, asset, parent) if self._try_reserve(obj, rule, parent))
        is_placed = False
        for obj in itertools.islice(accepted, rule.count):
            self.objects.append(obj := replace(obj, id=f"{obj.label}-{next(self._id_counter)}"))
            for dependent_rule in rule.dependents:
                self.apply_rule(dependent_rule, obj)
            is_placed = True
        return is_placed

    def _try_reserve(self, obj: SimObject, rule: FurnishingRule, parent: SimObject | None) -> bool:
        """Reserve floor space for `obj` and return True, unless it obstructs a door, a passage or another object."""
        if not self._interior.contains(obj.footprint) or self._doorways.intersects(obj.footprint):
            return False
        if (
            rule.mode is PlacementMode.OUTER_WALL
            and self._other_rooms.distance(obj.footprint.centroid) < 3 * WALL_THICKNESS_M
        ):
            return False
        min_gap_m = (
            0.02 if parent else MIN_PASSAGE_WIDTH_M if rule.mode is PlacementMode.OPEN_FLOOR else MIN_FURNITURE_GAP_M
        )
        is_above_parent = rule.mode in (PlacementMode.ON_TOP, PlacementMode.ON_TOP_BACK, PlacementMode.OVER)
        for placed in self.objects:
            overlaps_vertically = obj.bottom_z < placed.top_z - 0.01 and placed.bottom_z < obj.top_z - 0.01
            if (
                overlaps_vertically
                and not (is_above_parent and placed is parent)
                and placed.plan_outline.distance(obj.footprint) < min_gap_m
            ):
                return False
        if obj.collision_footprint.is_empty or obj.support_id:
            return True
        # The free space must stay connected, and near enough to every low object.
        remaining = self._passages - obj.collision_footprint.buffer(MIN_PASSAGE_WIDTH_M / 2, quad_segs=2)
        components = [
            part for part in shapely.get_parts(remaining) if part.area > 0.3 or part.intersects(self._doorways)
        ]
        if len(components) != 1 or components[0].distance(obj.footprint) > MIN_PASSAGE_WIDTH_M:
            return False
        if any(
            components[0].distance(placed.footprint) > MIN_PASSAGE_WIDTH_M
            for placed in self.objects
            if placed.bottom_z < 1.5
        ):
            return False
        self._passages = components[0]
        return True

    def _sample_candidates(
        self, rule: FurnishingRule, asset: MeshAsset, parent: SimObject | None
    ) -> Iterator[SimObject]:
        """Yield candidate objects, with empty ids, at each of the rule's scale factors in turn."""
        width, depth, height = np.multiply(asset.size, rule.height_m / asset.size[2] if rule.height_m else 1).tolist()
        for factor in rule.scale_factors:
            size = (factor * width, factor * depth, height)
            placements = (
                sample_relative_placements(rule, size, parent, self._rng)
                if parent
                else sample_room_placements(rule, size, self._interior, self._wall_segments, self._rng)
            )
            for x, y, yaw_deg, bottom_z, support_id in placements:
                position = (x, y, bottom_z + height / 2)
                yield SimObject("", rule.label, position, size, float(yaw_deg % 360), support_id, asset, rule.is_fixed)
