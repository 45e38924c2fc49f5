import json
from unittest.mock import MagicMock

import pytest

from scenemem.memory.fleet.push import PushConfig, PushResult, push_events
from scenemem.memory.keyframes import read_keyframes
from scenemem.memory.log import open_fleet_log, open_local_log
from scenemem.memory.log.backup import back_up_log
from scenemem.memory.prune import prune_keyframes
from scenemem.memory.purge import purge_events
from scenemem.memory.store import Store
from tests.support.events import make_detection, make_frames, make_session_events
from tests.support.file_permissions import find_exposed_entries, make_read_only, run_unprivileged
from tests.support.keyframe_visits import make_keyframe_visit
from tests.support.log_samples import make_frame_events
from tests.support.postgres_cluster import PASSWORD
from tests.support.random_logs import generate_random_log


@pytest.fixture
def local_log(tmp_path):
    return open_local_log(tmp_path)


@pytest.fixture
def fleet_log(log_url):
    return open_fleet_log(log_url)


def test_push_sends_keyframes_and_marks_those_that_were_pruned(local_log, fleet_log, tmp_path):
    local_log.append(make_keyframe_visit("home", "mon", steps=[0]))
    local_log.append(make_keyframe_visit("home", "tue", day=1, steps=[0.1]))
    assert prune_keyframes(local_log, "home", list(read_keyframes(local_log, "home"))).pruned_count == 1
    push_events(local_log, fleet_log, tmp_path)
    [keyframe] = read_keyframes(fleet_log, "home")
    assert (keyframe.session, keyframe.load_colour().shape) == ("tue", (120, 160, 3))
    assert list(fleet_log.export_jsonl()) == list(local_log.export_jsonl())


def test_push_sends_only_new_events_with_images_and_corrections(local_log, fleet_log, log_url, tmp_path, cli):
    def run_push(*arguments, **options):
        rows = json.loads(cli("push", *arguments, "--json", store=tmp_path, **options).stdout)
        return {row["scene"]: (row["added"], row["skipped"]) for row in rows}

    local_log.append(make_frame_events(12, with_images=True) + (office_events := generate_random_log(3, "office")))
    assert any(event["session"].startswith("@") for event in office_events)
    assert run_push(log_url, "--scene", "home") == {"home": (12, 0)}
    local_log.append(make_frame_events(15, with_images=True))
    assert run_push(env={"SCENEMEM_LOG_URL": log_url}) == {"home": (3, 0), "office": (len(office_events), 0)}
    assert run_push(log_url) == {"home": (0, 0), "office": (0, 0)}
    assert all(
        list(fleet_log.export_jsonl(scene)) == list(local_log.export_jsonl(scene)) for scene in ("home", "office")
    )
    [cursor_file] = tmp_path.glob("pushed-*.json")
    assert PASSWORD not in cursor_file.read_text()
    assert find_exposed_entries(tmp_path) == []
    cursor_file.write_text(cursor_file.read_text()[:20])
    assert run_push(log_url) == {"home": (0, 15), "office": (0, len(office_events))}


def test_interrupted_push_resumes_from_cursor(local_log, fleet_log, tmp_path):
    config = PushConfig(batch_events=10)
    local_log.append(make_frame_events(45))
    with pytest.raises(KeyboardInterrupt):
        push_events(
            local_log, fleet_log, tmp_path, on_progress=MagicMock(side_effect=[None, KeyboardInterrupt]), config=config
        )
    assert push_events(local_log, fleet_log, tmp_path, config=config) == [PushResult("home", added=25)]
    assert fleet_log.get_heads() == local_log.get_heads()


def test_key_conflict_stops_only_its_scene(local_log, fleet_log, log_url, tmp_path, cli):
    fleet_log.append(make_frame_events(5, detections_per_frame=2))
    local_log.append(make_frame_events(5) + make_frame_events(5, "office"))
    output = cli("push", log_url, store=tmp_path, status=1).output
    assert "session 'mon' of scene 'home' already has a different event 0" in output
    assert {scene: head.offset for scene, head in fleet_log.get_heads().items()} == {"home": 5, "office": 5}


