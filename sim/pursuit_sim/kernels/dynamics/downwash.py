"""The thrust that a drone loses in the wake of another.

The wake is a vertical turbulent jet, with the constants of Bauersfeld et al. (arXiv 2403.13321) and
the Crazyflie 2.1 Brushless's dimensions. The loss for each m/s of air is Crazyflow's estimate.
"""

import math

from pursuit_sim.kernels.core.jit import Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    add,
    fmax,
    load_vector,
    subtract,
    to_rotation_matrix,
    to_world,
)
from pursuit_sim.kernels.dynamics.rigid_body import get_rotor_thrust

MOTOR_SPAN = 0.1  # m between opposite motors
_JET_ORIGIN = 5.817 * MOTOR_SPAN  # m above the drone
_JET_DECAY, _JET_SPREAD = 10.11 * MOTOR_SPAN, 0.07668
_AIR_DENSITY, _PROPELLER_RADIUS = 1.225, 0.0275  # kg/m^3, m
_SQUARED_SPEED_PER_NEWTON = 1 / (8 * _AIR_DENSITY * math.pi * _PROPELLER_RADIUS**2)
_LOSS_PER_SPEED = 0.07  # s/m
_ROTOR_SIGNS = ((1.0, -1.0), (-1.0, -1.0), (-1.0, 1.0), (1.0, 1.0))  # along body x and y


@inline_kernel
def get_wake_loss(depth: float, squared_radius: float, thrust: float) -> float:
    """Return the fraction of its thrust that a rotor loses `depth` m below a drone of `thrust` N.

    `squared_radius` is the square of its horizontal distance from that drone.
    """
    distance = fmax(depth, 0.0) + _JET_ORIGIN
    spread = 1.0 + 0.414 * squared_radius / (_JET_SPREAD * _JET_SPREAD * distance * distance)
    induced_speed = math.sqrt(thrust * _SQUARED_SPEED_PER_NEWTON)
    speed = induced_speed * _JET_DECAY / (distance * spread * spread)
    return _LOSS_PER_SPEED * speed if depth > 0.0 else 0.0


@kernel
def get_total_thrust(drone: Record) -> float:
    thrust = 0.0
    for rotor in range(4):
        thrust += get_rotor_thrust(drone, rotor)
    return thrust


@kernel
def apply_wake(drone: Record, source_position: Vec3, source_thrust: float) -> None:
    """Set the loss of each of `drone`'s rotors in the wake of a drone at `source_position`."""
    r, arm = to_rotation_matrix(drone.quaternion), drone.airframe.rotor_offset
    offset = subtract(load_vector(drone.position), source_position)
    for rotor in range(4):
        ahead, left = _ROTOR_SIGNS[rotor]
        x, y, z = add(offset, to_world(r, (ahead * arm, left * arm, 0.0)))
        drone.wake_loss[rotor] = get_wake_loss(-z, x * x + y * y, source_thrust)
