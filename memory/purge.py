"""Permanently erases a session or a scene from disk: the only exception to the append-only log."""

from scenemem.cypher.retry import call_with_retry
from scenemem.errors import SceneMemError
from scenemem.memory.derived_sessions import list_derived_sessions
from scenemem.memory.events import AnyEvent, PassedFrame, PassedId, SessionPurged, make_system_event_header
from scenemem.memory.fields import RESERVED_SESSION_PREFIX
from scenemem.memory.fold.annotations.corrections import CorrectionEvent, get_referenced_ids
from scenemem.memory.fold.id_aliases import compute_carryover, find_correction_aliases
from scenemem.memory.fold.runner import FoldRunner
from scenemem.memory.fold.sessions.amendments import ENTITY_ID_PATTERN, SessionCarryover, parse_session_name
from scenemem.memory.local_database import erase_local_observations
from scenemem.memory.log import EventLog
from scenemem.memory.log.event_log import PURGE_SESSION
from scenemem.memory.log.tombstones import hash_purge_target
from scenemem.memory.pending_purges import PendingPurge, add_pending_purge, list_pending_purges, remove_pending_purge
from scenemem.memory.projector import snapshots
from scenemem.memory.projector.writer import SceneWriter
from scenemem.memory.store import Store

MAX_IDS_PER_EVENT = 5000  # id aliases in one SessionPurged event


def purge_events(store: Store, scene: str, session: str | None = None) -> int:
    """Erase `session`, or the whole `scene` if it is None, from the log and all caches. Return the event count.

    This also erases from disk whatever an interrupted purge of this store had deleted from the log.
    """
    log = store.log
    check_purge_target(store, scene, session)
    with log.database.write_transaction(()):
        pass  # a read-only log raises here, before any cache is deleted
    with store.lock_for_rebuild():
        add_pending_purge(store.path, target := PendingPurge(scene, session))
        erased_count = 0
        if target.is_in_log(log):
            erased_count = log.erase_events(scene, None) if session is None else erase_session(log, scene, session)
        pending_purges = list_pending_purges(store.path)
        _delete_caches(store, sorted({purge.scene for purge in pending_purges}))
        log.database.vacuum()
        for purge in pending_purges:
            remove_pending_purge(store.path, purge)
    return erased_count


def check_purge_target(store: Store, scene: str, session: str | None) -> None:
    """Raise unless the scene and session exist, or a purge that may not have finished has deleted them from the log."""
    log = store.log
    if (scene, session) in list_pending_purges(store.path):
        return
    if log.database.find_tombstones([hash_purge_target(scene, session)]):  # another store may have started the purge
        return
    store.resolve_scene(scene)
    if session is not None and session not in log.sessions(scene):
        raise SceneMemError(f"scene {scene!r} has no session {session!r}. It has {', '.join(log.sessions(scene))}")


def _delete_caches(store: Store, scenes: list[str]) -> None:
    for scene in scenes:
        store.projector.release_scene(scene)
        erase_local_observations(store.path, scene, store.list_scenes())
    if store.server.is_private:
        store.server.restart(wipe=True)  # deleted nodes would remain in Neo4j's store files and transaction logs
        store.graph.close()
    for scene in scenes:
        if not store.server.is_private:
            call_with_retry(SceneWriter(store.log, store.graph, scene, store.path).remove_scene)
        snapshots.delete_snapshot(store.path, scene)  # after the restart, so the daemon cannot save it again


def erase_session(log: EventLog, scene: str, session: str) -> int:
    """Erase `session` from the log, and return the event count.

    Entities that other sessions also observed keep their ids and corrections. Corrections that refer only to other
    entities of `session` are erased with it, and so are the sessions that were derived from its keyframes.
    """
    derived_count = sum(erase_session(log, scene, name) for name in list_derived_sessions(log, scene, session))
    runner = FoldRunner(log, scene)
    runner.fold_to_offset(log.get_head(scene).offset)
    carryover = runner.progress.amendments.carryovers.get(session) or compute_carryover(runner.scene, session)
    surviving_ids = {alias.id for alias in carryover.id_aliases}
    session_ids = {alias.id for alias in find_correction_aliases(runner.scene, session)}
    session_ids |= _find_exclusive_rooms(runner, session)

    def is_orphan(entity_id: str) -> bool:
        return entity_id not in surviving_ids and (entity_id in session_ids or parse_session_name(entity_id) == session)

    def is_orphaned_correction(event: AnyEvent) -> bool:
        return isinstance(event, CorrectionEvent) and all(map(is_orphan, get_referenced_ids(event)))

    log.append(_make_purge_events(carryover, scene))  # first, since they have no effect while the session exists
    return derived_count + log.erase_events(scene, session, is_orphaned_correction)


def _find_exclusive_rooms(runner: FoldRunner, session: str) -> set[str]:
    """Return the ids of the rooms that have no place, and whose objects only `session` detected."""
    is_exclusive: dict[str | None, bool] = {}
    for row in filter(None, runner.tables.objects.values()):
        is_exclusive[row.room_id] = is_exclusive.get(row.room_id, True) and all(
            seen_in.session == session for seen_in in row.seen_in
        )
    return {
        room_id
        for room_id, exclusive in is_exclusive.items()
        if room_id and exclusive and not ENTITY_ID_PATTERN.fullmatch(room_id)
    }


def _make_purge_events(carryover: SessionCarryover, scene: str) -> list[SessionPurged]:
    """Serialise `carryover` as events. The first one carries the session alignments."""
    aliases = [
        PassedId(id=alias.id, heirs=list(alias.successor_ids), is_title=alias.is_canonical)
        for alias in carryover.id_aliases
    ]
    alignments = {
        name: PassedFrame.model_validate(
            {
                "yaw_deg": transform.yaw_deg,
                "translation": transform.translation,
                "alignment": source,
                "settled": is_converged,
            }
        )
        for name, (transform, source, is_converged) in carryover.alignments.items()
    }
    header = make_system_event_header(scene, PURGE_SESSION.removeprefix(RESERVED_SESSION_PREFIX))
    return [
        SessionPurged(
            **header | {"seq": header["seq"] + index},
            ids=aliases[start : start + MAX_IDS_PER_EVENT],
            frames={} if index else alignments,
        )
        for index, start in enumerate(range(0, len(aliases) or bool(alignments), MAX_IDS_PER_EVENT))
    ]
