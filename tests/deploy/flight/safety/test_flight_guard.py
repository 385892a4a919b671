"""The guard applied to a drone's telemetry."""

import numpy as np

from pursuit_deploy.flight.safety.guard import Guard
from pursuit_sim import load_scenario
from pursuit_sim.constants import GuardViolation
from support.flight_testing import make_state

SCENARIO = load_scenario("flight-open")


def test_guard_returns_checked_command_in_action_scale(flight_policy):
    guard, state = Guard(flight_policy.scenario), make_state(0, [0, 0, 1])
    for action in np.random.default_rng(0).uniform(-1.2, 1.2, (20, 4)).astype(np.float32):
        actual = np.hstack(guard.check_action(state, action, is_first=True)[1:])
        checked = guard._simulator.env_states[0]["pursuer"]["commands"][0]
        np.testing.assert_allclose(actual, checked, rtol=1e-6)
        expected = flight_policy.scenario.action_scale.to_command(action)
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_guard_is_stricter_at_lower_battery_voltage():
    guard, sinking = Guard(SCENARIO), make_state(0, [0, 0, 1], velocity=[0, 0, -1.2])
    action = [0, 0, 0, SCENARIO.action.hover]
    assert guard.check_action(sinking, action, is_first=True)[0] == GuardViolation.NONE
    for volts in (2.4, 4.2):  # a recovered voltage does not relax the guard
        guard.limit_battery(volts)
        assert guard.check_action(sinking, action, is_first=True)[0] == GuardViolation.ROOM
