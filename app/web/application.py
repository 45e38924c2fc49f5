"""Assembles the HTTP API and the web page into one ASGI application."""

from collections.abc import Callable, Iterable
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scenemem.cypher.retry import RetryableError
from scenemem.errors import MissingExtraError, SceneMemError
from scenemem.scene_memory import SceneMemory
from scenemem.web import (
    alert_routes,
    console_routes,
    correction_routes,
    look_routes,
    map_routes,
    monitoring_routes,
    object_routes,
    page_routes,
    read_routes,
    search_routes,
    write_routes,
    zone_routes,
)
from scenemem.web.dependencies import MAX_REQUEST_BYTES, ErrorResponse, create_graph_limiter

STATIC_DIRECTORY = Path(__file__).parent / "static"
DECK_GL_SUBDIRECTORY = "nbextension/static"  # the official deck.gl bundle, within the pydeck package
RESPONSE_HEADERS = {
    # deck.gl styles its canvas inline, and probes image formats with data URLs.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


def create_app(
    memory: SceneMemory, *, read_only: bool = False, is_stopping: Callable[[], bool] = lambda: False
) -> FastAPI:
    """Return the application. It has no authentication: run it with `AsgiServer`, or behind `AuthMiddleware`.

    Event streams end once `is_stopping` returns True.
    """
    app = FastAPI(
        title="scenemem",
        summary="A multi-session 3D scene graph. Units are metres and seconds, and z is up.",
        version=version("scenemem"),
        docs_url=None,  # Swagger UI and ReDoc load scripts from a CDN
        redoc_url=None,
        max_body_size=MAX_REQUEST_BYTES,
        responses={"4XX": {"model": ErrorResponse, "description": "The request was rejected"}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((SceneMemError, HTTPException, RequestValidationError), _handle_error),
    )
    graph_api, page_api = APIRouter(), APIRouter()
    graph_api.include_router(read_routes.create_router(memory))
    graph_api.include_router(look_routes.create_router(memory, read_only=read_only))
    graph_api.include_router(map_routes.create_router(memory))
    graph_api.include_router(zone_routes.create_router(memory, read_only=read_only))
    graph_api.include_router(alert_routes.create_rule_router(memory, read_only=read_only))
    graph_api.include_router(correction_routes.create_router(memory, read_only=read_only))
    page_api.include_router(search_routes.create_router(memory))
    page_api.include_router(page_routes.create_router(memory))
    page_api.include_router(console_routes.create_router(memory))
    if not read_only:
        graph_api.include_router(write_routes.create_teach_router(memory))
        graph_api.include_router(object_routes.create_router(memory))
    graph_api.include_router(page_api, prefix="/page", include_in_schema=False)
    app.include_router(read_routes.create_log_router(memory, read_only=read_only), prefix="/api")
    app.include_router(monitoring_routes.create_router(memory.store))
    app.include_router(alert_routes.create_stream_router(memory, is_stopping), prefix="/api")
    app.include_router(graph_api, prefix="/api", dependencies=[create_graph_limiter()])
    if not read_only:
        app.include_router(write_routes.create_events_router(memory), prefix="/api")
        write_routes.add_event_schemas(app)
    if pydeck := find_spec("pydeck"):
        app.add_route("/", lambda _: FileResponse(STATIC_DIRECTORY / "index.html"))
        app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
        app.mount("/deck", StaticFiles(directory=Path(str(pydeck.origin)).parent / DECK_GL_SUBDIRECTORY))
    else:
        app.add_route("/", lambda _: PlainTextResponse(str(MissingExtraError("The page", "page")), 404))
    app.add_middleware(_add_response_headers)
    return app


async def _handle_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        messages = (f"{_format_location(detail['loc'])}: {detail['msg']}" for detail in error.errors()[:3])
        return JSONResponse({"error": "; ".join(messages)}, 400)
    return JSONResponse({"error": str(error)}, 503 if isinstance(error, RetryableError) else 400)


def _format_location(location: Iterable[str | int]) -> str:
    return ".".join(map(str, location)).removeprefix("query.")[:200]


def _add_response_headers(app: ASGIApp) -> ASGIApp:
    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        await app(scope, receive, send_with_headers)

    return handle_request
