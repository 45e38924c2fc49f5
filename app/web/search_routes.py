"""Routes of the page's search. Besides the matches, they return what the page needs to display them."""

import time
from typing import Any

from fastapi import APIRouter, Response

from scenemem.query.find_request import MAX_MATCHES
from scenemem.query.lookup import Request
from scenemem.query.time_parser import resolve_time
from scenemem.scene_memory import SceneMemory
from scenemem.web.dependencies import MAX_IMAGE_BYTES, RawBody, make_json_response

RANKED_MATCH_COUNT = 8  # unless the request is a count or a list


def create_router(memory: SceneMemory) -> APIRouter:
    router = APIRouter()

    @router.post("/search", max_body_size=MAX_IMAGE_BYTES)
    def search_scene(scene: str, image: RawBody, text: str = "", at: float | None = None) -> Response:
        """Search by `text`, and by the image in the body if there is one. A time in `text` overrides `at`."""
        request = memory.lookup.read(text, scene=scene) if text else Request()
        time_ms = resolve_time(memory.store, scene, request.time or None)
        matches = memory.find(
            text,
            image=image or None,
            scene=scene,
            kind="any",
            k=MAX_MATCHES if request.every else RANKED_MATCH_COUNT,
            at=at if time_ms is None else time_ms / 1000,
        ).raise_if_refused()
        result: dict[str, Any] = {"matches": list(matches), "tally": matches.tally}
        if time_ms is not None:  # "today" ends in the future, which for the timeline is the present
            result["at"] = time_ms if time_ms < time.time() * 1000 else None
        return make_json_response(result)

    return router
