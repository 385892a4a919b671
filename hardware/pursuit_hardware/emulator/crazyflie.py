"""The emulated Crazyflie: the firmware's periodic tasks, run on a simulated clock.

`protocol.handle_packet` gives it its input.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pursuit_hardware.battery import compute_load, compute_thrust
from pursuit_hardware.emulator.dynamics import BODY_LOG_FORMATS, EmulatedBody
from pursuit_hardware.emulator.environment.positioning import Positioning
from pursuit_hardware.emulator.faults import NOMINAL_VALUES
from pursuit_hardware.emulator.firmware.crtp import LOG_DATA_CHANNEL, Port, encode_header
from pursuit_hardware.emulator.firmware.estimator import PREDICTION_DT, Estimator
from pursuit_hardware.emulator.firmware.high_level_commander import HighLevelCommander
from pursuit_hardware.emulator.firmware.log_table import LogTable
from pursuit_hardware.emulator.firmware.parameter_table import (
    KALMAN_ESTIMATOR,
    ParameterTable,
    declare_parameters,
)
from pursuit_hardware.emulator.firmware.setpoints import STOP, Setpoint
from pursuit_hardware.emulator.firmware.supervisor import Stage, Supervisor
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.platforms import POSITION_GAINS, Platform
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import PHYSICS_DT, Mode
from pursuit_sim.kernels.core.vector_math import get_yaw
from pursuit_sim.utils.errors import InputError

STEP_MS = round(1000 * PHYSICS_DT)
_CONNECTION_TIMEOUT_SECONDS = 1.0  # without a packet; the firmware then deletes its log blocks
_LOW_BATTERY_SECONDS = 5.0  # below the voltage threshold; `pm.state` then reports low power
_AXES = ("roll", "pitch", "yaw")
# In the order of the estimator's state. P is velocity.
_VARIANCE_NAMES = [f"kalman.var{name}" for name in ("X", "Y", "Z", "PX", "PY", "PZ")]
_LOG_FORMATS = BODY_LOG_FORMATS | {
    **dict.fromkeys(_VARIANCE_NAMES, "f"),
    "pm.vbat": "f",
    "pm.vbatMV": "H",
    "pm.state": "b",
    "supervisor.info": "H",
    "lighthouse.status": "B",
}
_LOG_DATA_HEADER = encode_header(Port.LOG, LOG_DATA_CHANNEL)


def require_platform(scenario: Scenario) -> Platform:
    """Return the scenario's Crazyflie platform. Raise InputError if it has none."""
    if scenario.airframe.platform is None:
        raise InputError(
            f"{scenario.name} has no Crazyflie to emulate (`airframe.firmware` is none): "
            "use flight-open, or a file that extends it"
        )
    return scenario.airframe.platform


