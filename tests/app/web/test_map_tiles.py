"""The dense map's tiles: their contents over time, and their cache."""

import shutil

import numpy as np
import pytest

from scenemem.memory.events import make_system_event_header
from scenemem.memory.keyframes import read_keyframes
from scenemem.memory.log import open_log
from scenemem.query.export.dense_map import DenseMapConfig
from scenemem.web.map_history import (
    NEVER,
    POINT_DTYPE,
    VERTEX_DTYPE,
    MapHistoryConfig,
    add_batch,
    roll_back,
    split_into_batches,
)
from scenemem.web.map_tile_files import ArrayFiles
from scenemem.web.map_tiles import MapTileBuilder, MapTileConfig
from tests.support.events import DAY_S, MONDAY_UNIX_S
from tests.support.keyframe_visits import FURNITURE, make_keyframe_visit

HISTORY = MapHistoryConfig(DenseMapConfig(0.06, 64, estimate_normals=True), max_batch_keyframes=3)
CONFIG = MapTileConfig(HISTORY, step_duration_s=0, keyframes_per_scan=5)
STEPS = (0, 14, 28, 42)
OLD_BIN_XY, NEW_BIN_XY = (0.3, 0.9), (-0.9, 0.5)
MOVED = FURNITURE | {"bin": ((*NEW_BIN_XY, 0.25), *FURNITURE["bin"][1:])}
MONDAY_NOON, TUESDAY_NOON = MONDAY_UNIX_S + 3600, MONDAY_UNIX_S + DAY_S + 3600


def make_visit(scene, session, objects=FURNITURE, **options):
    return make_keyframe_visit(scene, session, objects, steps=STEPS, **options)


def complete_index(builder):
    while (index := builder.update_index())["more"]:
        pass
    return index


def read_vertices(builder, level=0):
    """Return the vertices of all tiles of `level`, in the scene frame."""
    parts = []
    for x, y in [(-1, -1), (-1, 0), (0, -1), (0, 0)]:
        vertices = np.frombuffer(builder.read_tile(level, x, y), VERTEX_DTYPE).copy()
        vertices["position"] += HISTORY.fusion.get_origin((x << level, y << level))
        parts.append(vertices)
    return np.concatenate(parts)


def find_bin(vertices, time):
    """Return the x and y of the blue points that are shown at `time`, or None if there are none."""
    is_blue = (vertices["colour"][:, 2] > 200) & (vertices["colour"][:, 0] < 50) & (vertices["position"][:, 2] > 0.2)
    points = vertices["position"][is_blue & (vertices["since"] <= time) & (time < vertices["until"])][:, :2]
    assert not len(points) or np.ptp(points, axis=0).max() < 0.45
    return pytest.approx(points.mean(axis=0).tolist(), abs=0.15) if len(points) else None


def test_tiles_show_each_time_and_follow_the_log(memory, scene):
    monday, builder = make_visit(scene, "mon"), MapTileBuilder(memory.store, scene, CONFIG)
    for events in (monday[:-2], monday[-2:], make_visit(scene, "tue", MOVED, day=1, yaw_deg=70)):
        memory.append(events)
        index = complete_index(builder)
    fine, coarse = read_vertices(builder), read_vertices(builder, level=1)
    assert len(coarse) < len(fine) / 2
    for vertices in (fine, coarse):
        bins = [find_bin(vertices, time) for time in (0, MONDAY_NOON, TUESDAY_NOON)]
        assert bins == [None, list(OLD_BIN_XY), list(NEW_BIN_XY)]
    is_floor = (np.abs(fine["position"]) < (2, 2, 0.02)).all(axis=1)
    assert np.median(fine["normal"][is_floor, 2]) > 120
    sliced = np.frombuffer(builder.read_tile(0, 0, 0, min_z=0.2, max_z=0.4), VERTEX_DTYPE)["position"][:, 2]
    assert 0.2 <= sliced.min() < sliced.max() < 0.4

    assert builder.update_index(index["version"]) == {"version": index["version"], "more": False}
    restarted = MapTileBuilder(memory.store, scene, CONFIG).update_index()
    assert not restarted["more"]
    assert sorted(map(str, restarted["submaps"])) == sorted(map(str, index["submaps"]))  # with the same versions

    shutil.rmtree(ArrayFiles(memory.store, scene).directory)  # as a purge or a replay does
    complete_index(builder)
    assert read_vertices(builder).tobytes() == fine.tobytes()

    memory.append([{**make_system_event_header(scene, "corrections"), "type": "session_retracted", "target": "tue"}])
    assert not (read_vertices(builder)["since"] > MONDAY_NOON).any()  # even before the submaps are fused again
    complete_index(builder)
    assert find_bin(read_vertices(builder), TUESDAY_NOON) == list(OLD_BIN_XY)


def test_only_the_submaps_of_new_keyframes_are_fused(memory, scene):
    memory.append(make_visit(scene, "mon"))
    builder = MapTileBuilder(memory.store, scene, CONFIG)
    before = complete_index(builder)["submaps"]
    alignment, *events = make_keyframe_visit(scene, "annex", day=1, steps=[0])
    memory.append([alignment | {"translation": [10 * HISTORY.fusion.submap_side_m, 0, 0]}, *events])
    after = complete_index(builder)["submaps"]
    assert [submap for submap in after if submap["x"] < 5] == before
    assert len(after) > len(before)

    (ArrayFiles(memory.store, scene).directory / "0_0.npz").write_bytes(b"torn")
    assert builder.read_tile(0, 0, 0) == b""
    complete_index(builder)
    assert builder.read_tile(0, 0, 0)


def test_no_file_is_written_for_events_that_left_the_log(memory, scene):
    memory.append(make_keyframe_visit(scene, "mon", steps=[0]))
    files, head = ArrayFiles(memory.store, scene), memory.store.log.get_head(scene)
    files.save_arrays("purged", {"values": np.zeros(1)}, head._replace(checksum=head.checksum ^ 1))
    assert not files.directory.exists()
    assert files.directory.parent == memory.path / "index"


def test_a_recoloured_surface_has_each_colour_in_its_time_and_roll_back_is_exact(tmp_path):
    log, repainted = open_log(tmp_path), FURNITURE | {"crate": (*FURNITURE["crate"][:2], (0, 255, 0))}
    log.append(make_visit("home", "mon") + make_visit("home", "tue", repainted, day=1))
    states = [np.empty(0, POINT_DTYPE)]
    for index, batch in enumerate(split_into_batches(list(read_keyframes(log, "home")), HISTORY)):
        states.append(add_batch(states[-1], batch, index, np.zeros(3), HISTORY))
    assert [roll_back(states[-1], count).tobytes() for count in range(5)] == [state.tobytes() for state in states]
    vertices = states[-1]["vertex"]
    crate_top = vertices[(np.abs(vertices["position"] - (0, 0, 0.6)) < (0.3, 0.2, 0.02)).all(axis=1)]
    for time, expected_channel in ((MONDAY_NOON, 0), (NEVER - 1, 1)):
        shown = crate_top[(crate_top["since"] <= time) & (time < crate_top["until"])]
        assert np.mean(shown["colour"].argmax(axis=1) == expected_channel) > 0.9
