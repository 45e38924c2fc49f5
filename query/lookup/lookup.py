"""The entry point of lookup: parses a request, ranks in memory, and reads the matches' details from the graph."""

import threading
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from scenemem.errors import SceneMemError
from scenemem.memory.fields import MAX_TIMESTAMP_S
from scenemem.memory.index.text_embedder import TextEmbedder
from scenemem.memory.store import Store
from scenemem.query.alignment import Alignment, SessionNotLocalisedError, get_alignment
from scenemem.query.corrections import append_correction
from scenemem.query.find_request import DEFAULT_WITHIN_M, FindRequest, FindText, accepts_find_fields
from scenemem.query.lookup.filters import CandidateFilters
from scenemem.query.lookup.match import Match, Matches, Tally
from scenemem.query.lookup.object_states import build_match_fields, build_row_from_cache, compute_usual_states
from scenemem.query.lookup.parsing.parser import ParseResult, parse_request
from scenemem.query.lookup.parsing.question_check import explain_refusal
from scenemem.query.lookup.ranking import QueryContext, RankingConfig
from scenemem.query.lookup.request import Description, Request, validate_request
from scenemem.query.lookup.retrieval.grounding import NounGrounder
from scenemem.query.lookup.retrieval.image_similarity import ImageQuery
from scenemem.query.lookup.retrieval.open_vocabulary import ImageTextEncoder
from scenemem.query.lookup.scene_arrays import HistoricalStates, SceneArrays
from scenemem.query.lookup.scene_index import SceneIndex
from scenemem.query.lookup.top_k import RankedResult, find_unknown_words, retrieve_top_k
from scenemem.query.lookup.written_text import build_text_request
from scenemem.query.overview import SceneOverview, compute_overview
from scenemem.query.recurring_period import RecurringPeriod, parse_recurring_period
from scenemem.query.robot_position import get_robot_position
from scenemem.query.time_parser import resolve_time

if TYPE_CHECKING:
    from scenemem.query.image_io import ImageInput

EMBEDDING_DECIMALS = 4  # precision of an exemplar's embedding in the log
MAX_REQUEST_LENGTH = 2000  # characters


