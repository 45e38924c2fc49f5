"""Posts JSON to a webhook. Its URL often contains a secret, so no message or result shows more than the origin."""

import base64
import json
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from scenemem.errors import SceneMemError

MAX_URL_LENGTH = 4000
_CONNECTION_TYPES = {"http": HTTPConnection, "https": HTTPSConnection}


class WebhookError(SceneMemError):
    """The receiver did not acknowledge a request with a 2xx status."""


def validate_webhook_url(url: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in _CONNECTION_TYPES and bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:
        is_valid = False
    if not (is_valid and len(url) <= MAX_URL_LENGTH and all("!" <= character <= "~" for character in url)):
        raise SceneMemError(
            f"webhook must be an http:// or https:// URL of at most {MAX_URL_LENGTH} ASCII characters, without spaces"
        )
    return url


def redact_webhook_url(url: str) -> str:
    """Return the scheme, host and port."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def post_json(url: str, payload: Mapping[str, Any], idempotency_key: str, timeout_s: float) -> None:
    """Make one attempt. Redirects are not followed, so the payload reaches only the host that the user named."""
    parts = urlsplit(url)
    headers = {"Content-Type": "application/json", "User-Agent": "scenemem", "Idempotency-Key": idempotency_key}
    if parts.username is not None:
        credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        headers["Authorization"] = "Basic " + base64.b64encode(credentials).decode()
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    try:
        with closing(_CONNECTION_TYPES[parts.scheme](parts.netloc.rpartition("@")[2], timeout=timeout_s)) as connection:
            connection.request("POST", target, json.dumps(payload).encode(), headers)
            status = connection.getresponse().status
    except (OSError, HTTPException) as error:
        # An HTTPException quotes the response, which may echo the URL.
        reason = type(error).__name__ if isinstance(error, HTTPException) else str(error)
        raise WebhookError(f"POST to {redact_webhook_url(url)} failed: {reason}") from None
    if not 200 <= status < 300:
        raise WebhookError(f"POST to {redact_webhook_url(url)} returned status {status}")
