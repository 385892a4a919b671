"""The crazyflie node: the guard, the flight sequence and the cflib links, for one flight."""

import re
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
from nav_msgs.msg import Odometry
from pursuit_msgs import msg
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_msgs.msg import String
from std_srvs.srv import Trigger

from pursuit_deploy.flight.messages import Command, Frame
from pursuit_deploy.flight.remote_session import REQUESTS, RemoteFlightSession
from pursuit_deploy.flight.result import save_result
from pursuit_deploy.policy import Policy
from pursuit_hardware.radio.uri import is_emulated
from pursuit_nodes.geometry import read_odometry
from pursuit_nodes.node import (
    BEST_EFFORT,
    ERROR,
    LATCHED,
    MAP_FRAME,
    OK,
    RELIABLE,
    WARN,
    Diagnostics,
    PursuitNode,
)
from pursuit_nodes.pose_sources import PoseSources
from pursuit_nodes.telemetry_publisher import TelemetryPublisher
from pursuit_sim.constants import IMAGE_SIZE
from pursuit_sim.utils.errors import InputError, RunError

_OPTION = re.compile(r"pursuit .*|(?<!\S)--([a-z-]+)")  # the first alternative skips a command


class CrazyflieNode(PursuitNode):
    single_publisher_topics = ("command", "engagement", "odom")
    _session: RemoteFlightSession

    def set_up(self) -> None:
        policy, self._result_path = self.load_policy(), self._read_result_path()
        self._uri, evader_uri = self._read_uris()
        pose_sources = PoseSources(self, is_pair=bool(evader_uri))
        self._seed = self.read_parameter("seed", 0, "The seed of the episodes")
        self._episode_publisher = self.create_publisher(msg.Engagement, "engagement", LATCHED)
        try:
            self._session = session = self._create_session(policy, evader_uri, pose_sources)
        except InputError as error:
            raise InputError(_OPTION.sub(self._rename_option, str(error))) from None
        self.resources.enter_context(session)
        # The executor runs callbacks in creation order. A command is the most urgent message, but
        # is evaluated against the evader state of its frame.
        if not evader_uri:
            self.create_subscription(Odometry, "evader/odom", self._on_virtual_evader, BEST_EFFORT)
        self.create_subscription(msg.Command, "command", self._on_command, RELIABLE)
        pose_sources.connect_vehicle(session.vehicle)
        self.create_subscription(msg.Observation, "observation", self._on_observation, RELIABLE)
        group = ReentrantCallbackGroup()  # `stop` must not wait for a preflight
        for name in REQUESTS:
            handler = partial(self._handle_request, name)
            self.create_service(Trigger, name, handler, callback_group=group)
        self.resources.enter_context(TelemetryPublisher(self, session).run_in_background())

    def _create_session(
        self, policy: Policy, evader_uri: str, pose_sources: PoseSources
    ) -> RemoteFlightSession:
        evader_source = self.read_evader_source()
        has_external_camera = self.read_parameter(
            "own_camera", False, "Whether an external camera shows a real evader"
        )
        if evader_source and has_external_camera and not evader_uri:
            raise InputError(
                "evader has no effect with an external camera, unless Pursuit flies a pair: "
                "remove it, or give evader_uri"
            )
        return RemoteFlightSession(
            policy,
            self._uri,
            self._publish_episode,
            log_path=self._read_log_path(),
            autostart=self.read_parameter(
                "autostart", False, "Whether to fly without a request; refused for a real drone"
            ),
            episodes_per_request=self.read_parameter("trials", 1, "Episodes per request"),
            external_camera=has_external_camera,
            room=self.read_room_path(),
            scenario=self.read_scenario_override(),
            seed=self._seed,
            given_poses=pose_sources.has_poses,
            mocap=pose_sources.mocap,
            body=pose_sources.mocap_bodies[0],
            evader_body=pose_sources.mocap_bodies[1],
            up_axis=pose_sources.up_axis,
            evader_uri=evader_uri or None,
            evader=evader_source,
        )

    def _rename_option(self, match: re.Match[str]) -> str:
        """Return an option of `pursuit fly` as the launch argument of that name, if one exists."""
        name = (match[1] or "").replace("-", "_")
        return f"{name}:=" if name and self.has_parameter(name) else match[0]

    def _read_result_path(self) -> Path | None:
        result = self.read_parameter("result", "", "A JSON file for the outcome of each episode")
        if not result:
            return None
        if (path := Path(result).expanduser()).exists():
            raise InputError(f"the result file {result} exists: give another path in result")
        return path

    def _read_log_path(self) -> Path | None:
        log = self.read_parameter("log", "", "The flight log's path, which enables recording")
        is_real = not is_emulated(self._uri)
        if self.read_parameter("record", is_real or bool(log), "Whether to write a flight log"):
            file_name = self.get_frame_id(time.strftime("%Y%m%d-%H%M%S.mcap")).replace("/", "-")
            return Path(log or f"flights/{file_name}").expanduser()
        if log:
            raise InputError(f"log is {log}, but record is false: remove one of them")
        return None

    def _read_uris(self) -> tuple[str, str]:
        """Return the URIs of the pursuer and the evader. The second is empty except for a pair."""
        uri = self.read_parameter("uri", "", "The cflib URI; by default the sim bridge's")
        evader_uri = self.read_parameter("evader_uri", "", "The cflib URI of a pair's evader")
        if uri:
            return uri, evader_uri
        if evader_uri:
            raise InputError("evader_uri needs uri, the pursuer's URI")
        self.get_logger().info("Waiting for the emulator; its first start compiles for a minute.")
        return self._wait_for_emulator_uri("sim/uri"), self._wait_for_emulator_uri("sim/evader_uri")

    def _wait_for_emulator_uri(self, topic: str) -> str:
        messages: list[String] = []
        subscription = self.create_subscription(String, topic, messages.append, LATCHED)
        while not messages:
            if self.should_stop():
                raise RunError(f"the launcher exited before {topic} was published")
            self.node_executor.spin_once(0.1)
        self.destroy_subscription(subscription)
        if (uri := messages[0].data) and not is_emulated(uri):
            raise InputError(f"{topic} is {uri}, which is not an emulator URI")
        return uri

    def collect_diagnostics(self) -> Diagnostics:
        if not hasattr(self, "_session"):
            return WARN, "waiting for the emulator", {}
        session, warning = self._session, self._session.readiness_problem
        values: dict[str, object] = {"log": session.log_path}
        uris = session.uri, session.evader_uri
        for prefix, uri, vehicle in zip(("", "evader_"), uris, session.vehicles, strict=False):
            values[f"{prefix}uri"] = uri
            values[f"{prefix}battery_volts"] = round(vehicle.link.health.battery_volts, 2)
            values[f"{prefix}round_trip_ms"] = round(1000 * vehicle.link.round_trip_seconds)
        level = ERROR if session.failure else WARN if warning else OK
        return level, session.failure or warning or str(session.vehicle.phase), values

    def run(self) -> None:
        finished = threading.Event()
        executor_thread = threading.Thread(target=self._spin_until, args=(finished,), daemon=True)
        executor_thread.start()
        try:
            result = self._session.serve_requests(self.get_logger().info)
        finally:
            time.sleep(0.2)  # lets the last service response and the last phase be sent
            finished.set()
            executor_thread.join(1.0)
        if result and self._result_path:
            save_result(self._result_path, result, self._session)
        if failure := self._session.failure:
            raise RunError(f"the flight was aborted: {failure}")

    def _spin_until(self, finished: threading.Event) -> None:
        """Continue after any exception, because landing requires poses."""
        while not finished.is_set():
            try:
                self.node_executor.spin_once(0.02)
            except InputError as error:
                self._session.land(str(error))
            except Exception as error:
                self._session.land(f"a fault in Pursuit: {error!r}")
            if self.should_stop():
                self._session.land()

    async def _handle_request(
        self, name: str, _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        future = Future(executor=self.node_executor)
        self._session.submit_request(name, lambda *reply: future.set_result(reply))
        response.success, response.message = await future
        return response

    def _publish_episode(self, episode_index: int, active: bool) -> None:
        header = self.make_header(MAP_FRAME)
        self._episode_publisher.publish(
            msg.Engagement(header=header, seed=self._seed, number=episode_index, active=active)
        )

    def _on_virtual_evader(self, message: Odometry) -> None:
        pose, velocity_w = read_odometry(self.read_stamp(message.header), message)
        self._session.episode_runner.on_virtual_evader(pose, velocity_w)

    def _on_command(self, message: msg.Command) -> None:
        command = Command(self.read_stamp(message.header), message.engagement, message.action)
        self._session.on_command(command, message.policy)
        time.sleep(0.001)  # lets the radio threads send their packets before the next callback

    def _on_observation(self, message: msg.Observation) -> None:
        depth = np.frombuffer(message.depth, np.float32).reshape(IMAGE_SIZE, IMAGE_SIZE)
        mask = np.frombuffer(message.mask, np.uint8).reshape(depth.shape)
        self._session.log.add_frame(
            Frame(self.read_stamp(message.header), message.engagement, depth, mask)
        )
