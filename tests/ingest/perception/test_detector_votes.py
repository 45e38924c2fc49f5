from itertools import compress

import pytest

from scenemem.ingest.perception.vocabulary import ClassVocabulary
from tests.support.tracks import VOCABULARY


@pytest.mark.parametrize(
    ("label", "supported", "unsupported"),
    [("chair", "stool", "bench"), ("dining table", "desk", "counter"), ("tv", "monitor", "laptop")],
)
def test_a_vote_supports_every_class_that_the_detector_gives_that_label(label, supported, unsupported):
    votes = dict(zip(VOCABULARY.names, VOCABULARY.spread_votes(VOCABULARY.to_probabilities({label: 0.6})), strict=True))
    assert (votes[label], votes[supported], votes[unsupported]) == (0.6, 0.6, 0)


def test_a_vote_for_another_class_stays_with_it():
    vocabulary = ClassVocabulary(["shoe horn"])
    votes = vocabulary.spread_votes(vocabulary.to_probabilities({"shoe horn": 1.0, "stool": 0.5}))
    assert list(compress(vocabulary.names, votes)) == ["stool", "shoe horn"]
