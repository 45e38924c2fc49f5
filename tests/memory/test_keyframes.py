import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from scenemem.memory.geometry.camera import Intrinsics
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.keyframes import encode_keyframe, read_keyframes
from scenemem.memory.log import open_log
from tests.support.events import FACING_X_QUATERNION, make_frames, make_session_events


def make_view(shape=(48, 64), seed=0):
    depth = np.random.default_rng(seed).uniform(0.2, 6, shape)
    return PosedDepth.from_pose(depth, Intrinsics.from_fov(1.2, 1.0, shape), np.eye(4))


def make_keyframe_frames(view, colour=None):
    return make_frames(1, orientation=FACING_X_QUATERNION, keyframe=encode_keyframe(view, colour))


def test_depth_colour_and_pose_survive_export_and_import(tmp_path):
    (tmp_path / "copy").mkdir()
    view, colour = make_view(), np.full((960, 1280, 3), (200, 40, 10), np.uint8)
    log, copy = open_log(tmp_path), open_log(tmp_path / "copy")
    log.append(make_session_events("home", "mon", make_keyframe_frames(view, colour)))
    copy.append(lines := list(log.export_jsonl()))
    [keyframe] = read_keyframes(copy, "home")
    assert json.loads(lines[0])["keyframe"]["colour"].startswith("data:image/jpeg;base64,")
    assert keyframe.load_depth().depth == pytest.approx(view.depth * (view.depth < 5), abs=0.0021)
    assert keyframe.load_depth().to_camera_frame(np.array([2.0, 0, 1])) == pytest.approx([0, 0, 2])
    assert keyframe.load_colour().shape == (480, 640, 3)
    assert keyframe.load_colour()[9, 9] == pytest.approx([200, 40, 10], abs=4)


def test_images_of_noise_are_within_the_size_limit():
    colour = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (640, 640, 3))
    keyframe = encode_keyframe(make_view((399, 399)), colour)
    assert max(len(keyframe.depth), len(keyframe.colour)) <= 2**19


def test_keyframes_are_found_through_an_index_that_an_older_log_gains_on_its_first_write(tmp_path):
    log = open_log(tmp_path)
    for name in ("mon", "tue"):
        log.append(make_session_events("home", name, make_frames(2) + make_keyframe_frames(make_view())))
    log.database.close()
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as connection:
        connection.execute("DROP INDEX keyframes")
    log = open_log(tmp_path)
    assert [(keyframe.session, keyframe.seq) for keyframe in read_keyframes(log, "home")] == [("mon", 2), ("tue", 2)]
    log.append(make_session_events("home", "wed", make_frames(1)))
    statements = []
    log.database._connection.set_trace_callback(statements.append)
    assert [log.find_keyframe_offsets("home", name) for name in (None, "tue")] == [
        [(3, "mon"), (6, "tue")],
        [(6, "tue")],
    ]
    for statement in statements.copy():
        assert "INDEX keyframes" in log.database.execute(f"EXPLAIN QUERY PLAN {statement}")[0][-1]
