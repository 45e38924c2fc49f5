"""A logistic regression for whether an object is the target, calibrated across target names."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scenemem.agents.real.target_labels import TargetLabels
from scenemem.ingest.perception.frames.keyframe import ModelOutputs
from scenemem.ingest.perception.frames.thumbnails import THUMBNAIL_SIDE_PX, crop_image
from scenemem.ingest.perception.mapping.segment_projection import compute_box_ious
from scenemem.ingest.perception.models import PerceptionModels
from scenemem.ingest.perception.objects.crop_classification import fuse_appearance_logits
from scenemem.ingest.perception.objects.object_instance import ObjectInstance
from scenemem.ingest.perception.vocabulary import LOGIT_SCALE
from scenemem.memory.geometry.arrays import Floats


class TargetFeatureWeights(NamedTuple):
    """Log-odds per unit of each feature, fitted by `python -m benchmarks.fit_spotting`."""

    bias: float = -3.04
    # Some names match everything slightly and others barely match their own object, so their mean is subtracted.
    baseline: float = -0.68
    label_log_odds: float = 0.95
    log_view_quality: float = 0.58
    detector_score: float = 0.75
    log_objectness: float = 0.59


@dataclass(frozen=True)
class TargetClassifierConfig:
    weights: TargetFeatureWeights = TargetFeatureWeights()
    baseline_view_count: int = 40  # latest views that the baseline averages over
    baseline_patch_stride: int = 7
    geometry_prior_weight: float = 0.4  # of perception's size and placement prior, since one view shows only a part
    min_crop_log_odds: float = -4.0  # from patches alone. Most objects are below it, and cost no further inference
    min_size_log_prior: float = -3.0  # of the target, for a small object to be worth the inference on its crop
    crop_scale: float = 1.5  # crop side over the object's longer side, so that a table leg is shown with its table
    detector_iou_range: tuple[float, float] = (0.2, 0.6)  # over which a detector box's weight rises from 0 to 1
    stored_view_quality: float = 0.25  # assumed for the views that a stored object was embedded from


class TargetClassifier:
    """Scores objects during one episode.

    An object's log-odds are its score plus `log_odds_offset`, which converges as more of the building is observed.
    """

    def __init__(
        self, models: PerceptionModels, target: TargetLabels, config: TargetClassifierConfig = TargetClassifierConfig()
    ) -> None:
        assert models.image_text and models.class_embeddings is not None
        self._image_text, self._class_embeddings = models.image_text, models.class_embeddings
        self._class_priors = models.vocabulary.prior_log_odds
        self._target, self._config = target, config
        self._view_baselines: deque[float] = deque(maxlen=config.baseline_view_count)
        self.baseline_log_odds = 0.0  # mean target log-odds of an image patch in this building

    @property
    def log_odds_offset(self) -> float:
        return self._config.weights.bias + self._config.weights.baseline * self.baseline_log_odds

    def update_baseline(self, outputs: ModelOutputs) -> None:
        assert outputs.patch_embeddings is not None
        patches = outputs.patch_embeddings.reshape(-1, self._class_embeddings.shape[1])
        logits = self._compute_logits(patches[:: self._config.baseline_patch_stride].astype(np.float32))
        self._view_baselines.append(float(self._target.compute_log_odds(logits).mean()))
        self.baseline_log_odds = float(np.mean(self._view_baselines))

    def fits_size(self, instance: ObjectInstance) -> bool:
        """Return whether a small object has a size and placement that the target could have."""
        return bool(instance.prior_logits[self._target.positive_mask].max() > self._config.min_size_log_prior)

    def score_object(self, instance: ObjectInstance, outputs: ModelOutputs) -> float:
        """Return the score of an `instance` that was segmented from the single view of `outputs`."""
        return self._sum_features(self.extract_features(instance, outputs))

    def score_embedding(self, embedding: Floats) -> float:
        """Return the score of a stored object with this image embedding."""
        log_odds = float(self._target.compute_log_odds(self._compute_logits(embedding) + self._class_priors))
        log_view_quality = math.log(self._config.stored_view_quality)
        return self._sum_features({"label_log_odds": log_odds, "log_view_quality": log_view_quality})

    def extract_features(self, instance: ObjectInstance, outputs: ModelOutputs) -> dict[str, float]:
        """Return the object's features, keyed by the fields of `TargetFeatureWeights` after `baseline`."""
        config, view = self._config, instance.views[0]  # a small object may have several segments, the best first
        priors = self._class_priors + config.geometry_prior_weight * (instance.prior_logits - self._class_priors)
        features = {
            "log_view_quality": math.log(view.quality),
            "detector_score": self._match_detector_boxes(view.corners, outputs),
            "log_objectness": math.log(instance.objectness),
            "label_log_odds": float(self._target.compute_log_odds(instance.appearance_logits + priors)),
        }
        if view.small_object:  # it has no patch embeddings
            crop = view.small_object.crop
        elif self.log_odds_offset + self._sum_features(features) > config.min_crop_log_odds:
            crop = crop_image(outputs.colour, view.corners, margin=config.crop_scale, aspect=1)
        else:
            return features
        (embedding,) = self._image_text.embed_images([crop], THUMBNAIL_SIDE_PX)
        logits = fuse_appearance_logits(instance, self._compute_logits(embedding))
        return features | {"label_log_odds": float(self._target.compute_log_odds(logits + priors))}

    def _compute_logits(self, embeddings: Floats) -> Floats:
        logits: Floats = LOGIT_SCALE * embeddings @ self._class_embeddings.T
        return logits

    def _match_detector_boxes(self, corners: Floats, outputs: ModelOutputs) -> float:
        """Return the highest score among the detector's target boxes, weighted by their IoU with `corners`."""
        ious = compute_box_ious(corners[None], outputs.corners)[0]
        scores = [box.score * self._target.matches_label(box.label) for box in outputs.boxes]
        return float((np.interp(ious, self._config.detector_iou_range, (0, 1)) * scores).max(initial=0))

    def _sum_features(self, features: dict[str, float]) -> float:
        weights: dict[str, float] = self._config.weights._asdict()
        return sum(weights[name] * value for name, value in features.items())
