import json

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from tests.support.events import make_detection, make_session_events
from tests.support.keyframe_visits import make_keyframe_frame
from tests.support.synthetic_room import INTRINSICS, look_at

pytest.importorskip("rapidocr")

BOXES = {
    "marked": ((2.5, 0.5, 0.4), (0.6, 0.8, 0.8), (200, 170, 120)),
    "plain": ((2.5, -0.6, 0.4), (0.6, 0.8, 0.8), (200, 170, 120)),
}
TEXT_POSITIONS = {"FRAGILE": (2.2, 0.5, 0.5), "ROOM 214": (3.5, 0.0, 1.6)}  # on a box, and on the wall


def make_frame(camera_position):
    pose, image = look_at(camera_position, (3.0, 0, 1.0)), Image.new("RGB", (640, 480), (220, 220, 210))
    for text, position in TEXT_POSITIONS.items():
        pixel = INTRINSICS.scale(4, 4).project_points((position - pose[:3, 3]) @ pose[:3, :3])
        ImageDraw.Draw(image).text(pixel, text, "black", ImageFont.load_default(26), anchor="mm")
    detections = [make_detection("box", centre, size=size) for centre, size, _ in BOXES.values()]
    return make_keyframe_frame(pose, BOXES, colour=np.asarray(image), detections=detections)


def test_text_is_read_once_stored_on_its_object_and_found(memory, cli, scene):
    frames = [make_frame((0, y, 1.0)) for y in (0.0, 0.3)]
    without_keyframes = [{key: value for key, value in frames[0].items() if key != "keyframe"}] * 4
    memory.append(make_session_events(scene, "mon", frames + without_keyframes))
    report = json.loads(cli("ocr", "--scene", scene, "--json").stdout)
    assert (report["keyframe_count"], list(report["lines_by_object"].values())) == (2, [["FRAGILE"], ["ROOM 214"]])
    box = memory.find("the box marked fragile", scene=scene)[0]
    assert (box.position, box.fails) == (BOXES["marked"][0], ())
    [sign] = memory.find("room 214", scene=scene, kind="any")
    assert (sign.label, sign.position) == ("sign", pytest.approx(TEXT_POSITIONS["ROOM 214"], abs=0.1))
    assert memory.read_text(scene).keyframe_count == 0
    assert memory.verify(scene) == []