class Lookup:
    """Retrieves the objects, rooms or places that a request refers to. Thread-safe."""

    def __init__(
        self,
        store: Store,
        embedder: TextEmbedder | None = None,
        image_text_encoder: ImageTextEncoder | None = None,
        config: RankingConfig = RankingConfig(),
    ) -> None:
        self.store, self.image_text_encoder, self.config = store, image_text_encoder, config
        self.embedder = embedder or TextEmbedder()
        self._lock = threading.RLock()
        self._scene_indexes: dict[str, SceneIndex] = {}

    @accepts_find_fields
    def find(self, find_request: FindRequest) -> Matches:
        """Return up to `k` matches, best first. The arguments are the fields of `FindRequest`."""
        return self.execute(find_request)

    def execute(self, find_request: FindRequest, *, every: bool = False, any_question: bool = False) -> Matches:
        """Return the matches of `find_request`, best first.

        `every` forces `Request.every`, which adds a tally. With `any_question`, a question that no match can answer
        returns what it mentions instead of a `refusal`.
        """
        store, text, image, session = self.store, find_request.text, find_request.image, find_request.session
        near, within, at, since = find_request.near, find_request.within, find_request.at, find_request.since
        scene = store.resolve_scene(find_request.scene)
        alignment = get_alignment(store, scene, session) if session is not None else None
        position = None if near is None else (near[0], near[1], near[2])
        position = alignment.to_scene(position) if alignment and position else position
        image_query = None if image is None else self._build_image_query(image, scene)
        with self._lock:
            current = self._get_index(scene).get_grounder(None)
            request, unparsed_words = _parse_text(text, current) if image is None else _parse_image_text(text, current)
            is_checked = isinstance(text, str) and not any_question
            if is_checked and (refusal := explain_refusal(str(text), request, current.arrays.vocabulary)):
                matches = Matches()
                matches.refusal = refusal
                return matches
            request.every |= every
            time_ms = resolve_time(store, scene, request.time or None if at is None else at)
            since_ms = resolve_time(store, scene, request.seen_since or None if since is None else since, start=True)
            if position is None and request.depends_on_speaker:
                position = get_robot_position(store, scene)
            filters = CandidateFilters(find_request.room, find_request.floor, since_ms=since_ms)
            if near is not None or request.here:
                filters = replace(filters, near=position, radius_m=DEFAULT_WITHIN_M if within is None else within)
            if since_ms is not None and time_ms is not None:
                observed_ids = store.read("query/lookup_seen", scene=scene, since=since_ms, at=time_ms)[0]["ids"]
                filters = replace(filters, observed_ids=observed_ids if since_ms <= time_ms else [])
            grounder = current if time_ms is None else self._get_index(scene).get_grounder(time_ms)
            period = parse_recurring_period(request.period) if request.period else None
            if request.usually or period:
                grounder = self._build_usual_location_grounder(scene, current, period)
            kind = find_request.kind if find_request.kind != "any" else None if image_query is None else "object"
            ranking_arguments = grounder, filters, QueryContext(position, image_query), find_request.k, self.config
            results, tally = retrieve_top_k(request, kind, *ranking_arguments)
            if (
                isinstance(text, str)
                and image is None
                and (text_request := build_text_request(text, request, grounder, results[0].fails if results else None))
                and (text_ranking := retrieve_top_k(text_request, kind, *ranking_arguments))[0]
            ):
                request, unparsed_words, (results, tally) = text_request, [], text_ranking
            unknown_words = tuple(dict.fromkeys(unparsed_words + find_unknown_words(request, grounder, bool(results))))
            cached_rows = [
                build_row_from_cache(current.arrays.cache, result.id)
                for result in results
                if result.kind == "object" and time_ms is None
            ]
        scene_matches = self._load_matches(
            scene, results, list(filter(None, cached_rows)), time_ms, period, unknown_words
        )
        if alignment and session and scene_matches:
            if not alignment.can_transform(scene_matches[0].id, session):
                raise SessionNotLocalisedError(session)
            scene_matches = [match for match in scene_matches if alignment.can_transform(match.id, session)]
        matches = Matches(
            [_to_session_frame(match, alignment) for match in scene_matches] if alignment else scene_matches
        )
        matches.tally, matches.not_understood = tally, unknown_words
        matches.usual_period = request.period if request.usually or period else None
        return matches

    def count(self, text: FindText, **filters: Any) -> Tally:
        """Count the objects or rooms that satisfy every constraint of `text`. `filters` are those of `find`."""
        matches = self.execute(FindRequest(text, **{"kind": "any", **filters}, k=1), every=True)
        matches.raise_if_refused()
        if matches.tally is None:
            raise SceneMemError(
                f'text must name objects or rooms to count, such as "chairs in the kitchen", got {text!r}'
            )
        return matches.tally

    def select_object_ids(self, text: str, scene: str) -> set[str]:
        """Return the ids of all objects, present or missing, that satisfy every constraint of `text`."""
        with self._lock:
            grounder = self._get_index(scene).get_grounder(None)
            request = _parse_text(text, grounder).request
            if not (target := request.target):
                raise SceneMemError(f'what must name objects, such as "fire extinguisher", got {text!r}')
            return {
                result.id
                for looks in (target.looks, [*target.looks, "missing"])
                for result in retrieve_top_k(
                    replace(request, target=replace(target, looks=looks), every=True),
                    "object",
                    grounder,
                    CandidateFilters(),
                    QueryContext(),
                    max(len(grounder.arrays.objects), 1),
                    self.config,
                )[0]
            }

    def teach(self, name: str, image: "ImageInput | None", *, scene: str | None = None) -> None:
        """Store `image` as the visual exemplar of `name`, or remove the exemplar if `image` is None."""
        from scenemem.query import image_io

        scene, exemplar_fields = self.store.resolve_scene(scene), {}
        if image is not None:
            thumbnail = image_io.load_image(image)
            encoder, (*_, model) = self._get_image_models(scene, require_embeddings=False)
            (vector,) = encoder.embed_images(model, [np.asarray(thumbnail)])
            embedding = vector.astype(float).round(EMBEDDING_DECIMALS).tolist()
            exemplar_fields = {
                "picture": image_io.encode_data_url(thumbnail),
                "embedding": embedding,
                "embedding_model": model,
            }
        elif name.strip().lower() not in [row["name"] for row in self.store.read("readback/lessons", scene=scene)]:
            raise SceneMemError(f"name {name!r} was never taught in scene {scene!r}")
        append_correction(self.store, scene, "name_taught", name=name, **exemplar_fields)

    def find_similar_objects(self, model: str, vector: Any, *, scene: str, k: int) -> dict[str, Any]:
        """Return the `k` image embeddings of `model` that are nearest to `vector`, by object id."""
        with self._lock:
            cache = self._get_index(scene).update_cache()
            rows, embeddings = cache.object_images.find_nearest(model, vector, k)
            return {cache.objects.keys[row]: embedding for row, embedding in zip(rows, embeddings, strict=True)}

    def read(self, text: str, *, scene: str | None = None) -> Request:
        """Return the `Request` that `find` parses `text` into."""
        with self._lock:
            return _parse_text(text, self._get_index(self.store.resolve_scene(scene)).get_grounder(None)).request

    def refresh_index(self, scene: str) -> None:
        """Update the scene's index and save it."""
        with self._lock:
            self._get_index(scene).update_cache()
            self._get_index(scene).save()

    def get_overview(self, scene: str, max_rooms: int) -> SceneOverview:
        with self._lock:
            return compute_overview(self._get_index(scene).update_cache(), max_rooms)

    def close(self) -> None:
        """Save the indexes that have changed, so that the next process starts from them."""
        with self._lock:
            while self._scene_indexes:
                self._scene_indexes.popitem()[1].save()

    def _get_index(self, scene: str) -> SceneIndex:
        if scene not in self._scene_indexes:
            self._scene_indexes[scene] = SceneIndex(self.store, scene, self.embedder, self.image_text_encoder)
        return self._scene_indexes[scene]

    def _get_image_models(self, scene: str, *, require_embeddings: bool) -> tuple[ImageTextEncoder, list[str]]:
        """Return the encoder and the models that embedded the scene's objects, or else the default model."""
        with self._lock:
            models = self._get_index(scene).update_cache().object_images.list_models()
        if not self.image_text_encoder or (require_embeddings and not models):
            raise SceneMemError(f"Scene {scene!r} has no image embeddings to compare image with: ingest images first")
        return self.image_text_encoder, models or [self.image_text_encoder.default_model]

    def _build_image_query(self, image: "ImageInput", scene: str) -> ImageQuery:
        """Embed the four rotations of `image` with each of the scene's models."""
        from scenemem.query import image_io
        from scenemem.query.lookup.retrieval.crop_similarity import CropMatcher

        encoder, models = self._get_image_models(scene, require_embeddings=True)
        thumbnail = image_io.load_image(image)
        rotations = [np.rot90(np.asarray(thumbnail), quarter_turns).copy() for quarter_turns in range(4)]
        return ImageQuery(
            {model: encoder.embed_images(model, rotations) for model in models},
            CropMatcher(thumbnail, partial(self.store.log.read_image, scene)).compare_crop,
        )

    def _build_usual_location_grounder(
        self, scene: str, current: NounGrounder, period: RecurringPeriod | None
    ) -> NounGrounder:
        """Return a grounder in which each object is where it has spent the most time, within `period` if given."""
        states = compute_usual_states(self.store.read("query/lookup_usual", scene=scene), period)
        arrays = SceneArrays(current.arrays.cache, HistoricalStates(int(MAX_TIMESTAMP_S * 1000), states))
        return NounGrounder(arrays, current.text_matcher, self.image_text_encoder)

    def _load_matches(
        self,
        scene: str,
        results: list[RankedResult],
        rows: list[dict[str, Any]],
        time_ms: int | None,
        period: RecurringPeriod | None,
        unknown_words: tuple[str, ...],
    ) -> list[Match]:
        """Build a `Match` for each result, querying the graph for those that `rows` does not cover."""
        kind, cached_ids = results[0].kind if results else None, {row["id"] for row in rows}
        if ids := [result.id for result in results if result.id not in cached_ids]:
            rows = rows + self.store.read(f"query/lookup_{kind}s", scene=scene, ids=ids, at=time_ms)
        fields_by_id = {
            row["id"]: build_match_fields(row, time_ms, period) if kind == "object" else row
            for row in rows
            if row.get("states", True)
        }
        # Another process may have removed a node since it was ranked.
        match_fields = (result._asdict() | fields_by_id[result.id] for result in results if result.id in fields_by_id)
        return [Match(**fields, not_understood=unknown_words) for fields in match_fields]


