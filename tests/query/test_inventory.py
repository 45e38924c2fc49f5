"""Counts, likely duplicates, evidence, and the corrections that add an object or set its box."""

import json

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from scenemem.errors import SceneMemError
from scenemem.web import object_routes
from tests.support.events import make_detection, make_frames, make_session_events, make_view_frames, make_waypoint


def make_instance(instance_id, label, position, size, **fields):
    return make_detection(
        label, position, 0.99, size=size, instance={"id": instance_id, "names": {label: 0.9}, **fields}
    )


@pytest.fixture
def append_session(memory, scene):
    def append(name, events, day=0):
        memory.append(make_session_events(scene, name, events, day))

    return append


@pytest.fixture
def run_query(cli, scene):
    return lambda name: json.loads(cli("cypher", name, "--scene", scene, "--json").stdout)


def test_part_is_found_but_not_counted_beside_its_whole(memory, scene, append_session, run_query):
    sofa = make_instance(0, "sofa", (0, 0, 0.4), (3, 1, 0.8))
    parts = [
        make_instance(1, "cushion", (1, 0, 0.6), (0.4, 0.2, 0.4), part_of=0),
        make_instance(2, "sofa", (-1, 0, 0.4), (1, 1, 0.8), part_of=0),
    ]
    append_session("mon", make_frames(3, sofa, *parts))
    assert [(row["label"], row["count"]) for row in run_query("inventory")] == [("sofa", 1)]
    assert [memory.count(text, scene=scene).total for text in ("sofas", "cushions")] == [1, 1]
    assert not memory.find("the cushion on the sofa", scene=scene)[0].fails
    assert memory.verify(scene) == []


def test_count_includes_the_similar_labels_that_find_returns(memory, scene, append_session):
    append_session(
        "mon", make_frames(4, *(make_detection(label, (x, 0, 1)) for x, label in enumerate(("cup", "cup", "lamp"))))
    )
    assert memory.find("how many mugs", scene=scene).tally.labels == {"cup": 2}
    assert len(memory.find("mug", scene=scene)) == 2


def test_possible_duplicates_are_overlapping_boxes_and_not_a_row_of_books(memory, scene, append_session, run_query):
    books = [make_instance(index, "book", (0.05 * index, 3, 1), (0.05, 0.2, 0.25)) for index in range(5)]
    append_session("mon", make_frames(3, make_instance(9, "desk", (0, 0, 0.4), (1.6, 0.8, 0.8)), *books))
    memory.correct(scene).add_object("table", (0.1, 0, 0.4), (0.8, 1.6, 0.8), yaw_deg=90)
    [row] = run_query("possible-duplicates")
    assert ({row["label"], row["other_label"]}, row["overlap"]) == ({"desk", "table"}, 0.94)


@pytest.mark.parametrize("has_instances", [True, False])
def test_evidence_omits_the_frames_that_show_only_a_neighbour(memory, scene, append_session, has_instances):
    left, right = (
        make_detection(
            "chair", (2, y, 0.4), 0.99, size=(0.5, 0.5, 0.8), instance={"id": index} if has_instances else None
        )
        for index, y in enumerate((0, 0.6))
    )
    append_session("mon", make_frames(4, left, right) + make_frames(3, right) + make_frames(1, left))
    assert [frame.seq for frame in memory.history("o-mon-0-0", scene=scene).evidence] == [0, 1, 2, 3, 7]


def test_evidence_includes_absorbed_instances(memory, scene, append_session):
    halves = [make_instance(index, "sofa", (2, y, 0.4), (0.9, 0.8, 0.8)) for index, y in enumerate((-0.6, 0.6))]
    whole = make_instance(1, "sofa", (2, 0, 0.4), (0.9, 2, 0.8), absorbs=[0])
    append_session("mon", [frame for detection in (*halves, whole) for frame in make_frames(1, detection)])
    assert [frame.seq for frame in memory.history("sofa", scene=scene).evidence] == [0, 1, 2]


