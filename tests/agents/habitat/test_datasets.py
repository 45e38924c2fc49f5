"""Reading and exporting ObjectNav datasets. These tests do not need habitat-sim."""

import gzip
import json
import math
import sys

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from scenemem.agents.habitat.axes import from_habitat, quaternion_to_yaw, to_habitat, yaw_to_quaternion
from scenemem.agents.habitat.episodes import read_episodes
from scenemem.agents.habitat.exploration import HabitatExplorationConfig, evaluate_habitat_exploration
from scenemem.agents.sim.ground_truth import Truth
from scenemem.agents.sim.house import CEILING_HEIGHT_M
from scenemem.errors import SceneMemError

HM3D = "hm3d/val/00800-Building/Building.basis.glb"
HM3D_CONFIG = "hm3d/hm3d_annotated_basis.scene_dataset_config.json"
MP3D = "mp3d/Other/Other.glb"


def make_goal(category):
    view_point = {"agent_state": {"position": [1.0, 0.1, -2.0], "rotation": [0, 0, 0, 1]}, "iou": 0.4}
    return {
        "position": [1, 1, -3],
        "radius": None,
        "object_id": 7,
        "object_category": category,
        "view_points": [view_point],
    }


def make_episode_record(scene_id, **fields):
    start = {"start_position": [3.0, 0.1, 4.0], "start_rotation": [0, math.sqrt(0.5), 0, math.sqrt(0.5)]}
    return {"episode_id": "9", "scene_id": scene_id, "info": {"geodesic_distance": 6.3}, **start, **fields}


def write_json_gz(path, **content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps(content).encode()))
    return path


@pytest.fixture
def scenes_directory(tmp_path):
    for name in (HM3D, HM3D_CONFIG, MP3D):
        (tmp_path / "scenes" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "scenes" / name).touch()
    return tmp_path / "scenes"


@given(st.floats(-720, 720), st.tuples(*[st.floats(-100, 100)] * 3))
def test_axis_conversions_round_trip(yaw_deg, position):
    assert from_habitat(to_habitat(position)) == position
    assert math.remainder(quaternion_to_yaw(yaw_to_quaternion(yaw_deg)) - yaw_deg, 360) == pytest.approx(0, abs=1e-6)


def test_read_episodes_accepts_hm3d_split_layout(tmp_path, scenes_directory):
    split = write_json_gz(tmp_path / "val/val.json.gz", episodes=[], category_to_task_category_id={"tv_monitor": 4})
    episode = make_episode_record(
        HM3D, goals=[], object_category="tv_monitor", scene_dataset_config=f"./data/scene_datasets/{HM3D_CONFIG}"
    )
    goals = {"Building.basis.glb_tv_monitor": [make_goal("tv_monitor")]}
    content = write_json_gz(
        tmp_path / "val/content/Building.json.gz", episodes=[episode, episode], goals_by_category=goals
    )
    for path in (split, split.parent, content):
        first, second = read_episodes(path, scenes_directory)
        assert (first.name, second.name, first.target) == ("Building-0", "Building-1", "television")
        assert (first.stage, first.dataset) == (scenes_directory / HM3D, scenes_directory / HM3D_CONFIG)
        assert (first.start, first.yaw_deg, first.view_points) == ((3, -4, 0.1), pytest.approx(180), [(1, 2, 0.1)])


def test_read_episodes_accepts_inline_goals(tmp_path, scenes_directory):
    path = write_json_gz(
        tmp_path / "e.json.gz",
        episodes=[make_episode_record(f"data/scene_datasets/{MP3D}", goals=[make_goal("chest_of_drawers")])],
    )
    (episode,) = read_episodes(path, scenes_directory)
    assert (episode.stage, episode.dataset, episode.target) == (scenes_directory / MP3D, None, "dresser")


@pytest.mark.parametrize(
    ("episode", "expected_message"),
    [
        (
            make_episode_record(MP3D, goals=[{"position": [0, 0, 0]}]),
            "not an ObjectNav dataset: episodes.0.goals.0.view_points",
        ),
        (make_episode_record(MP3D, object_category="bed"), "episode 0 has no goal"),
        (
            make_episode_record("mp3d/Absent/Absent.glb", goals=[make_goal("bed")]),
            "directory that contains mp3d/Absent/Absent.glb",
        ),
    ],
)
def test_read_episodes_reports_invalid_episode(tmp_path, scenes_directory, episode, expected_message):
    with pytest.raises(SceneMemError, match=expected_message):
        list(read_episodes(write_json_gz(tmp_path / "e.json.gz", episodes=[episode]), scenes_directory))


def test_read_episodes_reports_truncated_file(tmp_path, scenes_directory):
    path = write_json_gz(tmp_path / "e.json.gz", episodes=[make_episode_record(MP3D)])
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(SceneMemError, match="cannot be decompressed"):
        list(read_episodes(path, scenes_directory))


def test_exported_dataset_matches_ground_truth(house, episodes):
    truth = Truth(house)
    assert len(episodes) == 4
    for episode in episodes:
        assert 1 <= truth.compute_geodesic_distance(episode.start, episode.target) < math.inf
        assert all(truth.has_reached(point, episode.target) for point in episode.view_points[::20])
    bounds = trimesh.load(episodes[0].stage).bounds
    assert np.allclose(bounds[:, :2].ravel(), house.walls.bounds, atol=1e-4)
    assert np.allclose(bounds[:, 2], (0, CEILING_HEIGHT_M), atol=0.11)


def test_export_works_and_navigate_fails_without_habitat_sim(cli, tmp_path, monkeypatch):
    assert "2 episodes" in cli("habitat", "export", tmp_path, "--episodes", 2).output
    monkeypatch.setitem(sys.modules, "habitat_sim", None)
    result = cli("habitat", "navigate", tmp_path / "episodes", "--scenes", tmp_path / "scenes", status=1)
    assert "needs habitat-sim" in result.output


def test_exported_episodes_span_floors(cli, tmp_path):
    cli("habitat", "export", tmp_path, "--floors", 2, "--skip", 3, "--episodes", 1)
    [episode] = read_episodes(tmp_path / "episodes", tmp_path / "scenes")
    goal_z = np.median([z for _, _, z in episode.view_points])
    assert sorted([episode.start[2], goal_z]) == pytest.approx([0.1, 2.9])


def test_exploration_rejects_stages_with_same_name(tmp_path):
    paths = [tmp_path / "a/house.glb", tmp_path / "b/house.glb"]
    with pytest.raises(SceneMemError, match="have the same name"):
        evaluate_habitat_exploration(paths, ["explorer"], HabitatExplorationConfig(None))
