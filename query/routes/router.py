"""Plans routes: resolves the endpoints, searches the place graph, and adds the approach pose and the directions."""

import itertools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from scenemem.memory.store import Store
from scenemem.query.alignment import Alignment, SessionNotLocalisedError, get_alignment
from scenemem.query.routes.approach_pose import ApproachPoseConfig, compute_final_pose, select_approach_point
from scenemem.query.routes.directions import generate_directions
from scenemem.query.routes.endpoints import EndpointConfig, EndpointResolver, EndpointSpec
from scenemem.query.routes.footprint import Footprint
from scenemem.query.routes.obstacle_map import ObstacleMap
from scenemem.query.routes.obstacle_map_cache import ObstacleMapCache
from scenemem.query.routes.place_graph import GraphLocation, GraphPath, PlaceGraph
from scenemem.query.routes.route import Route, RouteBlockedError, RouteEndpoint
from scenemem.query.time_parser import TimeSpec, resolve_time

if TYPE_CHECKING:
    from scenemem.query.lookup import Lookup

_UNKNOWN_PLACE_CONTEXT = {"kind": None, "level": None, "room": None, "objects": None}


@dataclass(frozen=True, slots=True)
class RouterConfig:
    endpoints: EndpointConfig = EndpointConfig()
    approach: ApproachPoseConfig = ApproachPoseConfig()


class Router:
    """Thread-safe. Reuse one instance, since it caches the scenes' place graphs."""

    def __init__(self, store: Store, lookup: "Lookup", config: RouterConfig = RouterConfig()) -> None:
        self._store, self._lookup, self.config = store, lookup, config
        self.obstacle_maps = ObstacleMapCache(store)

    def plan_route(
        self,
        start: EndpointSpec,
        goal: EndpointSpec,
        *,
        scene: str | None = None,
        at: TimeSpec | None = None,
        session: str | None = None,
        footprint: Footprint = Footprint(),
    ) -> Route | None:
        """Return the shortest route, or None if none is known. `start` and `goal` are positions, ids or phrases.

        If several nodes match `goal` equally well, the one with the shortest path is chosen. With `session`, positions
        are in that session's frame.

        Raises:
            RouteBlockedError: Obstacles or keep-out zones block every known path for `footprint`.
        """
        scene = self._store.resolve_scene(scene)
        time_ms = resolve_time(self._store, scene, at)
        alignment = get_alignment(self._store, scene, session) if session is not None else None

        resolver = self.create_resolver(scene, time_ms, alignment)
        origin = resolver.resolve_start(start)
        obstacle_map = self.obstacle_maps.get_map(scene, time_ms, footprint)
        graph = obstacle_map.graph
        start_location, path = locate_endpoint(graph, origin), None
        obstacle_map = obstacle_map.adapt_to_start(start_location) if start_location else obstacle_map
        for goals, radius_m in resolver.resolve_endpoint(goal, origin.position):
            path = start_location and graph.find_shortest_path(
                start_location, [locate_endpoint(graph, endpoint) for endpoint in goals], obstacle_map
            )
            if path and path.cost_m <= radius_m:
                break
        if not (path and start_location):
            return None
        target = goals[path.goal_index]
        if alignment and session and target.id and not alignment.can_transform(target.id, session):
            raise SessionNotLocalisedError(session)
        approach = observer = path.goal
        if target.status and target.place and graph.locate_place(target.place):
            rows = self._store.read("query/route_obstacles", scene=scene, place=target.place) if time_ms is None else []
            boxes = {row["id"]: row["box"] for row in rows}
            approach = select_approach_point(obstacle_map, observer, target, boxes, footprint, self.config.approach)
        backoff_m = max(self.config.approach.standoff_m - footprint.radius_m, 0.0)
        path = _find_unblocked_path(obstacle_map, start_location, path, approach, target, backoff_m)
        route = self._build_route(path, target, scene)
        if alignment:
            target = replace(target, position=target.position and alignment.to_session(target.position))
            waypoints = [alignment.to_session(point) for point in route.waypoints]
            return replace(route, waypoints=waypoints, goal=target, pose=compute_final_pose(waypoints, target))
        return route

    def create_resolver(self, scene: str, time_ms: int | None, alignment: Alignment | None) -> EndpointResolver:
        return EndpointResolver(self._store, self._lookup, scene, time_ms, alignment, self.config.endpoints)

    def _build_route(self, path: GraphPath, goal: RouteEndpoint, scene: str) -> Route:
        places = [place for place, _ in itertools.groupby(path.places)]
        (row,) = self._store.read("query/route_place_context", scene=scene, ids=places)
        contexts = {context["id"]: context for context in row["places"]}
        return Route(
            length=path.length_m,
            waypoints=path.points,
            places=places,
            directions=generate_directions(
                path.points, [contexts.get(place, _UNKNOWN_PLACE_CONTEXT) for place in path.places], goal
            ),
            goal=goal,
            pose=compute_final_pose(path.points, goal),
        )


def _find_unblocked_path(
    obstacle_map: ObstacleMap,
    start: GraphLocation,
    path: GraphPath,
    approach: GraphLocation,
    target: RouteEndpoint,
    backoff_m: float,
) -> GraphPath:
    """Return an unblocked path to `approach`, or else to the goal of `path`, which is the cheapest on `obstacle_map`.

    It ends `backoff_m` before it would touch `target`, or an object that stands at its goal.
    """
    for goal in (path.goal,) if approach is path.goal else (approach, path.goal):
        goal_map = obstacle_map.adapt_to_goal(goal, target.id)
        is_reusable = goal is path.goal and goal_map is obstacle_map
        candidate = path if is_reusable else goal_map.graph.find_shortest_path(start, [goal], goal_map)
        assert candidate  # both goals are in the start's connected component
        if (contact_m := goal_map.find_goal_contact(candidate)) is not None:
            candidate = candidate.truncate(contact_m - backoff_m)
        if not (obstacles := goal_map.list_blocking_obstacles(candidate)):
            return candidate
    raise RouteBlockedError(obstacles)


def locate_endpoint(graph: PlaceGraph, endpoint: RouteEndpoint) -> GraphLocation | None:
    # An object is reached from a place that observed it, because the nearest edge may be behind a wall.
    place_location = graph.locate_place(endpoint.place) if endpoint.place else None
    return place_location or (graph.project_position(endpoint.position) if endpoint.position else None)
