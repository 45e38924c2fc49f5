"""A habitat-sim adapter, with the agent configuration of the papers and of habitat-lab's ObjectNav benchmark."""

import math
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from scenemem.agents.body import (
    EXPLORER_CAMERA,
    OBJECTNAV_CAMERA,
    ROBOT_RADIUS_M,
    STEP_M,
    TURN_DEG,
    Action,
    Camera,
    Observation,
    make_level_pose,
)
from scenemem.agents.habitat.axes import from_habitat, quaternion_to_yaw, to_habitat, yaw_to_quaternion
from scenemem.errors import SceneMemError
from scenemem.memory.geometry.points import Point

ANY_EGL_DEVICE = -1  # includes Mesa's CPU renderer. Requesting a nonexistent CUDA device aborts the process.
MIN_DEPTH_M = 0.5
FLOOR_SENSOR_HEIGHT_M = 0.1  # above the navmesh, of a small downward depth sensor that measures the floor height
MAX_NAVMESH_OFFSET_M = 0.3  # of the navmesh above the floor
MAX_SNAP_DISTANCE_M = 0.5  # from a requested start position to the navmesh
CONTACT_MARGIN_M = 0.001  # exactly on the navmesh's edge, habitat-sim also blocks most steps that lead away from it
MAX_SAMPLE_ATTEMPTS = 1000  # for one random point on the navmesh
HABITAT_ACTIONS = {  # action name and actuation amount
    Action.FORWARD: ("move_forward", STEP_M),
    Action.LEFT: ("turn_left", TURN_DEG),
    Action.RIGHT: ("turn_right", TURN_DEG),
}


class HabitatSensorConfig(NamedTuple):
    camera: Camera
    shape: tuple[int, int]  # rows and columns


OBJECTNAV_SENSOR = HabitatSensorConfig(OBJECTNAV_CAMERA, (480, 640))
EXPLORER_SENSOR = HabitatSensorConfig(EXPLORER_CAMERA, (640, 720))


def import_habitat_sim() -> Any:
    """Import and return the `habitat_sim` module, with its logging silenced."""
    os.environ.setdefault("HABITAT_SIM_LOG", "quiet")
    os.environ.setdefault("MAGNUM_LOG", "quiet")
    try:
        import habitat_sim
    except ImportError as error:
        raise SceneMemError(
            f"This needs habitat-sim ({error}). It is not on PyPI: see docs/habitat.md for how to install it."
        ) from error
    # Mesa and torch's Triton each bundle an LLVM, and crash unless Triton's is loaded first, with local symbols.
    sys.setdlopenflags(sys.getdlopenflags() & ~os.RTLD_GLOBAL)  # habitat-sim leaves this flag set
    with suppress(ImportError):
        import_module("triton")
    return habitat_sim


