"""Generates the candidate objects for a request's target, with their label or image features."""

import numpy as np

from scenemem.memory.geometry.arrays import Mask
from scenemem.query.lookup.candidates import ScoredCandidates
from scenemem.query.lookup.language import lexicon
from scenemem.query.lookup.language.noun_similarity import (
    CONFUSABLE_SCORE,
    MIN_MATCH_SCORE,
    RELATED_SCORE,
    STRONG_MATCH_SCORE,
    is_known_category,
)
from scenemem.query.lookup.request import Description, Request
from scenemem.query.lookup.retrieval.grounding import NO_MATCHES, NounGrounder, merge_matches, select_matches
from scenemem.query.lookup.retrieval.image_similarity import ImageQuery, match_image
from scenemem.query.lookup.retrieval.open_vocabulary import format_image_phrase
from scenemem.query.lookup.scene_arrays import NodeMatches

# An instruction has a room and anchors that can confirm a weak label match, so its candidates are expanded.
MIN_EXPANSION_SCORE = 0.16
MAX_MATCHES_FOR_EXPANSION = 300  # no expansion if this many objects already match
GENERIC_LABELS = "decoration or ornament or object"  # any small object may have one of these labels
UNIQUE_EXACT_LABEL_VALUE = 0.2  # the "exact_label" feature when only one candidate has the exact label
MIN_AFFORDANCE_SCORE = 0.45  # a purpose and a label are worded so differently that their cosine is low
MIN_NOTE_COSINE = 0.5
MIN_CLASS_PROBABILITY = 0.05  # lower bound before the logarithm
CONTAINER_SCORE = 0.4  # match score of the object that the target is on, in or part of, as a substitute for it


def generate_text_candidates(
    request: Request, grounder: NounGrounder, node_mask: Mask, weights: dict[str, float]
) -> ScoredCandidates | None:
    """Return the objects in `node_mask` that may be the target, or None if there are none."""
    arrays, text_matcher, target = grounder.arrays, grounder.text_matcher, request.target or Description()

    def apply_mask(matches: NodeMatches) -> NodeMatches:
        return select_matches(matches, node_mask[matches.nodes] & (matches.nodes < arrays.place_offset))

    matches = apply_mask(_match_target(request, target, grounder))
    has_match = bool(request.use) or matches.scores.max(initial=0) >= MIN_MATCH_SCORE
    allows_containers = target.noun and not request.every and (request.errand or not has_match)
    containers = apply_mask(_match_containers(request, target, grounder)) if allows_containers else NO_MATCHES
    if not has_match and not (request.errand and len(containers.nodes)):
        matches = apply_mask(_match_notes_by_embedding(target, grounder))
    nodes, scores = merge_matches(matches, containers)
    if not len(nodes):
        return None
    candidates, label_ids = ScoredCandidates(nodes, weights), arrays.text_id[nodes]
    candidates.add_feature("label_match", scores)
    if len(containers.nodes):
        candidates.add_feature("container", np.isin(nodes, containers.nodes, kind="table") & (scores < MIN_MATCH_SCORE))
    if target.noun:
        # If several objects have the exact label, the speaker most likely chooses among them.
        is_exact = scores == 1
        candidates.add_feature("exact_label", is_exact * (1.0 if is_exact.sum() > 1 else UNIQUE_EXACT_LABEL_VALUE))
        if (
            probabilities := grounder.compute_class_probabilities(target.noun, format_image_phrase(target))
        ) is not None:
            candidates.add_feature(
                "image_log_probability", np.log(np.nan_to_num(probabilities[nodes], nan=1).clip(MIN_CLASS_PROBABILITY))
            )
        candidates.add_feature("label_cosine", text_matcher.compute_cosines(target.noun)[label_ids])
        if request.errand:
            candidates.add_feature(
                "generic_label", text_matcher.score_lexically(GENERIC_LABELS)[label_ids] >= STRONG_MATCH_SCORE
            )
            candidates.add_feature("weak_label_match", scores < RELATED_SCORE)
        for relation in target.relations[:1]:
            candidates.add_feature(
                "matches_anchor", text_matcher.score_lexically(relation.to.noun)[label_ids] >= MIN_MATCH_SCORE
            )
    return candidates


