"""Functions that the simulator's tests have in common."""

import numpy as np


def make_hover_actions(simulator):
    """Return the scenario's hover action for every environment, as (num_envs, 4)."""
    action = np.float32([0, 0, 0, simulator.scenario.action.hover])
    return np.tile(action, (simulator.num_envs, 1))


def is_inside(points, box):
    """Test `points` (..., 3) against a closed box, given as (low, high)."""
    return ((points >= box[0]) & (points <= box[1])).all(-1)
