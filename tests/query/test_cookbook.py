import json
from pathlib import Path

import pytest

from scenemem.query.cookbook import load_cookbook

UNSAFE_LABEL = '=HYPERLINK("x") <&\x07'
# By query name: its parameters, the columns to compare, and the expected rows in any order.
CASES = {
    "adjoining-rooms": ([], "one other open", [("kitchen", "living room", 1), ("living room", "study", 0)]),
    "as-of": (["time=2027-01-05T00:00Z"], "label room", [
        ("table", "kitchen"), ("chair", "kitchen"), ("chair", "kitchen"), ("mug", "kitchen"), ("plate", "kitchen"),
        ("couch", "living room"), ("vase", "living room"), (UNSAFE_LABEL, "study"),
    ]),
    "blocked-ways": ([], "start_room end_room", [("living room", "study")]),
    "inventory": ([], "room label count", [
        ("kitchen", "chair", 2), ("kitchen", "table", 1), ("living room", "book", 1), ("living room", "couch", 1),
        ("living room", "mug", 1), ("kitchen", "plate", 1), ("study", UNSAFE_LABEL, 1),
    ]),
    "kinds": ([], "count labels", [
        (2, ["chair"]), *((1, [label]) for label in ("table", "plate", "couch", "mug", "book", UNSAFE_LABEL)),
    ]),
    "least-certain": (["limit=2"], "label detections", [("book", 20), (UNSAFE_LABEL, 20)]),
    "missing": ([], "label room", [("vase", "living room")]),
    "moved-most": ([], "label moves metres", [("mug", 1, 6)]),
    "near": (["label=Mug", "metres=2.1"], "label metres", [("couch", 2.05)]),
    "neighbours": ([], "one other pairs", [("chair", "chair", 1)]),
    "new-arrivals": ([], "label", [("book",)]),
    "not-seen-lately": ([], "label status days", [("vase", "missing", 10), (UNSAFE_LABEL, "present", 10)]),
    "notes": ([], "label note", [("table", "wobbles")]),
    "on-top": ([], "label holds", [("table", ["plate"])]),
    "possible-duplicates": ([], "label metres", []),
    "rooms": ([], "category level objects", [("kitchen", 1, 4), ("living room", 1, 3), ("study", 1, 1)]),
    "sessions": ([], "session seen new", [("first", 8, 8), ("later", 7, 1)]),
    "unexplored-exits": ([], "kind position from_rooms", [("room_entry", [14, 0, 0], ["living room"])]),
    "where-is": (["label=sofa"], "label room", [("couch", "living room")]),
    "whereabouts": ([], "status room", [("present", "kitchen"), ("present", "living room")]),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_cookbook_query_returns_expected_rows(cli, apartment_scene, name):
    parameters, columns, expected = CASES[name]
    rows = json.loads(
        cli("cypher", name, "--scene", apartment_scene, "--json", *(f"-p{pair}" for pair in parameters)).stdout
    )
    actual = [tuple(row[column] for column in columns.split()) for row in rows]
    assert len(actual) == len(expected) and all(actual.count(row) == expected.count(row) for row in expected), actual


def test_scenes_query_counts_entities(cli, apartment_scene):
    rows = json.loads(cli("cypher", "scenes", "--json").stdout)
    assert {"scene": apartment_scene, "sessions": 2, "rooms": 3, "places": 4, "objects": 9} in rows


def test_every_query_is_tested_and_documented():
    page = (Path(__file__).parents[2] / "docs/cypher.md").read_text()
    tested = {*CASES, "scenes", "doubts"}  # tests/agents/priors covers doubts
    assert {query.name for query in load_cookbook()} == tested
    assert [query.name for query in load_cookbook() if f"| `{query.name}` |" not in page] == []
