import json
from dataclasses import replace

import numpy as np
import pytest

from scenemem.agents.evaluation.coverage import score_exploration
from scenemem.agents.evaluation.memory_metrics import compute_entered_room_fraction
from scenemem.agents.evaluation.worlds import create_world, read_sites
from scenemem.agents.explorer.agent import explore
from scenemem.agents.recorder import Recorder
from scenemem.agents.sim.ground_truth import Truth
from scenemem.agents.sim.house import STOREY_HEIGHT_M
from scenemem.agents.sim.noise import NO_NOISE
from scenemem.agents.sim.robot import SimBody
from scenemem.agents.sim.stacking import stack_houses
from scenemem.agents.sim.staircase import StaircaseConfig, StairShape
from scenemem.agents.sim.stand_ins import stand_ins
from scenemem.agents.srnav.agent import navigate
from scenemem.agents.srnav.evaluation import sample_episode_batches, score_episode
from scenemem.errors import SceneMemError


class WheeledBody(SimBody):
    def observe(self):
        return replace(super().observe(), can_climb_stairs=False)


@pytest.fixture(scope="module")
def house(two_rooms):
    """The fridge is downstairs and the bed upstairs."""
    bed, pillow, fridge = two_rooms.objects
    storeys = [replace(two_rooms, objects=objects) for objects in ((fridge,), (bed, pillow))]
    return stack_houses(storeys, StaircaseConfig(StairShape.SWITCHBACK))


def run_search(memory, scene, house, target, storey_index, body_class=SimBody, **options):
    body = body_class(house, *house.storeys[storey_index].random_start(np.random.default_rng(0)))
    recorder = Recorder(memory.store, scene, f"{body_class.__name__} {target}", aligned=True)
    outcome = navigate(body, stand_ins(house, NO_NOISE), recorder, target, **options)
    return outcome, score_episode(Truth(house), body.trajectory, target, outcome.stopped)


def test_explorer_maps_both_floors_and_srnav_goes_to_remembered_floor(memory, scene, house):
    world = create_world(house, 0)
    result = explore(world.walker, world.models, Recorder(memory.store, scene, "explore", aligned=True))
    metrics = score_exploration(world, memory.store, scene).metrics
    assert result.finished
    assert compute_entered_room_fraction(house, world.trajectory) == metrics["room_coverage"] == 1
    assert metrics["occupancy_coverage"] > 0.97
    places = memory.store.read("explorer/visited", scene=scene)
    assert any(place["kind"] == "stairs" and 0 < place["position"][2] < STOREY_HEIGHT_M for place in places)

    outcome, _ = run_search(memory, scene, house, "bed", 0, WheeledBody, max_steps=14)
    assert not outcome.stopped
    assert outcome.decisions[1].reason == "it cannot get to that floor"

    for target, storey_index in (("bed", 0), ("fridge", 1)):
        outcome, metrics = run_search(memory, scene, house, target, storey_index)
        assert outcome.decisions[0].reason.startswith("it remembers")
        assert ", on another floor" in outcome.decisions[0].reason
        assert metrics["sr"] == 1 and metrics["spl"] > 0.7


def test_srnav_searches_other_floor_after_its_own(memory, scene, house):
    outcome, metrics = run_search(memory, scene, house, "fridge", 1)
    assert metrics["sr"] == 1
    assert "change floor" in [decision.action for decision in outcome.decisions]


def test_rooms_above_trajectory_are_not_entered(house):
    trajectory = [(*room.outline.centroid.coords[0], 0.0) for room in house.rooms]
    assert compute_entered_room_fraction(house, trajectory) == 0.5


def test_every_multi_floor_episode_needs_stairs():
    houses = read_sites(None, 1, floors=2)
    [batch] = sample_episode_batches(houses, 4, (), 0)
    assert batch.house.name == "generated-0+generated-1"
    for target, start, _ in batch.episodes:
        assert {abs(obj.floor_z - start[2]) for obj in batch.house.objects if obj.label == target} == {STOREY_HEIGHT_M}


def test_floor_count_is_validated():
    with pytest.raises(SceneMemError, match="floors=0"):
        read_sites(None, 1, floors=0)


def test_explore_command_stacks_floors(cli, scene, tmp_path):
    pytest.importorskip("matplotlib")
    picture = tmp_path / "plan.png"
    result = cli("explore", "--floors", "2", "--max-path", "3", "--scene", scene, "--picture", str(picture), "--json")
    assert 0 < json.loads(result.stdout)["occupancy_coverage"] <= 0.5
    assert picture.stat().st_size
