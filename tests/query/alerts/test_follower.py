import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from scenemem import SceneMemError
from scenemem.query.alerts import AlertConfig
from scenemem.query.alerts.session_activity import SessionActivity
from tests.support.events import make_detection, make_session_events
from tests.support.file_permissions import find_files_containing
from tests.support.log_samples import make_crop, make_jpeg
from tests.support.patrol_events import (
    CART,
    EXTINGUISHER,
    WHEELCHAIR_IN_HALL,
    WHEELCHAIR_IN_LOUNGE,
    make_patrol,
    make_room_events,
)

HOLD_FOREVER = {"min_idle_s": 3600, "max_idle_s": 3600}


def summarize(changes):
    return [(change.kind, change.label) for change in changes]


def test_change_is_delivered_once_with_its_images(memory, scene, alerts):
    memory.append(make_patrol(scene, 0, [EXTINGUISHER | {"crop": make_crop(9)}], picture=make_crop(0)))
    follower = alerts.follow_changes(scene=scene, timeout_s=0)
    assert list(follower) == []
    memory.append(make_patrol(scene, 1, picture=make_crop(1)))
    [change] = follower
    assert (change.kind, change.describe()) == ("missing", "fire extinguisher is missing from the hall")
    assert (change.before_image, change.after_image) == (make_jpeg(0), make_jpeg(1))
    assert change.to_json()["after_image"] == make_crop(1)
    memory.append(make_patrol(scene, 2))
    assert list(follower) == []


def test_change_that_arrives_while_the_follower_opens_is_new(memory, scene, alerts, monkeypatch):
    def append_and_read(*arguments):
        memory.append(make_patrol(scene, 2))
        return read_changes(*arguments)

    memory.append(make_patrol(scene, 0, [EXTINGUISHER, CART]) + make_patrol(scene, 1, [EXTINGUISHER]))
    read_changes = memory.store.read_changes
    monkeypatch.setattr(memory.store, "read_changes", append_and_read)
    assert summarize(alerts.follow_changes(scene=scene, timeout_s=0)) == [("missing", "fire extinguisher")]


def test_consumer_resumes_after_a_restart_and_repeats_only_a_failed_change(memory, scene, create_alerts):
    def follow():
        return create_alerts().follow_changes(scene=scene, consumer="pager", timeout_s=0)

    memory.append(make_patrol(scene, 0, [EXTINGUISHER]))
    assert list(follow()) == []
    memory.append(make_patrol(scene, 1) + make_patrol(scene, 2, [CART]) + make_patrol(scene, 3, [CART, EXTINGUISHER]))
    with follow() as follower:
        first = next(follower)
    with pytest.raises(KeyError), follow() as follower:
        raise KeyError(next(follower))
    remaining = list(follow())
    assert summarize([first, *remaining]) == [
        ("missing", "fire extinguisher"),
        ("appeared", "cart"),
        ("appeared", "fire extinguisher"),
    ]
    assert list(follow()) == []
    assert list(create_alerts().follow_changes(scene=scene, after=first.offset, timeout_s=0)) == remaining


