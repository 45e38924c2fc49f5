"""The agents after a reboot, when the session frame differs from the scene frame."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from scenemem.agents.body import EXPLORER_CAMERA, OBJECTNAV_CAMERA
from scenemem.agents.explorer.agent import explore
from scenemem.agents.explorer.goal_policies import HEADING_POLICY, make_llm_policy
from scenemem.agents.explorer.subgoals import REVISIT_RADIUS_M
from scenemem.agents.explorer.walker import MapWalker
from scenemem.agents.priors.scene import load_priors
from scenemem.agents.recorder import Recorder
from scenemem.agents.sim.generate import generate_house
from scenemem.agents.sim.ground_truth import Truth, compute_path_length
from scenemem.agents.sim.noise import NO_NOISE
from scenemem.agents.sim.robot import SimBody
from scenemem.agents.sim.stand_ins import stand_ins
from scenemem.agents.srnav.agent import Navigator, navigate
from scenemem.agents.srnav.evaluation import score_episode
from scenemem.memory.geometry.points import is_near_any
from tests.support.events import make_detection, make_frames, make_session_events
from tests.support.rebooted_robot import RebootedRobot

HOUSE = generate_house(1)
YAW_DEG, TRANSLATION = 115.0, (4.0, -3.0, 0.0)


def make_robot(camera=OBJECTNAV_CAMERA, seed=0):
    body = SimBody(HOUSE, *HOUSE.random_start(np.random.default_rng(seed)), camera)
    return body, RebootedRobot(body, stand_ins(HOUSE, NO_NOISE), YAW_DEG, TRANSLATION)


@pytest.fixture(scope="module")
def first_session(memory):
    body, _ = make_robot(EXPLORER_CAMERA)
    explore(MapWalker(body), stand_ins(HOUSE, NO_NOISE), Recorder(memory.store, "reboot", "monday", aligned=True))
    return list(memory.store.log.read_events("reboot")), compute_path_length(body.trajectory)


@pytest.fixture
def recorder(memory, scene, first_session):
    """The recorder of a second session in an explored house."""
    memory.append(event.model_copy(update={"scene": scene}) for event in first_session[0])
    return Recorder(memory.store, scene, "tuesday")


def query_toilet_positions(recorder):
    return [row["position"] for row in recorder.run_query("srnav/target_positions", target="toilet")]


def test_srnav_explores_until_relocalised_and_then_uses_memory(memory, scene, recorder):
    body, rebooted = make_robot()
    outcome = navigate(rebooted, rebooted.models, recorder, "toilet")
    assert score_episode(Truth(HOUSE), body.trajectory, "toilet", outcome.found)["sr"] == 1
    assert memory.alignment(scene, "tuesday").yaw_deg == pytest.approx(YAW_DEG, abs=1)
    remembered = [decision for decision in outcome.decisions if "remembers" in decision.reason]
    assert remembered
    toilets = [obj.position for obj in HOUSE.objects if obj.label == "toilet"]
    for goal in [outcome.position, *(decision.goal for decision in remembered)]:
        assert min(math.dist(rebooted.house_from_odometry(goal), toilet) for toilet in toilets) < 0.2


def test_srnav_reloads_candidates_after_alignment_correction(memory, scene, recorder):
    _, rebooted = make_robot()
    memory.correct(scene).align("tuesday", yaw_deg=0)
    agent = Navigator(rebooted.models, recorder, "toilet")
    for _ in range(12):
        rebooted.act(agent.act(rebooted.observe()))
    stale_decision = agent.recorder.decisions[-1]
    memory.correct(scene).align("tuesday", yaw_deg=YAW_DEG, translation=TRANSLATION)
    agent.act(rebooted.observe())
    corrected_decision = agent.recorder.decisions[-1]
    assert (stale_decision.action, corrected_decision.action) == ("go", "go")
    toilets = [pytest.approx(obj.position, abs=0.05) for obj in HOUSE.objects if obj.label == "toilet"]
    assert stale_decision.goal in toilets
    assert rebooted.house_from_odometry(corrected_decision.goal) in toilets


def test_srnav_discards_remembered_candidates_when_alignment_is_revoked(memory, scene, recorder, monkeypatch):
    _, rebooted = make_robot()
    models_without_detections = replace(rebooted.models, detector=SimpleNamespace(detect=lambda _: []))
    memory.correct(scene).align("tuesday", yaw_deg=0)
    agent = Navigator(models_without_detections, recorder, "toilet")
    for _ in range(12):
        rebooted.act(agent.act(rebooted.observe()))
    read = memory.store.read  # the fold can revoke its own alignment, but no event revokes an explicit one

    def read_without_alignment(name, /, **parameters):
        return [] if name == "query/session" else read(name, **parameters)

    monkeypatch.setattr(memory.store, "read", read_without_alignment)
    while agent.recorder.step < 24 and len(agent.recorder.decisions) == 1:  # inspection turns may come first
        rebooted.act(agent.act(rebooted.observe()))
    assert [decision.action for decision in agent.recorder.decisions] == ["go", "explore"]


def test_unaligned_session_reads_only_its_own_objects(memory, scene, recorder):
    memory.append(
        make_session_events(
            scene, "tuesday", make_frames(5, make_detection("toilet", (50, 0, 0.4)), camera_position=(49, 0, 1))
        )
    )
    memory.append(
        make_session_events(
            scene, "tuesday-2", make_frames(5, make_detection("toilet", (70, 0, 0.4)), camera_position=(69, 0, 1))
        )
    )
    assert query_toilet_positions(recorder) == [pytest.approx((50, 0, 0.4))]

    load_priors(memory.store, scene)
    toilet = next(obj.position for obj in HOUSE.objects if obj.label == "toilet")
    hypothesis = {"position": toilet, "room": None, "detected": True}
    for extra_fields, has_neighbours in ({}, True), ({"session": "tuesday"}, False):
        [row] = recorder.run_query("cookbook/doubts", target="sink", all=True, look=hypothesis | extra_fields)
        assert bool(row["neighbours"]) == has_neighbours


def test_query_positions_are_transformed_between_session_and_scene(memory, scene):
    memory.append(
        make_session_events(
            scene, "monday", make_frames(5, make_detection("toilet", (1, 5, 0.4), size=(1, 0.5, 0.8), yaw_deg=30))
        )
    )
    memory.append(make_session_events(scene, "tuesday", make_frames(1), day=1))
    memory.correct(scene).align("tuesday", yaw_deg=90, translation=(1, 2, 0))
    recorder = Recorder(memory.store, scene, "tuesday")
    [row] = recorder.run_query("srnav/target_positions", target="toilet")
    assert (row["position"], row["yaw_deg"]) == (pytest.approx((3, 0, 0.4)), pytest.approx(-60))
    [match] = recorder.run_query(
        "srnav/object_at", concepts=["toilet"], id=None, position=(3, 0, 0.4), max_distance=0.1, min_probability=0.1
    )
    assert match["id"] == row["id"]


def test_declared_alignment_is_never_queried(memory, scene, recorder, monkeypatch):
    query_names, read = [], memory.store.read
    monkeypatch.setattr(
        memory.store, "read", lambda name, /, **parameters: query_names.append(name) or read(name, **parameters)
    )
    aligned = Recorder(memory.store, scene, "tuesday", aligned=True)
    navigate(make_robot()[0], stand_ins(HOUSE, NO_NOISE), aligned, "toilet", max_steps=15)
    assert query_names.count("srnav/target_positions") == 1
    assert "query/session" not in query_names


def test_explorer_finishes_early_after_relocalisation(memory, scene, recorder, first_session):
    _, rebooted = make_robot(EXPLORER_CAMERA, seed=1)
    result = explore(MapWalker(rebooted), rebooted.models, recorder)
    assert result.finished
    assert memory.alignment(scene, "tuesday").settled
    assert result.path_m < first_session[1] * 0.7
    assert not result.abandoned


def test_unaligned_explorer_ignores_places_of_other_sessions(recorder):
    body, _ = make_robot(EXPLORER_CAMERA)
    models_without_detections = replace(stand_ins(HOUSE, NO_NOISE), detector=SimpleNamespace(detect=lambda _: []))
    result = explore(MapWalker(body), models_without_detections, recorder, HEADING_POLICY, max_path_m=6)
    assert not result.finished
    assert not any(goal.id.startswith("p-monday") for goal, _ in result.choices)


def test_explorer_revisits_stored_places_at_aligned_positions_with_afresh(memory, scene, recorder):
    stored_positions = [place["position"] for place in memory.store.read("explorer/visited", scene=scene)]
    body, rebooted = make_robot(EXPLORER_CAMERA, seed=1)
    result = explore(MapWalker(rebooted), rebooted.models, recorder, afresh=True)
    assert any(goal.id.startswith("p-monday") for goal, _ in result.choices)
    assert not result.abandoned
    assert all(is_near_any(place, body.trajectory, REVISIT_RADIUS_M + 0.2) for place in stored_positions)


def test_llm_policy_prompt_uses_scene_frame(memory, scene, recorder):
    body, rebooted = make_robot(EXPLORER_CAMERA, seed=1)
    memory.correct(scene).align("tuesday", yaw_deg=YAW_DEG, translation=TRANSLATION)
    prompts = []
    policy = make_llm_policy(SimpleNamespace(ask=lambda prompt, _: prompts.append(prompt)), lambda: "{}")
    explore(MapWalker(rebooted), rebooted.models, recorder, policy, max_path_m=0.1, afresh=True)
    assert f"It stands at {[round(coordinate, 1) for coordinate in body.trajectory[0]]}" in prompts[0]
