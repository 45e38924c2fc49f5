"""Tools for object search, proximity queries and route planning."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, get_args

from pydantic import Field

from scenemem.errors import SceneMemError
from scenemem.query.find_request import FindKind, FindRequest
from scenemem.query.lookup.match import Match
from scenemem.query.lookup.request import Preposition, Storey, Superlative
from scenemem.query.tools.base import (
    MAX_RESULT_ITEMS,
    TIME_FORMATS,
    Caveat,
    ImageArgument,
    LocationArgument,
    PhraseArgument,
    ResultModel,
    RoundedFloat,
    RoundedPosition,
    TimeArgument,
    Tool,
    ToolResult,
    UtcTimestamp,
    decode_image,
)
from scenemem.query.tools.context import ToolContext, format_suggestions

MAX_COUNT_GROUPS = 30
# Described in prose: a recursive JSON Schema costs three times the tokens, and some providers reject it.
REQUEST_GRAMMAR = (
    "Instead of text, for exactness or for another language. All keys optional: {target: D, room: {name, holds: [D], "
    "lacks: [D], most: D, fewest: D, next_to: [room]}, not_rooms: [name], use: verb, facing: D, usually, period, here, "
    f"every: true to list and count, level: 1...|{'|'.join(get_args(Storey))}}}. "
    "D is {noun: in English, looks: [word], not_looks, owner, text: written on it, picks: [{which: "
    f"{'|'.join(get_args(Superlative))}, nth}}], relations: [{{how: {'|'.join(get_args(Preposition))}, "
    "to: D, and_to: D, nth, within_m, negated}]}."
)


class UsualLocationItem(ResultModel):
    position: RoundedPosition
    room: str | None = None
    share_of_time: RoundedFloat


class LikelyLocationItem(ResultModel):
    position: RoundedPosition
    room: str | None = None
    probability: RoundedFloat


class MatchItem(ResultModel):
    id: str
    label: str
    position: RoundedPosition | None = None
    room: str | None = None
    level: int | None = None
    on: str | None = None
    next_to: list[str] | None = None
    status: str | None = Field(None, description="A missing object's position is where it was last seen.")
    last_seen: UtcTimestamp | None = None
    last_visited: UtcTimestamp | None = None
    presence_probability: RoundedFloat | None = Field(None, description="That it is still at position.")
    other_locations: list[LikelyLocationItem] | None = None
    usually: UsualLocationItem | None = None
    attributes: list[str] | None = None
    notes: list[str] | None = None
    text: str | None = Field(None, description="What is written on it.")
    confidence: RoundedFloat | None = Field(None, description="The chance that the object is real.")
    label_probability: RoundedFloat | None = None
    score: RoundedFloat = Field(description="The chance that this is right.")
    why: str


class FindToolResult(ToolResult):
    matches: list[MatchItem]
    total: int | None = Field(None, description="For how many, or what is somewhere: all that fit.")
    by_label: dict[str, int] | None = None
    by_room: dict[str, int] | None = None
    by_level: dict[int, int] | None = None
    not_understood: list[str] | None = None
    hint: str | None = None


class FindTool(Tool):
    """Find objects, rooms or places from plain words, such as "the red mug by the sink", "what is on the desk", "how
    many chairs" or "the room with the most plants". Start here. The ids that it returns go into the other tools."""

    text: PhraseArgument | None = Field(None, description="What to find, in English.")
    request: dict[str, Any] | None = Field(None, description=REQUEST_GRAMMAR)
    image: ImageArgument | None = None
    kind: FindKind = "any"
    limit: int = Field(3, ge=1, le=MAX_RESULT_ITEMS)
    room: PhraseArgument | None = Field(None, description="Only in rooms of this category, name or id.")
    level: int | None = Field(None, ge=1, le=1000, description="Only on this floor. 1 is the lowest.")
    at: TimeArgument | None = Field(None, description=f"Answer as of this time: {TIME_FORMATS}.")

    def run(self, context: ToolContext) -> FindToolResult:
        if (self.text and self.request) or not (self.text or self.request or self.image):
            raise SceneMemError("Give either text or request, or an image.")
        find_request = FindRequest(
            self.request or self.text or "",
            image=decode_image(self.image) if self.image else None,
            scene=context.scene,
            k=self.limit + 1,  # one extra, to detect truncation
            kind=self.kind,
            room=self.room,
            floor=self.level,
            at=self.at,
        )
        matches = context.lookup.execute(find_request)
        result = FindToolResult(matches=[], not_understood=list(matches.not_understood) or None)
        if tally := matches.tally:
            result.total, result.by_level = tally.total, tally.levels if len(tally.levels) > 1 else None
            result.by_label, result.by_room = (
                dict(islice(counts.items(), MAX_COUNT_GROUPS)) or None for counts in (tally.labels, tally.rooms)
            )
        if not matches:
            result.hint = matches.refusal or self._explain_empty_result(context)
            return result
        top_matches = matches[: self.limit]
        # The graph stores ON and NEXT_TO relations only for the present.
        rows = [] if self.at else context.read("tools/object_context", ids=[match.id for match in top_matches])
        context_by_id = {row.pop("id"): {name: value for name, value in row.items() if value} for row in rows}
        result.matches = [
            _to_match_item(match, context_by_id.get(match.id, {}), matches.usual_period is not None)
            for match in top_matches
        ]
        result.cut = "More match: raise limit, or say more." if len(matches) > self.limit else None
        return result

    def _explain_empty_result(self, context: ToolContext) -> str:
        """Return a hint for a search without matches, or raise if `room` names no room."""
        if self.room and not self.room.startswith("r-"):
            names = context.get_room_names()
            if self.room.casefold() not in map(str.casefold, names):
                suggestions = (
                    f"Nearest: {format_suggestions(self.room, names)}."
                    if names
                    else "The scene has no rooms: leave it out."
                )
                raise SceneMemError(f"No room is called {self.room!r}. {suggestions}")
        if filters := [name for name in ("room", "level", "at") if getattr(self, name)]:
            return f"Nothing fits. Try without {' or '.join(filters)}."
        return (
            context.format_no_match(self.text, self.kind) if self.text else "Nothing fits. describe_scene lists labels."
        )


