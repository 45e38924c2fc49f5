"""Returns the keyframes that show an object or a position, with it outlined."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from PIL import Image, ImageDraw

from scenemem.errors import SceneMemError
from scenemem.memory.geometry.boxes import BoxExtent
from scenemem.memory.geometry.points import Point
from scenemem.memory.keyframes import MAX_COLOUR_SIDE_PX
from scenemem.memory.store import Store
from scenemem.query.disambiguation import MAX_CANDIDATE_MATCHES, is_entity_id, select_best_match
from scenemem.query.find_request import parse_position
from scenemem.query.history import HistoryResult, get_history
from scenemem.query.keyframe_ranking import BoxView, KeyframeRanker
from scenemem.query.scene_keyframes import read_scene_keyframes
from scenemem.query.time_parser import TimeSpec, resolve_time

if TYPE_CHECKING:
    from scenemem.query.lookup import Lookup

DEFAULT_IMAGE_COUNT = 2
MAX_IMAGE_COUNT = 8
POSITION_BOX = BoxExtent((0.3, 0.3, 0.3), 0.0)  # stands for a position, and for an object of unknown size
SURROUNDINGS_BOX = BoxExtent((2.0, 2.0, 2.0), 0.0)  # stands on a room's centre or a place
OUTLINE_COLOUR = (255, 0, 255)  # rare indoors
OUTLINE_WIDTH_PX = 3
OUTLINE_MARGIN_PX = 8  # so that the outline covers no part of the object
JPEG_QUALITY = 90
MAX_FRAME_GAP_S = 600.0  # between a frame and the keyframe that stands for it

ImageSubject = Literal["object", "empty position", "position"]


@dataclass(frozen=True, slots=True)
class LookImage:
    """A keyframe. `outline` is the left, top, right and bottom pixel of the rectangle that is drawn in `jpeg`."""

    shows: ImageSubject
    session: str
    seq: int
    time: datetime
    seen_from: Point
    outline: tuple[int, int, int, int]
    jpeg: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class LookResult:
    """`images` are best first, and empty if no keyframe shows the target. A position has no id, label or status."""

    position: Point
    images: list[LookImage]
    id: str | None = None
    label: str | None = None
    status: str | None = None
    caveat: str | None = None


def look_at(
    store: Store,
    lookup: "Lookup",
    what: str | Sequence[float],
    *,
    scene: str | None = None,
    at: TimeSpec | None = None,
    limit: int = DEFAULT_IMAGE_COUNT,
) -> LookResult:
    """Return up to `limit` keyframes of `what`: a position in the scene frame, an id or a phrase."""
    if not 1 <= limit <= MAX_IMAGE_COUNT:
        raise SceneMemError(f"limit is from 1 to {MAX_IMAGE_COUNT}, got {limit}.")
    scene, position = store.resolve_scene(scene), _try_parse_position(what)
    if position is None and at is None and not is_entity_id(str(what)):
        at = lookup.read(str(what), scene=scene).time or None  # "the mug yesterday"
    at_ms = resolve_time(store, scene, at)
    finder = _ImageFinder(store, scene, math.inf if at_ms is None else at_ms / 1000, limit)
    if position:
        return LookResult(position, finder.find_position_images(position, POSITION_BOX))
    node_id, caveat = str(what).strip(), None
    if not is_entity_id(node_id):
        if not (matches := lookup.find(node_id, scene=scene, at=at, k=MAX_CANDIDATE_MATCHES, kind="any")):
            raise SceneMemError(f"the scene holds nothing like {node_id[:200]!r}")
        node_id, _, caveat = select_best_match(matches)
    if node_id.startswith("o-"):
        return finder.find_object_images(get_history(store, node_id, scene=scene, frames=0), caveat)
    rows = store.read("query/route_stop", scene=scene, id=node_id, at=at_ms)
    if not rows or rows[0]["position"] is None:
        raise SceneMemError(f"scene {scene!r} has no position for the id {node_id!r}")
    x, y, z = rows[0]["position"]
    images = finder.find_position_images((x, y, z + SURROUNDINGS_BOX.size[2] / 2), SURROUNDINGS_BOX)
    return LookResult((x, y, z), images, node_id, rows[0]["label"], caveat=caveat)


def look_near_frame(store: Store, scene: str, object_id: str, session: str, time: float) -> LookImage | None:
    """Return the image of an object for the frame of `session` at `time`, in Unix seconds.

    That is the keyframe nearest in time that shows the object in that state, or else that state's best view.
    """
    history = get_history(store, object_id, scene=scene, frames=0)
    states = [state for state in history.states if state.since.timestamp() <= time + 0.001]
    if not states or (state := states[-1]).status != "present":
        return None
    since = state.since.timestamp()
    until = _find_last_detection(history, since, state.until.timestamp()) if state.until else math.inf
    period: dict[str, Any] = {"since": max(since, time - MAX_FRAME_GAP_S), "adrift_sessions": {session}}
    keyframes = read_scene_keyframes(store, scene, until=min(max(until, time), time + MAX_FRAME_GAP_S), **period)
    ranker = KeyframeRanker(state.position, _read_object_box(store, scene, history.id))
    keyframes.sort(key=lambda keyframe: (keyframe.session != session, abs(keyframe.time - time)))
    if view := ranker.find_first_view(keyframes):
        return _draw_outline(view, "object")
    return next(iter(_ImageFinder(store, scene, max(time, since), 1).find_object_images(history, None).images), None)


def _read_object_box(store: Store, scene: str, object_id: str) -> BoxExtent:
    [row] = store.read("query/object_box", scene=scene, id=object_id)
    return BoxExtent(tuple(row["size"]), math.radians(row["yaw_deg"])) if row["size"] else POSITION_BOX


def _try_parse_position(what: str | Sequence[float]) -> Point | None:
    """Return None for an id or a phrase, which may be a single number."""
    try:
        values = parse_position(what) if isinstance(what, str) else list(what)
    except SceneMemError:
        return None
    if isinstance(what, str) and len(values) < 2:
        return None
    if len(values) != 3 or not all(map(math.isfinite, values)):
        raise SceneMemError(f"a position is three finite numbers x,y,z in metres, got {what!r:.200}")
    return values[0], values[1], values[2]


@dataclass(frozen=True, slots=True)
class _ImageFinder:
    store: Store
    scene: str
    time: float  # Unix seconds, or infinity for the present
    limit: int

    def find_position_images(self, position: Point, box: BoxExtent) -> list[LookImage]:
        return self._find_images("position", position, box, self.limit, until=self.time)

    def find_object_images(self, history: HistoryResult, caveat: str | None) -> LookResult:
        """For a missing object, return the position found empty, then the last views of the object."""
        states = [state for state in history.states if state.since.timestamp() <= self.time]
        if not states:
            raise SceneMemError(f"{history.label} {history.id} was first seen at {history.states[0].since.isoformat()}")
        state = next(state for state in reversed(states) if state.status == "present")
        box = _read_object_box(self.store, self.scene, history.id)
        # When the state ended, the object had already left: it is certain only until its last detection.
        state_end = state.until.timestamp() if state.until else math.inf
        last_seen = _find_last_detection(history, state.since.timestamp(), state_end) if state.until else math.inf
        sessions = {summary.session for summary in history.sessions}
        images = []
        if states[-1].status == "missing":
            period = {"since": last_seen + 0.01, "until": self.time, "adrift_sessions": sessions}
            images = self._find_images("empty position", state.position, box, 1, **period)
        # Any keyframe of this state shows the same, so a later one replaces those that were pruned.
        for until in dict.fromkeys((min(self.time, last_seen), last_seen)):
            period = {"since": state.since.timestamp(), "until": until, "adrift_sessions": sessions}
            if found := self._find_images("object", state.position, box, self.limit - len(images), **period):
                images += found
                break
        return LookResult(state.position, images, history.id, history.label, states[-1].status, caveat)

    def _find_images(
        self, shows: ImageSubject, centre: Point, box: BoxExtent, count: int, **filters: Any
    ) -> list[LookImage]:
        keyframes = read_scene_keyframes(self.store, self.scene, **filters) if count else []
        views = KeyframeRanker(centre, box).select_views(keyframes, count)
        return [image for view in views if (image := _draw_outline(view, shows))]


def _find_last_detection(history: HistoryResult, since: float, until: float) -> float:
    """Return the time of the last detection from `since` to before `until`, as far as the sessions' spans tell."""
    times = (time.timestamp() for summary in history.sessions for time in (summary.first, summary.last))
    return max((time for time in times if since <= time < until), default=since)


def _draw_outline(view: BoxView, shows: ImageSubject) -> LookImage | None:
    """Return the keyframe at MAX_COLOUR_SIDE_PX or more, or None if its colour image was pruned."""
    keyframe = view.keyframe
    if (colour := keyframe.load_colour()) is None:
        return None
    image, scale = Image.fromarray(colour), max(MAX_COLOUR_SIDE_PX / max(colour.shape[:2]), 1)
    image = image.resize((round(image.width * scale), round(image.height * scale)))
    size = np.tile(image.size, 2)
    pixels = (view.corners * size + OUTLINE_MARGIN_PX * np.array([-1, -1, 1, 1])).round().clip(0, size - 1)
    left, top, right, bottom = pixels.astype(int).tolist()
    ImageDraw.Draw(image).rectangle((left, top, right, bottom), outline=OUTLINE_COLOUR, width=OUTLINE_WIDTH_PX)
    image.save(jpeg := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
    x, y, z = keyframe.position.round(3).tolist()
    time = datetime.fromtimestamp(round(keyframe.time, 3), UTC)
    return LookImage(
        shows, keyframe.session, keyframe.seq, time, (x, y, z), (left, top, right, bottom), jpeg.getvalue()
    )
