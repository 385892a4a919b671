"""Battery monitoring under load."""

import numpy as np
import pytest

from pursuit_deploy.flight.safety.battery_monitor import BatteryMonitor
from pursuit_hardware.telemetry import ActuationSample, Health
from pursuit_sim import load_scenario
from support.flight_testing import ZERO

SCENARIO = load_scenario("flight-open")


@pytest.mark.parametrize(("resting_volts", "expected"), [(3.8, False), (3.65, True)])
def test_battery_voltage_is_normalised_to_hover_load(resting_volts, expected):
    monitor = BatteryMonitor(SCENARIO, Health(0, resting_volts, False, 0, True, 0))
    health = Health(0, resting_volts - 0.67, False, 0, True, 0)
    motors = np.full(4, 65535 * 3.05 / health.battery_volts)  # 96% of full thrust
    actuation = ActuationSample(0, ZERO, motors, 0)
    for _ in range(40):
        monitor.update(health, actuation, airborne=True)
    assert monitor.is_low == expected
    assert monitor.full_thrust_volts == pytest.approx(resting_volts - 0.7, abs=0.02)
