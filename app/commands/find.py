"""`scenemem find`: search by text or image."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, get_args

import click

from scenemem.cli_utils import format_value, json_option, open_memory, print_json, print_table
from scenemem.errors import SceneMemError
from scenemem.query.find_request import FIND_OPTIONS, parse_position

if TYPE_CHECKING:
    from scenemem.query.lookup import Match, Matches, Tally

MAX_PRINTED_GROUPS = 20  # per breakdown of a count


def _parse_near(_context: click.Context, _option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else parse_position(text)
    except SceneMemError as error:
        raise click.BadParameter(str(error)) from None


# click settings that are specific to the command line, by FindRequest field.
_OPTION_OVERRIDES: dict[str, dict[str, Any]] = {
    "kind": {"default": "any"},
    "near": {"metavar": "X,Y,Z", "callback": _parse_near},
    "within": {"metavar": "METRES"},
    "since": {"metavar": "TIME"},
    "at": {"metavar": "TIME"},
}


def _add_find_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add one click option for each of FIND_OPTIONS."""
    for name, default, value_type, description in reversed(FIND_OPTIONS):
        choices = get_args(value_type)
        settings = {"type": click.Choice(choices) if choices else value_type, "default": default, "help": description}
        flag = f"-{name}" if len(name) == 1 else f"--{name}"
        function = click.option(flag, show_default=True, **settings | _OPTION_OVERRIDES.get(name, {}))(function)
    return function


@click.command()
@click.argument("words", metavar="[REQUEST]", nargs=-1)
@click.option("--image", metavar="PHOTO", type=click.Path(exists=True, dir_okay=False), help="Search by this image.")
@_add_find_options
@click.option("--count", is_flag=True, help="Print only the number of full matches.")
@json_option
def command(words: tuple[str, ...], count: bool, as_json: bool, **options: Any) -> None:
    """Find an object, room or place by describing it.

    \b
    scenemem find "my backpack"
    scenemem find "the towel by the window in the bathroom on level 2"
    scenemem find "the bedroom with two beds"
    scenemem find --image photo.jpg
    scenemem find chair --near 1,2,0 --within 2
    scenemem find "where were my keys yesterday"
    scenemem find "how many chairs are upstairs"
    """
    text = " ".join(words)
    if count:
        tally = open_memory().count(text, **{name: value for name, value in options.items() if name != "k"})
        print_json(tally) if as_json else click.echo(_format_tally(tally))
        return
    matches = open_memory().find(text, **options).raise_if_refused()
    if as_json:
        print_json(matches)
        return
    if matches.tally and matches:
        click.echo(_format_tally(matches.tally))
    elif not matches:
        has_filters = any(options[name] is not None for name in ("room", "floor", "near", "since"))
        scope = "that passes the filters" if has_filters else "in this scene"
        verb = "fits" if matches.tally else "is like"
        click.echo(f'No match: nothing {scope} {verb} "{format_value(text or options["image"])}".')
    _print_matches(matches)
    if matches.not_understood:
        click.echo(f"Not understood: {format_value(matches.not_understood)}.")


def _format_tally(tally: "Tally") -> str:
    def format_counts(counts: dict[Any, int]) -> str:
        entries = [f"{format_value(name)}: {count}" for name, count in counts.items()]
        return ", ".join(entries[:MAX_PRINTED_GROUPS]) + (", ..." if entries[MAX_PRINTED_GROUPS:] else "")

    counts_by_title: dict[str, dict[Any, int]] = {
        "By label": tally.labels,
        "By room": tally.rooms,
        "By level": tally.levels if len(tally.levels) > 1 else {},
    }
    return " ".join(
        [
            f"{tally.total} in all.",
            *(f"{title}, {format_counts(counts)}." for title, counts in counts_by_title.items() if counts),
        ]
    )


def _print_matches(matches: "Matches") -> None:
    rows = [_to_table_row(match) for match in matches]
    print_table([{name: row[name] for name in row if any(other_row[name] for other_row in rows)} for row in rows])
    for match in matches:
        if matches.usual_period is not None and match.kind == "object" and not matches.tally:
            click.echo(_format_routine(match, matches.usual_period))
        elif match.status == "missing" or match.is_displaced:
            click.echo(_format_displacement(match))
    if matches and (best := matches[0]).other_locations:
        others = (
            f"{_format_location(other.position, other.room)} ({other.probability:.0%})"
            for other in best.other_locations
        )
        click.echo(f"The {format_value(best.label)} {format_value(best.id)} may now be {', or '.join(others)}.")


def _to_table_row(match: "Match") -> dict[str, Any]:
    return {
        "score": f"{match.score:.2f}",
        "label": match.label if match.status == "present" else f"{match.label} ({match.status})",
        "room": match.room,
        "level": match.level,
        "position": match.position and [round(coordinate, 2) for coordinate in match.position],
        "still_there": None if match.presence_probability is None else f"{match.presence_probability:.0%}",
        "last_visited": match.last_visited,
        "id": match.id,
        "why": match.why,
    }


def _format_location(position: object, room: str | None) -> str:
    return f"at ({format_value(position)})" + (f" in the {format_value(room)}" if room else "")


def _format_routine(match: "Match", period: str) -> str:
    subject, suffix = f"The {format_value(match.label)} {format_value(match.id)}", f" {format_value(period)}".rstrip()
    if not (usual := match.usually):
        return f"\n{subject} was never observed{suffix}."
    return (
        f"\n{subject} is usually {_format_location(usual.position, usual.room)}{suffix}: {usual.share:.0%} of the time."
    )


def _format_displacement(match: "Match") -> str:
    """Describe an object that is missing or away from its usual location."""
    usual_location = (
        f" It is usually {_format_location(match.usually.position, match.usually.room)}." if match.usually else ""
    )
    if match.status != "missing":
        return f"\nThe {format_value(match.label)} {format_value(match.id)} is not at its usual spot.{usual_location}"
    last_seen = f"It was last seen {format_value(match.last_seen)} {_format_location(match.position, match.room)}."
    return f"\nThe {format_value(match.label)} {format_value(match.id)} is missing. {last_seen}{usual_location}"
