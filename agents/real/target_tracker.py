"""Detects the target in single views, without waiting for perception's next batch, and tracks it across views."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from scenemem.agents.body import Floats, Observation
from scenemem.agents.models import MIN_VIEWPOINT_SEPARATION_M
from scenemem.agents.real.perception_adapter import PerceptionAdapter
from scenemem.agents.real.target_labels import TargetLabels
from scenemem.ingest.perception.frames.keyframe import ModelOutputs
from scenemem.ingest.perception.lifting import round_to_millimetres
from scenemem.ingest.perception.mapping.segment_projection import compute_box_ious
from scenemem.ingest.perception.objects.instance_tracker import InstanceTracker, TrackedInstance
from scenemem.ingest.perception.objects.object_instance import ObjectInstance
from scenemem.memory.events import Detection, Instance
from scenemem.memory.fields import MAX_ABSORBED_INSTANCES
from scenemem.memory.geometry.box_array import OrientedBoxArray
from scenemem.memory.geometry.points import Point, is_near_any

UNKNOWN_LABEL = "object"


@dataclass(frozen=True)
class TargetTrackerConfig:
    # The probability above which a track gets the target's label, before and after all its views.
    initial_label_threshold: float = 0.2
    final_label_threshold: float = 0.4
    min_other_label_probability: float = 0.5  # below this, a non-target track is labelled UNKNOWN_LABEL

    min_rescoring_probability: float = 0.05  # for the models to run again from a new viewpoint
    certain_probability: float = 0.9  # above this, fewer views are taken
    max_views: int = 4
    far_distance_m: float = 3.0
    max_far_views: int = 2
    miss_log_odds: float = -3.0  # added for a well-framed view in which the object is not segmented
    # Soft non-maximum suppression: an object that overlaps a more probable one shares its image patches.
    suppression_log_odds: float = -3.0
    suppression_iou: float = 0.3

    # A box's length and width are reduced, since they may include adjacent wall or floor.
    box_shrink_fraction: float = 0.3
    max_box_shrink_m: float = 0.6

    # A track is visible if enough points of a subsampled depth image fall in its box.
    visibility_rows: int = 64
    min_visible_points: int = 4
    box_margin_m: float = 0.05  # also the height below which points are floor


class ViewScore(NamedTuple):
    weight: float  # the view's quality
    log_odds: float  # from `TargetClassifier`, without its offset
    is_well_framed: bool  # whether the object was in range and near the image centre


@dataclass(eq=False)
class TargetTrack:
    instance: TrackedInstance  # its box is in the world frame
    config: TargetTrackerConfig
    view_scores: dict[Point, ViewScore] = field(default_factory=dict)  # the best per viewpoint
    log_odds: float = 0.0  # pooled over `view_scores`
    merged_ids: list[int] = field(default_factory=list)  # of the instances merged into this one

    @property
    def framed_viewpoints(self) -> list[Point]:
        return [viewpoint for viewpoint, score in self.view_scores.items() if score.is_well_framed]

    def is_far_viewpoint(self, viewpoint: Point) -> bool:
        return math.dist(viewpoint[:2], self.instance.box.centres[0, :2]) > self.config.far_distance_m

    def count_views(self, *extra_viewpoints: Point) -> int:
        """Count the well-framed views and `extra_viewpoints`, of which at most `max_far_views` may be far."""
        is_far = [self.is_far_viewpoint(viewpoint) for viewpoint in (*self.framed_viewpoints, *extra_viewpoints)]
        return is_far.count(False) + min(is_far.count(True), self.config.max_far_views)

    def add_view_score(self, viewpoint: Point, score: ViewScore) -> None:
        """Pool `score` by a weighted log-mean-exp, which favours the best view: a poor view only shows less."""
        best = max(score, self.view_scores.get(viewpoint, score), key=lambda view_score: view_score.log_odds)
        self.view_scores[viewpoint] = best._replace(is_well_framed=best.is_well_framed or score.is_well_framed)
        weights, log_odds, _ = np.array(list(self.view_scores.values())).T
        self.log_odds = 2 * math.log(np.average(np.exp(log_odds / 2), weights=weights))


class TargetTracker:
    """A `Detector`. The models run on some views only. In the others, tracks are confirmed by depth alone.

    Each detection carries its target probability in `instance.names`, and the fraction of `max_views` taken so far
    as its `quality`.
    """

    def __init__(self, perception: PerceptionAdapter, config: TargetTrackerConfig = TargetTrackerConfig()) -> None:
        self._perception, self._config = perception, config
        self._reset(None)

    def _reset(self, target: TargetLabels | None) -> None:
        self._target, self._instance_tracker = target, InstanceTracker()
        self._tracks: dict[int, TargetTrack] = {}  # by instance id
        self._last_processed_view: Observation | None = None

    def detect(self, view: Observation) -> list[Detection]:
        if self._target is not self._perception.target:  # a new episode has started
            self._reset(self._perception.target)
        if self._target is None:
            return []
        visible_tracks = self.find_visible_tracks(view)
        tracks_to_rescore = [track for track in visible_tracks if self._should_rescore(track, view)]
        if tracks_to_rescore or self._perception.get_model_outputs(view):
            visible_tracks = self.process_view(view)
        for track in tracks_to_rescore:
            if view.position not in track.framed_viewpoints:
                weight, log_odds = min(track.view_scores.values()).weight, track.log_odds + self._config.miss_log_odds
                track.add_view_score(view.position, ViewScore(weight, log_odds, is_well_framed=True))
        return list(map(self.make_detection, visible_tracks))

    def process_view(self, view: Observation) -> list[TargetTrack]:
        """Run the models on the latest `view`, novel or not, update the tracks, and return the visible ones."""
        if view is not self._last_processed_view and (outputs := self._perception.run_models(view)):
            self._last_processed_view = view
            self._update_tracks(view, outputs)
        return self.find_visible_tracks(view)

    def find_visible_tracks(self, view: Observation) -> list[TargetTrack]:
        """Return the tracks whose bounding boxes contain enough depth points of `view`."""
        config = self._config
        if not (tracks := list(self._tracks.values())):
            return []
        boxes = OrientedBoxArray.concatenate([track.instance.box for track in tracks])
        offsets = view.back_project_offsets(config.visibility_rows).reshape(-1, 3)
        points = offsets[offsets.any(axis=1)] + view.world_from_camera[:3, 3]
        if not len(points := points[points[:, 2] > view.position[2] + config.box_margin_m]):
            return []
        # Broad phase: each box's bounding sphere against the axis-aligned bounds of the points.
        separations = boxes.centres - boxes.centres.clip(points.min(axis=0), points.max(axis=0))
        indices = np.flatnonzero(np.linalg.norm(separations, axis=1) < np.linalg.norm(boxes.sizes, axis=1) / 2)
        boxes = boxes[indices]
        box_points = boxes.rotate_to_box_frames(points - boxes.centres[:, None])
        is_inside = (np.abs(box_points) < boxes.sizes[:, None] / 2 + config.box_margin_m).all(axis=-1)
        return [tracks[index] for index in indices[is_inside.sum(axis=-1) >= config.min_visible_points]]

    def to_probability(self, log_odds: float) -> float:
        """Convert the `log_odds` of a track or view to a target probability, with the classifier's current offset."""
        assert self._perception.classifier
        return float(expit(self._perception.classifier.log_odds_offset + log_odds))

    def make_detection(self, track: TargetTrack) -> Detection:
        assert self._target
        config, box, probability = self._config, track.instance.box, self.to_probability(track.log_odds)
        view_fraction = min(track.count_views() / config.max_views, 1)
        threshold_increase = view_fraction * (config.final_label_threshold - config.initial_label_threshold)
        label, score = self._target.name, probability
        if probability <= config.initial_label_threshold + threshold_increase:
            label, score = self._target.find_competing_label(track.instance.probabilities)
            label = label if score > config.min_other_label_probability else UNKNOWN_LABEL
        shrinkage = np.minimum(box.sizes[0] * config.box_shrink_fraction, config.max_box_shrink_m) * (1, 1, 0)
        position, size = round_to_millimetres(box.centres[0]), round_to_millimetres(box.sizes[0] - shrinkage)
        yaw_deg = round(math.degrees(box.yaws[0]) % 180, 1)
        absorbed_ids = track.merged_ids[-MAX_ABSORBED_INSTANCES:]
        instance = Instance(track.instance.id, absorbed_ids, {self._target.name: probability})
        return Detection(label, score, position, size, yaw_deg, quality=view_fraction, instance=instance)

    def _update_tracks(self, view: Observation, outputs: ModelOutputs) -> None:
        """Segment and score the objects in `view`, and associate them with the tracks."""
        classifier = self._perception.classifier
        assert classifier
        if not (segments := self._perception.segment_objects(view)):
            return
        scores = np.array([classifier.score_object(segment, outputs) for segment in segments])
        scores = self._suppress_overlaps(segments, scores)
        instances = self._instance_tracker.associate_instances(segments)
        for segment, log_odds, instance in zip(segments, scores.tolist(), instances, strict=True):
            track = self._tracks.setdefault(instance.id, TargetTrack(instance, self._config))
            for absorbed in filter(None, (self._tracks.pop(track_id, None) for track_id in instance.absorbed_ids)):
                track.view_scores = absorbed.view_scores | track.view_scores
                track.merged_ids += [*absorbed.merged_ids, absorbed.instance.id]
            instance.is_reported, instance.absorbed_ids = True, []
            instance.is_small_object = segment.is_small_object
            quality = segment.views[0].quality
            if quality > instance.view_quality:
                instance.probabilities, instance.view_quality = segment.probabilities, quality
            track.add_view_score(view.position, ViewScore(quality, log_odds, _is_well_framed(instance.box, view)))

    def _suppress_overlaps(self, segments: list[ObjectInstance], log_odds: Floats) -> Floats:
        """Penalise each segment whose image box overlaps that of a segment with higher `log_odds`."""
        corners = np.array([segment.views[0].corners for segment in segments])
        is_overlapping = compute_box_ious(corners, corners) > self._config.suppression_iou
        is_suppressed = (is_overlapping & (log_odds > log_odds[:, None])).any(axis=1)
        suppressed: Floats = log_odds + self._config.suppression_log_odds * is_suppressed
        return suppressed

    def _should_rescore(self, track: TargetTrack, view: Observation) -> bool:
        """Return whether `track` may be the target, and `view` frames it well from a new viewpoint.

        Even a certain track gets one close view, which refines its bounding box.
        """
        config, probability = self._config, self.to_probability(track.log_odds)
        if probability < config.min_rescoring_probability or not _is_well_framed(track.instance.box, view):
            return False
        max_views = config.max_far_views + 1 if probability > config.certain_probability else config.max_views
        is_new_viewpoint = not is_near_any(view.position, track.framed_viewpoints, MIN_VIEWPOINT_SEPARATION_M)
        return is_new_viewpoint and track.count_views() < track.count_views(view.position) <= max_views


def _is_well_framed(box: OrientedBoxArray, view: Observation) -> bool:
    is_in_range = math.dist(box.centres[0], view.world_from_camera[:3, 3]) < view.camera.range_m
    return is_in_range and view.is_near_image_centre(box.centres[0])
