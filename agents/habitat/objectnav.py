"""Runs SR-Nav on ObjectNav episodes, and computes habitat-lab's success rate and SPL."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from scenemem.agents.evaluation.bootstrap import MetricTable
from scenemem.agents.evaluation.parallel import discard_scene
from scenemem.agents.evaluation.results_file import EpisodeResult, ResultsFile
from scenemem.agents.habitat.episodes import HabitatEpisode
from scenemem.agents.habitat.simulator import ANY_EGL_DEVICE, Stage
from scenemem.agents.habitat.workers import run_stage_tasks
from scenemem.agents.models import Models
from scenemem.agents.real.structured_output import ReplyLogger
from scenemem.agents.recorder import Recorder
from scenemem.agents.sim.ground_truth import compute_path_length
from scenemem.agents.srnav.ablations import METHODS
from scenemem.agents.srnav.agent import DEFAULT_MAX_STEPS, navigate
from scenemem.agents.srnav.evaluation import EpisodeMetrics, summarise_objectnav
from scenemem.errors import SceneMemError
from scenemem.memory.store import Store

SUCCESS_DISTANCE_M = 0.1  # geodesic, to one of the goal's view points, which cover the floor within 1 m of it


@dataclass(frozen=True)
class HabitatObjectNavConfig:
    model_factory: Callable[[ReplyLogger], Models]  # must be picklable, since it is sent to worker processes
    method: str = "full"
    max_steps: int = DEFAULT_MAX_STEPS
    success_distance_m: float = SUCCESS_DISTANCE_M
    gpu: int = ANY_EGL_DEVICE
    results_file: ResultsFile = ResultsFile()

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise SceneMemError(f"method must be one of {', '.join(METHODS)}, got {self.method!r}")


def _get_result_key(episode: HabitatEpisode, method: str) -> tuple[str, str, str]:
    """Return an `EpisodeResult.key`. Different datasets for one building have the same episode names."""
    x, y, z = episode.start
    return episode.building, f"{episode.name}: {episode.target} from {x:.2f}, {y:.2f}, {z:.2f}", method


def run_episode(
    stage: Stage, episode: HabitatEpisode, models: Models, recorder: Recorder, config: HabitatObjectNavConfig
) -> EpisodeMetrics:
    """Run and score one episode. `distance_to_goal` is geodesic, or Euclidean if there is no path."""
    body = stage.body(episode.start, episode.yaw_deg)
    outcome = navigate(body, models, recorder, episode.target, METHODS[config.method], config.max_steps)
    shortest_m, remaining_m = (
        stage.compute_geodesic_distance(position, episode.view_points)
        for position in (body.trajectory[0], body.trajectory[-1])
    )
    success = outcome.stopped and remaining_m < config.success_distance_m
    path_m = max(shortest_m, compute_path_length(body.trajectory))
    if math.isinf(remaining_m):
        remaining_m = min(math.dist(body.trajectory[-1], point) for point in episode.view_points)
    return {
        "sr": float(success),
        "spl": shortest_m / path_m if success and path_m else float(success),
        "guessed": float(outcome.stopped and not outcome.found),
        "steps": outcome.steps,
        "distance_to_goal": round(remaining_m, 3),
    }


def run_building(
    config: HabitatObjectNavConfig, share_scene: bool, store: Store, episodes: Sequence[HabitatEpisode]
) -> list[EpisodeResult]:
    """Run the episodes of one stage: in one scene named after the building if `share_scene`, or else in empty ones."""
    results, first_episode = [], episodes[0]
    recorder: Recorder
    with Stage(first_episode.stage, dataset=first_episode.dataset, gpu=config.gpu) as stage:
        # The models are loaded once. The closure logs their replies to the current episode's recorder.
        models = config.model_factory(lambda *reply: recorder.reply(*reply))
        for episode in episodes:
            scene = episode.building if share_scene else episode.name
            recorder = Recorder(store, scene, make_session_name(store, scene, episode.target), aligned=True)
            metrics = run_episode(stage, episode, models, recorder, config)
            key = _get_result_key(episode, config.method)
            results.append(config.results_file.add_result(*key, metrics, target=episode.target))
            if not share_scene:
                discard_scene(store, scene)
    return results


def make_session_name(store: Store, scene: str, prefix: str) -> str:
    return f"{prefix} {len(store.log.sessions(scene)) + 1}"


def evaluate_habitat_objectnav(
    episodes: Iterable[HabitatEpisode], config: HabitatObjectNavConfig, *, jobs: int = 1, store: Store | None = None
) -> MetricTable:
    """Return the mean of each metric. Episodes that are already in the results file are counted, and not rerun.

    Args:
        store: if set, each building is kept in it as a scene that its episodes share, and `jobs` is ignored.
    """
    results = config.results_file.read_results()
    keys, pending_by_stage = [], dict[Path, list[HabitatEpisode]]()
    for episode in episodes:
        keys.append(key := _get_result_key(episode, config.method))
        if key not in results:
            pending_by_stage.setdefault(episode.stage, []).append(episode)
    if not keys:
        raise SceneMemError("episodes is empty: there is nothing to run")
    batches = list(pending_by_stage.values())
    if store:
        batch_results = [run_building(config, True, store, batch) for batch in batches]
    else:
        batch_results = run_stage_tasks(partial(run_building, config, False), batches, jobs)
    results |= {result.key: result for batch in batch_results for result in batch}
    return summarise_objectnav([results[key] for key in keys], [config.method])
