"""The scene index is a cache: updated incrementally, saved atomically, and rebuilt when it is invalid."""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from scenemem.errors import SceneMemError
from scenemem.memory.index import cache_file, text_embedder
from scenemem.memory.index.text_embedder import TextEmbedder
from scenemem.query.lookup import Lookup

QUERIES = ["mug", "the lamp by the couch", "the towel upstairs", "the red basket", "a bed"]


def run_queries(lookup, scene):
    return [lookup.find(text, scene=scene) for text in QUERIES]


def make_detection_frames(house, scene, label, seq):
    detections = [{"label": label, "score": 0.9, "position": (50 + seq, 0, 1)}]
    frame = {"type": "frame", "scene": scene, "session": "mon", "position": (50, 0, 1), "detections": detections}
    return [{**frame, "seq": 1000 + 3 * seq + repeat, "time": house.monday_unix_s + 1000 + seq} for repeat in range(3)]


@pytest.fixture
def index_path(memory, house, scene):
    memory.append(house.make_session(scene))
    memory.lookup.refresh_index(scene)
    return cache_file.get_cache_path(memory.path, scene)


@pytest.fixture
def make_lookup(memory):
    """A factory of `Lookup`s that start from the index file, as another process would."""
    return lambda: Lookup(memory.store, memory.lookup.embedder)


@pytest.mark.parametrize("corruption", ["truncated", "bit_flip", "empty", "deleted"])
def test_corrupt_index_is_rebuilt_with_same_results(memory, scene, index_path, make_lookup, corruption):
    expected, content = run_queries(memory.lookup, scene), bytearray(index_path.read_bytes())
    content[len(content) // 2] ^= 1
    if corruption == "deleted":
        shutil.rmtree(index_path.parent)
    else:
        index_path.write_bytes(
            {"truncated": index_path.read_bytes()[:-9], "bit_flip": content, "empty": b""}[corruption]
        )
    assert cache_file.load_cache(index_path, TextEmbedder()) is None
    assert run_queries(make_lookup(), scene) == expected
    assert cache_file.load_cache(index_path, TextEmbedder()).version == memory.store.get_version(scene)


def test_current_index_needs_no_change_feed_or_model(memory, scene, index_path, monkeypatch):
    monkeypatch.setattr(memory.store, "read_changes", None)
    monkeypatch.setattr(text_embedder, "_load_model", None)
    assert Lookup(memory.store).find("the mug by the sink", scene=scene)[0].label == "mug"


def test_incremental_update_equals_rebuild(memory, house, scene, index_path, make_lookup, monkeypatch):
    updates, read_changes = [], memory.store.read_changes
    monkeypatch.setattr(memory.store, "read_changes", lambda *args: updates.append(read_changes(*args)) or updates[-1])
    lookup = make_lookup()
    for seq, label in enumerate(["guitar", "mug"]):
        memory.append(make_detection_frames(house, scene, label, seq))
        assert lookup.find(label, scene=scene, near=(50, 0, 1))[0].position == (50 + seq, 0, 1)
    assert [update.is_full for update in updates] == [False] * 2
    assert updates[1].columns["objects"]["label"] == ["guitar", "mug"]  # the change feed repeats the last change
    incremental_results = run_queries(lookup, scene)
    lookup.close()
    assert cache_file.load_cache(index_path, TextEmbedder()).version == memory.store.get_version(scene)
    index_path.unlink()
    assert run_queries(make_lookup(), scene) == incremental_results


def test_index_is_invalidated_by_different_model(memory, scene, index_path, tmp_path):
    (tmp_path / "other").symlink_to(text_embedder._download_model(text_embedder.DEFAULT_MODEL))
    other_embedder = TextEmbedder(str(tmp_path / "other"))
    assert cache_file.load_cache(index_path, other_embedder) is None
    assert Lookup(memory.store, other_embedder).find("sofa", scene=scene)[0].label == "couch"
    assert cache_file.load_cache(index_path, other_embedder)


def test_close_does_not_restore_purged_data(external_memory, house, scene):
    memory, index_path = external_memory, cache_file.get_cache_path(external_memory.path, scene)
    memory.append(house.make_session(scene))
    memory.lookup.refresh_index(scene)
    memory.append([{**event, "session": "tue"} for event in make_detection_frames(house, scene, "diary", 0)])
    lookup = Lookup(memory.store, memory.lookup.embedder)
    assert lookup.find("diary", scene=scene)
    memory.purge(scene, "tue", confirm=True)
    lookup.close()
    assert not index_path.exists() or b"diary" not in index_path.read_bytes()
    assert memory.find("diary", scene=scene) == []
    memory.lookup.refresh_index(scene)
    assert b"diary" not in index_path.read_bytes()


def test_concurrent_threads_read_their_own_writes(memory, house, scene, index_path):
    def write_and_find(seq):
        memory.append(make_detection_frames(house, scene, "guitar", 2 * seq))
        return len(memory.find("guitar", scene=scene, near=(50 + 2 * seq, 0, 1), within=0.1))

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(write_and_find, range(12))) == [1] * 12


def test_cached_model_works_offline_and_is_batch_invariant(memory, monkeypatch):
    texts = ["sofa", "couch", "a giraffe by the river at dawn"]
    batched = memory.lookup.embedder.embed(texts)
    monkeypatch.setattr(socket, "socket", None)
    offline = TextEmbedder()
    assert np.concatenate([offline.embed([text]) for text in texts]) == pytest.approx(batched, abs=1e-5)
    assert batched[0] @ batched[1] > 0.7 > 0.3 > batched[0] @ batched[2]


def test_model_directory_without_model_is_named_in_error(tmp_path):
    with pytest.raises(SceneMemError, match=tmp_path.name):
        TextEmbedder(str(tmp_path)).embed(["mug"])
