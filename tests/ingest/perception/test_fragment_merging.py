import numpy as np
import pytest

from scenemem.ingest.perception.objects.fragment_merging import (
    FragmentMergingConfig,
    assign_parts,
    merge_fragments,
    pool_class_probabilities,
)
from scenemem.ingest.perception.vocabulary import load_broader_terms
from tests.support.tracks import VOCABULARY, make_tracks

CONFIG = FragmentMergingConfig()


@pytest.mark.parametrize("seed", range(5))
def test_the_compartments_of_a_bookshelf_merge_in_any_order(seed):
    rows = [
        ({"shelf": 0.4, "bookshelf": 0.3}, (0.5 * x, 0, 0.25 + 0.5 * z), (0.45, 0.3, 0.45))
        for x in range(3)
        for z in range(3)
    ]
    tracks = make_tracks(*(rows[index] for index in np.random.default_rng(seed).permutation(9)))
    wholes = merge_fragments(tracks, VOCABULARY, CONFIG)
    [whole] = set(wholes.values())
    assert len(wholes) == 8
    assert whole.box.sizes[0] == pytest.approx((1.45, 0.3, 1.45))


@pytest.mark.parametrize(("name", "size"), [("chair", (0.55, 0.55, 0.9)), ("desk", (1.2, 0.7, 0.75))])
def test_adjacent_whole_objects_stay_apart(name, size):
    tracks = make_tracks(*(({name: 0.9}, (index * size[0], 0, size[2] / 2), size) for index in range(3)))
    assert merge_fragments(tracks, VOCABULARY, CONFIG) == {}


def test_overlapping_fragments_of_a_desk_merge():
    tracks = make_tracks(
        ({"desk": 0.8}, (0, 0, 0.4), (1.2, 0.7, 0.8)), ({"table": 0.6}, (0.7, 0, 0.4), (0.8, 0.7, 0.8))
    )
    assert merge_fragments(tracks, VOCABULARY, CONFIG) == {1: tracks[0]}


def test_a_fragment_inside_an_oversized_whole_merges():
    tracks = make_tracks(
        ({"backpack": 0.8}, (0, 0, 0.5), (0.65, 0.65, 0.4)), ({"handbag": 0.6}, (0.1, 0, 0.6), (0.2, 0.2, 0.1))
    )
    assert merge_fragments(tracks, VOCABULARY, CONFIG) == {1: tracks[0]}


def test_identical_chairs_get_one_class():
    size = (0.5, 0.5, 0.9)
    tracks = make_tracks(
        ({"chair": 0.7, "stool": 0.3}, (0, 0, 0), size),
        ({"chair": 0.4, "stool": 0.6}, (2, 0, 0), size),
        ({"chair": 0.4, "stool": 0.6}, (4, 0, 0), size),
    )
    for track, embedding in zip(tracks, np.eye(2)[[0, 0, 1]], strict=True):
        track.embedding = embedding
    labels = [VOCABULARY.names[index] for index in pool_class_probabilities(tracks, CONFIG).argmax(axis=1)]
    assert labels == ["chair", "chair", "stool"]


def test_a_cushion_is_part_of_its_sofa_and_a_book_is_not():
    tracks = make_tracks(
        ({"sofa": 0.9}, (0, 0, 0.45), (2, 0.9, 0.9)),
        ({"cushion": 0.9}, (0.5, 0, 0.6), (0.5, 0.2, 0.4)),
        ({"book": 0.9}, (-0.5, 0, 0.5), (0.2, 0.15, 0.05)),
    )
    assign_parts(tracks, VOCABULARY, CONFIG)
    assert [track.whole_id for track in tracks] == [None, 0, None]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({"desk": 0.6, "table": 0.3}, "desk"),
        ({"desk": 0.3, "dining table": 0.25}, "table"),
        ({"stool": 0.3, "armchair": 0.25}, "seat"),
        ({"tv": 0.06, "door": 0.05}, "object"),
    ],
)
def test_an_uncertain_class_takes_the_narrowest_probable_term(names, expected):
    assert VOCABULARY.choose_label(VOCABULARY.to_probabilities(names), 0.5) == expected


def test_broader_terms_cover_only_classes_and_terms():
    assert set().union(*load_broader_terms().values()) <= {*VOCABULARY.names, *load_broader_terms()}
