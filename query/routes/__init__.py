"""Route and patrol planning on the place graph of a scene."""

from scenemem.query.routes.footprint import Footprint
from scenemem.query.routes.patrol import Patrol, PatrolPlanner, PatrolStop
from scenemem.query.routes.route import Obstacle, Pose, Route, RouteBlockedError, RouteEndpoint
from scenemem.query.routes.router import Router

__all__ = [
    "Footprint",
    "Obstacle",
    "Patrol",
    "PatrolPlanner",
    "PatrolStop",
    "Pose",
    "Route",
    "RouteBlockedError",
    "RouteEndpoint",
    "Router",
]
