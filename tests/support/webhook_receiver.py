"""An HTTP server on loopback that records the requests that webhooks send to it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

SECRET = "s3cr3t-path"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 204
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body, status=status))
        self.send_response(status)
        self.send_header("Location", "/redirected")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def run_webhook_receiver():
    """Yield a server with `url` and `requests`. It responds with each of its `statuses` in turn, and then with 204."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.statuses = [], []
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.origin}/hooks/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
