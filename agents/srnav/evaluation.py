"""ObjectNav evaluation in simulated houses. All rows use the same episodes, planner and noise seeds."""

import itertools
import math
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from scenemem.agents.body import EXPLORER_CAMERA, OBJECTNAV_CAMERA, Camera
from scenemem.agents.evaluation.bootstrap import MetricTable
from scenemem.agents.evaluation.parallel import discard_scene, run_episodes
from scenemem.agents.evaluation.results_file import EpisodeResult, ResultsFile, summarise_results
from scenemem.agents.evaluation.sensor_setup import create_body, create_models, validate_real_model_setup
from scenemem.agents.evaluation.worlds import read_sites
from scenemem.agents.explorer.agent import explore
from scenemem.agents.explorer.walker import MapWalker
from scenemem.agents.priors.scene import load_priors
from scenemem.agents.real.episode_checkpoint import EpisodeCheckpoint
from scenemem.agents.recorder import Recorder
from scenemem.agents.sim.ground_truth import Truth, compute_path_length
from scenemem.agents.sim.house import House
from scenemem.agents.sim.robot import SimBody
from scenemem.agents.srnav.ablations import FULL_METHOD, METHODS, MethodConfig
from scenemem.agents.srnav.agent import navigate
from scenemem.errors import SceneMemError
from scenemem.memory.events import make_system_event_header
from scenemem.memory.geometry.points import Point
from scenemem.memory.store import Store

DEFAULT_TARGETS = ("bed", "chair", "plant", "sofa", "toilet", "television")
# For furnished houses. The first nine were scored during development, and no parameter was chosen on the others.
FURNISHED_TARGETS = (
    *("sofa", "refrigerator", "dining table", "vase", "nightstand", "shoe rack", "weight bench", "desk", "tv stand"),
    *("door", "kitchen utensils", "tableware", "spice box", "photo frame", "tablet"),
)
MOVABLE_LABELS = ("chair", "plant", "television")
MOVED_FRACTION = 1 / 3  # of the movable objects, in the changed house
MIN_START_DISTANCE_M = 1.0  # geodesic, from the start to the success region
MAX_START_ATTEMPTS = 20
EVALUATION_ROWS = (*METHODS, "remembered", "moved", "moved_no_memory")
REAL_MODEL_ROWS = ("base", "full", "remembered")
MEMORY_ROWS = ("remembered", "moved")  # these start from an explored scene
# The (row, baseline row) pairs whose paired gains are reported.
COMPARISONS = (
    *(("base", baseline_row) for baseline_row in ("nearest_frontier", "base_no_vote")),
    *((row, "base") for row in ("object_cues", "region_cues", "full")),
    *(("full", baseline_row) for baseline_row in ("region_cues", "no_topology", "no_direction", "no_distance")),
    ("remembered", "full"),
    ("moved", "moved_no_memory"),
)

EpisodeMetrics = dict[str, float]


class SearchEpisode(NamedTuple):
    target: str
    start: Point
    yaw_deg: float


class EpisodeBatch(NamedTuple):
    """The episodes of one house and seed, which one worker runs for each of `rows`."""

    house: House
    changed_house: House  # with some objects moved
    episodes: list[SearchEpisode]
    seed: int
    rows: Sequence[str]
    use_real_models: bool = False
    # Leaves some scenes in the graph, because Neo4j replans every query if its statistics drop to zero.
    keep_scenes: bool = False
    noisy: bool = False  # whether depth and poses have errors
    results_file: ResultsFile = ResultsFile()
    finished_keys: Collection[tuple[str, str, str]] = ()  # of the results that the file already has

    def get_key(self, episode: SearchEpisode, row: str) -> tuple[str, str, str]:
        """Return the `EpisodeResult.key` of one run."""
        x, y, z = episode.start
        return self.house.name, f"{episode.target} from {x:.2f}, {y:.2f}, {z:.2f} with seed {self.seed}", row

    def list_pending_runs(self) -> list[tuple[SearchEpisode, str]]:
        """Return the unfinished (episode, row) pairs, by episode, so that an interrupted evaluation has pairs."""
        runs = itertools.product(self.episodes, self.rows)
        return [run for run in runs if self.get_key(*run) not in self.finished_keys]


class _DisposableRecorder(Recorder):
    """Skips the exit callbacks, such as perception's last batch, for a session that is discarded after scoring."""

    def add_exit_callback(self, callback: Callable[[], None]) -> None:
        pass


