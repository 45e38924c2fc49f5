"""A mock rclpy operator console, which waits for changes, requests patrols, and prints what it received.

Usage: mock_operator.py CHANGE_COUNT PATROL_REQUEST...
"""

import json
import sys

import rclpy
from geometry_msgs.msg import PoseArray
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

rclpy.init()
node = rclpy.create_node("operator", namespace="rover")
changes, answers, pose_arrays = [], [], []
node.create_subscription(String, "scenemem/answer", lambda message: answers.append(json.loads(message.data)), 10)
node.create_subscription(String, "scenemem/changes", lambda message: changes.append(json.loads(message.data)), 10)
request_publisher = node.create_publisher(String, "scenemem/patrol", 10)


def spin_until(condition):
    while not condition():
        rclpy.spin_once(node, timeout_sec=0.1)


spin_until(lambda: len(changes) >= int(sys.argv[1]) and request_publisher.get_subscription_count())
for request in sys.argv[2:]:
    request_publisher.publish(String(data=request))
spin_until(lambda: len(answers) == len(sys.argv[2:]))
latched_qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_subscription(PoseArray, "scenemem/patrol_poses", pose_arrays.append, latched_qos)
spin_until(lambda: pose_arrays)
goals = [[pose_arrays[0].header.frame_id, pose.position.x] for pose in pose_arrays[0].poses]
print(json.dumps({"changes": changes, "answers": answers, "goals": goals}))
