"""API routes that read. Each calls one method of SceneMemory, and its `name` is its OpenAPI operation id."""

import inspect
import threading
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, JsonValue

from scenemem.cypher.guard import MAX_ROWS, TIMEOUT_S
from scenemem.query.alignment import Alignment
from scenemem.query.changes import ObjectChange
from scenemem.query.cookbook import CookbookQuery, load_cookbook
from scenemem.query.find_request import FIND_OPTIONS, parse_position
from scenemem.query.history import DEFAULT_EVIDENCE_FRAMES, DEFAULT_EVIDENCE_STATES, HistoryResult
from scenemem.query.lookup import Match, Request, Tally
from scenemem.query.routes import Patrol, Route
from scenemem.query.routes.footprint import DEFAULT_ROBOT_HEIGHT_M, DEFAULT_ROBOT_RADIUS_M
from scenemem.query.routes.patrol import DEFAULT_PATROL_DISTANCE_M
from scenemem.scene_memory import SceneMemory
from scenemem.web.dependencies import (
    IMAGE_BODY_SCHEMA,
    MAX_IMAGE_BYTES,
    RawBody,
    SceneParameter,
    SessionParameter,
    TimeParameter,
    make_json_response,
)


def _make_find_dependency(*excluded_names: str) -> Callable[..., dict[str, Any]]:
    """Return a FastAPI dependency that reads FIND_OPTIONS, except for `excluded_names`, from the query string."""

    def parse_options(**options: Any) -> dict[str, Any]:
        return options | {"near": parse_position(options["near"]) if options["near"] else None}

    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=Query(default, description=description),
            annotation=value_type | None if default is None else value_type,
        )
        for name, default, value_type, description in FIND_OPTIONS
        if name not in excluded_names
    ]
    parse_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return parse_options


FindOptions = Annotated[dict[str, Any], Depends(_make_find_dependency())]
ImageFindOptions = Annotated[dict[str, Any], Depends(_make_find_dependency("kind"))]
CountOptions = Annotated[dict[str, Any], Depends(_make_find_dependency("kind", "k"))]
EndpointParameter = Annotated[str, Query(description="A position as x,y,z, an id, or a phrase.")]


class CypherRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    query: str
    parameters: dict[str, JsonValue] = {}
    max_rows: int = MAX_ROWS
    timeout_s: float = TIMEOUT_S

    def run(self, memory: SceneMemory, cancel_event: threading.Event | None = None) -> list[dict[str, Any]]:
        return memory.cypher(
            self.query, self.parameters, max_rows=self.max_rows, timeout_s=self.timeout_s, cancel_event=cancel_event
        )


def create_log_router(memory: SceneMemory, *, read_only: bool) -> APIRouter:
    """Return the routes that read only the log, and so respond while the graph is unavailable."""
    router = APIRouter()

    @router.get("/scenes", name="scenes")
    def list_scenes() -> list[str]:
        return memory.scenes()

    @router.get("/page/server", include_in_schema=False)
    def get_server_info() -> Response:
        """The page polls this to detect an unresponsive server."""
        return make_json_response({"scenes": memory.scenes(), "writable": not read_only})

    return router


