import json

import pytest
from fastapi.testclient import TestClient

from scenemem import SceneMemError
from scenemem.query.zones import Zone
from scenemem.web.application import create_app
from tests.support.events import FoldHarness, make_session_events, make_waypoint_path

TRIANGLE = [(0.0, 0.0), (3.0, 0.0), (3.0, 2.0)]


@pytest.fixture
def two_floors(memory, scene):
    memory.append(make_session_events(scene, "mon", make_waypoint_path([(0, 0, 0), (4, 0, 0), (8, 0, 3), (12, 0, 3)])))
    return scene


def test_a_zone_is_replaced_removed_and_restored_by_a_retraction(tmp_path):
    fold = FoldHarness(tmp_path).append_events("plan", [{"type": "zone_drawn", "name": "exit", "polygon": TRIANGLE}])
    fold.append_events("edit", [{"type": "zone_drawn", "name": "exit", "polygon": TRIANGLE, "keep_out": True}])
    assert [zone.keep_out for zone in fold.zones] == [True]
    fold.append_events("edit", [{"type": "zone_removed", "name": name} for name in ("exit", "never drawn")])
    assert fold.zones == []
    fold.append_correction("session_retracted", target="edit")
    assert [(zone.name, zone.keep_out) for zone in fold.zones] == [("exit", False)]


def test_a_zone_is_limited_to_its_level(memory, two_floors):
    memory.draw_zone("wet floor", TRIANGLE, keep_out=True, level=1, scene=two_floors)
    [zone] = memory.zones(scene=two_floors)
    assert zone == Zone("wet floor", TRIANGLE, -0.3, 2.7, True)
    assert [zone.contains_point(point) for point in [(2, 1, 0), (2, 1, 3), (1, 1, 0)]] == [True, False, False]
    assert memory.verify(two_floors) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"polygon": [(0, 0), (2, 2), (2, 0), (0, 2)]}, "crossing itself"),
        ({"polygon": [(0, 0), (0, 2)]}, "must enclose an area"),
        ({"polygon": [(0, 0, 0), (1, 1, 1)]}, "x, y pairs"),
        ({"polygon": [(0, 0), (1, float("nan"))]}, "polygon"),
        ({"polygon": TRIANGLE, "level": 3}, r"levels \[1, 2\], got 3"),
    ],
)
def test_an_invalid_zone_is_rejected(memory, two_floors, arguments, message):
    with pytest.raises(SceneMemError, match=message):
        memory.draw_zone("exit", scene=two_floors, **arguments)
    assert memory.zones(scene=two_floors) == []


def test_the_command_and_the_http_api_manage_the_same_zones(memory, cli, two_floors):
    cli("zone", "draw", "exit", "-1,-1", "1,2", "--keep-out", "--scene", two_floors)
    client = TestClient(create_app(memory))
    assert client.post(f"/api/zones?scene={two_floors}", json={"name": "ramp", "polygon": TRIANGLE}).is_success
    zones = client.get(f"/api/zones?scene={two_floors}").json()
    assert zones == json.loads(cli("zone", "list", "--json", "--scene", two_floors).stdout)
    assert [zone["polygon"][:2] for zone in zones] == [[[-1, -1], [1, -1]], [[0, 0], [3, 0]]]
    read_only_client = TestClient(create_app(memory, read_only=True))
    assert read_only_client.delete(f"/api/zones?scene={two_floors}&name=exit").status_code == 405
    assert client.delete(f"/api/zones?scene={two_floors}&name=exit").is_success
    assert "Try 'ramp'" in cli("zone", "remove", "rampp", "--scene", two_floors, status=1).output
    cli("zone", "remove", "ramp", "--scene", two_floors)
    assert "no zones" in cli("zone", "list", "--scene", two_floors).output
