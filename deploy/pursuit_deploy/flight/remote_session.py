"""A flight that is driven by requests, with the camera and the policy in other processes."""

import queue
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from pursuit_deploy.flight.episodes.runner import EpisodeListener
from pursuit_deploy.flight.messages import IDLE, Command, Phase
from pursuit_deploy.flight.policy_runner import compute_policy_digest
from pursuit_deploy.flight.safety.localisation_monitor import STALE_SECONDS
from pursuit_deploy.flight.safety.preflight import Check
from pursuit_deploy.flight.scenarios import require_trained_room
from pursuit_deploy.flight.session import FlightSession
from pursuit_deploy.policy import Policy
from pursuit_sim.constants import CONTROL_HZ
from pursuit_sim.utils.errors import InputError, RunError

REQUESTS = ("check", "take_off", "pursue", "identify", "land", "stop")
_MIN_COMMAND_HZ = 0.8 * CONTROL_HZ
_COMMAND_TIMEOUT = 1.0  # s without a command between episodes, after which the drone lands
_LOOP_DELAY = 0.01  # s of the trained delay reserved for the log period
_AUTOSTART_TIMEOUT = 20.0  # s of retries: a preflight may fail under start-up load
_NO_COMMANDS = "no command arrives: see the diagnostics of the policy node"

Reply = Callable[[bool, str], None]  # whether a request was accepted, and a status message


