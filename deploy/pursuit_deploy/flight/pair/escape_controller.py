"""Detects that one drone of a pair is out of control, and moves the other clear of its path."""

from pursuit_deploy.flight.messages import Phase
from pursuit_deploy.flight.safety.escape import DroneReport, Escape, EscapeStep, is_link_lost
from pursuit_deploy.flight.safety.link_monitor import describe_link_loss
from pursuit_deploy.flight.safety.localisation_monitor import STALE_SECONDS
from pursuit_deploy.flight.vehicle.failsafe import FailsafeLevel
from pursuit_deploy.flight.vehicle.position_controller import Plan
from pursuit_deploy.flight.vehicle.state_machine import Vehicle
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import Mode


def _build_report(vehicle: Vehicle) -> DroneReport:
    timing, is_blind = vehicle.link.timing, vehicle.failsafe_level == FailsafeLevel.BLIND
    state = vehicle.last_valid_state if is_blind else vehicle.link.state
    sampled_at = state.stamp if is_blind else timing.sampled_at
    return DroneReport(
        state, sampled_at, timing.confirmed_at, timing.uplink_delay, is_blind, vehicle.can_escape
    )


def find_link_loss(vehicle: Vehicle, now: float) -> str | None:
    """Describe the loss of an airborne drone's link, or return None."""
    if not vehicle.manoeuvres.airborne or vehicle.failsafe_level == FailsafeLevel.BLIND:
        return None
    report, max_delay = _build_report(vehicle), vehicle.manoeuvres.commander.max_delay
    timeout = max_delay
    if vehicle.phase not in (Phase.PURSUE, Phase.BRAKE):  # a position setpoint tolerates a stall
        timeout = max(max_delay, STALE_SECONDS + report.uplink_delay)
    if not is_link_lost(report, now, timeout):
        return None
    return describe_link_loss(vehicle.link.timing, now, max_delay)


class EscapeController:
    """Call `step` before the vehicles' own, under the pair's lock.

    A drone is out of control if its link is lost, it descends blind, or its motors have stopped.
    """

    def __init__(self, pursuer: Vehicle, evader: Vehicle, scenario: Scenario) -> None:
        self._vehicles, self._scenario = (pursuer, evader), scenario
        self._escape: Escape | None = None
        self._step: EscapeStep | None = None  # None unless an escape is in progress
        # Each starts one escape at most, so that an intermittent link cannot postpone the landing.
        self._handled_causes: set[tuple[int, str]] = set()

    def step(self, now: float) -> None:
        causes = set()
        for index, vehicle in enumerate(self._vehicles):
            if link_loss := find_link_loss(vehicle, now):
                vehicle.land(link_loss)
                causes.add((index, "link"))
            if vehicle.failsafe_level >= FailsafeLevel.BLIND:
                causes.add((index, vehicle.failsafe_level.name))
        new_causes = causes - self._handled_causes
        self._handled_causes |= causes
        if not self._escape and any(self._vehicles[1 - i].can_escape for i, _ in new_causes):
            pursuer, evader = (vehicle.manoeuvres.commander for vehicle in self._vehicles)
            self._escape = Escape(self._scenario, (pursuer.history, evader.history))
            for index, vehicle in enumerate(self._vehicles):
                vehicle.start_escape(self._follow_escape(index))
        if self._escape:
            self._update_escape(self._escape, now)

    def _update_escape(self, escape: Escape, now: float) -> None:
        self._escape = self._step = None  # so that both drones brake and land after an exception
        pursuer, evader = self._vehicles
        step = escape.compute_step(now, (_build_report(pursuer), _build_report(evader)))
        if not step.is_finished:
            self._escape, self._step = escape, step
            return
        for index, vehicle in enumerate(self._vehicles):
            other = self._vehicles[1 - index]
            if vehicle.can_escape and not other.can_escape:
                vehicle.manoeuvres.airspace.scenario = escape.build_landing_scenario(index)

    def _follow_escape(self, index: int) -> Plan:
        manoeuvres = self._vehicles[index].manoeuvres
        while self._step:
            mode, target, yaw = self._step.setpoints[index]
            if mode == Mode.VELOCITY:
                manoeuvres.commander.send_velocity(target)
            else:
                manoeuvres.controller.send_hold(target, yaw)
            yield Phase.BRAKE