def read_evaluation_houses(
    path: Path | None,
    episodes: int,
    skip: int = 0,
    furniture: Path | None = None,
    *,
    items: Path | None = None,
    misplaced: float = 0.0,
    floors: int = 1,
) -> list[House]:
    """Read enough houses for `episodes` episodes, or as many as `path` has."""
    sites = read_sites(
        path,
        math.ceil(2 * episodes / len(DEFAULT_TARGETS)),
        skip,
        furniture,
        items=items,
        misplaced=misplaced,
        floors=floors,
    )
    if not (houses := [site for site in sites if isinstance(site, House)]):
        raise SceneMemError(f"{path} contains only viewpoint graphs, but SR-Nav needs houses with geometry for depth")
    return houses


def evaluate_objectnav(
    houses: Sequence[House],
    episodes: int,
    rows: Sequence[str] = EVALUATION_ROWS,
    seed: int = 0,
    jobs: int | None = None,
    *,
    targets: Sequence[str] = (),
    real: bool = False,
    noisy: bool = False,
    results_file: ResultsFile = ResultsFile(),
) -> MetricTable:
    """Run `episodes` episodes per row, except those in `results_file`, and return `summarise_objectnav`'s table."""
    if real:
        validate_real_model_setup(houses)
    results = results_file.read_results()
    # The rows that share an exploration are one task, and the others another.
    row_groups = [[row for row in rows if (row in MEMORY_ROWS) == uses_memory] for uses_memory in (True, False)]
    batches = [
        batch._replace(rows=row_group, noisy=noisy, results_file=results_file, finished_keys=set(results))
        for batch in sample_episode_batches(houses, episodes, rows, seed, targets=targets, real=real)
        for row_group in row_groups
    ]
    pending = [batch for batch in batches if batch.list_pending_runs()]
    pending[:1] = [batch._replace(keep_scenes=True) for batch in pending[:1]]
    for batch_results in run_episodes(run_episode_batch, pending, jobs):
        results |= {result.key: result for result in batch_results}
    keys = [batch.get_key(*run) for batch in batches for run in itertools.product(batch.episodes, batch.rows)]
    return summarise_objectnav([results[key] for key in keys], rows)


def summarise_objectnav(results: Sequence[EpisodeResult], rows: Sequence[str] = EVALUATION_ROWS) -> MetricTable:
    """Return each row's metrics and the paired gains in COMPARISONS, with intervals from a bootstrap over houses."""
    return summarise_results(results, rows, COMPARISONS)


def sample_episode_batches(
    houses: Sequence[House],
    episodes: int,
    rows: Sequence[str],
    seed: int,
    *,
    targets: Sequence[str] = (),
    real: bool = False,
) -> Iterator[EpisodeBatch]:
    """Yield one episode per target and house, cycling through `houses` with new seeds until there are `episodes`."""
    targets = targets or (FURNISHED_TARGETS if houses[0].is_furnished else DEFAULT_TARGETS)
    remaining_count = episodes
    for round_seed in itertools.count(seed):
        count_before_round = remaining_count
        for house in houses:
            rng = np.random.default_rng([round_seed, zlib.crc32(house.name.encode())])
            original_house = _confine_targets(house, targets, rng) if house.is_multi_floor else house
            changed_house = _move_objects(original_house, rng)
            sampled = _sample_episodes(Truth(original_house), Truth(changed_house), targets, rng, share_start=real)
            if selected := sampled[:remaining_count]:
                yield EpisodeBatch(original_house, changed_house, selected, round_seed, rows, real)
            remaining_count -= len(selected)
            if not remaining_count:
                return
        if remaining_count == count_before_round:
            raise SceneMemError(f"none of these houses has a reachable target among: {', '.join(targets)}")


def _confine_targets(house: House, targets: Sequence[str], rng: np.random.Generator) -> House:
    """Keep each target category on one random floor that has it, so that an episode can require the stairs."""
    for target in targets:
        objects = [obj for obj in house.objects if obj.label == target]
        if heights := sorted({obj.floor_z for obj in objects}):
            kept_z = heights[rng.integers(len(heights))]
            house = house.without([obj.id for obj in objects if obj.floor_z != kept_z])
    return house


def _move_objects(house: House, rng: np.random.Generator) -> House:
    movable = house.movable if house.is_furnished else [obj for obj in house.objects if obj.label in MOVABLE_LABELS]
    indices = rng.permutation(len(movable))[: math.floor(MOVED_FRACTION * len(movable) + rng.random())]
    return house.with_scattered([movable[index] for index in indices], rng)


