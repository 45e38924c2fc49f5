"""Generates turn-by-turn directions in English from a route's waypoints."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from scenemem.memory.geometry.points import Point
from scenemem.query.routes.route import RouteEndpoint

SIMPLIFICATION_TOLERANCE_M = 0.7  # a person does not notice a smaller deviation from a straight line
MIN_STAIR_SLOPE = 0.2  # rise over run
MIN_STAIR_RISE_M = 0.5
ARRIVAL_RADIUS_M = 0.3
# Each entry is an exclusive upper bound on the absolute angle in degrees, and its phrase.
TURN_PHRASES = [(25, "Continue"), (55, "Bear {}"), (150, "Turn {}"), (math.inf, "Turn around")]
BEARING_PHRASES = [(30, "ahead"), (135, "to your {}"), (math.inf, "behind you")]

PlaceContext = dict[str, Any]  # the kind, level, room and objects of a waypoint's place


class Room(NamedTuple):
    id: str | None
    name: str


def generate_directions(points: Sequence[Point], contexts: Sequence[PlaceContext], goal: RouteEndpoint) -> list[str]:
    """Return one sentence for each leg of the path, and one for the arrival. `contexts` has an entry per point."""
    steps: list[str] = []
    heading_deg = room = None
    for first, last in _split_into_legs(points):
        leg, leg_contexts = points[first : last + 1], contexts[first : last + 1]
        distance_text = _format_distance(sum(itertools.starmap(math.dist, itertools.pairwise(leg))))
        turn = (
            ""
            if heading_deg is None
            else _describe_angle(
                TURN_PHRASES, _compute_bearing_deg(leg[0], leg[1 if _classify_slope(leg) else -1]) - heading_deg
            )
        )
        rooms_text, room = _describe_rooms(leg_contexts, room)
        action = (
            _describe_climb(leg, leg_contexts, distance_text, rooms_text)
            if _classify_slope(leg)
            else f"go {distance_text}{rooms_text}{_describe_landmark(leg_contexts)}"
        )
        sentence = action if turn in ("", "Continue") else f"{turn} and {action}"
        steps.append(f"{sentence[0].upper()}{sentence[1:]}.")
        heading_deg = _compute_bearing_deg(leg[-2 if _classify_slope(leg) else 0], leg[-1])
    return [*steps, _describe_arrival(points[-1], heading_deg, goal)]


def _split_into_legs(points: Sequence[Point]) -> list[tuple[int, int]]:
    """Return the first and last index of each leg of the simplified path. A winding staircase is one leg."""
    legs: list[tuple[int, int]] = []
    previous_slope = 0
    for first, last in itertools.pairwise(_simplify_polyline(np.array(points))):
        slope = _classify_slope(points[first : last + 1])
        legs.append((legs.pop()[0] if slope and slope == previous_slope else first, last))
        previous_slope = slope
    return legs


def _simplify_polyline(points: np.ndarray) -> list[int]:
    """Return the indices of the points that Douglas-Peucker simplification keeps."""
    corners, pending = {0, len(points) - 1}, [(0, len(points) - 1)]
    while pending:
        first, last = pending.pop()
        if last - first < 2:
            continue
        chord, offsets = points[last] - points[first], points[first + 1 : last] - points[first]
        fractions = (offsets @ chord / max(chord @ chord, 1e-12)).clip(0, 1)
        squared_distances = ((offsets - fractions[:, None] * chord) ** 2).sum(axis=1)
        if squared_distances.max() > SIMPLIFICATION_TOLERANCE_M**2:
            corner = first + 1 + int(squared_distances.argmax())
            corners.add(corner)
            pending += [(first, corner), (corner, last)]
    return sorted(corners)


def _classify_slope(leg: Sequence[Point]) -> int:
    """Return 1 if `leg` ascends stairs or a ramp, -1 if it descends, and 0 if it is level."""
    rise_m = leg[-1][2] - leg[0][2]
    is_steep = abs(rise_m) > max(MIN_STAIR_RISE_M, MIN_STAIR_SLOPE * math.dist(leg[0][:2], leg[-1][:2]))
    return int(math.copysign(1, rise_m)) if is_steep else 0


def _describe_climb(leg: Sequence[Point], contexts: Sequence[PlaceContext], distance_text: str, rooms_text: str) -> str:
    direction = "up" if _classify_slope(leg) > 0 else "down"
    level_text = f" to floor {contexts[-1]['level']}" if contexts[-1]["level"] != contexts[0]["level"] else ""
    if any(context["kind"] == "stairs" for context in contexts):
        return f"take the stairs {direction}{level_text} ({distance_text})"
    return f"go {distance_text} {direction}{level_text}{rooms_text}"


def _list_rooms(contexts: Sequence[PlaceContext]) -> Iterator[Room]:
    """Yield the room of each place of a leg, preceded by the room that is crossed to reach that place."""
    for index, context in enumerate(contexts):
        if index and context is not contexts[index - 1] and (crossed_room := context.get("crossed_room")):
            yield Room(*crossed_room)
        if context["room"]:
            yield Room(context.get("room_id"), context["room"])


def _describe_rooms(contexts: Sequence[PlaceContext], current_room: Room | None) -> tuple[str, Room | None]:
    """Return a phrase for the rooms that a leg enters, and the room in which it ends."""
    rooms = [room for room, _ in itertools.groupby(room for room in _list_rooms(contexts) if room.name != "stairs")]
    if not rooms or rooms == [current_room]:
        return "", current_room
    *crossed, last = rooms[1:] if rooms[0] == current_room else rooms
    if not crossed:
        return f" {'into' if current_room else 'through'} the {last.name}", last
    crossed_text = " and the ".join(room.name for room in dict.fromkeys(crossed))
    return f" through the {crossed_text} into the {last.name}", last


def _describe_landmark(contexts: Sequence[PlaceContext]) -> str:
    new_labels = [label for label in contexts[-1]["objects"] or () if label not in (contexts[0]["objects"] or ())]
    return f", until you see the {new_labels[0]}" if new_labels else ""


def _describe_arrival(position: Point, heading_deg: float | None, goal: RouteEndpoint) -> str:
    distance_m = math.dist(position[:2], goal.position[:2]) if goal.position else 0.0
    if distance_m < ARRIVAL_RADIUS_M or not goal.position:
        location = "here"
    else:
        side = (
            "away"
            if heading_deg is None
            else _describe_angle(BEARING_PHRASES, _compute_bearing_deg(position, goal.position) - heading_deg)
        )
        location = f"{_format_distance(distance_m)} {side}"
    if goal.status == "missing":
        return f"The {goal.label} is missing: it was last seen {location}."
    if goal.status:
        return f"The {goal.label} is {location}."
    if goal.label:
        return f"You are in the {goal.label}."
    return "You have arrived." if location == "here" else f"The goal is {location}, off the known ways."


def _compute_bearing_deg(start: Point, end: Point) -> float:
    return math.degrees(math.atan2(end[1] - start[1], end[0] - start[0]))


def _describe_angle(phrases: Sequence[tuple[float, str]], angle_deg: float) -> str:
    angle_deg = math.remainder(angle_deg, 360)
    template = next(phrase for max_angle_deg, phrase in phrases if abs(angle_deg) < max_angle_deg)
    return template.format("left" if angle_deg > 0 else "right")


def _format_distance(distance_m: float) -> str:
    return f"{distance_m:.0f} m" if distance_m >= 10 else f"{distance_m:.1f} m"
