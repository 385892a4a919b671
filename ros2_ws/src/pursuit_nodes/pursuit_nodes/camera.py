"""The camera node: renders depth and mask from tracked poses, and simulates a virtual evader."""

import math
import time
from array import array
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from numpy.typing import NDArray
from pursuit_msgs.msg import Engagement
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from pursuit_deploy.flight.episodes.evader_setpoint import compute_evader_setpoint
from pursuit_deploy.flight.perception.resampler import CameraIntrinsics
from pursuit_deploy.flight.perception.virtual_camera import VirtualCamera
from pursuit_deploy.flight.safety.localisation_monitor import STALE_SECONDS
from pursuit_deploy.flight.safety.route_planner import prepare_routes
from pursuit_deploy.flight.scenarios import to_external_evader
from pursuit_deploy.policy import get_evader_overrides
from pursuit_hardware.telemetry import Float64Array, Pose
from pursuit_nodes import geometry
from pursuit_nodes.node import (
    BEST_EFFORT,
    LATCHED,
    MAP_FRAME,
    OK,
    RELIABLE,
    WARN,
    Diagnostics,
    PursuitNode,
)
from pursuit_sim.config.scenario import load_scenario
from pursuit_sim.constants import CONTROL_DT

_OPTICAL_QUATERNION = (0.5, -0.5, 0.5, -0.5)  # REP 103: z forward, x to the right and y down


def _make_image(header: Header, encoding: str, pixels: NDArray[Any]) -> Image:
    height, width = pixels.shape
    data = array("B", pixels.tobytes())
    return Image(
        header=header, height=height, width=width, encoding=encoding, step=len(data) // height,
        data=data,
    )  # fmt: skip


def _make_camera_info(intrinsics: CameraIntrinsics) -> CameraInfo:
    (fx, fy), (cx, cy) = intrinsics.focal_length, intrinsics.center
    projection = np.array([[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 1, 0]])
    return CameraInfo(
        width=intrinsics.size[0],
        height=intrinsics.size[1],
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=projection[:, :3].ravel(),
        r=np.eye(3).ravel(),
        p=projection.ravel(),
    )


