import pytest

from scenemem.query.lookup.parsing.written_text_parser import extract_text_clause
from tests.support.events import make_detection, make_frames, make_session_events

SCENE = "written-text"
OBJECTS = [  # label, and lines of text
    ("box", ["FRAGILE", "This side up"]),
    ("box", []),
    ("door", ["Room214"]),
    ("door", ["215"]),
    ("book", ["The chair"]),
    ("chair", []),
    ("object", ["Crunchy Oats"]),
]


@pytest.fixture(scope="module", autouse=True)
def objects(memory):
    detections = [make_detection(label, (2 * index, 0, 1)) for index, (label, _) in enumerate(OBJECTS)]
    readings = [
        {"type": "text_read", "object": f"o-mon-0-{index}", "lines": [line]}
        for index, (_, lines) in enumerate(OBJECTS)
        for line in lines * 2
    ]
    memory.append(make_session_events(SCENE, "mon", make_frames(5, *detections, room="corridor") + readings))


@pytest.mark.parametrize(
    ("text", "expected_index"),
    [
        ("the box marked fragile", 0),
        ("where is the box that says 'this side up'?", 0),
        ("the box next to the door marked room 214", 1),
        ("room 214", 2),
        ("where is room 215", 3),
        ("the door labelled 215", 3),
        ("chair", 5),
        ("crunchy oats", 6),
        ("the box labelled oats", 6),
        ("what says fragile", 0),
    ],
)
def test_an_object_is_found_by_its_text(memory, text, expected_index):
    assert memory.find(text, scene=SCENE, kind="any")[0].id == f"o-mon-0-{expected_index}"


def test_text_is_no_label_and_absent_text_is_reported(memory):
    assert memory.count("chairs", scene=SCENE).total == 1
    assert memory.count("boxes marked fragile", scene=SCENE).total == 1
    assert memory.find("the box marked heavy", scene=SCENE)[0].fails == ('marked "heavy"',)
    assert memory.find("anything marked 216", scene=SCENE) == []


def test_readings_add_up_without_duplicates(memory):
    result = memory.tools(scene=SCENE).call("find", {"request": {"target": {"text": "fragile"}}})
    assert [match["text"] for match in result.data["matches"]] == ["This side up\nFRAGILE"]


@pytest.mark.parametrize(
    ("text", "expected_text", "expected_remainder"),
    [
        ("the box marked Fragile in the garage", "fragile", "the box in the garage"),
        ('a mug with the words "made in the USA" on the desk', "made in the usa", "a mug on the desk"),
        ("the reading lamp", None, "the reading lamp"),
        ("the marked box", None, "the marked box"),
    ],
)
def test_the_clause_is_extracted(text, expected_text, expected_remainder):
    clause, remainder = extract_text_clause(text)
    assert (clause and clause.text, remainder) == (expected_text, expected_remainder)
