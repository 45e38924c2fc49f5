"""Segments an occupancy map into rooms, and names each by the categories that the robot recorded in it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scenemem.agents.nav.multi_floor_map import MIN_FLOOR_SEPARATION_M
from scenemem.agents.nav.occupancy import OccupancyMap
from scenemem.ingest.perception.rooms.room_segmentation import segment_floor
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.raster import FOUR_CONNECTED, grow_labels


@dataclass(frozen=True)
class FloorPlanExtractorConfig:
    # A space that walls do not divide is open-plan if a second category has this many of its positions.
    min_category_fraction: float = 0.25
    min_category_positions: int = 4


class RoomSample(NamedTuple):
    position: Point  # of the robot
    category: str | None


def extract_rooms(
    occupancy_map: OccupancyMap,
    samples: Sequence[RoomSample],
    config: FloorPlanExtractorConfig = FloorPlanExtractorConfig(),
) -> Iterator[tuple[str, list[Point]]]:
    """Yield the category and the vertices of each room in which a category was recorded."""
    samples = [sample for sample in samples if abs(sample.position[2] - occupancy_map.floor_z) < MIN_FLOOR_SEPARATION_M]
    if not (samples and occupancy_map.explored.size):
        return
    raster, positions = occupancy_map.raster, np.array([sample.position for sample in samples])
    segmentation = segment_floor(raster, occupancy_map.explored, occupancy_map.walls, positions)
    sample_labels = segmentation.get_room_labels(positions).tolist()
    for label in sorted(set(sample_labels)):
        room_samples = [
            (position, category)
            for (position, category), sample_label in zip(samples, sample_labels, strict=True)
            if sample_label == label and category
        ]
        min_count = max(config.min_category_positions, config.min_category_fraction * len(room_samples))
        counts = Counter(category for _, category in room_samples).most_common()
        categories = [category for rank, (category, count) in enumerate(counts) if not rank or count >= min_count]
        is_floor, seeds = segmentation.is_floor & (segmentation.labels == label), np.zeros(raster.shape, np.intp)
        for position, category in room_samples:
            if category in categories:
                seeds[raster.world_to_cells(position)] = categories.index(category) + 1
        parts = replace(segmentation, labels=grow_labels(seeds * is_floor, is_floor, FOUR_CONNECTED))
        for part_label, category in enumerate(categories, 1):
            if vertices := parts.build_polygon(part_label, (0.0, 0.0, occupancy_map.floor_z)):
                yield category, vertices
