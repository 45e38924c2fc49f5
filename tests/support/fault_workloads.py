"""Workloads for fault injection. Each runs in its own process, and takes a SceneMemory and a progress counter."""

import json
import logging
import os
import resource
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from scenemem import SceneMemory
from scenemem.memory.bootstrap import open_store
from scenemem.memory.log.backup import back_up_log
from scenemem.memory.pending_purges import list_pending_purges
from scenemem.memory.projector.config import FoldCacheConfig, ProjectorConfig
from scenemem.memory.replay import replay_log
from scenemem.memory.validation import BadEventError, validate_event
from tests.support.log_samples import PROCESS_CONTEXT, make_embedding_frame

TIMEOUT_S = 600
# Makes a small scene need many transactions and have snapshots, as a large one does.
PROJECTOR_CONFIG = ProjectorConfig(chunk_events=25, fold_cache=FoldCacheConfig(min_snapshot_interval_events=5))


class WorkloadProcess:
    """Runs a workload in a child process. `progress` is in shared memory, so it survives a SIGKILL."""

    def __init__(self, workload, store_path, *arguments, max_file_bytes=None, environment=()):
        self._progress = PROCESS_CONTEXT.RawValue("q", -1)
        self._receiver, sender = PROCESS_CONTEXT.Pipe(duplex=False)
        args = (sender, self._progress, workload, store_path, arguments, max_file_bytes, dict(environment))
        self._process = PROCESS_CONTEXT.Process(target=_run_workload, args=args, daemon=True)
        self._process.start()
        sender.close()

    @property
    def progress(self):
        return self._progress.value

    def wait_for_progress(self, min_progress):
        """Block until `progress` reaches `min_progress` or the workload ends, and return self."""
        deadline = time.monotonic() + TIMEOUT_S
        while self.progress < min_progress and not self._receiver.poll(0.002):
            assert time.monotonic() < deadline, f"progress is {self.progress} of {min_progress} after {TIMEOUT_S} s"
        return self

    def kill(self):
        """Send SIGKILL, and return whether the workload was still running."""
        self._process.kill()
        self._process.join()
        try:
            error_traceback, _ = self._receiver.recv()
        except EOFError:
            return True
        assert not error_traceback, error_traceback
        return False

    def wait_for_outcome(self):
        """Return (None, result), or (traceback, exception type) if the workload raised."""
        assert self._receiver.poll(TIMEOUT_S), f"the workload has not ended after {TIMEOUT_S} s"
        outcome = self._receiver.recv()
        self._process.join()
        return outcome

    def wait_for_result(self):
        error_traceback, result = self.wait_for_outcome()
        assert not error_traceback, error_traceback
        return result


def _run_workload(sender, progress, workload, store_path, arguments, max_file_bytes, environment):
    os.environ.update({"SCENEMEM_LOG_URL": "", "SCENEMEM_NEO4J_URI": "", **environment})  # never the user's servers
    logging.getLogger("scenemem").setLevel(logging.ERROR)
    if max_file_bytes is not None:
        sys.dont_write_bytecode = True  # the limit could truncate a .pyc file, which would break every later import
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    try:
        with SceneMemory(store_path) as memory:
            result = workload(memory, progress, *arguments)
        sender.send((None, result))
    except Exception as error:
        sender.send((traceback.format_exc(), type(error)))


def _open_configured_store(memory, **options):
    return closing(open_store(memory.path, projector_config=PROJECTOR_CONFIG, **options))


def append_batches(memory, acknowledged_count, batches, pause_s=0.0, reads_own_writes=False):
    acknowledged_count.value = 0
    for batch in batches:
        memory.append(batch)
        acknowledged_count.value += len(batch)
        if reads_own_writes:
            scene = batch[0]["scene"]
            assert memory.store.read("project/checkpoint", scene=scene)[0]["offset"] >= acknowledged_count.value
        time.sleep(pause_s)


def append_until_refused(memory, acknowledged_count, events):
    """Append `events` one at a time, and then keep resending the last."""
    append_batches(memory, acknowledged_count, [[event] for event in events], pause_s=0.005)
    while True:
        memory.append(events[-1:])
        time.sleep(0.005)


def back_up_store(memory, _, output_directory):
    back_up_log(memory.store.log, output_directory)


def measure_append_memory(memory, _, events, embedding_value):
    """Append `events` and a large frame that is valid if `embedding_value` is a number. Return the peak RSS."""
    frame = make_embedding_frame(embedding_value) | {"scene": "large-frame"}
    with suppress(BadEventError):
        memory.append([*events, json.dumps(frame)])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def purge_session(memory, progress, scene, session):
    """Purge `session` unless an earlier purge has finished. `progress` is 1 at the start."""
    progress.value = 1
    if session in memory.store.log.sessions(scene) or list_pending_purges(memory.path):
        memory.purge(scene, session, confirm=True)


def wait_until_erased(memory, is_polling, scene, session):
    while session in memory.store.log.sessions(scene):
        is_polling.value = 1
        time.sleep(0.001)


def read_without_pause(memory, read_count, scene, stop):
    """Hold the graph lock in overlapping reads until `stop` is set, so that it is never free."""

    def read_until_stopped(delay_s):
        while not stop.value:
            memory.store.read_consistently(scene, lambda: time.sleep(delay_s))
            read_count.value += 1

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(read_until_stopped, [0.07, 0.11, 0.13, 0.17]))


def project_until_killed(memory, is_connected, scene):
    with _open_configured_store(memory, in_process_projector=True) as store:
        while True:
            store.wait_until_projected(scene)
            is_connected.value = 1
            time.sleep(0.001)


def replay_scene(memory, has_started, scene):
    with _open_configured_store(memory) as store:
        store.wait_until_projected(scene)
        has_started.value = 1
        replay_log(store, scene)


def save_snapshot(memory, _, scene):
    with _open_configured_store(memory, in_process_projector=True) as store:
        replay_log(store, scene)


def poll_counts(memory, read_count, scene, stop):
    """Read the scene's node counts until `stop` is set, and return every result."""
    results = []
    with _open_configured_store(memory) as store:
        while len(results) < 2 or not stop.value:
            results.append(store.read("query/counts", scene=scene))
            read_count.value = len(results)
            time.sleep(0.005)
        return [*results, store.read("query/counts", scene=scene)]


def find_mugs(memory, _, scene):
    return [(match.id, match.position, round(match.score, 4)) for match in memory.find("a mug", scene=scene)]


def check_and_resend(memory, _, scene, events, acknowledged_count):
    """Check that each acknowledged event is stored exactly once, and that resending `events` completes the log."""
    stored_keys = [(event.session, event.seq) for event in memory.store.log.read_events(scene)]
    lost_count = acknowledged_count - len(stored_keys)
    assert lost_count <= 0, f"{lost_count} acknowledged events are lost"
    assert stored_keys == [(event["session"], event["seq"]) for event in events[: len(stored_keys)]]
    assert memory.append(events) == (len(events) - len(stored_keys), len(stored_keys))
    assert list(memory.store.log.export_jsonl(scene)) == [validate_event(event)[1] + b"\n" for event in events]
    assert memory.verify(scene) == []


def verify_all_scenes(memory, _):
    return memory.verify()
