import json

import pytest

from scenemem.agents.evaluation.results_file import ResultsFile
from scenemem.agents.sim.generate import generate_house
from scenemem.agents.sim.ground_truth import Truth
from scenemem.agents.srnav.evaluation import (
    DEFAULT_TARGETS,
    read_evaluation_houses,
    run_episode_batch,
    sample_episode_batches,
    score_episode,
)
from scenemem.errors import SceneMemError


def test_navigate_prints_decisions_plots_and_reuses_memory(cli, scene, tmp_path):
    arguments = "navigate", "toilet", "--scene", scene, "--picture", tmp_path / "episode.png"
    assert "toilet: reached" in cli(*arguments).output
    assert (tmp_path / "episode.png").read_bytes().startswith(b"\x89PNG")
    second_run = json.loads(cli(*arguments, "--json").stdout)
    assert second_run["sr"] == 1
    assert "explore" not in [decision["action"] for decision in second_run["decisions"]]


def test_invalid_options_are_rejected_before_episode_starts(cli, memory, scene, tmp_path):
    assert ".png" in cli("navigate", "bed", "--scene", scene, "--picture", tmp_path / "a.doc", status=1).output
    assert scene not in memory.store.list_scenes()
    assert "remembered" in cli("eval", "objectnav", "--row", "best", status=2).output


def test_evaluation_resumes_from_results_file_and_reports_paired_gains(cli, memory, tmp_path):
    path = tmp_path / "results.jsonl"
    results_file = ResultsFile.from_options(path, "objectnav", floors=1, misplaced=0.0, noisy=True, real=False)
    [batch] = sample_episode_batches(read_evaluation_houses(None, 1), 1, ["base"], seed=0)
    batch = batch._replace(keep_scenes=True, noisy=True, results_file=results_file)
    [base] = run_episode_batch(memory.store, batch)
    assert list(json.loads(cli("eval", "report", path, "--json").stdout)) == ["base"]
    resumed = batch._replace(rows=["base", "full"], finished_keys=results_file.read_results())
    [full] = run_episode_batch(memory.store, resumed)
    assert (base.metrics["sr"], full.metrics["sr"]) == (1, 1)

    arguments = "eval", "objectnav", "--episodes", 1, "--row", "base", "--row", "full", "--results", path
    table = json.loads(cli(*arguments, "--noisy", "--json").stdout)
    assert list(table) == ["base", "full", "full - base"]
    assert table["full - base"]["spl"]["mean"] == pytest.approx(full.metrics["spl"] - base.metrics["spl"], abs=1e-4)
    assert "full - base" in cli("eval", "report", path, "--target", full.target).stdout
    assert "noisy=True" in cli(*arguments, status=1).output
    assert len(path.read_text().splitlines()) == 2


def test_remembered_episodes_are_retracted_after_scoring(memory):
    [batch] = sample_episode_batches([generate_house(3, 4)], 1, ["remembered", "moved"], seed=5)
    remembered, _ = run_episode_batch(memory.store, batch._replace(keep_scenes=True))
    assert remembered.metrics["spl"] > 0.7
    sessions = memory.cypher("MATCH (s:Session {scene: $s}) RETURN s.name AS name", {"s": f"{batch.house.name} 5"})
    assert sessions == [{"name": "exploration"}]


def test_episode_sampling_is_seeded_and_cycles_through_houses(apartment):
    def sample_episodes(seed):
        return [episode for batch in sample_episode_batches([apartment], 9, (), seed) for episode in batch.episodes]

    assert sample_episodes(0) == sample_episodes(0) != sample_episodes(1)
    assert len(set(sample_episodes(0))) == 9
    with pytest.raises(SceneMemError, match="none of these houses"):
        list(sample_episode_batches([apartment.without(DEFAULT_TARGETS)], 1, (), 0))


def test_success_requires_stop_on_target_side_of_wall(apartment):
    truth = Truth(apartment.with_moved(apartment.objects[-1], (6.32, 4.0, 0.4)))
    trajectory = [(7.0, 1.0, 0.0), (10.0, 1.0, 0.0), (7.0, 3.5, 0.0)]
    assert 0 < score_episode(truth, trajectory, "toilet", stopped=True)["spl"] < 0.3
    assert score_episode(truth, trajectory, "toilet", stopped=False) == {"sr": 0, "spl": 0}
    assert score_episode(truth, [*trajectory, (5.7, 4.0, 0.0)], "toilet", stopped=True)["sr"] == 0
