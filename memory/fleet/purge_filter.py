"""Selects the events that a push must withhold, because the fleet has purged them or the session they describe."""

from functools import cached_property

from scenemem.memory.derived_sessions import get_source_session
from scenemem.memory.events import EVENT_ADAPTER, AnyEvent, SessionPurged
from scenemem.memory.fold.annotations.corrections import CorrectionEvent, get_referenced_ids
from scenemem.memory.fold.sessions.amendments import parse_session_name
from scenemem.memory.log import EventLog
from scenemem.memory.log.event_log import PURGE_SESSION, Amendment
from scenemem.memory.log.tombstones import hash_event, hash_purge_target


class PurgeFilter:
    """Valid only while the scene is locked in `fleet_log`, since it caches what it reads."""

    def __init__(self, fleet_log: EventLog, scene: str) -> None:
        self._log, self._scene = fleet_log, scene
        self._purged_by_session: dict[str, bool] = {}

    def drop_purged_events(self, bodies: list[bytes]) -> list[bytes]:
        if not self._log.database.execute("SELECT 1 FROM erased LIMIT 1"):
            return bodies
        tombstones = self._log.database.find_tombstones(list(map(hash_event, bodies)))
        return [
            body
            for body in bodies
            if hash_event(body) not in tombstones and not self._is_purged_event(EVENT_ADAPTER.validate_json(body))
        ]

    def _is_purged_event(self, event: AnyEvent) -> bool:
        return (
            self._is_purged_session(event.session)
            or self._is_purged_session(get_source_session(event.session))
            or (isinstance(event, Amendment) and self._is_purged_session(event.target))
            or (isinstance(event, CorrectionEvent) and all(map(self._is_purged_entity, get_referenced_ids(event))))
        )

    def _is_purged_session(self, session: str) -> bool:
        if session not in self._purged_by_session:
            tombstones = self._log.database.find_tombstones([hash_purge_target(self._scene, session)])
            self._purged_by_session[session] = bool(tombstones)
        return self._purged_by_session[session]

    def _is_purged_entity(self, entity_id: str) -> bool:
        session = parse_session_name(entity_id)
        return session is not None and self._is_purged_session(session) and entity_id not in self._surviving_ids

    @cached_property
    def _surviving_ids(self) -> set[str]:
        """The ids from purged sessions whose entities another session also observed."""
        events = self._log.read_events(self._scene, PURGE_SESSION)
        return {alias.id for event in events if isinstance(event, SessionPurged) for alias in event.ids}
