"""The tool that shows keyframes to a vision-language model."""

from pydantic import Field

from scenemem.errors import SceneMemError
from scenemem.query.look import DEFAULT_IMAGE_COUNT, ImageSubject, look_at
from scenemem.query.tools.base import (
    TIME_FORMATS,
    Caveat,
    ImageToolResult,
    LocationArgument,
    ResultModel,
    RoundedPosition,
    TimeArgument,
    Tool,
    UtcTimestamp,
)
from scenemem.query.tools.context import ToolContext

MAX_TOOL_IMAGES = 4  # each costs a model several hundred tokens


class LookImageItem(ResultModel):
    shows: ImageSubject
    time: UtcTimestamp
    seen_from: RoundedPosition


class LookToolResult(ImageToolResult):
    id: str | None = None
    label: str | None = None
    status: str | None = None
    position: RoundedPosition
    caveat: Caveat = None
    images: list[LookImageItem]


class LookTool(Tool):
    """Show the camera's views of an object, room or position, outlined in magenta, to read text or see details."""

    returns_images = True

    what: LocationArgument = Field(description="An id, a phrase or [x, y, z].")
    at: TimeArgument | None = Field(None, description=f"As of then: {TIME_FORMATS}.")
    limit: int = Field(DEFAULT_IMAGE_COUNT, ge=1, le=MAX_TOOL_IMAGES)

    def run(self, context: ToolContext) -> LookToolResult:
        result = look_at(context.store, context.lookup, self.what, scene=context.scene, at=self.at, limit=self.limit)
        if not result.images:
            hint = f"Try picture with {result.id}." if result.status else "Do not try again."
            raise SceneMemError(f"No keyframe shows {result.label or list(result.position)}. {hint}")
        return LookToolResult(
            id=result.id,
            label=result.label,
            status=result.status,
            position=list(result.position),
            caveat=result.caveat,
            images=[LookImageItem.model_validate(image) for image in result.images],
            jpegs=tuple(image.jpeg for image in result.images),
        )
