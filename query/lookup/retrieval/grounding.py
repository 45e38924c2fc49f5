"""Grounds the nouns of a request in the objects, places and rooms of one scene."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.index.column_table import NULL_ROW
from scenemem.query.lookup.language import lexicon
from scenemem.query.lookup.language.noun_similarity import (
    HYPERNYM_SCORE,
    HYPONYM_SCORE,
    MIN_MATCH_SCORE,
)
from scenemem.query.lookup.language.taxonomy import ANY_ROOM, get_place_kind, get_room_category
from scenemem.query.lookup.retrieval.image_similarity import ImageQuery, match_image
from scenemem.query.lookup.retrieval.open_vocabulary import (
    ImageTextEncoder,
    calibrate_match_scores,
    classify_zero_shot,
    fuse_probabilities,
    is_among_labels,
    needs_zero_shot,
    sum_label_probabilities,
)
from scenemem.query.lookup.retrieval.text_matching import TextMatcher, TextScores
from scenemem.query.lookup.scene_arrays import IndexArray, NodeMatches, SceneArrays

NO_MATCHES = NodeMatches(np.zeros(0, np.intp), np.zeros(0, np.float32))


class NoteArrays(NamedTuple):
    nodes: IndexArray
    text_ids: IndexArray
    probabilities: Floats  # that the note refers to that object


def merge_matches(*match_sets: NodeMatches) -> NodeMatches:
    """Return the union of `match_sets`, with each node's maximum score."""
    non_empty = [matches for matches in match_sets if len(matches.nodes)]
    if len(non_empty) < 2:
        return non_empty[0] if non_empty else NO_MATCHES
    max_scores = np.zeros(max(matches.nodes.max() for matches in non_empty) + 1, np.float32)
    for nodes, scores in non_empty:
        max_scores[nodes] = np.maximum(max_scores[nodes], scores)
    return NodeMatches(nodes := np.flatnonzero(max_scores > 0), max_scores[nodes])


def select_matches(matches: NodeMatches, selection: Mask | IndexArray) -> NodeMatches:
    return NodeMatches(matches.nodes[selection], matches.scores[selection])


