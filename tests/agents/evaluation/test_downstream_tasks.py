from dataclasses import replace
from types import SimpleNamespace

import pytest
import shapely

from scenemem.agents.evaluation.downstream_tasks import (
    evaluate_downstream_tasks,
    generate_node_queries,
    generate_room_queries,
    make_llm_grounder,
)
from scenemem.agents.recorder import Recorder
from scenemem.agents.sim.house import SimObject, SimRoom


def test_descriptions_name_the_category_and_the_largest_objects(two_rooms):
    assert list(generate_room_queries(two_rooms)) == [
        "the bedroom with the bed and the pillow",
        "the kitchen with the fridge",
    ]
    queries = generate_node_queries(two_rooms)
    assert list(queries) == [
        "the bed near the pillow in the bedroom",
        "the pillow near the bed in the bedroom",
        "the fridge in the kitchen",
    ]
    for [target] in queries.values():
        assert two_rooms.free_space.distance(shapely.Point(target.position)) < 0.01


def test_every_room_that_fits_a_description_is_correct(two_rooms):
    rooms = tuple(SimRoom("kitchen", room.outline) for room in two_rooms.rooms)
    fridges = tuple(SimObject(f"fridge-{x}", "fridge", (x, 3.0, 0.9), (0.7, 0.7, 1.8)) for x in (1, 7))
    house = replace(two_rooms, rooms=rooms, objects=fridges)
    for answer in ((1, 2, 0), (7, 2, 0)):
        assert set(evaluate_downstream_tasks(house, lambda *_, answer=answer: answer).values()) == {1}


@pytest.mark.parametrize(
    ("answer", "room_rate", "node_rate"),
    [(None, 0, 0), ((5, 2, 0), 1 / 2, 1 / 3), ((7.5, 0.5, 0), 1 / 2, 0), ((3.9, 2.3, 0), 1 / 2, 0)],
    ids=["no answer", "beside the fridge", "too far from it", "behind its wall"],
)
def test_a_node_must_be_in_the_room_and_within_two_metres(two_rooms, answer, room_rate, node_rate):
    metrics = evaluate_downstream_tasks(two_rooms, lambda *_: answer)
    assert metrics == pytest.approx({"room_identification": room_rate, "node_grounding": node_rate})


def test_llm_selects_a_node_of_the_sg_memo(memory, scene):
    with Recorder(memory.store, scene, "one", aligned=True) as recorder:
        recorder.add_event("waypoint", position=(5, 2, 0), room="kitchen")
    [node] = memory.sg_memo(scene=scene)["nodes"]

    def ask(prompt, shape):
        assert node["id"] in prompt
        return shape(id=node["id"] if prompt.endswith("the kitchen.") else "unknown")

    ground_description = make_llm_grounder(SimpleNamespace(ask=ask), memory.lookup, scene)
    assert ground_description("the kitchen", "room") == (5, 2, 0)
    assert ground_description("the bedroom", "room") is None