def test_other_store_drops_caches_after_purge(fleet_log, tmp_path):
    fleet_log.append(make_frame_events(5))
    other_store = Store(tmp_path, fleet_log, MagicMock(), MagicMock())
    for should_purge in (False, True, False):
        (tmp_path / "index").mkdir(exist_ok=True)
        if should_purge:
            fleet_log.erase_events("home", None)
        other_store.drop_purged_caches()
        assert (tmp_path / "index").exists() != should_purge


def test_push_withholds_purged_events(local_log, fleet_log, tmp_path):
    local_log.append(make_frame_events(6, with_images=True) + make_frame_events(4, session_name="tue"))
    push_events(local_log, fleet_log, tmp_path)
    purge_events(MagicMock(log=fleet_log, path=tmp_path), "home", "mon")
    local_log.append(make_frame_events(2, session_name="wed"))
    assert push_events(local_log, fleet_log, tmp_path) == [PushResult("home", added=2, skipped=4, withheld=6)]
    assert (sorted(fleet_log.sessions("home")), fleet_log.list_image_hashes("home")) == (["@purges", "tue", "wed"], [])


@pytest.mark.parametrize("session", ["mon", None])
def test_push_withholds_later_events_of_purged_session(local_log, fleet_log, tmp_path, session):
    local_log.append(make_frame_events(4))
    push_events(local_log, fleet_log, tmp_path)
    purge_events(MagicMock(log=fleet_log, path=tmp_path), "home", session)
    local_log.append(make_frame_events(9) + make_frame_events(2, session_name="tue") + make_frame_events(3, "office"))
    assert push_events(local_log, fleet_log, tmp_path) == [
        PushResult("home", added=2, withheld=9),
        PushResult("office", added=3),
    ]
    assert "mon" not in fleet_log.sessions("home")


def test_push_withholds_later_corrections_to_purged_session(local_log, fleet_log, tmp_path):
    sofa, safe = make_detection("sofa", (2, 0, 1)), make_detection("safe", (0, 3, 1))
    local_log.append(make_session_events("home", "mon", make_frames(5, sofa, safe)))
    local_log.append(make_session_events("home", "tue", make_frames(5, sofa), day=1))
    push_events(local_log, fleet_log, tmp_path)
    purge_events(MagicMock(log=fleet_log, path=tmp_path), "home", "mon")
    corrections = [
        {"type": "note_added", "object": "o-mon-0-0", "text": "tue also observed the sofa"},
        {"type": "note_added", "object": "o-mon-0-1", "text": "only mon observed the safe"},
        {"type": "session_aligned", "target": "mon"},
    ]
    local_log.append(make_session_events("home", "@corrections", corrections))
    push_events(local_log, fleet_log, tmp_path)
    assert fleet_log.get_seqs("home", "@corrections") == {0}


def test_log_restored_from_read_only_backup_withholds_purged_session(local_log, fleet_log, cluster, tmp_path):
    local_log.append(make_frame_events(4) + make_frame_events(3, "office"))
    push_events(local_log, fleet_log, tmp_path)
    purge_events(MagicMock(log=fleet_log, path=tmp_path), "home", "mon")
    back_up_log(fleet_log, tmp_path / "backup")
    with make_read_only(tmp_path / "backup") as backup:
        run_unprivileged(backup, "push", restored_url := cluster.create_database())
    local_log.append(make_frame_events(6))
    assert push_events(local_log, open_fleet_log(restored_url), tmp_path) == [
        PushResult("home", withheld=6),
        PushResult("office", skipped=3),
    ]


def test_push_resends_events_lost_in_restore(local_log, cluster, log_url, tmp_path):
    def append_and_push(count, url):
        local_log.append(make_frame_events(count))
        result = push_events(local_log, fleet_log := open_fleet_log(url), tmp_path)
        fleet_log.database.close()
        return result

    append_and_push(4, log_url)
    cluster.execute(f"CREATE DATABASE restored TEMPLATE {log_url.rsplit('/', 1)[1]}")
    append_and_push(9, log_url)
    assert append_and_push(10, cluster.get_url("restored")) == [PushResult("home", added=6, skipped=4)]
