"""The simulator's guard rule, applied to a real drone's telemetry."""

import numpy as np
from numpy.typing import ArrayLike

from pursuit_hardware.telemetry import Float64Array, State
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import ACTION_SIZE, GuardViolation
from pursuit_sim.simulator import PairCommand, Role, Simulator

NO_EVADER_POSITION = np.full(3, 1e6)  # m, outside every room
_LIFT_UNCERTAINTY = 0.08  # a fraction of the lift measured in a hover
_BATTERY_MARGIN = 0.25  # V, for the voltage drop over the rest of the flight


def set_drone_state(simulator: Simulator, role: Role, state: State) -> None:
    simulator.set_drone_state(
        role,
        0,
        position=state.position,
        quaternion=state.quaternion,
        velocity_w=state.velocity_w,
        rates_b=state.rates_b,
    )


class Guard:
    """Use `check_pair` if the scenario is a pair's, and otherwise `check_action`."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._action_scale = scenario, scenario.action_scale
        self._simulator = Simulator(scenario, 1)
        self.min_battery_volts = scenario.randomisation.battery_volts[0]
        self.set_evader_state(NO_EVADER_POSITION, np.zeros(3))
        # Compile before the flight.
        if scenario.is_pair:
            self._simulator.check_pair(np.zeros(ACTION_SIZE), np.zeros(3), True)
        else:
            self._simulator.check_action(np.zeros(ACTION_SIZE), True)

    @property
    def evader_position(self) -> Float64Array | None:
        """None unless the scenario makes the guard keep its distance from the evader."""
        if not self._scenario.evader.tracked:
            return None
        return self._simulator.get_drone_state("evader", 0).position

    def set_evader_state(self, position: Float64Array, velocity_w: Float64Array) -> None:
        self._simulator.set_drone_state("evader", 0, position=position, velocity_w=velocity_w)

    def limit_battery(self, full_thrust_volts: float) -> None:
        """Lower the battery voltage that the prediction assumes. A higher value has no effect."""
        self.min_battery_volts = float(np.minimum(self.min_battery_volts, full_thrust_volts))
        self._simulator.set_guard_model(min_battery_volts=self.min_battery_volts)

    def narrow_envelope(self, lift: float, battery_volts: float) -> None:
        """Replace the assumed ranges of thrust and voltage with measurements from a hover.

        `lift` is the thrust-to-weight ratio at the nominal hover command.
        """
        self.min_battery_volts = battery_volts - _BATTERY_MARGIN
        self._simulator.set_guard_model(
            mass=self._scenario.airframe.mass / lift,
            lift_range=(1 - _LIFT_UNCERTAINTY, 1 + _LIFT_UNCERTAINTY),
            min_battery_volts=self.min_battery_volts,
        )

    def check_action(
        self, state: State, action: ArrayLike, is_first: bool
    ) -> tuple[GuardViolation, Float64Array, float]:
        """Return the violation that `action` would cause, its body rates (rad/s) and thrust (N)."""
        set_drone_state(self._simulator, "pursuer", state)
        violation = self._simulator.check_action(action, is_first)
        # The rule clips actions, so it would treat an infinite one as full scale.
        if not np.isfinite(action).all():
            violation = GuardViolation.NON_FINITE
        return violation, *self.to_command(action)

    def check_pair(
        self,
        states: tuple[State, State],
        action: ArrayLike,
        evader_velocity_w: Float64Array,
        is_first: bool,
    ) -> PairCommand:
        """Call once for each control step, with the pursuer's state and the evader's."""
        set_drone_state(self._simulator, "pursuer", states[0])
        set_drone_state(self._simulator, "evader", states[1])
        command = self._simulator.check_pair(action, evader_velocity_w, is_first)
        if not (np.isfinite(action).all() and np.isfinite(evader_velocity_w).all()):
            return command._replace(violation=GuardViolation.NON_FINITE)
        return command

    def to_command(self, action: ArrayLike) -> tuple[Float64Array, float]:
        """Return the body rates (rad/s) and the thrust (N) of `action`."""
        command = self._action_scale.to_command(np.asarray(action, np.float32))  # as checked
        return command[:3], float(command[3])
