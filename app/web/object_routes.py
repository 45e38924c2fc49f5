"""Routes that add an object and that set an object's bounding box."""

from fastapi import APIRouter
from pydantic import BaseModel

from scenemem.memory.fields import Degrees, Id, Label, Position, Size
from scenemem.scene_memory import SceneMemory
from scenemem.web.dependencies import IdempotencyKey, SceneParameter


class AddObjectRequest(BaseModel, extra="forbid"):
    label: Label
    position: Position
    size: Size | None = None
    yaw_deg: Degrees = 0.0


class AddObjectResponse(BaseModel):
    id: str


class SetBoxRequest(BaseModel, extra="forbid"):
    id: Id
    position: Position | None = None
    size: Size | None = None
    yaw_deg: Degrees | None = None


def create_router(memory: SceneMemory) -> APIRouter:
    router = APIRouter()

    @router.post("/objects", name="add_object")
    def add_object(
        body: AddObjectRequest, scene: SceneParameter = None, idempotency_key: IdempotencyKey = None
    ) -> AddObjectResponse:
        """Add an object that the detector missed. `position` is its centre in the scene frame."""
        return AddObjectResponse(
            id=memory.correct(scene, key=idempotency_key).add_object(body.label, body.position, body.size, body.yaw_deg)
        )

    @router.post("/objects/box", name="set_box", status_code=204)
    def set_box(body: SetBoxRequest, scene: SceneParameter = None, idempotency_key: IdempotencyKey = None) -> None:
        """Set an object's bounding box, until the object moves. An omitted value stays as it is."""
        memory.correct(scene, key=idempotency_key).set_box(body.id, body.position, body.size, body.yaw_deg)

    return router
