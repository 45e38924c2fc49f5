"""API routes that append events."""

import codecs
from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json
from starlette.concurrency import run_in_threadpool

from scenemem.memory.events import EVENT_ADAPTER
from scenemem.memory.validation import MAX_VALIDATE_JSON_BYTES, BadEventError, EventInput
from scenemem.scene_memory import SceneMemory
from scenemem.web.dependencies import (
    IMAGE_BODY_SCHEMA,
    MAX_EVENTS_BYTES,
    MAX_IMAGE_BYTES,
    ErrorResponse,
    RawBody,
    SceneParameter,
    make_json_response,
)

JSON_MEDIA_TYPE = "application/json"
JSON_LINES_MEDIA_TYPES = ("application/x-ndjson", "application/jsonl")
_EVENT_SCHEMA_REF = {"$ref": "#/components/schemas/Event"}
_EVENTS_BODY_SCHEMA = {
    "description": f"At most {MAX_EVENTS_BYTES // 2**20} MiB: one event, a list, or one per line.",
    "required": True,
    "content": {
        JSON_MEDIA_TYPE: {"schema": {"oneOf": [_EVENT_SCHEMA_REF, {"type": "array", "items": _EVENT_SCHEMA_REF}]}},
        **{media_type: {"schema": _EVENT_SCHEMA_REF} for media_type in JSON_LINES_MEDIA_TYPES},
    },
}


class AppendResponse(BaseModel):
    added: int
    skipped: int = Field(description="The number of events that were already in the log.")


class BadEventResponse(ErrorResponse):
    index: int = Field(description="Zero-based index of the invalid event. Only the events before it are stored.")


def create_events_router(memory: SceneMemory) -> APIRouter:
    router = APIRouter()

    @router.post(
        "/events",
        name="append",
        max_body_size=MAX_EVENTS_BYTES,
        response_model=AppendResponse,
        responses={422: {"model": BadEventResponse, "description": "An event was rejected"}},
        openapi_extra={"requestBody": _EVENTS_BODY_SCHEMA},
    )
    async def append_events(request: Request) -> Response:
        """Append events, and respond once they are durable. Duplicates are skipped, so a retry is safe."""
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type != JSON_MEDIA_TYPE and media_type not in JSON_LINES_MEDIA_TYPES:
            raise HTTPException(
                415, f"Content-Type must be {JSON_MEDIA_TYPE} or {JSON_LINES_MEDIA_TYPES[0]}, got {media_type!r}"
            )
        if (encoding := request.headers.get("content-encoding", "identity")) != "identity":
            raise HTTPException(415, f"Events must be uncompressed, got Content-Encoding {encoding!r}")
        body = (await request.body()).removeprefix(codecs.BOM_UTF8)
        try:
            appended = await run_in_threadpool(lambda: memory.append(_parse_events(body, media_type)))
        except BadEventError as error:
            return make_json_response(BadEventResponse(error=str(error), index=error.index), 422)
        return make_json_response(appended._asdict())

    return router


def create_teach_router(memory: SceneMemory) -> APIRouter:
    router = APIRouter()

    @router.post(
        "/teach", name="teach", status_code=204, max_body_size=MAX_IMAGE_BYTES, openapi_extra=IMAGE_BODY_SCHEMA
    )
    def teach_name(name: str, image: RawBody, scene: SceneParameter = None) -> None:
        """Register the image in the body as the visual exemplar for `name`."""
        memory.teach(name, image, scene=scene)

    return router


def _parse_events(body: bytes, media_type: str) -> Iterable[EventInput]:
    if media_type in JSON_LINES_MEDIA_TYPES:
        return filter(bytes.strip, body.splitlines())
    try:
        events = from_json(body)
    except ValueError as error:
        raise HTTPException(
            400, f"The body is not JSON: {error}. For one event per line, send {JSON_LINES_MEDIA_TYPES[0]}"
        ) from None
    events = events if isinstance(events, list) else [events]
    # Validation bounds its memory for JSON text, but builds an error for each unknown key of a dict.
    return map(to_json, events) if len(body) > MAX_VALIDATE_JSON_BYTES else iter(events)


def add_event_schemas(app: FastAPI) -> None:
    """Add the event schemas to the OpenAPI document: FastAPI does not parse events, so it cannot infer them."""
    generate_document = app.openapi

    def generate_with_events() -> dict[str, Any]:
        document = generate_document()
        event_schema = EVENT_ADAPTER.json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= event_schema.pop("$defs") | {"Event": event_schema}
        return document

    app.openapi = generate_with_events  # type: ignore[method-assign]
