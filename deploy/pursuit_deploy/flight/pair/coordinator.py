"""Two vehicles, with the interface of one."""

import time

from numpy.typing import ArrayLike

from pursuit_deploy.flight.messages import Command, Phase
from pursuit_deploy.flight.pair.commander import PairCommander
from pursuit_deploy.flight.pair.escape_controller import EscapeController, find_link_loss
from pursuit_deploy.flight.safety.guard import Guard
from pursuit_deploy.flight.vehicle.failsafe import AbortError
from pursuit_deploy.flight.vehicle.policy_controller import PolicyController
from pursuit_deploy.flight.vehicle.position_controller import Plan
from pursuit_deploy.flight.vehicle.state_machine import OPERATOR_STOP_REASON, Vehicle
from pursuit_deploy.logs.writer import FlightLog
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import GuardViolation

_PAUSE_DISTANCE = 0.45  # m: routes keep 0.6 m from the other drone, whose hold has an error


class Pair:
    """The methods are those of `Vehicle`, and act on both drones. A failsafe of either lands both.

    `guard` is for the pair's `scenario`. The vehicles must share one lock.
    """

    def __init__(
        self, pursuer: Vehicle, evader: Vehicle, scenario: Scenario, guard: Guard, log: FlightLog
    ) -> None:
        assert pursuer.lock is evader.lock
        self.pursuer, self.evader, self._lock = pursuer, evader, pursuer.lock
        self.failure: str | None = None  # a fault of one drone starts with its role
        self.commander = PairCommander(pursuer, evader, guard, log)
        self._escape_controller = EscapeController(pursuer, evader, scenario)
        self._other_vehicles = {pursuer: evader, evader: pursuer}
        pursuer.evader = evader
        pursuer.policy_controller = PolicyController(
            self._send_action, log, self.stop_episode, self.land
        )
        for vehicle, other in self._other_vehicles.items():
            vehicle.manoeuvres.airspace.other = other.manoeuvres.airspace
            vehicle.manoeuvres.controller.pause_distance = _PAUSE_DISTANCE
            vehicle.on_failsafe = self._on_failsafe

    @property
    def phase(self) -> Phase:
        """The pursuer's phase, or the evader's while the pursuer waits for it."""
        with self._lock:
            is_waiting = self.pursuer.phase in (Phase.HOLD, Phase.DONE)
            return self.evader.phase if is_waiting else self.pursuer.phase

    @property
    def is_ending(self) -> bool:
        return self.pursuer.is_ending or self.evader.is_ending

    @property
    def guard_violation(self) -> GuardViolation:
        return self.pursuer.guard_violation

    def take_off(self) -> None:
        """The evader follows once the pursuer has passed its checks in the air.

        Two simultaneous hops would be indistinguishable, and conceal swapped tracker bodies.
        """
        self.pursuer.take_off()

    def start_episode(self, episode_index: int) -> None:
        with self._lock:
            if self.phase == Phase.HOLD:
                self.commander.start_episode(episode_index)
                self.pursuer.start_episode(episode_index)
                self.evader.start_plan(Phase.HOLD, self._run_evader_episode())

    def stop_episode(self) -> None:
        with self._lock:
            self.pursuer.stop_episode()
            self.evader.stop_episode()

    def land(self, failure: str | None = None) -> None:
        with self._lock:
            if not self.is_ending:
                self.failure = failure
            self.pursuer.land(failure)

    def fail_flight(self, failure: str) -> None:
        with self._lock:
            self.land(failure)
            self.failure = self.failure or failure

    def stop_motors(self) -> None:
        with self._lock:
            if self.phase != Phase.DONE:
                self.failure = self.failure or OPERATOR_STOP_REASON
            self.pursuer.stop_motors()
            self.evader.stop_motors()

    def on_command(self, command: Command) -> None:
        self.pursuer.on_command(command)

    def step(self) -> None:
        with self._lock:
            try:
                for vehicle, other in self._other_vehicles.items():
                    state = other.link.state
                    vehicle.guard.set_evader_state(state.position, state.velocity_w)
                self._escape_controller.step(time.monotonic())
            except Exception as error:
                self.fail_flight(f"a fault in Pursuit: {error!r}")
            self.pursuer.step()
            self.evader.step()
            if self.pursuer.phase == Phase.HOLD and self.evader.phase == Phase.GROUND:
                self.evader.take_off()

    def _run_evader_episode(self) -> Plan:
        """Hold position until the first command. From then on, `commander` sends the setpoints."""
        hold_plan = self.evader.manoeuvres.controller.hold_position()
        while True:
            if not self.pursuer.policy_controller.has_command:
                next(hold_plan)
            yield Phase.PURSUE

    def _send_action(
        self, action: ArrayLike, is_first: bool, frame_stamp: float | None
    ) -> GuardViolation:
        for vehicle in self._other_vehicles:
            if link_loss := find_link_loss(vehicle, time.monotonic()):
                vehicle.land(link_loss)
                raise AbortError(link_loss)
        return self.commander.send_action(action, is_first, frame_stamp)

    def _on_failsafe(self, vehicle: Vehicle, failure: str | None) -> None:
        if failure and not self.failure:
            self.failure = f"{vehicle.role}: {failure}"
        self._other_vehicles[vehicle].land(self.failure)


Fleet = Vehicle | Pair  # all drones of a flight
