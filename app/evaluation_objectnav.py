"""`scenemem eval objectnav`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from scenemem.cli_utils import add_evaluation_options, json_option, print_json, print_table

if TYPE_CHECKING:
    from scenemem.agents.evaluation.bootstrap import MetricTable


@click.command("objectnav")
@click.argument("houses", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--episodes", type=click.IntRange(1, 100_000), help="Per row. Default: 300, or 60 with --real.")
@click.option("--row", "rows", multiple=True, metavar="NAME", help="Only this row. May be repeated.")
@click.option("--target", "targets", multiple=True, metavar="LABEL", help="A goal category. May be repeated.")
@click.option("--skip", type=click.IntRange(0), default=0, help="Skip this many houses at the start.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--jobs", type=click.IntRange(1), help="Worker processes. Default: one per core.")
@add_evaluation_options
@json_option
def command(
    houses: Path | None,
    episodes: int | None,
    rows: tuple[str, ...],
    targets: tuple[str, ...],
    skip: int,
    seed: int,
    jobs: int | None,
    furniture: Path | None,
    items: Path | None,
    floors: int,
    real: bool,
    misplaced: float,
    noisy: bool,
    results: Path | None,
    as_json: bool,
) -> None:
    """Evaluate SR-Nav and its ablations: success rate, SPL and paired gains, with 95% intervals.

    HOUSES is a file or directory of ProcTHOR houses, a furnished house or a GLB. Without it, houses are generated.
    With --items, the default targets are the items. Your store is not modified.

    \b
      scenemem eval objectnav data/houses --furniture data/furnished --real --results real.jsonl
      scenemem eval objectnav --episodes 30 --row base --row full --json
    """
    from scenemem.agents.evaluation.results_file import ResultsFile
    from scenemem.agents.sim.item_placement import read_item_assets
    from scenemem.agents.srnav.evaluation import (
        EVALUATION_ROWS,
        REAL_MODEL_ROWS,
        evaluate_objectnav,
        read_evaluation_houses,
    )

    if unknown_rows := [row for row in rows if row not in EVALUATION_ROWS]:
        raise click.BadParameter(f"{unknown_rows[0]!r} is not one of {', '.join(EVALUATION_ROWS)}", param_hint="--row")
    episodes = episodes or (60 if real else 300)
    selected_rows = list(dict.fromkeys(rows or (REAL_MODEL_ROWS if real else EVALUATION_ROWS)))
    sites = read_evaluation_houses(houses, episodes, skip, furniture, items=items, misplaced=misplaced, floors=floors)
    results_file = ResultsFile.from_options(
        results,
        "objectnav",
        houses=houses,
        furniture=furniture,
        items=items,
        floors=floors,
        misplaced=misplaced,
        noisy=noisy,
        real=real,
    )
    selected_targets = list(dict.fromkeys(targets or (read_item_assets(items) if items else ())))
    table = evaluate_objectnav(
        sites,
        episodes,
        selected_rows,
        seed,
        jobs,
        targets=selected_targets,
        real=real,
        noisy=noisy,
        results_file=results_file,
    )
    print_objectnav_table(table, as_json)


def print_objectnav_table(table: "MetricTable", as_json: bool) -> None:
    from scenemem.agents.evaluation.bootstrap import format_metric_table

    if as_json:
        print_json(table)
    else:
        print_table(format_metric_table(table, absolute_metrics=["steps", "distance_to_goal"]))
