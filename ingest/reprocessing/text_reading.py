"""Reads the text in stored keyframes, lifts it to 3D, and assigns it to the objects that it is written on."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from scenemem.ingest.models.text_reader import TextReader
from scenemem.ingest.reprocessing.derived_events import (
    build_annotation_events,
    build_derived_frame,
    build_detection_events,
)
from scenemem.ingest.reprocessing.known_objects import KnownObjects
from scenemem.memory.derived_sessions import get_annotation_session, make_detection_session
from scenemem.memory.events import MAX_TEXT_LINES, Decision, Detection, Instance
from scenemem.memory.fold.tracking.track import make_track_id
from scenemem.memory.geometry.arrays import Floats, make_yaw_rotation
from scenemem.memory.geometry.points import Point
from scenemem.memory.keyframes import StoredKeyframe, group_by_session
from scenemem.memory.store import Store

SIGN_LABEL = "sign"  # of the object that is created for text on no known object
MAX_LINE_LENGTH = 200  # characters, as for a label


@dataclass(frozen=True, slots=True)
class TextReadingConfig:
    min_score: float = 0.85
    min_characters: int = 2  # letters and digits: a single one is usually a shape that resembles it
    max_depth_spread: float = 0.15  # relative to the median. A pixel that differs more shows the background
    margin_m: float = 0.05  # around an object's box
    max_sign_gap_m: float = 0.3  # between two lines of one sign
    min_sign_side_m: float = 0.05
    sign_score: float = 0.95


@dataclass(frozen=True, slots=True)
class TextReadingReport:
    keyframe_count: int  # read in this run
    lines_by_object: dict[str, list[str]]


@dataclass(frozen=True, slots=True, eq=False)
class _TextLine:
    text: str
    score: float
    keyframe: StoredKeyframe
    points: Floats  # (N, 3) in the scene frame
    centre: Point


def read_keyframe_text(
    store: Store, scene: str, keyframes: Sequence[StoredKeyframe], config: TextReadingConfig = TextReadingConfig()
) -> TextReadingReport:
    """Read those of the scene-frame `keyframes` that no earlier run has read."""
    reader, keyframe_count = TextReader(), 0
    lines_by_object: dict[str, list[str]] = {}
    for source, source_keyframes in group_by_session(keyframes).items():
        last_seq = _get_last_read_seq(store, scene, source)
        if not (unread := [item for item in source_keyframes if item.images.colour and item.seq > last_seq]):
            continue
        progress = tqdm(unread, desc=source, unit="keyframe", disable=None, leave=False)
        lines = _select_best_readings([line for item in progress for line in _read_lines(reader, item, config)])
        events: list[dict[str, Any]] = [
            {
                "type": "text_read",
                "time": max(line.keyframe.time for line in object_lines),
                "object": object_id,
                "lines": list(dict.fromkeys(line.text for line in object_lines))[:MAX_TEXT_LINES],
            }
            for object_id, object_lines in _assign_lines(store, scene, source, lines, config).items()
        ]
        store.append(build_annotation_events(scene, source, [*events, _build_progress_event(unread)]))
        keyframe_count += len(unread)
        lines_by_object |= {event["object"]: event["lines"] for event in events}
    return TextReadingReport(keyframe_count, lines_by_object)


def _build_progress_event(keyframes: Sequence[StoredKeyframe]) -> dict[str, Any]:
    return {
        "type": "decision",
        "agent": "ocr",
        "action": "read_text",
        "reason": f"{len(keyframes)} keyframes were unread",
        "details": {"last_seq": max(keyframe.seq for keyframe in keyframes)},
    }


def _get_last_read_seq(store: Store, scene: str, source: str) -> int:
    """Return the `last_seq` of the source's latest progress event, or -1."""
    offsets = store.log.find_offsets(scene, get_annotation_session(source), types=("decision",))
    match offsets and store.log.read_event(scene, offsets[-1]):
        case Decision(details={"last_seq": int(last_seq)}):
            return last_seq
    return -1


