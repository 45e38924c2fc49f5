import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenemem import SceneMemory
from scenemem.memory.bootstrap import open_store
from scenemem.memory.fleet.worker import ProjectionWorker, assign_scenes
from scenemem.memory.rows import SceneTables
from tests.support import fault_workloads
from tests.support.fault_workloads import WorkloadProcess
from tests.support.log_samples import PROCESS_CONTEXT, make_frame_events, wait_until
from tests.support.random_logs import generate_random_log

SCENES = [f"site-{index}" for index in range(4)]


@pytest.fixture(scope="module")
def neo4j_environment(in_process_store):
    """The environment that selects another store's private server as the fleet's Neo4j."""
    address = in_process_store.server.ensure_running()
    return {"SCENEMEM_NEO4J_URI": address.uri, "SCENEMEM_NEO4J_PASSWORD": address.password}


@pytest.fixture
def fleet_environment(neo4j_environment, log_url, monkeypatch):
    for name, value in (environment := {**neo4j_environment, "SCENEMEM_LOG_URL": log_url}).items():
        monkeypatch.setenv(name, value)
    return environment


@pytest.fixture
def start_worker():
    processes = []

    def start_process(store):
        command = [sys.executable, "-c", "from scenemem.cli import main; main()", "--store", store, "project"]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield start_process
    for worker in processes:
        worker.kill()
        worker.communicate()


def read_projected_offsets(store, scenes):
    """Read the checkpoints directly from the graph: a read through the store would project first."""
    results = [store.graph.read("project/checkpoint", scene=scene) for scene in scenes]
    return [rows[0]["offset"] if rows else 0 for rows in results]


def is_up_to_date(store, scenes):
    return read_projected_offsets(store, scenes) == [store.log.get_head(scene).offset for scene in scenes]


def dump_graph(store):
    def sort_lists(value):  # Neo4j does not order relationships
        return [sorted(field, key=str) if isinstance(field, list) else field for field in value]

    return {
        (scene, table): sorted(
            (sort_lists(row.values()) for row in store.graph.read(f"readback/{table}", scene=scene)), key=str
        )
        for scene in SCENES
        for table in SceneTables.__slots__
    }


@given(st.sets(st.text(max_size=4), max_size=40), st.sets(st.integers(0, 2**31), min_size=1, max_size=6))
def test_assign_scenes_is_deterministic_complete_and_balanced(scenes, workers):
    owners = assign_scenes(list(scenes), sorted(workers))
    assert owners == assign_scenes(sorted(scenes, reverse=True), sorted(workers, reverse=True))
    assert owners.keys() == scenes
    assert all(count < len(scenes) / len(workers) + 1 for count in Counter(owners.values()).values())


def test_concurrent_writers_with_worker_failover_equal_replay(fleet_environment, start_worker, tmp_path):
    event_streams = [
        events
        for index, scene in enumerate(SCENES)
        for events in (
            generate_random_log(index + 20, scene),
            make_frame_events(60, scene, "camera", with_images=True),
        )
    ]

    def start_writers(half_index):
        halves = [(events[: len(events) // 2], events[len(events) // 2 :])[half_index] for events in event_streams]
        return [
            WorkloadProcess(
                fault_workloads.append_batches,
                tmp_path / f"robot{index}",
                [[event] for event in half],
                0.01,
                environment=fleet_environment,
            )
            for index, half in enumerate(halves)
        ]

    with SceneMemory(tmp_path / "client") as memory:
        workers = [start_worker(tmp_path / f"worker{index}") for index in range(2)]
        for worker in workers:
            assert any("Workers: 2." in line for line in worker.stderr)
        for writer in start_writers(0):
            writer.wait_for_result()
        wait_until(lambda: is_up_to_date(memory.store, SCENES))
        writers = start_writers(1)
        writers[-1].wait_for_progress(5)
        workers[0].kill()
        for writer in writers:
            writer.wait_for_result()
        wait_until(lambda: is_up_to_date(memory.store, SCENES))
        assert sum(read_projected_offsets(memory.store, SCENES)) == sum(map(len, event_streams))
        workers[1].terminate()
        worker_output = workers[1].stderr.read()
        assert workers[1].wait() == 0
        assert "Projecting 2 of 4 scenes. Workers: 2." in worker_output
        assert "Projecting 4 of 4 scenes. Workers: 1." in worker_output
        projected_graph = dump_graph(memory.store)
        assert all(projected_graph[scene, "objects"] for scene in SCENES)
        assert memory.verify() == []
        memory.replay()
        assert dump_graph(memory.store) == projected_graph


def test_remote_reader_never_sees_partial_replay(fleet_environment, tmp_path):
    with SceneMemory(tmp_path / "client") as memory:
        memory.append(make_frame_events(150, "yard"))
    stop = PROCESS_CONTEXT.RawValue("b", 0)
    reader = WorkloadProcess(
        fault_workloads.poll_counts, tmp_path / "reader", "yard", stop, environment=fleet_environment
    ).wait_for_progress(1)
    WorkloadProcess(
        fault_workloads.replay_scene, tmp_path / "client", "yard", environment=fleet_environment
    ).wait_for_result()
    stop.value = 1
    results = reader.wait_for_result()
    assert results == results[:1] * len(results)


def test_writers_read_own_writes_while_worker_projects_same_scene(fleet_environment, start_worker, tmp_path):
    assert "Workers: 1." in start_worker(tmp_path / "worker").stderr.readline()
    event_streams = [[[event] for event in make_frame_events(40, "hall", f"robot{index}")] for index in range(3)]
    robots = [
        WorkloadProcess(
            fault_workloads.append_batches,
            tmp_path / f"robot{index}",
            events,
            0.02,
            True,
            environment=fleet_environment,
        ).wait_for_progress(1)
        for index, events in enumerate(event_streams)
    ]
    with SceneMemory(tmp_path / "client") as memory:
        assert [memory.verify() for _ in range(3)] == [[]] * 3  # while the worker writes
        for robot in robots:
            robot.wait_for_result()
        assert memory.verify() == []


def test_workers_partition_local_log_and_skip_corrupted_scene(neo4j_environment, monkeypatch, tmp_path, caplog):
    for name, value in neo4j_environment.items():
        monkeypatch.setenv(name, value)
    scenes = ["attic", "cellar", "garage", "shed"]
    first, second = (open_store(tmp_path, in_process_projector=True) for _ in range(2))
    workers = [ProjectionWorker(first), ProjectionWorker(second)]
    assert not any([worker.project_pending() for worker in workers])  # noqa: C419
    first.append(event for scene in scenes for event in make_frame_events(8, scene))
    assert workers[0].project_pending()
    assert sorted(read_projected_offsets(first, scenes)) == [0, 0, 8, 8]
    second.close()
    first.append(event for scene in scenes for event in make_frame_events(9, scene))
    first.log.database.execute("DELETE FROM events WHERE scene = 'attic' AND position = 9")
    workers[0].project_pending()
    assert read_projected_offsets(first, scenes[1:]) == [9, 9, 9]
    assert "damaged at event 9 of scene 'attic'" in caplog.text
    first.close()
