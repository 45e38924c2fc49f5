import io
import zipfile

import numpy as np
import pytest
import trimesh
import yaml
from fastapi.testclient import TestClient
from PIL import Image

from scenemem.memory.keyframes import read_keyframes
from scenemem.memory.log import open_log
from scenemem.query.export.dense_map import DenseMapConfig, fuse_submaps
from scenemem.web.application import create_app
from tests.support.events import make_detection, make_frames, make_session_events, make_waypoint_path
from tests.support.keyframe_visits import FURNITURE, make_keyframe_visit

SCENE = "maps"
OLD_BIN_XY, NEW_BIN_XY = (0.3, 0.9), (-0.9, 0.5)
FREE, UNKNOWN, OCCUPIED = 0, -1, 100


@pytest.fixture(scope="module", autouse=True)
def visits(memory):
    """On Tuesday, in a rotated frame, the blue bin has moved."""
    moved = FURNITURE | {"bin": ((*NEW_BIN_XY, 0.25), *FURNITURE["bin"][1:])}
    memory.append(make_keyframe_visit(SCENE, "mon") + make_keyframe_visit(SCENE, "tue", moved, day=1, yaw_deg=70))
    memory.draw_zone("wet/floor", [(1, -2), (2, -1)], keep_out=True, scene=SCENE)
    memory.draw_zone("lobby", [(-2, -2), (-1, -1)], scene=SCENE)


def load_nav2_map(yaml_path):
    """Return a function from x, y to occupancy, by the rules of nav2_map_server's map_io.cpp for a trinary map."""
    metadata = yaml.safe_load(yaml_path.read_text())
    assert (metadata["mode"], metadata["negate"], metadata["origin"][2]) == ("trinary", 0, 0)
    image_path = yaml_path.parent / metadata["image"]
    assert image_path.read_bytes().startswith(b"P5")
    occupancy = 1 - np.asarray(Image.open(image_path))[::-1] / 255
    cells = np.select(
        [occupancy > metadata["occupied_thresh"], occupancy < metadata["free_thresh"]], [OCCUPIED, FREE], UNKNOWN
    )

    def get_occupancy(x, y):
        column, row = (np.subtract((x, y), metadata["origin"][:2]) / metadata["resolution"]).astype(int)
        return cells[row, column]

    return get_occupancy


def assert_bin_is_at(points, colours, expected_xy):
    is_blue = (colours[:, 2] > 200) & (colours[:, 0] < 50) & (points[:, 2] > 0.12)  # lower is within the tolerance
    assert is_blue.sum() > 300
    assert np.abs(points[is_blue, :2] - expected_xy).max() < 0.2


@pytest.mark.parametrize(
    ("at", "occupied_xy", "free_xy"), [("tue", NEW_BIN_XY, OLD_BIN_XY), ("mon", OLD_BIN_XY, NEW_BIN_XY)]
)
def test_the_nav2_map_has_the_obstacles_of_that_time_and_the_keep_out_zones(cli, tmp_path, at, occupied_xy, free_xy):
    cli("export", tmp_path / "map.pgm", "--scene", SCENE, "--at", at)
    get_occupancy, get_keep_out = (load_nav2_map(tmp_path / name) for name in ("map.yaml", "map_keepout.yaml"))
    positions = [occupied_xy, (0, 0), free_xy, (1.5, -1.5), (3.8, 0)]
    assert [get_occupancy(*position) for position in positions] == [OCCUPIED, OCCUPIED, FREE, FREE, UNKNOWN]
    assert OCCUPIED in (get_occupancy(3.48, 0), get_occupancy(3.52, 0))  # the wall
    assert [get_keep_out(*xy) for xy in [(1.5, -1.5), (1.01, -1.01), (0.9, -1.5), (-1.5, -1.5)]] == [100, 100, 0, 0]


