from types import SimpleNamespace
from unittest.mock import Mock

from scenemem.agents.body import OBJECTNAV_CAMERA, Observation
from scenemem.agents.srnav.recorder import SearchRecorder


def test_room_type_expires_where_classifier_gives_no_answer():
    answers = {0: "kitchen", 1: "kitchen", 6: "bedroom"}
    vlm = SimpleNamespace(room=lambda view: answers.get(view.position[0]))
    models = SimpleNamespace(eyes=None, detector=SimpleNamespace(detect=lambda _: []), vlm=vlm)
    recorder, rooms = SearchRecorder(Mock(), models, "sofa"), []
    for x in range(7):
        recorder.process_view(Observation.level(OBJECTNAV_CAMERA, (x, 0.0, 0.0), 0))
        rooms.append(recorder.room)
    assert rooms == ["kitchen"] * 5 + [None, "bedroom"]
