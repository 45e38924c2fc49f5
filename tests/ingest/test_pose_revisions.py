import numpy as np
import pytest

from scenemem.ingest.pose_revisions import PoseRevisionBuffer, restore_session
from tests.support.detection_bags import make_planar_pose


class FrontendSpy:
    def __init__(self):
        self.calls = []

    def restore_from_event(self, event):
        self.calls.append(event.seq)

    def apply_pose_correction(self, new_from_old):
        self.calls.append(pytest.approx(new_from_old[:3, 3].tolist()))


def test_restored_session_is_corrected_at_each_revision(memory, scene):
    store, poses, frontend = memory.store, PoseRevisionBuffer(scene, "run"), FrontendSpy()
    for seq, corrected_x in ((0, 0.5), (3, 0.2)):
        frame = {"position": [0, 0, 0], "orientation": [0, 0, 0, 1], "detections": []}
        store.append([{"type": "frame", "scene": scene, "session": "run", "seq": seq, "time": 1e9 + seq, **frame}])
        poses.add_frame(seq, seq, np.eye(4))
        poses.commit_pose(seq)
        poses.update_poses({seq: make_planar_pose(corrected_x)})
        store.append([poses.build_revision().event])

    restore_session(frontend, store.log, scene, "run")

    assert frontend.calls == [0, [0.5, 0, 0], 3, [0.2, 0, 0]]
