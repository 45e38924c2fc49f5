"""`scenemem habitat`: `navigate`, `explore`, `coverage` and `export`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scenemem.cli_utils import format_value, json_option, open_memory, print_json, print_table

if TYPE_CHECKING:
    from scenemem.agents.evaluation.results_file import ResultsFile
    from scenemem.agents.models import Models

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_PATH = click.Path(exists=True, path_type=Path)
SHARED_OPTIONS = (
    click.option("--vlm", metavar="MODEL", help="A VLM, to improve on the image-text model. With --url: Qwen2.5-VL."),
    click.option("--url", help="The OpenAI-compatible endpoint that serves the VLM. Default: run it in this process."),
    click.option("--detector", metavar="MODEL", help="A 2D detector that aids segmentation. Default: DETR."),
    click.option("--labels", default="", metavar="A,B,...", help="Store only these, as ingest does."),
    click.option("--device", help="For the models: cpu, cuda:1... Default: the GPU if there is one."),
    click.option(
        "--gpu", type=click.IntRange(-1), default=-1, help="The CUDA device that renders. Default: any EGL one."
    ),
    json_option,
)
results_option = click.option(
    "--results",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Append each episode's result to this file, and skip the episodes that it has.",
)
dataset_option = click.option("--dataset", type=EXISTING_FILE, help="A scene_dataset_config.json, if z is not up.")
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True, help="Seeds the start position."
)
max_path_option = click.option(
    "--max-path", type=click.FloatRange(0), default=500, show_default=True, help="In metres."
)


def add_shared_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(SHARED_OPTIONS):
        function = option(function)
    return function


def _create_model_factory(labels: str, **options: Any) -> Callable[..., "Models"]:
    """Return `real_models`, bound to the options that are set."""
    from scenemem.agents.habitat.simulator import import_habitat_sim

    import_habitat_sim()  # report a missing dependency before any slow work
    from scenemem.agents.real.models import real_models
    from scenemem.ingest.models.runtime import require_models_extra

    require_models_extra()
    return partial(real_models, labels=labels.split(","), **{name: value for name, value in options.items() if value})


def _create_results_file(
    path: Path | None, evaluation: str, model_options: dict[str, Any], **options: Any
) -> "ResultsFile":
    """The setup omits --device and the value of --url, so that a run can resume on another machine."""
    from scenemem.agents.evaluation.results_file import ResultsFile

    options |= {name: model_options[name] for name in ("vlm", "detector", "labels")}
    return ResultsFile.from_options(path, evaluation, simulator="habitat", url=bool(model_options["url"]), **options)


@click.group()
def command() -> None:
    """Run the agents in habitat-sim, with real models."""


@command.command()
@click.argument("episodes", type=EXISTING_PATH)
@click.option(
    "--scenes", type=EXISTING_PATH, default="data/scene_datasets", show_default=True, help="Contains hm3d/ or mp3d/."
)
@click.option("--limit", type=click.IntRange(1), help="Run at most this many episodes.")
@click.option("--method", default="full", show_default=True, help="Or one of the ablations, such as base.")
@click.option("--max-steps", type=click.IntRange(1), default=500, show_default=True)
@click.option("--success-distance", type=click.FloatRange(0), default=0.1, show_default=True, help="To a view point.")
@results_option
@click.option("--remember", is_flag=True, help="Keep each building in the store, and use its scene graph.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="Buildings in parallel, each with its own models.")
@add_shared_options
def navigate(
    episodes: Path,
    scenes: Path,
    limit: int | None,
    method: str,
    max_steps: int,
    success_distance: float,
    results: Path | None,
    remember: bool,
    jobs: int,
    gpu: int,
    as_json: bool,
    **model_options: Any,
) -> None:
    """Run SR-Nav on habitat-lab's ObjectNav EPISODES, and report SR and SPL.

    \b
      scenemem habitat navigate data/datasets/objectnav/hm3d/v1/val --results val.jsonl
      scenemem habitat navigate val/content/TEEsavR23oF.json.gz --limit 5 --url http://localhost:8000/v1
    """
    from itertools import islice

    from scenemem.agents.habitat.episodes import read_episodes
    from scenemem.agents.habitat.objectnav import HabitatObjectNavConfig, evaluate_habitat_objectnav
    from scenemem.evaluation_objectnav import print_objectnav_table

    if remember and jobs > 1:
        raise click.UsageError("--remember runs one building at a time: omit --jobs")
    results_file = _create_results_file(
        results, "objectnav", model_options, max_steps=max_steps, success_distance=success_distance, remember=remember
    )
    config = HabitatObjectNavConfig(
        _create_model_factory(**model_options), method, max_steps, success_distance, gpu, results_file
    )
    store = open_memory().store if remember else None
    table = evaluate_habitat_objectnav(islice(read_episodes(episodes, scenes), limit), config, jobs=jobs, store=store)
    print_objectnav_table(table, as_json)


@command.command()
@click.argument("stage", type=EXISTING_FILE)
@click.option("--scene", help="The scene to write to. Default: the stage's name.")
@dataset_option
@seed_option
@max_path_option
@add_shared_options
def explore(
    stage: Path,
    dataset: Path | None,
    scene: str | None,
    seed: int,
    max_path: float,
    gpu: int,
    as_json: bool,
    **model_options: Any,
) -> None:
    """Explore STAGE, a GLB file, and build its scene graph.

    \b
      scenemem habitat explore hm3d/val/00800-TEEsavR23oF/TEEsavR23oF.basis.glb
      scenemem find "somewhere to sit" --scene TEEsavR23oF
    """
    from scenemem.agents.habitat.episodes import get_building_name
    from scenemem.agents.habitat.exploration import HabitatExplorationConfig, explore_stage
    from scenemem.agents.habitat.objectnav import make_session_name
    from scenemem.agents.recorder import Recorder

    config = HabitatExplorationConfig(_create_model_factory(**model_options), seed, max_path, dataset, gpu)
    store, scene = open_memory().store, scene or get_building_name(stage)
    recorder = Recorder(store, scene, make_session_name(store, scene, "explore"), aligned=True)
    result, score = explore_stage(stage, recorder, config)
    summary = {"scene": scene, "session": recorder.session, "finished": result.finished, "path_m": result.path_m}
    summary |= {name: round(score.metrics[name], 3) for name in ("node_coverage", "occupancy_coverage")}
    summary |= store.read("query/counts", scene=scene)[0]
    if as_json:
        print_json(summary)
    else:
        print_table([summary])


@command.command()
@click.argument("stages", nargs=-1, required=True, type=EXISTING_FILE)
@click.option(
    "--row",
    "rows",
    multiple=True,
    default=("explorer", "frontier"),
    show_default=True,
    type=click.Choice(("explorer", "frontier", "paper_rule", "nodes_only")),
    help="May be repeated.",
)
@dataset_option
@seed_option
@max_path_option
@results_option
@click.option("--jobs", type=click.IntRange(1), default=1, help="Episodes in parallel, each with its own models.")
@add_shared_options
def coverage(
    stages: tuple[Path, ...],
    rows: tuple[str, ...],
    dataset: Path | None,
    seed: int,
    max_path: float,
    results: Path | None,
    jobs: int,
    gpu: int,
    as_json: bool,
    **model_options: Any,
) -> None:
    """Evaluate the explorer in STAGES: coverage of the navmesh, and its AUC. Your store is not modified.

    \b
      scenemem habitat coverage hm3d/val/*/*.basis.glb --results coverage.jsonl
    """
    from scenemem.agents.habitat.exploration import HabitatExplorationConfig, evaluate_habitat_exploration
    from scenemem.commands.eval import print_exploration_table

    results_file = _create_results_file(results, "explore", model_options, max_path=max_path)
    config = HabitatExplorationConfig(
        _create_model_factory(**model_options), seed, max_path, dataset, gpu, results_file=results_file
    )
    print_exploration_table(evaluate_habitat_exploration(stages, rows, config, jobs=jobs), as_json)


@command.command()
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--houses", type=EXISTING_PATH, help="ProcTHOR houses, a furnished house or a GLB. Default: generated ones."
)
@click.option("--furniture", type=EXISTING_PATH, help="A directory of textured assets, to replace the boxes.")
@click.option("--floors", type=click.IntRange(1, 10), default=1, help="Stack this many floor plans, joined by stairs.")
@click.option("--skip", type=click.IntRange(0), default=0, help="Skip this many houses at the start.")
@click.option("--episodes", type=click.IntRange(1), default=30, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def export(
    directory: Path, houses: Path | None, furniture: Path | None, floors: int, skip: int, episodes: int, seed: int
) -> None:
    """Write simulated houses to DIRECTORY as GLB stages, with ObjectNav episodes. Needs no habitat-sim.

    \b
      scenemem habitat export out --houses data/houses --furniture data/furnished --episodes 60
      scenemem habitat navigate out/episodes --scenes out/scenes
    """
    from scenemem.agents.habitat.export import write_dataset
    from scenemem.agents.srnav.evaluation import read_evaluation_houses

    sites = read_evaluation_houses(houses, episodes, skip, furniture, floors=floors)
    house_count = write_dataset(sites, directory, episodes, seed)
    click.echo(
        f"Wrote {episodes} episodes in {house_count} house{'s' * (house_count > 1)} to {format_value(directory)}"
    )
