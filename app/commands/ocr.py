"""`scenemem ocr`: read the text in the stored keyframes."""

import click

from scenemem.cli_utils import json_option, open_memory, print_json, print_table, scene_option


@click.command()
@scene_option
@json_option
def command(scene: str | None, as_json: bool) -> None:
    """Read signs, labels and packaging in the keyframes that are not yet read, so that `find` searches them.

    \b
    scenemem ocr --scene home
    scenemem find "the box marked fragile"
    """
    report = open_memory().read_text(scene)
    if as_json:
        print_json(report)
        return
    click.echo(f"Read {report.keyframe_count:,} new keyframes.")
    print_table([{"id": object_id, "text": lines} for object_id, lines in report.lines_by_object.items()])
