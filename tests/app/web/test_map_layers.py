"""Tests of the trajectory, surface points and room polygons that the page's map displays."""

import numpy as np
import pytest
import shapely

from scenemem.memory.events import make_system_event_header
from scenemem.web.map_layers import MapLayerBuilder, MapLayerConfig
from scenemem.web.room_polygons import read_room_polygons
from tests.support.apartment import generate_events

FACING_X = [-0.5, 0.5, -0.5, 0.5]


def make_frame(scene, seq):
    """Return a frame at y = `seq` metres that observes a wall 2 m ahead."""
    view = {"range": 5, "hfov_deg": 60, "vfov_deg": 40, "depth": [[2, 2, 0], [2, 2, 9]]}
    pose = {"position": [0, seq, 1], "orientation": FACING_X, "view": view, "detections": []}
    return {"type": "frame", "scene": scene, "session": "walk", "seq": seq, "time": 1000 + seq, **pose}


def collect_points(update, field_name):
    return np.array([point for segment in update["stretches"] for point in getattr(segment, field_name)])


def test_builder_returns_each_segment_once(memory, scene):
    memory.append(make_frame(scene, seq) for seq in range(3))
    builder = MapLayerBuilder(memory.store, scene, MapLayerConfig(max_events_per_call=2))
    first = builder.get_segments(None)
    assert (first["whole"], first["more"]) == (True, True)
    assert collect_points(first, "surfaces")[:, 0].tolist() == [2] * 8  # invalid and out-of-range depths are dropped
    second = builder.get_segments(first["cursor"])
    assert (second["whole"], second["more"]) == (False, False)
    assert collect_points(second, "path").tolist() == [[0, 1, 1, 1_001_000], [0, 2, 1, 1_002_000]]
    assert builder.get_segments(second["cursor"])["stretches"] == []


@pytest.mark.parametrize(
    ("amendment", "expected_x"),
    [
        ({"type": "session_aligned", "translation": [5, 0, 0]}, {5}),
        ({"type": "poses_revised", "poses": [{"seq": 0, "position": [7, 0, 1], "orientation": FACING_X}]}, {7}),
        ({"type": "session_retracted"}, set()),
    ],
    ids=["aligned", "revised", "retracted"],
)
def test_builder_resets_when_poses_change(memory, scene, amendment, expected_x):
    memory.append(make_frame(scene, seq) for seq in range(3))
    builder = MapLayerBuilder(memory.store, scene)
    cursor = builder.get_segments(None)["cursor"]
    memory.append([{**make_system_event_header(scene, "corrections"), "target": "walk", **amendment}])
    update = builder.get_segments(cursor)
    assert update["whole"]
    assert {x for x, *_ in collect_points(update, "path")} == expected_x
    assert not builder.get_segments(update["cursor"])["whole"]


def test_room_polygons_are_closed_and_hold_their_labels(memory, scene):
    memory.append(generate_events(scene))
    polygons = read_room_polygons(memory.store, scene)
    assert sorted(polygon.level for polygon in polygons) == [1, 1, 1, 2]
    for polygon in polygons:
        assert polygon.ring[0] == polygon.ring[-1]
        assert shapely.Polygon(polygon.ring).contains(shapely.Point(polygon.middle))
