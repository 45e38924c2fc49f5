"""The `demo`, `explore` and `eval explore` commands."""

import json

import pytest
import shapely

from scenemem.agents import demo
from scenemem.agents.recorder import Recorder
from scenemem.agents.sim.generate import generate_house
from scenemem.errors import SceneMemError
from scenemem.query.cookbook import load_query

DEMO_SCENE = "explorer-demo"
DEMO_HOUSE = generate_house(demo.DEMO_SEED, demo.ROOM_COUNT)


@pytest.fixture(scope="module")
def run_demo_query(memory):
    """Builds the demo scene, and returns a function that runs a cookbook query on it."""
    list(demo.build_demo(memory.store, DEMO_SCENE))

    def run(name, **parameters):
        query = load_query(name)
        return memory.cypher(query.text, query.defaults | parameters | {"scene": DEMO_SCENE}, timeout_s=300)

    return run


def find_true_room(position):
    return next(room for room in DEMO_HOUSE.rooms if room.outline.intersects(shapely.Point(position[:2])))


def read_true_rooms(memory):
    """Return the true room of each room id."""
    rows = memory.cypher(
        "MATCH (r:Room {scene: $scene}) RETURN r.id AS id, r.position AS position", {"scene": DEMO_SCENE}
    )
    return {row["id"]: find_true_room(row["position"]) for row in rows}


def test_demo_rooms_and_doors_are_those_of_the_floor_plan(memory, run_demo_query):
    rooms, true_rooms = run_demo_query("rooms"), read_true_rooms(memory)
    assert len(rooms) == len(set(true_rooms.values())) == len(DEMO_HOUSE.rooms)
    for room in rooms:
        true_room = true_rooms[room["id"]]
        assert (room["category"], room["area"]) == (true_room.category, pytest.approx(true_room.outline.area, rel=0.2))
    doors = run_demo_query("adjoining-rooms")
    assert len(doors) == len(DEMO_HOUSE.doors)
    for door in doors:
        [span] = [true.span for true in DEMO_HOUSE.doors if true.span.distance(shapely.Point(door["position"])) < 0.3]
        assert all(true_rooms[door[key]].outline.distance(span.centroid) < 0.01 for key in ("one_id", "other_id"))


def test_demo_objects_are_in_their_true_rooms_and_raise_no_doubt(memory, run_demo_query):
    true_rooms = read_true_rooms(memory)
    query = "MATCH (o:Object {scene: $scene}) RETURN o.position AS position, [(o)-[:IN_ROOM]->(r) | r.id][0] AS room"
    for row in memory.cypher(query, {"scene": DEMO_SCENE}):
        assert true_rooms[row["room"]] == find_true_room(row["position"])
    assert "toilet" not in [row["label"] for row in run_demo_query("doubts")]
    assert run_demo_query("possible-duplicates") == []


@pytest.mark.parametrize(("start", "goal"), [("the toilet", "the sofa"), ("the toilet", "the alarm clock")])
def test_demo_directions_name_every_room_on_the_route(memory, run_demo_query, start, goal):
    route = memory.route(start, goal, scene=DEMO_SCENE)
    line = shapely.LineString(route.waypoints)
    crossed = {room.category for room in DEMO_HOUSE.rooms if line.intersection(room.outline).length > 0.5}
    assert "kitchen" in crossed
    assert [category for category in crossed if category not in " ".join(route.directions)] == []


def test_demo_reports_its_changes_and_is_idempotent(cli, memory, scene):
    first_output = cli("demo", "--scene", scene).output
    changes = {(change.kind, change.label) for change in memory.changes(scene=scene)}
    assert changes == {("moved", "backpack"), ("missing", "kettle"), ("appeared", "suitcase")}
    rooms = {label: memory.find(label, scene=scene)[0].room for label in ("fridge", "toilet", "sofa", "backpack")}
    assert rooms == {"fridge": "kitchen", "toilet": "bathroom", "sofa": "living room", "backpack": "bedroom"}
    assert memory.cypher("MATCH (p:Place {scene: $scene, kind: 'stairs'}) RETURN p.id", {"scene": scene}) == []
    version = memory.store.get_version(scene)
    assert first_output.endswith(cli("demo", "--scene", scene).output)
    assert memory.store.get_version(scene) == version


