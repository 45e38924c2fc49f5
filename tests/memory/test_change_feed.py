"""A cache that is updated from the change feed equals one that is loaded from scratch."""

import random

import numpy as np
import pytest

from scenemem.memory.index.lookup_cache import LOOKUP_CACHE_QUERY, LookupCache
from scenemem.memory.index.text_index import TextIndex
from scenemem.memory.projector.config import ProjectorConfig, WriterConfig
from scenemem.memory.replay import replay_log
from scenemem.query.lookup.scene_index import SceneIndex
from scenemem.query.routes.place_graph_cache import PlaceGraphCache
from tests.support.events import make_detection, make_frames, make_session_events, make_view_frames, make_waypoint_path
from tests.support.random_logs import generate_random_log

TEXT_COLUMNS = ("category", "name", "kind", "label", "looks", "text")
REFERENCED_TABLES = {"room": "rooms", "place": "places", "start": "places", "end": "places"}
REFERENCED_TABLES |= dict.fromkeys(("object", "upper", "lower"), "objects")


def decode_cache(cache):
    def decode_value(column, value):
        if column in REFERENCED_TABLES:
            return cache.get_tables()[REFERENCED_TABLES[column]].keys[value]
        return cache.text_index.texts[value] if column in TEXT_COLUMNS else str(value)

    return {
        (name, table.keys[row], column): decode_value(column, table[column][row])
        for name, table in cache.get_tables().items()
        for row in np.flatnonzero(table["alive"])
        for column in table.column_names
    }


def list_edge_segments(graph_cache, scene):
    place_graph = graph_cache.get_graph(scene, None)
    return sorted(sorted(endpoints) for endpoints in place_graph.vertices[place_graph._segments].tolist())


@pytest.mark.parametrize(("seed", "max_tombstones"), [(0, 1000), (1, 1000), (2, 1000), (3, 2), (4, 2)])
def test_incremental_caches_equal_full_reload_on_random_logs(
    memory, open_configured_store, scene, seed, max_tombstones
):
    store = open_configured_store(projector_config=ProjectorConfig(writer=WriterConfig(max_tombstones=max_tombstones)))
    rng, events, embedder = random.Random(seed), generate_random_log(seed, scene), memory.lookup.embedder
    index, graph_cache = SceneIndex(store, scene, embedder), PlaceGraphCache(store)
    for end in [*range(8, len(events), 8), len(events)]:
        store.append(events[:end])
        store.wait_until_projected(scene)
        if rng.random() < 0.1:
            replay_log(store, scene)
        if rng.random() < 0.6 or end == len(events):
            fresh = LookupCache(TextIndex(embedder))
            fresh.apply_changes(store.read_changes(LOOKUP_CACHE_QUERY, scene, None))
            assert decode_cache(index.update_cache()) == decode_cache(fresh)
            assert list_edge_segments(graph_cache, scene) == list_edge_segments(PlaceGraphCache(store), scene)


def test_reobservation_reuses_scene_arrays_and_place_graph(memory, scene):
    memory.append(
        make_session_events(
            scene,
            "mon",
            make_waypoint_path([(0, 0, 0), (3, 0, 0)]) + make_view_frames(make_detection("mug", (2, 1, 1))),
        )
    )
    index, graph_cache = SceneIndex(memory.store, scene, memory.lookup.embedder), PlaceGraphCache(memory.store)
    arrays, place_graph = index.get_grounder(None).arrays, graph_cache.get_graph(scene, None)
    memory.append(make_session_events(scene, "mon", make_frames(12, make_detection("mug", (2.2, 1, 1))), first_seq=100))
    assert index.get_grounder(None).arrays is arrays and graph_cache.get_graph(scene, None) is place_graph
    assert arrays.position[1].tolist() == [2.1, 1, 1]
