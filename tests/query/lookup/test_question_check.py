import pytest

from scenemem import SceneMemError
from scenemem.query.lookup.parsing.parser import parse_request
from scenemem.query.lookup.parsing.question_check import explain_refusal
from tests.query.lookup.test_parser import SCENE_VOCABULARY


def get_refusal(text):
    request = parse_request(text, SCENE_VOCABULARY, lambda phrase: True).request
    return explain_refusal(text, request, SCENE_VOCABULARY)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("what changed in the corridor", "Call changes"),
        ("What's new in the lounge?", "Call changes"),
        ("has anything changed in the kitchen since Monday", "Call changes"),
        ("can you tell me what happened in the kitchen yesterday", "Call changes"),
        ("which things were moved in the bedroom", "Call changes"),
        ("did the wheelchair move", "Call changes"),
        ("any changes in the corridor?", "Call changes"),
        ("when was the lounge last visited", "Call history"),
        ("how long has the cart been in the corridor", "Call history"),
        ("how far is the kitchen", "Call route"),
        ("how do I get to the kitchen", "Call route"),
        ("how big is the lounge", "area"),
        ("what is the area of the kitchen", "area"),
        ("how many square metres is the lounge", "area"),
        ("tell me how wide the corridor is", "area"),
        ("how warm is the lounge", "Ask where"),
        ("who is in the lounge", "Ask where"),
        ("why is the corridor blocked", "Ask where"),
        ("is the corridor blocked", "Ask where"),
        ("is the lounge bigger than the kitchen", "Ask where"),
        ("was the kitchen cleaned today", "Ask where"),
        ("did you visit the kitchen today", "Ask where"),
        ("what does the lounge look like", "Ask where"),
        ("what is the lounge for", "Ask where"),
    ],
)
def test_question_that_no_match_answers_is_refused_with_advice(text, advice):
    assert advice in get_refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        "the lounge",
        "where is the lounge",
        "do you know where the kitchen is?",
        "can you go to the kitchen",
        "which room has the most chairs",
        "what room has the tv",
        "what room is the tv in",
        "what is the largest bedroom",
        "what floor is the kitchen on",
        "how many bedrooms are there",
        "is there a kitchen",
        "does the kitchen have a sink",
        "is the kitchen upstairs",
        "is the mug in the kitchen",
        "what is missing in the corridor",
        "what is in the lounge",
        "has anyone moved my keys",
        "where has the mug moved to",
        "when facing the window, the chair on the left",
        "go to the bedroom and change the sheets",
        "change the towel in the bathroom",
        "the changing table",
        "can of soda",
        "Will's bedroom",
    ],
)
def test_request_for_an_object_or_a_room_is_accepted(text):
    assert get_refusal(text) is None


def test_every_interface_reports_the_refusal(memory, cli, apartment_scene):
    question, scene = "what changed in the kitchen", apartment_scene
    matches = memory.find(question, scene=scene, kind="any")
    assert (matches, "Call changes" in matches.refusal) == ([], True)
    assert matches.refusal in cli("find", question, "--scene", scene, status=1).output
    assert memory.tools(scene=scene).call("find", {"text": question}).data["hint"] == matches.refusal
    with pytest.raises(SceneMemError, match="Call changes"):
        memory.count(question, scene=scene)
