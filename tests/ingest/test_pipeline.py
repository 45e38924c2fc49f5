"""Offline ingestion of rendered recordings, with a mock detector."""

import shutil
from itertools import pairwise

import numpy as np
import pytest

from scenemem.errors import SceneMemError
from scenemem.ingest import pipeline
from scenemem.ingest.options import PerceptionOptions, SourceOptions
from scenemem.ingest.pipeline import IngestPipelineConfig, ingest_recording
from tests.support.recording_readers import open_recording
from tests.support.synthetic_room import (
    MONDAY,
    assert_objects_detected,
    compute_orbit_pose,
    look_at,
    read_detections,
    read_frames,
    render_rgbd,
    write_recording_directory,
)


@pytest.fixture
def directory(orbit_directory):
    return orbit_directory


def dump_events(store, scene):
    return [event.model_dump(exclude={"scene"}) for event in store.log.read_events(scene)]


def read_waypoints(store, scene):
    return [event for event in store.log.read_events(scene) if event.type == "waypoint"]


def test_interrupted_ingest_resumes_with_same_instances_and_waypoint_chain(directory, store, detector):
    def interrupt():
        if detector.image_count == 13:
            raise KeyboardInterrupt

    def run_pipeline():
        recording, config = open_recording(directory), IngestPipelineConfig(window_keyframes=12)
        ingest_recording(store, recording, "room", None, SourceOptions(), PerceptionOptions(), config=config)

    detector.before_detect = interrupt
    with pytest.raises(KeyboardInterrupt):
        run_pipeline()
    detector.before_detect = lambda: None
    run_pipeline()
    assert detector.image_count == 25
    assert_objects_detected(store, "room")
    assert len({detection.instance.id for detection in read_detections(store, "room")}) == 2
    assert [bool(waypoint.edges) for waypoint in read_waypoints(store, "room")].count(False) == 1


def test_events_are_independent_of_batch_size(directory, run_ingest, store, detector, orbit_store):
    detector.batch_size = 7
    run_ingest(directory, "batched")
    assert dump_events(store, "batched") == dump_events(orbit_store, "room")


def test_frames_without_overlap_are_ingested_unvalidated(tmp_path, run_ingest, detector, caplog):
    caplog.set_level("INFO", "scenemem")
    poses = [look_at((0, 0, 1.5), (x, y, 0)) for x, y in ((3, 0), (0, 3), (-3, 0))]
    assert run_ingest(write_recording_directory(tmp_path, [(0, pose, *render_rgbd(pose)) for pose in poses])).added >= 3
    assert "too little motion or overlap" in caplog.text


def test_copy_of_recording_adds_no_events_and_loads_no_model(directory, run_ingest, detector, tmp_path, monkeypatch):
    first = run_ingest(directory)
    monkeypatch.setattr(pipeline, "load_models", None)
    second = run_ingest(shutil.copytree(directory, tmp_path / "copy", copy_function=shutil.copy))
    assert (second.session, second.added, second.skipped) == (first.session, 0, first.added)


def test_resume_with_different_geometry_is_rejected(directory, run_ingest, detector):
    run_ingest(directory)
    with pytest.raises(SceneMemError, match="other poses, times"):
        run_ingest(directory, up="y", check=False)


def test_recording_without_timestamps_starts_after_earlier_sessions(directory, run_ingest, store, detector):
    run_ingest(directory, session="monday", start=MONDAY)
    run_ingest(directory, session="later")
    times = [frame.time for frame in read_frames(store, "room")]
    assert times[0] == MONDAY
    assert times == sorted(set(times))
    assert run_ingest(directory, session="later").added == 0


def test_long_recording_is_subsampled_to_keyframes(tmp_path, run_ingest, store, detector):
    frames = [(0, pose, *render_rgbd(pose)) for pose in map(compute_orbit_pose, np.arange(80) / 8)]
    run_ingest(write_recording_directory(tmp_path, frames))
    assert 10 <= len(read_frames(store, "room")) <= 25
    assert 5 <= detector.image_count <= len(read_frames(store, "room"))


def test_people_are_reported_only_on_request(directory, run_ingest, store, detector, orbit_store):
    run_ingest(directory, people=True)
    assert {detection.label for detection in read_detections(orbit_store, "room")} == {"crate", "bin"}
    assert {detection.label for detection in read_detections(store, "room")} == {"crate", "bin", "person"}


def test_crops_are_stored_only_for_best_views(orbit_store):
    detections = read_detections(orbit_store, "room")
    crops = [detection.crop for detection in detections if detection.label == "bin" and detection.crop]
    assert 1 <= len(crops) <= 3
    assert orbit_store.log.read_image("room", crops[0]).startswith(b"\xff\xd8")


def test_waypoints_form_chain_on_floor(orbit_store):
    waypoints = read_waypoints(orbit_store, "room")
    assert len(waypoints) >= 7
    assert all(abs(waypoint.position[2]) < 0.03 for waypoint in waypoints)
    for earlier, later in pairwise(waypoints):
        assert (later.candidates[0].position, later.edges) == (earlier.position, [(0, 1)])


def test_ingest_command_creates_objects_and_route(directory, cli, memory, scene, detector):
    assert "up is z" in cli("ingest", directory, "--scene", scene).stderr
    rows = memory.cypher("MATCH (o:Object {scene: $s}) RETURN o.label AS label ORDER BY label", {"s": scene})
    assert [row["label"] for row in rows] == ["bin", "crate"]
    start, end = ((*compute_orbit_pose(step)[:2, 3], 0.0) for step in (0, 21))
    assert 3.5 < memory.route(start, end, scene=scene).length < 5.5
