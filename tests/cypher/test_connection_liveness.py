"""An external Neo4j that stops answering, simulated by a proxy that stops forwarding."""

import select
import socket
import threading
from contextlib import closing, suppress
from dataclasses import replace
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest

from scenemem.cypher.connection import ExternalConnectionConfig, Neo4jConnection
from scenemem.errors import SceneMemError
from scenemem.memory.server import ExternalServer


@pytest.fixture
def proxy(memory):
    """Yield a server behind a proxy, and an event that suspends the forwarding."""
    address, suspended = memory.store.server.ensure_running(), threading.Event()

    class Handler(BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", urlsplit(address.uri).port)) as upstream:
                peers = {self.request: upstream, upstream: self.request}
                while data := (source := select.select(list(peers), [], [])[0][0]).recv(2**16):
                    if not suspended.is_set():
                        peers[source].sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield ExternalServer(replace(address, uri=f"bolt://127.0.0.1:{listener.server_address[1]}")), suspended
        listener.shutdown()


def test_statement_fails_once_the_server_stops_answering(proxy):
    server, suspended = proxy
    config = ExternalConnectionConfig(connect_timeout_s=3, probe_interval_s=0.1)
    with closing(Neo4jConnection(server, config)) as connection:
        with connection.borrow_session(writes=False) as session:
            threading.Event().wait(0.5)  # outlasts several probes, which succeed
            assert session.run("RETURN 1").value() == [1]
        suspended.set()
        with pytest.raises(SceneMemError, match="has not answered for 3 s"):
            connection.run("RETURN 1", {}, writes=False)
