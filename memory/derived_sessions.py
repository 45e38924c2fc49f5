"""Derived sessions hold what models later computed from a session's keyframes. They share that session's fate."""

import re

from scenemem.memory.fields import RESERVED_SESSION_PREFIX
from scenemem.memory.log import EventLog

_ANNOTATION_PREFIX = f"{RESERVED_SESSION_PREFIX}derived:"
_DETECTION_SESSION_PATTERN = re.compile(r"(?P<source>.+)~derived[0-9]+")


def get_annotation_session(source: str) -> str:
    """Return the reserved session for the events that describe known objects."""
    return _ANNOTATION_PREFIX + source


def make_detection_session(log: EventLog, scene: str, source: str) -> str:
    """Return an unused name for a session of newly detected objects. Its frame is that of `source`."""
    names = set(log.sessions(scene))
    return next(name for index in range(len(names) + 1) if (name := f"{source}~derived{index + 1}") not in names)


def get_source_session(session: str) -> str:
    """Return the session that `session` was derived from, or `session` itself."""
    match = _DETECTION_SESSION_PATTERN.fullmatch(session)
    return match["source"] if match else session.removeprefix(_ANNOTATION_PREFIX)


def list_derived_sessions(log: EventLog, scene: str, source: str) -> list[str]:
    return sorted(name for name in log.sessions(scene) if name != source and get_source_session(name) == source)
