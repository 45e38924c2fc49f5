"""The habitat-sim adapter, on an exported house whose ground truth is known."""

import json
import math

import numpy as np
import pytest
import shapely
import trimesh
from scipy.spatial.distance import cdist

from scenemem.agents.body import STEP_M, Action, compute_pixel_rays
from scenemem.agents.evaluation.results_file import ResultsFile
from scenemem.agents.evaluation.worlds import read_sites
from scenemem.agents.habitat.episodes import read_episodes
from scenemem.agents.habitat.exploration import HabitatExplorationConfig, explore_stage
from scenemem.agents.habitat.export import write_dataset, write_glb
from scenemem.agents.habitat.objectnav import HabitatObjectNavConfig, evaluate_habitat_objectnav
from scenemem.agents.habitat.simulator import EXPLORER_SENSOR, HabitatSensorConfig, Stage
from scenemem.agents.real.observation_conversion import back_project_boxes
from scenemem.agents.recorder import Recorder
from scenemem.agents.sim.ground_truth import Truth
from scenemem.agents.sim.mesh import build_mesh
from scenemem.agents.sim.stand_ins import stand_ins
from scenemem.errors import SceneMemError
from scenemem.ingest.models.detector import BoundingBox2D

pytest.importorskip("habitat_sim", reason="needs habitat-sim, which is not on PyPI: see docs/habitat.md")


SMALL_EXPLORER_SENSOR = HabitatSensorConfig(EXPLORER_SENSOR.camera, (160, 180))  # quarter resolution, for speed


def sample_views(stage, house, count):
    rng = np.random.default_rng(0)
    return [stage.body(*house.random_start(rng)).observe() for _ in range(count)]


def assert_depth_matches_ray_casting(view, house):
    expected = build_mesh(house).render_depth(view.camera, view.world_from_camera, view.depth.shape)
    is_valid = np.isfinite(view.depth) & (view.depth > 0)
    assert (is_valid == ((expected >= 0.5) & (expected <= 5))).mean() > 0.995
    assert (np.abs(view.depth - expected)[is_valid] < 0.01).sum() >= 0.995 * is_valid.sum()


