"""The perception frontend: converts one session's posed RGB-D frames into frame and waypoint events.

Segmentation needs many views, so frames are buffered. `flush_events` builds a local map from a sliding window of
keyframes, runs the models on those that show something new, and emits each pending frame with the complete objects
that it observes.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from scenemem.ingest.geometry.poses import extract_quaternion
from scenemem.ingest.options import PerceptionOptions
from scenemem.ingest.perception.change_detection.map_tracking import MapTracker, MapTrackerConfig
from scenemem.ingest.perception.change_detection.presence_fields import build_presence_fields
from scenemem.ingest.perception.change_detection.reference_map import ReferenceMap
from scenemem.ingest.perception.change_detection.window_comparison import WindowComparison, WindowComparisonConfig
from scenemem.ingest.perception.frame_events import build_image_fields, build_registration
from scenemem.ingest.perception.frames.depth_grid import encode_view
from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.frames.keyframe_selection import (
    StaticSceneDetector,
    StaticSceneDetectorConfig,
)
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame, rotate_upright
from scenemem.ingest.perception.frames.thumbnails import downscale_image
from scenemem.ingest.perception.frames.voxelization import voxelize_frame
from scenemem.ingest.perception.lazy_models import LazyModels
from scenemem.ingest.perception.lifting import round_to_millimetres
from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.models import PerceptionModels
from scenemem.ingest.perception.object_extractor import ObjectExtractor, ObjectExtractorConfig
from scenemem.ingest.perception.segments.frame_segmentation import (
    FrameSegmentationConfig,
    segment_frame,
)
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.ingest.perception.waypoint_sampler import WaypointSampler, WaypointSamplerConfig
from scenemem.ingest.perception.window_inference import WindowInference, WindowInferenceConfig
from scenemem.memory.events import AnyEvent, Frame, MapRegistration, View, Waypoint
from scenemem.memory.geometry.arrays import Floats, transform_points
from scenemem.memory.geometry.posed_depth import PosedDepth

SEQS_PER_FRAME = 2  # sequence numbers reserved per frame: its frame event and an optional waypoint event


@dataclass(frozen=True, slots=True)
class PerceptionFrontendConfig:
    overlap_keyframes: int = 60  # retained after a flush, so that a window boundary does not split an object
    max_static_frames: int = 12  # after this many frames of a static scene ...
    static_interval_s: float = 60.0  # ... frames are accepted only at this interval
    max_retained_side_px: int = 640  # of a pending keyframe's colour image
    retained_focal_px: float = 125.0  # its depth is subsampled to about this, for change detection and storage
    frame_segmentation: FrameSegmentationConfig | None = FrameSegmentationConfig()  # None disables small objects
    inference: WindowInferenceConfig = WindowInferenceConfig()
    map_tracker: MapTrackerConfig = MapTrackerConfig()
    comparison: WindowComparisonConfig = WindowComparisonConfig()
    static_scene: StaticSceneDetectorConfig = StaticSceneDetectorConfig()
    object_extractor: ObjectExtractorConfig = ObjectExtractorConfig()
    waypoint_sampler: WaypointSamplerConfig = WaypointSamplerConfig()


class PerceptionFrontend:
    """Processes one session's frames, in time order.

    Args:
        scene: The scene name for the events.
        session: The session name for the events.
        models: The networks to run, or a function that loads them. It is not called while nothing is new.
        every_frame: Accept every frame, even of a static scene, and by default run the models on all of them.
        should_run_models: Selects the frames on which the models run, as they are added. By default they run at the
            flush, on the frames that cover what is new.
        references: The maps against which changes are detected, in order of preference.
        fingerprint: Identifies the models and options in the stored keyframes.
        config: Tuning parameters.
    """

    def __init__(
        self,
        scene: str,
        session: str,
        models: PerceptionModels | Callable[[], PerceptionModels],
        *,
        every_frame: bool = False,
        should_run_models: Callable[[RgbdFrame], bool] | None = None,
        references: Iterable[ReferenceMap] = (),
        fingerprint: str = PerceptionOptions().fingerprint,
        config: PerceptionFrontendConfig = PerceptionFrontendConfig(),
    ) -> None:
        self._config = config
        self._event_header = {"scene": scene, "session": session}
        self._models, self._every_frame, self._fingerprint = LazyModels(models), every_frame, fingerprint
        self._origin: Floats | None = None
        self._map_tracker = MapTracker(references, config.map_tracker)
        self._registration: MapRegistration | None = None  # the latest that was emitted
        self._object_extractor = ObjectExtractor(config.object_extractor)
        self._waypoint_sampler = WaypointSampler(config.waypoint_sampler)
        self._static_scene = StaticSceneDetector(config.static_scene)
        self._should_run_models = should_run_models or ((lambda _: True) if every_frame else None)
        self.keyframes: list[Keyframe] = []  # the sliding window
        self.pending_count = 0  # keyframes at the end of the window that are not yet emitted
        self._last_time, self._floor_z = -math.inf, math.nan
        self._skipped_frame: RgbdFrame | None = None  # the latest frame, if it was skipped as static
        self._needs_images = True  # whether anything has changed since the last stored keyframe

    def restore_from_event(self, event: AnyEvent) -> None:
        """Replay one of this session's stored events, to resume the session."""
        sampler = self._waypoint_sampler
        if isinstance(event, Frame):
            sampler.last_camera_position = event.position
            self._object_extractor.restore_detections(
                event.detections, self._models.load().vocabulary, self.get_origin(event.position)
            )
        elif isinstance(event, Waypoint):
            sampler.last_waypoint = {"position": event.position, "kind": event.kind, "room": event.room}
            sampler.last_area = event.area
            self._object_extractor.room_tracker.reserve_area(event.area)

    def apply_pose_correction(self, new_from_old: Floats) -> None:
        """Move the tracks by the latest frame's (4, 4) world-frame pose correction, and clear the window.

        No frame may be pending.
        """
        if self._origin is not None:
            local_correction = new_from_old.copy()
            local_correction[:3, 3] = transform_points(new_from_old, self._origin) - self._origin
            self._object_extractor.instance_tracker.apply_pose_correction(local_correction)
            self._waypoint_sampler.apply_pose_correction(new_from_old)
            self.keyframes, self._floor_z = [], math.nan

    def add_frames(self, frames: Sequence[RgbdFrame]) -> None:
        """Voxelise and segment `frames`, and append them to the window as pending keyframes."""
        selected = []
        if not (accepted := list(filter(None, map(self._accept_frame, map(rotate_upright, frames))))):
            return
        origin = self.get_origin(frames[0].world_from_camera[:3, 3])
        with ThreadPoolExecutor() as pool:  # NumPy and OpenCV release the GIL
            keyframes = pool.map(partial(self._build_keyframe, origin), *zip(*accepted, strict=True))
        for (frame, *_), keyframe in zip(accepted, keyframes, strict=True):
            self.keyframes.append(keyframe)
            self.pending_count += 1
            if self._should_run_models and self._should_run_models(frame):
                selected.append(self.keyframes[-1])
        self._models.run_inference(selected)

    def flush_events(self) -> list[dict[str, Any]]:
        """Segment the current window, and return the events of the pending keyframes."""
        if not self.pending_count or self._origin is None:
            return []
        keyframes, first_pending, extractor = (
            self.keyframes,
            len(self.keyframes) - self.pending_count,
            self._object_extractor,
        )
        comparison = self._compare_window(first_pending, self._origin)
        inference = WindowInference(
            self._models, extractor, keyframes, first_pending, comparison, self._config.inference
        )
        clusters = inference.inspect_clusters() if self._should_run_models else inference.run_models()
        models = self._models.loaded if any(keyframe.model_outputs for keyframe in keyframes) else None
        local_map = LocalMap(
            keyframes,
            models.vocabulary if models else ClassVocabulary(),
            models.class_embeddings if models else None,
            self._floor_z,
            comparison.compute_structure_prior if comparison else None,
        )
        detections = extractor.extract_detections(models, local_map, clusters, comparison, first_pending, self._origin)
        fields: dict[int, dict[str, Any]] = {index: {"detections": detections[index]} for index in detections}
        self._add_image_fields(fields)
        if comparison:
            self._add_comparison_fields(fields, comparison, self._origin)
        camera_floor_z = local_map.floor.camera_floor_z
        events = [
            event
            for index in fields
            for event in self._build_events(keyframes[index], camera_floor_z[index] + self._origin[2], fields[index])
        ]
        if polygons := self._object_extractor.room_tracker.build_polygons(self._origin):
            events[0]["room_polygons"] = polygons
        self._floor_z = camera_floor_z[-1] if np.isfinite(camera_floor_z[-1]) else self._floor_z
        self.keyframes, self.pending_count = keyframes[-self._config.overlap_keyframes :], 0
        return events

    def finish_session(self) -> list[dict[str, Any]]:
        """Flush, including the last frame even if it was skipped, so that the log shows how far the source was read."""
        if self._skipped_frame:
            self._last_time = -math.inf
            self.add_frames([self._skipped_frame])
        return self.flush_events()

    def get_origin(self, position: Sequence[float] | Floats) -> Floats:
        """Return the local map's origin in the world. The first call sets it to `position`, rounded to whole metres."""
        if self._origin is None:
            self._origin = np.round(position)
        return self._origin

    def _accept_frame(self, frame: RgbdFrame) -> tuple[RgbdFrame, View, bool] | None:
        """Return the frame, its view and whether anything has changed; None to skip a frame of a static scene."""
        view = encode_view(frame.depth, frame.intrinsics)
        self._static_scene.update(frame.world_from_camera, view)
        if (
            self._static_scene.static_frame_count > self._config.max_static_frames
            and frame.time - self._last_time < self._config.static_interval_s
            and not self._every_frame
        ):
            self._skipped_frame = frame
            return None
        self._last_time, self._skipped_frame = frame.time, None
        return frame, view, not self._static_scene.static_frame_count

    def _build_keyframe(self, origin: Floats, frame: RgbdFrame, view: View, has_changed: bool) -> Keyframe:
        config, pose = self._config, frame.world_from_camera
        depth_view = PosedDepth(frame.depth, frame.intrinsics, pose[:3, :3], pose[:3, 3] - origin)
        depth_view = depth_view.subsample_to_focal_length(config.retained_focal_px)
        keyframe = Keyframe(
            frame.index,
            frame.time,
            pose,
            view,
            has_changed,
            voxelize_frame(frame, origin),
            depth_view._replace(depth=depth_view.depth.astype(np.float32)),
            downscale_image(frame.colour, config.max_retained_side_px),
        )
        if config.frame_segmentation and self._models.may_have_image_text:
            keyframe.segments = segment_frame(frame, config.frame_segmentation)
        return keyframe

    def _compare_window(self, first_pending: int, origin: Floats) -> WindowComparison | None:
        if registration := self._map_tracker.register_window(self.keyframes, origin):
            reference, transforms = registration
            return WindowComparison(reference, self.keyframes, transforms, first_pending, self._config.comparison)
        return None

    def _add_image_fields(self, fields: dict[int, dict[str, Any]]) -> None:
        for index, frame_fields in fields.items():
            keyframe, detections = self.keyframes[index], frame_fields["detections"]
            self._needs_images |= keyframe.has_changed or any(
                detection.crop or detection.instance.surface for detection in detections
            )
            if keyframe.model_outputs and self._needs_images and self._models.load().can_store_images:
                frame_fields |= build_image_fields(keyframe, self._fingerprint)
                self._needs_images = False
            if any(detection.embedding for detection in detections) and (image_text := self._models.load().image_text):
                frame_fields["embedding_model"] = image_text.name

    def _add_comparison_fields(
        self, fields: dict[int, dict[str, Any]], comparison: WindowComparison, origin: Floats
    ) -> None:
        """Add `presence` and `registration`, and drop the depth grid of each frame that agrees with the map."""
        extractor, models = self._object_extractor, self._models.loaded
        evidence = extractor.map_objects.accumulate_evidence(comparison, extractor.current_tracks)
        presence = build_presence_fields(
            self.keyframes, min(fields), comparison, evidence, with_pictures=bool(models and models.can_store_images)
        )
        shows_change = comparison.vacated_points.sum(axis=1) > 0
        for index, frame_fields in fields.items():
            frame_fields["presence"] = presence.get(index)
            registration = build_registration(comparison.map.name, comparison.transforms[index], origin)
            if registration != self._registration:
                frame_fields["registration"] = self._registration = registration
            # The last frame keeps its grid, by which a resumed ingest recognises the recording.
            if not (shows_change[index] or self.keyframes[index].model_outputs or index == len(self.keyframes) - 1):
                frame_fields["view"] = None

    def _build_events(self, keyframe: Keyframe, floor_z: float, fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield the keyframe's frame event, and a waypoint event if one is due. `floor_z` is a world height."""
        position, seq = round_to_millimetres(keyframe.world_from_camera[:3, 3]), SEQS_PER_FRAME * keyframe.index
        room = None if keyframe.area is None else self._object_extractor.room_tracker.categories.get(keyframe.area)
        header = {**self._event_header, "time": round(keyframe.time, 6)}
        pose = {"position": position, "orientation": extract_quaternion(keyframe.world_from_camera)}
        yield {"type": "frame", **header, "seq": seq, **pose, "view": keyframe.view, "room": room, **fields}
        if waypoint := self._waypoint_sampler.sample_waypoint(position, floor_z, keyframe.area, room):
            yield {"type": "waypoint", **header, "seq": seq + 1, **waypoint}
