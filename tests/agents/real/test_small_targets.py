"""Small objects in the agents' perception, with mock models."""

from contextlib import closing

import numpy as np
import pytest

from scenemem.agents.body import OBJECTNAV_CAMERA, Observation
from scenemem.agents.real.perception_adapter import PerceptionAdapter
from scenemem.agents.real.target_tracker import TargetTracker
from scenemem.agents.recorder import Recorder
from scenemem.memory.bootstrap import open_store
from tests.support.synthetic_room import compute_orbit_pose, read_detections, render_rgbd
from tests.support.tabletop_room import FURNITURE, MUG, load_colour_models

IMAGE_SHAPE = (300, 400)


@pytest.fixture(scope="module")
def views():
    views, intrinsics = [], OBJECTNAV_CAMERA.get_intrinsics(IMAGE_SHAPE)
    for pose in map(compute_orbit_pose, (0, 4, 8)):
        colour, depth = render_rgbd(pose, intrinsics, IMAGE_SHAPE, objects=FURNITURE | MUG)
        views.append(Observation(OBJECTNAV_CAMERA, pose, (*pose[:2, 3], 0), 0, depth, colour))
    return views


def is_at_mug(position):
    return np.linalg.norm(np.subtract(position, MUG["mug"][0])) < 0.06


def test_small_target_is_tracked_from_single_views_and_stored_with_its_embedding(tmp_path, views):
    adapter = PerceptionAdapter(load_colour_models())
    tracker, instance_ids = TargetTracker(adapter), set()
    with closing(open_store(tmp_path)) as store:
        with Recorder(store, "room", "walk", aligned=True) as recorder:
            adapter.open(recorder, "mug")
            for view in views:
                adapter.run_models(view)
                [mug] = [detection for detection in tracker.detect(view) if detection.label == "mug"]
                assert is_at_mug(mug.position) and mug.instance.names["mug"] > 0.9
                instance_ids.add(mug.instance.id)
        stored = [detection for detection in read_detections(store, "room") if detection.embedding]
    assert len(instance_ids) == 1
    assert [detection.label for detection in stored if is_at_mug(detection.position)] == ["mug"]


def test_small_objects_are_not_classified_for_a_large_target(tmp_path, views):
    adapter = PerceptionAdapter(load_colour_models())
    with closing(open_store(tmp_path)) as store, Recorder(store, "room", "walk", aligned=True) as recorder:
        adapter.open(recorder, "sofa")
        adapter.run_models(views[0])
        assert not any(instance.is_small_object for instance in adapter.segment_objects(views[0]))
