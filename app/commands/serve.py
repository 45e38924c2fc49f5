"""`scenemem serve`: the web page and the HTTP API."""

import html
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path

import click

from scenemem.cli_utils import open_memory


@click.command()
@click.option("--scene", help="The scene that the page shows initially. Default: the first.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8470, show_default=True, help="0 selects a free port.")
@click.option("--read-only", is_flag=True, help="Disable the routes that write.")
@click.option(
    "--open/--no-open", "open_browser", default=None, help="Open a browser. Default: when run from a terminal."
)
def command(scene: str | None, host: str, port: int, read_only: bool, open_browser: bool | None) -> None:
    """Show the memory in a browser, serve its HTTP API and metrics, and deliver its alerts.

    Every request but /healthz needs the token in the printed link: $SCENEMEM_TOKEN, or else the store's file `token`.

    \b
      scenemem serve
      scenemem serve --scene home --port 9000 --read-only
      scenemem serve --host 0.0.0.0
    """
    from scenemem.web.application import create_app
    from scenemem.web.asgi_server import AsgiServer
    from scenemem.web.auth import load_server_token
    from scenemem.web.monitoring_routes import HEALTH_PATH

    memory = open_memory()
    query = {"scene": memory.store.resolve_scene(scene)} if scene is not None else {}
    server = AsgiServer(host, port, load_server_token(memory.path), public_paths=[HEALTH_PATH])
    app = create_app(memory, read_only=read_only, is_stopping=server.is_stopping)
    page_url = server.make_link("/", **query)
    click.echo(f"Page:  {page_url}\nAPI:   {server.make_link('/openapi.json')}\nCtrl-C stops the server.")
    if open_browser or (open_browser is None and sys.stdout.isatty()):
        _open_in_browser(page_url, memory.path)
    with memory.alerts.deliver_in_background():
        server.run(app)


def _open_in_browser(url: str, store_path: Path) -> None:
    """Open `url` through a redirect file of mode 600, since `ps` shows the browser's arguments to every user."""
    file = click.get_current_context().with_resource(
        tempfile.NamedTemporaryFile("w", prefix="open-", suffix=".html", dir=store_path)  # noqa: SIM115
    )
    print(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">', file=file, flush=True)
    threading.Thread(target=webbrowser.open, args=[Path(file.name).as_uri()], daemon=True).start()
