"""A floor segmenter that reads a house's geometry, and a robot that has no depth camera."""

from dataclasses import replace

import numpy as np
import shapely

from scenemem.agents.body import EXPLORER_CAMERA, compute_pixel_rays
from scenemem.agents.rgb.floor_segmenter import CHANNELS, DOOR, FLOOR, FREE_FLOOR, WALL, FloorSegmentation
from scenemem.agents.sim.mesh import build_mesh
from scenemem.agents.sim.robot import SimBody
from scenemem.memory.geometry.arrays import transform_points

SHAPE = (90, 96)


class OracleSegmenter:
    def __init__(self, house):
        self._house, self._walls = house, house.walls.buffer(0.02)
        self._thresholds = shapely.union_all([door.span.buffer(0.25, cap_style="flat") for door in house.doors])
        self._furniture = shapely.union_all([obj.collision_footprint for obj in house.objects])
        shapely.prepare([self._walls, self._thresholds, self._furniture])

    def segment_view(self, view):
        rays, pose = compute_pixel_rays(view.camera, *SHAPE)[SHAPE[0] // 2 :], view.world_from_camera
        distances = build_mesh(self._house).compute_hit_distances(pose[:3, 3], rays @ pose[:3, :3].T)
        x, y, z = np.moveaxis(transform_points(pose, rays * distances[..., None]), -1, 0)
        probabilities = np.zeros((len(CHANNELS), *z.shape))
        probabilities[FLOOR] = is_floor = z < 0.01
        probabilities[FREE_FLOOR] = is_floor & ~shapely.contains_xy(self._furniture, x, y)
        probabilities[WALL] = ~is_floor & shapely.contains_xy(self._walls, x, y)
        probabilities[DOOR] = is_floor & shapely.contains_xy(self._thresholds, x, y)
        return FloorSegmentation(probabilities, 0.5)


class RgbOnlyBody(SimBody):
    def __init__(self, house, position, yaw_deg=0, colour_shape=(32, 36)):
        super().__init__(house, position, yaw_deg, EXPLORER_CAMERA, (1, 1), colour_shape)

    def observe(self):
        return replace(super().observe(), depth=None)