def _to_match_item(match: Match, object_context: dict[str, object], is_usual_requested: bool) -> MatchItem:
    usual_location, is_object = match.usually, match.kind == "object"
    fields = {name: getattr(match, name) for name in ("id", "label", "position", "room", "level", "score", "why")}
    if is_object:
        fields |= {"status": match.status, "last_seen": match.last_seen}
        fields |= {"confidence": match.confidence, "label_probability": match.label_probability}
        fields["presence_probability"] = match.presence_probability
        fields["other_locations"] = list(match.other_locations) or None
    else:
        fields["last_visited"] = match.last_visited
    if usual_location and (match.is_displaced or is_usual_requested):
        fields["usually"] = UsualLocationItem(
            position=list(usual_location.position), room=usual_location.room, share_of_time=usual_location.share
        )
    return MatchItem.model_validate(fields | object_context)


class NearbyObjectItem(ResultModel):
    id: str
    label: str
    metres: RoundedFloat
    room: str | None = None


class NearToolResult(ToolResult):
    of: str
    position: RoundedPosition
    caveat: Caveat = None
    objects: list[NearbyObjectItem]


class NearTool(Tool):
    """List the objects around something, nearest first, by the straight line between centres."""

    of: LocationArgument | None = Field(
        None, description="An id, a phrase or [x, y, z]. Default: where the robot last stood."
    )
    within: float = Field(2.0, gt=0, le=1000, description="Metres.")
    limit: int = Field(10, ge=1, le=MAX_RESULT_ITEMS)

    def run(self, context: ToolContext) -> NearToolResult:
        node_id = caveat = None
        if isinstance(self.of, str):
            centre = context.resolve_entity(self.of, "any")
            node_id, position, caveat = centre["id"], centre["position"], centre["caveat"]
            name = f"{centre['label'] or 'place'} {node_id}" + (
                ", now missing" if centre["status"] == "missing" else ""
            )
            if position is None:
                raise SceneMemError(f"The position of {name} is not known. Call describe_room for what is in it.")
        else:
            name, position = ("the position", self.of) if self.of else ("the robot", context.get_robot_position())
        (row,) = context.read("tools/near", position=list(position), radius_m=self.within, id=node_id, limit=self.limit)
        is_truncated = row["total"] > self.limit
        cut = f"The nearest {self.limit} of {row['total']}: raise limit." if is_truncated else None
        return NearToolResult(of=name, position=position, caveat=caveat, objects=row["objects"], cut=cut)


class RouteToolResult(ToolResult):
    start: str | None = None
    goal: str | None = None
    metres: RoundedFloat | None = Field(None, description="Absent if no way is known.")
    directions: list[str]
    stand_at: RoundedPosition | None = None
    facing_deg: int | None = Field(None, description="Anticlockwise from +x.")
    waypoints: list[RoundedPosition] | None = None


class RouteTool(Tool):
    """Give the shortest known way to something, as directions in words."""

    truncation_hint = "Ask again from a point along the way."

    goal: LocationArgument = Field(description="An id, a phrase or [x, y, z].")
    start: LocationArgument | None = Field(None, description="Like goal. Default: where the robot last stood.")
    waypoints: bool = Field(False, description="Also list the positions to drive through.")

    def run(self, context: ToolContext) -> RouteToolResult:
        start, start_description = self.start, None
        if start is None:
            start = list(context.get_robot_position())
            start_description = f"where the robot last stood, {_format_position(start)}"
        try:
            route = context.router.plan_route(start, self.goal, scene=context.scene)
        except SceneMemError:
            for endpoint in (self.goal, start):
                if isinstance(endpoint, str):
                    context.resolve_entity(endpoint, "any")  # raises an error that suggests similar names
            raise
        if route is None:
            return RouteToolResult(
                start=start_description, directions=_explain_missing_route(context, start, self.goal)
            )
        return RouteToolResult(
            start=start_description,
            goal=route.goal.id and f"{route.goal.label or 'place'} {route.goal.id}",
            metres=route.length,
            directions=route.directions,
            stand_at=list(route.pose.position),
            facing_deg=round(route.pose.yaw_deg),
            waypoints=list(map(list, route.waypoints)) if self.waypoints else None,
        )


def _explain_missing_route(context: ToolContext, *endpoints: str | Sequence[float]) -> list[str]:
    start, goal = (
        context.resolve_entity(endpoint, "any")["position"] if isinstance(endpoint, str) else endpoint
        for endpoint in endpoints
    )
    messages = ["No way is known: it is blocked or unexplored, or an end is off the map."]
    if start and goal:
        messages.append(
            f"In a straight line the goal is {math.dist(start, goal):.1f} m away, at {_format_position(goal)}."
        )
    return messages


def _format_position(position: Sequence[float]) -> str:
    return "[{:.1f}, {:.1f}, {:.1f}]".format(*position)
