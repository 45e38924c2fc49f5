"""A Nav2 robot in a rendered house, with noisy depth and drifting odometry. `nav2_peer.py` connects it to ROS 2.

It behaves as Nav2 does by default: it stops 0.25 m before its goal, its planner moves a blocked goal by up to 0.5 m,
Spin overshoots, a new NavigateToPose goal aborts the current one, and an inactive server rejects goals.
"""

import math
import subprocess
import time
from multiprocessing import Pipe
from pathlib import Path

import numpy as np
import shapely
from scipy.sparse.csgraph import dijkstra

from scenemem.agents.body import Camera, make_level_pose
from scenemem.agents.sim.house import House, SimDoor, SimRoom
from scenemem.agents.sim.mesh import build_mesh
from scenemem.agents.sim.sensor_noise import add_depth_noise
from scenemem.ingest.geometry.poses import make_pose
from scenemem.memory.geometry.arrays import transform_points
from tests.support.detection_bags import make_planar_pose
from tests.support.synthetic_room import to_pose_vector

PEER_SCRIPT = Path(__file__).with_name("nav2_peer.py")
ROS_ARGS = ["--ros-args", "-r", "__ns:=/rover"]
CAMERA = Camera(90, 73.74, 0.9)
BASE_HEIGHT_M = 0.2  # of base_link above the floor
FLOOR_FROM_BASE = make_pose((0, 0, BASE_HEIGHT_M), (0, 0, 0, 1))
BASE_FROM_OPTICAL = make_level_pose(CAMERA, (0.05, 0, -BASE_HEIGHT_M), 0)
FRAME_INTERVAL_S = 0.5  # of simulation time, which runs faster than the wall clock while the robot is busy
FRAME_DISTANCE_M = 0.75
GOAL_TOLERANCE_M, PLANNER_TOLERANCE_M = 0.25, 0.5
BUSY_PERIOD_S, IDLE_PERIOD_S, BUSY_FRAME_COUNT = 0.05, 1.0, 3  # on the wall clock


def make_two_room_house(*objects, texture_seed=None):
    """Return a kitchen at x < 2.6 and a bedroom at x > 2.6, with a door at (2.6, 0.8)."""
    rooms = SimRoom("kitchen", shapely.box(0, 0, 2.6, 3)), SimRoom("bedroom", shapely.box(2.6, 0, 6, 3))
    door = SimDoor(shapely.LineString([(2.6, 0.3), (2.6, 1.3)]), 2.1)
    return House("two-rooms", rooms, (door,), objects, texture_seed)


def find_shortest_path(free_space, start, end):
    """Return the LineString from `start` to `end` on the visibility graph of the `free_space` polygon."""
    points = np.vstack([start, end, shapely.get_coordinates(free_space.simplify(0.02))])
    lines = shapely.linestrings(np.stack(np.broadcast_arrays(points[:, None], points[None]), axis=2))
    shapely.prepare(region := free_space.buffer(0.03))
    _, next_indices = dijkstra(
        shapely.length(lines) * shapely.covers(region, lines), indices=1, return_predecessors=True
    )
    indices = [0]
    while next_indices[indices[-1]] >= 0:
        indices.append(next_indices[indices[-1]])
    return shapely.LineString(points[[*indices, 1]])


