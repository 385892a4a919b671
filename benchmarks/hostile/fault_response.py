"""The host's response to a link fault in one run, through the functions that a flight uses."""

import numpy as np

from hostile.drones import TICK
from pursuit_deploy.flight.path_forecast import Setpoint, SetpointHistory
from pursuit_deploy.flight.safety.escape import Escape, is_link_lost
from pursuit_deploy.flight.safety.route_planner import find_landing_position
from pursuit_hardware.telemetry import SupervisorFlags
from pursuit_sim.constants import Mode
from pursuit_sim.kernels.core.vector_math import get_yaw


class FaultResponse:
    """Watches both links. Without `uses_escape`, both drones hold their position after a loss.

    At the end, `landing_positions` has a goal for each drone that must land beside a lost one.
    """

    def __init__(self, scenario, run, drones, uses_escape):
        self._scenario, self._run, self._drones = scenario, run, drones
        self._uses_escape, self._escape = uses_escape, None
        self._histories = SetpointHistory(), SetpointHistory()
        self.is_finished, self.landing_positions = False, {}

    def record_setpoints(self, tick, setpoints):
        """`setpoints` has a row for each drone: mode, target and scalar."""
        for history, row in zip(self._histories, setpoints, strict=True):
            history.record_setpoint(tick * TICK, Setpoint(Mode(int(row[0])), row[1:4], row[4]))

    def update_setpoints(self, tick, setpoints):
        """Overwrite `setpoints` if a link has been lost, and return whether one has."""
        now, max_delay = tick * TICK, self._scenario.randomisation.delay[1]
        reports = tuple(drones.get_report(self._run) for drones in self._drones)
        is_lost = [is_link_lost(report, now, max_delay) for report in reports]
        if not (self._escape or any(is_lost)):
            return False
        if not self._uses_escape:
            for row, (state, *_) in zip(setpoints, reports, strict=True):
                if row[0] != Mode.POSITION:
                    row[:] = Mode.POSITION, *state.position, get_yaw(state.quaternion)
            self.is_finished = True
            return True
        self._escape = self._escape or Escape(self._scenario, self._histories)
        step = self._escape.compute_step(now, reports)
        setpoints[:] = [(mode, *target, scalar) for mode, target, scalar in step.setpoints]
        self.is_finished = step.is_finished
        if step.is_finished:
            can_fly = [SupervisorFlags.CAN_FLY in report.state.supervisor for report in reports]
            is_usable = np.logical_and(can_fly, np.logical_not(is_lost))
            if is_usable.sum() == 1:
                index = int(is_usable.argmax())
                scenario, hold = self._escape.build_landing_scenario(index), step.setpoints[index]
                self.landing_positions[index] = find_landing_position(scenario, hold.target)
        return True
