"""One physics step of a quadrotor: motors and rigid body.

Rotors 1 to 4 are front right, rear right, rear left and front left.
"""

import math

from pursuit_sim.constants import GRAVITY, PHYSICS_DT
from pursuit_sim.kernels.core.jit import Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    add,
    cross,
    fmax,
    fmin,
    load_vector,
    multiply,
    scale,
    set_attitude,
    store_vector,
    subtract,
    to_body,
    to_rotation_matrix,
    to_world,
)

Rotors = tuple[float, float, float, float]


@kernel
def reset_drone(drone: Record, position: Vec3, yaw: float) -> None:
    """Set the drone level and at rest, stop its rotors and reset its rate controller."""
    store_vector(drone.position, position)
    store_vector(drone.last_position, position)
    set_attitude(drone.quaternion, 0.0, 0.0, yaw)
    for axis in range(3):
        drone.velocity_w[axis] = drone.rates_b[axis] = 0.0
        drone.rate_integral[axis] = drone.last_rates_b[axis] = 0.0
    for rotor in range(4):
        drone.rotor_speeds[rotor] = drone.wake_loss[rotor] = 0.0


@kernel
def set_hover_speeds(drone: Record) -> None:
    airframe = drone.airframe
    for rotor in range(4):
        per_speed = airframe.rotor_strength[rotor] * airframe.thrust_coefficient
        drone.rotor_speeds[rotor] = math.sqrt(airframe.mass * GRAVITY / 4 / per_speed)


@inline_kernel
def step_motors(drone: Record, thrust_setpoints: Rotors) -> None:
    """Apply the first-order lag towards each rotor's thrust setpoint. Rotors saturate singly."""
    airframe = drone.airframe
    smoothing = PHYSICS_DT / airframe.motor_lag
    for rotor in range(4):
        speed = math.sqrt(fmax(0.0, thrust_setpoints[rotor]) * airframe.per_thrust_coefficient)
        error = fmin(airframe.max_rotor_speed, speed) - drone.rotor_speeds[rotor]
        drone.rotor_speeds[rotor] += error * smoothing


@inline_kernel
def get_rotor_thrust(drone: Record, rotor: int) -> float:
    airframe, speed = drone.airframe, drone.rotor_speeds[rotor]
    thrust = airframe.rotor_strength[rotor] * airframe.thrust_coefficient * speed * speed
    return thrust * (1.0 - drone.wake_loss[rotor])


@inline_kernel
def compute_wrench(drone: Record) -> tuple[Vec3, Vec3]:
    """Return the force and torque of rotors and drag, in the body frame."""
    airframe, speeds = drone.airframe, drone.rotor_speeds
    f1, f2, f3, f4 = (
        get_rotor_thrust(drone, 0),
        get_rotor_thrust(drone, 1),
        get_rotor_thrust(drone, 2),
        get_rotor_thrust(drone, 3),
    )
    velocity_b = to_body(to_rotation_matrix(drone.quaternion), load_vector(drone.velocity_w))
    spin = speeds[0] + speeds[1] + speeds[2] + speeds[3]
    drag = scale(multiply(load_vector(airframe.drag), velocity_b), spin)
    torque = (
        airframe.rotor_offset * ((f3 + f4) - (f1 + f2)),
        airframe.rotor_offset * ((f2 + f3) - (f1 + f4)),
        airframe.torque_per_thrust * ((f1 + f3) - (f2 + f4)),
    )
    return (-drag[0], -drag[1], (f1 + f2) + (f3 + f4) - drag[2]), torque


@inline_kernel
def step_body(drone: Record) -> Vec3:
    """Integrate one step by semi-implicit Euler, and return the force in the body frame."""
    force_b, torque_b = compute_wrench(drone)
    q, inertia, rates = (
        drone.quaternion,
        load_vector(drone.airframe.inertia),
        load_vector(drone.rates_b),
    )
    impulse = scale(to_world(to_rotation_matrix(q), force_b), PHYSICS_DT / drone.airframe.mass)
    velocity = add(
        load_vector(drone.velocity_w), (impulse[0], impulse[1], impulse[2] - GRAVITY * PHYSICS_DT)
    )
    net_torque = subtract(torque_b, cross(rates, multiply(inertia, rates)))
    per_torque = (PHYSICS_DT / inertia[0], PHYSICS_DT / inertia[1], PHYSICS_DT / inertia[2])
    rates = add(rates, multiply(net_torque, per_torque))
    store_vector(drone.velocity_w, velocity)
    store_vector(drone.rates_b, rates)
    store_vector(drone.position, add(load_vector(drone.position), scale(velocity, PHYSICS_DT)))

    a, b, c = scale(rates, PHYSICS_DT / 2)
    w = q[0] - q[1] * a - q[2] * b - q[3] * c
    x = q[1] + q[0] * a + q[2] * c - q[3] * b
    y = q[2] + q[0] * b + q[3] * a - q[1] * c
    z = q[3] + q[0] * c + q[1] * b - q[2] * a
    # The length is so near 1 that one Newton step replaces the square root.
    to_unit = 1.5 - 0.5 * ((w * w + x * x) + (y * y + z * z))
    q[0], q[1], q[2], q[3] = w * to_unit, x * to_unit, y * to_unit, z * to_unit
    return force_b
