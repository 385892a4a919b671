"""Transmission and logging of setpoints."""

import time

from numpy.typing import ArrayLike

from pursuit_deploy.flight.path_forecast import Setpoint, SetpointHistory
from pursuit_deploy.flight.safety.guard import Guard
from pursuit_deploy.flight.safety.link_monitor import find_command_delay_fault
from pursuit_deploy.flight.vehicle.failsafe import AbortError
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.writer import DroneLog
from pursuit_hardware.radio.link import Link
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import GuardViolation, Mode


class Commander:
    """`max_delay` is the longest delay from a state to the motors that the guard assumes, in s.

    `is_holding` says whether the last setpoint was a position.
    """

    def __init__(self, link: Link, scenario: Scenario, guard: Guard, log: DroneLog) -> None:
        assert scenario.airframe.platform
        self._link, self._guard, self._log = link, guard, log
        self._platform = scenario.airframe.platform
        self.max_delay = scenario.randomisation.delay[1]
        self.history, self.is_holding = SetpointHistory(), False

    def send_action(
        self, action: ArrayLike, is_first: bool, frame_stamp: float | None = None
    ) -> GuardViolation:
        """Send `action` if the guard accepts it."""
        link, log = self._link, self._log
        violation, rates_b, thrust_n = self._guard.check_action(link.state, action, is_first)
        if fault := find_command_delay_fault(link.timing, time.monotonic(), self.max_delay):
            raise AbortError(fault)
        if violation:
            log.add_message(
                schema.EVENT_TOPIC, kind=schema.GUARD_EVENT, reason=violation.name.lower()
            )
        else:
            self.send_rates(rates_b, thrust_n, frame_stamp)
        return violation

    def send_rates(self, rates_b: Float64Array, thrust_n: float, frame_stamp: float | None) -> None:
        """Send a command that a guard has accepted.

        With `frame_stamp`, record the latency from that frame to the packet.
        """
        log = self._log
        on_sent = None if frame_stamp is None else lambda: log.record_latency(frame_stamp)
        self._link.send_rates(rates_b, self._platform.to_thrust_field(thrust_n), on_sent)
        self._record_setpoint(Setpoint(Mode.RATE, rates_b, thrust_n))
        log.add_message(schema.RATE_SETPOINT_TOPIC, rates_b=rates_b, thrust_n=thrust_n)

    def send_velocity(self, velocity_w: Float64Array) -> None:
        self._link.send_velocity(velocity_w)
        self._record_setpoint(Setpoint(Mode.VELOCITY, velocity_w))
        self._log.add_message(schema.VELOCITY_SETPOINT_TOPIC, velocity_w=velocity_w)

    def send_position(self, position: Float64Array, yaw: float) -> None:
        self._link.send_position(position, yaw)
        self._record_setpoint(Setpoint(Mode.POSITION, position, yaw))
        self._log.add_message(schema.POSITION_SETPOINT_TOPIC, position=position, yaw=yaw)

    def send_tilt(self, roll_pitch: Float64Array, height: float) -> None:
        self._link.send_tilt(roll_pitch, height)
        self.is_holding = False
        self._log.add_message(schema.TILT_SETPOINT_TOPIC, roll_pitch=roll_pitch, height=height)

    def send_level(self, thrust_n: float) -> None:
        thrust_field = self._platform.to_thrust_field(thrust_n)
        self._link.send_level(thrust_field)
        self.is_holding = False
        self._log.add_message(schema.LEVEL_SETPOINT_TOPIC, thrust_field=thrust_field)

    def _record_setpoint(self, setpoint: Setpoint) -> None:
        self.history.record_setpoint(time.monotonic(), setpoint)
        self.is_holding = setpoint.mode == Mode.POSITION
