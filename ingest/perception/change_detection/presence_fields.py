"""Distributes a window's evidence about earlier sessions' objects over its frame events."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from scenemem.ingest.perception.change_detection.map_objects import KnownObjectEvidence
from scenemem.ingest.perception.change_detection.window_comparison import WindowComparison
from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.frames.thumbnails import FULL_IMAGE_JPEG_QUALITY, encode_thumbnail
from scenemem.ingest.perception.lifting import round_to_millimetres
from scenemem.memory.events import MAX_LOG_ODDS, PresenceEvidence
from scenemem.memory.fields import MAX_DETECTIONS


def build_presence_fields(
    keyframes: Sequence[Keyframe],
    first_pending: int,
    comparison: WindowComparison,
    results: Iterable[KnownObjectEvidence],
    *,
    with_pictures: bool,
) -> dict[int, list[PresenceEvidence]]:
    """Return `Frame.presence` by index in the window's `keyframes`.

    Evidence for an object goes into the first pending frame, so that the fold's coarser test is not applied to it.
    Evidence against it goes into the last, so that an object that the window shows elsewhere is moved, not missing.
    """
    fields: dict[int, list[PresenceEvidence]] = defaultdict(list)
    for known, log_odds, view_indices in results:
        index = len(keyframes) - 1 if log_odds < 0 else first_pending
        shown = next(
            (keyframe for keyframe in map(keyframes.__getitem__, view_indices) if keyframe.model_outputs), None
        )
        has_picture = with_pictures and log_odds < 0
        evidence = PresenceEvidence(
            detection=known.detection_id,
            position=round_to_millimetres(comparison.views[index].to_camera_frame(known.box.centres[0])),
            log_odds=round(float(np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)), 1),
            picture=encode_thumbnail(shown.storable_colour, FULL_IMAGE_JPEG_QUALITY) if shown and has_picture else None,
        )
        fields[index].append(evidence)
    return {index: evidence[:MAX_DETECTIONS] for index, evidence in fields.items()}
