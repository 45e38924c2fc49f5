"""Tracks the target in the output of a per-frame detector, and pools each track's scores into a probability."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from scenemem.agents.models import MIN_VIEWPOINT_SEPARATION_M
from scenemem.agents.srnav.candidate import compute_association_cost
from scenemem.memory.events import Detection, Instance
from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.fold.tracking.track_estimate import TrackEstimate
from scenemem.memory.geometry.points import Point, is_near_any


@dataclass(frozen=True)
class DetectionTrackerConfig:
    history_frame_count: int = 40  # past frames whose detections are associated with a new track
    max_views: int = 4  # independent viewpoints, after which a track is fully inspected
    max_probability: float = 0.9  # of a detection's label, since a detector may be overconfident


@dataclass(eq=False)
class _Track:
    estimate: TrackEstimate
    probabilities: dict[Point, float] = field(default_factory=dict)  # of the target, by viewpoint
    independent_viewpoints: list[Point] = field(default_factory=list)


class DetectionTracker:
    """Gives a detector without `Eyes` the output format of multi-view perception's `TargetTracker`."""

    def __init__(self, target: str, config: DetectionTrackerConfig = DetectionTrackerConfig()) -> None:
        self._target, self._config = target, config
        self._tracks: list[_Track] = []  # by instance id. Each has had the target's label at least once
        self._recent_frames: deque[tuple[Point, Sequence[Detection]]] = deque(maxlen=config.history_frame_count)

    def track_detections(self, viewpoint: Point, detections: Sequence[Detection]) -> list[Detection]:
        """Return one instance for each detected track, and then the other `detections`, with no instance."""
        detections = [
            replace(detection, instance=None) if detection.instance else detection for detection in detections
        ]
        self._recent_frames.append((viewpoint, detections))
        matches = {
            track_id: matched
            for track_id, track in enumerate(self._tracks)
            if (matched := self._update_track(track, viewpoint, detections))
        }
        for detection in detections:
            if get_concept(detection.label) == self._target and not any(
                detection is matched or self._compute_cost(self._tracks[track_id], detection) < 1
                for track_id, matched in matches.items()
            ):
                matches[len(self._tracks)] = detection
                self._tracks.append(self._create_track(viewpoint, detection))
        untracked = [detection for detection in detections if detection not in matches.values()]
        return [*map(self._make_detection, matches), *untracked]

    def _create_track(self, viewpoint: Point, detection: Detection) -> _Track:
        track = _Track(TrackEstimate(detection))
        self._add_detection(track, viewpoint, detection)
        for past_viewpoint, past_detections in self._recent_frames:
            if past_viewpoint != viewpoint:
                self._update_track(track, past_viewpoint, past_detections)
        return track

    def _compute_cost(self, track: _Track, detection: Detection) -> float:
        return compute_association_cost(track.estimate, detection, self._target)

    def _update_track(self, track: _Track, viewpoint: Point, detections: Sequence[Detection]) -> Detection | None:
        """Add the lowest-cost detection inside the gate to `track`, and return it."""
        best = min(detections, key=lambda detection: self._compute_cost(track, detection), default=None)
        if best is None or self._compute_cost(track, best) >= 1:
            return None
        self._add_detection(track, viewpoint, best)
        return best

    def _add_detection(self, track: _Track, viewpoint: Point, detection: Detection) -> None:
        """Detections from one viewpoint are not independent, so only the latest probability counts."""
        max_probability = self._config.max_probability
        score = min(max(detection.score, 1 - max_probability), max_probability)
        track.probabilities[viewpoint] = score if get_concept(detection.label) == self._target else 1 - max(score, 0.5)
        track.estimate.fuse_detection(detection)
        if not is_near_any(viewpoint, track.independent_viewpoints, MIN_VIEWPOINT_SEPARATION_M):
            track.independent_viewpoints.append(viewpoint)

    def _make_detection(self, track_id: int) -> Detection:
        """The probability is the mean over viewpoints: an ambiguous object stays ambiguous however often it is seen."""
        track = self._tracks[track_id]
        estimate, probability = track.estimate, fmean(track.probabilities.values())
        return Detection(
            estimate.label,
            probability if estimate.concept == self._target else 1 - probability,
            estimate.position,
            estimate.box.size if estimate.shape else None,
            math.degrees(estimate.box.yaw),
            quality=min(len(track.independent_viewpoints) / self._config.max_views, 1),
            instance=Instance(track_id, names={self._target: probability}),
        )
