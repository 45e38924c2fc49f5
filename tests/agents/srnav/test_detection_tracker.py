import pytest

from scenemem.agents.srnav.detection_tracker import DetectionTracker
from scenemem.memory.events import Detection


def make_detection(label, score, x=5.0):
    return Detection(label, score, (x, 0.0, 0.4), (0.5, 0.5, 0.8), 0.0)


def test_probability_is_mean_over_viewpoints_including_those_before_first_target_label():
    tracker, sink = DetectionTracker("toilet"), make_detection("sink", 0.9, x=7.0)
    chair = make_detection("chair", 0.8)
    assert tracker.track_detections((0, 0, 0), [chair, sink]) == [chair, sink]
    for _ in range(3):  # repeating a viewpoint adds no evidence
        tracked, untracked = tracker.track_detections((1, 0, 0), [sink, make_detection("toilet", 0.6)])
        assert tracked.instance.names == {"toilet": pytest.approx((0.2 + 0.6) / 2)}
        assert (tracked.quality, untracked) == (0.5, sink)


def test_separate_targets_keep_their_ids_and_probabilities_stay_below_one():
    tracker, detections = DetectionTracker("toilet"), [make_detection("toilet", 1.0, x) for x in (5.0, 8.0)]
    tracker.track_detections((0, 0, 0), detections)
    tracked = tracker.track_detections((1, 0, 0), detections[::-1])
    assert [(detection.instance.id, detection.position[0]) for detection in tracked] == [(0, 5.0), (1, 8.0)]
    assert all(detection.instance.names["toilet"] < 1 for detection in tracked)
