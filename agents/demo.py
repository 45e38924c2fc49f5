"""Builds the demo scene: two exploration sessions in a small generated house, with object changes between them."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from scenemem.agents.body import EXPLORER_CAMERA, Observation
from scenemem.agents.demo_images import RenderingRecorder
from scenemem.agents.explorer.agent import ExplorationResult, explore
from scenemem.agents.explorer.walker import MapWalker
from scenemem.agents.priors.scene import DEFAULT_PRIORS_SOURCE, load_priors
from scenemem.agents.sim.generate import generate_house
from scenemem.agents.sim.house import House, SimObject
from scenemem.agents.sim.mesh import build_mesh
from scenemem.agents.sim.noise import Noise
from scenemem.agents.sim.robot import SimBody
from scenemem.agents.sim.stand_ins import stand_ins
from scenemem.memory.events import SessionAligned
from scenemem.memory.fields import RESERVED_SESSION_PREFIX
from scenemem.memory.store import Store

DEMO_SEED = 2
ROOM_COUNT = 5
SESSION_NAMES = ("demo-first-visit", "demo-second-visit")
SESSION_AGES_S = (25 * 3600, 3600)  # how long ago each session starts
EVENT_INTERVAL_S = 0.5
# Low enough that the demo has no false changes, and no node misclassified as stairs.
LOW_NOISE = Noise(detection_probability=0.95, position_std_m=0.04, confusable_fraction=0, vlm_accuracy=1)


def is_demo_built(store: Store, scene: str) -> bool:
    """Return whether `build_demo` finished. Its last step loads the priors."""
    return {*SESSION_NAMES, RESERVED_SESSION_PREFIX + DEFAULT_PRIORS_SOURCE} <= set(store.log.sessions(scene))


def has_only_demo_data(store: Store, scene: str) -> bool:
    """Return whether `build_demo` created `scene`, which must exist, and no other robot session was added to it."""
    first_event = store.log.read_event(scene, 1)
    first_session = first_event.target if isinstance(first_event, SessionAligned) else first_event.session
    return first_session in SESSION_NAMES and all(
        session in SESSION_NAMES or session.startswith(RESERVED_SESSION_PREFIX) for session in store.log.sessions(scene)
    )


def build_demo(store: Store, scene: str) -> Iterator[tuple[str, ExplorationResult]]:
    """Run the sessions, yielding each one's name and result as it ends, then load SR-Nav's priors."""
    original = generate_house(DEMO_SEED, ROOM_COUNT)
    start = original.random_start(np.random.default_rng(DEMO_SEED))
    for index, (previous, house) in enumerate([(None, original), (original, _apply_changes(original))]):
        session, clock = SESSION_NAMES[index], _make_clock(time.time() - SESSION_AGES_S[index])
        recorder = RenderingRecorder(store, scene, session, house, clock, _make_keyframe_filter(previous, house))
        walker = MapWalker(SimBody(house, *start, EXPLORER_CAMERA))
        yield session, explore(walker, stand_ins(house, replace(LOW_NOISE, seed=index)), recorder, afresh=True)
    load_priors(store, scene)


def _make_keyframe_filter(previous: House | None, house: House) -> Callable[[Observation], bool]:
    """Like perception, a later session stores only the keyframes that show a change."""
    if previous is None:
        return lambda _: True
    changed = {*previous.objects} ^ {*house.objects}
    return lambda view: any(
        world.objects[index] in changed
        for world in (previous, house)
        for index in build_mesh(world).find_visible_objects(view)
    )


def _make_clock(start_time: float) -> Callable[[], float]:
    return itertools.count(start_time, EVENT_INTERVAL_S).__next__


def _apply_changes(house: House) -> House:
    """Move the backpack from the sofa to a bed, remove the kettle, and add a suitcase."""
    objects = {obj.label: obj for obj in reversed(house.objects)}
    backpack, bed = objects["backpack"], objects["bed"]
    x, y = (bed.position[:2] + (bed.corners[2] - bed.position[:2]) * 0.6).tolist()
    house = house.with_moved(backpack, (x, y, bed.top_z + backpack.size[2] / 2), bed.id).without([objects["kettle"].id])
    suitcase = SimObject("suitcase", "suitcase", objects["sofa"].position, (0.5, 0.3, 0.7))
    house = replace(house, objects=(*house.objects, suitcase))
    return house.with_scattered([suitcase], np.random.default_rng(DEMO_SEED), min_distance_m=1.5)
