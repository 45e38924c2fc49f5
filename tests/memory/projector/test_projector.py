"""The projector, replay and verify, on a real Neo4j."""

import gc
import itertools
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from scenemem import SceneMemError, SceneMemory
from scenemem.cypher.retry import RetryConfig, call_with_retry
from scenemem.memory.bootstrap import open_store
from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.projector.config import ProjectorConfig, WriterConfig
from scenemem.memory.projector.schema import INDEXES, ensure_schema
from scenemem.memory.projector.writer import SceneWriter
from scenemem.memory.server.supervisor import DAEMON_MODULE
from scenemem.memory.verify import verify_store
from tests.support.events import make_detection, make_frames, make_session_events, make_view_frames, make_waypoint_path
from tests.support.log_samples import wait_until
from tests.support.random_logs import generate_random_log

MUG = make_detection("mug", (2, 0, 1))
LABELS_QUERY = "MATCH (o:Object {scene: $scene}) RETURN o.label AS label"


def query_labels(memory, scene):
    return sorted(row["label"] for row in memory.cypher(LABELS_QUERY, {"scene": scene}))


def run_raw_cypher(memory, scene, statement):
    """Run `statement` with write access, bypassing the log."""
    return memory.store.graph.get_connection().run(statement, {"scene": scene}, writes=True)


@pytest.fixture
def kitchen(memory, scene):
    memory.append(
        make_session_events(
            scene, "mon", make_waypoint_path([(0, 0, 0), (3, 0, 0)], room="kitchen") + make_view_frames(MUG)
        )
    )
    assert query_labels(memory, scene) == ["mug"]
    return scene


def test_append_does_not_start_neo4j(tmp_path):
    with SceneMemory(tmp_path) as memory:
        assert memory.append(make_session_events("home", "mon", make_view_frames(MUG))) == (12, 0)
        assert memory.server.get_running_address() is None


def test_append_rejects_single_event_with_hint(memory, scene):
    with pytest.raises(SceneMemError, match="brackets"):
        memory.append(make_session_events(scene, "mon", make_view_frames(MUG))[0])


def test_repeated_detections_add_no_nodes(memory, kitchen):
    nodes_query = "MATCH (n {scene: $scene}) RETURN elementId(n) AS id ORDER BY id"
    before = memory.cypher(nodes_query, {"scene": kitchen})
    memory.append(make_session_events(kitchen, "mon", make_view_frames(MUG, count=300), first_seq=100))
    assert memory.cypher(nodes_query, {"scene": kitchen}) == before
    assert memory.verify(kitchen) == []


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("MATCH (o:Object {scene: $scene}) SET o.label = 'jug'", "label 'jug' in the graph, but 'mug' by the log"),
        ("MATCH (:Place {scene: $scene})-[edge:CONNECTS]->() DELETE edge", "is missing from the graph"),
        ("MATCH (:Place {scene: $scene})-[sees:SEES]->() DELETE sees", "has seen_from ()"),
        ("CREATE (:Object {scene: $scene, id: 'extra'})", "extra is in the graph but not in the log"),
    ],
    ids=["property", "place_edge", "relationship", "node"],
)
def test_verify_reports_tampering_and_replay_repairs_it(memory, cli, kitchen, statement, message):
    run_raw_cypher(memory, kitchen, statement)
    assert message in cli("verify", "--scene", kitchen, status=1).output
    cli("replay", "--scene", kitchen)
    cli("verify", "--scene", kitchen)


def test_older_fold_version_is_rebuilt_and_newer_is_rejected(memory, kitchen):
    run_raw_cypher(
        memory, kitchen, "MATCH (s:Scene {scene: $scene}), (o:Object {scene: $scene}) SET s.fold = 0, o.label = 'old'"
    )
    with SceneMemory(memory.path) as reopened:
        assert query_labels(reopened, kitchen) == ["mug"]
    run_raw_cypher(memory, kitchen, "MATCH (s:Scene {scene: $scene}) SET s.fold = 99")
    with SceneMemory(memory.path) as reopened, pytest.raises(SceneMemError, match="newer scenemem"):
        query_labels(reopened, kitchen)
    memory.replay(kitchen, take_over=True)


