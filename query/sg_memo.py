"""Serialises the place graph as an SG-Memo: JSON for an LLM prompt, optionally limited to a token budget."""

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from scenemem.errors import SceneMemError
from scenemem.memory.store import Store
from scenemem.query.export.snapshot import Snapshot
from scenemem.query.find_request import FindRequest
from scenemem.query.time_parser import TimeSpec

if TYPE_CHECKING:
    from scenemem.query.lookup import Lookup

BYTES_PER_TOKEN = 2  # JSON with many ids and numbers takes more tokens than prose
MIN_TOKENS_PER_PLACE = 25
DEFAULT_QUESTION_TOKENS = 2000
MAX_QUESTION_MATCHES = 5

PlaceRecord = dict[str, Any]


def build_sg_memo(
    store: Store,
    lookup: "Lookup",
    *,
    scene: str | None = None,
    question: str | None = None,
    max_tokens: int | None = None,
    at: TimeSpec | None = None,
) -> dict[str, Any]:
    """Return the places as `nodes`, the open edges as `edges` [id, id, metres], and the `omitted` place count.

    `max_tokens` applies to `to_compact_json(memo)`. Places are added breadth first, starting from those that match
    `question`, or without a question from the central place of each room.
    """
    snapshot = Snapshot(store, scene, at)
    if max_tokens is None and not question:
        return _pack_places(snapshot.scene, snapshot.places, len(snapshot.places), max_bytes=float("inf"))
    token_budget = DEFAULT_QUESTION_TOKENS if max_tokens is None else max_tokens
    listing = snapshot.read_place_ids(limit=max(token_budget, 0) // MIN_TOKENS_PER_PLACE + 1)
    request = FindRequest(question or "", scene=snapshot.scene, k=MAX_QUESTION_MATCHES, kind="any", at=at)
    matches = lookup.execute(request, any_question=True) if question else []
    seed_ids = [place_id for match in matches if (place_id := match.id if match.kind == "place" else match.place)]
    places = _traverse_breadth_first(snapshot, [seed_ids, listing["ids"][: listing["rooms"]], listing["ids"]])
    return _pack_places(snapshot.scene, places, listing["total"], max_bytes=token_budget * BYTES_PER_TOKEN)


def to_compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _traverse_breadth_first(snapshot: Snapshot, seed_groups: Iterable[list[str]]) -> Iterator[PlaceRecord]:
    """Yield each place once, searching from each group of place ids in turn."""
    visited: set[str] = set()
    for frontier in seed_groups:
        while frontier := [place_id for place_id in dict.fromkeys(frontier) if place_id not in visited]:
            visited.update(frontier)
            places = snapshot.read_places(frontier)
            yield from places
            frontier = [neighbour_id for place in places for neighbour_id, _ in place["edges"]]


def _pack_places(scene: str, places: Iterable[PlaceRecord], place_count: int, max_bytes: float) -> dict[str, Any]:
    """Return the memo of the longest prefix of `places` that fits in `max_bytes`."""
    nodes: dict[str, PlaceRecord] = {}
    memo: dict[str, Any] = {"scene": scene, "nodes": [], "edges": [], "omitted": place_count}
    byte_count = len(to_compact_json(memo).encode())
    if byte_count > max_bytes:
        raise SceneMemError(
            f"max_tokens ({max_bytes // BYTES_PER_TOKEN}) is too small: "
            f"even an empty SG-Memo takes {byte_count // BYTES_PER_TOKEN + 1}"
        )
    for place in places:
        node = {key: place[key] for key in ("id", "kind", "room", "level", "visited") if place[key] is not None}
        node |= {"position": [round(value, 1) + 0.0 for value in place["position"]], "objects": place["objects"]}
        edges = [
            [neighbour_id, place["id"], round(length_m, 1)]
            for neighbour_id, length_m in place["edges"]
            if neighbour_id in nodes
        ]
        byte_count += len(to_compact_json([node, *edges]).encode())
        if byte_count > max_bytes:
            break
        nodes[place["id"]] = node
        memo["edges"] += edges
    return memo | {"nodes": list(nodes.values()), "omitted": place_count - len(nodes)}
