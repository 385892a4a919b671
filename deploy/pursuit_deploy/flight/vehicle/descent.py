"""Descent planning for a drone without poses, whose position estimate drifts."""

from dataclasses import dataclass

import numpy as np

from pursuit_deploy.flight.safety.route_planner import get_horizontal_distances
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.platforms import RADIUS
from pursuit_sim.config.scenario import Scenario, get_scenario_clearance

_DESCENT_SPEED, _HORIZONTAL_SPEED = 0.7, 0.6  # m/s
TRACKING_LAG = 0.5  # s by which the firmware's position loop trails a moving target
_OVERRUN = 0.9  # m that the target descends below the floor, to cover lag and estimation error
_DESCENT_DELAYS = (0.0, 0.8, 1.6)  # s, to move clear of an obstacle below before descending
_OFFSETS = np.array([(x, y) for x in range(-4, 5) for y in range(-4, 5)]) * 0.35  # m
_SAMPLE_COUNT = 10


@dataclass(frozen=True)
class Descent:
    """A target that moves horizontally by `offset` and descends after `delay`. World frame."""

    start: Float64Array
    offset: Float64Array
    delay: float
    floor_height: float

    @property
    def seconds(self) -> float:
        return (
            self.delay + (max(self.start[2] - self.floor_height, 0.0) + _OVERRUN) / _DESCENT_SPEED
        )

    def get_target(self, elapsed: float) -> Float64Array:
        return _get_targets(self.start, self.offset, np.array(self.delay), np.array(elapsed))


def _get_targets(
    start: Float64Array, offsets: Float64Array, delays: Float64Array, elapsed: Float64Array
) -> Float64Array:
    """Return target positions, broadcast over all but the last axis of `offsets`."""
    length = np.maximum(np.linalg.norm(offsets, axis=-1), 1e-9)
    horizontal = offsets * np.minimum(_HORIZONTAL_SPEED * elapsed / length, 1.0)[..., None]
    vertical = _DESCENT_SPEED * np.maximum(elapsed - delays, 0.0)
    return start + np.stack(
        np.broadcast_arrays(horizontal[..., 0], horizontal[..., 1], -vertical), axis=-1
    )


def plan_descent(
    scenario: Scenario, start: Float64Array, floor_height: float, occupied: Float64Array | None
) -> Descent:
    """Return the descent with the least risk of contact, given an error that grows with time.

    `occupied` holds the positions, (3,) or (n, 3), at which another drone may be at any height.
    """
    delays = np.array(_DESCENT_DELAYS)[:, None, None]
    duration = delays + max(start[2] - floor_height, 0.0) / _DESCENT_SPEED
    elapsed = duration * np.linspace(0.0, 1.0, _SAMPLE_COUNT + 1)[1:]
    points = _get_targets(start, _OFFSETS[:, None], delays, elapsed)  # delay, offset, sample, axis
    clearances = get_scenario_clearance(scenario, points, floor_and_ceiling=False)
    if occupied is not None:
        distances = get_horizontal_distances(points, occupied).min(axis=-1)
        clearances = np.minimum(clearances, distances - RADIUS)
    error = 0.1 + 0.08 * (elapsed + TRACKING_LAG) ** 2  # m
    risk = np.exp(-(clearances - RADIUS) / error).sum(axis=-1) * duration[..., 0]
    risk += 0.02 * np.linalg.norm(_OFFSETS, axis=-1) + 0.05 * delays[..., 0]
    delay_index, offset_index = np.unravel_index(risk.argmin(), risk.shape)
    return Descent(start, _OFFSETS[offset_index], _DESCENT_DELAYS[delay_index], floor_height)
