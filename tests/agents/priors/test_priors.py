import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenemem.agents.priors.file import format_priors, get_relation_key, read_default_priors, read_priors
from scenemem.agents.priors.generation import add_target_priors, parse_target_name, transfer_relations
from scenemem.agents.priors.scene import dsrg, load_priors
from scenemem.errors import SceneMemError
from scenemem.memory.events import Relation
from scenemem.memory.fold.synonyms import get_concept

MP3D_GOALS = """chair table picture cabinet cushion sofa bed chest_of_drawers plant sink toilet stool towel tv_monitor
shower bathtub counter fireplace gym_equipment seating clothes"""  # HM3D's six are among them
CUSTOM_PRIORS = (
    '{\n"objects": {"Crêpe Pan": {"rooms": [["kitchen", 0.9, "in"]]},\n"toilet": {"objects": [["sink", 0.1]]}}}'
)


def test_default_priors_assign_rooms_to_benchmark_goals_and_100_more_categories():
    categories_with_rooms = {
        relation.subject
        for relation in read_default_priors()
        if (relation.subject_kind, relation.object_kind) == ("object", "room")
    }
    assert set(map(get_concept, MP3D_GOALS.split())) < categories_with_rooms
    assert len(categories_with_rooms) > 121
    assert {
        relation.object for relation in read_default_priors() if relation.object_kind == "object"
    } <= categories_with_rooms


names, kinds = st.text('abé"\\[{', min_size=1, max_size=4), st.sampled_from(["object", "room"])
relations = st.builds(
    Relation,
    **dict.fromkeys(["subject", "object"], names),
    **dict.fromkeys(["subject_kind", "object_kind"], kinds),
    **dict.fromkeys(["topology", "direction"], st.none() | names),
    distance=st.none() | st.floats(0, 10),
    confidence=st.floats(0, 1),
)


@given(st.lists(relations, min_size=1, max_size=12, unique_by=get_relation_key))
def test_priors_round_trip_through_file(tmp_path_factory, priors):
    path = tmp_path_factory.getbasetemp() / "priors.json"
    path.write_text(format_priors(priors), "utf-8")
    assert sorted(read_priors(path), key=get_relation_key) == sorted(priors, key=get_relation_key)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_priors_accepts_windows_encodings_and_line_endings(tmp_path, encoding):
    (path := tmp_path / "custom.json").write_text(CUSTOM_PRIORS, encoding, newline="\r\n")
    assert [(relation.subject, relation.object) for relation in read_priors(path)] == [
        ("crêpe pan", "kitchen"),
        ("toilet", "sink"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CUSTOM_PRIORS.encode("cp1252"), "not UTF-8"),
        (CUSTOM_PRIORS.replace("0.1]", "0.1],").encode(), "not JSON.*line 3"),
        (CUSTOM_PRIORS.replace("0.9", "90").encode(), "Crêpe Pan > rooms > 0.*less than or equal to 1"),
        (CUSTOM_PRIORS.replace("Crêpe Pan", "toilet").encode(), "'toilet' is repeated"),
        (b'{"objects": {"tv": {"rooms": [["den", 1]]}, "television": {"rooms": [["den", 0]]}}}', "synonyms"),
        (b'{"things": {}}', "things"),
        (b"", "is empty"),
        (b"{}", "0 relations"),
        (b"[" * 100_000, "recursion"),
        (b" " * 5_000_000, "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_priors_rejects_invalid_file_with_cause(tmp_path, content, cause):
    (path := tmp_path / "custom.json").write_bytes(content)
    with pytest.raises(SceneMemError, match=cause):
        read_priors(path)


def test_imported_priors_override_defaults_which_load_once(cli, memory, scene, tmp_path):
    (path := tmp_path / "custom.json").write_text(CUSTOM_PRIORS, "utf-8")
    assert "2 relations into the new scene" in cli("priors", "import", path, "--scene", scene).output
    assert [load_priors(memory.store, scene) for _ in range(2)] == [len(read_default_priors()) - 1, 0]

    cli("priors", "load", "--scene", scene)
    rows = json.loads(cli("priors", "show", "the Toilet", "--scene", scene, "--json").stdout)
    sources = {(row["subject"], row["object"]): row["source"] for row in rows}
    assert (sources["toilet", "sink"], sources["bathroom", "bedroom"]) == ("imported", "household")
    cli("priors", "export", path, "--scene", scene)
    assert len(read_priors(path)) == len(read_default_priors()) + 1


def test_default_priors_are_shown_and_exported_without_scene(cli, tmp_path):
    assert "living room" in cli("priors", "show", "couch", store=tmp_path).output
    assert cli("priors", "export", store=tmp_path).stdout == format_priors(read_default_priors())
    assert "generate" in cli("priors", "show", "zeppelin", store=tmp_path, status=1).output


def test_generate_transfers_relations_from_similar_concepts(cli, memory, scene):
    load_priors(memory.store, scene)
    best = json.loads(cli("priors", "generate", "espresso maker", "--scene", scene, "--json").stdout)[0]
    assert (best["object"], best["source"]) == ("kitchen", "borrowed from coffee machine")
    assert best["confidence"] < 0.9
    assert "no known concept" in cli("priors", "generate", "xqzv", "--scene", scene, status=1).output


@pytest.mark.parametrize(("target", "room"), [("weight bench", "gym"), ("laundry hamper", "laundry room")])
def test_transferred_rooms_do_not_follow_head_noun_alone(target, room):
    relations, _ = transfer_relations(target, read_default_priors())
    confidences = {relation.object: relation.confidence for relation in relations if relation.object_kind == "room"}
    assert max(confidences, key=confidences.get) == room


def test_add_target_priors_uses_llm_and_falls_back_to_transfer(memory, scene):
    load_priors(memory.store, scene)
    llm = SimpleNamespace(ask=lambda _, shape: shape(rooms=[{"name": "Garage", "confidence": 0.8, "topology": "in"}]))
    assert add_target_priors(memory.store, scene, "lawnmower", llm) == "llm"
    assert dsrg(memory.store, scene, "lawnmower")[0]["object"] == "garage"
    assert add_target_priors(memory.store, scene, "tea kettle", SimpleNamespace(ask=lambda *_: None)).startswith(
        "borrowed"
    )


def test_parse_target_name_normalises_user_input():
    assert {parse_target_name(text) for text in ("The  Couch ", "sofa", "a settee")} == {"sofa"}
    with pytest.raises(SceneMemError):
        parse_target_name("  ")
