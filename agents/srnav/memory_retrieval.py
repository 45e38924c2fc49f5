"""Retrieves from earlier sessions the target's current and former positions, and SG-Memo routes to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import shapely

from scenemem.agents.body import Floats
from scenemem.agents.models import Eyes
from scenemem.agents.recorder import Recorder
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.memory.events import Detection
from scenemem.memory.geometry.points import Point, is_near_any
from scenemem.query.lookup import Lookup
from scenemem.query.routes.place_graph import PlaceGraph
from scenemem.query.routes.place_graph_cache import PlaceGraphCache


@dataclass(frozen=True)
class MemoryRetrievalConfig:
    max_route_segment_m: float = 1.0  # over a longer segment the planner would try shortcuts through unmapped walls
    duplicate_radius_m: float = 1.0
    max_former_positions: int = 3
    nearest_neighbour_count: int = 100  # stored embeddings that are scored
    max_embedding_candidates: int = 20
    min_embedding_log_odds: float = -3.0
    explicit_label_log_odds: float = 2.0  # for an object that a person or another source labelled as the target


class MemoryRetriever:
    def __init__(
        self, recorder: Recorder, perception: Eyes | None, config: MemoryRetrievalConfig = MemoryRetrievalConfig()
    ) -> None:
        self._recorder, self._perception, self._config = recorder, perception, config
        self._lookup: Lookup | None = None
        self._frame_revision: int | None = None  # of the session frame at the last retrieval
        self._place_graph: PlaceGraph | None = None

    def is_stale(self) -> bool:
        """Return whether no retrieval has run yet, or the session's alignment has changed since the last one."""
        return self._frame_revision != self._recorder.get_session_frame().revision

    def retrieve_candidates(self, target: str, excluded_positions: Sequence[Point] = ()) -> list[TargetCandidate]:
        """Return candidates for the stored targets and their former positions, except near `excluded_positions`."""
        config, frame = self._config, self._recorder.get_session_frame()
        self._frame_revision, self._place_graph = frame.revision, None
        candidates: list[TargetCandidate] = []
        former_position_count = 0
        for row in self._query_positions(target):
            position = row["position"]
            if is_near_any(position, excluded_positions, config.duplicate_radius_m):
                continue
            if row["id"] is None:
                if (
                    not frame.is_aligned
                    or former_position_count == config.max_former_positions
                    or is_near_any(position, [existing.position for existing in candidates], config.duplicate_radius_m)
                ):
                    continue
                former_position_count += 1
            size = row["size"] and tuple(row["size"])
            candidate = TargetCandidate.from_detection(target, Detection(target, 1.0, position, size, row["yaw_deg"]))
            candidate.object_id, candidate.place_id = row["id"], row["place"]
            candidate.stored_log_odds = row.get("log_odds")
            if row["height_above_place"] is not None:
                candidate.place_z = position[2] - row["height_above_place"]
            if row["room"]:
                candidate.room, candidate.room_distance_m = row["room"], -math.inf
            candidates.append(candidate)
        return candidates

    def plan_route(self, start: Point, candidate: TargetCandidate) -> list[Point]:
        """Return the route to the place from which `candidate` was observed. Empty if none is known or needed."""
        if candidate.last_viewpoint or not candidate.place_id:
            return []
        recorder = self._recorder
        frame = recorder.get_session_frame()
        self._place_graph = self._place_graph or PlaceGraphCache(recorder.store).get_graph(recorder.scene, None)
        points = frame.plan_route(self._place_graph, start, candidate.place_id)
        if len(points) < 2:
            return points
        return [(x, y, z) for x, y, z in shapely.LineString(points).segmentize(self._config.max_route_segment_m).coords]

    def _query_positions(self, target: str) -> list[dict[str, Any]]:
        """Return rows in the format of `srnav/target_positions`, with `log_odds` for each current position.

        A predicted label is only the object's top class, so perception retrieves such objects by their embeddings.
        """
        config, run_query = self._config, self._recorder.run_query
        rows = run_query("srnav/target_positions", target=target)
        if not self._perception:
            return [row | {"log_odds": config.explicit_label_log_odds} if row["id"] else row for row in rows]
        has_embeddings = bool(run_query("srnav/any_embedded_object"))
        log_odds = self._perception.odds_of_stored(self._search_embeddings) if has_embeddings else {}
        likely_ids = [object_id for object_id, score in log_odds.items() if score > config.min_embedding_log_odds]
        likely_ids = sorted(likely_ids, key=lambda object_id: -log_odds[object_id])[: config.max_embedding_candidates]
        embedding_rows = run_query("srnav/object_positions", ids=likely_ids) if likely_ids else []
        labelled_rows = [row for row in rows if row["id"] and not row["has_predicted_label"]]
        return [
            *(row | {"log_odds": log_odds[row["id"]]} for row in embedding_rows),
            *(row | {"log_odds": config.explicit_label_log_odds} for row in labelled_rows),
            *(row for row in rows if row["id"] is None),
        ]

    def _search_embeddings(self, model_name: str, query: Floats) -> dict[str, Floats]:
        self._lookup = self._lookup or Lookup(self._recorder.store)
        return self._lookup.find_similar_objects(
            model_name, query, scene=self._recorder.scene, k=self._config.nearest_neighbour_count
        )
