"""The stock Crazyflie firmware's path from a setpoint to the motors, at 500 Hz.

It follows controller_pid.c, power_distribution_quadrotor.c and motors.c of release 2026.08.
Angles are in degrees here, and arguments are right-handed; the loops negate pitch as it does.
"""

import math

from pursuit_sim.config import platforms
from pursuit_sim.config.platforms import FULL_SCALE, THRUST_FIELD_RANGE
from pursuit_sim.constants import PHYSICS_DT, Mode
from pursuit_sim.kernels.core.jit import Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    clip,
    fmax,
    load_vector,
    scale,
    to_euler_angles,
    to_rotation_matrix,
)
from pursuit_sim.kernels.dynamics.rigid_body import Rotors

DEGREES = 180 / math.pi
get_steady_thrust = inline_kernel(platforms.get_steady_thrust)

_RATE_INTEGRAL_LIMIT = (33.3, 33.3, 166.7)
_ANGLE_INTEGRAL_LIMIT = (20.0, 20.0, 360.0)
_VOLTAGE_FILTER = 1 - 0.99**2  # 1 % a millisecond

# A second-order Butterworth at 80 Hz, sampled at 1 kHz.
_OHM = math.tan(math.pi * 80 / 1000)
_GAIN = 1 + math.sqrt(2) * _OHM + _OHM**2
_B0, _A1, _A2 = _OHM**2 / _GAIN, 2 * (_OHM**2 - 1) / _GAIN, 2 * (1 + _OHM**2) / _GAIN - 1


@inline_kernel
def _truncate_to_integer(value: float) -> float:
    """Round towards zero, as a C cast does."""
    return math.copysign(math.floor(abs(value)), value)


@inline_kernel
def _wrap_degrees(degrees: float) -> float:
    return degrees - 360.0 * math.floor(degrees * (1 / 360.0) + 0.5)


@inline_kernel
def _reset_loops(firmware: Record, angles: Vec3) -> None:
    for axis in range(3):
        firmware.rate_pid.integral[axis] = firmware.rate_pid.previous[axis] = 0.0
        firmware.angle_pid.integral[axis], firmware.angle_pid.previous[axis] = 0.0, angles[axis]


@kernel
def boot_firmware(firmware: Record, yaw: float) -> None:
    """Reset to rest, level and facing `yaw` in radians, with the battery filter settled."""
    _reset_loops(firmware, (0.0, 0.0, yaw * DEGREES))
    firmware.mode, firmware.heading_target = Mode.STOP, yaw * DEGREES
    firmware.filtered_volts = firmware.battery_volts
    for axis in range(3):
        firmware.gyro[axis] = firmware.gyro_filter[axis, 0] = firmware.gyro_filter[axis, 1] = 0.0


@inline_kernel
def filter_gyro(firmware: Record, axis: int, sample: float) -> None:
    """Run the gyro's low-pass filter for one millisecond."""
    first, second = firmware.gyro_filter[axis, 0], firmware.gyro_filter[axis, 1]
    newest = sample - _A1 * first - _A2 * second
    firmware.gyro[axis] = _B0 * (newest + 2.0 * first + second)
    firmware.gyro_filter[axis, 0], firmware.gyro_filter[axis, 1] = newest, first


@inline_kernel
def _update_pid(
    pid: Record, axis: int, target: float, measured: float, limit: float, heading: bool
) -> float:
    error, change = target - measured, measured - pid.previous[axis]
    if heading:
        error, change = _wrap_degrees(error), _wrap_degrees(change)
    integral = clip(pid.integral[axis] + error * PHYSICS_DT, -limit, limit)
    pid.integral[axis], pid.previous[axis] = integral, measured
    kp, ki, kd = pid.gains[axis, 0], pid.gains[axis, 1], pid.gains[axis, 2]
    return kp * error + ki * integral - kd * change * (1 / PHYSICS_DT)


@inline_kernel
def _update_rate_pid(firmware: Record, axis: int, target: float, measured: float) -> float:
    output = _update_pid(
        firmware.rate_pid, axis, target, measured, _RATE_INTEGRAL_LIMIT[axis], False
    )
    return _truncate_to_integer(clip(output, -32767.0, 32767.0))


@inline_kernel
def run_attitude_controller(
    firmware: Record, mode: int, setpoint: Vec3, thrust: float, angles: Vec3
) -> Vec3:
    """The roll, pitch and yaw outputs for the mixer.

    Roll and pitch of `setpoint` are rates in Mode.RATE, and angles otherwise. Its yaw is a heading
    in Mode.POSITION, and otherwise the rate at which the heading target turns.
    """
    measured, angle_pid = (angles[0], -angles[1], angles[2]), firmware.angle_pid
    if mode != firmware.mode:
        firmware.mode = mode
        _reset_loops(firmware, measured)
    turned = firmware.heading_target + setpoint[2] * PHYSICS_DT
    firmware.heading_target = heading = _wrap_degrees(
        setpoint[2] if mode == Mode.POSITION else turned
    )
    roll, pitch = setpoint[0], -setpoint[1]
    if mode != Mode.RATE:
        roll = _update_pid(angle_pid, 0, roll, measured[0], _ANGLE_INTEGRAL_LIMIT[0], False)
        pitch = _update_pid(angle_pid, 1, pitch, measured[1], _ANGLE_INTEGRAL_LIMIT[1], False)
    yaw = _update_pid(angle_pid, 2, heading, measured[2], _ANGLE_INTEGRAL_LIMIT[2], True)
    outputs = (
        _update_rate_pid(firmware, 0, roll, firmware.gyro[0]),
        _update_rate_pid(firmware, 1, pitch, -firmware.gyro[1]),
        -_update_rate_pid(firmware, 2, yaw, firmware.gyro[2]),
    )
    if thrust == 0.0:
        _reset_loops(firmware, measured)
        firmware.heading_target = measured[2]
        return 0.0, 0.0, 0.0
    return outputs


