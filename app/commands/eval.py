"""`scenemem eval`, and its `explore` and `report` subcommands."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from scenemem import evaluation_objectnav
from scenemem.cli_utils import add_evaluation_options, json_option, print_json, print_table

if TYPE_CHECKING:
    from scenemem.agents.evaluation.bootstrap import MetricTable

EXPLORER_VARIANT_NAMES = ("explorer", "frontier", "paper_rule", "nodes_only", "rgb", "rgb_frontier")


@click.group()
def command() -> None:
    """Evaluate the agents and their baselines in the simulator."""


command.add_command(evaluation_objectnav.command)


@command.command()
@click.argument("houses", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--episodes", type=click.IntRange(1, 10_000), help="One per house. Default: all, or 10 generated.")
@click.option(
    "--row", "rows", multiple=True, type=click.Choice(EXPLORER_VARIANT_NAMES), help="Only this row. May be repeated."
)
@click.option("--skip", type=click.IntRange(0), default=0, help="Skip this many houses at the start.")
@click.option("--multi-floor", is_flag=True, help="Keep only the buildings with more than one floor.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--jobs", type=click.IntRange(1), help="Worker processes. Default: one per core.")
@click.option(
    "--curves", type=click.Path(dir_okay=False, path_type=Path), help="Plot the coverage curves to this file."
)
@click.option("--changes", is_flag=True, help="With --real: move and remove objects, and score a second session.")
@click.option("--url", help="An OpenAI-compatible endpoint whose LLM answers the downstream tasks. Default: `find`.")
@click.option("--llm", metavar="MODEL", help="The model at --url.")
@add_evaluation_options
@json_option
def explore(
    houses: Path | None,
    episodes: int | None,
    rows: tuple[str, ...],
    skip: int,
    multi_floor: bool,
    seed: int,
    jobs: int | None,
    curves: Path | None,
    changes: bool,
    url: str | None,
    llm: str | None,
    furniture: Path | None,
    items: Path | None,
    floors: int,
    real: bool,
    misplaced: float,
    noisy: bool,
    results: Path | None,
    as_json: bool,
) -> None:
    """Evaluate the explorer: coverage, its AUC, rooms, objects and downstream tasks, with 95% intervals.

    HOUSES is a file or directory of ProcTHOR houses or of viewpoint graphs, a furnished house or a GLB. Without it,
    houses are generated. The rows rgb and rgb_frontier get no depth, and need --real. Your store is not modified.

    \b
      scenemem eval explore data/houses --furniture data/furnished --real --episodes 10
      scenemem eval explore data/houses --furniture data/furnished --real --row rgb --row rgb_frontier
      scenemem eval explore data/houses --floors 2 --episodes 10
      scenemem eval explore data/houses --curves coverage.png
      scenemem eval explore data/buildings --multi-floor --row explorer --json
    """
    from scenemem.agents.evaluation.exploration import LlmEndpoint, evaluate_exploration
    from scenemem.agents.evaluation.plots import validate_plot_path
    from scenemem.agents.evaluation.results_file import ResultsFile
    from scenemem.agents.evaluation.worlds import read_sites

    if bool(url) != bool(llm):
        raise click.UsageError("--url and --llm must be given together")
    if curves:
        validate_plot_path(curves)
    sites = read_sites(
        houses, episodes or (10_000 if houses else 10), skip, furniture, items=items, misplaced=misplaced, floors=floors
    )
    if multi_floor and not (sites := [site for site in sites if site.is_multi_floor]):
        raise click.UsageError("--multi-floor: no building in HOUSES has more than one floor")
    results_file = ResultsFile.from_options(
        results,
        "explore",
        houses=houses,
        furniture=furniture,
        items=items,
        floors=floors,
        misplaced=misplaced,
        noisy=noisy,
        real=real,
        changes=changes,
        llm=llm,
    )
    table = evaluate_exploration(
        sites,
        rows,
        seed,
        jobs,
        curves,
        real=real,
        noisy=noisy,
        results_file=results_file,
        llm=LlmEndpoint(url, llm) if url and llm else None,
        change_detection=changes,
    )
    print_exploration_table(table, as_json)


@command.command()
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--target", "targets", multiple=True, metavar="LABEL", help="Only this goal category. May be repeated.")
@json_option
def report(results: Path, targets: tuple[str, ...], as_json: bool) -> None:
    """Print the table of the episodes in a --results file, even while its evaluation is running.

    \b
      scenemem eval report real.jsonl
      scenemem eval report real.jsonl --target sofa --target desk --json
    """
    from scenemem.agents.evaluation.exploration import summarise_exploration
    from scenemem.agents.evaluation.results_file import EpisodeResult, read_records
    from scenemem.agents.srnav.evaluation import summarise_objectnav

    records = read_records(results, EpisodeResult)
    episodes = list({record.key: record for record in records if not targets or record.target in targets}.values())
    if not episodes:
        raise click.ClickException(f"{results} has no finished episode" + " with such a --target" * bool(targets))
    if episodes[0].setup.get("evaluation") == "explore":
        print_exploration_table(summarise_exploration(episodes), as_json)
    else:
        evaluation_objectnav.print_objectnav_table(summarise_objectnav(episodes), as_json)


def print_exploration_table(table: "MetricTable", as_json: bool) -> None:
    from scenemem.agents.evaluation.bootstrap import format_metric_table
    from scenemem.agents.evaluation.exploration import ABSOLUTE_METRICS

    if as_json:
        print_json(table)
    else:  # transposed, since there are more metrics than variants
        columns = format_metric_table(table, ABSOLUTE_METRICS)
        print_table([{"": name} | {column[""]: column[name] for column in columns} for name in columns[0] if name])
        click.echo("\nPaths are in metres, episodes and changes are counts, the rest per cent.")
