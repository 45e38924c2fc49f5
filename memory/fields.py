"""The constrained field types of events. The limits ensure that the fold can process every event that validates."""

import math
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

MAX_EVENT_BYTES = 16 * 2**20
MAX_DETECTIONS = 1000  # per frame
MAX_CANDIDATES = 100  # per waypoint
MAX_ABSORBED_INSTANCES = 100  # per detection
MAX_ROOM_POLYGONS = 200  # per frame
MAX_POLYGON_VERTICES = 500
MAX_COORDINATE_M = 1e7  # large enough for UTM coordinates
MAX_TIMESTAMP_S = 32_503_680_000  # the year 3000: a larger value is in milliseconds by mistake
RESERVED_SESSION_PREFIX = "@"  # marks a session that holds scenemem's own events
UNALIGNED_STATES = ("assumed", "adrift")  # the alignment states in which scene_from_session is unknown


def to_unix_seconds(value: Any) -> Any:
    """Convert an RFC 3339 string or a timezone-aware datetime to Unix seconds. A number is returned unchanged."""
    if isinstance(value, str):
        try:
            return float(value)
        except ValueError:
            value = datetime.fromisoformat(value.upper())
    if isinstance(value, datetime):
        if value.tzinfo is None:
            raise ValueError(f"the time {value.isoformat()} has no zone: add Z or an offset such as +01:00")
        return value.timestamp()
    return value


def _check_unit_quaternion(quaternion: tuple[float, ...]) -> tuple[float, ...]:
    if not 0.9 < math.hypot(*quaternion) < 1.1:
        raise ValueError(f"an orientation must be a unit quaternion x, y, z, w, got {quaternion}")
    return quaternion


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")
]
Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Id = Annotated[str, StringConstraints(min_length=1, max_length=250)]
Text = Annotated[str, StringConstraints(max_length=100_000)]
Seq = Annotated[int, Field(ge=0, lt=2**53)]
Time = Annotated[
    float, Field(ge=0, le=MAX_TIMESTAMP_S), BeforeValidator(to_unix_seconds, json_schema_input_type=float | datetime)
]
UnitInterval = Annotated[float, Field(ge=0, le=1)]
Degrees = Annotated[float, Field(ge=-720, le=720)]
Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
Length = Annotated[float, Field(ge=0, le=1000)]
Position = tuple[Coordinate, Coordinate, Coordinate]
Size = tuple[Length, Length, Length]
Orientation = Annotated[tuple[float, float, float, float], AfterValidator(_check_unit_quaternion)]
PlaceKind = Literal["stairs", "room_entry", "intersection", "normal"]
ConceptKind = Literal["object", "room"]
