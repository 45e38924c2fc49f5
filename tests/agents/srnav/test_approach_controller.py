import pytest

from scenemem.agents.body import Action
from scenemem.agents.nav.occupancy import OccupancyMap
from scenemem.agents.nav.planner import Planner
from scenemem.agents.sim.robot import SimBody
from scenemem.agents.srnav.approach_controller import ApproachController
from scenemem.agents.srnav.candidate import TargetCandidate
from scenemem.memory.events import Detection


@pytest.mark.parametrize(("viewpoint_x", "stops"), [(5.4, True), (6.4, False)])
def test_robot_stops_at_tall_target_only_after_detecting_it_from_there(two_rooms, viewpoint_x, stops):
    view, planner = SimBody(two_rooms, (5.4, 3.0, 0.0), 90).observe(), Planner(OccupancyMap())
    planner.map.update(view)
    candidate = TargetCandidate.from_detection("fridge", Detection("fridge", 1.0, (4.45, 3.0, 0.9), (0.7, 0.7, 1.8)))
    candidate.last_viewpoint = (viewpoint_x, 3.0, 0.0)
    action = ApproachController(candidate, planner, [], view.position).compute_action(view, is_confirmed=True)
    assert action is (Action.STOP if stops else Action.LEFT)
