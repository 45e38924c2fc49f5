"""`scenemem explore`."""

import dataclasses
from datetime import datetime
from pathlib import Path

import click

from scenemem.cli_utils import add_simulation_options, format_value, json_option, open_memory, print_json, print_table

MAX_SG_MEMO_TOKENS = 4000


@click.command()
@click.argument("houses", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--house", "house_index", type=click.IntRange(0), default=0, show_default=True, help="Its index, from 0.")
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Seeds the start pose and the noise."
)
@click.option("--scene", help="The scene to write to. Default: the house's name.")
@click.option("--rule", type=click.Choice(["cost", "heading", "model", "frontier"]), default="cost", show_default=True)
@click.option("--max-path", type=click.FloatRange(0), default=2000, show_default=True, help="In metres.")
@click.option("--afresh", is_flag=True, help="Revisit known places too, for change detection.")
@click.option("--rgb", "rgb_only", is_flag=True, help="Use no depth: map the floor from colour. Implies --real.")
@click.option("--vlm", metavar="MODEL", help="A real VLM, for nodes and rooms. With --url: Qwen2.5-VL.")
@click.option("--url", help="The OpenAI-compatible endpoint that serves the VLM. Default: run it in this process.")
@click.option("--picture", type=click.Path(dir_okay=False, path_type=Path), help="Default: SESSION.png.")
@add_simulation_options
@json_option
def command(
    houses: Path | None,
    house_index: int,
    seed: int,
    scene: str | None,
    rule: str,
    max_path: float,
    afresh: bool,
    rgb_only: bool,
    vlm: str | None,
    url: str | None,
    picture: Path | None,
    furniture: Path | None,
    items: Path | None,
    floors: int,
    real: bool,
    as_json: bool,
) -> None:
    """Explore a simulated house, build its scene graph, and plot the episode.

    HOUSES is a file or directory of ProcTHOR houses or of viewpoint graphs, a furnished house or a GLB. Without it,
    a house is generated. The episode is a new session of the scene, and resumes from its unvisited places.

    \b
      scenemem explore
      scenemem explore data/houses --house 7 --max-path 20 --picture first-20-m.png
      scenemem explore data/furnished --real
      scenemem explore data/furnished --rgb
      scenemem explore --rule model --url http://localhost:8000/v1
    """
    from scenemem.agents.evaluation.coverage import score_exploration
    from scenemem.agents.evaluation.exploration import draw_episode, score_real_exploration
    from scenemem.agents.evaluation.plots import validate_plot_path
    from scenemem.agents.evaluation.sensor_setup import validate_real_model_setup
    from scenemem.agents.evaluation.worlds import create_world, read_sites
    from scenemem.agents.explorer import goal_policies
    from scenemem.agents.explorer.agent import explore
    from scenemem.agents.recorder import Recorder
    from scenemem.agents.sim.house import House
    from scenemem.query.sg_memo import to_compact_json

    if rule == "model" and not (vlm or url):
        raise click.UsageError("--rule model needs a real VLM: pass --vlm or --url")
    session = f"explore-{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3]
    picture = picture or Path(f"{session}.png")
    validate_plot_path(picture)
    site = read_sites(houses, 1, house_index, furniture, items=items, floors=floors)[0]
    if real := real or rgb_only:
        validate_real_model_setup([site])
    world, memory = create_world(site, seed, colour=bool(vlm or url), real=real, rgb_only=rgb_only), open_memory()
    recorder = Recorder(memory.store, scene or site.name, session, aligned=True)
    models = world.models
    policies = {
        "cost": goal_policies.COST_POLICY,
        "heading": goal_policies.HEADING_POLICY,
        "frontier": goal_policies.NEAREST_FRONTIER_POLICY,
    }
    if vlm or url:
        from scenemem.agents.real.fallback_vlm import FallbackVlm
        from scenemem.agents.real.models import DEFAULT_VLM, create_llm_client
        from scenemem.agents.real.vlm import PromptedVlm

        client = create_llm_client(recorder.reply, vlm or DEFAULT_VLM, url)
        models = dataclasses.replace(
            models, vlm=FallbackVlm(models.vlm, PromptedVlm(client)) if real else PromptedVlm(client)
        )
        policies["model"] = goal_policies.make_llm_policy(
            client, lambda: to_compact_json(memory.sg_memo(scene=recorder.scene, max_tokens=MAX_SG_MEMO_TOKENS))
        )
    result = explore(world.walker, models, recorder, policies[rule], max_path_m=max_path, afresh=afresh)

    draw_episode(picture, world, result, memory.store, recorder.scene)
    if real and isinstance(site, House):
        metrics = score_real_exploration(site, world, memory.lookup, recorder.scene).metrics
        object_summary = f"{metrics['found_by_name']:.0%} of the kinds of thing, by name"
    else:
        metrics = score_exploration(world, memory.store, recorder.scene).metrics
        object_summary = f"{metrics['object_recall']:.0%} of the objects"
    choices = [
        {"": index, "goal": goal.kind, "position": [round(value, 1) for value in goal.position], "reason": reason}
        for index, (goal, reason) in enumerate(result.choices, 1)
    ]
    if as_json:
        summary = {"scene": recorder.scene, "session": session, "picture": picture, "finished": result.finished}
        json_choices = [{key: value for key, value in choice.items() if key} for choice in choices]
        print_json(summary | metrics | {"choices": json_choices})
        return
    print_table(choices)
    click.echo(
        f"\n{'Finished' if result.finished else 'Stopped'} after {result.path_m:.1f} m, past "
        f"{metrics['node_coverage']:.0%} of the nodes. The memory has {metrics['room_coverage']:.0%} of the rooms and "
        f"{object_summary}.\nDrawn in {picture}, and kept in the scene "
        f"'{format_value(recorder.scene)}'."
    )
