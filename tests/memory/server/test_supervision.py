"""Reads succeed after any of the private server's processes is killed or suspended."""

import itertools
from contextlib import suppress

import psutil
import pytest

from scenemem import SceneMemory
from scenemem.cypher.guard import LimitError
from scenemem.cypher.retry import RetryableError
from scenemem.memory.projector.daemon_client import DaemonClient, DaemonClientConfig
from scenemem.memory.server import LocalServer
from scenemem.memory.server.processes import find_jvm, find_supervisor
from tests.support.log_samples import make_frame_events, wait_until

SESSION_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def own_memory(tmp_path_factory):
    with SceneMemory(tmp_path_factory.mktemp("supervision")) as memory:
        yield memory
    memory.server.stop()


@pytest.fixture
def processes(own_memory):
    check_append_and_read(own_memory)
    return get_processes(own_memory)


def get_processes(memory):
    jvm, supervisor = find_jvm(memory.server.directory), find_supervisor(memory.server.directory)
    [daemon] = [child for child in supervisor.children() if child != jvm]
    return {"jvm": jvm, "daemon": daemon, "supervisor": supervisor}


def check_append_and_read(memory):
    session = f"visit-{next(SESSION_NUMBERS)}"
    memory.append(make_frame_events(1, "hall", session))
    assert memory.cypher("MATCH (s:Session {name: $name}) RETURN count(s) AS n", {"name": session}) == [{"n": 1}]


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("names", [["daemon"], ["jvm"], ["supervisor", "daemon", "jvm"]], ids="+".join)
def test_suspended_processes_are_resumed(own_memory, processes, names):
    for name in names:
        processes[name].suspend()
    check_append_and_read(own_memory)
    assert not any(map(has_exited, processes.values()))


def test_read_of_projected_scene_reconnects_if_all_processes_are_suspended(own_memory, processes):
    expected_rows = own_memory.store.read("query/counts", scene="hall")
    for name in ("supervisor", "daemon", "jvm"):
        processes[name].suspend()
    assert own_memory.store.read("query/counts", scene="hall") == expected_rows
    assert not any(map(has_exited, processes.values()))


def test_query_longer_than_the_receive_timeout_keeps_its_connection(own_memory, processes):
    graph = own_memory.store.graph
    generation = graph.connect()
    query = "UNWIND range(1, 1000000) AS a UNWIND range(1, 1000000) AS b RETURN sum(a % b)"
    with pytest.raises(LimitError, match="stopped after"):
        own_memory.cypher(query, timeout_s=12)
    assert graph.generation == generation


def test_daemon_replaces_killed_supervisor_and_jvm_is_kept(own_memory, processes):
    processes["supervisor"].kill()
    wait_until(lambda: has_exited(processes["daemon"]), timeout_s=60)
    assert own_memory.server.get_running_address()
    check_append_and_read(own_memory)
    assert get_processes(own_memory)["jvm"] == processes["jvm"]


def test_next_read_adopts_orphaned_jvm_and_resumes_it_later(own_memory, processes):
    processes["supervisor"].suspend()
    processes["daemon"].kill()
    processes["supervisor"].kill()
    check_append_and_read(own_memory)
    for process in get_processes(own_memory).values():
        process.suspend()
    check_append_and_read(own_memory)
    assert get_processes(own_memory)["jvm"] == processes["jvm"]


def test_adopted_jvm_is_checksummed_when_its_supervisor_stops_it(own_memory, processes, caplog):
    processes["supervisor"].kill()
    wait_until(lambda: has_exited(processes["daemon"]), timeout_s=60)
    find_supervisor(own_memory.server.directory).terminate()
    wait_until(lambda: not own_memory.server.directory.is_server_alive(), timeout_s=60)
    check_append_and_read(own_memory)
    assert has_exited(processes["jvm"])
    assert "Rebuilding" not in caplog.text


def test_daemon_that_does_not_reply_after_sigcont_is_restarted(own_memory, processes):
    server = LocalServer(own_memory.path, with_daemon=True)
    server.resume = lambda: None
    client = DaemonClient(server, own_memory.store.log.id, print, DaemonClientConfig(ping_timeout_s=0.5))
    processes["supervisor"].suspend()
    processes["daemon"].suspend()
    with pytest.raises(RetryableError, match="stopped responding"):
        client.catch_up(["hall"])
    assert has_exited(processes["daemon"])
