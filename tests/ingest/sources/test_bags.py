import sqlite3
from contextlib import closing
from itertools import islice

import numpy as np
import pytest

from scenemem.errors import SceneMemError
from scenemem.ingest.options import SourceOptions
from scenemem.ingest.sources.bag_file import BagReader
from scenemem.ingest.sources.bag_images import open_bag
from scenemem.ingest.sources.directory import open_directory
from scenemem.ingest.sources.topics import TopicSelector
from scenemem.memory.geometry.camera import Intrinsics
from tests.support.bag_writer import make_header, open_bag_writer, pose_to_fields
from tests.support.synthetic_room import (
    HEIGHT,
    INTRINSICS,
    MONDAY,
    WIDTH,
    assert_objects_detected,
    compute_orbit_pose,
    quantize_depth,
    read_detections,
    read_frames,
    render_rgbd,
    render_sequence,
    to_pose_vector,
)

pytestmark = pytest.mark.usefixtures("detector")
IMAGE_SHAPE = (HEIGHT, WIDTH)
# No pose has an image's stamp, so every lookup interpolates.
POSES = [(MONDAY + step / 10, compute_orbit_pose(step)) for step in np.arange(-1, 25, 0.37)]


def write_camera(bag, namespace="/camera", colour_encoding="rgb8", depth_encoding="16UC1"):
    bag.write_camera_info(f"{namespace}/color/camera_info", MONDAY, INTRINSICS, IMAGE_SHAPE)
    for time, _, colour, depth in render_sequence():
        bag.write_image(f"{namespace}/color/image_raw", time, colour, colour_encoding)
        depth = quantize_depth(depth) if depth_encoding.startswith("16") else depth
        bag.write_image(f"{namespace}/aligned/image_raw", time + 0.004, depth, depth_encoding, delay_s=0.25)


@pytest.mark.parametrize(
    ("name", "inner_file", "colour_encoding", "depth_encoding"),
    [
        ("ros1.bag", "", "bgr8", "16UC1"),
        ("ros2", "", "rgb8", "32FC1"),
        ("ros2", "ros2.db3", "rgb8; png compressed bgr8", "32FC1; compressedDepth png"),
        ("mcap", "mcap.mcap", "rgb8; png compressed bgr8", "16UC1; compressedDepth"),
    ],
)
def test_bag_yields_the_same_detections_as_a_directory(
    name, inner_file, colour_encoding, depth_encoding, tmp_path, run_ingest, store, orbit_store
):
    with open_bag_writer(tmp_path / name) as bag:
        bag.write_robot_tf(POSES)
        write_camera(bag, "/camera", colour_encoding, depth_encoding)
    run_ingest(tmp_path / name / inner_file, "bag")
    detection_sets = [
        {(detection.label, detection.position) for detection in detections}
        for detections in (read_detections(store, "bag"), read_detections(orbit_store, "room"))
    ]
    actual, expected = (np.array([position for _, position in sorted(detections)]) for detections in detection_sets)
    assert actual == pytest.approx(expected, abs=0.06)
    assert run_ingest(tmp_path / name / inner_file, "bag").added == 0


def test_unaligned_depth_is_registered_to_colour(tmp_path, run_ingest, store):
    colour_from_depth, depth_intrinsics = np.eye(4), Intrinsics(70.0, 70.0, 49.5, 39.5)
    colour_from_depth[0, 3] = 0.2
    with open_bag_writer(tmp_path / "ros2") as bag:
        bag.write_robot_tf(POSES)
        bag.write_transform("optical", "infra", MONDAY, colour_from_depth, "/tf_static")
        bag.write_camera_info("/color/camera_info", MONDAY, INTRINSICS, IMAGE_SHAPE)
        bag.write_camera_info("/depth/camera_info", MONDAY, depth_intrinsics, (80, 100), "infra")
        for time, pose, colour, _ in render_sequence():
            bag.write_image("/color/image", time, colour, "rgb8")
            bag.write_image("/infra/image", time, colour[..., 0], "mono8", "infra")
            bag.write_image(
                "/depth/image",
                time,
                render_rgbd(pose @ colour_from_depth, depth_intrinsics, (80, 100))[1],
                "32FC1",
                "infra",
            )
    run_ingest(tmp_path / "ros2")
    assert_objects_detected(store, "room")


