"""Runs the explorer in a Habitat stage, and scores its coverage against the navmesh."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scenemem.agents.body import Action, Observation
from scenemem.agents.evaluation.bootstrap import MetricTable
from scenemem.agents.evaluation.coverage import ExplorationScore, score_coverage
from scenemem.agents.evaluation.exploration import EXPLORER_VARIANTS, summarise_exploration
from scenemem.agents.evaluation.parallel import discard_scene
from scenemem.agents.evaluation.results_file import EpisodeResult, ResultsFile
from scenemem.agents.evaluation.worlds import HouseWorld
from scenemem.agents.explorer.agent import ExplorationResult, explore
from scenemem.agents.explorer.walker import MapWalker
from scenemem.agents.habitat.episodes import get_building_name
from scenemem.agents.habitat.simulator import ANY_EGL_DEVICE, EXPLORER_SENSOR, HabitatSensorConfig, Stage
from scenemem.agents.habitat.workers import run_stage_tasks
from scenemem.agents.models import Models
from scenemem.agents.nav.multi_floor_map import MIN_FLOOR_SEPARATION_M
from scenemem.agents.real.structured_output import ReplyLogger
from scenemem.agents.recorder import Recorder
from scenemem.agents.sim.house import STOREY_HEIGHT_M
from scenemem.errors import SceneMemError
from scenemem.memory.store import Store

NAVMESH_SAMPLE_COUNT = 1000


@dataclass(frozen=True)
class HabitatExplorationConfig:
    model_factory: Callable[[ReplyLogger], Models]  # must be picklable, since it is sent to worker processes
    seed: int = 0  # of the start position
    max_path_m: float = 500.0
    dataset: Path | None = None  # the stages' scene_dataset_config.json
    gpu: int = ANY_EGL_DEVICE
    sensor: HabitatSensorConfig = EXPLORER_SENSOR
    results_file: ResultsFile = ResultsFile()


class _StageTask(NamedTuple):
    stage_path: Path
    variant: str  # a key of EXPLORER_VARIANTS

    def get_key(self, seed: int) -> tuple[str, str, str]:
        """Return the `EpisodeResult.key` of its result."""
        return get_building_name(self.stage_path), f"seed {seed}", self.variant


class _CoverageBody:
    """The walker's `Body`, which records the fraction of the navmesh that the walker has mapped at each position."""

    def __init__(self, stage: Stage, seed: int) -> None:
        start = stage.random_start(seed)
        self._samples = stage.sample_reachable_points(start, NAVMESH_SAMPLE_COUNT)
        self._points = np.array(self._samples)
        self._is_mapped = np.zeros(len(self._points), bool)
        self._occupancy_coverage: list[float] = []
        self._body = stage.body(start)
        self.walker = MapWalker(self)

    def observe(self) -> Observation:
        return self._body.observe()

    def act(self, action: Action) -> None:
        self._update_coverage()
        self._body.act(action)

    def _update_coverage(self) -> None:
        for occupancy in self.walker.occupancy_maps:
            is_on_floor = np.abs(self._points[:, 2] - occupancy.floor_z) < MIN_FLOOR_SEPARATION_M
            self._is_mapped |= is_on_floor & occupancy.explored[occupancy.world_to_cells(self._points)]
        self._occupancy_coverage[len(self._body.trajectory) - 1 :] = [float(self._is_mapped.mean())]

    def compute_score(self) -> ExplorationScore:
        """A stage has no ground-truth SNA nodes, so the navmesh samples replace them."""
        self._update_coverage()
        floor_count = 1 + round(float(np.ptp(self._points[:, 2])) / STOREY_HEIGHT_M)
        horizon_m = HouseWorld.horizon_m * floor_count
        return score_coverage(self._body.trajectory, self._samples, self._occupancy_coverage, horizon_m)


def explore_stage(
    stage_path: Path, recorder: Recorder, config: HabitatExplorationConfig, variant: str = "explorer"
) -> tuple[ExplorationResult, ExplorationScore]:
    """Run one episode of `variant`, a key of EXPLORER_VARIANTS that uses depth."""
    policy, use_edges, _ = EXPLORER_VARIANTS[variant]
    with Stage(stage_path, config.sensor, dataset=config.dataset, gpu=config.gpu) as stage:
        body, models = _CoverageBody(stage, config.seed), config.model_factory(recorder.reply)
        result = explore(body.walker, models, recorder, policy, max_path_m=config.max_path_m, use_edges=use_edges)
        return result, body.compute_score()


def _run_task(config: HabitatExplorationConfig, store: Store, task: _StageTask) -> EpisodeResult:
    key = task.get_key(config.seed)
    recorder = Recorder(store, " ".join(key), "explore", aligned=True)
    _, score = explore_stage(task.stage_path, recorder, config, task.variant)
    result = config.results_file.add_result(*key, score.metrics, curves=score.serialize_curves())
    discard_scene(store, recorder.scene)
    return result


def evaluate_habitat_exploration(
    stage_paths: Sequence[Path], variants: Sequence[str], config: HabitatExplorationConfig, *, jobs: int = 1
) -> MetricTable:
    """Run each variant once in each stage, unless it is in the results file, and return the table of `eval explore`."""
    paths_by_building: dict[str, Path] = {}
    for path in stage_paths:
        if (first_path := paths_by_building.setdefault(get_building_name(path), path)) != path:
            raise SceneMemError(f"stages {first_path} and {path} have the same name, which identifies their results")
    variants = list(dict.fromkeys(variants))
    tasks = [_StageTask(path, variant) for path in paths_by_building.values() for variant in variants]
    results = config.results_file.read_results()
    pending = [task for task in tasks if task.get_key(config.seed) not in results]
    results |= {result.key: result for result in run_stage_tasks(partial(_run_task, config), pending, jobs)}
    return summarise_exploration([results[task.get_key(config.seed)] for task in tasks], variants)
