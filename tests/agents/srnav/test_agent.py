import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest

from scenemem.agents.priors.scene import dsrg
from scenemem.agents.sim.noise import NO_NOISE
from scenemem.agents.sim.stand_ins import stand_ins
from scenemem.agents.srnav.ablations import BASE_METHOD, METHODS


def get_actions(outcome):
    return [decision.action for decision in outcome.decisions]


def make_models_with_mapped_detections(house, transform):
    models = stand_ins(house, NO_NOISE)

    def detect(view):
        return [transform(detection) for detection in models.detector.detect(view)]

    return replace(models, detector=SimpleNamespace(detect=detect))


def query_objects(memory, scene):
    rows = memory.cypher("MATCH (o:Object {scene: $s}) RETURN o.label AS label, o.status AS status", {"s": scene})
    return sorted((row["label"], row["status"]) for row in rows)


@pytest.mark.parametrize("method", METHODS)
def test_every_ablation_finds_target(run_episode, method):
    outcome, metrics = run_episode("toilet", method=METHODS[method], start=(5.0, 1.0, 0.0))
    assert metrics["sr"] == 1
    assert outcome.position == pytest.approx((7.0, 4.5, 0.4), abs=0.05)


@pytest.mark.parametrize(("target", "room", "side"), [("toilet", "bathroom", 1), ("fridge", "kitchen", -1)])
def test_region_cues_select_frontier_towards_target_room(run_episode, apartment, target, room, side):
    house = apartment.with_moved(apartment.objects[0], (-0.6, 4.5, 0.9))
    outcome, _ = run_episode(target, house, max_steps=20)
    first_decision = outcome.decisions[0]
    assert first_decision.action == "explore"
    assert f"{room} > " in first_decision.reason
    assert side * (first_decision.goal[0] - 3) > 3


def test_ramm_rejects_false_positive_that_base_accepts(run_episode, apartment, memory, scene):
    models = make_models_with_mapped_detections(
        apartment, lambda detection: replace(detection, label="toilet") if detection.label == "chair" else detection
    )
    base_outcome, metrics = run_episode("toilet", method=BASE_METHOD, models=models, scene=scene + "-base")
    assert base_outcome.found
    assert metrics["sr"] == 0

    outcome, metrics = run_episode("toilet", models=models, start=(4.5, 1.5, 0.0))
    assert metrics["sr"] == 1
    assert "reject" in get_actions(outcome)
    assert query_objects(memory, scene).count(("toilet", "present")) == 1


def test_ramm_redetects_mislabelled_target(run_episode, apartment, memory, scene):
    house = apartment.with_moved(apartment.objects[-1], (9.0, 4.5, 0.4))
    models = make_models_with_mapped_detections(
        house, lambda detection: replace(detection, label="stool") if detection.label == "toilet" else detection
    )
    outcome, metrics = run_episode("toilet", house, models=models, start=(8.5, 0.8, 0.0))
    assert metrics["sr"] == 1
    assert "look again" in get_actions(outcome)
    assert ("toilet", "present") in query_objects(memory, scene)
    assert ("stool", "present") not in query_objects(memory, scene)


def test_detector_vote_decides_when_vlm_gives_no_answer(run_episode, apartment, memory, scene):
    unresponsive_vlm = SimpleNamespace(room=lambda *_: None, verify=lambda *_: None, look_for=lambda *_: None)
    _, metrics = run_episode("plant", models=replace(stand_ins(apartment, NO_NOISE), vlm=unresponsive_vlm))
    assert metrics["sr"] == 1
    assert "verdict" not in {event.type for event in memory.store.log.read_events(scene)}


def test_always_negative_vlm_does_not_override_detector(run_episode, apartment, memory, scene):
    labels = itertools.cycle(["bed", "sofa", "sofa", "sofa", "sofa"])
    models = make_models_with_mapped_detections(
        apartment, lambda detection: replace(detection, label=next(labels)) if detection.label == "sofa" else detection
    )
    negative_vlm = SimpleNamespace(room=lambda *_: "living room", verify=lambda *_: False, look_for=lambda *_: None)
    _, metrics = run_episode("sofa", models=replace(models, vlm=negative_vlm), start=(5.0, 0.6, 0.0))
    assert metrics["sr"] == 1
    assert ("sofa", "present") in query_objects(memory, scene)


