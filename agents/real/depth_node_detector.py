"""Detects ABot-Explorer's SNA nodes from depth alone: doors, intersections and room centres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from scenemem.agents.body import Floats, Observation
from scenemem.agents.models import LocalSceneGraph
from scenemem.agents.nav.occupancy import RESOLUTION_M, OccupancyMap
from scenemem.agents.real.node_graph import DetectedDoor, NodeGraphBuilder, NodeGraphConfig, compute_wall_clearance


@dataclass(frozen=True)
class DepthNodeConfig:
    sample_rows: int = 96  # of the subsampled depth image
    floor_tolerance_m: float = 0.05
    graph: NodeGraphConfig = NodeGraphConfig()

    # Doors.
    min_lintel_height_m: float = 2.0  # above the floor
    max_lintel_height_m: float = 2.6
    max_lintel_slope: float = 0.3  # horizontal change per unit of height, for a surface to count as vertical
    min_lintel_length_m: float = 0.25
    max_lintel_thickness_m: float = 0.35
    max_jamb_distance_m: float = 0.35  # from one end of the lintel to a wall
    floor_probe_distance_m: float = 0.4  # the floor must be explored this far to each side of the door
    min_door_width_m: float = 0.9


class DepthNodeDetector:
    """Detects nodes during one episode."""

    def __init__(self, config: DepthNodeConfig = DepthNodeConfig()) -> None:
        self._config, self._graph_builder = config, NodeGraphBuilder(config.graph)

    def detect_nodes(self, views: Sequence[Observation]) -> LocalSceneGraph:
        """Return the local scene graph for `views`, which are taken from one position."""
        config, occupancy = self._config, OccupancyMap()
        for view in views:
            occupancy.update(view)
        offsets = np.vstack([view.back_project_offsets(config.sample_rows).reshape(-1, 3) for view in views])
        floor_mask = np.zeros_like(occupancy.explored)
        floor_offsets = offsets[np.abs(offsets[:, 2] + views[0].camera.height_m) < config.floor_tolerance_m]
        floor_mask[occupancy.world_to_cells(floor_offsets + views[0].world_from_camera[:3, 3])] = True
        return self._graph_builder.build_graph(views, occupancy, floor_mask, self._detect_doors(occupancy, views))

    def _detect_doors(self, occupancy: OccupancyMap, views: Sequence[Observation]) -> list[DetectedDoor]:
        """Find lintels with no wall below, a jamb at one end, and explored floor on both sides."""
        config, clearance = self._config, compute_wall_clearance(occupancy)
        points = np.vstack([self._extract_lintel_points(view) for view in views])
        points = points[clearance[occupancy.world_to_cells(points)] > 1.5 * RESOLUTION_M]
        lintel_mask = np.zeros_like(occupancy.walls)
        lintel_mask[occupancy.world_to_cells(points)] = True
        labels = ndimage.label(ndimage.binary_dilation(lintel_mask, iterations=2))[0][occupancy.world_to_cells(points)]
        probe_offsets = (-config.floor_probe_distance_m, config.floor_probe_distance_m)
        doors = []
        for lintel in (points[labels == label] for label in np.unique(labels)):
            tangent, normal = np.linalg.eigh(np.cov(lintel.T, bias=True))[1].T[::-1]  # principal axes
            endpoints = lintel[[(lintel @ tangent).argmin(), (lintel @ tangent).argmax()]]
            centre, length_m = endpoints.mean(axis=0), math.dist(*endpoints)
            if (
                length_m >= config.min_lintel_length_m
                and np.ptp(lintel @ normal) < config.max_lintel_thickness_m
                and clearance[occupancy.world_to_cells(endpoints)].min() < config.max_jamb_distance_m
                and occupancy.explored[occupancy.world_to_cells(centre + np.outer(probe_offsets, normal))].all()
            ):
                half_width_m = max(length_m / 2 + config.max_jamb_distance_m, config.min_door_width_m / 2)
                doors.append(DetectedDoor(centre, half_width_m))
        return doors

    def _extract_lintel_points(self, view: Observation) -> Floats:
        """Return (N, 2) world points: the nearest vertical surface at lintel height in each image column with one."""
        config = self._config
        offsets = view.back_project_offsets(config.sample_rows)
        ranges, heights = np.hypot(offsets[..., 0], offsets[..., 1]), offsets[..., 2] + view.camera.height_m
        is_lintel = np.abs(np.diff(ranges, axis=0)) < config.max_lintel_slope * -np.diff(heights, axis=0)
        is_lintel &= (heights[:-1] > config.min_lintel_height_m) & (heights[1:] < config.max_lintel_height_m)
        is_lintel &= ranges[:-1] < view.camera.range_m
        rows, columns = np.where(is_lintel, ranges[:-1], np.inf).argmin(axis=0), np.arange(ranges.shape[1])
        points: Floats = offsets[rows, columns, :2][is_lintel.any(axis=0)] + view.world_from_camera[:2, 3]
        return points
