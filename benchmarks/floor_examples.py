"""Labelled images for the floor segmenter: rendered houses, and real frames whose depth gives the floor."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from benchmarks.ground_truth_boxes import get_room_directory
from scenemem.agents.body import EXPLORER_CAMERA, Camera, Observation, compute_pixel_rays
from scenemem.agents.rgb.floor_segmenter import CHANNELS, DOOR, FLOOR, FREE_FLOOR, WALL, find_first_row
from scenemem.agents.rgb.sna_poses import sample_topology_poses
from scenemem.agents.sim.house import CEILING_HEIGHT_M
from scenemem.agents.sim.mesh import build_mesh
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame, rotate_upright
from scenemem.memory.geometry.arrays import transform_points
from scenemem.memory.geometry.camera import MILLIMETRES_PER_METRE, Intrinsics, get_image_rays

EXPLORER_SHAPE, HANDHELD_SHAPE = (320, 360), (216, 288)  # rows and columns
RENDERED_FLOOR_TOLERANCE_M, REAL_FLOOR_TOLERANCE_M = 0.01, 0.05
MAX_FLOOR_DRIFT_M = 0.3  # of a real frame's floor above the room's lowest, from pose errors
MIN_FLOOR_POINTS = 10  # level points to which a frame's floor plane is fitted
NORMAL_GRID_ROWS = 30
DOOR_HALF_DEPTH_M = 0.25
WALL_MARGIN_M = 0.08  # includes skirting boards, door frames and windows
HANDHELD_FRACTION = 0.25  # of the augmented views, so that the head cannot infer the floor from the image row
RECOLOURED_FRACTION = 0.6


class LabelledImage(NamedTuple):
    """The part of an image that the segmenter reads."""

    colour: np.ndarray  # (H, W, 3)
    labels: np.ndarray  # (CHANNELS, H, W)
    is_scored: np.ndarray  # (H, W): the pixels below the horizon that have depth


def render_examples(house, count, rng, *, augment):
    """Yield `count` images, half from the SNA topology and half from anywhere in the free space."""
    poses = sample_topology_poses(house, count // 2, rng) + [house.random_start(rng) for _ in range(count - count // 2)]
    spans = [door.span for door in house.doors if door.height < CEILING_HEIGHT_M]
    furniture, walls, thresholds = regions = [
        shapely.union_all([obj.collision_footprint for obj in house.objects]),
        house.walls.buffer(WALL_MARGIN_M),
        shapely.union_all(shapely.buffer(spans, DOOR_HALF_DEPTH_M, cap_style="flat")),
    ]
    shapely.prepare(regions)
    for position, _ in poses:
        view, shape = Observation.level(EXPLORER_CAMERA, position, rng.uniform(0, 360)), EXPLORER_SHAPE
        if augment and rng.random() < HANDHELD_FRACTION:
            view, shape = _sample_handheld_view(view, rng), HANDHELD_SHAPE
        depth, colour = build_mesh(house).render_rgbd(view.camera, view.world_from_camera, shape)
        points = transform_points(view.world_from_camera, compute_pixel_rays(view.camera, *shape) * depth[..., None])
        first_row = find_first_row(view, len(colour))
        colour, points = colour[first_row:], points[first_row:]
        is_floor = points[..., 2] < RENDERED_FLOOR_TOLERANCE_M
        if augment and rng.random() < RECOLOURED_FRACTION:
            colour = _recolour_image(colour, points - position, is_floor, rng)
        x, y, z = np.moveaxis(points, -1, 0)
        labels = np.zeros((len(CHANNELS), *is_floor.shape), bool)
        labels[FLOOR] = is_floor
        labels[FREE_FLOOR][is_floor] = ~shapely.contains_xy(furniture, x[is_floor], y[is_floor])
        labels[WALL][~is_floor] = shapely.contains_xy(walls, x[~is_floor], y[~is_floor])
        labels[DOOR][is_floor] = shapely.contains_xy(thresholds, x[is_floor], y[is_floor])
        yield LabelledImage(colour, labels, z < view.camera.height_m)


def _sample_handheld_view(view, rng):
    """Return a narrower camera at the same position, at a random height, that looks down."""
    hfov_deg = rng.uniform(55, 90)
    vfov_deg = 2 * np.degrees(np.arctan(np.tan(np.radians(hfov_deg / 2)) * HANDHELD_SHAPE[0] / HANDHELD_SHAPE[1]))
    view = Observation.level(Camera(hfov_deg, vfov_deg, rng.uniform(0.6, 1.6)), view.position, view.yaw_deg)
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.from_euler("zx", [rng.normal(0, 4), -rng.uniform(10, 50)], degrees=True).as_matrix()
    return replace(view, world_from_camera=view.world_from_camera @ tilt)


def _recolour_image(colour, offsets, is_floor, rng):
    """Tint the floor and the rest separately, and add a patterned rug, uneven light and sensor noise.

    Args:
        offsets: (H, W, 3) points, from the robot's position.
    """

    def sample_tint(brightness_std, hue_std):
        return np.exp(rng.normal(-0.1, brightness_std) + rng.normal(0, hue_std, 3)).astype(np.float32)

    gains = np.where(is_floor[..., None], sample_tint(0.4, 0.15), sample_tint(0.2, 0.08))
    is_rug = is_floor & (np.abs(offsets[..., :2] - rng.normal(0, 1, 2)) < rng.uniform(0.5, 2, 2)).all(axis=-1)
    pattern = np.sin(offsets[is_rug] @ rng.normal(0, 15, (3, 2))).prod(axis=-1, keepdims=True)
    gains[is_rug] = sample_tint(0.4, 0.3) * (1 + rng.uniform(0, 0.4) * pattern)
    gains *= 1 + 0.2 * np.sin(offsets @ rng.normal(0, 1.5, (3, 1)))
    noise = rng.uniform(0, 5) * rng.standard_normal(colour.shape, np.float32)
    return (colour * gains + noise).clip(0, 255).astype(np.uint8)


def read_real_examples(room, count):
    """Yield `count` evenly spaced frames of a real room. Only their FLOOR channel is labelled."""
    directory = get_room_directory(room)
    intrinsics = Intrinsics.from_values(np.loadtxt(directory / "K.txt"))
    poses = np.loadtxt(directory / "poses.txt").reshape(-1, 4, 4)
    paths = list(zip(sorted((directory / "images").iterdir()), sorted((directory / "depth").iterdir()), strict=True))
    frames, point_images = [], []
    for index in np.linspace(0, len(poses) - 1, count).astype(int):
        colour, depth_mm = map(Image.open, paths[index])
        depth = np.asarray(depth_mm.resize(colour.size, Image.Resampling.NEAREST)) / MILLIMETRES_PER_METRE
        frame = rotate_upright(RgbdFrame(index, 0, poses[index], np.asarray(colour), depth, intrinsics))
        rays, depth = get_image_rays(frame.intrinsics, frame.depth.shape), np.where(frame.depth, frame.depth, np.nan)
        frames.append(frame)
        point_images.append(transform_points(frame.world_from_camera, rays * depth[..., None]))
    level_points = list(map(_find_level_points, point_images))
    floor_z = np.percentile(np.concatenate(level_points)[:, 2], 5)
    for frame, points, level in zip(frames, point_images, level_points, strict=True):
        x, y, camera_z = frame.world_from_camera[:3, 3]
        camera = Camera(*frame.intrinsics.compute_fov_deg(points.shape), camera_z - floor_z)
        first_row = find_first_row(Observation(camera, frame.world_from_camera, (x, y, floor_z), 0), len(points))
        points, floor_points = points[first_row:], level[level[:, 2] < floor_z + MAX_FLOOR_DRIFT_M]
        plane = _fit_plane(floor_points) if len(floor_points) >= MIN_FLOOR_POINTS else np.array([0, 0, floor_z])
        labels = np.zeros((len(CHANNELS), *points.shape[:2]), bool)
        labels[FLOOR] = points[..., 2] < points[..., :2] @ plane[:2] + plane[2] + REAL_FLOOR_TOLERANCE_M
        yield LabelledImage(frame.colour[first_row:], labels, points[..., 2] < camera_z)


def _find_level_points(points):
    """Return an (N, 3) subsample of the horizontal surfaces in an (H, W, 3) point image, in which NaN is invalid."""
    stride = len(points) // NORMAL_GRID_ROWS
    grid = points[::stride, ::stride]
    normals = np.cross(*np.gradient(grid, axis=(0, 1)))
    return grid[(np.abs(normals[..., 2]) > 0.95 * np.linalg.norm(normals, axis=-1)) & np.isfinite(grid[..., 2])]


def _fit_plane(points):
    """Return the robust fit (a, b, c) of z = ax + by + c to (N, 3) points, with a weak prior that it is level."""

    def compute_residuals(plane):
        return np.r_[points[:, :2] @ plane[:2] + plane[2] - points[:, 2], 0.2 * plane[:2]]

    return least_squares(compute_residuals, [0, 0, np.median(points[:, 2])], loss="cauchy", f_scale=0.02).x