class Stage:
    """A habitat-sim simulator with one building loaded. A process can have one open at a time.

    The GLB is assumed to be z-up, as HM3D's and MP3D's are, unless `dataset`, a scene_dataset_config.json, sets another
    up axis. Positions are in the z-up world frame.
    """

    def __init__(
        self,
        path: Path,
        sensor: HabitatSensorConfig = OBJECTNAV_SENSOR,
        *,
        dataset: Path | None = None,
        gpu: int = ANY_EGL_DEVICE,
    ) -> None:
        for file in filter(None, (path, dataset)):
            if not file.is_file():
                raise SceneMemError(f"file {file} does not exist")
        self._habitat_sim = import_habitat_sim()
        rows, columns = sensor.shape  # Habitat's pixels are square, so these determine the vertical field of view
        self.camera = replace(
            sensor.camera, vfov_deg=2 * math.degrees(math.atan(sensor.camera.half_extent[0] * rows / columns))
        )
        try:
            self.sim = self._habitat_sim.Simulator(self._make_configuration(path, sensor, dataset, gpu))
        except AssertionError as error:
            raise SceneMemError(f"habitat-sim cannot load {path}: {error}") from error
        if not self.sim.pathfinder.is_loaded:
            self.close()
            raise SceneMemError(f"{path} has no navigable floor. Check that it is in metres, with z up")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.sim.close()

    def _make_configuration(self, path: Path, sensor: HabitatSensorConfig, dataset: Path | None, gpu: int) -> Any:
        habitat_sim, camera = self._habitat_sim, sensor.camera
        sim_cfg = habitat_sim.SimulatorConfiguration()
        sim_cfg.scene_id, sim_cfg.scene_dataset_config_file = str(path), str(dataset or "default")
        sim_cfg.gpu_device_id, sim_cfg.allow_sliding, sim_cfg.load_semantic_mesh = gpu, False, False
        sim_cfg.navmesh_settings = habitat_sim.NavMeshSettings()
        sim_cfg.navmesh_settings.agent_radius, sim_cfg.navmesh_settings.agent_height = ROBOT_RADIUS_M, camera.height_m

        def make_spec(
            uuid: str, sensor_type: Any, shape: tuple[int, int], hfov_deg: float, height_m: float, pitch_rad: float
        ) -> Any:
            spec = habitat_sim.CameraSensorSpec()
            spec.uuid, spec.sensor_type, spec.resolution, spec.hfov = uuid, sensor_type, list(shape), float(hfov_deg)
            spec.position, spec.orientation = [0.0, float(height_m), 0.0], [pitch_rad, 0.0, 0.0]
            return spec

        agent_cfg = habitat_sim.AgentConfiguration(height=camera.height_m, radius=ROBOT_RADIUS_M)
        agent_cfg.sensor_specifications = [
            make_spec("colour", habitat_sim.SensorType.COLOR, sensor.shape, camera.hfov_deg, camera.height_m, 0.0),
            make_spec("depth", habitat_sim.SensorType.DEPTH, sensor.shape, camera.hfov_deg, camera.height_m, 0.0),
            make_spec("floor_depth", habitat_sim.SensorType.DEPTH, (3, 3), 30, FLOOR_SENSOR_HEIGHT_M, -math.pi / 2),
        ]
        agent_cfg.action_space = {
            name: habitat_sim.ActionSpec(name, habitat_sim.ActuationSpec(float(amount)))
            for name, amount in HABITAT_ACTIONS.values()
        }
        return habitat_sim.Configuration(sim_cfg, [agent_cfg])

    def body(self, position: Point, yaw_deg: float = 0.0) -> "HabitatBody":
        """Place the agent at `position`, snapped to the navmesh. This invalidates any earlier body of this stage."""
        snapped = from_habitat(self.sim.pathfinder.snap_point(to_habitat(position)))
        if not math.dist(snapped, position) <= MAX_SNAP_DISTANCE_M:  # NaN if there is no navmesh nearby
            raise SceneMemError(
                "position ({:.2f}, {:.2f}, {:.2f}) is not on the navmesh of this stage".format(*position)
            )
        state = self._habitat_sim.AgentState(np.array(to_habitat(snapped)), yaw_to_quaternion(yaw_deg))
        self.sim.get_agent(0).set_state(state)
        return HabitatBody(self.sim, self.camera)

    def random_start(self, seed: int) -> Point:
        """Sample a point on the largest indoor navmesh island. A flat roof is an island too."""
        pathfinder = self.sim.pathfinder
        pathfinder.seed(seed)
        islands = sorted(range(pathfinder.num_islands), key=pathfinder.island_area, reverse=True)
        starts = [
            from_habitat(pathfinder.get_random_navigable_point(MAX_SAMPLE_ATTEMPTS, island)) for island in islands
        ]
        return next(filter(self._is_indoors, starts), starts[0])

    def sample_reachable_points(self, start: Point, count: int) -> list[Point]:
        """Sample `count` points uniformly on the navmesh island of `start`, with a fixed seed. For scoring only."""
        pathfinder = self.sim.pathfinder
        pathfinder.seed(0)
        island = pathfinder.get_island(to_habitat(start))
        return [from_habitat(pathfinder.get_random_navigable_point(MAX_SAMPLE_ATTEMPTS, island)) for _ in range(count)]

    def _is_indoors(self, position: Point) -> bool:
        """Return whether most pixels above the horizon, over four headings, hit geometry."""
        hit_fractions = []
        for yaw_deg in range(0, 360, 90):
            self.body(position, yaw_deg)
            depth = self.sim.get_sensor_observations()["depth"]
            hit_fractions.append((depth[: len(depth) // 2] > 0).mean())
        return bool(np.mean(hit_fractions) > 0.5)

    def compute_geodesic_distance(self, start: Point, goals: Sequence[Point]) -> float:
        """Return the navmesh distance in metres to the nearest goal, or infinity. For scoring only."""
        path = self._habitat_sim.MultiGoalShortestPath()
        path.requested_start = np.array(to_habitat(start), np.float32)
        path.requested_ends = np.array(list(map(to_habitat, goals)), np.float32)
        self.sim.pathfinder.find_path(path)
        return float(path.geodesic_distance)


class HabitatBody:
    """A `Body` without sliding: a blocked step ends just before the contact. `trajectory` is on the navmesh."""

    def __init__(self, sim: Any, camera: Camera) -> None:
        self._sim, self._agent, self._camera = sim, sim.get_agent(0), camera
        self.trajectory = [from_habitat(self._agent.get_state().position)]

    def observe(self) -> Observation:
        rotation, images = self._agent.get_state().rotation, self._sim.get_sensor_observations()
        yaw_deg, (x, y, z) = quaternion_to_yaw([rotation.x, rotation.y, rotation.z, rotation.w]), self.trajectory[-1]
        depth = images["depth"]
        # Beyond the range the depth is infinite, which means free space. 0 would mean unknown.
        depth = np.where(depth < MIN_DEPTH_M, 0, np.where(depth > self._camera.range_m, np.inf, depth))
        return Observation(
            self._camera,
            make_level_pose(self._camera, (x, y, z), yaw_deg),
            (x, y, z - _estimate_navmesh_offset(images["floor_depth"])),
            yaw_deg,
            depth.astype(np.float32, copy=False),
            np.array(images["colour"][..., :3]),
            can_climb_stairs=True,  # the navmesh continues over stairs, and ends at any larger drop
        )

    def act(self, action: Action) -> None:
        start = np.array(self._agent.get_state().position)
        if action in HABITAT_ACTIONS:
            self._agent.act(HABITAT_ACTIONS[action][0])
        if action is Action.FORWARD:
            state = self._agent.get_state()
            distance_m = math.dist(start[::2], state.position[::2])  # horizontal: y is up
            if 0 < distance_m < STEP_M - CONTACT_MARGIN_M:
                state.position = start + (state.position - start) * max(1 - CONTACT_MARGIN_M / distance_m, 0)
                self._agent.set_state(state)
            self.trajectory.append(from_habitat(state.position))


def _estimate_navmesh_offset(floor_depth: NDArray[np.float32]) -> float:
    """Return the height in metres of the navmesh, and so of the agent, above the floor. 0 over a hole in the scan."""
    is_valid = (floor_depth > 0) & (floor_depth < FLOOR_SENSOR_HEIGHT_M + MAX_NAVMESH_OFFSET_M)
    offsets = floor_depth[is_valid] - FLOOR_SENSOR_HEIGHT_M
    return float(np.median(offsets)) if offsets.size else 0.0