def create_router(memory: SceneMemory) -> APIRouter:
    router = APIRouter()

    @router.get("/find", name="find")
    def find_by_text(text: str, options: FindOptions) -> list[Match]:
        """Return the best matches for English text. The list is empty if nothing in the scene is similar."""
        return memory.find(text, **options).raise_if_refused()

    @router.post("/find", name="find_by_parts")
    def find_by_request(request: Request, options: FindOptions) -> list[Match]:
        """Return the best matches for a structured request."""
        return memory.find(request, **options)

    @router.post("/find-by-photo", name="find_by_photo", max_body_size=MAX_IMAGE_BYTES, openapi_extra=IMAGE_BODY_SCHEMA)
    def find_by_image(image: RawBody, options: ImageFindOptions, text: str = "") -> list[Match]:
        """Return the objects most similar to the image in the body. `text` adds constraints."""
        return memory.find(text, image=image, **options)

    @router.get("/count", name="count")
    def count_matches(text: str, options: CountOptions) -> Tally:
        """Count the objects or rooms that match all of `text`."""
        return memory.count(text, **options)

    @router.get("/route", name="route")
    def plan_route(
        start: EndpointParameter,
        goal: EndpointParameter,
        scene: SceneParameter = None,
        at: TimeParameter = None,
        session: SessionParameter = None,
        robot_radius: float = DEFAULT_ROBOT_RADIUS_M,
        robot_height: float = DEFAULT_ROBOT_HEIGHT_M,
    ) -> Route | None:
        """Return the shortest route, or null if none is known. If obstacles block every path, the error names them."""
        return memory.route(
            start, goal, scene=scene, at=at, session=session, robot_radius=robot_radius, robot_height=robot_height
        )

    @router.get("/patrol", name="patrol")
    def plan_patrol(
        distance: float = DEFAULT_PATROL_DISTANCE_M,
        start: Annotated[str | None, Query(description="As for a route. Default: the robot's last position.")] = None,
        round_trip: bool = True,
        scene: SceneParameter = None,
        session: SessionParameter = None,
        robot_radius: float = DEFAULT_ROBOT_RADIUS_M,
        robot_height: float = DEFAULT_ROBOT_HEIGHT_M,
    ) -> Patrol:
        """Return the tour of at most `distance` metres that re-checks what has most likely changed."""
        return memory.patrol(
            distance,
            start,
            round_trip=round_trip,
            scene=scene,
            session=session,
            robot_radius=robot_radius,
            robot_height=robot_height,
        )

    @router.get("/changes", name="changes")
    def list_changes(
        scene: SceneParameter = None,
        since: TimeParameter = None,
        until: TimeParameter = None,
        room: str | None = None,
        what: str | None = None,
    ) -> list[ObjectChange]:
        """Return the objects that appeared, moved or went missing in an interval, by default the latest session."""
        return memory.changes(scene=scene, since=since, until=until, room=room, what=what)

    @router.get("/history", name="history")
    def get_history(
        what: str,
        scene: SceneParameter = None,
        frames: int = DEFAULT_EVIDENCE_FRAMES,
        spots: int = DEFAULT_EVIDENCE_STATES,
    ) -> HistoryResult:
        """Return the state history and evidence frames of the object that `what`, an id or a phrase, identifies."""
        return memory.history(what, scene=scene, frames=frames, spots=spots)

    @router.get("/picture", name="picture", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
    def get_image(id: str, scene: SceneParameter = None, view: str = "crop", at: TimeParameter = None) -> Response:
        """Return an object's best "crop", the frame "before" or "after" its last change, or a state's `picture`."""
        if (jpeg := memory.picture(id, scene=scene, view=view, at=at)) is None:
            raise HTTPException(404, f"no frame of {id!r} has a picture for view {view!r}")
        return Response(jpeg, media_type="image/jpeg")

    @router.get("/alignment", name="alignment")
    def get_alignment(session: str, scene: SceneParameter = None) -> Alignment:
        """Return the transform from the session's frame to the scene's, and whether its estimate has converged."""
        return memory.alignment(scene, session)

    @router.get("/sg-memo", name="sg_memo")
    def get_sg_memo(
        scene: SceneParameter = None,
        question: str | None = None,
        max_tokens: int | None = None,
        at: TimeParameter = None,
    ) -> dict[str, Any]:
        """Return the SG-Memo for an LLM prompt, optionally pruned to `max_tokens` by relevance to `question`."""
        return memory.sg_memo(scene=scene, question=question, max_tokens=max_tokens, at=at)

    @router.post("/cypher", name="cypher", response_model=list[dict[str, Any]])
    def run_cypher(cypher_request: CypherRequest) -> Response:
        """Run a read-only query. Exceeding `max_rows` or `timeout_s` fails; results are never truncated."""
        return make_json_response(cypher_request.run(memory))

    @router.get("/cookbook", name="cookbook")
    def list_cookbook_queries() -> list[CookbookQuery]:
        """Return the example queries. Each takes $scene."""
        return load_cookbook()

    return router
