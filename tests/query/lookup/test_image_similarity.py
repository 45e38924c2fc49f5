"""The model of image queries, on synthetic embeddings and crops."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from scenemem.memory.fold.tracking.appearance import encode_embedding
from scenemem.memory.index.image_index import ImageIndex
from scenemem.query.lookup.retrieval.crop_similarity import CropMatcher
from scenemem.query.lookup.retrieval.image_similarity import CropSimilarity, ImageQuery, match_image
from tests.support.mug_images import encode_jpeg

OBJECT_COUNT = 60


def normalize_vectors(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def build_cache(embeddings):
    rows = [(row, *encode_embedding("model", vector.tolist())) for row, vector in enumerate(embeddings)]
    (index := ImageIndex()).replace_embeddings((), rows)
    return SimpleNamespace(object_images=index, crop_hashes={0: "dissimilar", 1: "similar"})


@pytest.mark.parametrize("seed", range(5))
def test_a_blurred_query_matches_its_object_and_not_other_blurred_ones(seed):
    directions = normalize_vectors(np.random.default_rng(seed).normal(size=(OBJECT_COUNT + 2, 768)))
    common, blur, instances = directions[0], directions[1], directions[2:]
    embeddings = normalize_vectors(common + 0.5 * instances + 0.8 * np.outer(np.arange(OBJECT_COUNT) % 2, blur))
    query = normalize_vectors(common + 0.5 * instances[:1] + 0.8 * blur)
    assert (embeddings @ query[0]).argmax() != 0
    cache, image_query = build_cache(embeddings), ImageQuery({"model": query})
    matches = match_image(cache, image_query, np.ones(OBJECT_COUNT, bool))
    assert matches.nodes.tolist() == [0]
    assert match_image(cache, image_query, np.arange(OBJECT_COUNT) == 0).logits == pytest.approx(matches.logits)


def test_crops_rank_equal_embeddings_and_a_missing_crop_is_neutral():
    embeddings = normalize_vectors(np.ones((4, 8)))
    similarities = {"dissimilar": CropSimilarity(0.1, np.zeros(4)), "similar": CropSimilarity(0.8, np.full(4, 0.9))}
    matches = match_image(
        build_cache(embeddings[:3]), ImageQuery({"model": embeddings}, similarities.get), np.ones(3, bool)
    )
    assert matches.nodes[np.argsort(-matches.logits)].tolist() == [1, 2]


def test_colour_similarity_tolerates_lighting_and_ignores_the_margin():
    def draw_crop(colour):
        (crop := Image.new("RGB", (100, 100), "tan")).paste(colour, (12, 12, 88, 88))
        return encode_jpeg(crop, quality=95)

    crops = {"blue": draw_crop((60, 90, 170)), "green": draw_crop((60, 170, 90))}
    for query_colour in ((60, 90, 170), (46, 60, 99), (90, 134, 253)):
        matcher = CropMatcher(Image.new("RGB", (40, 30), query_colour), crops.get)
        assert matcher.compare_crop("blue").colour > 0.8
        assert matcher.compare_crop("green").colour < 0.1


@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_rotated_darker_part_correlates_only_with_its_own_crop(quarter_turns):
    patterns = np.random.default_rng(quarter_turns).integers(0, 256, (2, 8, 8, 3), np.uint8)
    own, other = (Image.fromarray(pattern).resize((120, 120)) for pattern in patterns)
    query = own.crop((18, 26, 98, 104)).point(lambda value: value * 0.6).rotate(-90 * quarter_turns, expand=True)
    matcher = CropMatcher(query, {"own": encode_jpeg(own), "other": encode_jpeg(other), "pruned": b""}.get)
    assert matcher.compare_crop("own").correlations[quarter_turns] > 0.75
    assert matcher.compare_crop("other").correlations.max() < 0.5
    assert matcher.compare_crop("pruned") is None
