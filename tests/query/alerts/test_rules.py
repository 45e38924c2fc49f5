import json
import time

import pytest

from scenemem import SceneMemError
from tests.support.file_permissions import find_files_containing
from tests.support.log_samples import make_crop, wait_until
from tests.support.patrol_events import CART, EXTINGUISHER, WHEELCHAIR_IN_HALL, WHEELCHAIR_IN_LOUNGE, make_patrol
from tests.support.webhook_receiver import SECRET

EXIT_CORNERS = [(1.5, -3), (3, -1)]  # around CART


def pop_alerts(receiver):
    requests, receiver.requests = receiver.requests, []
    return [(request.body["kind"], request.body["label"]) for request in requests]


def test_rule_posts_only_new_matching_changes(memory, scene, alerts, receiver):
    memory.append(make_patrol(scene, 0, [EXTINGUISHER, CART]) + make_patrol(scene, 1, [CART]))
    alerts.add_rule("extinguisher", receiver.url, scene=scene, what="fire extinguisher", on="missing")
    memory.append(make_patrol(scene, 2, [EXTINGUISHER]) + make_patrol(scene, 3, picture=make_crop(3)))
    for _ in range(2):
        alerts.deliver_pending_alerts()
    [request] = receiver.requests
    assert (request.path, request.headers["Idempotency-Key"]) == (f"/hooks/{SECRET}", request.body["alert_id"])
    assert (request.body["rule"], request.body["after_image"]) == ("extinguisher", make_crop(3))
    assert request.body["summary"] == "fire extinguisher is missing from the hall"


@pytest.mark.parametrize("options", [{"on": "missing"}, {"on": "missing", "for_s": 60}], ids=["change", "duration"])
def test_failed_alert_is_retried_in_order_with_the_same_id(memory, scene, create_alerts, receiver, caplog, options):
    memory.append(make_patrol(scene, 0, [EXTINGUISHER, CART]))
    alerts = create_alerts()
    alerts.add_rule("losses", receiver.url, scene=scene, images=False, **options)
    memory.append(make_patrol(scene, 1, picture=make_crop(1)))
    receiver.statuses = [500, 204, 307, 429]
    with pytest.raises(SceneMemError, match="remain pending for the rules 'losses'"):
        alerts.deliver_pending_alerts()
    assert alerts.list_rules()[0].last_error == f"POST to {receiver.origin} returned status 500"
    with create_alerts().deliver_in_background():
        wait_until(lambda: [(status.delivered, status.last_error) for status in alerts.list_rules()] == [(2, None)], 60)
        with pytest.raises(SceneMemError, match="already delivering"):
            alerts.deliver_pending_alerts()
    alerts.deliver_pending_alerts()
    ids = [request.body["alert_id"] for request in receiver.requests]
    assert ids == [ids[0]] * 2 + [ids[2]] * 3
    assert ids[0] != ids[2]
    assert {(request.path, request.body["after_image"]) for request in receiver.requests} == {
        (f"/hooks/{SECRET}", None)
    }
    assert "will be retried" in caplog.text
    assert SECRET not in caplog.text


def test_new_webhook_receives_the_pending_alerts(memory, scene, alerts, receiver):
    memory.append(make_patrol(scene, 0, [CART]))
    alerts.add_rule("all", receiver.url, scene=scene)
    memory.append(make_patrol(scene, 1))
    alerts.add_rule("all", receiver.origin.replace("//", "//ann:p%40ss@") + "?key=1", scene=scene)
    alerts.deliver_pending_alerts()
    [request] = receiver.requests
    assert (request.path, request.headers["Authorization"]) == ("/?key=1", "Basic YW5uOnBAc3M=")
    assert alerts.list_rules()[0].webhook == receiver.origin


def test_duration_rule_alerts_once_for_each_dwell_that_is_long_enough(memory, scene, alerts, receiver):
    def deliver_after(*patrols):
        memory.append(event for day, objects in patrols for event in make_patrol(scene, day, objects))
        alerts.deliver_pending_alerts()
        return pop_alerts(receiver)

    memory.append(make_patrol(scene, 0, [EXTINGUISHER]))
    memory.draw_zone("exit", EXIT_CORNERS, scene=scene)
    alerts.add_rule("exit blocked", receiver.url, scene=scene, zone="exit", for_s=600)
    assert deliver_after((1, [EXTINGUISHER, CART]), (1.002, [EXTINGUISHER])) == []
    assert deliver_after((2, [EXTINGUISHER, CART]), (2.01, [EXTINGUISHER])) == [("present", "cart")]
    assert deliver_after() == []
    assert deliver_after((3, [EXTINGUISHER, CART])) == [("present", "cart")]
    assert deliver_after((4, [EXTINGUISHER, CART])) == []


