"""The change feed as server-sent events, and the alert rules."""

import json
import time
from collections.abc import AsyncIterator, Callable
from functools import lru_cache, partial
from typing import Annotated

import anyio
from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event
from pydantic import BaseModel, ConfigDict

from scenemem.errors import SceneMemError
from scenemem.query.alerts import AlertRule, ChangeFollower, RuleStatus
from scenemem.query.alerts.rules import Trigger
from scenemem.scene_memory import SceneMemory
from scenemem.web.dependencies import SceneParameter, TimeParameter, make_json_response

MAX_STREAM_THREADS = 4  # streams hold a thread only while they poll
KEEPALIVE_INTERVAL_S = 15.0
MAX_MONITORED_SCENES = 8


class RuleRequest(BaseModel):
    """The parameters of `AlertService.add_rule`."""

    model_config = ConfigDict(extra="forbid")

    name: str
    webhook: str
    scene: str | None = None
    on: Trigger | list[Trigger] = []
    what: str | None = None
    room: str | None = None
    zone: str | None = None
    for_s: float | None = None
    images: bool = True


def create_stream_router(memory: SceneMemory, is_stopping: Callable[[], bool]) -> APIRouter:
    router, limiter = APIRouter(), anyio.CapacityLimiter(MAX_STREAM_THREADS)

    async def generate_events(follower: ChangeFollower, request: Request) -> AsyncIterator[bytes]:
        yield format_sse_event(id=str(follower.offset))  # a client that reconnects before any change resumes here
        keepalive_time = time.monotonic() + KEEPALIVE_INTERVAL_S
        while not (is_stopping() or await request.is_disconnected()):
            try:
                changes = await anyio.to_thread.run_sync(follower.poll_changes, limiter=limiter)
            except SceneMemError as error:
                yield format_sse_event(event="error", data_str=json.dumps({"error": str(error)}))
                return
            for change in changes:
                yield format_sse_event(id=str(change.offset), data_str=json.dumps(change.to_json()))
            if time.monotonic() >= keepalive_time:
                yield KEEPALIVE_COMMENT
                keepalive_time = time.monotonic() + KEEPALIVE_INTERVAL_S
            if not changes:
                await anyio.sleep(memory.alerts.config.poll_interval_s)

    @router.get("/changes/stream", name="follow_changes", responses={200: {"content": {"text/event-stream": {}}}})
    async def stream_changes(
        request: Request,
        scene: SceneParameter = None,
        since: TimeParameter = None,
        room: str | None = None,
        zone: str | None = None,
        what: str | None = None,
        after: Annotated[int | None, Query(description="Resume after this offset. Last-Event-ID overrides it.")] = None,
        last_event_id: Annotated[int | None, Header()] = None,
    ) -> EventSourceResponse:
        """Send each change as a server-sent event, once it is confirmed. An event's id is the change's offset."""
        after = after if last_event_id is None else last_event_id
        follow = partial(memory.follow_changes, scene=scene, since=since, room=room, zone=zone, what=what, after=after)
        follower = await anyio.to_thread.run_sync(follow, limiter=limiter)
        return EventSourceResponse(generate_events(follower, request), headers={"X-Accel-Buffering": "no"})

    return router


def create_rule_router(memory: SceneMemory, *, read_only: bool) -> APIRouter:
    router = APIRouter()

    @router.get("/alerts", name="alert_rules")
    def list_rules() -> list[RuleStatus]:
        """Return the alert rules with their delivery status. Only the origin of each webhook is shown."""
        return memory.alerts.list_rules()

    get_monitor = lru_cache(MAX_MONITORED_SCENES)(memory.alerts.create_monitor)

    @router.get("/page/alerts", include_in_schema=False)
    def get_notifications(scene: str, after: int | None = None) -> Response:
        return make_json_response(get_monitor(memory.store.resolve_scene(scene)).read_notifications(after))

    if read_only:
        return router

    @router.post("/alerts", name="add_alert_rule")
    def add_rule(rule_request: RuleRequest) -> AlertRule:
        """Create or replace an alert rule."""
        return memory.alerts.add_rule(**rule_request.model_dump())

    @router.post("/alerts/test", name="test_alert_rule", status_code=204)
    def send_test_alert(name: str) -> None:
        """Post a test alert to the rule's webhook. It is an error unless the webhook accepts it."""
        memory.alerts.send_test_alert(name)

    @router.delete("/alerts", name="remove_alert_rule", status_code=204)
    def remove_rule(name: str) -> None:
        memory.alerts.remove_rule(name)

    return router
