"""Tests of tool schemas, argument validation and the correction tools."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from scenemem.query.tools.base import MAX_RESULT_BYTES
from scenemem.query.tools.dispatcher import TOOL_CLASSES

ARGUMENT_VALUES = st.one_of(
    st.sampled_from(["mug", "kitchen", "mon", "o-mon-1-0", "r-1", "1,2", " ", "\ud800", "RETURN 1", {"a": 2**70}]),
    st.none(),
    st.integers(),
    st.floats(),
    st.text(max_size=8),
    st.lists(st.floats(), max_size=4),
)


def test_schemas_are_valid_and_provider_compatible(memory):
    for schema in memory.tools(corrections=True).schemas():
        function = schema["function"]
        Draft202012Validator.check_schema(function["parameters"])
        assert len(function["description"]) > 20
        assert not any(word in str(function["parameters"]) for word in ("$ref", "prefixItems", "'null'", "'title'"))


@pytest.mark.parametrize(
    ("name", "arguments", "expected_message"),
    [
        ("fnd", {}, "Nearest first: find,"),
        ("find", '{"text": "mug"', "not JSON"),
        ("find", "[1]", "JSON object"),
        ("find", {"query": "mug"}, "query: no such argument. Call find(text?, request?, image?, kind?,"),
        ("find", {"text": "mug", "kind": "thing"}, "'object', 'room' or 'place'"),
        ("find", {"text": "mug", "room": "kichen"}, "Nearest: kitchen"),
        ("find", {"text": "mug", "scene": "tools-flt"}, "Try 'tools-flat'"),
        ("find", {"text": "mug", "at": "mond"}, "'mon', 'tue'"),
        ("route", {"goal": [1, 2]}, "at least 3 items"),
        ("route", {"goal": "giraffe"}, "Nearest labels:"),
        ("history", {"object": "o-mon-1-7"}, "Nearest: o-mon-1-"),
        ("describe_room", {"room": "r-9"}, "(kitchen)"),
        ("schema", {"example": "inventry"}, "Nearest: inventory"),
        ("cypher", {"query": "MATCH (o:Object) DETACH DELETE o"}, "can only read"),
        ("cypher", {"query": "MATCH (o RETURN o"}, "line 1"),
        ("forget_object", {"id": "o-mon-1-0"}, "read-only"),
    ],
)
def test_invalid_call_returns_actionable_error(tools, name, arguments, expected_message):
    response = tools.call(name, arguments)
    assert response.failed
    assert expected_message in response.text


def test_empty_arguments_are_treated_as_omitted(tools):
    assert tools.call("find", {"text": "mug", "room": "", "limit": None}) == tools.call("find", {"text": "mug"})
    assert not tools.call("describe_scene", "").failed


@settings(max_examples=300)
@given(st.data())
def test_arbitrary_calls_never_raise_exceed_size_limit_or_write(memory, apartment_scene, tools, data):
    tool = data.draw(st.sampled_from(TOOL_CLASSES))
    required = {name: ARGUMENT_VALUES for name, field in tool.model_fields.items() if field.is_required()}
    arguments = data.draw(st.dictionaries(st.sampled_from(list(tool.model_fields)), ARGUMENT_VALUES, max_size=1))
    version_before = memory.store.get_version(apartment_scene)
    response = tools.call(tool.get_name(), data.draw(st.fixed_dictionaries(required)) | arguments)
    assert 0 < len(response.text.encode()) <= MAX_RESULT_BYTES
    assert memory.store.get_version(apartment_scene) == version_before


def test_correction_tools_update_the_graph(memory, populate_scene, scene, call_tool):
    writable_tools = memory.tools(scene=populate_scene(scene), corrections=True)

    def find_best(text):
        return call_tool("find", writable_tools, text=text)["matches"][0]

    mug, bed, sofa = (find_best(label)["id"] for label in ("mug", "bed", "sofa"))
    assert writable_tools.call("forget_object", {"id": "mug"}).failed  # corrections require an id

    note = "Grandmother's }) DETACH DELETE o //"
    call_tool("add_note", writable_tools, id=mug, text=note)
    call_tool("rename_object", writable_tools, id=mug, label="teacup")
    assert (find_best("teacup")["id"], find_best("teacup")["notes"]) == (mug, [note])

    call_tool(
        "name_room",
        writable_tools,
        id=call_tool("describe_room", writable_tools, room="bedroom")["id"],
        name="guest room",
    )
    assert call_tool("describe_room", writable_tools, room="guest room")["category"] == "bedroom"

    call_tool(
        "split_object",
        writable_tools,
        sighting=call_tool("history", writable_tools, object=mug)["sessions"][0]["sightings"][0],
    )
    assert len(call_tool("history", writable_tools, object=mug)["sessions"]) == 1

    call_tool("merge_objects", writable_tools, ids=[bed, sofa])
    assert (
        call_tool("history", writable_tools, object=bed)["id"]
        == call_tool("history", writable_tools, object=sofa)["id"]
    )

    call_tool("forget_object", writable_tools, id=find_best("fridge")["id"])
    assert "fridge" not in call_tool("describe_scene", writable_tools)["labels"]


def test_zone_tools_draw_list_and_remove_a_zone(memory, populate_scene, scene, call_tool):
    writable_tools = memory.tools(scene=populate_scene(scene), corrections=True)
    call_tool("draw_zone", writable_tools, name="wet floor", polygon=[[0, 0], [2, 1]], keep_out=True)
    assert call_tool("describe_scene", writable_tools)["zones"] == [{"name": "wet floor", "keep_out": True}]
    assert memory.zones(scene=scene)[0].contains_point((1, 0.5, 0))
    assert writable_tools.call("draw_zone", {"name": "point", "polygon": [[0, 0]]}).failed
    assert "Try 'wet floor'" in writable_tools.call("remove_zone", {"name": "wet flor"}).text
    call_tool("remove_zone", writable_tools, name="wet floor")
    assert "zones" not in call_tool("describe_scene", writable_tools)
