"""Publishes a flight's telemetry: each drone's odometry, TF, battery and phase, and the status."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from geometry_msgs.msg import PoseStamped, TransformStamped
from nav_msgs.msg import Odometry
from pursuit_msgs.msg import Status
from sensor_msgs.msg import BatteryState
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from pursuit_deploy.flight.messages import Phase
from pursuit_deploy.flight.session import FlightSession
from pursuit_deploy.flight.vehicle.state_machine import Vehicle
from pursuit_hardware.telemetry import ActuationSample, Health, Pose, State
from pursuit_nodes import geometry
from pursuit_nodes.node import LATCHED, MAP_FRAME, RELIABLE, PursuitNode

_STATUS_PERIOD_SECONDS = 0.1
_UNMEASURED_BATTERY_FIELDS = ("temperature", "current", "charge", "capacity", "design_capacity")


def _replace_none(value: float | None) -> float:
    return math.nan if value is None else float(value)


class _DronePublisher:
    """One drone's topics. `prefix` precedes their names, and the name of its body frame."""

    def __init__(self, node: PursuitNode, vehicle: Vehicle, prefix: str) -> None:
        self._node, self._vehicle = node, vehicle
        self._odom_frame_id = node.get_frame_id("odom")
        self._body_frame_id = node.get_frame_id(f"{prefix}base_link")
        self._odometry_publisher = node.create_publisher(Odometry, f"{prefix}odom", RELIABLE)
        self._battery_publisher = node.create_publisher(BatteryState, f"{prefix}battery", RELIABLE)
        self._phase_publisher = node.create_publisher(String, f"{prefix}phase", LATCHED)
        self._phase: Phase | None = None
        self._health: Health | None = None
        self._state: State | None = None

    def publish_changes(self) -> TransformStamped | None:
        """Publish what has changed since the last call. Return the transform of a new state."""
        vehicle, transform = self._vehicle, None
        if (state := vehicle.link.state) is not self._state:
            self._state, transform = state, self._publish_state(state)
        if (phase := vehicle.phase) != self._phase:
            self._phase = phase
            self._phase_publisher.publish(String(data=str(phase)))
        if (health := vehicle.link.health) is not self._health:
            self._health = health
            self._publish_health(health)
        return transform

    def _publish_state(self, state: State) -> TransformStamped:
        header, child = (
            self._node.make_header(self._odom_frame_id, state.stamp),
            self._body_frame_id,
        )
        self._odometry_publisher.publish(
            geometry.make_odometry(header, child, state, state.velocity_w, state.rates_b)
        )
        return geometry.make_transform(header, child, state.position, state.quaternion)

    def _publish_health(self, health: Health) -> None:
        battery = BatteryState(
            header=self._node.make_header(self._body_frame_id, health.stamp),
            voltage=float(health.battery_volts),
            percentage=math.nan,
            power_supply_technology=BatteryState.POWER_SUPPLY_TECHNOLOGY_LIPO,
            present=True,
            **dict.fromkeys(_UNMEASURED_BATTERY_FIELDS, math.nan),
        )
        self._battery_publisher.publish(battery)


class TelemetryPublisher:
    """Uses a separate thread, because `publish` may block and the links' threads must not."""

    def __init__(self, node: PursuitNode, session: FlightSession) -> None:
        self._node, self._session = node, session
        self._drone_publishers = [
            _DronePublisher(node, vehicle, prefix)
            for vehicle, prefix in zip(session.vehicles, ("", "evader/"), strict=False)
        ]
        self._transform_publisher = node.create_publisher(TFMessage, "/tf", RELIABLE)
        self._evader_publisher = node.create_publisher(PoseStamped, "evader/tracked", RELIABLE)
        self._status_publisher = node.create_publisher(Status, "status", RELIABLE)
        # The drone's estimate is in the map frame and does not drift, so odom coincides with map.
        identity = geometry.make_transform(node.make_header(MAP_FRAME), node.get_frame_id("odom"))
        frame = session.vehicle.link.tracker_frame
        tracker = geometry.make_transform(
            node.make_header(MAP_FRAME),
            node.get_frame_id("tracker"),
            frame.origin,
            frame.to_room_quaternion(geometry.IDENTITY_QUATERNION),
        )
        static_publisher = node.create_publisher(TFMessage, "/tf_static", LATCHED)
        static_publisher.publish(TFMessage(transforms=[identity, tracker]))
        self._state_received, self._stop_requested = threading.Event(), False

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        link = self._session.vehicle.link
        previous_callback = link.on_telemetry

        def on_telemetry(sample: State | ActuationSample | Health) -> None:
            previous_callback(sample)
            if isinstance(sample, State):
                self._state_received.set()

        link.on_telemetry = on_telemetry
        thread = threading.Thread(target=self._publish_until_stopped, name="telemetry", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop_requested = True
            thread.join(1.0)

    def _publish_until_stopped(self) -> None:
        """Publish both drones after each state of the pursuer, and at 20 Hz if it is silent."""
        vehicle = self._session.vehicle
        published_evader, status_deadline = None, 0.0
        while not self._stop_requested:
            self._state_received.wait(0.05)
            self._state_received.clear()
            transforms = [publisher.publish_changes() for publisher in self._drone_publishers]
            if (evader := vehicle.evader_gate.last) and evader is not published_evader:
                transforms.append(self._publish_tracked_evader(published_evader := evader))
            if new_transforms := [transform for transform in transforms if transform]:
                self._transform_publisher.publish(TFMessage(transforms=new_transforms))
            if (now := time.monotonic()) >= status_deadline:
                status_deadline = max(status_deadline + _STATUS_PERIOD_SECONDS, now)
                self._publish_status()

    def _publish_tracked_evader(self, pose: Pose) -> TransformStamped:
        """Publish the pose of an evader that another program flies, and return its transform."""
        node = self._node
        self._evader_publisher.publish(
            geometry.make_pose_stamped(node.make_header(MAP_FRAME, pose.stamp), pose)
        )
        header = node.make_header(node.get_frame_id("odom"), pose.stamp)
        child = node.get_frame_id("evader/base_link")
        return geometry.make_transform(header, child, pose.position, pose.quaternion)

    def _publish_status(self) -> None:
        vehicle, runner = self._session.vehicle, self._session.episode_runner
        evader, result = vehicle.evader_pose, runner.latest_result
        status = Status(
            header=self._node.make_header(MAP_FRAME),
            engagement=result.episode if result and vehicle.phase == Phase.PURSUE else Status.IDLE,
            separation=_replace_none(
                math.dist(vehicle.link.state.position, evader.position) if evader else None
            ),
            min_separation=_replace_none(result.min_separation if result else None),
            intervention_count=int(result.intervention_count) if result else 0,
            is_braking=bool(runner.is_braking),
            follow_fraction=_replace_none(result.follow_fraction if result else None),
        )
        self._status_publisher.publish(status)
