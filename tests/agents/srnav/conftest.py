import itertools
from dataclasses import replace

import pytest
from shapely import LineString, box

from scenemem.agents.recorder import Recorder
from scenemem.agents.sim.ground_truth import Truth
from scenemem.agents.sim.house import House, SimDoor, SimObject, SimRoom
from scenemem.agents.sim.noise import NO_NOISE
from scenemem.agents.sim.robot import SimBody
from scenemem.agents.sim.stand_ins import stand_ins
from scenemem.agents.srnav.ablations import FULL_METHOD
from scenemem.agents.srnav.agent import navigate
from scenemem.agents.srnav.evaluation import score_episode


@pytest.fixture(scope="session")
def apartment():
    """A living room between a kitchen to the west and a bathroom to the east."""
    rooms = (
        SimRoom("kitchen", box(-5, 0, 0, 5)),
        SimRoom("living room", box(0, 0, 6, 5)),
        SimRoom("bathroom", box(6, 0, 11, 5)),
    )
    doors = tuple(SimDoor(LineString([(x, 0.4), (x, 1.6)]), 2.1) for x in (0, 6))
    objects = [
        ("fridge", (-4.5, 0.5), (0.7, 0.7, 1.8)),
        ("dining table", (-2.5, 3.0), (1.2, 0.8, 0.75)),
        ("sofa", (3.0, 4.4), (2.0, 0.9, 0.8)),
        ("chair", (1.0, 3.5), (0.5, 0.5, 0.9)),
        ("plant", (-4.4, 4.4), (0.5, 0.5, 0.9)),
        ("sink", (8.3, 4.6), (0.7, 0.5, 0.8)),
        ("toilet", (7.0, 4.5), (0.5, 0.7, 0.8)),
    ]
    sim_objects = tuple(SimObject(label, label, (*xy, size[2] / 2), size) for label, xy, size in objects)
    return House("flat", rooms, doors, sim_objects)


@pytest.fixture(scope="session")
def living_room(apartment):
    """The apartment's living room alone, with its sofa and chair, in which a full search is short."""
    return replace(apartment, rooms=apartment.rooms[1:2], doors=(), objects=apartment.objects[2:4])


@pytest.fixture
def run_episode(memory, scene, apartment):
    """A function that runs one episode as a new session of the scene, and returns its outcome and metrics."""
    session_indices = itertools.count()

    def run(
        target,
        house=apartment,
        method=FULL_METHOD,
        noise=NO_NOISE,
        models=None,
        start=(3.0, 2.0, 0.0),
        scene=scene,
        **options,
    ):
        body = SimBody(house, start)
        recorder = Recorder(memory.store, scene, f"day {next(session_indices)}", aligned=True)
        outcome = navigate(body, models or stand_ins(house, noise), recorder, target, method, **options)
        return outcome, score_episode(Truth(house), body.trajectory, target, outcome.stopped)

    return run
