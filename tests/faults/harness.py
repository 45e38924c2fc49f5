"""Randomised fault injection on one store, with real processes and a real Neo4j.

python -m tests.faults.harness [--rounds N] [--seed N] [--only FAULT]

The seed determines the events, the faults and the delays. Where a delay ends in a process's work is not deterministic.
"""

import argparse
import itertools
import random
import shutil
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import psutil

from scenemem.errors import SceneMemError
from scenemem.memory.index.cache_file import get_cache_path
from scenemem.memory.log import open_local_log
from scenemem.memory.projector.snapshots import get_snapshot_path
from scenemem.memory.server import LocalServer
from scenemem.memory.server.processes import find_jvm, find_supervisor
from scenemem.memory.server.supervisor import DAEMON_MODULE
from scenemem.memory.validation import validate_event
from tests.support import fault_workloads as workloads
from tests.support.events import make_detection, make_frames, make_session_events
from tests.support.fault_workloads import WorkloadProcess
from tests.support.file_permissions import find_exposed_entries, find_files_containing, make_read_only, run_unprivileged
from tests.support.log_samples import PROCESS_CONTEXT, make_frame_events, wait_until
from tests.support.random_logs import generate_random_log

ROUNDS_PER_SCENE = 4
SECRET_LABEL = "telltale"  # occurs only in sessions that are purged
# Sampling weights, by FaultCampaign method. A round that restarts Neo4j takes as long as twenty others.
FAULT_WEIGHTS = {
    "kill_writer": 28.5,
    "kill_projector": 20,
    "fill_disk": 15,
    "read_during_replay": 7.5,
    "kill_replay": 10,
    "damage_snapshot": 10,
    "damage_index": 7,
    "refuse_large_event": 2,
    "export_read_only_backup": 2,
    "restore_backup": 0.7,
    "kill_purge": 0.7,
    "purge_during_reads": 0.5,
    "suspend_server": 1,
    "kill_supervisor": 0.5,
    "kill_neo4j": 0.7,
    "damage_graph": 0.8,
    "fill_neo4j_disk": 0.5,
}


