"""The base class of Pursuit's nodes: parameters, frame IDs, timestamps and diagnostics."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.callback_groups import CallbackGroup
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from std_msgs.msg import Header

from pursuit_deploy.flight.scenarios import FlightScenarios, resolve_flight_scenarios
from pursuit_deploy.policy import Policy
from pursuit_sim.config.scenario import load_scenario
from pursuit_sim.utils.errors import InputError

MAP_FRAME = "map"  # origin on the floor at the room's centre, z up
# For sensor data, of which only the latest sample matters. It matches reliable publishers too.
BEST_EFFORT = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
RELIABLE = QoSProfile(depth=10)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_WARNING_SECONDS = 10  # a diagnostic warning that persists this long is also logged, once
_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "an integer",
    float: "a number with a decimal point",
    str: "a string",
}

Diagnostics = tuple[bytes, str, dict[str, Any]]  # level, message and values


class _PolledGroup(CallbackGroup):
    """Keeps its subscriptions out of the executor's wait set."""

    def can_execute(self, entity: object) -> bool:
        return False


class PursuitNode(Node):
    """`main` calls `set_up`, which a signal may interrupt, then `run`, which no signal does."""

    single_publisher_topics: tuple[str, ...] = ()  # a second publisher ends the flight

    def __init__(self, name: str, should_stop: Callable[[], bool]) -> None:
        super().__init__(name)
        self.read_parameter("network", False, "Whether other machines may reach this node")
        self.should_stop = should_stop
        self._status_history = deque([""], maxlen=_WARNING_SECONDS + 1)
        self._polled_subscriptions: list[Subscription] = []
        self.resources, self.node_executor = ExitStack(), SingleThreadedExecutor()
        self.node_executor.add_node(self)
        # A delay between the two clock readings can only reduce their difference.
        self._epoch_ns = max(time.time_ns() - time.monotonic_ns() for _ in range(9))
        self._diagnostics_publisher = self.create_publisher(
            DiagnosticArray, "/diagnostics", RELIABLE
        )
        self.create_timer(1.0, self._on_diagnostics_timer)

    def set_up(self) -> None:
        """Declare parameters, load files, compile kernels and connect."""
        raise NotImplementedError

    def collect_diagnostics(self) -> Diagnostics:
        """Return the node's status. Called once a second."""
        return OK, "running", {}

    def run(self) -> None:
        while not self.should_stop():
            self.node_executor.spin_once(0.1)

    def create_publisher(self, *arguments: Any, **options: Any) -> Publisher:
        """Omit rclpy's default QoS event handlers, each of which slows every executor wake-up."""
        options.setdefault("event_callbacks", PublisherEventCallbacks(use_default_callbacks=False))
        return super().create_publisher(*arguments, **options)

    def create_subscription(
        self,
        message_type: type,
        topic: str,
        callback: Callable[[Any], object],
        qos: QoSProfile,
        **options: Any,
    ) -> Subscription:
        """Omit the default QoS event handlers for `BEST_EFFORT`, which matches any publisher."""
        if qos is BEST_EFFORT:
            options["event_callbacks"] = SubscriptionEventCallbacks(use_default_callbacks=False)
        return super().create_subscription(message_type, topic, callback, qos, **options)

    def create_polled_subscription(
        self, message_type: type, topic: str, callback: Callable[[Any], None]
    ) -> None:
        """Subscribe to the latest sample of `topic`. Only `poll_subscriptions` runs `callback`.

        For a 100 Hz topic that a slower timer reads, this avoids an executor wake-up per message.
        """
        self._polled_subscriptions.append(
            self.create_subscription(
                message_type, topic, callback, BEST_EFFORT, callback_group=_PolledGroup()
            )
        )

    def poll_subscriptions(self) -> None:
        for subscription in self._polled_subscriptions:
            if sample := subscription.handle.take_message(subscription.msg_type, False):
                subscription.callback(sample[0])

    def read_parameter[T: (bool, int, float, str)](
        self, name: str, default: T, description: str
    ) -> T:
        """Declare a parameter and return its value. It is read only once, so it is read-only."""
        descriptor = ParameterDescriptor(description=description, read_only=True)
        try:
            return self.declare_parameter(name, default, descriptor).value
        except ParameterException:
            raise InputError(f"{name} must be {_TYPE_DESCRIPTIONS[type(default)]}") from None

    def read_scenario_override(self) -> str | None:
        return self.read_parameter("scenario", "", "A scenario that replaces the policy's") or None

    def read_room_path(self) -> str | None:
        return self.read_parameter("room", "", "The measured room, as a scenario file") or None

    def read_evader_source(self) -> str | None:
        return self.read_parameter("evader", "", "A behaviour's name or a trajectory file") or None

    def load_policy(self) -> Policy:
        description = "An .onnx file, a run directory or a shipped policy's name"
        return Policy(self.read_parameter("policy", "flight-random", description))

    def load_scenarios(self) -> FlightScenarios:
        policy, override = self.load_policy(), self.read_scenario_override()
        scenario = policy.resolve_scenario(override) if override else policy.scenario
        room_path = self.read_room_path()
        return resolve_flight_scenarios(scenario, load_scenario(room_path) if room_path else None)

    def get_frame_id(self, name: str) -> str:
        """Prefix `name` with the namespace, because all pursuers publish on the same /tf."""
        return f"{self.get_namespace()}/{name}".lstrip("/")

    def make_header(self, frame_id: str, stamp: float | None = None) -> Header:
        """Build a header. `stamp` is in `time.monotonic` seconds, by default the current time."""
        nanoseconds = round(1e9 * (time.monotonic() if stamp is None else stamp))
        sec, nanosec = divmod(self._epoch_ns + nanoseconds, 10**9)
        return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)

    def read_stamp(self, header: Header) -> float:
        """Return the header's stamp in `time.monotonic` seconds."""
        return (header.stamp.sec * 10**9 + header.stamp.nanosec - self._epoch_ns) / 1e9

    def _on_diagnostics_timer(self) -> None:
        self._require_single_publishers()
        level, message, values = self.collect_diagnostics()
        history = self._status_history
        history.append(message)
        if level == WARN and history.count(message) == _WARNING_SECONDS and history[0] != message:
            self.get_logger().warning(message)
        status = DiagnosticStatus(
            level=level,
            name=self.get_fully_qualified_name(),
            message=message,
            hardware_id=self.get_frame_id("pursuer"),
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        self._diagnostics_publisher.publish(
            DiagnosticArray(header=self.make_header(""), status=[status])
        )

    def _require_single_publishers(self) -> None:
        for topic in map(self.resolve_topic_name, self.single_publisher_topics):
            if (publisher_count := self.count_publishers(topic)) > 1:
                raise InputError(
                    f"{topic} has {publisher_count} publishers, and the limit is 1: "
                    "give each pursuer a separate namespace"
                )