class RemoteFlightSession(FlightSession):
    """`serve_requests` runs it. `submit_request` and `on_command` are thread-safe and non-blocking.

    On a real drone, the request to take off or to identify is the operator's go.
    """

    def __init__(
        self,
        policy: Policy,
        uri: str,
        on_episode: EpisodeListener,
        log_path: Path | None,
        autostart: bool = False,
        episodes_per_request: int = 1,
        external_camera: bool = False,
        **arguments: Any,
    ) -> None:
        super().__init__(policy, uri, **arguments)
        self._validate_flight(episodes_per_request, log_path)
        if self.is_real and autostart:
            raise InputError(f"{uri} may be a real drone, which never starts by itself")
        is_evader_real = self.config.is_pair or self.config.is_evader_tracked
        if self.is_real and external_camera and not is_evader_real:
            raise InputError(
                "with your own camera a real drone would fly into the evader: track the evader, "
                "so that the guard keeps its distance"
            )
        if external_camera:
            room_scenario = self.config.room_scenario or self.config.policy_scenario
            require_trained_room(policy.scenario, room_scenario)
        self.log_path, self._on_episode = log_path, on_episode
        self._policy_digest = compute_policy_digest(policy)
        self._autostart, self._episodes_per_request = autostart, episodes_per_request
        self._requests = queue.SimpleQueue[tuple[str, Reply]]()
        self._preflight_lock = threading.Lock()  # held during a preflight, and from take-off
        if autostart:
            self._preflight_lock.acquire()
        # The arrival time and the frame age of each recent command.
        self._command_history = deque[tuple[float, float]](maxlen=2 * CONTROL_HZ)
        self._digest_mismatch_at = -_COMMAND_TIMEOUT
        self._reported_count = 0

    def _create_episode_listener(self) -> EpisodeListener:
        return self._on_episode

    def on_command(self, command: Command, policy_digest: str) -> None:
        now = time.monotonic()
        if policy_digest != self._policy_digest:
            self._digest_mismatch_at = now
            return
        if command.episode_index != IDLE:
            self.episode_runner.on_command(command)
        self._command_history.append((now, now - command.stamp))

    def submit_request(self, name: str, reply: Reply) -> None:
        """Handle one of `REQUESTS`. One that needs a preflight gets its `reply` after it."""
        runner, phase = self.episode_runner, self.fleet.phase
        is_idle = len(runner.results) >= runner.requested_count
        if name == "stop":
            self.stop_motors()
            reply(True, "stopping the motors")
        elif name == "land":
            self.land()
            reply(True, "ending the flight")
        elif self.is_ending:
            reply(False, "the flight is ending: restart the drone, then launch again")
        elif name == "identify" and self.config.is_pair:
            reply(False, "identification flies one drone: launch it without evader_uri")
        elif phase == Phase.GROUND and name != "pursue":
            if self._preflight_lock.acquire(blocking=False):
                self._requests.put((name, reply))
            else:
                reply(False, "a preflight is under way")
        elif name == "pursue" and phase != Phase.GROUND and is_idle and not self._identify:
            runner.requested_count += self._episodes_per_request
            reply(True, f"episodes to fly: {self._episodes_per_request}")
        elif name == "identify" and phase == Phase.HOLD and is_idle:
            self.vehicle.start_identification()
            reply(True, "flying the identification manoeuvre")
        else:
            reply(False, f"not while {phase}" + ("" if is_idle else ", with episodes still to fly"))

    def serve_requests(self, log_message: Callable[[str], object]) -> dict[str, Any] | None:
        """Handle requests until the flight ends. Return its summary, or None without a take-off."""
        if self._autostart:
            if not self._wait_until_ready(log_message):
                return None
            return self._run_requested_flight(log_message, self._episodes_per_request)
        log_message("Connected, and on the ground. Call check, take_off or identify.")
        while not self.is_ending:
            try:
                name, reply = self._requests.get(timeout=0.05)
            except queue.Empty:
                continue
            self._identify = name == "identify"
            try:
                passed = self._run_cancellable_preflight(log_message)
                if passed and name != "check":
                    return self._run_requested_flight(log_message, 0, reply)
            except Exception as error:
                reply(False, str(error))
                raise
            self._preflight_lock.release()
            reply(passed, "ready to fly" if passed else self._format_failed_checks())
        return None

    @property
    def readiness_problem(self) -> str | None:
        """The known reason that prevents take-off, or None."""
        if not self._checks_passed:
            return self._format_failed_checks()
        return None if self._get_frame_ages() else _NO_COMMANDS

    def run_preflight(self) -> bool:
        super().run_preflight()
        if self.config.is_evader_tracked and not self.config.is_pair:
            gate = self.vehicle.evader_gate
            is_tracked = (
                gate.last is not None and time.monotonic() - gate.last.stamp < STALE_SECONDS
            )
            detail = "tracked" if is_tracked else gate.rejection_reason
            self.checks.append(Check("evader", is_tracked, detail))
        if not self._identify:
            self.checks.append(self._check_commands())
        return self._checks_passed

    def _get_frame_ages(self) -> list[float]:
        """Return the frame age in s of each command within the last `_COMMAND_TIMEOUT`."""
        return [
            age
            for arrival, age in list(self._command_history)
            if arrival > time.monotonic() - _COMMAND_TIMEOUT
        ]

    def _check_commands(self) -> Check:
        if self._digest_mismatch_at > time.monotonic() - _COMMAND_TIMEOUT:
            return Check("commands", False, "the policy node runs another policy file")
        if not (ages := self._get_frame_ages()):
            return Check("commands", False, _NO_COMMANDS)
        age, link = statistics.median(ages), self.vehicle.link
        max_delay = self.config.guard_scenario.randomisation.delay[1]
        max_age = max_delay - link.round_trip_seconds - _LOOP_DELAY
        passed = len(ages) >= _MIN_COMMAND_HZ and 0 <= age <= max_age
        detail = f"{len(ages)} Hz, with a median frame age of {1000 * age:.0f} ms"
        max_age_ms = 1000 * max(max_age, 0)
        limits = f": the limits are {_MIN_COMMAND_HZ:.0f} Hz and 0 to {max_age_ms:.0f} ms"
        return Check("commands", passed, detail + ("" if passed else limits))

    def _run_cancellable_preflight(self, log_message: Callable[[str], object]) -> bool:
        """Run the preflight in a thread, and stop waiting for it if the flight is cancelled."""
        future = Future[bool]()

        def run_checks() -> None:
            try:
                future.set_result(self.run_preflight())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run_checks, name="preflight", daemon=True).start()
        while not (wait([future], 0.05).done or self.is_ending):
            pass
        if self.is_ending:
            self.checks = [Check("operator", False, "the flight was cancelled")]
            return False
        details = "; ".join(f"{check.name}: {check.detail}" for check in self.checks)
        if future.result():
            log_message(f"Preflight passed. {details}")
        else:
            log_message(f"Not ready: {self._format_failed_checks()}")
        return future.result()

    def _wait_until_ready(self, log_message: Callable[[str], object]) -> bool:
        log_message("Connected. Waiting for the policy's commands.")
        while not (self._get_frame_ages() or self._digest_mismatch_at > 0 or self.is_ending):
            time.sleep(0.05)
        deadline = time.monotonic() + _AUTOSTART_TIMEOUT
        while not (self._run_cancellable_preflight(log_message) or self.is_ending):
            is_permanent = not all(check.passed for check in self._offline_checks)
            if is_permanent or time.monotonic() > deadline:
                raise RunError(self._format_failed_checks())
            time.sleep(0.5)
        return not self.is_ending

    def _run_requested_flight(
        self, log_message: Callable[[str], object], episode_count: int, reply: Reply | None = None
    ) -> dict[str, Any]:
        def on_status() -> None:
            nonlocal reply
            if reply:
                reply(not self.is_ending, str(self.fleet.phase))
                reply = None
            if not (self._identify or self._get_frame_ages()):
                self.land("the camera or the policy has gone silent")
            for episode_result in self.episode_runner.results[self._reported_count :]:
                self._reported_count += 1
                log_message(f"Episode {self._reported_count}: {episode_result}")

        log_message(f"Taking off. Log: {self.log_path or 'none'}")
        result = self.run_flight(
            episode_count, self.log_path, True, on_status, hold_when_idle=not self._autostart
        )
        if self.log.error:
            log_message(f"Log: {self.log.error}")
        log_message(
            "The drones have landed, and lock themselves: restart them before the next flight."
            if self.config.is_pair
            else "The drone has landed, and locks itself: restart it before the next flight."
        )
        return result
