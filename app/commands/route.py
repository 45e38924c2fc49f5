"""`scenemem route`: path planning on the place graph."""

from collections.abc import Callable
from typing import Any

import click

from scenemem.cli_utils import (
    at_option,
    format_value,
    json_option,
    open_memory,
    print_json,
    scene_option,
    session_option,
)


def add_footprint_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --robot-radius and --robot-height. They are None unless given."""
    radius_option = click.option("--robot-radius", type=float, help="The robot's radius in metres. Default: 0.25.")
    height_option = click.option("--robot-height", type=float, help="The robot's height in metres. Default: 1.2.")
    return radius_option(height_option(command))


# A position may start with a minus sign, which click would otherwise parse as an option.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("start")
@click.argument("goal")
@add_footprint_options
@scene_option
@at_option
@session_option
@json_option
def command(start: str, goal: str, as_json: bool, **options: Any) -> None:
    """Print the shortest route from START to GOAL, around obstacles and keep-out zones.

    Each is a position x,y,z, the id of an object, place or room, or a phrase.

    \b
      scenemem route 0,0,0 "the fridge"
      scenemem route "the sofa" "the bathroom on level 2" --scene home
      scenemem route -1.5,2,0 4,7,2.8 --json
    """
    route = open_memory().route(start, goal, **options)
    if as_json:
        print_json(route)
    elif route is None:
        click.echo(f"No open way is known from {format_value(start)} to {format_value(goal)}.")
    else:
        target = f"{route.goal.label} ({route.goal.id})" if route.goal.label else goal
        click.echo(f"{route.length:.1f} m to {format_value(target)}")
        for step_number, step in enumerate(route.directions, 1):
            click.echo(f"{step_number:3}. {format_value(step)}")
        click.echo("Waypoints: " + " ".join("({:.2f}, {:.2f}, {:.2f})".format(*point) for point in route.waypoints))
        click.echo("Stand at ({:.2f}, {:.2f}, {:.2f}), facing {:.0f}°".format(*route.pose.position, route.pose.yaw_deg))
