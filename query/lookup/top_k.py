"""Selects the top k candidates for a request, calibrates their scores and explains each result."""

import heapq
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.query.lookup.candidates import ScoredCandidates
from scenemem.query.lookup.filters import CandidateFilters
from scenemem.query.lookup.language import lexicon
from scenemem.query.lookup.language.noun_similarity import MIN_MATCH_SCORE, STRONG_MATCH_SCORE
from scenemem.query.lookup.language.taxonomy import get_place_kind, get_room_category
from scenemem.query.lookup.match import MatchKind, Tally
from scenemem.query.lookup.ranking import QueryContext, Ranker, RankingConfig
from scenemem.query.lookup.request import Description, Request, Room
from scenemem.query.lookup.retrieval.grounding import NounGrounder
from scenemem.query.lookup.scene_arrays import IndexArray, SceneArrays


class RankedResult(NamedTuple):
    """The fields of a `Match` that ranking determines."""

    id: str
    kind: MatchKind
    level: int | None
    score: float
    why: str
    fails: tuple[str, ...]


def retrieve_top_k(
    request: Request,
    kind: MatchKind | None,
    grounder: NounGrounder,
    filters: CandidateFilters,
    context: QueryContext,
    k: int,
    config: RankingConfig,
) -> tuple[list[RankedResult], Tally | None]:
    """Return the `k` best results, and the tally if `request.every` is set. If `kind` is None, it is inferred."""
    arrays = grounder.arrays
    for current_kind in [kind] if kind else _infer_kinds(request):
        resolved = infer_target(request, grounder) if current_kind == "object" else request
        ranker = Ranker(resolved, grounder, k, context, config)
        if current_kind == "room":
            candidates = ranker.rank_rooms(filters.compute_room_mask(arrays))
        elif current_kind == "place":
            candidates = ranker.rank_places(filters.compute_node_mask(arrays))
        else:
            candidates = ranker.rank_objects(filters.compute_node_mask(arrays)) if resolved.target else None
        if candidates and len((candidates := _apply_constraints(candidates, current_kind, resolved, arrays)).indices):
            tally = _compute_tally(candidates.indices, current_kind, arrays) if request.every else None
            return _select_results(candidates, current_kind, resolved, grounder, k, config), tally
    return [], Tally(0, {}, {}, {}) if request.every and (request.target or request.room) else None


def find_unknown_words(request: Request, grounder: NounGrounder, has_results: bool) -> list[str]:
    """Return the words of `request` that are in neither the lexicon nor the scene.

    A target noun that an embedding matched (`has_results`) is not reported.
    """
    room = request.room or Room()
    phrases = [*(named_room.name for named_room in room.iter_rooms()), *request.not_rooms]
    for description in request.iter_descriptions():
        is_dense_match = (
            has_results and description is request.target and not grounder.text_matcher.is_known_noun(description.noun)
        )
        phrases += [*description.looks, *description.not_looks, *([] if is_dense_match else [description.noun])]
    return [
        word
        for phrase in phrases
        if not get_room_category(phrase)
        for word in phrase.split()
        if not grounder.text_matcher.is_known_word(word)
    ]


def _infer_kinds(request: Request) -> list[MatchKind]:
    """Return the node kinds that `request` may refer to, in the order to try them."""
    target = request.target
    if not target:
        if request.room and get_place_kind(request.room.name):
            return ["room", "place", "object"]
        return ["room", "object"] if request.use else ["room"]
    if target.noun in ("place", "spot"):
        return ["place"]
    if get_place_kind(target.noun):
        return ["object", "place"] if lexicon.singularize(target.noun).endswith("door") else ["place", "object"]
    return ["object"] if request.room or request.use or target.relations else ["object", "room"]


def infer_target(request: Request, grounder: NounGrounder) -> Request:
    """Return `request` with its implied target: the picture in "go to the hall with the picture and dust it"."""
    room = request.room
    if request.target or not room:
        return request
    if request.use:
        return replace(request, target=Description())
    target = next((content for content in room.holds if grounder.text_matcher.is_known_noun(content.noun)), None)
    if target:
        return replace(
            request,
            target=target,
            room=replace(room, holds=[content for content in room.holds if content is not target]),
        )
    return (
        replace(request, target=Description(room.name), room=None)
        if grounder.text_matcher.score_lexically(room.name).max() >= STRONG_MATCH_SCORE and room.name
        else request
    )


def _apply_constraints(
    candidates: ScoredCandidates, kind: MatchKind, request: Request, arrays: SceneArrays
) -> ScoredCandidates:
    """Remove the excluded candidates. A count, a list, or a target without a noun requires every constraint."""
    likelihood = candidates.compute_likelihood()
    if request.every:
        # Without a strong match, a search returns the similar labels, so a count includes those.
        scores = np.asarray(candidates.features.get("label_match", 1))
        has_strong_match = not request.use and (kind != "object" or scores.max(initial=0) >= STRONG_MATCH_SCORE)
        keep_mask = (likelihood == 1) & (scores >= (STRONG_MATCH_SCORE if has_strong_match else MIN_MATCH_SCORE))
        if kind == "object" and request.target and not request.target.is_missing:
            keep_mask &= ~arrays.missing[candidates.indices]
            parts = arrays.cache.parts  # a part is not counted beside its whole
            has_counted_whole = parts["alive"] & np.isin(parts["whole"], candidates.indices[keep_mask])
            keep_mask &= ~np.isin(candidates.indices, parts["part"][has_counted_whole])
        return candidates.select_subset(keep_mask)
    if (
        kind == "object"
        and request.target
        and not (request.target.noun or request.use or request.errand or "image_similarity" in candidates.features)
    ):
        return candidates.select_subset((likelihood == 1) & bool(candidates.constraints))
    return candidates if likelihood.all() else candidates.select_subset(likelihood > 0)