def generate_image_candidates(
    image_query: ImageQuery, noun: str, grounder: NounGrounder, node_mask: Mask, weights: dict[str, float]
) -> ScoredCandidates | None:
    """Return the objects in `node_mask` that match both `image_query` and `noun`, or None if there are none."""
    noun_mask = np.zeros_like(node_mask)
    noun_mask[grounder.match_objects(noun, phrase=noun).nodes] = True
    matches = match_image(grounder.arrays.cache, image_query, node_mask & noun_mask)
    if not len(matches.nodes):
        return None
    candidates = ScoredCandidates(matches.nodes, weights | {"label_match": 0.0, "image_similarity": 1.0})
    candidates.add_feature("label_match", matches.probabilities)
    candidates.add_feature("image_similarity", matches.logits)
    return candidates


def _match_target(request: Request, target: Description, grounder: NounGrounder) -> NodeMatches:
    if request.use:
        return grounder.arrays.select_by_text(grounder.text_matcher.score_affordance(request.use), MIN_AFFORDANCE_SCORE)
    phrase = format_image_phrase(target)
    matches = grounder.match_objects(target.noun, phrase=phrase)
    if request.errand and len(matches.nodes) < MAX_MATCHES_FOR_EXPANSION:
        generic = grounder.match_objects(GENERIC_LABELS, STRONG_MATCH_SCORE)
        return merge_matches(
            grounder.match_objects(target.noun, MIN_EXPANSION_SCORE, phrase=phrase),
            NodeMatches(generic.nodes, generic.scores * MIN_EXPANSION_SCORE),
        )
    return matches


def _match_notes_by_embedding(target: Description, grounder: NounGrounder) -> NodeMatches:
    """Match paraphrases of notes: "the present from my grandmother" retrieves the note "a gift from grandma"."""
    text_matcher = grounder.text_matcher
    if not len(grounder.notes.nodes) or text_matcher.is_known_noun(target.noun):
        return NO_MATCHES
    query_text = " ".join([*target.looks, target.noun, *(anchor.noun for anchor in target.iter_anchors())])
    return grounder.match_notes(
        (text_matcher.compute_cosines(query_text) >= MIN_NOTE_COSINE) * np.float32(CONFUSABLE_SCORE)
    )


def _match_containers(request: Request, target: Description, grounder: NounGrounder) -> NodeMatches:
    """Return the objects that the target is part of: the bin for "the lid of the bin" or "the bin lid".

    For an instruction, the objects that the target is on or in are included.
    """
    text_matcher, (modifier, _, head) = grounder.text_matcher, target.noun.rpartition(" ")
    is_component, in_taxonomy = lexicon.singularize(head) in lexicon.COMPONENT_NOUNS, is_known_category(target.noun)
    match_sets = (
        [grounder.arrays.select_by_text(text_matcher.score_containers(target.noun), 1)] if request.errand else []
    )
    if modifier and not in_taxonomy and (is_component or (request.errand and not text_matcher.is_known_noun(head))):
        match_sets.append(grounder.match_objects(modifier))
    for relation in target.relations[:1]:
        may_be_contained = (
            is_component
            or (relation.how == "of" and not in_taxonomy)
            or (request.errand and text_matcher.is_known_noun(target.noun))
        )
        if may_be_contained and relation.how in ("of", "on", "in", "with") and not relation.negated:
            match_sets.append(grounder.match_objects(relation.to.noun))
    nodes, scores = merge_matches(*match_sets)
    return NodeMatches(nodes, scores * np.float32(CONTAINER_SCORE))
