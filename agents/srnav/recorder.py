"""Records an SR-Nav episode: frames, SG-Memo waypoints, room classifications and decisions."""

import math
from collections import deque
from dataclasses import dataclass
from statistics import mode
from typing import NamedTuple

from scenemem.agents.body import Observation
from scenemem.agents.models import Models
from scenemem.agents.recorder import Recorder
from scenemem.agents.srnav.detection_tracker import DetectionTracker, DetectionTrackerConfig
from scenemem.memory.events import Candidate, Detection
from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.geometry.points import Point

AGENT_NAME = "srnav"


@dataclass(frozen=True)
class SearchRecorderConfig:
    waypoint_spacing_m: float = 0.9  # short enough for the segment between two waypoints to be collision-free
    room_query_spacing_m: float = 0.4  # travel between two room classifications
    room_vote_count: int = 4  # latest room classifications that vote
    max_room_vote_distance_m: float = 3.0  # the votes expire this far from the latest, since a model may not answer
    detection_tracker: DetectionTrackerConfig = DetectionTrackerConfig()


class NavigationDecision(NamedTuple):
    step: int
    position: Point  # of the robot
    action: str
    reason: str
    goal: Point | None


class SearchRecorder:
    """Runs the detector and the room classifier on each observation, and logs the results."""

    def __init__(
        self, recorder: Recorder, models: Models, target: str, config: SearchRecorderConfig = SearchRecorderConfig()
    ) -> None:
        self.events, self._models, self._config = recorder, models, config
        if models.eyes:
            models.eyes.open(recorder, target)
        self._tracker = DetectionTracker(target, config.detection_tracker)
        self.decisions: list[NavigationDecision] = []
        self.room: str | None = None  # the agent's current room node in the DSRG
        self.visited_rooms: list[str] = []  # in order; only those with a near-unanimous vote
        self.step = -1
        self._position: Point = (0.0, 0.0, 0.0)
        self._room_votes: deque[str] = deque(maxlen=config.room_vote_count)  # newest first, which wins a tie
        self._last_room_query_position: Point | None = None
        self._last_room_vote_position = self._position
        self._last_waypoint: Point | None = None

    def process_view(self, view: Observation) -> list[Detection]:
        """Advance one step, and return the detections in `view`. Each instance has its probability of the target."""
        self.step += 1
        self._position, perception = view.position, self._models.eyes
        if perception:
            perception.watch(view)
        detections, room = self._models.detector.detect(view), self._classify_room(view)
        if perception:
            return detections
        self._record_waypoint()
        self.events.record_frame(view, detections, room)
        return self._tracker.track_detections(view.position, detections)

    def record_decision(self, action: str, reason: str, goal: Point | None = None) -> None:
        self.decisions.append(NavigationDecision(self.step, self._position, action, reason, goal))
        self.events.record_decision(AGENT_NAME, action, reason, goal)

    def _classify_room(self, view: Observation) -> str | None:
        """Query the VLM if the robot has moved far enough, update the room vote, and return the VLM's answer."""
        last_position = self._last_room_query_position
        if last_position is not None and math.dist(last_position, view.position) <= self._config.room_query_spacing_m:
            return None
        self._last_room_query_position, answer = view.position, self._models.vlm.room(view)
        if math.dist(self._last_room_vote_position, view.position) > self._config.max_room_vote_distance_m:
            self._room_votes.clear()
            self.room = None
        if answer:
            self._last_room_vote_position = view.position
            self._room_votes.appendleft(get_concept(answer))
            self.room = mode(self._room_votes)
            is_confident = self._room_votes.count(self.room) >= self._config.room_vote_count - 1
            if is_confident and self.visited_rooms[-1:] != [self.room]:
                self.visited_rooms.append(self.room)
        return answer

    def _record_waypoint(self) -> None:
        last_waypoint = self._last_waypoint
        if last_waypoint is None or math.dist(last_waypoint, self._position) > self._config.waypoint_spacing_m:
            previous = [Candidate(position=last_waypoint)] if last_waypoint else []
            edges = [(0, 1)] * len(previous)
            self.events.add_event("waypoint", position=self._position, candidates=previous, edges=edges)
            self._last_waypoint = self._position