def test_first_release_graph_is_migrated_to_per_scene_concepts(memory, scene, external_memory):
    log_id = external_memory.store.log.id
    for statement in (
        "CREATE CONSTRAINT scenemem_concept FOR (c:Concept) REQUIRE c.unused IS UNIQUE",
        f"CREATE (:Scene {{scene: $scene, log: '{log_id}', fold: 1, position: 12, checksum: 5, horizon: 0}})",
        "CREATE (:Object {scene: $scene, id: 'old', label: 'old'})-[:IS_A]->(:Concept {name: 'mug', kind: 'object'})",
    ):
        run_raw_cypher(memory, scene, statement)
    external_memory.append(make_session_events(scene, "mon", make_view_frames(MUG)))
    assert (query_labels(external_memory, scene), external_memory.verify()) == (["mug"], [])
    assert run_raw_cypher(memory, scene, "MATCH (c:Concept) WHERE c.scene IS NULL RETURN c") == []


def test_scene_erased_from_log_is_removed_from_graph(memory, kitchen):
    memory.store.log.erase_events(kitchen, None)  # simulates a purge by another store on the same log
    with SceneMemory(memory.path) as reopened:
        assert query_labels(reopened, kitchen) == []


def test_scene_projected_from_another_log_is_rejected(memory, kitchen, external_memory):
    external_memory.append(make_session_events(kitchen, "mon", make_view_frames(make_detection("jug", (0, 0, 0)))))
    with pytest.raises(SceneMemError, match="another log"):
        query_labels(external_memory, kitchen)
    assert query_labels(memory, kitchen) == ["mug"]


def test_foreign_nodes_are_not_modified(memory, scene, external_memory):
    run_raw_cypher(memory, scene, "CREATE (:Object {scene: $scene, label: 'foreign'})")
    external_memory.append(make_session_events(scene, "mon", make_view_frames(MUG)))
    with pytest.raises(SceneMemError, match="did not write"):
        external_memory.replay()
    assert run_raw_cypher(memory, scene, LABELS_QUERY) == [{"label": "foreign"}]


def remove_scene(store, scene, config=WriterConfig()):
    """Delete `scene` from the graph, without retries."""
    store.projector.release_scene(scene)
    SceneWriter(store.log, store.graph, scene, store.path, config).remove_scene()


def read_stored_labels(store, scene):
    return sorted(row["label"] for row in store.read("readback/objects", scene=scene))


def test_compare_and_set_prevents_duplicate_write(in_process_store, scene, monkeypatch):
    in_process_store.append(make_session_events(scene, "mon", make_view_frames(MUG)))
    in_process_store.wait_until_projected(scene)
    write_diff, competing_writes = SceneWriter.write_diff, []

    def write_twice_on_first_call(*arguments):
        if not competing_writes:
            competing_writes.append(write_diff(*arguments))
        write_diff(*arguments)

    monkeypatch.setattr(SceneWriter, "write_diff", write_twice_on_first_call)
    in_process_store.append(
        make_session_events(scene, "mon", make_frames(3, make_detection("jug", (0, 1, 1))), first_seq=100)
    )
    assert read_stored_labels(in_process_store, scene) == ["jug", "mug"]
    assert competing_writes and verify_store(in_process_store, scene) == []


def test_new_projector_resumes_from_snapshot(in_process_store, scene, monkeypatch):
    with closing(open_store(in_process_store.path, in_process_projector=True)) as first:
        first.append(make_session_events(scene, "mon", make_frames(1200, MUG)))
        first.wait_until_projected(scene)
    start_offsets, fold_to_offset = [], FoldRunner.fold_to_offset

    def record_start_offset(runner, *arguments):
        start_offsets.append(runner.progress.folded_to.offset)
        return fold_to_offset(runner, *arguments)

    monkeypatch.setattr(FoldRunner, "fold_to_offset", record_start_offset)
    in_process_store.append(
        make_session_events(scene, "mon", make_frames(3, make_detection("jug", (0, 1, 1))), first_seq=1200)
    )
    assert read_stored_labels(in_process_store, scene) == ["jug", "mug"]
    assert start_offsets == [1200]


def test_deletion_respects_max_transaction_size(in_process_store, open_configured_store, scene, monkeypatch):
    def count_entities():
        query = "MATCH (n {scene: $scene}) RETURN count(n) + sum(COUNT { (n)-->() }) AS size"
        return in_process_store.graph.get_connection().run(query, {"scene": scene}, writes=False)[0]["size"]

    def record_size_and_advance(*arguments):
        sizes.append(count_entities())
        return advance_checkpoint(*arguments)

    mugs = [make_detection("mug", (index, 0, 1)) for index in range(60)]
    in_process_store.append(
        make_session_events(scene, "mon", make_frames(3, *mugs))
        + make_session_events(scene, "tue", make_frames(3, *mugs), day=1)
    )
    in_process_store.wait_until_projected(scene)
    sizes, advance_checkpoint = [], SceneWriter._advance_checkpoint
    config = WriterConfig(max_transaction_size=40)
    store = open_configured_store(projector_config=ProjectorConfig(writer=config))
    monkeypatch.setattr(SceneWriter, "_advance_checkpoint", record_size_and_advance)
    store.append(make_session_events(scene, "@test", [{"type": "session_retracted", "target": "tue"}]))
    assert verify_store(store, scene) == []
    remove_scene(store, scene, config)
    assert max(before - after for before, after in itertools.pairwise(sizes)) <= 46
    assert sizes[0] > 360 and sizes[-1] == 1


