"""Morphological room segmentation of one storey, on a 2D occupancy grid.

Free space is eroded by half a door width. The remaining connected components seed the rooms, which then grow back by
wavefront propagation.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from shapely.affinity import translate

from scenemem.ingest.perception.array_utils import Indices
from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.mapping.wall_planes import MAX_VERTICAL_NORMAL_Z
from scenemem.memory.fields import MAX_POLYGON_VERTICES
from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.polygons import get_largest_polygon, list_vertices, polygonise_mask
from scenemem.memory.geometry.raster import FOUR_CONNECTED, Raster, grow_labels

RESOLUTION_M = 0.1
MAX_GRID_CELLS = 1500  # per side; a larger map gets a coarser resolution
MAX_DOOR_WIDTH_M = 1.1
WALL_HEIGHT_RANGE_M = (0.3, 1.9)  # above door sills and below lintels
MIN_WALL_PROBABILITY = 0.5
MIN_WALL_SUPERVOXELS = 3  # in a cell's 3x3 neighbourhood
OPENING_CLASSES = ("door", "door frame", "elevator door", "window")
MIN_SEED_AREA_M2 = 0.15
MIN_ROOM_AREA_M2 = 1.5
MIN_UNVISITED_AREA_M2 = 3.0  # a smaller space that was never entered is probably a cupboard, a window or a mirror
RAYS_PER_KEYFRAME = 40  # cast to mark free space
SAMPLES_PER_RAY = 50
NO_ROOM = 0


@dataclass(frozen=True, slots=True)
class RoomSegmentation:
    """A grid of room labels, indexed by x and then y, in the local map's frame."""

    labels: Indices  # a cell outside every room has the label of the nearest room
    is_floor: Mask  # the cells that are inside a room
    raster: Raster
    widths_m: Floats  # by label: the diameter of the largest inscribed circle
    areas_m2: Floats  # by label

    def get_room_labels(self, points: Floats) -> Indices:
        """Return the label at each of the (N, 2) or (N, 3) `points`."""
        labels: Indices = self.labels[self.raster.world_to_cells(points)]
        return labels

    def build_polygon(self, label: int, origin: Point) -> list[Point]:
        """Return the vertices of the room's floor, offset by `origin` and at its height. Empty if it has no floor."""
        polygon = polygonise_mask(self.is_floor & (self.labels == label), self.raster)
        tolerance_m = self.raster.resolution_m
        while len(polygon.exterior.coords) > MAX_POLYGON_VERTICES:
            polygon = get_largest_polygon(polygon.simplify(tolerance_m := 2 * tolerance_m))
        return list_vertices(translate(polygon, *origin[:2]), origin[2])


def segment_rooms(local_map: LocalMap, keyframe_indices: Indices) -> RoomSegmentation:
    """Segment the space observed by `keyframe_indices`, which must all be on one storey."""
    supervoxels, camera_positions = local_map.supervoxels, local_map.camera_positions[keyframe_indices, :2]
    visibility = supervoxels.image_fractions[keyframe_indices]
    is_observed = visibility.sum(axis=0) > 0
    ray_samples = [camera_positions]
    for position, visible in zip(camera_positions, np.split(visibility.indices, visibility.indptr[1:-1]), strict=True):
        endpoints = supervoxels.positions[visible[:: 1 + len(visible) // RAYS_PER_KEYFRAME], :2]
        ray_samples.append(np.linspace(position, endpoints, SAMPLES_PER_RAY).reshape(-1, 2))
    observed_points = np.concatenate([*ray_samples, supervoxels.positions[is_observed, :2]])
    lower, upper = observed_points.min(axis=0) - MAX_DOOR_WIDTH_M, observed_points.max(axis=0) + MAX_DOOR_WIDTH_M
    resolution_m = max(RESOLUTION_M, float((upper - lower).max()) / MAX_GRID_CELLS)
    raster = Raster.from_bounds(lower, upper, resolution_m)

    wall_counts = raster.count_points(supervoxels.positions[is_observed & _find_boundary_supervoxels(local_map), :2])
    walls = (wall_counts > 0) & (ndimage.convolve(wall_counts, np.ones((3, 3))) >= MIN_WALL_SUPERVOXELS)
    return segment_floor(raster, raster.rasterise_points(observed_points), walls, camera_positions)


def segment_floor(raster: Raster, observed: Mask, walls: Mask, visited_points: Floats) -> RoomSegmentation:
    """Segment the `observed` cells of `raster`. `visited_points` are (N, 2 or 3) positions of the robot."""
    resolution_m = raster.resolution_m
    free = ndimage.binary_closing(observed) & ~ndimage.binary_closing(walls, np.ones((3, 3)))
    clearance = ndimage.distance_transform_edt(~walls, resolution_m) if walls.any() else np.full(walls.shape, np.inf)
    seeds, seed_count = ndimage.label(free & (clearance > MAX_DOOR_WIDTH_M / 2))
    keep_mask = np.bincount(seeds.ravel()) * resolution_m**2 >= MIN_SEED_AREA_M2
    labels = grow_labels(seeds * keep_mask[seeds], free, FOUR_CONNECTED)
    is_visited = np.bincount(labels[raster.rasterise_points(visited_points)], minlength=seed_count + 1) > 0
    areas = np.bincount(labels.ravel(), minlength=seed_count + 1) * resolution_m**2
    keep_mask &= areas >= np.where(is_visited, MIN_ROOM_AREA_M2, MIN_UNVISITED_AREA_M2)
    labels = grow_labels(seeds * keep_mask[seeds], free, FOUR_CONNECTED) if keep_mask[1:].any() else np.ones_like(seeds)
    all_labels = np.arange(labels.max() + 1)
    widths = 2 * ndimage.maximum(np.where(free, clearance, 0), labels, all_labels)
    areas = np.bincount(labels[free], minlength=len(all_labels)) * resolution_m**2
    nearest = ndimage.distance_transform_edt(labels == NO_ROOM, return_distances=False, return_indices=True)
    return RoomSegmentation(labels[tuple(nearest)], free & (labels != NO_ROOM), raster, widths, areas)


def _find_boundary_supervoxels(local_map: LocalMap) -> Mask:
    """Return the supervoxels of walls, doors and windows within WALL_HEIGHT_RANGE_M."""
    supervoxels, vocabulary = local_map.supervoxels, local_map.vocabulary
    heights = supervoxels.positions[:, 2] - local_map.floor.supervoxel_floor_z
    boundary_classes = vocabulary.is_structure | vocabulary.get_class_mask(*OPENING_CLASSES)
    has_boundary_class = local_map.sum_probabilities(boundary_classes) > MIN_WALL_PROBABILITY
    is_vertical = np.abs(supervoxels.normals[:, 2]) < MAX_VERTICAL_NORMAL_Z
    is_boundary: Mask = (
        (local_map.wall_mask | (has_boundary_class & is_vertical))
        & (heights > WALL_HEIGHT_RANGE_M[0])
        & (heights < WALL_HEIGHT_RANGE_M[1])
    )
    return is_boundary
