"""API routes for named zones."""

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from scenemem.query.zones import Zone
from scenemem.scene_memory import SceneMemory
from scenemem.web.dependencies import SceneParameter, SessionParameter


class ZoneRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    polygon: list[tuple[float, float]] = Field(
        description="The x, y vertices, or two opposite corners of a rectangle.", fail_fast=True
    )
    keep_out: bool = False
    level: int | None = Field(None, description="The floor that the zone is limited to. Default: every floor.")


def create_router(memory: SceneMemory, *, read_only: bool) -> APIRouter:
    router = APIRouter()

    @router.get("/zones", name="zones")
    def list_zones(scene: SceneParameter = None) -> list[Zone]:
        """Return the zones, in the scene frame."""
        return memory.zones(scene=scene)

    if read_only:
        return router

    @router.post("/zones", name="draw_zone", status_code=204)
    def draw_zone(zone: ZoneRequest, scene: SceneParameter = None, session: SessionParameter = None) -> None:
        """Create or replace a zone."""
        memory.draw_zone(
            zone.name, zone.polygon, keep_out=zone.keep_out, level=zone.level, scene=scene, session=session
        )

    @router.delete("/zones", name="remove_zone", status_code=204)
    def remove_zone(name: str, scene: SceneParameter = None) -> None:
        memory.remove_zone(name, scene=scene)

    return router
