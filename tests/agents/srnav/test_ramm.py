"""SR-Nav's decisions for given target probabilities, with scripted multi-view perception."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from scenemem.agents.sim.noise import NO_NOISE
from scenemem.agents.sim.stand_ins import stand_ins
from scenemem.agents.srnav.ablations import BASE_METHOD, FULL_METHOD
from scenemem.memory.events import Instance

UNRESPONSIVE_VLM = SimpleNamespace(room=lambda *_: None, verify=lambda *_: None, look_for=lambda *_: None)


def make_scripted_models(house, target, probabilities, stored=None, vlm=UNRESPONSIVE_VLM):
    """Return models that report target `probabilities` by true label, and the `stored` log-odds by object id."""
    models, labels = stand_ins(house, NO_NOISE), [obj.label for obj in house.objects]

    def add_probability(detection):
        probability = probabilities.get(detection.label, 1e-4)
        instance = Instance(labels.index(detection.label), names={target: probability})
        return replace(
            detection, label=target if probability > 0.4 else detection.label, quality=1.0, instance=instance
        )

    detector = SimpleNamespace(detect=lambda view: list(map(add_probability, models.detector.detect(view))))
    eyes = SimpleNamespace(open=lambda *_: None, watch=lambda _: None, odds_of_stored=lambda _: stored or {})
    return replace(models, detector=detector, vlm=vlm, eyes=eyes)


def get_stop_label(outcome, house):
    return outcome.position and min(house.objects, key=lambda obj: math.dist(obj.position, outcome.position)).label


def store_objects(memory, scene, house, **log_odds_by_label):
    """Store the objects with these labels as perception would, and return their log-odds by object id."""
    detections = [
        {"label": obj.label, "score": 0.9, "position": obj.position, "size": obj.size, "embedding": [1.0, index]}
        | {"instance": {"id": index, "names": {obj.label: 0.5}}}
        for index, obj in enumerate(house.objects)
        if obj.label in log_odds_by_label
    ]
    frame = {"type": "frame", "scene": scene, "session": "before", "position": [3, 2, 1], "embedding_model": "test"}
    memory.append([frame | {"seq": seq, "time": 1e9 + seq, "detections": detections} for seq in range(4)])
    rows = memory.cypher("MATCH (o:Object {scene: $s}) RETURN o.id AS id, o.label AS label", {"s": scene})
    return {row["id"]: log_odds_by_label[row["label"]] for row in rows}


def test_weak_lookalike_is_skipped_for_true_target(run_episode, apartment):
    outcome, metrics = run_episode(
        "toilet", models=make_scripted_models(apartment, "toilet", {"chair": 0.2, "toilet": 0.9})
    )
    assert (outcome.found, metrics["sr"]) == (True, 1)
    assert outcome.chance > 0.8


def test_fallback_stop_is_not_reported_as_found(run_episode, apartment, memory, scene):
    outcome, _ = run_episode("toilet", models=make_scripted_models(apartment, "toilet", {"chair": 0.1, "plant": 0.25}))
    assert (outcome.found, get_stop_label(outcome, apartment)) == (False, "plant")
    assert 0.1 < outcome.chance < 0.4
    assert not {"verdict", "relations_inferred"} & {event.type for event in memory.store.log.read_events(scene)}


@pytest.mark.parametrize("method", [BASE_METHOD, FULL_METHOD], ids=["base", "full"])
def test_agent_returns_to_fallback_within_step_budget(run_episode, apartment, method):
    models = make_scripted_models(apartment, "toilet", {"chair": 0.03})
    outcome, _ = run_episode("toilet", method=method, models=models, max_steps=110)
    assert (outcome.found, get_stop_label(outcome, apartment)) == (False, "chair")


def test_no_fallback_without_any_similar_object(run_episode, living_room):
    outcome, _ = run_episode("toilet", living_room, models=make_scripted_models(living_room, "toilet", {}))
    assert (outcome.found, outcome.position, outcome.chance) == (False, None, None)


@pytest.mark.parametrize(("sink_position", "found"), [((7.8, 4.6, 0.4), True), ((-2.0, 0.5, 0.4), False)])
def test_context_object_raises_candidate_above_threshold(run_episode, apartment, sink_position, found):
    house = apartment.with_moved(apartment.objects[-2], sink_position)
    outcome, _ = run_episode("toilet", house, models=make_scripted_models(house, "toilet", {"toilet": 0.3}))
    assert (outcome.found, get_stop_label(outcome, house)) == (found, "toilet")


@pytest.mark.parametrize(("room", "found"), [("bathroom", True), ("living room", False)])
def test_unexpected_room_type_lowers_candidate_below_threshold(run_episode, living_room, room, found):
    vlm = SimpleNamespace(**vars(UNRESPONSIVE_VLM) | {"room": lambda _: room})
    models = make_scripted_models(living_room, "toilet", {"chair": 0.55}, vlm=vlm)
    outcome, _ = run_episode("toilet", living_room, models=models)
    assert (outcome.found, get_stop_label(outcome, living_room)) == (found, "chair")


def test_room_type_of_distant_robot_is_no_evidence(run_episode, living_room):
    vlm = SimpleNamespace(
        **vars(UNRESPONSIVE_VLM) | {"room": lambda view: None if view.position[0] < 4.2 else "kitchen"}
    )
    models = make_scripted_models(living_room, "toilet", {"chair": 0.55}, vlm=vlm)
    outcome, _ = run_episode("toilet", living_room, models=models, start=(5.2, 2.0, 0.0))
    assert outcome.decisions[0].action == "go"
    assert "rare" not in outcome.decisions[0].reason


def test_vlm_redetects_target_beside_context_object_that_is_not_yet_stored(run_episode, apartment):
    house = apartment.with_moved(apartment.objects[-1], (9.0, 4.5, 0.4))
    models = make_scripted_models(house, "toilet", {}, vlm=stand_ins(house, NO_NOISE).vlm)
    outcome, metrics = run_episode("toilet", house, models=models, start=(8.5, 0.8, 0.0))
    assert "look again" in [decision.action for decision in outcome.decisions]
    assert (outcome.found, metrics["sr"]) == (True, 1)


def test_remembered_candidate_outranks_nearby_lookalike(run_episode, apartment, memory, scene):
    probabilities = {"chair": 0.7, "toilet": 0.3}
    outcome_without_memory, _ = run_episode(
        "toilet", models=make_scripted_models(apartment, "toilet", probabilities), scene=scene + "-new"
    )
    stored = store_objects(memory, scene, apartment, toilet=3.0, chair=-2.0)
    outcome, _ = run_episode("toilet", models=make_scripted_models(apartment, "toilet", probabilities, stored))
    assert [get_stop_label(result, apartment) for result in (outcome_without_memory, outcome)] == ["chair", "toilet"]
    assert outcome.found


def test_best_remembered_candidate_is_inspected_before_exploring_even_if_weak(run_episode, apartment, memory, scene):
    stored = store_objects(memory, scene, apartment, toilet=-1.9, plant=-2.8)
    outcome, metrics = run_episode("toilet", models=make_scripted_models(apartment, "toilet", {"toilet": 0.9}, stored))
    assert [decision.action for decision in outcome.decisions] == ["go", "stop"]
    assert metrics["sr"] == 1


def test_memory_does_not_validate_different_object_at_target_position(run_episode, apartment, memory, scene):
    stored = store_objects(memory, scene, apartment, chair=6.0)
    outcome, _ = run_episode(
        "toilet", models=make_scripted_models(apartment, "toilet", {"chair": 0.01, "toilet": 0.9}, stored)
    )
    assert get_stop_label(outcome, apartment) == "toilet"


def test_vlm_answers_override_perception(run_episode, apartment):
    oracle_vlm = stand_ins(apartment, NO_NOISE).vlm
    outcome, _ = run_episode(
        "toilet", models=make_scripted_models(apartment, "toilet", {"chair": 0.6, "toilet": 0.6}, vlm=oracle_vlm)
    )
    assert get_stop_label(outcome, apartment) == "toilet"


def test_vlm_redetects_remembered_target_that_perception_misses(run_episode, apartment, memory, scene):
    stored, oracle_vlm = store_objects(memory, scene, apartment, toilet=1.0), stand_ins(apartment, NO_NOISE).vlm
    outcome, metrics = run_episode(
        "toilet", models=make_scripted_models(apartment, "toilet", {}, stored, vlm=oracle_vlm)
    )
    assert (outcome.found, metrics["sr"]) == (True, 1)
