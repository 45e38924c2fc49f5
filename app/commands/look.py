"""`scenemem look`: save the keyframes that show an object or a position."""

from dataclasses import asdict
from pathlib import Path

import click

from scenemem.cli_utils import at_option, format_value, json_option, open_memory, print_json, print_table, scene_option
from scenemem.errors import SceneMemError


# A position may start with a minus sign, which click would otherwise parse as an option.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("what")
@scene_option
@at_option
@click.option("--limit", type=int, default=2, show_default=True, help="Maximum number of images.")
@click.option(
    "--output",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The directory for look-1.jpg, look-2.jpg... Default: the current one.",
)
@json_option
def command(what: str, scene: str | None, at: str | None, limit: int, output_directory: Path, as_json: bool) -> None:
    """Save the keyframes that show WHAT, with it outlined. WHAT is a phrase, an id or a position x,y,z.

    \b
    scenemem look "the fire extinguisher"
    scenemem look "my mug" --at mon --output views
    scenemem look -1.5,2,0.8 --limit 4
    """
    result = open_memory().look(what, scene=scene, at=at, limit=limit)
    subject = f"{result.label or 'place'} ({result.id})" if result.id else f"the position {what}"
    if not result.images:
        raise SceneMemError(f"no colour keyframe shows {subject}")
    output_directory.mkdir(parents=True, exist_ok=True)
    rows = []
    for number, image in enumerate(result.images, 1):
        (path := output_directory / f"look-{number}.jpg").write_bytes(image.jpeg)
        rows.append({"file": str(path)} | {key: value for key, value in asdict(image).items() if key != "jpeg"})
    if as_json:
        print_json(asdict(result) | {"images": rows})
        return
    if result.status:
        click.echo(format_value(f"{subject}: {result.status}. {result.caveat or ''}".strip()))
    print_table(rows)
