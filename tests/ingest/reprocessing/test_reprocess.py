import json

import pytest

from scenemem.ingest.perception.models import PerceptionModels
from scenemem.ingest.reprocessing import reprocess
from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.log import open_log
from scenemem.memory.purge import erase_session
from tests.support.keyframe_visits import FURNITURE, make_keyframe_visit
from tests.support.synthetic_room import ColourDetector


@pytest.fixture(autouse=True)
def detector(monkeypatch):
    detector = ColourDetector()
    monkeypatch.setattr(reprocess, "load_models", lambda _: PerceptionModels(detector))
    return detector


def read_objects(memory, scene):
    query = "MATCH (o:Object {scene: $scene}) RETURN o {.id, .label, .status, .notes, .position} AS object"
    return {row["object"]["label"]: row["object"] for row in memory.cypher(query, {"scene": scene})}


def test_a_missed_object_is_added_and_a_wrong_label_is_replaced(memory, cli, scene, detector, tmp_path):
    objects = {"oven": FURNITURE["crate"], "bin": FURNITURE["bin"]}
    memory.append(make_keyframe_visit(scene, "mon", objects, detected=["oven"], yaw_deg=70))
    oven = read_objects(memory, scene)["oven"]
    memory.correct(scene).note(oven["id"], "heavy")
    report = json.loads(cli("reprocess", "--scene", scene, "--json").stdout)
    assert report == {"keyframe_count": 12, "reclassified_count": 1, "added_count": 1}
    expected = read_objects(memory, scene)
    assert expected["crate"] == oven | {"label": "crate", "notes": ["heavy"]}
    assert expected["bin"]["position"] == pytest.approx(FURNITURE["bin"][0], abs=0.1)
    assert memory.changes(scene=scene, since="2027-01-01") == []

    assert memory.reprocess(scene).added_count == 0
    image_count = detector.image_count
    memory.replay(scene)
    assert (read_objects(memory, scene), memory.verify(scene), detector.image_count) == (expected, [], image_count)

    memory.correct(scene).retract("mon")
    assert read_objects(memory, scene) == {}
    memory.correct(scene).retract("mon", undo=True)
    assert read_objects(memory, scene) == expected

    copy = open_log(tmp_path)
    copy.append(memory.store.log.export_jsonl(scene))
    erase_session(copy, scene, "mon")
    assert (set(copy.sessions(scene)) - {"@corrections"}, copy.list_image_hashes(scene)) == (set(), [])
    (runner := FoldRunner(copy, scene)).fold_to_offset(copy.get_head(scene).offset)
    assert not runner.tables.objects


def test_corrections_stay_and_an_object_that_has_left_is_not_added(memory, scene):
    memory.append(make_keyframe_visit(scene, "mon", detected=["crate"]))
    memory.append(make_keyframe_visit(scene, "tue", {"crate": FURNITURE["crate"]}, day=1))
    memory.correct(scene).rename(read_objects(memory, scene)["crate"]["id"], "toy chest")
    expected = read_objects(memory, scene)
    assert memory.reprocess(scene).keyframe_count == 24
    assert read_objects(memory, scene) == expected


def test_a_forgotten_object_stays_forgotten(memory, scene):
    memory.append(make_keyframe_visit(scene, "mon"))
    memory.correct(scene).forget(read_objects(memory, scene)["bin"]["id"])
    memory.reprocess(scene, "mon")
    assert list(read_objects(memory, scene)) == ["crate"]
