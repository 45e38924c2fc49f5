import csv
import gzip
import json

import networkx
import pytest
import spark_dsg

from scenemem import SceneMemory
from tests.support.events import make_detection, make_frames, make_session_events


@pytest.fixture
def export(cli, apartment_scene, tmp_path):
    def export(name, *options):
        cli("export", tmp_path / name, "--scene", apartment_scene, *options)
        return tmp_path / name

    return export


def test_event_export_round_trips_through_another_store(cli, apartment_scene, export, tmp_path):
    lines = gzip.decompress(export("log.jsonl.gz").read_bytes())
    assert lines == cli("export", "--scene", apartment_scene).stdout_bytes
    with SceneMemory(tmp_path / "other") as other_memory:
        other_memory.append(lines.splitlines())
    assert cli("export", store=tmp_path / "other").stdout_bytes == lines


def test_event_export_is_limited_by_at(export):
    assert {json.loads(line)["session"] for line in export("log", "--at", "first").read_text().splitlines()} == {
        "first"
    }


def test_table_export_shows_current_and_past_state(export):
    def read_rows(*options):
        with export("rooms.csv", *options).open(newline="") as file:
            return {row["label"]: row for row in csv.DictReader(file)}

    current, past = read_rows(), read_rows("--at", "first")
    assert (current["mug"]["room"], float(current["mug"]["x"]), current["vase"]["status"]) == (
        "living room",
        7,
        "missing",
    )
    assert (past["mug"]["room"], float(past["mug"]["x"]), past["vase"]["status"]) == ("kitchen", 1, "present")
    assert past["mug"]["room_id"] == past["table"]["room_id"]
    assert set(current) - set(past) == {"book"}
    assert not any(label.startswith("=") for label in current)


def test_networkx_reads_graphml_and_node_link(export):
    node_link = json.loads(export("graph.json", "--format", "networkx", "--at", "first").read_bytes())
    for graph, expected_lengths in [
        (networkx.read_graphml(export("graph.graphml")), [6, 8]),
        (networkx.node_link_graph(node_link, edges="edges"), [6, 8, 8]),
    ]:
        assert sorted(length for *_, length in graph.edges(data="length") if length) == expected_lengths
        (couch,) = [node for node, label in graph.nodes(data="label") if label == "couch"]
        assert sorted({graph.nodes[neighbour]["type"] for neighbour in graph[couch]} - {"Object"}) == ["Place", "Room"]


def test_graphml_has_the_objects_relations(memory, cli, scene, tmp_path):
    table = make_detection("table", (1, 0, 0.35), size=(1, 1, 0.7))
    mug = make_detection("mug", (1, 0, 0.75), size=(0.1, 0.1, 0.1))
    memory.append(make_session_events(scene, "mon", make_frames(5, table)))
    memory.append(make_session_events(scene, "tue", make_frames(5, table, mug), day=1))
    cli("export", tmp_path / "now.graphml", "--scene", scene)
    cli("export", tmp_path / "past.graphml", "--scene", scene, "--at", "mon")
    edge = networkx.read_graphml(tmp_path / "now.graphml").edges["o-mon-0-0", "o-tue-0-1"]
    assert edge == {"type": "ON", "subject": "o-tue-0-1"}
    assert not networkx.read_graphml(tmp_path / "past.graphml").edges


def test_spark_dsg_loads_export(export):
    graph = spark_dsg.DynamicSceneGraph.load(str(export("dsg.json", "--format", "spark-dsg")))
    layers = {name: graph.get_layer(name) for name in ("OBJECTS", "PLACES", "ROOMS", "BUILDINGS")}
    assert [layer.num_nodes() for layer in layers.values()] == [8, 4, 3, 1]
    (couch,) = [node for node in layers["OBJECTS"].nodes if node.attributes.name == "couch"]
    assert graph.get_labelspace(2, 0).get_node_category(couch) == "couch"
    assert couch.attributes.bounding_box.dimensions == pytest.approx([2, 1, 0.8], abs=0.05)
    room = graph.get_node(graph.get_node(couch.get_parent()).get_parent())
    assert room.attributes.name == "living room"


def test_failed_export_preserves_existing_file(cli, apartment_scene, tmp_path):
    (file := tmp_path / "rooms.csv").write_text("earlier")
    assert "no scene" in cli("export", file, "--scene", "nowhere", status=1).output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
