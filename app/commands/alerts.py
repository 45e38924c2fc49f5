"""`scenemem alerts`: rules that post to webhooks."""

import re
import signal
import threading
from contextlib import suppress
from typing import Any

import click

from scenemem.cli_utils import json_option, open_memory, print_json, print_table, scene_option

_DURATION_PATTERN = re.compile(r"(\d+(?:\.\d+)?) *(s|m|h|d)(?:ec|econd|in|inute|our|ay)?s?")
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def _parse_duration(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if text.endswith("ms") or not (match := _DURATION_PATTERN.fullmatch(text.strip().lower())):
        raise click.BadParameter(f"expected a duration such as 30s, 10m, 2h or 1d, got {text!r}")
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]


@click.group()
def command() -> None:
    """Post to a webhook when an object changes, or stays somewhere.

    `scenemem serve`, `scenemem ros` and `scenemem alerts run` deliver the alerts.

    \b
    export SCENEMEM_WEBHOOK=https://example.org/hooks/SECRET
    scenemem alerts add extinguisher --what "fire extinguisher" --on missing
    scenemem alerts add "exit blocked" --zone "fire exit" --for 10m
    scenemem alerts test extinguisher
    scenemem alerts run
    """


@command.command("add")
@click.argument("name")
@scene_option
@click.option(
    "--webhook",
    metavar="URL",
    required=True,
    envvar="SCENEMEM_WEBHOOK",
    help="Default: $SCENEMEM_WEBHOOK, which unlike an argument is hidden from other users.",
)
@click.option(
    "--on",
    multiple=True,
    type=click.Choice(["appeared", "moved", "missing", "present"]),
    help="Repeatable. Default: every kind of change, or present with --for.",
)
@click.option("--what", metavar="OBJECT", help="Only the object with this id, or those that match this phrase.")
@click.option("--room", help="Only rooms with this category, name or id.")
@click.option("--zone", help="Only this zone.")
@click.option(
    "--for", "for_s", metavar="DURATION", callback=_parse_duration, help="Once present or missing for this long: 10m."
)
@click.option("--images/--no-images", default=True, help="Whether alerts include camera images. Default: they do.")
def add_rule(name: str, webhook: str, **options: Any) -> None:
    """Create or replace the rule NAME."""
    open_memory().alerts.add_rule(name, webhook, **options)


@command.command("list")
@json_option
def list_rules(as_json: bool) -> None:
    """List the rules, with their delivery status."""
    statuses = open_memory().alerts.list_rules()
    if as_json:
        print_json(statuses)
    elif not statuses:
        click.echo("No rules yet: try `scenemem alerts add`.")
    else:
        columns = ("name", "scene", "on", "what", "room", "zone", "for_s")
        print_table(
            [
                {column: getattr(status.rule, column) for column in columns}
                | {"webhook": status.webhook, "delivered": status.delivered, "last error": status.last_error}
                for status in statuses
            ]
        )


@command.command("remove")
@click.argument("name")
def remove_rule(name: str) -> None:
    """Delete the rule NAME, with its pending alerts."""
    open_memory().alerts.remove_rule(name)


@command.command("test")
@click.argument("name")
def send_test_alert(name: str) -> None:
    """Post a test alert to the webhook of the rule NAME."""
    open_memory().alerts.send_test_alert(name)
    click.echo("The webhook accepted the test alert.")


@command.command("run")
@click.option("--once", is_flag=True, help="Post the pending alerts, then exit. The status is 1 if any remains.")
def deliver_alerts(once: bool) -> None:
    """Deliver alerts until Ctrl-C."""
    alerts = open_memory().alerts
    if once:
        alerts.deliver_pending_alerts()
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        alerts.deliver_alerts(threading.Event())
