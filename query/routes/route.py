"""The result types of route planning."""

from dataclasses import dataclass
from typing import Literal

from scenemem.errors import SceneMemError
from scenemem.memory.geometry.points import Point

MAX_NAMED_OBSTACLES = 5  # in an error message


@dataclass(frozen=True, slots=True)
class RouteEndpoint:
    """The start or goal of a route: a position alone, or an object, place or room."""

    position: Point | None
    id: str | None = None
    label: str | None = None
    place: str | None = None  # the id of the place to navigate to
    status: str | None = None  # set only for an object


@dataclass(frozen=True, slots=True)
class Pose:
    """The pose of a robot's base at floor level, with +x forward."""

    position: Point
    yaw_deg: float  # anticlockwise from +x
    orientation: tuple[float, float, float, float]  # the same rotation as a quaternion x, y, z, w


@dataclass(frozen=True, slots=True)
class Route:
    length: float  # metres along the waypoints
    waypoints: list[Point]  # at floor level; a route to an object ends where the object is visible
    places: list[str]  # the ids of the traversed places
    directions: list[str]
    goal: RouteEndpoint
    pose: Pose  # at the last waypoint, facing the goal


@dataclass(frozen=True, slots=True)
class Obstacle:
    """A present object, space that depth images show occupied, or a keep-out zone."""

    kind: Literal["object", "occupied", "zone"]
    id: str | None  # of an object
    label: str | None  # an object's label, or a zone's name
    position: Point | None  # in the scene frame; None for a zone

    def __str__(self) -> str:
        if self.position is None:
            return f"the keep-out zone {self.label!r}"
        name = f"the {self.label} {self.id}" if self.id else "occupied space"
        return name + " at ({:.1f}, {:.1f}, {:.1f})".format(*self.position)


class RouteBlockedError(SceneMemError):
    """Every known path is blocked. `obstacles` are those on the least blocked path, in order along it."""

    def __init__(self, obstacles: list[Obstacle]) -> None:
        super().__init__(obstacles)  # keeps the exception picklable
        self.obstacles = obstacles

    def __str__(self) -> str:
        names = ", ".join(map(str, self.obstacles[:MAX_NAMED_OBSTACLES]))
        omitted_count = len(self.obstacles) - MAX_NAMED_OBSTACLES
        suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
        return f"No path is left: the way is blocked by {names}{suffix}"
