"""`scenemem reprocess`: run today's models on the stored keyframes."""

from typing import Any

import click

from scenemem.cli_utils import json_option, open_memory, print_json, scene_option
from scenemem.commands import ingest

MODEL_OPTIONS = ("detector", "labels", "threshold", "masks", "image_text", "device")  # shared with `ingest`


@click.command(params=[option for option in ingest.command.params if option.name in MODEL_OPTIONS])
@scene_option
@click.option("--session", help="Only this session's keyframes.")
@json_option
def command(scene: str | None, session: str | None, as_json: bool, **options: Any) -> None:
    """Run the models on the stored keyframes, to relabel known objects and add those that were missed.

    Ids, histories and corrections stay, and no object is removed.

    \b
    scenemem reprocess --scene home
    scenemem reprocess --scene home --labels "fire extinguisher,wheelchair"
    """
    report = open_memory().reprocess(scene, session, **options)
    if as_json:
        print_json(report)
    else:
        click.echo(
            f"Reprocessed {report.keyframe_count:,} keyframes: {report.reclassified_count:,} objects were classified "
            f"again, and {report.added_count:,} added."
        )
