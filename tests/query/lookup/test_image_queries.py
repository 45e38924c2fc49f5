"""Image queries and visual exemplars, with the real image-text model on synthetic images."""

import base64

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from scenemem import SceneMemError
from scenemem.ingest.options import DEFAULT_IMAGE_TEXT
from scenemem.memory.log.image_blobs import encode_jpeg_url
from scenemem.query import image_io
from scenemem.web.application import create_app
from tests.support.events import make_detection, make_frames, make_session_events
from tests.support.mug_images import MUG_POSITIONS, append_mug_session, draw_mug, encode_jpeg

pytest.importorskip("torch")


@pytest.fixture(scope="module")
def mug_scene(memory):
    append_mug_session(memory, "photo-shelf", "mon", "red", "blue")
    return "photo-shelf"


def test_image_query_finds_object_through_each_interface(memory, cli, mug_scene, tmp_path):
    query_image = encode_jpeg(draw_mug("blue", offset_px=12))
    (path := tmp_path / "photo.jpg").write_bytes(query_image)
    best = memory.find(image=path, scene=mug_scene)[0]
    assert (best.position, best.why) == (MUG_POSITIONS["blue"], "looks like the photo")
    assert best.id in cli("find", "--image", path, "--scene", mug_scene, "-k", 1).output
    assert (
        TestClient(create_app(memory))
        .post(f"/api/find-by-photo?scene={mug_scene}", content=query_image)
        .json()[0]["id"]
        == best.id
    )
    matches = (
        memory.tools(scene=mug_scene).call("find", {"image": base64.b64encode(query_image).decode()}).data["matches"]
    )
    assert matches[0]["id"] == best.id


def test_image_query_handles_rotation_and_single_object(memory, mug_scene, scene):
    assert (
        memory.find(image=draw_mug("red", offset_px=12).rotate(90), scene=mug_scene)[0].position == MUG_POSITIONS["red"]
    )
    append_mug_session(memory, scene, "mon", "green")
    assert memory.find(image=draw_mug("green", offset_px=12), scene=scene)[0].score > 0.5


def test_image_query_matches_an_object_whose_crop_cannot_be_decoded(memory, scene):
    (embedding,) = memory.lookup.image_text_encoder.embed_images(DEFAULT_IMAGE_TEXT, [np.asarray(draw_mug("red"))])
    crop = encode_jpeg_url(encode_jpeg(draw_mug("red"))[:900])
    mug = make_detection("mug", (1, 0, 1), embedding=embedding.tolist(), crop=crop)
    memory.append(make_session_events(scene, "mon", make_frames(3, mug, embedding_model=DEFAULT_IMAGE_TEXT)))
    assert memory.find(image=draw_mug("red"), scene=scene)[0].score > 0.9


def test_text_and_filters_constrain_image_query(memory, mug_scene):
    assert memory.find("in the garage", image=draw_mug("red"), scene=mug_scene)[0].fails == ("in the garage",)
    assert memory.find(image=draw_mug("red"), scene=mug_scene, room="garage") == []
    assert memory.find("the sofa", image=draw_mug("red"), scene=mug_scene) == []


def test_a_small_object_is_found_by_a_class_that_perception_did_not_store(memory, scene):
    (embedding,) = memory.lookup.image_text_encoder.embed_images(DEFAULT_IMAGE_TEXT, [np.asarray(draw_mug("red"))])
    detections = [
        make_detection(
            "object",
            (x, 0, 1),
            score=score,
            size=[0.1] * 3,
            embedding=embedding.tolist(),
            instance={"id": x, "names": {"jar": 0.05}},
        )
        for x, score in ((1, 0.99), (3, 0.1))
    ]
    memory.append(make_session_events(scene, "mon", make_frames(3, *detections, embedding_model=DEFAULT_IMAGE_TEXT)))
    assert [match.position[0] for match in memory.find("the mug", scene=scene)] == [1]
    assert memory.find("the banana", scene=scene) == memory.find("the sofa", scene=scene) == []


def test_unrelated_image_has_no_match(memory, mug_scene):
    noise = np.random.default_rng(0).integers(0, 255, (99, 99, 3), np.uint8)
    assert memory.find(image=noise, scene=mug_scene) == []


def test_taught_name_matches_later_observation_and_survives_replay(memory, cli, scene, tmp_path):
    append_mug_session(memory, scene, "mon", "red", "blue")
    draw_mug("green", offset_px=12).save(path := tmp_path / "mine.png")
    cli("teach", "Anna's mug", path, "--scene", scene)
    append_mug_session(memory, scene, "tue", "red", "blue", "green")
    memory.replay(scene)
    best = memory.find("where is Anna's mug", scene=scene)[0]
    assert (best.position, best.fails, memory.verify(scene)) == (MUG_POSITIONS["green"], (), [])
    assert "data:image/jpeg" in cli("export", "--scene", scene).stdout.splitlines()[5]
    cli("teach", "anna's mug", "--undo", "--scene", scene)
    assert all(match.fails == ("Anna's",) for match in memory.find("Anna's mug", scene=scene))
    assert (
        TestClient(create_app(memory)).post(f"/api/teach?scene={scene}&name=Ed's", content=path.read_bytes()).is_success
    )
    tools, image = memory.tools(scene=scene, corrections=True), image_io.encode_data_url(draw_mug("red"))
    assert not tools.call("teach_name", {"name": "my mug", "image": image}).failed
    assert memory.find("my mug", scene=scene)[0].position == MUG_POSITIONS["red"]
    assert "never taught" in cli("teach", "anna's mug", "--undo", "--scene", scene, status=1).output


def test_load_image_applies_exif_orientation():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert image_io.load_image(encode_jpeg(Image.new("RGB", (4000, 3000)), exif=exif)).size == (240, 320)


def test_image_query_rejects_invalid_image_and_scene_without_embeddings(memory, mug_scene, find):
    for query_image, message in (
        (b"text", "no format"),
        (encode_jpeg(draw_mug("red"))[:900], "cannot read"),
        ("absent.jpg", "cannot read"),
    ):
        with pytest.raises(SceneMemError, match=message):
            memory.find(image=query_image, scene=mug_scene)
    with pytest.raises(SceneMemError, match="no image embeddings"):
        find("", image=draw_mug("red"))
