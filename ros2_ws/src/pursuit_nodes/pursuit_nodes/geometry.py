"""Conversions between NumPy arrays and geometry messages. Array quaternions are (w, x, y, z).

A message field requires a Python float: rclpy silently corrupts an int or a NumPy float32.
"""

from typing import Any

import numpy as np
from geometry_msgs import msg
from nav_msgs.msg import Odometry
from numpy.typing import ArrayLike
from std_msgs.msg import Header

from pursuit_hardware.telemetry import Float64Array, Pose
from pursuit_sim.kernels.core.vector_math import to_rotation_matrix

IDENTITY_QUATERNION = np.array([1.0, 0.0, 0.0, 0.0])


def to_fields(values: ArrayLike, names: str = "xyz") -> dict[str, float]:
    """Return keyword arguments for a message whose fields are the letters of `names`."""
    return dict(zip(names, np.asarray(values, float).tolist(), strict=True))


def _to_array(message: Any, names: str = "xyz") -> Float64Array:
    return np.array([getattr(message, name) for name in names])


def _get_body_to_world(pose: Pose) -> Float64Array:
    return np.array(to_rotation_matrix(pose.quaternion.tolist()))


def make_pose(position: ArrayLike, quaternion: ArrayLike = IDENTITY_QUATERNION) -> msg.Pose:
    return msg.Pose(
        position=msg.Point(**to_fields(position)),
        orientation=msg.Quaternion(**to_fields(quaternion, "wxyz")),
    )


def make_pose_stamped(header: Header, pose: Pose) -> msg.PoseStamped:
    return msg.PoseStamped(header=header, pose=make_pose(pose.position, pose.quaternion))


def read_pose(stamp: float, message: msg.Pose) -> Pose:
    return Pose(stamp, _to_array(message.position), _to_array(message.orientation, "wxyz"))


def make_transform(
    header: Header,
    child_frame_id: str,
    position: ArrayLike = (0, 0, 0),
    quaternion: ArrayLike = IDENTITY_QUATERNION,
) -> msg.TransformStamped:
    transform = msg.Transform(
        translation=msg.Vector3(**to_fields(position)),
        rotation=msg.Quaternion(**to_fields(quaternion, "wxyz")),
    )
    return msg.TransformStamped(header=header, child_frame_id=child_frame_id, transform=transform)


def make_odometry(
    header: Header,
    child_frame_id: str,
    pose: Pose,
    velocity_w: Float64Array,
    rates_b: ArrayLike = (0, 0, 0),
) -> Odometry:
    """Build an Odometry message, whose twist is in the child frame."""
    velocity_b = velocity_w @ _get_body_to_world(pose)
    twist = msg.Twist(
        linear=msg.Vector3(**to_fields(velocity_b)), angular=msg.Vector3(**to_fields(rates_b))
    )
    return Odometry(
        header=header,
        child_frame_id=child_frame_id,
        pose=msg.PoseWithCovariance(pose=make_pose(pose.position, pose.quaternion)),
        twist=msg.TwistWithCovariance(twist=twist),
    )


def read_odometry(stamp: float, message: Odometry) -> tuple[Pose, Float64Array]:
    """Return the pose, and the linear velocity in the world frame."""
    pose = read_pose(stamp, message.pose.pose)
    return pose, _get_body_to_world(pose) @ _to_array(message.twist.twist.linear)
