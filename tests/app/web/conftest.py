import threading
from contextlib import contextmanager

import httpx2
import pytest

from scenemem.web.application import create_app
from scenemem.web.asgi_server import AsgiServer
from tests.support import apartment
from tests.support.chromium import CHROMIUM_PATH, launch_chromium
from tests.support.http_token import AUTH_HEADERS, TOKEN


@pytest.fixture(scope="session")
def serve_app():
    """Return a context manager that serves an application on a free loopback port and yields an HTTP client."""

    @contextmanager
    def run_server(app):
        server = AsgiServer("127.0.0.1", 0, TOKEN)
        thread = threading.Thread(target=server.run, args=[app])
        thread.start()
        try:
            with httpx2.Client(base_url=server.url, headers=AUTH_HEADERS, trust_env=False, timeout=120) as client:
                client.get("/ready")
                yield client
        finally:
            server.stop()
            thread.join()

    return run_server


@pytest.fixture(scope="session")
def api_client(memory, serve_app):
    """Yield an HTTP client of a server whose store contains the scene "flat"."""
    memory.append(apartment.generate_events("flat"))
    [markup_object] = memory.cypher(
        "MATCH (o:Object {scene: 'flat', label: $label}) RETURN o.id", {"label": apartment.MARKUP}
    )
    memory.correct("flat").note(markup_object["o.id"], apartment.MARKUP)
    with serve_app(create_app(memory)) as client:
        yield client


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM_PATH:
        pytest.skip("needs chromium on PATH")
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="session")
def edge_case_scene(memory):
    memory.append(apartment.generate_edge_case_events("annex"))
    return "annex"
