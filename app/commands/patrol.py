"""`scenemem patrol`: plans the tour that re-checks the most stale knowledge."""

from typing import TYPE_CHECKING, Any

import click

from scenemem.cli_utils import json_option, open_memory, print_json, print_table, scene_option, session_option
from scenemem.commands.route import add_footprint_options

if TYPE_CHECKING:
    from scenemem.query.routes import Pose

NAV2_DECIMALS = 4  # a smaller number would be printed with an exponent, which YAML 1.1 reads as a string


# A position may start with a minus sign, which click would otherwise parse as an option.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("start", required=False)
@click.option("--distance", type=float, default=200.0, show_default=True, help="The distance budget in metres.")
@click.option("--one-way", is_flag=True, help="End at the last stop instead of returning to START.")
@click.option("--nav2", "as_nav2", is_flag=True, help="Print the goal of Nav2's FollowWaypoints action.")
@click.option("--frame-id", default="map", show_default=True, help="The tf frame of the poses, for --nav2.")
@add_footprint_options
@scene_option
@session_option
@json_option
def command(
    start: str | None, distance: float, one_way: bool, as_nav2: bool, frame_id: str, as_json: bool, **options: Any
) -> None:
    """Plan a patrol from START that re-checks what has most likely changed.

    START is a position x,y,z, an id or a phrase. By default it is the robot's last position.

    \b
      scenemem patrol --distance 150
      scenemem patrol "the charging dock" --distance 300 --json
      ros2 action send_goal /follow_waypoints nav2_msgs/action/FollowWaypoints "$(scenemem patrol --nav2)"
    """
    if start and start.startswith("--"):
        raise click.NoSuchOption(start)
    patrol = open_memory().patrol(distance, start, round_trip=not one_way, **options)
    if as_nav2:
        print_json({"poses": [_to_pose_stamped(pose, frame_id) for pose in patrol.poses]})
    elif as_json:
        print_json(patrol)
    elif not patrol.stops:
        click.echo(f"No place to check can be reached within {distance:g} m.")
    else:
        click.echo(f"{patrol.length:.1f} m, {len(patrol.stops)} stops, {patrol.expected_changes:.1f} changes expected")
        print_table(
            [
                {
                    "position": [round(coordinate, 2) for coordinate in stop.pose.position],
                    "yaw_deg": round(stop.pose.yaw_deg),
                    "room": stop.room,
                    "objects": len(stop.objects),
                    "expected_changes": stop.expected_changes,
                    "place": stop.place,
                }
                for stop in patrol.stops
            ]
        )


def _to_pose_stamped(pose: "Pose", frame_id: str) -> dict[str, Any]:
    position, orientation = (
        {axis: round(float(value), NAV2_DECIMALS) for axis, value in zip("xyzw", values, strict=False)}
        for values in (pose.position, pose.orientation)
    )
    return {"header": {"frame_id": frame_id}, "pose": {"position": position, "orientation": orientation}}
