"""`user_node.py call|publish NAMESPACE`: a user's process, with separate DDS settings."""

import sys
from array import array

import rclpy
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image
from std_srvs.srv import Trigger

WIDTH, HEIGHT = 640, 480


def call_service(node):
    """Call `pursue`, which is refused on the ground and so has no side effect."""
    client = node.create_client(Trigger, "pursue")
    assert client.wait_for_service(60)
    future = client.call_async(Trigger.Request())
    rclpy.spin_until_future_complete(node, future, timeout_sec=30)
    assert future.result().message == "not while on the ground"


def publish_images(node):
    """Publish VGA images at 25 Hz, with best-effort QoS."""
    size = {"width": WIDTH, "height": HEIGHT}
    depth, mask = (
        Image(**size, encoding=encoding, step=step, data=array("B", bytes(step * HEIGHT)))
        for encoding, step in (("32FC1", 4 * WIDTH), ("mono8", WIDTH))
    )
    info = CameraInfo(**size, k=[100.0, 0.0, 319.5, 0.0, 100.0, 239.5, 0.0, 0.0, 1.0])
    publishers = [
        (node.create_publisher(type(message), f"camera/{name}", qos_profile_sensor_data), message)
        for name, message in (("camera_info", info), ("depth", depth), ("mask", mask))
    ]

    def publish_frame():
        stamp = node.get_clock().now().to_msg()
        for publisher, message in publishers:
            message.header.stamp = stamp
            publisher.publish(message)

    node.create_timer(0.04, publish_frame)
    rclpy.spin(node)


if __name__ == "__main__":
    rclpy.init()
    action = {"call": call_service, "publish": publish_images}[sys.argv[1]]
    action(Node("user", namespace=sys.argv[2]))
    rclpy.shutdown()
