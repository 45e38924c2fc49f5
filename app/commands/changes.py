"""`scenemem changes`: change detection results."""

import json
from contextlib import suppress
from typing import Any

import click

from scenemem.cli_utils import format_value, json_option, open_memory, print_json, print_table, scene_option


@click.command()
@scene_option
@click.option(
    "--since",
    metavar="TIME",
    help="A time, a day (its start) or a session (its end). Default: before the last session, or now with --follow.",
)
@click.option("--until", metavar="TIME", help="A time, or a day or session (its end). Default: now.")
@click.option("--room", help="Only in, into or out of rooms with this category, name or id.")
@click.option("--what", metavar="OBJECT", help="Only for the object with this id, or those that match this phrase.")
@click.option("--follow", is_flag=True, help="Print each change as it is confirmed, until Ctrl-C.")
@click.option("--zone", help="With --follow: only in, into or out of this zone.")
@click.option("--consumer", metavar="NAME", help="With --follow: store the offset under this name, and resume from it.")
@click.option("--after", metavar="OFFSET", type=int, help="With --follow: resume after the change with this offset.")
@click.option("--timeout", type=float, metavar="SECONDS", help="With --follow: exit after this long without a change.")
@json_option
def command(as_json: bool, follow: bool, until: str | None, **options: Any) -> None:
    """List the objects that appeared, moved or went missing, oldest first.

    \b
    scenemem changes
    scenemem changes --since mon --until tue
    scenemem changes --since yesterday --room kitchen
    scenemem changes --since 2027-01-04 --what "fire extinguisher"
    scenemem changes --follow --json --consumer pager
    """
    if follow:
        if until is not None:
            raise click.UsageError("--until cannot be combined with --follow")
        _follow_changes(as_json, timeout_s=options.pop("timeout"), **options)
        return
    for name in ("zone", "consumer", "after", "timeout"):
        if options.pop(name) is not None:
            raise click.UsageError(f"--{name} requires --follow")
    changes = open_memory().changes(until=until, **options)
    if as_json:
        print_json(changes)
    elif not changes:
        click.echo("Nothing changed.")
    else:
        print_table(
            [
                {
                    "change": change.kind,
                    "label": change.label,
                    "room": change.room,
                    "position": change.position,
                    "from": change.distance and f"{change.from_room or 'a spot'} {change.distance} m away",
                    "noticed": change.time,
                    "id": change.id,
                }
                for change in changes
            ]
        )


def _follow_changes(as_json: bool, **options: Any) -> None:
    with suppress(KeyboardInterrupt):
        for change in open_memory().follow_changes(**options):
            columns = (change.time, change.describe(), change.id, f"offset {change.offset}")
            click.echo(json.dumps(change.to_json()) if as_json else "  ".join(map(format_value, columns)))
