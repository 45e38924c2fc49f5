"""`scenemem navigate`: runs one SR-Nav episode in a simulated house."""

import dataclasses
import textwrap
from datetime import datetime
from pathlib import Path

import click

from scenemem.cli_utils import add_simulation_options, format_value, json_option, open_memory, print_json, print_table


@click.command()
@click.argument("target")
@click.argument("houses", required=False, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--house", "house_index", type=click.IntRange(0), default=0, show_default=True, help="The house's index, from 0."
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Seeds the start pose and the noise."
)
@click.option("--scene", help="The scene to record into. Default: the house's name.")
@click.option("--max-steps", type=click.IntRange(1), default=500, show_default=True)
@click.option("--picture", type=click.Path(dir_okay=False, path_type=Path), help="Default: SESSION.png.")
@add_simulation_options
@json_option
def command(
    target: str,
    houses: Path | None,
    house_index: int,
    seed: int,
    scene: str | None,
    max_steps: int,
    picture: Path | None,
    furniture: Path | None,
    items: Path | None,
    floors: int,
    real: bool,
    as_json: bool,
) -> None:
    """Find a TARGET in a simulated house with SR-Nav, and plot the episode.

    HOUSES is a file or directory of ProcTHOR houses, a furnished house or a GLB. Without it, a house is generated.
    The episode is a new session of the scene, so a second run uses the first one's observations.

    \b
      scenemem navigate toilet
      scenemem navigate television data/houses --house 7 --picture tv.png
      scenemem navigate "the shoe rack" data/furnished --real
    """
    import numpy as np

    from scenemem.agents.body import OBJECTNAV_CAMERA
    from scenemem.agents.evaluation import plots
    from scenemem.agents.evaluation.sensor_setup import create_body, create_models, validate_real_model_setup
    from scenemem.agents.priors.generation import parse_target_name
    from scenemem.agents.recorder import Recorder
    from scenemem.agents.sim.ground_truth import Truth, compute_path_length
    from scenemem.agents.srnav.agent import navigate
    from scenemem.agents.srnav.evaluation import read_evaluation_houses, score_episode

    target, session = parse_target_name(target), f"navigate-{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3]
    plot_path = picture or Path(f"{session}.png")
    plots.validate_plot_path(plot_path)
    house = read_evaluation_houses(houses, 1, house_index, furniture, items=items, floors=floors)[0]
    if real:
        validate_real_model_setup([house])
    body = create_body(house, *house.random_start(np.random.default_rng(seed)), OBJECTNAV_CAMERA, rendered=real)
    recorder = Recorder(open_memory().store, scene or house.name, session, aligned=True)
    outcome = navigate(body, create_models(house, seed, real=real), recorder, target, max_steps=max_steps)

    metrics = score_episode(Truth(house), body.trajectory, target, outcome.stopped)
    path_m = compute_path_length(body.trajectory)
    result = "reached" if metrics["sr"] else "stopped, but not at one" if outcome.stopped else "not found"
    result += ", on a guess" if outcome.stopped and not outcome.found else ""
    summary = (
        f"{format_value(target)}: {result}, after {outcome.steps} steps and {path_m:.1f} m (SPL {metrics['spl']:.2f})"
    )
    with plots.open_plot(plot_path, summary, (15, 9)) as axes:
        plots.draw_house(axes, house)
        plots.draw_trajectory(axes, plots.project_to_plot(house, body.trajectory))
        decision_positions = [decision.position for decision in outcome.decisions]
        plots.draw_point_numbers(axes, plots.project_to_plot(house, decision_positions))
        if outcome.position:
            [(x, y, _)] = plots.project_to_plot(house, [outcome.position])
            axes.plot(x, y, "*", color="#e8a000", ms=16, label="what it stopped at")
        reasons = (
            f"{number}. {decision.action}: {format_value(decision.reason)}"
            for number, decision in enumerate(outcome.decisions, 1)
        )
        decision_text = "\n".join(textwrap.fill(reason, 120, subsequent_indent="    ") for reason in reasons)
        axes.text(1.02, 1, decision_text, transform=axes.transAxes, va="top", size=8, parse_math=False)
    if as_json:
        decisions = [decision._asdict() for decision in outcome.decisions]
        output_locations = {"scene": recorder.scene, "session": session, "picture": plot_path}
        print_json(
            dataclasses.asdict(outcome) | metrics | output_locations | {"path_m": path_m, "decisions": decisions}
        )
    else:
        numbered_decisions = enumerate(outcome.decisions, 1)
        print_table(
            [
                {"": number, "step": decision.step, "action": decision.action, "reason": decision.reason}
                for number, decision in numbered_decisions
            ]
        )
        click.echo(f"\n{summary}\nDrawn in {plot_path}, and kept in the scene {recorder.scene!r}.")