class SimulatedRobot:
    """Runs only inside `run_until`.

    Attributes:
        pose: The true house_from_base, on the floor.
        localisation_error_m: Added to SLAM's x. Changing it is a SLAM correction.
        is_blocked: NavigateToPose goals abort.
        is_stalled: Goals stay active, and the robot does not move.
    """

    def __init__(self, ros_python, house, position, image_shape):
        self.house, self.pose, self.image_shape = house, make_planar_pose(*position), image_shape
        self.localisation_error_m, self.is_blocked, self.is_stalled = 0.0, False, False
        self.goals, self.cancelled_goal_ids, self.answers, self.connected_topics = [], [], [], set()
        self.motions = {}  # the remaining poses of each active goal, by its id and action
        self.camera_poses = [self.get_camera_pose()]  # the true ones
        self._rng, self._stamp = np.random.default_rng(0), 1000.0
        self._odom_from_base, self._slam_noise, self._images = np.eye(4), np.eye(4), None
        self._next_frame_time, self._busy_frame_count = 0.0, 0
        self._connection, peer_connection = Pipe()
        with peer_connection:
            descriptor = peer_connection.fileno()
            self._process = subprocess.Popen([ros_python, PEER_SCRIPT, str(descriptor)], pass_fds=[descriptor])
        self.call_peer("publish_mount", list(map(float, to_pose_vector(BASE_FROM_OPTICAL))))

    def close(self):
        self._connection.close()
        self._process.wait()

    def get_position(self):
        return (*self.pose[:2, 3].tolist(), 0.0)

    def compute_logged_pose_errors(self, log, scene, session):
        """Return each logged frame's distance, after revisions, to the nearest true pose that faces the same way."""
        poses = {
            event.seq: (event.position, event.orientation)
            for event in log.read_events(scene, session)
            if event.type == "frame" and event.orientation
        }
        for _, event in log.read_amendments_since_session(scene, session):
            if event.type == "poses_revised":
                poses |= {pose.seq: (pose.position, pose.orientation) for pose in event.poses if pose.seq in poses}
        differences = np.array([make_pose(*pose) for pose in poses.values()])[:, None] - self.camera_poses
        return np.linalg.norm(differences[..., :3, 2:], axis=(2, 3)).min(axis=1)

    def get_camera_pose(self):
        return self.pose @ FLOOR_FROM_BASE @ BASE_FROM_OPTICAL

    def call_peer(self, name, *arguments):
        self._connection.send((name, *arguments))

    def publish_request(self, name, text=None):
        self.run_until(lambda: {name, "answer"} <= self.connected_topics)
        self.call_peer("publish_request", name, text)

    def wait_for_answer(self, timeout_s=120):
        self.run_until(lambda: self.answers, timeout_s)
        return self.answers.pop(0)

    def run_frames(self, frame_count):
        end_stamp = self._stamp + frame_count * FRAME_INTERVAL_S
        self.run_until(lambda: self._stamp >= end_stamp)

    def run_until(self, is_done, timeout_s=120):
        deadline = time.monotonic() + timeout_s
        while not is_done():
            assert time.monotonic() < deadline, f"timed out at {self.get_position()}: {self.goals[-5:]} {self.answers}"
            if self._connection.poll(max(self._next_frame_time - time.monotonic(), 0)):
                self._handle_event(*self._connection.recv())
            else:
                self._advance_frame()

    def _handle_event(self, name, *arguments):
        if name == "connected":
            self.connected_topics = arguments[0]
        elif name == "answer":
            self.answers.append(arguments[0])
        elif name == "cancel":
            self.cancelled_goal_ids.append(arguments[0])
            self._end_goals([key for key in self.motions if key[0] == arguments[0]], has_succeeded=False)
        else:
            goal_id, action, parameters = arguments
            self.goals.append((action, parameters))
            self._end_goals([key for key in self.motions if key[1] == action], has_succeeded=False)
            poses = self._plan_spin(parameters) if action == "spin" else self._plan_drive(*parameters)
            self.motions[goal_id, action], self._next_frame_time = poses, 0.0
            if not poses or goal_id in self.cancelled_goal_ids:
                self._end_goals([(goal_id, action)], has_succeeded=False)

    def _end_goals(self, keys, *, has_succeeded):
        for key in keys:
            del self.motions[key]
            self.call_peer("end_goal", key[0], has_succeeded)
            self._busy_frame_count = BUSY_FRAME_COUNT

    def _plan_spin(self, angle_deg):
        overshoot_deg = math.copysign(self._rng.uniform(2, 5), angle_deg)
        return [self.pose @ make_planar_pose(yaw=math.radians(angle_deg + overshoot_deg))]

    def _plan_drive(self, frame_id, x, y, yaw_deg):
        assert frame_id == "map"
        house_from_map = self.pose @ np.linalg.inv(self._get_map_from_floor())
        goal = shapely.Point(transform_points(house_from_map, np.array([x, y, 0]))[:2])
        offset = shapely.shortest_line(self.house.free_space, goal)
        if self.is_blocked or offset.length > PLANNER_TOLERANCE_M:
            return []
        path = find_shortest_path(self.house.free_space, self.pose[:2, 3], offset.coords[0])
        length_m = max(path.length - GOAL_TOLERANCE_M, 0)
        poses = []
        for distance_m in np.arange(FRAME_DISTANCE_M, length_m, FRAME_DISTANCE_M):
            point, ahead = shapely.line_interpolate_point(path, [distance_m, distance_m + 0.1])
            poses.append(make_planar_pose(point.x, point.y, math.atan2(ahead.y - point.y, ahead.x - point.x)))
        end, yaw = path.interpolate(length_m), math.radians(yaw_deg + self._rng.uniform(-10, 10))
        return [*poses, make_planar_pose(end.x, end.y, yaw)]

    def _advance_frame(self):
        for key, poses in [] if self.is_stalled else list(self.motions.items()):
            self._move_to(poses.pop(0))
            if not poses:
                self._end_goals([key], has_succeeded=True)
        self._publish_frame()
        is_busy = self._busy_frame_count > 0 or (self.motions and not self.is_stalled)
        self._busy_frame_count -= 1
        self._next_frame_time = time.monotonic() + (BUSY_PERIOD_S if is_busy else IDLE_PERIOD_S)

    def _move_to(self, pose):
        step = np.linalg.solve(self.pose, pose)
        step[:2, 3] *= self._rng.normal(1.02, 0.01)  # the wheels are smaller than odometry assumes
        self._odom_from_base = self._odom_from_base @ step @ make_planar_pose(yaw=self._rng.normal(0, 0.003))
        self._slam_noise = make_planar_pose(*self._rng.normal(0, (0.008, 0.008, 0.003)))
        self.pose, self._images = pose, None
        self.camera_poses.append(self.get_camera_pose())

    def _get_map_from_floor(self):
        return make_planar_pose(self.localisation_error_m) @ self.pose @ self._slam_noise

    def _publish_frame(self):
        self._stamp += FRAME_INTERVAL_S
        if self._images is None:
            self._images = build_mesh(self.house).render_rgbd(CAMERA, self.get_camera_pose(), self.image_shape)
        depth, colour = self._images
        depth_mm = (add_depth_noise(depth, self._rng) * 1000).round().astype(np.uint16)
        map_from_odom = self._get_map_from_floor() @ FLOOR_FROM_BASE @ np.linalg.inv(self._odom_from_base)
        transforms = [
            (parent, child, list(map(float, to_pose_vector(pose))))
            for parent, child, pose in (("map", "odom", map_from_odom), ("odom", "base_link", self._odom_from_base))
        ]
        camera_matrix = CAMERA.get_intrinsics(self.image_shape).matrix.ravel().tolist()
        images = colour.tobytes(), depth_mm.tobytes()
        self.call_peer("publish_frame", self._stamp, transforms, self.image_shape, camera_matrix, *images)
