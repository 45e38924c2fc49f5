"""End-to-end change detection, from rendered RGB-D frames to changes and their evidence images."""

import io

import numpy as np
import pytest
from PIL import Image

from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame
from scenemem.ingest.perception.frontend import PerceptionFrontend
from scenemem.ingest.perception.models import PerceptionModels
from tests.support.synthetic_room import (
    INTRINSICS,
    MONDAY,
    OBJECTS,
    ColourDetector,
    compute_orbit_pose,
    read_frames,
    render_rgbd,
)

DAY_S = 86_400
ORBIT = [compute_orbit_pose(step) for step in range(20)]
BIN_COLOUR = OBJECTS["bin"][2]
PERSON_COLOUR = OBJECTS["person"][2]


def run_session(scene, session, day, poses, *, removed=(), detector=None, people=False, every_frame=True):
    """Return a session's events. `removed` lists the objects not to render, or returns them for a frame index."""
    models = PerceptionModels(detector or ColourDetector(), keep_people=people)
    frontend = PerceptionFrontend(scene, session, models, every_frame=every_frame)
    for index, pose in enumerate(poses):
        removed_labels = removed(index) if callable(removed) else removed
        images = render_rgbd(
            pose, objects={label: box for label, box in OBJECTS.items() if label not in removed_labels}
        )
        frontend.add_frames([RgbdFrame(index, MONDAY + day * DAY_S + index, pose, *images, INTRINSICS)])
    return frontend.finish_session()


def compute_colour_fraction(colour, jpeg):
    return (np.abs(np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB"), int) - colour).max(-1) < 60).mean()


def list_changes(memory, scene, **interval):
    return [(change.kind, change.label) for change in memory.changes(scene=scene, **interval)]


def test_missing_object_has_before_and_after_images(memory, scene, cli, tmp_path):
    memory.append(run_session(scene, "mon", 0, ORBIT) + run_session(scene, "tue", 1, ORBIT, removed=["bin"]))
    assert list_changes(memory, scene) == [("missing", "bin")]
    history = memory.history("the bin", scene=scene)
    before, after = (memory.picture(history.id, scene=scene, view=view) for view in ("before", "after"))
    assert compute_colour_fraction(BIN_COLOUR, before) > 0.01 > 0 == compute_colour_fraction(BIN_COLOUR, after)
    assert [memory.picture(history.id, scene=scene, view=state.picture) for state in history.states] == [before, after]
    assert memory.tools(scene=scene).call("picture", {"object": history.id, "view": "after"}).jpeg == after
    cli("history", history.id, "--scene", scene, "--before", tmp_path / "before.jpg")
    assert (tmp_path / "before.jpg").read_bytes() == before
    assert memory.verify(scene) == []


def test_detector_false_negatives_cause_no_changes(memory, scene):
    monday = run_session(scene, "mon", 0, ORBIT, detector=ColourDetector(missed_labels=["crate"]))
    tuesday = run_session(scene, "tue", 1, ORBIT, detector=ColourDetector(missed_labels=["bin"]))
    memory.append(monday + tuesday)
    assert list_changes(memory, scene, since="2027-01-01") == []


def test_object_in_previously_free_space_is_reported_as_appeared(memory, scene):
    memory.append(run_session(scene, "mon", 0, ORBIT, removed=["bin"]) + run_session(scene, "tue", 1, ORBIT))
    assert list_changes(memory, scene, since="2027-01-01") == [("appeared", "bin")]


def test_static_camera_stores_few_frames_and_detects_removal(memory, scene):
    events = run_session(
        scene, "mon", 0, [ORBIT[3]] * 100, removed=lambda index: ["bin"] * (index >= 50), every_frame=False
    )
    frames = [event for event in events if event["type"] == "frame"]
    assert (len(frames), frames[-1]["seq"]) == (27, 198)
    assert sum("picture" in frame for frame in frames) <= 3
    memory.append(events)
    assert list_changes(memory, scene) == [("missing", "bin")]


@pytest.mark.parametrize("people", [False, True])
def test_people_are_redacted_unless_requested(people, store):
    store.append(run_session("room", "mon", 0, ORBIT, people=people))
    fractions = [
        compute_colour_fraction(PERSON_COLOUR, store.log.read_image("room", image_hash))
        for image_hash in store.log.list_image_hashes("room")
    ]
    assert len(fractions) > 20
    assert any(fractions) == people


def test_no_image_is_stored_if_detector_has_no_person_class(store):
    store.append(run_session("room", "mon", 0, ORBIT[:5], detector=ColourDetector(classes=("crate", "bin"))))
    assert read_frames(store, "room")[0].detections
    assert not store.log.list_image_hashes("room")
