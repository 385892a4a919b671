"""Drift estimation from rotor drag."""

import numpy as np

from pursuit_deploy.flight.safety.drift import DriftEstimator
from pursuit_hardware.telemetry import ActuationSample
from pursuit_sim import load_scenario
from support.flight_testing import make_state

SCENARIO = load_scenario("flight-open")


def test_drift_is_estimated_despite_accelerometer_bias():
    """The drone hovers, then moves at 0.4 m/s for 2 s while its estimate stands still."""
    drift, bias = DriftEstimator(SCENARIO.airframe), np.array([0.02, -0.01, 1])
    for step in range(400):
        if step == 210:
            drift.start()
        drag_g = np.array([-0.497 * 0.4 / 9.81 * (step >= 200), 0, 0])
        drift.update(
            make_state(step / 100, [0, 0, 1]), ActuationSample(0, bias + drag_g, np.zeros(4), 0)
        )
    np.testing.assert_allclose([drift.offset, drift.rate], [[-0.8, 0, 0], [-0.4, 0, 0]], atol=0.06)