def _parse_text(text: FindText, grounder: NounGrounder) -> ParseResult:
    if not isinstance(text, str):
        return ParseResult(validate_request(text), [])
    if not text.strip():
        raise SceneMemError(f'text must describe what to find, such as "the mug by the sink", got {text!r}')
    if len(text) > MAX_REQUEST_LENGTH:
        raise SceneMemError(f"text must have at most {MAX_REQUEST_LENGTH} characters, got {len(text)}")
    return parse_request(text, grounder.arrays.vocabulary, grounder.text_matcher.is_known_noun)


def _parse_image_text(text: FindText, grounder: NounGrounder) -> ParseResult:
    """Parse the optional text of an image query, such as "in the kitchen", as a description of the image's object."""
    is_empty = isinstance(text, str) and not text.strip()
    request, unparsed_words = ParseResult(Request(), []) if is_empty else _parse_text(text, grounder)
    if not request.target:
        request.target = Description()
    return ParseResult(request, unparsed_words)


def _to_session_frame(match: Match, alignment: Alignment) -> Match:
    usually = match.usually and replace(match.usually, position=alignment.to_session(match.usually.position))
    others = tuple(replace(other, position=alignment.to_session(other.position)) for other in match.other_locations)
    position = match.position and alignment.to_session(match.position)
    return replace(match, position=position, usually=usually, other_locations=others)
