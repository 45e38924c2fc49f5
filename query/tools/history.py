"""Tools for change detection results, object histories and evidence images."""

from collections import Counter
from typing import Literal

from pydantic import Field

from scenemem.errors import SceneMemError
from scenemem.query.changes import list_changes
from scenemem.query.history import get_history, get_object_image
from scenemem.query.tools.base import (
    MAX_RESULT_ITEMS,
    TIME_FORMATS,
    Caveat,
    ImageToolResult,
    PhraseArgument,
    ResultModel,
    RoundedFloat,
    RoundedPosition,
    TimeArgument,
    Tool,
    ToolResult,
    UtcTimestamp,
)
from scenemem.query.tools.context import ToolContext

ChangeKind = Literal["appeared", "moved", "missing"]


class ChangeItem(ResultModel):
    kind: ChangeKind
    id: str
    label: str
    time: UtcTimestamp = Field(description="When the robot noticed.")
    position: RoundedPosition
    room: str | None = None
    from_room: str | None = None
    distance: RoundedFloat | None = None


class ChangesToolResult(ToolResult):
    counts: dict[str, int]
    changes: list[ChangeItem]


class ChangesTool(Tool):
    """List all that moved, went missing or appeared, oldest first. By default, in the robot's latest session."""

    truncation_hint = "Give kind, or a shorter span."

    since: TimeArgument | None = Field(
        None, description=f"After this time: {TIME_FORMATS}. A day means its start, a session its end."
    )
    until: TimeArgument | None = None
    kind: ChangeKind | None = None
    room: PhraseArgument | None = Field(None, description="A category, name or id.")
    object: PhraseArgument | None = Field(None, description="An id, or a phrase.")
    limit: int = Field(15, ge=1, le=MAX_RESULT_ITEMS)

    def run(self, context: ToolContext) -> ChangesToolResult:
        all_changes = list_changes(
            context.store,
            lambda: context.lookup,
            scene=context.scene,
            since=self.since,
            until=self.until,
            room=self.room,
            what=self.object,
        )
        selected = [change for change in all_changes if self.kind in (None, change.kind)]
        is_truncated = len(selected) > self.limit
        return ChangesToolResult(
            counts=Counter(change.kind for change in all_changes),
            changes=[ChangeItem.model_validate(change) for change in selected[: self.limit]],
            cut=f"The first {self.limit} of {len(selected)}: raise limit, or give kind or a span."
            if is_truncated
            else None,
        )


class StateItem(ResultModel):
    status: str
    position: RoundedPosition
    room: str | None = None
    since: UtcTimestamp


class SessionSightingsItem(ResultModel):
    session: str
    last: UtcTimestamp
    sightings: list[str] = Field(description="An id for each spot where the session saw it.")


class HistoryToolResult(ToolResult):
    id: str
    label: str
    caveat: Caveat = None
    notes: list[str] | None = None
    states: list[StateItem] = Field(description="Latest first. Each lasted until the one before it in this list.")
    sessions: list[SessionSightingsItem] = Field(description="Latest first.")


class HistoryTool(Tool):
    """Say where one object has been and when, and which sessions saw it."""

    object: PhraseArgument = Field(description="An id, or a phrase.")
    limit: int = Field(8, ge=1, le=MAX_RESULT_ITEMS)

    def run(self, context: ToolContext) -> HistoryToolResult:
        node = context.resolve_entity(self.object, "object")
        object_history = get_history(context.store, node["id"], scene=context.scene, frames=0)
        totals = f"{len(object_history.states)} states and {len(object_history.sessions)} sessions"
        is_truncated = max(len(object_history.states), len(object_history.sessions)) > self.limit
        return HistoryToolResult(
            id=object_history.id,
            label=object_history.label,
            caveat=node["caveat"],
            notes=object_history.notes[::-1] or None,
            states=[StateItem.model_validate(state) for state in object_history.states[::-1][: self.limit]],
            sessions=[
                SessionSightingsItem.model_validate(session) for session in object_history.sessions[::-1][: self.limit]
            ],
            cut=f"The latest {self.limit} of {totals}: raise limit." if is_truncated else None,
        )


class PictureToolResult(ImageToolResult):
    id: str
    label: str
    caveat: Caveat = None


class PictureTool(Tool):
    """Show the best picture that the robot has of an object, or the evidence for its last change."""

    returns_images = True

    object: PhraseArgument = Field(description="An id, or a phrase.")
    view: Literal["crop", "before", "after"] = Field(
        "crop", description="The whole view before it moved or went missing, or after: its new spot or the empty one."
    )

    def run(self, context: ToolContext) -> PictureToolResult:
        node = context.resolve_entity(self.object, "object")
        jpeg = get_object_image(context.store, node["id"], scene=context.scene, view=self.view)
        if jpeg is None:
            description = "picture" if self.view == "crop" else f"'{self.view}' picture"
            raise SceneMemError(f"The memory has no {description} of {node['label']} {node['id']}. Do not try again.")
        return PictureToolResult(id=node["id"], label=node["label"], caveat=node["caveat"], jpegs=(jpeg,))
