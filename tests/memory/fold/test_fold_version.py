"""Graphs and snapshots are reused while FOLD_VERSION is unchanged, so the fold's output must not change without it."""

import hashlib
import json

from scenemem.memory.fold import FOLD_VERSION
from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.fold.scene_state import SceneState
from scenemem.memory.log import open_log
from scenemem.memory.projector import snapshots
from tests.support.random_logs import generate_random_log

PINNED = (19, "bb0da5fd406b09aa")


def test_fold_output_matches_pinned_digest(tmp_path):
    log, digest = open_log(tmp_path), hashlib.sha256()
    for seed in range(20):
        events = generate_random_log(seed, f"scene {seed}")
        log.append(events)
        runner = FoldRunner(log, f"scene {seed}")
        runner.fold_to_offset(len(events))
        digest.update(json.dumps([sorted(rows.values()) for rows in runner.tables.to_dict().values()]).encode())
    actual = (FOLD_VERSION, digest.hexdigest()[:16])
    assert actual == PINNED, "if the change is intended, increment FOLD_VERSION and update PINNED"


def test_snapshot_with_unknown_class_is_ignored(tmp_path, monkeypatch):
    snapshots.save_snapshot(tmp_path / "saved", SceneState())
    assert isinstance(snapshots.load_snapshot(tmp_path / "saved"), SceneState)
    monkeypatch.delattr("scenemem.memory.fold.scene_state.SceneState")
    assert snapshots.load_snapshot(tmp_path / "saved") is None
