"""End-to-end tests on a real recording, with the real models. The reference positions are model-labelled."""

import json
import math
import subprocess
import sys

import pytest

from scenemem.mcp_server import create_mcp_server
from tests.support.mcp_client import run_mcp_session

SOFA, BACKPACK, SINK = (1.5, 0.8, -1.05), (1.5, 0.4, -0.9), (-3.2, -1.4, -0.8)
LONG_TABLE, ROUND_TABLE = (-2.1, 0.6, -0.8), (-0.7, 2.1, -0.8)
DOOR, FOOSBALL = (0.7, -2.3, -0.5), (-1.1, 4.2, -1.0)
EXPECTED_POSITIONS = {
    "sofa": [SOFA],
    "backpack": [BACKPACK],
    "sink": [SINK],
}
TABLE_LABELS = ("table", "dining table")
CHECKED_LABELS = [*EXPECTED_POSITIONS, *TABLE_LABELS, "handbag", "bag", "bed", "suitcase"]
OBJECTS_QUERY = """MATCH (o:Object {scene: $scene}) WHERE o.label IN $labels
    RETURN o.label AS label, o.position AS position, o.status AS status
    ORDER BY o.position.x"""


@pytest.fixture(scope="module")
def events(memory, data):
    pytest.importorskip("transformers")
    memory.ingest(data / "recordings/lounge", scene="lounge")
    return [json.loads(line) for line in memory.store.log.export_jsonl("lounge")]


def assert_expected_objects(memory, scene):
    rows = memory.cypher(OBJECTS_QUERY, {"scene": scene, "labels": CHECKED_LABELS})
    # The reference omits small things, so a "bag" is wrong only where it duplicates the backpack.
    rows = [row for row in rows if row["label"] != "bag" or math.dist(row["position"], BACKPACK) < 1]
    assert {(row["label"], row["status"]) for row in rows if row["label"] not in TABLE_LABELS} == {
        (label, "present") for label in EXPECTED_POSITIONS
    }
    tables = [row["position"] for row in rows if row["label"] in TABLE_LABELS]
    assert len(tables) <= 3
    assert all(min(math.dist(position, table) for position in tables) < 0.5 for table in (LONG_TABLE, ROUND_TABLE))
    for label, expected in EXPECTED_POSITIONS.items():
        positions = [row["position"] for row in rows if row["label"] == label]
        assert max(math.dist(*pair) for pair in zip(positions, expected, strict=True)) < 0.5


def test_objects_match_reference_before_and_after_replay(memory, events):
    assert_expected_objects(memory, "lounge")
    memory.replay("lounge")
    assert memory.verify("lounge") == []
    assert math.dist(memory.find("my backpack", scene="lounge")[0].position, BACKPACK) < 0.3


@pytest.mark.parametrize("first_fraction", [1 / 3, 1 / 2, 2 / 3, 1], ids=["a third", "half", "two thirds", "all twice"])
def test_split_into_two_sessions_gives_same_objects_and_no_changes(memory, scene, events, first_fraction):
    split_index = round(len(events) * first_fraction)
    memory.append({**event, "scene": scene, "session": "first"} for event in events[:split_index])
    later_events = events[split_index:] or events
    memory.append(
        {**event, "scene": scene, "session": "second", "time": event["time"] + 3600} for event in later_events
    )
    assert_expected_objects(memory, scene)
    assert [change for change in memory.changes(scene=scene) if change.label in CHECKED_LABELS] == []


def test_mcp_finds_backpack_and_route_in_two_short_responses(memory, events):
    async def run_client(client):
        find_result = await client.call_tool("find", {"text": "my backpack", "limit": 1})
        match = find_result.structured_content["matches"][0]
        route_result = await client.call_tool("route", {"goal": match["id"]})
        assert (match["on"], route_result.is_error) == ("sofa", False)
        assert all(
            len(result.content[0].text) < 500 for result in (find_result, route_result)
        )  # a token is at least a character

    run_mcp_session(create_mcp_server(memory.tools(scene="lounge")), run_client)


def test_single_room_contains_classes_unknown_to_detector(memory, events):
    assert memory.cypher("MATCH (r:Room {scene: 'lounge'}) RETURN r.category AS kind") == [{"kind": "living room"}]
    for name, position in (("a door", DOOR), ("a basket", LONG_TABLE), ("the foosball table", FOOSBALL)):
        assert min(math.dist(match.position, position) for match in memory.find(name, scene="lounge")) < 0.8, name
    supported = memory.cypher("MATCH (o:Object {scene: 'lounge'})-[:ON]->() RETURN DISTINCT o.label AS label")
    assert "chair" not in [row["label"] for row in supported]


def test_out_of_vocabulary_label_is_found_by_embedding(memory, events):
    assert math.dist(memory.find("the daypack", scene="lounge")[0].position, BACKPACK) < 0.3
    assert memory.find("the saxophone", scene="lounge") == []


def test_lookup_does_not_import_torch(memory, events):
    script = f"""import sys, scenemem
with scenemem.SceneMemory({str(memory.path)!r}) as memory:
    names = ("the couch", "a piano", "the daypack")
    print([len(memory.find(name, scene="lounge", k=1)) for name in names], "torch" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[1, 0, 1] False\n"
