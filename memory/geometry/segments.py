"""Line segments, one at a time."""

import math

from scenemem.memory.geometry.boxes import BoxExtent, to_box_frame
from scenemem.memory.geometry.points import Point

Segment = tuple[Point, Point]


def interpolate_point(a: Point, b: Point, fraction: float) -> Point:
    return a[0] + fraction * (b[0] - a[0]), a[1] + fraction * (b[1] - a[1]), a[2] + fraction * (b[2] - a[2])


def compute_segment_distance(point: Point, start: Point, end: Point) -> float:
    """Return the distance from `point` to the line segment from `start` to `end`."""
    length, start_distance, end_distance = math.dist(start, end), math.dist(point, start), math.dist(point, end)
    if length < 1e-6:
        return start_distance
    projection = (start_distance * start_distance - end_distance * end_distance + length * length) / (2 * length)
    if projection < 0 or projection > length:
        return min(start_distance, end_distance)
    return math.sqrt(max(start_distance * start_distance - projection * projection, 0.0))


def project_horizontally(point: Point, start: Point, end: Point) -> Point:
    """Return the point of the segment that is nearest to `point` as seen from above."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    fraction = ((point[0] - start[0]) * dx + (point[1] - start[1]) * dy) / max(dx * dx + dy * dy, 1e-12)
    return interpolate_point(start, end, min(max(fraction, 0.0), 1.0))


def compute_footprint_clearance(centre: Point, box: BoxExtent, start: Point, end: Point) -> float:
    """Return the horizontal distance between a box's footprint and a segment. It is 0 if they intersect."""
    (ax, ay, _), (bx, by, _) = to_box_frame(centre, box.yaw, start), to_box_frame(centre, box.yaw, end)
    half_x, half_y = box.size[0] / 2, box.size[1] / 2
    is_separated = (  # on one of the box's axes, or on the segment's normal
        min(ax, bx) > half_x
        or max(ax, bx) < -half_x
        or min(ay, by) > half_y
        or max(ay, by) < -half_y
        or abs(ax * by - ay * bx) > half_x * abs(by - ay) + half_y * abs(bx - ax)
    )
    if not is_separated:
        return 0.0
    return min(
        *(math.hypot(max(abs(x) - half_x, 0.0), max(abs(y) - half_y, 0.0)) for x, y in ((ax, ay), (bx, by))),
        *(
            compute_segment_distance((x, y, 0.0), (ax, ay, 0.0), (bx, by, 0.0))
            for x in (-half_x, half_x)
            for y in (-half_y, half_y)
        ),
    )
