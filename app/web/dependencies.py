"""Definitions shared by the routes: body size limits, query parameters and JSON responses."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

import anyio
from fastapi import Depends, Header, Query, Request, Response
from pydantic import BaseModel
from pydantic_core import to_json

MAX_REQUEST_BYTES = 2**20  # the body limit of routes that set no other
MAX_EVENTS_BYTES = 32 * 2**20
MAX_IMAGE_BYTES = 32 * 2**20
MAX_GRAPH_REQUESTS = 24  # in progress at once. All routes share anyio's pool of 40 threads

SceneParameter = Annotated[str | None, Query(description="Optional if the store has only one scene.")]
TimeParameter = Annotated[str | None, Query(description="RFC 3339, a date, Unix seconds or a session's name.")]
SessionParameter = Annotated[str | None, Query(description="Positions are in this session's coordinate frame.")]
IdempotencyKey = Annotated[str | None, Header(description="A request that is repeated with this key has no effect.")]


async def _read_body(request: Request) -> bytes:
    return await request.body()


RawBody = Annotated[bytes, Depends(_read_body)]
IMAGE_BODY_SCHEMA = {"requestBody": {"required": True, "content": {"image/*": {}}}}


def create_graph_limiter() -> Any:
    """Return a dependency for the routes that can block on the graph, which leaves threads for the other routes."""
    semaphore = anyio.Semaphore(MAX_GRAPH_REQUESTS, fast_acquire=True)

    async def hold_semaphore() -> AsyncIterator[None]:
        async with semaphore:
            yield

    return Depends(hold_semaphore, scope="function")


class ErrorResponse(BaseModel):
    error: str


def make_json_response(value: Any, status_code: int = 200) -> Response:
    """Serialize `value` without FastAPI's response validation, which dominates the cost for a full scene."""
    return Response(
        to_json(value, inf_nan_mode="null", bytes_mode="base64"), status_code, media_type="application/json"
    )