def _sample_episodes(
    original: Truth, changed: Truth, targets: Sequence[str], rng: np.random.Generator, *, share_start: bool
) -> list[SearchEpisode]:
    """Sample an episode for each target that is reachable in both houses. With several floors, it starts on another.

    With `share_start`, episodes reuse the first one's start pose where possible, so that they share cached views.
    """
    episodes: list[SearchEpisode] = []
    for target in targets:
        for attempt in range(MAX_START_ATTEMPTS if any(obj.label == target for obj in original.house.objects) else 0):
            reuses_start = share_start and episodes and not attempt
            start, yaw_deg = episodes[0][1:] if reuses_start else changed.house.random_start(rng)
            distances = [truth.compute_geodesic_distance(start, target) for truth in (original, changed)]
            is_reachable = all(MIN_START_DISTANCE_M <= distance < math.inf for distance in distances)
            storey = original.house.get_storey(start)
            avoids_stairs = original.house.is_multi_floor and any(obj.label == target for obj in storey.objects)
            if is_reachable and not avoids_stairs and shapely.contains_xy(storey.free_space, *start[:2]):
                episodes.append(SearchEpisode(target, start, yaw_deg))
                break
    return episodes


def score_episode(truth: Truth, trajectory: Sequence[Point], target: str, stopped: bool) -> EpisodeMetrics:
    """Return the success (`sr`) and the success weighted by path length (`spl`) of one episode."""
    success = stopped and truth.has_reached(trajectory[-1], target)
    shortest_m = truth.compute_geodesic_distance(trajectory[0], target)
    efficiency = shortest_m / max(shortest_m, compute_path_length(trajectory)) if shortest_m else 1.0
    return {"sr": float(success), "spl": efficiency if success else 0.0}


def run_episode_batch(store: Store, batch: EpisodeBatch) -> list[EpisodeResult]:
    """Run the pending episodes of `batch`, and store each result as soon as it is scored."""
    explored_scene, results = f"{batch.house.name} {batch.seed}", []
    original, changed = Truth(batch.house), Truth(batch.changed_house)
    for episode, row in batch.list_pending_runs():
        session = f"{row} {episode.target}"
        scene = explored_scene if row in MEMORY_ROWS else f"{explored_scene} {session}"
        if row in MEMORY_ROWS and not store.log.get_head(scene).offset:
            _explore_house(store, scene, batch)
        recorder = _DisposableRecorder(store, scene, session, aligned=True)
        truth, method = changed if row.startswith("moved") else original, METHODS.get(row, FULL_METHOD)
        metrics = _run_episode(batch, truth, episode, method, recorder)
        results.append(batch.results_file.add_result(*batch.get_key(episode, row), metrics, target=episode.target))
        if row in MEMORY_ROWS:  # retract the session, so that the episodes are independent
            header = make_system_event_header(scene, "corrections")
            store.append([{**header, "type": "session_retracted", "target": session}])
        elif not (batch.keep_scenes and episode == batch.episodes[0]):
            discard_scene(store, scene)
    if not batch.keep_scenes and set(batch.rows) & set(MEMORY_ROWS):
        discard_scene(store, explored_scene)
    return results


def _run_episode(
    batch: EpisodeBatch, truth: Truth, episode: SearchEpisode, method: MethodConfig, recorder: Recorder
) -> EpisodeMetrics:
    body = _create_body(batch, truth.house, episode.start, episode.yaw_deg, OBJECTNAV_CAMERA)
    models = create_models(truth.house, batch.seed, real=batch.use_real_models)
    outcome = navigate(body, models, recorder, episode.target, method)
    if models.eyes:  # or else the next episode would take the skipped last batch for a crash's, and segment it
        EpisodeCheckpoint(recorder.store, recorder.scene, recorder.session).delete()
    metrics = score_episode(truth, body.trajectory, episode.target, outcome.stopped)
    return metrics | {"guessed": float(outcome.stopped and not outcome.found), "steps": outcome.steps}


def _explore_house(store: Store, scene: str, batch: EpisodeBatch) -> None:
    load_priors(store, scene)
    start = batch.house.random_start(np.random.default_rng(batch.seed))
    walker = MapWalker(_create_body(batch, batch.house, *start, EXPLORER_CAMERA))
    models = create_models(batch.house, batch.seed, real=batch.use_real_models)
    explore(walker, models, Recorder(store, scene, "exploration", aligned=True))


def _create_body(batch: EpisodeBatch, house: House, start: Point, yaw_deg: float, camera: Camera) -> SimBody:
    noise_seed = zlib.crc32(f"{house.name} {batch.seed} {start}".encode()) if batch.noisy else None
    return create_body(house, start, yaw_deg, camera, rendered=batch.use_real_models, noise_seed=noise_seed)