def test_added_object_outlives_a_detector_that_misses_it(memory, scene, cli, append_session):
    visit = [make_waypoint((0, 0, 0), room="kitchen"), *make_view_frames(make_detection("sofa", (2, 0, 0.4)), count=20)]
    append_session("mon", visit)
    object_id = cli("correct", "add", "kettle", "--position", "-1,1,0.9", "--scene", scene).stdout.strip()
    memory.correct(scene).note(object_id, "descaled")
    append_session("later", visit, day=400)
    [match] = memory.find("the kettle", scene=scene)
    assert (match.id, match.status, match.room, match.position) == (object_id, "present", "kitchen", (-1, 1, 0.9))
    assert memory.history(object_id, scene=scene).sessions == []
    assert memory.verify(scene) == []


def test_added_object_is_not_duplicated_once_it_is_detected(memory, scene, append_session):
    append_session("mon", make_frames(4, make_detection("sofa", (2, 0, 0.4))))
    object_id = memory.correct(scene).add_object("kettle", (-1, 1, 0.9))
    memory.correct(scene).align("later")
    append_session("later", make_frames(5, make_detection("kettle", (-1, 1.05, 0.9))), day=400)
    assert [match.id for match in memory.find("the kettle", scene=scene)] == [object_id]
    assert memory.verify(scene) == []


def test_box_overrides_detections_until_the_object_moves(memory, scene, cli, append_session):
    def visit(name, x, day):
        if day:
            memory.correct(scene).align(name)
        append_session(name, make_view_frames(make_detection("crate", (x, 0, 0.2), size=(0.4, 0.4, 0.4))), day)
        query = "MATCH (o:Object {scene: $scene}) RETURN o.position.x AS x, o.size AS size"
        return [tuple(row.values()) for row in memory.cypher(query, {"scene": scene})]

    visit("mon", 2, 0)
    cli("correct", "box", "o-mon-0-0", "--size", "0.6,0.4,0.4", "--scene", scene)
    assert visit("tue", 2.05, 1) == [(2, [0.6, 0.4, 0.4])]
    assert visit("wed", -2, 2) == [(-2, [0.4, 0.4, 0.4])]


def test_http_routes_and_tools_add_objects_and_set_boxes(memory, scene, append_session):
    append_session("mon", make_frames(4, make_detection("sofa", (2, 0, 0.4))))
    (app := FastAPI()).include_router(object_routes.create_router(memory))
    client, tools = TestClient(app), memory.tools(scene=scene, corrections=True)
    lamp_id = client.post("/objects", params={"scene": scene}, json={"label": "lamp", "position": [0, 1, 1]}).json()[
        "id"
    ]
    assert (
        client.post("/objects/box", params={"scene": scene}, json={"id": lamp_id, "size": [1, 1, 2]}).status_code == 204
    )
    assert not tools.call("add_object", {"label": "vase", "position": [5, 0, 1], "size": [0.2, 0.2, 0.3]}).failed
    assert not tools.call("set_box", {"id": lamp_id, "position": [0, 2, 1]}).failed
    query = "MATCH (o:Object {scene: $scene, detections: 0}) RETURN o.label AS label, o.position.y AS y, o.size AS size"
    rows = sorted(tuple(row.values()) for row in memory.cypher(query, {"scene": scene}))
    assert rows == [("lamp", 2, [1, 1, 2]), ("vase", 0, [0.2, 0.2, 0.3])]


def test_invalid_box_is_refused(memory, scene, cli, append_session):
    append_session("mon", make_frames(4, make_detection("sofa", (2, 0, 0.4))))
    for fields, message in (({}, "at least one"), ({"yaw_deg": 5}, "no box yet"), ({"size": (1, -1, 1)}, "size.1")):
        with pytest.raises(SceneMemError, match=message):
            memory.correct(scene).set_box("o-mon-0-0", **fields)
    assert "x,y,z" in cli("correct", "add", "mug", "--position", "1,2", "--scene", scene, status=2).output