def test_duration_rule_waits_for_the_duration_and_follows_a_redrawn_zone(memory, scene, alerts, receiver):
    memory.append(make_patrol(scene, 0, [EXTINGUISHER]))
    memory.draw_zone("exit", EXIT_CORNERS, scene=scene)
    alerts.add_rule("exit blocked", receiver.url, scene=scene, zone="exit", for_s=3600)
    events = make_patrol(scene, 1, [EXTINGUISHER, CART])
    memory.append(event | {"time": time.time() - 600 + event["seq"]} for event in events)
    with alerts.deliver_in_background():
        memory.draw_zone("exit", [(0, -3), (3, 2)], scene=scene)
        wait_until(lambda: receiver.requests, 60)
    assert receiver.requests[0].body["summary"].startswith("fire extinguisher has been in zone exit since 2026-")
    assert pop_alerts(receiver) == [("present", "fire extinguisher")]


def test_duration_rule_filters_by_room_and_phrase(memory, scene, alerts, receiver):
    memory.append(make_patrol(scene, 0, [WHEELCHAIR_IN_HALL], [CART | {"position": [22, -2, 0.5]}]))
    alerts.add_rule("parked", receiver.url, scene=scene, what="wheelchair", room="lounge", on="present")
    alerts.deliver_pending_alerts()
    assert pop_alerts(receiver) == []
    memory.append(make_patrol(scene, 1, lounge=[WHEELCHAIR_IN_LOUNGE]))
    alerts.deliver_pending_alerts()
    assert pop_alerts(receiver) == [("present", "wheelchair")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"webhook": f"file:///{SECRET}"}, "webhook must be an http"),
        ({"webhook": f"http://127.0.0.1:{SECRET}/"}, "webhook must be an http"),
        ({"webhook": f"http://127.0.0.1/{SECRET}\r\nHeader: 1"}, "webhook must be an http"),
        ({"name": " "}, "name must be"),
        ({"on": "stolen"}, "on must be among"),
        ({"on": "moved", "for_s": 60}, "either present or missing"),
        ({"for_s": float("nan")}, "for_s must be"),
        ({"for_s": 60}, "needs what, room or zone"),
        ({"zone": "exit"}, "no zone 'exit'"),
    ],
)
def test_invalid_rule_is_rejected_without_quoting_the_webhook(memory, alerts, receiver, options, message):
    memory.append(make_patrol("rule-options", 0))
    with pytest.raises(SceneMemError, match=message) as error:
        alerts.add_rule(**{"name": "rule", "webhook": receiver.url, "scene": "rule-options"} | options)
    assert SECRET not in str(error.value)
    assert alerts.list_rules() == []


@pytest.mark.usefixtures("alerts")
def test_commands_keep_the_webhook_in_one_private_file(memory, scene, cli, receiver):
    memory.append(make_patrol(scene, 0, [CART]))
    head = memory.store.log.get_head(scene)
    add_command = ("alerts", "add", "cart", "--scene", scene, "--what", "cart")
    cli(*add_command, "--for", "10 minutes", env={"SCENEMEM_WEBHOOK": receiver.url})
    assert "expected a duration" in cli(*add_command, "--for", "10", "--webhook", receiver.url, status=2).output
    cli("alerts", "test", "cart")
    cli("alerts", "run", "--once")
    assert [request.body["kind"] for request in receiver.requests] == ["test", "present"]
    [status] = json.loads(cli("alerts", "list", "--json").stdout)
    assert (status["rule"]["for_s"], status["webhook"], status["delivered"]) == (600, receiver.origin, 1)
    assert SECRET not in cli("alerts", "list").output
    assert memory.store.log.get_head(scene) == head  # so exports, backups and pushes carry no rule
    [path] = find_files_containing(memory.path, SECRET.encode())
    assert path.stat().st_mode & 0o777 == 0o600
    assert "webhook" not in json.dumps(memory.tools(corrections=True).schemas())
    cli("alerts", "remove", "cart")
    assert SECRET.encode() not in path.read_bytes()
    assert "there is no rule 'cart'" in cli("alerts", "remove", "cart", status=1).output
