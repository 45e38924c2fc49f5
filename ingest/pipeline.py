"""Offline ingestion of a recording: geometry validation, keyframe selection, decoding, perception and storage."""

import logging
import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from tqdm import tqdm

from scenemem.errors import SceneMemError
from scenemem.ingest.geometry.camera import SensorFrame, convert_depth_to_metres
from scenemem.ingest.geometry.validation import RecordingGeometry, resolve_geometry
from scenemem.ingest.geometry.validation_frames import sample_frame_pairs
from scenemem.ingest.options import PerceptionOptions, SourceOptions
from scenemem.ingest.perception.change_detection.reference_map import read_reference_maps
from scenemem.ingest.perception.frames.depth_grid import encode_view
from scenemem.ingest.perception.frames.keyframe_selection import KeyframeSelector
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame, rotate_upright
from scenemem.ingest.perception.frontend import SEQS_PER_FRAME, PerceptionFrontend
from scenemem.ingest.perception.models import load_models
from scenemem.ingest.report import IngestReport
from scenemem.ingest.sources.recording import Recording
from scenemem.ingest.start_time import resolve_start_time
from scenemem.memory.events import Frame
from scenemem.memory.store import Store

MIN_CONFIRMATION_FRAMES = 3  # that the fold needs to confirm an object
RESUME_POSITION_TOLERANCE_M = 0.01  # between the last stored frame and the recording's frame of that index
RESUME_TIME_TOLERANCE_S = 0.001

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class IngestPipelineConfig:
    # A recording with at most this many frames skips keyframe selection, which could leave too few to confirm objects.
    short_recording_frames: int = 60
    window_keyframes: int = 240  # new keyframes per local map. Each takes about 1.2 MB
    decoder_threads: int = min(os.cpu_count() or 1, 8)


def ingest_recording(
    store: Store,
    recording: Recording,
    scene: str,
    session: str | None,
    source: SourceOptions,
    perception: PerceptionOptions,
    before_models: Callable[[], object] = lambda: None,
    config: IngestPipelineConfig = IngestPipelineConfig(),
) -> IngestReport:
    """Append a posed recording's events to the log, resuming after the session's last stored frame.

    `session` defaults to the recording's fingerprint. `before_models` is called just before the models are loaded;
    neither happens if no frame is left to ingest.
    """
    session = session or recording.fingerprint
    frame_pairs = sample_frame_pairs(recording.read_frames())
    if not frame_pairs:
        raise SceneMemError(f"The {recording.kind} has nothing to ingest: {recording.empty_reason}")
    geometry = resolve_geometry(frame_pairs, source, recording.hints)
    logger.info(f"Reading a {recording.kind}: {geometry.summary}")
    del frame_pairs
    stored_seqs = store.log.get_seqs(scene, session)
    keep_all = perception.every_frame or (recording.frame_count or math.inf) <= config.short_recording_frames
    frames = _select_keyframes(_read_normalized_frames(store, recording, scene, session, geometry, source), keep_all)
    frames = _skip_stored_frames(frames, store, scene, session, max(stored_seqs), geometry) if stored_seqs else frames
    first_frame = next(frames, None)
    if first_frame is None:
        return IngestReport([scene], 0, len(stored_seqs), session)
    before_models()
    references = list(read_reference_maps(store.log, scene, session, perception.fingerprint))
    frontend = PerceptionFrontend(
        scene,
        session,
        partial(load_models, perception) if references and perception.image_text else load_models(perception),
        every_frame=perception.every_frame,
        references=references,
        fingerprint=perception.fingerprint,
    )
    for event in store.log.read_events(scene, session):
        frontend.restore_from_event(event)
    event_count = frame_count = 0
    batches = _decode_frames(chain([first_frame], frames), geometry.convention.depth_scale, config.decoder_threads)
    with tqdm(
        total=recording.frame_count, initial=first_frame.index, unit="frame", disable=None, leave=False
    ) as progress:
        for batch in batches:
            frontend.add_frames(batch)
            if frontend.pending_count >= config.window_keyframes:
                event_count += store.append(frontend.flush_events()).added
            frame_count += len(batch)
            progress.update(batch[-1].index + 1 - progress.n)
        event_count += store.append(frontend.finish_session()).added
    if frame_count < MIN_CONFIRMATION_FRAMES and not stored_seqs:
        logger.warning(
            f"It takes {MIN_CONFIRMATION_FRAMES} frames to confirm an object, and this recording gave {frame_count}"
        )
    return IngestReport([scene], event_count, len(stored_seqs), session)