def test_ensure_schema_is_safe_to_run_concurrently(in_process_store):
    call_with_retry(lambda: ensure_schema(in_process_store.graph))
    for name in INDEXES:
        in_process_store.graph.get_connection().run(f"DROP INDEX scenemem_{name}", {}, writes=True)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(call_with_retry, [lambda: ensure_schema(in_process_store.graph)] * 4))
    assert {f"scenemem_{name}" for name in INDEXES} <= {
        row["name"] for row in in_process_store.graph.read("schema/list")
    }


def test_in_process_fold_does_not_change_interpreter_settings(in_process_store, scene, monkeypatch):
    for owner, name in [(gc, "disable"), (gc, "freeze"), (gc, "set_threshold"), (sys, "setswitchinterval")]:
        monkeypatch.setattr(owner, name, None)
    in_process_store.append(make_session_events(scene, "mon", make_frames(5100, MUG)))
    assert (read_stored_labels(in_process_store, scene), verify_store(in_process_store, scene)) == (["mug"], [])


def test_scenes_are_projected_and_removed_concurrently_without_deadlock(in_process_store, open_configured_store, scene):
    def project_and_remove(index):
        name, events = f"{scene} {index}", generate_random_log(index, f"{scene} {index}")
        for end in range(0, len(events) + 25, 25):
            store.append(events[:end])
            store.wait_until_projected(name)
        problems = verify_store(store, name)
        remove_scene(store, name)
        return problems

    in_process_store.wait_until_projected()
    store = open_configured_store(retry_config=RetryConfig(backoff_s=()))  # without retries, a deadlock is an error
    store.wait_until_projected()
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(project_and_remove, range(16))) == [[]] * 16
    leftovers_query = "MATCH (n) WHERE n.scene STARTS WITH $scene RETURN n"
    assert in_process_store.graph.get_connection().run(leftovers_query, {"scene": scene}, writes=False) == []


def test_daemon_projects_for_readers_and_raw_drivers(memory, kitchen, monkeypatch):
    monkeypatch.setattr(FoldRunner, "fold_to_offset", None)
    memory.append(make_session_events(kitchen, "mon", make_frames(3, make_detection("jug", (0, 1, 1))), first_seq=100))
    wait_until(lambda: len(run_raw_cypher(memory, kitchen, LABELS_QUERY)) == 2)
    assert memory.find("the jug", scene=kitchen)[0].label == "jug"
    assert memory.route((0, 0, 0), (3, 0, 0), scene=kitchen).length == 3


def test_daemon_requires_token_and_restarts_after_kill(memory, kitchen):
    endpoint = json.loads(memory.server.directory.daemon_file.read_text())
    with socket.create_connection(("127.0.0.1", endpoint["port"])) as connection:
        connection.sendall(b'{"token": "wrong", "scenes": []}\n')
        assert connection.recv(100) == b""
    supervisor = psutil.Process(int(memory.server.directory.pid_file.read_text())).parent()
    [daemon] = [child for child in supervisor.children() if DAEMON_MODULE in child.cmdline()]
    daemon.kill()
    memory.append(make_session_events(kitchen, "mon", make_frames(3, make_detection("jug", (0, 1, 1))), first_seq=100))
    assert query_labels(memory, kitchen) == ["jug", "mug"]


def test_each_thread_reads_its_own_writes(memory, scene):
    missing_labels = []

    def append_and_read(index):
        for step in range(5):
            label = f"thing {index} {step}"
            memory.append(
                make_session_events(
                    scene,
                    f"robot {index}",
                    make_frames(3, make_detection(label, (index, step, 0))),
                    first_seq=3 * step,
                )
            )
            missing_labels.extend({label} - set(query_labels(memory, scene)))

    threads = [threading.Thread(target=append_and_read, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (missing_labels, len(query_labels(memory, scene)), memory.verify(scene)) == ([], 20, [])