def test_ambiguous_topics_and_missing_tf_are_reported(tmp_path, run_ingest, store):
    with open_bag_writer(tmp_path / "ros2") as bag:
        write_camera(bag, "/front")
        write_camera(bag, "/rear")
    with pytest.raises(SceneMemError, match="--topic: /front/color/image_raw, /rear/color/image_raw"):
        run_ingest(tmp_path / "ros2")
    with pytest.raises(SceneMemError, match="no messages on /side"):
        run_ingest(tmp_path / "ros2", topics=["/side"])
    topics = ["/front/color/image_raw", "front/aligned/image_raw"]
    with pytest.raises(SceneMemError, match="tf has no path from 'optical'"):
        run_ingest(tmp_path / "ros2", topics=topics, world_frame="map")
    np.savetxt(tmp_path / "poses.txt", [[time, *to_pose_vector(pose)] for time, pose in POSES])
    run_ingest(tmp_path / "ros2", topics=topics, trajectory=tmp_path / "poses.txt")
    assert_objects_detected(store, "room")


@pytest.mark.parametrize("has_definitions", [True, False], ids=["jazzy", "humble"])
def test_3d_detections_are_ingested_without_a_model(has_definitions, tmp_path, run_ingest, store, detector):
    with open_bag_writer(tmp_path / "ros2") as bag:
        bag.write_robot_tf(POSES)
        for time, pose, _, _ in render_sequence():
            centre, orientation = pose_to_fields(
                np.linalg.inv(pose) @ (np.eye(4) + np.outer((1, 2, 0.3, 0), (0, 0, 0, 1)))
            )
            box = {"center": {"position": centre, "orientation": orientation}, "size": {"x": 0.8, "y": 0.4, "z": 0.6}}
            results = [
                {"hypothesis": {"class_id": class_id, "score": score}} for class_id, score in (("0", 0.1), ("1", 0.9))
            ]
            detections = [{"results": results, "bbox": box}]
            bag.write_message(
                "/detections",
                "vision_msgs/Detection3DArray",
                time,
                header=make_header(time, "optical"),
                detections=detections,
            )
    path = tmp_path / "ros2/ros2.db3"
    if not has_definitions:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("DELETE FROM message_definitions")
            database.execute("UPDATE schema SET schema_version = 3")
    with pytest.raises(SceneMemError, match="class id 1: list the names"):
        run_ingest(path)
    assert run_ingest(path, labels="bin,crate").added == 24
    (crate,) = read_frames(store, "room")[9].detections
    assert (crate.label, detector.image_count) == ("crate", 0)
    assert (*crate.position, *crate.size) == pytest.approx((1, 2, 0.3, 0.8, 0.4, 0.6), abs=0.01)


@pytest.mark.parametrize("name", ["a.bag", "a.db3", "a.mcap"])
def test_invalid_bag_file_is_rejected(name, tmp_path, run_ingest):
    (tmp_path / name).write_bytes(b"not a bag" * 100)
    with pytest.raises(SceneMemError, match="cannot be read as a bag"):
        run_ingest(tmp_path / name)


@pytest.mark.parametrize("name", ["lounge", "cabinet"])
def test_real_recording_round_trips_through_a_bag(data, name, tmp_path):
    frames = list(islice(open_directory(data / "recordings" / name, SourceOptions()).read_frames(), 8))
    with open_bag_writer(tmp_path / "real.bag") as bag:
        bag.write_robot_tf([(MONDAY + frame.index, frame.world_from_camera) for frame in frames])
        bag.write_camera_info(
            "/camera_info", MONDAY, frames[0].load_images().intrinsics, frames[0].load_images().depth.shape
        )
        for frame in frames:
            bag.write_image("/rgb", MONDAY + frame.index, frame.load_images().colour, "bgr8")
            bag.write_image("/depth", MONDAY + frame.index, frame.load_images().depth, "16UC1")
    bag = BagReader(tmp_path / "real.bag")
    for actual, expected in zip(
        open_bag(bag, TopicSelector(bag, ()), SourceOptions()).read_frames(), frames, strict=True
    ):
        assert actual.world_from_camera == pytest.approx(expected.world_from_camera, abs=1e-3)
        assert np.array_equal(actual.load_images().colour, expected.load_images().colour)
        assert np.array_equal(actual.load_images().depth, expected.load_images().depth)