def _compute_tally(indices: IndexArray, kind: MatchKind, arrays: SceneArrays) -> Tally:
    rooms, texts = arrays.rooms, arrays.cache.text_index.texts
    room = indices if kind == "room" else arrays.room[indices]
    label_ids = rooms["category"][indices] if kind == "room" else arrays.text_id[indices]
    by_room, by_label = (
        {texts[text_id]: count for text_id, count in Counter(text_ids.tolist()).most_common() if text_id}
        for text_ids in (np.where(rooms["name"][room], rooms["name"][room], rooms["category"][room]), label_ids)
    )
    levels = rooms["level"][indices] if kind == "room" else arrays.level[indices]
    by_level = dict(Counter(levels[levels > 0].tolist()).most_common())
    return Tally(len(indices), by_label, {} if kind == "room" else by_room, by_level)


def _find_classified_objects(arrays: SceneArrays) -> Mask:
    """Return which objects have class probabilities. Those already include the probability that the object is real."""
    labels, object_count = arrays.cache.label_candidates, len(arrays.objects)
    return arrays.memoize("classified", lambda: np.bincount(labels["object"], labels["alive"], object_count) > 0)


def _calibrate_scores(
    candidates: ScoredCandidates, kind: MatchKind, request: Request, arrays: SceneArrays, config: RankingConfig
) -> tuple[Floats, Floats]:
    """Return the softmax over `candidates`, and probabilities that allow for the target being absent from the scene."""
    odds = np.exp((candidates.logits - candidates.logits.max()).astype(float))
    softmax = odds / odds.sum()
    likelihood = candidates.compute_likelihood() ** (
        config.instruction_likelihood_exponent if request.errand else 1
    ) * candidates.features.get("label_match", 1)
    if kind == "object":
        is_exempt = arrays.missing[candidates.indices] | _find_classified_objects(arrays)[candidates.indices]
        likelihood *= np.where(is_exempt, 1, arrays.objects["confidence"][candidates.indices])
    return softmax, likelihood if request.every else softmax * (softmax @ likelihood)


def _select_results(
    candidates: ScoredCandidates,
    kind: MatchKind,
    request: Request,
    grounder: NounGrounder,
    k: int,
    config: RankingConfig,
) -> list[RankedResult]:
    arrays, rows = grounder.arrays, candidates.indices
    softmax, probabilities = _calibrate_scores(candidates, kind, request, arrays, config)
    if kind == "room":
        ids, levels = arrays.rooms.keys, arrays.rooms["level"][rows]
    else:
        ids, levels = (arrays.objects if kind == "object" else arrays.places).keys, arrays.level[rows]
        rows = rows - arrays.place_offset if kind == "place" else rows
    if kind == "object":
        is_eligible = (softmax >= min(config.min_object_probability, softmax.max())) | (
            candidates.features["label_match"] >= STRONG_MATCH_SCORE
        )
    else:
        is_eligible = candidates.logits >= candidates.logits.max() - config.max_logit_gap
    eligible = np.flatnonzero(is_eligible | request.every)
    sort_keys = -(probabilities if request.every else candidates.logits)[eligible].astype(float).round(4)
    ranked = heapq.nsmallest(
        k, zip(sort_keys.tolist(), [ids[row] for row in rows[eligible].tolist()], eligible.tolist(), strict=True)
    )
    return [
        RankedResult(
            node_id,
            kind,
            int(levels[index]) or None,
            round(float(probabilities[index]), 6),
            *_explain_result(candidates, index, kind, request, grounder),
        )
        for _, node_id, index in ranked
    ]


def _explain_result(
    candidates: ScoredCandidates, index: int, kind: MatchKind, request: Request, grounder: NounGrounder
) -> tuple[str, tuple[str, ...]]:
    """Return `Match.why` and `Match.fails` for the candidate at `index`."""
    satisfied: list[str] = []
    unsatisfied: list[str] = []
    noun = request.target.noun if request.target else ""
    if "image_similarity" in candidates.features:
        satisfied.append("looks like the photo")
    elif request.use:
        satisfied.append(f"good to {request.use}")
    elif noun and kind == "object":
        score, label_id = candidates.features["label_match"][index], grounder.arrays.text_id[candidates.indices[index]]
        if "container" in candidates.features and candidates.features["container"][index]:
            satisfied.append(f"it may hold the {noun}")
        if score < MIN_MATCH_SCORE:
            unsatisfied.append(f'"{noun}"')
        else:
            label_matches = grounder.text_matcher.score_lexically(noun)[label_id] >= STRONG_MATCH_SCORE
            verb = "matches" if label_matches else "is like" if score < STRONG_MATCH_SCORE else "answers to"
            satisfied.append(f'{verb} "{noun}"')
    elif noun and kind == "place" and get_place_kind(noun):
        satisfied.append(f'matches "{noun}"')
    if "note" in candidates.features and candidates.features["note"][index] > 0.99:
        satisfied.append("what is said of it fits")
    for text, likelihood in candidates.constraints:
        (satisfied if likelihood[index] == 1 else unsatisfied).append(text)
    if request.usually and len(satisfied) > bool(noun):
        satisfied[bool(noun)] = f"usually {satisfied[bool(noun)]}"
    fails = tuple(dict.fromkeys(unsatisfied))
    clauses = [", ".join(dict.fromkeys(satisfied)), f"not known to be {', '.join(fails)}" if fails else ""]
    return "; ".join(filter(None, clauses)) or "is in the scene", fails
