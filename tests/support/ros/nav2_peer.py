"""The rclpy side of `SimulatedRobot`: Nav2's action servers, the sensors' publishers and an operator's topics.

Usage: nav2_peer.py FILE_DESCRIPTOR

It runs under ROS's Python, which cannot import the simulator. It exchanges (name, *arguments) tuples with it instead.
"""

import json
import math
import sys
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

import rclpy
from action_msgs.srv import CancelGoal
from builtin_interfaces.msg import Time
from geometry_msgs.msg import TransformStamped
from nav2_msgs.action import NavigateToPose, Spin
from rclpy.action import ActionClient, ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.task import Future
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Empty, Header, String
from tf2_msgs.msg import TFMessage

NO_VALID_PATH = 208  # the error code of Nav2's planner


def make_transform(stamp, parent, child, pose_vector):
    message = TransformStamped(header=Header(stamp=stamp, frame_id=parent), child_frame_id=child)
    position, rotation = message.transform.translation, message.transform.rotation
    position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w = pose_vector
    return message


class Nav2Peer:
    def __init__(self, connection):
        self.connection, self.node = connection, rclpy.create_node("robot", namespace="rover")
        self.is_active, self.goals = True, {}  # a handle and a future by goal id
        node, latched_qos = self.node, QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.publishers = {
            "colour": node.create_publisher(Image, "camera/color/image_raw", 10),
            "depth": node.create_publisher(Image, "camera/aligned/image_raw", 10),
            "info": node.create_publisher(CameraInfo, "camera/color/camera_info", 10),
            "tf": node.create_publisher(TFMessage, "tf", 100),
            "tf_static": node.create_publisher(TFMessage, "tf_static", latched_qos),
            "search": node.create_publisher(String, "scenemem/search", 10),
            "explore": node.create_publisher(Empty, "scenemem/explore", 10),
            "stop": node.create_publisher(Empty, "scenemem/stop", 10),
        }
        node.create_subscription(
            String, "scenemem/answer", lambda message: connection.send(("answer", json.loads(message.data))), 10
        )
        self.servers = [
            ActionServer(
                node,
                action_class,
                name,
                partial(self.execute_goal, action_class),
                callback_group=ReentrantCallbackGroup(),
                goal_callback=lambda _: GoalResponse.ACCEPT if self.is_active else GoalResponse.REJECT,
                cancel_callback=self.accept_cancellation,
            )
            for action_class, name in ((NavigateToPose, "navigate_to_pose"), (Spin, "spin"))
        ]
        self.operator_client = ActionClient(node, NavigateToPose, "navigate_to_pose")
        self.cancel_client = node.create_client(CancelGoal, "navigate_to_pose/_action/cancel_goal")
        node.create_timer(0.2, self.report_discovery)

    def report_discovery(self):
        counts = {name: publisher.get_subscription_count() for name, publisher in self.publishers.items()}
        counts["answer"] = self.node.count_publishers("/rover/scenemem/answer")
        self.connection.send(("connected", {name for name, count in counts.items() if count}))

    async def execute_goal(self, action_class, handle):
        goal_id, future = bytes(handle.goal_id.uuid), Future(executor=rclpy.get_global_executor())
        self.goals[goal_id] = handle, future
        if action_class is Spin:
            self.connection.send(("goal", goal_id, "spin", math.degrees(handle.request.target_yaw)))
        else:
            frame_id, pose = handle.request.pose.header.frame_id, handle.request.pose.pose
            yaw_deg = math.degrees(2 * math.atan2(pose.orientation.z, pose.orientation.w))
            self.connection.send(("goal", goal_id, "navigate", (frame_id, pose.position.x, pose.position.y, yaw_deg)))
        has_succeeded, result = await future, action_class.Result()
        if handle.is_cancel_requested:
            handle.canceled()
        elif has_succeeded:
            handle.succeed()
        else:
            handle.abort()
            if action_class is NavigateToPose:
                result.error_code = NO_VALID_PATH
        return result

    def accept_cancellation(self, handle):
        self.connection.send(("cancel", bytes(handle.goal_id.uuid)))
        return CancelResponse.ACCEPT

    def end_goal(self, goal_id, has_succeeded):
        self.goals.pop(goal_id)[1].set_result(has_succeeded)

    def set_active(self, is_active):
        self.is_active = is_active

    def publish_mount(self, pose_vector):
        transform = make_transform(Time(), "base_link", "optical", pose_vector)
        self.publishers["tf_static"].publish(TFMessage(transforms=[transform]))

    def publish_frame(self, seconds, transforms, shape, camera_matrix, colour, depth):
        stamp, size = Time(sec=int(seconds), nanosec=round(seconds % 1 * 1e9)), {"height": shape[0], "width": shape[1]}
        self.publishers["tf"].publish(TFMessage(transforms=[make_transform(stamp, *entry) for entry in transforms]))
        header = Header(stamp=stamp, frame_id="optical")
        self.publishers["info"].publish(CameraInfo(header=header, k=camera_matrix, **size))
        for name, encoding, data in (("colour", "rgb8", colour), ("depth", "16UC1", depth)):
            message = Image(header=header, encoding=encoding, step=len(data) // shape[0], **size)
            message.data.frombytes(data)
            self.publishers[name].publish(message)

    def publish_request(self, name, text):
        self.publishers[name].publish(Empty() if text is None else String(data=text))

    def send_operator_goal(self, x, y):
        goal = NavigateToPose.Goal()
        goal.pose.header.frame_id, goal.pose.pose.position.x, goal.pose.pose.position.y = "map", x, y
        self.operator_client.send_goal_async(goal)

    def cancel_as_operator(self):
        self.cancel_client.call_async(CancelGoal.Request())


def main():
    rclpy.init()
    peer, executor = Nav2Peer(Connection(int(sys.argv[1]))), rclpy.get_global_executor()
    executor.add_node(peer.node)
    with suppress(EOFError, ConnectionError):
        while True:
            executor.spin_once(timeout_sec=0.03)
            if peer.connection.poll():
                name, *arguments = peer.connection.recv()
                getattr(peer, name)(*arguments)


if __name__ == "__main__":
    main()
