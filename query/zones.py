"""Named zones: vertical prisms that users draw in the scene frame. Routes do not enter a keep-out zone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scenemem.errors import SceneMemError
from scenemem.memory.close_matches import find_close_matches
from scenemem.memory.fields import UNALIGNED_STATES
from scenemem.memory.store import Store
from scenemem.query.alignment import SessionNotLocalisedError, get_alignment
from scenemem.query.corrections import append_correction

if TYPE_CHECKING:
    import shapely

ZONES_PURPOSE = "zones"
LEVEL_MARGIN_M = 0.3  # a level's height range starts this far below its elevation
TOP_LEVEL_HEIGHT_M = 2.4  # the height range of a level with no known level above it


@dataclass(frozen=True, slots=True)
class Zone:
    name: str
    polygon: list[tuple[float, float]]  # the x, y vertices; the first is not repeated
    min_z: float | None  # None is unbounded
    max_z: float | None
    keep_out: bool

    def to_shape(self) -> "shapely.Polygon":
        import shapely  # slow to import

        return shapely.Polygon(self.polygon)

    def contains_height(self, z: float) -> bool:
        return (self.min_z is None or self.min_z <= z) and (self.max_z is None or z < self.max_z)

    def contains_point(self, point: Sequence[float]) -> bool:
        """Return whether the scene-frame `point` x, y, z is inside the zone or on its outline."""
        import shapely

        return self.contains_height(point[2]) and bool(shapely.intersects_xy(self.to_shape(), point[0], point[1]))


def list_zones(store: Store, scene: str | None) -> list[Zone]:
    """Return the scene's zones, sorted by name."""
    return [
        Zone(row["name"], [(x, y) for x, y in row["polygon"]], row["min_z"], row["max_z"], row["keep_out"])
        for row in store.read("readback/zones", scene=store.resolve_scene(scene))
    ]


def get_zone(store: Store, scene: str | None, name: str) -> Zone:
    """Return the zone called `name`, or raise SceneMemError with similar names."""
    zones = {zone.name: zone for zone in list_zones(store, scene)}
    if name.strip() not in zones:
        suggestions = ", ".join(map(repr, find_close_matches(name, zones)))
        raise SceneMemError(f"there is no zone {name!r}" + (f". Try {suggestions}" if suggestions else ""))
    return zones[name.strip()]


def draw_zone(
    store: Store,
    scene: str | None,
    name: str,
    polygon: Sequence[Sequence[float]],
    *,
    keep_out: bool = False,
    level: int | None = None,
    session: str | None = None,
) -> None:
    """Create or replace the zone `name`.

    Args:
        polygon: three or more x, y vertices, or two opposite corners of an axis-aligned rectangle.
        level: the floor that the zone is limited to. By default it covers every floor.
        session: the session in whose frame `polygon` is given. By default it is in the scene frame.
    """
    scene, vertices = store.resolve_scene(scene), _parse_vertices(polygon)
    if session is not None:
        alignment = get_alignment(store, scene, session)
        if alignment.source in UNALIGNED_STATES:
            raise SessionNotLocalisedError(session)
        vertices = [alignment.to_scene((x, y, 0.0))[:2] for x, y in vertices]
    heights = {} if level is None else _get_level_heights(store, scene, level)
    append_correction(
        store, scene, "zone_drawn", ZONES_PURPOSE, name=name, polygon=vertices, keep_out=keep_out, **heights
    )


def remove_zone(store: Store, scene: str | None, name: str) -> None:
    scene = store.resolve_scene(scene)
    append_correction(store, scene, "zone_removed", ZONES_PURPOSE, name=get_zone(store, scene, name).name)


def _parse_vertices(polygon: Sequence[Sequence[float]]) -> list[tuple[float, float]]:
    try:
        vertices = [(float(x), float(y)) for x, y in polygon]
    except (TypeError, ValueError):
        raise SceneMemError(f"polygon must be a list of x, y pairs in metres, got {polygon!r:.200}") from None
    if len(vertices) != 2:
        return vertices
    (x0, y0), (x1, y1) = vertices
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]


def _get_level_heights(store: Store, scene: str, level: int) -> dict[str, float]:
    elevations = {row["level"]: row["elevation"] for row in store.read("readback/floors", scene=scene)}
    if level not in elevations:
        raise SceneMemError(f"level must be one of the scene's levels {sorted(elevations)}, got {level!r}")
    min_z = elevations[level] - LEVEL_MARGIN_M
    if level + 1 in elevations:
        return {"min_z": min_z, "max_z": elevations[level + 1] - LEVEL_MARGIN_M}
    return {"min_z": min_z, "max_z": elevations[level] + TOP_LEVEL_HEIGHT_M}
