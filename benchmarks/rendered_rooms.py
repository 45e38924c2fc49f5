"""Renders a handheld scan of a furnished house, as a recording with ground-truth boxes in the format of the real rooms.

Unlike the public annotations, these boxes omit no object.
"""

import json
import os
from collections import Counter
from dataclasses import astuple
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from scipy.spatial.transform import Rotation

from benchmarks.ground_truth_boxes import is_inside_box
from scenemem.agents.body import Camera, compute_pixel_rays, make_level_pose
from scenemem.agents.evaluation.worlds import read_sites
from scenemem.agents.sim.mesh import build_mesh
from scenemem.agents.sim.sensor_noise import add_depth_noise
from scenemem.memory.geometry.arrays import transform_points
from scenemem.memory.geometry.camera import MILLIMETRES_PER_METRE

CAMERA, IMAGE_SHAPE = Camera(60.0, 46.8, 1.4), (240, 320)
MAX_ROOM_COUNT = 3
VIEWS_PER_ROOM = 40
PITCH_RANGE_DEG = (10, 40)  # downward
MIN_MEDIAN_DEPTH_M = 1.0  # a nearer view shows only a wall
MIN_VISIBLE_POINTS = 50  # inside a box, for a view to count


def render_views(house, rng):
    """Yield (world_from_camera, depth, colour) from random positions in the rooms that have the most objects."""
    centres = shapely.points([obj.position[:2] for obj in house.objects])
    for room in sorted(house.rooms, key=lambda room: -room.outline.contains(centres).sum())[:MAX_ROOM_COUNT]:
        view_count = 0
        while view_count < VIEWS_PER_ROOM:
            position, yaw_deg = house.random_start(rng)
            if shapely.contains_xy(room.outline, *position[:2]):
                pose = make_level_pose(CAMERA, position, yaw_deg)
                pose[:3, :3] @= Rotation.from_euler("x", -rng.uniform(*PITCH_RANGE_DEG), degrees=True).as_matrix()
                depth, colour = build_mesh(house).render_rgbd(CAMERA, pose, IMAGE_SHAPE)
                if np.median(depth) > MIN_MEDIAN_DEPTH_M:
                    view_count += 1
                    yield pose, add_depth_noise(depth, rng), colour


def write_rendered_room(house_index, output_directory):
    """Write a recording to `output_directory`, and its boxes to a JSON file of the same name."""
    data_directory = Path(os.environ["SCENEMEM_DATA"])
    (house,) = read_sites(data_directory / "houses", 1, house_index, data_directory / "furnished")
    boxes = [
        {"id": obj.id, "label": obj.label, "center": obj.position, "size": obj.size, "yaw_deg": obj.yaw_deg}
        for obj in house.objects
    ]
    for name in ("images", "depth"):
        (output_directory / name).mkdir(parents=True)
    poses, view_counts = [], Counter()
    for index, (pose, depth, colour) in enumerate(render_views(house, np.random.default_rng(house_index))):
        Image.fromarray(colour).save(output_directory / f"images/{index:04}.jpg", quality=90)
        millimetres = np.rint(depth * MILLIMETRES_PER_METRE).astype(np.uint16)
        Image.fromarray(millimetres).save(output_directory / f"depth/{index:04}.png")
        poses.append(pose.ravel())
        points = transform_points(pose, compute_pixel_rays(CAMERA, *IMAGE_SHAPE) * depth[..., None])
        view_counts.update(box["id"] for box in boxes if is_inside_box(points, box, 0).sum() >= MIN_VISIBLE_POINTS)
    np.savetxt(output_directory / "poses.txt", poses)
    fx, fy, cx, cy = astuple(CAMERA.get_intrinsics(IMAGE_SHAPE))
    np.savetxt(output_directory / "K.txt", [[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    ground_truth = {"objects": [box | {"views": view_counts[box["id"]]} for box in boxes], "requests": []}
    output_directory.with_suffix(".json").write_text(json.dumps(ground_truth))
