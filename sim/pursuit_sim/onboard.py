"""A Crazyflie that follows firmware setpoints at 500 Hz: the physics of the emulator."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pursuit_sim.kernels.adapters.emulator import apply_neighbour_wake, step_emulator
from pursuit_sim.kernels.core.dtypes import ONBOARD
from pursuit_sim.simulator import Simulator


def _get_readonly_view(values: NDArray[Any]) -> NDArray[np.float64]:
    view = values.view()
    view.flags.writeable = False
    return view


class OnboardSimulator:
    """Steps the pursuers of `simulator`, with position loop, attitude loops, motors and floor.

    Values are those of `env_ids`, so a slice gives each a batch axis. The array attributes are
    read-only views that every step updates: copy one to keep it.
    """

    def __init__(self, simulator: Simulator, env_ids: int | slice = 0) -> None:
        self.simulator = simulator
        self._onboard_states = np.zeros(simulator.num_envs, ONBOARD)
        self._onboard, env_state = self._onboard_states[env_ids], simulator.env_states[env_ids]
        self._drone, self._firmware = env_state["pursuer"], env_state["pursuer"]["firmware"]
        self.position = _get_readonly_view(self._drone["position"])  # m, world frame
        self.quaternion = _get_readonly_view(self._drone["quaternion"])
        self.velocity_w = _get_readonly_view(self._drone["velocity_w"])
        self.rates_b = _get_readonly_view(self._drone["rates_b"])  # rad/s
        self.gyro_deg = _get_readonly_view(self._firmware["gyro"])  # deg/s, filtered
        self.acceleration_g = _get_readonly_view(self._onboard["acceleration_g"])
        self.motor_commands = _get_readonly_view(self._firmware["motors"])  # 0 to 65535
        self.rate_gains = _get_readonly_view(self._firmware["rate_pid"]["gains"])
        self.position_error = _get_readonly_view(self._onboard["position_error"])
        self.velocity_error = _get_readonly_view(self._onboard["velocity_error"])
        self.angle_error_deg = _get_readonly_view(self._onboard["angle_error"])

    @property
    def mode(self) -> Any:
        return self._onboard["mode"]

    @property
    def is_grounded(self) -> Any:
        return self._onboard["grounded"]

    @property
    def has_touched(self) -> Any:
        """Whether the drone has ever touched a wall, the ceiling or an obstacle."""
        return self._onboard["touched"]

    @property
    def max_touchdown_speed(self) -> Any:
        """In m/s."""
        return self._onboard["max_touchdown_speed"]

    @property
    def battery_volts(self) -> Any:
        return self._firmware["battery_volts"]

    def step(self, step_count: int = 1) -> None:
        """Advance by `step_count` physics steps."""
        self.simulator.run_kernel(step_emulator, self._onboard_states, step_count)

    def apply_wake(self, other: "OnboardSimulator") -> None:
        """Set the loss of thrust in the present wake of `other`, whose batch is as large."""
        self.simulator.run_kernel(apply_neighbour_wake, other.simulator.env_states)

    def set_setpoint(
        self, mode: int, vertical: int, target: ArrayLike, yaw: ArrayLike, motors_allowed: bool
    ) -> None:
        """`target` is x and y, or roll and pitch, by `mode`; then a value that `vertical` names.

        `yaw` is a heading in `Mode.POSITION`, and otherwise a rate. Angles are right-handed, in
        degrees.
        """
        onboard = self._onboard
        onboard["mode"], onboard["vertical"], onboard["target"] = mode, vertical, target
        onboard["yaw"], onboard["motors_allowed"] = yaw, motors_allowed

    def set_estimate_error(
        self, position: ArrayLike, velocity_w: ArrayLike, angles_deg: ArrayLike
    ) -> None:
        """Set the estimate that the controllers use, as its difference from the true state."""
        onboard = self._onboard
        onboard["position_error"], onboard["velocity_error"] = position, velocity_w
        onboard["angle_error"] = angles_deg

    def set_battery_volts(self, volts: float, settle_filter: bool = False) -> None:
        """Set the voltage under load. The firmware compensates with a filtered copy of it."""
        self._firmware["battery_volts"] = volts
        if settle_filter:
            self._firmware["filtered_volts"] = volts

    def set_rotor_strength(self, strength: ArrayLike) -> None:
        """Set each rotor's true thrust over its nominal thrust."""
        self._drone["airframe"]["rotor_strength"] = strength

    def set_firmware_parameters(
        self, rate_gains: ArrayLike, angle_gains: ArrayLike, thrust_base: float, idle_command: float
    ) -> None:
        """Gains are (3, 3): roll, pitch and yaw, each with kp, ki and kd."""
        firmware = self._firmware
        firmware["rate_pid"]["gains"], firmware["angle_pid"]["gains"] = rate_gains, angle_gains
        firmware["thrust_base"], firmware["idle_command"] = thrust_base, idle_command
