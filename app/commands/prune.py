"""`scenemem prune`: drop superseded keyframes."""

import click

from scenemem.cli_utils import json_option, open_memory, print_json, scene_option


@click.command()
@scene_option
@click.option("--dry-run", is_flag=True, help="Report what would be dropped, and change nothing.")
@json_option
def command(scene: str | None, dry_run: bool, as_json: bool) -> None:
    """Free disk space by dropping the keyframes whose surfaces later sessions show unchanged.

    The graph stays as it is, and so does the evidence for every change.

    \b
    scenemem prune --scene home --dry-run
    """
    report = open_memory().prune(scene, dry_run=dry_run)
    if as_json:
        print_json(report)
        return
    click.echo(
        f"{'Would drop' if dry_run else 'Dropped'} {report.pruned_count:,} of "
        f"{report.pruned_count + report.kept_count:,} keyframes: {report.freed_bytes / 1e6:,.1f} MB."
    )
