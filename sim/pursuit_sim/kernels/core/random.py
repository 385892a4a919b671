"""A counter-based random stream for each episode (SplitMix64), whatever thread runs it."""

import math

import numpy as np

from pursuit_sim.kernels.core.jit import Record, kernel
from pursuit_sim.kernels.core.vector_math import Vec3

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _mix_bits(x: np.uint64) -> np.uint64:
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def seed_stream(env_state: Record, seed: np.uint64) -> None:
    env_state.random = _mix_bits(_mix_bits(seed + _INCREMENT) + env_state.episode * _INCREMENT)


@kernel
def draw_uniform(env_state: Record, low: float, high: float) -> float:
    env_state.random += _INCREMENT
    return low + (high - low) * float(_mix_bits(env_state.random) >> np.uint64(11)) * 2.0**-53


@kernel
def draw_factor(env_state: Record, relative_range: float) -> float:
    return draw_uniform(env_state, 1.0 - relative_range, 1.0 + relative_range)


@kernel
def draw_normal(env_state: Record) -> float:
    radius = math.sqrt(-2.0 * math.log(1.0 - draw_uniform(env_state, 0.0, 1.0)))
    return radius * math.cos(draw_uniform(env_state, 0.0, 2 * math.pi))


@kernel
def draw_sign(env_state: Record) -> float:
    return 1.0 if draw_uniform(env_state, 0.0, 1.0) < 0.5 else -1.0


@kernel
def draw_point(env_state: Record, box: Record) -> Vec3:
    return (
        draw_uniform(env_state, box.low[0], box.high[0]),
        draw_uniform(env_state, box.low[1], box.high[1]),
        draw_uniform(env_state, box.low[2], box.high[2]),
    )
