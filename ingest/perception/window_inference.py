"""Runs the models where a window shows something new: on surfaces, on small objects, and where those have gone."""

from collections.abc import Sequence
from dataclasses import dataclass

from scenemem.ingest.perception.change_detection.cluster_verification import select_consistent_clusters
from scenemem.ingest.perception.change_detection.presence_evidence import PresenceEvidenceConfig
from scenemem.ingest.perception.change_detection.window_comparison import WindowComparison
from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.inference_scheduling import InferenceScheduler, InferenceSchedulerConfig
from scenemem.ingest.perception.lazy_models import LazyModels
from scenemem.ingest.perception.object_extractor import ObjectExtractor
from scenemem.ingest.perception.segments.clustering import SegmentCluster, SegmentClusteringConfig, cluster_segments
from scenemem.ingest.perception.segments.frame_segmentation import SMALL_OBJECT_CROP_SCALE


@dataclass(frozen=True, slots=True)
class WindowInferenceConfig:
    min_stored_view_quality: float = 0.5  # of the view from which a small object is stored, relative to its best
    max_view_attempts: int = 2  # to find a view of a small object in which the detector finds no person
    clustering: SegmentClusteringConfig = SegmentClusteringConfig()
    consistency: PresenceEvidenceConfig = PresenceEvidenceConfig()
    scheduler: InferenceSchedulerConfig = InferenceSchedulerConfig()


class WindowInference:
    """Serves one window. `comparison` is None if it is in no earlier session's map."""

    def __init__(
        self,
        models: LazyModels,
        extractor: ObjectExtractor,
        keyframes: Sequence[Keyframe],
        first_pending: int,
        comparison: WindowComparison | None,
        config: WindowInferenceConfig = WindowInferenceConfig(),
    ) -> None:
        self._models, self._extractor, self._config = models, extractor, config
        self._keyframes, self._first_pending, self._comparison = keyframes, first_pending, comparison
        self._scheduler = InferenceScheduler(keyframes, first_pending, comparison, config.scheduler)
        self._clusters, self._has_new_cluster = cluster_segments(keyframes, config.clustering), True
        if comparison:
            extractor.map_objects.estimate_false_alarm_rate(comparison)
            self._clusters, self._has_new_cluster = extractor.map_objects.select_clusters(comparison, self._clusters)

    def run_models(self) -> list[SegmentCluster]:
        """Set the `model_outputs` of the keyframes that need them. Return the small objects to classify."""
        models, comparison = self._models, self._comparison
        selected = self._scheduler.select_surface_views(has_patches=models.may_have_image_text)
        models.run_inference(self._keyframes[index] for index in selected)
        absences = self._extractor.map_objects.find_new_absences(comparison) if comparison else []
        # A small object that the map has as a surface but not as an object is classified only along with a change.
        return self.inspect_clusters(absences) if self._has_new_cluster or len(selected) or absences else []

    def inspect_clusters(self, absences: Sequence[Sequence[int]] = ()) -> list[SegmentCluster]:
        """Run the detector on a view of each new small object and of each of `absences`. Return those objects."""
        models, keyframes = self._models, self._keyframes
        clusters = select_consistent_clusters(keyframes, self._clusters, self._config.consistency)
        unclassified = self._extractor.select_unclassified(clusters)
        for _ in range(self._config.max_view_attempts):  # no image is stored unless the detector has searched it
            requirements = [*absences, *map(self._list_storable_views, unclassified)]
            required = self._scheduler.select_required_views(requirements)
            models.run_inference((keyframes[index] for index in required), with_patches=False)
        return clusters if models.may_have_image_text else []

    def _list_storable_views(self, cluster: SegmentCluster) -> list[int]:
        """Return the pending keyframes that show a small object well, and no detected person beside it."""
        views = [
            view
            for view in cluster.views
            if view.keyframe_index >= self._first_pending
            and not self._keyframes[view.keyframe_index].shows_person(view.corners, SMALL_OBJECT_CROP_SCALE)
        ]
        min_quality = self._config.min_stored_view_quality * views[0].quality if views else 0
        return [view.keyframe_index for view in views if view.quality >= min_quality]
