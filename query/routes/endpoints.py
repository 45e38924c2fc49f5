"""Resolves a route's start or goal, given as a position, an id or a phrase."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from scenemem.errors import SceneMemError
from scenemem.memory.fields import MAX_COORDINATE_M
from scenemem.memory.geometry.points import Point
from scenemem.memory.store import Store
from scenemem.query.alignment import Alignment
from scenemem.query.disambiguation import is_entity_id
from scenemem.query.routes.route import RouteEndpoint

if TYPE_CHECKING:
    from scenemem.query.lookup import Lookup, Match

_COORDINATES_PATTERN = re.compile(r"[(\[]?[-+\d.eE,\s]*\d[-+\d.eE,\s]*[)\]]?")

EndpointSpec = str | Sequence[float]


@dataclass(frozen=True, slots=True)
class EndpointConfig:
    max_matches: int = 200  # per lookup
    min_score_ratio: float = 0.6  # a match with this fraction of the best score is an equally good goal
    min_total_probability: float = 0.5  # required of all matches together if the best one fails a constraint
    search_radii_m: tuple[float, ...] = (
        15,
        40,
        100,
        300,
        1000,
    )  # around the start, if `max_matches` truncates a lookup


@dataclass(frozen=True, slots=True)
class EndpointResolver:
    store: Store
    lookup: "Lookup"
    scene: str
    time_ms: int | None  # Unix milliseconds, or None for the present
    alignment: Alignment | None  # of the session in whose frame positions are given
    config: EndpointConfig

    def resolve_start(self, endpoint: EndpointSpec) -> RouteEndpoint:
        """Return the best interpretation of `endpoint`."""
        return next(self.resolve_endpoint(endpoint))[0][0]

    def resolve_endpoint(
        self, endpoint: EndpointSpec, origin: Point | None = None
    ) -> Iterator[tuple[list[RouteEndpoint], float]]:
        """Yield the equally good interpretations of `endpoint`, with the radius in metres around `origin` they cover.

        There is usually one result, with an infinite radius. If a lookup is truncated, the radius grows in steps.
        """
        if not isinstance(endpoint, str) or _COORDINATES_PATTERN.fullmatch(endpoint.strip()):
            position = _parse_position(endpoint)
            yield [RouteEndpoint(self.alignment.to_scene(position) if self.alignment else position)], math.inf
        elif is_entity_id(endpoint):
            rows = self.store.read("query/route_stop", scene=self.scene, id=endpoint.strip(), at=self.time_ms)
            if not rows:
                raise SceneMemError(f"Scene {self.scene!r} has no object, place or room with the id {endpoint!r}")
            yield [RouteEndpoint(**rows[0])], math.inf
        else:
            yield from self._resolve_phrase(endpoint, origin)

    def _resolve_phrase(self, text: str, origin: Point | None) -> Iterator[tuple[list[RouteEndpoint], float]]:
        config, matches = self.config, self._find_matches(text)
        if not matches:
            raise SceneMemError(f"Scene {self.scene!r} holds nothing like {text!r}")
        best = matches[0]
        if (
            best.fails
            and len(matches) < config.max_matches
            and sum(match.score for match in matches) < config.min_total_probability
        ):
            raise SceneMemError(
                f"Scene {self.scene!r} has no confident match for {text!r}. The best, {best.label} {best.id}, is not "
                f"known to be {', '.join(best.fails)}: give its id to go there"
            )
        candidates = [match for match in matches if match.score >= config.min_score_ratio * best.score]
        nearby: dict[str, Match] = {}
        if origin and len(candidates) == config.max_matches:
            # Scores are comparable only within one lookup, so equally good matches are recognized by their explanation.
            explanations = {(match.kind, match.why) for match in candidates}
            for radius_m in config.search_radii_m:
                local_matches = self._find_matches(text, near=origin, within=radius_m)
                nearby |= {match.id: match for match in local_matches if (match.kind, match.why) in explanations}
                yield [_to_endpoint(match) for match in nearby.values() if match.status != "missing"], radius_m
        candidates += nearby.values()
        present = [match for match in candidates if match.status != "missing"]
        yield [_to_endpoint(match) for match in present or candidates], math.inf

    def _find_matches(self, text: str, **filters: Any) -> "list[Match]":
        time_s = None if self.time_ms is None else self.time_ms / 1000
        return self.lookup.find(text, scene=self.scene, k=self.config.max_matches, kind="any", at=time_s, **filters)


def _to_endpoint(match: "Match") -> RouteEndpoint:
    if match.kind == "place":
        return RouteEndpoint(match.position, match.id, place=match.id)
    if match.kind == "room":
        return RouteEndpoint(match.position, match.id, match.label)
    return RouteEndpoint(match.position, match.id, match.label, match.place, match.status)


def _parse_position(endpoint: EndpointSpec) -> Point:
    try:
        x, y, z = map(float, re.findall(r"[^,\s()\[\]]+", endpoint) if isinstance(endpoint, str) else endpoint)
    except (TypeError, ValueError):
        x = y = z = math.nan
    if not all(abs(coordinate) <= MAX_COORDINATE_M for coordinate in (x, y, z)):
        raise SceneMemError(f"A start or goal position must be three finite numbers x,y,z in metres, got {endpoint!r}")
    return x, y, z