@inline_kernel
def mix_outputs(thrust: float, outputs: Vec3) -> Rotors:
    roll, pitch, yaw = (
        _truncate_to_integer(outputs[0] / 2),
        _truncate_to_integer(outputs[1] / 2),
        outputs[2],
    )
    return (
        thrust - roll + pitch + yaw,
        thrust - roll - pitch - yaw,
        thrust + roll - pitch + yaw,
        thrust + roll + pitch - yaw,
    )


@inline_kernel
def get_motor_volts(curve: Rotors, force: float) -> float:
    """Inverts a thrust curve: within 1e-6 V of the firmware's Cardano formula, at half the cost."""
    per_cube = 1.0 / curve[3]
    shift = curve[2] * per_cube * (-1 / 3)
    p = curve[1] * per_cube - 3.0 * shift * shift
    q = 2.0 * shift * shift * shift + (force - curve[0] - curve[1] * shift) * per_cube
    x = q / (p + 0.955 * math.sqrt(abs(q)))  # near the one root of x^3 + p x = q, for both curves
    for _ in range(2):  # Halley's method
        error, slope = (x * x + p) * x - q, 3.0 * x * x + p
        x -= error * slope / (slope * slope - 3.0 * x * error)
    return x + shift


@inline_kernel
def command_motors(firmware: Record, mixed: Rotors) -> None:
    """Apply battery compensation, then the cap at full scale and the idle minimum."""
    highest, per_volt = float(FULL_SCALE), FULL_SCALE / firmware.filtered_volts
    stored = firmware.thrust_curve
    curve = stored[0], stored[1], stored[2], stored[3]
    for motor in range(4):
        force = firmware.max_motor_thrust * mixed[motor] * (1 / FULL_SCALE)
        command = _truncate_to_integer(get_motor_volts(curve, force) * per_volt)
        firmware.motors[motor] = 0.0 if force < firmware.min_motor_thrust else command
        highest = fmax(firmware.motors[motor], highest)
    for motor in range(4):
        capped = firmware.motors[motor] - (highest - FULL_SCALE)
        firmware.motors[motor] = fmax(firmware.idle_command, capped)


@inline_kernel
def _get_motor_thrust(firmware: Record, motor: int) -> float:
    command = (
        _truncate_to_integer(firmware.motors[motor] / firmware.command_step) * firmware.command_step
    )
    return get_steady_thrust(
        firmware.thrust_curve, firmware.battery_volts * command * (1 / FULL_SCALE)
    )


@inline_kernel
def run_firmware(
    firmware: Record, rates_b: Vec3, angles: Vec3, mode: int, setpoint: Vec3, thrust: float
) -> Rotors:
    """Run one 2 ms step from a setpoint, and return each rotor's steady-state thrust."""
    for axis in range(3):
        for _ in range(2):
            filter_gyro(firmware, axis, clip(rates_b[axis] * DEGREES, -2000.0, 2000.0))
    firmware.filtered_volts += _VOLTAGE_FILTER * (firmware.battery_volts - firmware.filtered_volts)
    command_motors(
        firmware,
        mix_outputs(thrust, run_attitude_controller(firmware, mode, setpoint, thrust, angles)),
    )
    return (
        _get_motor_thrust(firmware, 0),
        _get_motor_thrust(firmware, 1),
        _get_motor_thrust(firmware, 2),
        _get_motor_thrust(firmware, 3),
    )


@inline_kernel
def to_thrust_field(firmware: Record, thrust: float) -> float:
    """Return `thrust` in N as a rate setpoint carries it."""
    field = thrust / (4 * firmware.max_motor_thrust) * FULL_SCALE
    return _truncate_to_integer(
        clip(field, float(THRUST_FIELD_RANGE[0]), float(THRUST_FIELD_RANGE[1]))
    )


@inline_kernel
def get_angles_deg(drone: Record) -> Vec3:
    return scale(to_euler_angles(to_rotation_matrix(drone.quaternion)), DEGREES)


@inline_kernel
def run_rate_setpoint(drone: Record, rates_b: Vec3, thrust: float) -> Rotors:
    """Return each rotor's thrust setpoint, for rates and thrust quantised as by the radio link."""
    firmware, angles, setpoint = drone.firmware, get_angles_deg(drone), scale(rates_b, DEGREES)
    field = to_thrust_field(firmware, thrust)
    return run_firmware(firmware, load_vector(drone.rates_b), angles, Mode.RATE, setpoint, field)