class FaultCampaign:
    """Each fault method returns whether it took effect: a process may finish first, or stay under the size limit."""

    def __init__(self, store_path, seed):
        self.store_path, self.seed = store_path, seed
        self.server = LocalServer(store_path, with_daemon=True)
        self.round_counts, self.effective_counts = Counter(), Counter()

    def run_round(self, fault=None):
        """Append the next part of a scene under `fault`, or a random fault, and check the store's invariants."""
        round_index = self.round_counts.total()
        scene_index, part_index = divmod(round_index, ROUNDS_PER_SCENE)
        self.rng = random.Random(f"{self.seed} {round_index}")
        self.scene = f"scene-{scene_index}"
        all_events = _generate_scene_events(random.Random(f"{self.seed} scene {scene_index}"), self.scene)
        start, end = (len(all_events) * index // ROUNDS_PER_SCENE for index in (part_index, part_index + 1))
        self.acknowledged_count, self.events, self.new_events = start, all_events[:end], all_events[start:end]
        self.fault = fault or self.rng.choices(list(FAULT_WEIGHTS), list(FAULT_WEIGHTS.values()))[0]
        self.server.ensure_running()  # otherwise it could inherit a workload's file size limit
        self.round_counts[self.fault] += 1
        self.effective_counts[self.fault] += getattr(self, self.fault)()
        self.run_workload(workloads.check_and_resend, self.scene, self.events, self.acknowledged_count)
        assert find_exposed_entries(self.store_path) == []

    def start_workload(self, workload, *arguments, **options):
        return WorkloadProcess(workload, self.store_path, *arguments, **options)

    def run_workload(self, workload, *arguments):
        return self.start_workload(workload, *arguments).wait_for_result()

    def start_writer(self, *arguments, **options):
        """Start appending the round's new events in random batches."""
        count = len(self.new_events)
        boundaries = [0, *sorted(self.rng.sample(range(1, count), count // 3)), None]
        batches = [self.new_events[start:end] for start, end in itertools.pairwise(boundaries)]
        return self.start_workload(workloads.append_batches, batches, *arguments, **options)

    def append_new_events(self):
        self.start_writer().wait_for_result()
        self.acknowledged_count = len(self.events)

    def wait_for_random_progress(self, writer):
        writer.wait_for_progress(self.rng.randrange(len(self.new_events) * 2 // 3))
        time.sleep(self.rng.uniform(0, 0.002))

    def kill_writer(self):
        self.wait_for_random_progress(writer := self.start_writer(0.0003, self.rng.random() < 0.3))
        took_effect = writer.kill()
        self.acknowledged_count += writer.progress
        return took_effect

    def kill_projector(self):
        projectors = [
            self.start_workload(workloads.project_until_killed, self.scene).wait_for_progress(1)
            for _ in range(self.rng.randint(1, 2))
        ]
        self.wait_for_random_progress(writer := self.start_writer(0.005))
        took_effect = projectors.pop().kill()
        if self.rng.random() < 0.3:
            self.kill_daemon()
        writer.wait_for_result()
        self.acknowledged_count = len(self.events)
        return all([took_effect, *(projector.kill() for projector in projectors)])

    def fill_disk(self):
        """Limit the writer's file size to a value that the log's WAL reaches partway through."""
        size_limits = [0, *range(20_000, 300_000, 9_973)]
        writer = self.start_writer(0.0, self.rng.random() < 0.3, max_file_bytes=self.rng.choice(size_limits))
        error_traceback, error_type = writer.wait_for_outcome()
        assert not error_traceback or issubclass(error_type, SceneMemError | OSError), error_traceback
        assert not error_traceback or "damaged" not in error_traceback, error_traceback
        self.acknowledged_count += max(writer.progress, 0)
        return bool(error_traceback)

    def read_during_replay(self, kill=False):
        self.append_new_events()
        stop = PROCESS_CONTEXT.RawValue("b", 0)
        reader = self.start_workload(workloads.poll_counts, self.scene, stop).wait_for_progress(1)
        replay = self.start_workload(workloads.replay_scene, self.scene).wait_for_progress(1)
        time.sleep(self.rng.uniform(0, 0.15) * kill)
        took_effect = replay.kill() if kill else not replay.wait_for_result()
        stop.value = 1
        results = reader.wait_for_result()
        assert results == results[:1] * len(results), "a reader saw a partly rebuilt graph"
        return took_effect

    def kill_replay(self):
        return self.read_during_replay(kill=True)

    def damage_snapshot(self):
        midpoint = len(self.events) - len(self.new_events) // 2
        self.run_workload(workloads.check_and_resend, self.scene, self.events[:midpoint], self.acknowledged_count)
        self.acknowledged_count = midpoint
        self.run_workload(workloads.save_snapshot, self.scene)
        took_effect = self.corrupt_file(get_snapshot_path(self.store_path, self.scene))
        self.kill_daemon()  # so that its replacement loads the snapshot
        return took_effect

    def kill_daemon(self):
        for child in find_supervisor(self.server.directory).children():
            if DAEMON_MODULE in child.cmdline():
                child.kill()

    def damage_index(self):
        self.append_new_events()
        expected_matches = self.run_workload(workloads.find_mugs, self.scene)
        took_effect = self.corrupt_file(get_cache_path(self.store_path, self.scene))
        assert self.run_workload(workloads.find_mugs, self.scene) == expected_matches
        return took_effect

    def refuse_large_event(self):
        invalid_peak_rss = self.run_workload(workloads.measure_append_memory, self.new_events, None)
        self.acknowledged_count = len(self.events)
        with tempfile.TemporaryDirectory() as directory:
            workload = WorkloadProcess(workloads.measure_append_memory, directory, self.new_events, 0.25)
            assert invalid_peak_rss <= 2 * workload.wait_for_result()
        return True

    def export_read_only_backup(self):
        self.append_new_events()
        with tempfile.TemporaryDirectory() as directory:
            self.run_workload(workloads.back_up_store, backup := Path(directory))
            with make_read_only(backup):
                lines = run_unprivileged(backup, "export", "--scene", self.scene).stdout.splitlines()
        assert lines == [validate_event(event)[1] for event in self.events]
        return True

    def restore_backup(self):
        """Replace the store with a backup while a writer appends. It must be refused, and corrupt neither log."""
        start_count = self.acknowledged_count
        self.wait_for_random_progress(writer := self.start_workload(workloads.append_until_refused, self.new_events))
        self.acknowledged_count += writer.progress
        with tempfile.TemporaryDirectory(dir=self.store_path.parent) as directory:
            self.run_workload(workloads.back_up_store, backup := Path(directory, "backup"))
            old_store = self.store_path.rename(Path(directory, "old"))
            shutil.copytree(backup, self.store_path)
            error_traceback, _ = writer.wait_for_outcome()
            assert "open the store again" in error_traceback, error_traceback
            wait_until(lambda: not LocalServer(old_store).directory.is_server_alive())
            with closing((old_log := open_local_log(old_store)).database):
                assert old_log.get_head(self.scene).offset >= start_count + writer.progress
        return True

    def append_secret_session(self):
        """Append a session to a new scene, and project and index it. Return the scene and the session."""
        scene = f"purged-{self.round_counts.total()}"
        secret_events = make_session_events(scene, "tue", make_frames(5, make_detection(SECRET_LABEL, (1, 1, 1))))
        self.run_workload(workloads.append_batches, [make_frame_events(5, scene), secret_events])
        self.run_workload(workloads.find_mugs, scene)
        return scene, "tue"

    def finish_purge(self, scene, session):
        self.run_workload(workloads.purge_session, scene, session)
        assert find_files_containing(self.store_path, SECRET_LABEL.encode()) == []

    def kill_purge(self):
        """Kill a purge near its start, or just after its log transaction, and repeat it."""
        target = self.append_secret_session()
        watcher = self.start_workload(workloads.wait_until_erased, *target).wait_for_progress(1)
        purge = self.start_workload(workloads.purge_session, *target).wait_for_progress(1)
        if self.rng.random() < 0.8:
            watcher.wait_for_progress(2)  # returns when the workload ends
        time.sleep(self.rng.uniform(0, 0.05))
        took_effect = purge.kill()
        self.finish_purge(*target)
        watcher.wait_for_result()
        return took_effect

    def purge_during_reads(self):
        scene, session = self.append_secret_session()
        stop = PROCESS_CONTEXT.RawValue("b", 0)
        reader = self.start_workload(workloads.read_without_pause, scene, stop).wait_for_progress(4)
        self.run_workload(workloads.purge_session, scene, session)
        stop.value = 1
        reader.wait_for_result()
        self.server.stop()  # so that no file changes during the search
        self.finish_purge(scene, session)
        return True

    def get_jvm_process(self):
        return find_jvm(self.server.directory)

    def kill_neo4j(self):
        return self.inject_during_reads(self.get_jvm_process().kill)

    def kill_supervisor(self):
        return self.inject_during_reads(find_supervisor(self.server.directory).kill)

    def suspend_server(self):
        """Suspend a random subset of the supervisor, the JVM and the daemon."""
        supervisor = find_supervisor(self.server.directory)
        processes = list(dict.fromkeys([supervisor, self.get_jvm_process(), *supervisor.children()]))
        targets = self.rng.sample(processes, self.rng.randint(1, len(processes)))
        took_effect = self.inject_during_reads(lambda: [process.suspend() for process in targets])
        self.server.resume()  # no reader is blocked by a suspended supervisor alone
        return took_effect

    def fill_neo4j_disk(self):
        jvm = self.get_jvm_process()
        self.inject_during_reads(lambda: jvm.rlimit(psutil.RLIMIT_FSIZE, (1000, 1000)))
        took_effect = not jvm.is_running()
        if not took_effect:
            jvm.kill()
        return took_effect

    def inject_during_reads(self, inject_fault):
        """Call `inject_fault` while a workload alternates appends and reads. That workload must not fail."""
        self.wait_for_random_progress(writer := self.start_writer(0.0, True))
        inject_fault()
        took_effect = writer.progress < len(self.new_events)
        writer.wait_for_result()
        self.acknowledged_count = len(self.events)
        return took_effect

    def damage_graph(self):
        data_directory = self.server.directory.data_directory
        if self.rng.random() < 0.2:
            return self.inject_during_reads(lambda: shutil.rmtree(data_directory, ignore_errors=True))
        self.server.stop()
        files = sorted(path for path in data_directory.rglob("*") if path.is_file() and path.stat().st_size)
        return self.corrupt_file(self.rng.choice(files))

    def corrupt_file(self, path):
        if not path.exists():
            return False
        data = bytearray(path.read_bytes())
        offset, mode = self.rng.randrange(len(data)), self.rng.choice(["truncate", "flip_bit", "delete"])
        data[offset] ^= 1 << self.rng.randrange(8)
        path.unlink()
        if mode != "delete":
            path.write_bytes(data[:offset] if mode == "truncate" else data)
        return True


def _generate_scene_events(rng, scene):
    """Return a random log, interleaved with a second robot's frames, which have images."""
    events = generate_random_log(rng.random(), scene)
    camera_events = make_frame_events(40, scene, "camera", with_images=True)
    insertion_indexes = sorted(rng.randint(0, len(events)) for _ in camera_events)
    for inserted_count, (index, event) in enumerate(zip(insertion_indexes, camera_events, strict=True)):
        events.insert(index + inserted_count, event)
    return events


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=FAULT_WEIGHTS)
    options = parser.parse_args()
    campaign = FaultCampaign(Path(tempfile.mkdtemp(prefix="scenemem-faults-")), options.seed)
    print(f"The store is {campaign.store_path}, and is kept if a round fails.")
    try:
        for round_number in range(1, options.rounds + 1):
            campaign.run_round(options.only)
            print(f"Round {round_number} passed: {campaign.fault}", flush=True)
        problems = campaign.run_workload(workloads.verify_all_scenes)
        assert not problems, problems
    finally:
        for child in PROCESS_CONTEXT.active_children():
            child.kill()
        campaign.server.stop()
        for fault, count in campaign.round_counts.most_common():
            print(f"{fault:20}{count:5} rounds, {campaign.effective_counts[fault]:5} took effect")
    shutil.rmtree(campaign.store_path)
    print(f"All {options.rounds} rounds passed, and every scene verifies.")


if __name__ == "__main__":
    main()
