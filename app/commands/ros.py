"""`scenemem ros`: run the scene memory as a ROS 2 node."""

import signal
from contextlib import closing
from dataclasses import fields
from typing import Any

import click

from scenemem.cli_utils import open_memory
from scenemem.commands import ingest
from scenemem.commands.route import add_footprint_options
from scenemem.ingest.options import PerceptionOptions, split_options

# The options of `scenemem ingest` that this command also takes.
SHARED_OPTIONS = {"topics", "world_frame", "intrinsics", "check", *(field.name for field in fields(PerceptionOptions))}


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--scene", required=True, help="The scene that the robot is in.")
@click.option("--session", help="The session name. Default: its start date and time.")
@click.option("--saved-map", is_flag=True, help="The robot localises in the map of the scene's first session.")
@click.option("--ros-python", metavar="PROGRAM", help="The Python that has rclpy. Default: the system's.")
@click.option("--explore", is_flag=True, help="Drive through Nav2 to map the building, once the robot has a pose.")
@click.option("--vlm", metavar="MODEL", help="A VLM for exploration and search. With --url: Qwen2.5-VL.")
@click.option("--url", help="The OpenAI-compatible endpoint that serves the VLM. Default: run it in this process.")
@click.option(
    "--goal-tolerance",
    type=click.FloatRange(0, 1),
    default=0.25,
    show_default=True,
    metavar="M",
    help="The xy_goal_tolerance of Nav2's goal checker, in metres.",
)
@add_footprint_options
@click.argument("ros_args", nargs=-1, type=click.UNPROCESSED, metavar="[--ros-args ...]")
def command(
    scene: str,
    session: str | None,
    saved_map: bool,
    ros_python: str | None,
    explore: bool,
    vlm: str | None,
    url: str | None,
    goal_tolerance: float,
    robot_radius: float | None,
    robot_height: float | None,
    ros_args: tuple[str, ...],
    **option_values: Any,
) -> None:
    """Build the scene graph from a ROS 2 robot's camera, and explore, search and navigate with Nav2. Source ROS first.

    \b
    scenemem ros --scene home
    scenemem ros --scene home --explore
    scenemem ros --scene home --topic /robot1/front/image_raw --ros-args -r __ns:=/robot1
    ros2 topic pub --once /scenemem/search std_msgs/String "data: the sofa"
    ros2 topic pub --once /scenemem/stop std_msgs/Empty
    """
    from scenemem.ingest.models.runtime import require_models_extra
    from scenemem.ingest.sources import require_cameras_extra

    if ros_args and ros_args[0] != "--ros-args":
        raise click.NoSuchOption(ros_args[0])
    if explore and not option_values["image_text"]:
        raise click.UsageError("--explore needs an image-text model, but --image-text is 'none'")
    require_cameras_extra()
    require_models_extra()
    from scenemem.query.routes import Footprint
    from scenemem.ros.goal_server import GoalServerConfig
    from scenemem.ros.nav2_body import Nav2BodyConfig
    from scenemem.ros.node import SceneMemoryNode, SceneMemoryNodeConfig
    from scenemem.ros.relay_client import RelayClient
    from scenemem.ros.tasks import RobotTasksConfig

    footprint = Footprint.from_options(robot_radius, robot_height)
    config = SceneMemoryNodeConfig(
        goal_server=GoalServerConfig(footprint=footprint),
        tasks=RobotTasksConfig(footprint=footprint, body=Nav2BodyConfig(goal_tolerance_m=goal_tolerance)),
    )
    memory = open_memory()
    with closing(RelayClient(ros_python, ros_args)) as client:
        node = SceneMemoryNode(
            memory,
            client,
            scene,
            session,
            *split_options(option_values),
            saved_map=saved_map,
            explore=explore,
            vlm=vlm,
            vlm_url=url,
            config=config,
        )

        def handle_signal(signal_number: int, _: object) -> None:
            node.stop_event.set()
            signal.signal(signal_number, signal.SIG_DFL)  # a second signal exits without waiting for the models

        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, handle_signal)
        node.run()


command.params += [option for option in ingest.command.params if option.name in SHARED_OPTIONS]
