"""Descent planning on dead reckoning."""

import numpy as np
import pytest

from helpers import LAB
from pursuit_deploy.flight.vehicle.descent import plan_descent
from pursuit_sim import load_scenario
from pursuit_sim.config.scenario import get_scenario_clearance


@pytest.mark.parametrize(
    "start",
    [[-1.4, -0.9, 1.2], [3.15, -2.4, 1.8], [1.0, 0.0, 1.0]],
    ids=["table", "corner", "pillar"],
)
def test_descent_increases_clearance_towards_floor(start):
    lab = load_scenario(LAB)
    descent = plan_descent(lab, np.array(start), 0.02, None)
    path = np.array([descent.get_target(elapsed) for elapsed in np.linspace(0, descent.seconds)])
    clearances = get_scenario_clearance(lab, path[path[:, 2] > 0], floor_and_ceiling=False)
    assert (clearances.min() > 0.3, clearances[-1] > 0.7, path[-1, 2] < -0.5) == (True, True, True)
