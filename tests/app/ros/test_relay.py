import threading
from contextlib import closing

from scenemem.ros.markers import build_message
from scenemem.ros.relay_client import RelayClient


def test_topic_list_and_requests_arrive_while_simulation_time_is_stopped(ros_python):
    ros_args = ["--ros-args", "-p", "use_sim_time:=true", "-r", "__ns:=/robot1"]
    with closing(RelayClient(str(ros_python), ros_args)) as client:
        watchdog = threading.Timer(60, client._process.kill)  # makes `receive_message` raise instead of blocking
        watchdog.daemon = True
        watchdog.start()
        for topic in ("goal_pose", "unsubscribed"):
            client.advertise(topic, "geometry_msgs/msg/PoseStamped")
        client.subscribe("goal_pose", 1, "geometry_msgs/msg/PoseStamped")
        while not client.has_subscribers("goal_pose"):
            assert client.receive_message() is None
        client.advertise("stop", "std_msgs/msg/String")
        client.subscribe("stop", 1, "std_msgs/msg/String")
        while not client.has_subscribers("stop"):
            client.receive_message()
        client.publish("stop", build_message("std_msgs/String", "now"))
        assert client.sample_tf_messages(["/robot1/goal_pose"]) == []
        while (received := client.receive_message()) is None:  # sampling other topics loses no request
            pass
        assert (received[0], received[1].data) == ("stop", "now")
        watchdog.cancel()
        assert (client.namespace, client.has_subscribers("unsubscribed")) == ("/robot1", False)