class CameraNode(PursuitNode):
    def set_up(self) -> None:
        policy_scenario, self._guard_scenario = self.load_scenarios()
        if overrides := get_evader_overrides(self.read_evader_source()):
            policy_scenario = load_scenario(policy_scenario, overrides)
        if self.read_parameter("single_drone", False, "Whether Pursuit flies only the pursuer"):
            policy_scenario = to_external_evader(policy_scenario)
        self._camera, self._is_pair = VirtualCamera(policy_scenario), policy_scenario.is_pair
        self._camera_info = _make_camera_info(CameraIntrinsics.from_config(policy_scenario.camera))
        self._optical_frame_id = self.get_frame_id("camera_optical_frame")
        self._episode = Engagement(number=-1)
        self._pursuer: Pose | None = None
        self._tracked_evader: Pose | None = None
        self._evader_setpoint: Float64Array | None = None
        self._frame_count = 0

        self._depth_publisher = self.create_publisher(Image, "camera/depth", BEST_EFFORT)
        self._mask_publisher = self.create_publisher(Image, "camera/mask", BEST_EFFORT)
        self._info_publisher = self.create_publisher(CameraInfo, "camera/camera_info", BEST_EFFORT)
        self.create_polled_subscription(Odometry, "odom", self._on_odometry)
        if self._is_pair:
            self.create_polled_subscription(Odometry, "evader/odom", self._on_evader_odometry)
        else:
            self._set_up_virtual_evader()
        self.create_subscription(Engagement, "engagement", self._on_episode, LATCHED)
        self._frame_timer = self.create_timer(CONTROL_DT, self._publish_frame)
        self._publish_mount_transforms(policy_scenario.camera.tilt_deg)

    def _set_up_virtual_evader(self) -> None:
        prepare_routes(self._guard_scenario)
        self._evader_publisher = self.create_publisher(Odometry, "evader/odom", RELIABLE)
        self._path_publisher = self.create_publisher(Path, "evader/path", LATCHED)
        self._setpoint_publisher = self.create_publisher(PoseStamped, "evader/setpoint", RELIABLE)
        self.create_polled_subscription(PoseStamped, "evader/tracked", self._on_evader_pose)

    def collect_diagnostics(self) -> Diagnostics:
        frame_count, self._frame_count = self._frame_count, 0
        if frame_count:
            return OK, "rendering", {"hertz": frame_count}
        return WARN, f"no odometry newer than {STALE_SECONDS} s", {}

    def _publish_mount_transforms(self, tilt_deg: float) -> None:
        half_tilt = math.radians(tilt_deg) / 2
        tilt_quaternion = (math.cos(half_tilt), 0, -math.sin(half_tilt), 0)
        base_link, camera_link = self.get_frame_id("base_link"), self.get_frame_id("camera_link")
        transforms = [
            geometry.make_transform(self.make_header(parent), child, quaternion=quaternion)
            for parent, child, quaternion in (
                (base_link, camera_link, tilt_quaternion),
                (camera_link, self._optical_frame_id, _OPTICAL_QUATERNION),
            )
        ]
        publisher = self.create_publisher(TFMessage, "/tf_static", LATCHED)
        publisher.publish(TFMessage(transforms=transforms))

    def _on_odometry(self, message: Odometry) -> None:
        self._pursuer = geometry.read_pose(self.read_stamp(message.header), message.pose.pose)

    def _on_evader_odometry(self, message: Odometry) -> None:
        stamp = self.read_stamp(message.header)
        self._tracked_evader = geometry.read_pose(stamp, message.pose.pose)

    def _on_evader_pose(self, message: PoseStamped) -> None:
        self._tracked_evader = geometry.read_pose(self.read_stamp(message.header), message.pose)

    def _on_episode(self, message: Engagement) -> None:
        is_new = (message.seed, message.number) != (self._episode.seed, self._episode.number)
        if is_new and self._is_pair:
            self._camera.reset_episode(message.seed, message.number)
        elif is_new:
            self._publish_path(self._camera.predict_evader_trajectory(message.seed, message.number))
        self._episode = message
        if message.active:  # the first frame is due immediately
            self._frame_timer.reset()
            self._publish_frame()

    def _publish_path(self, trajectory: list[Pose]) -> None:
        now = time.monotonic()
        poses = [
            geometry.make_pose_stamped(self.make_header(MAP_FRAME, now + pose.stamp), pose)
            for pose in trajectory
        ]
        self._path_publisher.publish(Path(header=self.make_header(MAP_FRAME, now), poses=poses))

    def _publish_frame(self) -> None:
        self.poll_subscriptions()
        now, pursuer, evader = time.monotonic(), self._pursuer, self._tracked_evader
        # A new frame of a stale pose would hide the loss of odometry.
        if pursuer is None or now - pursuer.stamp > STALE_SECONDS:
            return
        if self._is_pair and (evader is None or now - evader.stamp > STALE_SECONDS):
            return
        if self._episode.active:
            self._camera.step(pursuer)
        frame = self._camera.render_frame(now, pursuer, evader)
        if not self._is_pair:  # before the images: their command is evaluated against this state
            self._publish_virtual_evader(now)
        image_header = self.make_header(self._optical_frame_id, now)
        self._depth_publisher.publish(_make_image(image_header, "32FC1", frame.depth))
        self._mask_publisher.publish(_make_image(image_header, "mono8", frame.mask * np.uint8(255)))
        self._camera_info.header = image_header
        self._info_publisher.publish(self._camera_info)
        self._frame_count += 1
        if evader and not self._is_pair:
            self._publish_evader_setpoint(now, pursuer, evader)

    def _publish_virtual_evader(self, stamp: float) -> None:
        header, child = self.make_header(MAP_FRAME, stamp), self.get_frame_id("evader")
        self._evader_publisher.publish(
            geometry.make_odometry(header, child, *self._camera.get_evader_state(stamp))
        )

    def _publish_evader_setpoint(self, stamp: float, pursuer: Pose, tracked_evader: Pose) -> None:
        """Lead an evader that another program flies towards the virtual evader."""
        if self._episode.active:
            goal, velocity_w = self._camera.get_evader_state(stamp)
            previous = self._evader_setpoint
            start = tracked_evader.position if previous is None else previous
            speed = float(np.linalg.norm(velocity_w))
            self._evader_setpoint = compute_evader_setpoint(
                self._guard_scenario, start, goal.position, speed, pursuer.position
            )
        if self._evader_setpoint is not None:
            header, pose = (
                self.make_header(MAP_FRAME, stamp),
                geometry.make_pose(self._evader_setpoint),
            )
            self._setpoint_publisher.publish(PoseStamped(header=header, pose=pose))
