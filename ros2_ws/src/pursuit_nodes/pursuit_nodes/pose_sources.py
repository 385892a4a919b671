"""Motion-capture inputs: PoseStamped topics, Crazyswarm2's named poses, or a direct connection."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.exceptions import InvalidTopicNameException

from pursuit_deploy.flight.vehicle.state_machine import Vehicle
from pursuit_hardware.telemetry import Pose
from pursuit_nodes.geometry import IDENTITY_QUATERNION, read_pose
from pursuit_nodes.node import BEST_EFFORT, PursuitNode
from pursuit_sim.utils.errors import InputError

EMULATOR_POSE_TOPICS = ("mocap/pose", "mocap/evader_pose")  # of the sim_bridge node

PoseCallback = Callable[[Pose], None]


class PoseSources:
    """The motion-capture parameters and subscriptions. Each pair is (pursuer, evader).

    Poses are stamped on arrival, because the tracker's clock may be another machine's.
    """

    def __init__(self, node: PursuitNode, is_pair: bool) -> None:
        self._node, self._is_pair = node, is_pair
        topic = node.read_parameter("pose_topic", "", "The drone's PoseStamped")
        evader_topic = node.read_parameter("evader_pose_topic", "", "A real evader's PoseStamped")
        self._named_poses_topic = node.read_parameter(
            "poses_topic", "", "Crazyswarm2's NamedPoseArray"
        )
        mocap = node.read_parameter("mocap", "", "Motion capture without ROS, as TYPE://HOST")
        self._bodies = body, evader_body = (
            node.read_parameter("body", "", "The drone's name in poses_topic or mocap"),
            node.read_parameter("evader_body", "", "A real evader's name in poses_topic or mocap"),
        )
        if is_pair and topic == EMULATOR_POSE_TOPICS[0] and not (evader_topic or evader_body):
            evader_topic = EMULATOR_POSE_TOPICS[1]
        self._topics, self.mocap = (topic, evader_topic), mocap or None
        self.has_poses = bool(topic or body), bool(evader_topic or evader_body)
        self._validate_parameters()
        self.mocap_bodies = (body or None, evader_body or None) if mocap else (None, None)
        self.up_axis = node.read_parameter("up_axis", "z", "The tracker's up axis: z or y")

    def _validate_parameters(self) -> None:
        if bool(self._named_poses_topic) + bool(self.mocap) != any(self._bodies):
            raise InputError(
                "body or evader_body must be given together with exactly one of poses_topic and "
                "mocap"
            )
        for topic, body in zip(self._topics, self._bodies, strict=True):
            if topic and body:
                raise InputError(
                    f"a drone has two pose sources, the topic {topic} and the body {body}: "
                    "remove one"
                )
        for pursuer_source, evader_source in (self._topics, self._bodies):
            if pursuer_source and pursuer_source == evader_source:
                raise InputError(
                    f"the drone and the evader have the same pose source, {pursuer_source}: "
                    "give each a different one"
                )
        if self._is_pair and self.has_poses[0] != self.has_poses[1]:
            missing = (
                "evader_pose_topic or evader_body" if self.has_poses[0] else "pose_topic or body"
            )
            raise InputError(
                f"a pair uses motion capture for both drones or Lighthouse for both: add {missing}"
            )

    def connect_vehicle(self, vehicle: Vehicle) -> None:
        """Subscribe to the pose topics, and forward their poses to `vehicle`."""

        def on_evader_pose(pose: Pose) -> None:
            # A body with a single marker has no orientation, which only a pair's evader requires.
            if not self._is_pair and np.isnan(pose.quaternion).any():
                pose = replace(pose, quaternion=IDENTITY_QUATERNION)
            vehicle.on_evader_pose(pose)

        callbacks: tuple[PoseCallback, PoseCallback] = (vehicle.on_pose, on_evader_pose)
        for topic, callback in zip(self._topics, callbacks, strict=True):
            if topic:
                self._subscribe_to(PoseStamped, topic, partial(_forward_pose, callback))
        if self._named_poses_topic:
            try:
                from motion_capture_tracking_interfaces.msg import NamedPoseArray
            except ModuleNotFoundError:
                raise InputError(
                    "poses_topic needs the package motion_capture_tracking_interfaces"
                ) from None
            callbacks_by_body = {
                body: callback
                for body, callback in zip(self._bodies, callbacks, strict=True)
                if body
            }
            on_poses = partial(_forward_named_poses, callbacks_by_body)
            self._subscribe_to(NamedPoseArray, self._named_poses_topic, on_poses)

    def _subscribe_to(
        self, message_type: type, topic: str, callback: Callable[[Any], None]
    ) -> None:
        try:
            self._node.create_subscription(message_type, topic, callback, BEST_EFFORT)
        except InvalidTopicNameException as error:
            raise InputError(str(error)) from None


def _forward_pose(callback: PoseCallback, message: Any) -> None:
    callback(read_pose(time.monotonic(), message.pose))


def _forward_named_poses(callbacks_by_body: Mapping[str, PoseCallback], message: Any) -> None:
    for named_pose in message.poses:
        if named_pose.name in callbacks_by_body:
            _forward_pose(callbacks_by_body[named_pose.name], named_pose)
