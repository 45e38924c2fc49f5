"""Builds a staircase between two storeys: its solid blocks, and the surfaces on which the robot moves."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import shapely
from shapely import LineString, Polygon

from scenemem.agents.body import ROBOT_RADIUS_M, Floats
from scenemem.agents.sim.house import CEILING_HEIGHT_M, STOREY_HEIGHT_M, WALL_THICKNESS_M, Block, Ramp, Staircase

DOOR_WIDTH_M = 1.0
LANDING_DEPTH_M = 1.5
RAILING_HEIGHT_M = 1.0
RAMP_OVERLAP_M = 0.3  # onto each landing, whose free space ends a robot radius before the flight


class StairShape(StrEnum):
    STRAIGHT = "straight"
    SWITCHBACK = "switchback"  # two parallel flights and a half landing


@dataclass(frozen=True)
class StaircaseConfig:
    shape: StairShape = StairShape.STRAIGHT
    width_m: float = 1.3  # of a flight, between the centre lines of its walls
    tread_m: float = 0.28
    riser_count: int = 16  # even, so that a switchback's flights are equal


def build_staircase(origin: Floats, axes: Floats, config: StaircaseConfig = StaircaseConfig()) -> Staircase:
    """Return a stairwell along the outside of a wall. The upper door is in the plane of that wall too.

    Args:
        origin: (3,), the centre of the lower door's threshold.
        axes: (2, 2) unit vectors: the wall's outward normal, and the direction of the first flight along the wall.
    """
    width, tread, half_depth = config.width_m, config.tread_m, LANDING_DEPTH_M / 2
    bottom_z, rise = float(origin[2]), STOREY_HEIGHT_M / config.riser_count
    top_z, half_wall = bottom_z + STOREY_HEIGHT_M, WALL_THICKNESS_M / 2
    clearance = half_wall + ROBOT_RADIUS_M

    def make_box(x_range: tuple[float, float], y_range: tuple[float, float]) -> Polygon:
        corners = np.array([(x_range[i], y_range[j]) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))])
        return shapely.orient_polygons(Polygon(corners @ axes + origin[:2]))

    def make_point(x: float, y: float, z: float) -> Floats:
        return np.append((x, y) @ axes + origin[:2], z)

    steps: list[Block] = []
    ramps: list[Ramp] = []

    def add_flight(x: float, y: float, z: float, sign: int, riser_count: int) -> None:
        end_y = y + sign * riser_count * tread
        for index in range(riser_count):  # the ramp passes through the centre of each tread
            y_range = y + sign * (index + 0.5) * tread, y + sign * min(index + 1.5, riser_count) * tread
            steps.append(Block(make_box((x, x + width), y_range), bottom_z, z + (index + 1) * rise))
        y_range = y - sign * RAMP_OVERLAP_M, end_y + sign * RAMP_OVERLAP_M
        area = make_box((x + clearance, x + width - clearance), y_range)
        ramps.append(Ramp(area, make_point(x, y, z), make_point(x, end_y, z + riser_count * rise)))

    if config.shape is StairShape.STRAIGHT:
        x_range, upper_door_y = (0.0, width), LANDING_DEPTH_M + config.riser_count * tread
        end_y, partitions = upper_door_y + half_depth, []
        add_flight(0, half_depth, bottom_z, 1, config.riser_count)
    else:
        x_range, upper_door_y, riser_count = (0.0, 2 * width), 0.0, config.riser_count // 2
        turn_y, turn_z = half_depth + riser_count * tread, bottom_z + riser_count * rise
        end_y = turn_y + width
        add_flight(0, half_depth, bottom_z, 1, riser_count)
        add_flight(width, turn_y, turn_z, -1, riser_count)
        steps.append(Block(make_box(x_range, (turn_y, end_y)), bottom_z, turn_z))
        steps.append(Block(make_box((width, 2 * width), (turn_y - tread / 2, turn_y)), bottom_z, turn_z))
        area = make_box((clearance, 2 * width - clearance), (turn_y + ROBOT_RADIUS_M, end_y - clearance))
        ramps.append(Ramp(area, make_point(0, turn_y, turn_z), make_point(0, end_y, turn_z)))
        spine = make_box((width - half_wall, width + half_wall), (half_depth, turn_y))
        railing = make_box((0, width), (half_depth, half_depth + half_wall))
        partitions = [
            Block(spine, bottom_z, top_z + RAILING_HEIGHT_M),
            Block(railing, bottom_z + CEILING_HEIGHT_M, top_z + RAILING_HEIGHT_M),
        ]
    lower_shaft = make_box(x_range, (half_depth, end_y))
    upper_shaft = make_box(x_range, (-half_depth, upper_door_y - half_depth)) if upper_door_y else lower_shaft
    upper_landing = make_box(x_range, (upper_door_y - half_depth, upper_door_y + half_depth))
    steps.append(Block(upper_landing, bottom_z + CEILING_HEIGHT_M, top_z - 0.001))  # below the upper storey's floor
    for x in x_range:  # between the lower storey's walls and the upper one's
        band = make_box((x - half_wall, x + half_wall), (-half_depth, end_y))
        partitions.append(Block(band, bottom_z + CEILING_HEIGHT_M, top_z - 0.001))
    for y in (-half_depth, end_y):
        band = make_box(x_range, (y - half_wall, y + half_wall))
        partitions.append(Block(band, bottom_z + CEILING_HEIGHT_M, top_z - 0.001))
    lower_span, upper_span = (
        LineString([make_point(0, y + side * DOOR_WIDTH_M / 2, 0)[:2] for side in (-1, 1)]) for y in (0, upper_door_y)
    )
    return Staircase(
        bottom_z,
        make_box(x_range, (-half_depth, end_y)),
        (lower_span, upper_span),
        (lower_shaft, upper_shaft),
        tuple(steps),
        tuple(partitions),
        tuple(ramps),
    )
