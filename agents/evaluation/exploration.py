"""Evaluates the explorer against its baselines. All variants get the same start pose and noise seed."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scenemem.agents.evaluation.bootstrap import MetricTable
from scenemem.agents.evaluation.coverage import (
    CURVE_SAMPLE_COUNT,
    ExplorationScore,
    compare_paths_to_90,
    score_coverage_and_rooms,
    score_exploration,
)
from scenemem.agents.evaluation.downstream_tasks import (
    Grounder,
    evaluate_downstream_tasks,
    make_llm_grounder,
    make_lookup_grounder,
)
from scenemem.agents.evaluation.memory_metrics import (
    compute_entered_room_fraction,
    evaluate_change_detection,
    evaluate_label_retrieval,
    rearrange_house,
)
from scenemem.agents.evaluation.parallel import discard_scene, run_episodes
from scenemem.agents.evaluation.plots import draw_point_numbers, draw_trajectory, open_plot
from scenemem.agents.evaluation.results_file import EpisodeResult, ResultsFile, pair_results, summarise_results
from scenemem.agents.evaluation.sensor_setup import validate_real_model_setup
from scenemem.agents.evaluation.worlds import BuildingWorld, ExplorationWorld, HouseWorld, Site, create_world
from scenemem.agents.explorer.agent import ExplorationResult, explore
from scenemem.agents.explorer.goal_policies import COST_POLICY, HEADING_POLICY, NEAREST_FRONTIER_POLICY, SubgoalPolicy
from scenemem.agents.recorder import Recorder
from scenemem.agents.sim.house import House
from scenemem.errors import SceneMemError
from scenemem.ingest.perception.query_encoder import QueryEncoder
from scenemem.memory.store import Store
from scenemem.query.changes import list_changes
from scenemem.query.lookup import Lookup

LENGTH_METRICS = ("path_to_90", "path_to_90_both", "extra_to_90_both", "path")
ABSOLUTE_METRICS = (*LENGTH_METRICS, "changes_made", "changes_noticed", "changes_false")  # the rest are fractions
NODE_MARKERS = {"normal": "o", "intersection": "D", "room_entry": "s", "stairs": "^"}  # by SNA type


class ExplorerVariant(NamedTuple):
    policy: SubgoalPolicy
    use_edges: bool = True
    rgb_only: bool = False  # needs real models


EXPLORER_VARIANTS = {
    "explorer": ExplorerVariant(COST_POLICY),
    "frontier": ExplorerVariant(NEAREST_FRONTIER_POLICY),
    "paper_rule": ExplorerVariant(HEADING_POLICY),
    "nodes_only": ExplorerVariant(HEADING_POLICY, use_edges=False),
    "rgb": ExplorerVariant(COST_POLICY, rgb_only=True),
    "rgb_frontier": ExplorerVariant(NEAREST_FRONTIER_POLICY, rgb_only=True),
}
DEFAULT_REAL_VARIANTS = ("explorer", "frontier")


class LlmEndpoint(NamedTuple):
    url: str
    model: str


class ExplorationTask(NamedTuple):
    site: Site
    seed: int
    variant: str  # a key of EXPLORER_VARIANTS
    real: bool = False
    noisy: bool = False  # whether depth and poses have errors
    results_file: ResultsFile = ResultsFile()
    llm: LlmEndpoint | None = None  # answers the downstream tasks, instead of `find`
    change_detection: bool = False  # whether a second session measures it

    @property
    def key(self) -> tuple[str, str, str]:
        """The `EpisodeResult.key` of its result."""
        return self.site.name, f"seed {self.seed}", self.variant

    @property
    def scene(self) -> str:
        return f"{self.site.name}-{self.seed}-{self.variant}"


def run_exploration_task(store: Store, task: ExplorationTask) -> EpisodeResult:
    """Run one episode, and store its result."""
    score = _score_task(store, task)
    discard_scene(store, task.scene)
    return task.results_file.add_result(*task.key, score.metrics, curves=score.serialize_curves())


def _score_task(store: Store, task: ExplorationTask) -> ExplorationScore:
    rgb_only, scene = EXPLORER_VARIANTS[task.variant].rgb_only, task.scene
    world = create_world(task.site, task.seed, real=task.real, noisy=task.noisy, rgb_only=rgb_only)
    _run_variant(world, Recorder(store, scene, "explore", aligned=task.real), task)
    if not isinstance(house := task.site, House):
        return score_exploration(world, store, scene)
    lookup = Lookup(store, image_text_encoder=QueryEncoder() if task.real else None)
    score = score_real_exploration(house, world, lookup, scene) if task.real else score_exploration(world, store, scene)
    metrics = score.metrics | evaluate_downstream_tasks(house, _create_grounder(lookup, scene, task.llm))
    metrics["rooms_entered"] = compute_entered_room_fraction(house, world.trajectory)
    if task.change_detection:
        metrics |= _run_change_detection_session(house, lookup, scene, task)
    return score._replace(metrics=metrics)


def _create_grounder(lookup: Lookup, scene: str, llm: LlmEndpoint | None) -> Grounder:
    if llm is None:
        return make_lookup_grounder(lookup, scene)
    from scenemem.agents.real.models import create_llm_client

    return make_llm_grounder(create_llm_client(lambda *_: None, llm.model, llm.url), lookup, scene)


def _run_variant(world: ExplorationWorld, recorder: Recorder, task: ExplorationTask, *, afresh: bool = False) -> None:
    variant = EXPLORER_VARIANTS[task.variant]
    explore(world.walker, world.models, recorder, variant.policy, use_edges=variant.use_edges, afresh=afresh)


def score_real_exploration(house: House, world: ExplorationWorld, lookup: Lookup, scene: str) -> ExplorationScore:
    """Score an episode with real models. Their labels are open-vocabulary, so objects are scored through `find`."""
    metrics, curves = score_coverage_and_rooms(world, lookup.store, scene)
    metrics["rooms_entered"] = compute_entered_room_fraction(house, world.trajectory)
    metrics["found_by_name"] = float(np.mean(list(evaluate_label_retrieval(house, lookup, scene).values())))
    return ExplorationScore(metrics, curves)


def _run_change_detection_session(house: House, lookup: Lookup, scene: str, task: ExplorationTask) -> dict[str, float]:
    rearrangement = rearrange_house(house, np.random.default_rng(task.seed))
    world = create_world(rearrangement.house, task.seed + 1, real=True, noisy=task.noisy)
    _run_variant(world, Recorder(lookup.store, scene, "revisit", aligned=True), task, afresh=True)
    return evaluate_change_detection(rearrangement, list_changes(lookup.store, lambda: lookup, scene=scene))


def evaluate_exploration(
    sites: Sequence[Site],
    variants: Sequence[str],
    seed: int,
    jobs: int | None,
    curves_path: Path | None,
    *,
    real: bool = False,
    noisy: bool = False,
    results_file: ResultsFile = ResultsFile(),
    llm: LlmEndpoint | None = None,
    change_detection: bool = False,
) -> MetricTable:
    """Run each variant once in each site, unless it is in `results_file`, and return `summarise_exploration`'s table.

    Args:
        variants: keys of EXPLORER_VARIANTS, of which the first is the reference for paired metrics. If empty, all that
            apply are run, or DEFAULT_REAL_VARIANTS with `real`.
        curves_path: if set, the mean coverage curves are plotted to this file.
        change_detection: also run a second session after objects are moved and removed. Needs `real`, and depth.
    """
    has_depth = isinstance(sites[0], House)
    if not has_depth and "frontier" in variants:
        raise SceneMemError("--row frontier needs depth images, which a viewpoint graph does not have")
    rgb_variants = [name for name, variant in EXPLORER_VARIANTS.items() if variant.rgb_only]
    if real:
        validate_real_model_setup(sites)
    elif change_detection or set(variants) & set(rgb_variants):
        raise SceneMemError(f"--changes and the rows {' and '.join(rgb_variants)} need --real")
    oracle_variants = [
        name for name in EXPLORER_VARIANTS if name not in rgb_variants and (has_depth or name != "frontier")
    ]
    variants = list(dict.fromkeys(variants)) or (DEFAULT_REAL_VARIANTS if real else oracle_variants)
    # With real models the seed is the one that `eval objectnav` explores with, so both score the same scene graphs.
    tasks = [
        ExplorationTask(
            site,
            seed if real else seed + index,
            variant,
            real,
            noisy,
            results_file,
            llm,
            change_detection and variant not in rgb_variants,
        )
        for index, site in enumerate(sites)
        for variant in variants
    ]
    stored = results_file.read_results()
    pending = [task for task in tasks if task.key not in stored]
    stored |= {result.key: result for result in run_episodes(run_exploration_task, pending, jobs)}
    results = [stored[task.key] for task in tasks]
    if curves_path:
        site = sites[0]
        horizon_m = HouseWorld.horizon_m * len(site.storeys) if isinstance(site, House) else BuildingWorld.horizon_m
        _draw_coverage_curves(curves_path, results, horizon_m)
    return summarise_exploration(results, variants)


def summarise_exploration(results: Sequence[EpisodeResult], variants: Sequence[str] = ()) -> MetricTable:
    """Return each variant's metrics, and the first one's paired gain over each of the others.

    By default, `variants` are those that have results, in the order of EXPLORER_VARIANTS.
    """
    variants = variants or [name for name in EXPLORER_VARIANTS if any(result.row == name for result in results)]
    table = summarise_results(results, variants, [(variants[0], variant) for variant in variants[1:]])
    for variant in variants[1:]:
        pairs = sorted(pair_results(results, variant, variants[0]), key=lambda pair: pair[0].key)
        table[variant] |= compare_paths_to_90([(result.metrics, reference.metrics) for result, reference in pairs])
    return table


def _draw_coverage_curves(path: Path, results: Sequence[EpisodeResult], horizon_m: float) -> None:
    path_lengths = np.linspace(0, horizon_m, CURVE_SAMPLE_COUNT)
    with open_plot(path, "Mean coverage", (10, 6)) as axes:
        for index, variant in enumerate(dict.fromkeys(result.row for result in results)):
            episodes = [result for result in results if result.row == variant]
            for name, line_style in zip(episodes[0].curves, ("-", ":", "--"), strict=False):
                mean_curve = np.mean([episode.curves[name] for episode in episodes], axis=0)
                axes.plot(path_lengths, mean_curve, f"C{index}{line_style}", label=f"{variant}: {name}")
        axes.set(xlabel="path (m)", ylim=(0, 1.02))


def draw_episode(path: Path, world: ExplorationWorld, exploration: ExplorationResult, store: Store, scene: str) -> None:
    """Plot the trajectory, the ground-truth nodes, the visited places and the numbered subgoals to `path`."""
    places = store.read("explorer/visited", scene=scene)
    with open_plot(path, scene) as axes:
        world.draw(axes)
        draw_trajectory(axes, world.project_to_plot(world.trajectory))
        axes.plot(*np.array(world.project_to_plot(world.nodes))[:, :2].T, "+", color="#2e7d32", label="true node")
        for kind, marker in NODE_MARKERS.items():
            if positions := [place["position"] for place in places if place["kind"] == kind]:
                axes.plot(
                    *np.array(world.project_to_plot(positions))[:, :2].T,
                    marker,
                    color="#e67e22",
                    ms=6,
                    label=kind.replace("_", " "),
                )
        draw_point_numbers(axes, world.project_to_plot([choice.goal.position for choice in exploration.choices]))
