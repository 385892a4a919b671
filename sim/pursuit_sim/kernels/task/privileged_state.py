"""Writes the privileged state, which only critics read, as `state_layout` names it."""

import math
from collections import namedtuple
from typing import Any

from pursuit_sim import state_layout
from pursuit_sim.constants import CONTROL_DT, Evader
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    add,
    fmin,
    load_vector,
    multiply,
    norm,
    subtract,
    to_body,
    to_rotation_matrix,
)

_FROM_FIRMWARE_UNITS = (math.pi / 180, -math.pi / 180, math.pi / 180)


# The first index of each slice, as constants for the compiler.
_SLICES = {name: part for name, part in vars(state_layout).items() if isinstance(part, slice)}
_START: Any = namedtuple("_START", _SLICES)(*(part.start for part in _SLICES.values()))
_KIND_COUNT = len(Evader)


@inline_kernel
def _write_vector(state: Array, start: int, value: Vec3) -> None:
    state[start], state[start + 1], state[start + 2] = value


@kernel
def _write_drone(state: Array, drone: Record, rotation_start: int, rotors_start: int) -> None:
    r = to_rotation_matrix(drone.quaternion)
    _write_vector(state, rotation_start, (r[0][0], r[0][1], r[1][0]))
    _write_vector(state, rotation_start + 3, (r[1][1], r[2][0], r[2][1]))
    for rotor in range(4):
        state[rotors_start + rotor] = drone.rotor_speeds[rotor] / drone.airframe.max_rotor_speed


@kernel
def _get_rate_integral(drone: Record) -> Vec3:
    """Only one of the two controllers runs, and the other's integral stays 0."""
    integral = multiply(load_vector(drone.firmware.rate_pid.integral), _FROM_FIRMWARE_UNITS)
    return add(load_vector(drone.rate_integral), integral)


@kernel
def write_state(env_state: Record, params: Record, state: Array) -> None:
    pursuer, evader, loops = env_state.pursuer, env_state.evader, env_state.autopilot
    position, velocity_w = load_vector(pursuer.position), load_vector(pursuer.velocity_w)
    velocity_b = to_body(to_rotation_matrix(pursuer.quaternion), velocity_w)
    _write_drone(state, pursuer, _START.PURSUER_ROTATION, _START.PURSUER_ROTOR_SPEEDS)
    _write_vector(state, _START.PURSUER_VELOCITY_B, velocity_b)
    _write_vector(state, _START.PURSUER_RATES_B, load_vector(pursuer.rates_b))
    _write_vector(state, _START.PURSUER_POSITION_W, position)
    _write_vector(state, _START.PURSUER_RATE_INTEGRAL, _get_rate_integral(pursuer))

    offset_w = subtract(load_vector(evader.position), position)
    relative_velocity_w = subtract(load_vector(evader.velocity_w), velocity_w)
    state[_START.EVADER_VISIBLE] = env_state.visible
    _write_vector(state, _START.EVADER_OFFSET_W, offset_w)
    state[_START.EVADER_BEARING] = fmin(env_state.bearing / (math.pi / 2), 1.0)
    state[_START.EVADER_DISTANCE] = norm(offset_w) / math.sqrt(3.0)
    _write_vector(state, _START.EVADER_RELATIVE_VELOCITY_W, relative_velocity_w)

    _write_drone(state, evader, _START.EVADER_ROTATION, _START.EVADER_ROTOR_SPEEDS)
    _write_vector(state, _START.EVADER_RATES_B, load_vector(evader.rates_b))
    if params.is_pair:
        steps, speed_factor = env_state.braking_steps, env_state.path.speed_factor
        intervention = 1.0 if steps else 0.0, fmin(steps * CONTROL_DT, 4.0), speed_factor
        _write_vector(state, _START.EVADER_SETPOINT_W, load_vector(evader.commands[0]))
        _write_vector(state, _START.INTERVENTION, intervention)
    else:
        _write_vector(state, _START.EVADER_VELOCITY_INTEGRAL, load_vector(loops.velocity_integral))
        _write_vector(state, _START.EVADER_ATTITUDE_INTEGRAL, load_vector(loops.attitude_integral))
    _write_vector(state, _START.EVADER_RATE_INTEGRAL, _get_rate_integral(evader))
    for kind in range(_KIND_COUNT):
        state[_START.EVADER_KIND + kind] = env_state.path.kind == kind
    _write_vector(state, _START.REFERENCE_POSITION_W, load_vector(env_state.path.position))
    _write_vector(state, _START.REFERENCE_VELOCITY_W, load_vector(env_state.path.velocity_w))
