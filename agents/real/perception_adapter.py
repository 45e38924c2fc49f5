"""Runs the perception frontend of `ingest` on an agent's observations, with model inference only on novel views."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from scenemem.agents.body import Observation, compute_yaw_difference
from scenemem.agents.models import NearestEmbeddingSearch
from scenemem.agents.real.depth_node_detector import DepthNodeConfig, DepthNodeDetector
from scenemem.agents.real.episode_checkpoint import EpisodeCheckpoint, claim_crashed_episodes
from scenemem.agents.real.keyframe_events import build_keyframe_fields
from scenemem.agents.real.observation_conversion import compute_intrinsics, get_aligned_depth, get_colour_image
from scenemem.agents.real.single_view import SingleViewConfig, SingleViewSegmenter
from scenemem.agents.real.target_classifier import TargetClassifier, TargetClassifierConfig
from scenemem.agents.real.target_labels import TargetLabels
from scenemem.agents.real.view_selection import NovelViewConfig, NovelViewSelector
from scenemem.agents.recorder import Recorder
from scenemem.ingest.perception.frames.keyframe import Keyframe, ModelOutputs
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame, rotate_upright
from scenemem.ingest.perception.frontend import PerceptionFrontend
from scenemem.ingest.perception.models import PerceptionModels
from scenemem.ingest.perception.objects.object_instance import ObjectInstance
from scenemem.ingest.pose_revisions import restore_session
from scenemem.ingest.reprocessing.redetection import load_rgbd_frame
from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.keyframes import read_keyframes

HEADER_FIELDS = {"scene", "session", "seq", "time"}  # assigned by the recorder instead of the frontend

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PerceptionAdapterConfig:
    keyframe_distance_m: float = 0.7  # between views whose depth is fused
    keyframe_fov_fraction: float = 0.7  # rotation between such views, as a fraction of the horizontal field of view
    batch_keyframes: int = 120  # segmented together. Each novel view is stored at once, in case of a crash
    unaligned_batch_keyframes: int = 20  # smaller, because relocalisation needs the session's objects

    view_selection: NovelViewConfig = NovelViewConfig()
    segmentation: SingleViewConfig = SingleViewConfig()
    classifier: TargetClassifierConfig = TargetClassifierConfig()
    node_detector: DepthNodeConfig = DepthNodeConfig()


class PerceptionAdapter:
    """Implements `Eyes`, for one episode at a time."""

    def __init__(self, models: PerceptionModels, config: PerceptionAdapterConfig = PerceptionAdapterConfig()) -> None:
        self._base_models = self.models = models  # `models` also has the episode's target in its vocabulary
        self._config = config
        self.target: TargetLabels | None = None
        self.classifier: TargetClassifier | None = None
        self.node_detector = DepthNodeDetector(config.node_detector)
        self._processed_keyframes: WeakKeyDictionary[Observation, Keyframe] = WeakKeyDictionary()

    def open(self, recorder: Recorder, target: str | None = None) -> None:
        config, base_models = self._config, self._base_models
        is_in_vocabulary = any(get_concept(name) == target for name in base_models.vocabulary.names)
        self.models = base_models
        if target and not is_in_vocabulary:
            self.models = replace(base_models, extra_class_names=[target])
        self.target = TargetLabels(target, self.models.vocabulary) if target else None
        self.classifier = TargetClassifier(self.models, self.target, config.classifier) if self.target else None
        self.node_detector = DepthNodeDetector(config.node_detector)
        self._recorder, self._view_selector = recorder, NovelViewSelector(config.view_selection)
        self._last_view: Observation | None = None
        self._should_run_models, self._frame_index = False, 0
        for session, first_seq in claim_crashed_episodes(recorder.store, recorder.scene):
            self._segment_stored_views(session, first_seq)
        self._frontend = self._restore_frontend(recorder, lambda _: self._should_run_models)
        self._checkpoint = EpisodeCheckpoint(recorder.store, recorder.scene, recorder.session)
        self._checkpoint.save_seq(recorder.next_seq)
        recorder.add_exit_callback(self._flush_events)
        recorder.add_exit_callback(self._checkpoint.delete)

    def watch(self, view: Observation) -> None:
        last_view, is_novel = self._last_view, self._view_selector.select_view(view)
        max_rotation_deg = self._config.keyframe_fov_fraction * view.camera.hfov_deg
        if (
            is_novel
            or last_view is None
            or math.dist(last_view.position, view.position) > self._config.keyframe_distance_m
            or abs(compute_yaw_difference(last_view.yaw_deg, view.yaw_deg)) > max_rotation_deg
        ):
            self._add_frame(view, run_models=is_novel)

    def get_model_outputs(self, view: Observation) -> ModelOutputs | None:
        """Return the model outputs for `view`, or None if the models have not run on it."""
        keyframe = self._processed_keyframes.get(view)
        return keyframe.model_outputs if keyframe else None

    def run_models(self, view: Observation) -> ModelOutputs | None:
        """Return the model outputs for the latest `view`, running the models if they have not run on it."""
        if view not in self._processed_keyframes:
            self._add_frame(view, run_models=True)
        return self.get_model_outputs(view)

    def segment_objects(self, view: Observation) -> list[ObjectInstance]:
        """Segment a view that has model outputs, on its own. The bounding boxes are in the world frame."""
        models, origin = self.models, self._frontend.get_origin(view.position)
        keyframes, floor_z = [self._processed_keyframes[view]], view.position[2] - origin[2]
        segmenter = SingleViewSegmenter(
            keyframes, models.vocabulary, models.class_embeddings, floor_z, self._config.segmentation
        )
        return [
            replace(instance, box=replace(instance.box, centres=instance.box.centres + origin))
            for instance in segmenter.extract_objects(self.classifier.fits_size if self.classifier else None)
        ]

    def odds_of_stored(self, search_embeddings: NearestEmbeddingSearch) -> dict[str, float]:
        classifier, image_text = self.classifier, self.models.image_text
        assert classifier and image_text and self.target and self.models.class_embeddings is not None
        query = self.models.class_embeddings[self.target.positive_mask].mean(axis=0)
        return {
            object_id: classifier.log_odds_offset + classifier.score_embedding(embedding)
            for object_id, embedding in search_embeddings(image_text.name, query).items()
        }

    def _add_frame(self, view: Observation, *, run_models: bool) -> None:
        config, pending_count = self._config, self._frontend.pending_count
        if pending_count >= config.batch_keyframes or (
            pending_count >= config.unaligned_batch_keyframes and not self._recorder.get_session_frame().is_aligned
        ):
            self._flush_events()
        self._last_view, self._should_run_models = view, run_models
        self._frame_index += 1
        colour, depth, intrinsics = get_colour_image(view), get_aligned_depth(view), compute_intrinsics(view)
        frame = RgbdFrame(self._frame_index, time.time(), view.world_from_camera, colour, depth, intrinsics)
        self._frontend.add_frames([frame])
        if (keyframe := self._frontend.keyframes[-1]).model_outputs and keyframe.index == self._frame_index:
            self._processed_keyframes[view] = keyframe
            if self.models.can_store_images:
                fields = build_keyframe_fields(rotate_upright(frame), keyframe.model_outputs.colour)
                self._recorder.add_event("frame", **fields)
                self._recorder.flush()
            if self.classifier:
                self.classifier.update_baseline(keyframe.model_outputs)

    def _flush_events(self) -> None:
        _store_frontend_events(self._frontend, self._recorder)
        self._checkpoint.save_seq(self._recorder.next_seq)

    def _restore_frontend(
        self, recorder: Recorder, should_run_models: Callable[[RgbdFrame], bool]
    ) -> PerceptionFrontend:
        frontend = PerceptionFrontend(
            recorder.scene,
            recorder.session,
            self.models,
            should_run_models=should_run_models,
        )
        restore_session(frontend, recorder.store.log, recorder.scene, recorder.session)
        return frontend

    def _segment_stored_views(self, session: str, first_seq: int) -> None:
        """Append the batch that a crashed episode left pending to its own session, dated at that session's end."""
        recorder = self._recorder
        store, scene = recorder.store, recorder.scene
        keyframes = [keyframe for keyframe in read_keyframes(store.log, scene, session) if keyframe.seq >= first_seq]
        if not keyframes:
            return
        logger.warning(f"Segmenting the last {len(keyframes)} views of session {session!r}, which was interrupted")
        if session != recorder.session:
            end_time = max(event.time for event in store.log.read_events(scene, session))
            recorder = Recorder(store, scene, session, clock=lambda: end_time)
        frontend = self._restore_frontend(recorder, lambda _: True)
        for frame in filter(None, (load_rgbd_frame(*entry) for entry in enumerate(keyframes))):
            frontend.add_frames([frame])
        _store_frontend_events(frontend, recorder)


def _store_frontend_events(frontend: PerceptionFrontend, recorder: Recorder) -> None:
    """Store the frontend's events with new timestamps, so that the session's events stay in time order."""
    for event in frontend.flush_events():
        recorder.add_event(**_to_recorder_fields(event))
    recorder.flush()


def _to_recorder_fields(event: dict[str, Any]) -> dict[str, Any]:
    """Remove the header, the keyframe, which is already stored, and every room label except a waypoint's own.

    Other room labels would vote at the agent's own nodes, which belong to no segmented room.
    """
    fields = {name: value for name, value in event.items() if name not in HEADER_FIELDS}
    if event["type"] == "frame":
        return fields | {"room": None, "keyframe": None}
    return fields | {"candidates": [candidate | {"room": None} for candidate in event.get("candidates", ())]}
