"""The sim_bridge node: runs the emulator, and publishes its true poses as motion capture."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from geometry_msgs.msg import PoseStamped
from std_msgs.msg import String
from std_srvs.srv import Trigger

from pursuit_hardware.emulator.client import EmulatorClient, emulator_process
from pursuit_hardware.emulator.crazyflie import require_platform
from pursuit_hardware.emulator.server import DRONE_BODY, EVADER_BODY
from pursuit_hardware.radio.uri import is_emulated
from pursuit_nodes.geometry import make_pose
from pursuit_nodes.node import BEST_EFFORT, ERROR, LATCHED, OK, Diagnostics, PursuitNode
from pursuit_nodes.pose_sources import EMULATOR_POSE_TOPICS
from pursuit_sim.utils.errors import InputError, RunError

_LANDING_TIMEOUT_SECONDS = 45.0


class SimBridgeNode(PursuitNode):
    def set_up(self) -> None:
        emulator_scenario = self.load_scenarios().guard_scenario
        uri = self.read_parameter("uri", "", "A running emulator's URI; by default, start one")
        evader_uri = self.read_parameter("evader_uri", "", "The URI of its second drone, if any")
        faults = self.read_parameter("faults", "", "Comma-separated faults for a new emulator")
        if not uri:
            require_platform(emulator_scenario)
            emulator = self.resources.enter_context(
                emulator_process(emulator_scenario, False, filter(None, faults.split(",")))
            )
            uri, evader_uri = emulator.uri, emulator.evader_uri or ""
        uris = {"uri": uri, "evader_uri": evader_uri}
        for name, value in uris.items():
            if value and not is_emulated(value):
                raise InputError(f"{name} must be an emulator's, udp://127.0.0.1:PORT, not {value}")
        self._truth_clients = [
            self.resources.enter_context(closing(EmulatorClient(value)))
            for value in filter(None, uris.values())
        ]
        self._pose_client = self.resources.enter_context(closing(EmulatorClient(uri)))
        self._pose_publishers = {
            body: self.create_publisher(PoseStamped, topic, BEST_EFFORT)
            for body, topic in zip((DRONE_BODY, EVADER_BODY), EMULATOR_POSE_TOPICS, strict=True)
        }
        # An emulator that is behind real time responds late, which must not delay the poses.
        self._thread_pool = self.resources.enter_context(ThreadPoolExecutor(1))
        self._truth_future = self._thread_pool.submit(self._request_truths)
        self._truths: list[dict[str, Any]] = []  # one for each drone, pursuer first
        self._contact: str | None = None  # the description of the first contact
        self._land_client = self.create_client(Trigger, "land")
        for name, value in uris.items():
            self.create_publisher(String, f"sim/{name}", LATCHED).publish(String(data=value))

    def collect_diagnostics(self) -> Diagnostics:
        values = {
            prefix + key: value
            for prefix, truth in zip(("", "evader_"), self._truths, strict=False)
            for key, value in truth.items()
        }
        return ERROR if self._contact else OK, values.pop("stage", "starting"), values

    def run(self) -> None:
        try:
            while not (self.should_stop() or self._contact):
                self._relay_poses()
            self._land_client.call_async(Trigger.Request())  # in case no landing was requested
            deadline = time.monotonic() + _LANDING_TIMEOUT_SECONDS
            self._update_truth()  # the pending response may predate a take-off
            self._update_truth()
            while self._is_in_flight() and time.monotonic() < deadline:
                self._relay_poses()
        except OSError:
            raise RunError(f"the emulator at {self._pose_client.uri} does not respond") from None
        if self._contact:
            raise RunError(self._contact)

    def _request_truths(self) -> list[dict[str, Any]]:
        return [client.truth() for client in self._truth_clients]

    def _update_truth(self) -> None:
        """Wait for the pending ground-truth request, start the next, and log the first contact."""
        self._truths = self._truth_future.result()
        self._truth_future = self._thread_pool.submit(self._request_truths)
        for truth in self._truths:
            if truth["contact"] and not self._contact:
                drone_name = truth["role"] if len(self._truths) > 1 else "drone"
                self._contact = f"the emulated {drone_name} touched {truth['contact']}"
                self.get_logger().error(f"Contact: {self._contact}")

    def _is_in_flight(self) -> bool:
        return any(not truth["grounded"] or truth["stage"] == "flying" for truth in self._truths)

    def _relay_poses(self) -> None:
        """Publish 10 tracker frames (0.1 s), then run one pending callback."""
        for _ in range(10):
            for body, values in self._pose_client.watch().items():
                pose = make_pose(values[:3], values[3:])
                message = PoseStamped(
                    header=self.make_header(self.get_frame_id("tracker")), pose=pose
                )
                self._pose_publishers[body].publish(message)
        if self._truth_future.done():
            self._update_truth()
        self.node_executor.spin_once(0)
