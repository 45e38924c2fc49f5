"""How much of an episode is in the log while it runs, with a mock detector."""

import gc
from contextlib import closing

import pytest

from scenemem.agents.body import OBJECTNAV_CAMERA, Observation
from scenemem.agents.real.perception_adapter import PerceptionAdapter, PerceptionAdapterConfig
from scenemem.agents.recorder import Recorder
from scenemem.ingest.perception.frames.thumbnails import REDACTION_GREY
from scenemem.ingest.perception.models import PerceptionModels
from scenemem.memory.bootstrap import open_store
from scenemem.memory.keyframes import read_keyframes
from tests.support.synthetic_room import HEIGHT, WIDTH, ColourDetector, compute_orbit_pose, read_frames, render_rgbd


def test_each_batch_is_stored_before_the_episode_ends(tmp_path):
    batch_size, intrinsics = 20, OBJECTNAV_CAMERA.get_intrinsics((HEIGHT, WIDTH))
    adapter = PerceptionAdapter(
        PerceptionModels(ColourDetector()), config=PerceptionAdapterConfig(batch_keyframes=batch_size)
    )
    with closing(open_store(tmp_path)) as store, Recorder(store, "room", "walk", aligned=True) as recorder:
        adapter.open(recorder)
        for step in range(batch_size + 1):
            pose = compute_orbit_pose(step)
            colour, depth = render_rgbd(pose, intrinsics)
            adapter.run_models(Observation(OBJECTNAV_CAMERA, pose, (*pose[:2, 3], 0), 0, depth, colour))
        assert sum(frame.view is not None for frame in read_frames(store, "room")) == batch_size


def test_each_novel_view_is_stored_before_it_is_segmented(tmp_path):
    adapter, intrinsics = (
        PerceptionAdapter(PerceptionModels(ColourDetector())),
        OBJECTNAV_CAMERA.get_intrinsics((HEIGHT, WIDTH)),
    )
    with closing(open_store(tmp_path)) as store:
        adapter.open(Recorder(store, "room", "walk", aligned=True))  # never closed, as in a crash
        for step in range(3):
            pose = compute_orbit_pose(step)
            colour, depth = render_rgbd(pose, intrinsics)
            colour = colour.copy()
            colour[:10] = REDACTION_GREY
            adapter.run_models(Observation(OBJECTNAV_CAMERA, pose, (*pose[:2, 3], 0), 0, depth, colour))
        *_, last = keyframes = list(read_keyframes(store.log, "room"))
        assert len(keyframes) == 3 and last.load_colour().shape == colour.shape
        assert last.world_from_camera == pytest.approx(pose, abs=2e-3)
        stored_depth = last.load_depth().depth
        assert not stored_depth[:4].any() and stored_depth[10:].any()


def start_episode(store, session, view_count):
    """Return an adapter whose recorder is never closed."""
    adapter = PerceptionAdapter(PerceptionModels(ColourDetector()))
    adapter.open(Recorder(store, "room", session, aligned=True))
    for pose in map(compute_orbit_pose, range(0, 3 * view_count, 3)):
        colour, depth = render_rgbd(pose, OBJECTNAV_CAMERA.get_intrinsics((HEIGHT, WIDTH)))
        adapter.run_models(Observation(OBJECTNAV_CAMERA, pose, (*pose[:2, 3], 0), 0, depth, colour))
    return adapter


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("next_session", ["crashed", "next"])
def test_next_episode_segments_the_views_of_a_crashed_one_once(tmp_path, next_session):
    def read_segmented_frames():
        return [frame for frame in read_frames(store, "room") if frame.view]

    with closing(open_store(tmp_path)) as store:
        adapter = start_episode(store, "crashed", 8)
        start_episode(store, "concurrent", 0)
        assert read_segmented_frames() == []
        del adapter
        gc.collect()  # releases the checkpoint's lock, as the death of its process would
        for _ in range(2):
            with Recorder(store, "room", next_session) as recorder:
                PerceptionAdapter(PerceptionModels(ColourDetector())).open(recorder)
            frames = read_segmented_frames()
            assert [frame.session for frame in frames] == ["crashed"] * 8
        assert any(frame.detections for frame in frames)
