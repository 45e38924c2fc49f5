from scenemem.ingest.perception.objects.instance_tracker import InstanceTracker
from tests.support.tracks import make_instances


def test_a_shifted_row_of_chairs_keeps_its_ids():
    """The pair with the highest IoU is the wrong one: matching it first leaves a chair without a track."""
    tracker = InstanceTracker()
    for positions in ((0.0, 0.5), (0.27, 0.77)):
        instances = make_instances(*(({"chair": 1.0}, (x, 0, 0.4), (0.5, 0.5, 0.8)) for x in positions))
        assert [track.id for track in tracker.associate_instances(instances)] == [0, 1]
