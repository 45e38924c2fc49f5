"""The patrol planning tool."""

from pydantic import Field

from scenemem.query.routes.patrol import DEFAULT_PATROL_DISTANCE_M, PatrolPlanner
from scenemem.query.tools.base import LocationArgument, ResultModel, RoundedFloat, RoundedPosition, Tool, ToolResult
from scenemem.query.tools.context import ToolContext


class PatrolStopItem(ResultModel):
    position: RoundedPosition
    room: str | None = None
    expected_changes: RoundedFloat


class PatrolToolResult(ToolResult):
    metres: RoundedFloat
    stops: list[PatrolStopItem]


class PatrolTool(Tool):
    """Plan a round trip that re-checks what has most likely changed."""

    truncation_hint = "Ask for a shorter distance."

    distance: float = Field(DEFAULT_PATROL_DISTANCE_M, description="At most, in metres.")
    start: LocationArgument | None = Field(None, description="Default: where the robot last stood.")

    def run(self, context: ToolContext) -> PatrolToolResult:
        patrol = PatrolPlanner(context.store, context.router).plan_patrol(
            self.distance, self.start, scene=context.scene
        )
        stops = [
            PatrolStopItem(position=list(stop.pose.position), room=stop.room, expected_changes=stop.expected_changes)
            for stop in patrol.stops
        ]
        return PatrolToolResult(metres=patrol.length, stops=stops)
