import numpy as np
import pytest

from scenemem.agents.body import Camera, make_level_pose
from scenemem.agents.sim.mesh import build_mesh
from scenemem.ingest.geometry.camera import RgbdImage
from scenemem.memory.geometry.camera import Intrinsics
from scenemem.ros.camera import RobotPosition
from scenemem.ros.observations import ObservationBuilder
from scenemem.ros.shared_session import CameraFrame
from tests.support.ros.simulated_robot import make_two_room_house

CAMERA, SHAPE = Camera(90, 73.74, 0.9), (60, 80)


@pytest.mark.parametrize("is_upside_down", [False, True])
def test_observation_is_upright_centred_and_on_the_measured_floor(is_upside_down):
    mesh, pose = build_mesh(make_two_room_house()), make_level_pose(CAMERA, (3.0, 1.0, 0.0), 20)
    camera_pose = pose @ np.diag([-1, -1, 1, 1]) if is_upside_down else pose
    depth, colour = (image[4:, :-6] for image in mesh.render_rgbd(CAMERA, camera_pose, SHAPE))
    full = CAMERA.get_intrinsics(SHAPE)
    images = RgbdImage(
        colour, (depth * 1000).round().astype(np.uint16), Intrinsics(full.fx, full.fy, full.cx, full.cy - 4)
    )
    legged_robot = RobotPosition("run", "map", [3.0, 1.0, 0.5])

    view = ObservationBuilder().build_observation(CameraFrame(0, images, camera_pose, legged_robot))

    assert (*view.position, view.yaw_deg, view.camera.height_m) == pytest.approx((3, 1, 0, 20, 0.9), abs=0.011)
    assert view.colour.shape[:2] == view.depth.shape == (52, 68)
    assert np.median(np.abs(view.depth - mesh.render_depth(view.camera, pose, view.depth.shape))) < 0.002
