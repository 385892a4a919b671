"""The published benchmark's body-rate PID and mixer."""

from pursuit_sim.constants import PHYSICS_DT
from pursuit_sim.kernels.core.jit import Record, inline_kernel
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    clip,
)
from pursuit_sim.kernels.dynamics.rigid_body import Rotors

_KP = (200.0, 200.0, 120.0)
_KI = (400.0, 400.0, 16.7)
_KD = (2.5, 2.5, 0.0)
_INTEGRAL_LIMIT = (0.5812, 0.5812, 2.9095)


@inline_kernel
def _update_rate_pid(drone: Record, axis: int, setpoint: float) -> float:
    """Return the torque setpoint about one axis."""
    rate, limit = drone.rates_b[axis], _INTEGRAL_LIMIT[axis]
    error, change = setpoint - rate, (rate - drone.last_rates_b[axis]) * (1 / PHYSICS_DT)
    integral = clip(drone.rate_integral[axis] + error * PHYSICS_DT, -limit, limit)
    drone.rate_integral[axis], drone.last_rates_b[axis] = integral, rate
    acceleration = _KP[axis] * error + _KI[axis] * integral - _KD[axis] * change
    return drone.airframe.inertia[axis] * acceleration


@inline_kernel
def control_rates(drone: Record, rates_b: Vec3, thrust: float) -> Rotors:
    """Return each rotor's thrust setpoint, for body rates and a total thrust in N."""
    airframe = drone.airframe
    roll = _update_rate_pid(drone, 0, rates_b[0]) * (0.25 * airframe.per_rotor_offset)
    pitch = _update_rate_pid(drone, 1, rates_b[1]) * (0.25 * airframe.per_rotor_offset)
    yaw = _update_rate_pid(drone, 2, rates_b[2]) * (0.25 * airframe.thrust_per_torque)
    lift = 0.25 * thrust
    return (
        lift - roll - pitch + yaw,
        lift - roll + pitch - yaw,
        lift + roll + pitch + yaw,
        lift + roll - pitch - yaw,
    )
