"""Access control: requests need the server's token, and cross-origin requests are rejected."""

import hmac
import os
import re
import secrets
from collections.abc import Collection
from pathlib import Path

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from scenemem.errors import SceneMemError
from scenemem.memory.locks import lock_file

TOKEN_ENV_VAR = "SCENEMEM_TOKEN"
TOKEN_FILE_NAME = "token"
_TOKEN_PATTERN = re.compile(r"[A-Za-z0-9._~+/=-]{16,}")


def load_server_token(store_path: Path, scene: str | None = None) -> str:
    """Return the token from the environment, or else from the store's token file, which the first call creates.

    A server that is confined to `scene` gets a token derived from the file's, which no other server accepts.
    """
    if token := os.environ.get(TOKEN_ENV_VAR, "").strip():
        return _validate_token(token, TOKEN_ENV_VAR)
    path = store_path / TOKEN_FILE_NAME
    token = _validate_token(_read_or_create_token(path), str(path))
    return token if scene is None else hmac.digest(token.encode(), scene.encode(), "sha256").hex()


def _validate_token(token: str, source: str) -> str:
    if not _TOKEN_PATTERN.fullmatch(token):
        raise SceneMemError(
            f"The token in {source} is too short, or is not valid in an HTTP header. Remove it, or use 16 or more"
            " random letters and digits, as `openssl rand -hex 16` prints them"
        )
    return token


def _read_or_create_token(path: Path) -> str:
    with lock_file(path) as file:
        path.chmod(0o600)  # a copied store may have lost its permissions
        if not (token := file.read().decode("ascii", "replace").strip()):
            token = secrets.token_hex(24)
            file.write(f"{token}\n".encode())
        return token


class AuthMiddleware:
    """ASGI middleware. Clients send `Authorization: Bearer TOKEN` or `?token=TOKEN`, which on `/` sets a cookie."""

    def __init__(self, app: ASGIApp, token: str, public_paths: Collection[str] = ()) -> None:
        self.app, self.token, self._public_paths = app, token, public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = None if scope["type"] == "lifespan" else self._intercept(HTTPConnection(scope))
        await (response or self.app)(scope, receive, send)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        """Return an error or a redirect for `request`, or None to pass it to the application."""
        host = request.headers.get("host", "").lower()
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return _make_error_response(403, f"Cross-origin requests are not allowed: Origin is {origin!r}")
        if request.scope["path"] in self._public_paths:
            return None
        cookie_name = "scenemem-" + re.sub(r"\W", "-", host, flags=re.ASCII)  # one cookie per port
        if self._is_valid_token(request.query_params.get("token")):
            if request.scope["path"] != "/":
                return None
            remaining_query = request.url.remove_query_params("token").query  # removes the token from the address bar
            redirect = RedirectResponse(f"./?{remaining_query}".removesuffix("?"), 303)
            redirect.set_cookie(cookie_name, self.token, httponly=True, secure=request.scope["scheme"] == "https")
            return redirect
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if (scheme.lower() == "bearer" and self._is_valid_token(bearer)) or self._is_valid_token(
            request.cookies.get(cookie_name)
        ):
            return None
        response = _make_error_response(
            401,
            "The token is missing or wrong. Open the link that the server printed,"
            " or send that link's token as `Authorization: Bearer TOKEN`",
        )
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _is_valid_token(self, candidate: str | None) -> bool:
        return bool(candidate and hmac.compare_digest(candidate.strip().encode(), self.token.encode()))


def _make_error_response(status_code: int, message: str) -> Response:
    return JSONResponse({"error": message}, status_code)