class EmulatedCrazyflie:
    """Outgoing packets accumulate in `outbox`. `on_message` receives warnings for the user.

    `start_position` is that of `EmulatedBody`, and `seed` selects the noise of the measured poses.
    """

    def __init__(
        self,
        scenario: Scenario,
        lighthouse: bool = True,
        on_message: Callable[[str], None] = print,
        start_position: Float64Array | None = None,
        seed: int = 0,
    ) -> None:
        self.platform = require_platform(scenario)
        self.has_lighthouse, self.on_message = lighthouse, on_message
        self.body = EmulatedBody(scenario, start_position)
        self.onboard = self.body.onboard
        self.faults = dict(NOMINAL_VALUES)
        self.outbox: list[bytes] = []
        self.positioning = Positioning(self.faults, seed)
        self._issued_warnings: set[str] = set()
        self.reboot()

    @property
    def now(self) -> float:
        return self.now_ms / 1000

    @property
    def supervisor_flags(self) -> int:
        return self.supervisor.flags | self._commander.get_flags(self.now)

    @property
    def _uses_kalman(self) -> bool:
        return self.parameters.values["stabilizer.estimator"] == KALMAN_ESTIMATOR

    def reboot(self) -> None:
        """Reset the clock and the firmware's state. The body and the faults are unaffected."""
        self.now_ms = 0
        self.supervisor = Supervisor(self.platform.auto_arms)
        self._commander = HighLevelCommander()
        self.log_table = LogTable(_LOG_FORMATS)
        declarations = declare_parameters(self.platform, self.has_lighthouse)
        self.parameters = ParameterTable(declarations, self._on_parameter_written)
        self._load_controller_parameters()
        self._setpoint, self._setpoint_time, self._is_streaming = STOP, 0.0, False
        self.thrust_locked = True  # until a legacy setpoint has zero thrust
        self.last_packet_time = self._last_battery_good_time = 0.0
        self._estimator = Estimator(self.parameters.values, self.has_lighthouse)
        self._publish_estimate()
        self._apply_setpoint()

    def measure_pose(self) -> Float64Array | None:
        """Return the pose that motion capture measures, in the tracker frame."""
        return self.positioning.measure_with_tracker(*self._get_true_tracker_pose())

    def _get_true_tracker_pose(self) -> tuple[Float64Array, Float64Array]:
        return self.body.to_tracker_frame(self.onboard.position, self.onboard.quaternion)

    def warn_once(self, message: str) -> None:
        if message not in self._issued_warnings:
            self._issued_warnings.add(message)
            self.on_message(message)

    # Periodic tasks

    def step(self) -> None:
        """Advance by STEP_MS."""
        self.now_ms += STEP_MS
        self.body.step()
        if self.now_ms % 10 == 0:
            self._run_100_hz_tasks()
        if self.now_ms % 40 == 0:
            self._update_supervisor()
        for payload in self.log_table.encode_due_blocks(self.now_ms, self._read_log_values):
            self.outbox.append(_LOG_DATA_HEADER + payload)

    def _run_100_hz_tasks(self) -> None:
        self.onboard.set_rotor_strength(self.faults["thrust"])
        self._update_battery()
        self._update_estimate()
        if not self._is_streaming:
            self._set_setpoint(self._commander.update_setpoint(self.now))
        if self.now - self.last_packet_time > _CONNECTION_TIMEOUT_SECONDS:
            self.log_table.clear_blocks()

    def _update_supervisor(self) -> None:
        idle_command = self.parameters.values["powerDist.idleThrust"]
        self.supervisor.update_stage(
            self.now,
            setpoint_age=self.now - self._setpoint_time,
            above_idle=bool((self.onboard.motor_commands > idle_command).any()),
            acceleration_g=self.body.acceleration_g,
        )
        self._apply_setpoint()

    def _update_battery(self) -> None:
        volts = float(self.onboard.battery_volts)
        thrust_n = compute_thrust(self.platform, self.onboard.motor_commands, volts)
        sag_volts = self.faults["battery-sag"] * compute_load(self.platform, thrust_n)
        # A damped fixed-point iteration, because the thrust itself depends on the voltage.
        volts += (self.faults["battery"] - sag_volts - volts) / 2
        self.onboard.set_battery_volts(volts)
        if volts >= self.platform.low_battery_volts:
            self._last_battery_good_time = self.now

    @np.errstate(all="ignore")  # a parameter or a pose may hold any float; the filter then resets
    def _update_estimate(self) -> None:
        self._estimator.predict_state(*self.body.read_imu(PREDICTION_DT), self.supervisor.flying)
        if self.has_lighthouse:
            pose = self.positioning.measure_with_lighthouse(
                self.now_ms, *self._get_true_tracker_pose()
            )
            if pose is not None and self._uses_kalman:
                self._estimator.update_lighthouse(pose[:3], pose[3:])
        self._publish_estimate()

    def _publish_estimate(self) -> None:
        estimator = self._estimator
        self.body.set_estimate(estimator.position, estimator.velocity_w, estimator.quaternion)

    def _read_log_values(self) -> dict[str, float]:
        volts, variances = float(self.onboard.battery_volts), self._estimator.variances
        battery_low = self.now - self._last_battery_good_time > _LOW_BATTERY_SECONDS
        return self.body.read_log_values() | {
            **dict(zip(_VARIANCE_NAMES, variances, strict=False)),
            "pm.vbat": volts,
            "pm.vbatMV": 1000 * volts,
            "pm.state": 3 if battery_low else 0,
            "supervisor.info": self.supervisor_flags,
            "lighthouse.status": self.positioning.lighthouse_status,
        }

    # Poses and setpoints from the host

    @np.errstate(all="ignore")
    def fuse_external_pose(
        self, position: Sequence[float], quaternion: Sequence[float] | None
    ) -> None:
        if self._uses_kalman:
            attitude = None if quaternion is None else np.array(quaternion)
            self._estimator.update_external(np.array(position), attitude)

    def handle_high_level_command(self, request: bytes) -> int:
        """Return the status code of the reply."""
        position, _, quaternion = self.body.get_estimate()
        estimate = np.array([*position, get_yaw(quaternion)])
        return self._commander.handle_command(request, self.now, estimate, self.supervisor.can_fly)

    def stream_setpoint(self, setpoint: Setpoint) -> None:
        """Follow a low-level setpoint, which takes priority over the high-level commander."""
        if not all(map(math.isfinite, (*setpoint.target, setpoint.yaw))):
            self.on_message(
                "a setpoint was not finite: the emulated drone locks, whereas a real one would "
                "spin or hang"
            )
            self.supervisor.stop_requested, setpoint = True, STOP
        if setpoint.mode == Mode.RATE:
            roll_sign, pitch_sign, yaw_sign = (
                -1 if self.faults[f"flip-{axis}"] else 1 for axis in _AXES
            )
            roll_rate, pitch_rate, thrust = setpoint.target
            target = (roll_sign * roll_rate, pitch_sign * pitch_rate, thrust)
            setpoint = Setpoint(Mode.RATE, setpoint.vertical, target, yaw_sign * setpoint.yaw)
        self._is_streaming, self._commander.active = True, False
        self._set_setpoint(setpoint)

    def stop_streaming(self) -> None:
        """Return control to the high-level commander."""
        self._is_streaming = False

    def _set_setpoint(self, setpoint: Setpoint) -> None:
        self._setpoint, self._setpoint_time = setpoint, self.now
        self._apply_setpoint()

    def _apply_setpoint(self) -> None:
        supervisor = self.supervisor
        setpoint = self._setpoint if supervisor.can_fly else STOP
        if supervisor.stage == Stage.LEVEL_OUT:
            setpoint = setpoint.to_level()
        self.body.apply_setpoint(setpoint, supervisor.motors_allowed)

    # Parameters

    def _on_parameter_written(self, name: str) -> None:
        value, default = self.parameters.values[name], self.parameters.defaults[name]
        is_ignored = name in POSITION_GAINS or name.endswith(("_kff", "Delta", "controller"))
        if name == "kalman.resetEstimation" and value:
            self._estimator.reset()
        elif name == "stabilizer.stop":
            self.supervisor.stop_requested = bool(value)
        elif is_ignored and not math.isclose(value, default, rel_tol=1e-6):
            self.warn_once(f"{name} is stored, but the emulator uses its default of {default:g}")
        self._load_controller_parameters()

    def _load_controller_parameters(self) -> None:
        values = self.parameters.values
        rate_gains, angle_gains = (
            [[values[f"{group}.{axis}_k{term}"] for term in "pid"] for axis in _AXES]
            for group in ("pid_rate", "pid_attitude")
        )
        self.onboard.set_firmware_parameters(
            rate_gains, angle_gains, values["posCtlPid.thrustBase"], values["powerDist.idleThrust"]
        )
