"""Limits on a velocity setpoint that stop a drone short of surfaces. World frame.

The speed towards a surface is at most `braking` (1/s) times the distance that will be left after
`lookahead` seconds at the present velocity.
"""

from pursuit_sim.kernels.core.geometry import get_box_offset
from pursuit_sim.kernels.core.jit import Array, Record, kernel
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    add,
    clip,
    dot,
    fmax,
    load_vector,
    norm,
    scale,
    subtract,
)


@kernel
def limit_closing_speed(
    setpoint: Vec3, away: Vec3, velocity: Vec3, standoff: float, braking: float, lookahead: float
) -> Vec3:
    """Stop `standoff` m from a point. `away` goes from that point to the drone."""
    gap = fmax(norm(away), 1e-9)
    gap_ahead = gap + lookahead * dot(velocity, away) / gap
    excess_speed = braking * (standoff - gap_ahead) - dot(setpoint, away) / gap
    return add(setpoint, scale(away, fmax(excess_speed, 0.0) / gap))


@kernel
def limit_near_obstacles(
    setpoint: Vec3,
    drone: Record,
    obstacles: Array,
    standoffs: tuple[float, float],
    braking: float,
    lookahead: float,
) -> Vec3:
    """`standoffs` are the distances in m to keep beside an obstacle, and above or below it."""
    position, velocity = load_vector(drone.position), load_vector(drone.velocity_w)
    for index in range(len(obstacles)):
        away = get_box_offset(obstacles[index].solid, position)
        verticality = abs(away[2]) / fmax(norm(away), 1e-9)
        standoff = standoffs[0] + (standoffs[1] - standoffs[0]) * verticality
        setpoint = limit_closing_speed(setpoint, away, velocity, standoff, braking, lookahead)
    return setpoint


@kernel
def limit_to_box(
    setpoint: Vec3, drone: Record, low: Vec3, high: Vec3, braking: float, lookahead: float
) -> Vec3:
    ahead = add(load_vector(drone.position), scale(load_vector(drone.velocity_w), lookahead))
    low, high = scale(subtract(low, ahead), braking), scale(subtract(high, ahead), braking)
    x, y, z = setpoint
    return clip(x, low[0], high[0]), clip(y, low[1], high[1]), clip(z, low[2], high[2])