def _read_lines(reader: TextReader, keyframe: StoredKeyframe, config: TextReadingConfig) -> Iterator[_TextLine]:
    colour, view = keyframe.load_colour(), keyframe.load_depth()
    for text, score, corners in reader.read_lines(colour) if colour is not None else ():
        (left, top), (right, bottom) = (corners.reshape(2, 2) * view.depth.shape[::-1]).astype(int).clip(0)
        depth = np.zeros_like(view.depth)
        depth[top : bottom + 1, left : right + 1] = view.depth[top : bottom + 1, left : right + 1]
        if score >= config.min_score and sum(map(str.isalnum, text)) >= config.min_characters and depth.any():
            median_m = np.quantile(depth[depth > 0], 0.5, method="nearest")
            is_on_surface = np.abs(depth - median_m) < config.max_depth_spread * median_m
            points = view._replace(depth=depth * is_on_surface).back_project()
            x, y, z = np.median(points, axis=0).tolist()
            yield _TextLine(text[:MAX_LINE_LENGTH], score, keyframe, points, (x, y, z))


def _select_best_readings(lines: list[_TextLine]) -> list[_TextLine]:
    """Keep one reading of each physical line, the most complete, and sort them from top to bottom."""
    selected: list[_TextLine] = []
    for line in sorted(lines, key=lambda line: -line.score * len(line.text.replace(" ", ""))):
        if not any(other.keyframe is not line.keyframe and _contains_centre(other, line) for other in selected):
            selected.append(line)
    return sorted(selected, key=lambda line: -line.centre[2])


def _contains_centre(outer: _TextLine, inner: _TextLine) -> bool:
    margins = np.ptp(outer.points[:, 2]) * np.array([1, 1, 0])  # none in z, which separates adjacent lines
    lower, upper = outer.points.min(axis=0) - margins, outer.points.max(axis=0) + margins
    return bool(((lower <= inner.centre) & (inner.centre <= upper)).all())


def _assign_lines(
    store: Store, scene: str, source: str, lines: list[_TextLine], config: TextReadingConfig
) -> dict[str, list[_TextLine]]:
    """Assign each line to the smallest box that contains it. For the other lines, append new signs to the log."""
    if not lines:
        return {}
    known_objects = KnownObjects(store, scene)
    lines_by_object: dict[str, list[_TextLine]] = defaultdict(list)
    signs: list[list[_TextLine]] = []
    for line in lines:
        ids, boxes = known_objects.find_present(line.keyframe.time, line.centre, config.margin_m)
        offsets = np.abs(boxes.rotate_to_box_frames(line.centre - boxes.centres))
        if (is_inside := (offsets <= boxes.sizes / 2 + config.margin_m).all(axis=1)).any():
            lines_by_object[ids[np.where(is_inside, boxes.volumes, np.inf).argmin()]].append(line)
        elif sign := next(
            (sign for sign in signs if math.dist(sign[-1].centre, line.centre) < config.max_sign_gap_m), None
        ):
            sign.append(line)
        else:
            signs.append([line])
    session, signs_by_keyframe, frames = make_detection_session(store.log, scene, source), defaultdict(list), []
    for sign_index, sign in enumerate(signs):
        signs_by_keyframe[sign[0].keyframe].append(sign_index)
    for keyframe in sorted(signs_by_keyframe, key=lambda keyframe: keyframe.seq):
        indices = signs_by_keyframe[keyframe]
        frames.append(
            build_derived_frame(session, keyframe, [_detect_sign(index, signs[index], config) for index in indices])
        )
        lines_by_object |= {
            make_track_id(session, frames[-1].seq, rank): signs[index] for rank, index in enumerate(indices)
        }
    store.append(build_detection_events(store, source, frames))
    return lines_by_object


def _detect_sign(instance_id: int, lines: list[_TextLine], config: TextReadingConfig) -> Detection:
    """Fit a box to the lines' points, along their principal horizontal axis."""
    points = np.concatenate([line.points for line in lines])
    offsets = points - (mean := points.mean(axis=0))
    axis_x, axis_y = np.linalg.eigh(offsets[:, :2].T @ offsets[:, :2])[1][:, -1]
    scene_from_box = make_yaw_rotation(yaw := math.atan2(axis_y, axis_x))
    lower, upper = (offsets @ scene_from_box).min(axis=0), (offsets @ scene_from_box).max(axis=0)
    x, y, z = (mean + scene_from_box @ (lower + upper) / 2).round(3).tolist()
    length, width, height = np.maximum(upper - lower, config.min_sign_side_m).round(3).tolist()
    yaw_deg = round(math.degrees(yaw) % 180, 1)
    return Detection(
        SIGN_LABEL, config.sign_score, (x, y, z), (length, width, height), yaw_deg, instance=Instance(instance_id)
    )
