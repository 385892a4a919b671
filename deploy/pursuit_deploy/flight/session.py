"""A flight in one process: connects links, tracker, vehicles, camera, policy runner and log."""

import math
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np

from pursuit_deploy.flight.config import FlightConfig
from pursuit_deploy.flight.contact_monitor import ContactMonitor
from pursuit_deploy.flight.episodes.episode_monitor import EpisodeMonitor
from pursuit_deploy.flight.episodes.episode_result import summarise_episodes
from pursuit_deploy.flight.episodes.runner import EpisodeListener, EpisodeRunner
from pursuit_deploy.flight.messages import Phase
from pursuit_deploy.flight.offline_check import run_offline_check
from pursuit_deploy.flight.pair.coordinator import Fleet, Pair
from pursuit_deploy.flight.perception.virtual_camera import VirtualCamera
from pursuit_deploy.flight.policy_runner import PolicyRunner
from pursuit_deploy.flight.safety.guard import Guard
from pursuit_deploy.flight.safety.preflight import Check, run_pair_preflight, run_preflight
from pursuit_deploy.flight.safety.route_planner import prepare_routes
from pursuit_deploy.flight.scenarios import to_external_evader
from pursuit_deploy.flight.timing import TICK, reduce_interpreter_latency, sleep_until
from pursuit_deploy.flight.vehicle.state_machine import Vehicle
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.writer import FlightLog
from pursuit_deploy.policy import Policy
from pursuit_hardware.frames import TrackerFrame
from pursuit_hardware.mocap.tracker import Tracker
from pursuit_hardware.radio.link import Link
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import CONTROL_DT
from pursuit_sim.utils.errors import InputError, RunError
from pursuit_sim.utils.signals import capture_signals

MAX_EPISODES = 10_000
_MAX_PREFLIGHT_AGE = 1.0  # s, after which a flight repeats the preflight


