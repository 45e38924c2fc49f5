"""The size of the robot that a route is planned for."""

from dataclasses import dataclass
from typing import Self

from scenemem.errors import SceneMemError
from scenemem.memory.rows.obstructions import MAX_ROBOT_HEIGHT_M, MAX_ROBOT_RADIUS_M

DEFAULT_ROBOT_RADIUS_M = 0.25
DEFAULT_ROBOT_HEIGHT_M = 1.2


@dataclass(frozen=True, slots=True)
class Footprint:
    """An upright cylinder."""

    radius_m: float = DEFAULT_ROBOT_RADIUS_M
    height_m: float = DEFAULT_ROBOT_HEIGHT_M

    @classmethod
    def from_options(cls, robot_radius: float | None, robot_height: float | None) -> Self:
        """Return the footprint with the default for each value that is None."""
        return cls(
            DEFAULT_ROBOT_RADIUS_M if robot_radius is None else robot_radius,
            DEFAULT_ROBOT_HEIGHT_M if robot_height is None else robot_height,
        )

    def __post_init__(self) -> None:
        for name, value, maximum in (
            ("robot_radius", self.radius_m, MAX_ROBOT_RADIUS_M),
            ("robot_height", self.height_m, MAX_ROBOT_HEIGHT_M),
        ):
            if not (isinstance(value, int | float) and 0 < value <= maximum):
                raise SceneMemError(f"{name} must be above 0 and at most {maximum:g} m, got {value!r}")