def _read_normalized_frames(
    store: Store, recording: Recording, scene: str, session: str, geometry: RecordingGeometry, source: SourceOptions
) -> Iterator[SensorFrame]:
    """Yield the recording's frames with Unix timestamps, and with poses in a z-up world."""
    first_time = start_time = None
    frame_count = last_index = 0
    for frame in recording.read_frames():
        if first_time is None or start_time is None:
            first_time, start_time = frame.time, resolve_start_time(store, scene, session, frame.time, source.start)
        frame_count, last_index = frame_count + 1, frame.index
        pose = geometry.convert_pose(frame.world_from_camera)
        yield replace(frame, time=start_time + (frame.time - first_time), world_from_camera=pose)
    if skipped_count := (recording.frame_count or last_index + 1) - frame_count:
        logger.info(
            f"{skipped_count} of {frame_count + skipped_count} frames were left out for want of a pose or a depth image"
        )


def _select_keyframes(frames: Iterator[SensorFrame], keep_all: bool) -> Iterator[SensorFrame]:
    selector = KeyframeSelector()
    return (frame for frame in frames if keep_all or selector.select_frame(frame.time, frame.world_from_camera))


def _skip_stored_frames(
    frames: Iterator[SensorFrame], store: Store, scene: str, session: str, last_seq: int, geometry: RecordingGeometry
) -> Iterator[SensorFrame]:
    """Advance `frames` past the last stored frame, and verify that it came from this recording with these options."""
    index = last_seq // SEQS_PER_FRAME
    event = next(store.log.read_events(scene, session, (index * SEQS_PER_FRAME, last_seq)))
    frame = next((frame for frame in frames if frame.index >= index), None)
    if not (
        isinstance(event, Frame)
        and frame is not None
        and frame.index == index
        and math.dist(event.position, frame.world_from_camera[:3, 3]) < RESUME_POSITION_TOLERANCE_M
        and abs(event.time - frame.time) < RESUME_TIME_TOLERANCE_S
        and _has_same_depth(event, _decode_frame(frame, geometry.convention.depth_scale))
    ):
        raise SceneMemError(
            f"Session '{session}' of scene '{scene}' holds frames with other poses, times, depth or intrinsics: they "
            "came from another recording, or from this one with other options. Use the original options, or name a "
            "new session with --session"
        )
    return frames


def _has_same_depth(event: Frame, frame: RgbdFrame) -> bool:
    """Return whether `frame`, rotated upright or not, encodes to the depth grid of `event` at that grid's shape."""
    if not (event.view and (grid := event.view.depth)):
        return False
    grid_shape = len(grid), len(grid[0])
    return any(
        event.view == encode_view(candidate.depth, candidate.intrinsics, grid_shape)
        for candidate in (rotate_upright(frame), frame)
    )


def _decode_frame(frame: SensorFrame, depth_scale: float) -> RgbdFrame:
    images = frame.load_images()
    depth = convert_depth_to_metres(images.depth, depth_scale)
    return RgbdFrame(frame.index, frame.time, frame.world_from_camera, images.colour, depth, images.intrinsics)


def _decode_frames(frames: Iterator[SensorFrame], depth_scale: float, batch_size: int) -> Iterator[list[RgbdFrame]]:
    """Yield decoded batches, prefetching the next on a thread pool. A corrupt frame is skipped with a warning."""

    def try_decode(frame: SensorFrame) -> RgbdFrame | None:
        try:
            return _decode_frame(frame, depth_scale)
        except SceneMemError as error:
            logger.warning(f"Frame {frame.index} is left out: {error}")
            return None

    with ThreadPoolExecutor(batch_size) as pool:
        pending: deque[Future[RgbdFrame | None]] = deque(
            pool.submit(try_decode, frame) for frame in islice(frames, batch_size)
        )
        while pending:
            results = [pending.popleft().result() for _ in range(len(pending))]
            pending.extend(pool.submit(try_decode, frame) for frame in islice(frames, batch_size))
            if batch := list(filter(None, results)):
                yield batch