class TestLoadedStage:
    @pytest.fixture(scope="class")
    @staticmethod
    def stage(episodes):
        with Stage(episodes[0].stage) as loaded_stage:
            yield loaded_stage

    def test_robot_can_retrace_its_steps_after_a_collision(self, stage, house):
        rng = np.random.default_rng(0)
        for _ in range(20):
            body = stage.body(*house.random_start(rng))
            for action in [Action.FORWARD] * 60 + [Action.LEFT] * 6 + [Action.FORWARD]:
                body.act(action)
            start, *_, contact, end = body.trajectory
            assert math.dist(contact, end) >= min(math.dist(start, contact), STEP_M) - 0.01

    def test_sensors_match_ray_casting(self, stage, house):
        for view in sample_views(stage, house, 10):
            assert (view.colour.shape, view.depth.shape) == ((480, 640, 3), (480, 640))
            assert view.position[2] == pytest.approx(0, abs=0.01)  # the floor, not the navmesh above it
            assert_depth_matches_ray_casting(view, house)
            expected = build_mesh(house).render_colour(view.camera, view.world_from_camera, view.depth.shape)
            assert np.median(np.abs(view.colour - expected.astype(int))) <= 2

    def test_back_projected_depth_matches_object_positions(self, stage, house):
        mesh, surface_errors_m, centre_errors_m = build_mesh(house), [], []
        for view in sample_views(stage, house, 30):
            camera_position = view.world_from_camera[:3, 3]
            rays = compute_pixel_rays(view.camera, 480, 640) @ view.world_from_camera[:3, :3].T
            owners = np.where(
                np.isfinite(view.depth) & (view.depth > 0),
                mesh.owners[mesh.find_hit_triangles(camera_position, rays)],
                -1,
            )
            for index in np.flatnonzero(np.bincount(owners[owners >= 0]) > 1000):
                obj, mask = house.objects[index], owners == index
                points = camera_position + rays[mask][::20] * view.depth[mask][::20, None]
                surface_errors_m.append(np.median(shapely.distance(obj.footprint, shapely.points(points[:, :2]))))
                rows, columns = mask.nonzero()
                box = BoundingBox2D(obj.label, 0.9, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1))
                centre_errors_m += [
                    math.dist(detection.position, obj.position) for detection in back_project_boxes(view, [box])
                ]
        print(f"{len(surface_errors_m)} detections: {max(surface_errors_m)=:.4f} {np.median(centre_errors_m)=:.2f}")
        assert len(centre_errors_m) > 20
        assert max(surface_errors_m) < 0.01
        assert np.median(centre_errors_m) < 0.3

    def test_actions_turn_and_step_without_sliding(self, stage, house):
        centre = max(
            house.nodes, key=lambda node: house.free_space.boundary.distance(shapely.Point(node.position))
        ).position
        body = stage.body(centre, 0)
        for action in (Action.LEFT, Action.LEFT, Action.RIGHT, Action.FORWARD, Action.STOP):
            body.act(action)
        view = body.observe()
        assert view.yaw_deg == pytest.approx(30, abs=0.01)
        assert np.subtract(view.position, centre)[:2] == pytest.approx([0.25 * math.sqrt(0.75), 0.125], abs=0.001)
        for _ in range(80):
            body.act(Action.FORWARD)
        x, y, _ = np.subtract(body.trajectory[-1], centre)
        assert math.degrees(math.atan2(y, x)) == pytest.approx(30, abs=0.5)  # no sliding along the obstacle
        assert house.free_space.boundary.distance(shapely.Point(body.trajectory[-1])) < 0.15

    def test_geodesic_distances_match_floor_plan(self, stage, house, episodes):
        for episode in episodes:
            expected = Truth(house).compute_geodesic_distance(episode.start, episode.target)
            assert stage.compute_geodesic_distance(episode.start, episode.view_points) == pytest.approx(
                expected, rel=0.1, abs=0.2
            )

    def test_start_positions_are_on_indoor_navmesh(self, stage):
        assert all(stage.random_start(seed)[2] < 0.3 for seed in range(3))  # the roof is the larger navmesh island
        with pytest.raises(SceneMemError, match="not on the navmesh"):
            stage.body((500, 0, 0))


def test_textured_stage_matches_built_in_renderer(data, tmp_path):
    [house] = read_sites(data / "houses", 1, furniture=data / "furnished")
    write_glb(house, tmp_path / "house.glb")
    with Stage(tmp_path / "house.glb") as stage:
        views = sample_views(stage, house, 6)
        navmesh_heights = [z for _, _, z in stage.sample_reachable_points(stage.random_start(0), 100)]
    assert np.median(navmesh_heights) == pytest.approx(0.1, abs=0.01)  # the height of the exported view points
    for view in views:
        depth, colour = build_mesh(house).render_rgbd(view.camera, view.world_from_camera, view.depth.shape)
        is_valid = np.isfinite(view.depth) & (view.depth > 0)
        depth_agreement = (np.abs(view.depth - depth)[is_valid] < 0.01).mean()
        colour_error = np.abs(view.colour - colour.astype(int)).mean()
        print(f"{depth_agreement=:.4f} {colour_error=:.1f}")
        assert depth_agreement > 0.98
        assert colour_error < 25  # the baked lighting has no headlight or ambient occlusion


def test_dataset_config_rotates_y_up_stage(house, episodes, tmp_path):
    y_up_mesh = trimesh.load(episodes[0].stage)
    y_up_mesh.apply_transform(trimesh.transformations.rotation_matrix(-math.pi / 2, (1, 0, 0)))
    y_up_mesh.export(tmp_path / "y_up.glb")
    stages = {"paths": {".glb": ["*.glb"]}, "default_attributes": {"up": [0, 1, 0], "front": [0, 0, -1]}}
    (config := tmp_path / "own.scene_dataset_config.json").write_text(json.dumps({"stages": stages}))
    with Stage(tmp_path / "y_up.glb", dataset=config) as stage:
        assert_depth_matches_ray_casting(sample_views(stage, house, 1)[0], house)


