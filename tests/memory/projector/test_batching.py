"""The projection is independent of how events were batched, and of process restarts."""

import random
from contextlib import closing

import pytest

from scenemem.memory.bootstrap import open_store
from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.log import open_log
from scenemem.memory.projector import snapshots
from scenemem.memory.projector.config import FoldCacheConfig, ProjectorConfig, WriterConfig
from scenemem.memory.replay import replay_log
from scenemem.memory.rows import SceneTables
from scenemem.memory.verify import verify_store
from tests.support.random_logs import generate_random_log


def sample_split_offsets(rng, length, count):
    return [*sorted(rng.sample(range(1, length), min(count, length - 1))), length]


def fold_in_one_batch(log, offset):
    runner = FoldRunner(log, "scene")
    runner.fold_to_offset(offset)
    return runner.tables


@pytest.mark.parametrize("seed", range(15))
def test_fold_is_independent_of_batch_boundaries(tmp_path, seed):
    rng, events, log = random.Random(seed), generate_random_log(seed), open_log(tmp_path)
    log.append(events)
    runner, replica = FoldRunner(log, "scene"), SceneTables()
    for offset in sample_split_offsets(rng, len(events), rng.choice([3, 20, 200])):
        diff = runner.fold_to_offset(offset, amendment_horizon=len(events) if seed % 4 == 0 else None)
        for table, rows in diff.after.to_dict().items():
            for key, row in rows.items():
                assert getattr(replica, table).pop(key, None) == getattr(diff.before, table)[key] != row
                if row:
                    getattr(replica, table)[key] = row
        if rng.random() < 0.1:
            runner = FoldRunner(log, "scene", snapshots.deserialize_state(snapshots.serialize_state(runner.progress)))
    assert replica == runner.tables == fold_in_one_batch(log, len(events))


@pytest.mark.parametrize("seed", range(100, 106))
def test_incremental_projection_with_restarts_equals_replay(open_configured_store, scene, seed):
    config = ProjectorConfig(
        chunk_events=20,
        writer=WriterConfig(max_transaction_size=30 if seed % 2 else 30_000),
        fold_cache=FoldCacheConfig(min_snapshot_interval_events=10),
    )
    store = open_configured_store(projector_config=config)
    rng, events, start = random.Random(seed), generate_random_log(seed, scene), 0
    for end in sample_split_offsets(rng, len(events), 12):
        with closing(open_store(store.path, in_process_projector=True, projector_config=config)) as restarted:
            appender, reader = (rng.choice([store, restarted]) for _ in "ab")
            appender.append(events[max(start - 2, 0) : end])
            reader.wait_until_projected(scene)
        start = end
    assert verify_store(store, scene) == []
    replay_log(store, scene)
    assert verify_store(store, scene) == []