def test_without_keyframes_a_nav2_map_shows_one_floors_paths_and_boxes(memory, cli, scene, tmp_path):
    ground, upper = (make_waypoint_path([(x, y, z) for x in range(0, 9, 2)]) for y, z in ((0, 0), (4, 3)))
    detections = [make_detection("cart", (4, 1, 0.5), size=(1, 0.4, 1)), make_detection("lamp", (2, 0, 2.3))]
    memory.append(make_session_events(scene, "mon", ground + make_frames(5, *detections) + upper))
    assert "levels [1, 2]" in cli("export", tmp_path / "map.yaml", "--scene", scene, status=1).output
    assert "no keyframes" in cli("export", tmp_path / "map.ply", "--scene", scene, status=1).output
    assert list(tmp_path.iterdir()) == []
    memory.export_map(tmp_path / "map.yaml", scene=scene, level=1)
    get_occupancy = load_nav2_map(tmp_path / "map.yaml")
    assert [get_occupancy(*xy) for xy in [(4.4, 1), (2, 0), (5, 0), (1, 1)]] == [OCCUPIED, FREE, FREE, UNKNOWN]


def test_trimesh_reads_the_ply_and_the_glb_in_which_newer_free_space_removes_older_surfaces(cli, tmp_path):
    for name in ("map.ply", "map.glb"):
        cli("export", tmp_path / name, "--scene", SCENE)
    cloud, parts = trimesh.load(tmp_path / "map.ply"), trimesh.load(tmp_path / "map.glb").dump()
    assert_bin_is_at(cloud.vertices, cloud.colors, NEW_BIN_XY)
    x, y, z = np.concatenate([part.vertices for part in parts]).T  # y is up
    assert_bin_is_at(np.column_stack([x, -z, y]), np.concatenate([part.colors for part in parts]), NEW_BIN_XY)
    assert (len(y), y.min(), y.max()) == pytest.approx((len(cloud.vertices), *cloud.bounds[:, 2]), abs=1e-4)


def test_the_submap_size_does_not_change_the_cloud(tmp_path):
    log = open_log(tmp_path)
    log.append(make_keyframe_visit("home", "mon", steps=[0.3, 9, 30]))
    keyframes = list(read_keyframes(log, "home"))
    small, large = (
        np.concatenate([part.points + part.origin for part in fuse_submaps(keyframes, DenseMapConfig(0.125, side))])
        for side in (16, 1024)
    )
    assert np.sort(small, axis=0) == pytest.approx(np.sort(large, axis=0), abs=1e-4)


def test_rerun_reads_the_recording_with_the_sessions_on_its_timeline(cli, tmp_path):
    chunk = pytest.importorskip("rerun.chunk")
    cli("export", tmp_path / "home.rrd", "--scene", SCENE)
    rows = {}
    for item in chunk.RrdReader(tmp_path / "home.rrd").stream():
        rows.setdefault(item.entity_path, []).extend(item.to_record_batch().to_pylist())
    assert [(row["session"], row["TextLog:text"]) for row in rows["/sessions"]] == [(1, ["mon"]), (2, ["tue"])]
    boxes = [row for path in rows if path.startswith("/world/objects/") for row in rows[path]]
    bin_positions = {
        (row["session"], *np.round(row["Boxes3D:centers"][0][:2], 1))
        for row in boxes
        if row["Boxes3D:labels"] == ["bin"]
    }
    assert bin_positions == {(1, *OLD_BIN_XY), (2, *NEW_BIN_XY)}
    assert sum("EncodedImage:blob" in row for row in rows["/world/camera/image"]) == 24
    assert "/world/map/0" in rows


def test_http_returns_the_nav2_files_as_a_zip(memory):
    client = TestClient(create_app(memory))
    archive = zipfile.ZipFile(io.BytesIO(client.get(f"/api/map?format=pgm&scene={SCENE}").content))
    assert archive.namelist() == ["map.pgm", "map.yaml", "map_keepout.pgm", "map_keepout.yaml"]
    assert client.get(f"/api/map?format=ply&scene={SCENE}&level=1").status_code == 400


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["scene.usdz"], "unknown extension '.usdz'"),
        (["map.pgm", "--format", "events"], "is for nav2"),
        (["map.ply.gz"], "must end in"),
        (["log.jsonl", "--level", "1"], "--level requires"),
    ],
)
def test_a_file_is_never_written_in_another_format_than_its_extension(cli, tmp_path, arguments, expected_message):
    name, *options = arguments
    status = 1 if name.endswith(".gz") else 2
    assert expected_message in cli("export", tmp_path / name, "--scene", SCENE, *options, status=status).output
    assert list(tmp_path.iterdir()) == []
