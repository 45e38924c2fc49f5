"""Plans the patrol that re-checks the most stale knowledge within a distance budget."""

import itertools
import math
import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_array, csr_array
from scipy.sparse.csgraph import dijkstra

from scenemem.errors import SceneMemError
from scenemem.memory.fields import UNALIGNED_STATES
from scenemem.memory.geometry.points import Point
from scenemem.memory.store import Store
from scenemem.query.alignment import Alignment, SessionNotLocalisedError, get_alignment
from scenemem.query.robot_position import get_robot_position
from scenemem.query.routes.approach_pose import make_pose
from scenemem.query.routes.endpoints import EndpointSpec
from scenemem.query.routes.footprint import Footprint
from scenemem.query.routes.obstacle_map import ObstacleMap
from scenemem.query.routes.orienteering import OrienteeringConfig, Tour, plan_tour
from scenemem.query.routes.place_graph import GraphLocation
from scenemem.query.routes.route import Pose, RouteBlockedError, RouteEndpoint
from scenemem.query.routes.router import Router, locate_endpoint
from scenemem.query.routes.staleness import PlaceStaleness, StalenessConfig, compute_place_staleness

DEFAULT_PATROL_DISTANCE_M = 200.0
MAX_DISTANCE_M = 100_000.0  # well below the penalty of a blocked segment


@dataclass(frozen=True, slots=True)
class PatrolConfig:
    staleness: StalenessConfig = StalenessConfig()
    orienteering: OrienteeringConfig = OrienteeringConfig()


@dataclass(frozen=True, slots=True)
class PatrolStop:
    place: str
    room: str | None
    objects: list[str]  # the ids of those that it re-checks, the most stale first
    expected_changes: float  # how many of them have moved or gone since they were last checked
    pose: Pose  # facing the first of `objects`


@dataclass(frozen=True, slots=True)
class Patrol:
    length: float  # metres along the waypoints
    poses: list[Pose]  # the goals for Nav2: each stop's pose and then, for a round trip, the start
    stops: list[PatrolStop]
    waypoints: list[Point]
    expected_changes: float  # at all stops


class PatrolPlanner:
    """Thread-safe."""

    def __init__(self, store: Store, router: Router, config: PatrolConfig = PatrolConfig()) -> None:
        self._store, self._router, self._config = store, router, config

    def plan_patrol(
        self,
        distance_m: float,
        start: EndpointSpec | None = None,
        *,
        round_trip: bool = True,
        scene: str | None = None,
        session: str | None = None,
        footprint: Footprint = Footprint(),
    ) -> Patrol:
        """Return a patrol of at most `distance_m` from `start`, which defaults to the robot's last position."""
        if not (isinstance(distance_m, int | float) and 0 < distance_m <= MAX_DISTANCE_M):
            raise SceneMemError(f"distance must be above 0 and at most {MAX_DISTANCE_M:g} m, got {distance_m!r}")
        scene, config = self._store.resolve_scene(scene), self._config
        alignment = get_alignment(self._store, scene, session) if session is not None else None
        if session and alignment and alignment.source in UNALIGNED_STATES:
            raise SessionNotLocalisedError(session)
        if start is None:
            origin = RouteEndpoint(get_robot_position(self._store, scene))
        else:
            origin = self._router.create_resolver(scene, None, alignment).resolve_start(start)
        obstacle_map = self._router.obstacle_maps.get_map(scene, None, footprint)
        if not (location := locate_endpoint(obstacle_map.graph, origin)):
            raise SceneMemError(f"start must be near a known path of scene {scene!r}, got {start or origin.position!r}")
        obstacle_map = obstacle_map.adapt_to_start(location)
        if zones := obstacle_map.list_zones_at(location):
            raise RouteBlockedError(zones)

        vertices, adjacency = _extract_subgraph(obstacle_map, location, distance_m / 2 if round_trip else distance_m)
        place_vertices = obstacle_map.graph.get_vertex_places(vertices)
        rows = self._store.read("query/patrol_places", scene=scene, ids=list(place_vertices))
        # A robot's clock may be ahead of this machine's.
        now_ms = max([time.time() * 1000, *(row["last_visited"] + 1000 for row in rows if row["last_visited"])])
        places = {
            int(np.searchsorted(vertices, place_vertices[row["id"]])): compute_place_staleness(
                row, now_ms, config.staleness
            )
            for row in rows
        }
        rewards = np.zeros(len(vertices) + 1)
        rewards[list(places)] = [place.staleness for place in places.values()]
        tour = plan_tour(
            adjacency, len(vertices), rewards, distance_m, is_round_trip=round_trip, config=config.orienteering
        )
        points = np.vstack([obstacle_map.graph.vertices[vertices], location.point]).tolist()
        return _build_patrol(tour, [(x, y, z) for x, y, z in points], places, alignment)


def _extract_subgraph(
    obstacle_map: ObstacleMap, start: GraphLocation, radius_m: float
) -> tuple[NDArray[np.intp], csr_array]:
    """Return the sorted vertices within `radius_m` of `start`, and their adjacency with `start` as a last vertex."""
    start_costs_m = np.array(obstacle_map.graph.compute_vertex_costs(start, obstacle_map))
    costs_m = dijkstra(obstacle_map.adjacency, indices=start.vertices, limit=radius_m) + start_costs_m[:, None]
    vertices = np.union1d(np.flatnonzero(costs_m.min(axis=0) <= radius_m), start.vertices)
    links = np.zeros((1, len(vertices)))
    links[0, np.searchsorted(vertices, start.vertices)] = np.maximum(start_costs_m, 1e-12)  # 0 would be no edge
    blocks = [[obstacle_map.adjacency[vertices][:, vertices], csr_array(links.T)], [csr_array(links), None]]
    return vertices, block_array(blocks, format="csr")


def _build_patrol(
    tour: Tour, points: list[Point], places: dict[int, PlaceStaleness], alignment: Alignment | None
) -> Patrol:
    def convert_point(point: Point) -> Point:
        return alignment.to_session(point) if alignment else point

    waypoints, stops, poses = [convert_point(points[-1])], [], []
    for index, leg in enumerate(tour.legs):
        waypoints += [point for vertex in leg[1:] if (point := convert_point(points[vertex])) != waypoints[-1]]
        position, previous = waypoints[-1], waypoints[-2:][0]
        place = places[tour.stops[index]] if index < len(tour.stops) else None
        if place and place.objects:
            pose = make_pose(position, position, convert_point(place.objects[0][1]))
        else:
            pose = make_pose(position, previous, position)
        if place:
            object_ids = [object_id for object_id, _ in place.objects]
            stops.append(PatrolStop(place.place, place.room, object_ids, round(place.expected_changes, 2), pose))
        if place or stops:
            poses.append(pose)
    length_m = math.fsum(itertools.starmap(math.dist, itertools.pairwise(waypoints)))
    return Patrol(length_m, poses, stops, waypoints, round(sum(stop.expected_changes for stop in stops), 2))