def test_corrupt_stage_raises_error(tmp_path):
    (tmp_path / "broken.glb").write_text("not a mesh")
    with pytest.raises(SceneMemError, match="cannot load"):
        Stage(tmp_path / "broken.glb")


def test_explorer_covers_house(memory, scene, house, episodes):
    config = HabitatExplorationConfig(lambda log: stand_ins(house), sensor=SMALL_EXPLORER_SENSOR)
    exploration, score = explore_stage(episodes[0].stage, Recorder(memory.store, scene, "explore"), config)
    print(score.metrics)
    assert exploration.finished
    assert score.metrics["path"] == pytest.approx(exploration.path_m, rel=0.02)
    assert score.curves["occupancy"][0] < 0.7 < 0.9 < score.metrics["occupancy_coverage"]
    for label in {episode.target for episode in episodes}:
        match_positions = [match.position for match in memory.find(label, scene=scene)]
        assert cdist(match_positions, [obj.position for obj in house.objects if obj.label == label]).min() < 0.5


def test_explorer_takes_stairs(memory, scene, tmp_path):
    [house] = read_sites(None, 1, floors=2)
    write_dataset([house], tmp_path, episode_count=2)
    episodes = list(read_episodes(tmp_path / "episodes", tmp_path / "scenes"))
    with Stage(episodes[0].stage) as stage:
        for episode in episodes:
            assert abs(episode.view_points[0][2] - episode.start[2]) > 2
            assert math.isfinite(stage.compute_geodesic_distance(episode.start, episode.view_points))
    config = HabitatExplorationConfig(lambda log: stand_ins(house), sensor=SMALL_EXPLORER_SENSOR)
    _, score = explore_stage(episodes[0].stage, Recorder(memory.store, scene, "explore"), config)
    print(score.metrics)
    assert score.metrics["occupancy_coverage"] > 0.7  # the larger floor has 55% of the area


def test_srnav_completes_episodes_and_resumes_from_results_file(memory, house, episodes, tmp_path):
    results_file = ResultsFile(tmp_path / "results.jsonl")
    config = HabitatObjectNavConfig(lambda log: stand_ins(house), results_file=results_file)
    table = evaluate_habitat_objectnav(episodes, config, store=memory.store)
    print(results_file.path.read_text())
    assert table["full"]["sr"]["mean"] >= 0.75
    assert 0.3 < table["full"]["spl"]["mean"] <= table["full"]["sr"]["mean"]
    assert len(results_file.path.read_text().splitlines()) == len(episodes)
    config_without_models = HabitatObjectNavConfig(None, results_file=results_file)
    assert evaluate_habitat_objectnav(episodes, config_without_models) == table  # no episode is rerun


def test_navigate_command_runs_real_models_on_rendered_frames(cli, export_directory):
    pytest.importorskip("transformers", reason="needs the models extra")
    options = ["--limit", 1, "--max-steps", 2, "--vlm", "HuggingFaceTB/SmolVLM-256M-Instruct", "--json"]
    result = cli(
        "habitat", "navigate", export_directory / "episodes", "--scenes", export_directory / "scenes", *options
    )
    assert json.loads(result.stdout)["full"]["steps"]["mean"] == 2


def test_coverage_command_resumes_from_results_file(cli, episodes, tmp_path):
    pytest.importorskip("transformers", reason="needs the models extra")
    path = tmp_path / "results.jsonl"
    command = ["habitat", "coverage", episodes[0].stage, "--row", "explorer", "--results", path, "--json"]
    table = json.loads(cli(*command, "--max-path", 0).stdout)
    assert 0 < table["explorer"]["occupancy_coverage"]["mean"] < 0.7
    assert json.loads(cli(*command, "--max-path", 0).stdout) == table
    assert len(path.read_text().splitlines()) == 1
    assert json.loads(cli("eval", "report", path, "--json").stdout) == table
    assert "max_path=0" in cli(*command, "--max-path", 5, status=1).output
