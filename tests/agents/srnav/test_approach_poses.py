import numpy as np

from scenemem.agents.body import Action
from scenemem.agents.nav.occupancy import OccupancyMap
from scenemem.agents.sim.sensor_noise import NoisySimBody
from scenemem.agents.srnav.approach_poses import has_clear_approach
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.memory.events import Detection


def test_tall_target_does_not_block_its_own_approach(two_rooms):
    body, occupancy = NoisySimBody(two_rooms, (6.0, 1.5, 0.0), seed=0, depth_shape=(60, 80)), OccupancyMap()
    for _ in range(12):
        occupancy.update(body.observe())
        body.act(Action.LEFT)
    # The fridge is mapped as a wall, and its detected box is 0.1 m short on each side.
    candidate = TargetCandidate.from_detection("fridge", Detection("fridge", 1.0, (4.45, 3.0, 0.9), (0.5, 0.5, 1.8)))
    candidate.last_viewpoint = body.trajectory[-1]
    positions = np.array([(5.4, 3.0), (5.2, 2.3), (4.5, 2.0), (3.5, 3.0), (3.7, 2.0)])
    assert has_clear_approach(occupancy, candidate, positions).tolist() == [True, True, True, False, False]


def test_thin_target_whose_centre_is_in_wall_cells_is_approached_from_observed_side(two_rooms):
    body, occupancy = NoisySimBody(two_rooms, (7.5, 2.0, 0.0), 180, seed=0, depth_shape=(60, 80)), OccupancyMap()
    occupancy.update(body.observe())
    candidate = TargetCandidate.from_detection("rack", Detection("rack", 1.0, (4.08, 2.1, 0.4), (0.1, 0.6, 0.8)))
    candidate.last_viewpoint = body.trajectory[-1]
    assert occupancy.walls[occupancy.world_to_cells(candidate.position)]
    assert has_clear_approach(occupancy, candidate, np.array([(4.9, 2.0), (3.3, 2.0)])).tolist() == [True, False]
