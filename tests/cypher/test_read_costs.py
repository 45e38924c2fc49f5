"""Queries cost what they return, not the scene's size, as measured by Neo4j's db hits."""

import json

import neo4j
import pytest

from scenemem.cypher.client import load_statement
from tests.support.events import (
    DAY_S,
    MONDAY_UNIX_S,
    make_detection,
    make_frames,
    make_session_events,
    make_view_frames,
)

SCENE = "read-costs"
STATIC_OBJECT_COUNT = 400
OFFICE_COUNT = 100
TUESDAY_MS = round((MONDAY_UNIX_S + DAY_S) * 1000)
PARAMETERS = {
    "scene": SCENE, "since": TUESDAY_MS - 1, "until": 2 * TUESDAY_MS, "at": TUESDAY_MS - 1, "min_displacement_m": 0.3,
    "rooms": None, "ids": None,
}  # fmt: skip


def count_db_hits(plan):
    return plan.get("dbHits", 0) + sum(map(count_db_hits, plan.get("children", ())))


def profile_statement(cli, name, parameters):
    """Return the rows and the db hits."""
    credentials = json.loads(cli("server", "start", "--json").stdout)
    with neo4j.GraphDatabase.driver(credentials["uri"], auth=(credentials["user"], credentials["password"])) as driver:
        rows, summary, _ = driver.execute_query(f"PROFILE {load_statement(f'query/{name}')}", parameters)
    return rows, count_db_hits(summary.profile)


@pytest.mark.parametrize("name", ["changes", "lookup_past", "lookup_usual"])
def test_temporal_query_does_not_read_static_objects(memory, cli, name):
    boxes = [make_detection("box", (20 + n % 20, n // 20, 0.5)) for n in range(STATIC_OBJECT_COUNT)]
    memory.append(
        make_session_events(
            SCENE,
            "mon",
            make_frames(3, *boxes, camera_position=(30, 10, 1)) + make_view_frames(make_detection("mug", (1, 1, 1))),
        )
    )
    memory.append(make_session_events(SCENE, "tue", make_view_frames(make_detection("mug", (1, -2, 1))), day=1))
    memory.store.wait_until_projected(SCENE)
    rows, db_hits = profile_statement(cli, name, PARAMETERS)
    assert {row["id"] for row in rows} == {"o-mon-3-0"}
    assert 0 < db_hits < STATIC_OBJECT_COUNT / 2


def test_directions_along_a_corridor_do_not_read_the_rooms_beside_it(memory, cli, scene):
    waypoints = []
    for x in range(0, 5 * OFFICE_COUNT, 5):
        for position, room in (((x, 0, 0), "hallway"), ((x, 3, 0), "office")):
            previous = (x, 0, 0) if room == "office" else (x - 5, 0, 0)
            edges = {"candidates": [{"position": previous}], "edges": [(0, 1)]} if waypoints else {}
            waypoints.append({"type": "waypoint", "position": position, "room": room, **edges})
    memory.append(make_session_events(scene, "mon", waypoints))
    places = memory.route((0, 0, 0), (50, 0, 0), scene=scene).places
    (door_count,) = memory.cypher("MATCH (:Room {scene: $scene})-[:ADJOINS]->() RETURN count(*) AS n", {"scene": scene})
    _, db_hits = profile_statement(cli, "route_place_context", {"scene": scene, "ids": places})
    assert door_count["n"] == OFFICE_COUNT
    assert db_hits < len(places) * OFFICE_COUNT / 2
