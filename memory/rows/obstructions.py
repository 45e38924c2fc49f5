"""Derives which present objects and occupied regions obstruct which place edges, and with how much clearance.

The rows do not depend on the robot: a reader compares `clearance` and `height` with its own footprint. A segment that
was reported traversable while the obstacle stood there is not obstructed, since a bounding box may include free space.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from scenemem.memory.fold.places.occupied_space import EdgeKey, OccupiedRegion
from scenemem.memory.geometry.boxes import BoxExtent
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.segments import (
    Segment,
    compute_footprint_clearance,
    interpolate_point,
    project_horizontally,
)
from scenemem.memory.geometry.spatial_hash import MAX_RADIUS_M, SpatialHash
from scenemem.memory.rows import ObjectRow, ObstructionRow
from scenemem.memory.rows.diff import TrackedTables, to_milliseconds

MAX_ROBOT_RADIUS_M = 1.0  # obstructions are recorded for robots up to this size
MAX_ROBOT_HEIGHT_M = 2.0
STEP_HEIGHT_M = 0.15  # a box entirely below this is not an obstacle
INDEX_SPACING_M = 2.0  # of a segment's samples in the spatial hash
MAX_SEGMENT_LENGTH_M = 200.0  # a longer segment is not indexed
# By a concept's last word: what a robot drives over or through, the building itself, and what moves out of the way.
_PASSABLE_NOUNS = frozenset(
    noun + suffix
    for nouns in (
        "rug carpet mat doormat threshold door doorway doorframe gate arch archway curtain",
        "floor flooring wall ceiling stair staircase step ramp elevator lift",
        "person people man woman child dog cat",
    )
    for noun in nouns.split()
    for suffix in ("", "s")
)

WayKey = tuple[str, str]  # place ids. They are equal for the segments between one place's own waypoints


@dataclass(frozen=True, slots=True)
class ObstructionConfig:
    # An object whose location was never observed empty may have stood there this long before its first detection.
    detection_lag_s: float = 1800.0


class ObstacleBox(NamedTuple):
    object_id: str | None  # None for occupied space
    label: str | None
    position: Point
    size: Point
    yaw_deg: float
    since: int  # Unix ms at which it was first observed here
    earliest_arrival: int  # Unix ms. A report of traversability from then on overrides the box

    @property
    def radius_m(self) -> float:
        return math.hypot(self.size[0], self.size[1]) / 2

    def measure_segment(self, segment: Segment) -> tuple[float, float] | None:
        """Return the horizontal clearance and the underside's height in metres, or None if every robot can pass."""
        centre_height_m = self.position[2] - project_horizontally(self.position, *segment)[2]
        bottom_m, top_m = centre_height_m - self.size[2] / 2, centre_height_m + self.size[2] / 2
        if top_m <= STEP_HEIGHT_M or bottom_m >= MAX_ROBOT_HEIGHT_M:
            return None
        box = BoxExtent(self.size, math.radians(self.yaw_deg))
        clearance_m = compute_footprint_clearance(self.position, box, *segment)
        return (clearance_m, max(bottom_m, 0.0)) if clearance_m < MAX_ROBOT_RADIUS_M else None


def is_passable(concept: str) -> bool:
    return concept.removesuffix(" frame").rpartition(" ")[2] in _PASSABLE_NOUNS


