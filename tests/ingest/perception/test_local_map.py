"""Perception's geometric stages, on ray-cast rooms with known ground truth."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from scenemem.ingest.perception.frames.depth_grid import encode_view
from scenemem.ingest.perception.frames.keyframe_selection import StaticSceneDetector
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame, rotate_upright
from scenemem.ingest.perception.frames.voxelization import voxelize_frame
from scenemem.ingest.perception.frontend import PerceptionFrontend
from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.models import PerceptionModels
from scenemem.ingest.perception.rooms.room_segmentation import segment_rooms
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.memory.geometry.arrays import transform_points
from scenemem.memory.geometry.box_array import OrientedBoxArray
from scenemem.memory.geometry.polygons import make_polygon
from tests.support.synthetic_room import (
    INTRINSICS,
    MONDAY,
    OBJECTS,
    ColourDetector,
    compute_orbit_pose,
    look_at,
    render_rgbd,
)

GREY = (128, 128, 128)


def render_frames(poses, **boxes):
    """Render the default objects, or else the grey `boxes`, each given as (centre, size)."""
    objects = {name: (*box, GREY) for name, box in boxes.items()} or OBJECTS
    return [
        RgbdFrame(index, MONDAY + index, pose, *render_rgbd(pose, objects=objects), INTRINSICS)
        for index, pose in enumerate(poses)
    ]


def make_frontend(frames):
    frontend = PerceptionFrontend("room", "mon", PerceptionModels(ColourDetector()), every_frame=True)
    frontend.add_frames(frames)
    return frontend


def back_project_to_world(frame):
    rays = frame.intrinsics.compute_rays(np.arange(frame.depth.shape[1]), np.arange(frame.depth.shape[0])[:, None])
    return transform_points(frame.world_from_camera, rays * frame.depth[..., None])


@pytest.mark.parametrize("quarter_turns", range(4))
def test_rotate_upright_undoes_roll_and_preserves_world_points(quarter_turns):
    (level,) = render_frames([compute_orbit_pose(0)])
    roll = np.eye(4)
    roll[:2, :2] = np.linalg.matrix_power([[0, -1], [1, 0]], quarter_turns)
    (rolled,) = render_frames([level.world_from_camera @ roll])
    upright = rotate_upright(rolled)
    assert upright.world_from_camera == pytest.approx(level.world_from_camera)
    assert back_project_to_world(upright).sum((0, 1)) == pytest.approx(back_project_to_world(rolled).sum((0, 1)))
    expected_shape = (rolled.depth.T if quarter_turns % 2 else rolled.depth).shape
    assert upright.colour.shape[:2] == upright.depth.shape == expected_shape


def test_voxelization_fills_planar_hole_but_not_image_corner():
    (wall,) = render_frames([look_at((1.5, 1.5, 1.3), (3.5, 2.0, 1.3))])
    depth = wall.depth.copy()
    depth[40:70, 70:110] = depth[:30, :30] = 0
    filled = voxelize_frame(replace(wall, depth=depth), np.zeros(3)).depth
    assert filled[40:70, 70:110] == pytest.approx(wall.depth[40:70, 70:110], abs=0.01)
    assert not filled[:25, :25].any()


def test_floor_estimation_rejects_desk_in_first_frames():
    desk_poses = [look_at((x, -0.5, 1.3), (x, 0, 0.75)) for x in np.linspace(-0.5, 0.5, 12)]
    floor_poses = [look_at((x, -0.9, 1.3), (x + 0.8, -1.4, 0)) for x in np.linspace(0.6, 2, 4)]
    frames = render_frames(desk_poses + floor_poses, desk=((0, 0, 0.375), (2.4, 1.4, 0.75)))
    heights = [event["position"][2] for event in make_frontend(frames).flush_events() if event["type"] == "waypoint"]
    assert heights == pytest.approx([0] * 4, abs=0.02)


def test_waypoints_follow_stairs_and_have_no_edge_across_pose_jump():
    def get_floor_z(x):
        return 0.17 * np.clip(np.floor(x / 0.3) + 1, 0, 5)

    steps = {f"step {i}": ((1.75 + 0.15 * i, 0, 0.085 + 0.17 * i), (3.5 - 0.3 * i, 5.5, 0.17)) for i in range(5)}
    positions = [*((x, 0) for x in np.arange(-2.5, 2.2, 0.17)), (2.1, 2)]
    poses = [look_at((x, y, get_floor_z(x) + 1.2), (x + 0.9, y, get_floor_z(x))) for x, y in positions]
    events = make_frontend(render_frames(poses, **steps)).flush_events()
    waypoints = [event for event in events if event["type"] == "waypoint"]
    assert all(abs(waypoint["position"][2] - get_floor_z(waypoint["position"][0])) < 0.18 for waypoint in waypoints)
    kinds = [waypoint["kind"] for waypoint in waypoints]
    assert kinds[:4] == ["normal"] * 4
    assert "stairs" in kinds
    assert ["edges" in waypoint for waypoint in waypoints] == [False, *[True] * (len(waypoints) - 2), False]


@pytest.mark.parametrize(("opening_m", "room_count"), [(0.9, 2), (2.5, 1)], ids=["door", "open plan"])
def test_room_segmentation_splits_at_doors_only(opening_m, room_count):
    walls = {f"wall {side}": ((0, side * (opening_m / 2 + 2), 1.3), (0.12, 4, 2.6)) for side in (-1, 1)}
    yaws = np.radians(np.arange(0, 360, 20))
    poses = [look_at((x, 0, 1.3), (x + np.cos(yaw), np.sin(yaw), 1.0)) for x in (-1.6, 1.7) for yaw in yaws]
    local_map = LocalMap(make_frontend(render_frames(poses, **walls)).keyframes, ClassVocabulary(), None)
    local_map.wall_mask = np.abs(local_map.supervoxels.normals[:, 2]) < 0.3  # replaces the image-text model
    origin = poses[0][:3, 3] - local_map.camera_positions[0]
    points = np.array([(-2.5, -2, 0), (-0.3, 2, 0), (0.3, 2, 0), (3, -2, 0)]) - origin
    segmentation = segment_rooms(local_map, np.arange(len(poses)))
    far_west, west, east, far_east = segmentation.get_room_labels(points)
    polygon = make_polygon(segmentation.build_polygon(west, tuple(origin)))
    assert polygon.area == pytest.approx(segmentation.areas_m2[west], rel=0.15)
    assert shapely.contains_xy(polygon, [-1.6, 1.7], [0, 0]).tolist() == [True, room_count == 1]
    assert (far_west, east) == (west, far_east)
    assert len({west, east}) == room_count


def test_voxel_fusion_carves_transient_object():
    poses = [compute_orbit_pose(step / 4) for step in range(12)]
    crate = OBJECTS["crate"][:2]
    frames = render_frames(poses, crate=crate)
    frames[5:7] = render_frames(poses, cat=((1.0, 0.2, 0.6), (0.3, 0.3, 0.4)), crate=crate)[5:7]
    local_map = LocalMap(make_frontend(frames).keyframes, ClassVocabulary(), None)
    positions = local_map.supervoxels.positions + poses[0][:3, 3] - local_map.camera_positions[0]
    assert not (np.abs(positions - (1.0, 0.2, 0.6)) < 0.25).all(1).any()
    assert (np.abs(positions - (0, 0, 0.6)) < 0.25).all(1).any()


def test_static_scene_detector_tolerates_depth_noise():
    (frame,) = render_frames([compute_orbit_pose(0)])
    rng, detector = np.random.default_rng(0), StaticSceneDetector()
    for _ in range(20):
        depth = np.roll(frame.depth, rng.integers(-1, 2, 2), (0, 1)) * rng.normal(1, 0.01, frame.depth.shape)
        detector.update(frame.world_from_camera, encode_view(depth * (rng.random(depth.shape) > 0.2), INTRINSICS))
    assert detector.static_frame_count == 19


def test_frame_without_depth_yields_event_without_detections():
    (frame,) = render_frames([compute_orbit_pose(0)])
    (event,) = make_frontend([replace(frame, depth=0 * frame.depth)]).flush_events()
    assert (event["type"], event["detections"]) == ("frame", [])


@pytest.mark.parametrize("seed", range(5))
def test_box_iou_is_symmetric_and_invariant_to_rigid_transform(seed):
    rng = np.random.default_rng(seed)
    boxes = OrientedBoxArray(rng.uniform(0, 1, (8, 3)), rng.uniform(0.05, 2, (8, 3)), rng.uniform(0, 7, 8))
    yaw = rng.uniform(0, 7)
    rotation = np.array([[np.cos(yaw), np.sin(yaw), 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
    transformed = OrientedBoxArray(boxes.centres @ rotation + 50, boxes.sizes, boxes.yaws + yaw)
    iou, containment = boxes.compute_overlaps(boxes)
    assert transformed.compute_overlaps(transformed)[0] == pytest.approx(iou) == iou.T
    assert iou.diagonal() == pytest.approx(1)
    assert (iou <= containment + 1e-9).all()


def test_size_priors_penalise_implausible_classes_only():
    vocabulary = ClassVocabulary(["gizmo"])
    sizes, bottom_heights = np.array([[0.5, 0.5, 0.9], [0.09, 0.08, 0.1]]), np.array([0, 0.75])
    chair, mug = (
        dict(zip(vocabulary.names, row, strict=True))
        for row in vocabulary.compute_size_penalties(sizes, bottom_heights)
    )
    assert chair["chair"] == mug["mug"] == chair["gizmo"] == mug["gizmo"] == 0
    assert min(chair["mug"], chair["bed"], mug["chair"], mug["door"]) > 1