@pytest.mark.parametrize("session_count", [0, 1, 2])
def test_demo_starts_again_after_a_failure(cli, tmp_path, monkeypatch, session_count):
    initial_sessions = []

    def build_until_failure(store, scene):
        initial_sessions.append(store.log.sessions(scene))
        for index, session in enumerate(demo.SESSION_NAMES[: session_count + 1]):
            with Recorder(store, scene, session, aligned=True) as recorder:
                if index < session_count:
                    recorder.add_event("waypoint", position=[0, 0, 0])
        raise SceneMemError("simulated failure")

    monkeypatch.setattr(demo, "build_demo", build_until_failure)
    for _ in range(2):
        assert "simulated failure" in cli("demo", store=tmp_path, status=1).output
    assert initial_sessions == [[], []]


def test_demo_rejects_scene_with_user_data(cli, memory, scene):
    memory.append([{"type": "waypoint", "scene": scene, "session": "mine", "seq": 0, "time": 0, "position": [0, 0, 0]}])
    assert "--scene" in cli("demo", "--scene", scene, status=1).output
    assert memory.store.log.sessions(scene) == ["mine"]


def test_explore_plots_episode_and_validates_plot_path(cli, scene, tmp_path):
    plot_path = tmp_path / "episode.png"
    result = json.loads(cli("explore", "--scene", scene, "--max-path", 5, "--picture", plot_path, "--json").stdout)
    assert not result["finished"]
    assert 5 <= result["path"] <= 7
    assert plot_path.read_bytes().startswith(b"\x89PNG")
    assert "must end in" in cli("explore", "--picture", tmp_path / "episode.txt", status=1).output


def test_eval_explore_compares_variants_in_temporary_store(cli, memory, tmp_path):
    scenes, curves = memory.scenes(), tmp_path / "curves.svg"
    rows = ["--row", "explorer", "--row", "frontier"]
    arguments = "eval", "explore", "--episodes", 1, *rows, "--results", tmp_path / "results.jsonl", "--json"
    table = json.loads(cli(*arguments, "--jobs", 1).stdout)
    assert list(table) == ["explorer", "frontier", "explorer - frontier"]
    assert json.loads(cli(*arguments, "--curves", curves).stdout) == table
    assert len((tmp_path / "results.jsonl").read_text().splitlines()) == 2
    assert json.loads(cli("eval", "report", tmp_path / "results.jsonl", "--json").stdout) == table
    assert {"node_coverage", "room_coverage", "room_type", "object_recall", "path_to_90"} <= set(table["frontier"])
    assert table["explorer"]["node_coverage"] == {"mean": 1, "low": 1, "high": 1}
    assert 0 < table["explorer"]["multi_radius_auc"]["mean"] < table["explorer"]["multi_radius_coverage"]["mean"]
    assert min(table["explorer"][task]["mean"] for task in ("room_identification", "node_grounding")) > 0.25
    assert "frontier: occupancy" in curves.read_text()
    assert memory.scenes() == scenes


@pytest.mark.parametrize("option", [("--row", "rgb"), ("--changes",)])
def test_eval_explore_rejects_options_that_need_real_models(cli, option):
    assert "need --real" in cli("eval", "explore", "--episodes", 1, *option, status=1).output


def test_explore_selects_subgoals_with_endpoint_llm(cli, endpoint, scene, tmp_path):
    def answer_request(request):
        content = request["messages"][0]["content"]
        if isinstance(content, str):
            return json.dumps(
                {"id": content.partition("one of these:\n")[2].partition(":")[0], "reason": "nearest door"}
            )
        nodes = [{"view": view, "pixel": [180, 260], "kind": "intersection"} for view in ("front", "back")]
        return json.dumps({"room": "kitchen", "nodes": nodes})

    endpoint.answer = answer_request
    model_options = ["--rule", "model", "--url", endpoint.url]
    output = cli("explore", "--scene", scene, *model_options, "--max-path", 0.1, "--picture", tmp_path / "a.png").output
    assert "the model says: nearest door" in output
    assert endpoint.requests[0]["model"].startswith("Qwen/Qwen2.5-VL")
