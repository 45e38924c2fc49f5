"""Runs an ASGI application with uvicorn, behind `AuthMiddleware`."""

import contextlib
import os
import socket
from collections.abc import Collection
from urllib.parse import urlencode

import uvicorn
from starlette.types import ASGIApp

from scenemem.errors import SceneMemError
from scenemem.web.auth import AuthMiddleware

SHUTDOWN_TIMEOUT_S = 2  # grace period for in-flight requests


class AsgiServer:
    """Binds its socket on construction, so `url` is valid before `run`. Port 0 selects a free port.

    Requests for `public_paths` need no token.
    """

    def __init__(self, host: str, port: int, token: str, public_paths: Collection[str] = ()) -> None:
        self._token, self._public_paths = token, public_paths
        is_ipv6 = ":" in host
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
            raise SceneMemError(
                f"Cannot listen on {host} port {port}: {reason}. Try another --host or --port"
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # avoids a 40 ms delay on small responses
        url_host = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if is_ipv6 else host
        self.url = f"http://{url_host}:{self._socket.getsockname()[1]}"
        self._server: uvicorn.Server | None = None

    def make_link(self, path: str, **parameters: str) -> str:
        """Return the URL of `path`, with the token in its query string."""
        return f"{self.url}{path}?{urlencode(parameters | {'token': self._token})}"

    def run(self, app: ASGIApp) -> None:
        """Serve `app` until Ctrl-C, or until another thread calls `stop`."""
        config = uvicorn.Config(
            AuthMiddleware(app, self._token, self._public_paths),
            log_level="warning",
            ws="none",
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
        )
        self._server = uvicorn.Server(config)
        with self._socket, contextlib.suppress(KeyboardInterrupt):
            self._server.run([self._socket])

    def is_stopping(self) -> bool:
        return bool(self._server and self._server.should_exit)

    def stop(self) -> None:
        if self._server:
            self._server.should_exit = True
