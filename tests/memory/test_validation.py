"""The cost of refusing a large event."""

import json

import pytest
from pydantic import ValidationError

from scenemem.memory.events import EVENT_ADAPTER
from scenemem.memory.validation import MAX_VALIDATE_JSON_BYTES, BadEventError, validate_event
from tests.support.log_samples import make_embedding_frame, make_frame_events

HEADER = {"scene": "home", "session": "mon", "seq": 0, "time": 1}


def iter_container_schemas(schema):
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            yield schema
        if "JsonValue" in str(schema.get("ref")):
            return
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from iter_container_schemas(child)


def test_every_list_and_dict_field_fails_fast():
    validate_event(make_frame_events(1)[0])  # builds the schema
    schemas = list(iter_container_schemas(EVENT_ADAPTER.core_schema))
    assert len(schemas) > 10
    assert [schema for schema in schemas if not schema.get("fail_fast")] == []


@pytest.mark.parametrize(
    "event",
    [
        make_embedding_frame(None, detection_count=10),
        HEADER | {"type": "decision", "agent": "a", "action": "go", "reason": "", "details": {"x": [1e999] * 99}},
        HEADER | {"type": "poses_revised", "target": "mon", "poses": [{"seq": 0, "position": None}] * 99},
    ],
)
def test_many_invalid_values_make_one_error(event):
    with pytest.raises(ValidationError) as caught:
        EVENT_ADAPTER.validate_python(event)
    assert caught.value.error_count() == 1


def test_only_first_unknown_keys_are_reported():
    with pytest.raises(BadEventError) as caught:
        validate_event(make_frame_events(1)[0] | {f"key]{index}": 0 for index in range(1000)})
    assert caught.value.problem == "; ".join(f"key]{index}: Extra inputs are not permitted" for index in range(3))


@pytest.mark.parametrize("field", ["event", "view", "detections"])
def test_large_json_with_many_unknown_keys_is_rejected_before_validation(field):
    keys = {f"key{index}": 0 for index in range(100_000)}
    fields = {"event": keys, "view": {"view": keys}, "detections": {"detections": [keys]}}[field]
    with pytest.raises(BadEventError, match=f"{field}: Extra inputs are not permitted, got 100,0"):
        validate_event(json.dumps(make_frame_events(1)[0] | fields))


def test_details_may_have_many_keys():
    details = {f"key{index}": 0 for index in range(100_000)}
    event = HEADER | {"type": "decision", "agent": "a", "action": "go", "reason": "", "details": details}
    assert validate_event(json.dumps(event))[0].details == details


def test_large_json_is_validated_like_small_json():
    padding = " " * MAX_VALIDATE_JSON_BYTES
    text = json.dumps(make_embedding_frame(0.25, detection_count=2))
    assert validate_event(text + padding) == validate_event(text)
    with pytest.raises(BadEventError, match="Invalid JSON"):
        validate_event(text[:-1] + padding)
    with pytest.raises(BadEventError, match=r"detections\.0\.embedding\.0: Input should be a valid number"):
        validate_event(text.replace("0.25", "null") + padding)
