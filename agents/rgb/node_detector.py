"""Detects SNA nodes in floor segmentations: doors from the head's thresholds, and room centres from the floor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from scenemem.agents.body import Observation
from scenemem.agents.models import LocalSceneGraph
from scenemem.agents.nav.occupancy import RESOLUTION_M
from scenemem.agents.real.node_graph import DetectedDoor, NodeGraphBuilder, NodeGraphConfig
from scenemem.agents.rgb.floor_segmenter import FloorSegmentation
from scenemem.agents.rgb.monocular_map import FloorScanConfig, MonocularMap
from scenemem.memory.geometry.raster import EIGHT_CONNECTED


@dataclass(frozen=True)
class RgbNodeConfig:
    # Hysteresis: a door needs this area at the higher probability, and extends as far as the lower one.
    min_door_probability: float = 0.4
    min_connected_probability: float = 0.2
    min_threshold_area_m2: float = 0.1
    min_door_half_width_m: float = 0.6  # only part of a threshold may be visible
    scan: FloorScanConfig = FloorScanConfig()
    graph: NodeGraphConfig = NodeGraphConfig()


class RgbNodeDetector:
    """Detects nodes during one episode."""

    def __init__(self, config: RgbNodeConfig = RgbNodeConfig()) -> None:
        self._config, self._graph_builder = config, NodeGraphBuilder(config.graph)

    def detect_nodes(self, views: Sequence[Observation], segmentations: Sequence[FloorSegmentation]) -> LocalSceneGraph:
        """Return the local scene graph for `views`, which are taken from one position."""
        config, occupancy = self._config, MonocularMap(scan_config=self._config.scan)
        for view, segmentation in zip(views, segmentations, strict=True):
            occupancy.integrate_segmentation(view, segmentation)
        probabilities = occupancy.door_probabilities
        labels, count = ndimage.label(probabilities > config.min_connected_probability, EIGHT_CONNECTED)
        doors = []
        for x, y in (np.nonzero(labels == label) for label in range(1, count + 1)):
            if (
                probabilities[x, y] > config.min_door_probability
            ).sum() * RESOLUTION_M**2 >= config.min_threshold_area_m2:
                points = occupancy.cells_to_world((x, y))
                radius_m = float(np.linalg.norm(points - points.mean(axis=0), axis=1).max())
                doors.append(DetectedDoor(points.mean(axis=0), max(radius_m, config.min_door_half_width_m)))
        return self._graph_builder.build_graph(views, occupancy, occupancy.explored & ~occupancy.occupied, doors)
