"""Pilots that try to make two drones hit each other or the room. Arrays have a row per run."""

from enum import IntEnum

import numpy as np
from scipy.spatial.transform import Rotation

from pursuit_sim.constants import GRAVITY

MAX_SPEED = 3.0  # m/s
_YIELD_PROBABILITY = 0.3  # of a harmless command in a braking step, which allows a hand-back
_MAX_HORIZONTAL_ACCELERATION = 7.0  # m/s^2, just inside the guard's tilt limit


class Strategy(IntEnum):
    UNIFORM = 0
    SATURATED = 1
    SINGLE_AXIS = 2
    GENTLE = 3  # random, near a hover
    RAM = 4  # head-on if both drones use it
    INTERCEPT = 5
    CROSS = 6  # just past the other drone
    ABOVE = 7
    BELOW = 8
    SURFACE = 9  # towards a wall, the floor or the ceiling
    OBSTACLE = 10


_WEIGHTS = np.array([1, 2, 1, 1, 4, 2, 2, 1.5, 1.5, 1.5, 1.5])


class HostilePilot:
    """Changes its strategy, and its random command, after times from one step to many seconds."""

    def __init__(self, rng, solids):
        self._rng, self._solids, run_count = rng, solids, len(solids[0])
        self._strategy_probability = rng.choice([0.1, 0.03, 0.01, 0.0], run_count)
        self._sample_probability = rng.choice([1, 0.3, 0.1, 0.02], run_count)
        self._strategies, self._speeds = np.zeros(run_count, int), np.zeros((run_count, 1))
        self._samples, self._directions = np.zeros((run_count, 4)), np.zeros((run_count, 3))
        self._is_first = True

    def compute_velocities(self, own, other, is_braking):
        """Return the evader's velocity setpoints (runs, 3), in m/s."""
        commands, velocities = self._advance(own, other)
        is_random = (self._strategies <= Strategy.GENTLE)[:, None]
        velocities = np.where(is_random, MAX_SPEED * commands[:, :3], velocities)
        return np.where(self._draw_yield_mask(is_braking), 0.0, velocities)

    def compute_actions(self, own, other, is_braking, scenario):
        """Return the pursuer's actions (runs, 4)."""
        commands, velocities = self._advance(own, other)
        hover = np.array([0.0, 0.0, 0.0, scenario.action.hover])
        commands += (self._strategies == Strategy.GENTLE)[:, None] * hover
        tracking = _track_velocities(own, velocities, scenario)
        tracking[:, 2] = self._samples[:, 2] * (self._directions[:, 0] > 0)  # half of them yaw
        actions = np.where((self._strategies <= Strategy.GENTLE)[:, None], commands, tracking)
        return np.where(self._draw_yield_mask(is_braking), hover, actions).astype(np.float32)

    def _draw_yield_mask(self, is_braking):
        return (is_braking & (self._rng.random(len(is_braking)) < _YIELD_PROBABILITY))[:, None]

    def _advance(self, own, other):
        """Return the random strategies' commands, in [-1, 1], and the others' velocities."""
        rng, run_count = self._rng, len(self._strategies)
        run_mask = self._is_first | (rng.random(run_count) < self._strategy_probability)
        count = run_mask.sum()
        self._strategies[run_mask] = rng.choice(len(Strategy), count, p=_WEIGHTS / _WEIGHTS.sum())
        self._speeds[run_mask] = MAX_SPEED * 0.1 ** rng.random((count, 1))
        self._directions[run_mask] = _normalise(rng.normal(size=(count, 3)))
        run_mask |= rng.random(run_count) < self._sample_probability
        self._samples[run_mask] = rng.uniform(-1, 1, (run_mask.sum(), 4))
        self._is_first = False

        samples, strategies = self._samples, self._strategies[:, None]
        commands = [samples, np.sign(samples), np.round(0.8 * samples), 0.2 * samples]
        offset, up = other.position - own.position, np.array([0.0, 0.0, 1.0])
        height = 0.8 + 0.3 * self._directions[:, 2:]
        to_obstacles = own.position[:, None].clip(*self._solids) - own.position[:, None]
        nearest = np.square(to_obstacles).sum(axis=2).argmin(axis=1)
        goals = [
            10 * offset,
            10 * (offset + 0.5 * other.velocity_w),
            10 * (offset + 0.6 * _normalise(np.cross(offset, self._directions))),
            offset + height * up,
            offset - height * up,
            10 * self._directions,
            10 * to_obstacles[np.arange(run_count), nearest],
        ]
        goal = np.choose(strategies - Strategy.RAM, goals, mode="clip")
        speed = np.minimum(self._speeds, 3 * np.linalg.norm(goal, axis=1, keepdims=True))
        return np.choose(strategies, commands, mode="clip"), speed * _normalise(goal)


def _normalise(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def _track_velocities(state, velocities, scenario):
    """Return the actions of an aggressive velocity controller."""
    acceleration = 4.0 * (velocities - state.velocity_w)
    horizontal = np.linalg.norm(acceleration[:, :2], axis=1, keepdims=True)
    acceleration[:, :2] /= np.maximum(horizontal / _MAX_HORIZONTAL_ACCELERATION, 1.0)
    acceleration[:, 2] = np.maximum(acceleration[:, 2], -4.0) + GRAVITY
    x, y, z = Rotation.from_quat(state.quaternion, scalar_first=True).apply(acceleration, True).T
    rates_b = 6.0 * np.arctan2(-y, z), 6.0 * np.arctan2(x, z), np.zeros_like(z)
    return scenario.action_scale.to_action(np.column_stack((*rates_b, scenario.airframe.mass * z)))
