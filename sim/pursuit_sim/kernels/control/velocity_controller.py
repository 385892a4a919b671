"""The evader's controller: velocity to attitude to body rates, with no position feedback."""

import math

from pursuit_sim.constants import GRAVITY, PHYSICS_DT
from pursuit_sim.kernels.core.jit import Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import (
    add,
    clip,
    fmax,
    load_vector,
    scale,
    store_vector,
    subtract,
    to_euler_angles,
    to_rotation_matrix,
    wrap_angle,
)

VELOCITY_LOOP_SUBSTEPS = 5  # 100 Hz

_MAX_TILT_DEG = 20.0
_TILT_INTEGRAL_LIMIT = 0.11636
_CLIMB_GAIN = 0.0081254  # N
_MIN_THRUST = 0.16251


@kernel
def reset_autopilot(autopilot: Record) -> None:
    for axis in range(3):
        autopilot.velocity_setpoint_w[axis] = autopilot.attitude_setpoint[axis] = 0.0
        autopilot.velocity_integral[axis] = autopilot.attitude_integral[axis] = 0.0
        autopilot.rate_setpoint_b[axis] = 0.0
    autopilot.thrust_setpoint = autopilot.last_yaw_error = 0.0


@inline_kernel
def control_velocity(autopilot: Record, drone: Record) -> None:
    """Update the roll, pitch and thrust setpoints."""
    r = to_rotation_matrix(drone.quaternion)
    to_unit = 1.0 / fmax(math.sqrt(r[0][0] * r[0][0] + r[1][0] * r[1][0]), 1e-12)
    cos_yaw, sin_yaw = r[0][0] * to_unit, r[1][0] * to_unit
    x, y, z = subtract(load_vector(autopilot.velocity_setpoint_w), load_vector(drone.velocity_w))
    error = (cos_yaw * x + sin_yaw * y, cos_yaw * y - sin_yaw * x, z)
    period = VELOCITY_LOOP_SUBSTEPS * PHYSICS_DT
    integral = add(load_vector(autopilot.velocity_integral), scale(error, period))
    store_vector(autopilot.velocity_integral, integral)

    forward_deg = clip(25.0 * error[0] + integral[0], -_MAX_TILT_DEG, _MAX_TILT_DEG)
    left_deg = clip(25.0 * error[1] + integral[1], -_MAX_TILT_DEG, _MAX_TILT_DEG)
    autopilot.attitude_setpoint[0] = -math.radians(left_deg)
    autopilot.attitude_setpoint[1] = math.radians(forward_deg)
    thrust = drone.airframe.mass * GRAVITY + _CLIMB_GAIN * (25.0 * error[2] + 15.0 * integral[2])
    autopilot.thrust_setpoint = clip(thrust, _MIN_THRUST, drone.airframe.max_thrust)


@inline_kernel
def _update_attitude_error(
    autopilot: Record, axis: int, angle: float, limit: float
) -> tuple[float, float]:
    """Return the error about one axis, and its updated integral."""
    error = wrap_angle(autopilot.attitude_setpoint[axis] - angle)
    integral = clip(autopilot.attitude_integral[axis] + error * PHYSICS_DT, -limit, limit)
    autopilot.attitude_integral[axis] = integral
    return error, integral


@inline_kernel
def control_attitude(autopilot: Record, drone: Record) -> None:
    """Update the body-rate setpoints."""
    angles = to_euler_angles(to_rotation_matrix(drone.quaternion))
    roll, roll_integral = _update_attitude_error(autopilot, 0, angles[0], _TILT_INTEGRAL_LIMIT)
    pitch, pitch_integral = _update_attitude_error(autopilot, 1, angles[1], _TILT_INTEGRAL_LIMIT)
    yaw, yaw_integral = _update_attitude_error(autopilot, 2, angles[2], 2 * math.pi)
    yaw_change = (yaw - autopilot.last_yaw_error) * (1 / PHYSICS_DT)
    autopilot.last_yaw_error = yaw
    rates_b = (
        6.0 * roll + 3.0 * roll_integral,
        6.0 * pitch + 3.0 * pitch_integral,
        6.0 * yaw + yaw_integral + 0.35 * yaw_change,
    )
    store_vector(autopilot.rate_setpoint_b, rates_b)