class NounGrounder:
    """Maps nouns to the nodes of `arrays`, for targets and anchors alike. Results are memoized in `arrays`."""

    def __init__(
        self, arrays: SceneArrays, text_matcher: TextMatcher, image_text_encoder: ImageTextEncoder | None = None
    ) -> None:
        self.arrays, self.text_matcher, self.image_text_encoder = arrays, text_matcher, image_text_encoder

    def match_objects(self, noun: str, min_score: float = MIN_MATCH_SCORE, *, phrase: str | None = None) -> NodeMatches:
        """Return the objects that match `noun` with at least `min_score`. An empty `noun` matches all objects.

        Neural models run only for a `phrase`: the noun with its modifiers, which image embeddings are compared with.
        """
        arrays, text_matcher = self.arrays, self.text_matcher

        def compute_matches() -> NodeMatches:
            if not noun:
                return arrays.select_by_text(np.ones(text_matcher.text_count, np.float32), min_score)
            text_scores = text_matcher.score_hybrid(noun) if phrase else text_matcher.score_lexically(noun)
            if (probabilities := self.compute_class_probabilities(noun, phrase)) is None:
                label_matches = arrays.select_by_text(text_scores, min_score)
            else:
                label_scores = text_scores[arrays.objects["label"]]
                scores = np.where(
                    np.isnan(probabilities), label_scores, calibrate_match_scores(probabilities, label_scores)
                )
                label_matches = NodeMatches(nodes := np.flatnonzero(scores > 0), scores[nodes])
            matches = merge_matches(
                label_matches,
                self.match_notes(text_matcher.score_lexically(noun) * HYPONYM_SCORE),
                self._match_attributes(noun),
            )
            return select_matches(matches, (matches.scores >= min_score) & arrays.alive[matches.nodes])

        return arrays.memoize(("objects", noun, min_score, phrase), compute_matches)

    def compute_class_probabilities(self, noun: str, phrase: str | None = None) -> Floats | None:
        """Return each object's image-based probability of being `noun`, or the `phrase` of which it is the head.

        The value is NaN for an object without a label distribution. The result is None if no object has one.
        """
        cache, encoder = self.arrays.cache, self.image_text_encoder

        def compute_probabilities() -> Floats:
            probabilities = sum_label_probabilities(cache, self.text_matcher.score_lexically(noun))
            if not (phrase and encoder):
                return probabilities
            is_scored = is_among_labels(noun, encoder.get_label_vocabulary())
            if is_scored and phrase == noun and not needs_zero_shot(encoder, noun, probabilities):
                return probabilities
            zero_shot = classify_zero_shot(cache, encoder, phrase, np.flatnonzero(probabilities > 0))
            is_label_broader = not (is_scored and phrase.endswith(noun))
            return fuse_probabilities(probabilities, zero_shot, is_label_broader=is_label_broader)

        return (
            self.arrays.memoize(("class_probabilities", noun, phrase), compute_probabilities)
            if len(cache.label_candidates) > 1
            else None
        )

    @cached_property
    def notes(self) -> NoteArrays:
        """The users' notes. A taught name counts as a note on each object that matches its exemplar image."""
        arrays, cache = self.arrays, self.arrays.cache
        alive = cache.notes["alive"]
        groups = [NoteArrays(cache.notes["object"][alive], cache.notes["text"][alive], np.ones(alive.sum()))]
        for row in cache.exemplar_images.encoded_embeddings:
            embeddings = {model: vector[None] for model, vector in cache.exemplar_images.get_embedding(row).items()}
            matches = match_image(cache, ImageQuery(embeddings), arrays.alive)
            # The square root reflects that a taught object is more likely to be in the scene than an arbitrary query.
            # The entry on NULL_ROW records that the name exists even if no object matches.
            nodes, probabilities = (
                np.r_[NULL_ROW, matches.nodes],
                np.r_[0, matches.softmax * np.sqrt(matches.probabilities)],
            )
            groups.append(NoteArrays(nodes, np.full(len(nodes), cache.exemplars["name"][row]), probabilities))
        return NoteArrays(*map(np.concatenate, zip(*groups, strict=True)))

    def match_notes(self, text_scores: TextScores) -> NodeMatches:
        """Return the objects that have a note with a positive score in `text_scores`."""
        if not len(self.notes.nodes):
            return NO_MATCHES
        scores = np.zeros(self.arrays.place_offset, np.float32)
        np.maximum.at(scores, self.notes.nodes, text_scores[self.notes.text_ids] * self.notes.probabilities)
        return NodeMatches(nodes := np.flatnonzero(scores), scores[nodes])

    def _match_attributes(self, noun: str) -> NodeMatches:
        """Return the objects that have `noun` as an attribute, such as a "bowl" with the attribute "basket"."""
        if not self.arrays.has_attributes or noun in lexicon.ADJECTIVES:
            return NO_MATCHES
        nodes = np.flatnonzero((self.text_matcher.score_word_overlap([noun]) > 0.99)[self.arrays.objects["looks"]])
        return NodeMatches(nodes, np.full(len(nodes), HYPERNYM_SCORE, np.float32))

    def pool_text_scores(self, text_scores: TextScores, nodes: IndexArray, *, include_labels: bool = True) -> Floats:
        """Return for each of `nodes` the maximum of `text_scores` over its label, attributes and notes."""
        arrays, object_rows = self.arrays, nodes * (nodes < self.arrays.place_offset)
        scores: Floats = np.maximum(
            text_scores[arrays.text_id[nodes]] * include_labels, text_scores[arrays.objects["looks"][object_rows]]
        )
        note_matches = self.match_notes(text_scores)
        if len(note_matches.nodes):
            indices = np.searchsorted(note_matches.nodes, nodes).clip(max=len(note_matches.nodes) - 1)
            scores = np.maximum(scores, note_matches.scores[indices] * (note_matches.nodes[indices] == nodes))
        return scores

    def is_room(self, noun: str) -> bool:
        vocabulary = self.arrays.vocabulary
        return noun in vocabulary.room_terms or (
            get_room_category(noun) not in (None, ANY_ROOM) and bool(vocabulary.room_categories)
        )

    def score_rooms(self, name: str) -> Floats:
        """Return each room's match score for `name`, by its category or its own name."""

        def compute_scores() -> Floats:
            text_scores, rooms = self.text_matcher.score_room_name(name), self.arrays.rooms
            return np.where(
                self.arrays.room_alive, np.maximum(text_scores[rooms["category"]], text_scores[rooms["name"]]), 0
            )

        return self.arrays.memoize(("rooms", name), compute_scores)

    def match_places(self, noun: str) -> NodeMatches:
        """Return the places of the kind that `noun` denotes, such as "doorway"."""
        if not (kind_text_id := self.text_matcher.text_index.get_text_id(get_place_kind(noun))):
            return NO_MATCHES
        text_scores = np.zeros(self.text_matcher.text_count, np.float32)
        text_scores[kind_text_id] = 1
        return self.arrays.select_by_text(text_scores, 1, places=True)

    def match_anchors(self, noun: str) -> NodeMatches:
        """Return the present objects, places and doorways that match `noun`. A room is represented by its places."""
        arrays = self.arrays

        def compute_matches() -> NodeMatches:
            if self.is_room(noun):
                scores = (
                    self.score_rooms(noun)[arrays.room[arrays.place_offset :]] * arrays.alive[arrays.place_offset :]
                )
                place_rows = np.flatnonzero(scores >= MIN_MATCH_SCORE)
                return merge_matches(
                    NodeMatches(place_rows + arrays.place_offset, scores[place_rows]), self.match_places(noun)
                )
            objects = self.match_objects(noun)
            objects = select_matches(objects, ~arrays.missing[objects.nodes])
            has_doorways = get_place_kind(noun) == "room_entry" and len(arrays.doorways)
            places = (
                NodeMatches(arrays.doorways, np.ones(len(arrays.doorways), np.float32))
                if has_doorways
                else self.match_places(noun)
            )
            return (
                NodeMatches(np.r_[objects.nodes, places.nodes], np.r_[objects.scores, places.scores])
                if len(places.nodes)
                else objects
            )

        return arrays.memoize(("anchors", noun), compute_matches)

    def find_cells_near_anchors(self, noun: str) -> Mask:
        return self.arrays.memoize(
            ("cells", noun), lambda: self.arrays.find_nearby_cells(self.match_anchors(noun).nodes)
        )
