"""RAMM's relation matching (equation 7): whether a candidate's room and neighbours fit the DSRG."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scenemem.agents.body import Observation
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.agents.srnav.cues import CueRow
from scenemem.agents.srnav.indefinite_article import add_article
from scenemem.agents.srnav.recorder import SearchRecorder
from scenemem.memory.events import Detection
from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.geometry.points import Point


@dataclass(frozen=True)
class RelationMatchingConfig:
    stored_label_accuracy: float = 0.7  # probability that a stored neighbour's label is correct
    min_miss_confidence: float = 0.25  # of the relation to a context object that can indicate a false negative
    miss_spacing_m: float = 3.0  # between such context objects in one room type
    max_same_room_distance_m: float = 3.0  # from farther, a candidate is often outside the robot's room


class RelationMatcher:
    """Sets each candidate's `misfit`, `support` and `context`, and finds where the target may have been missed.

    Args:
        related_objects: The `srnav/cues` row of each object category that the DSRG relates to `target`.
    """

    def __init__(
        self,
        target: str,
        recorder: SearchRecorder,
        related_objects: Mapping[str, CueRow],
        config: RelationMatchingConfig = RelationMatchingConfig(),
    ) -> None:
        self._target, self._recorder, self._config = target, recorder, config
        self._related_objects = {name: cue for name, cue in related_objects.items() if name != target}
        self._context_detections: dict[Hashable, Detection] = {}  # the latest of each related object
        self._matched: set[TargetCandidate] = set()
        self._miss_positions: dict[str | None, list[Point]] = {}  # by the robot's room type

    def add_detections(self, detections: Sequence[Detection]) -> None:
        """Keep the context objects among `detections`, since perception may not yet have stored them."""
        for detection in detections:
            if get_concept(detection.label) in self._related_objects:
                cell = (detection.label, *map(round, detection.position))
                self._context_detections[detection.instance.id if detection.instance else cell] = detection

    def match_candidate(self, candidate: TargetCandidate, viewpoint: Point | None = None) -> None:
        """Match a remembered candidate, or one that is detected from `viewpoint`.

        Without a stored room, its room type is the robot's at the nearest viewpoint, if that is near enough.
        """
        previous_room = candidate.room
        max_distance_m = min(candidate.room_distance_m, self._config.max_same_room_distance_m)
        if viewpoint and (distance_m := math.dist(viewpoint, candidate.position)) <= max_distance_m:
            candidate.room, candidate.room_distance_m = self._recorder.room, distance_m
        if candidate not in self._matched or candidate.room != previous_room:
            self._matched.add(candidate)
            for row in self._query_match(candidate.position, candidate.room):
                candidate.misfit, candidate.context = row["misfit"], self._describe_match(row)
                candidate.support = max(candidate.support, self._config.stored_label_accuracy * row["support"])
        for key, neighbour in self._context_detections.items():
            cue = self._related_objects[get_concept(neighbour.label)]
            if key != candidate.instance_id and math.dist(neighbour.position, candidate.position) < cue["max_distance"]:
                candidate.support = max(candidate.support, cue["confidence"] * neighbour.score)

    def take_miss_context(self, view: Observation, detections: Sequence[Detection]) -> Detection | None:
        """Return a context object that `view` shows with its surroundings, in a room type that may have the target.

        With no target detected, that is equation 7's false negative. Each location is returned only once.
        """
        config, room = self._config, self._recorder.room
        tried_positions = self._miss_positions.setdefault(room, [])
        for detection in detections:
            cue = self._related_objects.get(get_concept(detection.label))
            if (
                cue
                and cue["confidence"] >= config.min_miss_confidence
                and view.is_near_image_centre(detection.position)
                and all(math.dist(detection.position, tried) >= config.miss_spacing_m for tried in tried_positions)
            ):
                tried_positions.append(detection.position)
                if any(row["misfit"] != "room" for row in self._query_match(detection.position, room)):
                    return detection
        return None

    def _query_match(self, position: Point, room: str | None) -> list[dict[str, Any]]:
        """Return the `cookbook/doubts` row for a target at `position`, or none if the target has no relations."""
        events = self._recorder.events
        hypothesis: dict[str, Any] = {"position": position, "room": room, "detected": True}
        if not events.get_session_frame().is_aligned:
            hypothesis["session"] = events.session
        return events.run_query("cookbook/doubts", target=self._target, all=True, look=hypothesis)

    def _describe_match(self, row: Mapping[str, Any]) -> str:
        target_phrase = add_article(self._target)
        if row["misfit"] == "room":
            return f"{target_phrase.capitalize()} is rare in {add_article(row['room'])}."
        if row["misfit"]:
            return f"None of {target_phrase}'s usual neighbours is known to be there."
        neighbours = ", ".join(row["neighbours"][:3])
        return neighbours and f"It has {target_phrase}'s usual neighbours: {neighbours}."
