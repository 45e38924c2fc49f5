"""Tests of the read-only tools."""

import json

import pytest

from scenemem.query.tools.base import MAX_RESULT_BYTES


def test_find_returns_room_support_and_status(call_tool):
    best_match = call_tool("find", text="my backpack")["matches"][0]
    assert (best_match["label"], best_match["room"], best_match["on"], best_match["status"]) == (
        "backpack",
        "living room",
        "sofa",
        "present",
    )
    assert best_match["position"] == [7, 3.2, 0.7]
    assert best_match["last_seen"].startswith("2027-01-05T09:00:")


def test_find_supports_at_and_kind(call_tool):
    assert call_tool("find", text="mug")["matches"][0]["room"] == "living room"
    assert call_tool("find", text="mug", at="mon")["matches"][0]["room"] == "kitchen"
    assert call_tool("find", text="vase")["matches"][0]["status"] == "missing"
    assert call_tool("find", text="the bedroom", kind="room")["matches"][0]["id"].startswith("r-")


def test_find_without_matches_returns_hint(call_tool):
    assert "fridge" in call_tool("find", text="giraffe")["hint"]
    assert call_tool("find", text="fridge", level=4)["hint"] == "Nothing fits. Try without level."


def test_route_starts_at_last_robot_position(call_tool):
    route = call_tool("route", goal="backpack", waypoints=True)
    assert route["start"] == "where the robot last stood, [0.0, 0.0, 1.0]"
    assert route["metres"] == pytest.approx(9, abs=0.1)
    assert route["waypoints"][0] == [0, 0, 0]
    assert "living room" in route["directions"][0]
    assert "backpack" in route["directions"][-1]


@pytest.mark.parametrize("start", [[6, 6, 0], "6,6,0", "[6, 6, 0]", "the bed"])
def test_route_accepts_explicit_start(call_tool, start):
    assert call_tool("route", goal="sofa", start=start)["metres"] == pytest.approx(3, abs=0.1)


def test_unreachable_goal_returns_euclidean_distance(call_tool):
    route = call_tool("route", goal=[300, 400, 1])
    assert "metres" not in route
    assert "500.0 m" in route["directions"][-1]


def test_robot_position_uses_latest_session_in_scene_frame(memory, scene, call_tool):
    def make_frame(session, time, position):
        return {"type": "frame", "scene": scene, "session": session, "seq": 0, "time": time, "position": position}

    memory.append(
        make_frame(*frame_arguments) | {"detections": []}
        for frame_arguments in [("a", 100, (0, 0, 1)), ("latest", 300, (1, 0, 1)), ("ingested-last", 200, (5, 5, 1))]
    )
    memory.correct(scene).align("latest", 90, (10, 0, 0))
    assert call_tool("near", scene=scene)["position"] == [10, 1, 1]


def test_near_sorts_by_distance_and_truncates(call_tool):
    assert [neighbor["label"] for neighbor in call_tool("near", of="sofa")["objects"]] == ["backpack", "mug"]
    assert [neighbor["label"] for neighbor in call_tool("near")["objects"]] == ["fridge"]
    assert "1 of 5" in call_tool("near", of=[0, 0, 0], within=100, limit=1)["cut"]


def test_summary_tools_describe_scenes_and_rooms(call_tool, memory, apartment_scene):
    scene_names = call_tool("list_scenes")["scenes"]  # truncated if other tests have added many scenes
    assert scene_names and scene_names == memory.scenes()[: len(scene_names)]
    summary = call_tool("describe_scene")
    assert [session["name"] for session in summary["sessions"]] == ["tue", "mon"]
    assert summary["labels"] == dict.fromkeys(["backpack", "bed", "fridge", "mug", "sofa"], 1)
    assert "cut" not in summary
    bedroom = call_tool("describe_room", room="bedroom")
    assert [[group["label"] for group in bedroom[status]] for status in ("objects", "missing")] == [["bed"], ["vase"]]
    assert summary["sessions"][-1]["started"] <= bedroom["last_visited"] <= summary["sessions"][0]["ended"]
    living_room = call_tool("describe_room", room=summary["rooms"][0]["id"])
    assert [name.split()[0] for name in living_room["adjoins"]] == ["bedroom", "kitchen"]


def test_changes_and_history_report_moved_and_missing_objects(call_tool):
    changes = call_tool("changes")
    assert {change["label"]: change["kind"] for change in changes["changes"]} == {"mug": "moved", "vase": "missing"}
    assert call_tool("changes", until="mon")["changes"] == []  # the first session reports no changes
    truncated = call_tool("changes", limit=1)
    assert (truncated["counts"], len(truncated["changes"])) == ({"moved": 1, "missing": 1}, 1)
    assert "1 of 2" in truncated["cut"]
    states = call_tool("history", object="mug")["states"]
    assert (states[0]["room"], states[-1]["room"]) == ("living room", "kitchen")
    assert "cut" in call_tool("history", object="mug", limit=1)


def test_picture_returns_jpeg_or_error(tools, jpeg):
    assert tools.call("picture", {"object": "backpack"}).jpeg == jpeg
    assert "no picture of bed" in tools.call("picture", {"object": "bed"}).text


def test_every_schema_example_runs(call_tool):
    schema = call_tool("schema")
    assert "cut" not in schema
    for name in schema["more_examples"]:
        schema["examples"] += call_tool("schema", example=name)["examples"]
    assert len(schema["examples"]) > 15
    for example in schema["examples"]:
        call_tool("cypher", query=example["query"], parameters=example.get("parameters"))


def test_schema_lists_only_existing_properties(call_tool):
    lines = [
        line for line in call_tool("schema")["graph"] if line.startswith(("(:Object {", "(:Room {", "(:Session {"))
    ]
    assert len(lines) == 3
    for line in lines:
        label, properties = line[2:].split("}")[0].split(" {")
        rows = call_tool(
            "cypher", query=f"MATCH (n:{label} {{scene: $scene}}) UNWIND keys(n) AS key RETURN DISTINCT key"
        )
        # In this scene no room is named, and no text was read.
        assert set(properties.split(", ")) - {key for (key,) in rows["rows"]} <= {"name", "text"}


@pytest.mark.parametrize(
    ("query", "expected_message"),
    [
        ("UNWIND range(1, 500) AS n RETURN n", "500 rows"),
        ("UNWIND range(1, 40) AS n RETURN range(1, 200) AS long", "of 40 rows"),
        ("RETURN range(1, 100000) AS huge", "0 of 1 rows"),
    ],
)
def test_long_result_is_truncated_with_notice(tools, query, expected_message):
    text = tools.call("cypher", {"query": query}).text
    assert len(text.encode()) <= MAX_RESULT_BYTES
    assert expected_message in json.loads(text)["cut"]
