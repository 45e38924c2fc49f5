"""Properties of the shared geometry, and agreement between its scalar and vectorised forms."""

import math
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from shapely.affinity import rotate, translate

from scenemem.memory.events import View
from scenemem.memory.geometry.arrays import make_yaw_rotation
from scenemem.memory.geometry.box_array import OrientedBoxArray, clamp_to_footprint
from scenemem.memory.geometry.boxes import BoxExtent, compute_overlap
from scenemem.memory.geometry.camera import Intrinsics, get_image_rays
from scenemem.memory.geometry.depth_grid import encode_depth_grid
from scenemem.memory.geometry.frustum import ViewFrustum
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.geometry.procrustes import PlanarProcrustes, fit_yaw_and_translation
from scenemem.memory.geometry.raster import FOUR_CONNECTED, Raster, grow_labels
from scenemem.memory.geometry.transforms import RigidTransform
from scenemem.memory.geometry.visibility import DepthTolerance, sample_depth, sample_surrounding_depths

random_generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
SHAPE = (24, 32)
CAMERA = Intrinsics.from_fov(math.radians(80), math.radians(60), SHAPE)


@given(random_generators)
def test_rigid_transform_agrees_with_scipy(rng):
    quaternion, translation, point = rng.normal(size=4), rng.normal(size=3), rng.normal(size=3)
    transform = RigidTransform.from_pose(tuple(translation), tuple(quaternion))
    assert transform(point) == pytest.approx(Rotation.from_quat(quaternion).apply(point) + translation)
    assert transform.inverse().compose(transform)(point) == pytest.approx(point)


def test_intrinsics_from_fov_round_trip():
    assert CAMERA.compute_fov_deg(SHAPE) == pytest.approx((80, 60))


@given(random_generators)
def test_back_projected_pixels_sample_their_own_depth(rng):
    depth = rng.uniform(0.5, 5, SHAPE)
    points = get_image_rays(CAMERA, SHAPE) * depth[..., None]
    assert np.array_equal(sample_depth(depth, CAMERA, points), depth)


@pytest.mark.parametrize("sample", [sample_depth, sample_surrounding_depths])
def test_depth_test_separates_free_surface_occluded_and_out_of_view(sample):
    points = np.array([[0, 0, 1], [0, 0, 2.02], [0, 0, 3], [5, 0, 1], [0, 0, -1]])
    measured, tolerance = sample(np.full(SHAPE, 2.0), CAMERA, points), DepthTolerance(0.03, 0.01)
    assert (tolerance.is_free(measured, points[:, 2]) == [True, False, False, False, False]).all()
    assert (tolerance.is_on_surface(measured, points[:, 2]) == [False, True, False, False, False]).all()


@given(random_generators)
def test_frustum_sees_points_in_front_of_its_back_projected_depth_and_not_behind(rng):
    pose = SimpleNamespace(position=tuple(rng.normal(size=3)), orientation=tuple(rng.normal(size=4)))
    frustum = ViewFrustum(pose, View(range=20, hfov_deg=80, vfov_deg=60, depth=rng.uniform(2, 4, SHAPE).tolist()))
    surface_point = PosedDepth.from_frustum(frustum).back_project().reshape(*SHAPE, 3)[10, 20]
    nearer, farther = (tuple(pose.position + scale * (surface_point - pose.position)) for scale in (0.8, 1.2))
    box = BoxExtent((0.1, 0.1, 0.1), 0.0)
    assert frustum.is_box_visible(nearer, box)
    assert not frustum.is_box_visible(farther, box)


def test_depth_grid_takes_the_median_and_leaves_sparse_cells_unknown():
    depth = np.zeros((4, 8))
    depth[:, :4], depth[0, 0], depth[0, 4:7] = 2.004, 9.0, 1.0
    assert encode_depth_grid(depth, Intrinsics.from_fov(1.0, 1.0, depth.shape), (1, 2), 4) == [[2.0, 0.0]]


@given(random_generators)
def test_scalar_and_vectorised_overlap_agree_on_parallel_boxes(rng):
    centres, sizes, yaw = rng.uniform(0, 0.5, (2, 3)), rng.uniform(0.05, 2, (2, 3)), rng.uniform(-3, 3)
    boxes = OrientedBoxArray(centres, sizes, np.full(2, yaw))
    first, second = (SimpleNamespace(position=centres[i], box=BoxExtent(tuple(sizes[i]), yaw)) for i in range(2))
    expected = [overlaps[0, 1] for overlaps in boxes.compute_overlaps(boxes)]
    assert compute_overlap(first, second)[:2] == pytest.approx(expected)


@given(random_generators)
def test_clamp_to_footprint_agrees_with_shapely(rng):
    centre, yaw, points = rng.normal(size=2), rng.uniform(-3, 3), rng.normal(0, 2, (20, 2))
    footprint = translate(rotate(shapely.box(-1, -0.5, 1, 0.5), yaw, use_radians=True), *centre)
    distances = np.linalg.norm(points - clamp_to_footprint(points, centre, BoxExtent((2, 1, 1), yaw)), axis=1)
    assert distances == pytest.approx(shapely.distance(footprint, shapely.points(points)), abs=1e-9)


@given(random_generators)
def test_batch_and_incremental_procrustes_recover_the_transform(rng):
    yaw, translation = rng.uniform(-3, 3), rng.normal(size=3)
    sources, weights = rng.normal(size=(6, 3)), rng.uniform(0.1, 1, 6)
    targets = sources @ make_yaw_rotation(yaw).T + translation
    fitted_yaw, fitted_translation = fit_yaw_and_translation(sources, targets, weights)
    assert (fitted_yaw, *fitted_translation) == pytest.approx((yaw, *translation))
    sums = PlanarProcrustes()
    for source, target in zip(sources, targets, strict=True):
        sums = sums.scale_weights(0.9).add_pair(complex(*source[:2]), complex(*target[:2]))
    assert sums.yaw == pytest.approx(yaw)


@given(random_generators)
def test_padding_a_raster_keeps_each_point_in_its_cell(rng):
    points, widths = rng.uniform(-3, 3, (50, 2)), rng.integers(0, 5, (2, 2))
    raster = Raster.from_bounds(points.min(axis=0), points.max(axis=0), 0.25)
    padded = raster.pad(widths)
    assert raster.count_points(points).sum() == len(points)
    assert np.array_equal(padded.count_points(points), np.pad(raster.count_points(points), widths))
    assert np.abs(padded.cells_to_world(padded.world_to_cells(points)) - points).max() <= 0.125 + 1e-9


def test_grown_labels_meet_half_way_and_stop_at_obstacles():
    labels, passable = np.array([[1, 0, 0, 0, 0, 2, 0, 0]]), np.array([[1, 1, 1, 1, 1, 1, 0, 1]], bool)
    assert grow_labels(labels, passable, FOUR_CONNECTED).tolist() == [[1, 1, 1, 2, 2, 2, 0, 0]]


def test_the_fold_does_not_import_scipy():
    script = "import sys, scenemem.memory.fold.runner; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
