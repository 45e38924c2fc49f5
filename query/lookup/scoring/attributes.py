"""Features and constraints for an object's attributes and owner, from its attribute list, notes and label."""

import numpy as np

from scenemem.memory.geometry.arrays import Mask
from scenemem.query.lookup.candidates import (
    CONTRADICTED_LIKELIHOOD,
    EXCLUDED_LIKELIHOOD,
    UNKNOWN_LIKELIHOOD,
    ScoredCandidates,
)
from scenemem.query.lookup.language import lexicon
from scenemem.query.lookup.language.noun_similarity import STRONG_MATCH_SCORE, stem_text
from scenemem.query.lookup.request import Description
from scenemem.query.lookup.retrieval.grounding import NounGrounder
from scenemem.query.lookup.written_text import match_written_text

MIN_OWNER_PROBABILITY = 0.5
UNKNOWN_OWNER_LIKELIHOOD = 0.45  # of an object with no recorded owner, for "Bob's laptop"


def score_attributes(description: Description, grounder: NounGrounder, candidates: ScoredCandidates) -> None:
    """Add the attribute, owner and note features of `description` to `candidates`."""
    text_matcher, nodes = grounder.text_matcher, candidates.indices

    def has_attribute(attribute: str) -> Mask:
        if attribute == "missing":
            return grounder.arrays.missing[nodes]
        return (
            grounder.pool_text_scores(
                np.max(
                    [text_matcher.score_word_overlap([alternative]) for alternative in attribute.split(" or ")], axis=0
                ),
                nodes,
            )
            > 0.99
        )

    def has_attribute_of_same_type(attribute: str) -> Mask:
        """Return which candidates have any colour, if `attribute` is a colour, or any material, if it is a material."""
        if attribute == "missing":
            return ~has_attribute(attribute)
        group = next(
            (group for group in (lexicon.COLOURS, lexicon.MATERIALS) if attribute.rpartition(" ")[2] in group), ()
        )
        return grounder.pool_text_scores(text_matcher.score_word_overlap(group), nodes) > 0

    for is_required, attributes in ((True, description.looks), (False, description.not_looks)):
        for attribute in attributes:
            matches = has_attribute(attribute)
            conflicts = has_attribute_of_same_type(attribute) & ~matches
            candidates.add_feature("attributes", (matches - conflicts / 2) * (1 if is_required else -1))
            if is_required:
                candidates.add_constraint(
                    attribute, matches, np.where(conflicts, CONTRADICTED_LIKELIHOOD, UNKNOWN_LIKELIHOOD)
                )
            else:
                candidates.add_constraint(
                    f"not {attribute}", conflicts, np.where(matches, EXCLUDED_LIKELIHOOD, UNKNOWN_LIKELIHOOD)
                )
    if description.text:
        has_text = match_written_text(grounder, description.text, nodes) | has_attribute(description.text)
        candidates.add_feature("attributes", has_text)
        candidates.add_constraint(f'marked "{description.text}"', has_text, CONTRADICTED_LIKELIHOOD)
    if description.owner:
        _score_owner(description, grounder, candidates)
    if len(grounder.notes.nodes) or grounder.arrays.has_attributes:
        # Only the modifiers of the head noun distinguish instances: "the wedding mug", "with a chipped handle".
        anchors = [relation.to for relation in description.relations if relation.how in ("with", "of", "in")]
        words = [
            *stem_text(description.noun)[:-1],
            *(word for anchor in anchors for word in (*anchor.looks, anchor.noun)),
        ]
        candidates.add_feature(
            "note", grounder.pool_text_scores(text_matcher.score_word_overlap(words), nodes, include_labels=False)
        )


def _score_owner(description: Description, grounder: NounGrounder, candidates: ScoredCandidates) -> None:
    owner_texts, any_owner_texts = grounder.text_matcher.score_ownership(description.owner)
    owner_score, any_owner_score = (
        grounder.pool_text_scores(text_scores, candidates.indices) for text_scores in (owner_texts, any_owner_texts)
    )
    has_other_owner = (any_owner_score == 1) & (owner_score == 0)
    candidates.add_feature("owner", owner_score - has_other_owner / 4)
    if description.owner != "my":
        candidates.add_constraint(
            f"{description.owner.title()}'s",
            owner_score > MIN_OWNER_PROBABILITY,
            np.where(has_other_owner, EXCLUDED_LIKELIHOOD, UNKNOWN_OWNER_LIKELIHOOD),
        )
    elif (owner_texts * grounder.text_matcher.score_lexically(description.noun))[grounder.notes.text_ids].max(
        initial=0
    ) >= STRONG_MATCH_SCORE:
        # "My mug" is a constraint only once some note says "my mug".
        candidates.add_constraint("mine", owner_score > MIN_OWNER_PROBABILITY, UNKNOWN_OWNER_LIKELIHOOD)
