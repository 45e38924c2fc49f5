import json
from contextlib import closing

import pytest

from scenemem.memory.keyframes import read_keyframes
from scenemem.memory.log import open_log
from scenemem.memory.log.backup import back_up_log
from scenemem.memory.log.recovery import recover_log
from scenemem.memory.prune import prune_keyframes
from scenemem.memory.purge import erase_session
from tests.support.keyframe_visits import FURNITURE, ORBIT_STEPS, make_keyframe_visit

LATER_STEPS = [step + 0.1 for step in ORBIT_STEPS]  # nearly the same views, in other images


def open_new_log(directory):
    directory.mkdir()
    return open_log(directory)


def prune_log(log, **options):
    return prune_keyframes(log, "home", list(read_keyframes(log, "home")), **options)


def decode_keyframes(log):
    return {
        (keyframe.session, keyframe.seq): (keyframe.load_depth().depth.tobytes(), keyframe.load_colour().tobytes())
        for keyframe in read_keyframes(log, "home")
    }


def get_sessions(log):
    return [keyframe.session for keyframe in read_keyframes(log, "home")]


@pytest.fixture
def log(tmp_path):
    log = open_new_log(tmp_path / "store")
    log.append(make_keyframe_visit("home", "mon"))
    log.append(make_keyframe_visit("home", "tue", day=1, steps=LATER_STEPS))
    return log


def test_superseded_keyframes_leave_the_disk_and_no_event_changes(log, tmp_path):
    heads, [first, *_] = log.get_heads(), read_keyframes(log, "home")
    jpeg = log.read_image("home", first.images.colour)
    log.database.vacuum()
    size = (tmp_path / "store/log.sqlite").stat().st_size
    estimate = prune_log(log, dry_run=True)
    assert get_sessions(log).count("mon") == 12
    assert prune_log(log) == estimate
    assert (estimate.pruned_count, get_sessions(log), log.get_heads()) == (12, ["tue"] * 12, heads)
    assert size - (tmp_path / "store/log.sqlite").stat().st_size > 0.8 * estimate.freed_bytes > 0
    assert not any(jpeg[-200:] in path.read_bytes() for path in (tmp_path / "store").glob("log.sqlite*"))
    assert prune_log(log).freed_bytes == 0


@pytest.mark.parametrize("is_pruned", [False, True])
def test_backup_export_and_recovery_cover_keyframes(log, tmp_path, is_pruned):
    if is_pruned:
        prune_log(log)
    expected = decode_keyframes(log)
    back_up_log(log, tmp_path / "backup")
    open_new_log(tmp_path / "import").append(log.export_jsonl())
    assert log.append(log.export_jsonl()).added == 0
    assert recover_log(tmp_path / "store", tmp_path / "recovered").damage == []
    for name in ("backup", "import", "recovered"):
        with closing((copy := open_log(tmp_path / name)).database):
            assert (copy.get_heads(), decode_keyframes(copy)) == (log.get_heads(), expected), name


def test_a_purge_erases_the_sessions_keyframe_images(log):
    expected = {name for keyframe in read_keyframes(log, "home", "tue") for name in keyframe.image_hashes}
    erase_session(log, "home", "mon")
    assert set(log.list_image_hashes("home")) == expected


def test_evidence_and_shared_images_are_kept(tmp_path):
    monday = make_keyframe_visit("home", "mon")
    surface, absence, shared = monday[-3:]
    surface["detections"] = [surface["detections"][0] | {"instance": {"id": 0, "surface": [[0, 0, 2]]}}]
    absence["presence"] = [{"detection": "o-sun-0-0", "position": [0, 0, 2], "log_odds": -5}]
    shared["picture"] = shared["keyframe"].colour
    log = open_log(tmp_path)
    log.append(monday + make_keyframe_visit("home", "tue", day=1, steps=LATER_STEPS))
    prune_log(log)
    assert [keyframe.seq for keyframe in read_keyframes(log, "home", "mon")] == [surface["seq"], absence["seq"]]
    [frame] = log.read_events("home", "mon", (shared["seq"], shared["seq"]))
    assert log.read_image("home", frame.picture).startswith(b"\xff\xd8")


@pytest.mark.parametrize(
    "tuesday",
    [
        {"objects": {"bin": FURNITURE["bin"]}, "steps": LATER_STEPS},  # the crate has gone
        {"steps": [0.1]},  # one view
        {"steps": ORBIT_STEPS},  # the very same images, which are stored once
    ],
    ids=["change", "partial coverage", "shared images"],
)
def test_a_keyframe_that_is_still_needed_is_kept(tmp_path, tuesday):
    log = open_log(tmp_path)
    log.append(make_keyframe_visit("home", "mon") + make_keyframe_visit("home", "tue", day=1, **tuesday))
    assert prune_log(log).freed_bytes == 0


def test_an_image_that_is_sent_again_is_restored(log):
    prune_log(log)
    log.append(make_keyframe_visit("home", "wed", day=2))
    assert len(decode_keyframes(log)) == 36


def test_the_command_compares_aligned_sessions_and_leaves_the_graph_as_it_is(memory, cli, scene):
    memory.append(make_keyframe_visit(scene, "mon"))
    memory.append(make_keyframe_visit(scene, "tue", day=1, steps=LATER_STEPS, yaw_deg=70))
    expected_table = cli("export", "--format", "table", "--scene", scene).stdout
    assert json.loads(cli("prune", "--scene", scene, "--dry-run", "--json").stdout)["pruned_count"] == 12
    assert "Dropped 12 of 24 keyframes" in cli("prune", "--scene", scene).stdout
    memory.replay(scene)
    assert (memory.verify(scene), cli("export", "--format", "table", "--scene", scene).stdout) == ([], expected_table)
    assert {image.session for image in memory.look("crate", scene=scene, at="mon").images} == {"tue"}
