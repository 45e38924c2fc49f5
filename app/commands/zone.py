"""`scenemem zone`: draws, lists and removes named zones."""

import click

from scenemem.cli_utils import json_option, open_memory, print_json, print_table, scene_option, session_option


@click.group()
def command() -> None:
    """Manage named zones. Routes and patrols do not enter a keep-out zone.

    \b
    scenemem zone draw "fire exit" 10,-1 12,1
    scenemem zone draw "wet floor" 0,0 3,0 3,2 --keep-out --level 2
    scenemem zone remove "wet floor"
    """


def _parse_vertex(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter(f"expected x,y in metres, got {text!r}", param_hint="VERTICES") from None
    return x, y


# A vertex may start with a minus sign, which click would otherwise parse as an option.
@command.command("draw", context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("name")
@click.argument("vertices", nargs=-1, required=True)
@click.option("--keep-out", is_flag=True, help="Routes and patrols must not enter the zone.")
@click.option("--level", type=int, help="Limit the zone to this floor. Default: every floor.")
@scene_option
@session_option
def draw_zone(
    name: str, vertices: tuple[str, ...], keep_out: bool, level: int | None, scene: str | None, session: str | None
) -> None:
    """Create or replace a zone. VERTICES are a polygon's x,y points, or two opposite corners of a rectangle."""
    polygon = list(map(_parse_vertex, vertices))
    open_memory().draw_zone(name, polygon, keep_out=keep_out, level=level, scene=scene, session=session)


@command.command("list")
@scene_option
@json_option
def list_zones(scene: str | None, as_json: bool) -> None:
    """List the zones, in the scene frame."""
    zones = open_memory().zones(scene=scene)
    if as_json:
        print_json(zones)
    elif not zones:
        click.echo("The scene has no zones.")
    else:
        print_table(
            [
                {
                    "name": zone.name,
                    "keep_out": zone.keep_out,
                    "min_z": zone.min_z,
                    "max_z": zone.max_z,
                    "polygon": " ".join(f"{x:.2f},{y:.2f}" for x, y in zone.polygon),
                }
                for zone in zones
            ]
        )


@command.command("remove")
@click.argument("name")
@scene_option
def remove_zone(name: str, scene: str | None) -> None:
    """Remove a zone."""
    open_memory().remove_zone(name, scene=scene)