class ObstructionBuilder:
    def __init__(self, tracked_tables: TrackedTables, config: ObstructionConfig = ObstructionConfig()) -> None:
        self._tracked_tables, self._config = tracked_tables, config
        self._segments_by_way: dict[WayKey, dict[Segment, int]] = {}  # with the time each was last traversable
        self._open_times: dict[Segment, dict[WayKey, int]] = {}  # the same, by segment
        self._segment_index: SpatialHash[Segment] = SpatialHash()
        self._obstacles: dict[str, ObstacleBox] = {}
        self._obstacle_index: SpatialHash[str] = SpatialHash()
        self._row_ids: dict[str, list[str]] = {}  # by obstacle id
        self._obstacle_ids_by_segment: dict[Segment, dict[str, None]] = {}  # a superset of those that obstruct it
        self._dirty_ids: dict[str, None] = {}

    def update_way(self, key: WayKey, open_times: dict[Segment, int]) -> None:
        """Replace a way's segments. `open_times` holds the Unix ms at which each was last reported traversable."""
        old_times = self._segments_by_way.pop(key, {})
        if open_times:
            self._segments_by_way[key] = open_times
        if old_times == open_times:
            return
        for segment in old_times | open_times:
            times = self._open_times.setdefault(segment, {})
            previous_ms = max(times.values(), default=None)
            if segment in open_times:
                times[key] = open_times[segment]
            else:
                del times[key]
            self._dirty_ids.update(self._obstacle_ids_by_segment.pop(segment, ()))
            if not times:
                del self._open_times[segment]
                if _list_samples(segment):
                    self._segment_index.remove(segment)
            elif previous_ms is None or max(times.values()) < previous_ms:
                self._index_segment(segment, max(times.values()))

    def update_object(self, object_id: str, row: ObjectRow | None) -> None:
        obstacle = None
        if row and row.status == "present" and not is_passable(row.concept):
            since_ms, has_arrived = row.states[-1].since, row.appeared or len(row.states) > 1
            arrival_ms = since_ms if has_arrived else since_ms - to_milliseconds(self._config.detection_lag_s)
            size = row.size or (0.0, 0.0, 0.0)
            obstacle = ObstacleBox(object_id, row.label, row.position, size, row.yaw_deg, since_ms, arrival_ms)
        self._set_obstacle(object_id, obstacle)

    def update_region(self, key: EdgeKey, region: OccupiedRegion | None) -> None:
        obstacle = None
        if region and region.is_occupied:
            since_ms, yaw_deg = to_milliseconds(region.since), round(math.degrees(region.box.yaw), 1)
            obstacle = ObstacleBox(None, None, region.position, region.box.size, yaw_deg, since_ms, since_ms)
        self._set_obstacle("occupied-{}-{}".format(*key), obstacle)

    def update_rows(self) -> None:
        for obstacle_id in self._dirty_ids:
            rows = {row.id: row for row in self._generate_rows(obstacle_id)}
            for row_id in (*self._row_ids.pop(obstacle_id, ()), *rows):
                self._tracked_tables.set_row("obstructions", row_id, rows.get(row_id))
            if rows:
                self._row_ids[obstacle_id] = list(rows)
        self._dirty_ids.clear()

    def _index_segment(self, segment: Segment, open_ms: int) -> None:
        """Index the segment, and mark the obstacles that may obstruct it as dirty."""
        for point, radius_m in _list_samples(segment):
            self._segment_index.insert(segment, point, radius_m)
            for obstacle_id in self._obstacle_index.query_radius(point, radius_m + MAX_ROBOT_RADIUS_M):
                if open_ms < self._obstacles[obstacle_id].earliest_arrival:
                    self._dirty_ids[obstacle_id] = None

    def _set_obstacle(self, obstacle_id: str, obstacle: ObstacleBox | None) -> None:
        if obstacle and obstacle.radius_m + MAX_ROBOT_RADIUS_M > MAX_RADIUS_M:  # a box of a whole room or building
            obstacle = None
        if self._obstacles.get(obstacle_id) == obstacle:
            return
        if self._obstacles.pop(obstacle_id, None):
            self._obstacle_index.remove(obstacle_id)
        if obstacle:
            self._obstacles[obstacle_id] = obstacle
            self._obstacle_index.insert(obstacle_id, obstacle.position, obstacle.radius_m)
        self._dirty_ids[obstacle_id] = None

    def _generate_rows(self, obstacle_id: str) -> Iterator[ObstructionRow]:
        if not (obstacle := self._obstacles.get(obstacle_id)):
            return
        contacts_by_way: dict[WayKey, list[tuple[Segment, float, float]]] = {}
        for segment in self._segment_index.query_radius(obstacle.position, obstacle.radius_m + MAX_ROBOT_RADIUS_M):
            times = self._open_times[segment]
            if max(times.values()) < obstacle.earliest_arrival and (contact := obstacle.measure_segment(segment)):
                self._obstacle_ids_by_segment.setdefault(segment, {})[obstacle_id] = None
                for key in [key for key in times if key[0] != key[1]] or times:
                    contacts_by_way.setdefault(key, []).append((segment, *contact))
        for (start, end), contacts in contacts_by_way.items():
            segments, clearances_m, heights_m = zip(*sorted(contacts), strict=True)
            yield ObstructionRow(
                id=f"{obstacle_id}\n{start}\n{end}",
                start=start,
                end=end,
                object=obstacle.object_id,
                label=obstacle.label,
                position=obstacle.position,
                size=obstacle.size,
                yaw_deg=obstacle.yaw_deg,
                since=obstacle.since,
                clearance=round(min(clearances_m), 4),
                height=round(min(heights_m), 4),
                segments=tuple(point for segment in segments for point in segment),
            )


def _list_samples(segment: Segment) -> list[tuple[Point, float]]:
    """Return the centre and radius of circles that cover the segment, or none if it is too long."""
    length_m = math.dist(*segment)
    count = int(length_m // INDEX_SPACING_M) + 1 if length_m <= MAX_SEGMENT_LENGTH_M else 0
    return [(interpolate_point(*segment, (index + 0.5) / count), length_m / count / 2) for index in range(count)]
