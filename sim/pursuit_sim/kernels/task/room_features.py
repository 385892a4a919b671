"""Writes what the critic is told of the room, after the privileged state. See `state_layout`."""

import math

from pursuit_sim import state_layout
from pursuit_sim.kernels.core.geometry import get_box_offset
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    dot,
    fmax,
    fmin,
    get_distance,
    load_vector,
    norm,
    scale,
)

_WALLS = state_layout.WALL_PROXIMITIES.start
_OBSTACLES = state_layout.OBSTACLE_PROXIMITIES_W.start
_RISKS = state_layout.CLOSING_RATES.start
_EVADER = state_layout.EVADER_PROXIMITIES.start
_ROUTE = state_layout.ROUTE_LENGTHS.start
_SIZE = state_layout.ROOM_SIZE.start
_HALF_PROXIMITY_GAP = 0.6  # m
_NO_OBSTACLE = (0.0, 0.0, 1e3)


@inline_kernel
def _get_proximity(gap: float) -> float:
    """Return 1 at contact, falling to 0 with distance."""
    return _HALF_PROXIMITY_GAP**2 / (_HALF_PROXIMITY_GAP**2 + gap * gap)


@inline_kernel
def _write_obstacle(state: Array, rank: int, offset: Vec3, velocity: Vec3) -> None:
    gap = fmax(norm(offset), 1e-6)
    x, y, z = towards = scale(offset, -_get_proximity(gap) / gap)
    start = _OBSTACLES + 3 * rank
    state[start], state[start + 1], state[start + 2] = x, y, z
    state[_RISKS + 2 + rank] = dot(towards, velocity)


@kernel
def write_room_features(env_state: Record, params: Record, obstacles: Array, state: Array) -> None:
    pursuer, evader = (
        load_vector(env_state.pursuer.position),
        load_vector(env_state.evader.position),
    )
    velocity, walls = load_vector(env_state.pursuer.velocity_w), params.walls
    wall_rate, vertical_rate, evader_gap = 0.0, 0.0, math.inf
    for axis in range(3):
        low = _get_proximity(pursuer[axis] - walls.low[axis])
        high = _get_proximity(walls.high[axis] - pursuer[axis])
        state[_WALLS + axis], state[_WALLS + 3 + axis] = low, high
        vertical_rate = fmax(-low * velocity[axis], high * velocity[axis])
        if axis < 2:
            wall_rate = fmax(wall_rate, vertical_rate)
        gap = fmin(evader[axis] - walls.low[axis], walls.high[axis] - evader[axis])
        evader_gap = fmin(evader_gap, gap)
        state[_SIZE + axis] = walls.high[axis] - walls.low[axis]
    state[_RISKS], state[_RISKS + 1] = wall_rate, vertical_rate

    nearest = second = evader_offset = _NO_OBSTACLE
    for index in range(len(obstacles)):
        offset = get_box_offset(obstacles[index].solid, pursuer)
        if dot(offset, offset) < dot(nearest, nearest):
            nearest, second = offset, nearest
        elif dot(offset, offset) < dot(second, second):
            second = offset
        offset = get_box_offset(obstacles[index].solid, evader)
        if dot(offset, offset) < dot(evader_offset, evader_offset):
            evader_offset = offset
    _write_obstacle(state, 0, nearest, velocity)
    _write_obstacle(state, 1, second, velocity)
    state[_EVADER] = _get_proximity(evader_gap)
    state[_EVADER + 1] = _get_proximity(norm(evader_offset))
    state[_ROUTE] = env_state.route
    state[_ROUTE + 1] = env_state.route - get_distance(pursuer, evader)
    state[_SIZE + 3] = len(obstacles)
