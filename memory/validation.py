"""Validates incoming events and serialises them canonically. Errors name the offending field."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from scenemem.errors import SceneMemError
from scenemem.memory.events import EVENT_ADAPTER, AnyEvent, Event, Frame, Passage, Waypoint
from scenemem.memory.fields import MAX_EVENT_BYTES, RESERVED_SESSION_PREFIX

MAX_REPORTED_ERRORS = 3
# `validate_json` is faster, but each error that it raises holds its own copy of the enclosing object.
MAX_VALIDATE_JSON_BYTES = 2**20
MAX_OBJECT_KEYS = 1000  # far more than any model has fields
FREE_FORM_FIELDS = ("details", "frames")  # may have any number of keys

EventInput = Event | Mapping[str, Any] | bytes | str


class BadEventError(SceneMemError):
    """The event at `index` was rejected. The events before it are in the log, `stored` of them new; none after it."""

    def __init__(self, problem: str, index: int = 0, stored: int = 0) -> None:
        super().__init__(problem, index, stored)
        self.problem, self.index, self.stored = problem, index, stored

    def __str__(self) -> str:
        outcome = f"The {self.index} events before it are stored" if self.index else "Nothing was stored"
        return f"event {self.index}: {self.problem}. {outcome}."


def validate_event(item: EventInput) -> tuple[AnyEvent, bytes]:
    """Return the validated event and its canonical JSON, or raise BadEventError."""
    try:
        event = _parse_event(item) if isinstance(item, bytes | str) else EVENT_ADAPTER.validate_python(item)
        body = serialize_event(event)
    except ValidationError as error:
        raise BadEventError(_format_validation_error(error)) from None
    except ValueError as error:
        raise BadEventError(f"cannot be serialised as JSON: {error}") from None
    _check_size(body)
    if event.session[0] == RESERVED_SESSION_PREFIX and isinstance(event, Frame | Waypoint | Passage):
        raise BadEventError(
            f"session: names that start with {RESERVED_SESSION_PREFIX} are reserved for scenemem's own events,"
            f" got {event.session!r}"
        )
    if event.type == "decision":  # free-form `details` can exceed the JSON parser's nesting limit
        try:
            EVENT_ADAPTER.validate_json(body)
        except ValidationError as error:
            raise BadEventError(f"details: {_format_validation_error(error)}") from None
    return event, body


def serialize_event(event: Event) -> bytes:
    return event.__pydantic_serializer__.to_json(event, exclude_none=True)


def _parse_event(text: bytes | str) -> AnyEvent:
    if len(text) <= MAX_VALIDATE_JSON_BYTES:
        return EVENT_ADAPTER.validate_json(text)
    _check_size(text)
    try:
        value = from_json(text.encode() if isinstance(text, str) else text)
    except ValueError as error:
        raise BadEventError(f"Invalid JSON: {error}") from None
    _check_key_counts(value, "event")
    return EVENT_ADAPTER.validate_python(value)


def _check_key_counts(value: Any, field: str) -> None:
    """Reject an object with too many keys, for each of which pydantic would keep an error."""
    if isinstance(value, dict):
        if len(value) > MAX_OBJECT_KEYS:
            raise BadEventError(f"{field[:200]}: Extra inputs are not permitted, got {len(value):,} keys")
        for key, item in value.items():
            if key not in FREE_FORM_FIELDS or field != "event":
                _check_key_counts(item, key)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value:
            _check_key_counts(item, field)


def _check_size(text: bytes | str) -> None:
    if len(text) > MAX_EVENT_BYTES:
        raise BadEventError(f"an event's size is limited to {MAX_EVENT_BYTES // 2**20} MiB, got {len(text):,} bytes")


def _iter_error_details(error: ValidationError) -> Iterator[dict[str, Any]]:
    """Decode the errors lazily. Each unknown key is an error, and `errors()` would build a dict for every one."""
    text, decoder, index = error.json(include_url=False, include_input=False), json.JSONDecoder(), 0
    while text[index] != "]":
        detail, index = decoder.raw_decode(text, index + 1)
        yield detail


def _format_validation_error(error: ValidationError) -> str:
    """Describe the first errors, each as "field: message"."""
    problems = []
    for detail in islice(_iter_error_details(error), MAX_REPORTED_ERRORS):
        field = ".".join(map(str, detail["loc"][1:]))  # loc[0] is the event type
        message = detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "union_tag_not_found":
            field, message = "type", "Field required"
        elif detail["type"] == "union_tag_invalid":
            field, message = "type", f"must be one of {detail['ctx']['expected_tags']}"
        elif detail["type"] == "unexpected_keyword_argument":
            message = "Extra inputs are not permitted"
        problems.append(f"{field[:200]}: {message}" if field else message)
    return "; ".join(problems)
