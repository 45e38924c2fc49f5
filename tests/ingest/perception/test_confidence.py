import numpy as np
import pytest

from scenemem.ingest.perception.objects.confidence import ConfidenceConfig, estimate_confidences
from tests.support.tracks import VOCABULARY, make_tracks

SIZE = (0.5, 0.5, 0.8)


def estimate(tracks):
    return estimate_confidences(tracks, VOCABULARY, ConfidenceConfig())


def test_a_weaker_track_beside_one_of_its_class_is_discounted():
    positions_and_classes = [(0.0, "toilet"), (0.6, "toilet"), (3.0, "toilet"), (-0.6, "trash can")]
    tracks = make_tracks(*(({name: 0.9}, (x, 0, 0.4), SIZE) for x, name in positions_and_classes))
    for track in tracks[1:]:
        track.objectness = 0.5
    strong, adjacent, distant, other_class = estimate(tracks)
    assert adjacent < 0.5 < strong
    assert adjacent < distant == pytest.approx(other_class)


def test_uncertainty_between_families_lowers_the_confidence_and_within_one_does_not():
    distributions = [{"desk": 0.9}, {"desk": 0.5, "table": 0.4}, {"desk": 0.5, "bed": 0.4}]
    certain, within, between = estimate(
        make_tracks(*((names, (3 * index, 0, 0.4), SIZE) for index, names in enumerate(distributions)))
    )
    assert between < within == pytest.approx(certain)


def test_a_small_object_keeps_its_objectness():
    tracks = make_tracks(({"mug": 0.1}, (0, 0, 0.8), (0.1, 0.1, 0.1)))
    tracks[0].is_small_object = True
    assert estimate(tracks) == pytest.approx([0.9])


@pytest.mark.parametrize("seed", range(5))
def test_confidences_are_probabilities_that_do_not_depend_on_the_order(seed):
    rng = np.random.default_rng(seed)
    tracks = make_tracks(
        *(
            ({rng.choice(["chair", "desk"]): rng.random()}, rng.uniform(0, 2, 3), rng.uniform(0.05, 2, 3))
            for _ in range(3 * seed)
        )
    )
    for track in tracks:
        track.objectness = rng.choice([0.3, 0.7, 1.0])
    confidences = estimate(tracks)
    assert ((confidences > 0) & (confidences < 1)).all()
    assert estimate(tracks[::-1]) == pytest.approx(confidences[::-1])
