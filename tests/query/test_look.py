import base64
import io
import json

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from scenemem.errors import SceneMemError
from scenemem.mcp_server import create_mcp_server
from scenemem.web.application import create_app
from tests.support.events import make_session_events
from tests.support.keyframe_visits import FURNITURE, make_keyframe_frame, make_keyframe_visit
from tests.support.mcp_client import run_mcp_session
from tests.support.synthetic_room import look_at

SCENE = "look"
BLUE, GREEN = (0, 0, 255), (0, 255, 0)
MUG = ((0.1, 0.0, 0.66), (0.1, 0.1, 0.12), GREEN)
MOVED_BIN = ((-0.9, 0.5, 0.25), *FURNITURE["bin"][1:])


@pytest.fixture(scope="module", autouse=True)
def visits(memory):
    """On Tuesday, in a rotated frame, the bin has moved and the mug is gone. Wednesday stores no keyframe."""
    memory.append(make_keyframe_visit(SCENE, "mon", FURNITURE | {"mug": MUG}))
    memory.append(make_keyframe_visit(SCENE, "tue", FURNITURE | {"bin": MOVED_BIN}, day=1, yaw_deg=70))
    wednesday = make_keyframe_visit(SCENE, "wed", FURNITURE | {"bin": MOVED_BIN}, day=2)
    memory.append({key: value for key, value in event.items() if key != "keyframe"} for event in wednesday)


def measure_outline(image, colour):
    """Return the fraction of the pixels of `colour` that are outlined, and of the outline that they fill."""
    is_colour = np.abs(np.asarray(Image.open(io.BytesIO(image.jpeg)), int) - colour).max(axis=-1) < 60
    left, top, right, bottom = image.outline
    inside = is_colour[top:bottom, left:right]
    return inside.sum() / max(is_colour.sum(), 1), inside.mean()


@pytest.mark.parametrize(("at", "expected_session"), [(None, "tue"), ("mon", "mon")])
def test_the_object_is_outlined_where_it_was_at_that_time(memory, at, expected_session):
    result = memory.look("the bin", scene=SCENE, at=at, limit=3)
    assert [(image.shows, image.session) for image in result.images] == [("object", expected_session)] * 3
    for image in result.images:
        outlined_fraction, filled_fraction = measure_outline(image, BLUE)
        assert outlined_fraction > 0.98 and filled_fraction > 0.4
        assert Image.open(io.BytesIO(image.jpeg)).size == (640, 480)


def test_a_missing_object_shows_the_empty_position_and_its_last_view(memory):
    result = memory.look("mug", scene=SCENE)
    assert result.status == "missing"
    assert [(image.shows, image.session) for image in result.images] == [("empty position", "tue"), ("object", "mon")]
    assert [measure_outline(image, GREEN)[1] > 0.2 for image in result.images] == [False, True]


def test_an_occluded_position_is_not_shown(memory, scene):
    poses = [look_at((x, 0, 0.4), (-0.6, 0, 0.2)) for x in (1.0, -2.9)]  # the nearer camera is behind the crate
    memory.append(make_session_events(scene, "mon", [make_keyframe_frame(pose) for pose in poses]))
    assert [image.seq for image in memory.look((-0.6, 0, 0.2), scene=scene).images] == [1]
    assert memory.look("40, 0, 0", scene=scene).images == []


def test_a_retracted_session_is_not_shown(memory, scene):
    memory.append(make_keyframe_visit(scene, "mon", steps=[0, 9, 18]))
    memory.append(make_keyframe_visit(scene, "tue", steps=[1, 10, 19], day=1))
    memory.correct(scene).retract("tue")
    assert {image.session for image in memory.look("0,0,0.6", scene=scene).images} == {"mon"}


@pytest.mark.parametrize(
    ("what", "options", "expected_message"),
    [
        ("1,2", {}, "three finite numbers"),
        ("nan,0,0", {}, "three finite numbers"),
        ("giraffe", {}, "nothing like"),
        ("crate", {"limit": 0}, "limit is from 1"),
        ("p-mon-999-0", {}, "no position"),
    ],
)
def test_bad_arguments_are_named(memory, what, options, expected_message):
    with pytest.raises(SceneMemError, match=expected_message):
        memory.look(what, scene=SCENE, **options)


def test_the_command_http_and_mcp_return_the_same_images(memory, cli, tmp_path):
    expected = [image.jpeg for image in memory.look("crate", scene=SCENE).images]
    rows = json.loads(cli("look", "crate", "--scene", SCENE, "--output", tmp_path, "--json").stdout)["images"]
    assert [row["file"] for row in rows] == [str(tmp_path / "look-1.jpg"), str(tmp_path / "look-2.jpg")]
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == expected
    assert "position" in cli("look", "-0.9,0.5,0.25", "--scene", SCENE, "--output", tmp_path).stdout
    client = TestClient(create_app(memory))
    response = client.get("/api/look", params={"what": "crate", "scene": SCENE}).json()
    assert [base64.b64decode(image["jpeg"].partition(",")[2]) for image in response["images"]] == expected
    assert "/api/look" in client.get("/openapi.json").json()["paths"]
    server = create_mcp_server(memory.tools(scene=SCENE))
    result = run_mcp_session(server, lambda session: session.call_tool("look", {"what": "crate"}))
    assert [base64.b64decode(block.data) for block in result.content[1:]] == expected
    assert result.structured_content is None  # some clients would drop the images beside it
