"""The Python API."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from scenemem.cypher.guard import MAX_ROWS, TIMEOUT_S
from scenemem.errors import SceneMemError
from scenemem.memory.bootstrap import open_store
from scenemem.memory.log import AppendResult
from scenemem.memory.validation import EventInput
from scenemem.query.alignment import Alignment, get_alignment
from scenemem.query.changes import ObjectChange, list_changes
from scenemem.query.cookbook import get_parameter_defaults, to_data_frame
from scenemem.query.corrections import CorrectionWriter
from scenemem.query.disambiguation import MAX_CANDIDATE_MATCHES, is_entity_id, select_best_match
from scenemem.query.find_request import FindRequest, FindText, accepts_find_fields
from scenemem.query.history import (
    DEFAULT_EVIDENCE_FRAMES,
    DEFAULT_EVIDENCE_STATES,
    HistoryResult,
    get_history,
    get_object_image,
)
from scenemem.query.time_parser import TimeSpec
from scenemem.query.zones import Zone, draw_zone, list_zones, remove_zone

if TYPE_CHECKING:
    import pandas

    from scenemem.ingest.live import Observer
    from scenemem.ingest.report import IngestReport
    from scenemem.ingest.reprocessing.reprocess import ReprocessReport
    from scenemem.ingest.reprocessing.text_reading import TextReadingReport
    from scenemem.memory.prune import PruneReport
    from scenemem.query.alerts import AlertService, ChangeFollower
    from scenemem.query.image_io import ImageInput
    from scenemem.query.look import LookResult
    from scenemem.query.lookup import Lookup, Matches, Tally
    from scenemem.query.routes import Patrol, Route, Router
    from scenemem.query.tools import ToolDispatcher


class SceneMemory:
    """A store of scenes. Thread-safe, and several processes may open the same store.

    Common parameters: `scene` is optional if the store has only one scene. `at` queries a past state, and is a time, a
    date or a session name. With `session`, input and output positions are in that session's coordinate frame instead of
    the scene's. Positions are in metres, with z up.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.store = open_store(path)
        self.path: Path = self.store.path
        self.server = self.store.server
        self._observers: dict[tuple[str, str | None], Observer] = {}
        self._observers_lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Save the caches. The private Neo4j keeps running for other clients, and stops after its idle timeout."""
        with ExitStack() as exit_stack:
            exit_stack.callback(self.store.close)
            if "lookup" in vars(self):
                exit_stack.callback(self.lookup.close)
            for observer in self._observers.values():
                exit_stack.callback(observer.close)

    @cached_property
    def lookup(self) -> "Lookup":
        from scenemem.ingest.perception.query_encoder import QueryEncoder
        from scenemem.query.lookup import Lookup

        return Lookup(self.store, image_text_encoder=QueryEncoder())

    @cached_property
    def router(self) -> "Router":
        from scenemem.query.routes import Router

        return Router(self.store, self.lookup)

    @cached_property
    def alerts(self) -> "AlertService":
        """The alert rules: add_rule, list_rules, remove_rule, and deliver_alerts, which posts to their webhooks."""
        from scenemem.query.alerts import AlertService

        return AlertService(self.store, lambda: self.lookup)

    def append(self, events: Iterable[EventInput]) -> AppendResult:
        """Append dicts, event models or JSON lines to the log, and return once they are durable.

        Duplicate events are skipped. An invalid event raises BadEventError; the events before it remain stored.
        """
        return self.store.append(events)

    def ingest(
        self, path: str | os.PathLike[str], *, scene: str | None = None, session: str | None = None, **options: Any
    ) -> "IngestReport":
        """Ingest a recording, a table of detections or an event file. `options` are those of `scenemem ingest`."""
        from scenemem.ingest.dispatch import ingest
        from scenemem.ingest.options import split_options

        return ingest(self.store, Path(path), scene, session, *split_options(options))

    def observer(self, scene: str, session: str | None = None, **options: Any) -> "Observer":
        """Return the observer that processes `observe`'s images for this scene and session.

        It is created on the first call, whose `options` apply until the observer is closed. Until then, a call with
        a different value for an option raises.
        """
        from scenemem.ingest.live import Observer

        with self._observers_lock:
            observer = self._observers.get((scene, session))
            if observer is None or observer.closed:
                observer = self._observers[scene, session] = Observer(self.store, scene, session, **options)
            elif options:
                observer.validate_options(**options)
        return observer

    def observe(
        self,
        rgb: Any,
        depth: Any,
        intrinsics: Any,
        world_from_camera: Any,
        time: float | None = None,
        *,
        scene: str,
        session: str | None = None,
        depth_scale: float | None = None,
    ) -> bool:
        """Queue a live RGB-D frame without blocking, and return whether it was accepted."""
        observer = self.observer(scene, session)
        return observer.observe(rgb, depth, intrinsics, world_from_camera, time, depth_scale=depth_scale)

    def scenes(self) -> list[str]:
        """Return the names of the scenes in the store."""
        return self.store.list_scenes()

    @accepts_find_fields
    def find(self, request: FindRequest) -> "Matches":
        """Return up to `k` matches, best first, for English `text`, a structured `Request` or an `image`.

        The parameters are the fields of `FindRequest`. The result is empty if nothing in the scene is similar.
        """
        return self.lookup.execute(request)

    def count(self, text: FindText, **filters: Any) -> "Tally":
        """Count the objects or rooms that match all of `text`, by label and by room. `filters` are as in `find`."""
        return self.lookup.count(text, **filters)

    def teach(self, name: str, image: "ImageInput | None", *, scene: str | None = None) -> None:
        """Register `image` as the visual exemplar for `name`, or remove the name if `image` is None."""
        self.lookup.teach(name, image, scene=scene)

    def route(
        self,
        start: str | Sequence[float],
        goal: str | Sequence[float],
        *,
        scene: str | None = None,
        at: TimeSpec | None = None,
        session: str | None = None,
        robot_radius: float | None = None,
        robot_height: float | None = None,
    ) -> "Route | None":
        """Return the shortest route from `start` to `goal` (positions, ids or phrases), or None if none is known.

        It avoids obstacles and keep-out zones, for a robot that is by default 0.25 m in radius and 1.2 m high. If they
        block every path, it raises RouteBlockedError, which names them.
        """
        from scenemem.query.routes import Footprint

        footprint = Footprint.from_options(robot_radius, robot_height)
        return self.router.plan_route(start, goal, scene=scene, at=at, session=session, footprint=footprint)

    def patrol(
        self,
        distance: float,
        start: str | Sequence[float] | None = None,
        *,
        round_trip: bool = True,
        scene: str | None = None,
        session: str | None = None,
        robot_radius: float | None = None,
        robot_height: float | None = None,
    ) -> "Patrol":
        """Return the tour of at most `distance` metres that re-checks what has most likely changed.

        `start` defaults to the robot's last position. The other parameters are as in `route`.
        """
        from scenemem.query.routes import Footprint, PatrolPlanner

        footprint = Footprint.from_options(robot_radius, robot_height)
        return PatrolPlanner(self.store, self.router).plan_patrol(
            distance, start, round_trip=round_trip, scene=scene, session=session, footprint=footprint
        )

    def zones(self, *, scene: str | None = None) -> list[Zone]:
        """Return the named zones, in the scene frame."""
        return list_zones(self.store, scene)

    def draw_zone(
        self,
        name: str,
        polygon: Sequence[Sequence[float]],
        *,
        keep_out: bool = False,
        level: int | None = None,
        scene: str | None = None,
        session: str | None = None,
    ) -> None:
        """Create or replace a zone, on floor `level` or on all floors. Routes do not enter a `keep_out` zone.

        `polygon` is three or more x, y vertices, or two opposite corners of a rectangle.
        """
        draw_zone(self.store, scene, name, polygon, keep_out=keep_out, level=level, session=session)

    def remove_zone(self, name: str, *, scene: str | None = None) -> None:
        """Remove the zone called `name`."""
        remove_zone(self.store, scene, name)

    def sg_memo(
        self,
        *,
        scene: str | None = None,
        question: str | None = None,
        max_tokens: int | None = None,
        at: TimeSpec | None = None,
    ) -> dict[str, Any]:
        """Return the SG-Memo for an LLM prompt, optionally pruned to `max_tokens` by relevance to `question`."""
        from scenemem.query.sg_memo import build_sg_memo

        return build_sg_memo(self.store, self.lookup, scene=scene, question=question, max_tokens=max_tokens, at=at)

    def cypher(
        self,
        query: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        max_rows: int = MAX_ROWS,
        timeout_s: float = TIMEOUT_S,
        cancel_event: threading.Event | None = None,
    ) -> list[dict[str, Any]]:
        """Run a read-only Cypher query. Exceeding `max_rows` or `timeout_s` raises; results are never truncated.

        Setting `cancel_event` from another thread stops the query, which then raises.
        """
        if defaults := get_parameter_defaults(query):
            parameters = {**defaults, **(parameters or {})}
        return self.store.run_cypher(
            query, parameters, max_rows=max_rows, timeout_s=timeout_s, cancel_event=cancel_event
        )

    def data_frame(self, query: str, parameters: Mapping[str, Any] | None = None) -> "pandas.DataFrame":
        """Run a read-only Cypher query, and return its rows as a pandas DataFrame."""
        return to_data_frame(self.cypher(query, parameters))

    def changes(
        self,
        *,
        scene: str | None = None,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        room: str | None = None,
        what: str | None = None,
    ) -> list[ObjectChange]:
        """Return the objects that appeared, moved or went missing from `since` to `until`.

        The default interval is the latest session.
        """
        return list_changes(
            self.store, lambda: self.lookup, scene=scene, since=since, until=until, room=room, what=what
        )

    def follow_changes(
        self,
        *,
        scene: str | None = None,
        since: TimeSpec | None = None,
        room: str | None = None,
        zone: str | None = None,
        what: str | None = None,
        after: int | None = None,
        consumer: str | None = None,
        timeout_s: float | None = None,
    ) -> "ChangeFollower":
        """Return an iterator that yields each change once, as it is confirmed, with its before and after images.

        It starts now, or with `since` a time, or `after` a change's offset. A named `consumer` resumes where it
        stopped. Iteration ends after `timeout_s` without a change, or by default never.
        """
        return self.alerts.follow_changes(
            scene=scene,
            since=since,
            room=room,
            zone=zone,
            what=what,
            after=after,
            consumer=consumer,
            timeout_s=timeout_s,
        )

    def history(
        self,
        what: str,
        *,
        scene: str | None = None,
        frames: int = DEFAULT_EVIDENCE_FRAMES,
        spots: int = DEFAULT_EVIDENCE_STATES,
    ) -> HistoryResult:
        """Return the state history of the object whose id is `what`, or that best matches the phrase `what`.

        The evidence lists up to `frames` frames for each of the object's latest `spots` locations.
        """
        if is_entity_id(what):
            return get_history(self.store, what.strip(), scene=scene, frames=frames, spots=spots)
        if not (matches := self.find(what, scene=scene, k=MAX_CANDIDATE_MATCHES)):
            raise SceneMemError(f"the scene holds nothing like {what!r}")
        choice = select_best_match(matches)
        object_history = get_history(self.store, choice.id, scene=scene, frames=frames, spots=spots)
        return replace(object_history, others=choice.alternative_ids, caveat=choice.caveat)

    def picture(
        self, object_id: str, *, scene: str | None = None, view: str = "crop", at: TimeSpec | None = None
    ) -> bytes | None:
        """Return a JPEG of the object, or None if there is none.

        `view` is "crop" for its best crop, or "before" or "after" for the full frame around its last change.
        """
        return get_object_image(self.store, object_id, scene=scene, view=view, at=at)

    def look(
        self, what: str | Sequence[float], *, scene: str | None = None, at: TimeSpec | None = None, limit: int = 2
    ) -> "LookResult":
        """Return up to `limit` keyframes that show `what`, with it outlined. It is a phrase, an id or a position."""
        from scenemem.query.look import look_at

        return look_at(self.store, self.lookup, what, scene=scene, at=at, limit=limit)

    def prune(self, scene: str | None = None, *, dry_run: bool = False) -> "PruneReport":
        """Drop the keyframes whose surfaces later sessions show unchanged. The graph stays as it is."""
        from scenemem.memory.prune import prune_keyframes
        from scenemem.query.scene_keyframes import read_scene_keyframes

        scene = self.store.resolve_scene(scene)
        return prune_keyframes(self.store.log, scene, read_scene_keyframes(self.store, scene), dry_run=dry_run)

    def reprocess(self, scene: str | None = None, session: str | None = None, **options: Any) -> "ReprocessReport":
        """Run the models on the stored keyframes. Ids and corrections stay. `options` are those of `ingest`."""
        from scenemem.ingest.options import PerceptionOptions
        from scenemem.ingest.reprocessing.reprocess import reprocess_keyframes
        from scenemem.query.scene_keyframes import read_scene_keyframes

        scene = self.store.resolve_scene(scene)
        if session is not None:
            get_alignment(self.store, scene, session)  # raises, with similar session names
        keyframes = read_scene_keyframes(self.store, scene)
        return reprocess_keyframes(self.store, scene, keyframes, PerceptionOptions(**options), session)

    def read_text(self, scene: str | None = None) -> "TextReadingReport":
        """Read the text in the keyframes that are not yet read, and store it on the objects, for `find` to search."""
        from scenemem.ingest.reprocessing.text_reading import read_keyframe_text
        from scenemem.query.scene_keyframes import read_scene_keyframes

        scene = self.store.resolve_scene(scene)
        return read_keyframe_text(self.store, scene, read_scene_keyframes(self.store, scene))

    def export_map(
        self,
        path: str | os.PathLike[str],
        *,
        scene: str | None = None,
        at: TimeSpec | None = None,
        level: int | None = None,
    ) -> list[Path]:
        """Write a Nav2 map of floor `level` (.pgm), a point cloud (.ply, .glb) or a Rerun recording (.rrd).

        Return the files that were written.
        """
        from scenemem.query.export import Snapshot
        from scenemem.query.export.maps import export_map

        return export_map(Snapshot(self.store, scene, at), Path(path), level)

    def correct(self, scene: str | None = None, *, key: str | None = None) -> CorrectionWriter:
        """Return the interface for corrections, such as rename, note, merge, split, forget, restore and retract.

        With an idempotency `key`, a repeated call has no effect, and `undo(key)` reverts the key's corrections.
        """
        return CorrectionWriter(self.store, scene, key)

    def purge(self, scene: str, session: str | None = None, *, confirm: bool = False) -> int:
        """Permanently delete a scene or one of its sessions from disk, and return the number of deleted events."""
        from scenemem.memory.purge import purge_events

        if not confirm:
            raise SceneMemError("a purge cannot be undone: pass confirm=True, or retract the session instead")
        return purge_events(self.store, scene, session)

    def alignment(self, scene: str | None, session: str) -> Alignment:
        """Return the transform from the session's frame to the scene's, and whether its estimate has converged."""
        return get_alignment(self.store, self.store.resolve_scene(scene), session)

    def tools(self, *, scene: str | None = None, corrections: bool = False) -> "ToolDispatcher":
        """Return the LLM tools' schemas and dispatcher. The tools are read-only unless `corrections` is true."""
        from scenemem.query.tools import ToolDispatcher

        return ToolDispatcher(self.store, self.lookup, self.router, scene=scene, corrections=corrections)

    def replay(self, scene: str | None = None, *, take_over: bool = False) -> None:
        """Rebuild the graph and the index from the log."""
        from scenemem.memory.replay import replay_log

        replay_log(self.store, scene, take_over=take_over)
        for scene_name in self.scenes() if scene is None else [scene]:
            self.lookup.refresh_index(scene_name)

    def verify(self, scene: str | None = None) -> list[str]:
        """Check the log and the graph, and return one message per inconsistency."""
        from scenemem.memory.verify import verify_store

        return verify_store(self.store, scene)
