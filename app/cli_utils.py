"""Utilities shared by the commands: opening the store, common options and output formatting."""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scenemem.terminal import escape_json, escape_line

if TYPE_CHECKING:
    from scenemem.scene_memory import SceneMemory

scene_option = click.option("--scene", help="The scene. Optional if the store has only one.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
at_option = click.option("--at", metavar="TIME", help="Answer as of this time: RFC 3339, yesterday, a session...")
session_option = click.option("--session", help="Read and print positions in this session's coordinate frame.")


def open_memory() -> "SceneMemory":
    """Open the store given by --store. It is closed when the command exits."""
    from scenemem.scene_memory import SceneMemory

    context = click.get_current_context()
    return context.with_resource(SceneMemory(context.obj))


def _to_json_value(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.isoformat() if isinstance(value, datetime) else str(value)


def print_json(value: Any) -> None:
    click.echo(escape_json(json.dumps(value, default=_to_json_value, ensure_ascii=False, indent=2)))


def format_value(value: Any) -> str:
    """Format `value` for a terminal, with control characters escaped."""
    match value:
        case None:
            return ""
        case float():
            return f"{round(value, 3):.12g}"
        case datetime():
            return value.astimezone().isoformat(" ", "seconds")
        case list() | tuple():
            return ", ".join(map(format_value, value))
    return escape_line(str(value))


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print `rows` as aligned columns, with the first row's keys as the header."""
    if not rows:
        return
    lines = [
        [format_value(name) for name in rows[0]],
        *([format_value(value) for value in row.values()] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def add_simulation_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --furniture, --items, --floors and --real to a command that runs an agent in a simulated house."""
    directory_type = click.Path(exists=True, file_okay=False, path_type=Path)
    furniture_option = click.option("--furniture", type=directory_type, help="Textured meshes that replace the boxes.")
    items_option = click.option("--items", type=directory_type, help="Scanned small items to place on the furniture.")
    real_option = click.option(
        "--real", is_flag=True, help="Run real models on rendered images instead of oracle models."
    )
    floors_option = click.option(
        "--floors", type=click.IntRange(1, 10), default=1, help="Stack this many floor plans, joined by stairs."
    )
    return furniture_option(items_option(floors_option(real_option(command))))


def add_evaluation_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the simulation options, --misplaced, --noisy and --results to an evaluation command."""
    misplaced_option = click.option(
        "--misplaced",
        type=click.FloatRange(0, 1),
        default=0.0,
        help="The fraction of --furniture to put in unusual rooms.",
    )
    noisy_option = click.option("--noisy", is_flag=True, help="Add errors to the depth images and poses.")
    results_option = click.option(
        "--results",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Append each episode's result to this file, and skip the episodes that it has.",
    )
    return add_simulation_options(misplaced_option(noisy_option(results_option(command))))
