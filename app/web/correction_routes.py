"""API routes for corrections. An `action` is a method of `CorrectionWriter`, and the other fields are its arguments."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from scenemem.query.forgotten import ForgottenObject
from scenemem.scene_memory import SceneMemory
from scenemem.web.dependencies import IdempotencyKey, SceneParameter


class RenameRequest(BaseModel, extra="forbid"):
    action: Literal["rename"]
    id: str
    label: str


class NoteRequest(BaseModel, extra="forbid"):
    action: Literal["note", "delete_note"]
    id: str
    text: str


class EditNoteRequest(BaseModel, extra="forbid"):
    action: Literal["edit_note"]
    id: str
    text: str
    new_text: str


class MergeRequest(BaseModel, extra="forbid"):
    action: Literal["merge"]
    id: str
    other_id: str


class NameRoomRequest(BaseModel, extra="forbid"):
    action: Literal["name_room"]
    id: str
    name: str


class IdRequest(BaseModel, extra="forbid"):
    action: Literal["split", "forget", "restore"]
    id: str = Field(description="For `split`, the id of a sighting.")


CorrectionRequest = RenameRequest | NoteRequest | EditNoteRequest | MergeRequest | NameRoomRequest | IdRequest


def create_router(memory: SceneMemory, *, read_only: bool) -> APIRouter:
    router = APIRouter()

    @router.get("/forgotten", name="list_forgotten")
    def list_forgotten(scene: SceneParameter = None) -> list[ForgottenObject]:
        """Return the objects that `forget` or a verdict removed, the latest first."""
        return memory.correct(scene).list_forgotten()

    if read_only:
        return router

    @router.post("/corrections", name="correct", status_code=204)
    def apply_correction(
        body: Annotated[CorrectionRequest, Body(discriminator="action")],
        scene: SceneParameter = None,
        idempotency_key: IdempotencyKey = None,
    ) -> None:
        """Apply one correction. With an `Idempotency-Key`, it is safe to retry and can be undone."""
        action, *arguments = body.model_dump().values()
        getattr(memory.correct(scene, key=idempotency_key), action)(*arguments)

    @router.post("/corrections/undo", name="undo", status_code=204)
    def undo_corrections(key: Annotated[str, Body(embed=True)], scene: SceneParameter = None) -> None:
        """Revert the corrections that were made with the idempotency key `key`."""
        memory.correct(scene).undo(key)

    return router