def test_agent_does_not_stop_across_wall_from_target(run_episode, apartment):
    house = apartment.with_moved(apartment.objects[-1], (6.32, 4.0, 0.4))
    for _ in ("searching", "remembering"):
        assert run_episode("toilet", house, start=(5.0, 3.5, 0.0))[1]["sr"] == 1


def test_agent_gives_up_without_target_or_after_max_steps(run_episode, living_room):
    outcome, _ = run_episode("bed", living_room, BASE_METHOD)
    assert (outcome.found, get_actions(outcome)[-1]) == (False, "give up")
    assert outcome.steps < 500
    outcome, _ = run_episode("bed", method=BASE_METHOD, max_steps=15)
    assert (outcome.found, outcome.steps) == (False, 15)


def test_agent_uses_memory_detects_move_and_tries_former_position(run_episode, apartment, memory, scene):
    run_episode("plant")
    outcome, metrics = run_episode("plant")
    assert get_actions(outcome) == ["go", "stop"]
    assert "remembers" in outcome.decisions[0].reason
    assert metrics["spl"] > 0.8

    moved = apartment.with_moved(apartment.objects[4], (10.3, 4.3, 0.45))
    outcome, metrics = run_episode("plant", moved)
    assert get_actions(outcome)[:2] == ["go", "drop"]
    assert metrics["sr"] == 1

    outcome, metrics = run_episode("plant", apartment)
    assert get_actions(outcome) == ["go", "drop", "go", "stop"]
    assert "used to be" in outcome.decisions[2].reason
    assert metrics["sr"] == 1


def test_agent_joins_remembered_route_from_unvisited_start(run_episode, apartment):
    house = apartment.with_moved(apartment.objects[-1], (6.4, 4.5, 0.4))
    run_episode("toilet", house, start=(1.0, 1.0, 0.0))
    outcome, metrics = run_episode("toilet", house, start=(-0.6, 4.4, 0.0))
    assert get_actions(outcome) == ["go", "stop"]
    assert metrics["spl"] > 0.88


def test_measured_relations_are_scene_local_and_replay_without_models(run_episode, memory, scene, cli):
    run_episode("toilet")
    refined = dsrg(memory.store, scene, "toilet")
    sink = next(row for row in refined if row["object"] == "sink")
    assert sink["source"] == "geometry"
    assert 1.3 < sink["distance"] < 1.5  # between the measured 1.3 and the prior

    run_episode("sofa", scene=scene + "-other")
    assert {row["source"] for row in dsrg(memory.store, scene + "-other", "toilet")} == {"household"}

    objects_before = query_objects(memory, scene)
    memory.replay(scene)
    assert (dsrg(memory.store, scene, "toilet"), query_objects(memory, scene)) == (refined, objects_before)
    cli("verify", "--scene", scene)


def test_inferred_relations_cover_only_confirmed_objects_and_fuse_with_prior(run_episode, apartment, memory, scene):
    def ask(prompt, shape, views=()):
        links = [{"name": name, "confidence": 0.3, "topology": "near"} for name in ("sink", "unicorn")]
        return shape(objects=links, rooms=[{"name": "living room", "confidence": 0.7, "topology": "adjoins"}])

    run_episode("bathtub", models=replace(stand_ins(apartment, NO_NOISE), llm=SimpleNamespace(ask=ask)), max_steps=90)
    refined = {(row["subject"], row["object"]): row for row in dsrg(memory.store, scene, "bathtub")}
    assert refined["bathtub", "sink"]["confidence"] == pytest.approx(0.8 * 0.5 + 0.2 * 0.3)
    assert refined["bathroom", "living room"]["confidence"] > 0.3
    assert ("bathtub", "unicorn") not in refined
