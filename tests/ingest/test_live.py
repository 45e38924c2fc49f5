"""The online observer, with a mock detector."""

import threading

import numpy as np
import pytest

from scenemem import SceneMemory
from scenemem.errors import SceneMemError
from scenemem.ingest.live import MAX_PENDING_KEYFRAMES, Observer, ObserverConfig
from scenemem.memory.dropped_frames import read_dropped_frames
from tests.support.synthetic_room import (
    INTRINSICS,
    assert_objects_detected,
    quantize_depth,
    read_frames,
    render_sequence,
    to_pose_vector,
)

pytestmark = pytest.mark.usefixtures("detector")


def observe_sequence(observer, convert_pose=lambda pose: pose, convert_depth=quantize_depth, frame_count=24):
    for time, pose, colour, depth in render_sequence(frame_count):
        observer.observe(colour, convert_depth(depth), INTRINSICS, convert_pose(pose), time)
        observer.flush()


def test_observed_frames_create_objects(memory, scene):
    for time, pose, colour, depth in render_sequence():
        memory.observe(colour, depth, [130, 130, 79.5, 59.5], to_pose_vector(pose), time, scene=scene)
        memory.observer(scene).flush()
    rows = memory.cypher("MATCH (o:Object {scene: $s}) RETURN o.label AS label ORDER BY label", {"s": scene})
    assert [row["label"] for row in rows] == ["bin", "crate"]


def test_observe_copies_frame_and_does_not_block_on_slow_model(store, detector):
    release = threading.Event()
    detector.before_detect = release.wait
    with Observer(store, "room", every_frame=True) as observer:
        buffer = np.empty_like(render_sequence()[0][2])
        for time, pose, colour, depth in render_sequence():
            buffer[:] = colour
            assert observer.observe(buffer, depth, INTRINSICS, pose, time)
        buffer[:] = 0
        release.set()
    frames = read_frames(store, "room")
    assert len(frames) == 24 - observer.dropped <= MAX_PENDING_KEYFRAMES + 1
    assert frames[-1].time == pytest.approx(render_sequence()[-1][0], abs=1e-4)
    assert frames[-1].detections


def test_dropped_keyframes_are_counted_in_the_store(store, detector):
    release = threading.Event()
    detector.before_detect = release.wait
    with Observer(store, "room", every_frame=True, config=ObserverConfig(queue_size=1)) as observer:
        for time, pose, colour, depth in render_sequence():
            observer.observe(colour, depth, INTRINSICS, pose, time)
        release.set()
    assert read_dropped_frames(store.path) == [("room", "queue_full", 24 - len(read_frames(store, "room")))]


def test_static_camera_is_sampled_each_second_and_nan_pose_is_skipped(store):
    _, pose, colour, depth = render_sequence()[0]
    with Observer(store, "room") as observer:
        assert not observer.observe(colour, depth, INTRINSICS, np.full((4, 4), np.nan), 0)
        assert sum(observer.observe(colour, depth, INTRINSICS, pose, index / 8) for index in range(24)) == 3
    assert read_frames(store, "room")[0].time > 1.7e9  # simulation time is offset to start now


def test_named_session_resumes_after_restart(store):
    for _ in range(2):
        with Observer(store, "room", "patrol", every_frame=True) as observer:
            observe_sequence(observer)
    assert_objects_detected(store, "room", frame_count=48)


@pytest.mark.parametrize(
    ("corruption", "message"),
    [
        ({"convert_pose": np.linalg.inv}, "fit only as world-to-camera"),
        ({"convert_pose": lambda pose: np.eye(4)[[0, 2, 1, 3]] @ np.diag([1, -1, 1, 1]) @ pose}, "up is y"),
        ({"convert_depth": lambda depth: quantize_depth(depth, 5000)}, "depth scale is wrong"),
    ],
)
def test_inconsistent_geometry_raises_and_retracts_session(corruption, message, store):
    with pytest.raises(SceneMemError, match=message), Observer(store, "room") as observer:
        observe_sequence(observer, frame_count=40, **corruption)
    assert list(store.log.read_events("room"))[-1].target == observer.session


def test_invalid_argument_is_named_in_error(store):
    time, pose, colour, depth = render_sequence()[0]
    with Observer(store, "room") as observer:
        for arguments, message in [
            ((colour / 255, depth, INTRINSICS, pose), "rgb must be"),
            ((colour, colour, INTRINSICS, pose), "depth must be"),
            ((colour, depth, [1, 2], pose), "Intrinsics are"),
            ((colour, depth, INTRINSICS, pose[:3, :3]), "a pose is"),
            ((colour, depth, INTRINSICS, pose, time * 1e9), "time must be in seconds"),
        ]:
            with pytest.raises(SceneMemError, match=message):
                observer.observe(*arguments)
    with pytest.raises(SceneMemError, match="depth_scale=1000"), Observer(store, "room") as observer:
        observer.observe(colour, depth * 1000, INTRINSICS, pose)


def test_observer_rejects_options_that_differ_from_those_in_effect(tmp_path):
    with SceneMemory(tmp_path) as memory:
        observer = memory.observer("room", labels=["crate", "bin"], check=False)
        assert memory.observer("room") is observer
        assert memory.observer("room", labels="crate, bin", people=False, check=False) is observer
        for options in ({"labels": ["cup"]}, {"people": True}, {"check": True}):
            with pytest.raises(SceneMemError, match=f"cannot take {next(iter(options))}="):
                memory.observer("room", **options)
        observer.close()
        assert memory.observer("room", people=True) is not observer
