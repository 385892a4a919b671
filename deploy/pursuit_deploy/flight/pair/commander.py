"""The commands of both drones during an episode, through one call of the guard."""

import numpy as np
from numpy.typing import ArrayLike

from pursuit_deploy.flight.safety.guard import Guard
from pursuit_deploy.flight.vehicle.state_machine import Vehicle
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.writer import FlightLog
from pursuit_sim.constants import GuardViolation, is_fault


class PairCommander:
    """Set `evader_velocity_w` (m/s, room frame) before each action. Use under the pair's lock."""

    def __init__(self, pursuer: Vehicle, evader: Vehicle, guard: Guard, log: FlightLog) -> None:
        self._pursuer, self._evader, self._guard, self._log = pursuer, evader, guard, log
        self.start_episode(-1)

    def start_episode(self, episode_index: int) -> None:
        self._episode_index, self.evader_velocity_w = episode_index, np.zeros(3)
        self.is_braking, self.intervention_count = False, 0

    def send_action(
        self, action: ArrayLike, is_first: bool, frame_stamp: float | None
    ) -> GuardViolation:
        """Send both commands, or both holds during an intervention. Return only a fault."""
        pursuer, evader, guard, log = self._pursuer, self._evader, self._guard, self._log
        guard.limit_battery(min(pursuer.guard.min_battery_volts, evader.guard.min_battery_volts))
        states, velocity_w = (pursuer.link.state, evader.link.state), self.evader_velocity_w
        command = guard.check_pair(states, action, velocity_w, is_first)
        violation = GuardViolation(command.violation)
        if is_fault(violation):
            reason = violation.name.lower()
            log.add_message(schema.EVENT_TOPIC, kind=schema.GUARD_EVENT, reason=reason)
            return violation
        self.is_braking = bool(command.is_braking)
        if self.is_braking:
            for vehicle, hold in ((pursuer, command.pursuer_hold), (evader, command.evader_hold)):
                vehicle.manoeuvres.controller.send_hold(np.array(hold[:3]), float(hold[3]))
        else:
            pursuer.manoeuvres.commander.send_rates(*guard.to_command(action), frame_stamp)
            evader.manoeuvres.commander.send_velocity(velocity_w)
            log.end_intervention()
        if violation:
            self.intervention_count += 1
            log.start_intervention(self._episode_index, violation)
        return GuardViolation.NONE
