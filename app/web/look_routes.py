"""API routes for keyframes."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import TypeAdapter

from scenemem.memory.log.image_blobs import encode_jpeg_url
from scenemem.query.look import DEFAULT_IMAGE_COUNT, LookResult, look_near_frame
from scenemem.scene_memory import SceneMemory
from scenemem.web.dependencies import SceneParameter, TimeParameter, make_json_response


def create_router(memory: SceneMemory, *, read_only: bool) -> APIRouter:
    router, adapter = APIRouter(), TypeAdapter(LookResult)

    @router.get("/look", name="look", response_model=LookResult)
    def look_at(
        what: Annotated[str, Query(description="A phrase, an id, or a position as x,y,z.")],
        scene: SceneParameter = None,
        at: TimeParameter = None,
        limit: int = DEFAULT_IMAGE_COUNT,
    ) -> Response:
        """Return the keyframes that show `what`, with it outlined. Each `jpeg` is a data URL."""
        result = memory.look(what, scene=scene, at=at, limit=limit)
        content = adapter.dump_python(result)
        for image in content["images"]:
            image["jpeg"] = encode_jpeg_url(image["jpeg"])
        return make_json_response(content)

    @router.get("/page/keyframe", include_in_schema=False)
    def get_frame_image(scene: str, id: str, session: str, time: Annotated[float, Query(ge=0)]) -> Response:
        """Return the image of the object `id` for the frame of `session` at `time`, or null if none is stored."""
        image = look_near_frame(memory.store, memory.store.resolve_scene(scene), id, session, time)
        return make_json_response(image and asdict(image) | {"jpeg": encode_jpeg_url(image.jpeg)})

    if read_only:
        return router

    @router.post("/read-text", name="read_text", response_model=dict[str, Any])
    def read_text(scene: SceneParameter = None) -> Response:
        """Read the text in the keyframes that are not yet read. Return `keyframe_count` and `lines_by_object`."""
        return make_json_response(memory.read_text(scene))

    return router
