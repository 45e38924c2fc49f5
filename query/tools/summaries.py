"""Tools that summarize the store, a scene or a room."""

from datetime import UTC, datetime

from pydantic import Field

from scenemem.query.tools.base import PhraseArgument, ResultModel, RoundedPosition, Tool, ToolResult, UtcTimestamp
from scenemem.query.tools.context import ToolContext
from scenemem.query.zones import list_zones

MAX_SESSIONS = 5  # the latest
MAX_ROOMS = 60  # those with the most objects
MAX_LABELS = 30  # the most frequent
MAX_IDS_PER_LABEL = 3


class ListScenesToolResult(ToolResult):
    scenes: list[str]


class ListScenesTool(Tool):
    """List the scenes in the store. A scene is one building or site."""

    def run(self, context: ToolContext) -> ListScenesToolResult:
        return ListScenesToolResult(scenes=context.list_scenes())


class SessionItem(ResultModel):
    name: str
    started: UtcTimestamp
    ended: UtcTimestamp


class RoomItem(ResultModel):
    id: str
    category: str
    name: str | None = None
    level: int | None = None
    objects: int


class ZoneItem(ResultModel):
    name: str
    keep_out: bool


class DescribeSceneToolResult(ToolResult):
    scene: str
    now: UtcTimestamp
    counts: dict[str, int]
    sessions: list[SessionItem] = Field(description="The robot's visits, latest first.")
    rooms: list[RoomItem]
    zones: list[ZoneItem] | None = None
    labels: dict[str, int] = Field(description="How many objects of each kind are present.")


class DescribeSceneTool(Tool):
    """Give an overview of a scene: its rooms, its commonest objects, the robot's latest sessions and the time now."""

    def run(self, context: ToolContext) -> DescribeSceneToolResult:
        counts, labels, rooms = context.lookup.get_overview(context.scene, MAX_ROOMS)
        counts = context.read("tools/session_count")[0] | counts
        truncations = [
            f"{limit} of {total} {noun}"
            for noun, limit, total in [
                ("sessions", MAX_SESSIONS, counts["sessions"]),
                ("rooms", MAX_ROOMS, counts["rooms"]),
                ("labels", MAX_LABELS, len(labels)),
            ]
            if total > limit
        ]
        return DescribeSceneToolResult.model_validate(
            {
                "scene": context.scene,
                "now": datetime.now(UTC),
                "counts": counts,
                "sessions": context.read("tools/sessions", limit=MAX_SESSIONS),
                "rooms": rooms,
                "zones": list_zones(context.store, context.scene) or None,
                "labels": dict(labels[:MAX_LABELS]),
                "cut": f"Only {' and '.join(truncations)}: cypher lists all." if truncations else None,
            }
        )


class LabelGroup(ResultModel):
    label: str
    count: int
    ids: list[str] = Field(description=f"Of the first {MAX_IDS_PER_LABEL}.")


class DescribeRoomToolResult(ToolResult):
    id: str
    category: str
    name: str | None = None
    level: int | None = None
    position: RoundedPosition | None = None
    last_visited: UtcTimestamp | None = None
    objects: list[LabelGroup]
    missing: list[LabelGroup] = Field(description="Last seen here, and since found gone.")
    adjoins: list[str]
    others_like_it: list[str] | None = None


class DescribeRoomTool(Tool):
    """Say what is in a room, what has gone from it, and which rooms it opens on to."""

    room: PhraseArgument = Field(description='An id, or words such as "the bedroom upstairs".')

    def run(self, context: ToolContext) -> DescribeRoomToolResult:
        room_id = context.resolve_entity(self.room, "room")["id"]
        (row,) = context.read("tools/room", id=room_id, ids_per_label=MAX_IDS_PER_LABEL)
        result = DescribeRoomToolResult.model_validate(row | {"others_like_it": row["others_like_it"] or None})
        if any(group.count > MAX_IDS_PER_LABEL for group in result.objects + result.missing):
            result.cut = f"Only {MAX_IDS_PER_LABEL} ids for each label: find with room gives more."
        return result