class FlightSession:
    """Validates its arguments on construction (see `FlightConfig`), and connects on entry.

    `vehicle` is the pursuer, and `evader_vehicle` the second drone of a pair. `fleet` commands all
    of `vehicles` together.
    """

    fleet: Fleet
    vehicles: tuple[Vehicle, ...]

    def __init__(
        self,
        policy: Policy | None,
        uri: str,
        room: str | Path | None = None,
        mocap: str | None = None,
        body: str | None = None,
        evader_body: str | None = None,
        seed: int = 0,
        identify: bool = False,
        scenario: str | Scenario | None = None,
        given_poses: tuple[bool, bool] = (False, False),
        up_axis: str = "z",
        evader_uri: str | None = None,
        evader: str | Path | None = None,
    ) -> None:
        self.config = FlightConfig(
            policy=policy,
            uri=uri,
            room_path=room,
            mocap=mocap,
            body=body,
            evader_body=evader_body,
            seed=seed,
            identify=identify,
            scenario_override=scenario,
            given_poses=given_poses,
            up_axis=up_axis,
            evader_uri=evader_uri,
            evader=evader,
        )
        self.evader_uri = evader_uri
        self.uri, self.is_real, self.log = uri, self.config.is_real, FlightLog()
        self.checks: list[Check] = []
        self._identify = identify  # a remote session sets it for each request
        self._offline_checks: list[Check] = []  # one, if a random-room policy is to fly
        self._checked_at = -math.inf
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        config, guard_scenario = self.config, self.config.guard_scenario
        if config.policy and config.base_scenario.random_rooms and not config.identify:
            self._offline_checks = [
                run_offline_check(config.policy, config.offline_scenario, config.room_path)
            ]
        # Compile before connecting: compilation would distort the link's measurements.
        monitor = EpisodeMonitor(config.policy_scenario)
        # Outside a pair's episodes, each drone keeps clear of the other by the cautious rule.
        drone_scenario = to_external_evader(guard_scenario)
        guard = Guard(drone_scenario)
        pair_guard = Guard(guard_scenario) if config.is_pair else None
        on_episode = self._create_episode_listener()
        prepare_routes(guard_scenario)
        with ExitStack() as cleanup:
            frame = TrackerFrame.from_room(guard_scenario.room)
            poses = config.has_external_poses, config.up_axis
            link = cleanup.enter_context(closing(Link(self.uri, frame, self.evader_uri)))
            vehicle = Vehicle(link, drone_scenario, guard, self.log, *poses)
            self.fleet, self.vehicles = vehicle, (vehicle,)
            if pair_guard and self.evader_uri:
                link = cleanup.enter_context(closing(Link(self.evader_uri, frame, self.uri)))
                guard, log = Guard(drone_scenario), self.log.evader
                evader = Vehicle(link, drone_scenario, guard, log, *poses, "evader", vehicle.lock)
                self.fleet = Pair(vehicle, evader, guard_scenario, pair_guard, self.log)
                self.vehicles = vehicle, evader
            self._contact_monitor = cleanup.enter_context(
                closing(ContactMonitor(self.vehicles, self.fleet.fail_flight))
            )
            self.episode_runner = EpisodeRunner(
                self.fleet, monitor, config.seed, on_episode, guard_scenario, self.log
            )
            if config.mocap:
                bodies = {config.body: vehicle.on_pose, config.evader_body: vehicle.on_evader_pose}
                listeners = {name: on_pose for name, on_pose in bodies.items() if name is not None}
                cleanup.callback(Tracker(config.mocap, self.uri, listeners).close)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()  # `run_flight` returns or raises only after the landing

    @property
    def vehicle(self) -> Vehicle:
        return self.vehicles[0]

    @property
    def evader_vehicle(self) -> Vehicle | None:
        return self.vehicle.evader

    @property
    def failure(self) -> str | None:
        """The first reason for which the flight was aborted."""
        return self.fleet.failure

    @property
    def is_ending(self) -> bool:
        return self.fleet.is_ending

    def land(self, failure: str | None = None) -> None:
        self.fleet.land(failure)

    def stop_motors(self) -> None:
        self.fleet.stop_motors()

    def _create_episode_listener(self) -> EpisodeListener:
        """Create the camera and the policy runner, and return the callback that runs them."""
        self._camera = VirtualCamera(self.config.policy_scenario)
        if self.config.policy:
            self.policy_runner = PolicyRunner(self.config.policy)
        return self._run_policy_loop

    def _run_policy_loop(self, episode_index: int, is_active: bool) -> None:
        vehicle, camera, runner = self.vehicle, self._camera, self.episode_runner
        if not is_active:
            camera.reset_episode(self.config.seed, episode_index)
        deadline = time.monotonic()
        while vehicle.phase == Phase.PURSUE:
            now, state = time.monotonic(), vehicle.link.state
            camera.step(state)
            frame = camera.render_frame(now, state, vehicle.evader_pose)
            runner.on_virtual_evader(*camera.get_evader_state(now))
            runner.on_command(self.policy_runner.compute_command(frame))
            time.sleep(0.001)  # lets the radio thread send the packet before the frame is logged
            self.log.add_frame(frame)
            deadline = sleep_until(deadline + CONTROL_DT)

    @property
    def _checks_passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def run_preflight(self) -> bool:
        """Run the checks, store them in `checks`, and return whether all passed."""
        scenario = self.vehicle.envelope_scenario if self._identify else self.config.guard_scenario
        offline_checks = [] if self._identify else self._offline_checks
        if self.config.is_pair:
            self.checks = offline_checks + run_pair_preflight(self.vehicles, scenario)
        else:
            self.checks = offline_checks + run_preflight(self.vehicle, scenario)
        self._checked_at = time.monotonic()
        return self._checks_passed

    def run_flight(
        self,
        episode_count: int,
        log_path: Path | None,
        go: bool = False,
        on_status: Callable[[], None] | None = None,
        hold_when_idle: bool = False,
    ) -> dict[str, Any]:
        """Run the preflight, take off, fly the episodes and land. Call `on_status` at 10 Hz.

        Signals and exceptions land the drone first. A real drone needs the operator's `go`.
        With `hold_when_idle` the drone holds position after the episodes, until told to land.
        """
        if self.is_real and not go:
            raise InputError(f"{self.uri} may be a real drone, so it needs the operator's go")
        self._validate_flight(episode_count, log_path)
        if self.fleet.phase == Phase.DONE:
            raise RunError("this flight is over: the drone needs a restart, then a new connection")
        is_recent = time.monotonic() - self._checked_at < _MAX_PREFLIGHT_AGE
        if not (self._checks_passed if is_recent else self.run_preflight()):
            raise RunError(self._format_failed_checks())
        self.episode_runner.requested_count = episode_count
        if log_path:
            policy = self.config.policy
            self.log.open(log_path, self._build_log_metadata(), policy.content if policy else None)
        # Ctrl-Z and Ctrl-\ would otherwise suspend or kill the process while the drone is airborne.
        with (
            capture_signals(signal.SIGTSTP, signal.SIGQUIT) as signals,
            reduce_interpreter_latency(),
        ):
            control_thread = threading.Thread(
                target=self._run_control_loop, args=(signals,), name="control"
            )
            control_thread.start()
            try:
                if self._identify:
                    self.vehicle.start_identification()
                else:
                    threading.Thread(
                        target=self.episode_runner.run_episodes, args=(hold_when_idle,), daemon=True
                    ).start()
                while control_thread.is_alive():
                    control_thread.join(0.1)
                    self._contact_monitor.poll_emulators()
                    if on_status:
                        on_status()
            finally:
                self.land("the program failed")
                control_thread.join()
                self.log.close()
        return self._build_summary(log_path)

    def _run_control_loop(self, signals: list[int]) -> None:
        """Step the vehicles until the flight ends. No other thread feeds the watchdog."""
        deadline = time.monotonic()
        while self.fleet.phase != Phase.DONE:
            if signals:
                self.land()
            self.fleet.step()
            deadline = sleep_until(deadline + TICK)

    def _validate_flight(self, episode_count: int, log_path: Path | None) -> None:
        if not 0 <= episode_count <= MAX_EPISODES:
            raise InputError(
                f"trials must be between 0 and {MAX_EPISODES:,}, not {episode_count:,}"
            )
        if self.is_real and log_path is None:
            raise InputError(f"{self.uri} may be a real drone, whose flights are always recorded")
        if log_path and log_path.is_file():
            raise InputError(f"{log_path} exists, and a flight log is never overwritten")

    def _format_failed_checks(self) -> str:
        failed = [f"{check.name}: {check.detail}" for check in self.checks if not check.passed]
        return "the preflight failed. " + "; ".join(failed)

    def _build_log_metadata(self) -> dict[str, Any]:
        config, link = self.config, self.vehicle.link
        drones = [{"device": v.link.device_name, "release": v.link.release} for v in self.vehicles]
        return {
            schema.VERSION_KEY: version("pursuit"),
            schema.URI_KEY: self.uri,
            schema.DRONE_KEY: drones[0],
            schema.EVADER_URI_KEY: self.evader_uri,
            schema.EVADER_DRONE_KEY: drones[1] if config.is_pair else None,
            schema.SHARED_RADIO_KEY: link.shares_radio,
            schema.SEED_KEY: config.seed,
            schema.POLICY_KEY: config.policy.metadata if config.policy else None,
            schema.ROOM_KEY: config.guard_scenario.model_dump(mode="json"),
            schema.PREFLIGHT_KEY: [vars(check) for check in self.checks],
        }

    def _build_summary(self, log_path: Path | None) -> dict[str, Any]:
        results, latencies = list(self.episode_runner.results), self.log.latencies
        summary = summarise_episodes(self.config.policy_scenario, results)
        contacts = self._contact_monitor.contacts
        return summary | {
            "failure": self.failure,
            "contact": contacts[0] if contacts else None,
            "contacts": max(summary["contacts"], len(contacts)),
            "latency_p99_ms": 1000 * float(np.percentile(latencies, 99)) if latencies else None,
            "deadlines_missed": self.episode_runner.deadlines_missed,
            "log": log_path and str(log_path),
            "log_problem": self.log.error,
        }
