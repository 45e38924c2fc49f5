"""Revisits of a ray-cast room, from the frontend through the fold: what runs, what is stored and what changes."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from scenemem.ingest.models.detector import BoundingBox2D
from scenemem.ingest.options import PerceptionOptions
from scenemem.ingest.perception.change_detection.reference_map import (
    ReferenceMap,
    ReferenceMapConfig,
    read_reference_maps,
)
from scenemem.ingest.perception.frontend import PerceptionFrontend
from scenemem.memory.events import Frame
from scenemem.memory.keyframes import read_keyframes
from tests.support.events import FoldHarness
from tests.support.synthetic_room import MONDAY, compute_orbit_pose
from tests.support.tabletop_room import (
    ENVELOPE,
    FRONT_POSE,
    MUG,
    ORBIT_STEPS,
    SHOE,
    ingest_orbit,
    load_colour_models,
    make_transform,
    render_frame,
)

REBOOTED = [make_transform(1.2, (3.0, -1.0, 0.2))] * len(ORBIT_STEPS)
MOVED_MUG = {"mug": ((-0.3, -0.2, 0.74), *MUG["mug"][1:])}


def refuse_to_load():
    pytest.fail("the models were loaded")


@pytest.fixture(scope="module")
def first_visit(tmp_path_factory):
    harness = FoldHarness(tmp_path_factory.mktemp("first_visit"))
    ingest_orbit(harness, 0, MUG | SHOE)
    return list(harness.log.export_jsonl())


@pytest.fixture
def harness(tmp_path, first_visit):
    harness = FoldHarness(tmp_path)
    harness.log.append(first_visit)
    harness.runner.fold_to_offset(harness.log.get_head("scene").offset)
    return harness


def test_a_revisit_follows_a_moved_mug_and_misses_a_removed_shoe(harness):
    mug_id = harness.get_object("mug").id
    ingest_orbit(harness, 1, MOVED_MUG, transforms=REBOOTED)
    mug, shoe = harness.get_object("mug"), harness.get_object("shoes")
    assert (mug.id, mug.status, shoe.status) == (mug_id, "present", "missing")
    assert mug.position == pytest.approx(MOVED_MUG["mug"][0], abs=0.03)
    assert harness.log.read_image("scene", shoe.states[-1].picture)
    ingest_orbit(harness, 2, MOVED_MUG, models=refuse_to_load)
    assert harness.get_object("mug").last_session == "day2"


def test_an_unchanged_revisit_loads_no_model_stores_no_image_and_keeps_each_id(harness):
    ids, images = set(harness.runner.tables.objects), harness.log.list_image_hashes("scene")
    frames = ingest_orbit(harness, 1, MUG | SHOE, models=refuse_to_load, transforms=REBOOTED)
    assert (set(harness.runner.tables.objects), harness.log.list_image_hashes("scene")) == (ids, images)
    assert [frame.view is not None for frame in frames] == [False] * (len(frames) - 1) + [True]
    mug = harness.get_object("mug")
    assert (mug.last_session, len(mug.states)) == ("day1", 1)
    assert mug.position == pytest.approx(MUG["mug"][0], abs=0.03)


def test_a_mug_that_moves_after_an_unchanged_revisit_keeps_its_id(harness):
    mug_id = harness.get_object("mug").id
    ingest_orbit(harness, 1, MUG | SHOE, models=refuse_to_load)
    ingest_orbit(harness, 2, MOVED_MUG | SHOE)
    assert harness.get_object("mug").id == mug_id
    assert harness.get_object("mug").position == pytest.approx(MOVED_MUG["mug"][0], abs=0.03)


def test_a_confirming_session_makes_its_objects_without_the_first(harness):
    ingest_orbit(harness, 1, MUG | SHOE, models=refuse_to_load)
    harness.append_correction("session_retracted", target="day0")
    harness.runner.fold_to_offset(harness.log.get_head("scene").offset)
    assert sorted(row.label for row in harness.runner.tables.objects.values()) == ["mug", "shoes"]


def test_a_flat_object_appears_and_goes_missing(harness):
    ingest_orbit(harness, 1, MUG | SHOE | ENVELOPE)
    assert harness.get_object("papers").appeared
    ingest_orbit(harness, 2, MUG | SHOE)
    assert harness.get_object("papers").status == "missing"


def test_other_options_run_the_models_again(harness):
    frames = ingest_orbit(harness, 1, MUG | SHOE, options=PerceptionOptions(threshold=0.5))
    assert sum(bool(detection.embedding) for frame in frames for detection in frame.detections) == 2
    assert len(harness.runner.tables.objects) == 2


def test_without_keyframes_small_objects_are_found_and_no_image_is_stored(tmp_path):
    harness = FoldHarness(tmp_path)
    ingest_orbit(harness, 0, MUG, models=partial(load_colour_models, store_images=False))
    assert harness.get_object("mug").position == pytest.approx(MUG["mug"][0], abs=0.03)
    assert not harness.log.list_image_hashes("scene")


def run_frontend(frames, models, **options):
    frontend = PerceptionFrontend("scene", "day0", models, **options)
    frontend.add_frames([replace(frame, index=index, time=MONDAY + index) for index, frame in enumerate(frames)])
    return frontend.finish_session()


def test_a_static_camera_stores_few_keyframes():
    events = run_frontend([render_frame(FRONT_POSE, MUG)] * 12, load_colour_models)
    assert sum(bool(event.get("keyframe")) for event in events) == 1


def test_a_transient_that_the_detector_misses_is_masked_in_the_keyframe(tmp_path):
    passer_by = {"passer-by": ((0.0, 0.0, 1.1), (0.4, 0.4, 0.8), (255, 0, 0))}
    frames = [render_frame(compute_orbit_pose(step), passer_by if step == 20 else {}) for step in ORBIT_STEPS]
    harness = FoldHarness(tmp_path)
    harness.log.append(run_frontend(frames, load_colour_models, every_frame=True))

    def count_red_pixels(image):
        return np.count_nonzero(image[..., 0].astype(int) - image[..., 1] > 150)

    stored_count = sum(count_red_pixels(keyframe.load_colour()) for keyframe in read_keyframes(harness.log, "scene"))
    assert stored_count < 0.15 * count_red_pixels(frames[5].colour)


def test_a_small_object_beside_a_person_stores_no_crop(monkeypatch):
    models, frames = load_colour_models(), [render_frame(FRONT_POSE, MUG | SHOE, seed) for seed in range(3)]
    rows, columns = np.nonzero(frames[0].colour[..., 2] - frames[0].colour[..., 0].astype(int) > 100)
    person = BoundingBox2D("person", 0.9, (columns.max() + 2, rows.min() - 40, columns.max() + 30, rows.max()))
    monkeypatch.setattr(models.detector, "detect", lambda images, _min_score: [[person]] * len(images))
    events = [Frame(**event) for event in run_frontend(frames, models) if event["type"] == "frame"]
    assert {detection.label for frame in events for detection in frame.detections} == {"shoes"}


def test_a_room_of_the_same_shape_with_other_furniture_is_not_taken_for_the_known_one(harness):
    furniture = {"table": ((0.0, 0.0, 0.01), (0.1, 0.1, 0.02), (120, 80, 40))}
    furniture |= {"cabinet": ((-1.5, -1.8, 1.0), (2.0, 0.6, 2.0), (250, 250, 250))}
    frames = ingest_orbit(harness, 1, furniture, transforms=[make_transform(0.0, (30.0, 0.0, 0.0))] * len(ORBIT_STEPS))
    assert not any(frame.registration for frame in frames)


def test_an_improbable_object_is_not_reported_missing(tmp_path, first_visit):
    events = [json.loads(line) for line in first_visit]
    for detection in (detection for event in events for detection in event.get("detections", ())):
        detection["score"] = 0.4 if detection["label"] == "shoes" else detection["score"]
    harness = FoldHarness(tmp_path)
    harness.log.append(events)
    ingest_orbit(harness, 1, MUG, models=refuse_to_load)
    assert harness.get_object("shoes").status == "present"


def test_a_submap_has_only_the_keyframes_near_the_camera(harness):
    offset = make_transform(0.0, (100.0, 0.0, 0.0))
    (reference,) = read_reference_maps(harness.log, "scene", "next", PerceptionOptions().fingerprint)
    (record,) = reference.records
    copies = [replace(frame, world_from_camera=offset @ frame.world_from_camera) for frame in record.keyframes]
    config = replace(reference.config, max_overview_keyframes=len(copies))
    building = ReferenceMap("day0", [replace(record, keyframes=record.keyframes + copies)], "", config)
    submap = building.select_submap(np.zeros((1, 3)))
    assert submap.cloud.points == pytest.approx(reference.cloud.points)
    assert building.select_submap(np.full((1, 3), 0.5)) is submap
    assert building.select_submap(np.array([[100.0, 0, 1]])).cloud.points[:, 0].min() > 90
    assert len(building.overview.records[0].keyframes) == len(copies)
    assert np.ptp(building.overview.cloud.points[:, 0]) > 100


def test_a_revisit_is_relocalised_through_the_overview_and_compared_with_a_submap(harness):
    config = ReferenceMapConfig(submap_cell_m=1.0, submap_radius_m=1.5, max_overview_keyframes=4)
    ingest_orbit(harness, 1, MUG, transforms=REBOOTED, map_config=config)
    assert harness.get_object("shoes").status == "missing"
