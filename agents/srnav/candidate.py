"""A target candidate: a position hypothesis for the target, with the evidence for and against it."""

import math
from dataclasses import dataclass, field
from statistics import mode
from typing import Self

import numpy as np

from scenemem.agents.body import Floats, Observation
from scenemem.memory.events import Detection
from scenemem.memory.fold.settings import DEFAULT_GATE_RADIUS_M
from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.fold.tracking.association_model import AssociationModel
from scenemem.memory.fold.tracking.track_estimate import TrackEstimate, get_detection_box
from scenemem.memory.geometry.box_array import clamp_to_footprint
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.visibility import sample_depth

GATE_RADIUS_M = 1.5 * DEFAULT_GATE_RADIUS_M  # wider than the fold's, since merging two targets is harmless here
IMAGE_BORDER_FRACTION = 0.04  # of the image size. Detector recall is low in this border
_ASSOCIATION_MODEL = AssociationModel()


def compute_association_cost(estimate: TrackEstimate, detection: Detection, target: str) -> float:
    """Return the cost of associating `detection` with `estimate`, which is below 1 inside the gate.

    A detection with a label other than `target` must match the bounding box closely.
    """
    if math.dist(detection.position, estimate.position) > 2 * (GATE_RADIUS_M + estimate.radius_m):
        return math.inf
    label = estimate.label if get_concept(detection.label) == target else ""
    box = get_detection_box(detection)
    log_odds = _ASSOCIATION_MODEL.score_detection(estimate, label, detection.position, box, GATE_RADIUS_M)
    return 1 - log_odds / _ASSOCIATION_MODEL.config.detection.match_log_odds


@dataclass(eq=False)
class TargetCandidate:
    """All positions are in the session frame. A viewpoint is the robot's position at an observation."""

    target: str
    estimate: TrackEstimate  # fuses the detections as the fold does
    labels: dict[Point, str] = field(default_factory=dict)  # the detector's concept, by viewpoint
    vlm_answers: dict[Point, bool] = field(default_factory=dict)  # whether the VLM confirmed the target, by viewpoint
    unanswered_viewpoints: set[Point] = field(default_factory=set)  # where the VLM gave no usable answer
    last_viewpoint: Point | None = None  # of the latest detection. None until it is detected in this episode
    miss_viewpoints: set[Point] = field(default_factory=set)  # that observed free space, since the latest detection
    room: str | None = None  # its room type
    room_distance_m: float = math.inf  # to the viewpoint that `room` is from; -inf if it is from the memory
    misfit: str | None = None  # the mismatch with the DSRG (equation 7): "room" or "neighbours"
    context: str = ""  # the result of relation matching as a sentence, for VLM prompts and decision reasons
    support: float = 0.0  # confidence of the DSRG relations that its neighbours satisfy
    stalled_travel_m: float = 0.0  # distance driven towards it since the robot last got closer
    is_closed: bool = False  # rejected or unreachable

    # For a candidate retrieved from memory:
    object_id: str | None = None  # None for a former position of a target
    place_id: str | None = None  # the place from which it was observed
    place_z: float = math.inf  # the height of that place, unless it is on stairs

    # The evidence that it is the target:
    instance_id: int | None = None  # the detector's track id
    observed_log_odds: float | None = None  # of being the target, from this episode's views
    stored_log_odds: float | None = None  # of being the target, from the memory
    inspected_fraction: float = 0.0  # of the views that the detector takes of a possible target
    false_positive_probability: float = 0.0
    is_redetected: bool = False  # by the VLM (equation 8)
    has_verdict: bool = False  # the VLM's answers were conclusive, or the robot has inspected it close up
    is_fallback: bool = False  # accepted below the threshold, because no better candidate was found

    @classmethod
    def from_detection(cls, target: str, detection: Detection) -> Self:
        estimate = TrackEstimate(detection)
        estimate.fuse_detection(detection)
        return cls(target, estimate)

    @property
    def position(self) -> Point:
        return self.estimate.position

    @property
    def floor_z(self) -> float:
        """The height of its floor: that from which it was observed, or that of its base if this is lower."""
        observer_z = self.last_viewpoint[2] if self.last_viewpoint else self.place_z
        return min(observer_z, self.position[2] - self.estimate.box.size[2] / 2)

    @property
    def target_vote_count(self) -> int:
        """The number of viewpoints from which the detector labelled it as the target."""
        return sum(concept == self.target for concept in self.labels.values())

    @property
    def answer_margin(self) -> int:
        """The number of positive VLM answers minus the number of negative ones."""
        return 2 * sum(self.vlm_answers.values()) - len(self.vlm_answers)

    @property
    def competing_label(self) -> str | None:
        """The detector's most frequent label other than the target."""
        other_concepts = [concept for concept in self.labels.values() if concept != self.target]
        return mode(other_concepts) if other_concepts else None

    def compute_association_cost(self, detection: Detection) -> float:
        return compute_association_cost(self.estimate, detection, self.target)

    def add_detection(self, detection: Detection, viewpoint: Point) -> None:
        """Fuse `detection`. Detections from one viewpoint are not independent, so only the latest label counts."""
        concept = get_concept(detection.label)
        if detection.instance:  # an instance's label already summarises all its views
            self.labels = dict.fromkeys(self.labels, concept)
        self.labels[viewpoint], self.last_viewpoint = concept, viewpoint
        self.miss_viewpoints.clear()
        self.estimate.fuse_detection(detection)

    def compute_depth_residual(self, view: Observation) -> float:
        """Return the measured depth at the candidate's centre minus the centre's depth, in metres.

        It is positive if the centre is in free space, negative if a surface is in front, and -inf if unobserved.
        """
        camera_point = view.to_camera_frame(np.array(self.position))
        centre_depth = float(camera_point[2])
        pixel = view.project_points(np.array(self.position))
        if (
            view.depth is None
            or not 0 < centre_depth < view.camera.range_m
            or (np.abs(pixel - 0.5) > 0.5 - IMAGE_BORDER_FRACTION).any()
        ):
            return -math.inf
        depth = float(sample_depth(view.depth, view.camera.get_intrinsics(view.depth.shape), camera_point[None])[0])
        return depth - centre_depth if depth > 0 else -math.inf

    def is_visible(self, view: Observation) -> bool:
        """Return whether the candidate's position is in the view frustum and not occluded by another object."""
        return self.compute_depth_residual(view) >= -2 * self.estimate.radius_m - GATE_RADIUS_M

    def clamp_to_footprint(self, points: Floats) -> Floats:
        """Return the point of the footprint that is nearest to each of the (..., 2) `points`."""
        return clamp_to_footprint(points, self.position, self.estimate.box)

    def find_nearest_point(self, position: Point) -> Point:
        """Return the point of the footprint that is nearest to `position`, at the height of `position`."""
        x, y = self.clamp_to_footprint(np.array(position[:2])).tolist()
        return x, y, position[2]