@pytest.mark.parametrize("rooms", [("hall", "lounge"), ("lounge", "hall")])
def test_object_found_elsewhere_in_a_running_patrol_is_one_move(memory, scene, create_alerts, rooms):
    memory.append(make_patrol(scene, 0, [WHEELCHAIR_IN_HALL]))
    follower = create_alerts(**HOLD_FOREVER).follow_changes(scene=scene, timeout_s=0)
    visits = {"hall": make_room_events("hall"), "lounge": make_room_events("lounge", WHEELCHAIR_IN_LOUNGE)}
    events = make_session_events(scene, "next", visits[rooms[0]] + visits[rooms[1]], day=-99)
    memory.append(events[: len(events) // 2])
    assert len(memory.changes(scene=scene)) == 1
    assert list(follower) == []
    memory.append(events)
    assert [change.describe() for change in follower] == ["wheelchair moved 23.0 m from the hall to the lounge"]


def test_running_patrol_confirms_a_new_object_at_once_and_a_missing_one_after_max_hold(memory, scene, create_alerts):
    memory.append(make_patrol(scene, 0, [EXTINGUISHER]))
    follower = create_alerts(**HOLD_FOREVER, max_hold_s=60).follow_changes(scene=scene, timeout_s=0)
    memory.append(events := make_patrol(scene, 1, [CART]))
    assert summarize(follower) == [("appeared", "cart")]
    memory.append([events[-1] | {"seq": len(events), "time": events[-1]["time"] + 60}])
    assert summarize(follower) == [("missing", "fire extinguisher")]


def test_session_timeout_adapts_to_the_gaps_between_its_batches():
    activity = SessionActivity(AlertConfig(min_idle_s=1, idle_gap_factor=3, max_idle_s=60))

    def count_running(*times_s):
        return [len(activity.list_running_sessions(time_s)) for time_s in times_s]

    activity.update_sessions([{"name": "old", "started": 0, "ended": 5}], 100)
    assert count_running(100) == [0]
    activity.update_sessions([{"name": "new", "started": 10, "ended": 20}], 200)
    assert count_running(200.9, 201.1) == [1, 0]
    activity.update_sessions([{"name": "new", "started": 10, "ended": 30}], 210)
    assert count_running(239, 241) == [1, 0]
    activity.update_sessions([{"name": "new", "started": 10, "ended": 40}], 1000)
    assert count_running(1059, 1061) == [1, 0]


def test_retraction_reverses_the_changes_that_were_reported(memory, scene, alerts):
    memory.append(make_patrol(scene, 0, [EXTINGUISHER, WHEELCHAIR_IN_HALL]))
    follower = alerts.follow_changes(scene=scene, timeout_s=0)
    memory.append(make_patrol(scene, 1, lounge=[WHEELCHAIR_IN_LOUNGE]))
    assert summarize(follower) == [("missing", "fire extinguisher"), ("moved", "wheelchair")]
    memory.correct(scene).retract("day-1")
    assert {change.describe() for change in follower} == {
        "fire extinguisher appeared in the hall",
        "wheelchair moved 23.0 m from the lounge to the hall",
    }
    memory.append(make_patrol(scene, 2, [EXTINGUISHER, WHEELCHAIR_IN_HALL]))
    assert list(follower) == []


@pytest.mark.parametrize("seed", range(2))
def test_concurrent_followers_agree_with_the_history(memory, scene, create_alerts, seed):
    rng = random.Random(seed)
    memory.append(make_patrol(scene, 0, [EXTINGUISHER, CART, WHEELCHAIR_IN_HALL]))
    followers = [create_alerts(page_size=size).follow_changes(scene=scene, timeout_s=0) for size in (1, 2, 100)]
    received = [[] for _ in followers]
    with ThreadPoolExecutor(len(followers)) as pool:
        for day in range(1, 8):
            hall, lounge = rng.choice([([WHEELCHAIR_IN_HALL], []), ([], [WHEELCHAIR_IN_LOUNGE])])
            hall += rng.sample([EXTINGUISHER, CART], rng.randrange(3))
            memory.append(make_patrol(scene, day, hall, lounge))
            if day == 7 or rng.random() < 0.6:
                list(pool.map(list.extend, received, followers))
    expected = sorted((change.time, change.id, change.kind) for change in memory.changes(scene=scene, since=0))
    assert len(expected) > 3
    assert received[0] == received[1] == received[2]
    assert [(change.time, change.id, change.kind) for change in received[0]] == expected


def test_filters_select_by_phrase_room_and_zone(memory, scene, alerts):
    memory.append(make_patrol(scene, 0, [EXTINGUISHER, WHEELCHAIR_IN_HALL, make_detection("fire alarm", (3, 3, 2))]))
    memory.append(make_patrol(scene, 1, [CART], [WHEELCHAIR_IN_LOUNGE]))
    memory.draw_zone("exit", [(1.5, -3), (3, -1)], scene=scene)

    def list_labels(**filters):
        return sorted(change.label for change in alerts.follow_changes(scene=scene, since=0, timeout_s=0, **filters))

    assert list_labels(what="the fire extinguisher") == ["fire extinguisher"]
    assert list_labels(what="defibrillator") == []
    assert list_labels(room="lounge") == ["wheelchair"]
    assert list_labels(room="hall") == ["cart", "fire alarm", "fire extinguisher", "wheelchair"]
    assert list_labels(zone="exit") == ["cart"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"after": 2**62}, "after must be an offset from this store's feed"),
        ({"consumer": ""}, "consumer must be"),
        ({"timeout_s": -1}, "timeout_s must be"),
        ({"zone": "exit"}, "no zone 'exit'"),
        ({"room": "attic"}, "no room is called 'attic'"),
    ],
)
def test_invalid_option_is_rejected(memory, alerts, options, message):
    memory.append(make_patrol("follower-options", 0))
    with pytest.raises(SceneMemError, match=message):
        alerts.follow_changes(scene="follower-options", **options)


def test_purge_erases_its_changes_and_the_others_keep_their_offsets(external_memory, scene, create_alerts):
    memory, alerts = external_memory, create_alerts(external_memory)
    memory.append(make_patrol(scene, 0, [EXTINGUISHER]) + make_patrol(scene, 1))
    memory.append(make_patrol(scene, 2, [make_detection("confidential folder", (2, 2, 1))]))
    missing, appeared = alerts.follow_changes(scene=scene, after=0, timeout_s=0)
    assert find_files_containing(memory.path, appeared.label.encode()).count(memory.path / "local.sqlite") == 1
    memory.purge(scene, "day-2", confirm=True)
    assert find_files_containing(memory.path, appeared.label.encode()) == []
    assert list(alerts.follow_changes(scene=scene, after=0, timeout_s=0)) == [missing]


def test_command_prints_json_lines_and_resumes(memory, scene, cli):
    def follow(*options):
        return cli("changes", "--scene", scene, "--follow", "--timeout", 0, *options).stdout.splitlines()

    memory.append(make_patrol(scene, 0, [EXTINGUISHER]))
    assert follow("--consumer", "log") == []
    memory.append(make_patrol(scene, 1))
    [change] = map(json.loads, follow("--consumer", "log", "--json"))
    assert (change["kind"], change["label"], change["position"]) == ("missing", "fire extinguisher", [1, 1, 1])
    assert follow("--consumer", "log") == follow("--after", change["offset"]) == follow() == []
    assert "fire extinguisher is missing" in follow("--after", 0)[0]
    assert "--after requires --follow" in cli("changes", "--after", 0, status=2).output
